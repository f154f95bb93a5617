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


class _Proposal(NamedTuple):
    """A multivariate t distribution."""

    centre: Array
    root: Array  # the Cholesky factor of its scale matrix
    degrees: float

    @staticmethod
    def shaped_by(draws: Array) -> _Proposal:
        count, size = draws.shape
        covariance = np.atleast_2d(np.cov(draws.T))
        diagonal = np.diag(np.diag(covariance) + 1e-300)
        shrink = size / (size + count)  # keeps a large matrix well conditioned
        root = np.linalg.cholesky((1 - shrink) * covariance + shrink * diagonal)
        return _Proposal(draws.mean(0), root, max(_DEGREES, 10 * size))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((count, len(self.centre)))
        spread = np.sqrt(self.degrees / rng.chisquare(self.degrees, (count, 1)))
        return self.centre + spread * noise @ self.root.T

    def log_density(self, u: Array) -> Array:
        size, degrees = len(self.centre), self.degrees
        scores = np.linalg.solve(self.root, (u - self.centre).reshape(-1, size).T)
        distance = np.square(scores).sum(0).reshape(u.shape[:-1])
        power = (degrees + size) / 2
        log_volume = np.log(np.diag(self.root)).sum() + size / 2 * np.log(degrees * np.pi)
        constant = gammaln(power) - gammaln(degrees / 2) - log_volume
        return constant - power * np.log1p(distance / degrees)


@quietly
def bridge(density: Gradient, draws: Array, heights: Array, rng: np.random.Generator) -> Evidence:
    """``heights`` is the log density at the (chain, draw, coordinate) ``draws``.

    The first half of each chain shapes the proposal, and the second half is bridged to it.
    The error is that of Frühwirth-Schnatter (2004).
    """
    half, count = draws.shape[1] // 2, heights.size
    proposal = _Proposal.shaped_by(draws[:, :half].reshape(-1, draws.shape[2]))
    proposed = proposal.draw(count, rng)
    proposed_heights = np.array([density(u)[0] for u in proposed])
    proposed_heights[np.isnan(proposed_heights)] = -np.inf
    outer = proposed_heights - proposal.log_density(proposed)
    inner = heights[:, half:] - proposal.log_density(draws[:, half:])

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
