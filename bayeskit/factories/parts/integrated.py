"""Groups of counts whose normal effects are integrated out numerically, by `logit_normal`."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.factories.parts.patch import NO_PATCH, patch
from bayeskit.factories.parts.pooling import (
    centre_approximation,
    centre_hints,
    centre_statistics,
    spread_hints,
)
from bayeskit.factories.parts.tails import tail_index_of
from bayeskit.model import Grouped, Points, Rng, SamplerHints, Slots
from bayeskit.numerics import Array, Floats, Interval

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel

_NODES = 20  # of a typical group's quadrature
_FEW = 20  # distinct groups, below which a patch saves nothing


class IntegratedGroups(Grouped):
    """The methods of a hierarchy that follow from each group's likelihood for its effect."""

    @property
    @abstractmethod
    def rows(self) -> Array:
        """Each group's likelihood, as `logit_normal` reads it."""

    @property
    def tallies(self) -> Array:
        """The `rows`, in which a subclass may merge equal ones to save work."""
        return self.rows

    @property
    @abstractmethod
    def log_constants(self) -> Array:
        """The constant that each group's row leaves out of its log likelihood."""

    @property
    @abstractmethod
    def slopes(self) -> tuple[Array, Array]:
        """How fast each group's log likelihood falls, for very low and for very high effects."""

    @property
    @abstractmethod
    def rough_estimates(self) -> tuple[Array, Array]:
        """A rough estimate of the effect, and its standard error, in each group that has data."""

    @staticmethod
    def build_collapsed(given: Given) -> PyMCModel:
        import pymc as pm

        from bayeskit.factories.parts.logit_normal import patched
        from bayeskit.graph import ValueAndGradient

        with pm.Model(model=None) as model:
            at = pm.math.stack([given.parameter("mu"), given.parameter("tau")])
            data = given.data("tallies"), given.data("patch")
            integrated = ValueAndGradient(patched, (3,))(at, *data)[0]
            pm.Potential("counts", integrated + given.data("log_constant"))
        return model

    @cached_property
    def sampler_hints(self) -> SamplerHints:
        data = {"tallies": self.tallies, "patch": self._patch, "log_constant": self._log_constant}
        statistics = {**data, **centre_statistics(*self.rough_estimates)}
        return SamplerHints(statistics, self.build_collapsed, centre_approximation)  # type: ignore[arg-type]

    @property
    def cost(self) -> int:
        return _NODES * len(self.tallies)

    def hints(self, name: str) -> list[float]:
        return (centre_hints if name == "mu" else spread_hints)(*self.rough_estimates)

    @cached_property
    def _log_constant(self) -> float:
        return float(self.log_constants.sum())

    @cached_property
    def _patch(self) -> Array:
        from bayeskit.factories.parts.logit_normal import log_marginal

        if len(self.tallies) < _FEW:
            return NO_PATCH
        estimates, errors = self.rough_estimates
        step = np.sum(1 / (errors**2 + estimates.var())) ** -0.5
        start = np.array([estimates.mean(), estimates.std()])
        return patch(lambda mu, tau: log_marginal(mu, tau, self.tallies), start, step)

    def log_likelihood(self, at: Points) -> Floats:
        from bayeskit.factories.parts.logit_normal import marginal

        return marginal(at["mu"].x, at["tau"].x, self.tallies, self._patch) + self._log_constant

    def group_log_likelihoods(self, at: Points) -> Array:
        return self.log_likelihoods_around(at["mu"].x[..., None], at["tau"].x[..., None])

    def log_likelihoods_around(self, means: Array, tau: Array) -> Array:
        """Return `group_log_likelihoods`, where the last axis may give each group its own mean."""
        from bayeskit.factories.parts.logit_normal import marginal

        each_mean = np.moveaxis(means + np.zeros(len(self.rows)), -1, 0)
        pairs = zip(each_mean, self.rows, strict=True)
        each = [marginal(mean, tau[..., 0], row[None], NO_PATCH) for mean, row in pairs]
        return np.stack(each, -1) + self.log_constants

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        from bayeskit.factories.parts.logit_normal import draw_log_odds

        return draw_log_odds(rng, np.array(at["mu"].x), np.array(at["tau"].x), self.rows[groups])

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        below, above = self.slopes
        two_sided = float(np.sum((below > 0) & (above > 0)))
        if name == "tau":
            return 0.0, two_sided + min(tail_index_of(slots["mu"], -np.inf, np.inf), 0)
        # Unless some group's likelihood falls on a side, nothing stops mu from going there.
        added = two_sided + tail_index_of(slots["tau"], np.inf)
        return added if below.any() else 0.0, added if above.any() else 0.0
