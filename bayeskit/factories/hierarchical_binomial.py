"""Group rates whose log odds are normal."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import expit

from bayeskit.factories.parts.binomial import log_choose
from bayeskit.factories.parts.hierarchy import NORMAL_PARAMETERS, RateHierarchy
from bayeskit.factories.parts.integrated import IntegratedGroups
from bayeskit.model import LEVEL, Likelihood, Model, Points, Population, Rng, Values, Variable
from bayeskit.numerics import UNIT, Array

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


class LogitHierarchy(RateHierarchy, IntegratedGroups):
    factory = "hierarchical_binomial"
    population = Population("mu", "tau", UNIT)
    parameters: ClassVar[Mapping[str, Variable]] = {**NORMAL_PARAMETERS, "mu": LEVEL}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        from bayeskit.graph import normal_effects

        with pm.Model(coords=given.coords, model=None) as model:
            mu, tau = given.parameter("mu"), given.parameter("tau")
            theta = normal_effects("theta", mu, tau, dims="group", link="logit")
            normal_effects("theta_new", mu, tau, link="logit")
            successes = given.observed("successes")
            pm.Binomial("successes", given.count("trials"), theta, observed=successes, dims="group")
        return model

    @cached_property
    def rows(self) -> Array:
        from bayeskit.factories.parts.logit_normal import binomial_groups

        return binomial_groups(self.successes, self.failures)

    @cached_property
    def tallies(self) -> Array:
        from bayeskit.factories.parts.logit_normal import TIMES

        distinct, times = np.unique(self.rows[self.trials > 0], axis=0, return_counts=True)
        distinct[:, TIMES] = times
        return distinct

    @cached_property
    def log_constants(self) -> Array:
        return log_choose(self.successes, self.failures)

    @property
    def slopes(self) -> tuple[Array, Array]:
        return self.successes, self.failures

    def describe(self) -> str:
        return (
            f"{self.describe_counts()} Each group is binomial with its own rate theta, and each "
            "logit(theta) is Normal(mu, tau)."
        )

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        return expit(super().draw_groups(rng, at, groups))

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return {"theta_new": expit(rng.normal(at["mu"].x, at["tau"].x))}

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        log_odds = rng.normal(values["mu"], values["tau"], len(self.trials))
        return self.with_rates(rng, expit(log_odds))


def hierarchical_binomial(
    successes: Any,
    trials: Any,
    mu: object = "Normal(0, 2)",
    tau: object = "HalfNormal(1)",
    groups: Any = None,
) -> Model:
    """Group rates ``theta[group]`` whose logits are Normal(``mu``, ``tau``).

    ``theta_new`` is the rate in a group not yet seen: from past control arms, the prior for
    the next one.

    Parameters
    ----------
    successes, trials
        Each group's counts.
    mu, tau
        Priors, or known values, for the mean and the sd of the logits.
    groups
        Labels. Without them the groups are numbered from 0.

    Examples
    --------
    >>> model = bk.hierarchical_binomial([23, 12, 19, 9], [107, 44, 51, 39])
    >>> round(bk.fit(model, seed=1)["theta_new"].median(), 1)
    0.3
    """
    return Model.of(LogitHierarchy.of(successes, trials, groups), mu=mu, tau=tau)
