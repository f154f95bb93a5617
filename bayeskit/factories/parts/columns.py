"""Reading columns of outcomes and labels, in the spellings that people use."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.arguments import plain_spelling, yes_or_no
from bayeskit.errors import InputError, unknown_name
from bayeskit.formatting import listed
from bayeskit.numerics import Array, Indices

if TYPE_CHECKING:
    import pandas as pd

MAX_LABELS = 1000
_GENOTYPE = re.compile(r"(?:([a-z])\1)+")  # AA, Aa and aa differ on purpose


def as_outcomes(name: str, column: pd.Series) -> Array:
    """Return 1 for TRUE, yes or 1, and 0 for FALSE, no or 0, ignoring case."""
    codes, values = column.factorize(use_na_sentinel=False)
    meanings = [yes_or_no(value) for value in values]
    if None in meanings:
        odd = meanings.index(None)
        raise InputError(
            f"{name} is {str(values[odd])!r} in row {column.index[np.argmax(codes == odd)]}. "
            "An outcome must be TRUE or FALSE, yes or no, or 1 or 0."
        )
    return np.array(meanings, float)[codes]


def is_success(name: str, column: pd.Series, success: object) -> Array:
    """Return 1 where a column of two labels has the label ``success``, and 0 elsewhere."""
    codes, values = column.factorize()
    labels = [str(value) for value in values]
    if len(labels) > 2:
        raise InputError(
            f"{name} needs two values, a success and a failure, but has {len(labels):,}: "
            f"{listed(map(repr, labels[:6]))}. The third is in row "
            f"{column.index[np.argmax(codes == 2)]}."
        )
    hits = [label.casefold() == str(success).strip().casefold() for label in labels]
    if not any(hits):
        raise unknown_name("success", success, labels)
    return np.array(hits, float)[codes]


def refuse_two_spellings(name: str, column: pd.Series) -> None:
    """Refuse labels that differ only in case, spacing, character width or a final full stop.

    They are most likely one label, whose rows would be split into two groups.
    """
    labels, seen = column.unique(), dict[str, str]()
    if len(labels) == len(column):  # each row is its own group anyway
        return
    for label in labels:
        plain = plain_spelling(label)
        if (other := seen.setdefault(plain, label)) != label and not _GENOTYPE.fullmatch(plain):
            raise InputError(
                f"Column {name!r} has {other!r} in row {(column == other).idxmax()} and {label!r} "
                f"in row {(column == label).idxmax()}. Spell them alike or, if they differ, rename "
                "one."
            )


def label_of(value: object) -> str:
    """Write a value as text, and a whole number without its point."""
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    return f"{value:.0f}" if is_whole else str(value)


def in_natural_order(labels: Iterable[str]) -> list[str]:
    """Sort labels with numbers in numerical order, so that "2" comes before "10"."""

    def key(label: str) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d{1,18})", label.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], label

    return sorted(labels, key=key)


def distinct_texts(name: str, column: Any) -> tuple[Indices, list[str]]:
    """Return each row's code and the distinct values as text, refusing a missing value."""
    import pandas as pd

    from bayeskit.datafiles import is_missing

    codes, values = pd.factorize(pd.Series(column, copy=False))
    texts = [str(value).strip() for value in values[: MAX_LABELS + 1]]
    texts += ["other"] * (len(values) - len(texts))
    blank = np.append(is_missing(pd.Series(texts, dtype=object)), True)  # NaN has the code -1.
    for row in np.flatnonzero(blank[codes])[:1]:
        raise InputError(f"{name}[{row}] is missing. Drop or fill that row.")
    return codes, texts


def as_column(name: str, values: Any) -> Any:
    """Return a list, an array or a Series as one column, and refuse anything else."""
    if isinstance(values, list | tuple | range):
        values = np.array(values, object)  # so that a missing value does not become text
    if np.ndim(values) != 1:
        raise InputError(f"{name}={values!r:.60} must be one column of values.")
    return values


def as_factor(name: str, values: Any) -> tuple[Indices, tuple[str, ...]]:
    """Return each row's level, and the levels: as an ordered Categorical has them, or sorted."""
    import pandas as pd

    codes, texts = distinct_texts(name, column := as_column(name, values))
    if len(texts) > MAX_LABELS:
        raise InputError(
            f"{name} has {len(texts):,} different values; the limit is {MAX_LABELS:,}. Is it a "
            "measurement, or the column that tells people apart?"
        )
    texts = [text.removesuffix(".0") if re.fullmatch(r"-?\d+\.0", text) else text for text in texts]
    levels = in_natural_order(set(texts))
    if getattr(column.dtype, "ordered", False):
        in_order = (label_of(level).strip() for level in column.dtype.categories)
        levels = list(dict.fromkeys(level for level in in_order if level in levels))
    codes = np.array([levels.index(text) for text in texts], np.intp)[codes]
    refuse_two_spellings(name, pd.Series(pd.Categorical.from_codes(codes, levels)))
    return codes, tuple(levels)


def outcomes_by_position(name: str, column: Any, advice: str) -> Array:
    """Do as `as_outcomes` for any column, but name a bad value by its position, with advice."""
    codes, texts = distinct_texts(name, column)
    meanings = [yes_or_no(text) for text in texts]
    if None in meanings:
        odd = meanings.index(None)
        raise InputError(
            f"{name}[{np.argmax(codes == odd)}]={texts[odd]!r:.60} is not TRUE or FALSE, yes or "
            f"no, or 1 or 0. {advice}"
        )
    return np.array(meanings, float)[codes]
