"""A comparison's tables as text. The first row of each is its header."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import Estimate
from bayeskit.inference import summary
from bayeskit.robustness.compare.alternatives import BASELINE
from bayeskit.robustness.compare.movement import printed_movement
from bayeskit.robustness.compare.verdict import outcome

if TYPE_CHECKING:
    import pandas as pd

type Estimates = Mapping[str, Estimate]  # by prior


def quantities(tables: Mapping[str, pd.DataFrame]) -> list[list[str]]:
    rows = [["quantity", "prior", "mean", "sd", "median", "2.5%", "97.5%", "shift", "width"]]
    for quantity, table in tables.items():
        for _, row in table.iterrows():
            rows.append([quantity, row["prior"], *summary.printed(row), *shift_and_width(row)])
    return rows


def shift_and_width(row: pd.Series) -> list[str]:
    """Blank for the baseline, and where there is nothing to compare."""
    compared = row["prior"] != BASELINE and not math.isnan(row["shift"])
    return printed_movement(row) if compared else ["", ""]


def claims(claim: Claim, estimates: Estimates, parts: Mapping[Claim, Estimates]) -> list[list[str]]:
    columns = [["prior", *estimates]]
    for part, own in parts.items():
        columns.append([part.subject, *(each.text(part.threshold) for each in own.values())])
        columns.append(["Monte Carlo error", *(each.error_text for each in own.values())])
    outcomes = (outcome(claim, each).value for each in estimates.values())
    return [list(row) for row in zip(*columns, ["claim", *outcomes], strict=True)]
