"""The pooled draws of one or more fits, and their importance weights under any other prior.

The fits share a likelihood, so it cancels. A draw's weight under a new prior is that prior's
density, over the sum of each fit's ESS * prior density / evidence. A fit is a pool of one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import ndtr

from bayeskit.numerics import Array, Floats, Indices, log_sum_exp, quietly
from bayeskit.sampling import Evidence

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_PARETO_K = 0.7  # above it, a reweighted estimate cannot be trusted
BINS, FINE_BINS = 130, 1500  # for smooth priors; for those with spikes or edges
PROBE_LEVELS = np.array([0.5, 0.05, 0.95])  # a prior's quantiles at which to look for unseen mass

_GOOD_ENOUGH = 0.004  # an error in log evidence that adds nothing to the Monte Carlo error
_MOST_NUMBERS = 5_000_000  # fits * bins, in solving for the evidences


@dataclass(frozen=True, eq=False)
class Member[P]:
    """What a pool needs to know of one fit."""

    log_prior: Callable[[P], Floats]  # at some points; factors that all priors share are left out
    bins: Indices  # each draw's bin, from `into_bins`, or else the draw's index
    ess: float
    evidence: Evidence


class Binned(NamedTuple):
    """A quantity's mean and variance within each bin of a pool."""

    means: Array
    variances: Array


class Histogram(NamedTuple):
    """A quantity's draws, counted in cells."""

    edges: Array
    counts: csr_array  # a row for each cell, and a column for each bin of the pool


class Mean(NamedTuple):
    """A quantity's posterior mean, its Monte Carlo error and its sd, under each prior."""

    value: Array
    error: Array
    sd: Array


@dataclass(frozen=True, eq=False)
class Pool[P]:
    """Draws from fits that differ only in their priors.

    ``points`` has one point for each bin, fit after fit, in whatever form the priors take.
    """

    points: P
    members: Sequence[Member[P]]

    @staticmethod
    def of_one[Q](points: Q, draws: int, ess: float) -> Pool[Q]:
        """Return one fit's pool, in which priors and evidences are relative to that fit's."""
        return Pool(points, [Member(lambda _: 0.0, np.arange(draws), ess, Evidence(0.0, 0.0))])

    @quietly
    def weigh(self, log_priors: Callable[[P], Array]) -> Weights[P]:
        """Return the weights under some priors, whose log densities have a row for each prior."""
        logs = np.atleast_2d(log_priors(self.points)) + self.log_base
        top = logs.max(1, keepdims=True)
        logs -= top
        # Weights that would be subnormal are slow to work with, and count for nothing.
        shares = np.exp(np.maximum(logs, -200, out=logs), out=logs)
        total = shares.sum(1, keepdims=True)
        shares /= total
        return Weights(self, shares, (top + np.log(total))[:, 0])

    @cached_property
    @quietly
    def log_base(self) -> Array:
        """Each bin's log weight under a prior whose density is 1."""
        logs = np.log(self.bin_ess) - self.log_mixture(self.points)
        return np.where(np.isfinite(logs), logs, -np.inf)

    def log_mixture(self, points: P) -> Array:
        """Return the log of the weights' denominator, which is a mixture of the fits' priors."""
        terms = (
            np.ravel(member.log_prior(points)) + np.log(member.ess) - log_evidence
            for member, log_evidence in zip(self.members, self.evidence[0], strict=True)
        )
        return reduce(np.logaddexp, terms)

    @cached_property
    def starts(self) -> Indices:
        """The index of each fit's first bin."""
        return np.cumsum([0, *(member.bins.max() + 1 for member in self.members[:-1])])

    @cached_property
    def _bins(self) -> Indices:
        pairs = zip(self.starts, self.members, strict=True)
        return np.concatenate([start + member.bins for start, member in pairs])

    @cached_property
    def counts(self) -> Array:
        """The number of draws in each bin."""
        return np.bincount(self._bins).astype(float)

    @cached_property
    def bin_ess(self) -> Array:
        """The number of independent draws that each bin is worth."""
        return np.concatenate([np.bincount(m.bins) * m.ess / len(m.bins) for m in self.members])

    def binned(self, draws: Sequence[Array]) -> Binned:
        """Summarise each fit's draws of a quantity, bin by bin."""
        values = np.concatenate(draws).clip(-1e150, 1e150)
        means = np.bincount(self._bins, values) / self.counts
        squares = np.bincount(self._bins, (values - means[self._bins]) ** 2)
        return Binned(means, squares / self.counts)

    def histogram(self, draws: Sequence[Array]) -> Histogram:
        """Count each fit's draws of a quantity, in cells that resolve every fit's posterior."""
        from scipy.sparse import csr_array

        marks = [x[_cuts(x, BINS).clip(max=len(x) - 1)] for x in map(np.sort, draws)]
        edges = np.sort(np.concatenate(marks))
        cells = np.searchsorted(edges[1:-1], np.concatenate(draws), "right")
        shape = len(edges) - 1, len(self.counts)
        return Histogram(edges, csr_array((np.ones(len(cells)), (cells, self._bins)), shape))

    @cached_property
    @quietly
    def evidence(self) -> tuple[Array, Array]:
        """The fits' log evidences, and the covariance of their errors.

        Each has an estimate already. Where posteriors overlap, the draws also say how the evidences
        compare (reverse logistic regression, or MBAR), and Newton's method combines the two.
        """
        members = self.members
        separate, errors = np.transpose([member.evidence for member in members])
        if errors.max() <= _GOOD_ENOUGH or len(members) == 1:
            return separate, np.diag(errors**2)
        step = -(-len(members) * len(self.counts) // _MOST_NUMBERS)
        masses = np.minimum(self.bin_ess * step, self.counts)[::step]
        sizes = np.add.reduceat(masses, -(-self.starts // step))
        heights = np.array([np.ravel(m.log_prior(self.points))[::step].copy() for m in members])
        precision, logs = np.maximum(errors, 1e-6) ** -2, separate
        for _ in range(100):
            terms = heights + (np.log(sizes) - logs)[:, None]
            shares = np.nan_to_num(np.exp(terms - log_sum_exp(terms, axis=0)))
            claimed = shares @ masses
            curvature = np.diag(claimed + precision) - (shares * masses) @ shares.T
            move = np.linalg.solve(curvature, claimed - sizes - precision * (logs - separate))
            logs = logs + move / max(np.abs(move).max(), 1)
            if np.abs(move).max() < 1e-4:
                break
        return logs, np.linalg.inv(curvature)


@dataclass(frozen=True, eq=False)
class Weights[P]:
    """A pool's weights under some priors. Every result has a row for each prior."""

    pool: Pool[P]
    shares: Array  # each bin's part of the posterior
    log_evidence: Array

    @cached_property
    def _squares(self) -> Array:
        return np.square(self.shares)

    @cached_property
    def _per_draw(self) -> Array:
        return self.shares / self.pool.counts

    @cached_property
    def ess(self) -> Array:
        """The effective sample size, which counts the sampler and the weights."""
        return 1 / (self._squares @ (1 / self.pool.bin_ess))

    @cached_property
    def pareto_k(self) -> Array:
        return pareto_k(self._per_draw, self.pool.counts)

    @property
    def log_evidence_error(self) -> Array:
        return self._error(self.shares, 1 / self.ess)

    def mean(self, quantity: Binned) -> Mean:
        """Return a quantity's posterior mean, which for an event's indicator is its probability."""
        means, variances = quantity
        value = self.shares @ means
        gaps = means - value[:, None]
        terms, scale = self.shares * gaps, 1 / self.pool.bin_ess
        sd = np.sqrt(np.vecdot(terms, gaps) + self.shares @ variances)
        squares = np.square(terms) @ scale + self._squares @ (variances * scale)
        return Mean(value, self._error(terms, squares), sd)

    def _error(self, terms: Array, squares: Array) -> Array:
        """Return the error of a sum over the bins, given its terms and its draws' mean square.

        Each fit's draws vary about that fit's mean, and each fit's evidence has an error too.
        """
        pool = self.pool
        by_fit = np.add.reduceat(terms, pool.starts, axis=1)
        within = squares - by_fit**2 @ [1 / member.ess for member in pool.members]
        return np.sqrt(np.maximum(within, 0) + np.vecdot(by_fit @ pool.evidence[1], by_fit))

    def quantiles(self, quantity: Histogram, levels: Sequence[float]) -> list[Array]:
        """Return a quantity's quantile at each level."""
        edges, counts = quantity
        masses = counts @ self._per_draw.T
        reached, priors, found = masses.cumsum(0), np.arange(len(self.shares)), []
        for level in levels:
            cell = (reached >= level).argmax(0)
            beyond = (reached[cell, priors] - level) / masses[cell, priors]
            found.append(edges[cell + 1] - beyond * np.diff(edges)[cell])
        return found

    @quietly
    def log_unseen(self, log_priors: Array, log_mixture: Array) -> Array:
        """Return the log of the most posterior mass that could lie at each probe, without a draw.

        No diagnostic of the weights can see a mode that no fit visited. But the fits expected
        about one draw there at most, so the mode holds no more than the weight of one draw. The
        arguments are the priors' log densities at the probes, and `Pool.log_mixture` there.
        """
        return log_priors - log_mixture - self.log_evidence[:, None]


# Bins. If the priors are on one number, they need evaluating at only one draw in each narrow bin.


def into_bins(values: Array, bins: int) -> tuple[Indices, Indices]:
    """Return each value's bin, and the index of each bin's median, rounding up and down in turn."""
    order = np.argsort(values)
    edges = _cuts(values[order], bins)
    labels, numbers = np.empty(len(values), np.intp), np.arange(len(edges) - 1)
    labels[order] = np.repeat(numbers, np.diff(edges))
    return labels, order[(edges[:-1] + edges[1:] - numbers % 2) // 2]


def _cuts(ordered: Array, bins: int) -> Indices:
    """Return bin edges as indices into sorted draws, finest in the tails and at any gap."""
    size, steps = len(ordered), np.sqrt(np.nan_to_num(np.diff(ordered), posinf=1e300))
    by_rank = np.round(size * ndtr(np.linspace(-4, 4, bins // 3))).astype(int)
    # Equal sums of the gaps' square roots make bins that hold fewer draws where they are sparse.
    stride = np.minimum(steps, np.quantile(steps, 0.999)).sum() / (bins - bins // 3) or 1.0
    by_length = np.flatnonzero(np.diff(np.minimum(steps / stride, 1).cumsum() // 1, prepend=0)) + 1
    widest = np.argpartition(steps, -4)[-4:]
    return np.unique(np.r_[0, by_rank, by_length, widest, widest + 1, size])


# Pareto k.

_LEAST_COLUMNS = 64
_FLAT = 4  # weights have no tail if the largest is under so many times the typical one
_GRID = 1 - np.sqrt(24 / (np.arange(24) + 0.5))
_PRIOR_DRAWS, _PRIOR_K = 10, 0.5


@quietly
def pareto_k(weights: Array, counts: Array) -> Array:
    """Return k for each row of weights, where each column stands for ``counts`` draws.

    It is the shape of a generalised Pareto distribution, fitted to the largest 3 * sqrt(n) of n
    weights by the method of Zhang and Stephens (2009), with the weak prior that ArviZ uses. It is
    0 for a flat tail. ArviZ's function takes no counts, which binned draws need.
    """
    excess, held = _tail(weights, counts)
    size = held.sum(1)
    shares = held / size[:, None]
    quartile = np.take_along_axis(excess, (shares.cumsum(1) < 0.75).sum(1)[:, None], 1)
    slopes = 1 / excess[:, :1] + _GRID / (3 * quartile)

    def shape(slope: Array) -> Array:
        return np.vecdot(np.log1p(-slope[:, None] * excess), shares)

    shapes = np.column_stack([shape(slope) for slope in slopes.T])
    fits = size[:, None] * (np.log(-slopes / shapes) - shapes - 1)
    best = shape(np.vecdot(slopes, np.exp(fits - log_sum_exp(fits)[:, None])))
    k = (size * best + _PRIOR_DRAWS * _PRIOR_K) / (size + _PRIOR_DRAWS)
    # The shape ignores scale: it can find a heavy tail among weights that are all but equal.
    largest, typical = weights.max(1), np.square(weights) @ counts / (weights @ counts)
    flat = (quartile[:, 0] <= 1e-12 * largest) | ((largest < _FLAT * typical) & (k > 0.5))
    return np.where(flat | ~np.isfinite(k), 0.0, k)


def _tail(weights: Array, counts: Array) -> tuple[Array, Array]:
    """Return the largest weights' excess over the next, descending, and each one's count."""
    total, width = counts.sum(), len(counts)
    size = int(min(3 * total**0.5, total / 5))
    kept = min(max(_LEAST_COLUMNS, int(size * width / total)) + 1, width)
    columns = np.argpartition(weights, width - kept, axis=1)[:, -kept:]
    order = np.argsort(-np.take_along_axis(weights, columns, 1), axis=1)
    columns = np.take_along_axis(columns, order, 1)
    top, held = np.take_along_axis(weights, columns, 1), counts[columns]
    within = held.cumsum(1) <= size
    within[:, -1] = False
    cutoff = np.take_along_axis(top, within.sum(1)[:, None], 1)
    return (top - cutoff) * within, held * within
