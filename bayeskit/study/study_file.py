"""Reading and running a study file, which states a whole analysis in TOML."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayeskit import arguments, progress
from bayeskit.claims import Claim
from bayeskit.compare import Labels, Sensitivity, Stated, sensitivity
from bayeskit.errors import InputError, located, unknown_name
from bayeskit.factories import At, at, slope
from bayeskit.files import as_path
from bayeskit.fitting import choose_seed
from bayeskit.formatting import listed
from bayeskit.model import Model
from bayeskit.planning import Design, design, historical_prior
from bayeskit.priors import Prior, elicit
from bayeskit.reporting import study_text
from bayeskit.robustness import BASELINE, MAX_POINTS, Grid, bounds, sweep

type _Table = dict[str, Any]
_SETTINGS = ("title", "model", "claim", "plausible", "null", "seed", "method", "time_limit")
_TEXT_KEYS = ("title", "name", "why", "file", "sheet", "decimal", "encoding")


def run_study(path: str | PathLike[str]) -> Sensitivity | Design:
    """Run a study file, with its sweeps, bounds and design.

    One that has a design but no outcomes yet gives only the `Design`.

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
    file = as_path(path)
    with located(str(file)), progress.job("Running the study"):
        return _run(_read(file), file.parent)


def _read(file: Path) -> _Table:
    try:
        text = file.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError("This is not UTF-8 text. Save the study file as UTF-8.") from None
    _refuse_windows_path(text)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        advice = "Text needs plain quotes."
        if re.search("Unescaped|hex value|Escaped character", str(error)):
            advice = "Text with a backslash needs single quotes."
        elif "after a key" in str(error):
            advice = 'A key with brackets or spaces needs quotes, as in "lift[B]" = 0.1.'
        raise InputError(f"This is not valid TOML: {error}. {advice}") from None


def _refuse_windows_path(text: str) -> None:
    """Refuse a path with backslashes in double quotes, where TOML reads them as escape codes."""
    for path in re.findall(r'(?m)^(?:[^#\n]*[{,.])?\s*file\s*=\s*"([^"\n]*)"', text):
        if "\\" not in re.sub(r"\\\\|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}", "", path):
            continue  # Doubled backslashes and escaped letters are meant.
        forward = path.replace("\\", "/")
        raise InputError(
            f'In file = "{path}", the double quotes make each backslash an escape code. '
            f"Write file = '{path}' in single quotes, or file = \"{forward}\"."
        )


def _checked_table(
    value: Any, keys: Iterable[str] | None = None, required: Iterable[str] = ()
) -> _Table:
    """Return a copy of a TOML table that has only these ``keys``, and all the ``required``."""
    if not isinstance(value, dict):
        raise InputError(f"Expected a table of key = value lines, not {value!r:.60}.")
    for key in value:
        if key in _SETTINGS and key not in (keys or ()):
            raise InputError(f"{key} belongs at the top of the file, above the first [table].")
        if keys is not None and key not in keys:
            raise unknown_name("key", key, keys)
        if key in _TEXT_KEYS and type(value[key]) is not str:
            raise InputError(f"{key} = {value[key]!r:.60} must be text, in quotes.")
    for key in required:
        if key not in value:
            raise InputError(f"{key} is missing.")
    return dict(value)


def _entries(study: _Table, key: str) -> list[Any]:
    """Return the tables of an array such as [[sweeps]], or none if it is absent."""
    if not isinstance(items := study.get(key, []), list):
        raise InputError(f"Start each of the {key} with [[{key}]], in double brackets.")
    return items


def _run(study: _Table, folder: Path) -> Sensitivity | Design:
    from bayeskit.study.data_table import placeholder_outcomes  # It loads pandas.

    tables = "data", "quantities", "priors", "alternatives", "sweeps", "bounds", "design", "labels"
    _checked_table(study, [*_SETTINGS, *tables], ["model"])
    with located("[priors]"):
        priors, reason = _priors(_checked_table(study.get("priors", {})), folder)
    data = study.get("data", {})
    placeholders = placeholder_outcomes(study["model"], data) if "design" in study else {}
    with located("[quantities]"):
        named = _checked_table(study.get("quantities", {}))
    # A prior on one of the file's quantities has to wait until that is defined.
    later = {key: priors.pop(key) for key in list(priors) if named.keys() & re.findall(r"\w+", key)}
    model = _model(study["model"], data | placeholders if placeholders else data, priors, folder)
    with located("[quantities]"):
        model = model.with_quantities(**{name: _quantity(given) for name, given in named.items()})
    with located("[priors]"):
        model = model.with_priors(**later) if later else model
    stated = Stated(study.get("plausible"), study.get("null")).checked(model)
    with located("[labels]"):
        Labels.of(labels := study.get("labels", {}), model)

    others, why = {}, {BASELINE: reason}
    for number, entry in enumerate(_entries(study, "alternatives"), 1):
        with located(f"alternative {number}"):
            entry = _checked_table(entry, required=["name"])
            if (name := entry.pop("name")) in others:
                raise InputError(f"The name {name!r} is already taken.")
            others[name], why[name] = _priors(entry, folder)
            if not others[name]:
                raise InputError(f"It changes no prior. Give one for {listed(model.slots)}.")

    claim = study.get("claim")
    planned = None
    if "design" in study:
        with located("[design]"):
            planned = _design(study["design"], model, claim, others, why)
        if placeholders:
            return replace(planned, title=study.get("title", ""), labels=labels)
    shared: _Table = {"method": study.get("method", "nuts"), "seed": choose_seed(study.get("seed"))}
    sweep_plans = []
    for number, entry in enumerate(_entries(study, "sweeps"), 1):
        with located(f"sweep {number}"):
            sweep_plans.append(_sweep_arguments(entry, model, claim, shared["method"]))
    worst_case = None
    if "bounds" in study:
        with located("[bounds]"):
            needed = [] if claim else ["claim"]
            options = _checked_table(study["bounds"], ["contamination", "on", "claim"], needed)
            worst_case = bounds(model, options.pop("claim", claim), **options)

    limit = study.get("time_limit")
    result = sensitivity(model, others, claim, why, **shared, **stated._asdict(), time_limit=limit)
    sweeps = tuple(sweep(model, **plan, **shared) for plan in sweep_plans)
    return replace(
        result,
        title=study.get("title", ""),
        labels=labels,
        study=study_text(study, result.seed),
        sweeps=sweeps,
        bounds=worst_case,
        design=planned,
    )


def _quantity(given: Any) -> str | At:
    """Return an expression as it is, or read ``{ at = { dose = 3 } }`` or ``{ slope = "age" }``."""
    if not isinstance(given, dict):
        return given
    table = _checked_table(given, ["at", "slope"], [] if "slope" in given else ["at"])
    if not isinstance(settings := table.get("at", {}), dict):
        raise InputError(f"at = {settings!r:.60} must set columns, as in at = {{ dose = 3 }}.")
    return slope(table["slope"], **settings) if "slope" in table else at(**settings)


def _design(given: Any, model: Model, claim: Any, others: _Table, why: dict[str, str]) -> Design:
    options = _checked_table(
        given, ["control", "expected", "effect", "claim"], [] if claim else ["claim"]
    )
    claim = options.pop("claim", claim)
    return design(
        model, claim, others, why, **{key: _grid_values(values) for key, values in options.items()}
    )


def _priors(table: _Table, folder: Path) -> tuple[_Table, str]:
    """Return a table's priors by parameter, and the reason that it gives for them."""

    def read(given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return _historical(given, folder) if "model" in given else _elicited(given)

    why = table.pop("why", "")
    return {key: read(prior) for key, prior in table.items()}, why


def _historical(given: _Table, folder: Path) -> Prior:
    """Return a prior from earlier trials. Keys with no other meaning are the hierarchy's priors."""
    table = dict(given)
    options = {key: table.pop(key) for key in ("robust", "sigma") if key in table}
    factory, data = table.pop("model"), table.pop("data", {})
    with located("the earlier trials"):
        return historical_prior(_model(factory, data, _priors(table, folder)[0], folder), **options)


def _elicited(statements: _Table) -> Prior:
    given = _checked_table(
        statements, ["family", "mode", "mean", "median", "sd", "cdf"], ["family"]
    )
    if "cdf" in given:
        given["cdf"] = dict(_cdf(_checked_table(given["cdf"])))
    return elicit(given.pop("family"), **given)


def _cdf(table: _Table, whole_part: str = "") -> Iterator[tuple[float, Any]]:
    """Yield each (value, probability). TOML reads an unquoted key 0.25 as 25 in a table named 0."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _cdf(value, f"{whole_part}{key}.")
            continue
        try:
            yield float(whole_part + key), value
        except ValueError:
            raise InputError(f"The cdf key {key!r} must be a number, as in 0.25 = 0.95.") from None


def _sweep_arguments(entry: Any, model: Model, claim: Any, method: str) -> _Table:
    """Return one sweep's arguments, checked now so that no sampling is wasted on a mistake."""
    given = _checked_table(entry, ["prior", "over", "on", "target", "claim"], ["prior", "over"])
    plan = {"claim": claim} | given
    plan["over"] = {
        axis: _grid_values(values) for axis, values in _checked_table(given["over"]).items()
    }
    parsed = None if plan["claim"] is None else Claim.of(plan["claim"])
    grid = Grid.of(model, plan["prior"], plan["over"], plan.get("on"), parsed)
    grid.models(plan.get("target", grid.default_target), method)
    return plan


def _grid_values(values: Any) -> Any:
    """Return values as they are, or spaced as in ``{ from = 1, to = 50, log = true }``."""
    if not isinstance(values, dict):
        return values
    span = _checked_table(values, ["from", "to", "points", "log"], ["from", "to"])
    points = int(arguments.count("points", span.get("points", 50), least=2))
    if points > MAX_POINTS:
        raise InputError(f"points={points:,} is past the limit of {MAX_POINTS:,}.")
    if not isinstance(log := span.get("log", False), bool):
        raise InputError(f"log = {log!r} must be true or false, without quotes.")
    read, spaced = (arguments.positive, np.geomspace) if log else (arguments.number, np.linspace)
    return spaced(read("from", span["from"]), read("to", span["to"]), points)


def _model(factory: str, given: Any, priors: _Table, folder: Path) -> Model:
    from bayeskit.study.data_table import data_keys, model_of  # It loads pandas.

    keys = data_keys(factory)
    with located("[data]"):
        data = _checked_table(given, keys)
    return model_of(factory, data, priors, folder)
