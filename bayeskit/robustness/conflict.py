"""Whether the data are of a kind that the prior made unlikely."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.special import ndtr

from bayeskit.decisions import (
    experiment_of,
    model_of_one_arm,
    outcomes_at_scores,
    predictive,
    prior_breakpoints,
    require_experiment,
    resolving_grid,
    sampling_at,
    sufficient_likelihood,
)
from bayeskit.model import Experiment, Model, Sufficient, Values, require_proper_priors
from bayeskit.numerics import POSITIVE, UNIT, Array, inside, level_set, quietly
from bayeskit.priors import Prior

_TIE = 1e-7  # difference in log probability that is only rounding
_DRAWS = 2**16
_SHARPEST = 20  # the prior's spread over the sampling sd, past which more trials change nothing
_VAGUEST_SHAPE = 0.05  # up to it, a Gamma is a stand-in for the improper 1 / theta


@quietly
def prior_conflict(model: Model, on: str | None = None) -> float:
    """The prior predictive probability of an outcome no likelier than the one seen.

    A small value, such as under 0.05, says that the prior and the data conflict. A flat,
    Jeffreys or U-shaped prior states no belief, and gives 1. Beside priors that do state one,
    its parameter takes whichever value suits the data best.

    Parameters
    ----------
    model
        One whose data a single count or normal mean sums up.
    on
        For two proportions, the arm: ``"control"`` or ``"treatment"``.

    Raises
    ------
    InputError
        If a prior is improper, or the data have no one-number sufficient statistic.

    Examples
    --------
    >>> round(bk.prior_conflict(bk.drug_testing(15, 100, "Beta(3.4, 23)")), 5)
    0.50365
    >>> round(bk.prior_conflict(bk.drug_testing(50, 100, "Beta(3.4, 23)")), 6)
    0.000111
    """
    model = model_of_one_arm(model, on)
    require_proper_priors(model, "Prior-data conflict")
    experiment = (
        None if _counts_with_nuisance(model) else require_experiment(model, "A conflict check")
    )
    free = [name for name in model.priors if not _states_belief(model, name)]
    if len(free) == len(model.priors) or not model.likelihood.sample_size:
        return 1.0
    if experiment is None:
        return _largest_tail_probability(model, free)
    prior, seen = model.priors["theta"], sufficient_likelihood(model).statistic
    estimate = float(np.median(experiment.outline(np.array([seen]))))
    if all(_is_flat_in_log(piece.prior, estimate) for piece in prior.pieces):
        return 1.0
    outcome = predictive(experiment, prior)
    grid = (
        outcomes_at_scores(experiment, prior_breakpoints(prior)),
        outcomes_at_scores(experiment, resolving_grid(prior), np.zeros(1)),
    )
    return _tail_probability(seen, outcome.logpdf, outcome.mass, np.append(*grid), experiment)


def _tail_probability(
    seen: float,
    log_density: Callable[[Array], Array],
    mass: Callable[[float, float], float],
    grid: Array,
    experiment: Experiment,
) -> float:
    """Return the total probability of the outcomes that are no likelier than the one seen."""
    level = float(log_density(np.array([seen]))[0]) + _TIE
    grid = np.append(grid[np.isfinite(grid)], seen)
    if not experiment.whole:  # as far again on either side, where the density has surely fallen
        grid = np.append(grid, [grid.min() - np.ptp(grid), grid.max() + np.ptp(grid)])
    runs = level_set(log_density, level, operator.le, grid, experiment.whole)
    return 1.0 if runs == [(-np.inf, np.inf)] else min(sum(mass(*run) for run in runs), 1.0)


def _states_belief(model: Model, name: str) -> bool:
    """Return whether a prior is informative: neither Jeffreys', flat nor U-shaped."""
    reference, whole = model.jeffreys(name), model.variable(name).range
    return not all(
        part == reference or (part.support == whole and _is_flat_or_u_shaped(part))
        for _, part, _ in model.priors[name].pieces
    )


def _is_flat_or_u_shaped(prior: Prior) -> bool:
    """Whether a density on a finite range is flat or U-shaped."""
    if np.isinf(prior.support).any():
        return False
    if not prior.hyperpriors and max(map(prior.order, prior.support)) < 1:
        return True
    levels = np.linspace(0.01, 0.99, 99)
    heights = prior.logpdf(inside(prior.quantile(levels), prior.support))
    rims = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]
    dips = np.minimum(*rims) - heights
    # A dip far out in one tail is no U: it lies between a spike at the bound and the main mode.
    is_u_shaped = dips.max() > _TIE and 0.1 < levels[np.argmax(dips)] < 0.9
    return bool(is_u_shaped or np.ptp(heights) < _TIE)


def _is_flat_in_log(prior: Prior, estimate: float) -> bool:
    """Whether a prior such as Gamma(0.001, 0.001) is still close to 1 / theta at the estimate."""
    if prior.support != POSITIVE or prior.order(0) > _VAGUEST_SHAPE:
        return False
    places = estimate * np.array([1e-3, 1])
    below, there = prior.logpdf(places) + np.log(places)
    return bool(there - below > np.log(0.05))


def _counts_with_nuisance(model: Model) -> bool:
    """Whether the data are one count, whose chance depends on more than theta."""
    if not isinstance(model.likelihood, Sufficient) or set(model.priors) <= {"theta"}:
        return False
    typical = {name: prior.median() for name, prior in model.priors.items()}
    experiment = model.likelihood.observed_experiment(model.known | typical)
    return bool(experiment and experiment.whole)


def _largest_tail_probability(model: Model, free: Sequence[str]) -> float:
    """Return the largest tail probability over all values of the ``free`` parameters.

    The count's chance is linear in each parameter. So either some values centre it on the share
    that was seen, or the best ones are at the ends of their ranges.
    """
    from scipy.stats import qmc

    believed = {name: prior for name, prior in model.priors.items() if name not in free}
    uniforms = qmc.Sobol(len(believed), scramble=False).random(_DRAWS).T + 0.5 / _DRAWS
    pairs = zip(believed.items(), uniforms, strict=True)
    draws = {name: prior.quantile(levels) for (name, prior), levels in pairs}
    ends = itertools.product(*(np.interp([1e-9, 1 - 1e-9], UNIT, model.support(n)) for n in free))
    extremes = [
        draws | {name: np.full(_DRAWS, end) for name, end in zip(free, corner, strict=True)}
        for corner in ends
    ]
    singles = (_experiment_at(model, each, 1) for each in extremes)
    chances = [np.median(single.sampling(theta).mean()) for single, theta in singles]
    if (
        min(chances)
        < sufficient_likelihood(model).statistic / model.likelihood.sample_size
        < max(chances)
    ):
        return 1.0
    return max(_by_draws(model, each) for each in extremes)


def _experiment_at(
    model: Model, draws: Mapping[str, Array], size: float
) -> tuple[Experiment, Array]:
    values: Values = {**model.known, **draws}
    experiment = experiment_of(model, values, size)
    assert experiment
    return experiment, np.asarray(values["theta"])


def _by_draws(model: Model, draws: Mapping[str, Array]) -> float:
    """Average the count's distribution over draws of the unknowns."""
    trials = model.likelihood.sample_size
    single, theta = _experiment_at(model, draws, 1)
    chances, variances = single.sampling(theta).stats()
    # Draws with nearly the same chance stand in for each other.
    ranks = np.unique(np.round(_DRAWS * ndtr(np.linspace(-4.5, 4.5, 900))).astype(int))
    rows, weights = np.argsort(chances)[(ranks[:-1] + ranks[1:]) // 2], np.diff(ranks) / _DRAWS
    # With a great many trials, each draw would be a spike of its own.
    size = min(trials, np.ceil(max(_SHARPEST**2 * variances.mean() / chances.var(), 2000)))
    experiment, theta = _experiment_at(
        model, {n: values[rows] for n, values in draws.items()}, size
    )
    sampling = sampling_at(experiment, theta)
    mean, sd = sampling.mean(), sampling.std()
    grid = np.clip(np.round([mean[::8] + score * sd[::8] for score in (-3, 0, 3)]), 0, size)
    return _tail_probability(
        round(sufficient_likelihood(model).statistic * size / trials),
        lambda outcomes: np.log(sampling.pmf(outcomes[:, None]) @ weights),
        lambda low, high: float((sampling.cdf(high) - sampling.cdf(low)) @ weights),
        np.append(grid, [0, size]),
        experiment,
    )
