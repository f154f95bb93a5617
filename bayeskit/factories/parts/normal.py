"""Normal estimates and their standard errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.parts.tails import unidentified
from bayeskit.formatting import rounded
from bayeskit.model import OUTLINE, Experiment, SamplerHints, Slots
from bayeskit.numerics import LOG_SQRT_2PI, Array, Floats, Mask
from bayeskit.priors import Flat, Normal, Prior
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, Tensor

type Estimate = tuple[float, float]  # with its standard error

_LOPSIDED = 0.1  # of half an interval's width, between its middle and the estimate


def combine_normals(
    mean: Floats, sd: Floats, estimate: Floats, error: Floats
) -> tuple[Floats, Floats]:
    """Return the mean and sd of the product of two normal densities."""
    total = np.hypot(sd, error)
    return np.square(error / total) * mean + np.square(sd / total) * estimate, sd * (error / total)


def normal_update(prior: Prior, estimate: float, error: float) -> Normal | None:
    if isinstance(prior, Normal):
        return Normal(*combine_normals(prior.mu, prior.sigma, estimate, error))
    return Normal(estimate, error) if isinstance(prior, Flat) else None


def estimate_statistics(name: str, estimate: float, error: float) -> Data:
    """Return an estimate and its standard error under the names that `from_statistics` reads."""
    return {f"{name}_estimate": estimate, f"{name}_error": error}


def from_statistics(given: Given, *names: str) -> dict[str, tuple[Tensor, Tensor]]:
    """Return the estimate and the standard error of each name that has them."""
    return {
        name: (given.data(f"{name}_estimate"), given.data(f"{name}_error"))
        for name in names
        if f"{name}_estimate" in given
    }


@dataclass(frozen=True)
class _StatedEstimates:
    """Approximations that are plain statistics. It compares by value, so that models share code."""

    names: tuple[str, ...]

    def __call__(self, given: Given) -> dict[str, tuple[Tensor, Tensor]]:
        return from_statistics(given, *self.names)


def near_estimates(**estimates: Estimate | None) -> SamplerHints:
    """Return the hint that each unconstrained parameter's likelihood is about this normal curve."""
    statistics: dict[str, Floats] = {}
    for name, estimate in estimates.items():
        statistics |= estimate_statistics(name, *estimate) if estimate else {}
    return SamplerHints(statistics, approximations=_StatedEstimates(tuple(estimates)))


def log_scatter(n: Tensor, squares: Tensor, sigma: Tensor) -> Tensor:
    """Return a normal sample's log likelihood minus that of its mean.

    ``squares`` is the sum of squared deviations from the sample mean.
    """
    return -(n - 1) * (sigma.log() + LOG_SQRT_2PI) - n.log() / 2 - squares / 2 / sigma**2


def centre_text(centre: float, spread: float, count: float) -> str:
    """Format a sample's mean or median, dropping digits far below its spread and its error."""
    if not spread:
        return f"{centre:.12g}"
    return f"{float(rounded(centre, spread / max(100, 10 * count**0.5))):.15g}"


def sample_notes(count: float, slots: Slots) -> list[str]:
    """Return notes on which of a location and a scale so few observations cannot identify."""
    unknown = [name for name, slot in slots.items() if isinstance(slot, Prior)]
    reason = "one observation shows no spread" if count else "there are no observations"
    return [unidentified(name, reason) for name in unknown[int(count) :]]


def mean_experiment(sigma: Floats, size: float) -> Experiment:
    """Return the experiment whose outcome is the mean of ``size`` normal observations."""
    from scipy import stats

    error = sigma / arguments.count("n", size, least=1) ** 0.5

    def marginal(prior: Prior) -> Prior | None:
        if not isinstance(prior, Normal):
            return None
        if prior.hyperpriors:
            return Normal(prior, error)
        return Normal(prior.mu, np.hypot(prior.sigma, error))

    def worth(prior: Prior) -> float | None:
        if isinstance(prior, Normal) and not prior.hyperpriors:
            return (sigma / prior.sigma) ** 2
        return None

    return Experiment(
        size=size,
        whole=False,
        sampling=lambda theta: stats.norm(theta, error),
        outline=lambda mean: mean + error * OUTLINE,
        marginal=marginal,
        information=lambda at: -2 * np.log(sigma) + 0 * at.x,
        minimax=Flat(),
        worth=worth,
    )


def errors_from_limits(
    estimates: Array, lower: Array, upper: Array, level: object, ratio: bool, as_ratio: str
) -> Array:
    """Return the standard errors that confidence limits imply; for ratios, those of their logs.

    ``as_ratio`` is the argument with which a user would declare ratios, for the error message.
    """
    score = ndtri(0.5 + arguments.probability("level", level) / 2)
    rows = np.array([lower, estimates, upper])

    def refuse(faulty: Mask, problem: str) -> None:
        for row in np.flatnonzero(faulty)[:1]:
            low, estimate, high = rows[:, row]
            place = f"[{row}]" if len(estimates) > 1 else ""
            raise InputError(f"interval{place}=({low:g}, {high:g}) around {estimate:g} {problem}")

    disordered = (lower >= upper) | (estimates < lower) | (estimates > upper)
    refuse(disordered, "must be (lower, upper), with the estimate between the two.")
    if ratio:
        refuse(lower <= 0, "must be positive. Give a ratio and its limits as printed, not as logs.")
    elif lower.size and lower.min() > 0:
        plain, logged = (_lopsidedness(values) for values in (rows, np.log(rows)))
        if np.median(plain) > max(_LOPSIDED, 3 * np.median(logged)):
            refuse(
                plain == plain.max(),
                f"is symmetric only on the log scale, as a ratio's is. Add {as_ratio} or, if it "
                "is no ratio, give se= in its place.",
            )
    return np.ptp(np.log(rows) if ratio else rows, axis=0) / (2 * score)


def _lopsidedness(rows: Array) -> Array:
    lower, estimates, upper = rows
    return np.abs(lower + upper - 2 * estimates) / (upper - lower)
