"""Refuse a file that counts people twice: in several rows each, or in several analyses."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from bayeskit.datafiles.missing import is_missing
from bayeskit.datafiles.table import NUMBER_LIKE, RawTable, simplified
from bayeskit.errors import InputError
from bayeskit.formatting import few

_PERSON = (
    "user|visitor|customer|client|member|account|person|individual|subject|subj|participant"
    "|patient|respondent|student|child|animal|cookie|email"
    "|cust|employee|worker|donor|player|anonymous|distinct|pseudo|login|mrn"
)
_ID = "id|uid|uuid|guid|key|no|nr|num|number|code|name|hash"
_PERSON_TITLE = re.compile(rf"(?:\w+ )?(?:{_PERSON})(?: ?(?:{_ID}))?|[psu]?id|uuid|u?subjid")
_ID_TITLE = re.compile(r".*\b(?:[psu]?id|uuid|guid)")
_TOKEN = r"[\w.+-]+@[\w.-]+|[A-Za-z]+[-_]?\d+|[0-9a-fA-F-]{16,}"  # ann@x.org, u017, or a hash
_LEAST_TOKENS = 20
_MOST_ANALYSES = 100
_ANALYSIS_TITLE = re.compile("(?:outcome|endpoint|metric)(?:name|type|id|number)?")
_STUDY_TITLE = re.compile("(?:study|trial|(?:first)?author|paper|reference)(?:name|id|label)?")


def refuse_repeated_units(table: RawTable, way_out: str = "") -> None:
    """Refuse a person who has several rows, by a column that the study does not name."""
    for column, cells in table.unrequested.items():
        title = table.header.title(column)
        if rows := find_repeated_unit(title, cells):
            raise table.error(
                rows[1],
                column,
                f"{cells[rows[1]].strip()!r} is in row {rows[0]} too, and would count twice. "
                f'{way_out.format(title)}To count each once, set id = "{title}" under [data]. If '
                "every row is a separate unit, set id = false.",
            )


def find_repeated_unit(title: str, column: pd.Series) -> tuple[Hashable, Hashable] | None:
    """Return two rows of one person, if the column identifies people and has a repeat."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", title))).casefold()
    top = column.head(1000).astype(str)
    is_person = _PERSON_TITLE.fullmatch(words)
    has_tokens = len(top) >= _LEAST_TOKENS and top.str.fullmatch(_TOKEN).mean() > 0.9
    looks_like_ids = has_tokens or _ID_TITLE.fullmatch(words) or _are_serial_numbers(column)
    if not (is_person or looks_like_ids) or column.is_unique:
        return None
    ids = column[~is_missing(column)].astype(str).str.strip()
    repeats = ids[ids.duplicated()]
    distinct = len(ids) - len(repeats)
    # Sites and campaigns have ids too, but few. So has "user", if it is "new" or "returning".
    is_numbered = distinct > 2 and top.str.contains(r"\d").any()
    are_people = distinct > len(ids) / 2 or (is_person and (is_numbered or distinct > 12))
    if repeats.empty or not are_people:
        return None
    return (ids == repeats.iloc[0]).idxmax(), repeats.index[0]


def _are_serial_numbers(column: pd.Series) -> bool:
    """Return whether most values are distinct whole numbers, with hardly a gap between them."""
    if column.empty or not column.head(1000).astype(str).str.fullmatch(r"\d{1,15}").all():
        return False
    distinct = pd.to_numeric(column, errors="coerce").dropna().unique()
    # Measurements that were so seldom tied would leave over a fifth of their range unused.
    are_many = len(distinct) >= max(0.8 * len(column), 2 * _LEAST_TOKENS)
    span = np.ptp(distinct) + 1  # Ranks with ties span as many numbers as there are rows.
    return are_many and 0.95 * span <= len(distinct) and span < len(column)


def refuse_named_analyses(table: RawTable) -> None:
    """Refuse several values in a column that is called the outcome, the endpoint or the metric."""
    for column, _ in _categories(table):
        if _ANALYSIS_TITLE.fullmatch(simplified(table.header.title(column))):
            raise _several_analyses_error(table, column, "would be pooled")


def refuse_recounted_people(table: RawTable, sizes: pd.DataFrame, arms: pd.Series | None) -> None:
    """Refuse a column under whose every value the same uneven sizes return."""
    if sizes.empty or sizes.max(axis=None) < 20 or not (sizes % 10).any(axis=None):
        return  # Small or round sizes are planned, and so are often equal.
    rows = sizes.assign(arm=arms)
    for column, labels in _categories(table):
        blocks = [
            tuple(sorted(block.astype(str).agg("|".join, axis=1)))
            for _, block in rows.groupby(labels)
            if len(block) < 1000 and block[list(sizes)].stack().nunique() > 1
        ]
        if len(blocks) == labels.nunique() and len(set(blocks)) == 1:
            raise _several_analyses_error(
                table, column, "have the same sizes, so they count the same people"
            )


def refuse_repeated_studies(
    table: RawTable, studies: pd.Series | None, sizes: pd.DataFrame, controls: pd.DataFrame
) -> None:
    """Refuse studies that return under each value of some column, unless as arms of one trial.

    ``controls`` has the numbers of each row's control arm, or no columns if there is none.
    """
    named = None
    if studies is None:
        if (named := _study_column(table)) is None:
            return
        studies = table.cells[named].str.strip().replace("", None)
    studies = studies.astype(object)
    repeated = studies[studies.duplicated(keep=False) & studies.notna()]
    # Arms that share a control are one study, which the model combines.
    is_arm = controls.assign(study=repeated).loc[repeated.index].duplicated() & bool(controls.size)
    separate = repeated[~is_arm]
    for column, labels in _categories(table) if separate.duplicated().any() else ():
        seen: set[tuple[str, str]] = set()
        for _, rows in labels[separate.index].groupby(separate):
            pairs = set(combinations(sorted(rows.unique()), 2))
            has_one_size = bool(sizes.size) and len(sizes.loc[rows.index].drop_duplicates()) == 1
            if pairs & seen or (pairs and has_one_size):
                study = separate[rows.index[0]]
                raise _several_analyses_error(
                    table, column, f"each list {study!r}, which would count twice"
                )
            seen |= pairs
    if named is not None and is_arm.any():
        raise table.error(
            is_arm.idxmax(),
            named,
            f"{studies[is_arm.idxmax()]!r} is listed again with the same control, which would "
            f'count twice. To combine its arms, set groups = "{table.header.title(named)}".',
        )


def _categories(table: RawTable) -> Iterator[tuple[int, pd.Series]]:
    """Yield the unrequested columns that sort the rows into a few kinds, those of words first."""
    cells = table.unrequested
    for column in sorted(cells, key=lambda column: _is_numeric(cells[column])):
        labels = cells[column].str.strip()
        if 1 < labels.nunique() < min(len(labels), _MOST_ANALYSES):
            yield column, labels


def _study_column(table: RawTable) -> int | None:
    """Return the column that names the studies: by its title, or as the one with most labels."""
    cells = table.unrequested
    for column in cells:
        if _STUDY_TITLE.fullmatch(simplified(table.header.title(column))):
            return column
    words: Sequence[int] = [column for column in cells if not _is_numeric(cells[column])]
    if len(words) and not cells[words].duplicated().any():
        return cells[words].nunique().idxmax()
    return None


def _is_numeric(cells: pd.Series) -> bool:
    return cells.head(1000).str.fullmatch(f"(?:{NUMBER_LIKE.pattern})?").all()


def _several_analyses_error(table: RawTable, column: int, reason: str) -> InputError:
    title = table.header.title(column)
    levels = [level for level in table.cells[column].str.strip().unique() if level]
    key = title if re.fullmatch(r"[\w-]+", title, re.ASCII) else f'"{title}"'
    return InputError(
        f"{table.source}: column {table.header.name(column)} holds several analyses: "
        f"{few(map(repr, levels), 4)} {reason}. Choose one under [data], as in "
        f'where = {{ {key} = "{levels[0]}" }}. If they are different people and should be pooled, '
        "list them all there, in square brackets."
    )
