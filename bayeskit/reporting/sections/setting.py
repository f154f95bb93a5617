"""What was assumed: the model, the data and the priors."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from bayeskit.formatting import UNDEFINED, counted, few, listed, readable
from bayeskit.inference import Fit
from bayeskit.model.written import WrittenOut
from bayeskit.priors.base import spell
from bayeskit.reporting import check_figures, prior_tables, tables
from bayeskit.reporting.blocks import Block, Code, Picture, Section
from bayeskit.reporting.focus import compares
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.tables import short
from bayeskit.robustness.compare.alternatives import BASELINE
from bayeskit.robustness.compare.checks import prior_chance
from bayeskit.robustness.compare.result import Sensitivity
from bayeskit.robustness.compare.verdict import Verdict, outcome

_OPAQUE = re.compile(r"\b(f|shape|CustomDist\w*)\(")
_LONGEST_LEAD = 160  # characters
_SURPRISING = 0.05
MOST_PANELS = 4


def model(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    own = result.baseline.model
    known = listed(f"{name} = {spell(value)}" for name, value in own.known.items())
    glossary = [[key, label.heading] for key, label in labels.given.items()]
    blocks: list[Block] = [
        Code("\n".join(lines)) if (lines := list(_equations(result.baseline))) else "",
        known and f"The baseline takes as known: {known}.",
        *(f"{name} stands for {text}." for name, text in own.definitions.items()),
        glossary and [["in the model", "in this report"], *glossary],
        tables.data(own),
    ]
    yield Section("The model and the data", own.likelihood.describe(), blocks)


def _equations(fit: Fit) -> Iterator[str]:
    own = fit.model
    stated = [*own.known, *own.priors, *own.unknowns]
    stated += [own.variable(name).element_of for name in own.slots]
    if not (lines := {name: line for name, line in _lines(fit).items() if name not in stated}):
        return
    yield from (f"{name} ~ {readable(str(prior))}" for name, prior in own.priors.items())
    yield from (f"belief: {readable(str(belief))}" for belief in own.beliefs)
    for name, line in lines.items():
        role = own.structure.potentials.get(name)
        yield f"{line}, as part of the {role}" if role else line


def _lines(fit: Fit) -> Mapping[str, str]:
    """A prebuilt model is left to its description where its graph would say less."""
    if isinstance(fit.model.likelihood, WrittenOut):
        return fit.model.likelihood.written.lines
    if fit.method == "exact":  # which loads no PyMC
        return {}
    from bayeskit.model.graph.equations import written_out

    lines = written_out(replace(fit.model, beliefs=()).to_pymc()).lines
    return {} if any(map(_OPAQUE.search, lines.values())) else lines


def priors(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    baseline = result.alternatives[BASELINE]
    lead = f"The baseline is {readable(baseline.text)}."
    if not baseline.text or len(lead) > _LONGEST_LEAD:
        lead = f"The baseline has {counted(len(baseline.model.priors), 'prior')}."
    blocks: list[Block] = [baseline.why, prior_tables.baseline(baseline.model, labels)]
    if compares(result):
        lead += f" It is compared with {counted(len(result.alternatives) - 1, 'alternative')}."
        blocks += [
            "Each alternative changes only what its row shows.",
            prior_tables.alternatives(result, labels),
        ]
    yield Section("The priors", lead, blocks)


def prior_predictions(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    heading = "What does the prior expect of the data?"
    checks = [own for own in result.checks.get("predictive_check", ()) if own.prior is not None]
    if not checks:
        why = "cannot be simulated from" if result.baseline.model.proper else "is improper"
        yield Section(heading, f"The baseline prior {why}, so there is no prior predictive check.")
        return
    header, *rows = prior_tables.expected(checks)
    label, seen, _, low, high = rows[0]
    lead = f"Before the data, it expects {low} to {high} for {label}. The data have {seen}."
    caption = "Prior predictive check: data simulated from the prior. The line is what was seen."
    picture = Picture(caption, partial(check_figures.predictive, checks[:MOST_PANELS], before=True))
    yield Section(heading, lead, [picture, [header, *rows]])


def weight(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    checks, claim, lead, caution = result.checks, result.claim, [], ""
    if not math.isnan(worth := checks.get("prior_sample_size", math.nan)):
        size = result.baseline.model.likelihood.sample_size
        lead.append(
            f"The baseline is worth a sample of {short(worth)}, beside the real {short(size)}."
        )
    if claim and "prior_probability" in checks:
        chance = prior_chance(checks)
        before = f"{labels.subject(claim)} is {labels.value(claim, chance)}"
        lead.append(f"Under the baseline and before any data, {before}.")
        if outcome(claim, chance) == Verdict.HOLDS:
            caution = f"The baseline prior already makes the claim without any data: {before}."
            lead.append("That already makes the claim.")
    headings = {
        "prior_sample_size": "worth (ELIR)",
        "prior_probability": f"{claim and claim.subject} before any data",
    }
    if len((rows := tables.by_prior(result, headings, labels))[0]) > 1:
        undefined = (
            "A measure is undefined where a prior is improper, has a jump or a spike, or shares "
            "the data with other unknowns."
        )
        blocks: list[Block] = [rows, undefined * any(UNDEFINED in row for row in rows)]
        said = " ".join(lead) or "A prior's worth is the size of a sample that would say as much."
        yield Section("How much does the prior assume?", said, blocks, caution)


def conflict(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if (chances := result.priors.filter(like="prior_conflict")).empty:
        return
    if result.findings.automatic:  # no one holds the others, so their conflict is no finding
        chances = chances.loc[[BASELINE]]
    accused = list(chances.index[(chances < _SURPRISING).any(axis=1)])
    checked = "any prior that could be checked" if len(chances) > 1 else "the baseline"
    lead = f"The data are no surprise under {checked}."
    if accused:
        lead = f"The data conflict with {few(list(map(labels.prior, accused)))}: they would be a surprise there."
    elif chances.isna().all(axis=None):
        lead = "The baseline could not be checked."
    caution = "The data conflict with the baseline prior: under it, they would be a surprise."
    blocks: list[Block] = [
        "The table gives the chance, under each prior, of data no likelier than these.",
        tables.by_prior(result, {"prior_conflict": "tail probability"}, labels),
    ]
    yield Section(
        "Do the data contradict the prior?", lead, blocks, caution * (BASELINE in accused)
    )
