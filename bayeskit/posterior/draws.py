"""A distribution known by draws from it.

Its density is estimated from the gaps between the draws. Working on ranks rather than values makes
that hold for heavy tails and at bounds, where a kernel density estimate fails. The draws are first
cut into hills at valleys too deep to be noise. Within a hill, the log density is nearly straight in
the logit of the rank at both ends, so that is the scale on which it is smoothed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from bayeskit.numerics import REAL, Array, Floats, Interval, inside, quietly
from bayeskit.posterior.ranges import Range

# A probability's error is never below the weight of this many effective draws. Three such
# errors make 6 / ESS, and an event that likely goes unseen only once in 400 runs.
LEAST_ERROR = 2.0


def share_error(share: float, ess: float) -> float:
    """Return the standard error of a share of the draws, which is positive even for 0 or 1.

    It is a quarter of the half-width of Wilson's interval at four standard errors.
    """
    return float(np.hypot(np.sqrt(share * (1 - share) / ess), LEAST_ERROR / ess))


def effective_size(chains: Array, method: str = "mean") -> float:
    from arviz_stats.base import array_stats

    spread = np.ptp(chains)
    if chains.shape[1] < 8 or spread == 0:
        return float(chains.size)
    # ArviZ takes draws that span under 1e-15 for constant.
    return float(array_stats.ess((chains - chains.flat[0]) / spread, method=method))


@dataclass(frozen=True, eq=False)
class Draws:
    chains: Array  # (chain, draw)
    support: Interval = REAL
    moments: float = np.inf
    whole: bool = False  # the values are whole numbers
    atoms: bool = False  # single values, such as an end of the support, may have mass
    most_ess: float = np.inf  # if pooled from several fits, the cap set by their weights' error

    @cached_property
    def ess(self) -> float:
        ess = effective_size(self.chains) if self.moments > 2 else self._bulk_ess
        return min(ess, self.most_ess)

    @cached_property
    def _bulk_ess(self) -> float:
        return effective_size(self.chains, "bulk")

    @cached_property
    def _ordered(self) -> Array:
        return np.sort(self.chains, axis=None)

    def mean(self) -> float:
        return float(self.chains.mean())

    @quietly
    def sd(self) -> float:
        return float(self.chains.std(ddof=1))

    def quantile(self, q: Floats) -> Array:
        x = np.quantile(self._ordered, q, method="inverted_cdf" if self.whole else "linear")
        return np.asarray(x)

    def _hits(self, within: Range) -> Array:
        # Draws that have rounded onto an end of the support still lie inside it.
        values = self.chains if self.whole or self.atoms else inside(self.chains, self.support)
        return within.contains(values).astype(float)

    def mass(self, within: Range) -> float:
        return float(self._hits(within).mean())

    def mass_error(self, within: Range) -> float:
        """Return the Monte Carlo error of `mass`, which is 0 if the support alone decides it."""
        hits = self._hits(within)
        if np.ptp(hits):
            # Chains that missed a tail's rare long visits show no autocorrelation in it, so its
            # ESS is highest just when its share is most wrong. The bulk's rests on all the draws.
            ess = min(effective_size(hits), self._bulk_ess, self.most_ess)
            return share_error(hits.mean(), ess)
        may_tie = self.whole or self.atoms or within.lower == within.upper
        if not (may_tie or within.splits(self.support)):
            return 0.0
        # An unseen event lies in a tail, which the chains may explore more slowly than the bulk.
        tails = [self.chains < self.quantile(0.05), self.chains > self.quantile(0.95)]
        sizes = [effective_size(tail.astype(float)) for tail in tails]
        return share_error(0, min(self.ess, hits.size, *sizes))

    def expect(self, function: Callable[[Array], Array]) -> float:
        return float(function(self._ordered).mean())

    @cached_property
    def _shape(self) -> tuple[Array, list[slice], Array]:
        """The sorted draws, a slice for each mode's hill, and the log density at each draw."""
        ordered = self._ordered
        if self.whole or not self.atoms:
            ordered = _with_ties_spread(ordered, self.whole, self.support)
        ess = min(self._bulk_ess, len(ordered))
        # Draws handed over in sorted order are not a chain that failed to mix.
        share = max(ess / len(ordered), 0.25)
        hills = _hills(ordered, share * len(ordered))
        heights = np.concatenate([_log_density(ordered[hill], share) for hill in hills])
        return ordered, hills, heights - np.log(len(ordered))

    @quietly
    def pdf(self, x: Array) -> Array:
        ordered, hills, heights = self._shape
        density = np.zeros(np.shape(x))
        if not self.whole:  # draws that run up to a bound carry their density to it
            ordered, heights = np.r_[self._edge(0), ordered[1:-1], self._edge(-1)], heights.copy()
            for end, inward in ((0, heights), (-1, heights[::-1])):
                if ordered[end] in self.support:
                    _hold_level(inward)
        for hill in hills:
            density = density + np.interp(x, ordered[hill], np.exp(heights[hill]), left=0, right=0)
        return np.where(x == np.round(x), density, 0) if self.whole else density

    def _edge(self, index: int) -> float:
        if self.whole:
            return float(self._ordered[index])
        return _snapped(self._ordered[index], self._ordered, self.support)

    def mode(self) -> float:
        return self._edge(int(np.argmax(self._shape[2])))

    @quietly
    def hpd(self, prob: float) -> list[Interval]:
        _, hills, heights = self._shape
        kept = np.zeros(len(heights), bool)
        kept[np.argsort(-heights, kind="stable")[: int(np.ceil(prob * len(heights)))]] = True
        runs: list[list[int]] = []
        for hill in hills:
            if (held := hill.start + np.flatnonzero(kept[hill])).size:
                if runs and self._touch(runs[-1][1], held[0]):
                    runs[-1][1] = held[-1]
                else:
                    runs.append([held[0], held[-1]])
        return [(self._edge(first), self._edge(last)) for first, last in runs]

    def _touch(self, last: int, first: int) -> bool:
        """Whether two hills' runs meet, with no more of a gap than draws leave by chance."""
        ordered, _, heights = self._shape
        draws_per_unit = np.exp(min(heights[[last, first]])) * len(ordered)
        expected = (ordered[first] - ordered[last]) * draws_per_unit
        same = self._ordered[first] - self._ordered[last] <= self.whole
        return bool(same or (first == last + 1 and expected < 15))


def _with_ties_spread(ordered: Array, whole: bool, support: Interval) -> Array:
    """Spread out equal draws, which would look like spikes.

    A whole number fills its unit interval. A tie from resampling fills the range from as many draws
    below it to as many above. One at an end of the support comes from rounding, and stays.
    """
    _, starts, sizes = np.unique(ordered, return_index=True, return_counts=True)
    first, size = np.repeat(starts, sizes), np.repeat(sizes, sizes)
    places = (np.arange(len(ordered)) - first + 0.5) / size
    if whole:
        return ordered + places - 0.5
    low, high = (ordered.take(rank, mode="clip") for rank in (first - size, first + 2 * size - 1))
    is_resampled = (size > 1) & ~np.isin(ordered, support)
    return np.sort(np.where(is_resampled, low + places * (high - low), ordered))


def _hills(ordered: Array, ess: float) -> list[slice]:
    """Cut sorted draws where the density dips well below its level on both sides."""
    size = len(ordered)
    cuts: list[int] = []
    # Narrow windows find small distant clusters; wide ones find shallow valleys.
    for width in sorted({max(int(size**power), 8) for power in (0.4, 0.55, 0.7)}):
        noise = np.sqrt(max(size / ess, 1) / width)
        # The more windows there are, the further apart chance puts the highest and the lowest.
        depth = noise * max(7, 2 + 2 * np.sqrt(2 * np.log(max(size / width, 1))))
        bounds = [0, *sorted(cuts), size]
        for start, stop in itertools.pairwise(bounds):
            cuts += [start + cut for cut in _valleys(ordered[start:stop], width, depth)]
    return [slice(*pair) for pair in itertools.pairwise([0, *sorted(cuts), size])]


def _valleys(ordered: Array, width: int, depth: float) -> list[int]:
    if len(ordered) <= 2 * width + 2:
        return []
    heights = -np.log(_spans(ordered[:-width], ordered[width:]))
    from_left, from_right = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])
    shoulders = np.minimum(from_left, from_right[::-1])
    lowest = int(np.argmax(shoulders - heights))
    if shoulders[lowest] - heights[lowest] < depth:
        return []
    cut = lowest + 1 + int(np.argmax(np.diff(ordered[lowest : lowest + width + 1])))
    right = _valleys(ordered[cut:], width, depth)
    return [*_valleys(ordered[:cut], width, depth), cut, *(cut + inner for inner in right)]


def _spans(low: Array, high: Array) -> Array:
    return np.maximum(high - low, np.spacing(np.abs(low)))


def _log_density(hill: Array, ess_share: float) -> Array:
    """Return the log of the draws per unit at each sorted draw of one hill, made unimodal."""
    size = len(hill)
    if size < 30:
        return np.full(size, np.log(size) - np.log(_spans(hill[:1], hill[-1:])[0]))
    reach = np.log(size / 4)
    marks = np.linspace(-reach, reach, 80)
    edges = np.unique([0, *(expit(marks) * (size - 1) // 4 * 4), size - 1]).astype(int)
    counts = np.diff(edges)
    heights = np.log(counts - 0.5) - np.log(_spans(hill[edges[:-1]], hill[edges[1:]]))
    centres = logit((edges[:-1] + edges[1:] + 1) / 2 / size)
    knots = np.linspace(-np.log(2 * size), np.log(2 * size), 201)
    bandwidth = 3.0 * (size * ess_share) ** -0.15 * np.hypot(1, knots / 3)
    # Local quadratic regression at every knot at once.
    offsets = (centres - knots[:, None]) / bandwidth[:, None]
    design = offsets[..., None] ** np.arange(3)
    weighted = np.swapaxes(design * (counts * np.exp(-(offsets**2) / 2))[..., None], 1, 2)
    gram = weighted @ design + np.diag([0, 0, 20])
    smooth = np.linalg.solve(gram, weighted @ heights[:, None])[:, 0, 0]
    trusted = np.abs(knots) < max(reach - 2.5, 1)  # too few draws lie beyond to place a peak
    top = np.flatnonzero(trusted)[np.argmax(smooth[trusted])]
    rising = np.minimum.accumulate(smooth[top::-1])[::-1]
    smooth = np.concatenate([rising[:-1], np.minimum.accumulate(smooth[top:])])
    # A peak at the edge of the trusted range is one on the bound.
    peak = knots[top] if trusted[top - 1] and trusted[top + 1] else np.sign(knots[top]) * 50
    ranks = logit((np.arange(size) + 0.5) / size)
    return np.interp(ranks, knots, smooth) - 1e-9 * np.abs(ranks - peak)


def _hold_level(heights: Array) -> None:
    """Keep a density that is level near its first draws from sagging over those few, in place."""
    rim = len(heights) // 100
    if heights[rim] > heights[5 * rim] - 0.25:
        heights[:rim] = np.maximum(heights[:rim], heights[rim])


def _snapped(value: float, ordered: Array, support: Interval) -> float:
    """Return the support's bound if ``value`` is the last draw and close to it, else ``value``."""
    inner = min(10, len(ordered) - 1)
    for bound, last, near in (
        (support[0], ordered[0], ordered[inner]),
        (support[1], ordered[-1], ordered[-1 - inner]),
    ):
        if value == last and abs(last - bound) <= 1.5 * abs(near - last):
            return bound
    return float(value)
