"""What the hierarchical models share: labelled groups whose effects are integrated out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.parts.binomial import empirical_logit, log_choose, trials_experiment
from bayeskit.factories.parts.tails import unidentified
from bayeskit.formatting import counted
from bayeskit.model import (
    Experiment,
    Grouped,
    Likelihood,
    Observed,
    Predicting,
    Rng,
    Slots,
    Values,
    Variable,
)
from bayeskit.numerics import POSITIVE, Array, Indices, PrecisePoint
from bayeskit.priors import Prior
from bayeskit.variable import Axes, Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, Tensor

type Labels = tuple[str, ...] | None  # None numbers the groups from 0
type GroupMeans = Callable[[Given], Tensor]  # builds the mean of each group's effect


def common_mean(given: Given) -> Tensor:
    return given.parameter("mu")


def given_labels(groups: Any, **columns: Any) -> Labels:
    """Return the labels in ``groups`` or, failing that, in the text index of a Series."""
    first = next(iter(columns.values()))
    if groups is None:
        if not hasattr(first, "iloc") or first.index.dtype.kind in "iu":
            return None
        groups = first.index
    if isinstance(groups, str | Mapping | Set) or not hasattr(groups, "__len__"):
        raise InputError(f"groups={groups!r:.60} must be a list of labels, one for each group.")
    arguments.paired(**columns, groups=groups if hasattr(groups, "iloc") else np.empty(len(groups)))
    for row, label in enumerate(groups):
        if not isinstance(label, str) and str(label) in ("None", "nan", "<NA>", "NaT"):
            raise InputError(f"groups[{row}] is missing. Every group needs a label.")
    return tuple(map(str, groups))


def group_labels(groups: Any, **columns: Any) -> Labels:
    """Return `given_labels`, refusing any label that is repeated."""
    labels = given_labels(groups, **columns)
    for label, times in Counter(labels or ()).most_common(1):
        if times > 1:
            raise InputError(f"The label {label!r} appears {times} times. Give one row per group.")
    return labels


NORMAL_PARAMETERS = {"mu": Variable(), "tau": Variable(POSITIVE, closed=True, group_scale=True)}


@dataclass(frozen=True, eq=False)
class Hierarchy(Grouped, Predicting):
    labels: Labels
    forecasts = ("theta_new",)

    @property
    def axes(self) -> Axes:
        return {"group": self.labels or range(len(self.estimates))}

    @cached_property
    def derived(self) -> Mapping[str, Variable]:
        groups = Variable(self.population.support, self.axes, group_level=True)
        return {"theta_new": Variable(self.population.support), "theta": groups}

    @property
    def sample_size(self) -> float:
        return len(self.estimates)

    def joined(self, more: Self) -> tuple[Labels, Indices]:
        """Return the labels of both sets of groups, merging equal ones, and each row's index."""
        if self.labels is None and more.labels is None:
            return None, np.arange(len(self.estimates) + len(more.estimates))
        if self.labels is None or more.labels is None:
            raise InputError("Give groups= for both the earlier and the new data, or for neither.")
        places: dict[str, int] = {}
        rows = [places.setdefault(label, len(places)) for label in self.labels + more.labels]
        return tuple(places), np.array(rows, int)

    def notes(self, slots: Slots) -> list[str]:
        seen = np.isfinite(self.estimates).sum()
        unknown = [name for name, slot in slots.items() if isinstance(slot, Prior)]
        reason = "one group cannot show how groups vary" if seen else "there are no data"
        return [unidentified(name, reason) for name in (unknown[seen:] if seen < 2 else [])]


@dataclass(frozen=True, eq=False)
class RateHierarchy(Hierarchy):
    successes: Array
    trials: Array

    @classmethod
    def of(cls, successes: Any, trials: Any, groups: Any) -> Self:
        counts = arguments.successes_and_trials(successes, trials)
        return cls(group_labels(groups, successes=successes, trials=trials), *counts)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"successes": self.successes, "trials": self.trials, "groups": self.labels}

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"successes": Observed(self.successes, self.axes)}

    @property
    def data(self) -> Data:
        return {"trials": self.trials}

    @cached_property
    def failures(self) -> Array:
        return self.trials - self.successes

    @cached_property
    def estimates(self) -> Array:
        return self.successes / np.where(self.trials > 0, self.trials, np.nan)

    @cached_property
    def rough_estimates(self) -> tuple[Array, Array]:
        seen = self.trials > 0
        return empirical_logit(self.successes[seen], self.failures[seen])

    @cached_property
    def group_curves(self) -> tuple[Array, Array]:
        return empirical_logit(self.successes, self.failures)

    def effect_log_likelihood(self, groups: Indices, effects: PrecisePoint) -> Array:
        hits, misses = self.successes[groups], self.failures[groups]
        return hits * effects.log + misses * effects.log1m + log_choose(hits, misses)

    def only(self, groups: Indices) -> Self:
        return type(self)(None, self.successes[groups], self.trials[groups])

    @cached_property
    def mixed(self) -> float:
        """How many groups have both outcomes: only they rule out rates of 0 and 1."""
        return float(((self.successes > 0) & (self.failures > 0)).sum())

    @cached_property
    def log_orderings(self) -> float:
        return float(log_choose(self.successes, self.failures).sum())

    def extended(self, successes: Any, trials: Any, groups: Any = None) -> Likelihood:
        more = self.of(successes, trials, groups)
        labels, rows = self.joined(more)
        columns = (np.r_[self.successes, more.successes], np.r_[self.trials, more.trials])
        return type(self)(labels, *(np.bincount(rows, column).astype(float) for column in columns))

    def describe_counts(self) -> str:
        groups, trials = counted(len(self.trials), "group"), counted(self.trials.sum(), "trial")
        return f"{groups}, with {self.successes.sum():,.0f} of {trials} successful in all."

    def with_rates(self, rng: Rng, rates: Array) -> Likelihood:
        successes = rng.binomial(self.trials.astype(int), rates)
        return type(self)(self.labels, successes.astype(float), self.trials)

    def notes(self, slots: Slots) -> list[str]:
        spread = list(self.parameters)[1]
        if self.trials.max(initial=0) == 1 and isinstance(slots[spread], Prior):
            return [unidentified(spread, "with one trial each, groups cannot show how they vary")]
        return super().notes(slots)

    def experiment(self, values: Values, size: float) -> Experiment:
        return trials_experiment(size)
