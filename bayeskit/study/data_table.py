"""A study's [data] table as a model. What it may say follows from the factory's arguments."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from bayeskit.errors import InputError, located
from bayeskit.factories.parts.arms import ArmColumn
from bayeskit.factories.parts.columns import as_outcomes, is_success, refuse_two_spellings
from bayeskit.model.model import Model
from bayeskit.registry import build, parameters_of
from bayeskit.study import by_arm, standard_errors
from bayeskit.study.file_options import FILE_OPTIONS, FileOptions
from bayeskit.study.inline import has_separate_samples, without_missing

if TYPE_CHECKING:
    import pandas as pd

    from bayeskit.datafiles.columns import Reading
    from bayeskit.datafiles.table import Table
    from bayeskit.study.left_out import KeptRows


type ColumnNames = dict[str, str | list[str]]  # for some arguments, a column or a pair of columns

_LABELS = ("groups", "arm")
_SIZES = ("trials", "n", "tested", "tasters")  # numbers of people
_COUNTS = (*_SIZES, "successes", "events", "exposure", "positives", "correct", "heads", "tails")
# For each argument that gives a size, the one that would give the outcome.
_OUTCOMES = {
    "trials": "successes",
    "tasters": "correct",
    "tested": "positives",
    "exposure": "events",
    "n": "mean",
}


def data_keys(factory: str) -> list[str]:
    """Return the keys that [data] may have: the factory's arguments, and their stand-ins."""
    accepted = parameters_of(factory)
    others = [*by_arm.keys(accepted), *standard_errors.keys(accepted)]
    return list(dict.fromkeys([*accepted, *others, "file", *FILE_OPTIONS]))


def model_of(
    factory: str, given: Mapping[str, Any], priors: Mapping[str, object], folder: Path
) -> Model:
    data, accepted = dict(given), parameters_of(factory)
    file, success = data.pop("file", None), data.pop("success", None)
    keys = [key for key in FILE_OPTIONS if file is not None or key not in accepted]
    options = {key: data.pop(key) for key in keys if key in data}
    with located("[data]"):
        if isinstance(data.get("arms"), str) and "arm" not in data:
            data["arm"] = data.pop("arms")
        is_column = isinstance(data.get("arm"), str) and file is not None
        if "arm" in data and "arm" not in accepted and ("arms" in data or not is_column):
            raise InputError(
                'arm names a column, so it needs file = "..." and no arms. Counts given '
                'inline take their labels as arms = ["old", "new"], the control first.'
            )
        columns = {
            key: value for key, value in data.items() if _names_columns(factory, key, value, file)
        }
        if "rows" in data:  # it is given inline, and the other arguments name its columns
            columns = {}
        for key in columns if file is None else ():
            raise InputError(f'{key} is text, which needs file = "...". Numbers take no quotes.')
        for key in sorted(options.keys() - {"missing", "dropna"}) if file is None else ():
            raise InputError(f'{key} says how to read a file, so it needs file = "...".')
        file_options = FileOptions(**options)
        if file is not None and "formula" not in accepted and set(columns) <= {"arm"}:
            first = next(key for key in accepted if key not in ("rows", "arm"))
            raise InputError(f'Name the columns to read, as in {first} = "column".')
        if success is not None and ("outcome" not in columns or "trials" in data):
            raise InputError(
                'success needs a file with a row for each person, and outcome = "column".'
            )
    inline = {key: value for key, value in data.items() if key not in columns}
    if file is None:
        with located("[data]"):
            inline, left_out = without_missing(accepted, inline, file_options)
        return replace(_built(factory, inline, priors), left_out=left_out)
    path = folder / Path(file).expanduser()
    source = _DataFile(factory, inline, priors, path, columns, file_options, success)
    return source.regression() if "formula" in accepted else source.model()


def _names_columns(factory: str, key: str, value: object, file: str | None) -> bool:
    """Return whether a key's value names a column, or a pair of columns.

    Text does, unless the argument is a prior or an option. With a file, so does a pair of texts.
    """
    accepted = parameters_of(factory)
    kind = accepted[key].annotation if key in accepted else str if key == "control" else Any
    if kind is object or {str, bool} & {kind, *get_args(kind)}:
        return False
    if isinstance(value, list) and file is not None and key not in (*_LABELS, "arms"):
        return len(value) == 2 and all(isinstance(name, str) for name in value)
    return isinstance(value, str)


def _built(factory: str, data: Mapping[str, Any], priors: Mapping[str, object]) -> Model:
    accepted = parameters_of(factory)
    data = standard_errors.replaced(accepted, data)
    for key in sorted(data.keys() - accepted.keys()):
        raise InputError(f'{key} needs a file with a row for each person, and outcome = "column".')
    return build(factory, data, priors)


@dataclass(frozen=True)
class _DataFile:
    """A data file, with all that the study says about turning it into a model."""

    factory: str
    inline: dict[str, Any]
    priors: Mapping[str, object]
    file: Path
    columns: ColumnNames
    options: FileOptions
    success: object  # the outcome that counts as one, or None if the column is yes or no

    def regression(self) -> Model:
        from bayeskit.study.formula_columns import read_formula_columns

        if "data" in self.inline or "formula" not in self.inline:
            raise InputError('[data]: With a file, give formula = "y ~ x" and no data.')
        formula, family = self.inline["formula"], self.inline.get("family")
        rows = read_formula_columns(self.file, formula, family, self.options)
        # The reader has dealt with the missing codes, and the regression counts the gaps.
        data: dict[str, Any] = self.inline | {
            "data": rows.frame,
            "dropna": self.options.dropna,
            "missing": [],
        }
        with located(str(self.file)):
            return replace(build(self.factory, data, self.priors), left_out=" ".join(rows.notes))

    def model(self) -> Model:
        reading = self._read()
        table, frame = reading.table, reading.frame
        self._refuse_double_counting(table, frame)
        with located(str(self.file)):
            for name in self._names(*_LABELS):
                refuse_two_spellings(name, frame[name].dropna())
            try:
                rows = self._usable(reading)
                frame = rows.frame
                return replace(self._from_rows(table, frame), left_out=" ".join(rows.notes))
            except InputError as error:
                message = self._with_row_number(str(error), frame)
                if "TRUE or FALSE" in message:
                    message += ' For other words, name the one to count, as in success = "cured".'
                raise InputError(message) from None

    def _names(self, *keys: str) -> list[str]:
        """Return the columns that are given for any of these arguments."""
        given = [value for key, value in self.columns.items() if key in keys]
        names = [name for value in given for name in ([value] if isinstance(value, str) else value)]
        return list(dict.fromkeys(names))

    @property
    def _count_keys(self) -> list[str]:
        """The arguments that are counts. With trials beside it, an A/B test's outcome is one."""
        return [*_COUNTS, "outcome"] if "trials" in self.columns else [*_COUNTS]

    @property
    def _has_people(self) -> bool:
        """Whether a row is one person, and not a study or a count of people."""
        return not self._names(*_COUNTS, "se", "variance", "interval", "mean")

    @property
    def _is_yes_or_no(self) -> bool:
        has_trials = "trials" in parameters_of(self.factory)
        return (
            has_trials
            and "outcome" in self.columns
            and self._has_people
            and ("trials" not in self.inline)
        )

    @property
    def _has_separate_samples(self) -> bool:
        return has_separate_samples(parameters_of(self.factory), self.columns | self.inline)

    def _read(self) -> Reading:
        from bayeskit.datafiles.columns import Request

        labels = [] if "outcome" in self.columns else self._names("groups")
        factors = [name for name in self._names(*_LABELS) if name not in labels]
        may_be_words = "outcome" in self.columns and "trials" in parameters_of(self.factory)
        outcomes = self._names("outcome") if may_be_words else []
        numbers = self._names(*self.columns.keys() - {*_LABELS, *["outcome"] * may_be_words})
        estimates = None
        if standard_errors.are_given(self.columns):
            estimates = partial(standard_errors.estimates, self.columns, self.inline)
        return Request(
            numbers=numbers,
            labels=labels,
            factors=factors if self.success is None else [*factors, *outcomes],
            either=outcomes if self.success is None else [],
            ids=[name for name in self.options.ids if name not in (*labels, *factors)],
            gaps=self.options.dropna,
            counts=self._names(*self._count_keys),
            estimates=estimates,
            **self.options.for_reader,
        ).read(self.file)

    def _refuse_double_counting(self, table: Table, frame: pd.DataFrame) -> None:
        from bayeskit.study import analyses
        from bayeskit.study.left_out import refuse_repeated_units

        if self._has_people:
            if self.options.id is None:
                refuse_repeated_units(table)
            elif self.options.ids and frame.duplicated(self.options.ids).any():
                analyses.refuse_named_analyses(table)
            return
        analyses.refuse_named_analyses(table)
        sizes = frame[self._names(*_SIZES)]
        labels = next((frame[name] for name in self._names(*_LABELS)), None)
        if "groups" in parameters_of(self.factory):
            pairs = [self.columns.get(key) for key in ("events", "trials", "mean", "sd", "n")]
            controls = frame[[pair[0] for pair in pairs if isinstance(pair, list)]]
            analyses.refuse_repeated_studies(table, labels, sizes, controls)
        else:
            analyses.refuse_recounted_people(table, sizes, labels)

    def _usable(self, reading: Reading) -> KeptRows:
        """Return the rows that count, with any yes-or-no outcome as 1 or 0."""
        from bayeskit.study.left_out import KeptRows

        rows, ids = KeptRows.of(reading, self.options.where), self.options.ids
        for arm in self._names(*_LABELS) if ids else ():
            rows = rows.in_one_arm(ids, arm)
        if self._has_separate_samples:
            rows = rows.once_each(ids) if ids else rows
            return rows.in_separate_samples(self._names(*self.columns))
        rows, outcome = rows.complete(), None
        if self._is_yes_or_no:
            (outcome,) = self._names("outcome")
            name, column = f"Column {outcome!r}", rows.frame[outcome]
            if self.success is not None:
                rows.frame[outcome] = is_success(name, column, self.success)
            elif ids:
                rows.frame[outcome] = as_outcomes(name, column)
        return rows.once_each(ids, outcome) if ids else rows

    def _from_rows(self, table: Table, frame: pd.DataFrame) -> Model:
        accepted, frame = parameters_of(self.factory), frame[self._names(*self.columns)]
        if by_arm.applies(accepted, self.columns, len(frame)):
            used = [table.header.positions[name] for name in frame]
            others = [
                ArmColumn(table.header.title(column), cells.str.strip().tolist())
                for column, cells in table.cells.loc[frame.index[:2]].drop(columns=used).items()
            ]
            data = by_arm.arguments_of(accepted, frame, self.columns, self.inline, others)
            return _built(self.factory, data, self.priors)
        if all(accepted[key].annotation is Any for key in self.columns.keys() & accepted.keys()):
            return self._using({name: column.dropna().values for name, column in frame.items()})
        # An argument that takes one count takes the total of its column.
        counts = {key for key, parameter in accepted.items() if parameter.annotation is int}
        if len(frame) > 1 and set(self.columns) != counts:
            raise InputError(
                f"It has {len(frame):,} rows, but {next(iter(self.columns))} takes one number. "
                "Rows are added up only if every count, and nothing else, is a column."
            )
        for row, values in frame.drop_duplicates().iterrows():  # a total can hide a bad row
            with located(f"row {row}"):
                self._using(values)
        return self._using(frame.sum())

    def _using(self, values: Mapping[str, object]) -> Model:
        read = {
            key: values[named] if isinstance(named, str) else tuple(values[name] for name in named)
            for key, named in self.columns.items()
        }
        return _built(self.factory, self.inline | read, self.priors)

    def _with_row_number(self, message: str, frame: pd.DataFrame) -> str:
        """Return a factory's message with the file's row number in place of an index from 0."""
        if isinstance(name := self.columns.get("groups"), str):
            repeats = frame[name][frame[name].duplicated()]
            if len(repeats) and f"label {repeats.iloc[0]!r}" in message:
                return f"row {repeats.index[0]}, column {name!r}: {message}"
        keys = "|".join(self.columns)
        if not (found := re.match(rf"({keys})(?:\[([01])\])?\[(\d+)\]", message)):
            return message
        named, place = self.columns[found[1]], int(found[3])
        if isinstance(named, str) or found[2]:
            column = f"column {named if isinstance(named, str) else named[int(found[2])]!r}"
        else:
            column = f"columns {named[0]!r} and {named[1]!r}"
        plain = re.sub(rf"(?:\[[01]\])?\[{place}\](?!\[)", "", message)
        return f"row {frame.index[place]}, {column}: {plain}"


def placeholder_outcomes(factory: str, data: object) -> dict[str, object]:
    """Return zeros for the outcomes, if [data] has only sizes. A design does not read them."""
    if not isinstance(data, dict):
        return {}
    accepted = parameters_of(factory)
    return {
        outcome: [0] * len(sizes) if isinstance(sizes := data[size], list) else 0
        for size, outcome in _OUTCOMES.items()
        if size in data and outcome in accepted and not {outcome, "file"} & data.keys()
    }
