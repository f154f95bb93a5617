"""Many densities on the real line, each cut into panels on which its log is a polynomial."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy.special import ndtri

from bayeskit.numerics.arrays import LOG_SQRT_2PI, Array, Floats, Indices, Mask, quietly

ORDER = 16
_gauss_rule = cache(legendre.leggauss)
NODES, WEIGHTS = _gauss_rule(ORDER)
TO_SERIES = np.linalg.inv(legendre.legvander(NODES, ORDER - 1)).T  # values to Legendre series
_TO_POWERS = np.array(
    [np.r_[legendre.leg2poly(unit), np.zeros(ORDER)][:ORDER] for unit in np.eye(ORDER)]
)


@dataclass(frozen=True, eq=False)
class Rows:
    """Densities cut into panels. Each has a row of panels, in order and without gaps."""

    row: Indices  # of each panel
    left: Array
    right: Array
    values: Array  # the normalised log density at each panel's nodes
    log_totals: Array  # each row's log integral, as it was given
    converged: Mask  # for each row

    @cached_property
    def first(self) -> Indices:
        """Each row's first panel."""
        return row_starts(self.row)

    @cached_property
    def last(self) -> Indices:
        return row_ends(self.first, len(self.row))

    @cached_property
    @quietly
    def nodes(self) -> tuple[Array, Array]:
        """Each panel's Gauss-Legendre nodes and log weights. A row's weights add up to 1."""
        z, weights = gauss(self.left, self.right)
        return z, np.log(weights) + self.values

    def flat_nodes(self, order: int) -> tuple[Indices, Array, Array]:
        """Return the row, place and weight of each node in the Gauss rule of another order."""
        z, weights = gauss(self.left, self.right, order)
        weights = weights * np.exp(self.within(np.arange(len(z))[:, None], z))
        return np.repeat(self.row, order), z.ravel(), weights.ravel()

    def as_rows(self, depth: float) -> Rows:
        """Return these rows, so that a caller need not tell them from `Normals`."""
        return self

    def repeated(self, count: int) -> Rows:
        """Return ``count`` copies of a single row."""
        row = np.repeat(np.arange(count), len(self.row))
        left, right = np.tile(self.left, count), np.tile(self.right, count)
        values = np.tile(self.values, (count, 1))
        return Rows(row, left, right, values, np.zeros(count), np.ones(count, bool))

    @cached_property
    def masses(self) -> Array:
        return np.exp(self.nodes[1]).sum(1)

    @cached_property
    def widths(self) -> Array:
        """For each row, the sd of the normal density that has the same peak height."""
        return np.exp(-np.maximum.reduceat(self.values.max(1), self.first) - LOG_SQRT_2PI)

    @cached_property
    def _powers(self) -> Array:
        return powers(self.values)

    def panel(self, row: Indices, z: Array) -> Indices:
        """Return the index of the panel that holds each ``z``, or of the nearest in its row."""
        # Complex numbers sort by their real part first.
        key = row + 1j * np.clip(z, -1e300, 1e300)
        found = np.searchsorted(self.row + 1j * self.left, key) - 1
        return np.clip(found, self.first[row], self.last[row])

    def within(self, panel: Indices, z: Array) -> Array:
        """Return the log density at ``z``, from the polynomials of these panels."""
        left, right = self.left[panel], self.right[panel]
        local = 2 * (z - left) / (right - left) - 1
        return np.asarray(polynomial.polyval(local, self._powers[:, panel], tensor=False), float)

    @quietly
    def log_density(self, row: Indices, z: Array) -> Array:
        panel = self.panel(row, z)
        held = (self.left[panel] <= z) & (z <= self.right[panel])
        return np.where(held, self.within(panel, z), -np.inf)

    def mass(self, panel: Indices, left: Array, right: Array) -> Array:
        """Return the probability of an interval within each of these panels."""
        z, weights = gauss(left, right)
        return (weights * np.exp(self.within(np.asarray(panel)[..., None], z))).sum(-1)

    @cached_property
    def _beyond(self) -> Array:
        """The mass below each panel in its row, and the mass above it."""
        place = np.arange(len(self.row)) - self.first[self.row] + 1
        table = np.zeros((len(self.first), place.max() + 2))
        table[self.row, place] = self.masses
        below, above = np.cumsum(table, 1), np.cumsum(table[:, ::-1], 1)[:, ::-1]
        return np.array([below[self.row, place - 1], above[self.row, place + 1]])

    def tail(self, row: Indices, z: Array, upper: bool) -> Array:
        panel = self.panel(row, z)
        left, right = self.left[panel], self.right[panel]
        z = np.clip(z, left, right)
        part = self.mass(panel, z, right) if upper else self.mass(panel, left, z)
        return np.clip(self._beyond[int(upper), panel] + part, 0, 1)

    @quietly
    def quantile(self, row: Indices, q: Array, upper: bool = False) -> Array:
        """Return quantiles by Newton's method within their panels, guarded by bisection."""
        sign, beyond = -1 if upper else 1, self._beyond[int(upper)]
        ranks = np.searchsorted(self.row + 1j * sign * beyond, row + 1j * sign * q) - (not upper)
        panel = np.clip(ranks, self.first[row], self.last[row])
        low, high = left, right = self.left[panel], self.right[panel]
        z, wanted = (low + high) / 2, np.maximum(q - beyond[panel], 0)
        for _ in range(50):
            part = self.mass(panel, z, right) if upper else self.mass(panel, left, z)
            short = (part < wanted) != upper
            low, high = np.where(short, z, low), np.where(short, high, z)
            # On a log scale a tail is nearly straight.
            tail = beyond[panel] + part
            guess = z - sign * np.log(tail / q) * tail / np.exp(self.within(panel, z))
            newton = (low <= guess) & (guess <= high)
            z, previous = np.where(newton, guess, (low + high) / 2), z
            if np.all(np.abs(z - previous) <= np.where(newton, 1e-8, 1e-13) * (right - left)):
                break
        return z

    def trimmed(self, tail: float | Array) -> Rows:
        """Drop the panels that hold only the last ``tail`` of a row's mass at either end."""
        kept = (self._beyond + self.masses > tail).all(0)
        row, left, right = self.row[kept], self.left[kept], self.right[kept]
        return Rows(row, left, right, self.values[kept], self.log_totals, self.converged)

    def cut(self, parts: Indices | int) -> Rows:
        """Return the densities with each panel divided into ``parts`` equal ones."""
        panel, left, right = divide(self.left, self.right, parts)
        values = self.within(panel[:, None], gauss(left, right)[0])
        return Rows(self.row[panel], left, right, values, self.log_totals, self.converged)

    @cached_property
    def basins(self) -> Basins:
        z, heights = self.nodes[0].ravel(), self.values.ravel()
        row, rises = np.repeat(self.row, ORDER), np.diff(heights) > 1e-5
        troughs = np.r_[False, rises[1:] & ~rises[:-1], False]
        starts = np.union1d(np.flatnonzero(troughs), self.first * ORDER)
        label = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(z)))
        summits = np.lexsort((-heights, label))[starts]
        masses = np.add.reduceat(np.exp(self.nodes[1]).ravel(), starts)
        return Basins(row[starts], z[starts], z[summits], masses)


@dataclass(frozen=True, eq=False)
class Normals:
    """A normal density for each row, which stands in for `Rows` where there is a formula."""

    mean: Array
    sd: Array
    log_totals: Array

    def log_density(self, row: Indices, z: Array) -> Array:
        return log_normal(z, self.mean[row], self.sd[row])

    def quantile(self, row: Indices, q: Array) -> Array:
        return self.mean[row] + self.sd[row] * ndtri(q)

    @property
    def converged(self) -> Mask:
        return np.ones(len(self.mean), bool)

    @property
    def widths(self) -> Array:
        return self.sd

    @property
    def basins(self) -> Basins:
        count = len(self.mean)
        return Basins(np.arange(count), np.full(count, -1e300), self.mean, np.ones(count))

    def as_rows(self, depth: float) -> Rows:
        """Return the densities on panels that leave out less than exp(-depth) of their mass."""
        scores = np.sqrt(2 * np.linspace(0, depth + 3, int(depth // 25) + 2))
        scores, count = np.r_[-scores[:0:-1], scores], len(self.mean)
        mean = np.nan_to_num(self.mean).clip(-1e150, 1e150)
        sd = np.fmax(self.sd, 1e3 * np.spacing(np.abs(mean))).clip(1e-150, 1e150)
        edges, row = mean[:, None] + np.outer(sd, scores), np.arange(count).repeat(len(scores) - 1)
        left, right = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        standard = log_normal(gauss(scores[:-1], scores[1:])[0], 0, 1)
        # Far from 0, rounding changes the panels' widths, but must not change their masses.
        stretch = (right - left) / np.tile(np.diff(scores), count)
        values = np.tile(standard, (count, 1)) - np.log(stretch)[:, None]
        return Rows(row, left, right, values, self.log_totals, self.converged)


class Basins(NamedTuple):
    """The intervals from one local minimum to the next, in order. Each has one mode, its summit."""

    row: Indices
    start: Array
    summit: Array
    mass: Array


def log_normal(x: Floats, mean: Floats, sd: Floats) -> Array:
    return -np.square((x - mean) / sd) / 2 - (np.log(sd) + LOG_SQRT_2PI)


def gauss(left: Array, right: Array, order: int = ORDER) -> tuple[Array, Array]:
    """Return the Gauss-Legendre nodes and weights of each panel."""
    nodes, weights = _gauss_rule(order)
    half = np.asarray((right - left) / 2)[..., None]
    return np.asarray(left)[..., None] + half * (1 + nodes), half * weights


def gauss_between(edges: Array, order: int = ORDER) -> tuple[Array, Array]:
    """Return flat arrays of nodes and weights, for the panels between ascending edges."""
    nodes, weights = gauss(edges[:-1], edges[1:], order)
    return nodes.ravel(), weights.ravel()


def divide(left: Array, right: Array, parts: Indices | int) -> tuple[Indices, Array, Array]:
    """Cut panels into equal parts, and return each part's panel, left end and right end."""
    parts = np.broadcast_to(parts, len(left))
    panel, place = runs(parts)
    low, high = place / parts[panel], (place + 1) / parts[panel]
    left, right = left[panel], right[panel]
    return panel, left * (1 - low) + right * low, left * (1 - high) + right * high


def runs(lengths: Indices) -> tuple[Indices, Indices]:
    """Lay runs of these lengths end to end, and return each element's run and place in it."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def powers(values: Array) -> Array:
    """Return each panel's polynomial on -1 < x < 1, as a column of coefficients of powers of x."""
    return (values @ TO_SERIES @ _TO_POWERS).T


def row_ends(starts: Indices, count: int) -> Indices:
    """Return the index of each row's last element, among ``count`` elements."""
    return np.append(starts[1:], count) - 1


def row_starts(row: Indices) -> Indices:
    """Return the index of each row's first element, given the row of every element."""
    return np.flatnonzero(np.concatenate([[True], row[1:] != row[:-1]]))
