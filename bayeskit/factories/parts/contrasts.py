"""Differences and ratios of two independent arms, and their exact distributions.

A contrast can be solved for either arm, so its density and its tails are single integrals, taken in
logs. That is what a prior on a contrast needs: the density that it replaces, far into the tails.
Any other function of the arms is a double integral, in `bayeskit.exact.expressions`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_expit, ndtr, ndtri

from bayeskit.numerics import (
    COARSE,
    LOG_ZERO,
    UNIT,
    Array,
    Interval,
    Mask,
    PrecisePoint,
    constrain,
    crossing,
    in_chunks,
    inside,
    log_sum_exp,
    quietly,
)
from bayeskit.priors import (
    SOUND_DEPTH,
    Hyperparameters,
    Interpolating,
    Prior,
    Tabulated,
    log_average,
)

_BRACKET = 0.15  # in normal scores, on each side of a guess at a quantile


class ArmContrast(NamedTuple):
    """Treatment minus control on a link scale. A contrast of logs is reported as a ratio."""

    link: Callable[[PrecisePoint], Array]
    log_slope: Callable[[PrecisePoint], Array]
    shift: Callable[
        [PrecisePoint, Array], PrecisePoint
    ]  # along the link, keeping the digits near 0 and 1
    ratio: bool

    @quietly
    def between(self, control: PrecisePoint, treatment: PrecisePoint) -> Array:
        """Return the difference or the ratio of these values."""
        gap = self.link(treatment) - self.link(control)
        if not self.ratio:
            return gap
        ratio = np.exp(np.minimum(gap, 700))
        # A ratio that rounds to 1 must still show which arm is the higher.
        side = 1.0 * treatment.exceeds(control) - control.exceeds(treatment)
        return np.where(ratio == 1, 1 + side * np.spacing(1.0), ratio)

    def moved(self, rate: PrecisePoint, gap: Array) -> PrecisePoint:
        """Shift a rate by ``gap`` on the link scale. Logs past a bound become `LOG_ZERO`."""
        pairs = zip(rate, self.shift(rate, gap), strict=True)
        return PrecisePoint(
            *(np.where(gap == 0, old, np.fmax(new, LOG_ZERO)) for old, new in pairs)
        )


def _added(rate: PrecisePoint, gap: Array) -> PrecisePoint:
    return PrecisePoint(rate.x + gap, np.log(rate.x + gap), np.log(np.exp(rate.log1m) - gap))


def _multiplied(rate: PrecisePoint, gap: Array) -> PrecisePoint:
    return PrecisePoint(np.exp(rate.log + gap), rate.log + gap, np.log(-np.expm1(rate.log + gap)))


def _odds_multiplied(rate: PrecisePoint, gap: Array) -> PrecisePoint:
    return constrain(rate.log_odds + gap, *UNIT)[0]


CONTRASTS = {
    "difference": ArmContrast(lambda p: p.x, lambda p: 0 * p.x, _added, ratio=False),
    "ratio": ArmContrast(lambda p: p.log, lambda p: -p.log, _multiplied, ratio=True),
    "odds_ratio": ArmContrast(
        lambda p: p.log_odds, lambda p: -p.log - p.log1m, _odds_multiplied, ratio=True
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Contrasted(Prior):
    """The distribution of a contrast of two independent arms, by quadrature over one arm."""

    name: str
    control: Prior
    treatment: Prior
    arms: Interval  # the range of each arm's parameter
    range: Interval  # of the contrast
    tail_index: float  # its moments are finite below this order

    @property
    def support(self) -> Interval:
        return self.range

    @property
    def _contrast(self) -> ArmContrast:
        return CONTRASTS[self.name]

    def _gap(self, value: Array) -> Array:
        """Return the gap between the arms on the link scale, given the contrast's value."""
        return np.log(value) if self._contrast.ratio else value

    def _value(self, gap: Array) -> Array:
        return np.exp(gap) if self._contrast.ratio else gap

    def _log_distances(self, rate: PrecisePoint) -> list[Array]:
        """Return the log distance of a rate from each finite bound of an arm's range."""
        pairs = zip(self.arms, (rate.log, rate.log1m), strict=True)
        return [log for end, log in pairs if end in UNIT]

    def _in_bounds(self, rate: PrecisePoint) -> Mask:
        return reduce(np.minimum, self._log_distances(rate), np.zeros(())) > LOG_ZERO

    def _log_mean(
        self,
        over: Prior,
        other: Prior,
        gap: Array,
        log_term: Callable[[PrecisePoint, PrecisePoint], Array],
    ) -> Array:
        """Return log E[exp(log_term(a, b))], where a follows ``over`` and b is ``gap`` from a."""
        moved, outline = self._contrast.moved, other.panels.outline

        def term(gap: Array, rate: PrecisePoint) -> Array:
            return log_term(rate, moved(rate, gap))

        return log_average(over, term, lambda gap: moved(outline, -gap), gap)

    @quietly
    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        gap = self._gap(inside(at.x, self.support))
        # A spike at a bound is resolved only by integrating over its own arm. So if treatment has
        # one, the integral is shared, each arm taking the part where it is the nearer to a bound.
        shared = self.has_spike

        def part(over: Prior, other: Prior, gap: Array) -> Array:
            def log_term(start: PrecisePoint, rate: PrecisePoint) -> Array:
                term = other.log_density(rate) - self._contrast.log_slope(rate)
                if shared:
                    room = sum(self._log_distances(rate)) - sum(self._log_distances(start))
                    term = term + log_expit(room)
                lower, upper = other.support
                held = (lower <= rate.x) & (rate.x <= upper) & self._in_bounds(rate)
                return np.where(held, term, -np.inf)

            return self._log_mean(over, other, gap, log_term)

        total = part(self.control, self.treatment, gap)
        if shared:
            total = np.logaddexp(total, part(self.treatment, self.control, -gap))
        return total - gap if self._contrast.ratio else total

    @property
    def has_spike(self) -> bool:
        """Whether the treatment's density has no limit at one of its bounds."""
        return any(self.treatment.order(end) < 1 for end in self.arms if end in UNIT)

    @quietly
    def draw_arms(
        self, values: Array, rng: np.random.Generator
    ) -> tuple[PrecisePoint, PrecisePoint]:
        """Draw the control and the treatment, given that the contrast has each of these values."""
        contrast, (lower, upper) = self._contrast, self.treatment.support
        panels, outline = self.control.panels.trimmed(1e-40), self.treatment.panels.outline

        def is_possible(rate: PrecisePoint) -> Mask:
            return (lower <= rate.x) & (rate.x <= upper) & self._in_bounds(rate)

        def controls(gap: Array) -> Array:
            nodes, logs = panels.log_nodes(contrast.moved(outline, -gap[:, None]))
            rate = contrast.moved(nodes, gap[:, None])
            logs = logs + self.treatment.log_density(rate) - contrast.log_slope(rate)
            logs = np.where(is_possible(rate) & ~np.isnan(logs), logs, -np.inf)
            rows, chosen = np.arange(len(gap)), (logs + rng.gumbel(size=logs.shape)).argmax(1)
            # A node stands for the stretch that reaches halfway to each of its neighbours.
            left, node, right = (
                nodes.x[rows, np.clip(chosen + step, 0, logs.shape[1] - 1)] for step in (-1, 0, 1)
            )
            x = (node + left + rng.random(len(gap)) * (right - left)) / 2
            return np.where(is_possible(contrast.moved(PrecisePoint.at(x), gap)), x, node)

        gaps = self._gap(values)
        control = PrecisePoint.at(in_chunks(controls, 32 * len(panels.edges), gaps))
        return control, contrast.moved(control, gaps)

    def _tail(self, x: Array, upper: bool) -> Array:
        def log_tail(_: PrecisePoint, rate: PrecisePoint) -> Array:
            tail = np.array(self.treatment._tail(np.clip(rate.x, *self.treatment.support), upper))
            near = map(np.less, self._log_distances(rate), (-700, -16))
            blurred = self._in_bounds(rate) & np.any(list(near), axis=0)
            if blurred.any():  # x alone has lost its distance from the bound
                tail[blurred] = self.treatment.panels.tail(rate.map(lambda v: v[blurred]), upper)
            return np.log(tail)

        tail = np.exp(self._log_mean(self.control, self.treatment, self._gap(x), log_tail))
        lower, top = self.support
        return np.where(x <= lower, upper, np.where(x >= top, not upper, np.minimum(tail, 1)))

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        start, end = self.support[:: -1 if upper else 1]
        scores = np.add.outer([-_BRACKET, _BRACKET], ndtri(q)) * (-1 if upper else 1)
        near, far = guesses = self._approximate_quantiles(scores)
        less, more = self._tail(guesses, upper)
        bracket = np.where(less < q, near, start), np.where(more > q, far, end)
        return crossing(lambda x: np.log(self._tail(x, upper) / q), *bracket)

    @quietly
    def _approximate_quantiles(self, scores: Array) -> Array:
        """Approximate the quantiles at these normal scores, adding the arms' spreads in squares."""

        def linked(arm: Prior, scores: Array) -> tuple[Array, Array]:
            values = self._contrast.link(PrecisePoint.at(arm.quantile(ndtr(np.append(0, scores)))))
            return values[0], values[1:].reshape(scores.shape) - values[0]

        control, down = linked(self.control, -scores)
        treatment, up = linked(self.treatment, scores)
        gap = treatment - control + np.sign(scores) * np.hypot(down, up)
        return inside(np.nan_to_num(self._value(gap)), self.support)

    @quietly
    def rough_quantile(self, q: Array) -> Array:
        """Interpolate many quantiles between a few exact ones, each of which takes a search."""
        from scipy.interpolate import PchipInterpolator

        scores = np.linspace(-4, 4, 65)
        gaps = self._gap(inside(self.quantile(ndtr(scores)), self.support))
        return self._value(PchipInterpolator(scores, gaps)(ndtri(q).clip(-4, 4)))

    @property
    def tabulated(self) -> Tabulated:
        """The same distribution as a table, which is cheap and reaches as far as it is accurate."""
        return _tabulated(
            self.name, self.control, self.treatment, self.arms, self.range, self.tail_index
        )

    def order(self, end: float) -> float:
        return self.tail_index if np.isinf(end) else 1.0

    @cached_property
    @quietly
    def _mean_and_sd(self) -> tuple[float, float]:
        control, treatment = self.control, self.treatment
        if not self._contrast.ratio:
            return treatment.mean() - control.mean(), np.hypot(treatment.sd(), control.sd())

        def factor(arm: Prior, sign: int) -> Array:
            """Return the log mean of an arm's factor in the ratio, and log(1 + var / mean²)."""
            points, log_weights = arm.panels.log_nodes()
            log_weights = log_weights - log_sum_exp(log_weights)
            logs = sign * self._contrast.link(points)
            log_mean = log_sum_exp(log_weights + logs)
            offsets = logs - log_mean
            log_misses = np.maximum(offsets, 0) + np.log(-np.expm1(-np.abs(offsets)))
            return np.array([log_mean, np.logaddexp(0, log_sum_exp(log_weights + 2 * log_misses))])

        log_mean, variation = factor(treatment, 1) + factor(control, -1)
        return np.exp(log_mean), np.exp(log_mean) * np.sqrt(np.expm1(variation))


@lru_cache(maxsize=8)  # every prior on a contrast starts from the same two arms
def _tabulated(*fields: Any) -> Tabulated:
    contrast = Contrasted(*fields)

    def kernel(at: PrecisePoint) -> Array:
        overflows = contrast._contrast.ratio & (np.abs(at.log) > 700)
        return np.where(overflows, -np.inf, contrast.log_density(at))

    near, precision = (
        contrast._approximate_quantiles(np.linspace(-4, 4, 9)),
        COARSE._replace(depth=SOUND_DEPTH),
    )
    return Interpolating(kernel, contrast.range, near, contrast.order, precision)
