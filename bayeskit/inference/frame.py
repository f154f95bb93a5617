"""Coordinates in which one mode looks like a standard normal, fenced off from the others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from bayeskit.numerics import Numeric, quietly

FAR = 1e100  # a fence this far away has no effect
CENTRE, UNIT, LOW, HIGH, LEFT, RIGHT, AXES = range(7)


@dataclass(frozen=True, eq=False)
class Frame:
    """One table, so that it reaches compiled code as a value. It has a column per coordinate.

    CENTRE and UNIT shift and scale. LOW and HIGH are the fences, in units from the centre.
    LEFT and RIGHT say how much to compress a long tail. From AXES on, it is a matrix that
    rotates. An empty table is no frame at all.
    """

    table: Numeric

    @staticmethod
    def blank(size: int, framed: bool = True) -> Frame:
        if not framed:
            return Frame(np.zeros((1, 1))[:, :0])
        rows = np.outer([0, 1, -FAR, FAR, 0, 0], np.ones(size))
        return Frame(np.vstack([rows, np.eye(size)]))

    @quietly
    def place(self, u: Numeric) -> tuple[Numeric, Numeric]:
        """The target's coordinates, and the log Jacobian less `log_volume`."""
        table = self.table
        left, right = table[LEFT] * np.exp(-u), table[RIGHT] * np.exp(u)
        free = ((u + right - left)[..., None] * table[AXES:]).sum(-2)
        past_low, past_high = log_expit(free - table[LOW]), log_expit(table[HIGH] - free)
        z = table[CENTRE] + table[UNIT] * (free - past_low + past_high)
        return z, (np.log1p(left + right) + past_low + past_high).sum(-1)

    def log_volume(self) -> float:
        """The constant part of the log Jacobian."""
        table = self.table
        if not table.size:
            return 0.0
        squeeze = np.log(-np.expm1(table[LOW] - table[HIGH]))
        return float((np.log(table[UNIT]) + squeeze).sum() + np.linalg.slogdet(table[AXES:])[1])
