"""The columns that a formula names, read from a file."""

from pathlib import Path

import pandas as pd

from bayeskit.datafiles.columns import Request
from bayeskit.errors import located
from bayeskit.factories.regression.families import FAMILIES
from bayeskit.factories.regression.formula import PROPORTIONS, Formula
from bayeskit.study.file_options import FileOptions
from bayeskit.study.left_out import KeptRows, refuse_repeated_units

_TAKE_LABELS = ["bernoulli", *(name for name, family in FAMILIES.items() if family.levels)]
_DATE = r"(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2})(?:[ T]\d.*)?"


def read_formula_columns(
    file: Path, formula: str, family: object, options: FileOptions
) -> KeptRows:
    """Return each column as numbers or text, as pandas would. The regression deals with gaps."""
    named = Formula.of(formula)
    factors = [name for name in named.columns if name in named.factors]
    others = [name for name in named.columns if name not in factors]
    ids = [name for name in options.ids if name not in named.columns]
    gaps = options.dropna or not options.ids
    counts = named.response if named.wrapper in PROPORTIONS else ()
    request = Request(
        factors=factors, either=others, ids=ids, gaps=gaps, counts=counts, **options.for_reader
    )
    table, frame, _ = reading = request.read(file)
    if options.id is None and "|" not in formula:
        refuse_repeated_units(table, "To model the repeats, add (1|{}) to the formula. ")
    for name in frame.select_dtypes("category"):
        column = frame[name]
        if name in others and column.cat.categories.str.fullmatch(_DATE).all():
            raise table.error(
                column.first_valid_index(),
                table.header.positions[name],
                f"this column holds dates. Convert them to numbers, or write C({name}).",
            )
        is_level = named.level is not None and name in named.response
        if not column.cat.ordered:  # Value labels keep the order of their codes.
            frame[name] = (column if is_level else _decoded(column)).astype(object)
        elif name in named.response and not (is_level or family in _TAKE_LABELS):
            codes = table.as_stored.cells[table.header.positions[name]]
            frame[name] = pd.to_numeric(codes, errors="coerce").where(column.notna())
    rows = KeptRows.of(reading, options.where)
    if not options.ids:
        return rows
    with located(table.source):
        return (rows.complete() if options.dropna else rows).once_each(options.ids)


def _decoded(column: pd.Series) -> pd.Series:
    """Convert TRUE and FALSE to booleans, and numerals to numbers unless, like 007, they change."""
    levels = column.cat.categories
    if levels.str.lower().isin(["true", "false"]).all():
        return column.map(lambda level: level.lower() == "true", na_action="ignore")
    numbers = pd.to_numeric(levels, errors="coerce")
    if numbers.notna().all() and numbers.is_unique and not levels.str.match(r"0\d|\d{16}").any():
        return column.cat.rename_categories(numbers)
    return column
