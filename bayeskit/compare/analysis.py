"""The function `sensitivity`, which fits a model under several priors and compares the fits."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace

from bayeskit import arguments, progress
from bayeskit.claims import Claim
from bayeskit.compare.choosing import add_chosen_priors
from bayeskit.compare.comparison import Comparison, Fitter, check, settle_movement
from bayeskit.compare.effects import Stated
from bayeskit.compare.result import Sensitivity
from bayeskit.compare.verdict import NOT_REACHED, Findings
from bayeskit.errors import InferenceError, InputError, located
from bayeskit.fitting import Fit, lengthened
from bayeskit.model import Model
from bayeskit.robustness import BASELINE, Alternative, Start, alternatives, require_executor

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
    plausible: float | Mapping[str, float] | None = None,
    null: float | Mapping[str, float] | None = None,
    time_limit: float | None = None,
) -> Sensitivity:
    """Fit a model under its own prior and under others, and say whether that matters.

    Parameters
    ----------
    model
        A model or a `Fit`. Its own prior comes first, named ``"baseline"``. Given a `Fit`, named
        priors reweight its draws wherever that is safe, as the automatic ones always do.
    priors
        Maps a name to a prior for ``theta``, to ``{parameter: prior}``, or to a whole `Model`
        of the same data. A prior may be on any quantity, as in ``{"odds_ratio": prior}``. If left
        out, the effect gets a skeptic's, an enthusiast's and a pessimist's view, and the other
        priors are varied where that could matter.
    claim
        What you want to conclude, such as ``"P(theta > 0.6) >= 0.95"`` or
        ``"BF10(theta = 0.5) >= 3"``. Without one, the verdict rests on how far the posterior's
        centre and width move.
    why
        Maps a prior's name to its reason, for the report.
    method, seed
        These are as in `fit`. If ``model`` is a `Fit`, its seed is the default.
    draws
        Draws per chain, 1,000 by default. More are added while they could settle the verdict.
    executor
        Any ``concurrent.futures.Executor``, for the runs of NUTS. The results are the same on all.
    plausible
        The effect that the study was designed to detect, as a value of the claim's quantity. It
        scales the three views, and adds them to named priors. Without it the data set their scale.
    null
        The value that means no effect, where that is not 0, or 1 for a ratio. For a claim about
        several quantities, this and ``plausible`` map each one's name to its number.
    time_limit
        In seconds. When it passes, the priors that have been fitted are returned, and the verdict
        is ``incomplete`` unless they disagree. Ctrl-C leaves the same result on its exception, as
        ``.result``.

    Examples
    --------
    >>> model = bk.patty_tasting(correct=13, tasters=16)
    >>> priors = {"Jeffreys": "jeffreys", "Skeptical": bk.Beta(2, 2)}
    >>> bk.sensitivity(model, priors, claim="P(theta > 0.6) >= 0.95", seed=1).verdict
    'depends on the prior'
    """
    seconds = math.inf if time_limit is None else arguments.positive("time_limit", time_limit)
    deadline = time.monotonic() + seconds
    start, parsed_claim = Start.of(model, seed), None if claim is None else Claim.of(claim)
    model, why = start.model, {} if why is None else why
    draws_per_chain = _DRAWS if draws is None else arguments.count("draws", draws, least=1)
    fitter = Fitter(parsed_claim, method, start.seed, int(draws_per_chain))
    require_executor(executor)
    check(Alternative(model), method, parsed_claim)
    stated = Stated(plausible, null).checked(model)

    named = _named_priors(model, priors, fitter)
    # A Potential can act as a prior that no other change removes, so try the model without it.
    given = named | alternatives.without_potentials(model, parsed_claim, named)
    if named and plausible is None:  # every name is known, so a mistake in why= is refused now
        alternatives.explained({BASELINE: Alternative(model), **given}, why)

    comparison = None
    try:
        with progress.job("Comparing priors"):
            # A baseline that NumPy evaluates is quick, so it is always finished.
            with progress.until(math.inf if model.tractable else deadline):
                comparison = _with_baseline(start, fitter, executor)
            with progress.until(deadline):
                if draws is not None and (longer := lengthened(comparison.source, fitter.draws)):
                    comparison = _with_baseline(start._replace(fit=longer), fitter, executor)
                comparison.settle(BASELINE)
                _run_given(comparison, given, named, reweighting=bool(start.fit or not named))
                # Without named priors this adds the automatic set; with them, at most the views.
                findings = add_chosen_priors(comparison, automatic=not named, stated=stated)
                fits = comparison.fits if parsed_claim else settle_movement(comparison.fits)
    except (KeyboardInterrupt, progress.TimeUp) as stop:
        is_ctrl_c = isinstance(stop, KeyboardInterrupt)
        findings = Findings(
            not named, stated=stated, stopped_by="Ctrl-C" if is_ctrl_c else "the time limit"
        )
        result = comparison and _result_so_far(comparison, given, findings, why)
        if is_ctrl_c:
            stop.result = result  # type: ignore[union-attr]
            raise
        if not result:
            raise InferenceError(
                f"time_limit={seconds:g} passed before the baseline was fitted. Raise it, or "
                "give bk.sensitivity a fit from bk.fit or bk.from_trace."
            ) from None
        return result
    if len(comparison.alternatives) == 1 and not (findings.gaps or model.priors):
        raise InputError("This model has no prior to vary automatically. Name some with priors=.")
    return replace(_result(comparison, findings, why), fits=fits)


def _with_baseline(start: Start, fitter: Fitter, executor: Executor | None) -> Comparison:
    """Return a comparison that holds the baseline's fit alone."""
    with progress.job("the baseline"):
        baseline = fitter.adopt(start.fit) if start.fit else fitter.fit(start.model)
    comparison = Comparison(fitter, baseline, executor)
    comparison.record(BASELINE, Alternative(start.model), fitter.evaluate(baseline))
    return comparison


def _run_given(
    comparison: Comparison,
    given: Mapping[str, Alternative],
    named: Collection[str],
    reweighting: bool,
) -> None:
    """Fit the ``named`` priors and the models without a Potential, which together are ``given``."""
    comparison.run(given, reweighting)
    for name in named:
        # Dropping a Potential may leave the posterior improper, which counts as a failed fit.
        # The same error under a named prior is the user's mistake, so it is raised.
        if isinstance(error := comparison.attempts[name], InputError):
            raise error
        comparison.settle(name)  # the user wants its answer, even if the verdict is known


def _result(comparison: Comparison, findings: Findings, why: Mapping[str, str]) -> Sensitivity:
    """Return the result, whose verdict `verdict.Compared.verdict` reads off the fits."""
    return Sensitivity(
        alternatives=alternatives.explained(comparison.alternatives, why),
        fits=comparison.fits,
        failures=comparison.failures,
        claim=comparison.claim,
        estimates=comparison.estimates,
        findings=findings,
    )


def _result_so_far(
    comparison: Comparison,
    given: Mapping[str, Alternative],
    findings: Findings,
    why: Mapping[str, str],
) -> Sensitivity:
    """Return the result of a comparison that was stopped, with any named priors still to come."""
    for name, reason in comparison.failures.items():
        if reason == NOT_REACHED and name not in given:
            comparison.forget(name)
    for name in (name for name in given if name not in comparison.attempts):
        comparison.record(name, given[name], InferenceError(NOT_REACHED))
    why = {name: reason for name, reason in why.items() if name in comparison.alternatives}
    return _result(comparison, replace(findings, effects=tuple(comparison.effects)), why)


def _named_priors(model: Model, priors: object, fitter: Fitter) -> dict[str, Alternative]:
    """Return the user's priors, refusing before any sampling one that cannot be fitted."""
    named = {} if priors is None else alternatives.named(model, priors)
    for name, alternative in named.items():
        with located(f"The prior {name!r}"):
            check(alternative, fitter.method, fitter.claim)
    return named
