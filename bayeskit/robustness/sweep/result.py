"""What a sweep found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.claims import Claim
from bayeskit.formatting import (
    SUMMARY_COLUMNS,
    SUMMARY_HEADINGS,
    Displayed,
    Table,
    compared,
    counted,
    listed,
    resolution,
    rounded,
)
from bayeskit.model import Model
from bayeskit.numerics import Array, Interval
from bayeskit.robustness.words import SYMBOLS, Words

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    *SUMMARY_COLUMNS,
    *("value", "mcse", "holds", "settled", "value_bound"),
    *("ess", "pareto_k", "log_evidence_ratio"),
)
_MOST_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Displayed):
    """How a posterior, and a claim, move along one or two numbers of a prior.

    Attributes
    ----------
    template
        The prior, in terms of ``axes``.
    on, target
        The parameter that takes the prior (for several, as in ``"(mu, tau)"``), and the quantity
        that is summarised.
    anchors
        How many priors were sampled by NUTS.
    table
        A row for each grid point, the last axis changing fastest: the axes; ``mean``, ``sd``,
        ``median`` and the 95% interval ``lower`` to ``upper`` of the target; the claim's
        ``value``, its ``mcse``, whether it ``holds``, whether that is ``settled`` beyond Monte
        Carlo error, and ``value_bound`` where it is only known as one; ``ess``, ``pareto_k`` and
        ``log_evidence_ratio``, which is relative to the model's own prior.
    tipping_points, tipping_errors
        Along a single axis, each place where the claim clearly flips, and its standard error.
    holds_at_first
        Along a single axis, whether the claim holds at the lowest place where it is clear.
    too_close
        Along a single axis, the ranges over which the claim is too close to call, other than
        those around a flip.
    marks
        In a result's ``map``, where each prior that was compared lies along the two axes.
    """

    model: Model
    template: str
    on: str
    target: str
    claim: Claim | None
    axes: tuple[str, ...]
    method: str
    seed: int
    anchors: int
    table: pd.DataFrame
    tipping_points: list[float]
    tipping_errors: list[float]
    holds_at_first: bool = False
    too_close: tuple[Interval, ...] = ()
    marks: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def sides(self) -> Array:
        """For each row: 1 where the claim clearly holds, -1 where it clearly fails, else 0."""
        table = self.table
        if self.claim is None:
            return np.zeros(len(table))
        if "settled" in table:
            return np.where(table["holds"], 1.0, -1.0) * table["settled"].to_numpy()
        return self.claim.sides(table["value"].to_numpy(), table["mcse"].to_numpy(), 0)

    @property
    def flips(self) -> bool:
        """Whether the claim clearly holds somewhere and clearly fails somewhere else."""
        return bool(self.tipping_points) if self._scanned else {-1, 1} <= set(self.sides)

    @property
    def _scanned(self) -> bool:
        """Whether the finding comes from the search for tipping points, and not the table."""
        # A file of format 1 has no ranges of doubt, and its search counted any crossing.
        return len(self.axes) == 1 and (
            "settled" in self.table
            or 0 not in self.sides
            or {-1, 1} <= set(self.sides)
            or (bool(self.tipping_points) and not any(self.tipping_errors))
        )

    @property
    def sentence(self) -> str:
        """The finding, in plain words."""
        return self.in_words(SYMBOLS)

    def in_words(self, words: Words) -> str:
        spans = (
            f"{axis} from {self.table[axis].min():.6g} to {self.table[axis].max():.6g}"
            for axis in self.axes
        )
        prior = words.distributed(self.on, self.template)
        return f"With {prior} and {listed(spans)}, {self._finding(words)}."

    def _finding(self, words: Words) -> str:
        if self.claim is None:
            label = words[self.target]
            ends = self.table["median"].agg(["min", "max"]) * label.factor
            span = label.span(*(rounded(end, self._steps().min() * label.factor) for end in ends))
            return f"the median of {words.phrase(self.target)} runs from {span}"
        outcome = self._along_axis() if self._scanned else self._over_grid()
        return f"{words.claim(self.claim)} {outcome}"

    def _over_grid(self) -> str:
        sides = self.sides
        held, size, doubtful = int((sides > 0).sum()), len(sides), self.table[sides == 0]
        if len(doubtful) == size:
            return "is too close to call throughout"
        spans = (_span(axis, doubtful[axis].min(), doubtful[axis].max()) for axis in self.axes)
        doubt = f"{counted(len(doubtful), 'point')}, with {listed(spans)}" if len(doubtful) else ""
        if not self.flips:
            return _without_flips("holds" if held else "fails", doubt and f"at {doubt}")
        share = min(max(held / size, 0.01), 0.99)
        found = f"holds on {share:.0%} of the grid ({held:,} of {size:,} points)"
        return f"{found}, and is too close to call at {doubt}" if doubt else found

    def _along_axis(self) -> str:
        (axis,), first = self.axes, "holds" if self.holds_at_first else "fails"
        if self.too_close == ((self.table[axis].min(), self.table[axis].max()),):
            return "is too close to call throughout"
        doubt = listed(_span(axis, *ends) for ends in self.too_close)
        length = self.table[axis].max() - self.table[axis].min()

        def exactly(place: float) -> str:
            """Return three digits of the place, or of the axis's length if that is less."""
            return f"{float(rounded(place, min(abs(place) or length, length) / 100)):.15g}"

        places = [
            f"{rounded(place, error)} ± {rounded(error, error)}" if error else exactly(place)
            for place, error in zip(self.tipping_points, self.tipping_errors, strict=True)
        ]
        if not places:
            return _without_flips(first, doubt and f"for {doubt}")
        found = f"{first} at first and flips at {axis} = {listed(places)}"
        if len(places) == 1:
            after = "fails" if self.holds_at_first else "holds"
            found = f"{first} below {axis} = {places[0]} and {after} above"
        return f"{found}, but is too close to call for {doubt}" if doubt else found

    def _steps(self) -> Any:
        """Return the unit of the last digit that is worth printing in each row."""
        spreads = (self.table["upper"] - self.table["lower"]) / 4
        return np.vectorize(resolution)(spreads, spreads / np.sqrt(self.table["ess"]))

    def _blocks(self) -> list[str | Table]:
        steps = self._steps()
        rows = []
        shown = np.unique(np.linspace(0, len(self.table) - 1, _MOST_SHOWN).round().astype(int))
        for index in shown:
            row = self.table.iloc[index]
            rows.append([f"{row[axis]:.6g}" for axis in self.axes])
            rows[-1] += [rounded(row[column], steps[index]) for column in SUMMARY_COLUMNS]
            if self.claim:
                value = compared(row["value"], row["mcse"], self.claim.threshold)
                rows[-1].append(row.get("value_bound") or value)
        header = [*self.axes, *SUMMARY_HEADINGS, *([self.claim.subject] if self.claim else [])]
        how = (
            f"Reweighted from {counted(self.anchors, 'NUTS fit')}; seed {self.seed}."
            if self.anchors
            else "Computed exactly."
        )
        rest = f" All {len(self.table):,} rows are in .table." * (len(shown) < len(self.table))
        return [self.sentence, Table(header, rows), how + rest]


def _span(axis: str, low: float, high: float) -> str:
    start, end = f"{low:.4g}", f"{high:.4g}"
    return f"{axis} = {start}" if start == end else f"{axis} from {start} to {end}"


def _without_flips(outcome: str, doubt: str) -> str:
    if doubt:
        return f"is too close to call {doubt}, and {outcome} elsewhere"
    return f"never flips: it {outcome} throughout"
