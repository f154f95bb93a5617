"""Refuse one label that is spelled in two ways, which would split its rows in two."""

from __future__ import annotations

import re
import unicodedata
from typing import TYPE_CHECKING

from bayeskit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_GENOTYPE = re.compile(r"(?:([a-z])\1)+")  # AA, Aa and aa differ on purpose


def refuse_two_spellings(name: str, column: pd.Series) -> None:
    """Labels that differ only in case, spacing, width or a final full stop."""
    labels, seen = column.unique(), dict[str, str]()
    if len(labels) == len(column):  # each row is its own group anyway
        return
    for label in labels:
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
        if (other := seen.setdefault(plain, label)) != label and not _GENOTYPE.fullmatch(plain):
            raise InputError(
                f"Column {name!r} has {other!r} in row {(column == other).idxmax()} and {label!r} "
                f"in row {(column == label).idxmax()}. Spell them alike or, if they differ, rename "
                "one."
            )
