"""Study files: a whole analysis, stated in TOML."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayeskit import arguments, progress
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories import Model
from bayeskit.factories.registry import build, parameters_of
from bayeskit.inference.fitting import choose_seed
from bayeskit.priors import Prior, elicit
from bayeskit.robustness.alternatives import BASELINE
from bayeskit.robustness.comparing import sensitivity
from bayeskit.robustness.comparison import Sensitivity
from bayeskit.robustness.contamination import bounds
from bayeskit.robustness.sweep_grid import MAX_POINTS
from bayeskit.robustness.sweeping import sweep

type _Table = dict[str, Any]

_SETTINGS = ("title", "model", "claim", "seed", "method")
_FILE_OPTIONS = ("sheet", "decimal", "encoding")


def run_study(path: str | PathLike[str]) -> Sensitivity:
    """Run a study file, with its sweeps and bounds.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> text = '''model = "coin_bias"
    ... claim = "P(theta > 0.5) >= 0.9"
    ... data = { heads = 200, tails = 90 }'''
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "coin.toml")).write_text(text)
    ...     bk.run_study(path).verdict
    'holds'
    """
    file = Path(path).expanduser()
    with _within(str(file)), progress.job("Running the study"):
        return _run(_read(file), file.parent)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _read(file: Path) -> _Table:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError("This is not UTF-8 text. Save the study file as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid TOML: {error}. Text needs plain quotes.") from None


def _table(value: Any, keys: Iterable[str] | None = None, required: Iterable[str] = ()) -> _Table:
    if not isinstance(value, dict):
        raise InputError(f"Expected a table of key = value lines, not {value!r:.60}.")
    for key in value:
        if keys is not None and key not in keys:
            if key in _SETTINGS:
                raise InputError(f"{key} belongs at the top of the file, above the first [table].")
            raise unknown_name("key", key, keys)
        if key in ("title", "name", "why", "file", *_FILE_OPTIONS) and type(value[key]) is not str:
            raise InputError(f"{key} = {value[key]!r:.60} must be text, in quotes.")
    for key in required:
        if key not in value:
            raise InputError(f"{key} is missing.")
    return dict(value)


def _each(study: _Table, key: str) -> list[Any]:
    if not isinstance(items := study.get(key, []), list):
        raise InputError(f"Start each of the {key} with [[{key}]], in double brackets.")
    return items


def _run(study: _Table, folder: Path) -> Sensitivity:
    _table(study, [*_SETTINGS, "data", "priors", "alternatives", "sweeps", "bounds"], ["model"])
    with _within("[priors]"):
        own, reason = _priors(_table(study.get("priors", {})))
    model = _model(study["model"], study.get("data", {}), own, folder)

    others, why = {}, {BASELINE: reason}
    for number, entry in enumerate(_each(study, "alternatives"), 1):
        with _within(f"alternative {number}"):
            entry = _table(entry, required=["name"])
            if (name := entry.pop("name")) in others:
                raise InputError(f"The name {name!r} is already taken.")
            others[name], why[name] = _priors(entry)
            if not others[name]:
                raise InputError(
                    f'It changes no prior. Add a line such as {next(iter(model.slots))} = "...".'
                )

    claim = study.get("claim")
    shared = {"method": study.get("method", "nuts"), "seed": choose_seed(study.get("seed"))}
    plans = []
    for number, entry in enumerate(_each(study, "sweeps"), 1):
        with _within(f"sweep {number}"):
            entry = _table(entry, ["prior", "over", "on", "target", "claim"], ["prior", "over"])
            over = {axis: _axis(values) for axis, values in _table(entry.pop("over")).items()}
            plans.append((entry.pop("prior"), over, {"claim": claim} | entry))
    worst = None
    if "bounds" in study:
        with _within("[bounds]"):
            options = _table(study["bounds"], ["contamination", "on", "claim"])
            worst = bounds(model, **{"claim": claim} | options)

    result = sensitivity(model, others, claim, why, **shared)
    for number, (prior, over, options) in enumerate(plans, 1):
        with _within(f"sweep {number}"):
            result = result.with_sweep(sweep(model, prior, over, **options, **shared))
    return replace(result, title=study.get("title", ""), bounds=worst)


def _priors(table: _Table) -> tuple[_Table, str]:
    why = table.pop("why", "")
    return {
        key: _elicited(own) if isinstance(own, dict) else own for key, own in table.items()
    }, why


def _elicited(statements: _Table) -> Prior:
    given = _table(statements, ["family", "mode", "mean", "median", "sd", "cdf"], ["family"])
    if "cdf" in given:
        given["cdf"] = dict(_cdf(_table(given["cdf"])))
    return elicit(given.pop("family"), **given)


def _cdf(table: _Table, whole_part: str = "") -> Iterator[tuple[float, Any]]:
    """TOML reads the unquoted key 0.25 as a table named 0 that holds 25."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _cdf(value, f"{whole_part}{key}.")
            continue
        try:
            yield float(whole_part + key), value
        except ValueError:
            raise InputError(f"The cdf key {key!r} must be a number, as in 0.25 = 0.95.") from None


def _axis(values: Any) -> Any:
    if not isinstance(values, dict):
        return values
    span = _table(values, ["from", "to", "points", "log"], ["from", "to"])
    points = int(arguments.count("points", span.get("points", 50), least=2))
    if points > MAX_POINTS:
        raise InputError(f"points={points:,} is past the limit of {MAX_POINTS:,}.")
    if not isinstance(log := span.get("log", False), bool):
        raise InputError(f"log = {log!r} must be true or false, without quotes.")
    read, spaced = (arguments.positive, np.geomspace) if log else (arguments.number, np.linspace)
    return spaced(read("from", span["from"]), read("to", span["to"]), points)


def _model(factory: str, given: Any, priors: _Table, folder: Path) -> Model:
    accepted = parameters_of(factory)
    with _within("[data]"):
        data = _table(given, [*accepted, "file", *_FILE_OPTIONS])
        options = {key: data.pop(key) for key in _FILE_OPTIONS if key in data}
        columns = {
            key: name
            for key, name in data.items()
            if isinstance(name, str)
            and accepted.get(key)
            and accepted[key].annotation not in (object, str)
        }
        if "file" not in data:
            for key in [*options, *columns][:1]:
                raise InputError(f'{key} is text, which needs a data file. Add file = "...".')
            return build(factory, data, priors)
        if not columns:
            raise InputError(
                f'No column of the file is named. Add, say, {next(iter(accepted))} = "column".'
            )
    from bayeskit.datafiles import read_columns

    file = folder / Path(data.pop("file")).expanduser()
    labels = [name for key, name in columns.items() if key == "groups"]
    numbers = [name for key, name in columns.items() if key != "groups"]
    frame = read_columns(file, list(dict.fromkeys(numbers)), labels, **options)
    with _within(str(file)):
        return _from_columns(factory, data, priors, columns, frame)


def _from_columns(
    factory: str, data: _Table, priors: _Table, columns: Mapping[str, str], frame: Any
) -> Model:
    kinds = {parameters_of(factory)[key].annotation for key in columns}
    values = {key: frame[name].to_numpy() for key, name in columns.items()}
    if kinds == {Any}:
        try:
            return build(factory, data | values, priors)
        except InputError as error:
            found = re.match(rf"({'|'.join(columns)})\[(\d+)\]", str(error))
            place = found and f"row {frame.index[int(found[2])]}, column {columns[found[1]]!r}: "
            raise InputError((place or "") + re.sub(r"\[\d+\](?==)", "", str(error))) from None
    if kinds != {int} and len(frame) > 1:
        raise InputError(f"{', '.join(columns)} take one number each, not {len(frame):,} rows.")
    if all(name in columns for name in data if parameters_of(factory)[name].annotation is int):
        for row, counts in frame.drop_duplicates().iterrows():  # a total can hide a bad row
            with _within(f"row {row}"):
                build(factory, data | {key: counts[name] for key, name in columns.items()}, priors)
    return build(factory, data | {key: column.sum() for key, column in values.items()}, priors)
