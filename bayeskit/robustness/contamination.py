"""The worst that replacing a share of the prior, by any distribution at all, can do to a claim."""

from __future__ import annotations

from dataclasses import dataclass

from bayeskit.decisions.claims import Claim
from bayeskit.formatting import Displayed, compared
from bayeskit.numerics import Array


@dataclass(frozen=True, eq=False, repr=False)
class Bounds(Displayed):
    """The range of a claim's probability when a share of the prior may be anything.

    Attributes
    ----------
    on, contamination
        The parameter whose prior is in doubt, and the share of it that is replaced.
    value, lower, upper
        The probability under the prior as stated, and the least and the most it can become.
    breakdown
        The least share at which the conclusion can change; 1.0 if it never does.
    shares, lowers, uppers
        The bounds at other shares, for drawing.
    """

    claim: Claim
    on: str
    contamination: float
    value: float
    lower: float
    upper: float
    breakdown: float
    shares: Array
    lowers: Array
    uppers: Array

    @property
    def sentence(self) -> str:
        """The finding, in plain words."""
        value, lower, upper = (
            compared(chance, 0.0, self.claim.threshold)
            for chance in (self.value, self.lower, self.upper)
        )
        outcome = "holds" if self.claim.met_by(self.value) else "fails"
        change = (
            "whatever share is replaced"
            if self.breakdown == 1
            else f"until {100 * self.breakdown:.3g}% of the prior is replaced"
        )
        return (
            f"If any distribution at all replaces {100 * self.contamination:.6g}% of the prior on "
            f"{self.on}, {self.claim.subject} can move from {value} to anywhere between {lower} "
            f"and {upper}. The claim {outcome} {change}."
        )

    def _blocks(self) -> list[str]:
        return [self.sentence]
