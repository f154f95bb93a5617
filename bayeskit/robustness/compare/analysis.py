"""Fitting a model under several priors, until the draws can carry a verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial

from bayeskit import arguments, progress
from bayeskit.claims.claims import Claim
from bayeskit.errors import InputError, located
from bayeskit.inference import Fit
from bayeskit.inference.fitting import prepare
from bayeskit.model import Model
from bayeskit.robustness.compare import alternatives
from bayeskit.robustness.compare.alternatives import BASELINE, Alternative
from bayeskit.robustness.compare.fitting import Fitter, Outcome
from bayeskit.robustness.compare.result import Sensitivity
from bayeskit.robustness.compare.settling import settle_movement
from bayeskit.robustness.starting import Start, require_executor

_DRAWS = 1000


def sensitivity(
    model: Model | Fit,
    priors: Mapping[str, object] | Sequence[object] | None = None,
    claim: str | None = None,
    why: Mapping[str, str] | None = None,
    method: str = "nuts",
    seed: int | None = None,
    draws: int | None = None,
    executor: Executor | None = None,
) -> Sensitivity:
    """Fit a model under its own prior and under others, and say whether that matters.

    Parameters
    ----------
    model
        Its own prior comes first, named ``"baseline"``. Given a `Fit`, the other priors reweight
        its draws wherever that is safe.
    priors
        Maps a name to a prior for ``theta``, to ``{parameter: prior}``, or to a whole `Model`
        of the same data. If left out, an automatic set varies each unknown's prior in turn.
    claim
        What you want to conclude, such as ``"P(theta > 0.6) >= 0.95"`` or
        ``"BF10(theta = 0.5) >= 3"``. Without one, the verdict rests on how far the posterior's
        centre and width move.
    why
        Maps a prior's name to its reason, for the report.
    method, seed
        As in `fit`. A fit's own seed is the default.
    draws
        In each chain, 1,000 by default. More are added while they promise to settle the verdict.
    executor
        Any ``concurrent.futures.Executor``, for the runs of NUTS. The results are the same on all.

    Examples
    --------
    >>> model = bk.patty_tasting(correct=13, tasters=16)
    >>> priors = {"Jeffreys": "jeffreys", "Skeptical": bk.Beta(2, 2)}
    >>> bk.sensitivity(model, priors, claim="P(theta > 0.6) >= 0.95", seed=1).verdict
    'depends on the prior'
    """
    start, parsed = Start.of(model, seed), None if claim is None else Claim.of(claim)
    own, count = start.model, _DRAWS if draws is None else arguments.count("draws", draws, least=1)
    fitter = Fitter(parsed, method, start.seed, int(count))
    usable = partial(_check, method=method, claim=parsed)
    require_executor(executor)
    usable(Alternative(own))
    with progress.job("Comparing priors"):
        named = {} if priors is None else alternatives.named(own, priors)
        for name, other in named.items():
            with located(f"The prior {name!r}"):
                usable(other)
        dropped = alternatives.without_potentials(own, parsed, named)
        explain = partial(alternatives.explained, why={} if why is None else why)
        if named:
            explain({BASELINE: Alternative(own), **named, **dropped})

        baseline = fitter.adopt(start.fit) if start.fit else fitter.fit(own)
        baseline = baseline if draws is None else fitter.lengthen(baseline)
        others = (named or alternatives.automatic(baseline, parsed, usable)) | dropped
        if not others:
            raise InputError(
                "This model has no prior to vary automatically. Name some with priors=."
            )
        chosen = explain({BASELINE: Alternative(own), **others})

        attempts = {BASELINE: fitter.settle(baseline)}
        models = {name: other.model for name, other in others.items()}
        reweighting = models if start.fit or not named else ()
        failures = {}
        for name, found in fitter.attempts(baseline, models, reweighting, executor):
            if isinstance(found, Outcome):
                attempts[name] = found
            # Without a Potential, the posterior may be improper.
            elif isinstance(found, InputError) and name not in dropped:
                raise found
            else:
                failures[name] = str(found)
        fits = {name: attempts[name].fit for name in chosen if name in attempts}
        estimates = {name: value for name in fits if (value := attempts[name].estimate)}
        failures = {name: failures[name] for name in chosen if name in failures}
        fits = fits if parsed else settle_movement(fits)
    return Sensitivity(chosen, fits, failures, parsed, estimates)


def _check(alternative: Alternative, method: str, claim: Claim | None) -> None:
    model = alternative.model
    prepare(model, method)
    if claim:
        claim.check(model)
    model.require_reach(alternative.changed, claim.quantities if claim else [])
