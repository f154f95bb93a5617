"""Fitting the three views of each effect, and reading their scale from the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayeskit.claims import Estimate
from bayeskit.compare.comparison import Comparison
from bayeskit.compare.effect_likelihood import EffectLikelihood, has_weak_prior
from bayeskit.compare.effects import Effect
from bayeskit.compare.stances import SKEPTIC_SDS, tidied, views_of
from bayeskit.compare.verdict import outcome
from bayeskit.compare.weakening import EffectWidth, Trial, fit_until_vague
from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.model import Model, argument_of, without_beliefs_about
from bayeskit.numerics import significant
from bayeskit.robustness import BASELINE, Alternative


def vague_name(effect: Effect) -> str:
    """Return the name of the wide prior that is fitted to take the views' scale from the data."""
    return f"{effect.quantity}: vague"


def try_views(
    comparison: Comparison, effects: Sequence[Effect], automatic: bool, earlier: Mapping[str, Fit]
) -> tuple[list[Effect], dict[str, str]]:
    """Fit the three views of each effect that has a null value.

    Unless ``automatic``, only an effect that was given ``plausible=`` gets them. A view that is
    among the ``earlier`` fits is not fitted again. Return the effects with the distances that were
    used, and the reason for each that could not be given its views.
    """
    if not automatic:
        _require_free_names(comparison, effects)
    scaled, gaps = [], {}
    for effect in effects:
        if effect.null is not None and (automatic or effect.distance):
            try:
                effect = effect if effect.distance else _scaled_by_data(comparison, effect)
                comparison.effects.append(effect)
                _fit_views(comparison, effect, effects, earlier)
            except InputError as error:
                if not _views_would_agree(comparison, effect):
                    gaps[effect.quantity] = f"no skeptic could be fitted. {error}".rstrip(".")
        scaled.append(effect)
    return scaled, gaps


def _require_free_names(comparison: Comparison, effects: Sequence[Effect]) -> None:
    """Refuse a named prior that would take a view's place in the verdict."""
    for name in (name for effect in effects for name in views_of(effect, effects)):
        if name in comparison.alternatives:
            raise InputError(
                f"{name!r} is the name of a view that plausible= adds. Rename your prior."
            )


def with_normal_prior(model: Model, effect: Effect, centre: float, sd: float) -> Alternative:
    """Return the alternative that has this normal prior on the effect's unbounded scale.

    Beliefs about the effect, and Potentials on it alone, are removed so that they do not add to it.
    """
    argument, structure = argument_of(model, effect.quantity), model.structure
    model = without_beliefs_about(model, [effect.quantity])
    if not model.is_derived(argument) and not model.names.expression(argument).references[0].place:
        touching = structure.priors_among(structure.touching([argument]), "The verdict")
        if on_effect_alone := [name for name in touching if structure.scope(name) <= {argument}]:
            model = replace(model, likelihood=model.likelihood.without_potentials(on_effect_alone))
    stated = effect.scale.normal_prior(model, effect.quantity, *tidied(centre, sd))
    return Alternative(model.with_priors(**stated), (argument,), stated=stated)


def fits_sharing_likelihood(
    effect: Effect, alternatives: Mapping[str, Alternative], fits: Mapping[str, Fit]
) -> dict[str, Fit]:
    """Return the fits that differ from the baseline in nothing but the effect's prior."""
    model = fits[BASELINE].model
    argument = argument_of(model, effect.quantity)
    priors = [] if model.is_derived(argument) else model.structure.touching([argument])
    has_potential = any(model.structure.scope(name) <= {argument} for name in priors)
    return {
        name: fit
        for name, fit in fits.items()
        if (name == BASELINE or alternatives[name].changed == (argument,))
        and not (has_potential and fit.model.structure.potentials == model.structure.potentials)
    } or {BASELINE: fits[BASELINE]}


def shared_likelihood(
    effect: Effect, alternatives: Mapping[str, Alternative], fits: Mapping[str, Fit]
) -> EffectLikelihood | None:
    """Return the effect's likelihood, from all the fits that differ only in its prior."""
    return EffectLikelihood.of(effect, fits_sharing_likelihood(effect, alternatives, fits).values())


def _likelihood(
    comparison: Comparison, effect: Effect
) -> tuple[EffectLikelihood | None, list[Fit]]:
    """Return the effect's likelihood without the views' draws, and the fits that it is from."""
    sharing = fits_sharing_likelihood(effect, comparison.alternatives, comparison.fits)
    fits = [fit for name, fit in sharing.items() if not comparison.alternatives[name].is_view]
    return EffectLikelihood.of(effect, fits), fits


def _scaled_by_data(comparison: Comparison, effect: Effect) -> Effect:
    """Return the effect with a plausible size taken from the data, as the user gave none."""
    likelihood, fits = _likelihood(comparison, effect)
    is_exact = likelihood and likelihood.is_exact
    if not (is_exact or any(has_weak_prior(effect, fit) for fit in fits)):
        _fit_vague(comparison, effect, name := vague_name(effect))
        likelihood, _ = _likelihood(comparison, effect)
        # If the likelihood levels off, this arbitrary width would decide the claim, so drop it.
        if name in comparison.fits and likelihood and not likelihood.is_proper:
            comparison.forget(name)
    if not (likelihood and likelihood.skeptical_sd > 0):
        raise InputError("Give plausible=, as the data could not set its scale.")
    [sd] = significant([likelihood.skeptical_sd], 3)
    return replace(effect, distance=SKEPTIC_SDS * sd, is_scaled_by_data=True)


def _fit_vague(comparison: Comparison, effect: Effect, name: str) -> None:
    """Fit a prior on the effect that is wide enough to show its likelihood."""
    width = EffectWidth(effect, comparison.baseline)

    def next_trial() -> Trial:
        [width.scale] = significant([width.scale], 1)
        vague = with_normal_prior(comparison.model, effect, effect.centre, width.scale)
        why = "So wide that the data alone decide the effect."
        return Trial(name, replace(vague, why=why), [width])

    if name in comparison.alternatives:
        comparison.forget(name)
    fit_until_vague(comparison, next_trial)


def _fit_views(
    comparison: Comparison, effect: Effect, every: Sequence[Effect], earlier: Mapping[str, Fit]
) -> None:
    """Fit one effect's views, reweighting the fit under its vague prior if that was sampled."""
    views = {}
    for name, view in views_of(effect, every).items():
        alternative = with_normal_prior(comparison.model, effect, view.centre, view.sd)
        views[name] = replace(alternative, why=view.reason(), is_view=True)
    for name, view_prior in views.items():
        fit, model = earlier.get(name), view_prior.model
        if fit and (fit.model.slots, fit.model.beliefs) == (model.slots, model.beliefs):
            comparison.record(name, view_prior, comparison.fitter.settle(fit))
    vague = comparison.fits.get(vague_name(effect))
    comparison.run(views, source=vague if vague and vague.method == "nuts" else None)


def _views_would_agree(comparison: Comparison, effect: Effect) -> bool:
    """Return whether the draws at hand show that no view would change the claim's outcome.

    It serves a model that cannot be fitted again, as when it was loaded from a file.
    """
    likelihood, _ = _likelihood(comparison, effect)
    if not (likelihood and likelihood.is_proper and (claim := effect.claim)):
        return False
    effect = replace(effect, distance=effect.distance or SKEPTIC_SDS * likelihood.skeptical_sd)
    centres, sds = np.transpose([(v.centre, v.sd) for v in views_of(effect, []).values()])
    answers = likelihood.under(centres, sds)
    baseline_outcome = outcome(claim, claim.evaluate(comparison.baseline, exactly=True))
    estimates = map(Estimate, answers.value, answers.error)
    return all(answers.is_reliable) and all(
        outcome(claim, e) == baseline_outcome for e in estimates
    )
