"""What a report says of the arms of an A/B test."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bayeskit.formatting import as_bound, rounded
from bayeskit.inference import Fit
from bayeskit.model.expanded import unexpanded
from bayeskit.model.protocols import SeparableArray
from bayeskit.posterior.draws import share_error
from bayeskit.reporting.blocks import Rows, Section
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.tables import MOST_ROWS
from bayeskit.robustness.compare.result import Sensitivity


def arms(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if isinstance(unexpanded(result.baseline.model.likelihood), SeparableArray):
        lead, rows = _ranked(result.baseline, labels)
        yield Section("Which arm is best?", lead, [rows, "Rates and lifts are medians."])


def _ranked(fit: Fit, labels: Labels) -> tuple[str, Rows]:
    """A sentence on the arm of least expected loss, and a table of the arms in that order."""
    model, table = fit.model, fit.statistics()
    arms, data = model.variable("theta").axes["arm"], model.data
    losses = fit.quantities.arrays["loss"].reshape(-1, len(arms))
    best, ess = (losses == 0).mean(axis=0), min(fit.diagnostics.ess_bulk, len(losses))
    has_lift = "lift" in model.variables

    def shown(quantity: str, column: str) -> str:
        if quantity not in table.index:
            return "control"
        label = labels[quantity]
        return label.amount(*label.cells(table.loc[quantity], [column]))

    rows = []
    for index in np.argsort(losses.mean(axis=0), kind="stable")[:MOST_ROWS]:
        arm, error = arms[index], share_error(best[index], ess)
        rows.append(
            [
                str(arm),
                f"{data['outcome'][index]:,.0f} of {data['trials'][index]:,.0f}",
                shown(f"theta[{arm}]", "median"),
                *[shown(f"lift[{arm}]", "median")] * has_lift,
                as_bound(best[index], error) or rounded(best[index], error),
                shown(f"loss[{arm}]", "mean"),
            ]
        )
    first, *_, chance, loss = rows[0]
    some = f" These are the best {len(rows)} of {len(arms):,} arms." * (len(rows) < len(arms))
    lead = (
        f"Under the baseline, choosing {first} has the least expected loss: {loss}. Its "
        f"chance of being best is {chance}.{some}"
    )
    header = ["arm", "successes", "rate", *["lift"] * has_lift, "chance of being best"]
    return lead, [[*header, "expected loss"], *rows]
