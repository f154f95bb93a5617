"""A file's rows gathered by arm or by group, with the control found among two arms."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories import ArmColumn, as_outcomes
from bayeskit.formatting import listed
from bayeskit.priors import number_or_prior

type ArgumentNames = Collection[str]  # those that a factory accepts

_ADDITIVE = {"successes", "trials", "events", "exposure"}


def extra_keys(accepted: ArgumentNames) -> list[str]:
    """Return the keys about people and arms that [data] may have beside the factory's."""
    arm = ["arm", "control"] if _has_two_arms(accepted) else []
    takes_outcomes = "successes" in accepted or (arm and "y" in accepted)
    success = ["success"] if "trials" in accepted else []
    return [*arm, "outcome", *success] if takes_outcomes or "outcome" in accepted else arm


def _has_two_arms(accepted: ArgumentNames) -> bool:
    return "arms" in accepted or "paired" in accepted


def is_needed(accepted: ArgumentNames, columns: Mapping[str, object], rows: int) -> bool:
    """Return whether the rows must be gathered by arm or group before the factory gets them."""
    if not all(isinstance(column, str) for column in columns.values()):
        return False
    return bool(columns.keys() - set(accepted) & {"arm", "outcome"}) or (
        "arms" in accepted and rows == 2
    )


def arguments_of(
    accepted: ArgumentNames,
    frame: pd.DataFrame,
    columns: Mapping[str, Any],
    inline: Mapping[str, Any],
    others: list[ArmColumn],
) -> dict[str, Any]:
    """Return the factory's arguments. ``others`` are the columns that might label two rows."""
    rows = pd.DataFrame({key: frame[name] for key, name in columns.items()}, copy=False)
    data, arm = dict(inline), columns.get("arm")
    if "outcome" in rows:
        if surplus := (columns.keys() - {"outcome", "arm", "groups"}) | (data.keys() & _ADDITIVE):
            raise InputError(f"outcome has a row for each person, so leave out {min(surplus)}.")
        if _has_two_arms(accepted) and not arm:
            raise InputError('Name the column that has each person\'s arm, as in arm = "group".')
        if "successes" in accepted:
            outcomes = as_outcomes(f"Column {columns['outcome']!r}", rows.pop("outcome"))
            rows = rows.assign(successes=outcomes, trials=1.0)
        else:
            rows = rows.rename(columns={"outcome": "y"})
    elif arm and set(rows) <= {"arm", *_ADDITIVE}:
        _check_counts(rows.drop(columns="arm"))
    if not _has_two_arms(accepted):
        if "groups" in rows:
            totals = _by_label(rows, "groups")
            return data | {"groups": list(totals.index)} | dict(totals.items())
        if "groups" in accepted:
            raise InputError(
                'Name the column that has each person\'s group, as in groups = "site".'
            )
        return data | rows.sum().to_dict()

    if arm:
        rows = _by_label(rows, "arm")
        if len(rows) != 2:
            raise InputError(
                f"Column {arm!r} needs two values, a control and a treatment, but has {len(rows):,}"
                f": {listed(map(repr, rows.index[:6]))}. Keep two arms or, for rates, use ab_test."
            )
        candidates = [ArmColumn(arm, list(rows.index))]
    else:
        candidates = [column for column in others if column.names_arms]
    rows, data = _with_arms(rows, data, candidates, is_named=bool(arm))
    if "arms" in accepted:
        return data | dict(rows.items())
    if data.get("paired") or list(rows) != ["y"]:
        raise InputError(
            'arm goes with outcome = "...", for two separate samples. Pairs need a row each, with '
            'x = "before" and y = "after".'
        )
    control, treatment = rows["y"][list(data.pop("arms"))]
    return data | {"x": control, "y": treatment}


def _by_label(rows: pd.DataFrame, key: str) -> pd.DataFrame:
    """Return a row for each label, with counts added up and measurements ``y`` as one sample."""
    labels, values = rows[key], rows.drop(columns=key)
    groups = values.groupby(labels, observed=True, sort=False)
    if list(values) == ["y"]:
        return pd.DataFrame(
            {"y": pd.Series({name: sample.to_numpy() for name, sample in groups["y"]})}
        )
    if not set(values) <= _ADDITIVE and len(repeats := labels[labels.duplicated()]):
        raise InputError(
            f"Row {repeats.index[0]} repeats the arm {repeats.iloc[0]!r}. Give one row for each."
        )
    totals = groups.sum()
    return totals.set_axis(list(totals.index))


def _check_counts(rows: pd.DataFrame) -> None:
    """Check each row's counts before they are added up, since a total can hide a bad row."""
    for key in sorted(set(rows) - {"exposure"}):
        arguments.counts(key, rows[key])
    if {"successes", "trials"} <= set(rows):
        arguments.successes_and_trials(rows["successes"], rows["trials"])
    for row in np.flatnonzero(rows["exposure"] < 0)[:1] if "exposure" in rows else ():
        arguments.positive(f"exposure[{row}]", rows["exposure"].iloc[row])


def _with_arms(
    frame: pd.DataFrame, data: dict[str, Any], candidates: list[ArmColumn], is_named: bool
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the two rows indexed by any labels that they have, and ``data`` with ``arms`` set."""
    # Unless the column is named, control may be the factory's own argument: the prior on that arm.
    is_label = "control" in data and (is_named or not _is_prior(data["control"]))
    if not candidates:
        if is_label:
            raise InputError(
                f"control = {data['control']!r} is not a prior, and no column holds labels. Name "
                'the column that has it, as in arm = "group".'
            )
        return frame, data
    if "arms" in data:
        return frame.set_axis(candidates[0].labels), data

    column, row = (
        _control_by_name(candidates, data["control"])
        if is_label
        else _control_by_wording(candidates)
    )
    rest = {key: value for key, value in data.items() if not (is_label and key == "control")}
    arms = column.labels[row], column.labels[1 - row]
    return frame.set_axis(column.labels), rest | {"arms": arms}


def _is_prior(value: object) -> bool:
    try:
        return str(value).strip().lower() == "jeffreys" or number_or_prior("", value) is not None
    except InputError:
        return False


def _control_by_name(candidates: list[ArmColumn], control: object) -> tuple[ArmColumn, int]:
    found = []
    for column in candidates:
        with suppress(InputError):
            found.append((column, column.row_of(control)))
    if not found:
        labels = (value for column in candidates for value in column.values)
        raise InputError(f"{unknown_name('control', control, labels)} A prior goes under [priors].")
    return _agreed(found, candidates)


def _control_by_wording(candidates: list[ArmColumn]) -> tuple[ArmColumn, int]:
    found = [(column, row) for column in candidates if (row := column.plain_control) is not None]
    return _agreed(found, candidates)


def _agreed(
    found: list[tuple[ArmColumn, int]], candidates: list[ArmColumn]
) -> tuple[ArmColumn, int]:
    """Return the first column and the control's row, if all columns point to the same row."""
    if len({row for _, row in found}) == 1:
        return found[0]
    title, (first, second) = candidates[0].title, candidates[0].values
    arm = f'arm = "{title}" and ' if title else ""
    raise InputError(
        f"The rows are labelled {first!r} and {second!r}. Say which is the control: under [data], "
        f'write {arm}control = "{first}" or control = "{second}".'
    )
