"""Read named columns from CSV, TSV and xlsx files as people really save them."""

from bayeskit.datafiles.columns import read_columns

__all__ = ["read_columns"]
