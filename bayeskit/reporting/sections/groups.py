"""The parts of a model that has many: a hierarchy's groups, a test's arms, or pooled studies."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.claims import Claim, Estimate
from bayeskit.compare import NO_ANSWER, Labels, Sensitivity, Verdict, outcome
from bayeskit.decisions import is_best, is_split_unevenly, pooled_intervals
from bayeskit.fitting import Fit
from bayeskit.formatting import SUMMARY_HEADINGS, Table, few, listed
from bayeskit.model import Grouped, Model, PoolingStudies, SeparableArray
from bayeskit.reporting.document import Block, Picture, Section
from bayeskit.reporting.figures import intervals
from bayeskit.reporting.figures.intervals import effect_label, forest, interval_text, is_ratio
from bayeskit.reporting.focus import MOST_ROWS, MOST_STUDIES, shown_groups, shown_studies
from bayeskit.reporting.sections.setting import by_group
from bayeskit.robustness import BASELINE, Label

if TYPE_CHECKING:
    import pandas as pd


def groups(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    fit, likelihood = result.baseline, result.baseline.model.likelihood
    if isinstance(likelihood, PoolingStudies):  # it has a forest plot
        return
    if isinstance(likelihood, Grouped) and (count := likelihood.sample_size):
        lead = "Under the baseline, a group is drawn towards the common mean, the more if noisy."
        if count > MOST_ROWS:
            lead += f" These {MOST_ROWS} of {count:,} run evenly from lowest to highest."
        draw, shown = partial(intervals.shrinkage, fit, labels), shown_groups(fit).iterrows()
        rows = [[name, *labels.summary("theta", row)] for name, row in shown]
        blocks: list[Block] = [
            Picture("Each group before and after pooling.", draw),
            Table([f"{labels['theta'].heading}, by group", *SUMMARY_HEADINGS], rows),
        ]
        yield Section("The groups", lead, blocks)


def arms(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if isinstance(result.baseline.model.likelihood, SeparableArray):
        lead, table = _ranked(result.baseline, labels)
        caution = _uneven_split(result.baseline.model)
        blocks: list[Block] = [table, "Rates and lifts are medians."]
        yield Section("Which arm is best?", f"{lead} {caution}".strip(), blocks, caution)


def _uneven_split(model: Model) -> str:
    """Return a caution if the arms' sizes fail the usual test for a sample ratio mismatch."""
    if not is_split_unevenly(model):
        return ""
    arms, sizes = model.data["arm"], model.data["trials"]
    largest, smallest = sizes.argmax(), sizes.argmin()
    return (
        f"The arms' sizes are further from an even split than chance allows: {arms[largest]} has "
        f"{sizes[largest]:,.0f} and {arms[smallest]} has {sizes[smallest]:,.0f}. Unless the split "
        "was meant to be uneven, some people were lost or counted twice, and the comparison may be "
        "biased."
    )


def _ranked(fit: Fit, labels: Labels) -> tuple[str, Table]:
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
        best = is_best(arm := arms[index])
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
    return lead, Table([*header, "expected loss"], rows)


def studies(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    fit, pooled = result.baseline, result.baseline.model.likelihood
    if not isinstance(pooled, PoolingStudies):
        return
    caption = (
        "Each study's own estimate and 95% confidence interval, the pooled effect, and the effect "
        "in a new study. "
    )
    if pooled.moderators:
        caption += "A pale diamond is the effect that the moderators predict for that study."
    else:
        caption += f"The weights are those at the median of {labels.phrase('tau')}."
    if not pooled.has_normal_studies:
        caption += " Unlike the pooled effect, the studies' rows rest on a normal approximation."
    picture = Picture(caption, partial(forest, fit, labels))
    lead = _pooled_in_words(fit, effect_label(fit, pooled, labels))
    if pooled.moderators:
        lead += (
            f" These are for studies of average {listed(pooled.moderators)}, and I2 is what the "
            "moderators leave unexplained."
        )
    lead += pooled.remarks
    yield Section("The studies", lead, [picture, _given_data(fit.model, pooled)])


def left_out(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    table, pooled = result.checks.get("leave_one_out"), result.baseline.model.likelihood
    if table is None or not isinstance(pooled, PoolingStudies):
        return
    caution = ""
    if result.claim:
        with_all = outcome(result.claim, result.estimates[BASELINE])
        if not table["outcome"].isin([with_all.value, NO_ANSWER]).all():
            caution = _outcome_in_words(with_all, table["outcome"])
    rows = _left_out_rows(result, table, effect_label(result.baseline, pooled, labels))
    yield Section("Does it rest on one study?", _left_out_in_words(result, table), [rows], caution)


def _pooled_in_words(fit: Fit, effect: Label) -> str:
    pooled, new = (interval_text(row, is_ratio(fit), effect) for row in pooled_intervals(fit))
    return (
        f"Under the baseline, the pooled {effect.heading} is {pooled}, and a new study's is "
        f"predicted to be {new}. Each is a median with its 95% interval. About "
        f"{fit.best('I2').median():.0%} of the variance lies between the studies (I2)."
    )


def _given_data(model: Model, studies: PoolingStudies) -> Table:
    """Return the data as given: of every study, or of those in the forest plot if many."""
    count = max(np.shape(x)[-1] for x in model.data.values() if isinstance(x, np.ndarray))
    if count <= MOST_STUDIES:
        return by_group(model, "study", range(count))
    shown = [row for study in shown_studies(studies) for row in studies.given_rows[study]]
    return by_group(model, "study", shown)


def _left_out_in_words(result: Sensitivity, table: pd.DataFrame) -> str:
    count, claim = len(result.baseline.model.variable("theta").axes["group"]), result.claim
    parts = ["Each study was left out in turn, under the baseline."]
    if len(table) < count:
        parts = [f"Of {count:,} studies, the {len(table)} most influential were left out in turn."]
    unanswered = table[table["outcome"] == NO_ANSWER]
    if claim and len(unanswered) < len(table):
        parts.insert(
            0, _outcome_in_words(outcome(claim, result.estimates[BASELINE]), table["outcome"])
        )
    for reason, rows in unanswered.groupby("reason"):
        parts.append(f"There is no answer without {_either(rows.index)}. {reason}")
    return " ".join(parts)


def _outcome_in_words(with_all: Verdict, outcomes: pd.Series) -> str:
    changes = [
        f"{verdict.verb} without {_either(names)}"
        for verdict in (Verdict.HOLDS, Verdict.FAILS, Verdict.TOO_CLOSE)
        if verdict != with_all and len(names := outcomes.index[outcomes == verdict.value])
    ]
    if changes:
        return f"The claim {with_all.verb} with all the studies, but {listed(changes)}."
    where = ", wherever there is an answer" * bool((outcomes == NO_ANSWER).any())
    return f"The claim {with_all.verb} whichever study is left out{where}."


def _either(names: pd.Index) -> str:
    return names[0] if len(names) == 1 else f"any one of {few(names, 5)}"


def _left_out_rows(result: Sensitivity, table: pd.DataFrame, effect: Label) -> Table:
    claim, ratio = result.claim, is_ratio(result.baseline)
    header = ["without", f"pooled {effect.heading}", *([claim.subject, "claim"] if claim else [])]
    rows = []
    for name, row in table.iterrows():
        pooled = row[["median", "lower", "upper"]].to_numpy(float)
        cells = [name, "" if math.isnan(pooled[0]) else interval_text(pooled, ratio, effect)]
        rows.append(cells + ([_value(claim, row), row["outcome"]] if claim else []))
    return Table(header, rows)


def _value(claim: Claim, row: pd.Series) -> str:
    if row["outcome"] == NO_ANSWER:
        return ""
    return Estimate(row["value"], row["mcse"], int(row["bound"])).text(claim.threshold)
