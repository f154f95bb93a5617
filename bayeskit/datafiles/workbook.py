"""Turn one sheet of an xlsx workbook into cells."""

import io
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from typing import Any

import openpyxl  # type: ignore[import-untyped]
import pandas as pd

from bayeskit.datafiles.table import (
    SEARCHED_ROWS,
    TEXT,
    RawTable,
    filled_rows,
    find_header,
    header_score,
    simplified,
)
from bayeskit.errors import InputError, unknown_name
from bayeskit.process import silenced

type Sheet = list[tuple[Any, ...]]


def read_workbook(file: str, content: bytes, names: Sequence[str], sheet: str | None) -> RawTable:
    """Return the cells of the named sheet, or else of the one that has the columns."""
    tops = _load(file, content, max_row=SEARCHED_ROWS)
    title = _named_sheet(file, tops, sheet) if sheet else _sheet_with(file, tops, names)
    source = f"{file}, sheet {title!r}"
    header = find_header(source, _shown_rows(tops[title]), names)

    body = _load(file, content, only=title)[title][header.row :]
    width = max(map(len, [header.cells, *body]))

    def cells(as_text: Callable[[Any], str]) -> pd.DataFrame:
        rows = [[*map(as_text, row), *[""] * (width - len(row))] for row in body]
        index = range(header.row + 1, header.row + 1 + len(rows))
        return filled_rows(pd.DataFrame(rows, index, range(width), TEXT))

    table = RawTable(source, header, cells(_shown), stored=cells(_stored))

    requested = (
        (number, column, row[column])
        for number, row in enumerate(body, header.row + 1)
        for column in header.positions.values()
        if column < len(row)
    )
    formulas: Sheet = []  # reading them takes as long again, so it waits for a cell with no value
    for number, column, cell in requested:
        if cell.data_type == "e" and cell.value not in ("#N/A", "#NULL!"):  # Those two are missing.
            raise table.error(number, column, f"the cell shows {cell.value}. Correct it.")
        # A formula whose saved result is "" also has no value, but it has the type "str".
        if cell.value is None and cell.data_type != "str":
            formulas = formulas or _load(file, content, only=title, formulas=True)[title]
            if (typed := formulas[number - 1][column]).data_type == "f":
                raise table.error(
                    number,
                    column,
                    f"the formula {typed.value} has no saved result. Open the file in a "
                    "spreadsheet program and save it again.",
                )
    return table


def _load(
    file: str,
    content: bytes,
    *,
    only: str | None = None,
    max_row: int | None = None,
    formulas: bool = False,
) -> dict[str, Sheet]:
    try:
        with (
            silenced(),  # They concern styles and extensions.
            closing(
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=not formulas)
            ) as book,
        ):
            sheets = [sheet for sheet in book.worksheets if only in (None, sheet.title)]
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs record too small a size.
            return {sheet.title: list(sheet.iter_rows(max_row=max_row)) for sheet in sheets}
    except Exception as error:  # A damaged workbook fails with any zip, XML or lookup error.
        raise InputError(
            f"{file} is not a readable xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from error


def _named_sheet(file: str, sheets: dict[str, Sheet], name: str) -> str:
    matches = [title for title in sheets if simplified(title) == simplified(name)]
    if not matches:
        raise InputError(f"{file}: {unknown_name('sheet', name, sheets)}")
    return name if name in matches else matches[0]


def _sheet_with(file: str, sheets: dict[str, Sheet], names: Sequence[str]) -> str:
    found = {
        title: max(header_score(row, names)[0] for row in _shown_rows(sheet))
        for title, sheet in sheets.items()
        if any(cell.value is not None for row in sheet for cell in row)
    }
    if not found:
        raise InputError(f"{file} is empty. It needs a header row with the data below it.")
    complete = [title for title, count in found.items() if count == len(names)]
    if len(complete) > 1:
        raise InputError(
            f"{file}: the sheets {', '.join(map(repr, complete))} all have these columns. "
            f'Choose one under [data], such as sheet = "{complete[0]}".'
        )
    return max(found, key=found.__getitem__)


def _shown_rows(sheet: Sheet) -> list[list[str]]:
    return [[_shown(cell) for cell in row] for row in sheet]


def _shown(cell: Any) -> str:
    """Return the cell as a label, as the sheet shows it: 7 in the format 000 is 007."""
    if cell.value is None:
        return ""
    if isinstance(cell.value, datetime):
        return str(cell.value).removesuffix(" 00:00:00")
    if type(cell.value) is int and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value).removesuffix(".0" if type(cell.value) is float else "")


def _stored(cell: Any) -> str:
    """Return the cell as a value: 1.234 is 1234e-3, which reads alike under either decimal mark."""
    if type(cell.value) is not float:
        return _shown(cell)
    sign, digits, exponent = Decimal(repr(cell.value)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
