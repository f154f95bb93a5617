"""What a report says, whatever its format. Each section leads with one plain sentence."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from bayeskit.decisions.residuals import ALONG_ROWS
from bayeskit.formatting import UNDEFINED, counted, listed
from bayeskit.inference.quantities import element_names
from bayeskit.model.expanded import unexpanded
from bayeskit.model.protocols import Grouped, PoolingStudies, SeparableArray
from bayeskit.priors.base import spell
from bayeskit.reporting import arms, canvas, figures, forest, studies, sweep_figures, tables
from bayeskit.reporting.tables import Rows, short
from bayeskit.robustness import power_scaling
from bayeskit.robustness.compare.checks import FIT_ERRORS, PRIOR_ERRORS, prior_chance
from bayeskit.robustness.compare.result import Sensitivity
from bayeskit.robustness.compare.verdict import Verdict, outcome

_SURPRISING = 0.05
_MOST_FIGURES = 3  # quantities drawn
_MOST_NAMED = 10  # summaries in a sentence


class Picture(NamedTuple):
    """Drawn only by the formats that show it."""

    caption: str
    draw: Callable[[], Any]

    @property
    def address(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(canvas.svg(self.draw())).decode()}"


class Section(NamedTuple):
    heading: str
    blocks: list[str | Rows | Picture]


def sections(result: Sensitivity) -> list[Section]:
    results = (_setting, _results, _arms, _studies, _groups, _sweeps, _bounds)
    checks = (_weight, _conflict, _scaling, _predictions, _broken, _methods)
    found = [section for part in (*results, *checks) for section in part(result)]
    return [Section(heading, [block for block in blocks if block]) for heading, blocks in found]


def _setting(result: Sensitivity) -> Iterator[Section]:
    model = result.baseline.model
    known = listed(f"{name} = {spell(value)}" for name, value in model.known.items())
    blocks = [
        model.likelihood.describe(),
        known and f"The baseline takes as known: {known}.",
        *(f"{name} stands for {own}." for name, own in model.definitions.items()),
        tables.data(model),
    ]
    yield Section("The model and the data", blocks)  # type: ignore[arg-type]
    others = counted(len(result.alternatives) - 1, "alternative")
    lead = f"The baseline is compared with {others}. Each changes only what its row shows."
    yield Section("The priors", [lead, tables.priors(result)])


def _results(result: Sensitivity) -> Iterator[Section]:
    fit, claim, names = result.baseline, result.claim, result.quantities
    blocks: list[Any] = [
        f"The claim is {claim}." if claim else "",
        result.printed_claims(),
        *(f"{name} could not be fitted. {reason}" for name, reason in result.failures.items()),
        "Below, shift is how far the median moves, in halves of the baseline's central 68% "
        "interval, and width compares those intervals.",
        result.printed_table(),
    ]
    unknowns = [e for name in fit.model.unknowns for e in element_names(fit.model, name)]
    updated = ([name for name in names if name in unknowns] or unknowns)[:_MOST_FIGURES]
    if updated:
        caption = "How the data turn the baseline prior into the posterior."
        blocks.append(Picture(caption, partial(figures.updating, fit.model, updated, fit)))
    for name in names[:_MOST_FIGURES]:
        blocks += _compared(result, name)
    blocks += [tables.weights(fit, name) for name in fit.mixtures]
    yield Section("Results under each prior", blocks)
    if len(ranking := result.ranking) > 1:
        lead = f"The prior on {ranking.index[0]} matters most."
        if claim and not ranking["claim_change"].any():
            lead = (
                "No prior moves the claim by more than its Monte Carlo error. The order below is "
                "by how far the estimates move."
            )
        yield Section("Which prior matters most?", [lead, tables.ranking(result)])


def _compared(result: Sensitivity, name: str) -> list[Picture]:
    some = ", or those that move it most" if len(result.fits) > figures.MOST_CURVES else ""
    return [
        Picture(
            f"The posterior of {name} under each prior{some}.",
            partial(figures.comparison, result, name, forest=False),
        ),
        Picture(
            f"The median and 95% interval of {name} under each prior.",
            partial(figures.comparison, result, name, curves=False),
        ),
    ]


def _arms(result: Sensitivity) -> Iterator[Section]:
    if isinstance(unexpanded(result.baseline.model.likelihood), SeparableArray):
        yield Section("Which arm is best?", list(arms.ranked(result.baseline)))


def _studies(result: Sensitivity) -> Iterator[Section]:
    fit, likelihood = result.baseline, result.baseline.model.likelihood
    if not isinstance(likelihood, PoolingStudies):
        return
    caption = (
        "Each study's own estimate and 95% confidence interval, the pooled effect, and the effect "
        "in a new study. The weights are those at the median of tau."
    )
    lead, picture = studies.pooled_in_words(fit, likelihood), partial(forest.forest, fit)
    yield Section(
        "The studies", [lead, Picture(caption, picture), studies.data_rows(fit, likelihood)]
    )
    if (table := result.checks.get("leave_one_out")) is not None:
        rows = studies.left_out_rows(result, table, likelihood)
        yield Section(
            "Does it rest on one study?", [studies.left_out_in_words(result, table), rows]
        )


def _groups(result: Sensitivity) -> Iterator[Section]:
    fit, likelihood = result.baseline, result.baseline.model.likelihood
    if isinstance(likelihood, PoolingStudies):
        return
    if isinstance(likelihood, Grouped) and (count := likelihood.sample_size):
        lead = "Under the baseline, a group is drawn towards the common mean, the more if noisy."
        if count > tables.MOST_ROWS:
            lead += f" These {tables.MOST_ROWS} of {count:,} run evenly from lowest to highest."
        picture = Picture("Each group before and after pooling.", partial(figures.shrinkage, fit))
        yield Section("The groups", [lead, picture, tables.group_rows(fit)])


def _sweeps(result: Sensitivity) -> Iterator[Section]:
    for sweep in result.sweeps:
        how = "Every point is exact."
        if sweep.anchors:
            how = (
                f"Reweighted from {counted(sweep.anchors, 'NUTS fit')} (seed {sweep.seed}). Every "
                f"point has an ESS of {sweep.table['ess'].min():,.0f} or more, and a Pareto k of "
                f"at most {sweep.table['pareto_k'].max():.2f}."
            )
        if sweep_figures.shows_evidence(sweep):
            how += " The higher a prior's evidence, the better it predicted the data."
        picture = Picture(how, partial(sweep_figures.sweep, sweep))
        yield Section(f"How far can the prior on {sweep.on} move?", [sweep.sentence, picture])


def _bounds(result: Sensitivity) -> Iterator[Section]:
    if bounds := result.checks.get("bounds"):
        picture = Picture("The worst and best cases.", partial(sweep_figures.bounds, bounds))
        yield Section("What if part of the prior is simply wrong?", [bounds.sentence, picture])


def _weight(result: Sensitivity) -> Iterator[Section]:
    checks, claim, lead = result.checks, result.claim, []
    if not math.isnan(worth := checks.get("prior_sample_size", math.nan)):
        size = result.baseline.model.likelihood.sample_size
        lead.append(
            f"The baseline is worth a sample of {short(worth)}, beside the real {short(size)}."
        )
    if claim and "prior_probability" in checks:
        chance = prior_chance(checks)
        already = ", which already makes the claim" * (outcome(claim, chance) == Verdict.HOLDS)
        text = chance.text(claim.threshold)
        lead.append(f"Before any data, {claim.subject} under the baseline is {text}{already}.")
    before = f"{claim and claim.subject} before any data"
    headings = {"prior_sample_size": "worth (ELIR)", "prior_probability": before}
    if len((rows := tables.by_prior(result, headings))[0]) > 1:
        undefined = (
            "A measure is undefined where a prior is improper, has a jump or a spike, or shares "
            "the data with other unknowns."
        )
        gaps = any(UNDEFINED in row for row in rows)
        yield Section("How much does the prior assume?", [" ".join(lead), rows, undefined * gaps])


def _conflict(result: Sensitivity) -> Iterator[Section]:
    if (chances := result.priors.filter(like="prior_conflict")).empty:
        return
    accused = chances.index[(chances < _SURPRISING).any(axis=1)]
    lead = (
        f"The data conflict with {listed(accused)}: they would be a surprise there."
        if len(accused)
        else "The data are no surprise under any prior that could be checked."
    )
    lead += " The table gives the chance, under each prior, of data no likelier than these."
    rows = tables.by_prior(result, {"prior_conflict": "tail probability"})
    yield Section("Do the data contradict the prior?", [lead, rows])


def _scaling(result: Sensitivity) -> Iterator[Section]:
    if (table := result.checks.get("power_scale")) is None:
        return
    moved = list(table.index[table["prior"] >= power_scaling.THRESHOLD])
    moved = [*moved[:4], f"{len(moved) - 4} more"] if len(moved) > 5 else moved
    lead = (
        "Holding the baseline prior a little more or less firmly moves "
        f"{listed(moved) or 'nothing'}. This is power-scaling, and "
        f"{power_scaling.THRESHOLD} or more counts as a move."
    )
    if not table["prior"].any():
        lead = "The baseline prior is flat, so power-scaling, which nudges it, is blind here."
    yield Section("Does a nudge to the prior matter?", [lead, tables.power_scaling(table)])


def _predictions(result: Sensitivity) -> Iterator[Section]:
    if not (checks := result.checks.get("predictive_check")):
        return
    odd = [check.label for check in checks if check.unusual]
    tested = [check.label for check in checks if not check.fitted]
    if odd:
        lead = f"The model misfits. Data simulated from it rarely match these: {_few(odd)}."
        if any(ALONG_ROWS in label for label in odd):
            lead += " A pattern along the rows means nothing if they were sorted by the outcome."
    elif tested:
        lead = f"No misfit was found. These were tested: {_few(tested)}."
    else:
        lead = (
            "Nothing could be tested. The model fits these data by construction, so their "
            "likeness to simulated data is no evidence that it is right."
        )
    # The figure has room for a few: first what misfits, then what could have.
    shown = sorted(checks, key=lambda check: (not check.unusual, check.fitted, check.tail))
    caption = "Simulated data under the baseline. The line marks what was seen."
    picture = Picture(caption, partial(figures.predictive, shown[:_MOST_FIGURES]))
    rows = [[check.label, tables.seen(check), check.tail_text, check.reading] for check in checks]
    table = [["summary", "seen", "posterior tail probability", "reading"], *rows]
    allowance = "The readings allow for the number of summaries." * (len(checks) > 1)
    yield Section("Can the model reproduce the data?", [lead, picture, table, allowance])


def _few(labels: list[str]) -> str:
    more = [f"{len(labels) - _MOST_NAMED} more"] * (len(labels) > _MOST_NAMED)
    return listed([*labels[:_MOST_NAMED], *more])


def _broken(result: Sensitivity) -> Iterator[Section]:
    by_prior = result.priors.get(PRIOR_ERRORS, {})
    errors = [f"Under {name}: {text}" for name, text in by_prior.items() if isinstance(text, str)]
    errors += [result.checks[FIT_ERRORS]] if FIT_ERRORS in result.checks else []
    if errors:
        lead = "Some checks could not be computed, so this report is silent on what they test."
        yield Section("Checks that failed to run", [lead, *errors])


def _methods(result: Sensitivity) -> Iterator[Section]:
    sampled = any(fit.diagnostics.draws for fit in result.fits.values())
    blocks: list[Any] = ["Every posterior was computed exactly, without sampling."]
    if sampled:
        rows = tables.sampling(result)
        lead = (
            "Every NUTS run passed its checks: R-hat at most 1.01, and bulk and tail effective "
            "sample sizes (ESS) of 1,000 or more."
        )
        if rows[0][-1] == "gap to exact":
            lead += (
                " Where there is an exact posterior, the numbers above come from it and NUTS "
                "agrees; the gap is in standard errors."
                if result.baseline.exact_tables
                else " Any exact posterior agrees with its draws; the gap is in standard errors."
            )
        blocks = [lead, rows, tables.mixing(result.baseline)]
    yield Section("Can the numbers be trusted?", blocks)
    software = ", ".join(f"{name} {version}" for name, version in result.software.items())
    yield Section("Reproducing this report", [f"Seed {result.seed}.", f"Software: {software}."])
