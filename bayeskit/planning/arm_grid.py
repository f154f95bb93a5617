"""One set of quadrature nodes that serves an arm's posterior at every outcome in a window."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayeskit.errors import InputError
from bayeskit.factories import Arm
from bayeskit.model import Experiment, Model
from bayeskit.numerics import (
    Array,
    Interval,
    Mask,
    PrecisePoint,
    Refinement,
    constrain,
    gauss_between,
    inside,
    log_sum_exp,
    refine,
    unconstrain,
)
from bayeskit.priors import Prior

# Fractions of a window, densest at the ends, as counts need.
_REFERENCE_SHARES = (1 - np.cos(np.linspace(0, np.pi, 41))) / 2
_REFINEMENT = Refinement(rounds=80, most_cells=np.inf, reach=1 - 1e-9)
_OUTER_DISTANCES = 4.0 ** np.arange(1, 16)
_TOLERANCE = 1e-7  # of a polynomial's misfit, which leaves integrals good to about 1e-11
_ROUGH = 1e-5
_DEPTH, _DEPTH_WITH_BELIEFS = 32.0, 100.0  # nats below a posterior's peak


@dataclass(frozen=True, eq=False)
class ArmGrid:
    """Gauss-Legendre panels for one arm's theta, on the unconstrained scale of its prior."""

    likelihood: Arm
    experiment: Experiment
    prior: Prior
    window: Interval  # the least and the greatest outcome
    edges: Array

    @staticmethod
    def of(
        likelihood: Arm, experiment: Experiment, prior: Prior, window: Interval, has_beliefs: bool
    ) -> ArmGrid:
        """Refine panels until they resolve the posterior at every outcome in the window.

        With ``has_beliefs`` they reach further into the tails, where a belief may move the
        posterior.
        """
        for outcome in window:
            try:
                alone = Model(likelihood.with_statistic(outcome), {"theta": prior})
                alone.require_proper_posterior()
            except InputError as error:
                raise InputError(
                    f"An outcome of {outcome:g} would have no answer. {error}"
                ) from None
        edges = _first_edges(experiment, prior, window)
        grid = ArmGrid(likelihood, experiment, prior, window, edges)
        rough = partial(_is_rough, has_beliefs=has_beliefs)
        left, right, measures, _ = refine(grid._measure, rough, edges[:-1], edges[1:], _REFINEMENT)
        needed = _depths(measures[0], has_beliefs)[1].any(0)
        edges = np.union1d(left, right)
        kept = (left[needed].min() <= edges) & (edges <= right[needed].max())
        return replace(grid, edges=edges[kept])

    @cached_property
    def reference_outcomes(self) -> Array:
        """Outcomes across the window, close enough together that their posteriors overlap."""
        outcomes = self.window[0] + np.ptp(self.window) * _REFERENCE_SHARES
        return np.unique(outcomes.round() if self.experiment.whole else outcomes)

    def _measure(self, z: Array, widths: Array) -> Array:
        """Return each panel's rough log mass and its misfit, in a row for each posterior.

        Each prior component has its own rows, or one's peak could hide under another's slope.
        """
        at, log_jacobian = constrain(z, *self.prior.support)
        outcomes = self.reference_outcomes[:, None, None]
        log_likelihoods = self._log_likelihoods(outcomes, at) + log_jacobian
        logs = np.concatenate(
            [log_likelihoods + _log_density(part, at) for _, part, _ in self.prior.pieces]
        )
        tops = (logs := np.fmax(logs, -1e300)).max(1)
        heights = np.exp(np.maximum(logs - tops[:, None], -200))  # underflow is slow
        errors = _REFINEMENT.misfit(heights)
        noise = (errors < _ROUGH) & (tops - logs.min(1) < 0.5)
        divisible = widths > 2e4 * np.spacing(np.abs(z).max(0))
        return np.array([tops + np.log(widths), np.where(divisible & ~noise, errors, 0)])

    def _log_likelihoods(self, outcomes: Array, at: PrecisePoint) -> Array:
        likelihoods = self.likelihood.with_statistic(outcomes)  # type: ignore[arg-type]
        return likelihoods.log_likelihood({"theta": at}) + 0 * outcomes

    def cut(self, places: Array) -> ArmGrid:
        """Return the grid with edges added at these places, except where it has one already."""
        places = np.unique(places[(self.edges[0] < places) & (places < self.edges[-1])])
        after = np.searchsorted(self.edges, places)
        left, right = self.edges[after - 1], self.edges[after]
        gaps = np.minimum(places - left, right - places)
        apart = np.minimum(gaps, np.diff(places, prepend=-np.inf)) > 1e-11 * (right - left)
        return replace(self, edges=np.union1d(self.edges, places[apart]))

    def divided(self, parts: int) -> ArmGrid:
        """Return the grid with each panel cut into equal parts."""
        return replace(
            self, edges=np.unique(np.linspace(self.edges[:-1], self.edges[1:], parts + 1))
        )

    def at(self, z: Array) -> PrecisePoint:
        """Map unconstrained values onto the prior's support."""
        return constrain(z, *self.prior.support)[0]

    @cached_property
    def nodes(self) -> Array:
        return gauss_between(self.edges)[0]

    @cached_property
    def _prior_terms(self) -> tuple[PrecisePoint, Array]:
        at, log_jacobian = constrain(self.nodes, *self.prior.support)
        log_weights = np.log(gauss_between(self.edges)[1])
        return at, _log_density(self.prior, at) + log_jacobian + log_weights

    def _posteriors(self, outcomes: Array) -> Array:
        at, log_prior = self._prior_terms
        logs = np.fmax(self._log_likelihoods(outcomes[:, None], at) + log_prior, -np.inf)
        logs -= log_sum_exp(logs)[:, None]
        return np.exp(logs, where=logs > -200, out=np.zeros(logs.shape))  # subnormals are slow

    @cached_property
    def _table(self) -> Array:
        return self._posteriors(np.arange(self.window[0], self.window[1] + 1))

    def posteriors(self, outcomes: Array) -> Array:
        """Return, for each outcome, a row of the nodes' posterior weights."""
        if self.experiment.whole:
            return self._table[(outcomes - self.window[0]).astype(np.intp)]
        return self._posteriors(outcomes)


def _depths(log_masses: Array, has_beliefs: bool) -> tuple[Array, Mask]:
    """Return how far each panel's log mass is below its row's greatest, and whether it counts."""
    depths = log_masses.max(1, keepdims=True) - log_masses
    return depths, depths < (_DEPTH_WITH_BELIEFS if has_beliefs else _DEPTH)


def _is_rough(measures: Array, has_beliefs: bool) -> Mask:
    depths, held = _depths(measures[0], has_beliefs)
    allowed = np.minimum(_TOLERANCE * np.exp(depths), _ROUGH if has_beliefs else np.inf)
    return (held & (measures[1] > allowed)).any(0)


def _log_density(prior: Prior, at: PrecisePoint) -> Array:
    lower, upper = prior.support
    return np.where((at.x < lower) | (at.x > upper), -np.inf, prior.log_density(at))


def _first_edges(experiment: Experiment, prior: Prior, window: Interval) -> Array:
    """Return starting edges: at the likelihoods' and the prior's peaks, then ever further out."""
    outlines = experiment.outline(np.array(window)[:, None])
    middle = outlines.shape[1] // 2
    places = [outlines[0, middle - 1], outlines[1, middle + 1]]
    for _, piece, _ in prior.pieces:
        places += [*piece.support, *([piece.median()] if piece.proper else [])]
    interior = [x for x in places if prior.support[0] < x < prior.support[1]]
    z = unconstrain(inside(np.array(interior or places[:2]), prior.support), *prior.support)
    reach = (np.ptp(z) or 1.0) * _OUTER_DISTANCES
    return np.unique(np.r_[z.min() - reach, z, z.max() + reach])
