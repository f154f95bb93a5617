"""Successes and trials by arm, from a row for each visitor or from rows of counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.parts.columns import (
    MAX_LABELS,
    as_column,
    distinct_texts,
    outcomes_by_position,
)
from bayeskit.numerics import Array

type Counts = dict[str, Array]  # successes and trials, by the arm's label


def counts_by_arm(rows: Any, arm: Any, outcome: Any, trials: Any) -> Counts:
    """Return the successes and trials of each arm.

    The arguments name columns of ``rows`` or, if that is None, are the columns themselves.
    """
    given = {"arm": arm, "outcome": outcome} | ({} if trials is None else {"trials": trials})
    columns = {name: _column(rows, name, source) for name, source in given.items()}
    arguments.paired(**columns)
    codes, labels = distinct_texts("arm", columns["arm"])
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"arm has {len(labels):,} different values; the limit is {MAX_LABELS:,}. "
            "Is it the column of visitors?"
        )
    totals = None
    if trials is None:
        hits = outcomes_by_position(
            "outcome", columns["outcome"], "If the rows hold counts, give trials= too."
        )
        _refuse_repeated_visitors(rows, arm, outcome)
    else:
        hits, totals = (arguments.counts(name, columns[name]) for name in ("outcome", "trials"))
        arguments.each_at_most("outcome", hits, "trials", totals)
    sums = np.column_stack([np.bincount(codes, source).astype(float) for source in (hits, totals)])
    counts: Counts = {}
    for label, arm_sums in zip(labels, sums, strict=True):
        counts[label] = counts.get(label, 0) + arm_sums
    return counts


def _column(rows: Any, name: str, given: Any) -> Any:
    if given is None:
        raise InputError(f'{name} is required: name its column, as in {name}="{name}".')
    if rows is not None:
        if not hasattr(rows, "keys"):
            raise InputError(f"rows must be a DataFrame or a dict, not a {type(rows).__name__}.")
        if np.ndim(given) or given not in rows:
            raise unknown_name(f"column for {name}", str(given)[:60], map(str, rows.keys()))
        given = rows[given]
    if np.ndim(given) != 1:
        raise InputError(f"{name}={given!r:.60} must be one column of values, or its name in rows.")
    return as_column(name, given)


def _refuse_repeated_visitors(rows: Any, arm: Any, outcome: Any) -> None:
    import pandas as pd

    from bayeskit.datafiles import find_repeated_unit

    for name in [] if rows is None else [name for name in rows if name not in (arm, outcome)]:
        if np.ndim(rows[name]) == 1 and (
            pair := find_repeated_unit(str(name), pd.Series(rows[name]))
        ):
            raise InputError(
                f"Rows {pair[0]} and {pair[1]} have the same {name!r}, who would count twice. Keep "
                "one row for each, and none of those in two arms, as a study file does with "
                f'id = "{name}". If every row is a separate unit, drop that column.'
            )
