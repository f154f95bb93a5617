"""A prebuilt model whose data are columns of a file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayeskit.errors import InputError, located
from bayeskit.factories.model import Model
from bayeskit.factories.registry import build, parameters_of
from bayeskit.factories.two_proportions import check_arm_order


def build_from_file(
    factory: str,
    data: Mapping[str, object],
    priors: Mapping[str, object],
    file: Path,
    columns: Mapping[str, str],
    options: Mapping[str, str],
) -> Model:
    """As `build`, but ``columns`` names the column for each of some arguments."""
    from bayeskit.datafiles import read_columns

    numbers = {name: None for key, name in columns.items() if key != "groups"}
    labels = [columns["groups"]] if "groups" in columns else []
    frame = read_columns(file, list(numbers), labels, **options)

    def using(values: Any) -> Model:
        return build(factory, {**data, **{k: values[name] for k, name in columns.items()}}, priors)

    kinds = {key: parameter.annotation for key, parameter in parameters_of(factory).items()}
    with located(str(file)):
        if all(kinds[key] is Any for key in columns):
            try:
                model = using({name: column.to_numpy() for name, column in frame.items()})
            except InputError as error:
                raise InputError(_by_row(str(error), columns, frame.index)) from None
            if model.likelihood.separable:  # a row for each arm
                check_arm_order(*frame.attrs["first_rows"])
            return model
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


def _by_row(message: str, columns: Mapping[str, str], rows: Any) -> str:
    """Factories count values from 0; a file's reader needs its own row numbers."""
    if not (found := re.match(rf"({'|'.join(columns)})\[(\d+)\]", message)):
        return message
    plain = message.replace(f"[{found[2]}]", "")
    return f"row {rows[int(found[2])]}, column {columns[found[1]]!r}: {plain}"
