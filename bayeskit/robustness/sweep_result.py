"""What a sweep found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeskit.decisions.claims import Claim
from bayeskit.decisions.estimate import CLOSE
from bayeskit.factories import Model
from bayeskit.formatting import Displayed, compared, counted, listed, resolution, rounded

COLUMNS = (
    *("mean", "sd", "median", "lower", "upper"),
    *("value", "mcse", "holds"),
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
        The parameter that takes the prior, and the quantity that is summarised.
    anchors
        How many priors were sampled by NUTS.
    table
        A row for each grid point, the last axis changing fastest: the axes; ``mean``, ``sd``,
        ``median`` and the 95% interval ``lower`` to ``upper`` of the target; the claim's
        ``value``, its ``mcse`` and whether it ``holds``; ``ess``, ``pareto_k`` and
        ``log_evidence_ratio``, which is relative to the model's own prior.
    tipping_points, tipping_errors
        Along a single axis, each place where the claim flips, and its standard error.
    holds_at_first
        Along a single axis, whether the claim holds at its low end.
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
    table: Any
    tipping_points: list[float]
    tipping_errors: list[float]
    holds_at_first: bool = False

    @property
    def sentence(self) -> str:
        """The finding, in plain words."""
        spans = (
            f"{axis} from {self.table[axis].min():.6g} to {self.table[axis].max():.6g}"
            for axis in self.axes
        )
        return f"With {self.on} ~ {self.template} and {listed(spans)}, {self._finding()}."

    def _finding(self) -> str:
        table = self.table
        if self.claim is None:
            step = self._steps().min()
            low, high = (rounded(end, step) for end in table["median"].agg(["min", "max"]))
            return f"the median of {self.target} runs from {low} to {high}"
        return f"the claim {self.claim} {self._outcome()}{self._doubt(self.claim)}"

    def _outcome(self) -> str:
        held, size = int(self.table["holds"].sum()), len(self.table)
        if len(self.axes) == 2 and 0 < held < size:
            share = min(max(held / size, 0.01), 0.99)
            return f"holds on {share:.0%} of the grid ({held:,} of {size:,} points)"
        first = "holds" if (held if len(self.axes) == 2 else self.holds_at_first) else "fails"
        places = [
            f"{rounded(place, error)} ± {rounded(error, error)}" if error else f"{place:.6g}"
            for place, error in zip(self.tipping_points, self.tipping_errors, strict=True)
        ]
        if not places:
            return f"never flips: it {first} throughout"
        if len(places) == 1:
            after = "fails" if self.holds_at_first else "holds"
            return f"{first} below {self.axes[0]} = {places[0]} and {after} above"
        return f"{first} at first and flips at {self.axes[0]} = {listed(places)}"

    def _doubt(self, claim: Claim) -> str:
        """That Monte Carlo error could be hiding a flip."""
        close = (abs(self.table["value"] - claim.threshold) < CLOSE * self.table["mcse"]).sum()
        mixed = len(self.axes) == 2 and self.table["holds"].nunique() == 2
        if not close or mixed or self.tipping_points:
            return ""
        return f", but at {counted(close, 'point')} the table is too close to call"

    def _steps(self) -> Any:
        """The last digit worth printing in each row."""
        spreads = (self.table["upper"] - self.table["lower"]) / 4
        return np.vectorize(resolution)(spreads, spreads / np.sqrt(self.table["ess"]))

    def _blocks(self) -> list[Any]:
        columns, steps = ["mean", "sd", "median", "lower", "upper"], self._steps()
        rows = [[*self.axes, "mean", "sd", "median", "2.5%", "97.5%"]]
        shown = np.unique(np.linspace(0, len(self.table) - 1, _MOST_SHOWN).round().astype(int))
        for index in shown:
            row = self.table.iloc[index]
            rows.append([f"{row[axis]:.6g}" for axis in self.axes])
            rows[-1] += [rounded(row[column], steps[index]) for column in columns]
            if self.claim:
                rows[-1].append(compared(row["value"], row["mcse"], self.claim.threshold))
        rows[0] += [self.claim.subject] if self.claim else []
        how = (
            f"Reweighted from {counted(self.anchors, 'NUTS fit')}; seed {self.seed}."
            if self.anchors
            else "Computed exactly."
        )
        rest = f" All {len(self.table):,} rows are in .table." * (len(shown) < len(self.table))
        return [self.sentence, rows, how + rest]
