"""The further checks of a comparison, such as power-scaling and prior-data conflict."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit import progress
from bayeskit.claims import Claim, Estimate, prior_of
from bayeskit.compare.leave_one_out import leave_one_out
from bayeskit.compare.verdict import Compared, most_telling
from bayeskit.decisions import predictive_check
from bayeskit.errors import InferenceError, InputError, NotApplicableError
from bayeskit.formatting import readable
from bayeskit.model import Model, Separable
from bayeskit.planning import prior_sample_size
from bayeskit.robustness import (
    BASELINE,
    THRESHOLD,
    Expected,
    bounds,
    of_a_few,
    power_scale,
    prior_conflict,
)

if TYPE_CHECKING:
    import pandas as pd

_MOST_TERMS = 200  # past it, bounds that integrate an unknown out are made only on request

# The keys under which the results say why a check failed. They are absent if none did.
PRIOR_ERRORS, FIT_ERRORS = "prior_errors", "fit_errors"


def _run_applicable(checks: Mapping[str, Callable[[], Any]], errors_key: str) -> dict[str, Any]:
    """Run the checks that apply. One that fails is reported, and the others still run."""
    results, errors = {}, []
    for name in progress.steps(checks, len(checks)):
        try:
            results[name] = checks[name]()
        except NotApplicableError:
            continue
        except (InputError, InferenceError) as error:
            errors.append(f"The check {name} could not be computed. {error}")
            warnings.warn(errors[-1], RuntimeWarning, stacklevel=2)
    return results | ({errors_key: " ".join(errors)} if errors else {})


def of_prior(model: Model, claim: Claim | None) -> dict[str, Any]:
    """Return the results of the checks that need no fit."""
    checks: dict[str, Callable[[], float | Estimate]] = {}
    for check in (prior_sample_size, prior_conflict):
        checks[check.__name__] = partial(check, model)
        for arm in model.priors if isinstance(model.likelihood, Separable) else ():
            checks[f"{check.__name__}[{arm}]"] = partial(check, model, on=arm)
    # A claim about a parameter that is fixed at a number has no prior probability.
    if claim and claim.is_probability and claim.event.quantity not in model.known:
        event = claim.event
        checks["prior_probability"] = lambda: event.probability(prior_of(model, event.quantity))
    found = _run_applicable(checks, PRIOR_ERRORS)
    if chance := found.get("prior_probability"):
        found["prior_probability"] = chance.value
        found |= {"prior_mcse": chance.error} if chance.error else {}
    return found


def by_prior(compared: Compared, of_baseline: dict[str, float]) -> pd.DataFrame:
    """Return a table of each prior's text, its reason and its results from `of_prior`."""
    import pandas as pd

    alternatives, claim = compared.alternatives, compared.claim
    rows = [
        {"priors": readable(other.text), "why": other.why}
        | (of_baseline if name == BASELINE else of_prior(other.model, claim))
        for name, other in alternatives.items()
    ]
    return pd.DataFrame(rows, pd.Index(alternatives, name="prior"))


def prior_chance(found: Mapping[str, Any]) -> Estimate:
    """Return the claim's probability before the data, from the results of `of_prior`."""
    return Estimate(found["prior_probability"], float(np.nan_to_num(found.get("prior_mcse", 0.0))))


def of_fit(compared: Compared, with_bounds: bool) -> dict[str, Any]:
    """Return the results of the checks that need the baseline's posterior."""
    fit, claim, movements = compared.baseline.seedless, compared.claim, compared.movements
    checks: dict[str, Callable[[], Any]] = {
        "power_scale": lambda: power_scale(fit),
        "predictive_check": lambda: predictive_check(fit),
    }
    if fit.exact:
        checks["leave_one_out"] = lambda: leave_one_out(fit, claim, may_sample=False)
    model = fit.model
    likelihood = model.tractable
    quick = likelihood and (model.size == 1 or likelihood.cost <= _MOST_TERMS)
    if claim and quick and with_bounds:
        checks["bounds"] = lambda: bounds(model, claim)
    return _qualify_power_scaling(_run_applicable(checks, FIT_ERRORS), movements)


def by_sampling(compared: Compared) -> dict[str, Any]:
    """Return the results of the checks that `of_fit` leaves out, as they run NUTS."""
    check = partial(leave_one_out, compared.baseline.seedless, compared.claim)
    return _run_applicable({"leave_one_out": check}, FIT_ERRORS)


def _qualify_power_scaling(results: Mapping[str, Any], movements: pd.DataFrame) -> dict[str, Any]:
    """Correct the diagnosis of any quantity that power-scaling clears but a compared prior moves.

    Power-scaling measures only a small change of the prior, so it can miss a large one.
    """
    if (table := results.get("power_scale")) is None:
        return dict(results)
    moved = movements[movements["severity"] > 1].drop_duplicates("parameter")
    for quantity, prior in zip(moved["parameter"], moved["prior"], strict=True):
        if quantity in table.index and table.loc[quantity, "prior"] < THRESHOLD:
            table.loc[quantity, "diagnosis"] = (
                f"a nudge moves it little, but “{prior}” does move it"
            )
    return dict(results)


def expectations(compared: Compared) -> dict[str, dict[str, Expected]]:
    """Return what the few most telling alternatives expect of each summary of the data."""
    names = list(compared.movements["prior"].unique())  # which settles ties in the claim's value
    if compared.claim:
        names = most_telling(compared.claim, {n: compared.estimates[n] for n in [BASELINE, *names]})
    models = {name: compared.fits[name].model for name in names}
    return of_a_few(models, compared.baseline.seedless.seed)
