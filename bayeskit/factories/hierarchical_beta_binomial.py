"""Group rates drawn from a Beta distribution."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import expit, gammaln

from bayeskit.factories.parts.binomial import empirical_logit, log_choose
from bayeskit.factories.parts.condensing import condensed
from bayeskit.factories.parts.hierarchy import RateHierarchy
from bayeskit.factories.parts.normal import estimate_statistics, from_statistics
from bayeskit.model import (
    BetaPopulation,
    Likelihood,
    Model,
    Points,
    Rng,
    SamplerHints,
    Slots,
    Values,
)
from bayeskit.numerics import POSITIVE, UNIT, Array, Floats, Interval, PrecisePoint
from bayeskit.variable import Variable

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor


_LARGE = 1e4  # a shape from which Stirling's series takes over
_COUNTS = ("successes", "failures", "trials")


def _log_rising(
    log_a: Array, steps: Array, xp: ModuleType = np, log_gamma: Callable[..., Array] = gammaln
) -> Array:
    """Return log(a (a + 1) ... (a + steps - 1)), for steps of 1 or more. ``xp`` may be PyTensor."""
    a = xp.exp(log_a)
    small, large = xp.minimum(a, _LARGE), xp.maximum(a, _LARGE)
    direct = log_gamma(small + steps) - log_gamma(small + 1) + log_a
    # For large a the two log-gammas cancel to noise; Stirling's series does not.
    per_step = log_a - 1 - 1 / (12 * large * (large + steps))
    series = (large + steps - 0.5) * xp.log1p(steps / large) + steps * per_step
    return xp.where(a < _LARGE, direct, series)


def _log_sizes(at: Points) -> list[Array]:
    """Return the logs of alpha, beta and their sum, each with a last axis for the counts."""
    mean, size = at["mean"], at["concentration"].log
    return [np.asarray(log)[..., None] for log in (size + mean.log, size + mean.log1m, size)]


def _shapes(at: Points) -> tuple[Array, Array]:
    logs = at["concentration"].log + np.array([at["mean"].log, at["mean"].log1m])
    alpha, beta = np.exp(np.clip(logs, -600, 600))
    return alpha, beta


class BetaHierarchy(RateHierarchy):
    factory = "hierarchical_beta_binomial"
    population = BetaPopulation("mean", "concentration", UNIT)
    parameters: ClassVar[Mapping[str, Variable]] = {
        "mean": Variable(UNIT),
        "concentration": Variable(POSITIVE),
    }

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(coords=given.coords, model=None) as model:
            mean, concentration = given.parameter("mean"), given.parameter("concentration")
            alpha, beta = mean * concentration, (1 - mean) * concentration
            theta = pm.Beta("theta", alpha, beta, dims="group")
            pm.Beta("theta_new", alpha, beta)
            successes = given.observed("successes")
            pm.Binomial("successes", given.count("trials"), theta, observed=successes, dims="group")
        return model

    @staticmethod
    def build_collapsed(given: Given) -> PyMCModel:
        import pymc as pm
        import pytensor.tensor as pt

        def log_rising(counts: str, log_shape: Tensor) -> Tensor:
            each = _log_rising(log_shape, given.data(counts), pt, pt.gammaln)
            return (given.data(f"{counts}_times") * each).sum()

        with pm.Model(model=None) as model:
            mean, size = given.parameter("mean"), pt.log(given.parameter("concentration"))
            successes = log_rising("successes", size + pt.log(mean))
            failures = log_rising("failures", size + pt.log1p(-mean))
            trials = log_rising("trials", size)
            pm.Potential("groups", successes + failures - trials + given.data("log_orderings"))
        return model

    @cached_property
    def sampler_hints(self) -> SamplerHints:
        found: dict[str, Floats] = {"log_orderings": self.log_orderings}
        for name, (steps, times) in zip(_COUNTS, self._tallies, strict=True):
            found |= {name: steps, f"{name}_times": times}
        if self.trials.any():
            estimate = empirical_logit(self.successes.sum(), self.failures.sum())
            found |= estimate_statistics("mean", *estimate)
            found["typical_trials"] = self.trials[self.trials > 0].mean()
        return SamplerHints(found, self.build_collapsed, self.approximations)

    @cached_property
    def _tallies(self) -> list[tuple[Array, Array]]:
        """For each of `_COUNTS`, a few weighted values that replace the sum over all groups."""
        columns = (counts[counts > 0] for counts in (self.successes, self.failures, self.trials))
        pairs = (condensed(counts, np.ones((1, len(counts)))) for counts in columns)
        return [(steps, times) for steps, [times] in pairs]

    @property
    def cost(self) -> int:
        return sum(len(steps) for steps, _ in self._tallies)

    def describe(self) -> str:
        return (
            f"{self.describe_counts()} Each group is binomial with its own rate theta, and each "
            "theta is Beta(mean * concentration, (1 - mean) * concentration)."
        )

    def log_likelihood(self, at: Points) -> Floats:
        successes, failures, trials = (
            _log_rising(log, steps) @ times
            for log, (steps, times) in zip(_log_sizes(at), self._tallies, strict=True)
        )
        return successes + failures - trials + self.log_orderings

    def group_log_likelihoods(self, at: Points) -> Array:
        counts = self.successes, self.failures, self.trials
        successes, failures, trials = (
            np.where(steps > 0, _log_rising(log, np.maximum(steps, 1)), 0)
            for log, steps in zip(_log_sizes(at), counts, strict=True)
        )
        return successes + failures - trials + log_choose(self.successes, self.failures)

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        alpha, beta = _shapes(at)
        return rng.beta(alpha + self.successes[groups, None], beta + self.failures[groups, None])

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return {"theta_new": rng.beta(*_shapes(at))}

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        shapes = _shapes({name: PrecisePoint.at(values[name]) for name in self.parameters})
        return self.with_rates(rng, rng.beta(*shapes, len(self.trials)))

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        if name == "mean":
            return float((self.successes > 0).sum()), float((self.failures > 0).sum())
        return self.mixed, 0.0

    def hints(self, name: str) -> list[float]:
        if name == "mean":
            return [expit(self.rough_estimates[0].mean())] if self.trials.any() else []
        return [1.0, self.trials.max(initial=0) + 2]

    @staticmethod
    def approximations(given: Given) -> Mapping[str, tuple[Tensor, Tensor]]:
        """Approximate the mean's likelihood, widened by the beta-binomial's design effect."""
        if not (found := from_statistics(given, "mean")):
            return {}
        centre, error = found["mean"]
        excess = (given.data("typical_trials") - 1) / (given.parameter("concentration") + 1)
        return {"mean": (centre, error * (1 + excess) ** 0.5)}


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
