"""The priors that bayeskit chooses when the user names none, or gives ``plausible=``.

They are of three kinds. The *views* are a skeptic's, an enthusiast's and a pessimist's prior on the
effect. A *scan* tries other scales of the prior that a Bayes factor tests. The *search* varies the
remaining priors.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from types import MappingProxyType

from bayeskit.claims import Claim
from bayeskit.compare.automatic import vary_other_priors
from bayeskit.compare.comparison import Comparison, Fitted, Fitter
from bayeskit.compare.effects import Effect, Stated, effects_of
from bayeskit.compare.influence import influential_priors, relevant_priors
from bayeskit.compare.requirements import Requirements
from bayeskit.compare.scan import Scan, Scanner
from bayeskit.compare.verdict import Compared, Findings, Verdict, of_claim
from bayeskit.compare.views import try_views
from bayeskit.errors import InferenceError, InputError, located
from bayeskit.fitting import Fit
from bayeskit.formatting import listed
from bayeskit.model import argument_of, require_reach
from bayeskit.robustness import BASELINE, without_potentials


def add_chosen_priors(
    comparison: Comparison,
    automatic: bool,
    stated: Stated,
    earlier: Mapping[str, Fit] = MappingProxyType({}),
) -> Findings:
    """Add the priors that bayeskit chooses to the comparison, and return its `Findings`.

    The views come first. If ``automatic``, Bayes factors are scanned and the other priors varied. A
    view that is among the ``earlier`` fits is reused.
    """
    claim, given = comparison.claim, list(comparison.alternatives)
    effects = effects_of(comparison.baseline, claim, stated)
    effects, gaps = try_views(comparison, effects, automatic, earlier)

    # A skeptic chosen for one bound of an interval can pull the posterior inside the other bound.
    # Drop such priors, or a stricter claim could get a better verdict than a looser one.
    required = Requirements(comparison, claim, effects) if claim else None
    if required and required.failing:
        others = required.priors_of(required.every) - required.priors_of(required.failing)
        required.drop_rescuers(others.difference(given))

    if automatic:
        findings = _search(comparison, effects)
        if required and _rescues_a_failure(comparison, required, given):
            required.drop_rescuers(comparison.fits.keys() - given)
    else:
        tried = comparison.alternatives
        findings = Findings(
            untested=_untested(comparison, claim) if claim else (),
            other_models=tuple(name for name in tried if tried[name].other_likelihood),
        )
    return replace(findings, effects=tuple(effects), stated=stated, gaps={**gaps, **findings.gaps})


def _search(comparison: Comparison, effects: Sequence[Effect]) -> Findings:
    """Scan the prior of each Bayes factor, and vary the priors that have no views or scan."""
    scans = list(_scan_bayes_factors(comparison))
    reason = "the Bayes factor could not be computed at other scales"
    unscanned = {quantity: reason for quantity, scan in scans if not scan}
    with_views = {argument_of(comparison.model, e.quantity) for e in effects if e.distance}
    unvaried, assumptions = vary_other_priors(comparison, with_views)
    return Findings(
        automatic=True,
        gaps=unscanned | unvaried,
        scans=tuple(scan for _, scan in scans if scan),
        assumptions=assumptions,
    )


def _rescues_a_failure(
    comparison: Comparison, required: Requirements, given: Sequence[str]
) -> bool:
    """Return whether the claim escaped failing only through priors chosen for its other parts.

    A claim implies looser ones, as ``P(0 < b < 3) >= 0.95`` implies ``P(b < 3) >= 0.95``. Each is
    analysed alone, and if one fails under all its priors, then the claim must fail too. ``given``
    names the priors that were there before bayeskit chose any.
    """
    if of_claim(required.claim, comparison.estimates) == Verdict.FAILS:
        return False
    fits = comparison.fits
    for looser, requirements in required.looser_claims():
        fitter = replace(comparison.fitter, claim=looser)
        alone = replace(comparison, fitter=fitter, alternatives={}, attempts={})
        shared = {*given, *required.priors_of(requirements)}
        for name in (name for name in fits if name in shared):
            alone.record(name, comparison.alternatives[name], fitter.settle(fits[name]))
        _search(alone, [effect for requirement in requirements for effect in requirement.effects])
        if of_claim(looser, alone.estimates) == Verdict.FAILS:
            return True
    return False


def _scan_bayes_factors(comparison: Comparison) -> Iterator[tuple[str, Scan | None]]:
    """Fit other scales of each Bayes factor's prior, and yield its quantity with its scan."""
    for part in comparison.claim.parts if comparison.claim else ():
        if part.is_bayes_factor:
            scanner = Scanner(comparison.source, part)
            scanned = scanner.alternatives()
            comparison.run(
                {
                    name: alternative
                    for name, alternative in scanned
                    if comparison.accepts(alternative)
                }
            )
            yield scanner.quantity, scanner.scan


def _untested(comparison: Comparison, claim: Claim) -> tuple[str, ...]:
    """Return the priors that influence the claim, but that no alternative changes."""
    model, changed = comparison.model, set[str]()
    for alternative in comparison.alternatives.values():
        changed.update(
            name if name in model.unknowns else model.holder(name) for name in alternative.changed
        )
        if alternative.other_likelihood:
            changed.update(
                n for n, p in model.priors.items() if alternative.model.priors.get(n) != p
            )
    # Changing one element tests its array's prior, and changing a prior tests its hyperpriors.
    changed.update([name.partition("[")[0] for name in changed if name not in model.unknowns])
    unchanged = [
        name for name in relevant_priors(model, claim) if not {name, model.holder(name)} & changed
    ]
    return tuple(influential_priors(comparison.baseline, claim, unchanged))


def for_another_claim(
    earlier: Compared, claim: Claim, given: Stated
) -> tuple[Comparison, Findings]:
    """Reopen a finished comparison, and add the priors that another claim calls for."""
    comparison, before = _resumed(earlier, claim), earlier.findings
    kept = before.stated.about(comparison.model, claim, list(before.effects))
    stated = kept.updated(given.checked(comparison.model))
    return comparison, add_chosen_priors(comparison, before.automatic, stated, earlier.fits)


def _resumed(earlier: Compared, claim: Claim) -> Comparison:
    """Return a finished comparison's fits, evaluated for another claim.

    The views are dropped, and so are automatic priors that do not suit the new claim.
    """
    baseline, automatic = earlier.baseline, earlier.findings.automatic
    model, method = baseline.model, "exact" if baseline.method == "exact" else "nuts"
    comparison = Comparison(Fitter(claim, method, baseline.seed, baseline.shape[1]), baseline)
    for name, alternative in earlier.alternatives.items():
        is_optional = automatic and name != BASELINE
        adds_belief = len(alternative.model.beliefs) > len(model.beliefs) and not alternative.stated
        if alternative.is_view or (
            is_optional and (adds_belief or not comparison.accepts(alternative))
        ):
            continue
        if name in earlier.failures:
            comparison.record(name, alternative, InferenceError(earlier.failures[name]))
            continue
        with located(f"The prior {name!r}") if name != BASELINE else nullcontext():
            claim.check(alternative.model)
            require_reach(alternative.model, alternative.changed, claim.quantities)
        fit = earlier.fits[name]
        comparison.record(name, alternative, Fitted(fit, claim.evaluate(fit, exactly=True)))

    compared = {alternative.changed for alternative in earlier.alternatives.values()}
    named = {} if automatic else earlier.alternatives
    for alternative in without_potentials(model, claim, named).values():
        if alternative.changed not in compared:
            raise InputError(
                f"{claim} may rest on the Potential {listed(alternative.changed)}, which these "
                "fits all keep. Run bk.sensitivity with this claim."
            )
    return comparison
