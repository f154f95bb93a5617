"""The outcomes at which a planned study makes its claim, and their chance.

With one arm, the model is fitted at a few outcomes, and those at which the claim flips are found
by bisection. Two arms have too many pairs of outcomes for that, and go to `TwoArmTrial`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit

from bayeskit.claims import Claim
from bayeskit.decisions import (
    fit_at,
    outcomes_at_scores,
    require_experiment,
    true_values,
    with_marginal_prior,
)
from bayeskit.errors import InputError, located
from bayeskit.factories import ARMS
from bayeskit.formatting import listed
from bayeskit.model import (
    Experiment,
    Model,
    Predicting,
    Sufficient,
    require_model,
    require_no_point_mass,
    with_beliefs_folded,
)
from bayeskit.numerics import Array, level_set
from bayeskit.planning.outcomes import AtValues, Outcomes, Runs, intersection, outcomes_of
from bayeskit.planning.two_arms import TwoArmTrial, has_two_arms
from bayeskit.priors import Prior

_SCORES = np.arange(-9.0, 10, 3)
_FINE = 65  # further outcomes at which to try a claim that may flip many times

type Truth = Array | Prior


@dataclass(frozen=True, eq=False)
class Plan:
    """A model and a claim, before the outcomes. Each sequence has an entry for each arm."""

    model: Model
    claim: Claim
    trial: TwoArmTrial | None  # for two arms

    @staticmethod
    def of(model: Model, claim: object, what: str, size: float | None = None) -> Plan:
        """Check a model and a claim for planning. Given a ``size``, one arm needs no data."""
        stated = Claim.of(claim)
        require_no_point_mass(require_model(model), what)
        if has_two_arms(model):
            plan = Plan(model, stated, TwoArmTrial.of(model, what))
        else:
            plan = Plan(_with_one_prior(model), stated, None)
            require_experiment(plan.model, what, size)
            if size:
                require_experiment(plan.with_sizes([size]).model, what)
        stated.check(plan.model)
        return plan

    @property
    def names(self) -> Sequence[str]:
        return ARMS if self.trial else ("theta",)

    @property
    def sizes(self) -> Sequence[float]:
        return self.trial.sizes if self.trial else [self.model.likelihood.sample_size]

    @property
    def experiments(self) -> Sequence[Experiment]:
        return (
            self.trial.experiments if self.trial else [require_experiment(self.model, "A design")]
        )

    def with_sizes(self, sizes: Sequence[float]) -> Self:
        if self.trial:
            return replace(self, trial=self.trial.with_sizes(sizes))
        likelihood = self.model.likelihood
        resized = likelihood.with_size(*sizes) if isinstance(likelihood, Sufficient) else likelihood
        return replace(self, model=replace(self.model, likelihood=resized))

    def truths(self, given: Mapping[str, object]) -> list[Truth]:
        """Return each arm's true values or prior, checked. One value pairs with all the other's."""
        stated = {name: value for name, value in self.model.known.items() if name in self.names}
        stated_by_user = {name: truth for name, truth in given.items() if truth is not None}
        values: dict[str, object] = {**stated, **stated_by_user}
        if values.keys() != set(self.names):
            wanted = " and ".join(f"{name}=" for name in self.names)
            raise InputError(
                f"This model takes its true values as {wanted}, but got "
                f"{listed(stated_by_user) or 'none'}."
            )
        truths = [self._truth(name, values[name]) for name in self.names]
        lengths = [
            len(truth) for truth in truths if not isinstance(truth, Prior) and len(truth) > 1
        ]
        if len(set(lengths)) > 1:
            raise InputError(
                "control has {} values and treatment {}. They are taken in pairs: give equally "
                "many, or one for either.".format(*lengths)
            )
        return truths

    def _truth(self, name: str, given: object) -> Truth:
        if isinstance(given, str | Prior):
            with located(f"The true {name}"):
                prior = self.model.with_priors(**{name: given}).priors[name]
            if not prior.proper:
                raise InputError(
                    f"{name}={given!r} is improper, so nothing can be averaged over it."
                )
            return prior
        return true_values(self.model, given, name)

    def outcomes(self, truths: Sequence[Truth]) -> list[Outcomes]:
        return list(map(outcomes_of, self.experiments, truths))

    def claimed(self, outcomes: Sequence[Outcomes]) -> Runs:
        """Return the counts that make the claim, among those that are likely under these truths."""
        if self.trial:
            return self.trial.claimed(self.claim, (outcomes[0], outcomes[1]))
        return _one_arm_claimed(self.model, self.claim, outcomes[0])

    def chance(self, outcomes: Sequence[Outcomes]) -> Array:
        """Return the chance of making the claim under each truth."""
        if self.trial:
            found = self.trial.chance(self.claim, (outcomes[0], outcomes[1]))
        else:
            found = _one_arm_chance(self.model, self.claim, outcomes[0])
        return np.clip(found, 0, 1)


def _with_one_prior(model: Model) -> Model:
    """Return the model with any hyperparameters and beliefs absorbed into theta's prior."""
    if list(model.priors) != ["theta"] or not isinstance(model.likelihood, Predicting):
        return model
    model = with_marginal_prior(model)
    if not model.beliefs or model.folded.rest:
        return model
    return with_beliefs_folded(model)


def _one_arm_claimed(model: Model, claim: Claim, truth: Outcomes) -> Runs:
    """Return the outcomes that make the claim, among those that are likely under the truths."""
    experiment = require_experiment(model, "A design")
    grid = _outcome_grid(experiment, truth)
    return intersection(
        [_runs_of_part(model, part, grid, experiment.whole) for part in claim.parts]
    )


def _one_arm_chance(model: Model, claim: Claim, truth: Outcomes) -> Array:
    """Return the chance of making the claim under each truth."""
    _, low, high = _one_arm_claimed(model, claim, truth)
    below = truth.tail(low)
    # The nearer tail keeps the digits of a small chance.
    upper = truth.tail(low, upper=True) - truth.tail(high, upper=True)
    return np.where(below > 0.5, upper, truth.tail(high) - below).sum(0)


def _runs_of_part(model: Model, claim: Claim, grid: Array, whole: bool) -> Runs:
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


def _outcome_grid(experiment: Experiment, truth: Outcomes) -> Array:
    """Return a coarse grid of outcomes that spans the truths' sampling distributions."""
    ranges = truth.ranges
    if not isinstance(truth, AtValues):
        outcomes = np.linspace(ranges.min(), ranges.max(), 9)
        return np.unique(outcomes.round() if experiment.whole else outcomes)
    outcomes = outcomes_at_scores(experiment, truth.values, _SCORES)
    gaps = np.broadcast_to(2 * experiment.sampling(truth.values[:, None]).std(), outcomes.shape)
    kept = [-np.inf]
    for outcome, gap in sorted(zip(outcomes.flat, gaps.flat, strict=True)):
        if outcome - kept[-1] > gap:
            kept.append(outcome)
    return np.append(kept[1:], outcomes.max())
