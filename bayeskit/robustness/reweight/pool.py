"""The draws of several anchors, reweighted to other priors.

An anchor is a NUTS fit under one prior, and all share a likelihood. So a draw's weight under a new
prior is that prior's density, over the sum of each anchor's ESS * prior density / evidence.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeskit.claims.events import Event
from bayeskit.model import Model
from bayeskit.model.likelihood import Points
from bayeskit.numerics import Array, log_sum_exp, quietly
from bayeskit.robustness.reweight.anchors import Anchor, Sums, joint_evidence
from bayeskit.robustness.reweight.histogram import Histogram
from bayeskit.robustness.reweight.pareto import pareto_k
from bayeskit.robustness.reweight.stacks import ProductStack, joined

_CHUNK = 2**18  # numbers in one matrix of weights
_MOST_HINTS = 16
_RULED_OUT = np.log(1e-6)  # the likelihood over the evidence, at which a place holds no mass
_DEEPEST = 1e9  # a log density past which too few digits are left to compare two

type Columns = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Pool:
    names: Sequence[str]  # of the parameters whose priors differ
    anchors: Sequence[Anchor]

    @property
    def model(self) -> Model:
        """The first anchor's model, for whatever all the anchors' models share."""
        return self.anchors[0].model

    @cached_property
    def _priors(self) -> ProductStack:
        return ProductStack.of([anchor.model for anchor in self.anchors], self.names)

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
        """The slice of the pooled bins that belongs to each anchor."""
        ends = np.cumsum([0, *(len(anchor.counts) for anchor in self.anchors)])
        return list(map(slice, ends[:-1], ends[1:]))

    def _log_coverage(self, points: Points) -> Array:
        """Return the log of the weights' denominator, the anchors' mixture of priors."""
        offsets = np.log([anchor.ess for anchor in self.anchors]) - self._evidence[0]
        count, step, parts = len(points[self.names[0]].x), max(_CHUNK // len(offsets), 1), []
        for start in range(0, count, step):
            some = np.arange(start, min(start + step, count))
            part = {name: point.at_index(some) for name, point in points.items()}
            parts.append(log_sum_exp(self._priors.log_density(part) + offsets[:, None], axis=0))
        return np.concatenate(parts)

    @cached_property
    def _log_base(self) -> Array:
        """The log weight of one draw from each bin, before the new prior."""
        worth = [np.full(len(anchor.counts), anchor.efficiency) for anchor in self.anchors]
        return np.log(np.concatenate(worth)) - self._log_coverage(self._points)

    @quietly
    def reweight(
        self, models: Sequence[Model], target: str | None, event: Event | None, quantiles: bool
    ) -> Columns:
        """Return estimates and errors under each prior, with the target's quantiles if asked."""
        wanted = {"mean": target, "value": event}
        sums = {
            key: [a.sums(feature) for a in self.anchors]
            for key, feature in wanted.items()
            if feature
        }
        histogram = Histogram.of(self.anchors, target) if quantiles and target else None
        step, parts = max(_CHUNK // len(self._counts), 1), []
        for start in range(0, len(models), step):
            stack = ProductStack.of(models[start : start + step], self.names)
            weights, log_evidence = self._weights(stack)
            part = self._estimates(weights, sums, target)
            part["log_largest_weight"] = self._log_largest_weight(stack, log_evidence)
            part["unreached"] = stack.unreached(self._priors)
            part |= histogram.quantiles(weights) if histogram else {}
            parts.append(part | {"log_evidence": log_evidence})
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def _weights(self, stack: ProductStack) -> tuple[Array, Array]:
        """Return the normalised weight of one draw from each bin, and the log evidence."""
        weights = stack.log_density(self._points) + self._log_base
        top = weights.max(1)
        weights -= top[:, None]
        # Weights that would be subnormal are slow to work with, and count for nothing.
        weights = np.exp(np.maximum(weights, -200, out=weights), out=weights)
        total = weights @ self._counts
        weights /= total[:, None]
        return weights, top + np.log(total)

    def _estimates(
        self, weights: Array, sums: dict[str, list[Sums]], target: str | None
    ) -> Columns:
        squares = np.square(weights)
        efficiency = np.array([anchor.efficiency for anchor in self.anchors])
        sizes = np.array([len(anchor.labels) for anchor in self.anchors])

        def by_anchor(matrix: Array, each: list[Array]) -> Any:
            """Sum over each anchor's bins. The result's last two axes are (prior, anchor)."""
            parts = [
                matrix[:, block] @ values for block, values in zip(self._blocks, each, strict=True)
            ]
            return np.moveaxis(np.array(parts), 0, -1).swapaxes(0, -2)

        def error(totals: Array, squared: Array) -> Array:
            """Return a weighted sum's error, from each anchor's sum of terms and of squares.

            Draws vary within each anchor, and each anchor's evidence has an error too.
            """
            within = ((squared - totals**2 / sizes) / efficiency).sum(1)
            return np.sqrt(np.maximum(within, 0) + np.vecdot(totals @ self._evidence[1], totals))

        counts = [anchor.counts for anchor in self.anchors]
        shares, squared = by_anchor(weights, counts), by_anchor(squares, counts)
        found = {
            "ess": 1 / (squared / efficiency).sum(1),
            "pareto_k": pareto_k(weights, self._counts),
            "log_evidence_error": error(shares, squared),
        }
        if target:
            found["reach"] = shares @ [anchor.reaches[target] for anchor in self.anchors]
        for key, each in sums.items():
            centres, powers = np.array([s.centre for s in each]), [s.powers for s in each]
            (first, second), (first2, second2) = (by_anchor(m, powers) for m in (weights, squares))
            origin = centres[np.nan_to_num(shares).argmax(1)]
            mean = origin + (first + shares * (centres - origin[:, None])).sum(1)
            gap = centres - mean[:, None]
            variance = (second + gap * (2 * first + gap * shares)).sum(1)
            found[key], found[f"{key}_sd"] = mean, np.sqrt(np.maximum(variance, 0))
            found[f"{key}_error"] = error(
                first + gap * shares, second2 + gap * (2 * first2 + gap * squared)
            )
        return found

    @cached_property
    def _hints(self) -> dict[str, Array]:
        found, most = {}, _MOST_HINTS // len(self.names) ** 2 or 1
        for name in self.names:
            hints = np.sort(self.model.hints(name))
            if len(hints) > most:
                hints = hints[np.linspace(0, len(hints) - 1, most).astype(int)]
            # Every prior needs a probe, though an improper one has no quantiles.
            found[name] = hints if len(hints) else self._points[name].x.ravel()[:1]
        return found

    def _log_largest_weight(self, stack: ProductStack, log_evidence: Array) -> Array:
        """Return the largest log weight that one draw would get anywhere that a mode could be.

        No diagnostic of the weights can see a mode that no anchor visited. But such a
        mode can hold no more than a few times this weight.
        """
        rows, probes, heights = stack.probes(self._hints)
        weights = heights - log_evidence[rows] - self._log_coverage(probes)
        if self._one_unknown:
            doubtful = np.flatnonzero(weights > np.log(1e-4))
            at = {name: point.at_index(doubtful) for name, point in probes.items()}
            fit = self.model.log_likelihood(at) - log_evidence[rows[doubtful]]
            weights[doubtful[fit < _RULED_OUT]] = -np.inf
        largest = np.full(stack.rows, -np.inf)
        if not self._every_peak_is_probed:
            far = stack.log_density(self._far_points)
            far = np.where(np.abs(far) < _DEEPEST, far - self._far_coverage, -np.inf)
            largest = np.fmax.reduce(far, axis=1) - log_evidence
        np.fmax.at(largest, rows, weights)
        return largest

    @cached_property
    def _one_unknown(self) -> bool:
        """Whether the likelihood is a formula in the swept parameter alone."""
        model = self.model
        tractable = bool(model.tractable) and not model.beliefs
        return tractable and model.size == len(self.names) == 1

    @cached_property
    def _every_peak_is_probed(self) -> bool:
        return self._one_unknown and 0 < len(self.model.hints(self.names[0])) <= _MOST_HINTS

    @cached_property
    def _far_points(self) -> Points:
        return joined([anchor.far_points for anchor in self.anchors])

    @cached_property
    def _far_coverage(self) -> Array:
        return self._log_coverage(self._far_points)
