"""The labels of a model's coordinates as JSON, and back.

Numbers, booleans and text stand for themselves. A time, period or interval is a list of its type
and its parts. Any other label is kept as its text, which is what names a quantity.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from bayeskit.storage.container import Json


def describe(label: object) -> Json:
    if isinstance(label, np.bool_ | np.integer | np.float64):
        return label.item()
    if isinstance(label, int | float | str) and type(label).__module__ == "builtins":
        return label
    with suppress(LookupError, ValueError):  # such as a time zone that has no name
        if (parts := _parts(label)) and str(restore(parts)) == str(label):
            return parts
    return str(label)


def _parts(label: object) -> list[Json] | None:
    import pandas as pd

    match label:
        case dt.datetime():
            return ["time", label.isoformat(), label.tzinfo and str(label.tzinfo)]  # type: ignore[list-item]
        case dt.date():
            return ["date", label.isoformat()]
        case np.datetime64():
            return ["datetime64", str(label)]
        case dt.timedelta():
            return ["duration", str(label)]
        case pd.Period():
            return ["period", label.ordinal, label.freqstr]
        case pd.Interval():
            return ["interval", describe(label.left), describe(label.right), label.closed]
    return None


def restore(stored: Json) -> object:
    import pandas as pd

    if not isinstance(stored, list):
        return stored
    makers: dict[str, Callable[..., object]] = {
        "time": lambda text, zone: pd.Timestamp(text, tz=zone),
        "date": dt.date.fromisoformat,
        "datetime64": np.datetime64,
        "duration": pd.Timedelta,
        "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
        "interval": lambda left, right, closed: pd.Interval(restore(left), restore(right), closed),
    }
    return makers[stored[0]](*stored[1:])
