"""Split a CSV or TSV file into cells with Arrow's reader, allowing for R's untitled row names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bayeskit.datafiles.table import (
    NUMBER_LIKE,
    SEARCHED_ROWS,
    TEXT,
    RawTable,
    filled_rows,
    find_header,
    header_score,
)
from bayeskit.errors import InputError

# A few accented letters cannot tell one 8-bit code page from another, so only one is offered.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SINGLE_COLUMN = "\x1f"  # The reader insists on a delimiter, so it gets one that never occurs.
TOP = re.compile(rf"(?:[^\r\n]*(?:\r\n?|\n|$)){{,{SEARCHED_ROWS}}}")
type Blocks = dict[int, pd.DataFrame]  # the rows of each length, indexed by row number


def read_delimited(
    source: str, content: bytes, numbers: Sequence[str], labels: Sequence[str], encoding: str | None
) -> RawTable:
    """Return the cells under the header that has the requested ``numbers`` and ``labels``."""
    text, names = _decode(source, content, encoding), [*numbers, *labels]
    top = next(TOP.finditer(text))[0]
    delimiter, rows = _delimiter_and_rows(top, names)
    header = find_header(source, rows, names)
    usual_length = max(len(row) for row in rows[header.row - 1 :][:2])
    blocks = {
        length: block.loc[header.row + 1 :]
        for length, block in _split(text, delimiter, usual_length).items()
    }
    table = RawTable(source, header, pd.DataFrame(), delimiter)
    if '"' in text:
        _check_quotes(table, blocks, newline=max("\n\r", key=top.count))
        if len(header.cells) == 1:  # "" is how pandas writes a missing value in a lone column.
            blocks[1] = blocks.get(1, pd.DataFrame()).replace("", "NaN")
    blocks = {length: rows for length, block in blocks.items() if len(rows := filled_rows(block))}

    # A surplus empty cell may have been pushed out by a stray delimiter or a row name, unless the
    # last column cannot be empty, or every row has one and starts with something else.
    padding_is_safe = len(blocks) == 1 or header.width - 1 in header.positions.values()
    if list(blocks) == [len(header.cells) + 1]:
        (block,), columns = blocks.values(), [header.positions[name] for name in numbers]
        quoted = all(line.startswith('"') for line in top.splitlines() if line)
        if has_row_names(block, columns, quoted):
            table = replace(table, header=header.shifted())
        elif may_have_row_names(block, columns):
            padding_is_safe = starts_with_labels(block, [header.positions[name] for name in labels])
    return _joined_blocks(table, blocks, padding_is_safe)


def _decode(source: str, content: bytes, encoding: str | None) -> str:
    if encoding is None:
        guess = chardet.detect(content, include_encodings=ENCODINGS, max_bytes=len(content) + 1)
        encoding = guess["encoding"]
    if encoding is None:
        raise InputError(f"{source} is neither text nor xlsx. Save it as CSV or xlsx.")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{source} cannot be read as {encoding!r} ({error}). Save it as UTF-8, or name its "
            'encoding under [data], such as encoding = "cp1250".'
        ) from error
    if "\0" in text:
        raise InputError(
            f"{source} contains null characters, so it is damaged or its encoding is mistaken. "
            "Save it again as UTF-8."
        )
    return text or "\n"


def _delimiter_and_rows(top: str, names: Sequence[str]) -> tuple[str, list[list[str]]]:
    """Return the delimiter that gives the best header, and the top rows split by it.

    Judging by the header means that decimal commas cannot mislead.
    """
    readings = []
    for delimiter in [SINGLE_COLUMN, *(mark for mark in ",;\t| " if mark in top)]:
        numbered = (
            (number, row)
            for block in _split(top, delimiter, 1).values()
            for number, row in zip(block.index, block.to_numpy(na_value="").tolist(), strict=True)
        )
        rows = [row for _, row in sorted(numbered)]
        header = max(rows, key=lambda row: header_score(row, names))
        found, words, length = header_score(header, names)
        # Titles have spaces too, so a space must bring out more of the names than any other mark.
        # Runs of spaces align columns, and do not count them.
        if delimiter != " " or all(header[1:-1]):
            score = found, delimiter != " ", words, length > 1, -rows.index(header)
            readings.append((score, delimiter, rows))
    return max(readings, key=lambda reading: reading[0])[1:]


def _split(text: str, delimiter: str, length: int) -> Blocks:
    """Return the rows, grouped by their length, since Arrow reads one length at a time.

    An empty cell is missing, unless it is quoted.
    """
    if delimiter != " " and '"' in text and ' "' in text:  # A space would hide a quote from Arrow.
        text = re.sub(rf'(?<![^{delimiter}\r\n]) *("[^"]*(?:""[^"]*)*")', r"\1", text)
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        others[row.actual_columns][row.number] = row.text
        return "skip"

    content, columns = text.encode(), [str(i) for i in range(length)]
    cells = pyarrow.csv.read_csv(
        pa.py_buffer(content),
        # Only a single thread numbers the rows, and only a single block holds any open quote.
        pyarrow.csv.ReadOptions(
            column_names=columns, use_threads=False, block_size=min(len(content) + 1, 2**30)
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            ignore_empty_lines=False,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    ).to_pandas(types_mapper=lambda _: TEXT)
    aside = [number for rows in others.values() for number in rows]
    cells.index = pd.RangeIndex(1, len(cells) + len(aside) + 1).difference(aside)
    return {length: cells.set_axis(range(length), axis=1)} | {
        other: _split("\n".join(rows.values()), delimiter, other)[other].set_axis(list(rows))
        for other, rows in others.items()
    }


def _check_quotes(table: RawTable, blocks: Blocks, newline: str) -> None:
    """Refuse a cell that holds whole rows, which is the sign of a quotation mark left open."""
    width = len(table.header.cells)
    for column, cells in (item for block in blocks.values() for item in block.items()):
        for row, cell in cells[cells.str.contains(newline, regex=False)].items():
            lines = (line.split(table.delimiter) for line in cell.splitlines()[1:])
            if any(len(line) >= width and any(map(NUMBER_LIKE.fullmatch, line)) for line in lines):
                problem = 'a quotation mark (") is left open and swallows the rows below'
                raise table.error(row, column, f"{problem}. Close it or remove it.")


def _joined_blocks(table: RawTable, blocks: Blocks, padding_is_safe: bool) -> RawTable:
    """Put the rows back in order, if each has a cell under every title and none beyond."""
    width, delimiter = len(table.header.cells), str(table.delimiter)
    for length, block in sorted(blocks.items(), key=lambda item: item[1].index[0]):
        is_short = length < table.header.width
        if is_short or (length > width and not padding_is_safe):
            row = block.index[0]
        elif length > width and len(surplus := filled_rows(block.iloc[:, width:])):
            row = surplus.index[0]
        else:
            continue
        problem = (
            "ends before this column. Complete it, or delete it if it is a note or a total."
            if is_short
            else f"has {length} cells, but the header has {width}. Put quotes around values that "
            f"contain {delimiter!r}, or name every column. If the rows start with R's row names, "
            "add a title for them at the start of the header."
        )
        shown = delimiter.join(block.loc[row].fillna(""))
        raise table.error(row, min(length, width), f"the row {shown!r} {problem}")
    parts = [block.reindex(columns=range(width)).astype(TEXT) for block in blocks.values()]
    return replace(table, cells=pd.concat(parts).sort_index().fillna("")) if parts else table


def may_have_row_names(cells: pd.DataFrame, numbers: Sequence[int]) -> bool:
    """Return whether the first column could be names, with the numbers one column further right."""
    return (
        _each_has_a_number(cells, numbers, 1) and cells[0].is_unique and not _has_decimals(cells[0])
    )


def starts_with_labels(cells: pd.DataFrame, labels: Sequence[int]) -> bool:
    """Return whether the first column is requested labels, and the second has decimal numbers."""
    return 0 in labels and not _each_has_a_number(cells, [0], 0) and _has_decimals(cells[1])


def has_row_names(cells: pd.DataFrame, numbers: Sequence[int], quoted: bool) -> bool:
    """Return whether rows that are a cell longer than the header plainly start with a row name."""
    if cells.iloc[:, -1].isna().all() or not may_have_row_names(cells, numbers):
        return False
    return (
        quoted
        or not _each_has_a_number(cells, numbers, 0)
        or (0 in numbers and _starts_with_row_numbers(cells))
    )


def refuse_slipped_header(table: RawTable, numbers: Sequence[int]) -> None:
    """Refuse a file with row names whose header a spreadsheet has padded at the wrong end."""
    cells, last = table.cells, table.header.width
    if (
        last in cells
        and table.header.title(0)
        and (cells[last] != "").any()
        and _starts_with_row_numbers(cells)
        and may_have_row_names(cells, numbers)
    ):
        raise table.error(
            table.header.row,
            last,
            "this column has no title, and the first counts the rows, as R's row names do. Move "
            "the titles one column to the right or, if they are in place, name this column.",
        )


def _each_has_a_number(cells: pd.DataFrame, columns: Sequence[int], shift: int) -> bool:
    """Return whether each column, taken ``shift`` places to the right, holds some number."""
    return all(cells[i + shift].str.fullmatch(NUMBER_LIKE.pattern).any() for i in columns)


def _has_decimals(cells: pd.Series) -> bool:
    return cells.str.fullmatch(r"\s*[-+]?\d*[.,]\d+\s*").any()


def _starts_with_row_numbers(cells: pd.DataFrame) -> bool:
    return len(cells) > 1 and all(cell == str(i) for i, cell in enumerate(cells[0], 1))
