"""Estimates from several groups or studies, partly pooled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayeskit import arguments
from bayeskit.factories.parts.hierarchy import (
    NORMAL_PARAMETERS,
    GroupMeans,
    Hierarchy,
    common_mean,
    group_labels,
)
from bayeskit.factories.parts.normal import combine_normals, mean_experiment, normal_update
from bayeskit.factories.parts.pooling import (
    Tallies,
    centre_approximation,
    centre_hints,
    centre_statistics,
    spread_hints,
)
from bayeskit.factories.parts.tails import location_tail_index, scale_tail_index
from bayeskit.formatting import counted
from bayeskit.model import (
    Experiment,
    Likelihood,
    Model,
    Observed,
    Points,
    Population,
    Rng,
    SamplerHints,
    Slots,
    TailIndex,
    Values,
    Variable,
)
from bayeskit.numerics import LOG_SQRT_2PI, Array, Floats, Indices, Interval, PrecisePoint
from bayeskit.priors import Flat, Jeffreys, Prior
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


@dataclass(frozen=True, eq=False)
class NormalHierarchy(Hierarchy):
    y: Array
    se: Array
    factory, default_size, normal_in_location = "hierarchical_normal", 1.0, True
    population = Population("mu", "tau")
    parameters: ClassVar[Mapping[str, Variable]] = NORMAL_PARAMETERS

    @staticmethod
    def build(given: Given, means: GroupMeans = common_mean) -> PyMCModel:
        import pymc as pm

        from bayeskit.graph import normal_effects

        with pm.Model(coords=given.coords, model=None) as model:
            mu, tau = given.parameter("mu"), given.parameter("tau")
            theta = normal_effects("theta", means(given), tau, dims="group")
            normal_effects("theta_new", mu, tau)
            pm.Normal("y", theta, given.data("se"), observed=given.observed("y"), dims="group")
        return model

    @staticmethod
    def build_collapsed(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            mu, tau = given.parameter("mu"), given.parameter("tau")
            tallies = Tallies(*map(given.data, Tallies._fields))
            pm.Potential("y", tallies.log_likelihood(mu, tau, pm.math))
        return model

    @staticmethod
    def of(y: Any, se: Any, groups: Any) -> NormalHierarchy:
        estimates = arguments.vector("y", y)
        if arguments.is_number(se):
            se = np.full(len(estimates), arguments.positive("se", se))
        errors = arguments.positives("se", se)
        arguments.paired(y=y, se=se)
        return NormalHierarchy(group_labels(groups, y=y), estimates, errors)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"y": self.y, "se": self.se, "groups": self.labels}

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"y": Observed(self.y, self.axes)}

    @property
    def data(self) -> Data:
        return {"se": self.se}

    @cached_property
    def sampler_hints(self) -> SamplerHints:
        statistics = {**self._tallies._asdict(), **centre_statistics(self.y, self.se)}
        return SamplerHints(statistics, self.build_collapsed, centre_approximation)

    @property
    def estimates(self) -> Array:
        return self.y

    @cached_property
    def _tallies(self) -> Tallies:
        return Tallies.of(self.y, self.se)

    @property
    def cost(self) -> int:
        return len(self._tallies.counts)

    def extended(self, y: Any, se: Any, groups: Any = None) -> Likelihood:
        more = self.of(y, se, groups)
        labels, rows = self.joined(more)
        weights = np.r_[self.se, more.se] ** -2
        totals = np.bincount(rows, weights)
        means = np.bincount(rows, weights / totals[rows] * np.r_[self.y, more.y])
        return NormalHierarchy(labels, means.astype(float), totals**-0.5)

    def describe(self) -> str:
        return (
            f"Estimates y with standard errors se from {counted(len(self.y), 'group')}. Each y is "
            "Normal(theta, se) for its group's theta, and each theta is Normal(mu, tau)."
        )

    def log_likelihood(self, at: Points) -> Floats:
        return self._tallies.log_likelihood(at["mu"].x, at["tau"].x) if self.y.size else 0.0

    def group_log_likelihoods(self, at: Points) -> Array:
        return self.log_likelihoods_around(at["mu"].x[..., None], at["tau"].x[..., None])

    def log_likelihoods_around(self, means: Array, tau: Array) -> Array:
        """Return `group_log_likelihoods`, where the last axis may give each group its own mean."""
        sd = np.hypot(self.se, tau)
        return -np.square((self.y - means) / sd) / 2 - np.log(sd) - LOG_SQRT_2PI

    @property
    def group_curves(self) -> tuple[Array, Array]:
        return self.y, self.se

    def effect_log_likelihood(self, groups: Indices, effects: PrecisePoint) -> Array:
        y, se = self.y[groups], self.se[groups]
        return -np.square((y - effects.x) / se) / 2 - np.log(se) - LOG_SQRT_2PI

    def only(self, groups: Indices) -> NormalHierarchy:
        return NormalHierarchy(None, self.y[groups], self.se[groups])

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        y, se = self.y[groups, None], self.se[groups, None]
        mean, sd = combine_normals(at["mu"].x, at["tau"].x, y, se)
        return np.asarray(mean + sd * rng.standard_normal(np.shape(mean)))

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return {"theta_new": np.asarray(rng.normal(at["mu"].x, at["tau"].x))}

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        if name == "theta":  # a group's normal likelihood gives it every moment
            return np.inf, np.inf
        return (
            min(tail_index("mu", -np.inf), tail_index("mu", np.inf), tail_index("tau", np.inf)),
        ) * 2

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        return replace(self, y=rng.normal(values["mu"], np.hypot(values["tau"], self.se)))

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        if name == "mu":
            return location_tail_index(len(self.y), slots["tau"])
        return 0.0, scale_tail_index(len(self.y), slots["mu"])

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        return Flat() if name == "mu" else Jeffreys.of(self.se) if self.se.size else None

    def normal_curve(self, name: str, at: Points) -> tuple[Floats, Floats] | None:
        is_normal = self.normal_in_location and name == "mu" and self.y.size
        return self._tallies.pooled(at["tau"].x) if is_normal else None

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        curve = self.normal_curve(
            name, {key: PrecisePoint.at(value) for key, value in known.items()}
        )
        return normal_update(prior, *map(float, curve)) if curve else None

    def hints(self, name: str) -> list[float]:
        return (centre_hints if name == "mu" else spread_hints)(self.y, self.se)

    def experiment(self, values: Values, size: float) -> Experiment | None:
        """Return the experiment of a new group, with the median group's standard error."""
        return mean_experiment(np.median(self.se), size) if size and self.se.size else None


def hierarchical_normal(
    y: Any, se: Any, mu: object = "flat", tau: object = "flat", groups: Any = None
) -> Model:
    """Group effects ``theta[group]`` drawn from Normal(``mu``, ``tau``), as in a meta-analysis.

    ``theta_new`` is the effect in a group not yet seen.

    Parameters
    ----------
    y, se
        Each group's estimate and its standard error.
    mu, tau
        Priors, or known values, for the mean and the sd of the effects.
    groups
        Labels. Without them the groups are numbered from 0.

    Examples
    --------
    >>> model = bk.hierarchical_normal([28, 8, -3], [15, 10, 16], "Normal(0, 5)", "HalfCauchy(5)")
    >>> list(bk.fit(model, seed=1).summary().index)
    ['mu', 'tau', 'theta_new', 'theta[0]', 'theta[1]', 'theta[2]']
    """
    return Model.of(NormalHierarchy.of(y, se, groups), mu=mu, tau=tau)
