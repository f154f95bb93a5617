"""Fitting a model under several priors, until the draws can carry a verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from bayeskit import inference, progress
from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import Estimate
from bayeskit.errors import InferenceError, InputError, located
from bayeskit.inference import Fit
from bayeskit.inference.fitting import choose_seed, prepare
from bayeskit.inference.runs import MAX_ADDED_DRAWS, most_draws
from bayeskit.model import Model
from bayeskit.robustness.compare import alternatives
from bayeskit.robustness.compare.alternatives import BASELINE, Alternative
from bayeskit.robustness.compare.movement import movement, severity
from bayeskit.robustness.compare.result import Sensitivity


def sensitivity(
    model: Model,
    priors: Mapping[str, object] | Sequence[object] | None = None,
    claim: str | None = None,
    why: Mapping[str, str] | None = None,
    method: str = "nuts",
    seed: int | None = None,
) -> Sensitivity:
    """Fit a model under its own prior and under others, and say whether that matters.

    Parameters
    ----------
    model
        Its own prior comes first, named ``"baseline"``.
    priors
        Maps a name to a prior for ``theta``, or to ``{parameter: prior}``. If left out, an
        automatic set varies each unknown's prior in turn.
    claim
        What you want to conclude, such as ``"P(theta > 0.6) >= 0.95"`` or
        ``"BF10(theta = 0.5) >= 3"``. Without one, the verdict rests on how far the posterior's
        centre and width move.
    why
        Maps a prior's name to its reason, for the report.
    method, seed
        As in `fit`.

    Examples
    --------
    >>> model = bk.patty_tasting(correct=13, tasters=16)
    >>> priors = {"Jeffreys": "jeffreys", "Skeptical": bk.Beta(2, 2)}
    >>> bk.sensitivity(model, priors, claim="P(theta > 0.6) >= 0.95", seed=1).verdict
    'depends on the prior'
    """
    seed, parsed = choose_seed(seed), None if claim is None else Claim.of(claim)
    usable = partial(_check, method=method, claim=parsed)
    chosen = {BASELINE: Alternative(model)}
    usable(chosen[BASELINE])
    with progress.job("Comparing priors"):
        fits, failures = {}, {}
        others = {} if priors is None else alternatives.named(model, priors)
        for name, other in others.items():
            with located(f"The prior {name!r}"):
                usable(other)
        dropped = alternatives.without_potentials(model, parsed, others)
        if not others:
            fits[BASELINE] = inference.fit(model, method, seed)
            others = alternatives.automatic(fits[BASELINE], parsed, usable)
        if not (others := others | dropped):
            raise InputError(
                "This model has no prior to vary automatically. Name some with priors=."
            )
        chosen = alternatives.explained(chosen | others, {} if why is None else why)

        estimates = {}
        for name, own in progress.steps(chosen.items(), len(chosen)):
            try:
                fit = fits.get(name) or inference.fit(own.model, method, seed)
                if parsed:
                    fit, estimates[name] = _settle_claim(fit, parsed)
                fits[name] = fit
            except (InferenceError, InputError) as error:
                # Without a Potential, the posterior may be improper.
                if name == BASELINE or (isinstance(error, InputError) and name not in dropped):
                    raise
                failures[name] = str(error)
        if not parsed:
            fits = _settle_movement(fits)
    return Sensitivity(chosen, fits, failures, parsed, estimates)


def _check(alternative: Alternative, method: str, claim: Claim | None) -> None:
    model = alternative.model
    prepare(model, method)
    if claim:
        claim.check(model)
    model.require_reach(alternative.changed, [claim.event.quantity] if claim else [])


def _longer(fit: Fit) -> Fit | None:
    """The fit again with four times the draws; None at the limit, or if that run fails."""
    chains, draws = fit.shape
    most = min(MAX_ADDED_DRAWS, most_draws(fit.model)) // chains
    wanted = min(4 * draws, most)
    if wanted <= draws:
        return None
    try:
        return inference.fit(fit.model, fit.method, fit.seed, wanted, chains)
    except InferenceError:
        return None


def _settle_claim(fit: Fit, claim: Claim) -> tuple[Fit, Estimate]:
    while True:
        estimate = claim.evaluate(fit, exactly=True)
        certain = claim.settled_by(estimate) or not (estimate.error or estimate.bound)
        if certain or (longer := _longer(fit)) is None:
            return fit, estimate
        fit = longer


def _settle_movement(fits: dict[str, Fit]) -> dict[str, Fit]:
    """Noise must not decide the verdict, so a fit that leaves it in doubt gets more draws."""
    while doubtful := _in_doubt(fits):
        longer = {name: fit for name in [BASELINE, *doubtful] if (fit := _longer(fits[name]))}
        if not longer:
            break
        fits = fits | longer
    return fits


def _in_doubt(fits: Mapping[str, Fit]) -> list[str]:
    """The priors that may or may not be sensitive; none if one clearly is."""
    baseline, doubtful = fits[BASELINE], []
    for name, fit in list(fits.items())[1:]:
        moved = movement(baseline, fit)
        if (severity(moved, doubt=-1) > 1).any():
            return []
        if (severity(moved, doubt=1) > 1).any():
            doubtful.append(name)
    return doubtful
