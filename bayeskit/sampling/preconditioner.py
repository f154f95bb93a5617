"""A change of coordinates under which one mode looks like a standard normal.

It reaches the compiled density as a table of numbers, so another mode costs no compile.
`table_layout` describes the table's rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeskit.numerics import Array, Indices
from bayeskit.sampling.table_layout import AXES, CENTRE, FAR, FIRST_SCALE, HIGH, LEFT, LOW, SCALE


@dataclass(frozen=True, eq=False)
class Preconditioner:
    table: Array

    @staticmethod
    def diagonal(centre: Array, scales: Array) -> Preconditioner:
        return Preconditioner(np.array([centre, scales], float))

    @staticmethod
    def identity(size: int) -> Preconditioner:
        return Preconditioner.diagonal(np.zeros(size), np.ones(size))

    @property
    def size(self) -> int:
        return self.table.shape[1]

    @property
    def is_identity(self) -> bool:
        table = self.table
        centres_groups = len(table) > FIRST_SCALE and (table[FIRST_SCALE] >= 0).any()
        moves = table[CENTRE].any() or (table[SCALE] != 1).any()
        return not (moves or centres_groups or len(table) > LOW)

    @property
    def bounded(self) -> Indices:
        """The coordinates on which its box has a wall."""
        return np.flatnonzero((np.abs(self.table[LOW : HIGH + 1]) < FAR).any(0))

    @property
    def is_curved(self) -> bool:
        """Whether it was fitted to the shape of a mode, and confined to that mode's box."""
        return len(self.table) > LEFT and bool(self.table[LEFT].any())

    @property
    def is_rotated(self) -> bool:
        return len(self.table) > AXES

    def with_centring(self, rows: Array) -> Preconditioner:
        """Return a copy whose rows from FIRST_SCALE to LEVELLING are ``rows``."""
        return Preconditioner(np.vstack([self.table[:FIRST_SCALE], rows, self.table[LOW:]]))

    def place(self, u: Array) -> Array:
        """Map points from the sampler's coordinates, along the last axis, to the target's."""
        if self.is_identity:  # which needs no machine code
            return np.array(u, float)
        from bayeskit.sampling.kernel import place

        rows = np.array(u, float).reshape(-1, self.size)
        return place(self.table, rows).reshape(u.shape)

    def log_volume(self) -> float:
        """Return the constant part of the log Jacobian, which `kernel` leaves out."""
        table, total = self.table, np.log(self.table[SCALE]).sum()
        if len(table) > LOW:
            total += np.log(-np.expm1(table[LOW] - table[HIGH])).sum()
        if self.is_rotated:
            total += np.linalg.slogdet(table[AXES:])[1]
        return float(total)


def uncentred(size: int) -> Array:
    """Return the rows from FIRST_SCALE to LEVELLING for a table with no partial centring."""
    return np.outer([-1, -1, 0, 0], np.ones(size))
