"""The DataFrames of a comparison. `Sensitivity` describes their columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayeskit import arguments
from bayeskit.claims import CLOSE
from bayeskit.compare import verdict
from bayeskit.compare.verdict import Compared, Verdict
from bayeskit.errors import InputError
from bayeskit.formatting import listed, readable
from bayeskit.model import Monotone
from bayeskit.robustness import BASELINE, Alternative

if TYPE_CHECKING:
    import pandas as pd

_QUADRATURE = 1e-6  # the relative error of an exact value


def claims(compared: Compared) -> pd.DataFrame:
    """Return the claim's value and outcome under each prior, and the value of each of its parts."""
    import pandas as pd

    claim, estimates, parts = compared.claim, compared.estimates, compared.parts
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


def main_quantity(compared: Compared) -> str:
    """Return the quantity that the claim is about, or else the one that the priors move most."""
    effects = [effect.written for effect in compared.findings.effects]
    return [*compared.claimed, *effects, *compared.movements["parameter"], *compared.quantities][0]


def summary(compared: Compared) -> pd.DataFrame:
    """Return the main quantity's estimate, and the claim, under each prior on the shortlist."""
    claim, estimates, names = compared.claim, compared.estimates, compared.shortlist
    quantity = main_quantity(compared)
    alternatives = {name: compared.alternatives[name] for name in names}
    rows = compared.rows_of(quantity)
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
    compared: Compared, thresholds: Sequence[float], quantity: str | None
) -> pd.DataFrame:
    """Return the probability beyond each threshold, on the claim's side, under each prior."""
    import pandas as pd

    limits = arguments.vector("thresholds", thresholds).tolist()
    quantity, side = _quantity_and_side(compared, quantity)
    fits = {name: compared.fits[name] for name in compared.shortlist}
    posteriors = [fit.best(quantity) for fit in fits.values()]
    rows = [[float(posterior.prob(**{side: x})) for x in limits] for posterior in posteriors]
    columns = pd.Index(limits, name=f"P({quantity} {'>' if side == 'above' else '<'} threshold)")
    return pd.DataFrame(rows, pd.Index(list(fits), name="prior"), columns)


def _quantity_and_side(compared: Compared, quantity: str | None) -> tuple[str, str]:
    """Return the quantity to tabulate, and the claim's side of it: "above" or "below"."""
    model, claim, effects = compared.baseline.model, compared.claim, compared.findings.effects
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
            rises_with_it = claimed.direction == wanted.direction
            return quantity, "above" if is_above == rises_with_it else "below"
    raise InputError(f"quantity={quantity!r} must be one that the claim names: {listed(choices)}.")


def ranking(compared: Compared) -> pd.DataFrame:
    """Return the parameters, ordered by how much a change of their prior alone matters."""
    import pandas as pd

    alternatives, claim, estimates = compared.alternatives, compared.claim, compared.estimates
    moved = compared.movements.groupby("prior")["severity"].max()
    # An effect's prior and its views go under the name that the views have.
    effects = {a.changed[0]: n.rpartition(": ")[0] for n, a in alternatives.items() if a.is_view}
    is_split = claim and verdict.of_claim(claim, estimates) == Verdict.DEPENDS
    rows = []
    for name in compared.fits:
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
