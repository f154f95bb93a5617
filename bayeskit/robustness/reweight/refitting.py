"""Fitting another prior by the cheapest sound method: exactly, by reweighting, or by NUTS."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from bayeskit.claims import Claim
from bayeskit.fitting import (
    Fit,
    exact_fit,
    fit_from,
    has_exact_posterior,
    prepare,
    recommended_setting,
    rerunning,
)
from bayeskit.model import Model, belief_mass
from bayeskit.numerics import Array, Indices, Mask, quietly
from bayeskit.robustness.reweight.change import Change, Drawn
from bayeskit.robustness.reweight.pool import MAX_PARETO_K, Pool, Weights
from bayeskit.robustness.reweight.unseen import covers
from bayeskit.sampling import (
    PRIOR,
    Diagnostics,
    Evidence,
    Mixing,
    Sample,
    columns_of,
    require_replaced_priors_known,
    stream,
)

_RESAMPLING = 101  # a random stream that no fit uses
# Of the ESS that the source owes. That has shown convergence, so these draws need only measure.
_ESS_SHARE = 0.4
_BLOCK = 64  # quantities whose ranks are held at once
_TAIL = 0.05  # the probability whose ESS is the tail ESS


@dataclass(frozen=True, eq=False, repr=False)
class Reweighted(Fit):
    """A fit whose draws are those of ``source``, resampled by importance weights."""

    source: Fit = field(kw_only=True)
    picks: Indices = field(kw_only=True)  # for each draw, its place among all of the source's
    # This fit's marginal likelihood over the source's, with neither's beliefs normalised.
    evidence_ratio: Evidence = field(kw_only=True)

    @property
    def evidence(self) -> Evidence:
        if "evidence" not in self.memo:
            before, ratio = unnormalised_evidence(self.source), self.evidence_ratio
            mass = belief_mass(self.model, stream(self.seed, PRIOR))
            error = math.hypot(before.error, ratio.error, mass.error)
            self.memo["evidence"] = Evidence(before.log + ratio.log - mass.log, error)
        return self.memo["evidence"]


def unnormalised_evidence(fit: Fit) -> Evidence:
    """Return the evidence without dividing by the beliefs' prior mass, as the weights need it."""
    mass = belief_mass(fit.model, stream(fit.seed, PRIOR))
    return Evidence(fit.evidence.log + mass.log, fit.evidence.error)


def refit(baseline: Fit, model: Model) -> Fit:
    """Fit a model that differs from the baseline's, with the baseline's seed and settings."""
    fit = exact_or_reweighted(baseline, model)
    return fit or fit_from(
        recommended_setting(baseline), model, method_beside(baseline, model), baseline.seed
    )


def method_beside(baseline: Fit, model: Model) -> str:
    """Return the baseline's method, or NUTS if that is exact and cannot serve this model."""
    return "exact" if baseline.method == "exact" and has_exact_posterior(model) else "nuts"


def exact_or_reweighted(baseline: Fit, model: Model) -> Fit | None:
    """Return the model's cheap exact fit, else its reweighted fit, or None if it needs NUTS.

    The exact fit is preferred even if the baseline was sampled. It makes draws only when they are
    read.
    """
    if exact := exact_fit(model, baseline.seed):
        return replace(exact, shape=baseline.shape, least_draws=baseline.least_draws)
    return reweighted(baseline, model)


def reweighted(baseline: Fit, model: Model) -> Fit | None:
    """Return the model's fit from the baseline's draws, or None unless every check passes.

    If only the ESS falls short, the baseline gets more draws.
    """
    prepare(model, "nuts")
    change = Change(baseline.model, model)
    if baseline.method == "exact" or not baseline.diagnostics.ok or not change.is_covered:
        return None
    if not (weights := _weights(baseline, change)):
        return None
    diagnostics = _diagnostics(baseline, weights)
    ess = min(diagnostics.ess_bulk, diagnostics.ess_tail)
    if ess * rerunning.GROWTH < diagnostics.least_ess or not covers(baseline, change, weights):
        return None
    longer_fit = None if diagnostics.ok else _from_more_draws(baseline, model)
    return longer_fit or _resampled(baseline, change, weights, diagnostics)


def rough_value(baseline: Fit, model: Model, claim: Claim) -> float:
    """Guess a claim's value under other priors by unchecked weights, or else return NaN."""
    change = Change(baseline.model, model)
    if len(claim.parts) > 1 or claim.is_bayes_factor or not change.is_covered:
        return math.nan
    weights = baseline.cached(_pool).weigh(change.log_ratio)
    return float(weights.shares[0] @ claim.feature(baseline).ravel())


def longer(fit: Fit) -> Fit | None:
    """Return the fit with more draws, or None at the limit or if they fail the checks."""
    if isinstance(fit, Reweighted):
        return _from_more_draws(fit.source, fit.model)
    return rerunning.longer(fit)


def _from_more_draws(source: Fit, model: Model) -> Fit | None:
    """Reweight a longer run of a fit whose draws have already been found to cover the model."""
    change = Change(source.model, model)
    if not (more := longer(source)) or not (weights := _weights(more, change)):
        return None
    return _resampled(more, change, weights, _diagnostics(more, weights))


def _flat(values: Array) -> Array:
    """Merge the chain and draw axes into one."""
    return values.reshape(-1, *values.shape[2:])


def _pool(fit: Fit) -> Pool[Drawn]:
    """Return the fit's draws as a `Pool`, which computes importance weights for them."""
    points = {name: point.map(_flat) for name, point in fit.sample.points.items()}
    latent = {name: _flat(draws) for name, draws in fit.sample.latent.items()}
    size, diagnostics = math.prod(fit.shape), fit.diagnostics
    return Pool.of_one(
        (points, latent), size, min(diagnostics.ess_bulk, diagnostics.ess_tail, size)
    )


def _weights(fit: Fit, change: Change) -> Weights[Drawn] | None:
    """Return the importance weights, or None if they are undefined or too heavy-tailed."""
    weights = fit.cached(_pool).weigh(change.log_ratio)
    is_sound = np.isfinite(weights.log_evidence[0]) and weights.pareto_k[0] < MAX_PARETO_K
    return weights if is_sound else None


def _repeats(fit: Fit, weights: Weights[Drawn]) -> Indices:
    """Return how often systematic resampling takes each draw.

    Repeated in the order in which they were made, the draws form chains that linger where the
    weights are high. So the usual autocorrelation gives errors that count the weights and the
    resampling too.
    """
    size, offset = math.prod(fit.shape), stream(fit.seed, _RESAMPLING).random()
    reached = np.minimum(np.floor(weights.shares[0].cumsum() * size + offset), size)
    return np.diff(reached[:-1], prepend=0, append=size).astype(np.intp)


def _sort_orders(fit: Fit) -> tuple[list[str], list[Indices]]:
    """Return the diagnosed quantities and, in blocks, the indices that sort each one's draws."""
    mixing = fit.diagnostics.mixing
    columns = {n: c for n, c in columns_of(fit.model, fit.sample).items() if n in mixing}
    rows = [np.argsort(chains, axis=None) for chains in columns.values()]
    return list(columns), [np.array(rows[at : at + _BLOCK]) for at in range(0, len(rows), _BLOCK)]


def _diagnostics(fit: Fit, weights: Weights[Drawn]) -> Diagnostics:
    """Return the fit's diagnostics, with each ESS reduced by what the weights cost."""
    unweighted, repeats = fit.diagnostics, _repeats(fit, weights)
    names, blocks = fit.cached(_sort_orders)
    inflation = np.hstack([_variance_inflation(repeats, block) for block in blocks]).T
    before = np.array([unweighted.mixing[name][1:] for name in names])
    # Antithetic chains beat independent draws, but not on the variance that weights add.
    after = 1 / (1 / before + (inflation - 1) / np.minimum(before, len(repeats)))
    mixing = {
        name: Mixing(unweighted.mixing[name].r_hat, *sizes)
        for name, sizes in zip(names, after.tolist(), strict=True)
    }
    return replace(
        unweighted,
        mixing=mixing,
        least_ess=_ESS_SHARE * unweighted.least_ess,
        pareto_k=float(weights.pareto_k[0]),
        disagreement=None,
    )


@quietly
def _variance_inflation(repeats: Indices, order: Indices) -> tuple[Array, Array]:
    """Return the factors by which repeating draws raises the variance in the bulk and the tails.

    ``order`` has a row for each quantity, which sorts its draws.
    """
    size, counts = len(repeats), repeats.astype(np.int32)[order]
    midranks = 2 * counts.cumsum(1, dtype=np.int32) - counts  # of each draw's middle, in half draws
    squares = _squared_scores(size)[midranks] * counts
    bulk = np.vecdot(squares, counts) / squares.sum(1)

    def tail(beyond: Mask) -> Array:
        """Return the factor by which the variance of a tail probability's estimate rises."""
        # The indicator's squared deviation is _TAIL**2, plus 1 - 2 * _TAIL for a draw in the tail.
        inside, extra = _TAIL**2, 1 - 2 * _TAIL
        tail_counts = counts * beyond
        total = inside * np.square(repeats).sum() + extra * np.vecdot(
            tail_counts, counts, dtype=np.int64
        )
        return total / (inside * size + extra * tail_counts.sum(1))

    cut = 2 * size * _TAIL
    return bulk, np.maximum(tail(midranks < cut), tail(midranks > 2 * size - cut))


@lru_cache(maxsize=2)
def _squared_scores(size: int) -> Array:
    """Return the squared normal score of each whole and half rank among ``size`` draws."""
    return ndtri(np.arange(2 * size + 1).clip(1, 2 * size - 1) / (2 * size)) ** 2


def _resampled(
    source: Fit, change: Change, weights: Weights[Drawn], diagnostics: Diagnostics
) -> Fit | None:
    """Return the fit that repeats each draw by its weight, or None if its diagnostics fail."""
    model, drawn, repeats = change.after, source.sample, _repeats(source, weights)
    indices = np.repeat(np.arange(len(repeats)), repeats).reshape(source.shape)

    def take(values: Array) -> Array:
        return _flat(values)[indices]

    points = {name: point.map(take) for name, point in change.carried(drawn.points).items()}
    sample = Sample(
        points,
        {name: take(values) for name, values in drawn.stats.items()},
        latent={name: take(values) for name, values in drawn.latent.items()},
    )
    require_replaced_priors_known(model, sample)
    # Resample the derived quantities too: computing them would build a graph for each new prior
    # family.
    if not model.tractable:
        arrays = source.quantities.arrays
        if model.derived.keys() <= arrays.keys():
            derived = {name: take(arrays[name]) for name in arrays.keys() - points.keys()}
            sample = replace(sample, derived=dict(sorted(derived.items())))
    if not diagnostics.ok:
        return None
    sampler_notes = [note for note in diagnostics.notes if note not in source.model.notes]
    return Reweighted(
        model,
        "reweighted",
        source.seed,
        source.shape,
        replace(diagnostics, notes=(*model.notes, *sampler_notes)),
        drawn=sample,
        source=source,
        picks=indices.astype(np.uint32),
        evidence_ratio=Evidence(
            float(weights.log_evidence[0]), float(weights.log_evidence_error[0])
        ),
    )
