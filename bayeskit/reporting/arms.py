"""What a report says of the arms of an A/B test."""

from __future__ import annotations

import numpy as np

from bayeskit.formatting import as_bound, resolution, rounded
from bayeskit.inference import Fit
from bayeskit.posterior.draws import share_error
from bayeskit.reporting.tables import MOST_ROWS, Rows


def ranked(fit: Fit) -> tuple[str, Rows]:
    """A sentence on the arm of least expected loss, and a table of the arms in that order."""
    model, table = fit.model, fit.statistics()
    arms, data = model.variable("theta").axes["arm"], model.data
    losses = fit.quantities.arrays["loss"].reshape(-1, len(arms))
    best, ess = (losses == 0).mean(axis=0), min(fit.diagnostics.ess_bulk, len(losses))
    has_lift = "lift" in model.variables

    def shown(quantity: str, column: str) -> str:
        if quantity not in table.index:
            return "control"
        row = table.loc[quantity]
        return rounded(row[column], resolution(row["spread"], row["mcse"]))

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
        f"Under the baseline, choosing {first} has the least expected loss: {loss}, as a rate. Its "
        f"chance of being best is {chance}. Rates and lifts are medians.{some}"
    )
    header = ["arm", "successes", "rate", *["lift"] * has_lift, "chance of being best"]
    return lead, [[*header, "expected loss"], *rows]
