"""A prebuilt model whose data are columns of a file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bayeskit.errors import InputError, located, unknown_name
from bayeskit.model.model import Model
from bayeskit.model.parts.arms import ArmColumn
from bayeskit.priors.text import number_or_prior
from bayeskit.registry import build, parameters_of


def build_from_file(
    factory: str,
    data: Mapping[str, object],
    priors: Mapping[str, object],
    file: Path,
    columns: Mapping[str, str],
    options: Mapping[str, str],
) -> Model:
    """As `build`, but ``columns`` names the column for each of some arguments.

    Where ``columns`` has one for ``arms``, ``data["control"]`` is the control's label in it.
    """
    from bayeskit.datafiles import read_columns

    data = {key: value for key, value in data.items() if key not in columns}
    columns = dict(columns)
    kinds = {key: parameter.annotation for key, parameter in parameters_of(factory).items()}
    arm = columns.pop("arms", None)
    numbers = list({name: None for key, name in columns.items() if key != "groups"})
    labels = [name for name in (columns.get("groups"), arm) if name is not None]
    estimates = (columns["y"], columns["se"]) if {"y", "se"} <= set(columns) else None
    frame = read_columns(file, numbers, labels, estimates=estimates, **options)

    def using(values: Any) -> Model:
        return build(factory, {**data, **{k: values[name] for k, name in columns.items()}}, priors)

    with located(str(file)):
        if all(kinds[key] is Any for key in columns):
            values: Any = {name: column.to_numpy() for name, column in frame.items()}
            if "arms" in kinds and len(frame) == 2:
                values, data = _with_arms(frame, data, arm)
            try:
                return using(values)
            except InputError as error:
                raise InputError(_by_row(str(error), columns, frame.index)) from None
        # An argument that takes one count takes the total of its column.
        counts = {key for key, kind in kinds.items() if kind is int}
        if len(frame) > 1 and set(columns) != counts:
            raise InputError(
                f"It has {len(frame):,} rows, but {next(iter(columns))} takes one number. Rows are "
                "added up only if every count, and nothing else, is a column."
            )
        for row, values in frame.drop_duplicates().iterrows():  # a total can hide a bad row
            with located(f"row {row}"):
                using(values)
        return using(frame.sum())


def _with_arms(frame: Any, data: dict[str, Any], arm: str | None) -> tuple[Any, dict[str, Any]]:
    """Two rows indexed by their labels, if they have any, and ``data`` with the factory's arms."""
    if arm is None:
        others = (ArmColumn(*column) for column in frame.attrs["other_columns"])
        candidates = [column for column in others if column.names_arms]
    else:
        candidates = [ArmColumn(arm, frame[arm].tolist())]
    # Without arm, control may be the factory's own argument: the prior on that rate.
    is_label = "control" in data and (arm is not None or not _is_prior(data["control"]))
    if not candidates:
        if is_label:
            raise InputError(
                f"control = {data['control']!r} is not a prior, and no column holds labels. Name "
                'the column that has it, as in arm = "group".'
            )
        return frame, data
    if "arms" in data:
        return frame.set_axis(candidates[0].labels), data

    column, row = _named(candidates, data["control"]) if is_label else _plain(candidates)
    rest = {key: value for key, value in data.items() if not (is_label and key == "control")}
    arms = column.labels[row], column.labels[1 - row]
    return frame.set_axis(column.labels), rest | {"arms": arms}


def _is_prior(value: object) -> bool:
    try:
        return str(value).strip().lower() == "jeffreys" or number_or_prior("", value) is not None
    except InputError:
        return False


def _named(candidates: list[ArmColumn], control: object) -> tuple[ArmColumn, int]:
    found = []
    for column in candidates:
        with suppress(InputError):
            found.append((column, column.row_of(control)))
    if not found:
        labels = (value for column in candidates for value in column.values)
        raise InputError(f"{unknown_name('control', control, labels)} A prior goes under [priors].")
    return _agreed(found, candidates)


def _plain(candidates: list[ArmColumn]) -> tuple[ArmColumn, int]:
    found = [(own, row) for own in candidates if (row := own.plain_control) is not None]
    return _agreed(found, candidates)


def _agreed(
    found: list[tuple[ArmColumn, int]], candidates: list[ArmColumn]
) -> tuple[ArmColumn, int]:
    """The first of the columns that point to a row, if all point to the same one."""
    if len({row for _, row in found}) == 1:
        return found[0]
    title, (first, second) = candidates[0].title, candidates[0].values
    arm = f'arm = "{title}" and ' if title else ""
    raise InputError(
        f"The rows are labelled {first!r} and {second!r}. Say which is the control: under [data], "
        f'write {arm}control = "{first}" or control = "{second}".'
    )


def _by_row(message: str, columns: Mapping[str, str], rows: Any) -> str:
    """Factories count values from 0; a file's reader needs its own row numbers."""
    if not (found := re.match(rf"({'|'.join(columns)})\[(\d+)\]", message)):
        return message
    plain = message.replace(f"[{found[2]}]", "")
    return f"row {rows[int(found[2])]}, column {columns[found[1]]!r}: {plain}"
