"""Groups' rates of events, whose logs are normal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import gammaln

from bayeskit import arguments
from bayeskit.factories.parts.hierarchy import NORMAL_PARAMETERS, Hierarchy, group_labels
from bayeskit.factories.parts.integrated import IntegratedGroups
from bayeskit.factories.parts.tails import exp_moment_bounds
from bayeskit.factories.poisson_rate import Events
from bayeskit.formatting import counted
from bayeskit.model import (
    LEVEL,
    Experiment,
    Likelihood,
    Model,
    Observed,
    Points,
    Population,
    Rng,
    Slots,
    TailIndex,
    Values,
    Variable,
)
from bayeskit.numerics import POSITIVE, Array, Indices, Interval, PrecisePoint
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


@dataclass(frozen=True, eq=False)
class PoissonHierarchy(Hierarchy, IntegratedGroups):
    events: Array
    exposure: Array
    factory = "hierarchical_poisson"
    population = Population("mu", "tau", POSITIVE)
    parameters: ClassVar[Mapping[str, Variable]] = {**NORMAL_PARAMETERS, "mu": LEVEL}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        from bayeskit.graph import normal_effects

        with pm.Model(coords=given.coords, model=None) as model:
            mu, tau = given.parameter("mu"), given.parameter("tau")
            theta = normal_effects("theta", mu, tau, dims="group", link="log")
            normal_effects("theta_new", mu, tau, link="log")
            expected = theta * given.data("exposure")
            pm.Poisson("events", expected, observed=given.observed("events"), dims="group")
        return model

    @staticmethod
    def of(events: Any, exposure: Any, groups: Any) -> PoissonHierarchy:
        counts, spans = (
            arguments.counts("events", events),
            arguments.positives("exposure", exposure),
        )
        arguments.paired(events=events, exposure=exposure)
        return PoissonHierarchy(group_labels(groups, events=events), counts, spans)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"events": self.events, "exposure": self.exposure, "groups": self.labels}

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"events": Observed(self.events, self.axes)}

    @property
    def data(self) -> Data:
        return {"exposure": self.exposure}

    def extended(self, events: Any, exposure: Any, groups: Any = None) -> Likelihood:
        more = self.of(events, exposure, groups)
        labels, rows = self.joined(more)
        columns = np.r_[self.events, more.events], np.r_[self.exposure, more.exposure]
        return PoissonHierarchy(labels, *(np.bincount(rows, x).astype(float) for x in columns))

    def only(self, groups: Indices) -> PoissonHierarchy:
        return PoissonHierarchy(None, self.events[groups], self.exposure[groups])

    def describe(self) -> str:
        return (
            f"{counted(len(self.events), 'group')}, with {counted(self.events.sum(), 'event')} in "
            f"an exposure of {self.exposure.sum():g} in all. Each group is Poisson with its own "
            "rate theta, and each log(theta) is Normal(mu, tau)."
        )

    @property
    def estimates(self) -> Array:
        return self.events / self.exposure

    @cached_property
    def group_curves(self) -> tuple[Array, Array]:
        return np.log((self.events + 0.5) / self.exposure), (self.events + 0.5) ** -0.5

    @property
    def rough_estimates(self) -> tuple[Array, Array]:
        return self.group_curves

    @cached_property
    def rows(self) -> Array:
        from bayeskit.factories.parts.logit_normal import poisson_groups

        return poisson_groups(self.events, self.exposure)

    @cached_property
    def log_constants(self) -> Array:
        from bayeskit.factories.parts.logit_normal import given_effects

        groups: Any = np.arange(len(self.events))
        logs, _ = self.group_curves
        true = self.effect_log_likelihood(groups, PrecisePoint.at(np.exp(logs)))
        return np.subtract(true, given_effects(self.rows, groups, logs))

    @property
    def slopes(self) -> tuple[Array, Array]:
        return self.events, np.full(len(self.events), np.inf)

    def effect_log_likelihood(self, groups: Indices, effects: PrecisePoint) -> Array:
        return _log_poisson(self.events[groups], effects.log + np.log(self.exposure[groups]))

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        return np.exp(super().draw_groups(rng, at, groups))

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return {"theta_new": np.asarray(rng.lognormal(at["mu"].x, at["tau"].x))}

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        if name == "theta":  # a group's likelihood falls exponentially in its rate
            return np.inf, np.inf
        return exp_moment_bounds(slots["mu"], slots["tau"], self.slopes[1], is_new=True)

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        expected = self.exposure * rng.lognormal(values["mu"], values["tau"], len(self.events))
        return replace(self, events=rng.poisson(np.minimum(expected, 1e15)).astype(float))

    def experiment(self, values: Values, size: float) -> Experiment:
        return Events(0.0, size).experiment(values, size)


def _log_poisson(events: Array, log_expected: Array) -> Array:
    return events * log_expected - np.exp(np.minimum(log_expected, 300)) - gammaln(events + 1)


def hierarchical_poisson(
    events: Any,
    exposure: Any,
    mu: object = "flat",
    tau: object = "HalfNormal(1)",
    groups: Any = None,
) -> Model:
    """Groups' rates of events, ``theta[group]``, whose logs are Normal(``mu``, ``tau``).

    ``theta_new`` is the rate in a group not yet seen. Given past control arms, `historical_prior`
    turns it into a prior for `two_rates`.

    Parameters
    ----------
    events, exposure
        Each group's count, and its exposure in any unit, such as person-years.
    mu, tau
        Priors, or known values, for the mean and the sd of the log rates.
    groups
        Labels. Without them the groups are numbered from 0.

    Examples
    --------
    >>> model = bk.hierarchical_poisson([31, 18, 54, 22], exposure=[102, 75, 140, 96])
    >>> round(bk.fit(model, method="exact")["theta_new"].median(), 1)
    0.3
    """
    return Model.of(PoissonHierarchy.of(events, exposure, groups), mu=mu, tau=tau)
