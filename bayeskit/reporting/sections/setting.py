"""What was assumed: the model, the data and the priors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from bayeskit.compare.checks import prior_chance
from bayeskit.compare.result import Sensitivity
from bayeskit.compare.verdict import Verdict, outcome
from bayeskit.compare.views import View
from bayeskit.formatting import UNDEFINED, counted, few, listed, readable
from bayeskit.model import Model
from bayeskit.model.expanded import unexpanded
from bayeskit.model.protocols import HasEquations, WrittenOut
from bayeskit.priors.base import spell
from bayeskit.reporting import check_figures, tables
from bayeskit.reporting.blocks import Block, Code, Picture, Section
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.normal_priors import views
from bayeskit.reporting.tables import short
from bayeskit.robustness.alternatives import BASELINE, Alternative
from bayeskit.robustness.prior_predictive import Expected, by_summary, expected_rows

_LONGEST_LEAD = 160  # characters
_REPLACING = (
    " A prior on a derived quantity replaces what the baseline says of it, and all else keeps its "
    "prior given that quantity."
)
_SURPRISING = 0.05
_MOST_COMPARED = 3  # summaries of the data that get a row for each prior


def model(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    baseline = result.baseline.model
    known = listed(f"{name} = {spell(value)}" for name, value in baseline.known.items())
    glossary = [[key, label.heading] for key, label in labels.given.items()]
    blocks: list[Block] = [
        written_out(baseline),
        known and f"The baseline takes as known: {known}.",
        *(f"{name} stands for {text}." for name, text in baseline.definitions.items()),
        glossary and [["in the model", "in this report"], *glossary],
        tables.data(baseline),
    ]
    yield Section("The model and the data", baseline.describe(), blocks)


def written_out(model: Model) -> Block:
    """Return the model's equations: the priors, then the data and the derived quantities."""
    priors = (f"{name} ~ {readable(str(prior))}" for name, prior in model.priors.items())
    beliefs = (readable(belief.listing) for belief in model.beliefs)
    lines = _equations(model)
    return Code("\n".join([*priors, *beliefs, *lines])) if lines else ""


def _equations(model: Model) -> Sequence[str]:
    if isinstance(likelihood := unexpanded(model.likelihood), HasEquations):
        return likelihood.equations
    if isinstance(likelihood, WrittenOut):
        lines = likelihood.written.lines
    else:
        from bayeskit.graph import equations

        plain = replace(model, beliefs=()).without_point_masses()
        lines = equations.written_out(plain.to_pymc()).lines
    stated = {*model.known, *model.priors, *model.unknowns}
    stated |= {model.variable(name).element_of for name in model.slots}
    roles = model.structure.potentials
    return [
        f"{line}, as part of the {roles[name]}" if roles.get(name) else line
        for name, line in lines.items()
        if name not in stated
    ]


def priors(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    yield stated_priors(result.alternatives, views(result), labels)


def stated_priors(
    alternatives: Mapping[str, Alternative], viewed: Mapping[str, View], labels: Labels
) -> Section:
    baseline = alternatives[BASELINE]
    lead = f"The baseline is {readable(baseline.text)}."
    if not baseline.text or len(lead) > _LONGEST_LEAD:
        lead = f"The baseline has {counted(len(baseline.model.priors), 'prior')}."
    blocks: list[Block] = [baseline.why, tables.baseline_priors(baseline.model, labels)]
    if others := len(alternatives) - 1:
        lead += f" It is compared with {counted(others, 'alternative')}."
        is_replacing = any(alternative.stated for alternative in alternatives.values())
        blocks += [
            "Each alternative changes only what its row shows." + _REPLACING * is_replacing,
            tables.alternative_priors(alternatives, viewed, labels),
        ]
    return Section("The priors", lead, blocks)


def prior_predictions(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    checks = [c for c in result.checks.get("predictive_check", ()) if c.prior is not None]
    stated = {check.label: Expected(check.observed, check.prior) for check in checks}
    stated = dict(sorted(stated.items(), key=lambda item: item[1].tail >= _SURPRISING / 2))
    found = by_summary({BASELINE: stated, **result.expectations})
    why = "cannot be simulated from" if result.baseline.model.proper else "is improper"
    lead = f"The baseline prior {why}, so it has no prior predictive check."
    if stated:
        summary, expected = next(iter(stated.items()))  # a surprise, if there is one
        seen, _, low, high = expected.texts
        lead = f"For “{summary}”, the baseline expects {low} to {high}, and the data have {seen}."
    caption = "Prior predictive check: data simulated from the prior. The line is what was seen."
    blocks: list[Block] = []
    if result.expectations:
        found = dict(islice(found.items(), _MOST_COMPARED))
        if len(result.expectations) < len(result.alternatives) - 1:
            caption += " It shows only the most telling priors that can be simulated from."
        blocks = [Picture(caption, partial(check_figures.expectations, found, labels))]
    elif checks:
        draw = partial(check_figures.predictive, checks, before=True)
        blocks = [Picture(caption, draw)]
    table = expected_rows(by_summary({BASELINE: stated}) | found, labels)
    yield Section("What does the prior expect of the data?", lead, blocks and [*blocks, table])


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
            "A measure is undefined where a prior is improper, has a jump or a spike, is on a "
            "derived quantity, or shares the data with other unknowns."
        )
        blocks: list[Block] = [rows, undefined * any(UNDEFINED in row for row in rows)]
        said = " ".join(lead) or "A prior's worth is the size of a sample that would say as much."
        yield Section("How much does the prior assume?", said, blocks, caution)


def conflict(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if (chances := result.priors.filter(like="prior_conflict")).empty:
        return
    if result.findings.automatic:  # no one holds the others, so their conflict is no finding
        if result.baseline.model.point_masses:  # The check needs the prior's density.
            return
        chances = chances.loc[[BASELINE]]
    conflicting = list(chances.index[(chances < _SURPRISING).any(axis=1)])
    checked = "any prior that could be checked" if len(chances) > 1 else "the baseline"
    lead = f"The data are no surprise under {checked}."
    if conflicting:
        named = few(map(labels.prior, conflicting))
        lead = f"The data conflict with {named}: they would be a surprise there."
    elif chances.isna().all(axis=None):
        lead = "The baseline could not be checked."
    caution = "The data conflict with the baseline prior: under it, they would be a surprise."
    blocks: list[Block] = [
        "The table gives the chance, under each prior, of data no likelier than these.",
        tables.by_prior(result, {"prior_conflict": "tail probability"}, labels),
    ]
    yield Section(
        "Do the data contradict the prior?", lead, blocks, caution * (BASELINE in conflicting)
    )
