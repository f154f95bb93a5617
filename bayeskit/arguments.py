"""Reading users' arguments as plain numbers and labels, or saying what is wrong with them."""

import math
import re
import unicodedata
from collections.abc import Mapping, Set
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from bayeskit.errors import InputError
from bayeskit.numerics import Array

MAX_COUNT = 1e12  # beyond it, rounding in a log likelihood rivals the data's signal
_YES = re.compile(r"1(?:\.0*)?|y|yes|t|true", re.IGNORECASE)
_NO = re.compile(r"0(?:\.0*)?|n|no|f|false", re.IGNORECASE)


def is_number(value: object) -> bool:
    return isinstance(value, float | int | Real | Decimal) and not isinstance(value, bool)


def number(name: str, value: Any, *, infinite: bool = False) -> float:
    if not is_number(value):
        raise InputError(f"{name}={value!r:.60} is not a number.")
    try:
        result = float(value)
    except OverflowError:
        raise InputError(f"{name} is too large for a floating-point number.") from None
    if math.isnan(result) or (math.isinf(result) and not infinite):
        raise InputError(f"{name}={result} must be a finite number.")
    return result


def positive(name: str, value: Any) -> float:
    result = number(name, value)
    if result <= 0:
        raise InputError(f"{name}={value} must be positive.")
    return result


def probability(name: str, value: Any, *, ends: bool = False) -> float:
    result = number(name, value)
    if not (0 <= result <= 1 if ends else 0 < result < 1):
        hint = f" For {value}%, write {result / 100:g}." if 1 < result < 100 else ""
        raise InputError(f"{name}={value} must lie between 0 and 1.{hint}")
    return result


def count(name: str, value: Any, *, least: int = 0) -> float:
    result = number(name, value)
    if result < least:
        rule = f"at least {least}" if least else "0 or more, not negative"
        raise InputError(f"{name}={value} must be {rule}.")
    if not result.is_integer():
        raise InputError(f"{name}={value} must be a whole number: a count, not a proportion.")
    if result > MAX_COUNT:
        raise InputError(f"{name}={value} is past the limit of {MAX_COUNT:,.0f}.")
    return result


def at_most(part_name: str, part: float, total_name: str, total: float) -> None:
    if part > total:
        raise InputError(
            f"{part_name}={part:.0f} is more than {total_name}={total:.0f}. Were the two swapped?"
        )


def each_at_most(part_name: str, parts: Array, total_name: str, totals: Array) -> None:
    for row in np.flatnonzero(parts > totals)[:1]:
        at_most(f"{part_name}[{row}]", parts[row], f"{total_name}[{row}]", totals[row])


def vector(name: str, values: Any) -> Array:
    """Return a number, list, array or Series as a read-only array, and refuse missing values."""
    if isinstance(values, str | Mapping | Set) or values is None:
        raise InputError(f"{name}={values!r:.60} must be a list, array or Series of numbers.")
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked (missing) values. Drop or fill them first.")
    try:
        raw = np.atleast_1d(np.asarray(values))
    except ValueError:
        raise InputError(f"{name} must be a flat list of numbers.") from None
    if raw.ndim != 1:
        raise InputError(f"{name} must have one dimension, but its shape is {raw.shape}.")
    if raw.dtype.kind not in "iuf":
        items = values if isinstance(values, list | tuple) else raw.tolist()
        if raw.dtype.kind in "mM":
            raise InputError(f"{name} holds dates or durations. Convert them to numbers.")
        for index, item in enumerate(items):
            if not is_number(item):
                raise InputError(f"{name}[{index}]={item!r:.60} is missing or not a number.")
    result = raw.astype(float)
    for index in np.flatnonzero(~np.isfinite(result))[:1].tolist():
        raise InputError(
            f"{name}[{index}]={result[index]} is missing (NaN) or not finite. Drop or fill it."
        )
    result.flags.writeable = False
    return result


def positives(name: str, values: Any) -> Array:
    result = vector(name, values)
    for index in np.flatnonzero(result <= 0)[:1]:
        positive(f"{name}[{index}]", result[index])
    return result


def counts(name: str, values: Any) -> Array:
    result = vector(name, values)
    for index in np.flatnonzero((result < 0) | (result % 1 != 0) | (result > MAX_COUNT))[:1]:
        count(f"{name}[{index}]", result[index])
    return result


def paired(**columns: Any) -> None:
    """Refuse columns of the same rows unless they have one length and, as Series, one index."""
    lengths = {name: np.size(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"These must have the same length, but {listed}.")
    indexes = [column.index for column in columns.values() if hasattr(column, "iloc")]
    if any(not index.equals(indexes[0]) for index in indexes[1:]):
        raise InputError(
            f"The Series {' and '.join(columns)} have different indexes, so their rows may not "
            "match. Align them, or pass .to_numpy() to pair them by position."
        )


def successes_and_trials(successes: Any, trials: Any) -> tuple[Array, Array]:
    hits, totals = counts("successes", successes), counts("trials", trials)
    paired(successes=successes, trials=trials)
    each_at_most("successes", hits, "trials", totals)
    return hits, totals


def yes_or_no(value: object) -> bool | None:
    """Read TRUE or FALSE, yes or no, 1 or 0, in any spelling. Return None for anything else."""
    text = str(value).strip()
    if _YES.fullmatch(text):
        return True
    return False if _NO.fullmatch(text) else None


def plain_spelling(label: str) -> str:
    """Return a label without its case, spacing, character width and final full stops."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".") or label
