"""How far a change of prior moves the centre and the width of each quantity.

Without a claim, the verdict rests on this.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayeskit import progress
from bayeskit.claims import CLOSE
from bayeskit.fitting import Fit, summary
from bayeskit.model import Model, element_names, variable_names
from bayeskit.numerics import Array, quietly
from bayeskit.robustness import BASELINE

if TYPE_CHECKING:
    import pandas as pd

MAX_SHIFT = 0.25
MAX_WIDTH_RATIO = 1.25  # and its reciprocal, 0.8

# For a normal, the standard errors of the median (in spreads) and of the log spread, times √ESS.
SHIFT_ERROR, WIDTH_ERROR = 1.25, 0.96
_ATOM_NOISE = 4  # about how much noisier the sd is when most draws lie on one value


def shared_quantities(model: Model) -> list[str]:
    """Return the names of all the model's quantities, except those of single groups."""
    variables = (name for name in variable_names(model) if not model.variable(name).group_level)
    return [element for name in variables for element in element_names(model, name)]


def statistics(fits: Mapping[str, Fit], exactly: bool, groups: bool) -> pd.DataFrame:
    """Return each quantity's statistics and its movement from the baseline, under each prior."""
    with progress.job("Summarising"):
        tables = {}
        for name, fit in progress.steps(fits.items(), len(fits)):
            moved = movement(fits[BASELINE], fit, exactly, groups)
            tables[name] = fit.statistics(groups=groups).join(moved).assign(method=fit.method)
    return _stacked(tables)


def statistics_of_expression(fits: Mapping[str, Fit], expression: str) -> pd.DataFrame:
    """Return the same for an expression that is none of the model's quantities."""
    import pandas as pd

    rows, centres = {}, {}
    for name, fit in fits.items():
        row = summary.of_one(fit.best(expression), 0.95)
        rows[name] = pd.DataFrame(row, [expression], summary.COLUMNS)
        centres[name] = _centres_and_spreads(fit, rows[name])
    return _stacked({n: rows[n].join(_between(centres[BASELINE], centres[n])) for n in fits})


def _stacked(by_prior: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    import pandas as pd

    return pd.concat(by_prior, names=["prior", "parameter"]).reset_index()


def without_printing_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Return rows of `statistics` without the columns that only decide the printed digits."""
    return rows.drop(columns=[*summary.FOR_PRINTING, "noise"], errors="ignore")


def most_moved(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the alternatives' rows of `statistics`, each with its severity, the largest first."""
    rows = without_printing_columns(rows)
    rows = rows[(rows["prior"] != BASELINE) & rows["shift"].notna()]
    rows = rows.assign(severity=severity(rows))
    return rows.sort_values("severity", ascending=False, kind="stable")


def movement(baseline: Fit, fit: Fit, exactly: bool = False, groups: bool = False) -> pd.DataFrame:
    """Return each quantity's ``shift`` and ``width_ratio``, with their ``noise``, 1/√ESS.

    ``exactly`` is for a saved result whose tables are from draws, but whose verdict was not.
    """
    before, after = (
        _centres_and_spreads(each, each.statistics(groups=groups), exactly)
        for each in (baseline, fit)
    )
    return _between(before.reindex(after.index), after)


def _centres_and_spreads(fit: Fit, table: pd.DataFrame, exactly: bool = False) -> pd.DataFrame:
    ess = min(fit.diagnostics.ess_bulk, math.prod(fit.shape))
    table = table.assign(ess=np.where(table["mcse"] == 0, math.inf, ess))
    for name in shared_quantities(fit.model) if exactly else ():
        if exact := fit.exact_posterior(name):
            table.loc[name, ["median", "spread", "ess"]] = exact.median(), exact.spread(), math.inf
    return table


def _between(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    unit = before["spread"].where(before["spread"] > 0)
    moved = after[[]].assign(
        shift=(after["median"] - before["median"]) / unit,
        width_ratio=after["spread"] / unit,
        noise=(1 / after["ess"] + 1 / before["ess"]) ** 0.5,
    )
    on_one_value = (before["spread"] == 0) | (after["spread"] == 0)
    if on_one_value.any():
        moved[on_one_value] = _by_mean_and_sd(before, after, moved)[on_one_value]
    return moved


def _by_mean_and_sd(before: pd.DataFrame, after: pd.DataFrame, moved: pd.DataFrame) -> pd.DataFrame:
    """Return the movement in the mean and sd, for when one value fills the central 68%."""
    old, new = (
        table.assign(
            mean=table["mean"].fillna((table["upper"] + table["lower"]) / 2),
            sd=table["sd"].fillna((table["upper"] - table["lower"]) / 4),
        )
        for table in (before, after)
    )
    # A quantity that leaves its atom in under 2.5% of the draws has too noisy an sd to compare.
    wide = (old["upper"] > old["lower"]) | (new["upper"] > new["lower"])
    return moved.assign(
        shift=(new["mean"] - old["mean"]) / np.maximum(old["sd"], new["sd"]),
        width_ratio=(new["sd"] / old["sd"].where(old["sd"] > 0)).where(wide, 1.0),
        noise=moved["noise"] * np.where(wide, _ATOM_NOISE, 1),
    )


@quietly
def severity(table: pd.DataFrame, doubt: float = 0.0) -> Array:
    """Return each row's movement as a multiple of the limit, so that above 1 is sensitive.

    A ``doubt`` of 1 or -1 gives the upper or lower end of its Monte Carlo error.
    """
    noise = CLOSE * doubt * table["noise"].to_numpy() if doubt else 0.0
    shift = np.abs(table["shift"].to_numpy()) + SHIFT_ERROR * noise
    width = np.abs(np.log(table["width_ratio"].to_numpy())) + WIDTH_ERROR * noise
    return np.nan_to_num(np.fmax(shift / MAX_SHIFT, width / math.log(MAX_WIDTH_RATIO)))
