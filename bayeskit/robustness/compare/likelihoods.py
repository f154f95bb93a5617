"""A whole model as an alternative, and how well each likelihood predicts data left out."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.errors import InputError
from bayeskit.inference import Fit
from bayeskit.model import Model
from bayeskit.model.expanded import unexpanded
from bayeskit.model.protocols import Prebuilt
from bayeskit.numerics import Array
from bayeskit.robustness.reweight.pareto import MAX_PARETO_K

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["elpd", "se", "p", "elpd_diff", "dse", "pareto_k"]


def require_same_data(baseline: Model, other: Model) -> None:
    """The observations must agree, whatever they are called. Predictors may differ."""
    ours, theirs = (
        [np.ravel(own.values) for own in model.likelihood.observed.values()]
        for model in (baseline, other)
    )
    same = np.array_equal(np.concatenate([[], *ours]), np.concatenate([[], *theirs]))
    if all(isinstance(unexpanded(own.likelihood), Prebuilt) for own in (baseline, other)):
        first, second = baseline.likelihood.data, other.likelihood.data  # such as the trials
        same = same and all(np.array_equal(first[n], second[n]) for n in first.keys() & second)
    if not same:
        raise InputError(
            "This model has other data than the baseline, so the two cannot be compared. Give it "
            f"the same observations, in the same order and units. {other.likelihood.describe()}"
        )


def leave_one_out(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """``elpd_diff`` and its standard error ``dse`` are from the first fit."""
    import pandas as pd

    rows, reference = [], None
    for fit in fits.values():
        scores, *row, k = _scores(fit)
        reference = scores if reference is None else reference
        gaps = scores - reference if scores.shape == reference.shape else np.array([np.nan])
        rows.append([*row, gaps.sum(), gaps.std() * len(gaps) ** 0.5, k])
    return pd.DataFrame(rows, pd.Index(list(fits), name="prior"), COLUMNS)


def _scores(fit: Fit) -> tuple[Array, float, float, float, float]:
    import xarray as xr
    from arviz_stats import loo

    terms = fit.trace["log_likelihood"].data_vars.values()
    values = np.concatenate([np.reshape(own.values, (*fit.shape, -1)) for own in terms], -1)
    if values.shape[-1] < 2:  # with its one observation left out, only the prior remains
        return np.array([np.nan]), np.nan, np.nan, np.nan, np.nan
    pointwise = xr.Dataset({"all": (("chain", "draw", "observation"), values)})
    tree = xr.DataTree.from_dict({"log_likelihood": pointwise})
    efficiency = min(fit.diagnostics.ess_bulk / values[..., 0].size, 1)
    with warnings.catch_warnings(action="ignore"):  # the table has the largest Pareto k
        found = loo(tree, pointwise=True, reff=efficiency)
    return found.elpd_i.values, found.elpd, found.se, found.p, float(found.pareto_k.max())


def printed(table: pd.DataFrame | None) -> list[list[str]]:
    """The first row is the header."""
    if table is None:
        return []
    rows = [["model", "leave-one-out score", "difference", "its error", "reliable"]]
    for name, row in table.dropna(subset="elpd").iterrows():
        gaps = [f"{row['elpd_diff']:+z.1f}", f"{row['dse']:.1f}"] if row["dse"] > 0 else ["", ""]
        reliable = "yes" if row["pareto_k"] <= MAX_PARETO_K else "no"
        rows.append([str(name), f"{row['elpd']:.1f}", *gaps, reliable])
    return rows if rows[1:] else []
