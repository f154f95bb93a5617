"""The DataFrames of a comparison. `Sensitivity` describes their columns."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayeskit import arguments, progress
from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import CLOSE, Estimate
from bayeskit.compare import verdict
from bayeskit.compare.effects import Effect
from bayeskit.compare.movement import expression_rows, movement, severity
from bayeskit.compare.verdict import Verdict
from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.fitting.summary import FOR_PRINTING
from bayeskit.formatting import listed, readable
from bayeskit.model import Model
from bayeskit.model.scales import Monotone
from bayeskit.robustness.alternatives import BASELINE, Alternative

if TYPE_CHECKING:
    import pandas as pd

_QUADRATURE = 1e-6  # the relative error of an exact value


def statistics(fits: Mapping[str, Fit], exactly: bool, groups: bool) -> pd.DataFrame:
    """Return each quantity's statistics and its movement from the baseline, under each prior."""
    with progress.job("Summarising"):
        parts = {}
        for name, fit in progress.steps(fits.items(), len(fits)):
            moved = movement(fits[BASELINE], fit, exactly, groups)
            parts[name] = fit.statistics(groups=groups).join(moved).assign(method=fit.method)
    return _stacked(parts)


def statistics_of_expression(fits: Mapping[str, Fit], expression: str) -> pd.DataFrame:
    return _stacked(expression_rows(fits, expression))


def _stacked(by_prior: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    import pandas as pd

    return pd.concat(by_prior, names=["prior", "parameter"]).reset_index()


def public(rows: pd.DataFrame) -> pd.DataFrame:
    """Return rows of `statistics` without the columns that only decide the printed digits."""
    return rows.drop(columns=[*FOR_PRINTING, "noise"], errors="ignore")


def movements(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the alternatives' rows of `statistics`, each with its severity, the largest first."""
    rows = public(rows)
    rows = rows[(rows["prior"] != BASELINE) & rows["shift"].notna()]
    rows = rows.assign(severity=severity(rows))
    return rows.sort_values("severity", ascending=False, kind="stable")


def claims(
    claim: Claim | None,
    estimates: Mapping[str, Estimate],
    parts: Mapping[Claim, Mapping[str, Estimate]],
) -> pd.DataFrame:
    """Return the claim's value and outcome under each prior, and the value of each of its parts."""
    import pandas as pd

    rows = [
        (e.value, e.error, claim.met_by(e.value), claim.settled_by(e), e.bound_text)
        for e in estimates.values()
        if claim
    ]
    index = pd.Index(list(estimates), name="prior")
    table = pd.DataFrame(rows, index, ["value", "mcse", "holds", "settled", "value_bound"])
    for part, by_prior in parts.items() if len(parts) > 1 else ():
        table[part.subject] = [estimate.value for estimate in by_prior.values()]
    return table


def summary(
    quantity: str,
    rows: pd.DataFrame,
    alternatives: Mapping[str, Alternative],
    claim: Claim | None,
    estimates: Mapping[str, Estimate],
) -> pd.DataFrame:
    """Return one quantity's estimate, from its ``rows``, and the claim under each alternative."""
    names = list(alternatives)
    table = rows.set_index("prior")[["median", "lower", "upper"]].reindex(names)
    for name, other in alternatives.items():
        if quantity in other.model.known:
            table.loc[name] = other.model.known[quantity]
    table.insert(0, "priors", [readable(other.text) for other in alternatives.values()])
    table.insert(1, "quantity", quantity)
    if claim:
        table["value"] = [estimates[name].value for name in names]
        table["mcse"] = [estimates[name].error for name in names]
        table["outcome"] = [verdict.outcome(claim, estimates[name]).value for name in names]
    return table


def probabilities(
    fits: Mapping[str, Fit],
    claim: Claim | None,
    effects: Sequence[Effect],
    thresholds: Sequence[float],
    quantity: str | None,
) -> pd.DataFrame:
    """Return the probability beyond each threshold, on the claim's side, under each prior."""
    import pandas as pd

    limits = arguments.vector("thresholds", thresholds).tolist()
    quantity, side = _quantity_and_side(fits[BASELINE].model, claim, effects, quantity)
    posteriors = [fit.best(quantity) for fit in fits.values()]
    rows = [[float(posterior.prob(**{side: x})) for x in limits] for posterior in posteriors]
    columns = pd.Index(limits, name=f"P({quantity} {'>' if side == 'above' else '<'} threshold)")
    return pd.DataFrame(rows, pd.Index(list(fits), name="prior"), columns)


def _quantity_and_side(
    model: Model, claim: Claim | None, effects: Sequence[Effect], quantity: str | None
) -> tuple[str, str]:
    """Return the quantity to tabulate, and the claim's side of it: "above" or "below"."""
    if claim:
        sides = []
        for part in (part for part in claim.parts if not part.is_bayes_factor):
            for event in part.comparisons(model):
                is_above = part.measure == "E" or math.isfinite(event.lower)
                sides.append((event.quantity, (part.at_least != event.negated) == is_above))
    else:
        sides = [(effect.written, effect.direction > 0) for effect in effects]
    choices = dict(sides[::-1])
    if not choices:
        raise InputError(
            "There is no side to count. It takes a claim about a probability or a mean."
        )
    if quantity is None and len(choices) > 1:
        raise InputError(f"Say which quantity= is meant: {listed(choices)}.")
    quantity = quantity or next(iter(choices))
    wanted = Monotone.of(model, quantity, through_logs=True)
    for name, is_above in choices.items():
        claimed = Monotone.of(model, name, through_logs=True)
        if claimed.argument == wanted.argument:
            return quantity, "above" if is_above == (
                claimed.direction == wanted.direction
            ) else "below"
    raise InputError(f"quantity={quantity!r} must be one that the claim names: {listed(choices)}.")


def ranking(
    alternatives: Mapping[str, Alternative],
    fits: Collection[str],
    movements: pd.DataFrame,
    claim: Claim | None,
    estimates: Mapping[str, Estimate],
) -> pd.DataFrame:
    """Return the parameters, ordered by how much a change of their prior alone matters."""
    import pandas as pd

    moved = movements.groupby("prior")["severity"].max()
    # An effect's prior and its views go under the name that the views have.
    effects = {a.changed[0]: n.rpartition(": ")[0] for n, a in alternatives.items() if a.is_view}
    is_split = claim and verdict.of_claim(claim, estimates) == Verdict.DEPENDS
    rows = []
    for name in fits:
        if parameter := _one_changed(alternatives[name]):
            row = {
                "parameter": effects.get(parameter, parameter),
                "prior": name,
                "severity": moved.get(name, 0.0),
            }
            if claim:
                pair = [estimates[key] for key in (BASELINE, name)]
                values, errors, _ = np.transpose(pair)
                noise = CLOSE * np.hypot(*errors) + _QUADRATURE * np.abs(values).max()
                clear = np.ptp(values) > noise
                before, after = (verdict.outcome(claim, estimate) for estimate in pair)
                row["flips"] = bool(is_split) and after not in (before, Verdict.TOO_CLOSE)
                change = np.ptp(np.log(values) if claim.is_bayes_factor else values)
                row["claim_change"] = change if clear or row["flips"] else 0.0
            rows.append(row)
    order = ["flips", "claim_change", "severity"] if claim else ["severity"]
    table = pd.DataFrame(rows, columns=["parameter", "prior", *order])
    table = table.sort_values(order, ascending=False, kind="stable")
    return table.drop_duplicates("parameter").set_index("parameter")


def _one_changed(alternative: Alternative) -> str:
    """Return the one parameter or array whose prior it changes, or "" if there are several."""
    changed = alternative.changed
    if len(changed) == 1:
        return changed[0]
    variables = alternative.model.variables
    arrays = {variables[name].element_of if name in variables else "" for name in changed}
    return arrays.pop() if len(arrays) == 1 else ""
