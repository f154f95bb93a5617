"""The model of a [data] table that names a file and its columns."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bayeskit.datafiles import FileOptions, KeptRows, RawTable, Request, repeats
from bayeskit.errors import InputError, located
from bayeskit.factories import (
    PROPORTIONS,
    ArmColumn,
    Formula,
    as_outcomes,
    is_success,
    refuse_two_spellings,
)
from bayeskit.model import Model
from bayeskit.registry import build, parameters_of
from bayeskit.study import by_arm, standard_errors

type ColumnNames = dict[str, str | list[str]]  # for some arguments, a column or a pair of columns
LABELS = ("groups", "arm")
CLASSES = ("row", "column")  # of a contingency table
NAMED_COLUMNS = ("moderators", "counts")  # given a list of columns, these take them by name
_NUMBERS_OR_WORDS = ("moderators", "event")
_SIZES = ("trials", "n", "tested", "tasters")  # numbers of people
_COUNTS = (
    *(*_SIZES, "successes", "events", "exposure", "counts"),
    *("positives", "correct", "heads", "tails"),
)
_DATE = r"(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2})(?:[ T]\d.*)?"


@dataclass(frozen=True)
class DataFile:
    """A data file, with all that the study says about turning it into a model."""

    factory: str
    inline: dict[str, Any]
    priors: Mapping[str, object]
    file: Path
    columns: ColumnNames
    options: FileOptions
    success: object  # the outcome that counts as one, or None if the column is yes or no

    def regression(self) -> Model:
        """Return the model of a formula, which itself names the columns."""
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
        """Return the model of any other factory. An error in the data names its row in the file."""
        table, rows = self._read()
        frame = rows.frame
        self._refuse_double_counting(table, frame)
        with located(str(self.file)):
            for name in self._columns_for(*LABELS, *CLASSES):
                refuse_two_spellings(name, frame[name].dropna())
            try:
                rows = self._rows_that_count(rows)
                frame = rows.frame
                return replace(self._from_rows(table, frame), left_out=" ".join(rows.notes))
            except InputError as error:
                message = self._with_row_number(str(error), frame)
                if "TRUE or FALSE" in message and "outcome" in self.columns:
                    message += ' For other words, name the one to count, as in success = "cured".'
                raise InputError(message) from None

    def _columns_for(self, *keys: str) -> list[str]:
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
        return not self._columns_for(*_COUNTS, "se", "variance", "interval", "mean")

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

    def _read(self) -> tuple[RawTable, KeptRows]:
        labels = [] if "outcome" in self.columns else self._columns_for("groups")
        factors = [name for name in self._columns_for(*LABELS, *CLASSES) if name not in labels]
        may_be_words = "outcome" in self.columns and "trials" in parameters_of(self.factory)
        outcomes = self._columns_for("outcome") if may_be_words else []
        others = {*LABELS, *CLASSES, *_NUMBERS_OR_WORDS, *["outcome"] * may_be_words}
        numbers = self._columns_for(*self.columns.keys() - others)
        either = [name for name in self._columns_for(*_NUMBERS_OR_WORDS) if name not in numbers]
        estimates = None
        if standard_errors.are_given(self.columns):
            estimates = partial(standard_errors.estimates, self.columns, self.inline)
        return Request(
            self.options,
            numbers=numbers,
            labels=labels,
            factors=factors if self.success is None else [*factors, *outcomes],
            either=[*either, *outcomes] if self.success is None else either,
            ids=[name for name in self.options.ids if name not in (*labels, *factors)],
            gaps=self.options.dropna,
            counts=self._columns_for(*self._count_keys),
            estimates=estimates,
        ).read(self.file)

    def _refuse_double_counting(self, table: RawTable, frame: pd.DataFrame) -> None:
        if self._has_people:
            if self.options.id is None:
                repeats.refuse_repeated_units(table)
            elif self.options.ids and frame.duplicated(self.options.ids).any():
                repeats.refuse_named_analyses(table)
            return
        repeats.refuse_named_analyses(table)
        sizes = frame[self._columns_for(*_SIZES)]
        labels = next((frame[name] for name in self._columns_for(*LABELS)), None)
        if "groups" in parameters_of(self.factory):
            pairs = [self.columns.get(key) for key in ("events", "trials", "mean", "sd", "n")]
            controls = frame[[pair[0] for pair in pairs if isinstance(pair, list)]]
            repeats.refuse_repeated_studies(table, labels, sizes, controls)
        elif "counts" not in self.columns:  # a table finds its own totals
            repeats.refuse_recounted_people(table, sizes, labels)

    def _rows_that_count(self, rows: KeptRows) -> KeptRows:
        """Return the rows that count, with any yes-or-no outcome as 1 or 0."""
        ids = self.options.ids
        for arm in self._columns_for(*LABELS) if ids else ():
            rows = rows.in_one_arm(ids, arm)
        if self._has_separate_samples:
            rows = rows.once_each(ids) if ids else rows
            return rows.in_separate_samples(self._columns_for(*self.columns))
        rows, outcome = rows.complete(), None
        if self._is_yes_or_no:
            (outcome,) = self._columns_for("outcome")
            name, column = f"Column {outcome!r}", rows.frame[outcome]
            if self.success is not None:
                rows.frame[outcome] = is_success(name, column, self.success)
            elif ids:
                rows.frame[outcome] = as_outcomes(name, column)
        return rows.once_each(ids, outcome) if ids else rows

    def _from_rows(self, table: RawTable, frame: pd.DataFrame) -> Model:
        """Return the model, with the rows gathered by arm, passed as columns, or added up."""
        accepted, frame = parameters_of(self.factory), frame[self._columns_for(*self.columns)]
        if by_arm.is_needed(accepted, self.columns, len(frame)):
            used = [table.header.positions[name] for name in frame]
            others = [
                ArmColumn(table.header.title(column), cells.str.strip().tolist())
                for column, cells in table.cells.loc[frame.index[:2]].drop(columns=used).items()
            ]
            data = by_arm.arguments_of(accepted, frame, self.columns, self.inline, others)
            return standard_errors.build_model(self.factory, data, self.priors)
        if all(accepted[key].annotation is Any for key in self.columns.keys() & accepted.keys()):
            values = {name: column.dropna().values for name, column in frame.items()}
            # The title of a column of 0 and 1 can say what they mean.
            return self._model_with(
                values | {name: frame[name] for name in self._columns_for("arm", "event")}
            )
        # An argument that takes one count takes the total of its column.
        counts = {key for key, parameter in accepted.items() if parameter.annotation is int}
        if len(frame) > 1 and set(self.columns) != counts:
            raise InputError(
                f"It has {len(frame):,} rows, but {next(iter(self.columns))} takes one number. "
                "Rows are added up only if every count, and nothing else, is a column."
            )
        for row, values in frame.drop_duplicates().iterrows():  # a total can hide a bad row
            with located(f"row {row}"):
                self._model_with(values)
        return self._model_with(frame.sum())

    def _model_with(self, values: Mapping[str, object]) -> Model:
        """Return the model in which each named column is replaced by its entry in ``values``."""
        read: dict[str, object] = {}
        for key, named in self.columns.items():
            if isinstance(named, str):
                read[key] = values[named]
            else:
                columns = [values[name] for name in named]
                read[key] = (
                    dict(zip(named, columns, strict=True))
                    if key in NAMED_COLUMNS
                    else tuple(columns)
                )
        return standard_errors.build_model(self.factory, self.inline | read, self.priors)

    def _with_row_number(self, message: str, frame: pd.DataFrame) -> str:
        """Return a factory's message with the file's row number in place of an index from 0."""
        if isinstance(name := self.columns.get("groups"), str):
            again = frame[name][frame[name].duplicated()]
            if len(again) and f"label {again.iloc[0]!r}" in message:
                return f"row {again.index[0]}, column {name!r}: {message}"
        if found := re.match(r"counts\[(['\"].*?['\"])\]\[(\d+)\]", message):
            row, rest = frame.index[int(found[2])], message[found.end() :]
            return f"row {row}, column {found[1]}: counts{rest}"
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


def has_separate_samples(accepted: Collection[str], data: Mapping[str, object]) -> bool:
    """Return whether x and y, or the two halves of y, are samples whose rows are not pairs."""
    if "paired" in accepted:
        return "x" in data and "y" in data and not data.get("paired")
    return "equal_sigma" in accepted and isinstance(data.get("y"), list)


def read_formula_columns(
    file: Path, formula: str, family: object, options: FileOptions
) -> KeptRows:
    """Return each column as numbers or text, as pandas would. The regression deals with gaps."""
    named = Formula.of(formula)
    factors = [name for name in named.columns if name in named.factors]
    others = [name for name in named.columns if name not in factors]
    ids = [name for name in options.ids if name not in named.columns]
    gaps = options.dropna or not options.ids
    counts = named.response if named.wrapper in PROPORTIONS else ()
    request = Request(options, factors=factors, either=others, ids=ids, gaps=gaps, counts=counts)
    table, rows = request.read(file)
    frame = rows.frame
    if options.id is None and "|" not in formula:
        repeats.refuse_repeated_units(table, "To model the repeats, add (1|{}) to the formula. ")
    for name in frame.select_dtypes("category"):
        column = frame[name]
        if name in others and column.cat.categories.str.fullmatch(_DATE).all():
            raise table.error(
                column.first_valid_index(),
                table.header.positions[name],
                f"this column holds dates. Convert them to numbers, or write C({name}).",
            )
        is_level = named.level is not None and name in named.response
        if not column.cat.ordered:  # Value labels keep the order of their codes.
            frame[name] = (column if is_level else _typed_levels(column)).astype(object)
        elif name in named.response and not (is_level or _takes_labels(family)):
            codes = table.as_stored.cells[table.header.positions[name]]
            frame[name] = pd.to_numeric(codes, errors="coerce").where(column.notna())
    if not options.ids:
        return rows
    with located(table.source):
        return (rows.complete() if options.dropna else rows).once_each(options.ids)


def _takes_labels(family: object) -> bool:
    """Return whether a regression family's response is a label, and not a number."""
    from bayeskit.factories.regression.families import FAMILIES  # It loads PyMC.

    return family in ["bernoulli", *(name for name, entry in FAMILIES.items() if entry.levels)]


def _typed_levels(column: pd.Series) -> pd.Series:
    """Convert TRUE and FALSE to booleans, and numerals to numbers unless, like 007, they change."""
    levels = column.cat.categories
    if levels.str.lower().isin(["true", "false"]).all():
        return column.map(lambda level: level.lower() == "true", na_action="ignore")
    numbers = pd.to_numeric(levels, errors="coerce")
    if numbers.notna().all() and numbers.is_unique and not levels.str.match(r"0\d|\d{16}").any():
        return column.cat.rename_categories(numbers)
    return column
