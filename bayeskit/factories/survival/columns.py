"""Reading each person's time, whether it ends in an event, and which arm is the control."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.parts.arms import ArmColumn
from bayeskit.factories.parts.columns import as_column, as_factor, label_of, outcomes_by_position
from bayeskit.formatting import few
from bayeskit.numerics import Array, Mask


class EventCodes(NamedTuple):
    """How a column tells events from censored times. By default it is yes or no, or 1 or 0."""

    event: str | None = None
    censored: tuple[str, ...] = ()  # if none is named, there may be one other value

    @staticmethod
    def of(event_value: object, censored_values: Any) -> EventCodes:
        if event_value is None and censored_values is not None:
            raise InputError("censored_values needs event_value, to say what marks an event.")
        is_list = isinstance(censored_values, list | tuple | set)
        censored = censored_values if is_list else [censored_values] * (censored_values is not None)
        event = None if event_value is None else label_of(event_value).strip()
        return EventCodes(event, tuple(label_of(value).strip() for value in censored))

    def read(self, column: Any) -> Mask:
        """Return which rows of the column are events."""
        column = as_column("event", column)
        if self.event is None:
            if "censored" in str(getattr(column, "name", "")).casefold():
                raise InputError(
                    f"The column {column.name!r} may mark the censored times, and not the events. "
                    "Say which value is an event, as in event_value = 0."
                )
            advice = 'For other codes, name that of an event, as in event_value = 2 or "dead".'
            return outcomes_by_position("event", column, advice) == 1
        codes, labels = as_factor("event", column)
        others = [label for label in labels if label != self.event]
        if len(labels) > 1 and self.event not in labels and not self.censored:
            raise unknown_name("event_value", self.event, labels)
        unlisted = [label for label in others if label not in self.censored]
        if unlisted and (len(others) > 1 or self.censored):
            raise InputError(
                f"event has the value {unlisted[0]!r}. If every value but {self.event!r} marks a "
                f"censored time, say so with censored_values = {others[:10]}."
            )
        return np.array(labels)[codes] == self.event

    def written(self, has_event: Mask) -> dict[str, Any]:
        """Return arguments for `survival` that give these events, and these codes for more data."""
        if self.event is None:
            return {"event": 1.0 * has_event}
        censored = next(iter(self.censored), f"not {self.event}")
        column = tuple(np.where(has_event, self.event, censored).tolist())
        listed = {"censored_values": self.censored} if self.censored else {}
        return {"event": column, "event_value": self.event, **listed}


def checked_times(time: Any, event: Any, arm: Any) -> Array:
    times = arguments.vector("time", time)
    arguments.paired(time=time, event=event, arm=arm)
    for row in np.flatnonzero(times < 0)[:1]:
        raise InputError(f"time[{row}]={times[row]:g} must be 0 or more, not negative.")
    return times


def control_of(column: ArmColumn, control: object) -> int:
    """Return the control's place among the two labels."""
    if len(column.values) != 2:
        raise InputError(
            f"arm needs two values, a control and a treatment, but has {len(column.values):,}: "
            f"{few(map(repr, column.values), 5)}. Keep the rows of two arms."
        )
    if control is not None:
        return column.row_of(label_of(control))
    # Of 0 and 1, the control is 0 unless the column's title says otherwise.
    for title in (column.title, "treated"):
        if (row := replace(column, title=title).plain_control) is not None:
            return row
    first, second = column.values
    raise InputError(
        f"The arms are labelled {first!r} and {second!r}. Say which is the control: "
        f'control = "{first}" or control = "{second}".'
    )
