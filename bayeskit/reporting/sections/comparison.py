"""What changes from one prior to another, and how far a prior can move before the claim flips."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from bayeskit.claims import evidence_in_words, from_even_odds
from bayeskit.compare import (
    Labels,
    Sensitivity,
    clearly_better,
    printing,
    role_of_axis,
    swept_priors,
)
from bayeskit.formatting import Table, counted, few, listed, rounded
from bayeskit.reporting.document import Block, Picture, Section
from bayeskit.reporting.figures import curves, intervals
from bayeskit.reporting.focus import (
    MOST_QUANTITIES,
    bayes_factors_against_null,
    dissenters,
    is_comparison,
    overflow_note,
)
from bayeskit.reporting.sections.opening import map_picture, map_shows_what_decides, short_table
from bayeskit.robustness import power_scaling

if TYPE_CHECKING:
    import pandas as pd

_MOST_DETAILED = 2  # quantities that get a row for each prior
_QUOTED_PRIOR = re.compile("(?<=“).*(?=”)")


def results(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if not is_comparison(result):
        return
    claim = result.claim
    blocks: list[Block] = [
        short_table(result, labels) if claim or result.views else "",
        *_strength_of_evidence(result, labels),
        *_map(result, labels),
        f"In the model's symbols, the claim is {claim}." if claim else "",
        printing.claims(claim, result.estimates, result.parts, labels) if claim else "",
        *(f"{labels.prior(n)} could not be fitted. {why}" for n, why in result.failures.items()),
        "Below, shift is how far the median moves, in halves of the baseline's central 68% "
        "interval, and width compares those intervals.",
    ]
    detailed = result.claimed or [*result.movements["parameter"], *result.quantities][:1]
    some = ", or those that move it most" * (len(result.fits) > intervals.MOST_CURVES)
    for name in detailed[:_MOST_DETAILED]:
        caption = f"The posterior of {labels.phrase(name)} under each prior{some}."
        picture = Picture(caption, partial(intervals.comparison, result, name, labels))
        blocks += [_under_each_prior(result, name, labels), picture]
    if (count := result.movements["parameter"].nunique()) > 1:
        said = "For each quantity, this is the prior that moves it most."
        blocks += [
            said,
            _largest_moves(result, labels),
            overflow_note(count),
        ]
    # A scan that never crosses the threshold would not change the reader's mind.
    turning = tuple(scan for scan in result.findings.scans if scan.tips)
    cautions = list(printing.cautions(replace(result.findings, scans=turning), labels))
    if failed := list(map(labels.prior, result.failures)):
        cautions.insert(0, f"No fit could be made under {few(failed, 3)}.")
    caution = " ".join(cautions)
    heading = "Results under each prior" + " or model" * bool(result.findings.other_models)
    yield Section(heading, result.reasons(labels), blocks, caution)


def _under_each_prior(result: Sensitivity, quantity: str, labels: Labels) -> Table:
    table = printing.quantities({quantity: result.rows_of(quantity)}, labels).without("quantity")
    return replace(table, header=[f"{labels[quantity].heading} under", *table.header[1:]])


def _largest_moves(result: Sensitivity, labels: Labels) -> Table:
    most = result.movements.drop_duplicates("parameter").head(MOST_QUANTITIES)
    rows_of = {}
    for quantity, prior in zip(most["parameter"], most["prior"], strict=True):
        rows = result.rows_of(quantity)
        rows_of[quantity] = rows[rows["prior"] == prior]
    return printing.quantities(rows_of, labels).without("mean", "sd")


def _strength_of_evidence(result: Sensitivity, labels: Labels) -> Iterator[str]:
    for part, bf10 in bayes_factors_against_null(result).items():
        yield (
            f"Under the baseline, the data give {evidence_in_words(bf10, 'the null')}. From even "
            f"odds, the probability that {labels.event(part.event)} becomes "
            f"{from_even_odds(bf10).text()}."
        )
    if skeptic := result.quoted_skeptic:
        worth = rounded(skeptic.worth, skeptic.worth_error)
        centre = labels[skeptic.quantity].stated(skeptic.threshold)
        yield (
            f"Of the normal priors on {labels.phrase(skeptic.quantity)} that are centred on "
            f"{centre}, the widest that rejects the claim carries {worth} times as much "
            f"information as the data{', which contradict it' * skeptic.contradicted}."
            if skeptic.replaces
            else f"The mildest belief that, added to the baseline, rejects the claim is centred on "
            f"{centre}, and is {worth} times as precise as the baseline's posterior."
        )


def _map(result: Sensitivity, labels: Labels) -> Iterator[Block]:
    """Yield the map, unless it is on the first screen; and how to read it, wherever it is."""
    if not (picture := map_picture(result, labels)):
        return
    if not map_shows_what_decides(result):
        yield picture
    yield (
        "On the map, each prior is normal on the scale of the right-hand axis, and replaces what "
        "the baseline says of that quantity. The data contradict one if they are over three times "
        "as likely under a wider prior with the same centre. A prior of another shape is marked "
        "at its median and half its central 68% interval, so its own value can differ from the "
        "map's."
    )


def other_likelihoods(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if result.loo is None or not (rows := printing.predictive_scores(result.loo)):
        return
    better = clearly_better(result.loo)
    lead = "No other likelihood clearly predicts the data better than the baseline's."
    if better:
        lead = f"The data are predicted better by {few(better, 3)} than by the baseline's model."
    elif result.loo["elpd_diff"].iloc[1:].isna().all():
        lead = "These likelihoods' scores cannot be compared with the baseline's."
    how = (
        "The score is the expected log predictive density of an observation left out, and higher "
        "is better. A difference counts if it is reliable and over twice its error. Scores are "
        "not comparable where one model gives an observation a density and the other a "
        "probability, since their difference would change with the data's unit."
    )
    heading = "Which model predicts the data best?"
    yield Section(heading, lead, [rows, how], lead * bool(better))


def ranking(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if not (is_comparison(result) and len(table := result.ranking) > 1):
        return
    viewed = result.views  # a view is counted under its effect's parameter, which may be a log
    table.index = [
        viewed[prior].effect.quantity if prior in viewed else name
        for name, prior in table["prior"].items()
    ]
    lead = f"The prior on {labels.phrase(table.index[0])} matters most."
    if (others := dissenters(result)) and not table["flips"].any():
        lead = (
            "No change to one parameter's prior alone clearly overturns the claim. Its outcome "
            f"differs under “{labels.prior(others[0])}”."
        )
    elif result.claim and not table["claim_change"].any():
        lead = (
            "No change to one prior alone moves the claim by more than its Monte Carlo error. The "
            "order below is by how far the estimates move."
        )
    rows = _ranking_table(result, table["prior"], labels)
    yield Section("Which prior matters most?", lead, [rows])


def _ranking_table(result: Sensitivity, priors: pd.Series, labels: Labels) -> Table:
    rows = []
    for parameter, prior in priors.items():
        value = [by_prior[prior].text(part.threshold) for part, by_prior in result.parts.items()]
        rows.append([labels[parameter].name, labels.prior(prior), *value])
    return Table(["quantity", "its most telling prior", *(p.subject for p in result.parts)], rows)


def sweeps(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    for sweep in result.sweeps:
        how = "Every point is exact."
        if sweep.anchors:
            how = (
                f"Reweighted from {counted(sweep.anchors, 'NUTS fit')} (seed {sweep.seed}). Every "
                f"point has an ESS of {sweep.table['ess'].min():,.0f} or more, and a Pareto k of "
                f"at most {sweep.table['pareto_k'].max():.2f}."
            )
        if curves.shows_evidence(sweep):
            how += " The higher a prior's evidence, the better it predicted the data."
        picture = Picture(how, partial(curves.sweep, sweep, labels))
        varied = listed(map(labels.phrase, swept_priors(sweep.on, sweep.template)))
        heading = f"How far can the prior on {varied} move?"
        axes = [f"{axis} is {said}" for axis in sweep.axes if (said := role_of_axis(sweep, axis))]
        lead = sweep.in_words(labels) + f" Here {listed(axes)}." * bool(axes)
        yield Section(heading, lead, [picture], lead * sweep.flips)


def bounds(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if found := result.checks.get("bounds"):
        picture = Picture("The worst and best cases.", partial(curves.bounds, found, labels))
        # Only a share that the user chose is one that the reader is known to care about.
        flips = bool(result.bounds) and found.breakdown <= found.contamination < 1
        heading = "What if part of the prior is simply wrong?"
        lead = found.in_words(labels)
        yield Section(heading, lead, [picture], lead if flips else "")


def scaling(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if (table := result.checks.get("power_scale")) is None:
        return
    heading = "Does a nudge to the prior matter?"
    beyond = "".join(
        f" A larger change does matter: the claim's outcome differs under “{labels.prior(name)}”."
        for name in dissenters(result)[:1]
    )
    if not table["prior"].any():
        lead = "The baseline prior is flat, so power-scaling, which nudges it, is blind here."
        yield Section(heading, lead + beyond)
        return
    moved = [labels.phrase(name) for name in table.index[table["prior"] >= power_scaling.THRESHOLD]]
    named = few(moved, 4) or "nothing"
    lead = f"Holding the baseline prior a little more or less firmly moves {named}." + beyond * (
        not moved
    )
    blocks: list[Block] = [
        f"This is power-scaling, and {power_scaling.THRESHOLD} or more counts as a move.",
        _scaling_table(table, labels),
        overflow_note(len(table)),
    ]
    # Where priors were compared, the verdict says more than a nudge can.
    caution = lead if moved and not is_comparison(result) else ""
    yield Section(heading, lead, blocks, caution)


def _scaling_table(table: pd.DataFrame, labels: Labels) -> Table:
    """Return the power-scaling table, with each distance rounded to about a 15th of itself.

    Its relative error is about 2 / √ESS, and the ESS is 1,000 or more.
    """
    if len(table) > MOST_QUANTITIES:
        table = table.nlargest(MOST_QUANTITIES, "prior")
    rows = [
        [
            labels[name].name,
            *(rounded(row[key], max(row[key] / 15, 1e-3)) for key in ("prior", "likelihood")),
            f"{row['pareto_k']:.2f}",
            _QUOTED_PRIOR.sub(lambda found: labels.prior(found[0]), row["diagnosis"]),
        ]
        for name, row in table.iterrows()
    ]
    return Table(["quantity", "prior", "likelihood", "Pareto k", "reading"], rows)
