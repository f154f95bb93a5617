"""Yes-or-no outcomes, as people record them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayeskit.errors import InputError
from bayeskit.numerics import Array

if TYPE_CHECKING:
    import pandas as pd

_MEANINGS = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), 0.0),
}


def as_outcomes(name: str, column: pd.Series) -> Array:
    """1 for TRUE, yes or 1, and 0 for FALSE, no or 0, in any case."""
    codes, values = column.factorize(use_na_sentinel=False)
    meanings = [_MEANINGS.get(str(value).strip().casefold()) for value in values]
    if None in meanings:
        odd = meanings.index(None)
        raise InputError(
            f"{name} is {values[odd]!r} in row {column.index[np.argmax(codes == odd)]}. An outcome "
            "must be TRUE or FALSE, yes or no, or 1 or 0."
        )
    return np.array(meanings)[codes]
