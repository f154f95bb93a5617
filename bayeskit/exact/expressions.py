"""The exact distribution of an expression that depends on at most two numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import combinations

import numpy as np

from bayeskit.exact.conditional import Conditional
from bayeskit.exact.factorised import Factorised, Function, row_means
from bayeskit.exact.independent import Tilted
from bayeskit.exact.joint import Joint
from bayeskit.exact.lazy_density import DEPTHS, LazyDensity, smallest_tail
from bayeskit.exact.posterior import Branches, Exact
from bayeskit.expressions import COMPARISONS, Expression, Node, Reference, element, evaluate
from bayeskit.model import (
    HUGE,
    Model,
    Points,
    defined,
    derive,
    exact_prior,
    locate,
    may_tie,
    undefined,
)
from bayeskit.numerics import (
    Array,
    Breakpoint,
    Indices,
    Normals,
    PrecisePoint,
    Rows,
    constrain,
    crossings,
    inside,
    log_sum_exp,
    quietly,
)
from bayeskit.posterior import Chance, Law, Pushforward, Range
from bayeskit.priors import Prior
from bayeskit.variable import element_labels

_NEGLIGIBLE = 1e-6  # a probability of being undefined
_CHEAP_DEPTHS = (DEPTHS[0], 300.0)


@dataclass(frozen=True, eq=False)
class Integrand:
    """An expression as a function of the unknowns, with the places where it is not smooth."""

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
            unknown: PrecisePoint.at(inside(np.array([0.4]), model.support(unknown)))
            for unknown in model.unknowns
        }
        first, second = (self._derived(at, seed).get(name) for seed in (0, 1))
        return first is not None and second is not None and np.array_equal(first, second, True)

    def _derived(self, points: Points, seed: int = 0) -> dict[str, Array]:
        shape = _shape(points)
        known = {name: PrecisePoint.at(np.full(shape, x)) for name, x in self.model.known.items()}
        return derive(self.model, np.random.default_rng(seed), known | dict(points), {})

    def __call__(self, points: Points, tree: Node | None = None) -> Array:
        """Evaluate the expression, or its subtree ``tree``."""
        model, shape, points = self.model, _shape(points), _with_ties_broken(points)
        known, derived = model.known, cache(lambda: self._derived(points))

        def read(reference: Reference) -> Array:
            (variable, place), labels = reference, self._labels[reference]
            if all(label in points or label in known for label in labels):
                each = [points[n].x if n in points else np.full(shape, known[n]) for n in labels]
                is_array = place is None and model.shape(variable)
                values = np.stack(np.broadcast_arrays(*each), -1) if is_array else each[0]
            else:
                values = derived()[variable]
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

    def breakpoints(self, levels: Sequence[float] = ()) -> list[Breakpoint[Points]]:
        """Return where the expression jumps, bends, becomes undefined, or passes these levels."""
        tree, levels = self.expression.tree, sorted(set(filter(np.isfinite, levels)))
        rough = dict.fromkeys(_breakpoint_nodes(tree))
        found = [Breakpoint(partial(self, tree=n)) for n in rough if n.operation != "number"]
        return [*found, Breakpoint(self, levels)] if levels else found

    def changes(self, name: str, within: Range, grid: Array) -> Array:
        """Return points around each value of one unknown that can by itself cross the range."""

        def alone(_: Indices, x: Array) -> Points:
            others = dict.fromkeys(self.model.unknowns, PrecisePoint.at(np.full(x.shape, np.nan)))
            return others | {name: PrecisePoint.at(x)}

        found = crossings(self.breakpoints(within[:2]), alone, np.asarray(1j * grid, complex))
        return np.unique(found.imag)


def _shape(points: Points) -> tuple[int, ...]:
    return np.broadcast_shapes(*(point.x.shape for point in points.values()))


def _with_ties_broken(points: Points) -> Points:
    """Move two numbers a few floats apart, where rounding alone has made them equal.

    Rates near 0 or 1 round to the same float, but their logs still show their order.
    """
    if len(points) != 2:
        return points
    first, second = points.values()
    if not (tied := np.abs(first.x - second.x) <= np.spacing(first.x)).any():
        return points
    higher, lower = first.exceeds(second), second.exceeds(first)
    inwards = 3 * np.spacing(first.x) * np.where(first.x > 0.5, -1, 1)
    # Whichever is the farther from the nearer bound moves still farther from it.
    moves = np.where(inwards > 0, [higher, lower], [lower, higher]) & tied
    pairs = zip(points.items(), moves, strict=True)
    return {name: at._replace(x=at.x + moved * inwards) for (name, at), moved in pairs}


def _breakpoint_nodes(node: Node) -> Iterator[Node]:
    """Yield the expressions at whose changes of sign this one may not be smooth."""
    operation, operands = node.operation, node.operands
    if operation == "reduce":
        operation = node.name
        operands = tuple(element(operands[0], index) for index in range(int(node.number)))
    for operand in operands:
        yield from _breakpoint_nodes(operand)
    if operation in (*COMPARISONS, "min", "max"):
        yield from (Node("-", pair) for pair in combinations(operands, 2))
    elif operation in ("/", "log", "logit", "sqrt", "abs", "**"):
        yield operands[operation == "/"]
    if operation == "logit":
        yield Node("-", (operands[0], Node("number", number=1.0)))


def expression_posterior(
    exact: Exact, quantity: str, moments: Callable[[], float]
) -> Pushforward | None:
    """Return an expression's exact posterior, whose moments exist below order ``moments()``.

    It is None if the expression depends on more than two numbers, or on one with no exact
    posterior.
    """
    model, found = exact.model, exact.pushforwards
    if (expression := model.names.expression(quantity)) not in found:
        law = _posterior_law(exact, quantity)
        found[expression] = _distribution(model, law, quantity, moments()) if law else None
    return found[expression]


def expression_prior(model: Model, quantity: str) -> Pushforward | None:
    """Return an expression's exact prior, if any, for probabilities and density but not moments."""
    integrand = Integrand(model, model.names.expression(quantity))
    names = integrand.unknowns
    if model.folded.rest:  # beliefs tie the unknowns together
        integrand = replace(integrand, direct=True)
        names = list(integrand.inputs)
    elif len(names) > 1 and not set(names) <= model.priors.keys():
        return None
    priors = {name: prior for name in names if (prior := exact_prior(model, name))}
    if not names or len(priors) < len(names) or set(names) & set(model.point_masses):
        return None
    law = _of_independent(integrand, priors)
    return _distribution(model, law, quantity, 0.0)


def _distribution(model: Model, law: Law, quantity: str, moments: float) -> Pushforward:
    variable, _ = locate(model, quantity)
    found = Pushforward(law, model.support(variable), moments, may_tie(model, variable))
    _ = found.outline  # raises if the expression is undefined with more than negligible probability
    return found


def _posterior_law(exact: Exact, quantity: str) -> Law | None:
    model, unknowns = exact.model, exact.unknowns
    if isinstance(unknowns, Branches):
        laws = [law for part in unknowns.parts if (law := _law_in_branch(part, quantity))]
        return Pooled(unknowns.shares, laws) if len(laws) == len(unknowns.parts) else None
    integrand = Integrand(model, model.names.expression(quantity), isinstance(unknowns, Tilted))
    names = integrand.unknowns
    if not names:  # it may still be a function of one effect, such as a group's
        if len(integrand.inputs) != 1:
            return None
        ((label, (variable, place)),) = integrand.inputs.items()
        alone = variable in exact.model.variables and exact.posterior(variable, place or 0)
        return _of_independent(integrand, {label: alone}) if alone else None
    if len(names) == 1 or not isinstance(unknowns, Joint):
        return _of_independent(integrand, {name: exact.marginals[name] for name in names})
    weighted = list(zip(unknowns.shares, unknowns.components, strict=True))
    return Integrated(
        integrand,
        lambda depth: [(share, part.factorised(depth)) for share, part in weighted if share],
        DEPTHS[:2],
    )


def _law_in_branch(exact: Exact, quantity: str) -> Law | None:
    model, expression = exact.model, exact.model.names.expression(quantity)
    if not expression.variables.keys() <= model.known.keys():
        return _posterior_law(exact, quantity)
    value = expression.evaluate(lambda reference: np.array(model.known[reference.variable]))
    return Fixed(defined(expression, value, (1,)))


def _of_independent(integrand: Integrand, distributions: dict[str, Prior]) -> Integrated:
    cheap = len(distributions) == 1 and not any(
        isinstance(part, LazyDensity) for part in distributions.values()
    )
    components = cache(lambda depth: [(1.0, Factorised.of_independent(distributions, depth))])
    return Integrated(integrand, components, _CHEAP_DEPTHS if cheap else DEPTHS[:2])


@dataclass(frozen=True, eq=False)
class Integrated:
    """The `Law` of an expression, by quadrature over the one or two numbers that it reads."""

    integrand: Integrand
    # Given a depth, the mixture's weights and components.
    components: Callable[[float], list[tuple[float, Factorised]]]
    depths: tuple[float, ...]

    @property
    def costly(self) -> bool:
        return bool(self.components(self.depths[0])[0][1].inner)

    def _mean(self, function: Function, depth: float, within: Range | None = None) -> Array:
        breakpoints = self.integrand.breakpoints(within[:2] if within else ())
        parts, is_step_function = self.components(depth), within is not None
        return np.sum(
            [share * part.mean(function, breakpoints, is_step_function) for share, part in parts], 0
        )

    @quietly
    def chance(self, within: Range, roughly: bool = False) -> Chance:
        for depth in self.depths:
            masses = self._mean(partial(self.integrand.sides, within), depth, within)
            value, least = float(masses[0] / masses.sum()), smallest_tail(depth)
            if roughly or masses.min() > least:
                return Chance(value, 0.0)
        return Chance(float(round(value)), least)

    @quietly
    def expect(self, function: Callable[[Array], Array]) -> float:
        def terms(points: Points) -> Array:
            values = self.integrand(points)
            defined, result = ~np.isnan(values), np.zeros(values.shape)
            result[defined] = function(values[defined])
            return result[None]

        return float(self._mean(terms, self.depths[-1])[0])

    def outline(self, parts: int) -> tuple[Array, Array]:
        order = parts * (2 if self.costly else 12)  # two rules of even order share no nodes
        grids = [(share, *part.nodes(order)) for share, part in self.components(self.depths[0])]
        values = np.concatenate([self.integrand(at) for _, at, _ in grids])
        weights = np.concatenate([share * masses for share, _, masses in grids])
        if (lost := weights[np.isnan(values)].sum()) > _NEGLIGIBLE:
            raise undefined(self.integrand.expression, f"with a probability of about {lost:.1g}")
        held = ~np.isnan(values) & (weights > 0)
        return values[held], weights[held]


@dataclass(frozen=True, eq=False)
class Fixed:
    """The law of an expression that reads only known values."""

    value: Array  # one number
    costly = False

    def chance(self, within: Range, roughly: bool = False) -> Chance:
        return Chance(float(within.contains(self.value)[0]), 0.0)

    def expect(self, function: Callable[[Array], Array]) -> float:
        return float(function(self.value)[0])

    def outline(self, parts: int) -> tuple[Array, Array]:
        return self.value, np.ones(1)


@dataclass(frozen=True, eq=False)
class Pooled:
    """The weighted sum of an expression's laws in each branch of a model."""

    shares: Array
    laws: Sequence[Law]

    @property
    def costly(self) -> bool:
        return any(law.costly for law in self.laws)

    def chance(self, within: Range, roughly: bool = False) -> Chance:
        value, error = self.shares @ np.array([law.chance(within, roughly) for law in self.laws])
        return Chance(min(float(value), 1.0), float(error) * (min(value, 1 - value) < error))

    def expect(self, function: Callable[[Array], Array]) -> float:
        return float(self.shares @ [law.expect(function) for law in self.laws])

    def outline(self, parts: int) -> tuple[Array, Array]:
        values, weights = zip(*(law.outline(parts) for law in self.laws), strict=True)
        return np.concatenate(values), np.concatenate(list(map(np.multiply, self.shares, weights)))


@dataclass(frozen=True, eq=False)
class ConditionalPosterior:
    """The model with the unknown ``on`` fixed at each of ``values``, its prior playing no part."""

    model: Model
    on: str
    other: str  # the one unknown that is then left
    values: PrecisePoint

    @cached_property
    def _parts(self) -> list[tuple[float, Conditional, Rows | Normals]]:
        """The weight, conditional and densities for each component of the other's prior."""
        prior, parts = self.model.unknowns[self.other], []
        if prior.hyperpriors:  # the hyperparameter is ``on``, so ignore any mixture in its prior
            (parameter,) = prior.hyperpriors
            prior = prior.with_parameter(parameter, prior.hyperpriors[parameter].pieces[0].prior)
        for weight, piece, _ in prior.pieces:
            conditional = Conditional(self.model, self.other, {self.other: piece})
            parts.append((weight, conditional, conditional.at({self.on: self.values})))
        return parts

    @cached_property
    @quietly
    def _log_masses(self) -> Array:
        return np.array([np.log(weight) + rows.log_totals for weight, _, rows in self._parts])

    @property
    def log_likelihood(self) -> Array:
        return log_sum_exp(self._log_masses, axis=0)

    @quietly
    def chance(self, integrand: Integrand, within: Range) -> Array:
        """Return the probability that an expression in the two unknowns lies in this range."""
        sides, breakpoints = partial(integrand.sides, within), integrand.breakpoints(within[:2])
        chances = [
            row_means(
                rows.as_rows(DEPTHS[1]), partial(self._points, part), sides, breakpoints, True
            )[0]
            for _, part, rows in self._parts
        ]
        return np.nansum(np.exp(self._log_masses - self.log_likelihood) * chances, 0).clip(0, 1)

    def _points(self, conditional: Conditional, row: Indices, z: Array) -> Points:
        return {
            self.on: self.values.at_index(row),
            self.other: constrain(z, *conditional.support)[0],
        }
