"""What the baseline found, and whether it fits the data."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from bayeskit.compare import Labels, Sensitivity
from bayeskit.decisions import ALONG_ROWS, gravest_first
from bayeskit.fitting import Fit, derived_priors
from bayeskit.formatting import SUMMARY_HEADINGS, Table, few, percent, rounded
from bayeskit.model import element_names
from bayeskit.planning import historical_priors
from bayeskit.reporting.document import Block, Picture, Section
from bayeskit.reporting.figures import densities, diagnostics
from bayeskit.reporting.focus import MOST_QUANTITIES, overflow_note

if TYPE_CHECKING:
    import pandas as pd

_MOST_UPDATED, _MOST_FINDINGS = 3, 2
_UNIDENTIFIED = re.compile(r"(?<=do not identify )(.+?)(?: \(.*?\))?(?=: )")


def estimates(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    fit = result.baseline
    table = fit.statistics(groups=False)
    lead = "Each quantity under the baseline prior. All intervals are equal-tailed, and hold 95%."
    borrowed = historical_priors(fit.model)  # their components mean nothing one by one
    blocks: list[Block] = [
        _summaries(table, labels),
        overflow_note(len(table)),
        *(_weights(fit, name, labels) for name in fit.mixtures if name not in borrowed),
    ]
    unknowns = [e for name in fit.model.unknowns for e in element_names(fit.model, name)]
    shown = [name for name in result.quantities if name in unknowns] or unknowns
    if shown := [*derived_priors(fit.model), *shown]:
        draw = partial(densities.updating, fit.model, shown[:_MOST_UPDATED], fit, labels)
        blocks.append(Picture("How the data turn the baseline prior into the posterior.", draw))
    lead = " ".join([lead, *_point_masses(fit, labels)])
    yield Section("The estimates", lead, blocks, _notes(result, labels))


def _summaries(statistics: pd.DataFrame, labels: Labels) -> Table:
    shown = statistics.head(MOST_QUANTITIES).iterrows()
    rows = [[labels[name].heading, *labels.summary(name, row)] for name, row in shown]
    return Table(["quantity", *SUMMARY_HEADINGS], rows)


def _weights(fit: Fit, name: str, labels: Labels) -> Table:
    table = fit.component_weights(name)
    ess = math.inf if fit.exact else fit.diagnostics.ess_bulk  # it counts the weights' own error
    rows = [
        [part, f"{before:.3f}", rounded(after, max(math.sqrt(after * (1 - after) / ess), 1e-3))]
        for part, (before, after) in table.clip(0, 1).iterrows()
    ]
    component = f"component of the prior on {labels.phrase(name)}"
    return Table([component, "weight before", "weight after"], rows)


def _point_masses(fit: Fit, labels: Labels) -> Iterator[str]:
    """Say how probable each point of a prior is now, which no median or interval shows."""
    for name in fit.model.point_masses:
        for value, chance in fit.best(name).atoms.items():
            exactly = f"{labels.phrase(name)} is exactly {value:g}"
            yield f"The probability that {exactly} is {percent(chance)}."


def _notes(result: Sensitivity, labels: Labels) -> str:
    """Return the fits' notes, with the user's labels in place of the model's names."""

    def relabelled(found: re.Match[str]) -> str:
        phrase = labels.phrase(found[1])
        return found[0] if phrase == found[1] else phrase

    return _UNIDENTIFIED.sub(relabelled, " ".join(result.notes))


def predictions(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    heading = "Can the model reproduce the data?"
    if not (checks := result.checks.get("predictive_check")):
        yield Section(heading, "No data could be simulated to compare, so its fit is unchecked.")
        return
    odd = [check.label for check in checks if check.unusual]
    tested, caution = [check.label for check in checks if not check.fitted], ""
    if odd:
        findings = gravest_first(check.finding for check in checks if check.finding)
        caution = " ".join(findings[:_MOST_FINDINGS])
        lead = " ".join(["The model misfits.", *findings])
        if any(check.finding is None for check in checks):
            caution = "The model misfits, so its estimates may mislead."
        elif not findings:
            lead = "The model misfits in detail, but by too little to bear on its estimates."
        lead += f" Data simulated from it rarely match the {few(odd)}."
        if any(ALONG_ROWS in label for label in odd):
            lead += " A pattern along the rows means nothing if they were sorted by the outcome."
    elif tested:
        lead = f"No misfit was found. These were tested: {few(tested)}."
    else:
        lead = (
            "Nothing could be tested. The model fits these data by construction, so their "
            "likeness to simulated data is no evidence that it is right."
        )
    # The figure has room for a few: first what misfits, then what could have.
    shown = sorted(checks, key=lambda check: (not check.unusual, check.fitted, check.tail))
    caption = "Posterior predictive check: data simulated from the fit. The line is what was seen."
    rows = [[c.label, c.observed_text, c.tail_text, c.reading] for c in checks]
    blocks: list[Block] = [
        Picture(caption, partial(diagnostics.predictive, shown)),
        Table(["summary", "seen", "posterior tail probability", "reading"], rows),
        "The readings allow for the number of summaries." * (len(checks) > 1),
    ]
    yield Section(heading, lead, blocks, caution)
