"""Many normal curves, where a conjugate prior spares tabulating them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit.numerics import LOG_SQRT_2PI, Array, Floats, Indices, Mask
from bayeskit.numerics.adaptive import Precision, tabulate
from bayeskit.numerics.rows import Basins, Rows

SCORES = np.array([-7.5, 0, 7.5])  # a normal's peak, and where it has fallen by the usual depth


@dataclass(frozen=True, eq=False)
class Normals:
    """It answers as `Rows` does."""

    mean: Array
    sd: Array
    log_totals: Array

    def log_density(self, row: Indices, z: Array) -> Array:
        return log_normal(z, self.mean[row], self.sd[row])

    def tail(self, row: Indices, z: Array, upper: bool) -> Array:
        return ndtr((z - self.mean[row]) / self.sd[row] * (-1 if upper else 1))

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


def as_rows(densities: Rows | Normals, precision: Precision) -> Rows:
    if isinstance(densities, Rows):
        return densities

    def curves(row: Indices, z: Array) -> Array:
        return densities.log_density(row, z) + densities.log_totals[row]

    return tabulate(curves, densities.mean[:, None] + np.outer(densities.sd, SCORES), precision)


def log_normal(x: Floats, mean: Floats, sd: Floats) -> Array:
    return -np.square((x - mean) / sd) / 2 - (np.log(sd) + LOG_SQRT_2PI)
