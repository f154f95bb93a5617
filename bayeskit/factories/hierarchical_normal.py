"""Estimates from several groups or studies, partly pooled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayeskit import arguments
from bayeskit.factories.hierarchy import Hierarchy, group_labels
from bayeskit.factories.likelihood import (
    Experiment,
    Likelihood,
    Points,
    Rng,
    Slots,
    Values,
    location_decay,
    scale_decay,
)
from bayeskit.factories.model import Model
from bayeskit.factories.normal_normal import (
    Untangling,
    combine_normals,
    mean_experiment,
    normal_update,
    plain_if_heavy_tailed,
)
from bayeskit.formatting import counted
from bayeskit.numerics import LOG_SQRT_2PI, POSITIVE, REAL, Array, Interval, Numeric
from bayeskit.priors import Flat, Prior


def pooled(estimates: Array, errors: Array, tau: float) -> tuple[float, float]:
    """The precision-weighted mean of the estimates given tau, and its standard error."""
    weights = 1 / (errors**2 + tau**2)
    offset = np.average(estimates - estimates[0], weights=weights)
    return estimates[0] + offset, weights.sum() ** -0.5


def centre_hints(estimates: Array, errors: Array) -> list[float]:
    return [pooled(estimates, errors, 0)[0], estimates.mean()] if estimates.size else []


def spread_hints(estimates: Array, errors: Array) -> list[float]:
    return [errors.min() / 3, estimates.std()] if estimates.size else []


def centre_guide(estimates: Array, errors: Array, tau: Numeric) -> tuple[Numeric, Numeric] | None:
    if not estimates.size:
        return None
    typical = np.sqrt(max(estimates.var() - np.mean(errors**2), 0))
    centre, least_error = pooled(estimates, errors, typical)[0], pooled(estimates, errors, 0)[1]
    return centre, np.hypot(least_error, tau / len(errors) ** 0.5)


@dataclass(frozen=True, eq=False)
class NormalHierarchy(Hierarchy):
    y: Array
    se: Array
    factory, closed, default_size = "hierarchical_normal", ("tau",), 1.0
    group_scales = ("tau",)
    ranges: ClassVar[Mapping[str, Interval]] = {"mu": REAL, "tau": POSITIVE}
    derived_ranges: ClassVar[Mapping[str, Interval]] = {"theta_new": REAL, "theta": REAL}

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
    def estimates(self) -> Array:
        return self.y

    @cached_property
    def _by_variance(self) -> tuple[Array, Array, Array, Array]:
        """Groups with one standard error share a count, a mean and a sum of squares."""
        variances, index = np.unique(self.se**2, return_inverse=True)
        counts = np.bincount(index).astype(float)
        means = self.y[:1] + np.bincount(index, self.y - self.y[:1]) / counts
        return variances, counts, means, np.bincount(index, (self.y - means[index]) ** 2)

    @property
    def cost(self) -> int:
        return len(self._by_variance[0])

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

    def log_likelihood(self, at: Points) -> Numeric:
        if not self.y.size:
            return 0.0
        variances, counts, means, squares = self._by_variance
        total = variances + np.square(at["tau"].x)[..., None]
        misfit = squares + counts * np.square(means - at["mu"].x[..., None])
        return -(counts * np.log(total) + misfit / total).sum(-1) / 2 - len(self.y) * LOG_SQRT_2PI

    def observe(self, pm: Any, values: Values) -> None:
        mu, tau = values["mu"], values["tau"]
        total = tau**2 + self.se**2
        pm.Normal("y", mu, total**0.5, observed=self.y, dims="group")
        noise = pm.Normal("theta_noise", dims="group") * tau * self.se / total**0.5
        pm.Deterministic("theta", mu + tau**2 / total * (self.y - mu) + noise, dims="group")
        pm.Deterministic("theta_new", mu + tau * pm.Normal("theta_new_noise"))

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        y, se = self.y[groups, None], self.se[groups, None]
        mean, sd = combine_normals(at["mu"].x, at["tau"].x, y, se)
        return mean + sd * rng.standard_normal(mean.shape)

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return {"theta_new": np.asarray(rng.normal(at["mu"].x, at["tau"].x))}

    def derived_moments(self, name: str, order: Callable[[str, float], float]) -> float:
        if name == "theta":  # a group's own normal likelihood holds it
            return np.inf
        return min(order("mu", -np.inf), order("mu", np.inf), order("tau", np.inf))

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        return replace(self, y=rng.normal(values["mu"], np.hypot(values["tau"], self.se)))

    def decay(self, name: str, slots: Slots) -> Interval:
        if name == "mu":
            return location_decay(len(self.y), slots["tau"])
        return 0.0, scale_decay(len(self.y), slots["mu"])

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        return Flat() if name == "mu" else None

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        if name != "mu" or not self.y.size:
            return None
        return normal_update(prior, *pooled(self.y, self.se, known["tau"]))

    def hints(self, name: str) -> list[float]:
        return (centre_hints if name == "mu" else spread_hints)(self.y, self.se)

    def guide(self, name: str, at: Points) -> tuple[Numeric, Numeric] | None:
        return centre_guide(self.y, self.se, at["tau"].x) if name == "mu" else None

    def untangling(self, slots: Slots) -> Untangling | None:
        return plain_if_heavy_tailed(slots["mu"], slots["tau"])

    def experiment(self, values: Values, size: float | None = None) -> Experiment | None:
        """A new group's estimate, were it as precise as the median group's."""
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
