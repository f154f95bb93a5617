"""Normal estimates whose true effects are Normal(mu, tau), with those effects integrated out."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeskit.factories.parts.condensing import condensed
from bayeskit.factories.parts.normal import estimate_statistics, from_statistics
from bayeskit.numerics import LOG_SQRT_2PI, Array, Floats
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, Tensor


def pooled(estimates: Array, errors: Array, tau: float = 0.0) -> tuple[float, float]:
    """Return the precision-weighted mean of the estimates, and its standard error."""
    weights = 1 / (errors**2 + tau**2)
    offset = np.average(estimates - estimates[0], weights=weights)
    return estimates[0] + offset, weights.sum() ** -0.5


class Tallies(NamedTuple):
    """A few sums that determine the likelihood of any number of groups. They may be tensors."""

    groups: float
    origin: float  # subtracted from the estimates, so that their squares keep their digits
    least_variance: float
    excesses: Array  # a few representative variances, minus the least one
    counts: Array  # for each of those, the weighted number of groups that it stands for,
    sums: Array  # the sum of their estimates,
    squares: Array  # and the sum of their squared estimates

    @staticmethod
    def of(estimates: Array, errors: Array) -> Tallies:
        origin, least = 0.0, 1.0
        if estimates.size:
            origin, least = pooled(estimates, errors)[0], errors.min() ** 2
        variances, powers = condensed(errors**2, (estimates - origin) ** np.arange(3)[:, None])
        return Tallies(float(len(errors)), origin, least, variances - least, *powers)

    def _weights(self, tau: Array) -> tuple[Array, Array]:
        """Return the least marginal variance, se² + tau², and its ratio to each of the others."""
        least = self.least_variance + tau**2
        return least, 1 / (1 + self.excesses / least[..., None])

    def log_likelihood(self, mu: Array, tau: Array, xp: ModuleType = np) -> Array:
        """Return the log likelihood of mu and tau, computed with NumPy or ``xp=pm.math``."""
        (least, weights), shift = self._weights(tau), mu - self.origin
        count, total, squares = (
            (weights * tally).sum(-1) for tally in (self.counts, self.sums, self.squares)
        )
        misfit = (squares + shift * (count * shift - 2 * total)) / least
        log_variances = self.groups * xp.log(least) - (xp.log(weights) * self.counts).sum(-1)
        return -(log_variances + misfit) / 2 - self.groups * LOG_SQRT_2PI

    def pooled(self, tau: Floats) -> tuple[Array, Array]:
        """Return the precision-weighted mean and its standard error, at each tau."""
        least, weights = self._weights(np.asarray(tau))
        count = weights @ self.counts
        return self.origin + weights @ self.sums / count, np.sqrt(least / count)


def centre_hints(estimates: Array, errors: Array) -> list[float]:
    return [pooled(estimates, errors)[0], estimates.mean()] if estimates.size else []


def spread_hints(estimates: Array, errors: Array) -> list[float]:
    return [errors.min() / 3, estimates.std()] if estimates.size else []


def centre_statistics(estimates: Array, errors: Array) -> Data:
    """Return the statistics that `centre_approximation` reads."""
    if not estimates.size:
        return {}
    typical_tau = np.sqrt(max(estimates.var() - np.mean(errors**2), 0))
    centre, least_error = pooled(estimates, errors, typical_tau)[0], pooled(estimates, errors)[1]
    return {**estimate_statistics("mu", centre, least_error), "groups": len(errors)}


def centre_approximation(given: Given) -> dict[str, tuple[Tensor, Tensor]]:
    """Return the rough centre and width of the likelihood of mu. The width grows with tau."""
    return {
        name: (centre, (error**2 + given.parameter("tau") ** 2 / given.data("groups")) ** 0.5)
        for name, (centre, error) in from_statistics(given, "mu").items()
    }
