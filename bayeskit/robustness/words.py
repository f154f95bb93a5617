"""The terms in which a finding is worded.

A result builds its sentence in ``in_words(words)``. Its ``sentence`` uses the model's own symbols,
and a report passes the reader's labels instead.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from bayeskit.claims import Claim, Estimate
from bayeskit.fitting import summary

_LENGTHS = "mean sd median lower upper spread mcse sd_mcse"  # what a change of unit multiplies


class Label(NamedTuple):
    name: str
    unit: str = ""
    percent: bool = False  # 0.15 is printed as 15

    @property
    def factor(self) -> int:
        return 100 if self.percent else 1

    @property
    def heading(self) -> str:
        """The name with its unit, for an axis or a table whose numbers have none."""
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def amount(self, number: str) -> str:
        """Add the unit to a number that is already multiplied by `factor`."""
        return f"{number}{' ' * (self.unit not in ('', '%'))}{self.unit}"

    def stated(self, value: float) -> str:
        """Format a number that the user wrote, such as a threshold, with all its digits."""
        return self.amount(f"{value * self.factor:.12g}")

    def roughly(self, value: float) -> str:
        """Format a number to three significant digits, with its unit."""
        return self.amount(f"{float(f'{value * self.factor:.3g}'):g}")

    def span(self, low: str, high: str, joint: str = "to") -> str:
        return f"{self.amount(low) if self.unit == '%' else low} {joint} {self.amount(high)}"

    def cells(self, row: Any, columns: Iterable[str], steps: int = 200) -> list[str]:
        """Format a row of statistics to a ``steps``-th of its interval, if the draws allow."""
        row = {key: row[key] * self.factor for key in _LENGTHS.split() if key in row}
        return summary.printed(row, columns, (row["upper"] - row["lower"]) / steps)

    def estimate(self, row: Any) -> tuple[str, str]:
        """Format the median and the 95% interval, as a person would quote them."""
        median, low, high = self.cells(row, ["median", "lower", "upper"], steps=20)
        return self.amount(median), self.span(low, high)


class Words:
    """Words a finding in the model's symbols. Index it by a quantity to get its `Label`."""

    def __getitem__(self, quantity: str) -> Label:
        return Label(quantity)

    def phrase(self, quantity: str) -> str:
        """Return a quantity's name for the middle of a sentence."""
        return quantity

    def prior(self, name: str) -> str:
        """Return the name to print for an alternative prior."""
        return name

    def summary(self, quantity: str, row: Any) -> list[str]:
        """Format a quantity's mean, sd, median and 95% interval, for a row of a table."""
        return summary.printed(row)

    def distributed(self, quantity: str, prior: str) -> str:
        return f"{quantity} ~ {prior}"

    def claim(self, claim: Claim) -> str:
        return f"the claim {claim}"

    def subject(self, claim: Claim) -> str:
        """Return what a claim measures, such as ``P(theta > 0.5)``."""
        return claim.subject

    def threshold(self, claim: Claim) -> str:
        return f"{claim.threshold:.15g}"

    def value(self, claim: Claim, estimate: Estimate) -> str:
        """Format a value to its precision, with enough digits to show its side of the threshold."""
        return estimate.text(claim.threshold)


SYMBOLS = Words()
