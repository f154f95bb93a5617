"""The function `sensitivity`, which fits a model under several priors and compares the fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor

from bayeskit import arguments, progress
from bayeskit.claims import Claim
from bayeskit.compare.choosing import add_chosen_priors
from bayeskit.compare.comparison import Comparison, Fitter, check, settle_movement
from bayeskit.compare.effects import Stated
from bayeskit.compare.result import Sensitivity
from bayeskit.errors import InputError, located
from bayeskit.fitting import Fit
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

    Examples
    --------
    >>> model = bk.patty_tasting(correct=13, tasters=16)
    >>> priors = {"Jeffreys": "jeffreys", "Skeptical": bk.Beta(2, 2)}
    >>> bk.sensitivity(model, priors, claim="P(theta > 0.6) >= 0.95", seed=1).verdict
    'depends on the prior'
    """
    start, parsed_claim = Start.of(model, seed), None if claim is None else Claim.of(claim)
    model, why = start.model, {} if why is None else why
    draws_per_chain = _DRAWS if draws is None else arguments.count("draws", draws, least=1)
    fitter = Fitter(parsed_claim, method, start.seed, int(draws_per_chain))
    require_executor(executor)
    check(Alternative(model), method, parsed_claim)
    stated = Stated(plausible, null).checked(model)

    with progress.job("Comparing priors"):
        named = _named_priors(model, priors, fitter)
        # A Potential can act as a prior that no other change removes, so try the model without it.
        without_potentials = alternatives.without_potentials(model, parsed_claim, named)
        if named and plausible is None:  # every name is known, so a mistake in why= is refused now
            alternatives.explained(
                {BASELINE: Alternative(model), **named, **without_potentials}, why
            )

        baseline = fitter.adopt(start.fit) if start.fit else fitter.fit(model)
        baseline = baseline if draws is None else fitter.lengthen(baseline)
        comparison = Comparison(fitter, baseline, executor)
        comparison.record(BASELINE, Alternative(model), fitter.settle(baseline))

        # A named prior gets its own run of NUTS, unless the user passed a Fit to reweight.
        comparison.run(named | without_potentials, reweighting=bool(start.fit or not named))
        # Dropping a Potential may leave the posterior improper, which counts as a failed fit.
        # The same error under a named prior is the user's mistake, so it is raised.
        for name in named:
            if isinstance(error := comparison.attempts[name], InputError):
                raise error

        # Without named priors this adds the whole automatic set; with them, at most the views.
        findings = add_chosen_priors(comparison, automatic=not named, stated=stated)
        if len(comparison.alternatives) == 1 and not (findings.gaps or model.priors):
            raise InputError(
                "This model has no prior to vary automatically. Name some with priors=."
            )
        fits = comparison.fits if parsed_claim else settle_movement(comparison.fits)

    # The verdict is read off these fits, by `verdict.Compared.verdict`.
    return Sensitivity(
        alternatives=alternatives.explained(comparison.alternatives, why),
        fits=fits,
        failures=comparison.failures,
        claim=parsed_claim,
        estimates=comparison.estimates,
        findings=findings,
    )


def _named_priors(model: Model, priors: object, fitter: Fitter) -> dict[str, Alternative]:
    """Return the user's priors, refusing before any sampling one that cannot be fitted."""
    named = {} if priors is None else alternatives.named(model, priors)
    for name, alternative in named.items():
        with located(f"The prior {name!r}"):
            check(alternative, fitter.method, fitter.claim)
    return named
