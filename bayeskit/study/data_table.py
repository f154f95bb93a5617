"""A study's [data] table as a model. What it may say follows from the factory's arguments."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from bayeskit import arguments
from bayeskit.datafiles import FileOptions, describe_missing_code, find_missing_code, missing_codes
from bayeskit.errors import InputError, located
from bayeskit.formatting import counted, was_or_were
from bayeskit.model import Model
from bayeskit.registry import parameters_of
from bayeskit.study import by_arm, standard_errors
from bayeskit.study.data_file import CLASSES, LABELS, NAMED_COLUMNS, DataFile, has_separate_samples

_FILE_OPTIONS = [option.name for option in fields(FileOptions)]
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
    others = [*by_arm.extra_keys(accepted), *standard_errors.extra_keys(accepted)]
    return list(dict.fromkeys([*accepted, *others, "file", *_FILE_OPTIONS]))


def model_of(
    factory: str, given: Mapping[str, Any], priors: Mapping[str, object], folder: Path
) -> Model:
    """Return the model of a [data] table. A file that it names is looked for in ``folder``."""
    data, accepted = dict(given), parameters_of(factory)
    file, success = data.pop("file", None), data.pop("success", None)
    keys = [key for key in _FILE_OPTIONS if file is not None or key not in accepted]
    options = {key: data.pop(key) for key in keys if key in data}
    with located("[data]"):
        if isinstance(data.get("arms"), str) and "arm" not in data:
            data["arm"] = data.pop("arms")  # One text cannot be two labels, so it names a column.
        is_column = isinstance(data.get("arm"), str) and file is not None
        if "arm" in data and "arm" not in accepted and ("arms" in data or not is_column):
            raise InputError(
                'arm names a column, so it needs file = "..." and no arms. Counts given '
                'inline take their labels as arms = ["old", "new"], the control first.'
            )
        columns = {
            key: value for key, value in data.items() if _names_columns(factory, key, value, file)
        }
        if isinstance(columns.get("moderators"), str):
            columns["moderators"] = [columns["moderators"]]
        if "rows" in data:  # it is given inline, and the other arguments name its columns
            columns = {}
        if file is None and columns:
            key = next(iter(columns))
            raise InputError(f'{key} is text, which needs file = "...". Numbers take no quotes.')
        if file is None and (unused := options.keys() - {"missing", "dropna"}):
            raise InputError(f'{min(unused)} says how to read a file, so it needs file = "...".')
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
            inline, left_out = _without_missing(accepted, inline, file_options)
        return replace(standard_errors.build_model(factory, inline, priors), left_out=left_out)
    path = folder / Path(file).expanduser()
    source = DataFile(factory, inline, priors, path, columns, file_options, success)
    return source.regression() if "formula" in accepted else source.model()


def _names_columns(factory: str, key: str, value: object, file: str | None) -> bool:
    """Return whether a key's value names a column, or a pair of columns.

    Text does, unless the argument is a prior or an option. With a file, so does a pair of texts,
    or any number of them for an argument that takes named columns.
    """
    accepted = parameters_of(factory)
    kind = accepted[key].annotation if key in accepted else str if key == "control" else Any
    if kind is object or {str, bool} & {kind, *get_args(kind)}:
        return False
    if isinstance(value, list) and file is not None and key not in (*LABELS, *CLASSES, "arms"):
        return (len(value) == 2 or key in NAMED_COLUMNS) and all(
            isinstance(name, str) for name in value
        )
    return isinstance(value, str)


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


def _without_missing(
    accepted: Collection[str], data: Mapping[str, Any], options: FileOptions
) -> tuple[dict[str, Any], str]:
    """Return the data without the missing measurements, and a sentence that counts them."""
    samples = {key: data[key] for key in ("x", "y") if _is_sample(data.get(key))}
    halves = data.get("y") if has_separate_samples(accepted, data) else None
    if "y" not in samples and isinstance(halves, list) and all(map(_is_sample, halves)):
        samples |= {f"y[{arm}]": half for arm, half in enumerate(halves)}
    if not samples or "se" in accepted:
        if options.dropna or options.missing:
            raise InputError('missing and dropna need file = "...", or a list of measurements.')
        return dict(data), ""

    columns = {}
    for key, codes in missing_codes(options.missing, list(samples)).items():
        column = pd.Series(samples[key], dtype=float)
        columns[key] = column = column.mask(column.isin(codes or ()))
        if codes != [] and (place := find_missing_code(column)) is not None:
            raise InputError(f"{key}[{place}] = {describe_missing_code(column[place])}")
        if column.hasnans and not options.dropna:
            place = column.isna().idxmax()
            raise InputError(f"{key}[{place}] is missing. Fill it in, or set dropna = true.")

    if len(samples) == 2 and not has_separate_samples(accepted, data):
        arguments.paired(**samples)
        pairs = pd.DataFrame(columns)
        count, noun = pairs.isna().any(axis=1).sum(), "incomplete pair"
        columns = dict(pairs.dropna().items())
    else:
        count, noun = sum(column.isna().sum() for column in columns.values()), "missing value"
    kept = {key: column.dropna().tolist() for key, column in columns.items()}
    note = f"{counted(count, noun)} {was_or_were(count)} left out." if count else ""
    return {**data, **({"y": list(kept.values())} if "y[0]" in kept else kept)}, note


def _is_sample(values: object) -> bool:
    return isinstance(values, list) and len(values) > 0 and all(map(arguments.is_number, values))
