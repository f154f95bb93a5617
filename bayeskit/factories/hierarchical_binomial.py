"""Group rates whose log odds are normal."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from bayeskit.factories.hierarchical_normal import centre_guide, centre_hints, spread_hints
from bayeskit.factories.hierarchy import RateHierarchy
from bayeskit.factories.likelihood import Likelihood, Points, Rng, Slots, Values, order_of
from bayeskit.factories.model import Model
from bayeskit.factories.normal_normal import Untangling, plain_if_heavy_tailed
from bayeskit.factories.patch import NO_PATCH, patch
from bayeskit.numerics import POSITIVE, REAL, Array, Interval, Numeric

_NODES = 20  # of a typical group's quadrature
_FEW = 20  # distinct pairs of counts, below which a patch saves nothing


class LogitHierarchy(RateHierarchy):
    factory, closed = "hierarchical_binomial", ("tau",)
    group_scales = ("tau",)
    ranges: ClassVar[Mapping[str, Interval]] = {"mu": REAL, "tau": POSITIVE}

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
        from bayeskit.factories.logit_normal import log_marginal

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

    def log_likelihood(self, at: Points) -> Numeric:
        from bayeskit.factories.logit_normal import marginal

        return marginal(at["mu"].x, at["tau"].x, *self._tallies, self._patch) + self.log_orderings

    def observe(self, pm: Any, values: Values) -> None:
        mu, tau = values["mu"], values["tau"]
        log_odds = mu + tau * pm.Normal("theta_noise", dims="group")
        pm.Deterministic("theta", pm.math.sigmoid(log_odds), dims="group")
        pm.Deterministic("theta_new", pm.math.sigmoid(mu + tau * pm.Normal("theta_new_noise")))
        successes, trials = self.successes.astype(int), self.trials.astype(int)
        pm.Binomial("successes", trials, logit_p=log_odds, observed=successes, dims="group")

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        from bayeskit.factories.logit_normal import draw_log_odds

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

    def guide(self, name: str, at: Points) -> tuple[Numeric, Numeric] | None:
        return centre_guide(*self.logits, at["tau"].x) if name == "mu" else None

    def untangling(self, slots: Slots) -> Untangling | None:
        return plain_if_heavy_tailed(slots["mu"], slots["tau"])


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
