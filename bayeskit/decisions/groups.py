"""What a fit says of each group of a hierarchy, study of a meta-analysis or arm of a test."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc, ndtri

from bayeskit.claims import Claim, Event
from bayeskit.fitting import Fit
from bayeskit.model import Grouped, Model, PoolingStudies, element_names
from bayeskit.numerics import Array

if TYPE_CHECKING:
    import pandas as pd

_LEVELS = np.array([0.5, 0.025, 0.975])
_UNEVEN_LEVEL = 0.001  # so that one evenly split test in a thousand raises a false alarm


def group_statistics(fit: Fit) -> pd.DataFrame:
    """Return each group's posterior statistics, and its ``estimate`` from its data alone."""
    groups = fit.model.likelihood
    assert isinstance(groups, Grouped)
    table = fit.statistics().loc[element_names(fit.model, "theta")]
    names = list(map(str, fit.model.variable("theta").axes["group"]))
    return table.assign(estimate=groups.estimates).set_axis(names)


def study_intervals(studies: PoolingStudies) -> Array:
    """Return a row for each study, with its estimate and its 95% confidence limits."""
    y, se = studies.group_curves
    return y[:, None] + np.outer(se, ndtri(_LEVELS))


def study_weights(fit: Fit, studies: PoolingStudies) -> Array:
    """Return each study's share of the pooled effect, 1 / (se² + tau²) at tau's median."""
    known, (_, se) = fit.model.known, studies.group_curves
    tau = known["tau"] if "tau" in known else fit.best("tau").median()
    weights = 1 / (se**2 + tau**2)
    return weights / weights.sum()


def pooled_intervals(fit: Fit) -> Array:
    """Return the median and 95% interval of mu, and then those of theta_new."""
    known = fit.model.known
    mu = np.full(3, known["mu"]) if "mu" in known else fit.best("mu").quantile(_LEVELS)
    return np.array([mu, fit.best("theta_new").quantile(_LEVELS)])


def fitted_intervals(fit: Fit, studies: PoolingStudies) -> Array:
    """Return the median and 95% interval of the effect that its moderators give each study."""
    means = studies.study_means(fit.quantities.flat_points())
    return np.quantile(means, _LEVELS, axis=0).T


def subgroup_intervals(fit: Fit, studies: PoolingStudies) -> dict[str, Array]:
    """Return the median and 95% interval of each subgroup's mean effect, by its name."""
    return {
        f"{factor}: {level}": fit.best(f"{array}[{level}]").quantile(_LEVELS)
        for factor, array in studies.subgroups.items()
        for [level] in itertools.product(*fit.model.variable(array).axes.values())
    }


def is_best(arm: object) -> Claim:
    """Return the claim that an arm is probably the best. Its value is the chance of that."""
    no_loss = Event(f"loss[{arm}]", -math.inf, 0, f"loss[{arm}] <= 0", closed=(False, True))
    return Claim("P", no_loss, ">=", 0.5)


def is_split_unevenly(model: Model) -> bool:
    """Return whether the arms' sizes fail Pearson's test for a sample ratio mismatch."""
    sizes = model.data["trials"]
    if not sizes.any():
        return False
    pearson = ((sizes - sizes.mean()) ** 2).sum() / sizes.mean()
    return bool(chdtrc(len(sizes) - 1, pearson) < _UNEVEN_LEVEL)
