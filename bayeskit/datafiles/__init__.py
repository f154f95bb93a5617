"""Read named columns from CSV, TSV, xlsx, SPSS and Stata files as people really save them.

`columns.read_columns` is the way in. It takes these steps:

1. `delimited`, `workbook` or `stats_packages` turns the file into a `table` of text cells.
2. `selection` keeps the rows asked for, `numerals` reads the numbers, and `missing` finds the gaps.
3. `totals` refuses a row that adds up or pools others.

A study file knows what a row stands for, so it also has `repeats` refuse people who count twice.
"""

from bayeskit.datafiles.columns import read_columns

__all__ = ["read_columns"]
