"""A named family of priors, any of whose parameters may itself have a prior."""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit.errors import InputError
from bayeskit.numerics import (
    POSITIVE,
    REAL,
    Array,
    Interval,
    Numeric,
    in_chunks,
    log_sum_exp,
    quietly,
    shares,
    within,
)
from bayeskit.numerics.point import Point
from bayeskit.priors.base import Given, Piece, Prior, Uniforms, spell
from bayeskit.priors.text import number_or_prior

MAX_PIECES = 256
NO_MOMENTS = 1e-9  # the order of a proper tail that is heavier than any power
_NODES = 4096

type Parameter = Any  # a number, a prior or its text; stored as a float or a Prior
type _Formula = Any  # a method or static function, with the family's own parameters


class Role(NamedTuple):
    range: Interval
    unit: int  # the power of the value's unit that the parameter carries


LOCATION = Role(REAL, 1)
SCALE = Role(POSITIVE, 1)
RATE = Role(POSITIVE, -1)
SHAPE = Role(POSITIVE, 0)


class Family(Prior):
    """Subclasses are dataclasses of parameters, with formulas that work on arrays of them.

    With hyperpriors, the methods describe the marginal: the formulas averaged over a weighted
    quasi-random sample of the parameters.
    """

    roles: ClassVar[tuple[Role, ...]]
    range: ClassVar[Interval]
    __match_args__: ClassVar[tuple[str, ...]]

    # Each takes the parameters in order, after any argument named here.
    log_density_of: _Formula  # (point, ...)
    tail_of: _Formula  # (x, upper, ...)
    quantile_of: _Formula  # (q, upper, ...)
    mean_of: _Formula
    sd_of: _Formula
    mode_of: _Formula  # may fall outside the range, when the mode is on that bound

    @abstractmethod
    def orders_of(self, *values: Any) -> Interval:
        """`Prior.order` at the two ends of the range."""

    def __post_init__(self) -> None:
        for name, role in zip(self.__match_args__, self.roles, strict=True):
            label = f"{type(self).__name__}'s {name}"
            value = number_or_prior(label, getattr(self, name))
            if isinstance(value, Prior):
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
            self._check_depth()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(spell, self.parameters.values()))})"

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__match_args__}

    @cached_property
    def hyperpriors(self) -> Mapping[str, Prior]:
        return {name: p for name, p in self.parameters.items() if not isinstance(p, float)}

    @cached_property
    def depth(self) -> int:
        return 1 + max((hyper.depth for hyper in self.hyperpriors.values()), default=0)

    @property
    def support(self) -> Interval:
        return self.range

    def with_parameter(self, name: str, value: Prior | float) -> Family:
        return type(self)(**self.parameters | {name: value})

    def values(self, given: Given | None) -> list[Numeric]:
        return list(({**self.parameters, **given} if given else self.parameters).values())

    def log_density(self, at: Point, given: Given | None = None) -> Numeric:
        if given or not self.hyperpriors:
            return self.log_density_of(at, *self.values(given))
        log_weights = np.log(self._nodes[1])

        def marginal(*point: Array) -> Array:
            terms = self._log_terms(Point(*point).map(lambda v: v[:, None]))
            return log_sum_exp(np.nan_to_num(terms, nan=-np.inf) + log_weights)

        return in_chunks(marginal, _NODES, *at)

    def _log_terms(self, at: Point) -> Array:
        """For a column of points, the log of what each node adds to the marginal density."""
        return self.log_density_of(at, *self._nodes[0])

    def _tail(self, x: Array, upper: bool) -> Array:
        if not self.hyperpriors:
            return self.tail_of(x, upper, *self.parameters.values())
        values, weights = self._nodes

        def marginal(x: Array) -> Array:
            tails = np.nan_to_num(self.tail_of(x[:, None], upper, *values), nan=0.5)
            return np.minimum(tails @ weights, 1)

        return in_chunks(marginal, _NODES, x)

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        if not self.hyperpriors:
            return self.quantile_of(q, upper, *self.parameters.values())
        curve, sign = self._quantile_curve, -1 if upper else 1
        score = np.clip(sign * ndtri(q), *curve.x[[0, -1]])
        # Aiming off by the interpolation's own miss cancels nearly all of it.
        miss = sign * ndtri(self._tail(curve(score), upper)) - score
        return curve(np.clip(score - np.where(np.isfinite(miss), miss, 0), *curve.x[[0, -1]]))

    @cached_property
    def _quantile_curve(self) -> Any:
        """The marginal's quantiles, interpolated over their normal scores."""
        from scipy.interpolate import PchipInterpolator

        scores = np.random.default_rng(0).permutation(np.linspace(-7, 7, _NODES))
        spread = self.quantile_of(ndtr(scores), False, *self._nodes[0])
        x = np.unique(spread[np.abs(spread) < 1e150])[::4]
        scores, first = np.unique(ndtri(self._tail(x, False)), return_index=True)
        held = np.abs(scores) < 7
        return PchipInterpolator(scores[held], np.sort(x[first[held]]))

    @cached_property
    @quietly
    def _mean_and_sd(self) -> tuple[float, float]:
        if not self.hyperpriors:
            values = [np.float64(value) for value in self.parameters.values()]
            return self.mean_of(*values), self.sd_of(*values)
        values, weights = self._nodes
        means = self.mean_of(*values) + np.zeros(_NODES)
        mean = weights @ means
        return mean, np.sqrt(weights @ (self.sd_of(*values) ** 2 + (means - mean) ** 2))

    @quietly
    def _mode(self) -> float:
        if self.hyperpriors:
            return super()._mode()
        values = [np.float64(value) for value in self.parameters.values()]
        return float(np.clip(self.mode_of(*values), *self.support))

    def draw(self, uniforms: Uniforms) -> Array:
        return self.quantile_of(uniforms(), False, *self._draw_parameters(uniforms))

    def _draw_parameters(self, uniforms: Uniforms) -> list[Numeric]:
        return self.values({name: hyper.draw(uniforms) for name, hyper in self.hyperpriors.items()})

    @cached_property
    @quietly
    def _nodes(self) -> tuple[list[Numeric], Array]:
        from scipy.stats import qmc

        calls = itertools.count()
        self._draw_parameters(lambda: np.full(1, 0.5 + 0 * next(calls)))
        width = max(next(calls), 1)
        scores = ndtri(qmc.Sobol(width, scramble=False).random(_NODES).T + 0.5 / _NODES)
        reach = 1 + 1 / width  # oversample the tails, and weight them back down
        columns = iter(ndtr(reach * scores))
        values = self._draw_parameters(lambda: next(columns))
        if all(np.ndim(value) == 0 for value in values):  # every hyperprior integrated out
            values[-1] = np.full(_NODES, values[-1])
        return values, shares((1 - reach**2) / 2 * (scores**2).sum(0))

    def order(self, end: float) -> float:
        lower, upper = self.support
        if end not in (lower, upper):
            return 1.0 if lower < end < upper else np.inf
        lowest = {name: max(h.support[0], NO_MOMENTS) for name, h in self.hyperpriors.items()}
        orders = [self.orders_of(*self.values(lowest))[end == upper]]
        for name, hyper in self.hyperpriors.items():
            unit = self.role(name).unit  # a rate sends the value to the end opposite its own
            if unit and math.isinf(end):
                orders.append(hyper.moments if unit > 0 else hyper.order(0.0))
            elif unit and end == 0 and self.role(name) != LOCATION:
                orders.append(hyper.order(0.0 if unit > 0 else np.inf))
        return min(orders)

    def role(self, name: str) -> Role:
        return self.roles[self.__match_args__.index(name)]

    def stretched(self, factor: float) -> Prior:
        if not any(role.unit for role in self.roles):
            return super().stretched(factor)
        pairs = zip(self.parameters.values(), self.roles, strict=True)
        return type(self)(*(times(value, factor**role.unit) for value, role in pairs))

    @cached_property
    def pieces(self) -> list[Piece]:
        if not self.hyperpriors:
            return super().pieces
        pieces = []
        for weight, priors, picks in combinations(self.hyperpriors):
            pieces.append(Piece(weight, type(self)(**self.parameters | priors), picks))
        return pieces

    def to_pymc(self, pm: Any, given: Given) -> Any:
        return getattr(pm, type(self).__name__).dist(**{**self.parameters, **given})


def times(value: Prior | float, factor: float) -> Prior | float:
    if factor == 1:
        return value
    return value.stretched(factor) if isinstance(value, Prior) else value * factor


def combinations(
    priors: Mapping[str, Prior],
) -> list[tuple[float, dict[str, Prior], dict[str, tuple[Prior, int]]]]:
    """Each way to take one piece of every prior: its weight, the pieces and their picks."""
    count = math.prod(len(prior.pieces) for prior in priors.values())
    if count > MAX_PIECES:
        raise InputError(
            f"The mixtures combine into {count:,} components; the limit is {MAX_PIECES}."
        )
    result = []
    for pieces in itertools.product(*(prior.pieces for prior in priors.values())):
        named = dict(zip(priors, pieces, strict=True))
        picks = {
            f"{name}_{path}" if path else name: pick
            for name, piece in named.items()
            for path, pick in piece.picks.items()
        }
        weight = math.prod(piece.weight for piece in pieces)
        result.append((weight, {name: piece.prior for name, piece in named.items()}, picks))
    return result
