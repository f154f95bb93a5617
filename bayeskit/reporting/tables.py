"""The report's tables, as rows of text with the header first."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bayeskit.decisions.predictive_checks import Replicated
from bayeskit.formatting import UNDEFINED, rounded
from bayeskit.inference import Fit, summary
from bayeskit.inference.quantities import element_names
from bayeskit.model import Model
from bayeskit.model.parts.two_arms import ARMS, LabelledArms
from bayeskit.model.protocols import Grouped, PoolingStudies, SeparableArray
from bayeskit.robustness.compare.checks import prior_chance
from bayeskit.robustness.compare.result import Sensitivity

type Rows = list[list[str]]

MOST_ROWS = summary.MOST_SHOWN


def short(value: float) -> str:
    """Three significant digits, and all those of a whole part."""
    if math.isnan(value):
        return UNDEFINED
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def data(model: Model) -> Rows:
    """The data, if they are columns and few enough to print."""
    likelihood = model.likelihood
    if isinstance(likelihood, PoolingStudies | SeparableArray):  # they have sections of their own
        return []
    columns = {
        name: [f"{value:.12g}" for value in values]
        for name, values in model.data.items()
        if isinstance(values, np.ndarray) and values.ndim == 1 and 0 < len(values) <= MOST_ROWS
    }
    if isinstance(likelihood, Grouped) and columns:
        columns = {"group": list(map(str, model.variable("theta").axes["group"]))} | columns
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]
    rows = [[name, ", ".join(values)] for name, values in columns.items()]
    order = ", ".join(ARMS) if isinstance(likelihood, LabelledArms) else "values"
    if arms := model.data.get("arms"):
        order = ", ".join(map("{} ({})".format, ARMS, arms))
    return [["data", order], *rows] if rows else []


def priors(result: Sensitivity) -> Rows:
    rows = [["name", "prior", "reason"]]
    for name, own in result.alternatives.items():
        stated = [
            f"The prior on {parameter}: {origin}"
            for parameter, prior in own.priors.items()
            if (origin := getattr(prior, "origin", None))
        ]
        rows.append([name, own.text, " ".join([own.why, *stated]).strip() or "None given."])
    return rows


def weights(fit: Fit, name: str) -> Rows:
    table = fit.component_weights(name)
    ess = math.inf if fit.exact else fit.diagnostics.ess_bulk  # it counts the weights' own error
    rows = [
        [part, f"{before:.3f}", rounded(after, max(math.sqrt(after * (1 - after) / ess), 1e-3))]
        for part, (before, after) in table.clip(0, 1).iterrows()
    ]
    return [[f"component of the prior on {name}", "weight before", "weight after"], *rows]


def ranking(result: Sensitivity) -> Rows:
    rows = [["parameter", "its most telling prior", *(part.subject for part in result.parts)]]
    for parameter, prior in result.ranking["prior"].items():
        value = [own[prior].text(part.threshold) for part, own in result.parts.items()]
        rows.append([parameter, prior, *value])
    return rows


def groups(fit: Fit) -> Any:
    """A DataFrame of a hierarchy's groups: all, or a spread from the lowest to the highest."""
    likelihood: Any = fit.model.likelihood
    table = fit.statistics().loc[element_names(fit.model, "theta")]
    table = table.assign(estimate=likelihood.estimates)
    table.index = [str(name) for name in fit.model.variable("theta").axes["group"]]
    if len(table) <= MOST_ROWS:
        return table
    ranks = np.linspace(0, len(table) - 1, MOST_ROWS).round().astype(int)
    return table.sort_values("median", kind="stable").iloc[ranks]


def group_rows(fit: Fit) -> Rows:
    rows = [[name, *summary.printed(row)] for name, row in groups(fit).iterrows()]
    return [["group", "mean", "sd", "median", "2.5%", "97.5%"], *rows]


def by_prior(result: Sensitivity, headings: dict[str, str]) -> Rows:
    """Those of these columns of `Sensitivity.priors` that apply."""
    table = result.priors
    columns = {
        column: heading + column.removeprefix(check).replace("[", ", ").rstrip("]")
        for check, heading in headings.items()
        for column in table.filter(like=check)
    }

    def text(column: str, row: Any) -> str:
        if column == "prior_probability" and result.claim:
            return prior_chance(row).text(result.claim.threshold)
        return short(row[column])

    rows = [[name, *(text(c, row) for c in columns)] for name, row in table.iterrows()]
    return [["prior", *columns.values()], *rows]


def seen(check: Replicated) -> str:
    whole = float(check.observed).is_integer()
    spread = float(np.ptp(np.quantile(check.posterior, [0.25, 0.75])))
    return rounded(check.observed, 1 if whole else spread / 20)


def power_scaling(table: Any) -> Rows:
    """A distance is known to within about 2 / √ESS of itself, and the ESS is 1,000 or more."""
    rows = [
        [
            name,
            *(rounded(row[key], max(row[key] / 15, 1e-3)) for key in ("prior", "likelihood")),
            f"{row['pareto_k']:.2f}",
            row["diagnosis"],
        ]
        for name, row in table.head(MOST_ROWS).iterrows()
    ]
    return [["quantity", "prior", "likelihood", "Pareto k", "reading"], *rows]


def sampling(result: Sensitivity) -> Rows:
    rows = [
        ["prior", "method", "draws", "R-hat", "ESS", "divergences", "tree depth", "gap to exact"]
    ]
    for name, fit in result.fits.items():
        own = fit.diagnostics
        gap = "" if own.disagreement is None else f"{own.disagreement:.1f}"
        cells = [f"{own.draws:,}", f"{own.r_hat:.3f}", f"{min(own.ess_bulk, own.ess_tail):,.0f}"]
        cells += [f"{own.divergences:,}", str(own.tree_depth), gap]
        rows.append([name, "NUTS", *cells] if own.draws else [name, "exact", *[""] * len(cells)])
    return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]


def mixing(fit: Fit) -> Rows:
    rows = [
        [name, f"{own.r_hat:.3f}", f"{own.ess_bulk:,.0f}", f"{own.ess_tail:,.0f}"]
        for name, own in list(fit.mixing.items())[:MOST_ROWS]
    ]
    return (
        [["quantity, under the baseline", "R-hat", "bulk ESS", "tail ESS"], *rows] if rows else []
    )
