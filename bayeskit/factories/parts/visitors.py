"""Successes and trials by arm, from a row for each visitor or from rows of counts."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from bayeskit import arguments
from bayeskit.arguments import yes_or_no
from bayeskit.errors import InputError, unknown_name
from bayeskit.numerics import Array, Indices

MAX_ARMS = 1000

type Counts = dict[str, Array]  # successes and trials, by the arm's label


def counts_by_arm(rows: Any, arm: Any, outcome: Any, trials: Any) -> Counts:
    """Return the successes and trials of each arm.

    The arguments name columns of ``rows`` or, if that is None, are the columns themselves.
    """
    given = {"arm": arm, "outcome": outcome} | ({} if trials is None else {"trials": trials})
    columns = {name: _column(rows, name, source) for name, source in given.items()}
    arguments.paired(**columns)
    codes, labels = _distinct("arm", columns["arm"])
    if len(labels) > MAX_ARMS:
        raise InputError(
            f"arm has {len(labels):,} different values; the limit is {MAX_ARMS:,}. "
            "Is it the column of visitors?"
        )
    totals = None
    if trials is None:
        hits = _successes(columns["outcome"])
        _refuse_repeated_visitors(rows, arm, outcome)
    else:
        hits, totals = (arguments.counts(name, columns[name]) for name in ("outcome", "trials"))
        arguments.each_at_most("outcome", hits, "trials", totals)
    sums = np.column_stack([np.bincount(codes, source).astype(float) for source in (hits, totals)])
    counts: Counts = {}
    for label, arm_sums in zip(labels, sums, strict=True):
        counts[label] = counts.get(label, 0) + arm_sums
    return counts


def in_natural_order(labels: Counts) -> list[str]:
    """Sort labels with numbers in numerical order, so that "2" comes before "10"."""

    def key(label: str) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d{1,18})", label.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], label

    return sorted(labels, key=key)


def _column(rows: Any, name: str, given: Any) -> Any:
    if given is None:
        raise InputError(f'{name} is required: name its column, as in {name}="{name}".')
    if rows is not None:
        if not hasattr(rows, "keys"):
            raise InputError(f"rows must be a DataFrame or a dict, not a {type(rows).__name__}.")
        if np.ndim(given) or given not in rows:
            raise unknown_name(f"column for {name}", str(given)[:60], map(str, rows.keys()))
        given = rows[given]
    if isinstance(given, list | tuple):
        given = np.array(given, object)  # so that a missing value does not become text
    if np.ndim(given) != 1:
        raise InputError(f"{name}={given!r:.60} must be one column of values, or its name in rows.")
    return given


def _distinct(name: str, column: Any) -> tuple[Indices, list[str]]:
    """Return each row's code and the distinct values as text, refusing a missing value."""
    import pandas as pd

    from bayeskit.datafiles import is_missing

    codes, values = pd.factorize(pd.Series(column, copy=False))
    texts = [str(value).strip() for value in values[: MAX_ARMS + 1]]
    texts += ["other"] * (len(values) - len(texts))
    blank = np.append(is_missing(pd.Series(texts, dtype=object)), True)  # NaN has the code -1.
    for row in np.flatnonzero(blank[codes])[:1]:
        raise InputError(f"{name}[{row}] is missing. Drop or fill that row.")
    return codes, texts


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


def _successes(outcomes: Any) -> Array:
    codes, texts = _distinct("outcome", outcomes)
    answers = []
    for code, text in enumerate(texts):
        if (answer := yes_or_no(text)) is None:
            raise InputError(
                f"outcome[{np.argmax(codes == code)}]={text!r:.60} is not TRUE or FALSE, yes or "
                "no, or 1 or 0. If the rows hold counts, give trials= too."
            )
        answers.append(answer)
    return np.array(answers, float)[codes]
