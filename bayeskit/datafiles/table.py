"""A file's cells as text, whichever format they came from, and the header above them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from bayeskit.errors import InputError, unknown_name

SEARCHED_ROWS = 200
NUMBER_LIKE = re.compile(r"\s*[-+]?[.,]?\d[\d.,eE+-]*\s*")
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # "str" means this only from pandas 3 on


@dataclass(frozen=True)
class Header:
    """The header's row number, its cells, and the position of each requested column."""

    row: int
    cells: list[str]
    positions: dict[str, int]

    @property
    def width(self) -> int:
        """How many columns there are, up to the last one with a title."""
        return max(i for i, cell in enumerate(self.cells, 1) if cell)

    def shifted(self) -> Header:
        """Return the header with an untitled column in front."""
        return Header(self.row, ["", *self.cells], {k: i + 1 for k, i in self.positions.items()})

    def title(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def name(self, column: int) -> str:
        return repr(title) if (title := self.title(column)) else str(column + 1)


@lru_cache(maxsize=4096)
def simplified(name: str) -> str:
    """Drop what people vary freely in a name: case, spaces, underscores and invisible marks."""
    return re.sub(r"[\s_\ufeff\u200b]", "", unicodedata.normalize("NFKC", name).casefold())


def header_score(row: Sequence[str], names: Sequence[str]) -> tuple[int, int, int]:
    """Score a row as the header, by its counts of requested names, of words and of cells.

    A title above the table may repeat a name, but is narrower than the header.
    """
    present = {simplified(cell) for cell in row}
    words = sum(any(map(str.isalpha, cell)) and not NUMBER_LIKE.fullmatch(cell) for cell in row)
    return sum(simplified(name) in present for name in names), words, len(row)


def find_header(source: str, rows: list[list[str]], names: Sequence[str]) -> Header:
    """Return the row that best matches the names, and refuse it unless it has them all."""
    if not any(re.search(r"\w", cell) for row in rows for cell in row):
        raise InputError(f"{source} is empty. It needs a header row with the data below it.")
    index = max(range(len(rows)), key=lambda i: header_score(rows[i], names))
    cells = [cell.strip() for cell in rows[index]]
    place = f"{source}, row {index + 1}"
    header = Header(index + 1, cells, {name: _position(place, cells, name) for name in names})
    if index and _looks_like_data(rows[index - 1], header):
        raise InputError(
            f"{source}, row {index}: this looks like data, but the header is below it. Move the "
            "header to the top or, if this row is part of a title, put an empty row after it."
        )
    return header


def _position(place: str, cells: list[str], name: str) -> int:
    exact = [i for i, cell in enumerate(cells) if cell == name]
    matches = exact or [i for i, cell in enumerate(cells) if simplified(cell) == simplified(name)]
    if not matches:
        raise InputError(f"{place}: {unknown_name('column', name, filter(None, cells))}")
    if len(matches) > 1:
        raise InputError(
            f"{place}: columns {matches[0] + 1} and {matches[1] + 1} are both called {name!r}. "
            "Rename one of them."
        )
    return matches[0]


def _looks_like_data(row: list[str], header: Header) -> bool:
    requested = [row[i] for i in header.positions.values() if i < len(row) and row[i].strip()]
    return len(requested) == len(header.positions) and any(map(NUMBER_LIKE.fullmatch, requested))


@dataclass(frozen=True)
class RawTable:
    """A file's header and cells. ``cells`` is indexed by the file's row number and by position."""

    source: str
    header: Header
    cells: pd.DataFrame
    delimiter: str | None = None
    stored: pd.DataFrame | None = None  # the numbers behind the cells, where the format has both
    decimal: str | None = None  # the mark, where the format fixes it
    level_orders: Mapping[int, list[str]] = field(default_factory=dict)  # of value labels

    @property
    def as_stored(self) -> RawTable:
        return self if self.stored is None else replace(self, cells=self.stored)

    @property
    def unrequested(self) -> pd.DataFrame:
        return self.cells.drop(columns=list(self.header.positions.values()))

    def with_rows(self, rows: pd.Series | pd.Index) -> RawTable:
        stored = None if self.stored is None else self.stored.loc[rows]
        return replace(self, cells=self.cells.loc[rows], stored=stored)

    def emptied(self, rows: pd.Series, column: int) -> RawTable:
        """Return the table with these rows of one column made blank."""

        def blank(cells: pd.DataFrame) -> pd.DataFrame:
            cells = cells.copy(deep=False)
            cells[column] = cells[column].mask(rows, "")
            return cells

        stored = None if self.stored is None else blank(self.stored)
        return replace(self, cells=blank(self.cells), stored=stored)

    def error(self, row: Hashable, column: int, problem: str) -> InputError:
        return InputError(f"{self.source}, row {row}, column {self.header.name(column)}: {problem}")


def filled_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that have anything but spaces in some cell."""
    empty = cells
    for column in cells:
        texts = empty[column]
        empty = empty.loc[texts.isna() | (texts == "") | texts.str.isspace()]
    return cells.drop(empty.index) if len(empty) else cells
