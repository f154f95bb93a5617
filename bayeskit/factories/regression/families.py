"""The range and the mean of each Bambi family's response, and ways to read a Bambi model."""

from collections.abc import Callable, Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayeskit.errors import InputError
from bayeskit.factories.regression.formula import LIMITS
from bayeskit.formatting import listed
from bayeskit.graph import Tensor
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Interval, Mask

type BambiModel = Any  # Bambi has no type hints
type Component = Any  # Bambi's object for a parameter that has a formula
type Term = Any


class Family(NamedTuple):
    """The facts of one family.

    ``mean`` takes the family's parameters by name. For a count out of trials, it is the mean per
    trial.
    """

    range: Interval = REAL
    mean: Callable[..., Tensor] | None = lambda mu, **_: mu
    whole: bool = False  # whether the response is a whole number
    closed: bool = False  # whether a response may lie on a bound
    trials: bool = False  # whether the response is p(successes, trials)
    levels: bool = False  # whether it is one of several levels, and its mean the chance of each
    ordered: bool = False
    tail_index: str = ""  # the parameter that is the response's tail index, if any
    scales: Mapping[str, int] = {}  # parameters in the response's units, and to which power
    on_log_scale: bool = False  # whether mu is the mean of the response's logarithm
    limits: tuple[str, ...] = LIMITS  # the kinds of censoring and truncation that PyMC supports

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
    """Return the mean, where psi is the chance of not being a structural zero."""
    return psi * mu


_POSITIVE, _COUNT = Family(POSITIVE), Family(POSITIVE, whole=True)
_COSTS = Family(POSITIVE, _inflated, closed=True, limits=())
_ZEROS = _COUNT._replace(mean=_inflated, limits=("censored",))
_HURDLE, _TRIALS = _COUNT._replace(limits=()), _COUNT._replace(trials=True, limits=())
_LEVELS = Family(POSITIVE, lambda p, **_: p, whole=True, levels=True, limits=())

FAMILIES = {
    "gaussian": Family(scales={"sigma": 1}),
    "laplace": Family(scales={"b": 1}),
    "t": Family(tail_index="nu", scales={"sigma": 1}),
    "asymmetriclaplace": Family(
        mean=lambda mu, b, kappa: mu - (kappa - 1 / kappa) / b, scales={"b": -1}, limits=()
    ),
    "exgaussian": Family(mean=lambda mu, sigma, nu: mu + nu, scales={"sigma": 1, "nu": 1}),
    "vonmises": Family((-np.pi, np.pi), mean=None, closed=True, limits=()),
    "beta": Family(UNIT),
    **dict.fromkeys(("gamma", "wald", "weibull"), _POSITIVE),
    "exponential": Family(POSITIVE, closed=True),
    "lognormal": Family(POSITIVE, _lognormal, on_log_scale=True),
    "hurdle_gamma": _COSTS,
    "hurdle_lognormal": _COSTS._replace(mean=_lognormal, on_log_scale=True),
    "bernoulli": Family(UNIT, lambda p: p, whole=True, limits=()),
    "binomial": _TRIALS._replace(mean=lambda p: p),
    "beta_binomial": _TRIALS,
    "zero_inflated_binomial": _TRIALS._replace(mean=lambda p, psi: psi * p),
    **dict.fromkeys(("poisson", "negativebinomial"), _COUNT),
    "zero_inflated_poisson": _ZEROS,
    "zero_inflated_negativebinomial": _ZEROS,
    "hurdle_poisson": _HURDLE._replace(mean=lambda mu, psi: psi * mu / -pt.expm1(-mu)),
    "hurdle_negativebinomial": _HURDLE._replace(
        mean=lambda mu, alpha, psi: psi * mu / -pt.expm1(-alpha * pt.log1p(mu / alpha))
    ),
    **dict.fromkeys(("categorical", "multinomial"), _LEVELS),
    "dirichlet_multinomial": _LEVELS._replace(mean=lambda a: a / a.sum(-1, keepdims=True)),
    **dict.fromkeys(("cumulative", "sratio"), _LEVELS._replace(ordered=True)),
}


def check_limits_allowed(family: str, form: str) -> None:
    if form not in FAMILIES[family].limits:
        able = listed(name for name, entry in FAMILIES.items() if form in entry.limits)
        raise InputError(f"A {family} response cannot be {form}. The families that can are {able}.")


def parent_of(model: BambiModel) -> Component:
    """Return the parameter that the main formula is for."""
    return model.parameters[model.family.likelihood.parent]


def link_of(model: BambiModel) -> Any:
    return model.family.link[model.family.likelihood.parent]


def response_of(model: BambiModel) -> Array:
    """Return the response's values, without any trials or limits."""
    data = np.asarray(model.response_term.data, float)
    return data.reshape(len(data), -1)[:, 0]


def terms_of(model: BambiModel) -> list[Term]:
    """Return the terms of all the model's formulas."""
    components = model.conditional_parameters.values()
    return [term for component in components for term in component.terms.values()]


def name_of(part: Term | Component) -> str:
    """Return the name of a term's or a parameter's variable in the PyMC model."""
    return part.alias or part.name
