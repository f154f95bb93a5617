"""What counts as a missing value, in any column of any file or DataFrame."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

# What R, Python, SQL, Excel, SPSS, SAS and Stata write, and what people type. "None" is left out,
# because it is a common level of a factor, and may mean 0 among numbers.
_MISSING_TEXT = r"(?:|n/?a|n\.a\.?|#n/a|<na>|nan|null|#null!|\\n|\.[a-z]?|" "[-\u2013\u2014?])"

_NINES = re.compile(r"-9|-?99+(?:\.9+)?")
_OTHER_CODES = re.compile(r"-[78]|-?(?:9+[78]|88+|77+)|-66|-?666+|-999\.25")
_GAP_FOR_NINES, _GAP_FOR_OTHERS = 3, 10  # in standard deviations of the other values
_MOST_RATIO = 2.5  # by which two counts in proportion may stray from their usual ratio


def is_missing(column: pd.Series) -> pd.Series:
    """Return which values are NaN, blank, or text such as ``NA``, ``null`` or ``.``, in any case.

    Examples
    --------
    >>> is_missing(pd.Series(["low", " n/a", None, "none", "-"])).tolist()
    [False, True, True, False, True]
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.isna()
    codes, values = column.factorize()
    texts = pd.Series(values).astype(str).str.strip()
    missing = texts.str.fullmatch(_MISSING_TEXT, case=False)
    if texts.str.fullmatch(r"\++").any():  # Beside "+", a "-" is a negative result.
        missing &= texts != "-"
    return pd.Series(np.append(missing, True)[codes], column.index)  # NaN has the code -1.


def find_missing_code(
    numbers: pd.Series, other_counts: pd.DataFrame | None = None
) -> Hashable | None:
    """Return the index of the first -99, 999 or the like that lies far outside the other values.

    A count is real if it is in proportion to one of ``other_counts``, as a large study's are.

    Examples
    --------
    >>> find_missing_code(pd.Series([5, 6, 4, -99, 7]))
    3
    >>> find_missing_code(pd.Series([71, 85, 64, 99, 90, 78])) is None
    True
    """
    values = numbers.to_numpy(float, na_value=np.nan)
    # Every code is round to two decimals, so measurements are passed over without being spelled.
    candidates = pd.unique(values[(np.abs(values) >= 7) & (values.round(2) == values)])
    candidates = candidates[np.isin(np.abs(candidates) // 1 % 10, (6, 7, 8, 9))]
    spelled = {value: f"{value:.15g}" for value in candidates.tolist()}
    nines = [value for value, text in spelled.items() if _NINES.fullmatch(text)]
    others = [value for value, text in spelled.items() if _OTHER_CODES.fullmatch(text)]
    if not nines and not others:
        return None
    rest = values[np.isfinite(values) & ~np.isin(values, nines + others)]
    far = [code for code in nines if _is_far(code, rest, _GAP_FOR_NINES)]
    far += [code for code in others if _is_far(code, rest, _GAP_FOR_OTHERS)]
    is_code = np.isin(values, far)
    if far and other_counts is not None:
        for _, counts in other_counts.items():
            is_code &= ~_is_in_proportion(values, counts.to_numpy(float))
    return numbers.index[is_code.argmax()] if is_code.any() else None


def describe_missing_code(code: float) -> str:
    """Return why a study's value is refused, and the two ways out."""
    return (
        f"{code:.15g} lies far outside the other values, and looks like a code for a missing one. "
        f"If it is, set missing = [{code:.15g}] and dropna = true. If it is real, set missing = []."
    )


def _is_in_proportion(counts: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return which rows have about the usual ratio to another count, itself not like a code."""
    could_be_codes = [other for other in pd.unique(others) if _NINES.fullmatch(f"{other:.15g}")]
    is_usable = (counts >= 0) & (others >= 0) & (others != counts)
    is_usable &= ~np.isin(others, could_be_codes)
    ratios = pd.Series((np.abs(counts) + 1) / (np.abs(others) + 1))
    return is_usable & (ratios / ratios.median()).between(1 / _MOST_RATIO, _MOST_RATIO).to_numpy()


def _is_far(code: float, rest: np.ndarray, least_gap: float) -> bool:
    """Return whether a code is implausible beside the rest. The gap is in their sds."""
    # Small numbers such as 99 are often real, so it takes more values to show that one is not.
    if len(rest) < (5 if -10 < code < 100 else 2):
        return False
    if code < -10 and rest.min() >= 0:
        return True
    gap = code - rest.max() if code > 0 else rest.min() - code
    return gap > max(least_gap * rest.std(ddof=1), abs(code) / 2)
