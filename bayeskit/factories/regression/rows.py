"""A regression's data as a table whose columns are each numbers or a factor."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from bayeskit import arguments
from bayeskit.datafiles import find_missing_code, is_missing
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.parts.columns import label_of, refuse_two_spellings
from bayeskit.formatting import listed

_MOST_NAMED = 5  # rows in a message
_FEW_LEVELS = 10


def table_of(data: object, columns: Sequence[str]) -> pd.DataFrame:
    """Return these columns of a DataFrame or a dict, with NA, blanks and the like as missing."""
    if isinstance(data, Mapping):
        try:
            one_row = not any(map(np.ndim, data.values()))
            data = pd.DataFrame([data] if one_row else data)
        except ValueError:
            raise InputError("The columns of data must be flat lists of one length.") from None
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"data={data!r:.60} must be a pandas DataFrame, or a dict of columns.")
    for name in columns:
        if name not in data.columns:
            raise unknown_name("column", name, map(str, data.columns))
        if data[name].ndim > 1:
            raise InputError(f"Several columns are called {name!r}. Rename all but one.")
    if not len(data):
        raise InputError("data has no rows.")
    table = data[list(columns)].copy()
    for name, column in table.items():
        if not pd.api.types.is_numeric_dtype(column):
            table[name] = column.mask(is_missing(column))
    return table


def mask_codes(table: pd.DataFrame, codes: object, labels: Collection[str]) -> pd.DataFrame:
    """Blank the declared codes for a missing value, and refuse any other that stands out."""
    if not (codes is None or (isinstance(codes, list | tuple) and all(map(np.isscalar, codes)))):
        raise InputError(f"missing={codes!r:.60} must be a list of codes, as in [-99].")
    if codes is not None and not codes:
        return table
    table = table.copy()
    for name, column in table.items():
        if codes:
            table[name] = column = column.mask(column.isin([*codes, *map(label_of, codes)]))
        if name in labels or not pd.api.types.is_any_real_numeric_dtype(column):
            continue
        if (row := find_missing_code(column.astype(float).reset_index(drop=True))) is not None:
            code = label_of(column.iloc[row])
            raise InputError(
                f"{name!r} is {code} in {named_rows(table.index[[row]])}, far from its other "
                f"values. If that marks a missing value, set missing=[{code}] and dropna=True. If "
                "it is real, set missing=[]."
            )
    return table


def refuse_missing(table: pd.DataFrame, advice: str) -> None:
    if (missing := table.isna()).any(axis=None):
        columns = listed(map(repr, table.columns[missing.any()]))
        rows = named_rows(table.index[missing.any(axis=1)])
        raise InputError(f"Values of {columns} are missing in {rows}. {advice}")


def named_rows(index: pd.Index) -> str:
    """Name some rows for a message, by their labels, which for a file are its row numbers."""
    rest = [f"{len(index) - _MOST_NAMED:,} more"] * (len(index) > _MOST_NAMED)
    return f"row{'s' * (len(index) > 1)} {listed([*map(str, index[:_MOST_NAMED]), *rest])}"


def typed(table: pd.DataFrame, factors: Collection[str]) -> pd.DataFrame:
    """Convert each column to floats, or to a factor of the levels that occur. None may be NaN."""
    columns = {name: _typed(name, column, name in factors) for name, column in table.items()}
    return pd.DataFrame({name: column.array for name, column in columns.items()}, table.index)


def _typed(name: str, column: pd.Series, is_factor: bool) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()
    if column.dtype == object and all(map(arguments.is_number, column.unique())):
        column = column.astype(float)
    column = column.infer_objects()
    if pd.api.types.is_numeric_dtype(column):
        if len(infinite := column.index[np.isinf(column.astype(float))]):
            raise InputError(f"{name!r} is infinite in {named_rows(infinite)}. Correct it.")
        is_code = is_factor and not (column.astype(float) % 1).any()
        return column.astype(np.int64 if is_code else float)
    if not is_factor and (column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)):
        raise InputError(
            f"{name!r} holds dates or durations. Convert them to numbers, or write C({name})."
        )
    text = column.astype(str)
    is_number = pd.to_numeric(text, errors="coerce").notna()
    if not is_factor and is_number.mean() > 0.5:
        odd = text[~is_number]
        where = f", and {odd.iloc[0]!r} in {named_rows(odd.index[:1])}" if len(odd) else ""
        raise InputError(
            f"{name!r} holds numbers as text{where}. Convert them to numbers or, if they are "
            f"labels, write C({name})."
        )
    if not is_factor and text.nunique() > max(len(text) / 2, _FEW_LEVELS):
        raise InputError(
            f"{name!r} is text, such as {text.iloc[0]!r}, with {text.nunique():,} different values "
            f"in {len(text):,} rows. Convert it to numbers or, if each is a level, write C({name})."
        )
    refuse_two_spellings(name, text)
    return text.astype("category")


def is_factor(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)
