"""What a report picks out to show: the leading priors and effect, and a few of many rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.claims import Claim, Estimate
from bayeskit.compare import Sensitivity, most_telling, outcome
from bayeskit.decisions import group_statistics
from bayeskit.factories import ARMS
from bayeskit.fitting import Fit, summary
from bayeskit.model import PoolingStudies
from bayeskit.numerics import Array, Indices
from bayeskit.robustness import BASELINE, Alternative

if TYPE_CHECKING:
    import pandas as pd

_MOST_LISTED = 8
MOST_ROWS = summary.MOST_SHOWN
MOST_QUANTITIES, MOST_STUDIES = 60, 40


def as_comparison(fit: Fit) -> Sensitivity:
    """Return a fit as a baseline with no alternatives, which is how it is reported."""
    return Sensitivity({BASELINE: Alternative(fit.model)}, {BASELINE: fit}, {}, None, {})


def is_comparison(result: Sensitivity) -> bool:
    """Return whether there is an alternative or a claim, and so more to report than one fit."""
    return len(result.alternatives) > 1 or bool(result.claim or result.findings.stopped_by)


def dissenters(result: Sensitivity) -> list[str]:
    """Return the priors that change the claim's outcome from the baseline's, the hardest first."""
    if not (claim := result.claim):
        return []
    outcomes = {name: outcome(claim, estimate) for name, estimate in result.estimates.items()}
    ordered = most_telling(claim, result.estimates)
    return [name for name in ordered if outcomes[name] != outcomes[BASELINE]]


def bayes_factors_against_null(result: Sensitivity) -> dict[Claim, Estimate]:
    """Return the baseline's BF10 for each part of the claim that is a Bayes factor."""
    return {
        part: by_prior[BASELINE] if part.measure == "BF10" else by_prior[BASELINE].reciprocal()
        for part, by_prior in result.parts.items()
        if part.is_bayes_factor
    }


def may_be_printed(data: object) -> bool:
    """Return whether a report may print these data: a value, or short columns of values."""
    if isinstance(data, Mapping):
        return all(map(may_be_printed, data.values()))
    if not (isinstance(data, list | tuple | np.ndarray) and np.iterable(data)):
        return True
    is_table = isinstance(data, np.ndarray) and len(data) <= MOST_ROWS
    flat = all(map(np.isscalar, data[:MOST_ROWS]))
    is_short = len(data) <= (MOST_ROWS if flat or is_table else len(ARMS))
    return is_short and all(not isinstance(x, Mapping) and may_be_printed(x) for x in data)


def shown_groups(fit: Fit) -> pd.DataFrame:
    """Return the statistics of a hierarchy's groups, or of an even spread of them if many."""
    table = group_statistics(fit)
    return table.iloc[_spread_over(table["median"].to_numpy(), MOST_ROWS)]


def shown_studies(studies: PoolingStudies) -> Indices:
    """Return the indices of the studies that a forest plot has room for, by any first moderator."""
    for values in studies.moderators.values():
        order = np.argsort(values, kind="stable")
        return order[_spread_over(np.arange(len(order), dtype=float), MOST_STUDIES)]
    return _spread_over(studies.estimates, MOST_STUDIES)


def _spread_over(values: Array, most: int) -> Indices:
    """Return the indices of all values, or of ``most`` evenly spread from lowest to highest."""
    if len(values) <= most:
        return np.arange(len(values))
    ranks = np.linspace(0, len(values) - 1, most).round().astype(int)
    return np.argsort(values, kind="stable")[ranks]


def overflow_note(count: int) -> str:
    rest = count - MOST_QUANTITIES
    return f"{rest:,} more quantities are in the JSON report." if rest > 0 else ""
