"""A claim under every normal prior on its effect, by centre and spread."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from bayeskit.compare.effect_likelihood import CONTRADICTED, EffectLikelihood, prior_on
from bayeskit.compare.effects import Effect
from bayeskit.compare.verdict import Compared
from bayeskit.compare.views import SKEPTIC_SDS, fits_sharing_likelihood
from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.model import argument_of
from bayeskit.numerics import REAL, Array, log_sum_exp, quietly
from bayeskit.robustness import BASELINE, Sweep

_CENTRES, _SDS = 41, 31
_WIDEST = 5.0  # an sd on a log or logit scale, past which a prior outruns the likelihood's nodes
_LEVELS = np.array([0.5, 0.025, 0.975])


def map_of_hardest_effect(
    compared: Compared, likelihoods: Sequence[EffectLikelihood]
) -> Sweep | None:
    """Return the map of the effect whose views test the claim hardest, or None if there is none."""
    if not likelihoods:
        return None
    baseline, alternatives = compared.baseline, compared.alternatives
    changed = [alternatives[n].changed for n in compared.hardest_first if alternatives[n].is_view]

    def rank(likelihood: EffectLikelihood) -> int:
        name = (argument_of(baseline.model, likelihood.effect.quantity),)
        return changed.index(name) if name in changed else len(changed)

    hardest = min(likelihoods, key=rank)
    sharing = fits_sharing_likelihood(hardest.effect, alternatives, compared.fits)
    return _prior_map(hardest, sharing, baseline, compared.findings.effects)


def _prior_map(
    likelihood: EffectLikelihood, fits: Mapping[str, Fit], baseline: Fit, effects: Sequence[Effect]
) -> Sweep:
    """Return the map. ``fits`` are those that differ only in the effect's prior."""
    import pandas as pd

    effect, model = likelihood.effect, baseline.model
    marks = _marks(effect, fits)
    centres, sds = _axes(likelihood, marks)
    # An interval is doubted at both its ends, and the map takes in each.
    doubts = [e.centre for e in effects if (e.quantity, e.claim) == (effect.quantity, effect.claim)]
    centres += np.linspace(min(doubts), max(doubts), _CENTRES) - effect.centre
    if likelihood.is_exact:  # its nodes must resolve the narrowest prior at every centre
        edges = np.linspace(centres[0] - 3 * sds[0], centres[-1] + 3 * sds[0], _CENTRES)
        likelihood = EffectLikelihood.of(effect, fits.values(), edges) or likelihood
    table = pd.concat([pd.DataFrame(_column(likelihood, centre, sds)) for centre in centres])
    table["log_evidence_ratio"] -= _log_evidence(likelihood, fits.get(BASELINE))
    [(on, prior)] = effect.scale.normal_prior(model, effect.quantity, 0, 1).items()
    return Sweep(
        model,
        f"{type(prior).__name__}({effect.scale.link.format('centre')}, prior_sd)",
        on,
        effect.quantity,
        effect.claim,
        ("centre", "prior_sd"),
        "exact" if likelihood.is_exact else "reweighted",
        baseline.seed,
        0 if likelihood.is_exact else sum(fit.method != "reweighted" for fit in fits.values()),
        table.reset_index(drop=True),
        [],
        [],
        marks={name: (effect.value(centre), sd) for name, (centre, sd) in marks.items()},
    )


def _marks(effect: Effect, fits: Mapping[str, Fit]) -> dict[str, tuple[float, float]]:
    """Return the median and the spread of each proper prior on the effect."""
    found = {}
    for name, fit in fits.items():
        with suppress(InputError):
            prior = prior_on(fit.model, effect)
            if np.isfinite(prior.spread):
                found[name] = float(prior.centre), float(prior.spread)
    return found


def _axes(
    likelihood: EffectLikelihood, marks: Mapping[str, tuple[float, float]]
) -> tuple[Array, Array]:
    """Return centres and sds that take in the views, and any named prior that is near them."""
    centre, (median, spread) = likelihood.effect.centre, likelihood.flat_posterior
    distance = likelihood.effect.distance or SKEPTIC_SDS * likelihood.skeptical_sd
    skeptic = distance / SKEPTIC_SDS
    near = [
        (abs(place - centre), sd)
        for place, sd in marks.values()
        if abs(place - centre) < 4 * distance and skeptic / 15 < sd < 15 * skeptic
    ]
    offsets, sds = np.transpose([(distance, skeptic), *near])
    reach = max(
        1.6 * distance, 1.2 * offsets.max(), min(abs(median - centre) + spread, 4 * distance)
    )
    vague = 10 * skeptic if likelihood.effect.scale.range == REAL else min(10 * skeptic, _WIDEST)
    narrowest, widest = min(skeptic / 5, sds.min() / 1.5), max(vague, 1.5 * sds.max())
    return centre + reach * np.linspace(-1, 1, _CENTRES), np.geomspace(narrowest, widest, _SDS)


@quietly
def _column(likelihood: EffectLikelihood, centre: float, sds: Array) -> dict[str, object]:
    """Return a sweep's columns for the priors at one centre; NaN where draws cannot answer."""
    effect, answers = likelihood.effect, likelihood.under(centre, sds)
    values = effect.scale.natural(likelihood.places).clip(-1e150, 1e150)
    means = answers.weights @ values
    quantiles = [likelihood.quantiles(weights, _LEVELS) for weights in answers.weights]
    median, lower, upper = effect.scale.natural(np.transpose(quantiles))
    numbers = {
        "mean": means,
        "sd": np.sqrt(np.sum(answers.weights * (values - means[:, None]) ** 2, axis=1)),
        "median": median,
        "lower": lower,
        "upper": upper,
        "value": answers.value,
        "mcse": answers.error,
    }
    assert effect.claim
    sides = effect.claim.sides(answers.value, answers.error, 0)
    support = likelihood.support(centre, sds)
    return {
        "centre": effect.value(centre),
        "prior_sd": sds,
        **{name: np.where(answers.is_reliable, row, np.nan) for name, row in numbers.items()},
        "holds": effect.claim.met_by(answers.value) & answers.is_reliable,
        "settled": (sides != 0) & answers.is_reliable,
        "value_bound": "",
        "ess": np.inf if likelihood.is_exact else answers.ess,
        "pareto_k": np.nan,
        "log_evidence_ratio": np.where(answers.is_reliable, answers.log_evidence, np.nan),
        "support": support,
        "contradicted": support < CONTRADICTED,
    }


def _log_evidence(likelihood: EffectLikelihood, baseline: Fit | None) -> float:
    """Return that of the baseline's prior on the effect; NaN unless that is a proper density."""
    with suppress(InputError):
        prior = prior_on(baseline.model, likelihood.effect) if baseline else None
        if prior and np.isfinite(prior.spread):
            return float(log_sum_exp(likelihood.log_weights + prior.log_density(likelihood.places)))
    return np.nan
