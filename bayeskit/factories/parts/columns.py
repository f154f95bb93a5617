"""Reading columns of outcomes and labels, in the spellings that people use."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.arguments import plain_spelling, yes_or_no
from bayeskit.errors import InputError, unknown_name
from bayeskit.formatting import listed
from bayeskit.numerics import Array

if TYPE_CHECKING:
    import pandas as pd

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
