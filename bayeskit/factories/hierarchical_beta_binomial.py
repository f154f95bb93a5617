"""Group rates drawn from a Beta distribution."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, gammaln

from bayeskit.factories.binomial import empirical_logit
from bayeskit.factories.hierarchy import RateHierarchy
from bayeskit.factories.likelihood import Likelihood, Points, Rng, Slots, Values
from bayeskit.factories.model import Model
from bayeskit.numerics import POSITIVE, UNIT, Array, Interval, Numeric
from bayeskit.priors import Point

_LARGE = 1e4


def _log_rising(log_a: Numeric, steps: Array, times: Array) -> Numeric:
    """The sum over groups of log(a (a + 1) ... (a + steps - 1))."""
    if not steps.size:
        return 0.0
    a = np.exp(log_a)[..., None]
    small, large = np.minimum(a, _LARGE), np.maximum(a, _LARGE)
    direct = gammaln(small + steps) - gammaln(small + 1) + log_a[..., None]
    # For large a the two log-gammas cancel to noise; Stirling's series does not.
    per_step = log_a[..., None] - 1 - 1 / (12 * large * (large + steps))
    series = (large + steps - 0.5) * np.log1p(steps / large) + steps * per_step
    return (times * np.where(a < _LARGE, direct, series)).sum(-1)


def _shapes(at: Points) -> tuple[Array, Array]:
    logs = at["concentration"].log + np.array([at["mean"].log, at["mean"].log1m])
    alpha, beta = np.exp(np.clip(logs, -600, 600))
    return alpha, beta


class BetaHierarchy(RateHierarchy):
    factory = "hierarchical_beta_binomial"
    ranges: ClassVar[Mapping[str, Interval]] = {"mean": UNIT, "concentration": POSITIVE}

    @cached_property
    def _tallies(self) -> list[tuple[Array, Array]]:
        """The likelihood needs only how often each count occurs."""
        columns = (self.successes, self.failures, self.trials)
        pairs = (np.unique(column[column > 0], return_counts=True) for column in columns)
        return [(steps, times.astype(float)) for steps, times in pairs]

    @property
    def cost(self) -> int:
        return sum(len(steps) for steps, _ in self._tallies)

    def describe(self) -> str:
        return (
            f"{self.describe_counts()} Each group is binomial with its own rate theta, and each "
            "theta is Beta(mean * concentration, (1 - mean) * concentration)."
        )

    def log_likelihood(self, at: Points) -> Numeric:
        mean, size = at["mean"], at["concentration"].log
        successes, failures, trials = self._tallies
        return (
            _log_rising(size + mean.log, *successes)
            + _log_rising(size + mean.log1m, *failures)
            - _log_rising(size, *trials)
            + self.log_orderings
        )

    def observe(self, pm: Any, values: Values) -> None:
        mean, concentration = values["mean"], values["concentration"]
        alpha, beta = mean * concentration, (1 - mean) * concentration
        successes, trials = self.successes.astype(int), self.trials.astype(int)
        pm.BetaBinomial("successes", alpha, beta, n=trials, observed=successes, dims="group")
        pm.Beta("theta", alpha + self.successes, beta + self.failures, dims="group")
        pm.Beta("theta_new", alpha, beta)

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        alpha, beta = _shapes(at)
        return rng.beta(alpha + self.successes[groups, None], beta + self.failures[groups, None])

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return {"theta_new": rng.beta(*_shapes(at))}

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        shapes = _shapes({name: Point.at(values[name]) for name in self.ranges})
        return self.with_rates(rng, rng.beta(*shapes, len(self.trials)))

    def decay(self, name: str, slots: Slots) -> Interval:
        if name == "mean":
            return float((self.successes > 0).sum()), float((self.failures > 0).sum())
        return self.mixed, 0.0

    def hints(self, name: str) -> list[float]:
        if name == "mean":
            return [expit(self.logits[0].mean())] if self.trials.any() else []
        return [1.0, self.trials.max(initial=0) + 2]

    def guide(self, name: str, at: Points) -> tuple[Numeric, Numeric] | None:
        if name != "mean" or not self.trials.any():
            return None
        centre, error = empirical_logit(self.successes.sum(), self.failures.sum())
        # A group tells no more of the mean than concentration + 1 trials would.
        typical = self.trials[self.trials > 0].mean()
        return centre, error * np.sqrt(1 + (typical - 1) / (at["concentration"].x + 1))


def hierarchical_beta_binomial(
    successes: Any,
    trials: Any,
    mean: object = "flat",
    concentration: object = "HalfCauchy(25)",
    groups: Any = None,
) -> Model:
    """Group rates ``theta[group]`` drawn from a Beta; ``theta_new`` is a new group's.

    Parameters
    ----------
    successes, trials
        Each group's counts.
    mean, concentration
        Priors, or known values, for the Beta's mean and for the sum of its two shapes.
    groups
        Labels. Without them the groups are numbered from 0.

    Examples
    --------
    >>> model = bk.hierarchical_beta_binomial([3, 8, 5], [20, 25, 22], groups=["A", "B", "C"])
    >>> round(bk.fit(model, seed=1)["theta[A]"].mean(), 1)
    0.2
    """
    counts = BetaHierarchy.of(successes, trials, groups)
    return Model.of(counts, mean=mean, concentration=concentration)
