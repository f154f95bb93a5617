"""The automatic search, which varies the priors that no view or Bayes factor's scan covers.

A prior is varied only where that could change the verdict. An array counts as one prior.

========================================  ====================================================
Prior                                     Alternatives
========================================  ====================================================
Any that can reach the claim              Weakened, alone and all together; reference priors
One that moves the claim, to first order  Also tighter, shifted and heavy-tailed
A spread between groups                   The usual half-normals and half-Cauchy
One with a point mass                     Other odds on the point, and other widths of the rest
One that the data cannot inform           Half and twice its width
A historical prior                        Other borrowing, and other priors for its hierarchy
One that is special to its model          Its ``usual_priors``, such as exchangeable arms
A belief                                  Dropped
========================================  ====================================================

`influence` says which row a prior is in, `candidates` builds its alternatives, and `weakening`
finds how wide a weak prior must be. To weaken a prior is to widen it. A belief is a density on any
quantity that multiplies the joint prior, as `bayeskit.model.replacing` explains.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from bayeskit.compare.candidates import (
    Candidate,
    VariedPrior,
    by_array,
    has_same_prior,
    historical_variations,
    prior_of,
    varied_priors,
)
from bayeskit.compare.comparison import Comparison
from bayeskit.compare.influence import (
    assumptions_among,
    influential_priors,
    is_near_threshold,
    moves,
    relevant_priors,
    tipping_prior,
)
from bayeskit.compare.verdict import most_telling
from bayeskit.compare.weakening import Weakening
from bayeskit.errors import InferenceError, InputError
from bayeskit.model import (
    Belief,
    Model,
    Separable,
    with_beliefs,
    without_beliefs_about,
)
from bayeskit.numerics import UNIT, quietly
from bayeskit.robustness import TOGETHER, Alternative, prior_conflict, without_potentials

_FEW_PRIORS = 3  # up to this many priors are each weakened alone, influential or not
_HEAVY_TAILED = ("heavy-tailed", "half-Cauchy")  # the labels of such candidates
_CONFLICT_P_VALUE = 0.05


@quietly
def vary_other_priors(
    comparison: Comparison, effects: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Add alternatives for the priors that have no views and no scan to the comparison.

    ``effects`` are the quantities that have views. Two mappings are returned, keyed by parameter.
    The first says why a prior could not be varied. The second holds each assumption (a prior that
    the data cannot inform), with the prior at which the claim's outcome changes, if one was found.
    """
    model, claim = comparison.model, comparison.claim
    priors = varied_priors(comparison.source, relevant_priors(model, claim), claim, effects)
    assumptions = assumptions_among(comparison.source, priors)
    ordinary = [prior for prior in priors if prior not in assumptions]
    on_effects = [prior for prior in priors if prior.is_on_effect]
    historical = {prior.name for prior in priors if prior.is_historical}

    comparison.run(_without_each_belief(model) | dict(_other_hierarchies(comparison, priors)))

    weakening = Weakening(comparison, priors)
    weakening.fit_together(ordinary, _without_beliefs_and_potentials(comparison))
    for elements in by_array(on_effects):  # these come first, as `_influential` reads their fits
        if elements[0].array not in historical:
            weakening.fit_alone(elements)

    influential = _influential(comparison, priors, effects)
    weaken_each = (
        len(by_array(ordinary)) <= _FEW_PRIORS
        or TOGETHER not in comparison.alternatives  # at most one could be weakened
        or weakening.priors_trade_off
        or _weakening_all_matters(comparison)
    )
    for elements in by_array(priors):
        if set(elements) <= set(assumptions):
            _fit(comparison, elements, VariedPrior.rescaled)
        elif elements[0].array not in historical:
            is_influential = any(prior.name in influential for prior in elements)
            _vary_alone(weakening, elements, is_influential, weaken_each)

    if _beliefs_about(model, effects) or any(prior.name in influential for prior in on_effects):
        _repeat_with_effects_weakened(weakening, on_effects, effects)
    gaps = dict(_gaps(comparison, priors))
    return gaps, {prior.name: tipping_prior(comparison, prior) for prior in assumptions}


def _vary_alone(
    weakening: Weakening, elements: Sequence[VariedPrior], is_influential: bool, weaken_each: bool
) -> None:
    """Fit the alternatives that suit one parameter's prior, or the priors of one array."""
    comparison, prior = weakening.comparison, elements[0]
    matters = weaken_each or is_influential or prior.is_claimed
    if matters:
        weakening.fit_alone(elements)
    if matters or prior.limits == UNIT:  # a flat prior's influence near 0 or 1 goes undetected
        _fit(comparison, elements, VariedPrior.reference_priors)

    if prior.array in comparison.model.point_masses:
        _fit(comparison, elements, VariedPrior.point_mass_variations, unless_contradicted=True)
    elif prior.is_on_effect or prior.is_tested:
        return  # the views or a Bayes factor's scan serve instead
    elif prior.is_group_sd and matters:
        _fit(comparison, elements, VariedPrior.usual_group_sds, unless_contradicted=True)
    elif is_influential:
        _fit(comparison, elements, VariedPrior.perturbed, unless_contradicted=True)


def _repeat_with_effects_weakened(
    weakening: Weakening, on_effects: Sequence[VariedPrior], effects: Collection[str]
) -> None:
    """Retry each alternative with the effect's prior weakened too, until one flips the claim.

    An informative prior on the effect could otherwise shield the claim from the other priors.
    A retry that clearly agrees with the baseline adds nothing, and is left out.
    """
    comparison = weakening.comparison
    if not (comparison.claim and comparison.priors_agree):
        return
    beliefs = _beliefs_about(comparison.model, effects)
    about_effects = {*beliefs, *(prior.name for prior in on_effects)}
    for name in most_telling(comparison.claim, comparison.estimates):
        tried = comparison.alternatives[name]
        if tried.is_view or name == TOGETHER or about_effects & set(tried.changed):
            continue
        with suppress(InputError):
            model = without_beliefs_about(tried.model, effects)
            combined, _ = weakening.weakened(
                on_effects, Alternative(model, (*tried.changed, *beliefs))
            )
            why = f"{tried.why} The effect's prior is weakened too."
            comparison.run({(new_name := f"{name}, effect weakened"): replace(combined, why=why)})
            if not comparison.priors_agree:
                return
            retried = comparison.estimates.get(new_name)
            if retried and comparison.claim.settled_by(retried):
                comparison.forget(new_name)


# Which priors matter.


def _influential(
    comparison: Comparison, priors: Sequence[VariedPrior], effects: Collection[str]
) -> set[str]:
    """Return the priors that move the claim, under the baseline or a weaker prior on the effect.

    An informative prior on the effect can mask the influence of the others.
    """
    claim, names = comparison.claim, [prior.name for prior in priors]
    beliefs = _beliefs_about(comparison.model, effects)
    about_effects = {*beliefs, *(prior.name for prior in priors if prior.is_on_effect)}
    try:
        influential = set(influential_priors(comparison.source, claim, names))
        if beliefs or about_effects & influential:
            for name, fit in comparison.fits.items():
                alternative = comparison.alternatives[name]
                if (
                    alternative.changed
                    and set(alternative.changed) <= about_effects
                    and not alternative.is_view
                ):
                    influential.update(influential_priors(fit, claim, names))
    except InputError:  # a model from a file may not have its priors' densities
        return set(names)
    return influential


def _weakening_all_matters(comparison: Comparison) -> bool:
    """Return whether weakening all priors moves the result, or a small move could flip it."""
    if TOGETHER in comparison.failures and not comparison.rough_fit(TOGETHER):
        return True
    claim, baseline = comparison.claim, comparison.baseline
    weakened = comparison.fits.get(TOGETHER) or comparison.rough_fit(TOGETHER) or baseline
    could_flip = (
        claim is not None
        and comparison.priors_agree
        and any(is_near_threshold(fit, claim) for fit in (baseline, weakened))
    )
    return could_flip or moves(baseline, weakened, claim)


def _gaps(comparison: Comparison, priors: Sequence[VariedPrior]) -> Iterator[tuple[str, str]]:
    """Yield each prior that the search could not test, with the reason."""
    changed = {name for other in comparison.alternatives.values() for name in other.changed}
    for prior in priors:
        is_varied = prior.name in changed or prior.is_tested or prior.is_historical
        if not (is_varied or prior.is_vague or prior.is_improper or prior.is_weakest):
            yield prior.name, "no weaker prior could be put in its place"
        elif _is_decided_by_bounds(comparison, prior):
            yield prior.name, "it rules out one side of the claim, and its bounds cannot be moved"


def _is_decided_by_bounds(comparison: Comparison, prior: VariedPrior) -> bool:
    """Return whether every prior tried rules out one side of the claim's thresholds.

    Only a user's model counts. Its bounds are choices, while a prebuilt model's are facts.
    """
    if not prior.thresholds or comparison.model.is_prebuilt:
        return False
    supports = [fit.model.support(prior.name) for fit in comparison.fits.values()]
    return not any(low < end < high for low, high in supports for end in prior.thresholds)


# Fitting candidates.


def _fit(
    comparison: Comparison,
    elements: Sequence[VariedPrior],
    candidates_of: Callable[[VariedPrior], Iterable[Candidate]],
    unless_contradicted: bool = False,
) -> None:
    """Fit each candidate that is usable and new, setting it on all of an array's elements."""
    by_label: dict[str, dict[VariedPrior, Candidate]] = {}
    for prior in elements:
        for candidate in candidates_of(prior):
            by_label.setdefault(candidate.label, {}).setdefault(prior, candidate)
    alternatives: dict[str, Alternative] = {}
    for label, chosen in by_label.items():
        first = next(iter(chosen))
        with suppress(InputError):
            new_priors = {prior.name: candidate.make() for prior, candidate in chosen.items()}
            model = comparison.model.with_priors(**new_priors)
            alternative = Alternative(model, tuple(new_priors), chosen[first].why)
            is_wanted = comparison.accepts(alternative) and _is_new(
                comparison, alternative, alternatives.values()
            )
            if is_wanted and not (unless_contradicted and _is_contradicted(model, first)):
                alternatives[f"{first.array}: {label}"] = alternative
    comparison.run(alternatives)
    # Heavy tails can defeat the sampler. They then give way to the baseline at twice its width.
    failed = [n for n in alternatives if n in comparison.failures and n.endswith(_HEAVY_TAILED)]
    if failed:
        _fit(comparison, elements, VariedPrior.doubled)
    for name in failed if f"{elements[0].array}: wider" in comparison.fits else ():
        comparison.forget(name)


def _is_new(
    comparison: Comparison, alternative: Alternative, pending: Iterable[Alternative]
) -> bool:
    """Return whether an alternative differs from the baseline and from those already chosen."""
    same_parameters = [
        chosen.model
        for chosen in (*comparison.alternatives.values(), *pending)
        if not chosen.is_view and set(chosen.changed) == set(alternative.changed)
    ]
    return not any(
        all(has_same_prior(model, alternative.model, name) for name in alternative.changed)
        for model in (comparison.model, *same_parameters)
    )


def _is_contradicted(model: Model, varied: VariedPrior) -> bool:
    """Return whether the data conflict with the model's new prior, which then is no fair test."""
    with suppress(InputError, InferenceError):
        on = varied.name if isinstance(model.likelihood, Separable) else None
        return prior_conflict(model, on) < _CONFLICT_P_VALUE
    prior = prior_of(model, varied.name)
    return prior is not None and varied.excludes_posterior(prior)


# Hierarchies, beliefs and Potentials.


def _other_hierarchies(
    comparison: Comparison, priors: Sequence[VariedPrior]
) -> Iterator[tuple[str, Alternative]]:
    """Yield the alternatives to historical priors, and the priors that are usual for the model."""
    model = comparison.model
    for name, new_priors, why in (
        *historical_variations(priors),
        *_usual_priors(comparison, priors),
    ):
        with suppress(InputError, InferenceError):
            alternative = Alternative(model.with_priors(**new_priors), tuple(new_priors), why)
            if comparison.accepts(alternative):
                yield name, alternative


def _usual_priors(
    comparison: Comparison, priors: Sequence[VariedPrior]
) -> Iterator[tuple[str, Mapping[str, object], str]]:
    """Yield the name, the settings and the reason of each prior that is usual for this model.

    A Bayes factor gets only those for a spread between groups. Others would change what it tests.
    """
    parts = comparison.claim.parts if comparison.claim else ()
    has_bayes_factor = any(part.is_bayes_factor for part in parts)
    for name in dict.fromkeys(p.array for p in priors if p.is_group_sd or not has_bayes_factor):
        for label, prior, why in comparison.model.likelihood.usual_priors(name):
            yield f"{name}: {label}", {name: prior}, why


def _without_each_belief(model: Model) -> dict[str, Alternative]:
    """Return the baseline without each belief in turn, as changing other priors leaves it in."""
    found = {}
    for belief in model.beliefs:
        others = [other for other in model.beliefs if other.quantity != belief.quantity]
        about = _belief_name(belief)
        with suppress(InputError):
            without, why = with_beliefs(model, others), f"The baseline without {about}."
            found[_without_belief_name(belief)] = Alternative(without, (about,), why)
    return found


def _without_beliefs_and_potentials(comparison: Comparison) -> Alternative:
    """Return the baseline without its beliefs and Potentials, where their removal was fitted.

    The Potentials are dropped only if the fit without all of them succeeded.
    """
    model, fits = comparison.model, comparison.fits
    kept = [belief for belief in model.beliefs if _without_belief_name(belief) not in fits]
    dropped = tuple(dict.fromkeys(_belief_name(b) for b in model.beliefs if b not in kept))
    if dropped:
        model = with_beliefs(model, kept)
    with suppress(InputError):
        potentials = without_potentials(model, comparison.claim, {})
        for name, other in list(potentials.items())[-1:]:  # the last one drops every Potential
            if name in fits:
                return Alternative(other.model, (*dropped, *other.changed))
    return Alternative(model, dropped)


def _beliefs_about(model: Model, effects: Collection[str]) -> list[str]:
    """Return the names of the model's beliefs about these effects."""
    kept = without_beliefs_about(model, effects).beliefs
    return [_belief_name(belief) for belief in model.beliefs if belief not in kept]


def _belief_name(belief: Belief) -> str:
    return f"the belief about {belief.quantity}"


def _without_belief_name(belief: Belief) -> str:
    return f"{belief.quantity}: belief dropped"
