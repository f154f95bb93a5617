"""Tell which of the labelled arms is the control. The order of labelled rows never decides it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeskit.arguments import yes_or_no
from bayeskit.errors import InputError, unknown_name

_CONTROL = "controls?|ctrl|placebo|sham|untreated"
_TREATMENT = "treatment|treated"
_FILLER = r"\b(?:group|arm|variant|is|[a-z]|\d+)\b"  # as in "A (control)" or "is_treated"

_NUMERAL = r"[\W\d]*\d(?:e?[\W\d]+)?"  # also a percentage, a price or a date
_ARM_TITLE = "arm|group|variant|condition|dose|treat|treatment|trt"


@dataclass(frozen=True)
class ArmColumn:
    """The title of a column or an index, and its value in each arm's row."""

    title: str
    values: Sequence[str]

    @property
    def names_arms(self) -> bool:
        """Whether it tells the rows apart by words or codes, unlike a row number or a measure."""
        if len(set(self.values)) < 2:
            return False
        if all(_matches(f"{_NUMERAL}|", value) for value in self.values):
            return bool(self.title) and (self._is_flag or _matches(_ARM_TITLE, self.title))
        return True

    @property
    def labels(self) -> list[str]:
        """The values, prefixed with the title if they are mere codes, as in "treated = 1"."""
        coded = self._is_flag or all(_matches(_NUMERAL, value) for value in self.values)
        return [
            f"{self.title} = {value}" if coded and self.title else value for value in self.values
        ]

    @property
    def plain_control(self) -> int | None:
        """The row named as the control, or the other row if one is named as the treatment."""
        if self._is_flag:
            scores = [
                _control_score(self.title) * (1 if yes_or_no(value) else -1)
                for value in self.values
            ]
        else:
            scores = [_control_score(value) for value in self.values]
        return scores.index(max(scores)) if scores.count(max(scores)) == 1 else None

    def row_of(self, name: object) -> int:
        """Return the row with this value or label, ignoring case if no spelling matches exactly."""
        for spelled in (str, lambda text: str(text).strip().casefold()):
            for choices in (self.values, self.labels):
                if spelled(name) in (known := [spelled(choice) for choice in choices]):
                    return known.index(spelled(name))
        raise unknown_name("arm", name, self.values)

    @property
    def _is_flag(self) -> bool:
        return {True, False} <= set(map(yes_or_no, self.values))


def control_first(arms: Any, **pairs: Any) -> tuple[slice, tuple[str, ...] | None]:
    """Return the slice that orders these pairs as (control, treatment), and the ordered labels."""
    if arms is not None and (np.shape(arms) != (2,) or len(set(map(str, arms))) != 2):
        raise InputError(f"arms={arms!r:.60} must be two different labels: (control, treatment).")
    names = None if arms is None else tuple(map(str, arms))
    index = next((pair.index for pair in pairs.values() if hasattr(pair, "iloc")), None)
    if index is None:
        return slice(None), names
    column = ArmColumn(str(index.name or ""), [str(label) for label in index])
    if not column.names_arms and set(names or ()) != set(column.values):
        return slice(None), names

    control = column.plain_control
    if names:
        control, _ = map(column.row_of, names)  # both, so that a misspelling of either is caught
    if control is None:
        first, second = index.tolist()
        raise InputError(
            f"The arms are labelled {first!r} and {second!r}. Say which is the control by naming "
            f"it first: arms={first, second} or arms={second, first}."
        )
    for name, pair in pairs.items():
        if control and not hasattr(pair, "iloc") and len(set(pair)) > 1:
            raise InputError(
                f"The control, {column.labels[control]!r}, is the second row, but {name} has no "
                f"labels to show its order. Label {name} in the same way, or swap the two rows."
            )
    order = slice(None, None, -1 if control else 1)
    return order, tuple(column.labels[order])


def _control_score(label: str) -> int:
    """Return 1 for a control's label, -1 for a treatment's, and 0 for one like "Pest control"."""
    words = " ".join(re.findall(r"[^\W_]+", label.casefold()))
    if _matches(_CONTROL, re.sub(_FILLER, "", words)):
        return 1
    return -1 if _matches(f"(?:is )?(?:{_TREATMENT})(?: group| arm)?", words) else 0


def _matches(pattern: str, text: str) -> bool:
    return re.fullmatch(pattern, text.strip(), re.IGNORECASE) is not None
