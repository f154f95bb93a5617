"""The chance that a study under way will end in a claim."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeskit import arguments
from bayeskit.decisions.outcomes import summed_up
from bayeskit.errors import InputError
from bayeskit.exact import Exact
from bayeskit.fitting import fit
from bayeskit.model import Model
from bayeskit.model.experiment import Experiment
from bayeskit.numerics import Array, Floats, quietly
from bayeskit.planning.outcomes import AtValues, Completed, MixedOutcomes, Outcomes, UnderPrior
from bayeskit.planning.plan import Plan
from bayeskit.planning.two_arms import Trial
from bayeskit.priors import Prior

_ENDED = 1e-7  # the weight of the data still to come, in an arm that has finished
_NEGLIGIBLE = 1e-12  # a node's weight


@quietly
def chance_of_claim(model: Model, claim: str, n: object) -> float:
    """Return the chance that a claim will hold after ``n`` more observations, given those so far.

    This is the predictive probability of success. It is exact.

    Parameters
    ----------
    model, claim
        As in `operating_characteristics`.
    n
        How many are still to come; for rates, the exposure. Two arms need (control, treatment).

    Examples
    --------
    >>> model = bk.proportion(16, 23, "Beta(0.6, 0.4)")
    >>> round(bk.chance_of_claim(model, "P(theta > 0.6) > 0.9", n=17), 7)
    0.5655589
    """
    plan = Plan.of(model, claim, "bk.chance_of_claim", size=1)
    more = arguments.vector("n", n)
    if len(more) != len(plan.names) or more.min() < 0:
        shape = "a pair, (control, treatment)" if plan.trial else "one number"
        raise InputError(f"n={n!r:.60} must be {shape}, and not negative.")
    model.require_proper_posterior()
    if not more.any():
        return float(plan.claim.met_by(plan.claim.evaluate(fit(model, "exact", seed=0)).value))
    final = plan.with_sizes((plan.sizes + more).tolist())
    remaining = _remaining_experiments(plan, more)
    if plan.trial and plan.trial.belief:
        futures = _joint_outcomes(plan.trial, remaining, more)
    else:
        futures = list(map(UnderPrior, remaining, _posteriors(plan)))
    arms = plan.trial.arms if plan.trial else [summed_up(plan.model)]
    outcomes: list[Outcomes] = []
    for future, arm, share in zip(futures, arms, more / final.sizes, strict=True):
        if remaining[0].whole:  # counts add up, and means are averaged
            outcomes.append(Completed(future, arm.statistic, 1))
        else:
            share = max(share, _ENDED)
            outcomes.append(Completed(future, arm.statistic * (1 - share), share))
    return float(min(final.chance(outcomes).sum(), 1))


def _remaining_experiments(plan: Plan, more: Array) -> list[Experiment]:
    """Return each arm's experiment for the data still to come.

    A finished arm adds a count of 0, or one more measurement that gets a negligible weight.
    """
    from scipy import stats

    def nothing(theta: Floats) -> object:
        return stats.binom(0, np.full(np.shape(theta), 0.5))

    experiments = plan.with_sizes(np.where(more > 0, more, 1).tolist()).experiments
    return [
        replace(experiment, sampling=nothing, marginal=lambda prior: None)
        if experiment.whole and not size
        else experiment
        for experiment, size in zip(experiments, more, strict=True)
    ]


def _posteriors(plan: Plan) -> list[Prior]:
    models = [plan.model]
    if trial := plan.trial:
        models = [Model(arm, {"theta": trial.prior(index)}) for index, arm in enumerate(trial.arms)]
    return [exact.marginals["theta"] for model in models if (exact := Exact.of(model))]


def _joint_outcomes(trial: Trial, remaining: Sequence[Experiment], more: Array) -> list[Outcomes]:
    """Return the arms' future outcomes when beliefs make their posteriors dependent.

    Each treatment node serves as one truth, paired with the control's posterior given that node.
    """
    growth = float((more / np.maximum(trial.sizes, more / 100).clip(1e-300)).max())
    control, treatment, weights = trial.posterior_nodes(
        remaining, math.ceil(math.sqrt(1 + growth) / 2)
    )
    rows, columns = (np.abs(weights).sum(axis) > _NEGLIGIBLE for axis in (1, 0))
    return [
        MixedOutcomes(AtValues(remaining[0], control[rows]), weights[np.ix_(rows, columns)]),
        AtValues(remaining[1], treatment[columns]),
    ]
