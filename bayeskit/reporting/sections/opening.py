"""A report's first screen, for a reader who will go no further."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from bayeskit.claims import Claim, evidence_in_words
from bayeskit.compare import (
    Labels,
    Sensitivity,
    Verdict,
    centre_and_span,
    labelled_priors,
    most_telling,
    outcome,
    scale_of_views,
    what_is_established,
)
from bayeskit.formatting import Table, capitalised, counted, listed
from bayeskit.reporting.document import Opening, Picture, Quoted
from bayeskit.reporting.figures import densities, intervals, maps
from bayeskit.reporting.focus import (
    bayes_factors_against_null,
    dissenters,
    is_comparison,
)
from bayeskit.robustness import BASELINE, Alternative

_MOST_ESTIMATES, _MOST_DISSENTERS, _MOST_PRIORS = 4, 2, 12
_GLOSS = "A prior is what someone believes before the data; the baseline is the analyst's own."
_LEAST_ANSWERED = 0.25  # of a map that is worth showing


def opening(result: Sensitivity, labels: Labels) -> Opening:
    names = _quoted(result, labels)
    estimates = [_estimate(result, labels, name, BASELINE) for name in names]
    if not is_comparison(result):
        draw = partial(
            densities.updating, result.baseline.model, names[:1], result.baseline, labels
        )
        picture = Picture("What is believed after the data.", draw) if names else None
        grounds = "To see whether these estimates depend on it, compare it with others."
        return Opening("", estimates, "", "Only one prior was tried.", grounds, [], picture)
    verdict = result.verdict
    if claim := result.claim:
        asked, grounds = stated(claim, labels), " ".join(_grounds(result, claim, labels))
        dissent = list(_dissent(result, claim, labels))
        picture = _claim_picture(result, claim, labels)
    else:
        asked, grounds = "", _largest_move(result, labels)
        dissent, picture = [], _movement_picture(result, labels)
    if verdict == Verdict.INCOMPLETE:
        grounds += (
            " The priors compared agree, but others could not be tried, so there is no verdict."
        )
    table = short_table(result, labels) if claim or result.views else None
    note = " ".join(scale_of_views(result.findings, labels))
    tone = verdict.name.lower()
    return Opening(asked, estimates, tone, result.headline, grounds, dissent, picture, table, note)


def stated(claim: Claim, labels: Labels) -> str:
    return f"{capitalised(labels.statement(claim))}."


def _quoted(result: Sensitivity, labels: Labels) -> list[str]:
    """Return the quantities to quote: the claim's and the labelled ones, or else the main ones."""
    shared = result.baseline.statistics(groups=False).index
    labelled = [
        name for key in labels.given for name in shared if key in (name, name.partition("[")[0])
    ]
    # There is room for few, so an arm or group that the claim names comes before the others.
    elements = tuple(name[name.index("[") :] for name in result.claimed if "[" in name)
    labelled.sort(key=lambda name: not name.endswith(elements))
    chosen = list(dict.fromkeys([*result.claimed, *labelled]))
    chosen = [name for name in chosen if _varies(result.rows_of(name).iloc[0])]
    return chosen[:_MOST_ESTIMATES] or result.quantities


def _varies(row: Any) -> bool:
    """Return whether the interval has a width. That of the best arm's loss, say, can be 0 to 0."""
    return bool(row["lower"] < row["upper"])


def _estimate(result: Sensitivity, labels: Labels, name: str, prior: str) -> Quoted:
    row = result.rows_of(name).set_index("prior").loc[prior]
    return Quoted(labels[name].name, *labels[name].estimate(row))


def _grounds(result: Sensitivity, claim: Claim, labels: Labels) -> Iterator[str]:
    """Yield the sentences that give the numbers behind the verdict."""
    values = {part: estimates[BASELINE] for part, estimates in result.parts.items()}
    said = (f"{labels.subject(p)} is {labels.value(p, value)}" for p, value in values.items())
    baseline = "model" if result.verdict == Verdict.DEPENDS_ON_MODEL else "prior"
    others, verb = dissenters(result), outcome(claim, result.estimates[BASELINE]).verb
    conclusion = f", so the claim {verb}" if others else ""
    yield f"Under the baseline {baseline}, {', and '.join(said)}{conclusion}."
    for bf10 in bayes_factors_against_null(result).values():
        yield f"The data give {evidence_in_words(bf10, 'that hypothesis')}."
    for name in others[:1]:
        found = f"{'it is' if len(values) == 1 else 'they are'} {_values(result, name, labels)}"
        verb = outcome(claim, result.estimates[name]).verb
        yield f"Under “{labels.prior(name)}” {found}, and the claim {verb}."
    if result.verdict == Verdict.TOO_CLOSE:
        yield "The computation cannot tell which side of the claim's threshold that is on."
    sentences = (what_is_established(*part, labels) for part in result.parts.items())
    yield from dict.fromkeys(sentence for found in sentences for sentence in found)


def _values(result: Sensitivity, prior: str, labels: Labels) -> str:
    return listed(labels.value(part, estimates[prior]) for part, estimates in result.parts.items())


def _dissent(result: Sensitivity, claim: Claim, labels: Labels) -> Iterator[str]:
    """Yield the sentences that answer "Who would disagree?"."""
    others, viewed = dissenters(result), result.views
    for name in others[:_MOST_DISSENTERS]:
        alternative, who = result.alternatives[name], labels.prior(name)
        verb = outcome(claim, result.estimates[name]).verb
        found = f"the claim {verb} ({_values(result, name, labels)})"
        if name in viewed:
            yield f"The {who} expects {viewed[name].expects(labels)}. Under that prior {found}."
        else:
            prior = f" ({text})" if (text := labelled_priors(alternative, labels)) else ""
            yield f"Under “{who}”{prior} {found}. {alternative.why}".strip()
    if rest := len(others[_MOST_DISSENTERS:]):
        yield f"The outcome differs under {counted(rest, 'other prior')} too."
    if not others:
        alike = f"the claim {outcome(claim, result.estimates[BASELINE]).verb} under each"
        yield f"No one who holds one of the {len(result.estimates)} priors compared: {alike}."
    if result.holds_apart_from_views and result.quoted_skeptic:
        yield result.quoted_skeptic.in_words(labels).replace("reject this", "reject the claim")


def _claim_picture(result: Sensitivity, claim: Claim, labels: Labels) -> Picture:
    if map_shows_what_decides(result) and (picture := map_picture(result, labels)):
        return picture._replace(caption=f"{picture.caption} {_GLOSS}")
    others = most_telling(claim, result.estimates)
    kept = {BASELINE, *others[: max(_MOST_PRIORS // len(result.parts), 3) - 1]}
    shown = [name for name in result.estimates if name in kept]
    which = "each prior or model" if result.findings.other_models else "each prior"
    if len(shown) <= len(others):
        which = (
            f"the baseline, and the {len(shown) - 1} of {len(others)} others that test it hardest"
        )
    draw = partial(intervals.against_threshold, result, shown, labels)
    return Picture(f"The claim under {which}. It holds in the shaded part. {_GLOSS}", draw)


def _largest_move(result: Sensitivity, labels: Labels) -> str:
    if result.movements.empty:
        return ""
    prior, name = result.movements.iloc[0][["prior", "parameter"]]
    before, after = (_estimate(result, labels, name, under) for under in (BASELINE, prior))
    return (
        f"The largest change is to {labels.phrase(name)}: from {before.median} ({before.interval}) "
        f"under the baseline to {after.median} ({after.interval}) under “{labels.prior(prior)}”."
    )


def _movement_picture(result: Sensitivity, labels: Labels) -> Picture | None:
    if result.movements.empty:
        return None
    name = result.movements.iloc[0]["parameter"]
    which = "each prior" if len(result.fits) <= _MOST_PRIORS else "the priors that move it most"
    draw = partial(intervals.comparison, result, name, labels, curves=0, rows=_MOST_PRIORS)
    return Picture(f"The estimate of {labels.phrase(name)} under {which}. {_GLOSS}", draw)


def short_table(result: Sensitivity, labels: Labels) -> Table:
    """Return a row for each prior on the shortlist: what it says, its estimate and its outcome."""
    summary = result.summary()
    quantity = summary["quantity"].iloc[0]
    label, statistics = labels[quantity], result.rows_of(quantity).set_index("prior")
    viewed, names = result.views, result.printed_priors

    def before(name: str) -> str:
        text = labelled_priors(alternative := result.alternatives[name], labels)
        text = text or _in_brief(alternative, quantity, labels)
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
        if len(result.parts) == 1:  # the claim was stated just above
            measure = {"P": "probability", "E": measure}.get(part.measure, "Bayes factor")
        columns.append([measure, *(labels.value(part, estimates[name]) for name in names)])
    if claim := result.claim:
        columns.append(["claim", *(outcome(claim, result.estimates[n]).value for n in names)])
    return Table.of_columns(columns)


def _in_brief(alternative: Alternative, quantity: str, labels: Labels) -> str:
    """Sum up priors that are too long for a cell: the quantity's own, and how many more."""
    priors = alternative.priors
    for name in (name for name in priors if quantity == name or quantity.startswith(f"{name}[")):
        if text := labelled_priors(replace(alternative, stated={name: priors[name]}), labels):
            return f"{text}, and {counted(len(priors) - 1, 'other prior')}"
    return f"{counted(len(priors), 'prior')}, too long to list here"


def map_picture(result: Sensitivity, labels: Labels) -> Picture | None:
    """Return the result's map with its shortlist marked; None if it has none, or a blank one."""
    sweep = result.map
    if not (sweep and sweep.claim) or sweep.table["value"].notna().mean() < _LEAST_ANSWERED:
        return None
    names, estimates = result.printed_priors, result.parts[sweep.claim]
    which = "The claim" if len(result.parts) == 1 else capitalised(labels.claim(sweep.claim))
    caption = (
        f"{which} under every bell-shaped prior on {labels.phrase(sweep.target)}. The lower a "
        "prior lies, the firmer it is."
    )
    marked = {name: estimates[name] for name in names if name in sweep.marks}
    if len(marked) < len(names):
        caption += " Some priors, such as those on something else, have no place on it."
    return Picture(caption, partial(maps.prior_map, sweep, labels, marked))


def map_shows_what_decides(result: Sensitivity) -> bool:
    """Return whether the map shows an alternative, and the one that disagrees most if any does."""
    if not ((sweep := result.map) and (part := sweep.claim)):
        return False
    estimates = result.parts[part]
    return bool(sweep.marks.keys() - {BASELINE}) and all(
        outcome(part, estimates[name]) != outcome(part, estimates[BASELINE])
        and maps.shows(sweep, name, estimates[name])
        for name in dissenters(result)[:1]
    )
