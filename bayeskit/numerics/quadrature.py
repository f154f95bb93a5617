"""One density on its range, tabulated with relative accuracy far into the tails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from bayeskit.errors import InferenceError
from bayeskit.numerics.adaptive import Precision, tabulate
from bayeskit.numerics.arrays import (
    Array,
    Floats,
    Indices,
    Interval,
    inside,
    quietly,
)
from bayeskit.numerics.point import Point, constrain, unconstrain, unconstrained
from bayeskit.numerics.rows import TO_SERIES, Rows, gauss

# As deep as a probability can be before it underflows.
FULL = Precision(depth=750, steepest=8, tolerance=1e-8, loosest=1e-6, budget=30_000)
COARSE = FULL._replace(budget=600)  # for a density that is costly and a little rough
_ONLY = np.zeros((), np.intp)  # the index of the one row

type _Function = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Panels:
    """A density cut into panels on the unconstrained scale, its log a polynomial on each."""

    support: Interval
    rows: Rows  # just one

    @staticmethod
    @quietly
    def of(
        log_density: Callable[[Point], Floats],
        support: Interval,
        near: Array,
        precision: Precision = FULL,
    ) -> Panels:
        """Tabulate a density; ``near`` holds values in the basin of each possible mode."""

        def curve(_: Indices, z: Array) -> Array:
            point, log_jacobian = constrain(z, *support)
            return np.asarray(log_density(point) + log_jacobian)

        panels = Panels(support, tabulate(curve, unconstrain(near, *support)[None], precision))
        if not np.isfinite(panels.log_total):
            raise InferenceError("The density is zero, or overflows, wherever it was evaluated.")
        return panels

    @cached_property
    def edges(self) -> Array:
        return np.append(self.rows.left, self.rows.right[-1])

    @property
    def masses(self) -> Array:
        return self.rows.masses

    @property
    def log_total(self) -> float:
        """The log integral of the density as it was given."""
        return float(self.rows.log_totals[0])

    def place(self, z: Array) -> Array:
        return np.clip(constrain(z, *self.support)[0].x, *self.support)

    @quietly
    def _locate(self, x: ArrayLike | Point) -> Array:
        """The inverse of `place`. A rate given as a point keeps its digits near 0 and 1."""
        if isinstance(x, Point):
            return np.clip(unconstrained(x, *self.support), *self.edges[[0, -1]])
        return np.clip(unconstrain(np.asarray(x, float), *self.support), *self.edges[[0, -1]])

    @cached_property
    def outline(self) -> Point:
        """The panels' edges, as far out as there is mass to speak of, and the bounds."""
        edges = np.r_[-1e299, self.trimmed(1e-14).edges, 1e299]
        return constrain(edges, *self.support)[0]

    def _log_density(self, z: Array) -> Array:
        """At rows of points, each row within one panel."""
        return self.rows.within(self.rows.panel(_ONLY, z[..., z.shape[-1] // 2])[..., None], z)

    @quietly
    def log_density(self, at: Point) -> Array:
        """Read off the panels, which is cheap. Beyond them it is -inf."""
        z = unconstrained(at, *self.support)
        held = np.clip(z, *self.edges[[0, -1]])
        return self.rows.log_density(_ONLY, z) - constrain(held, *self.support)[1]

    def tail(self, x: Array | Point, upper: bool) -> Array:
        return self.rows.tail(_ONLY, self._locate(x), upper)

    def tail_quantile(self, q: Array, upper: bool) -> Array:
        return self.place(self.rows.quantile(_ONLY, q, upper))

    @quietly
    def log_nodes(self, breaks: ArrayLike | Point = ()) -> tuple[Point, Array]:
        """Points and log weights that integrate a function which is smooth between ``breaks``.

        Each row of ``breaks`` gets its own row of points.
        """
        extra = self._locate(breaks)
        own = np.broadcast_to(self.edges, (*extra.shape[:-1], len(self.edges)))
        edges = np.sort(np.concatenate([own, np.nan_to_num(extra, nan=self.edges[0])], -1), -1)
        z, weights = gauss(edges[..., :-1], edges[..., 1:])
        flat = (*z.shape[:-2], -1)
        log_weights = np.log(weights) + self._log_density(z)
        return constrain(z.reshape(flat), *self.support)[0], log_weights.reshape(flat)

    def trimmed(self, tail: float) -> Panels:
        """Without the panels that hold only the last ``tail`` of the mass at either end."""
        return Panels(self.support, self.rows.trimmed(tail))

    def expect(self, function: _Function) -> float:
        """The mean of a function; NaN if it outgrows the density, in a tail or at a pole."""
        for tail in (1e-40, 1e-300):
            edges = self.trimmed(tail).edges
            total, size = self._integral(function, edges)
            rim = tail * np.abs(function(inside(self.place(edges[[0, -1]]), self.support))).max()
            if not rim >= 1e-10 * size:
                break
        return total if np.isfinite(total) and not rim > 1e-4 * size else np.nan

    def _integral(self, function: _Function, edges: Array) -> tuple[float, float]:
        """Of the function and, roughly, of its size. Kinks and jumps are found by halving."""
        left, right = edges[:-1], edges[1:]
        total = size = 0.0
        for rounds_left in range(40, -1, -1):
            z, weights = gauss(left, right)
            # The ends are looked at too: a jump can hide between an end and its nearest node.
            values = function(inside(self.place(np.c_[z, left, right]), self.support))
            weights = weights * np.exp(self._log_density(z))
            terms = values[:, :-2] * weights
            size = size or np.abs(terms).sum()
            ends = legendre.legval([-1, 1], (values[:, :-2] @ TO_SERIES).T)
            rough = np.abs(ends - values[:, -2:]).sum(1) * weights.sum(1) > 1e-11 * size
            if rounds_left == 0 and np.abs(terms[rough]).sum() > 1e-3 * size:
                return np.nan, size
            rough &= rounds_left > 0 and len(left) < FULL.budget / 10
            total += terms[~rough].sum()
            if not rough.any():
                break
            left, right = _halve(left[rough], right[rough])
        return float(total), size


def _halve(left: Array, right: Array) -> tuple[Array, Array]:
    middle = (left + right) / 2
    return np.concatenate([left, middle]), np.concatenate([middle, right])
