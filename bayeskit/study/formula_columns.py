"""The columns that a formula names, read from a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bayeskit.datafiles import read_columns
from bayeskit.model.regression.formula import Formula


def read_formula_columns(file: Path, formula: object, options: Mapping[str, Any]) -> pd.DataFrame:
    """Each is numbers or text, as pandas would give it. The regression deals with gaps."""
    named = Formula.of(formula)
    factors = [name for name in named.columns if name in named.factors]
    others = [name for name in named.columns if name not in factors]
    frame = read_columns(file, [], factors=factors, either=others, gaps=True, **options)
    for name in frame.select_dtypes("category"):
        is_level = named.level is not None and name in named.response
        frame[name] = (frame[name] if is_level else _decoded(frame[name])).astype(object)
    return frame


def _decoded(column: pd.Series) -> pd.Series:
    """TRUE and FALSE in any case, and numbers that lose nothing as numbers, unlike 007."""
    levels = column.cat.categories
    if levels.str.lower().isin(["true", "false"]).all():
        return column.map(lambda level: level.lower() == "true", na_action="ignore")
    numbers = pd.to_numeric(levels, errors="coerce")
    if numbers.notna().all() and numbers.is_unique and not levels.str.match(r"0\d|\d{16}").any():
        return column.cat.rename_categories(numbers)
    return column
