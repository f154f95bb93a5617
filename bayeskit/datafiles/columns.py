"""Read the requested columns of a data file."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from bayeskit.datafiles.delimited import read_delimited
from bayeskit.datafiles.numerals import holds_numbers, read_numbers, settle_decimal_mark
from bayeskit.datafiles.row_names import refuse_slipped_header
from bayeskit.datafiles.table import TEXT, Table
from bayeskit.datafiles.totals import refuse_named_totals, refuse_pooled_rows, refuse_summed_totals
from bayeskit.datafiles.workbook import read_workbook
from bayeskit.errors import InputError

ZIP_SIGNATURE = b"PK\x03\x04"
GAPS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL")  # as programs write a missing label


def read_columns(
    path: Path,
    numbers: Sequence[str],
    labels: Sequence[str] = (),
    *,
    factors: Sequence[str] = (),
    either: Sequence[str] = (),
    gaps: bool = False,
    estimates: tuple[str, str] | Callable[[pd.DataFrame], pd.DataFrame] | None = None,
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
    factors : sequence of str
        Columns of labels that may repeat, such as each person's arm.
    either : sequence of str
        Columns that are read as ``numbers`` if most of their cells are, and else as ``factors``.
    gaps : bool
        Whether a missing value is returned as NaN. Otherwise it is refused.
    estimates : (str, str) or callable, optional
        The two of ``numbers`` that hold estimates and their standard errors, or a function that
        makes those two columns from all of them. A row that pools the others is then refused.
    sheet : str, optional
        The sheet of a workbook. By default, the one that has the columns.
    decimal : {".", ","}, optional
        The decimal mark. By default, the one that the file's values show.
    encoding : str, optional
        The encoding of a text file. By default, Unicode or Windows-1252 as detected.

    Returns
    -------
    pandas.DataFrame
        The columns under the requested names, indexed by the row number in the file: float64 for
        ``numbers``, str for ``labels`` and categorical for ``factors``. ``attrs["other_columns"]``
        has the title and the first two cells of each column that was not requested.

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
    texts = [*labels, *factors]
    if not (numbers or factors or either) or not all(map(str.strip, (*numbers, *texts, *either))):
        raise InputError(f"{path}: name at least one column of numbers, and leave no name blank.")
    if both := {*numbers, *either} & set(texts):
        raise InputError(
            f"{path}: column {min(both)!r} is requested as both numbers and labels. "
            "Take the labels from another column."
        )

    table = _read_table(path, numbers, texts, either, sheet, encoding)
    if table.cells.empty:
        raise InputError(
            f"{table.source} has no data below the header in row {table.header.row}. "
            "Add the data or choose another file."
        )
    position = table.header.positions
    numbers = [*numbers, *(name for name in either if holds_numbers(table, position[name]))]
    factors = [*factors, *(name for name in either if name not in numbers)]
    columns = [position[name] for name in numbers]
    refuse_slipped_header(table, columns)
    refuse_named_totals(table)
    mark = decimal or settle_decimal_mark(table, columns)
    result = pd.DataFrame(
        {name: read_numbers(table, position[name], mark, gaps) for name in numbers},
        table.cells.index,
        copy=False,
    )
    if numbers:
        refuse_summed_totals(table, result)
    if estimates:
        pairs = estimates(result) if callable(estimates) else result[list(estimates)]
        refuse_pooled_rows(table, pairs)
    for name in factors:
        result[name] = _read_factor(table, position[name], gaps)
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
    either: Sequence[str],
    sheet: str | None,
    encoding: str | None,
) -> Table:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from error
    if content.startswith(ZIP_SIGNATURE):
        return read_workbook(str(path), content, [*numbers, *either], labels, sheet)
    if sheet is not None:
        raise InputError(f'{path} is not an xlsx workbook. Remove sheet = "{sheet}" from [data].')
    return read_delimited(str(path), content, numbers, [*labels, *either], encoding)


def _read_factor(table: Table, column: int, gaps: bool = False) -> pd.Series:
    """Only the distinct cells are tidied, and there are few of them."""
    codes, cells = table.cells[column].factorize()
    tidy = cells.str.strip().str.normalize("NFC")
    merged, levels = tidy.where(~tidy.isin(GAPS if gaps else [""])).factorize()
    labels = pd.Series(pd.Categorical.from_codes(merged[codes], levels), table.cells.index)
    if not gaps and merged.min() < 0:
        row = labels.isna().idxmax()
        raise table.error(row, column, "the label is missing. Fill it in or delete the row.")
    return labels


def _read_labels(table: Table, column: int) -> pd.Series:
    labels = _read_factor(table, column).astype(TEXT)
    if len(repeats := labels[labels.duplicated()]):
        label = repeats.iloc[0]
        raise table.error(
            repeats.index[0],
            column,
            f"{label!r} is already the label of row {labels[labels == label].index[0]}. Each "
            "group takes one row, so combine the two or rename one.",
        )
    return labels
