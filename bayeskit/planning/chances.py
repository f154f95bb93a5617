"""The chance that a study will end in a claim, before it starts or while it is under way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayeskit import arguments
from bayeskit.decisions import sufficient_likelihood
from bayeskit.errors import InputError
from bayeskit.exact import Exact
from bayeskit.fitting import fit
from bayeskit.model import Experiment, Model
from bayeskit.numerics import Array, Floats, quietly
from bayeskit.planning.outcomes import AtValues, Completed, MixedOutcomes, Outcomes, UnderPrior
from bayeskit.planning.plan import Plan
from bayeskit.planning.two_arms import TwoArmTrial
from bayeskit.priors import Prior

if TYPE_CHECKING:
    import pandas as pd

_AT_ONCE = 1000  # pairs of true values
_ENDED = 1e-7  # the weight of the data still to come, in an arm that has finished
_NEGLIGIBLE = 1e-12  # a node's weight


@quietly
def operating_characteristics(
    model: Model,
    claim: str,
    theta: object = None,
    *,
    control: object = None,
    treatment: object = None,
) -> pd.Series:
    """Return the chance of making a claim at each true value: the type I error, or the power.

    The result is exact. It rests on the model's priors and sizes, not on its outcomes.

    Parameters
    ----------
    model
        One in which only theta is unknown, and one count or mean sums up the data; or two
        proportions, two rates, or two means with a known sigma.
    claim
        Such as ``"P(theta > 0.5) >= 0.95"`` or ``"BF10(theta = 0.5) >= 3"``.
    theta, control, treatment
        True values, which for two arms are taken in pairs. A prior in their place is averaged
        over, which gives the assurance.

    Returns
    -------
    pandas.Series
        Indexed by the true values.

    Examples
    --------
    >>> model, claim = bk.patty_tasting(13, 16), "P(theta > 0.5) >= 0.95"
    >>> bk.operating_characteristics(model, claim, theta=[0.5, 0.8]).round(5).tolist()
    [0.03841, 0.79825]
    >>> trial, claim = bk.two_proportions((0, 0), (50, 50)), "P(difference > 0) >= 0.975"
    >>> chances = bk.operating_characteristics(trial, claim, control=0.2, treatment=[0.2, 0.5])
    >>> chances.round(3).tolist()
    [0.024, 0.895]
    """
    import pandas as pd

    plan = Plan.of(model, claim, "bk.operating_characteristics")
    truths = plan.truths({"theta": theta, "control": control, "treatment": treatment})
    labels = np.broadcast_arrays(
        *([str(truth)] if isinstance(truth, Prior) else truth for truth in truths)
    )
    chances = np.empty(len(labels[0]))
    for batch in np.array_split(np.lexsort(labels), -(-len(chances) // _AT_ONCE)):
        batch_truths = [
            truth if isinstance(truth, Prior) or len(truth) == 1 else truth[batch]
            for truth in truths
        ]
        chances[batch] = plan.chance(plan.outcomes(batch_truths))
    index = pd.MultiIndex.from_arrays(labels, names=plan.names)
    return pd.Series(
        chances, index if plan.trial else index.get_level_values(0), name=str(plan.claim)
    )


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
    arms = plan.trial.arms if plan.trial else [sufficient_likelihood(plan.model)]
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


def _joint_outcomes(
    trial: TwoArmTrial, remaining: Sequence[Experiment], more: Array
) -> list[Outcomes]:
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
