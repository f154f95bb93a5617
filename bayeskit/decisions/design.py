"""How often a design would lead to a claim."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import logit

from bayeskit import arguments
from bayeskit.claims.claims import Claim
from bayeskit.decisions.level_sets import level_set
from bayeskit.decisions.outcomes import (
    around,
    fit_at,
    own_experiment,
    true_values,
    with_marginal_prior,
)
from bayeskit.errors import InputError
from bayeskit.model import Model
from bayeskit.model.experiment import Experiment
from bayeskit.numerics import Array, Interval, quietly

_SCORES = np.arange(-9.0, 10, 3)


@quietly
def operating_characteristics(model: Model, claim: str, theta: Any) -> Any:
    """The chance of making a claim at each true value: the type I error, or the power.

    The result is exact. It rests on the model's prior and sample size, not on its data.

    Parameters
    ----------
    model
        One in which only theta is unknown, and one count or mean sums up the data.
    claim
        Such as ``"P(theta > 0.5) >= 0.95"`` or ``"BF10(theta = 0.5) >= 3"``.
    theta
        True values.

    Returns
    -------
    pandas.Series
        Indexed by theta.

    Examples
    --------
    >>> model, claim = bk.patty_tasting(13, 16), "P(theta > 0.5) >= 0.95"
    >>> bk.operating_characteristics(model, claim, theta=[0.5, 0.8]).round(5).tolist()
    [0.03841, 0.79825]
    """
    import pandas as pd

    experiment = own_experiment(model, "bk.operating_characteristics")
    model, stated, truths = with_marginal_prior(model), Claim.of(claim), true_values(model, theta)
    stated.check(model)
    if experiment.whole and experiment.sampling(truths).mean().max() > arguments.MAX_COUNT:
        limit = f"the limit of {arguments.MAX_COUNT:,.0f}"
        raise InputError(f"At theta={truths.max():g} the count would pass {limit}.")
    sampling, chances = experiment.sampling(truths), np.zeros(len(truths))
    for low, high in _claimed(model, stated, _grid(experiment, truths), experiment.whole):
        below = sampling.cdf(low)  # the nearer tail keeps the digits of a small chance
        upper, lower = sampling.sf(low) - sampling.sf(high), sampling.cdf(high) - below
        chances += np.where(below > 0.5, upper, lower)
    return pd.Series(np.clip(chances, 0, 1), pd.Index(truths, name="theta"), name=str(stated))


def _claimed(model: Model, claim: Claim, grid: Array, whole: bool) -> list[Interval]:
    """The runs of outcomes that make the claim.

    These families are totally positive, so under any prior a claim about an interval or a point
    flips at most twice. A coarse grid therefore shows the one turn that could hide a run.
    """
    scale = logit if claim.is_probability else np.log if claim.is_bayes_factor else np.positive
    level = float(scale(claim.threshold))

    def height(outcomes: Array) -> Array:
        values = np.array([claim.evaluate(fit_at(model, x)).value for x in outcomes.tolist()])
        # The claim itself settles a value that rounds onto its threshold.
        side = np.where(claim.met_by(values) == claim.at_least, 1, -1)
        return side * np.clip(np.abs(scale(values) - level), 1e-300, 1e300)

    return level_set(height, 0.0, np.greater if claim.at_least else np.less, grid, whole)


def _grid(experiment: Experiment, truths: Array) -> Array:
    """Outcomes across the sampling distributions, none needlessly close to the last."""
    outcomes = around(experiment, truths, _SCORES)
    gaps = np.broadcast_to(2 * experiment.sampling(truths[:, None]).std(), outcomes.shape)
    kept = [-np.inf]
    for outcome, gap in sorted(zip(outcomes.flat, gaps.flat, strict=True)):
        if outcome - kept[-1] > gap:
            kept.append(outcome)
    return np.append(kept[1:], outcomes.max())
