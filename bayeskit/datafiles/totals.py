"""Refuse totals and pooled rows, which would count every observation twice."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeskit.datafiles.header import NUMBER_LIKE
from bayeskit.datafiles.pooled import chance_of_match, resembles_pooled
from bayeskit.datafiles.table import Table
from bayeskit.numerics import Array

TOTAL = "(?:sub-?)?tota(?:ls?|le|al|ux)|sum|summe|(?:ins)?gesamt(?:ergebnis)?"
SUMMARY = f"{TOTAL}|overall|pooled|summary|mean|median"
POOLING = (
    r"(?:fixed|random|common|equal)[- ]effects?(?: model)?|[rfec]e model|prediction interval"
    r"|(?:d\+l|i-v|m-h) (?:pooled|overall|subtotal)(?: \w+)?"
)
SUMMARY_NAME = (
    rf"\W*(?:grand )?(?:{SUMMARY}|{POOLING})"
    rf"(?: (?:{SUMMARY}|effect|estimate|average|(?:of |for )?all\b.*)|\s*\(.*\))?\W*"
)
# Real groups have these words in their names too, so their numbers must confirm the hint.
SUMMARY_HINT = rf"\b(?:{SUMMARY}|average|all|combined|somme|suma|soma)\b"
POOLED_HINT = rf"{SUMMARY_HINT}|\b(?:{POOLING}|fixed|random|[rf]e|reml|ivw|meta|weighted)\b"
STUDY_NAME = r"\d|^.$"  # Smith 2004, Site 7, B
LUCK = 1e-3  # A row with an ordinary name is refused if a real study would match less often.
SUBGROUP_ROWS = 30  # The first subgroup's pooled row is looked for this far down.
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


def refuse_pooled_rows(table: Table, estimates: pd.DataFrame) -> None:
    """Refuse a row whose estimate and standard error are those of other rows, pooled."""
    values = estimates.to_numpy()
    if (values[:, 1] > 0).all() and (row := next(_pooled_rows(table, values), None)) is not None:
        raise table.error(
            estimates.index[row],
            table.header.positions[estimates.columns[0]],
            f"{values[row, 0]:.15g} with standard error {values[row, 1]:.15g} is the pooled "
            "estimate of other rows, so this looks like a totals row. Delete the row or, if it is "
            "a real study, move it and give it a study's name.",
        )


def _pooled_rows(table: Table, values: Array) -> Iterator[int]:
    for cells in _edges(table).values():
        hinted = cells.index[cells.str.contains(POOLED_HINT, case=False)]
        rows = table.cells.index.get_indexer(hinted)
        if 0 < len(rows) <= len(values) / 2 and _all_summarise(values, rows, resembles_pooled):
            yield rows[0]

    last = len(values) - 1
    if _lacks_its_name(table) and resembles_pooled(values[last], values[:last]):
        yield last
    # Pooled rows mostly come last. The many other places give luck more tries, so need more proof.
    places = {0, *range(min(last, SUBGROUP_ROWS)), max(last - 2, 0), max(last - 1, 0), last}
    for row in sorted(places):
        tries = 1 if row == last else 5 if row in (0, last - 1) else 10 * len(places)
        chance = chance_of_match(values[row], values[:row] if row else values[1:])
        if chance < 1 and tries * chance * _odds_by_name(table, row) < LUCK:
            yield row


def _odds_by_name(table: Table, row: int) -> float:
    """How much a row's name speaks for a real study, where the others' names follow a pattern."""
    for cells in _edges(table).values():
        if cells.is_unique and not cells.str.fullmatch(NUMBER_LIKE.pattern).any():
            fits = cells.str.contains(STUDY_NAME)
            if fits.drop(own := table.cells.index[row]).all():
                return 20 if fits[own] else 1 / 30
    return 1


def _edges(table: Table) -> dict[int, pd.Series]:
    """The top and bottom of each column that has words."""
    cells = table.cells
    if len(cells) > 2 * EDGE_ROWS:
        cells = pd.concat([cells.head(EDGE_ROWS), cells.tail(EDGE_ROWS)])
    return {i: own.str.strip() for i, own in cells.items() if own.str.contains("[A-Za-z]").any()}


def _all_sum_up(values: Array, rows: NDArray[np.intp], names: pd.Series) -> bool:
    data = np.delete(values, rows, axis=0)
    if data.size < 3 or len(data) <= len(rows):
        return False
    if rows[0] == len(data) and "average" in names.iloc[0].lower():
        return np.allclose(values[rows[0]], data.mean(axis=0), rtol=0.01, atol=0)
    return _all_summarise(values, rows, _is_sum)


def _all_summarise(
    values: Array, rows: NDArray[np.intp], test: Callable[[Array, Array], bool]
) -> bool:
    """Whether each of ``rows`` passes ``test`` with the block above it or with all other rows."""
    others = np.delete(values, rows, axis=0)
    return all(
        test(values[row], values[start:row]) or test(values[row], others)
        for start, row in zip([0, *(rows[:-1] + 1)], rows, strict=True)
    )


def _is_sum(row: Array, parts: Array) -> bool:
    return bool(row.any()) and np.allclose(row, parts.sum(axis=0), rtol=1e-9, atol=0)


def _lacks_its_name(table: Table) -> bool:
    """Whether the last row alone leaves some column empty."""
    empty = table.cells == ""
    return len(empty) > 2 and bool((empty.iloc[-1] & ~empty.iloc[:-1].any()).any())


def _beyond_luck(last: Array, above: Array) -> bool:
    """Few or small whole numbers, as in 1, 2, 3, add up by chance."""
    small_counts = np.abs(last).max() < 20 and not (above % 1).any()
    return bool(len(above) > 2 and np.count_nonzero(above) > 3 and not small_counts)
