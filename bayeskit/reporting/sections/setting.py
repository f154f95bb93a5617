"""What was assumed: the model, the data and the priors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from bayeskit.compare import (
    Labels,
    Sensitivity,
    Verdict,
    View,
    centre_and_span,
    outcome,
    prior_chance,
)
from bayeskit.factories import ARMS, LabelledArms
from bayeskit.formatting import UNDEFINED, Table, counted, few, listed, readable, three_digits
from bayeskit.model import Grouped, Model, PoolingStudies, SeparableArray
from bayeskit.numerics import Array
from bayeskit.priors import explain, spell
from bayeskit.reporting.document import Block, Code, Picture, Section
from bayeskit.reporting.figures import diagnostics
from bayeskit.reporting.focus import MOST_ROWS
from bayeskit.robustness import BASELINE, Alternative, Expected, by_summary, expected_rows

_LONGEST_LEAD = 160  # characters
_REPLACING = (
    " A prior on a derived quantity replaces what the baseline says of it, and all else keeps its "
    "prior given that quantity."
)
_SURPRISING = 0.05
_MOST_COMPARED = 3  # summaries of the data that get a row for each prior
_REPLACES = "It replaces what the priors above imply for this quantity."


def model(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    baseline = result.baseline.model
    known = listed(f"{name} = {spell(value)}" for name, value in baseline.known.items())
    glossary = [[key, label.heading] for key, label in labels.given.items()]
    blocks: list[Block] = [
        written_out(baseline),
        known and f"The baseline takes as known: {known}.",
        *(f"{name} stands for {text}." for name, text in baseline.definitions.items()),
        Table(["in the model", "in this report"], glossary),
        _data(baseline),
    ]
    yield Section("The model and the data", baseline.describe(), blocks)


def written_out(model: Model) -> Block:
    """Return the model's equations: the priors, then the data and the derived quantities."""
    priors = (f"{name} ~ {readable(str(prior))}" for name, prior in model.priors.items())
    beliefs = (readable(belief.listing) for belief in model.beliefs)
    lines = _equations(model)
    return Code("\n".join([*priors, *beliefs, *lines])) if lines else ""


def _equations(model: Model) -> Sequence[str]:
    if written := model.likelihood.written:
        lines = written.lines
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


def _data(model: Model) -> Block:
    """Return the data as a table, if they are columns and short enough to print."""
    likelihood = model.likelihood
    if isinstance(likelihood, PoolingStudies | SeparableArray):  # they have sections of their own
        return ""
    if isinstance(likelihood, Grouped):
        return by_group(model, "group")
    if table := two_way_table(model):
        return table
    columns = {name: values for name, values in _columns(model) if 0 < len(values) <= MOST_ROWS}
    rows = [[name, ", ".join(map("{:.12g}".format, values))] for name, values in columns.items()]
    order = ", ".join(ARMS) if isinstance(likelihood, LabelledArms) else "values"
    if arms := model.data.get("arms"):
        order = ", ".join(map("{} ({})".format, ARMS, arms))
    order = order if columns.keys() <= model.data.keys() else "values"
    return Table(["data", order], rows)


def two_way_table(model: Model) -> Table | None:
    """Return a prebuilt model's data, if they are a table with two axes and small enough."""
    for name, (values, axes) in model.likelihood.observed.items():
        if model.is_prebuilt and len(axes) == 2 and max(np.shape(values)) <= MOST_ROWS:
            rows, columns = ([*map(str, labels)] for labels in axes.values())
            cells = ([*map("{:,.12g}".format, line)] for line in np.asarray(values))
            return Table([name, *columns], [[row, *x] for row, x in zip(rows, cells, strict=True)])
    return None


def by_group(model: Model, heading: str, shown: Sequence[int] | None = None) -> Table:
    """Return a hierarchy's data by row: the ``shown`` rows, or else all if they are few."""
    columns = {**dict(_columns(model)), **model.data.get("moderators", {})}
    count = max(map(len, columns.values()), default=0)
    if shown is None:
        shown = range(count if count <= MOST_ROWS else 0)
    names = model.data.get("groups") or range(count)

    def text(value: float | str) -> str:
        if isinstance(value, str):
            return value
        return f"{value:.7g}" if abs(value) < 1e7 else f"{value:.12g}"

    rows = [[str(names[i]), *(text(column[i]) for column in columns.values())] for i in shown]
    return Table([heading, *columns], rows)


def _columns(model: Model) -> Iterator[tuple[str, Array]]:
    """Yield each column of numbers in the data, with a pair of columns split by arm."""
    for name, values in model.data.items():
        if isinstance(values, np.ndarray) and values.ndim == 1:
            yield name, values
        elif isinstance(values, tuple | np.ndarray) and np.iterable(values):
            arms = zip(ARMS, values, strict=False)
            yield from ((f"{name}, {arm}", x) for arm, x in arms if isinstance(x, np.ndarray))


def priors(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    yield stated_priors(result.alternatives, result.views, labels)


def stated_priors(
    alternatives: Mapping[str, Alternative], viewed: Mapping[str, View], labels: Labels
) -> Section:
    baseline = alternatives[BASELINE]
    lead = f"The baseline is {readable(baseline.text)}."
    if not baseline.text or len(lead) > _LONGEST_LEAD:
        lead = f"The baseline has {counted(len(baseline.model.priors), 'prior')}."
    blocks: list[Block] = [baseline.why, _baseline_priors(baseline.model, labels)]
    if others := len(alternatives) - 1:
        lead += f" It is compared with {counted(others, 'alternative')}."
        is_replacing = any(alternative.stated for alternative in alternatives.values())
        blocks += [
            "Each alternative changes only what its row shows." + _REPLACING * is_replacing,
            _alternative_priors(alternatives, viewed, labels),
        ]
    return Section("The priors", lead, blocks)


def _baseline_priors(model: Model, labels: Labels) -> Table:
    rows = [
        [labels[name].name, readable(explain(prior, name)), str(prior.origin or "")]
        for name, prior in model.priors.items()
    ]
    for belief in model.beliefs:
        text = readable(belief.listing.replace(f"{belief.quantity} ~ ", "", 1))
        rows.append([labels[belief.quantity].name, text, _REPLACES * bool(belief.correction)])
    return Table(["quantity", "baseline prior", "reason"], rows).without_blanks()


def _alternative_priors(
    every: Mapping[str, Alternative], viewed: Mapping[str, View], labels: Labels
) -> Table:
    rows = []
    for name, alternative in every.items():
        if name == BASELINE:
            continue
        text, why = readable(_changes(alternative, every[BASELINE].model)), alternative.why
        if view := viewed.get(name):
            text += (
                f". That is {labels.phrase(view.effect.quantity)} {centre_and_span(view, labels)}."
            )
            why = view.reason(labels)
        reason = " ".join([why, *_origins(alternative.priors, labels)]).strip()
        rows.append([labels.prior(name), text, reason])
    return Table(["alternative", "prior", "reason"], rows).without_blanks()


def _changes(alternative: Alternative, baseline_model: Model) -> str:
    """Return an alternative's priors as text, or only its beliefs if it just adds some."""
    added = [belief for belief in alternative.model.beliefs if belief not in baseline_model.beliefs]
    same = alternative.model.priors == baseline_model.priors and all(
        b in alternative.model.beliefs for b in baseline_model.beliefs
    )
    if added and same and not (alternative.other_likelihood or alternative.stated):
        return "; ".join(belief.listing for belief in added)
    return alternative.text


def _origins(priors: Mapping[str, object], labels: Labels) -> list[str]:
    return [
        f"The prior on {labels.phrase(parameter)}: {origin}"
        for parameter, prior in priors.items()
        if (origin := getattr(prior, "origin", None))
    ]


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
    if 0 < len(result.expectations) < len(result.alternatives) - 1:
        caption += " It shows only the most telling priors that can be simulated from."
    found = dict(islice(found.items(), _MOST_COMPARED))
    blocks: list[Block] = [
        Picture(caption, partial(diagnostics.expectations, found, labels)),
        expected_rows(by_summary({BASELINE: stated}) | found, labels),
    ]
    yield Section("What does the prior expect of the data?", lead, blocks if found else [])


def weight(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    checks, claim, lead, caution = result.checks, result.claim, [], ""
    if not math.isnan(worth := checks.get("prior_sample_size", math.nan)):
        size = result.baseline.model.likelihood.sample_size
        lead.append(
            f"The baseline is worth a sample of {three_digits(worth)}, "
            f"beside the real {three_digits(size)}."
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
    if len((table := _by_prior(result, headings, labels)).header) > 1:
        undefined = (
            "A measure is undefined where a prior is improper, has a jump or a spike, is on a "
            "derived quantity, or shares the data with other unknowns."
        )
        blocks: list[Block] = [table, undefined * any(UNDEFINED in row for row in table.rows)]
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
        _by_prior(result, {"prior_conflict": "tail probability"}, labels),
    ]
    yield Section(
        "Do the data contradict the prior?", lead, blocks, caution * (BASELINE in conflicting)
    )


def _by_prior(result: Sensitivity, headings: dict[str, str], labels: Labels) -> Table:
    """Return the columns of `Sensitivity.priors` that ``headings`` names, where they exist."""
    table = result.priors
    columns = {
        column: f"{heading}, {labels[arm].name}"
        if (arm := column[len(check) + 1 : -1])
        else heading
        for check, heading in headings.items()
        for column in table.filter(like=check)  # a check of one arm is named check[arm]
    }

    def text(column: str, row: Any) -> str:
        if column == "prior_probability" and result.claim:
            return prior_chance(row).text(result.claim.threshold)
        return three_digits(row[column])

    rows = [
        [labels.prior(name), *(text(c, row) for c in columns)] for name, row in table.iterrows()
    ]
    if len(rows) > 2 and all(row[1:] == rows[0][1:] for row in rows):
        rows = [[f"each of the {len(rows)}", *rows[0][1:]]]
    return Table(["prior", *columns.values()], rows)
