"""What changes from one prior to another."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bayeskit.claims.bayes_factor import evidence_in_words, from_even_odds
from bayeskit.compare import printing
from bayeskit.compare.result import Sensitivity
from bayeskit.formatting import few, rounded
from bayeskit.reporting import claim_figures, figures, tables
from bayeskit.reporting.blocks import Block, Picture, Section
from bayeskit.reporting.focus import against_null, compares, dissenters
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.normal_priors import views
from bayeskit.reporting.short_table import short_table
from bayeskit.robustness import power_scaling
from bayeskit.robustness.reweight.pareto import MAX_PARETO_K

_MOST_DETAILED = 2  # quantities that get a row for each prior


def results(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if not compares(result):
        return
    claim = result.claim
    blocks: list[Block] = [
        short_table(result, labels) if claim or views(result) else [],
        *_strength_of_evidence(result, labels),
        *_map(result, labels),
        f"In the model's symbols, the claim is {claim}." if claim else "",
        printing.claims(claim, result.estimates, result.parts, labels) if claim else [],
        *(f"{labels.prior(n)} could not be fitted. {why}" for n, why in result.failures.items()),
        "Below, shift is how far the median moves, in halves of the baseline's central 68% "
        "interval, and width compares those intervals.",
    ]
    detailed = result.claimed or [*result.movements["parameter"], *result.quantities][:1]
    some = ", or those that move it most" * (len(result.fits) > figures.MOST_CURVES)
    for name in detailed[:_MOST_DETAILED]:
        caption = f"The posterior of {labels.phrase(name)} under each prior{some}."
        picture = Picture(caption, partial(figures.comparison, result, name, labels))
        blocks += [tables.under_each_prior(result, name, labels), picture]
    if (count := result.movements["parameter"].nunique()) > 1:
        said = "For each quantity, this is the prior that moves it most."
        blocks += [
            said,
            tables.largest_moves(result, labels),
            tables.overflow_note(count),
        ]
    # A scan that never crosses the threshold would not change the reader's mind.
    turning = tuple(scan for scan in result.findings.scans if scan.tips)
    cautions = list(printing.cautions(replace(result.findings, scans=turning), labels))
    if failed := list(map(labels.prior, result.failures)):
        cautions.insert(0, f"No fit could be made under {few(failed, 3)}.")
    caution = " ".join(cautions)
    heading = "Results under each prior" + " or model" * bool(result.findings.other_models)
    yield Section(heading, result.reasons(labels), blocks, caution)


def _strength_of_evidence(result: Sensitivity, labels: Labels) -> Iterator[str]:
    for part, bf10 in against_null(result).items():
        yield (
            f"Under the baseline, the data give {evidence_in_words(bf10, 'the null')}. From even "
            f"odds, the probability that {labels.event(part.event)} becomes "
            f"{from_even_odds(bf10).text()}."
        )
    if skeptic := result.quoted_skeptic:
        relative_error = 0.5 if math.isnan(skeptic.error) else max(2 * skeptic.error, 0.05)
        worth = rounded(skeptic.worth, skeptic.worth * relative_error)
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
    if not (picture := claim_figures.map_picture(result, labels)):
        return
    if not claim_figures.map_shows_what_decides(result):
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
    table = result.loo[result.loo["pareto_k"] <= MAX_PARETO_K]
    better = list(table.index[table["elpd_diff"] > 2 * table["dse"]])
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
    if not (compares(result) and len(table := result.ranking) > 1):
        return
    viewed = views(result)  # a view is counted under its effect's parameter, which may be a log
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
    rows = tables.ranking(result, table["prior"], labels)
    yield Section("Which prior matters most?", lead, [rows])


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
        tables.power_scaling(table, labels),
        tables.overflow_note(len(table)),
    ]
    # Where priors were compared, the verdict says more than a nudge can.
    caution = lead if moved and not compares(result) else ""
    yield Section(heading, lead, blocks, caution)
