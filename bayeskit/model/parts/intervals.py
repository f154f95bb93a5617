"""Standard errors from the confidence intervals that papers print."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.numerics import Array, Mask

_LOPSIDED = 0.1  # of half an interval's width, between its middle and the estimate


def errors_from_limits(
    estimates: Array, lower: Array, upper: Array, level: object, ratio: bool, as_ratio: str
) -> Array:
    """For ratios, those of their logs. ``as_ratio`` is how the caller says that they are ratios."""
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
        plain, logged = (_lopsidedness(own) for own in (rows, np.log(rows)))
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
