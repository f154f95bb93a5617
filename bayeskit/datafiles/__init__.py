"""Read named columns from CSV, TSV, xlsx, SPSS and Stata files as people really save them.

`read_columns` is the way in for users, and `Request` for study files. Both take these steps:

1. `delimited`, `workbook` or `stats_packages` turns the file into a `table` of text cells.
2. `selection` keeps the rows asked for, `numerals` reads the numbers, and `missing` finds the gaps.
3. `totals` refuses a row that adds up or pools others.

A study file knows what a row stands for, so it also has `repeats` refuse people who count twice.
"""

from bayeskit.datafiles.columns import FileOptions, Request, read_columns
from bayeskit.datafiles.missing import describe_missing_code, find_missing_code, is_missing
from bayeskit.datafiles.repeats import find_repeated_unit
from bayeskit.datafiles.selection import KeptRows, missing_codes
from bayeskit.datafiles.table import RawTable
