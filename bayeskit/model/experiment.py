"""An experiment whose outcome is one number."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeskit.numerics import Array, Floats
from bayeskit.priors import Point, Prior

OUTLINE = np.array([-38, -24, -14, -9, -6, -4, -2, 0, 2, 4, 6, 9, 14, 24, 38.0])  # in sds


@dataclass(frozen=True)
class Experiment:
    """How one observable number depends on theta."""

    size: float
    whole: bool
    sampling: Callable[[Floats], Any]  # theta -> a frozen SciPy distribution
    outline: Callable[[Array], Array]  # a column of outcomes -> thetas across each one's likelihood
    # prior -> the outcome's distribution (a Prior, or a frozen SciPy one), if it has a formula
    marginal: Callable[[Prior], Any] = lambda prior: None
    information: Callable[[Point], Array] | None = None  # log Fisher information per observation
    tail_order: float = np.inf
    minimax: Prior | None = None  # its Bayes rule has the least worst risk under squared loss
    worth: Callable[[Prior], float | None] = lambda prior: None  # in observations, by a formula
