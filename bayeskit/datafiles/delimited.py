"""Split a CSV or TSV file into cells."""

import csv
import io
import re
from collections.abc import Sequence

import chardet
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bayeskit.datafiles.header import (
    NUMBER_LIKE,
    SEARCHED_ROWS,
    Header,
    find_header,
    likeliest_header,
)
from bayeskit.datafiles.table import Table, cells_from
from bayeskit.errors import InputError

# A few accented letters cannot tell one 8-bit code page from another, so only one is offered.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
DELIMITERS = ",;\t|"
SINGLE_COLUMN = "\x1f"  # Parsers insist on a delimiter, so they get one that never occurs.
SAMPLE_CHARACTERS = 200_000
SAMPLE_LINES = 30


def read_delimited(
    source: str, content: bytes, names: Sequence[str], encoding: str | None
) -> Table:
    text = _decode(source, content, encoding)
    if "\0" in text:
        raise InputError(
            f"{source} contains null characters, so it is damaged or its encoding is mistaken. "
            "Save it again as UTF-8."
        )
    top = io.StringIO(text[:SAMPLE_CHARACTERS], newline=None).readlines()[:SEARCHED_ROWS]
    delimiter = _detect_delimiter(top or [""], names)
    header = find_header(source, _split(source, "".join(top), delimiter), names)
    cells = _regular_cells(text, delimiter, header)
    if cells is None:
        cells = _checked_cells(source, text, delimiter, header)
    return Table(source, header, cells, delimiter)


def _decode(source: str, content: bytes, encoding: str | None) -> str:
    if encoding is None:
        guess = chardet.detect(content, include_encodings=ENCODINGS, max_bytes=len(content) + 1)
        encoding = guess["encoding"]
    if encoding is None:
        raise InputError(f"{source} is neither text nor xlsx. Save it as CSV or xlsx.")
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{source} cannot be read as {encoding!r} ({error}). Save it as UTF-8, or name its "
            'encoding under [data], such as encoding = "cp1250".'
        ) from error


def _detect_delimiter(lines: list[str], names: Sequence[str]) -> str:
    """Offer only the delimiters in the header line, so decimal commas cannot mislead."""
    # A name such as "weight, kg" is masked so that its comma is not taken for a delimiter.
    for name in names:
        lines = [re.sub(f"(?i){re.escape(name)}", lambda m: _masked(m[0]), x) for x in lines]
    rows = [re.split(f"[{DELIMITERS}]", line.replace('"', "")) for line in lines]
    start = likeliest_header(rows, [_masked(name) for name in names])
    candidates = [mark for mark in DELIMITERS if mark in lines[start]]
    if len(candidates) < 2:
        return candidates[0] if candidates else SINGLE_COLUMN
    sample = "".join(lines[start : start + SAMPLE_LINES])
    dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter else SINGLE_COLUMN


def _masked(name: str) -> str:
    return re.sub(f"[{DELIMITERS}]", " ", name)


def _split(source: str, text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        rows.extend(
            csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        )
    except csv.Error as error:
        raise _open_quote(f"{source}, row {len(rows) + 1}") from error
    return rows


def _regular_cells(text: str, delimiter: str, header: Header) -> pd.DataFrame | None:
    """Read a file of equally long, one-line rows at full speed. Return None for any other."""
    quoted = '"' in text
    columns = [str(i) for i in range(len(header.cells))]
    try:
        body = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(column_names=columns, skip_rows_after_names=header.row),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=quoted
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    last_row = header.row + len(body)
    cells = pd.DataFrame(
        {i: pd.array(column, dtype="str") for i, column in enumerate(body.columns)},
        index=range(header.row + 1, last_row + 1),
    )
    if quoted and (
        last_row != text.count("\n") + (not text.endswith("\n"))  # A quote spans lines.
        or any(cells[i].str.startswith(" ").any() for i in cells)  # A space may hide a quote.
        or (len(columns) == 1 and (cells[0] == "").any())  # "" is not an empty row.
    ):
        return None
    return cells


def _checked_cells(source: str, text: str, delimiter: str, header: Header) -> pd.DataFrame:
    rows = _split(source, text, delimiter)[header.row :]
    width = len(header.cells)
    named = max(i for i, cell in enumerate(header.cells, 1) if cell)
    filled = {number: row for number, row in enumerate(rows, header.row + 1) if _has_text(row)}
    # A surplus empty cell may have been pushed out by a stray delimiter, unless every row has
    # one or the last column cannot be empty.
    padding_is_safe = (
        len(set(map(len, filled.values()))) == 1 or named - 1 in header.positions.values()
    )
    for number, row in filled.items():
        for column, cell in enumerate(row):
            if "\n" in cell and _swallowed_a_row(cell, delimiter, width):
                raise _open_quote(f"{source}, row {number}, column {header.name(column)}")
        if len(row) < named:
            raise InputError(
                f"{source}, row {number}, column {header.name(len(row))}: the row "
                f"{delimiter.join(row)!r} ends before this column. Complete it, or delete it if "
                "it is a note or a total."
            )
        if len(row) > width and (_has_text(row[width:]) or not padding_is_safe):
            raise InputError(
                f"{source}, row {number}, column {width + 1}: the row {delimiter.join(row)!r} has "
                f"{len(row)} cells, but the header has {width}. Put quotes around values that "
                f"contain {delimiter!r}, or name every column."
            )
    if width == 1 and [""] in rows and '\n""' in text:
        # This is how pandas writes a missing value in a file of one column.
        raise InputError(
            f"{source}, row {header.row + 1 + rows.index([''])}, column {header.name(0)}: the "
            "value is missing. Fill it in or delete the row."
        )
    return cells_from(rows, header.row + 1, width)


def _has_text(cells: list[str]) -> bool:
    return bool("".join(cells).strip())


def _swallowed_a_row(cell: str, delimiter: str, width: int) -> bool:
    lines = (line.split(delimiter) for line in cell.split("\n")[1:])
    return any(len(line) == width and any(map(NUMBER_LIKE.fullmatch, line)) for line in lines)


def _open_quote(place: str) -> InputError:
    return InputError(
        f'{place}: a quotation mark (") is left open and swallows the rows below. '
        "Close it or remove it."
    )
