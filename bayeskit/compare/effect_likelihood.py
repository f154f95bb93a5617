"""The marginal likelihood of one effect, which gives the claim under any prior on that effect.

It is the effect's posterior divided by its prior, so fits that differ only in that prior share it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit.compare.effects import Effect
from bayeskit.errors import InferenceError, InputError
from bayeskit.fitting import Fit
from bayeskit.model import SD_LEVELS, Induced, Model, Monotone, argument_of, induced_prior, locate
from bayeskit.numerics import (
    LOG_SQRT_2PI,
    REAL,
    Array,
    Floats,
    Indices,
    Mask,
    first_true,
    gauss_between,
    inside,
    log_sum_exp,
    normal_scores,
    quietly,
    shares,
)
from bayeskit.posterior import Density, effective_size
from bayeskit.priors import cheaply
from bayeskit.robustness import FINE_BINS, Binned, Member, Pool, into_bins
from bayeskit.sampling import Evidence

# The data contradict a prior whose marginal likelihood is under this share of a wider prior's.
CONTRADICTED = 1 / 3
_WEAK = 1.5  # the most that a weak prior's log density varies across its posterior
_FEWEST_DRAWS, _FEWEST_NODES = 100, 4  # the least effective number for a reliable estimate
_MOST_UNSEEN = 0.01  # of the mass, that could lie at a prior's centre where no draw is
_ORDER = 6  # nodes in a panel
_FARTHEST = 30.0  # on a log or logit scale, past which a density loses its digits


class UnderNormalPriors(NamedTuple):
    """The claim under several normal priors, with a row for each."""

    weights: Array  # of the likelihood's places
    log_evidence: Array  # up to a constant that they share
    value: Array
    error: Array
    ess: Array
    is_reliable: Mask  # whether there are enough draws or nodes to tell


@dataclass(frozen=True, eq=False)
class EffectLikelihood:
    """Quadrature nodes, or the bins of a pool of draws, on the effect's unbounded scale."""

    effect: Effect
    places: Array  # the effect's value at each node or bin
    log_weights: Array  # as under a flat prior
    outcomes: Binned  # the numbers whose mean is the claim's value
    is_proper: bool  # whether a flat prior would give a proper posterior
    spread: float  # half the central 68% interval of the first fit that it came from
    midpoints: Array | None = None  # of the interval that each node's weight covers
    pool: Pool[Array] | None = None  # None for nodes

    @staticmethod
    def of(effect: Effect, fits: Iterable[Fit], edges: Floats = ()) -> EffectLikelihood | None:  # type: ignore[assignment]
        """Return the likelihood from fits that differ only in the effect's prior, or else None.

        A quadrature gets extra panels at ``edges``.
        """
        sources = sorted(_sources(effect, fits), key=lambda source: source.prior_variation)
        for source in sources:
            if found := _exactly(effect, source, edges):
                return found
        return _from_draws(effect, sources) if sources else None

    @property
    def is_exact(self) -> bool:
        return self.pool is None

    @quietly
    def under(self, centres: Floats, sds: Floats) -> UnderNormalPriors:
        """Return the claim under the normal prior with each centre and sd."""
        centres, sds = (np.ravel(x)[:, None] for x in np.broadcast_arrays(centres, sds))
        log_scales = np.log(sds) + LOG_SQRT_2PI

        def log_priors(places: Array) -> Array:
            return -(((places - centres) / sds) ** 2) / 2 - log_scales

        if not self.pool:
            logs = self.log_weights + log_priors(self.places)
            log_evidence = log_sum_exp(logs)
            masses = np.exp(np.maximum(logs - log_evidence[:, None], -200))
            value, nodes = masses @ self.outcomes.means, 1 / np.vecdot(masses, masses)
            no_error = np.zeros(len(value))
            return UnderNormalPriors(
                masses, log_evidence, value, no_error, nodes, nodes >= _FEWEST_NODES
            )
        weights = self.pool.weigh(log_priors)
        value, error, _ = weights.mean(self.outcomes)
        is_reliable = weights.ess >= _FEWEST_DRAWS
        is_beyond = (centres[:, 0] < self.places.min()) | (centres[:, 0] > self.places.max())
        if is_beyond.any():  # each prior is probed at its centre
            log_mixture = self.pool.log_mixture(centres[:, 0])[:, None]
            log_unseen = weights.log_unseen(-log_scales, log_mixture)[:, 0]
            is_reliable &= ~(is_beyond & (log_unseen > np.log(_MOST_UNSEEN)))
        return UnderNormalPriors(
            weights.shares, weights.log_evidence, value, error, weights.ess, is_reliable
        )

    @cached_property
    def _ascending(self) -> Indices:
        return np.argsort(self.places)

    def quantiles(self, weights: Array, levels: Array) -> Array:
        """Return the effect's quantiles, given the weight of each place."""
        places = self.places if self.midpoints is None else self.midpoints
        places, weights = places[self._ascending], weights[self._ascending]
        scores = ndtri((weights.cumsum() - weights / 2).clip(1e-12, 1 - 1e-12))
        return np.interp(ndtri(levels), scores, places)

    @cached_property
    def flat_posterior(self) -> tuple[float, float]:
        """The median and half the central 68% interval, under a flat prior.

        Where the likelihood levels off, that posterior is improper. A normal prior is then used,
        whose marginal likelihood is halfway between those of no effect and of a flat prior.
        """
        weights = shares(self.log_weights)
        if not self.is_proper:
            sds = np.geomspace(1e-5, 1, 150) * np.abs(self.places - self.effect.centre).max() / 3
            answers = self.under(self.effect.centre, sds)
            is_resolved = answers.ess >= min(answers.ess.max(), 10)
            sds, evidence = sds[is_resolved], shares(answers.log_evidence[is_resolved])
            is_past = np.abs(evidence - evidence[-1]) <= np.abs(evidence[0] - evidence[-1]) / 2
            is_level = np.ptp(evidence) < 0.1 * evidence.max()
            sd = self.spread if is_level else sds[is_past.argmax()]
            weights = self.under(self.effect.centre, sd).weights[0]
        low, median, high = self.quantiles(weights, SD_LEVELS)
        return float(median), float(high - low) / 2

    def support(self, centre: float, sds: Array) -> Array:
        """Return each normal prior's marginal likelihood, over the best of those at least as wide.

        The sds must ascend.
        """
        median, spread = self.flat_posterior
        widest = max(sds[-1], 2 * (abs(median - centre) + spread))
        if not self.is_proper:
            widest = max(sds[-1], np.abs(self.places - centre).max() / 3)
        logs = self.under(centre, np.r_[sds, np.geomspace(sds[-1], widest, 40)]).log_evidence
        return np.exp(logs - np.maximum.accumulate(logs[::-1])[::-1])[: len(sds)]

    @cached_property
    def skeptical_sd(self) -> float:
        """The sd of the flat prior's posterior, widened until the data do not contradict it."""
        median, spread = self.flat_posterior
        farthest = abs(median - self.effect.centre) + spread
        sds = np.geomspace(spread, max(4 * farthest, 10 * spread), 120)
        logs = np.log(np.maximum(self.support(self.effect.centre, sds), 1e-300) / CONTRADICTED)
        if not (first := int((logs >= 0).argmax())):
            return spread
        return float(np.interp(0, logs[first - 1 : first + 1], sds[first - 1 : first + 1]))


class _Source(NamedTuple):
    """A fit, with the prior that it puts on the effect."""

    fit: Fit
    prior: Induced
    prior_variation: float  # the range of the log prior over the posterior; inf if truncated


def prior_on(model: Model, effect: Effect) -> Induced:
    """Return the effect's prior under a model, on the effect's unbounded scale."""
    name = argument_of(model, effect.quantity)
    has_density = name in model.unknowns or not model.slots.keys().isdisjoint(
        model.names.expression(name).variables
    )
    if not model.is_derived(name) and (name in model.point_masses or not has_density):
        raise InputError(f"The prior on {name} is no density of its own.")
    (intercept, slope), prior = effect.line(model), induced_prior(model, name)
    return Induced(
        lambda z: prior.log_density((z - intercept) / slope) - np.log(abs(slope)),
        intercept + slope * prior.centre,
        abs(slope) * prior.spread,
        is_cut=prior.is_cut,
    )


@quietly
def _sources(effect: Effect, fits: Iterable[Fit]) -> Iterable[_Source]:
    for fit in fits:
        with suppress(InputError):
            prior = prior_on(fit.model, effect)
            low, high = effect.scale.unbounded(_quantiles(fit, effect, ndtr([-3, 3])))
            heights = prior.log_density(np.linspace(low, high, 13))
            yield _Source(
                fit, prior, np.inf if prior.is_cut else np.ptp(heights[heights > -np.inf])
            )


def has_weak_prior(effect: Effect, fit: Fit) -> bool:
    """Return whether the effect's prior is nearly level across its posterior."""
    return any(source.prior_variation < _WEAK for source in _sources(effect, [fit]))


def _quantiles(fit: Fit, effect: Effect, levels: Array) -> Array:
    posterior = fit.exact_posterior(effect.quantity)
    if posterior and isinstance(posterior.source, Density):
        return cheaply(posterior.source.prior).quantile(levels)
    return np.quantile(_chains(fit, effect), levels)


def _chains(fit: Fit, effect: Effect) -> Array:
    return fit.seedless.quantities.chains(*locate(fit.model, effect.quantity))


# Exactly.


def _exactly(effect: Effect, source: _Source, edges: Floats) -> EffectLikelihood | None:
    """Return `_by_quadrature`, which a fit works out once for the views and the skeptic.

    It is worked out again only from a fit with a flatter prior, which reaches further out.
    """
    if np.size(edges):
        return _by_quadrature(effect, source, edges)
    known = source.fit.cached(_likelihoods)
    key = effect.quantity, effect.claim, effect.direction, effect.centre
    if key not in known:
        known[key] = _by_quadrature(effect, source, edges)
    found = known[key]
    return found and replace(found, effect=effect)


def _likelihoods(fit: Fit) -> dict[Hashable, EffectLikelihood | None]:
    """Return an empty store for a fit's exact likelihoods, which `Fit.cached` then keeps."""
    return {}


@quietly
def _by_quadrature(effect: Effect, source: _Source, edges: Floats) -> EffectLikelihood | None:
    """Return the likelihood at Gauss-Legendre nodes, or None if it has no exact density."""
    outcomes_at = _outcome_function(source.fit.model, effect)
    posterior = source.fit.exact_posterior(effect.quantity) if outcomes_at else None
    if not (outcomes_at and posterior and isinstance(posterior.source, Density)):
        return None
    if source.prior_variation == np.inf or posterior.atoms:
        return None
    scale, density = effect.scale, cheaply(posterior.source.prior)
    median, spread = scale.centre_and_spread(density)
    landmarks = scale.unbounded(density.landmarks)
    cuts = np.r_[edges, landmarks[np.abs(landmarks) < 1e12]]
    found = None
    for _ in range(4):  # a firm prior hides how wide the likelihood is
        cuts = np.r_[cuts, _panel_edges(effect, median, spread)]
        places, widths = gauss_between(np.union1d(cuts, _jumps(effect, outcomes_at, cuts)), _ORDER)
        try:
            heights = scale.log_density(density, places)
        except InferenceError:
            return None
        heights = heights - source.prior.log_density(places)
        if not (kept := np.isfinite(heights)).any():
            return None
        # A Gauss node lies a little off the middle of the stretch that its weight stands for.
        panels = widths.reshape(-1, _ORDER)
        offsets = panels.cumsum(1) - panels / 2 - panels.sum(1, keepdims=True) / 2
        midpoints = (places.reshape(-1, _ORDER).mean(1, keepdims=True) + offsets).ravel()
        found = EffectLikelihood(
            effect,
            places[kept],
            (heights + np.log(widths))[kept],
            Binned(outcomes_at(places[kept]), np.zeros(kept.sum())),
            is_proper=bool(heights[kept][[0, -1]].max() < heights[kept].max() - 5),
            spread=found.spread if found else spread,
            midpoints=midpoints[kept],
        )
        flat_median, flat_spread = found.flat_posterior
        if flat_spread < 2 * spread and abs(flat_median - median) < 3 * spread:
            break
        median, spread = flat_median, flat_spread
    # A likelihood that has not fallen where a firm prior's table ends may yet fall further out.
    highest = abs(places[kept][[0, -1]][heights[kept][[0, -1]].argmax()])
    is_cut_short = not kept.all() and (scale.range == REAL or highest < _FARTHEST / 2)
    return None if is_cut_short and found and not found.is_proper else found


def _panel_edges(effect: Effect, median: float, spread: float) -> Array:
    """Return edges that are close around the posterior and the centre of doubt, and then double."""
    gap = abs(median - effect.centre)
    doublings = np.log2(gap / spread + 1)
    near = spread * 2.0 ** np.arange(-6 - doublings, 8 + doublings)
    bulk = spread * np.r_[np.arange(0.5, 3, 0.5), 3, 4, 5, 6.5, 8, 12, 20]
    edges = np.r_[
        effect.centre + np.r_[-near, near],
        median + np.r_[-bulk, bulk],
        np.linspace(effect.centre, median, int(np.clip(gap / spread, 2, 30))),
    ]
    farthest = np.inf if effect.scale.range == REAL else max(_FARTHEST, abs(median) + 10 * spread)
    return edges.clip(-farthest, farthest)


def _outcome_function(model: Model, effect: Effect) -> Callable[[Array], Array] | None:
    """Return the claim's outcome as a function of the effect; None if more than that decides it."""
    if not (claim := effect.claim):
        return np.zeros_like
    of_effect = Monotone.of(model, effect.quantity, through_logs=True)
    intercept, slope = effect.line(model)
    if not (function := of_effect.other_function(model, claim.event.quantity)):
        return None

    def outcomes(places: Array) -> Array:
        values = function((places - intercept) / slope)
        if not claim.is_probability:
            return np.nan_to_num(values)
        is_bounded = not claim.event.comparisons  # a value that rounds to a bound lies within it
        values = (
            inside(values, model.variable(claim.event.quantity).range) if is_bounded else values
        )
        return claim.event.range.contains(values).astype(float)

    return outcomes


def _jumps(effect: Effect, outcomes: Callable[[Array], Array], cuts: Array) -> Array:
    """Return each place at which the claim's event begins or ends."""
    if not (effect.claim and effect.claim.is_probability):
        return np.empty(0)
    beside = effect.threshold + np.array([-1e-9, 1e-9]) * (abs(effect.threshold) or 1e-100)
    grid = np.unique(np.r_[cuts, beside[np.isfinite(beside)]])
    changes = np.flatnonzero(np.diff(seen := outcomes(grid)))
    return first_true(lambda z: outcomes(z) != seen[changes], grid[changes], grid[changes + 1])


# From draws.


@quietly
def _from_draws(effect: Effect, sources: Sequence[_Source]) -> EffectLikelihood:
    """Pool the draws of the weakest prior with those of each other fit that overlaps them."""
    pool, outcomes = Pool[Array](np.empty(0), []), []
    for fit, prior, _ in sources:
        evidence = Evidence(0.0, 0.0)
        if pool.members:
            if fit.method == "reweighted":  # it has no new draws
                continue
            weights = pool.weigh(prior.log_density)
            if not weights.ess[0] > _FEWEST_DRAWS:
                continue
            evidence = Evidence(weights.log_evidence[0], 1.0)  # a guess, which the pool improves
        chains = effect.scale.unbounded(_chains(fit, effect))
        bins, middles = into_bins(chains.ravel(), FINE_BINS)
        # A normal prior's weights turn on the draws' squares, which NUTS mixes more slowly.
        squares = normal_scores(chains) ** 2
        ess = min(effective_size(chains, "bulk"), effective_size(squares), chains.size)
        pool = Pool(
            np.r_[pool.points, chains.ravel()[middles]],
            [*pool.members, Member(prior.log_density, bins, ess, evidence)],
        )
        feature = effect.claim.feature(fit.seedless) if effect.claim else np.zeros(chains.shape)
        outcomes.append(feature.ravel())
    weakest = sources[0]
    ends = np.quantile(effect.scale.unbounded(_chains(weakest.fit, effect)), SD_LEVELS)
    return EffectLikelihood(
        effect,
        pool.points,
        pool.log_base,
        pool.binned(outcomes),
        is_proper=weakest.prior_variation < _WEAK,
        spread=float(np.ptp(ends)) / 2,
        pool=pool,
    )
