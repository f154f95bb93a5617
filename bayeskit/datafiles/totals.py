"""Refuse totals rows, which would count every observation twice."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeskit.datafiles.table import Table

TOTAL = "(?:sub-?)?tota(?:ls?|le|al|ux)|sum|summe|(?:ins)?gesamt(?:ergebnis)?"
SUMMARY = f"{TOTAL}|overall|pooled|mean|median"
SUMMARY_NAME = (
    rf"\W*(?:grand )?(?:{SUMMARY})"
    rf"(?: (?:{SUMMARY}|effect|estimate|average|(?:of |for )?all\b.*)|\s*\(.*\))?\W*"
)
# Real groups have these words in their names too, so their numbers must confirm the hint.
SUMMARY_HINT = rf"\b(?:{SUMMARY}|average|all|combined|somme|suma|soma)\b"
EDGE_ROWS = 1000  # Searching every cell of a huge file for words costs more than reading it.


def refuse_named_totals(table: Table) -> None:
    """Refuse a row called Total, unless that is one category among others in its column."""
    for column, cells in _edges(table).items():
        named = cells[cells.str.fullmatch(SUMMARY_NAME, case=False)]
        if named.empty:
            continue
        others = cells.drop(named.index)
        is_category = named.duplicated().any() or (
            others[others != ""].duplicated().any() and named.index[-1] != cells.index[-1]
        )
        if not is_category:
            raise table.error(
                named.index[0],
                column,
                f"{named.iloc[0]!r} marks a totals row. Delete the row or, if it is real data, "
                "rename it.",
            )


def refuse_summed_totals(table: Table, numbers: pd.DataFrame) -> None:
    """Refuse a row that sums up others, given a hint in its text or too exact a match for luck."""
    values = numbers.to_numpy()
    for column, cells in _edges(table).items():
        hinted = cells[cells.str.contains(SUMMARY_HINT, case=False)]
        if len(hinted) and _all_sum_up(values, numbers.index.get_indexer(hinted.index), hinted):
            raise table.error(
                hinted.index[0],
                column,
                f"{hinted.iloc[0]!r} marks a totals row: its numbers sum up other rows. Delete "
                "the row or, if it is real data, rename it.",
            )

    last, above = values[-1], values[:-1]
    if _is_sum(last, above) and (_lacks_its_name(table) or _beyond_luck(last, above)):
        raise table.error(
            numbers.index[-1],
            table.header.positions[numbers.columns[0]],
            f"{last[0]:.15g} is the sum of the rows above, so this looks like a totals row. "
            "Delete the row or, if it is real data, move it higher up.",
        )


def _edges(table: Table) -> dict[int, pd.Series]:
    cells = table.cells
    if len(cells) > 2 * EDGE_ROWS:
        cells = pd.concat([cells.head(EDGE_ROWS), cells.tail(EDGE_ROWS)])
    return {column: cells[column].str.strip() for column in range(cells.shape[1])}


def _all_sum_up(values: NDArray[np.float64], rows: NDArray[np.intp], names: pd.Series) -> bool:
    """Whether each of ``rows`` is the sum of the block above it or of all the other rows."""
    data = np.delete(values, rows, axis=0)
    if data.size < 3 or len(data) <= len(rows):
        return False
    if rows[0] == len(data) and "average" in names.iloc[0].lower():
        return np.allclose(values[rows[0]], data.mean(axis=0), rtol=0.01, atol=0)
    return all(
        _is_sum(values[row], values[start:row]) or _is_sum(values[row], data)
        for start, row in zip([0, *(rows[:-1] + 1)], rows, strict=True)
    )


def _is_sum(row: NDArray[np.float64], parts: NDArray[np.float64]) -> bool:
    return bool(row.any()) and np.allclose(row, parts.sum(axis=0), rtol=1e-9, atol=0)


def _lacks_its_name(table: Table) -> bool:
    """Whether the last row alone leaves some column empty."""
    empty = table.cells == ""
    return len(empty) > 2 and bool((empty.iloc[-1] & ~empty.iloc[:-1].any()).any())


def _beyond_luck(last: NDArray[np.float64], above: NDArray[np.float64]) -> bool:
    """Few or small whole numbers, as in 1, 2, 3, add up by chance."""
    small_counts = np.abs(last).max() < 20 and not (above % 1).any()
    return bool(len(above) > 2 and np.count_nonzero(above) > 3 and not small_counts)
