"""Rows of a meta-analysis that share a label, and so may share their patients."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import combinations

import numpy as np

from bayeskit.errors import InputError
from bayeskit.factories.meta_analysis.measures import Studies
from bayeskit.formatting import few
from bayeskit.numerics import Array, Floats

# "Li 1999a" and "Li 1999, low dose" name arms of "Li 1999", and "ACE (10 mg)" one of "ACE".
_STUDY_NAME = re.compile(r".*?\D(19|20)\d\d(?!\d)\)?|.+?(?=\s*(\((?!\d+\))|[,:]\s|\s-\s))")
_ALIKE = 0.9  # the ratio of two arms' sizes, above which they may be the same patients
_WAY_OUT = (
    "That would count patients twice. Keep one outcome at one time: in a study file, choose its "
    'rows with where, as in where = { outcome = "Death" }. If the rows are of different patients, '
    "give them different labels, or set independent to true. Subgroups go in moderators."
)


def counted_once(given: Studies) -> tuple[Studies, list[list[int]], str]:
    """Combine arms that share a control, and refuse other rows that seem to share patients.

    Returns the studies, whose labels all differ, the given rows of each, and what was done.
    """
    rows = [[row] for row in range(given.size)]
    if given.labels is None:
        return given, rows, ""
    if given.independent:
        return given._replace(labels=_unique_labels(given.labels)), rows, ""
    _refuse_copies(given)
    studies, remarks = given, ""
    if "y" not in given.data:
        controls = np.array([values[0] for values in given.data.values()]).T.tolist()
        keys = zip(map(_study_name, given.labels), map(tuple, controls), strict=True)
        rows = list(_rows_by(keys).values())
        studies = _combined(given, rows)
    names = studies.names
    _refuse_other_outcomes(studies)
    if shared := [f"{names[i]} ({len(arms)} arms)" for i, arms in enumerate(rows) if arms[1:]]:
        remarks += (
            " Treated arms that share one control are combined, so that it counts once: in "
            f"{few(shared, 5)}."
        )
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        remarks += f" Rows that share a label are taken as separate studies: {few(repeated, 5)}."
    return studies._replace(labels=_unique_labels(names)), rows, remarks


def _study_name(label: str) -> str:
    match = _STUDY_NAME.match(label)
    return (match[0] if match else label).strip()


def _rows_by[Key](keys: Iterable[Key]) -> dict[Key, list[int]]:
    rows: dict[Key, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return rows


def _refuse_copies(studies: Studies) -> None:
    """Refuse a study whose every row is repeated. One repeat among several may be chance."""
    numbers = np.vstack(list(studies.data.values())).T
    for label, rows in _rows_by(studies.names).items():
        if min(Counter(map(tuple, numbers[rows])).values()) > 1:
            raise InputError(
                f"The study {label!r} is listed more than once with the same numbers. {_WAY_OUT}"
            )


def _refuse_other_outcomes(studies: Studies) -> None:
    """Refuse a label that repeats with an arm of like size, or most labels repeating."""
    by_label = _rows_by(studies.names)
    repeated = {label: rows for label, rows in by_label.items() if len(rows) > 1}
    if len(repeated) > 1 and 2 * len(repeated) >= len(by_label):
        raise InputError(
            f"{few(map(repr, repeated), 3)} are each listed more than once, as if for several "
            f"outcomes or times. {_WAY_OUT}"
        )
    if (sizes := studies.data.get("trials", studies.data.get("n"))) is None:
        return
    for label, rows in repeated.items():
        for first, second in combinations(sizes.T[rows], 2):
            if np.any(np.minimum(first, second) >= _ALIKE * np.maximum(first, second)):
                raise InputError(
                    f"The study {label!r} is listed {len(rows)} times, with arms of like size but "
                    f"other results, as if for several outcomes or times. {_WAY_OUT}"
                )


def _combined(given: Studies, rows: list[list[int]]) -> Studies:
    """Return one study for each list of rows, with their control and all their treated patients."""
    studies = given.only(np.array([arms[0] for arms in rows]))
    labels = list(studies.names)
    for study, arms in enumerate(rows):
        if len(arms) > 1:
            treated = {name: values[1, arms] for name, values in given.data.items()}
            for name, value in _as_one_arm(treated).items():
                studies.data[name][1, study] = value
            labels[study] = _study_name(labels[study])
    return studies._replace(labels=tuple(labels))


def _as_one_arm(arms: Mapping[str, Array]) -> dict[str, Floats]:
    if "events" in arms:
        return {name: values.sum() for name, values in arms.items()}
    means, sds, sizes = arms["mean"], arms["sd"], arms["n"]
    mean = sizes @ means / sizes.sum()
    squares = (sizes - 1) @ sds**2 + sizes @ (means - mean) ** 2
    return {"mean": mean, "sd": np.sqrt(squares / (sizes.sum() - 1)), "n": sizes.sum()}


def _unique_labels(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Number repeated labels, as in "Smith 2001 (1)" and "Smith 2001 (2)"."""
    times, seen, found = Counter(labels), Counter[str](), []
    for label in labels:
        name = label
        while times[name] > (name == label):
            seen[label] += 1
            name = f"{label} ({seen[label]})"
        found.append(name)
    return tuple(found)
