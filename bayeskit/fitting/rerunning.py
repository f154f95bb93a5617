"""Run NUTS again after a fit: for more draws, or with its setting for a similar model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from bayeskit import progress
from bayeskit.errors import InferenceError
from bayeskit.fitting import without_gradient
from bayeskit.fitting.methods import fit_from
from bayeskit.fitting.result import Fit
from bayeskit.sampling import (
    MAX_ADDED_DRAWS,
    ORDINARY,
    STRICT,
    USUAL,
    Parameterisation,
    Sample,
    Setting,
    diagnose,
    favoured,
    joined,
    most_draws,
    nuts,
    retries,
    sample_regions,
    stream,
)

GROWTH = 3
_LENGTHENING = 102  # a random stream that no fit uses


def recommended_setting(fit: Fit) -> Setting:
    """Return the NUTS setting that this fit's draws favour. It should suit other priors too."""
    return fit.cached(_setting_from_draws) if fit.method == "nuts" and fit.sample.runs else USUAL


def _setting_from_draws(fit: Fit) -> Setting:
    run, accept = fit.sample.runs[0], fit.diagnostics.target_accept
    # Do not reuse a target_accept below 0.8, nor the NaN that a user's trace has for it.
    reusable, target = accept >= USUAL.target_accept, run.region.target
    switched = reusable and Parameterisation.of(target).switched
    parameterisation = favoured(target, run.coordinates, switched)
    accept = accept if reusable else USUAL.target_accept
    standard = STRICT if fit.diagnostics.least_ess >= STRICT.least_ess else ORDINARY
    return Setting(accept, parameterisation, standard)


def most_per_chain(fit: Fit) -> int:
    return min(MAX_ADDED_DRAWS, most_draws(fit.model)) // fit.shape[0]


def longer(fit: Fit) -> Fit | None:
    """Return the fit with three times the draws, or None at the limit or if the checks fail.

    The result is cached, so that all callers share the new draws.
    """
    return fit.cached(_tripled)


def _tripled(fit: Fit) -> Fit | None:
    return lengthened(fit, min(GROWTH * fit.shape[1], most_per_chain(fit)))


def lengthened(fit: Fit, draws: int) -> Fit | None:
    """Return the fit extended to ``draws`` in each chain, keeping the draws that it has.

    The result is None if it has that many already, or if the new ones fail the checks.
    """
    chains, held = fit.shape
    if draws <= held:
        return None
    if fit.method == "exact":
        return replace(fit, shape=(chains, draws), drawn=None, memo={}) if fit.exact else None
    with progress.job("Sampling"), suppress(InferenceError):
        if fit.model.branches:
            longer_fit = fit_from(retries.USUAL, fit.model, "nuts", fit.seed, draws, chains)
            return replace(longer_fit, least_draws=fit.least_draws)
        for drawn in _longer_samples(fit, draws - held):
            before = fit.diagnostics
            checked = replace(
                diagnose(fit.model, fit.exact, drawn),
                notes=before.notes,
                sampler=before.sampler,
                from_trace=before.from_trace,
                least_ess=before.least_ess,
                target_accept=before.target_accept,
            )
            if checked.ok:
                new = Fit(fit.model, "nuts", fit.seed, (chains, draws), checked, fit.exact, drawn)
                return replace(new, least_draws=fit.least_draws)
    return None


def _longer_samples(fit: Fit, draws: int) -> Iterator[Sample]:
    """Yield the sample with more draws: first from the fit's regions, then from a new search."""
    (chains, held), model, earlier = fit.shape, fit.model, fit.sample
    seed = int(stream(fit.seed, _LENGTHENING, held).integers(2**31))
    if not model.has_gradient:
        yield without_gradient.continued(model, seed, draws, chains, earlier)
        return
    regions, accept = [run.region for run in earlier.runs], fit.diagnostics.target_accept
    if regions and not math.isnan(accept):  # a user's own trace has no settings
        settings = nuts.Settings(draws, chains, 2 * max(region.tune for region in regions), accept)
        yield joined(earlier, sample_regions(regions, settings, seed, 0))
    more, _ = retries.sample(model, fit.exact, seed, draws, chains, recommended_setting(fit))
    yield joined(earlier, more)
