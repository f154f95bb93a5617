"""Choose the rows that count: by ``where``, without missing values, and one for each unit."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import pandas as pd

from bayeskit.arguments import plain_spelling, yes_or_no
from bayeskit.datafiles.missing import is_missing
from bayeskit.datafiles.table import RawTable, simplified
from bayeskit.errors import InputError, unknown_name
from bayeskit.formatting import counted, listed, was_or_were

_PLAIN_NUMBER = re.compile(r"-?\d+(?:[.,](?!\d{3}$)\d*)?(?:e[-+]?\d+)?")  # 1,000 has two readings.
_GENOTYPE_LENGTH = 2  # AA, Aa and aa differ on purpose.


@dataclass(frozen=True)
class KeptRows:
    """The rows still in use. Each method returns fewer, with a sentence if it left any out."""

    frame: pd.DataFrame
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(frame: pd.DataFrame, in_file: int, where: Mapping[str, list[object]]) -> KeptRows:
        """Return the rows that ``where`` kept, of the ``in_file`` that there were."""
        conditions = listed(
            f"{name} is {' or '.join(map(repr, map(str, values)))}"
            for name, values in where.items()
        )
        note = f"Only rows where {conditions} were used, which leaves out {in_file - len(frame):,}."
        return KeptRows(frame, (note,) if len(frame) < in_file else ())

    def in_one_arm(self, ids: Sequence[str], arm: str) -> KeptRows:
        """Leave out every unit that appears in more than one arm."""
        is_mixed = self.frame.groupby(list(ids), observed=True)[arm].transform("nunique") > 1
        count = len(self.frame.loc[is_mixed, list(ids)].drop_duplicates())
        return self._kept(
            self.frame[~is_mixed],
            f"{counted(count, 'unit')} ({listed(ids)}) in more than one {arm} "
            f"{was_or_were(count)} left out, with {counted(is_mixed.sum(), 'row')}.",
        )

    def complete(self) -> KeptRows:
        """Leave out the rows that have a missing value."""
        count = self.frame.isna().any(axis=1).sum()
        note = f"{counted(count, 'row')} with missing values {was_or_were(count)} left out."
        return self._kept(self.frame.dropna(), note)

    def in_separate_samples(self, columns: Sequence[str]) -> KeptRows:
        """Note the missing values of columns whose rows are not pairs. No row is dropped here."""
        count = self.frame[list(columns)].isna().sum().sum()
        note = f"{counted(count, 'missing value')} {was_or_were(count)} left out."
        return replace(self, notes=(*self.notes, note)) if count else self

    def once_each(self, ids: Sequence[str], outcome: str | None = None) -> KeptRows:
        """Keep a row for each unit. With a yes-or-no ``outcome``, one yes makes it a success."""
        frame, rule = self.frame, ""
        if outcome:
            ever = frame.groupby(list(ids), observed=True)[outcome].transform("max")
            if (ever != frame[outcome]).any():
                frame, rule = frame.assign(**{outcome: ever}), ", as a success if any row says so"
        frame = one_row_each(frame, ids)
        count = len(self.frame) - len(frame)
        return self._kept(
            frame,
            f"Each {listed(ids)} counts once{rule}, so {counted(count, 'repeated row')} "
            f"{was_or_were(count)} left out.",
        )

    def _kept(self, frame: pd.DataFrame, note: str) -> KeptRows:
        if frame.empty:
            raise InputError(f"No rows are left. {note} Check the columns named under [data].")
        return KeptRows(frame, (*self.notes, note)) if len(frame) < len(self.frame) else self


def one_row_each(frame: pd.DataFrame, ids: Sequence[str]) -> pd.DataFrame:
    """Return each unit's first row. Its other rows must say the same."""
    distinct = frame.drop_duplicates()
    if (repeats := distinct.duplicated(ids)).any():
        unit = distinct.loc[repeats.idxmax(), list(ids)]
        rows = distinct[(distinct[list(ids)] == unit).all(axis=1)].head(2)
        column = (rows.nunique(dropna=False) > 1).idxmax()
        raise InputError(
            f"Rows {rows.index[0]} and {rows.index[1]} both have {ids[-1]} {unit.iloc[-1]!r}, but "
            f"differ in {column!r}. Keep one row of each with where, combine them in the file, or "
            f"use a regression with (1|{ids[-1]}) and no id."
        )
    return distinct


def as_values(key: str, given: object) -> list[object]:
    """Return one value or several as a list."""
    values = list(given) if isinstance(given, list | tuple | set) else [given]
    if not all(isinstance(value, str | int | float | date) for value in values):
        raise InputError(f"{key} = {given!r:.60} must be a number, a text, or a list of them.")
    return values


def conditions_of(where: object) -> dict[str, list[object]]:
    """Return the values to keep, by column."""
    if not isinstance(where, Mapping):
        raise InputError(
            f'where = {where!r:.60} must give columns and values, as in {{ outcome = "Death" }}.'
        )
    return {name: as_values(f"where.{name}", values) for name, values in where.items()}


def missing_codes(missing: object, columns: Sequence[str]) -> dict[str, list[object] | None]:
    """Return each column's missing codes, or None where nothing is declared."""
    if not isinstance(missing, Mapping):
        return dict.fromkeys(columns, None if missing is None else as_values("missing", missing))
    declared = {simplified(name): as_values(f"missing.{name}", missing[name]) for name in missing}
    for name in missing:
        if simplified(name) not in map(simplified, columns):
            raise unknown_name("column under missing", name, columns)
    return {name: declared.get(simplified(name)) for name in columns}


def rows_where(table: RawTable, conditions: Mapping[str, list[object]]) -> RawTable:
    """Return the rows that have one of the listed values in each of the columns."""
    keep = pd.Series(True, table.cells.index)
    for name, values in conditions.items():
        column = table.header.positions[name]
        cells = table.cells[column].str.strip()
        present = cells[~is_missing(cells)]
        for value in values:
            if not rows_with_values(table, column, [value]).any():
                raise InputError(
                    f"{table.source}, where: {unknown_name(name, value, present.unique())}"
                )
        if present.is_unique and cells.iloc[0] and (cells == "").mean() >= 0.5:
            raise table.error(
                (cells == "").idxmax(),
                column,
                "the label is written only in the first row of each block, so where cannot tell "
                "which rows have it. Fill it in on every row.",
            )
        keep &= rows_with_values(table, column, values)
    if not keep.any():
        raise InputError(f"{table.source}: no row meets every condition under where. Drop one.")
    return table.with_rows(keep)


def rows_with_values(table: RawTable, column: int, values: Sequence[object]) -> pd.Series:
    """Return which rows hold one of the values, either as shown or as stored."""
    found = pd.Series(False, table.cells.index)
    for cells in [table.cells] if table.stored is None else [table.cells, table.stored]:
        texts = cells[column].str.strip().str.normalize("NFC").str.replace("\u2212", "-")
        distinct = texts.unique().tolist()
        for value in values:
            found |= texts.isin(_spellings(value, distinct))
    return found


def _spellings(value: object, texts: list[str]) -> Sequence[str]:
    """Return those of a column's distinct texts that spell the value."""
    if isinstance(value, bool):
        return [text for text in texts if yes_or_no(text) is value]
    wanted = str(value).strip()
    if isinstance(value, str) and len(wanted) <= _GENOTYPE_LENGTH and wanted in texts:
        return [wanted]
    is_number = _PLAIN_NUMBER.fullmatch(wanted) and (
        not isinstance(value, str) or wanted not in texts
    )
    if is_number:
        number = float(wanted.replace(",", "."))
        numerals = filter(_PLAIN_NUMBER.fullmatch, texts)
        return [text for text in numerals if float(text.replace(",", ".")) == number]
    return [text for text in texts if plain_spelling(text) == plain_spelling(wanted)]
