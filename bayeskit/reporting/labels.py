"""The reader's own names and units for quantities."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bayeskit.errors import InputError, located, unknown_name
from bayeskit.inference import summary
from bayeskit.inference.quantities import locate
from bayeskit.model import Model
from bayeskit.numerics import REAL, Interval, within

_EXAMPLE = '{"theta": "cure rate"} or {"theta": {"name": "cure rate", "percent": True}}'
_KEYS = {"name": str, "unit": str, "percent": bool}
_LENGTHS = "mean sd median lower upper spread mcse sd_mcse"  # what a change of unit multiplies
_NAME = re.compile(r"`[^`]*`|(?<![\w.])[^\W\d]\w*(?:\[[^\]]*\])?")  # within an expression


class Label(NamedTuple):
    name: str
    unit: str = ""
    percent: bool = False  # 0.15 is printed as 15

    @property
    def factor(self) -> int:
        return 100 if self.percent else 1

    @property
    def heading(self) -> str:
        """For an axis or a table, whose numbers are bare."""
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def amount(self, number: str) -> str:
        """A number that is already multiplied by `factor`, with its unit."""
        return f"{number}{' ' * (self.unit not in ('', '%'))}{self.unit}"

    def stated(self, value: float) -> str:
        """A number that the user wrote, such as a threshold."""
        return self.amount(f"{value * self.factor:.12g}")

    def span(self, low: str, high: str) -> str:
        return f"{self.amount(low) if self.unit == '%' else low} to {self.amount(high)}"

    def cells(self, row: Any, columns: list[str], steps: int = 200) -> list[str]:
        """A row of statistics, to about a ``steps``-th of its interval if the draws allow."""
        row = {key: row[key] * self.factor for key in _LENGTHS.split() if key in row}
        return summary.printed(row, columns, (row["upper"] - row["lower"]) / steps)

    def estimate(self, row: Any) -> tuple[str, str]:
        """The median and the 95% interval, as a person would quote them."""
        median, low, high = self.cells(row, ["median", "lower", "upper"], steps=20)
        return self.amount(median), self.span(low, high)


@dataclass(frozen=True)
class Labels:
    """Index it by any quantity. An element takes its array's label, unless it has its own."""

    given: Mapping[str, Label] = field(default_factory=dict)

    @staticmethod
    def of(
        given: object, model: Model | None, earlier: Mapping[str, object] | None = None
    ) -> Labels:
        """Check ``given``, which adds to the ``earlier`` labels of a study file."""
        if not isinstance(given := {} if given is None else given, Mapping):
            raise InputError(f"labels={given!r:.60} must be a dict, as in {_EXAMPLE}.")
        found = {}
        for quantity, entry in {**(earlier or {}), **given}.items():
            with located(f"The label of {quantity}"):
                found[quantity] = _label(quantity, entry, _range(model, quantity))
        return Labels(found)

    def __getitem__(self, quantity: str) -> Label:
        if quantity in self.given:
            return self.given[quantity]
        if (element := _NAME.fullmatch(quantity)) and "[" in element[0]:
            array, _, place = quantity[:-1].partition("[")
            whole = self.given.get(array)
            return whole._replace(name=f"{whole.name} for {place}") if whole else Label(quantity)
        # The parts of an expression have their names, but their units may not be the whole's.
        return Label(_NAME.sub(lambda part: self._part(part[0]), quantity))

    def _part(self, text: str) -> str:
        name = text.strip("`")
        return self[name].name if {name, name.partition("[")[0]} & self.given.keys() else text

    def prior(self, name: str) -> str:
        """An automatic prior's name begins with the quantity that it is about."""
        quantity, colon, rest = name.rpartition(": ")
        return f"{self._part(quantity)}{colon}{rest}"

    def phrase(self, quantity: str) -> str:
        """For the middle of a sentence: "the cure rate", but "theta"."""
        name = self[quantity].name
        bare = name == quantity or not name[0].islower() or name.startswith(("the ", "a ", "an "))
        return name if bare else f"the {name}"


NO_LABELS = Labels()


def _range(model: Model | None, quantity: object) -> Interval:
    if not isinstance(quantity, str):
        raise InputError(f"Labels are keyed by a quantity's name, as in {_EXAMPLE}.")
    if model is None:
        return REAL
    whole = quantity in (*model.variables, *model.names.named)
    return model.support(quantity if whole else locate(model, quantity)[0])


def _label(quantity: str, entry: object, limits: Interval) -> Label:
    entry = {"name": entry} if isinstance(entry, str) else entry
    if not isinstance(entry, Mapping):
        raise InputError(f"{entry!r:.60} must be a name, or a table of name, unit and percent.")
    for key, value in entry.items():
        if key not in _KEYS:
            raise unknown_name("key", key, _KEYS)
        if not isinstance(value, _KEYS[key]):
            wanted = "true or false, without quotes" if key == "percent" else "text, in quotes"
            raise InputError(f"{key} = {value!r:.60} must be {wanted}.")
    unit = entry.get("unit", "").strip()
    if unit == "%" and "percent" not in entry and not within(limits, (-1, 1)):
        raise InputError(
            'unit = "%" could mean two things here. Set percent to true to print 0.15 as 15%, or '
            "to false if the values are percentages already."
        )
    percent = entry.get("percent", unit == "%")
    return Label(entry.get("name", "").strip() or quantity, unit or "%" * percent, percent)
