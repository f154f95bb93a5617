"""Turn an SPSS or a Stata file into cells, with pandas' readers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bayeskit.datafiles.table import NUMBER_LIKE, TEXT, RawTable, find_header
from bayeskit.errors import InputError

SPSS_SIGNATURES = b"$FL2", b"$FL3"
STATA_SIGNATURE = b"<stata_dta>"  # Files from before Stata 13 have none.


def read_stats_file(
    path: Path, is_spss: bool, numbers: Sequence[str], labels: Sequence[str]
) -> RawTable:
    """Read the cases, numbered from 1. Values that the file declares missing are left empty."""
    stored = _load(path, is_spss).apply(_as_text)
    header = replace(find_header(str(path), [list(stored)], [*numbers, *labels]), row=0)
    requested = list(stored.columns[sorted(set(header.positions.values()))])
    as_labels = stored.columns[[header.positions[name] for name in labels]]
    shown = stored.copy()
    orders = {}
    for name, column in _load(path, is_spss, labelled=requested).items():
        words = _as_text(column)
        labelled = words != stored[name]
        # A scale that has labels only at its ends, such as "never" and "always", is still numbers.
        if not labelled.any() or not (name in as_labels or labelled[words != ""].all()):
            continue
        shown[name] = words
        codes = pd.to_numeric(stored[name], errors="coerce").dropna().sort_values()
        orders[stored.columns.get_loc(name)] = list(words[codes.index].str.strip().unique())
        if words[words != ""].str.fullmatch(NUMBER_LIKE.pattern).all():
            stored[name] = words  # The doses 5, 10 and 20 may have the codes 1, 2 and 3.
    shown, stored = (
        cells.set_axis(range(1, len(cells) + 1)).set_axis(range(cells.shape[1]), axis=1)
        for cells in (shown, stored)
    )
    return RawTable(str(path), header, shown, stored=stored, decimal=".", level_orders=orders)


def _load(path: Path, is_spss: bool, labelled: list[str] | None = None) -> pd.DataFrame:
    """Return every variable's codes, or else the value labels of those that are named."""
    try:
        if is_spss:
            frame = pd.read_spss(path, usecols=labelled, convert_categoricals=bool(labelled))
        else:
            frame = pd.read_stata(path, columns=labelled, convert_categoricals=bool(labelled))
    except Exception as error:  # A damaged file fails with any struct, lookup or ReadStat error.
        raise InputError(
            f"{path} cannot be read as {'an SPSS' if is_spss else 'a Stata'} file "
            f"({' '.join(str(error).split()):.200}). Save it again, or export it as CSV."
        ) from error
    frame.attrs = {}  # pandas would copy SPSS's whole dictionary at every step.
    return frame


def _as_text(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    text = column.astype(str).astype(TEXT).where(column.notna(), "")
    return text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
