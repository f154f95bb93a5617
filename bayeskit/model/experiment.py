"""An experiment whose outcome is one number."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeskit.numerics import Array, Floats, PrecisePoint
from bayeskit.priors import Prior

# Distances from a likelihood's peak, in standard deviations, at which quadrature splits its range.
OUTLINE = np.array([-38, -24, -14, -9, -6, -4, -2, 0, 2, 4, 6, 9, 14, 24, 38.0])


@dataclass(frozen=True)
class Experiment:
    """The sampling distribution of one observable number, given the parameter theta."""

    size: float  # the number of observations, or the exposure
    whole: bool  # whether the outcome is a count
    sampling: Callable[[Floats], Any]  # theta -> a frozen SciPy distribution
    # a column of outcomes -> for each, a row of thetas that spans its likelihood
    outline: Callable[[Array], Array]
    # prior -> the outcome's distribution (a Prior, or a frozen SciPy one), if it has a formula
    marginal: Callable[[Prior], Any] = lambda prior: None
    information: Callable[[PrecisePoint], Array] | None = (
        None  # log Fisher information per observation
    )
    tail_index: float = np.inf  # given theta, the outcome has the moments below this order
    minimax: Prior | None = None  # its Bayes rule has the least worst risk under squared loss
    # prior -> its effective sample size, if that has a formula
    worth: Callable[[Prior], float | None] = lambda prior: None
