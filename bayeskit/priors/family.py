"""A named family of priors, any of whose parameters may itself have a prior."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit.errors import InputError
from bayeskit.numerics import (
    POSITIVE,
    REAL,
    UNIT,
    Array,
    Floats,
    Interval,
    PrecisePoint,
    in_chunks,
    log_sum_exp,
    quietly,
    shares,
    within,
)
from bayeskit.priors.base import (
    Hyperparameters,
    Piece,
    Prior,
    Uniforms,
    check_depth,
    number_or_prior,
    spell,
)

_NODES = 4096  # of the Sobol sequence that averages over hyperpriors
_WIDEST_SCORE = 7.0  # in standard deviations of a normal: as far out as quantiles reach
MAX_PIECES = 256
NO_MOMENTS = 1e-9  # the order of a proper tail that is heavier than any power

type Parameter = Any  # a number, a prior or its text; stored as a float or a Prior


class Role(NamedTuple):
    """A parameter's range, and how it changes when the value is rescaled."""

    range: Interval
    unit: int  # the power of the value's unit that the parameter carries


LOCATION = Role(REAL, 1)
SCALE = Role(POSITIVE, 1)
RATE = Role(POSITIVE, -1)
SHAPE = Role(POSITIVE, 0)


class Family(Prior):
    """Subclasses are dataclasses of parameters, with formulas that work on arrays of them.

    The formulas are static or class methods, so they serve many members of the family at once.
    With hyperpriors, the instance methods describe the marginal, a `HyperpriorAverage`.
    """

    roles: ClassVar[tuple[Role, ...]]
    range: ClassVar[Interval]
    elicitable: ClassVar[bool] = True
    __match_args__: ClassVar[tuple[str, ...]]

    # Each takes the parameters in order, after any argument named here.
    log_density_of: ClassVar[Callable[..., Array]]  # (point, ...)
    tail_of: ClassVar[Callable[..., Array]]  # (x, upper, ...)
    quantile_of: ClassVar[Callable[..., Array]]  # (q, upper, ...)
    mean_of: ClassVar[Callable[..., Floats]]
    sd_of: ClassVar[Callable[..., Floats]]
    mode_of: ClassVar[Callable[..., Floats]]  # past a bound, if the mode is on that bound
    orders_of: ClassVar[Callable[..., Interval]]  # `Prior.order` at the two ends of the range

    def __post_init__(self) -> None:
        for name, role in zip(self.__match_args__, self.roles, strict=True):
            label = f"{type(self).__name__}'s {name}"
            value = number_or_prior(label, getattr(self, name))
            if isinstance(value, Prior):
                if value.has_point_mass:
                    raise InputError(
                        f"{label} cannot have a point mass, as {value} does. Give a number, or "
                        "write a mixture with one component for each value."
                    )
                if not value.proper:
                    raise InputError(f"{label} cannot have the improper prior {value}.")
                if not within(value.support, role.range):
                    raise InputError(
                        f"{label} must be positive, but {value} allows negative values. "
                        f"Use a prior such as HalfNormal(1), or Truncated({value}, lower=0)."
                    )
            elif value <= role.range[0]:
                raise InputError(f"{label}={spell(value)} must be positive.")
            object.__setattr__(self, name, value)
        if self.hyperpriors:
            check_depth(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(spell, self.parameters.values()))})"

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {name: getattr(self, name) for name in self.__match_args__}

    @cached_property
    def hyperpriors(self) -> Mapping[str, Prior]:
        return {name: p for name, p in self.parameters.items() if not isinstance(p, float)}

    @property
    def support(self) -> Interval:
        return self.range

    def with_parameter(self, name: str, value: Prior | float) -> Family:
        return type(self)(**self.parameters | {name: value})

    def values(self, given: Hyperparameters | None) -> list[Floats]:
        """The parameters in order, with any ``given`` in place of their hyperpriors."""
        return list(({**self.parameters, **given} if given else self.parameters).values())

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        if self.hyperpriors and not given:
            return self._marginal.log_density(at)
        return self.log_density_of(at, *self.values(given))

    def _tail(self, x: Array, upper: bool) -> Array:
        if self.hyperpriors:
            return self._marginal.tail(x, upper)
        return self.tail_of(x, upper, *self.parameters.values())

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        if self.hyperpriors:
            return self._marginal.tail_quantile(q, upper)
        return self.quantile_of(q, upper, *self.parameters.values())

    @cached_property
    @quietly
    def _mean_and_sd(self) -> tuple[float, float]:
        if self.hyperpriors:
            return self._marginal.mean_and_sd()
        values = np.array(self.values(None))  # Python's own floats raise where NumPy's overflow
        return float(self.mean_of(*values)), float(self.sd_of(*values))

    @quietly
    def mode(self) -> float:
        if self.hyperpriors:
            return super().mode()
        return float(np.clip(self.mode_of(*np.array(self.values(None))), *self.support))

    def draw(self, uniforms: Uniforms) -> Array:
        return self.quantile_of(uniforms(), False, *self.draw_parameters(uniforms))

    def draw_parameters(self, uniforms: Uniforms) -> list[Floats]:
        return self.values({name: hyper.draw(uniforms) for name, hyper in self.hyperpriors.items()})

    def log_marginal_terms(self, at: PrecisePoint, draws: list[Floats]) -> Array:
        """Return the marginal's log terms: a row for each point, a column for each draw."""
        return self.log_density_of(at, *draws)

    @cached_property
    def _marginal(self) -> HyperpriorAverage:
        return HyperpriorAverage(self)

    def order(self, end: float) -> float:
        lower, upper = self.support
        if end not in (lower, upper):
            return 1.0 if lower < end < upper else np.inf
        lowest = {name: max(h.support[0], NO_MOMENTS) for name, h in self.hyperpriors.items()}
        orders = [self.orders_of(*self.values(lowest))[end == upper]]
        for name, hyper in self.hyperpriors.items():
            unit = self.role(name).unit  # a rate sends the value to the opposite end
            if unit and math.isinf(end):
                orders.append(hyper.moments if unit > 0 else hyper.order(0.0))
            elif unit and end == 0 and self.role(name) != LOCATION:
                orders.append(hyper.order(0.0 if unit > 0 else np.inf))
        return min(orders)

    def role(self, name: str) -> Role:
        return self.roles[self.__match_args__.index(name)]

    def widened(self, factor: float) -> Prior:
        return self.rescaled(factor)  # as suits a scale

    def rescaled(self, factor: float) -> Prior:
        if self.range == UNIT or not any(role.unit for role in self.roles):
            raise InputError(f"{self} cannot be rescaled.")
        pairs = zip(self.parameters.values(), self.roles, strict=True)
        return type(self)(*(times(value, factor**role.unit) for value, role in pairs))

    @cached_property
    def pieces(self) -> list[Piece]:
        if not self.hyperpriors:
            return super().pieces
        return [
            Piece(weight, type(self)(**self.parameters | priors), indicators)
            for weight, priors, indicators in combinations(self.hyperpriors)
        ]


class HyperpriorAverage:
    """A family's marginal over its hyperpriors: its formulas, averaged by quasi-Monte Carlo.

    ``values`` holds each parameter at every node of a Sobol sequence, with these ``weights``.
    """

    @quietly
    def __init__(self, family: Family) -> None:
        from scipy.stats import qmc

        dimensions = max(_uniforms_needed(family), 1)
        scores = ndtri(qmc.Sobol(dimensions, scramble=False).random(_NODES).T + 0.5 / _NODES)
        stretch = 1 + 1 / dimensions  # oversample the tails, and weight them back down
        columns = iter(ndtr(stretch * scores))
        self.family = family
        self.values: list[Floats] = family.draw_parameters(lambda: next(columns))
        self.weights = shares((1 - stretch**2) / 2 * (scores**2).sum(0))
        if all(np.ndim(value) == 0 for value in self.values):  # every hyperprior integrated out
            self.values[-1] = np.full(_NODES, self.values[-1])

    def log_density(self, at: PrecisePoint) -> Array:
        log_weights = np.log(self.weights)

        def average(*point: Array) -> Array:
            column = PrecisePoint(*point).map(lambda v: v[:, None])
            terms = self.family.log_marginal_terms(column, self.values)
            return log_sum_exp(np.nan_to_num(terms, nan=-np.inf) + log_weights)

        return in_chunks(average, _NODES, *at)

    def tail(self, x: Array, upper: bool) -> Array:
        def average(x: Array) -> Array:
            tails = np.nan_to_num(self.family.tail_of(x[:, None], upper, *self.values), nan=0.5)
            return np.minimum(tails @ self.weights, 1)

        return in_chunks(average, _NODES, x)

    def tail_quantile(self, q: Array, upper: bool) -> Array:
        (spline, limits), sign = self._quantile_spline, -1 if upper else 1
        score = np.clip(sign * ndtri(q), *limits)
        # One correction by the spline's measured error cancels nearly all of it.
        miss = sign * ndtri(self.tail(spline(score), upper)) - score
        return spline(np.clip(score - np.where(np.isfinite(miss), miss, 0), *limits))

    @cached_property
    def _quantile_spline(self) -> tuple[Callable[[Array], Array], tuple[float, float]]:
        """The quantiles as a function of their normal scores, and the scores that it covers."""
        from scipy.interpolate import PchipInterpolator

        scores = np.linspace(-_WIDEST_SCORE, _WIDEST_SCORE, _NODES)
        levels = ndtr(np.random.default_rng(0).permutation(scores))
        spread = self.family.quantile_of(levels, False, *self.values)
        x = np.unique(spread[np.abs(spread) < 1e150])[::4]
        scores, first = np.unique(ndtri(self.tail(x, False)), return_index=True)
        held = np.abs(scores) < _WIDEST_SCORE
        spline = PchipInterpolator(scores[held], np.sort(x[first[held]]))
        return spline, (spline.x[0], spline.x[-1])

    def mean_and_sd(self) -> tuple[float, float]:
        means = self.family.mean_of(*self.values) + np.zeros(_NODES)
        mean = float(self.weights @ means)
        variances = self.family.sd_of(*self.values) ** 2 + (means - mean) ** 2
        return mean, float(np.sqrt(self.weights @ variances))


def _uniforms_needed(family: Family) -> int:
    """How many uniform numbers one draw of the parameters takes."""
    taken: list[Array] = []

    def uniforms() -> Array:
        taken.append(np.full(1, 0.5))
        return taken[-1]

    family.draw_parameters(uniforms)
    return len(taken)


def times(value: Prior | float, factor: float) -> Prior | float:
    """A parameter multiplied by ``factor``, whether it is known or has a prior."""
    if factor == 1:
        return value
    return value.rescaled(factor) if isinstance(value, Prior) else value * factor


def combinations(
    priors: Mapping[str, Prior],
) -> list[tuple[float, dict[str, Prior], dict[str, tuple[Prior, int]]]]:
    """List each way to take one piece of every prior, as (weight, pieces, indicators)."""
    count = math.prod(len(prior.pieces) for prior in priors.values())
    if count > MAX_PIECES:
        raise InputError(
            f"The mixtures combine into {count:,} components; the limit is {MAX_PIECES}."
        )
    result = []
    for pieces in itertools.product(*(prior.pieces for prior in priors.values())):
        chosen = dict(zip(priors, pieces, strict=True))
        indicators = {
            f"{name}_{path}" if path else name: indicator
            for name, piece in chosen.items()
            for path, indicator in piece.indicators.items()
        }
        weight = math.prod(piece.weight for piece in pieces)
        result.append((weight, {name: piece.prior for name, piece in chosen.items()}, indicators))
    return result
