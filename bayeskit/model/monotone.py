"""Stripping a monotone function from a quantity, so that ``100 * exp(b)`` is seen to be about b."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.expressions import Expression, Reference
from bayeskit.expressions.expression import evaluate
from bayeskit.expressions.operations import CONDITIONS
from bayeskit.expressions.syntax import Node
from bayeskit.model.expanded import unexpanded
from bayeskit.model.protocols import HasEquations, Transforming
from bayeskit.model.scales import Scale
from bayeskit.model.transformed import EXP
from bayeskit.numerics import REAL, Array, Floats, first_true, quietly
from bayeskit.numerics.point import unconstrain

if TYPE_CHECKING:
    from bayeskit.model.model import Model

_ARGUMENT = Node("name", name="")
_ONE = Node("number", number=1.0)
_CONTRAST = re.compile(r"(\w+) = (\w+) ([-/]) (\w+)")
_NOT_INVERTIBLE = {"min", "max", "reduce", *CONDITIONS}
_PROBES = np.linspace(-30, 30, 601)  # on the unbounded scale; for a real quantity, of its asinh
_LARGEST_LOG = 300.0


@dataclass(frozen=True)
class Monotone:
    """A quantity written as a strictly monotone function of the simplest possible ``argument``.

    The methods take and return values of the argument on its unbounded ``scale``.
    """

    argument: str
    scale: Scale
    function: Node

    @staticmethod
    def of(model: Model, quantity: str, through_logs: bool = False) -> Monotone:
        """Strip the largest possible monotone function from a quantity.

        With ``through_logs``, a ratio whose log is a parameter is stripped to that parameter.
        """
        expression = model.names.expression(respelled(model, quantity, through_logs))
        tree = _with_known_values(model, expression.tree)
        for part in sorted(dict.fromkeys(tree.walk()), key=lambda node: node.terms):
            function = _substituted(tree, {part: _ARGUMENT})
            if part == tree or not _reads(part) or _reads(function) != {_ARGUMENT}:
                continue
            argument = _name_of(model, replace(expression, tree=part))
            found = Monotone(argument, Scale.of(model, argument), function)
            if found._is_monotone():
                return found
        is_name = expression.tree.operation == "name"  # a named quantity may only rename another
        argument = _name_of(model, expression) if is_name else expression.text
        return Monotone(argument, Scale.of(model, argument), _ARGUMENT)

    def other_function(self, model: Model, quantity: str) -> Callable[[Array], Array] | None:
        """Return another quantity as a function of this argument; None if it depends on more."""
        tree, part = (
            _with_known_values(model, model.names.expression(respelled(model, text, True)).tree)
            for text in (quantity, self.argument)
        )
        function = _substituted(tree, {part: _ARGUMENT})
        return replace(self, function=function) if _reads(function) == {_ARGUMENT} else None

    def __call__(self, z: Floats) -> Array:
        x = self.scale.natural(z)
        return np.reshape(evaluate(self.function, lambda _: x), np.shape(x))

    @property
    def direction(self) -> int:
        """1 if the quantity rises with its argument, and -1 if it falls."""
        values = self(self._probes)
        return 1 if values[-1] > values[0] else -1

    @property
    def _probes(self) -> Array:
        if self.scale.range != REAL:
            return _PROBES
        # Where exp underflows to 0, its log is undefined.
        reach = _LARGEST_LOG if Node("exp", (_ARGUMENT,)) in self.function.walk() else np.inf
        return np.sinh(_PROBES).clip(-reach, reach)

    def _is_monotone(self) -> bool:
        if any(node.operation in _NOT_INVERTIBLE for node in self.function.walk()):
            return False
        values = self.direction * self(self._probes)
        return bool((values[1:] >= values[:-1]).all() and values[-1] > values[0])

    @quietly
    def inverse(self, value: float) -> float:
        """Return the argument at which the quantity takes this value; infinite if there is none."""
        lower, upper = self.scale.range
        if self.function == _ARGUMENT:
            return float(unconstrain(value, lower, upper))
        sign, (least, most) = self.direction, self._probes[[0, -1]]
        if not sign * self(least) < sign * value < sign * self(most):
            return np.inf if sign * value >= sign * self(most) else -np.inf
        z = float(first_true(lambda z: sign * self(z) >= sign * value, least, most))
        # Near 0 many floats give the same value, and the first of them is not 0.
        return 0.0 if self(0.0) == value else float(f"{z:.14g}")

    @quietly
    def as_line(self, scale: Scale) -> tuple[float, float] | None:
        """Return the intercept and slope if, on this scale, it is linear in its argument."""
        z = np.array([0.0, 1.0, -2.0, -0.3, 0.4, 3.0])
        values = scale.unbounded(self(z))
        intercept, slope = float(values[0]), float(values[1] - values[0])
        is_linear = np.allclose(values, intercept + slope * z, rtol=1e-12, atol=1e-8 * abs(slope))
        return (intercept, slope) if slope and is_linear else None


def argument_of(model: Model, quantity: str) -> str:
    """Return the quantity inside any monotone functions, such as b in ``exp(2 * b)``.

    All spellings of one effect have the same argument, so it names the prior that they share.
    """
    return Monotone.of(model, quantity, through_logs=True).argument


def respelled(model: Model, quantity: str, through_logs: bool) -> str:
    """Rewrite a quantity with the model's names, as ``difference`` for ``treatment - control``.

    With ``through_logs``, a ratio whose log is the parameter becomes ``exp(theta)``.
    """
    likelihood, expression = unexpanded(model.likelihood), model.names.expression(quantity)
    swaps = {}
    for line in likelihood.equations if isinstance(likelihood, HasEquations) else ():
        if match := _CONTRAST.fullmatch(line):
            name, first, second = (Node("name", name=match[key]) for key in (1, 2, 4))
            swaps[Node(match[3], (first, second))] = name
            opposite = Node("negative", (name,)) if match[3] == "-" else Node("/", (_ONE, name))
            swaps[Node(match[3], (second, first))] = opposite
    if through_logs and isinstance(likelihood, Transforming):
        logs = ((n, log) for n, (log, function) in likelihood.transforms.items() if function is EXP)
        swaps |= {Node("name", name=n): Node("exp", (Node("name", name=log),)) for n, log in logs}
    if (tree := _substituted(expression.tree, swaps)) == expression.tree:
        return quantity
    return replace(
        expression, tree=tree, variables={**model.variables, **expression.variables}
    ).spelled


def _reads(tree: Node) -> set[Node]:
    return {node for node in tree.walk() if node.operation == "name"}


def _substituted(tree: Node, swaps: dict[Node, Node]) -> Node:
    if tree in swaps:
        return swaps[tree]
    return replace(tree, operands=tuple(_substituted(operand, swaps) for operand in tree.operands))


def _with_known_values(model: Model, tree: Node) -> Node:
    known = model.known.items()
    return _substituted(tree, {Node("name", name=n): Node("number", number=x) for n, x in known})


def _name_of(model: Model, expression: Expression) -> str:
    """Return the name that the model has for an expression, or else its text."""
    tree = expression.tree
    if tree.operation == "name":
        return expression.label(Reference(tree.name, tree.index))
    named = (name for name in model.names.named if model.names.expression(name).tree == tree)
    return next(named, expression.spelled)
