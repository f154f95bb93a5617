"""An expression as a function of the unknowns, and the places where it is not smooth."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from bayeskit.exact.factorised import Function
from bayeskit.expressions import Expression, Reference
from bayeskit.expressions.expression import element, evaluate
from bayeskit.expressions.syntax import COMPARISONS, Node
from bayeskit.model import Model
from bayeskit.model.likelihood import Points
from bayeskit.model.lookup import HUGE, may_tie
from bayeskit.numerics import Array, inside, quietly
from bayeskit.posterior.ranges import Range
from bayeskit.priors import Point
from bayeskit.variable import element_labels


@dataclass(frozen=True, eq=False)
class Integrand:
    model: Model
    expression: Expression
    direct: bool = False  # whether points hold the quantities that it names, not the unknowns

    @cached_property
    def _labels(self) -> Mapping[Reference, list[str]]:
        found = {}
        for reference in set(self.expression.references):
            name, place = reference
            labels = element_labels(name, self.model.variable(name).axes)
            found[reference] = labels if place is None else [labels[place]]
        return found

    @cached_property
    def inputs(self) -> dict[str, Reference]:
        """The single numbers that the expression reads, without the known ones."""
        known, pairs = self.model.known, self._labels.items()
        read = {
            label: reference
            for reference, labels in pairs
            for label in labels
            if reference.variable not in known
        }
        return {label: reference for label, reference in read.items() if label not in known}

    @cached_property
    def unknowns(self) -> list[str]:
        """The one or two unknowns that determine the expression; empty if there are no such."""
        if self.direct:
            return []
        model = self.model
        derived = {
            reference.variable
            for label, reference in self.inputs.items()
            if label not in model.unknowns
        }
        if derived and (model.size > 2 or not all(map(self._is_deterministic, derived))):
            return []
        names = [name for name in model.unknowns if derived or name in self.inputs]
        return names if len(names) <= 2 and not any(map(model.shape, names)) else []

    @quietly
    def _is_deterministic(self, name: str) -> bool:
        """Whether a derived quantity is a function of the parameters, with no added noise."""
        model = self.model
        if not model.tractable or any(map(model.shape, model.unknowns)):
            return False
        at = {
            unknown: Point.at(inside(np.array([0.4]), model.support(unknown)))
            for unknown in model.unknowns
        }
        first, second = (self._derived(at, seed).get(name) for seed in (0, 1))
        return first is not None and second is not None and np.array_equal(first, second, True)

    def _derived(self, points: Points, seed: int = 0) -> dict[str, Array]:
        shape = next(iter(points.values())).x.shape
        known = {name: Point.at(np.full(shape, x)) for name, x in self.model.known.items()}
        return self.model.derive(np.random.default_rng(seed), known | dict(points))

    def __call__(self, points: Points, tree: Node | None = None) -> Array:
        """Evaluate the expression, or its subtree ``tree``, at points that all have one shape."""
        model, shape = self.model, next(iter(points.values())).x.shape
        known = model.known

        def read(reference: Reference) -> Array:
            (variable, place), labels = reference, self._labels[reference]
            if all(label in points or label in known for label in labels):
                each = [points[n].x if n in points else np.full(shape, known[n]) for n in labels]
                values = np.stack(each, -1) if place is None and model.shape(variable) else each[0]
            else:
                values = self._derived(points)[variable]
                values = values if place is None else values[..., place]
            limits = model.variable(variable).range
            return values if variable in self._with_atoms else inside(values, limits)

        return np.clip(evaluate(tree or self.expression.tree, read), -HUGE, HUGE) + np.zeros(shape)

    @cached_property
    def _with_atoms(self) -> set[str]:
        return {name for name in self.expression.variables if may_tie(self.model, name)}

    def sides(self, within: Range, points: Points) -> Array:
        """Return two rows of indicators: inside the range, and outside it. NaN is neither."""
        values = self(points)
        hits = within.contains(values)
        return np.array([hits, ~hits & ~np.isnan(values)], float)

    def switches(self, within: Range | None = None) -> list[Function]:
        """Return functions whose changes of sign mark where the integrand is not smooth.

        There the expression may jump, have a kink, become undefined, or leave the range.
        """
        tree = self.expression.tree
        ends = [end for end in within[:2] if np.isfinite(end)] if within else []
        trees = dict.fromkeys([*_switches(tree), *(_minus(tree, end) for end in ends)])
        return [partial(self, tree=switch) for switch in trees if switch.operation != "number"]


def _minus(tree: Node, number: float) -> Node:
    return Node("-", (tree, Node("number", number=number)))


def _switches(node: Node) -> Iterator[Node]:
    operation, operands = node.operation, node.operands
    if operation == "reduce":
        operation = node.name
        operands = tuple(element(operands[0], index) for index in range(int(node.number)))
    for operand in operands:
        yield from _switches(operand)
    if operation in (*COMPARISONS, "min", "max"):
        yield from (Node("-", pair) for pair in combinations(operands, 2))
    elif operation in ("/", "log", "logit", "sqrt", "abs", "**"):
        yield operands[operation == "/"]
    if operation == "logit":
        yield _minus(operands[0], 1.0)
