"""The table that a paper prints: a few priors, each with its estimate and the claim's outcome."""

from __future__ import annotations

import math

from bayeskit.compare.result import Sensitivity
from bayeskit.compare.verdict import most_telling, outcome
from bayeskit.formatting import TextRows, readable
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.normal_priors import centre_and_span, views
from bayeskit.robustness.alternatives import BASELINE, Alternative

_MOST_ROWS = 8
_LONGEST_PRIOR = 90  # characters, past which only the section on the priors spells one out


def shortlist(result: Sensitivity) -> list[str]:
    """Return the result's shortlist; if that is long, those on it that test the claim hardest."""
    names = result.shortlist
    ranked = most_telling(result.claim, result.estimates) if result.claim else names[1:]
    kept = [name for name in ranked if name in names][: _MOST_ROWS - 1]
    return [name for name in names if name == BASELINE or name in kept]


def short_table(result: Sensitivity, labels: Labels) -> TextRows:
    summary = result.summary()
    quantity = summary["quantity"].iloc[0]
    label, statistics = labels[quantity], result.rows_of(quantity).set_index("prior")
    viewed, names = views(result), shortlist(result)

    def before(name: str) -> str:
        text = formula(result.alternatives[name], labels) or "see “The priors”"
        if "; " not in text:  # the next column names the quantity
            text = text.removeprefix(f"{label.name}: ").removeprefix(f"{quantity} ~ ")
        if not (view := viewed.get(name)):
            return text
        effect = view.effect.quantity
        is_unsaid = effect == labels.main_effect != quantity
        return f"{labels[effect].name} " * is_unsaid + f"{centre_and_span(view, labels)}: {text}"

    def after(name: str) -> str:
        if name in statistics.index:
            return "{} ({})".format(*label.estimate(statistics.loc[name]))
        fixed = summary.loc[name, "median"]
        return "" if math.isnan(fixed) else f"fixed at {label.stated(fixed)}"

    columns = [
        ["prior", *map(labels.prior, names)],
        ["before the data", *map(before, names)],
        [f"{label.name} (95% interval)", *map(after, names)],
    ]
    for part, estimates in result.parts.items():
        measure = labels.scale(part).name
        measure = "probability" if part.is_probability and len(result.parts) == 1 else measure
        columns.append([measure, *(labels.value(part, estimates[name]) for name in names)])
    if claim := result.claim:
        columns.append(["claim", *(outcome(claim, result.estimates[n]).value for n in names)])
    return [list(row) for row in zip(*columns, strict=True)]


def formula(alternative: Alternative, labels: Labels) -> str:
    """Return an alternative's priors as text, with the user's labels, unless that is too long."""
    text = alternative.text
    if len(readable(text)) > _LONGEST_PRIOR:
        return "another likelihood" * alternative.other_likelihood
    parts = (part.partition(" ~ ") for part in readable(text).split("; "))
    return "; ".join(
        f"{labels[name].name}: {prior}" if prior and labels.covers(name) else name + tilde + prior
        for name, tilde, prior in parts
    )
