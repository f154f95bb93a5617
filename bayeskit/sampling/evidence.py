"""Normalising constants by bridge sampling (Meng and Wong, 1996)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayeskit.numerics import Array, Density, log_sum_exp, quietly, shares
from bayeskit.posterior import effective_size

_DEGREES = 30  # of the proposal's t distribution: a little heavier than normal


class Evidence(NamedTuple):
    """A log marginal likelihood and its standard error."""

    log: float
    error: float


def total(parts: Sequence[Evidence]) -> Evidence:
    """Return the sum of independently estimated marginal likelihoods."""
    logs, errors = np.transpose(parts)
    return Evidence(float(log_sum_exp(logs)), float(np.linalg.norm(shares(logs) * errors)))


def _proposal(draws: Array) -> Any:
    """Return a multivariate t fitted to draws whose coordinates are standardised."""
    from scipy.stats import multivariate_t

    count, size = draws.shape
    shrink = size / (size + count)  # keeps a large matrix well conditioned
    shape = (1 - shrink) * np.atleast_2d(np.cov(draws.T)) + shrink * np.eye(size)
    return multivariate_t(np.zeros(size), shape, max(_DEGREES, 10 * size))


@quietly
def bridge(density: Density, draws: Array, heights: Array, rng: np.random.Generator) -> Evidence:
    """Estimate the log normalising constant of a density from its (chain, draw, coordinate) draws.

    ``heights`` is the log density at the draws. The first half of each chain shapes the proposal,
    and the second half is bridged to it. The error is that of Frühwirth-Schnatter (2004).
    """
    half, count = draws.shape[1] // 2, heights.size
    first = draws[:, :half].reshape(-1, draws.shape[2])
    centre, scale = first.mean(0), first.std(0) + 1e-150
    proposal = _proposal((first - centre) / scale)

    def log_proposal(u: Array) -> Array:
        scores = ((u - centre) / scale).reshape(-1, len(centre))
        return proposal.logpdf(scores).reshape(u.shape[:-1]) - np.log(scale).sum()

    proposed = centre + scale * proposal.rvs(count, rng).reshape(count, -1)
    proposed_heights = density(proposed)[0]
    proposed_heights[np.isnan(proposed_heights)] = -np.inf
    outer = proposed_heights - log_proposal(proposed)
    inner = heights[:, half:] - log_proposal(draws[:, half:])

    balance = np.log(min(effective_size(inner), inner.size) / count)
    estimate = np.median(inner)
    for _ in range(200):
        up, down = expit(outer - estimate + balance), expit(estimate - inner - balance)
        change = np.log(up.mean() / down.mean()) - balance
        estimate += change
        if not abs(change) > 1e-9:
            break
    outer_error = up.std() / up.mean() / count**0.5
    inner_error = down.std() / down.mean() / effective_size(down) ** 0.5
    return Evidence(float(estimate), float(np.hypot(outer_error, inner_error)))
