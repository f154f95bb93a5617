"""Sets of outcomes, and an arm's outcome distribution under each of several truths at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayeskit import arguments
from bayeskit.decisions import outcomes_at_scores, predictive, sampling_at
from bayeskit.errors import InputError
from bayeskit.model import Experiment
from bayeskit.numerics import Array, Indices, inside
from bayeskit.priors import Prior

_SCORES = np.array([-8.0, 8.0])
_PRIOR_TAIL = 1e-8


class Runs(NamedTuple):
    """A set of outcomes, as intervals (low, high] of the treatment's for each control ``row``.

    The intervals do not overlap. A single arm is a treatment whose row is always 0.
    """

    row: Indices
    low: Array
    high: Array

    def moved(self, rows: float, outcomes: float) -> Runs:
        """Return the set with these amounts added to the control's and the treatment's outcomes."""
        return Runs(self.row + int(rows), self.low + outcomes, self.high + outcomes)


def union(sets: Iterable[Runs]) -> Runs:
    """Return the union of sets that do not overlap."""
    return Runs(*map(np.concatenate, zip(*sets, strict=True)))


def intersection(sets: Sequence[Runs]) -> Runs:
    """Return the outcomes that are in every set, by counting the intervals open at each end."""
    row, low, high = union(sets)
    row, ends, steps = np.r_[row, row], np.r_[low, high], np.repeat([1, -1], len(row))
    order = np.lexsort((steps, ends, row))
    starts = np.flatnonzero(np.cumsum(steps[order]) == len(sets))
    return Runs(row[order[starts]], ends[order[starts]], ends[order[starts + 1]])


class Outcomes(Protocol):
    """An arm's outcome distribution under several truths.

    A truth is a value of the arm's parameter, or a prior to average over. The methods return a row
    for each outcome, and a column for each truth.
    """

    @property
    def ranges(self) -> Array:
        """Rows of (low, high), which between them hold every outcome worth counting."""

    def density(self, outcomes: Array) -> Array: ...

    def tail(self, outcomes: Array, upper: bool = False) -> Array:
        """Return P(X <= outcome) or, with ``upper``, P(X > outcome)."""


def within_runs(truth: Outcomes, low: Array, high: Array) -> Array:
    """Return the chance of an outcome in each interval (low, high]."""
    below = truth.tail(np.r_[low, high])
    return below[len(low) :] - below[: len(low)]


def _ranges(experiment: Experiment, thetas: Array) -> Array:
    ranges = outcomes_at_scores(experiment, thetas, _SCORES)
    at_limit = experiment.whole and ranges.max() == arguments.MAX_COUNT
    if at_limit and experiment.sampling(thetas).mean().max() > arguments.MAX_COUNT:
        limit = f"the limit of {arguments.MAX_COUNT:,.0f}"
        raise InputError(f"At a true value of {thetas.max():g} the count would pass {limit}.")
    return ranges


@dataclass(frozen=True, eq=False)
class AtValues:
    """The sampling distribution at each of several true values."""

    experiment: Experiment
    values: Array

    @cached_property
    def ranges(self) -> Array:
        return _ranges(self.experiment, self.values)

    @cached_property
    def _sampling(self) -> Any:
        return sampling_at(self.experiment, self.values)

    def density(self, outcomes: Array) -> Array:
        sampling = self._sampling
        return (sampling.pmf if self.experiment.whole else sampling.pdf)(outcomes[:, None])

    def tail(self, outcomes: Array, upper: bool = False) -> Array:
        distinct, index = np.unique(outcomes, return_inverse=True)
        return (self._sampling.sf if upper else self._sampling.cdf)(distinct[:, None])[index]


@dataclass(frozen=True, eq=False)
class UnderPrior:
    """The predictive distribution when the true value follows a prior. It counts as one truth."""

    experiment: Experiment
    prior: Prior

    @cached_property
    def _marginal(self) -> Prior:
        return predictive(self.experiment, self.prior)

    @cached_property
    def ranges(self) -> Array:
        ends = [self.prior.quantile(_PRIOR_TAIL, upper=upper) for upper in (False, True)]
        ranges = _ranges(self.experiment, inside(np.array(ends), self.prior.support))
        return np.array([[ranges.min(), ranges.max()]])

    def density(self, outcomes: Array) -> Array:
        return np.asarray(self._marginal.pdf(outcomes))[:, None]

    def tail(self, outcomes: Array, upper: bool = False) -> Array:
        distinct, index = np.unique(outcomes, return_inverse=True)
        tails = np.array((distinct > 0) != upper, float)
        if (finite := np.isfinite(distinct)).any():
            tails[finite] = (self._marginal.sf if upper else self._marginal.cdf)(distinct[finite])
        return tails[index, None]


def outcomes_of(experiment: Experiment, truth: Array | Prior) -> Outcomes:
    if isinstance(truth, Prior):
        return UnderPrior(experiment, truth)
    return AtValues(experiment, truth)


@dataclass(frozen=True, eq=False)
class Completed:
    """The final outcome of a study under way: ``start + share * (the remaining outcome)``."""

    remaining: Outcomes
    start: float
    share: float

    @property
    def ranges(self) -> Array:
        return self.start + self.share * self.remaining.ranges

    def density(self, outcomes: Array) -> Array:
        return self.remaining.density((outcomes - self.start) / self.share) / self.share

    def tail(self, outcomes: Array, upper: bool = False) -> Array:
        return self.remaining.tail((outcomes - self.start) / self.share, upper)


@dataclass(frozen=True, eq=False)
class MixedOutcomes:
    """Mixtures of the truths in ``components``, one for each column of ``weights``."""

    components: Outcomes
    weights: Array

    @property
    def ranges(self) -> Array:
        return self.components.ranges

    def density(self, outcomes: Array) -> Array:
        return self.components.density(outcomes) @ self.weights

    def tail(self, outcomes: Array, upper: bool = False) -> Array:
        return self.components.tail(outcomes, upper) @ self.weights
