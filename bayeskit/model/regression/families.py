"""What Bambi does not say of its families: the values that a response can take, and its mean."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayeskit.model.graph import Tensor
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Interval, Mask


class Family(NamedTuple):
    """``mean`` takes the family's parameters by name. A count out of trials has it per trial."""

    range: Interval = REAL
    mean: Callable[..., Tensor] | None = lambda mu, **_: mu
    whole: bool = False
    closed: bool = False  # whether a response may lie on a bound
    trials: bool = False  # whether the response is p(successes, trials)
    levels: bool = False  # whether it is one of several levels, and its mean the chance of each
    ordered: bool = False
    tail_order: str = ""  # the parameter below which the response has moments, if any

    def allows(self, values: Array) -> Mask:
        lower, upper = self.range
        on_bound = np.isin(values, self.range) & (self.closed or self.whole)
        inside = ((lower < values) & (values < upper)) | on_bound
        return inside & (values % 1 == 0) if self.whole else inside

    @property
    def rule(self) -> str:
        lower, upper = self.range
        if upper < inf:
            return "0 or 1" if self.whole else f"between {lower:.3g} and {upper:.3g}"
        least = "0 or more" if self.closed or self.whole else "above 0"
        return f"a whole number, {least}" if self.whole else least


def _lognormal(mu: Tensor, sigma: Tensor, psi: Tensor = 1) -> Tensor:
    return psi * pt.exp(mu + sigma**2 / 2)


def _inflated(mu: Tensor, psi: Tensor, **_: Tensor) -> Tensor:
    """psi is the chance of not being a structural zero."""
    return psi * mu


_POSITIVE, _COUNT = Family(POSITIVE), Family(POSITIVE, whole=True)
_LEVELS = Family(POSITIVE, lambda p, **_: p, whole=True, levels=True)

FAMILIES = {
    **dict.fromkeys(("gaussian", "laplace"), Family()),
    "t": Family(tail_order="nu"),
    "asymmetriclaplace": Family(mean=lambda mu, b, kappa: mu - (kappa - 1 / kappa) / b),
    "exgaussian": Family(mean=lambda mu, sigma, nu: mu + nu),
    "vonmises": Family((-np.pi, np.pi), mean=None, closed=True),
    "beta": Family(UNIT),
    **dict.fromkeys(("gamma", "wald", "weibull"), _POSITIVE),
    "exponential": Family(POSITIVE, closed=True),
    "lognormal": Family(POSITIVE, _lognormal),
    "hurdle_gamma": Family(POSITIVE, _inflated, closed=True),
    "hurdle_lognormal": Family(POSITIVE, _lognormal, closed=True),
    "bernoulli": Family(UNIT, lambda p: p, whole=True),
    "binomial": _COUNT._replace(mean=lambda p: p, trials=True),
    "beta_binomial": _COUNT._replace(trials=True),
    "zero_inflated_binomial": _COUNT._replace(mean=lambda p, psi: psi * p, trials=True),
    **dict.fromkeys(("poisson", "negativebinomial"), _COUNT),
    "zero_inflated_poisson": _COUNT._replace(mean=_inflated),
    "zero_inflated_negativebinomial": _COUNT._replace(mean=_inflated),
    "hurdle_poisson": _COUNT._replace(mean=lambda mu, psi: psi * mu / -pt.expm1(-mu)),
    "hurdle_negativebinomial": _COUNT._replace(
        mean=lambda mu, alpha, psi: psi * mu / -pt.expm1(-alpha * pt.log1p(mu / alpha))
    ),
    **dict.fromkeys(("categorical", "multinomial"), _LEVELS),
    "dirichlet_multinomial": _LEVELS._replace(mean=lambda a: a / a.sum(-1, keepdims=True)),
    **dict.fromkeys(("cumulative", "sratio"), _LEVELS._replace(ordered=True)),
}
