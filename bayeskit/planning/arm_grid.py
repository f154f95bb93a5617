"""One set of quadrature nodes that serves an arm's posterior at every outcome in a window."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from bayeskit.errors import InputError
from bayeskit.factories.parts.two_arms import Arm
from bayeskit.model import Model
from bayeskit.model.experiment import Experiment
from bayeskit.numerics import Array, Interval, Mask, inside, log_sum_exp
from bayeskit.numerics.point import Point, constrain, unconstrain
from bayeskit.numerics.rows import ORDER, gauss_between
from bayeskit.priors import Prior

_REFERENCE_FRACTIONS = (
    1 - np.cos(np.linspace(0, np.pi, 41))
) / 2  # densest at the ends, as counts need
# Chebyshev points that reach a panel's ends, where a peak could otherwise hide.
_PROBES = -np.cos(np.linspace(0, np.pi, ORDER)) * (1 - 1e-9)
_LAST_TERMS = np.linalg.inv(chebyshev.chebvander(_PROBES, ORDER - 1))[-2:]
_OUTER_DISTANCES = 4.0 ** np.arange(1, 16)
_TOLERANCE = 1e-7  # of a series' last terms, which leaves integrals good to about 1e-11
_ROUGH = 1e-5
_DEPTH, _DEPTH_WITH_BELIEFS = 32.0, 100.0  # nats below a posterior's peak
_ROUNDS = 80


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
                Model(
                    likelihood.with_statistic(outcome), {"theta": prior}
                ).require_proper_posterior()
            except InputError as error:
                raise InputError(
                    f"An outcome of {outcome:g} would have no answer. {error}"
                ) from None
        edges = _first_edges(experiment, prior, window)
        grid = ArmGrid(likelihood, experiment, prior, window, edges)
        for _ in range(_ROUNDS):
            rough, needed = grid._inspect(has_beliefs)
            first, last = np.flatnonzero(needed)[[0, -1]]
            middles = (grid.edges[:-1] + grid.edges[1:])[rough] / 2
            if not rough.any():
                return replace(grid, edges=grid.edges[first : last + 2])
            grid = replace(grid, edges=np.union1d(grid.edges, middles))
        return grid

    @cached_property
    def reference_outcomes(self) -> Array:
        """Outcomes across the window, close enough together that their posteriors overlap."""
        outcomes = self.window[0] + np.ptp(self.window) * _REFERENCE_FRACTIONS
        return np.unique(outcomes.round() if self.experiment.whole else outcomes)

    def _inspect(self, has_beliefs: bool) -> tuple[Mask, Mask]:
        """Return masks of the panels that need halving, and of those with non-negligible mass."""
        halves = np.diff(self.edges) / 2
        # The axes are probe, outcome and panel, since NumPy is slow to reduce a short last axis.
        z = self.edges[:-1] + halves * (1 + _PROBES[:, None, None])
        at, log_jacobian = constrain(z, *self.prior.support)
        log_likelihoods = self._log_likelihoods(self.reference_outcomes[:, None], at) + log_jacobian
        rough, needed = np.zeros((2, len(halves)), bool)
        # Check each prior component separately, or one's peak could hide under another's slope.
        for _, piece, _ in self.prior.pieces:
            logs = np.fmax(log_likelihoods + _log_density(piece, at), -1e300)
            tops = logs.max(0)
            heights = np.exp(np.maximum(logs - tops, -200))  # underflow is slow
            errors = np.abs(np.tensordot(_LAST_TERMS, heights, 1)).sum(0)
            depths = -(tops + np.log(halves))
            depths -= depths.min(1, keepdims=True)
            held = depths < (_DEPTH_WITH_BELIEFS if has_beliefs else _DEPTH)
            allowed = np.minimum(_TOLERANCE * np.exp(depths), _ROUGH if has_beliefs else np.inf)
            noise = (errors < _ROUGH) & (tops - logs.min(0) < 0.5)
            rough |= (held & (errors > allowed) & ~noise).any(0)
            needed |= held.any(0)
        return rough & (halves > 1e4 * np.spacing(np.abs(z).max((0, 1)))), needed

    def _log_likelihoods(self, outcomes: Array, at: Point) -> Array:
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

    def steps(self, count: int) -> Array:
        """Return the edges that result from cutting each panel into ``count`` equal parts."""
        return np.unique(np.linspace(self.edges[:-1], self.edges[1:], count + 1))

    def at(self, z: Array) -> Point:
        return constrain(z, *self.prior.support)[0]

    @cached_property
    def nodes(self) -> Array:
        return gauss_between(self.edges)[0]

    @cached_property
    def _prior_terms(self) -> tuple[Point, Array]:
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


def _log_density(prior: Prior, at: Point) -> Array:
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
