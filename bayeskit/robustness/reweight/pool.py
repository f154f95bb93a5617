"""The draws of several anchors, reweighted to other priors.

Models that share a likelihood differ only in their priors. So a draw's weight under a new prior
is that prior's density, over the sum of each anchor's ess * prior density / evidence.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from bayeskit.claims.events import Event
from bayeskit.inference.quantities import locate
from bayeskit.model import Model
from bayeskit.model.likelihood import Points
from bayeskit.model.protocols import Tractable
from bayeskit.numerics import Array, inside, log_sum_exp, quietly
from bayeskit.robustness.reweight.anchors import BINS, Anchor, cuts, joint_evidence
from bayeskit.robustness.reweight.joint_stack import Choice, JointStack
from bayeskit.robustness.reweight.pareto import pareto_k
from bayeskit.robustness.reweight.prior_stack import joined

LEVELS = {"median": 0.5, "lower": 0.025, "upper": 0.975}
_CHUNK = 2**19  # numbers in one matrix of weights
_MOST_HINTS = 16
_RULED_OUT = np.log(1e-6)  # the likelihood over the evidence, at which a place holds no mass

type Columns = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Pool:
    model: Model  # any one of those that the anchors were fitted to
    names: Sequence[str]  # of the parameters whose priors differ
    anchors: Sequence[Anchor]

    def _stack(self, priors: Sequence[Choice]) -> JointStack:
        return JointStack.of(self.model, self.names, priors)

    @cached_property
    def _priors(self) -> JointStack:
        return self._stack([anchor.priors for anchor in self.anchors])

    @cached_property
    def _evidence(self) -> tuple[Array, Array]:
        return joint_evidence(self.anchors, self._priors)

    @cached_property
    def _points(self) -> Points:
        return joined([anchor.points for anchor in self.anchors])

    @cached_property
    def _counts(self) -> Array:
        return np.concatenate([anchor.counts for anchor in self.anchors])

    @cached_property
    def _blocks(self) -> list[slice]:
        """Each anchor's bins."""
        ends = np.cumsum([0, *(len(anchor.counts) for anchor in self.anchors)])
        return list(map(slice, ends[:-1], ends[1:]))

    def _log_coverage(self, points: Points) -> Array:
        """How densely the independent draws lie at these points, but for the likelihood."""
        offsets = np.log([anchor.ess for anchor in self.anchors]) - self._evidence[0]
        step, parts = max(_CHUNK // len(offsets), 1), []
        for start in range(0, len(points[self.names[0]].x), step):
            take = itemgetter(slice(start, start + step))
            part = {name: point.map(take) for name, point in points.items()}
            parts.append(log_sum_exp(self._priors.log_density(part) + offsets[:, None], axis=0))
        return np.concatenate(parts)

    @cached_property
    def _log_base(self) -> Array:
        """The log weight of one draw from each bin, before the new prior."""
        worth = [np.full(len(anchor.counts), anchor.efficiency) for anchor in self.anchors]
        return np.log(np.concatenate(worth)) - self._log_coverage(self._points)

    @quietly
    def reweight(
        self, priors: Sequence[Choice], target: str | None, event: Event | None, places: bool
    ) -> Columns:
        """Estimates under each prior, with their errors. ``places`` adds the target's quantiles."""
        features = {}
        if target:
            features["mean"] = [anchor.draws[target] for anchor in self.anchors]
        if event:
            features["value"] = self._hits(event)
        sums = {key: list(map(_Sums.of, self.anchors, each)) for key, each in features.items()}
        histogram = _Histogram.of(self.anchors, target) if places and target else None
        step, parts = max(_CHUNK // len(self._counts), 1), []
        for start in range(0, len(priors), step):
            stack = self._stack(priors[start : start + step])
            weights, log_evidence = self._weights(stack)
            part = self._estimates(weights, sums, target) | self._blind_spots(stack, log_evidence)
            part |= histogram.quantiles(weights) if histogram else {}
            parts.append(part | {"log_evidence": log_evidence})
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def _hits(self, event: Event) -> list[Array]:
        ends = self.model.variable(locate(self.model, event.quantity)[0]).range
        each = [anchor.draws[event.quantity] for anchor in self.anchors]
        if not event.may_tie(self.model):
            # Draws that have rounded onto an end of their range still lie inside it.
            each = [np.where(np.isin(draws, ends), inside(draws, ends), draws) for draws in each]
        return [event.range.contains(draws).astype(float) for draws in each]

    def _weights(self, stack: JointStack) -> tuple[Array, Array]:
        """Of one draw from each bin, adding up to 1 over the draws; and the log evidence."""
        weights = stack.log_density(self._points) + self._log_base
        top = weights.max(1)
        weights -= top[:, None]
        # Weights that would be subnormal are slow to work with, and count for nothing.
        weights = np.exp(np.maximum(weights, -200, out=weights), out=weights)
        total = weights @ self._counts
        weights /= total[:, None]
        return weights, top + np.log(total)

    def _estimates(
        self, weights: Array, sums: dict[str, list[_Sums]], target: str | None
    ) -> Columns:
        squares = np.square(weights)
        efficiency = np.array([anchor.efficiency for anchor in self.anchors])
        sizes = np.array([len(anchor.labels) for anchor in self.anchors])

        def by_anchor(matrix: Array, each: list[Array]) -> Any:
            parts = [matrix[:, block] @ own for block, own in zip(self._blocks, each, strict=True)]
            return np.moveaxis(np.array(parts), 0, -1).swapaxes(0, -2)

        def error(totals: Array, scatter: Array) -> Array:
            """Draws vary within each anchor, and each anchor's evidence has an error too."""
            within = ((scatter - totals**2 / sizes) / efficiency).sum(1)
            return np.sqrt(np.maximum(within, 0) + np.vecdot(totals @ self._evidence[1], totals))

        counts = [anchor.counts for anchor in self.anchors]
        shares, scatter = by_anchor(weights, counts), by_anchor(squares, counts)
        found = {
            "ess": 1 / (scatter / efficiency).sum(1),
            "pareto_k": pareto_k(weights, self._counts),
            "log_evidence_error": error(shares, scatter),
        }
        if target:
            found["reach"] = shares @ [anchor.reaches[target] for anchor in self.anchors]
        for key, each in sums.items():
            centres, powers = np.array([own.centre for own in each]), [own.powers for own in each]
            (first, second), (first2, second2) = (by_anchor(m, powers) for m in (weights, squares))
            origin = centres[np.nan_to_num(shares).argmax(1)]
            mean = origin + (first + shares * (centres - origin[:, None])).sum(1)
            gap = centres - mean[:, None]
            variance = (second + gap * (2 * first + gap * shares)).sum(1)
            found[key], found[f"{key}_sd"] = mean, np.sqrt(np.maximum(variance, 0))
            found[f"{key}_error"] = error(
                first + gap * shares, second2 + gap * (2 * first2 + gap * scatter)
            )
        return found

    @cached_property
    def _hints(self) -> dict[str, Array]:
        found, most = {}, _MOST_HINTS // len(self.names) ** 2 or 1
        for name in self.names:
            hints = np.sort(self.model.hints(name))
            if len(hints) > most:
                hints = hints[np.linspace(0, len(hints) - 1, most).astype(int)]
            found[name] = hints if len(hints) else self._points[name].x.ravel()[:1]
        return found

    def _blind_spots(self, stack: JointStack, log_evidence: Array) -> Columns:
        """What no diagnostic of the weights can see, because no draw went there.

        ``unreached`` is the length of support that every anchor excludes. ``exposure`` is the
        largest weight that one independent draw would have at a place where a mode could be.
        A mode that no anchor visited can hold no more than a few times that.
        """
        rows, probes, heights = stack.probes(self._hints)
        weights = heights - log_evidence[rows] - self._log_coverage(probes)
        if (
            self.model.size == len(self.names) == 1
            and not self.model.beliefs
            and isinstance(self.model.likelihood, Tractable)
        ):
            doubtful = np.flatnonzero(weights > np.log(1e-4))
            at = {name: point.map(itemgetter(doubtful)) for name, point in probes.items()}
            fit = self.model.log_likelihood(at) - log_evidence[rows[doubtful]]
            weights[doubtful[fit < _RULED_OUT]] = -np.inf
        exposure = np.full(len(stack), -np.inf)
        np.fmax.at(exposure, rows, weights)
        return {"unreached": stack.unreached(self._priors), "log_exposure": exposure}


@dataclass(frozen=True)
class _Sums:
    """In each bin, the sums of a value's offsets from its centre, and of their squares."""

    centre: float
    powers: Array

    @staticmethod
    def of(anchor: Anchor, values: Array) -> _Sums:
        centre = float(values[0])
        offsets = np.clip(values - centre, -1e150, 1e150)
        return _Sums(centre, np.c_[anchor.totals(offsets), anchor.totals(offsets**2)])


@dataclass(frozen=True)
class _Histogram:
    edges: Array
    cells: Any  # sparse: how many draws of each bin lie between each pair of edges

    @staticmethod
    def of(anchors: Sequence[Anchor], target: str) -> _Histogram:
        from scipy import sparse

        draws = [anchor.draws[target] for anchor in anchors]
        marks = [np.r_[own, own[-1]][cuts(own, BINS)] for own in map(np.sort, draws)]
        edges = np.sort(np.concatenate(marks))
        blocks = []
        for anchor, own in zip(anchors, draws, strict=True):
            cells = np.clip(np.searchsorted(edges, own, "right"), 1, len(edges) - 1) - 1
            shape = len(anchor.counts), len(edges) - 1
            blocks.append(sparse.csr_array((np.ones(len(own)), (anchor.labels, cells)), shape))
        return _Histogram(edges, sparse.vstack(blocks))

    def quantiles(self, weights: Array) -> Columns:
        masses = np.ascontiguousarray(weights @ self.cells)
        below, rows, found = masses.cumsum(1), np.arange(len(masses)), {}
        for name, level in LEVELS.items():
            cell = (below >= level).argmax(1)
            beyond = (below[rows, cell] - level) / masses[rows, cell]
            found[name] = self.edges[cell + 1] - beyond * np.diff(self.edges)[cell]
        return found
