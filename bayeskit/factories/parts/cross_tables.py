"""A two-way table of counts: as it was given, from a row for each cell, or from one per person."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.parts.columns import as_factor, label_of
from bayeskit.numerics import Array
from bayeskit.variable import Axes

MAX_CELLS = 1000
_MOST_UNLABELLED = 10  # rows of a table; more are likely to be people
_TOTAL = re.compile(r"(?<![a-z])(all|overall|totals?|sum|n|size|count)(?![a-z])", re.IGNORECASE)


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
        if (rows := np.count_nonzero(table.counts.sum(axis=1))) < 2 or len(table.columns) < 2:
            raise InputError(
                "A table needs two rows that have counts, and two columns, but this one is "
                f"{rows} by {len(table.columns)}."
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
    if hasattr(counts, "keys") and isinstance(row, str) and isinstance(column, str):
        raise InputError(
            f"Give the columns themselves and no table, as in row=df[{row!r}], "
            f"column=df[{column!r}]."
        )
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
    """Read a list of rows or an array, or else a DataFrame or a dict of columns."""
    counts = _aligned(counts)
    by_column, is_frame = hasattr(counts, "keys"), hasattr(counts, "iloc")
    lines = dict(counts.items() if by_column else enumerate(counts))
    if len(lengths := {np.size(line) for line in lines.values()}) != 1:
        raise InputError("The table's rows must all have the same number of counts.")
    shape = (lengths.pop(), len(lines)) if by_column else (len(lines), lengths.pop())
    has_row_labels = is_frame and (counts.index.name or counts.index.dtype.kind != "i")
    if row is None and not has_row_labels:
        _refuse_other_layouts(lines, shape, has_titles=isinstance(next(iter(lines)), str))
    _checked_shape(*shape)
    cells = np.array([arguments.counts(f"counts[{key!r}]", line) for key, line in lines.items()])
    rows = _labels("row", row, counts.index if is_frame else range(shape[0]))
    columns = _labels("column", column, list(lines) if by_column else range(shape[1]))
    return _without_totals(CrossTable(cells.T if by_column else cells, rows, columns))


def _aligned(counts: Any) -> Any:
    """Return a list or a dict of Series, as from ``value_counts``, matched up by their labels."""
    lines = counts if isinstance(counts, Mapping) else dict(enumerate(counts))
    if hasattr(counts, "iloc") or not all(hasattr(line, "iloc") for line in lines.values()):
        return counts
    import pandas as pd

    labels = pd.concat(lines, axis=1).index
    frame = pd.DataFrame({key: line.reindex(labels, fill_value=0) for key, line in lines.items()})
    return frame if lines is counts else frame.T


def _refuse_other_layouts(
    lines: Mapping[Any, Any], shape: tuple[int, int], has_titles: bool
) -> None:
    """Refuse unlabelled rows that seem to be people, or to have their labels in a column."""
    if shape[0] > _MOST_UNLABELLED and (has_titles or shape[1] == 2):
        raise InputError(
            f"counts has {shape[0]:,} rows with no labels. If each row is a person, give the "
            'columns alone, as in row=df["group"], column=df["outcome"]. If they are counts, '
            "label the rows with row=."
        )
    title, values = next(iter(lines.items()))
    if has_titles and shape[1] > 2:
        first = list(values)
        is_text = any(isinstance(value, str) for value in first)
        if is_text or first in ([0, 1], [1, 2]) or (first[2:] and (np.diff(first) > 0).all()):
            raise InputError(
                f"The column {title!r} may hold the rows' labels. If so, make it the index, with "
                f"set_index({title!r}). If it holds counts, label the rows with row=."
            )


def _checked_shape(rows: int, columns: int) -> tuple[int, int]:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"The table is {rows:,} by {columns:,}; the limit is {MAX_CELLS:,} cells. Merge rare "
            "categories, and check that neither classification is a measurement."
        )
    return rows, columns


def _labels(axis: str, given: Any, existing: Sequence[object]) -> tuple[str, ...]:
    """Return the labels that were given for an axis, or else those that it has."""
    before = tuple(label_of(label).strip() for label in existing)
    is_list = np.iterable(given) and not isinstance(given, str)
    labels = tuple(label_of(label).strip() for label in given) if is_list else before
    if not (is_list or given is None) or not len(set(labels)) == len(labels) == len(before):
        raise InputError(
            f"{axis}={labels if given is None else given!r:.60} must be {len(before)} different "
            f"labels, one for each {axis}."
        )
    if not isinstance(existing, range) and labels != before and set(labels) == set(before):
        raise InputError(f"{axis}= has the table's own labels, in another order. Leave it out.")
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
        if len(sums) == 2 or _TOTAL.search(label):
            raise InputError(
                f"The {axis} {label!r} is the sum of the others, so everyone would count twice. "
                "Give the table without its totals."
            )
    return table
