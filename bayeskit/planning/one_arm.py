"""The outcomes at which a model with one unknown makes a claim."""

from __future__ import annotations

import numpy as np
from scipy.special import logit

from bayeskit.claims.claims import Claim
from bayeskit.decisions.outcomes import around, fit_at, require_experiment, with_marginal_prior
from bayeskit.model import Model
from bayeskit.model.experiment import Experiment
from bayeskit.model.parts import (
    Predicting,
)
from bayeskit.numerics import Array
from bayeskit.numerics.level_sets import level_set
from bayeskit.planning.outcomes import AtValues, Outcomes, Runs, intersection

_SCORES = np.arange(-9.0, 10, 3)
_FINE = 65  # further outcomes at which to try a claim that may flip many times


def simplified(model: Model) -> Model:
    """Return the model with any hyperparameters and beliefs absorbed into theta's prior."""
    if list(model.priors) != ["theta"] or not isinstance(model.likelihood, Predicting):
        return model
    model = with_marginal_prior(model)
    if not model.beliefs or model.folded.rest:
        return model
    return model.with_beliefs_folded()


def claimed(model: Model, claim: Claim, truth: Outcomes) -> Runs:
    """Return the outcomes that make the claim, among those that are likely under the truths."""
    experiment = require_experiment(model, "A design")
    grid = _grid(experiment, truth)
    return intersection([_runs(model, part, grid, experiment.whole) for part in claim.parts])


def chance(model: Model, claim: Claim, truth: Outcomes) -> Array:
    """Return the chance of making the claim under each truth."""
    _, low, high = claimed(model, claim, truth)
    below = truth.tail(low)
    # The nearer tail keeps the digits of a small chance.
    upper = truth.tail(low, upper=True) - truth.tail(high, upper=True)
    return np.where(below > 0.5, upper, truth.tail(high) - below).sum(0)


def _runs(model: Model, claim: Claim, grid: Array, whole: bool) -> Runs:
    """Return the outcomes that make a claim of one part.

    These families are totally positive, so under any prior a claim about an interval or a point of
    theta flips at most twice. A coarse grid therefore shows the one extremum that could hide a run.
    """
    if claim.event.quantity not in model.variables:
        fine = np.linspace(grid[0], grid[-1], _FINE)
        grid = np.union1d(grid, fine.round() if whole else fine)
    scale = logit if claim.is_probability else np.log if claim.is_bayes_factor else np.positive
    level = float(scale(claim.threshold))

    def height(outcomes: Array) -> Array:
        values = np.array([claim.evaluate(fit_at(model, x)).value for x in outcomes.tolist()])
        # The claim itself settles a value that rounds onto its threshold.
        side = np.where(claim.met_by(values) == claim.at_least, 1, -1)
        if claim.is_probability:  # nearer to 1, rounding would show false extrema
            values = np.minimum(values, 1 - 1e-12)
        return side * np.clip(np.abs(scale(values) - level), 1e-300, 1e300)

    found = level_set(height, 0.0, np.greater if claim.at_least else np.less, grid, whole)
    return Runs(np.zeros(len(found), np.intp), *np.reshape(found, (-1, 2)).T)


def _grid(experiment: Experiment, truth: Outcomes) -> Array:
    """Return a coarse grid of outcomes that spans the truths' sampling distributions."""
    ranges = truth.ranges
    if not isinstance(truth, AtValues):
        outcomes = np.linspace(ranges.min(), ranges.max(), 9)
        return np.unique(outcomes.round() if experiment.whole else outcomes)
    outcomes = around(experiment, truth.values, _SCORES)
    gaps = np.broadcast_to(2 * experiment.sampling(truth.values[:, None]).std(), outcomes.shape)
    kept = [-np.inf]
    for outcome, gap in sorted(zip(outcomes.flat, gaps.flat, strict=True)):
        if outcome - kept[-1] > gap:
            kept.append(outcome)
    return np.append(kept[1:], outcomes.max())
