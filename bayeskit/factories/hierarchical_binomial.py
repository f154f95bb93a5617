"""Group rates whose log odds are normal."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import expit

from bayeskit.model.likelihood import Likelihood, Points, Rng, Slots, Values
from bayeskit.model.model import Model
from bayeskit.model.parts.binomial import log_choose
from bayeskit.model.parts.hierarchy import NORMAL_PARAMETERS, RateHierarchy
from bayeskit.model.parts.patch import NO_PATCH, patch
from bayeskit.model.parts.pooling import (
    centre_approximation,
    centre_hints,
    centre_statistics,
    spread_hints,
)
from bayeskit.model.parts.tails import order_of
from bayeskit.model.population import Population
from bayeskit.model.variable import Data, Variable
from bayeskit.numerics import UNIT, Array, Floats, Interval

if TYPE_CHECKING:
    from bayeskit.model.graph import Given, PyMCModel


_NODES = 20  # of a typical group's quadrature
_FEW = 20  # distinct pairs of counts, below which a patch saves nothing
_TALLIES = ("hits", "misses", "times", "patch")


class LogitHierarchy(RateHierarchy):
    factory = "hierarchical_binomial"
    population = Population("mu", "tau", UNIT)
    parameters: ClassVar[Mapping[str, Variable]] = NORMAL_PARAMETERS
    approximations = staticmethod(centre_approximation)

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        from bayeskit.model.graph.effects import normal_effects

        with pm.Model(coords=given.coords, model=None) as model:
            mu, tau = given.parameter("mu"), given.parameter("tau")
            theta = normal_effects("theta", mu, tau, dims="group", logit=True)
            normal_effects("theta_new", mu, tau, logit=True)
            successes = given.observed("successes")
            pm.Binomial("successes", given.count("trials"), theta, observed=successes, dims="group")
        return model

    @property
    def equations(self) -> list[str]:
        return [
            "theta[group] ~ LogitNormal(mu, tau)",
            "successes[group] ~ Binomial(trials[group], theta[group])",
            "theta_new ~ LogitNormal(mu, tau)",
        ]

    @staticmethod
    def build_collapsed(given: Given) -> PyMCModel:
        import pymc as pm

        from bayeskit.model.graph.numba_op import ValueAndGradient
        from bayeskit.model.parts.logit_normal import patched

        with pm.Model(model=None) as model:
            at = pm.math.stack([given.parameter("mu"), given.parameter("tau")])
            integrated = ValueAndGradient(patched, (3,))(at, *map(given.data, _TALLIES))[0]
            pm.Potential("successes", integrated + given.data("log_orderings"))
        return model

    @cached_property
    def statistics(self) -> Data:
        tallies = dict(zip(_TALLIES, [*self._tallies, self._patch], strict=True))
        return {**tallies, "log_orderings": self.log_orderings, **centre_statistics(*self.logits)}

    @cached_property
    def _tallies(self) -> list[Array]:
        """Each distinct pair of counts, and how often it occurs."""
        counts = np.column_stack([self.successes, self.failures])[self.trials > 0]
        pairs, times = np.unique(counts, axis=0, return_counts=True)
        return [np.array(column, float) for column in (*pairs.T, times)]

    @property
    def cost(self) -> int:
        return _NODES * len(self._tallies[0])

    @cached_property
    def _patch(self) -> Array:
        from bayeskit.model.parts.logit_normal import log_marginal

        if len(self._tallies[0]) < _FEW:
            return NO_PATCH
        logits, errors = self.logits
        step = np.sum(1 / (errors**2 + logits.var())) ** -0.5
        start = np.array([logits.mean(), logits.std()])
        return patch(lambda mu, tau: log_marginal(mu, tau, *self._tallies), start, step)

    def describe(self) -> str:
        return (
            f"{self.describe_counts()} Each group is binomial with its own rate theta, and each "
            "logit(theta) is Normal(mu, tau)."
        )

    def log_likelihood(self, at: Points) -> Floats:
        from bayeskit.model.parts.logit_normal import marginal

        return marginal(at["mu"].x, at["tau"].x, self._tallies, self._patch) + self.log_orderings

    def group_log_likelihoods(self, at: Points) -> Array:
        from bayeskit.model.parts.logit_normal import marginal

        groups = np.column_stack([self.successes, self.failures, np.ones(len(self.trials))])
        each = [
            marginal(at["mu"].x, at["tau"].x, list(group[:, None]), NO_PATCH) for group in groups
        ]
        return np.stack(each, -1) + log_choose(self.successes, self.failures)

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        from bayeskit.model.parts.logit_normal import draw_log_odds

        columns = (at["mu"].x, at["tau"].x, self.successes[groups], self.failures[groups])
        return expit(draw_log_odds(rng, *map(np.array, columns)))

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return {"theta_new": expit(rng.normal(at["mu"].x, at["tau"].x))}

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        log_odds = rng.normal(values["mu"], values["tau"], len(self.trials))
        return self.with_rates(rng, expit(log_odds))

    def decay(self, name: str, slots: Slots) -> Interval:
        if name == "tau":
            return 0.0, self.mixed + min(order_of(slots["mu"], -np.inf, np.inf), 0)
        # Without successes nothing stops mu from falling; without failures, from rising.
        held = self.mixed + order_of(slots["tau"], np.inf)
        return held if self.successes.any() else 0.0, held if self.failures.any() else 0.0

    def hints(self, name: str) -> list[float]:
        return (centre_hints if name == "mu" else spread_hints)(*self.logits)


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
