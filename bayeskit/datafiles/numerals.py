"""Settle the decimal mark of a file and read its numbers."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from bayeskit.datafiles.delimited import SINGLE_COLUMN
from bayeskit.datafiles.missing import is_missing
from bayeskit.datafiles.table import RawTable

OTHER_MARK = {".": ",", ",": "."}
SPACERS = " '\u2019\u00a0\u2009\u202f"
MINUS = "[\u2212\u2013]"
SAMPLE_ROWS = 1000


def settle_decimal_mark(table: RawTable, columns: list[int]) -> str:
    """Find the mark from a value that has one reading only, such as 0,5 or 1,234.5."""
    for cells in (table.cells.head(SAMPLE_ROWS), table.cells):
        marked = {column: _with_marks(cells[column]) for column in columns}
        votes = {
            mark: sum(_fits_only(x, mark).sum() for x in marked.values()) for mark in OTHER_MARK
        }
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)

    for column, values in marked.items():
        doubtful = values[_is_number(values, ".") & ~_plainly_decimal(table, values)]
        if doubtful.empty:
            continue
        if mark := _mark_of_other_columns(table):
            return mark
        value = doubtful.iloc[0]
        mark = "." if "." in value else ","
        raise table.error(
            doubtful.index[0],
            column,
            f"{value!r} could be {value.replace(mark, '')} or a number with three decimals. "
            f'Under [data], set decimal = "{OTHER_MARK[mark]}" for the first reading or '
            f'decimal = "{mark}" for the second.',
        )
    return "."


def holds_numbers(table: RawTable, column: int) -> bool:
    """Return whether most of a column's values are numbers, perhaps with % or a currency sign."""
    cells = table.cells[column]
    for some in (cells.iloc[:: len(cells) // SAMPLE_ROWS + 1], cells):
        text = _tidied(some.str.replace("[%$€£]", "", regex=True))
        if len(text := text[~is_missing(text)]):
            return bool((_is_number(text, ".") | _is_number(text, ",")).mean() > 0.5)
    return True


def read_numbers(table: RawTable, column: int, mark: str) -> pd.Series:
    """Return the column as floats, with NaN for a missing value."""
    cells = table.cells[column]
    with suppress(ValueError):  # Most columns need no tidying, which costs more than reading.
        if mark == "." or not cells.str.contains(".", regex=False).any():
            values = _to_floats(cells, mark)
            if np.isfinite(values).all():
                return values

    text = _tidied(cells)
    digits = text.where(_is_number(text, mark), "nan")
    values = _to_floats(digits.str.replace(f"[{OTHER_MARK[mark]}{SPACERS}]", "", regex=True), mark)
    unreadable = text[~np.isfinite(values)]
    if len(unreadable := unreadable[~is_missing(unreadable)]):
        raise table.error(unreadable.index[0], column, _why_unreadable(unreadable.head(1), mark))
    return values


def _to_floats(text: pd.Series, mark: str) -> pd.Series:
    pointed = text if mark == "." else text.str.replace(mark, ".")
    return pd.Series(np.asarray(pa.array(pointed).cast(pa.float64())), text.index, copy=True)


def _tidied(cells: pd.Series) -> pd.Series:
    return cells.str.strip().str.replace(MINUS, "-", regex=True)


def _with_marks(cells: pd.Series) -> pd.Series:
    """Return the cells that contain a full stop or a comma."""
    return _tidied(cells[cells.str.contains("[.,]")])


def _is_number(text: pd.Series, mark: str) -> pd.Series:
    gap = f"[{OTHER_MARK[mark]}{SPACERS}]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+"
    lakhs = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
    if mark == ".":
        whole += f"|{lakhs}"
    return text.str.fullmatch(
        rf"[-+]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )


def _fits_only(text: pd.Series, mark: str) -> pd.Series:
    """Return which texts are numbers with this decimal mark, and not with the other."""
    return _is_number(text, mark) & ~_is_number(text, OTHER_MARK[mark])


def _plainly_decimal(table: RawTable, marked: pd.Series) -> pd.Series:
    """Return which values surely have a decimal point, although 1.234 could mean 1234.

    That is so in a comma-separated file, and in a lone column with a mark in every value.
    """
    lone = table.delimiter == SINGLE_COLUMN and len(marked) == len(table.cells)
    return marked.str.contains(".", regex=False) & (table.delimiter == "," or lone)


def _mark_of_other_columns(table: RawTable) -> str | None:
    """Return the decimal mark on which the unrequested numeric columns agree, if they do."""
    marks = set()
    for column in table.unrequested:
        text = _tidied(table.cells[column])
        text = text[~is_missing(text)]
        marks |= {m for m in OTHER_MARK if _is_number(text, m).all() and _fits_only(text, m).any()}
    return marks.pop() if len(marks) == 1 else None


def _why_unreadable(cell: pd.Series, mark: str) -> str:
    value = cell.iloc[0]
    if value.lower().lstrip("+-") in ("inf", "infinity", "∞") or _is_number(cell, mark).all():
        return f"{value!r} is not finite. Correct it or delete the row."
    if _is_number(cell, OTHER_MARK[mark]).all():
        return (
            f"{value!r} does not fit the decimal mark {mark!r} in use for this file. Write every "
            f'number the same way, or set decimal = "{OTHER_MARK[mark]}" under [data].'
        )
    return (
        f"{value!r} is not a number. Write a plain number with no unit or symbol, or delete the "
        f'row if it is not data. If it marks a missing value, set missing = ["{value:.40}"].'
    )
