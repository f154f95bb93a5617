"""Coordinates in which one mode looks like a standard normal, fenced off from the others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from bayeskit.numerics import Numeric, quietly

FAR = 1e100  # a fence this far away has no effect
CENTRE, UNIT, LOW, HIGH, LEFT, LEFT_POWER, RIGHT, RIGHT_POWER, AXES = range(9)


def bent(distance: Numeric, power: Numeric) -> Numeric:
    """The Box-Cox transform of 1 + distance."""
    return np.expm1(power * np.log1p(distance)) / power


def _side(u: Numeric, scale: Numeric, power: Numeric) -> tuple[Numeric, Numeric]:
    """A curve that fades out as u turns negative, and its slope."""
    distance = -log_expit(-u)
    curve = bent(distance, power)
    return scale * curve, scale * (1 + power * curve) / (1 + distance) * expit(u)


@dataclass(frozen=True, eq=False)
class Frame:
    """One table, so that it reaches compiled code as a value. It has a column per coordinate.

    CENTRE and UNIT shift and scale. LOW and HIGH are the fences, in units from the centre.
    Each side is a multiple of `bent`, whose power draws in a long tail or eases a steep wall.
    From AXES on, it is a matrix that rotates.
    """

    table: Numeric

    @staticmethod
    def blank(size: int) -> Frame:
        rows = np.outer([0, 1, -FAR, FAR, 1, 1, 1, 1], np.ones(size))
        return Frame(np.vstack([rows, np.eye(size)]))

    @quietly
    def place(self, u: Numeric) -> tuple[Numeric, Numeric]:
        """The target's coordinates, and the log Jacobian less `log_volume`."""
        table = self.table
        left, left_slope = _side(-u, table[LEFT], table[LEFT_POWER])
        right, right_slope = _side(u, table[RIGHT], table[RIGHT_POWER])
        free = ((right - left)[..., None] * table[AXES:]).sum(-2)
        past_low, past_high = log_expit(free - table[LOW]), log_expit(table[HIGH] - free)
        z = table[CENTRE] + table[UNIT] * (free - past_low + past_high)
        return z, (np.log(left_slope + right_slope) + past_low + past_high).sum(-1)

    def log_volume(self) -> float:
        """The constant part of the log Jacobian."""
        table = self.table
        squeeze = np.log(-np.expm1(table[LOW] - table[HIGH]))
        return float((np.log(table[UNIT]) + squeeze).sum() + np.linalg.slogdet(table[AXES:])[1])
