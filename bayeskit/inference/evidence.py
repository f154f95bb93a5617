"""Normalising constants by bridge sampling (Meng and Wong, 1996)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln

from bayeskit.inference.compiled import Gradient
from bayeskit.numerics import Array, log_sum_exp, quietly, shares
from bayeskit.posterior.draws import effective_size

_DEGREES = 30  # of the proposal's t distribution: a little heavier than normal


class Evidence(NamedTuple):
    log: float
    error: float


def total(parts: Sequence[Evidence]) -> Evidence:
    logs, errors = np.transpose(parts)
    return Evidence(float(log_sum_exp(logs)), float(np.linalg.norm(shares(logs) * errors)))


@quietly
def bridge(density: Gradient, draws: Array, heights: Array, rng: np.random.Generator) -> Evidence:
    """``heights`` is the log density at the (chain, draw, coordinate) ``draws``.

    The first half of each chain shapes the proposal, and the second half is bridged to it.
    The error is that of Frühwirth-Schnatter (2004).
    """
    half, size = draws.shape[1] // 2, draws.shape[2]
    shaping = draws[:, :half].reshape(-1, size)
    centre, covariance = shaping.mean(0), np.atleast_2d(np.cov(shaping.T))
    shrink = size / (size + len(shaping))  # keeps a large matrix well conditioned
    root = np.linalg.cholesky(
        (1 - shrink) * covariance + shrink * np.diag(np.diag(covariance) + 1e-300)
    )
    degrees = max(_DEGREES, 10 * size)

    def log_proposal(u: Array) -> Array:
        distance = (np.linalg.solve(root, (u - centre).T) ** 2).sum(0)
        constant = (
            gammaln((degrees + size) / 2)
            - gammaln(degrees / 2)
            - size / 2 * np.log(degrees * np.pi)
        )
        return (
            constant
            - np.log(np.diag(root)).sum()
            - (degrees + size) / 2 * np.log1p(distance / degrees)
        )

    count = heights.size
    noise = rng.standard_normal((count, size)) / np.sqrt(
        rng.chisquare(degrees, (count, 1)) / degrees
    )
    proposed = centre + noise @ root.T
    outer = np.nan_to_num(
        [density(u)[0] for u in proposed], nan=-np.inf, neginf=-np.inf
    ) - log_proposal(proposed)
    inner = heights[:, half:] - log_proposal(draws[:, half:].reshape(-1, size)).reshape(
        len(draws), -1
    )

    balance = np.log(min(effective_size(inner), inner.size) / count)
    estimate = np.median(inner)
    for _ in range(200):
        up, down = expit(outer - estimate + balance), expit(estimate - inner - balance)
        change = np.log(up.mean() / down.mean()) - balance
        estimate += change
        if not abs(change) > 1e-9:
            break
    variance = up.var() / up.mean() ** 2 / count + down.var() / down.mean() ** 2 / effective_size(
        down
    )
    return Evidence(float(estimate), float(np.sqrt(variance)))
