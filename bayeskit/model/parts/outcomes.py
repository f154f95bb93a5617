"""Yes-or-no outcomes, as people record them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayeskit.errors import InputError
from bayeskit.model.parts.arms import yes_or_no
from bayeskit.numerics import Array

if TYPE_CHECKING:
    import pandas as pd


def as_outcomes(name: str, column: pd.Series) -> Array:
    """1 for TRUE, yes or 1, and 0 for FALSE, no or 0, in any case."""
    codes, values = column.factorize(use_na_sentinel=False)
    meanings = [yes_or_no(value) for value in values]
    if None in meanings:
        odd = meanings.index(None)
        raise InputError(
            f"{name} is {str(values[odd])!r} in row {column.index[np.argmax(codes == odd)]}. "
            "An outcome must be TRUE or FALSE, yes or no, or 1 or 0."
        )
    return np.array(meanings, float)[codes]
