"""Every further check that applies to an analysis."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from bayeskit import progress
from bayeskit.decisions.claims import Claim
from bayeskit.decisions.predictive_checks import predictive_check
from bayeskit.decisions.prior_mass import prior_of
from bayeskit.errors import InputError
from bayeskit.factories import Model
from bayeskit.inference import Fit
from bayeskit.robustness.conflict import prior_conflict
from bayeskit.robustness.contamination import bounds
from bayeskit.robustness.power_scaling import power_scale
from bayeskit.robustness.sample_size import prior_sample_size

_MOST_TERMS = 200  # past it, bounds that integrate an unknown out are made only on request


def _that_apply(checks: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    """A check refuses a model that it does not apply to with an `InputError`."""
    results = {}
    for name in progress.steps(checks, len(checks)):
        with suppress(InputError):
            results[name] = checks[name]()
    return results


def of_prior(model: Model, claim: Claim | None) -> dict[str, float]:
    """The checks that need no fit."""
    checks: dict[str, Callable[[], float]] = {}
    for check in (prior_sample_size, prior_conflict):
        checks[check.__name__] = partial(check, model)
        for arm in model.priors if model.likelihood.separable else ():
            checks[f"{check.__name__}[{arm}]"] = partial(check, model, on=arm)
    if claim and claim.is_probability:
        event = claim.event
        checks["prior_probability"] = lambda: (
            event.probability(prior_of(model, event.quantity)).value
        )
    return _that_apply(checks)


def of_fit(fit: Fit, claim: Claim | None, with_bounds: bool) -> dict[str, Any]:
    """The checks that `of_prior` leaves."""
    checks: dict[str, Callable[[], Any]] = {
        "power_scale": lambda: power_scale(fit),
        "predictive_check": lambda: predictive_check(fit),
    }
    model = fit.model
    quick = model.size == 1 or model.likelihood.cost <= _MOST_TERMS
    if claim and quick and with_bounds:
        checks["bounds"] = lambda: bounds(model, claim)
    return _that_apply(checks)
