"""Which moments a derived quantity has, from the tails of the unknowns and the model's graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import inf

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors

from bayeskit.expressions import ANYTHING, ONE, Span, Tail, of_slot, spans
from bayeskit.graph import dependencies
from bayeskit.graph.distributions import (
    LOCATION_SCALE,
    is_random,
    kind,
    location_and_scale,
    operation,
    parameters,
)
from bayeskit.graph.snapshot import Snapshot
from bayeskit.numerics import REAL, Interval
from bayeskit.priors import Prior
from bayeskit.variable import Slots

_ANY_LENGTH = Span.between(1, 1e6)
_NORMAL, _LAPLACE = Tail(inf, inf, 2, 2**0.5), Tail(inf, inf, 1, 1)
# The positive families whose last parameter is a scale, and their tails at a scale of 1.
_SCALED = {"ExponentialRV": _LAPLACE, "GammaRV": _LAPLACE, "HalfNormalRV": _NORMAL}
_RANGES = {"DirichletRV": (0.0, 1.0), "LKJCorrRV": (-1.0, 1.0)}
# Operations whose result is made of their first input's elements, or of all their inputs'.
_REARRANGING = {
    *("AdvancedSubtensor", "AdvancedSubtensor1", "Alloc", "Assert", "Cast", "CheckAndRaise"),
    *("DimShuffle", "ExtractDiag", "Identity", "Max", "Min", "Repeat", "Reshape", "SortOp"),
    *("SpecifyShape", "Subtensor", "ViewOp"),
}
# PyTensor's operations, under the names that `spans.apply` has for them.
_OPERATIONS = {
    **{name: name.lower() for name in ("Abs", "Clip", "Exp", "Expm1", "Log", "Log1p")},
    **{name: name.lower() for name in ("Join", "Reciprocal", "Softplus", "Sqrt", "Tan")},
    **{"Add": "+", "Sub": "-", "Neg": "negative", "Pow": "**", "Sqr": "square"},
    **{"Maximum": "max", "ScalarMaximum": "max", "Minimum": "min", "ScalarMinimum": "min"},
    **{"MakeVector": "join", "Sigmoid": "expit"},
}
_CHOOSING = {"Second", "Switch"}  # their result is made of their inputs after the first
_BOUNDED = dict.fromkeys(("Cos", "Erf", "Sign", "Sin", "Tanh"), (-1.0, 1.0)) | {
    "ArcTan": (-math.pi / 2, math.pi / 2),
    "Erfc": (0.0, 2.0),
    "Softmax": (0.0, 1.0),
}


def bounds(
    snapshot: Snapshot,
    slots: Slots,
    limits: Mapping[str, Interval],
    name: str,
    from_data: Callable[[str, float], float],
) -> Interval:
    """Return lower and upper bounds on the tail index of a quantity's posterior.

    Moments below the tail index exist. ``from_data(parameter, end)`` is what the data add to the
    tail index of a prior. The bounds differ where the data may thin a tail by an amount that the
    graph does not show.
    """

    def tail_index(
        leaf: Callable[[str], Span], independent: bool = False, assume_light_tails: bool = False
    ) -> float:
        propagation = _Propagation(snapshot, slots, leaf, independent, assume_light_tails)
        try:
            return propagation.span(snapshot.model[name]).moments
        except RecursionError:  # a long unrolled loop is left to the draws
            return inf if assume_light_tails else 0.0

    def prior(parameter: str) -> Span:
        return of_slot(slots[parameter], limits[parameter])

    def posterior(parameter: str, assume_light_tails: bool) -> Span:
        if not isinstance(slots[parameter], Prior):
            return prior(parameter)
        tails = []
        for sign, tail in zip((-1, 1), prior(parameter), strict=True):
            added = from_data(parameter, sign * tail.end)
            thinned = tail._replace(tail_index=max(tail.tail_index + added, 0))
            tails.append(tail.light() if assume_light_tails and added == inf else thinned)
        return Span(*tails)

    def lightest(parameter: str) -> Span:
        return prior(parameter).light()

    # A bounded likelihood keeps every moment of the prior. Probing is slow, so it comes last.
    if (least := tail_index(prior, independent=True)) > 2:
        return least, least
    if tail_index(lightest) > least:
        least = max(least, tail_index(partial(posterior, assume_light_tails=False)))
    if (most := max(least, tail_index(prior, assume_light_tails=True))) <= 2:
        most = max(
            most, tail_index(partial(posterior, assume_light_tails=True), assume_light_tails=True)
        )
    return least, most


def prior_span(snapshot: Snapshot, slots: Slots, limits: Mapping[str, Interval], name: str) -> Span:
    """Return a quantity's range and its tails under the prior."""
    propagation = _Propagation(
        snapshot, slots, lambda parameter: of_slot(slots[parameter], limits[parameter]), True
    )
    try:
        return propagation.span(snapshot.model[name])
    except RecursionError:
        return ANYTHING


@dataclass
class _Propagation:
    """Carries ranges and tails through a graph, from those that ``leaf`` gives each parameter.

    With ``assume_light_tails``, a tail is taken as light wherever the graph cannot tell.
    """

    snapshot: Snapshot
    slots: Mapping[str, object]
    leaf: Callable[[str], Span]
    independent: bool = False  # whether distinct unknowns are independent, as under the prior
    assume_light_tails: bool = False
    memo: dict[Variable, Span] = field(default_factory=dict)

    def __post_init__(self) -> None:
        model = self.snapshot.model
        terms = model.observed_RVs + model.potentials
        self.fitted = set(ancestors(terms) if self.assume_light_tails else ())

    def span(self, variable: Variable) -> Span:
        if variable not in self.memo:
            if names := dependencies.parameters_in(self.snapshot, self.slots, variable):
                self.memo[variable] = spans.union(*map(self.leaf, names))
            else:
                found = self._computed(variable)
                self.memo[variable] = found.light() if self._may_be_identified(variable) else found
        return self.memo[variable]

    def _scope(self, variable: Variable) -> set[str]:
        return dependencies.scope(self.snapshot, self.slots, variable)

    def _may_be_identified(self, variable: Variable) -> bool:
        """Whether the data may constrain a variable without constraining its parameters."""
        if not self.assume_light_tails or not (unknowns := self._scope(variable)):
            return False
        latents = [self.snapshot.model[name] for name in unknowns if name not in self.slots]
        if len(latents) == len(unknowns) == 1 and "LKJ" in kind(latents[0]):
            return True  # its correlations are bounded ratios
        return variable in self.fitted and (bool(latents) or len(unknowns) > 1)

    def _unknown(self, limits: Interval = REAL) -> Span:
        span = Span.between(*limits)
        return span.light() if self.assume_light_tails else span

    def _computed(self, variable: Variable) -> Span:
        model = self.snapshot.model
        if variable in model.free_RVs:
            return self._latent(variable)
        if variable in model.observed_RVs:
            return _of_values(self.snapshot.data[variable.name])
        if not is_random(variable):
            return _of_values(self.snapshot.constant(variable))
        name, inputs = operation(variable.owner), variable.owner.inputs
        if name in dependencies.SHAPES or variable.dtype == "bool":
            return _ANY_LENGTH if name in dependencies.SHAPES else Span.between(0, 1)
        if name in _BOUNDED:
            return self._unknown(_BOUNDED[name])
        if name in _REARRANGING:
            return self.span(inputs[0])
        if name == "Pow" and not is_random(inputs[1]):
            base, exponents = self.span(inputs[0]), np.unique(self.snapshot.constant(inputs[1]))
            return spans.union(*(spans.power(base, float(exponent)) for exponent in exponents))
        if name == "TrueDiv":
            return self._quotient(*inputs)
        if name in ("Mul", "Dot"):
            product = self._product(inputs)
            return product if name == "Mul" else _total(product, inputs[0].type.shape[-1:])
        if name == "Sum":
            axes = variable.owner.op.axis or range(inputs[0].ndim)
            return _total(self.span(inputs[0]), [inputs[0].type.shape[axis] for axis in axes])
        if name == "CumOp" and variable.owner.op.mode == "add":
            each = self.span(inputs[0])
            return spans.union(each, _total(each, inputs[0].type.shape))
        if name in _CHOOSING:
            return spans.union(*map(self.span, inputs[1:]))
        if name in _OPERATIONS:
            return spans.apply(_OPERATIONS[name], *map(self.span, inputs))
        numbers = (self.span(operand) for operand in inputs if hasattr(operand.type, "dtype"))
        most = min((span.moments for span in numbers), default=inf)
        return (
            self._unknown()
            if most == inf
            else Span(*[Tail(inf, most * self.assume_light_tails)] * 2)
        )

    def _are_independent(self, first: Collection[Variable], second: Variable) -> bool:
        return self.independent and not any(self._scope(v) & self._scope(second) for v in first)

    def _product(self, factors: list[Variable]) -> Span:
        if len(factors) == 2 and factors[0] is factors[1]:
            return spans.apply("square", self.span(factors[0]))
        product = self.span(factors[0])
        for count, factor in enumerate(factors[1:], 1):
            independent = self._are_independent(factors[:count], factor)
            product = spans.apply("*", product, self.span(factor), independent=independent)
        return product

    def _quotient(self, top: Variable, bottom: Variable) -> Span:
        independent = self._are_independent([top], bottom)
        ratio = spans.apply("/", self.span(top), self.span(bottom), independent=independent)
        terms = list(_terms(bottom))
        is_share = all(self.span(term).below.end <= 0 for term in terms) and all(
            any(equal_computations([part], [term]) for term in terms) for part in _terms(top)
        )
        return spans.minimum(ratio, ONE) if is_share else ratio

    def _least_shape(self, rv: Variable) -> float:
        """Return the least value of a gamma's shape or a t's degrees of freedom, or else 1."""
        if kind(rv) not in ("GammaRV", "StudentTRV"):
            return 1.0
        return max(-self.span(parameters(rv)[0]).below.end, 0)

    def _latent(self, rv: Variable) -> Span:
        unknown = self.snapshot.unknowns[rv.name]
        if kind(rv) in _SCALED:
            noise = Span(Tail(0.0, self._least_shape(rv)), _SCALED[kind(rv)])
            return spans.multiply(self.span(parameters(rv)[-1]), noise, independent=True)
        if kind(rv) not in LOCATION_SCALE:
            return self._unknown(_RANGES.get(kind(rv), unknown.range))
        location, scale = map(self.span, location_and_scale(rv))
        tail = {"CauchyRV": Tail(inf, 1), "LaplaceRV": _LAPLACE}.get(kind(rv), _NORMAL)
        if kind(rv) == "StudentTRV":
            tail = Tail(inf, self._least_shape(rv))
        scale = spans.power(scale, 0.5) if kind(rv) == "MvNormalRV" else scale
        value = spans.add(location, spans.multiply(scale, Span(tail, tail), independent=True))
        value = spans.exp(value) if kind(rv) == "LogNormalRV" else value
        ends = zip(value, self._unknown(unknown.range), strict=True)
        return Span(*(bound if bound.end < side.end else side for side, bound in ends))


def _of_values(values: np.ndarray) -> Span:
    finite = values[np.isfinite(values)].astype(float)
    return Span.between(float(finite.min()), float(finite.max())) if finite.size else ONE


def _total(each: Span, lengths: Collection[int | None]) -> Span:
    """Return the span of a sum over axes of these lengths."""
    count = math.prod(length or 0 for length in lengths)
    return spans.multiply(each, Span.between(count, count) if count else _ANY_LENGTH)


def _terms(total: Variable) -> Iterator[Variable]:
    """Yield the terms that a variable is the sum of."""
    name = operation(total.owner) if total.owner else ""
    if name in ("Add", "DimShuffle", "Identity", "Sum", "ViewOp"):
        for term in total.owner.inputs:
            yield from _terms(term)
    else:
        yield total
