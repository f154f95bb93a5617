"""A two-way table of counts: as it was given, from a row for each cell, or from one per person."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.parts.columns import as_factor, label_of
from bayeskit.numerics import Array
from bayeskit.variable import Axes

MAX_CELLS = 1000
_MOST_UNLABELLED = 10  # rows of a table with two columns; more are likely to be people
_TOTALS = ("all", "total", "totals", "sum")


class CrossTable(NamedTuple):
    counts: Array
    rows: tuple[str, ...]
    columns: tuple[str, ...]

    @property
    def axes(self) -> Axes:
        return {"row": self.rows, "column": self.columns}

    @staticmethod
    def of(counts: Any, row: Any, column: Any) -> CrossTable:
        table = _read(counts, row, column)
        if min(shape := table.counts.shape) < 2 or not table.counts.any():
            raise InputError(
                "A table needs two rows, two columns and a count above 0, but this one is "
                f"{shape[0]} by {shape[1]}, with a total of {table.counts.sum():,.0f}."
            )
        return table

    def plus(self, counts: Any, row: Any, column: Any) -> CrossTable:
        """Return the table with more counts, whose labels must be among its own."""
        if _is_table(counts) and not hasattr(counts, "keys"):
            row, column = (
                self.rows if row is None else row,
                self.columns if column is None else column,
            )
        more, total, places = _read(counts, row, column), self.counts.copy(), []
        for axis, known in self.axes.items():
            for label in set(more.axes[axis]) - set(known):
                raise unknown_name(axis, label, map(str, known))
            places.append([known.index(label) for label in more.axes[axis]])
        total[np.ix_(*places)] += more.counts
        return self._replace(counts=total)


def _is_table(counts: Any) -> bool:
    if isinstance(counts, Mapping) or getattr(counts, "ndim", None) == 2:
        return True
    return np.iterable(counts) and all(np.ndim(line) == 1 for line in counts)


def _read(counts: Any, row: Any, column: Any) -> CrossTable:
    if _is_table(counts):
        return _of_table(counts, row, column)
    if row is None or column is None:
        raise InputError(
            "Give counts as a table, such as [[20, 15], [10, 25]], or give each person's group "
            "and outcome as row= and column=."
        )
    (rows, row_labels), (columns, column_labels) = (
        as_factor("row", row),
        as_factor("column", column),
    )
    arguments.paired(row=row, column=column, **({} if counts is None else {"counts": counts}))
    cells = np.zeros(_checked_shape(len(row_labels), len(column_labels)))
    np.add.at(cells, (rows, columns), 1 if counts is None else arguments.counts("counts", counts))
    return _without_totals(CrossTable(cells, row_labels, column_labels))


def _of_table(counts: Any, row: Any, column: Any) -> CrossTable:
    """Read a list of rows, an array, a DataFrame or a dict of columns."""
    if hasattr(counts, "keys"):
        column = list(counts.keys()) if column is None else column
        if row is None and hasattr(counts, "index"):
            is_unlabelled = type(counts.index).__name__ == "RangeIndex"
            row = None if is_unlabelled else list(counts.index)
        lines = [values for _, values in counts.items()]
    else:
        lines = list(counts)
    if len({np.size(line) for line in lines}) != 1:
        raise InputError("The table's rows must all have the same number of counts.")
    shape = (len(lines), np.size(lines[0]))[:: -1 if hasattr(counts, "keys") else 1]
    if row is None and shape[1] == 2 and shape[0] > _MOST_UNLABELLED:
        raise InputError(
            f"counts has {shape[0]:,} rows and two columns. If each row is a person, give those "
            "columns as row= and column=. If they are counts, label the rows with row=."
        )
    _checked_shape(*shape)
    if hasattr(counts, "keys"):
        cells = np.transpose([arguments.counts(f"counts[{k!r}]", x) for k, x in counts.items()])
    else:
        cells = np.array([arguments.counts(f"counts[{i}]", line) for i, line in enumerate(lines)])
    labels = _labels("row", row, shape[0]), _labels("column", column, shape[1])
    return _without_totals(CrossTable(cells, *labels))


def _checked_shape(rows: int, columns: int) -> tuple[int, int]:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"The table is {rows:,} by {columns:,}; the limit is {MAX_CELLS:,} cells. Merge rare "
            "categories, and check that neither classification is a measurement."
        )
    return rows, columns


def _labels(axis: str, given: Any, count: int) -> tuple[str, ...]:
    if given is None:
        return tuple(map(str, range(count)))
    labels = tuple(label_of(label).strip() for label in given) if np.iterable(given) else ()
    if isinstance(given, str) or len(labels) != count or len(set(labels)) < count:
        raise InputError(
            f"{axis}={given!r:.60} must be {count} different labels, one for each {axis}."
        )
    return labels


def _without_totals(table: CrossTable) -> CrossTable:
    """Return the table, unless it has a total that is named so, or one in each direction."""
    sums = {}
    for (axis, labels), lines in zip(
        table.axes.items(), (table.counts, table.counts.T), strict=True
    ):
        is_sum = (2 * lines == lines.sum(axis=0)).all(axis=1) & (len(lines) > 2) & lines.any()
        if is_sum.any():
            sums[axis] = str(labels[np.flatnonzero(is_sum)[-1]])
    for axis, label in sums.items():
        if len(sums) == 2 or label.casefold() in _TOTALS:
            raise InputError(
                f"The {axis} {label!r} is the sum of the others, so everyone would count twice. "
                "Give the table without its totals."
            )
    return table
