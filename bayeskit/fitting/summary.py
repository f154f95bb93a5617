"""Compute and print the rows of a fit's summary table, whose columns are `COLUMNS`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayeskit.exact import Exact
from bayeskit.formatting import SUMMARY_COLUMNS, resolution, rounded
from bayeskit.numerics import Array, quietly
from bayeskit.posterior import Posterior, quantile_error, sd_error

COLUMNS = [*SUMMARY_COLUMNS, "spread", "mcse", "sd_mcse"]
FOR_PRINTING = ["spread", "sd_mcse"]  # columns that users' tables leave out
MOST_SHOWN = 30


def _levels(prob: float) -> Array:
    return np.array([0.5, (1 - prob) / 2, (1 + prob) / 2, 0.16, 0.84])


def of_one(posterior: Posterior, prob: float) -> Array:
    """Return the row of one quantity."""
    *places, low, high = posterior.source.quantile(_levels(prob))
    spread = (high - low) / 2
    errors = posterior.mcse(), posterior.sd_mcse()
    return np.array([[posterior.mean(), posterior.sd(), *places, spread, *errors]])


def of_exact_groups(exact: Exact, prob: float) -> Array | None:
    """Return a row for each group of a hierarchy, or None if they cannot be computed exactly."""
    if (found := exact.groups(_levels(prob))) is None:
        return None
    *columns, low, high = found.T
    return np.column_stack([*columns, (high - low) / 2, np.zeros((len(found), 2))])


@quietly
def of_many(block: Array, prob: float, moments: float, ess: float) -> Array:
    """Return a row for each element of (element, chain, draw) draws.

    Moments exist below the order ``moments``. ``ess`` is a lower bound on each element's ESS.
    """
    ordered = np.sort(block.reshape(len(block), -1))
    last = ordered.shape[1] - 1
    below, part = np.divmod(_levels(prob) * last, 1)
    lower, upper = (ordered[:, np.minimum(below.astype(int) + step, last)] for step in (0, 1))
    *places, low, high = (lower + part * (upper - lower)).T
    mean = ordered.mean(1) if moments > 1 else low * np.nan
    sd = ordered.std(1, ddof=1) if moments > 2 else low * np.nan
    spread = (high - low) / 2
    ess = min(ess, ordered.shape[1])
    mcse = (sd if moments > 2 else 1.25 * spread) / np.sqrt(ess)
    kurtosis = np.square(np.square((ordered - mean[:, None]) / sd[:, None])).mean(1)
    return np.column_stack([mean, sd, *places, spread, mcse, sd_error(sd, kurtosis, ess)])


def printed(row: Any, columns: Iterable[str] = SUMMARY_COLUMNS, finest: float = 0.0) -> list[str]:
    """Format a row of statistics, each to the digits that its Monte Carlo error supports.

    Digits below ``finest`` are left out too, unless the number would have none.
    """
    width = row["upper"] - row["lower"]

    def text(column: str) -> str:
        error = row.get("sd_mcse", row["mcse"]) if column == "sd" else row["mcse"]
        if column in ("median", "lower", "upper"):
            error = quantile_error(row[column] - row["median"], row.get("spread", width / 4), error)
        supported = resolution(width / 4, min(error, width / 10 or error))
        return rounded(row[column], max(supported, min(finest, abs(row[column]) or finest)))

    return list(map(text, columns))
