"""A report's tables, each as rows of text with the header first."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.compare.checks import prior_chance
from bayeskit.compare.printing import printed_movement, shift_and_width
from bayeskit.compare.result import Sensitivity
from bayeskit.compare.views import View
from bayeskit.decisions.predictive_checks import Replicated
from bayeskit.factories.parts.two_arms import ARMS, LabelledArms
from bayeskit.fitting import Fit, summary
from bayeskit.formatting import (
    SUMMARY_COLUMNS,
    SUMMARY_HEADINGS,
    UNDEFINED,
    TextRows,
    readable,
    rounded,
)
from bayeskit.model import Model
from bayeskit.model.lookup import element_names
from bayeskit.model.protocols import Grouped, PoolingStudies, SeparableArray
from bayeskit.numerics import Array, Indices
from bayeskit.priors.base import explain
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.normal_priors import centre_and_span
from bayeskit.robustness.alternatives import BASELINE, Alternative
from bayeskit.robustness.words import Label

if TYPE_CHECKING:
    import pandas as pd


MOST_ROWS = summary.MOST_SHOWN
_SAMPLING = (
    *("prior", "method", "draws", "R-hat", "ESS"),
    *("divergences", "tree depth", "Pareto k", "gap to exact"),
)
MOST_QUANTITIES = 60
_QUOTED_PRIOR = re.compile("(?<=“).*(?=”)")
_REPLACES = "It replaces what the priors above imply for this quantity."


def short(value: float) -> str:
    """Return a number to three significant digits, or with every digit of its whole part."""
    if math.isnan(value):
        return UNDEFINED
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def is_shown(data: object) -> bool:
    """Return whether a report may print these data: a value, or a short column or one per arm."""
    if not (isinstance(data, list | tuple | np.ndarray) and np.iterable(data)):
        return not isinstance(data, Mapping)
    flat = all(map(np.isscalar, data[:MOST_ROWS]))
    return len(data) <= (MOST_ROWS if flat else len(ARMS)) and all(map(is_shown, data))


def data(model: Model) -> TextRows:
    """Return the data as a table, if they are columns and short enough to print."""
    likelihood = model.likelihood
    if isinstance(likelihood, PoolingStudies | SeparableArray):  # they have sections of their own
        return []
    columns = {
        name: [f"{value:.12g}" for value in values]
        for name, values in _columns(model)
        if isinstance(values, np.ndarray) and values.ndim == 1 and 0 < len(values) <= MOST_ROWS
    }
    if isinstance(likelihood, Grouped) and columns:
        columns = {"group": list(map(str, model.variable("theta").axes["group"]))} | columns
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]
    rows = [[name, ", ".join(values)] for name, values in columns.items()]
    order = ", ".join(ARMS) if isinstance(likelihood, LabelledArms) else "values"
    if arms := model.data.get("arms"):
        order = ", ".join(map("{} ({})".format, ARMS, arms))
    order = order if columns.keys() <= model.data.keys() else "values"
    return [["data", order], *rows] if rows else []


def _columns(model: Model) -> Iterator[tuple[str, object]]:
    for name, values in model.data.items():
        if isinstance(values, tuple) and len(values) == len(ARMS):
            yield from zip([f"{name}, {arm}" for arm in ARMS], values, strict=True)
        else:
            yield name, values


def weights(fit: Fit, name: str, labels: Labels) -> TextRows:
    table = fit.component_weights(name)
    ess = math.inf if fit.exact else fit.diagnostics.ess_bulk  # it counts the weights' own error
    rows = [
        [part, f"{before:.3f}", rounded(after, max(math.sqrt(after * (1 - after) / ess), 1e-3))]
        for part, (before, after) in table.clip(0, 1).iterrows()
    ]
    return [
        [f"component of the prior on {labels.phrase(name)}", "weight before", "weight after"],
        *rows,
    ]


def groups(fit: Fit) -> pd.DataFrame:
    """Return the statistics of those of a hierarchy's groups that a report shows."""
    likelihood: Any = fit.model.likelihood
    table = fit.statistics().loc[element_names(fit.model, "theta")]
    table = table.assign(estimate=likelihood.estimates)
    table.index = [str(name) for name in fit.model.variable("theta").axes["group"]]
    return table.iloc[spread_over(table["median"].to_numpy(), MOST_ROWS)]


def spread_over(values: Array, most: int) -> Indices:
    """Return the indices of all values, or of ``most`` evenly spread from lowest to highest."""
    if len(values) <= most:
        return np.arange(len(values))
    ranks = np.linspace(0, len(values) - 1, most).round().astype(int)
    return np.argsort(values, kind="stable")[ranks]


def by_prior(result: Sensitivity, headings: dict[str, str], labels: Labels) -> TextRows:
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
        return short(row[column])

    rows = [
        [labels.prior(name), *(text(c, row) for c in columns)] for name, row in table.iterrows()
    ]
    if len(rows) > 2 and all(row[1:] == rows[0][1:] for row in rows):
        rows = [[f"each of the {len(rows)}", *rows[0][1:]]]
    return [["prior", *columns.values()], *rows]


def seen(check: Replicated) -> str:
    whole = float(check.observed).is_integer()
    spread = float(np.ptp(np.quantile(check.posterior, [0.25, 0.75])))
    return rounded(check.observed, 1 if whole else spread / 20)


def sampling(result: Sensitivity, labels: Labels) -> TextRows:
    """Return each fit's sampler diagnostics, without the columns that are empty."""
    rows = [{"prior": labels.prior(name)} | _checks(fit) for name, fit in result.fits.items()]
    header = [column for column in _SAMPLING if any(column in row for row in rows)]
    return [header, *([row.get(column, "") for column in header] for row in rows)]


def _checks(fit: Fit) -> dict[str, str]:
    diagnostics = fit.diagnostics
    if not diagnostics.draws:
        return {"method": "exact"}
    cells = {
        "draws": f"{diagnostics.draws:,}",
        "R-hat": f"{diagnostics.r_hat:.3f}",
        "ESS": f"{min(diagnostics.ess_bulk, diagnostics.ess_tail):,.0f}",
    }
    if diagnostics.disagreement is not None:
        cells["gap to exact"] = f"{diagnostics.disagreement:.1f}"
    if diagnostics.pareto_k is not None:
        return cells | {"method": "reweighted", "Pareto k": f"{diagnostics.pareto_k:z.2f}"}
    return cells | {
        "method": "NUTS",
        "divergences": f"{diagnostics.divergences:,}",
        "tree depth": str(diagnostics.tree_depth),
    }


def overflow_note(count: int) -> str:
    rest = count - MOST_QUANTITIES
    return f"{rest:,} more quantities are in the JSON report." if rest > 0 else ""


def statistics(heading: str, rows: Iterable[tuple[str, Label, Any]]) -> TextRows:
    """Return a table of summaries, from each row's name, label and statistics."""
    body = [[name, *label.cells(row, SUMMARY_COLUMNS)] for name, label, row in rows]
    return [[heading, *SUMMARY_HEADINGS], *body] if body else []


def estimates(table: pd.DataFrame, labels: Labels) -> TextRows:
    rows = table.head(MOST_QUANTITIES).iterrows()
    return statistics("quantity", ((labels[name].heading, labels[name], row) for name, row in rows))


def under_each_prior(result: Sensitivity, quantity: str, labels: Labels) -> TextRows:
    label = labels[quantity]
    rows = [[f"{label.heading} under", *SUMMARY_HEADINGS, "shift", "width"]]
    for _, row in result.rows_of(quantity).iterrows():
        rows.append(
            [labels.prior(row["prior"]), *label.cells(row, SUMMARY_COLUMNS), *shift_and_width(row)]
        )
    return rows


def largest_moves(result: Sensitivity, labels: Labels) -> TextRows:
    rows = [["quantity", "prior", "median", "2.5%", "97.5%", "shift", "width"]]
    most = result.movements.drop_duplicates("parameter").head(MOST_QUANTITIES)
    for quantity, prior in zip(most["parameter"], most["prior"], strict=True):
        label, row = labels[quantity], result.rows_of(quantity).set_index("prior").loc[prior]
        cells = [*label.cells(row, SUMMARY_COLUMNS[2:]), *printed_movement(row)]
        rows.append([label.heading, labels.prior(prior), *cells])
    return rows


def ranking(result: Sensitivity, priors: pd.Series, labels: Labels) -> TextRows:
    rows = [["quantity", "its most telling prior", *(part.subject for part in result.parts)]]
    for parameter, prior in priors.items():
        value = [by_prior[prior].text(part.threshold) for part, by_prior in result.parts.items()]
        rows.append([labels[parameter].name, labels.prior(prior), *value])
    return rows


def power_scaling(table: pd.DataFrame, labels: Labels) -> TextRows:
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
    return [["quantity", "prior", "likelihood", "Pareto k", "reading"], *rows]


def mixing(fit: Fit, slowest: Sequence[str], labels: Labels) -> TextRows:
    kept = set(slowest[:MOST_QUANTITIES])
    rows = [
        [
            labels[name].name,
            f"{chains.r_hat:.3f}",
            f"{chains.ess_bulk:,.0f}",
            f"{chains.ess_tail:,.0f}",
        ]
        for name, chains in fit.mixing.items()
        if name in kept
    ]
    return [["quantity, under the baseline", "R-hat", "bulk ESS", "tail ESS"], *rows]


def baseline_priors(model: Model, labels: Labels) -> TextRows:
    rows = [
        [labels[name].name, readable(explain(prior, name)), str(prior.origin or "")]
        for name, prior in model.priors.items()
    ]
    for belief in model.beliefs:
        text = readable(belief.listing.replace(f"{belief.quantity} ~ ", "", 1))
        rows.append([labels[belief.quantity].name, text, _REPLACES * bool(belief.correction)])
    return _with_reasons(["quantity", "baseline prior"], rows)


def alternative_priors(
    every: Mapping[str, Alternative], views: Mapping[str, View], labels: Labels
) -> TextRows:
    rows = []
    for name, alternative in every.items():
        if name == BASELINE:
            continue
        text, why = readable(_changes(alternative, every[BASELINE].model)), alternative.why
        if view := views.get(name):
            text += (
                f". That is {labels.phrase(view.effect.quantity)} {centre_and_span(view, labels)}."
            )
            why = view.reason(labels)
        reason = " ".join([why, *_origins(alternative.priors, labels)]).strip()
        rows.append([labels.prior(name), text, reason])
    return _with_reasons(["alternative", "prior"], rows)


def _with_reasons(header: list[str], rows: TextRows) -> TextRows:
    """Return the table with its last column headed "reason", or without it if it is empty."""
    if not any(row[-1] for row in rows):
        return [header, *(row[:-1] for row in rows)] if rows else []
    return [[*header, "reason"], *rows]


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
