"""A study's [data] table as a model. What it may say follows from the factory's arguments."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from bayeskit.errors import InputError, located
from bayeskit.model.model import Model
from bayeskit.model.parts.outcomes import is_success
from bayeskit.model.parts.spellings import refuse_two_spellings
from bayeskit.registry import build, parameters_of
from bayeskit.study import by_arm, standard_errors

if TYPE_CHECKING:
    import pandas as pd

type Columns = dict[str, str | list[str]]  # for some arguments, a column or a pair of columns

FILE_OPTIONS = ("sheet", "decimal", "encoding")
_LABELS = ("groups", "arm")


def data_keys(factory: str) -> list[str]:
    """The factory's arguments, and what may stand for some of them."""
    accepted = parameters_of(factory)
    others = [*by_arm.keys(accepted), *standard_errors.keys(accepted)]
    return list(dict.fromkeys([*accepted, *others, "file", *FILE_OPTIONS]))


def model_of(
    factory: str, given: Mapping[str, Any], priors: Mapping[str, object], folder: Path
) -> Model:
    data, accepted = dict(given), parameters_of(factory)
    options = {key: data.pop(key) for key in FILE_OPTIONS if key in data}
    file, success = data.pop("file", None), data.pop("success", None)
    with located("[data]"):
        if isinstance(data.get("arms"), str) and "arm" not in data:
            data["arm"] = data.pop("arms")
        is_column = isinstance(data.get("arm"), str) and file is not None
        if "arm" in data and "arm" not in accepted and ("arms" in data or not is_column):
            raise InputError(
                'arm names a column, so it needs file = "..." and no arms. Counts given '
                'inline take their labels as arms = ["old", "new"], the control first.'
            )
        columns = {key: own for key, own in data.items() if _names_columns(factory, key, own, file)}
        if "rows" in data:  # it is given inline, and the other arguments name its columns
            columns = {}
        if file is None and (columns or options):
            key = next(iter(columns | options))
            raise InputError(f'{key} is text, which needs file = "...". Numbers take no quotes.')
        if file is not None and "formula" not in accepted and set(columns) <= {"arm"}:
            first = next(key for key in accepted if key not in ("rows", "arm"))
            raise InputError(f'Name the columns to read, as in {first} = "column".')
        if success is not None and ("outcome" not in columns or "trials" in data):
            raise InputError(
                'success needs a file with a row for each person, and outcome = "column".'
            )
    inline = {key: value for key, value in data.items() if key not in columns}
    if file is None:
        return _built(factory, inline, priors)
    path = folder / Path(file).expanduser()
    source = _Source(factory, inline, priors, path, columns, options, success)
    return source.regression() if "formula" in accepted else source.model()


def _names_columns(factory: str, key: str, value: object, file: str | None) -> bool:
    """Text does, unless the argument is a prior or an option. With a file, so does a pair."""
    accepted = parameters_of(factory)
    kind = accepted[key].annotation if key in accepted else str if key == "control" else Any
    if kind is object or {str, bool} & {kind, *get_args(kind)}:
        return False
    if isinstance(value, list) and file is not None and key not in (*_LABELS, "arms"):
        return len(value) == 2 and all(isinstance(own, str) for own in value)
    return isinstance(value, str)


def _built(factory: str, data: Mapping[str, Any], priors: Mapping[str, object]) -> Model:
    accepted = parameters_of(factory)
    data = standard_errors.replaced(accepted, data)
    for key in sorted(data.keys() - accepted.keys()):
        raise InputError(f'{key} needs a file with a row for each person, and outcome = "column".')
    return build(factory, data, priors)


@dataclass(frozen=True)
class _Source:
    factory: str
    inline: dict[str, Any]
    priors: Mapping[str, object]
    file: Path
    columns: Columns
    options: Mapping[str, Any]
    success: object  # the outcome that counts as one, or None if the column is yes or no

    def regression(self) -> Model:
        from bayeskit.study.formula_columns import read_formula_columns

        if "data" in self.inline or "formula" not in self.inline:
            raise InputError('[data]: With a file, give formula = "y ~ x" and no data.')
        rows = read_formula_columns(self.file, self.inline["formula"], self.options)
        with located(str(self.file)):
            return build(self.factory, self.inline | {"data": rows}, self.priors)

    def model(self) -> Model:
        frame = self._read()
        with located(str(self.file)):
            for key in self.columns.keys() & _LABELS:
                refuse_two_spellings(str(self.columns[key]), frame[self.columns[key]])
            if self.success is not None:
                name = str(self.columns["outcome"])
                frame[name] = is_success(f"Column {name!r}", frame[name], self.success)
            try:
                return self._from_rows(frame)
            except InputError as error:
                message = self._by_row(str(error), frame)
                if "TRUE or FALSE" in message:
                    message += ' For other words, name the one to count, as in success = "cured".'
                raise InputError(message) from None

    def _read(self) -> pd.DataFrame:
        from bayeskit.datafiles import read_columns

        accepted = parameters_of(self.factory)
        names: dict[str, dict[str, None]] = {}
        for key, own in self.columns.items():
            may_be_words = key == "outcome" and "trials" in accepted
            is_label = key in _LABELS or (key == "outcome" and self.success is not None)
            kind = "factors" if is_label else "either" if may_be_words else "numbers"
            names.setdefault(kind, {}).update(dict.fromkeys([own] if isinstance(own, str) else own))
        estimates = None
        if standard_errors.are_given(self.columns):
            estimates = partial(standard_errors.estimates, self.columns, self.inline)
        return read_columns(
            self.file,
            list(names.get("numbers", ())),
            factors=list(names.get("factors", ())),
            either=list(names.get("either", ())),
            estimates=estimates,
            **self.options,
        )

    def _from_rows(self, frame: pd.DataFrame) -> Model:
        accepted = parameters_of(self.factory)
        if by_arm.applies(accepted, self.columns, len(frame)):
            data = by_arm.arguments_of(accepted, frame, self.columns, self.inline)
            return _built(self.factory, data, self.priors)
        if all(accepted[key].annotation is Any for key in self.columns.keys() & accepted.keys()):
            return self._using({name: own.values for name, own in frame.items()})
        # An argument that takes one count takes the total of its column.
        counts = {key for key, own in accepted.items() if own.annotation is int}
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
            key: values[own] if isinstance(own, str) else tuple(values[name] for name in own)
            for key, own in self.columns.items()
        }
        return _built(self.factory, self.inline | read, self.priors)

    def _by_row(self, message: str, frame: pd.DataFrame) -> str:
        """Factories count values from 0; a file's reader needs its own row numbers."""
        if isinstance(name := self.columns.get("groups"), str):
            repeats = frame[name][frame[name].duplicated()]
            if len(repeats) and f"label {repeats.iloc[0]!r}" in message:
                return f"row {repeats.index[0]}, column {name!r}: {message}"
        keys = "|".join(self.columns)
        if not (found := re.match(rf"({keys})(?:\[([01])\])?\[(\d+)\]", message)):
            return message
        own, place = self.columns[found[1]], int(found[3])
        if isinstance(own, str) or found[2]:
            column = f"column {own if isinstance(own, str) else own[int(found[2])]!r}"
        else:
            column = f"columns {own[0]!r} and {own[1]!r}"
        plain = re.sub(rf"(?:\[[01]\])?\[{place}\](?!\[)", "", message)
        return f"row {frame.index[place]}, {column}: {plain}"
