"""What a report says of the arms of an A/B test."""

from __future__ import annotations

import math
from collections.abc import Iterator

from scipy.special import chdtrc

from bayeskit.claims.claims import Claim
from bayeskit.claims.events import Event
from bayeskit.compare.result import Sensitivity
from bayeskit.fitting import Fit
from bayeskit.formatting import TextRows
from bayeskit.model import Model
from bayeskit.model.expanded import unexpanded
from bayeskit.model.protocols import SeparableArray
from bayeskit.reporting.blocks import Block, Section
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.tables import MOST_ROWS

_UNEVEN_LEVEL = 0.001  # so that one evenly split test in a thousand raises a false alarm


def arms(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if isinstance(unexpanded(result.baseline.model.likelihood), SeparableArray):
        lead, rows = _ranked(result.baseline, labels)
        caution = _uneven_split(result.baseline.model)
        blocks: list[Block] = [rows, "Rates and lifts are medians."]
        yield Section("Which arm is best?", f"{lead} {caution}".strip(), blocks, caution)


def _uneven_split(model: Model) -> str:
    """Return a caution if the arms' sizes fail the usual test for a sample ratio mismatch."""
    arms, sizes = model.data["arm"], model.data["trials"]
    if not sizes.any():
        return ""
    pearson = ((sizes - sizes.mean()) ** 2).sum() / sizes.mean()
    if chdtrc(len(sizes) - 1, pearson) >= _UNEVEN_LEVEL:
        return ""
    largest, smallest = sizes.argmax(), sizes.argmin()
    return (
        f"The arms' sizes are further from an even split than chance allows: {arms[largest]} has "
        f"{sizes[largest]:,.0f} and {arms[smallest]} has {sizes[smallest]:,.0f}. Unless the split "
        "was meant to be uneven, some people were lost or counted twice, and the comparison may be "
        "biased."
    )


def _ranked(fit: Fit, labels: Labels) -> tuple[str, TextRows]:
    """Return a sentence on the arm of least expected loss, and the arms' table in that order."""
    model, table = fit.model, fit.statistics()
    arms, data = model.variable("theta").axes["arm"], model.data
    losses = table.loc[[f"loss[{arm}]" for arm in arms], "mean"].to_numpy()
    has_lift = "lift" in model.variables

    def shown(quantity: str, column: str) -> str:
        if quantity not in table.index:
            return "control"
        label = labels[quantity]
        return label.amount(*label.cells(table.loc[quantity], [column]))

    rows = []
    for index in losses.argsort(kind="stable")[:MOST_ROWS]:
        arm = arms[index]
        no_loss = Event(f"loss[{arm}]", -math.inf, 0, f"loss[{arm}] <= 0", closed=(False, True))
        best = Claim("P", no_loss, ">=", 0.5)
        rows.append(
            [
                str(arm),
                f"{data['outcome'][index]:,.0f} of {data['trials'][index]:,.0f}",
                shown(f"theta[{arm}]", "median"),
                *[shown(f"lift[{arm}]", "median")] * has_lift,
                labels.value(best, best.evaluate(fit, exactly=True)),
                shown(f"loss[{arm}]", "mean"),
            ]
        )
    first, *_, chance, loss = rows[0]
    some = f" These are the best {len(rows)} of {len(arms):,} arms." * (len(rows) < len(arms))
    lead = (
        f"The {data.get('best', 'highest')} rate is taken to be the best. Under the baseline, "
        f"choosing {first} has the least expected loss: {loss}. Its "
        f"chance of being best is {chance}.{some}"
    )
    header = ["arm", "successes", "rate", *["lift"] * has_lift, "chance of being best"]
    return lead, [[*header, "expected loss"], *rows]
