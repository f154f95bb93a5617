"""Importance weights on chains of draws."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bayeskit.inference.evidence import Evidence
from bayeskit.numerics import Array, Indices, log_sum_exp, quietly, shares
from bayeskit.posterior.draws import effective_size
from bayeskit.robustness.reweight.pareto import pareto_k

_TAIL = 0.05


@dataclass(frozen=True, eq=False)
class Weights:
    logs: Array  # (chain, draw), up to a constant

    @cached_property
    def shares(self) -> Array:
        """Flat, and adding up to 1."""
        return shares(self.logs.ravel())

    @cached_property
    def pareto_k(self) -> float:
        return float(pareto_k(self.shares[None], np.ones(self.shares.size))[0])

    @cached_property
    def log_mean(self) -> Evidence:
        """With its standard error. It is the log of the ratio of two evidences."""
        size, ess = self.shares.size, effective_size(self.shares.reshape(self.logs.shape))
        log = log_sum_exp(self.logs.ravel()) - np.log(size)
        return Evidence(float(log), float(self.shares.std() * size / ess**0.5))

    def repeats(self, rng: np.random.Generator) -> Indices:
        """How often systematic resampling takes each draw.

        Repeated in their own order, the draws form chains that linger where the weights are high.
        So the usual autocorrelation gives errors that count the weights and the resampling too.
        """
        size = self.shares.size
        reached = np.minimum(np.floor(self.shares.cumsum() * size + rng.random()), size)
        return np.diff(reached[:-1], prepend=0, append=size).astype(np.intp)


@quietly
def variance_inflation(repeats: Indices, order: Indices) -> tuple[Array, Array]:
    """By what factor repeating independent draws raises the variance in the bulk and in the tails.

    ``order`` has a row for each quantity, which sorts its draws.
    """
    counts = repeats[order].astype(float)
    levels = (counts.cumsum(1) - counts / 2) / len(repeats)

    def inflation(offsets: Array) -> Array:
        squares = counts * offsets**2
        return np.vecdot(squares, counts) / squares.sum(1)

    scores = ndtri(np.clip(levels, 0.5 / len(repeats), 1 - 0.5 / len(repeats)))
    tails = [inflation(beyond - _TAIL) for beyond in (levels < _TAIL, levels > 1 - _TAIL)]
    return inflation(scores), np.maximum(*tails)
