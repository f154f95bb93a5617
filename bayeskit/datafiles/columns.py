"""Read the requested columns of a data file."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bayeskit.datafiles.delimited import read_delimited
from bayeskit.datafiles.numerals import read_numbers, settle_decimal_mark
from bayeskit.datafiles.row_names import refuse_slipped_header
from bayeskit.datafiles.table import Table
from bayeskit.datafiles.totals import refuse_named_totals, refuse_pooled_rows, refuse_summed_totals
from bayeskit.datafiles.workbook import read_workbook
from bayeskit.errors import InputError

ZIP_SIGNATURE = b"PK\x03\x04"


def read_columns(
    path: Path,
    numbers: Sequence[str],
    labels: Sequence[str] = (),
    *,
    estimates: tuple[str, str] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read named columns from a CSV, TSV or xlsx file.

    Parameters
    ----------
    path : Path
        The file. Its format is recognised from its content.
    numbers : sequence of str
        Columns of finite numbers. Names match whatever their case, spaces and underscores.
    labels : sequence of str
        Columns of group labels, each label used once.
    estimates : (str, str), optional
        The two of ``numbers`` that hold estimates and their standard errors. A row that pools
        the others is then refused.
    sheet : str, optional
        The sheet of a workbook. By default, the one that has the columns.
    decimal : {".", ","}, optional
        The decimal mark. By default, the one that the file's values show.
    encoding : str, optional
        The encoding of a text file. By default, Unicode or Windows-1252 as detected.

    Returns
    -------
    pandas.DataFrame
        The columns under the requested names, float64 for ``numbers`` and str for ``labels``,
        indexed by the row number in the file. ``attrs["other_columns"]`` has the title and the
        first two cells of each column that was not requested.

    Raises
    ------
    InputError
        If the file is unreadable or ambiguous, or has a missing value, a repeated label or a
        totals row.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "sites.csv")
    ...     _ = path.write_text("Site;Effect\\n007;1,5\\nNA;-2\\n")
    ...     read_columns(path, ["effect"], ["site"]).to_dict("index")
    {2: {'effect': 1.5, 'site': '007'}, 3: {'effect': -2.0, 'site': 'NA'}}
    """
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal = {decimal!r} is not a decimal mark. Use "." or ",".')
    if not numbers or not all(name.strip() for name in (*numbers, *labels)):
        raise InputError(f"{path}: name at least one column of numbers, and leave no name blank.")
    if both := set(numbers) & set(labels):
        raise InputError(
            f"{path}: column {min(both)!r} is requested as both numbers and labels. "
            "Take the labels from another column."
        )

    table = _read_table(path, numbers, labels, sheet, encoding)
    if table.cells.empty:
        raise InputError(
            f"{table.source} has no data below the header in row {table.header.row}. "
            "Add the data or choose another file."
        )
    position = table.header.positions
    columns = [position[name] for name in numbers]
    refuse_slipped_header(table, columns)
    refuse_named_totals(table)
    mark = decimal or settle_decimal_mark(table, columns)
    result = pd.DataFrame(
        {name: read_numbers(table, position[name], mark) for name in numbers}, copy=False
    )
    refuse_summed_totals(table, result)
    if estimates:
        refuse_pooled_rows(table, result[list(estimates)])
    for name in labels:
        result[name] = _read_labels(table, position[name])
    result = result.rename_axis("row")
    result.attrs["other_columns"] = [
        (table.header.title(column), cells.str.strip().tolist())
        for column, cells in table.cells.head(2).items()
        if column not in position.values()
    ]
    return result


def _read_table(
    path: Path,
    numbers: Sequence[str],
    labels: Sequence[str],
    sheet: str | None,
    encoding: str | None,
) -> Table:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from error
    if content.startswith(ZIP_SIGNATURE):
        return read_workbook(str(path), content, numbers, labels, sheet)
    if sheet is not None:
        raise InputError(f'{path} is not an xlsx workbook. Remove sheet = "{sheet}" from [data].')
    return read_delimited(str(path), content, numbers, labels, encoding)


def _read_labels(table: Table, column: int) -> pd.Series:
    labels = table.cells[column].str.strip().str.normalize("NFC")
    if len(blank := labels[labels == ""]):
        raise table.error(
            blank.index[0], column, "the label is missing. Fill it in or delete the row."
        )
    if len(repeats := labels[labels.duplicated()]):
        label = repeats.iloc[0]
        raise table.error(
            repeats.index[0],
            column,
            f"{label!r} is already the label of row {labels[labels == label].index[0]}. Each "
            "group takes one row, so combine the two or rename one.",
        )
    return labels
