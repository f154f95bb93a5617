"""Read the requested columns of a data file."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.datafiles import selection
from bayeskit.datafiles.delimited import read_delimited, refuse_slipped_header
from bayeskit.datafiles.missing import describe_missing_code, find_missing_code, is_missing
from bayeskit.datafiles.numerals import holds_numbers, read_numbers, settle_decimal_mark
from bayeskit.datafiles.selection import KeptRows, one_row_each
from bayeskit.datafiles.stats_packages import SPSS_SIGNATURES, STATA_SIGNATURE, read_stats_file
from bayeskit.datafiles.table import TEXT, RawTable, simplified
from bayeskit.datafiles.totals import (
    refuse_average_row,
    refuse_named_totals,
    refuse_pooled_rows,
    refuse_summed_totals,
)
from bayeskit.errors import InputError, located
from bayeskit.process import exclusive

ZIP_SIGNATURE = b"PK\x03\x04"
type EstimateColumns = tuple[str, str] | Callable[[pd.DataFrame], pd.DataFrame]


def read_columns(
    path: Path,
    numbers: Sequence[str],
    labels: Sequence[str] = (),
    *,
    factors: Sequence[str] = (),
    either: Sequence[str] = (),
    gaps: bool = False,
    dropna: bool = False,
    missing: object = None,
    where: Mapping[str, object] | None = None,
    id: str | None = None,
    counts: Sequence[str] = (),
    estimates: EstimateColumns | None = None,
    totals: bool = True,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read named columns from a CSV, TSV, xlsx, SPSS or Stata file.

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
    dropna : bool
        Whether a row with a missing value is left out.
    missing : list or dict of lists, optional
        Codes for a missing value, for every column or by column. An undeclared -99, 999 or the
        like that lies far outside the rest is refused, unless the list is empty.
    where : dict, optional
        The rows to keep: for each column, a value or a list of values.
    id : str, optional
        The column that names each row's unit. Its repeated rows must agree, and count once.
    counts : sequence of str
        Those of ``numbers`` that a total would add up. Subgroups' totals are then refused too.
    estimates : (str, str) or callable, optional
        The two of ``numbers`` that hold estimates and their standard errors, or a function that
        makes those two columns from all of them. A row that pools the others is then refused.
    totals : bool
        Whether to look for totals rows, and refuse them.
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
        ``numbers``, str for ``labels`` and categorical for ``factors``.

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
    options = FileOptions(sheet, decimal, encoding, where or {}, missing, bool(totals))
    ids = [id] if id else []
    table, rows = Request(
        options,
        numbers=numbers,
        labels=labels,
        factors=factors,
        either=either,
        ids=ids,
        gaps=gaps or dropna,
        counts=counts,
        estimates=estimates,
    ).read(path)
    frame = rows.frame.dropna() if dropna else rows.frame
    with located(table.source):
        frame = one_row_each(frame, ids) if ids else frame
    for name in labels:
        _refuse_repeats(table, table.header.positions[name], frame[name].dropna())
    return frame.astype(dict.fromkeys(labels, TEXT))


@dataclass(frozen=True)
class FileOptions:
    """How to read a file, whatever the model. A study file gives these under [data]."""

    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    where: Mapping[str, object] = field(default_factory=dict)
    missing: object = None
    totals: bool = True
    dropna: bool = False
    id: str | list[str] | bool | None = None  # False says that every row is a separate unit.

    def __post_init__(self) -> None:
        for key in ("totals", "dropna"):
            if not isinstance(value := getattr(self, key), bool):
                raise InputError(f"{key} = {value!r:.60} must be true or false, without quotes.")
        if not all(isinstance(name, str) for name in self.ids):
            raise InputError(f'id = {self.id!r:.60} must name a column, as in id = "user_id".')

    @property
    def ids(self) -> list[Any]:
        """The columns that together name a row's unit."""
        if self.id is None or self.id is False:
            return []
        return self.id if isinstance(self.id, list) else [self.id]


@dataclass(frozen=True)
class Request:
    """What to read, in the terms of `read_columns`. Here ``labels`` and ``ids`` may repeat."""

    options: FileOptions
    numbers: Sequence[str] = ()
    labels: Sequence[str] = ()
    factors: Sequence[str] = ()
    either: Sequence[str] = ()
    ids: Sequence[str] = ()
    gaps: bool = False
    counts: Sequence[str] = ()
    estimates: EstimateColumns | None = None

    @exclusive()
    def read(self, path: Path) -> tuple[RawTable, KeptRows]:
        """Return the rows that ``where`` keeps, as text cells and as the requested columns."""
        self._check(path)
        conditions = selection.conditions_of(self.options.where)
        whole = self._table(path)
        position = whole.header.positions
        table = selection.rows_where(whole, conditions) if conditions else whole
        codes = selection.missing_codes(
            self.options.missing, [*self.numbers, *self.factors, *self.either]
        )
        as_written = table
        for name in filter(codes.get, codes):
            is_code = selection.rows_with_values(table, position[name], codes[name] or ())
            table = table.emptied(is_code, position[name])

        numbers = [*self.numbers, *(n for n in self.either if holds_numbers(table, position[n]))]
        refuse_slipped_header(whole, [position[name] for name in numbers])
        if self.options.totals:
            refuse_named_totals(table, [position[name] for name in conditions])
        frame = self._numbers(table, numbers, codes)
        for name in (*self.factors, *self.either, *self.ids, *self.labels):
            if name not in frame:
                frame[name] = _read_factor(table, position[name], name in self.labels)
        counts = frame[[name for name in self.counts if name in numbers]]
        for name in codes:
            if codes[name] != []:
                others = counts.drop(columns=name) if name in counts else None
                _refuse_undeclared_code(table, position[name], frame[name], others)
        if self.options.totals and numbers:
            self._refuse_totals(table, frame[numbers])
        if not self.gaps:
            _refuse_missing(as_written, frame)
        return table, KeptRows.of(frame.rename_axis("row"), len(whole.cells), conditions)

    def _check(self, path: Path) -> None:
        if (mark := self.options.decimal) not in (None, ".", ","):
            raise InputError(f'decimal = {mark!r} is not a decimal mark. Use "." or ",".')
        values, texts = [*self.numbers, *self.either], [*self.labels, *self.factors, *self.ids]
        if not (values or self.factors) or not all(map(str.strip, (*values, *texts))):
            raise InputError(
                f"{path}: name at least one column of numbers, and leave no name blank."
            )
        if both := set(values) & set(texts):
            raise InputError(
                f"{path}: column {min(both)!r} is requested as both numbers and labels. "
                "Take the labels from another column."
            )

    def _table(self, path: Path) -> RawTable:
        """Return the file's cells, by the reader that its first bytes call for."""
        try:
            content = path.read_bytes()
        except OSError as error:
            raise InputError(
                f"{path} cannot be opened: {error.strerror}. Check the path."
            ) from error
        texts = list(dict.fromkeys([*self.labels, *self.factors, *self.ids, *self.options.where]))
        values = [*self.numbers, *self.either]
        sheet, is_spss = self.options.sheet, content.startswith(SPSS_SIGNATURES)
        if content.startswith(ZIP_SIGNATURE):
            from bayeskit.datafiles.workbook import read_workbook  # openpyxl is slow to import.

            table = read_workbook(str(path), content, [*values, *texts], sheet)
        elif sheet is not None:
            raise InputError(
                f'{path} is not an xlsx workbook. Remove sheet = "{sheet}" from [data].'
            )
        elif is_spss or content.startswith(STATA_SIGNATURE) or path.suffix.lower() == ".dta":
            table = read_stats_file(path, is_spss, values, texts)
        else:
            words = [*texts, *self.either]
            table = read_delimited(str(path), content, self.numbers, words, self.options.encoding)
        table = _below_survey_header(table)
        if table.cells.empty:
            raise InputError(
                f"{table.source} has no data below the header in row {table.header.row}. "
                "Add the data or choose another file."
            )
        return table

    def _numbers(
        self, table: RawTable, names: Sequence[str], codes: Mapping[str, list[object] | None]
    ) -> pd.DataFrame:
        table, columns = table.as_stored, {name: table.header.positions[name] for name in names}
        mark = table.decimal or self.options.decimal
        mark = mark or settle_decimal_mark(table, [*columns.values()])
        frame = pd.DataFrame(index=table.cells.index)
        for name, column in columns.items():
            values = read_numbers(table, column, mark)
            frame[name] = values.mask(values.isin(codes[name] or ()))  # 9,999 is a number only now.
        return frame

    def _refuse_totals(self, table: RawTable, numbers: pd.DataFrame) -> None:
        refuse_summed_totals(table, numbers, [name for name in self.counts if name in numbers])
        refuse_average_row(table, numbers)
        if callable(self.estimates):
            refuse_pooled_rows(table, self.estimates(numbers))
        elif self.estimates:
            refuse_pooled_rows(table, numbers[list(self.estimates)])


def _below_survey_header(table: RawTable) -> RawTable:
    """Drop the question texts, and the ImportId cells, that Qualtrics puts under the names."""
    last = 0
    for place, (_, row) in enumerate(table.cells.head(2).iterrows(), 1):
        # Its workbooks have no ImportId row, but the question texts repeat two of the names.
        pairs = zip(map(simplified, table.header.cells), map(simplified, row), strict=False)
        repeats_name = {("startdate",) * 2, ("responseid",) * 2} & set(pairs)
        if repeats_name or any(simplified(cell).startswith('{"importid"') for cell in row):
            last = place
    return table.with_rows(table.cells.index[last:]) if last else table


def _read_factor(table: RawTable, column: int, names_rows: bool) -> pd.Series:
    """Return the labels, with NaN where missing. Only the few distinct cells are tidied."""
    codes, cells = table.cells[column].factorize()
    tidy = pd.Series(cells.str.strip().str.normalize("NFC"))
    # A row's own name sorts it into no group, so NA may stand there for Namibia.
    merged, levels = tidy.mask(tidy == "" if names_rows else is_missing(tidy)).factorize()
    labels = pd.Series(pd.Categorical.from_codes(merged[codes], levels), table.cells.index)
    if order := table.level_orders.get(column):
        rank = {unicodedata.normalize("NFC", label): place for place, label in enumerate(order)}
        return labels.cat.reorder_categories(sorted(levels, key=rank.__getitem__), ordered=True)
    return labels


def _refuse_undeclared_code(
    table: RawTable, column: int, values: pd.Series, other_counts: pd.DataFrame | None
) -> None:
    if column in table.level_orders:  # A code may hide behind a value label such as "Refused".
        values = pd.to_numeric(table.as_stored.cells[column], errors="coerce")
    elif isinstance(values.dtype, pd.CategoricalDtype):
        levels = pd.to_numeric(values.cat.categories, errors="coerce").to_numpy(float)
        values = pd.Series(np.append(levels, np.nan)[values.cat.codes], values.index)
    if (row := find_missing_code(values, other_counts)) is not None:
        raise table.error(row, column, describe_missing_code(values[row]))


def _refuse_missing(table: RawTable, frame: pd.DataFrame) -> None:
    for name, values in frame.items():
        if values.hasnans:
            row, column = values.isna().idxmax(), table.header.positions[name]
            cell = table.cells.loc[row, column].strip()
            what = "label" if isinstance(values.dtype, pd.CategoricalDtype) else "value"
            raise table.error(
                row,
                column,
                f"the {what} is missing{f' ({cell!r})' if cell else ''}. Fill it in, or set "
                "dropna = true to leave it out.",
            )


def _refuse_repeats(table: RawTable, column: int, labels: pd.Series) -> None:
    if len(repeats := labels[labels.duplicated()]):
        label = repeats.iloc[0]
        raise table.error(
            repeats.index[0],
            column,
            f"{label!r} is already the label of row {labels[labels == label].index[0]}. Each "
            "group takes one row, so combine the two or rename one.",
        )
