"""Beliefs: densities on any quantity, which multiply the joint prior.

A belief with a `Correction` also divides by the prior density that the quantity had, and so
replaces that prior.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayeskit.errors import InferenceError, InputError
from bayeskit.expressions import Expression, Leaf, Node, Reference, Span, preimage, spline_at
from bayeskit.numerics import (
    COARSE,
    FULL,
    POSITIVE,
    REAL,
    UNIT,
    Array,
    Interval,
    PrecisePoint,
    inside,
    log_sum_exp,
    quietly,
    shares,
    tail_power,
)
from bayeskit.priors import CostlyQuantiles, Mixture, Prior, Tabulated, prior

_DOMAINS = {"log": POSITIVE, "sqrt": POSITIVE, "logit": UNIT}


@dataclass(frozen=True)
class Correction:
    """A term of the log prior that cancels the prior that a quantity had.

    It is a cubic spline in the expression ``axis``, and is linear beyond its outer knots.
    """

    axis: str
    knots: tuple[float, ...]
    heights: tuple[float, ...]
    known: Interval = REAL  # the part of the axis on which it can be trusted

    @cached_property
    def pieces(self) -> tuple[Array, Array]:
        """The knots, and a row for each piece: its origin, then its coefficients, cubic first."""
        from scipy.interpolate import CubicSpline

        knots = np.array(self.knots)
        spline = CubicSpline(knots, self.heights)
        slopes = spline(knots[[0, -1]], nu=1)
        # Rounding must not tilt a level end, which would outweigh any heavy tail.
        slopes[np.abs(slopes) * np.ptp(knots) < 1e-6] = 0
        first, last = ([0, 0, slopes[end], self.heights[end]] for end in (0, -1))
        return knots, np.column_stack(
            [np.r_[knots[0], knots], np.vstack([first, spline.c.T, last])]
        )


@dataclass(frozen=True)
class Belief:
    """A belief as the user stated it. Its text is parsed again whenever the model changes."""

    quantity: str
    prior: Prior
    correction: Correction | None = None

    @staticmethod
    def of(quantity: str, source: object) -> Belief:
        density = prior(source)
        if not (density.support and density.proper) or density.hyperpriors:
            raise InputError(
                f"{density} must be a proper prior with numbers for its parameters, such as "
                "Normal(0, 1). For heavier tails, use StudentT or a mixture."
            )
        return Belief(quantity, density)

    def __str__(self) -> str:
        return f"{self.quantity} ~ {self.prior}"

    @property
    def listing(self) -> str:
        """The line that shows this belief in a list of a model's priors."""
        return str(self) if self.correction else f"belief: {self}"


def belief_name(place: int) -> str:
    return f"belief__{place}"


class Factor(NamedTuple):
    """A belief whose text has been parsed and bound to one model's variables."""

    expression: Expression
    prior: Prior
    correction: Correction | None = None
    axis: Expression | None = None  # of the correction

    @property
    def title(self) -> str:
        """The words that name this belief in an error message, after "The"."""
        return f"{'prior on' if self.correction else 'belief about'} {self.expression}"

    def log_density(self, values: Mapping[str, Array]) -> Array:
        """Return the log density, summed over elements; -inf where the expression is undefined."""
        return self._summed(lambda expression: expression.at(values))

    @quietly
    def _summed(self, evaluate: Callable[[Expression], Array]) -> Array:
        terms = self.prior.logpdf(np.asarray(evaluate(self.expression), float))
        if self.correction and self.axis:
            terms = terms + spline_at(np.asarray(evaluate(self.axis)), *self.correction.pieces)
        terms = np.where(np.isnan(terms), -np.inf, terms)
        return terms.sum(-1) if self.expression.axes else terms

    def only_quantity(self, known: Mapping[str, float]) -> str:
        """Return the only unknown scalar that the expression reads; "" if it reads more or less."""
        read = {self._label(reference) for reference in self.expression.references} - known.keys()
        return read.pop() if len(read) == 1 and not self.expression.axes else ""

    def _label(self, reference: Reference) -> str:
        is_array = reference.place is None and self.expression.variables[reference.variable].axes
        return "" if is_array else self.expression.label(reference)

    def along(self, known: Mapping[str, float], x: Array) -> Array:
        """Return the log density where `only_quantity` has the values ``x``."""

        def read(reference: Reference) -> Array | float:
            return known.get(self._label(reference), x)

        return self._summed(lambda expression: expression.evaluate(read))

    def sole_reference(self, known: Collection[str]) -> Reference | None:
        """Return the only unknown that the expression reads, unless it reduces an array."""
        read = {ref for ref in self.expression.references if ref.variable not in known}
        reduces = any(node.operation == "reduce" for node in self.expression.tree.walk())
        return read.pop() if len(read) == 1 and not reduces else None

    @property
    def conditions(self) -> list[tuple[Node, Interval]]:
        """Parts of the expression, each with the interval outside which the density is zero."""
        nodes = list(self.expression.tree.walk())
        if any(node.operation in ("and", "or") for node in nodes):  # one side may be undefined
            nodes = []
        domains = [(n.operands[0], _DOMAINS[n.operation]) for n in nodes if n.operation in _DOMAINS]
        return [*domains, (self.expression.tree, self.prior.support)]

    def allowed(self, limits: Interval, leaf: Leaf) -> Interval:
        """Narrow the limits of `sole_reference`, cutting off ends where the density is zero."""
        for tree, target in 2 * self.conditions:  # twice, as one cut may make another possible
            limits = preimage(tree, target, limits, leaf)
        return limits


type LogFactor = Callable[[Array], Array]


def _product(factors: Sequence[Factor], known: Mapping[str, float], x: Array) -> Array:
    return sum((factor.along(known, x) for factor in factors), np.zeros(np.shape(x)))


def _added_tail_index(log_factor: LogFactor, end: float) -> float:
    """Return what beliefs add to a `Prior.order` at 0, at 1 or at an infinity."""
    if np.isinf(end):
        return round(tail_power(log_factor, 0.0, np.sign(end), (100, 101)), 3)
    path = (-1.0, (-9, -10)) if end else (1.0, (-100, -101))
    return round(tail_power(log_factor, end, *path), 3)


def tilted(
    distribution: Prior, factors: Sequence[Factor], known: Mapping[str, float], support: Interval
) -> tuple[Prior | None, float]:
    """Return a distribution times the beliefs on its quantity, and the log of the product's mass.

    The distribution is None if that mass is infinite. A mixture stays a mixture, with new weights.
    """
    if isinstance(distribution, Mixture):
        return _tilted_mixture(distribution, factors, known, support)

    def leaf(limits: Interval, name: str) -> Span:
        return Span.between(*((known[name],) * 2 if name in known else limits))

    support = max(support[0], distribution.support[0]), min(support[1], distribution.support[1])
    for factor in factors:
        support = factor.allowed(support, leaf) if factor.sole_reference(known) else support
    if support[0] >= support[1]:
        return distribution, -np.inf
    log_factor = partial(_product, factors, known)
    tail_index = partial(_tail_index, distribution, log_factor, support)
    if min(map(tail_index, support)) <= 0:
        return None, np.inf
    near = np.concatenate(
        [density.landmarks for density in (distribution, *(f.prior for f in factors))]
    )
    kernel = partial(_kernel, distribution, log_factor, support)
    # A density that is itself an integral turns to rounding noise near a bound.
    precision = COARSE if isinstance(distribution, CostlyQuantiles) else FULL
    result = Tabulated(kernel, support, inside(near, support), tail_index, precision)
    try:
        return result, result.panels.log_total
    except InferenceError:
        return result, -np.inf


def _tilted_mixture(
    mixture: Mixture, factors: Sequence[Factor], known: Mapping[str, float], support: Interval
) -> tuple[Prior | None, float]:
    each = [tilted(part, factors, known, support) for part in mixture.components]
    if any(part is None for part, _ in each):
        return None, np.inf
    with np.errstate(divide="ignore"):
        logs = np.log(np.divide(mixture.weights, sum(mixture.weights))) + [log for _, log in each]
    if logs.max() == -np.inf:
        return mixture, -np.inf
    pairs = zip(each, mixture.components, strict=True)
    parts = [part if log > -np.inf else old for (part, log), old in pairs]
    return Mixture(parts, shares(logs)), float(log_sum_exp(logs))


def _kernel(distribution: Prior, factor: LogFactor, support: Interval, at: PrecisePoint) -> Array:
    return distribution.log_density(at) + factor(inside(at.x, support))


def _tail_index(distribution: Prior, factor: LogFactor, support: Interval, end: float) -> float:
    if not support[0] <= end <= support[1]:
        return np.inf
    is_probed = end in support and end in (0, 1, np.inf, -np.inf)
    return distribution.order(end) + (_added_tail_index(factor, end) if is_probed else 0)


class Folded(NamedTuple):
    """The priors, once each belief on a single unknown is made part of that unknown's prior."""

    priors: Mapping[str, Prior]
    log_mass: float  # the log of those beliefs' mean density under the original priors
    rest: tuple[int, ...]  # the indices of the other beliefs


def fold(
    factors: Sequence[Factor],
    priors: Mapping[str, Prior],
    known: Mapping[str, float],
    support: Callable[[str], Interval],
) -> Folded:
    """Multiply each belief about a single unknown into that unknown's prior."""
    targets = [factor.only_quantity(known) for factor in factors]
    folded, log_mass = {}, 0.0
    for name, stated in priors.items():
        matching = [
            factor for factor, target in zip(factors, targets, strict=True) if target == name
        ]
        if matching and not stated.hyperpriors:
            product, log = tilted(stated, matching, known, support(name))
            if log == -np.inf:
                raise InputError(
                    f"The {matching[0].title} allows no value that {name} ~ {stated} "
                    "does. Change one of the two."
                )
            if product is not None:
                folded[name], log_mass = product, log_mass + log
    rest = []
    for place, (factor, target) in enumerate(zip(factors, targets, strict=True)):
        if all(name in known and not v.axes for name, v in factor.expression.variables.items()):
            log_mass += float(factor.along(known, np.zeros(())))  # a constant, which cancels
        elif target not in folded:
            rest.append(place)
    return Folded({**priors, **folded}, log_mass, tuple(rest))
