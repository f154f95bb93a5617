"""The priors that bayeskit chooses when the user names none, or gives ``plausible=``.

They are of three kinds. The *views* are a skeptic's, an enthusiast's and a pessimist's prior on the
effect. A *scan* tries other scales of the prior that a Bayes factor tests. The *search* varies the
remaining priors.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from types import MappingProxyType

import numpy as np

from bayeskit.claims import Claim
from bayeskit.compare.automatic import vary_other_priors
from bayeskit.compare.candidates import posterior_points
from bayeskit.compare.comparison import Comparison, Fitted, Fitter
from bayeskit.compare.effects import Effect, Stated, effects_of
from bayeskit.compare.influence import influential_priors, relevant_priors
from bayeskit.compare.requirements import Requirements
from bayeskit.compare.scan import Scan, Scanner
from bayeskit.compare.verdict import NOT_REACHED, Compared, Findings, Verdict, of_claim, outcome
from bayeskit.compare.views import try_views
from bayeskit.compare.weakening import leaves_claim_alone
from bayeskit.errors import InferenceError, InputError, located
from bayeskit.fitting import Fit
from bayeskit.formatting import listed
from bayeskit.model import Scale, argument_of, require_reach
from bayeskit.numerics import significant
from bayeskit.priors import Truncated
from bayeskit.robustness import BASELINE, Alternative, without_potentials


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
        gaps |= _search_beside_bayes_factors(comparison, effects, given)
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
        harmless=tuple(filter(partial(_is_harmless, comparison), comparison.failures)),
    )


def _is_harmless(comparison: Comparison, name: str) -> bool:
    """Whether an automatic prior's failed fit still shows that it would not change the verdict."""
    rough = None if comparison.alternatives[name].is_view else comparison.rough_fit(name)
    return bool(rough and leaves_claim_alone(comparison, rough))


def _search_beside_bayes_factors(
    comparison: Comparison, effects: Sequence[Effect], given: Sequence[str]
) -> dict[str, str]:
    """Add the priors that overturn a probability or a mean which is joined to a Bayes factor.

    The Bayes factor's prior is only scanned, since a shifted or flat one would test another
    hypothesis. That must not shield the rest of the claim, so the rest is searched alone. Returns
    each overturning prior under which the Bayes factor has no value, with that reason.
    """
    claim = comparison.claim
    others = [part for part in claim.parts if not part.is_bayes_factor] if claim else []
    if not (claim and 0 < len(others) < len(claim.parts)):
        return {}
    if of_claim(claim, comparison.estimates) != Verdict.HOLDS:
        return {}
    rest, gaps = Claim.of(" and ".join(map(str, others))), {}
    alone = comparison.branched(rest, given)
    _search(alone, effects)
    for name, estimate in alone.estimates.items():
        if outcome(rest, estimate) == Verdict.HOLDS:
            continue
        alternative = _made_proper(alone.alternatives[name], alone.fits[name], claim)
        if comparison.accepts(alternative):
            unique_name = f"{name}, for {rest}" if name in comparison.fits else name
            comparison.run({unique_name: alternative})
        else:
            reason = f"“{name}” overturns {rest}, but leaves the Bayes factor without a value"
            gaps[listed(alternative.changed)] = reason
    return gaps


def _made_proper(alternative: Alternative, fit: Fit, claim: Claim) -> Alternative:
    """Cut its improper priors off far beyond the posterior and the numbers in the claim."""
    model = alternative.model
    for name in alternative.changed:
        if (prior := model.unknowns.get(name)) and not prior.proper:
            scale = Scale.over(model.support(name))
            values = np.r_[posterior_points(fit, name).ravel(), claim.marks(model, name)]
            low, high = np.sort(scale.unbounded(values))[[0, -1]]
            ends = significant(scale.natural(np.array([2 * low - high, 2 * high - low])), 3)
            with suppress(InputError):
                model = model.with_priors(**{name: Truncated(prior, *ends)})
    return replace(alternative, model=model)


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
    for looser, requirements in required.looser_claims():
        alone = comparison.branched(looser, {*given, *required.priors_of(requirements)})
        _search(alone, [effect for requirement in requirements for effect in requirement.effects])
        if of_claim(looser, alone.estimates) == Verdict.FAILS:
            return True
    return False


def _scan_bayes_factors(comparison: Comparison) -> Iterator[tuple[str, Scan | None]]:
    """Fit other scales of each Bayes factor's prior, and yield its quantity with its scan."""
    for part in comparison.claim.parts if comparison.claim else ():
        if part.is_bayes_factor:
            scanner = Scanner.of(comparison.source, part)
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
        if is_optional and earlier.failures.get(name) == NOT_REACHED:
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
