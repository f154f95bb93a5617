"""Whether data simulated from a model look like the real ones."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from bayeskit.decisions import misfit
from bayeskit.decisions.residuals import FEWEST_VALUES, Residuals, is_binary, is_whole, summaries
from bayeskit.errors import InputError, NotApplicableError
from bayeskit.fitting import Fit, require_fit
from bayeskit.formatting import Displayed, rounded
from bayeskit.model import Grouped, Likelihood, Model, Rng, prior_draws, require_proper_priors
from bayeskit.model import draws as at_draws
from bayeskit.numerics import Array, quietly
from bayeskit.sampling import PREDICTING, stream
from bayeskit.variable import Axes, element_labels

MOST_REPLICATES, FEWEST_REPLICATES = 500, 100
_FALSE_ALARMS = 0.05  # over all the summaries together
_NUMBERS = 5_000_000  # simulated for one set of replicates, unless that leaves too few
_PER_DRAW = 50  # replicates that share one posterior draw, for residuals
_PILOT = 24, 240  # fewest and most further replicates, to estimate each value's centre and scale
_MOST_RESIDUALS = 20_000  # a longer array is subsampled to this length
_HUGE = 1e100  # a vague prior's draws are clipped here, so that their squares do not overflow

type Data = Mapping[str, Array]  # flat arrays, by observed name
type Draw = Mapping[str, Array]  # one value of each parameter
type Simulate = Callable[[Draw], Data]


class _Statistic(NamedTuple):
    array: str  # the name of the observed array that it summarises
    label: str
    function: Callable[[Array], float]
    fitted: bool  # whether models match it by construction


@dataclass(frozen=True, eq=False, repr=False)
class Replicated(Displayed):
    """One summary of the data, beside its values in simulated data.

    Attributes
    ----------
    prior, posterior
        The summary in data simulated from each. ``prior`` is None for residuals, and if the
        priors are too vague to simulate from.
    fitted
        Whether the model tends to match it by construction, so that a match shows nothing.
    one_sided
        Whether only a large value is a misfit.
    adjusted_tail
        The chance that any of the summaries checked with it would be as extreme.
    finding
        If it is unusual, and by enough to bear on a claim: what is wrong, and what to try.
    """

    label: str
    observed: float
    prior: Array | None
    posterior: Array
    fitted: bool = True
    one_sided: bool = False
    adjusted_tail: float | None = None
    finding: str | None = None  # None in a file from before misfits were sized

    @property
    def tail(self) -> float:
        """The share of posterior replicates at or beyond the observed value; twice if two-sided."""
        above = float(np.mean(self.posterior >= self.observed))
        below = float(np.mean(self.posterior <= self.observed))
        return above if self.one_sided else min(2 * above, 2 * below, 1.0)

    @property
    def observed_text(self) -> str:
        """The observed value, rounded to a small part of the replicates' spread."""
        spread = float(np.ptp(np.quantile(self.posterior, [0.25, 0.75])))
        return rounded(self.observed, 1 if float(self.observed).is_integer() else spread / 20)

    @property
    def tail_text(self) -> str:
        bound = (1 if self.one_sided else 2) / len(self.posterior)  # what one replicate would give
        error = max(math.sqrt(self.tail * bound * (1 - self.tail / 2)), bound)
        return rounded(self.tail, error) if self.tail else f"below {bound:.2g}"

    @property
    def unusual(self) -> bool:
        return (self.tail if self.adjusted_tail is None else self.adjusted_tail) < _FALSE_ALARMS

    @property
    def reading(self) -> str:
        return "unusual" if self.unusual else "no test" if self.fitted else "ordinary"

    @property
    def sentence(self) -> str:
        caveat = " The model fits it by construction, so that is no test."
        return (
            f"The observed value of {self.label}, {self.observed:.6g}, is "
            f"{'unusual' if self.unusual else 'ordinary'} among data simulated from the fitted "
            f"model (tail probability {self.tail_text}).{caveat * (self.reading == 'no test')}"
        )

    def _blocks(self) -> list[str]:
        return [f"{self.sentence} {self.finding or ''}".strip()]


@quietly
def predictive_check(fit: Fit) -> list[Replicated]:
    """Compare summaries of the data and of their residuals with those of simulated data.

    A right model has one or more of them marked ``unusual`` in at most about 5% of data sets.
    A prebuilt hierarchy's replicates have new groups, so they test the spread between groups too.
    A model that cannot simulate data raises `InputError`.

    Examples
    --------
    >>> (heads,) = predictive_check(bk.fit(bk.coin_bias(20, 9), method="exact", seed=1))
    >>> heads.label, heads.observed, heads.reading
    ('heads', 20.0, 'no test')
    >>> model = bk.normal_normal([4, 6, 5, 3, 5, 7, 4, 6, 5, 60], sigma=17)
    >>> any(each.unusual for each in predictive_check(bk.fit(model, method="exact", seed=1)))
    True
    """
    model = require_fit(fit).model
    likelihood, rng = model.likelihood, stream(fit.seed, PREDICTING, 1)
    observed, simulate, count = (
        _observed(model),
        partial(_simulated, model, rng),
        _replicate_count(model),
    )
    total = fit.shape[0] * fit.shape[1]
    flat = {
        name: values.reshape(total, *values.shape[2:])
        for name, values in fit.quantities.draws.items()
    }
    draws = _split_into_draws(flat, rng.choice(total, count, replace=count > total).tolist())
    example = simulate(draws[0])
    if not likelihood.sample_size:
        return []
    before = []
    if model.proper:
        with suppress(NotApplicableError):  # the checks of the posterior stand without them
            before = _draws_from_prior(model, count, rng)
    checks, varying = _check_values(
        observed, _choose_statistics(likelihood, example), simulate, draws, before
    )
    arrays = {name: observed[name] for name in varying if len(observed[name]) >= FEWEST_VALUES}
    if arrays:
        ordered = not isinstance(likelihood, Grouped)  # groups come in no order
        checks += _check_residuals(arrays, simulate, draws[: count // _PER_DRAW], ordered, rng)
    if sum(len(observed[name]) for name in varying) <= model.size:  # an unknown for each value
        checks = [replace(check, fitted=True) for check in checks]
    return _with_findings(_with_adjusted_tails(checks), observed, likelihood)


def _with_findings(
    checks: Sequence[Replicated], observed: Data, likelihood: Likelihood
) -> list[Replicated]:
    """Return the checks, each with what to say if it shows a misfit that matters."""
    values = {check.label: (check.observed, check.posterior) for check in checks}
    found: dict[str, str] = {}
    for name, array in observed.items():
        is_about = re.compile(rf"(.* (of|in) )?{re.escape(name)}('s .*|\[.*\])?").fullmatch
        unusual = {check.label for check in checks if check.unusual and is_about(check.label)}
        if unusual:
            found |= misfit.findings(values, unusual, name, len(array), likelihood.remedies)
    return [replace(check, finding=found.get(check.label, "")) for check in checks]


@quietly
def summaries_under_prior(model: Model, rng: Rng) -> dict[str, tuple[float, Array]]:
    """Return, by label, each summary's observed value and its prior predictive values."""
    require_proper_priors(model, "What a prior expects of the data")
    observed, draws = _observed(model), _draws_from_prior(model, _replicate_count(model), rng)
    fresh = (_simulated(model, rng, draw) for draw in draws)
    example = next(fresh)
    if not (statistics := _choose_statistics(model.likelihood, example)):
        raise NotApplicableError("This model has no data, so there is nothing to expect.")
    values = np.transpose([_summarised(statistics, data) for data in chain([example], fresh)])
    found = zip(statistics, _summarised(statistics, observed), values, strict=True)
    return {statistic.label: (float(seen), simulated) for statistic, seen, simulated in found}


def _observed(model: Model) -> Data:
    observed = model.likelihood.observed
    return {name: np.asarray(array.values, float).ravel() for name, array in observed.items()}


def _simulated(model: Model, rng: Rng, draw: Draw) -> Data:
    fresh = at_draws.simulate(model, rng, draw)
    return {name: np.asarray(values, float).ravel() for name, values in fresh.items()}


def _replicate_count(model: Model) -> int:
    size = max(sum(map(len, _observed(model).values())), 1)
    return min(max(_NUMBERS // size // _PER_DRAW * _PER_DRAW, FEWEST_REPLICATES), MOST_REPLICATES)


def _draws_from_prior(model: Model, count: int, rng: Rng) -> list[Draw]:
    drawn = prior_draws(model, model.latent, count, rng)
    return _split_into_draws(drawn, range(min(map(len, drawn.values()), default=count)))


def _summarised(statistics: Sequence[_Statistic], data: Data) -> list[float]:
    return [statistic.function(data[statistic.array]) for statistic in statistics]


def _split_into_draws(arrays: Mapping[str, Array], rows: Sequence[int]) -> list[Draw]:
    clipped = {
        name: np.clip(values[np.asarray(rows)], -_HUGE, _HUGE) for name, values in arrays.items()
    }
    return [{name: values[index] for name, values in clipped.items()} for index in range(len(rows))]


def _check_values(
    observed: Data,
    statistics: Sequence[_Statistic],
    simulate: Simulate,
    draws: Sequence[Draw],
    from_prior: Sequence[Draw],
) -> tuple[list[Replicated], list[str]]:
    """Return the checks on the raw data, and the names of the arrays that vary in simulation."""
    summarised = partial(_summarised, statistics)
    after = np.transpose([summarised(simulate(draw)) for draw in draws])
    try:
        before = np.transpose([summarised(simulate(draw)) for draw in from_prior])
    except InputError:  # as when a vague prior gives a Poisson mean that overflows
        before = np.empty(0)
    checks: list[Replicated] = []
    varying = []
    for index, value in enumerate(summarised(observed)):
        (name, label, _, fitted), replicates = statistics[index], after[index]
        if np.any(replicates != value):
            prior = before[index] if before.size else None
            checks.append(Replicated(label, float(value), prior, replicates, fitted))
            varying.append(name)
    return checks, list(dict.fromkeys(varying))


def _choose_statistics(likelihood: Likelihood, example: Data) -> list[_Statistic]:
    """Return the statistics to check. ``example`` is one set of simulated data."""
    return [
        statistic
        for name, array in likelihood.observed.items()
        for statistic in _statistics_for(name, np.ravel(array.values), array.axes, example[name])
    ]


def _statistics_for(name: str, observed: Array, axes: Axes, example: Array) -> Iterator[_Statistic]:
    if len(observed) < FEWEST_VALUES:
        named = (axes or {"": range(len(observed))}) if len(observed) != 1 else {}
        for index, label in enumerate(element_labels(name, named)):
            yield _Statistic(name, label, itemgetter(index), fitted=True)
        return
    yield _Statistic(name, f"mean of {name}", np.mean, fitted=True)
    if is_binary(np.append(observed, example)):
        return
    yield _Statistic(name, f"sd of {name}", partial(np.std, ddof=1), fitted=True)
    yield _Statistic(name, f"range of {name}", np.ptp, fitted=False)
    if is_whole(example) or not example.all():  # else a zero is only rounding
        yield _Statistic(name, f"number of zeros in {name}", lambda x: np.sum(x == 0), fitted=False)


def _check_residuals(
    observed: Data, simulate: Simulate, draws: Sequence[Draw], ordered: bool, rng: Rng
) -> list[Replicated]:
    """Return the checks on residuals, standardising real and simulated data by the same draw.

    Given a posterior draw, the two are exchangeable if the model is right. Residuals from the
    posterior mean would not be: shrinkage and overfitting leave patterns in the real ones alone.
    """
    rows = {
        name: np.sort(rng.permutation(len(values))[:_MOST_RESIDUALS])
        for name, values in observed.items()
    }

    def replicates(draw: Draw, count: int) -> dict[str, Array]:
        fresh = (simulate(draw) for _ in range(count))
        picked = [{name: data[name][indices] for name, indices in rows.items()} for data in fresh]
        return {name: np.array([data[name] for data in picked]) for name in rows}

    affordable = _NUMBERS // (sum(map(len, observed.values())) * len(draws) * 2)
    pilot = int(np.clip(affordable, *_PILOT)) // 2 * 2
    batches = [replicates(draw, pilot + _PER_DRAW) for draw in draws]
    checks = []
    for name, indices in rows.items():
        real, steps = observed[name][indices], np.diff(observed[name])
        first = batches[0][name][:pilot]
        scalers = [Residuals.of(batch[name][:pilot], is_whole(first)) for batch in batches]
        unsorted = bool(steps.min() < 0 < steps.max())
        chosen = summaries(name, np.vstack([first, real]), scalers, ordered and unsorted)
        # For each draw, the real data's residuals and then each replicate's.
        tables = [
            [[summary(scaler, r) for summary in chosen.values()] for r in scaler(data)]
            for scaler, batch in zip(scalers, batches, strict=True)
            for data in [np.vstack([real, batch[name][pilot:]])]
        ]
        by_summary = np.array(tables).transpose(2, 0, 1)
        for (label, one_sided), values in zip(chosen, by_summary, strict=True):
            seen, simulated = float(values[:, 0].mean()), values[:, 1:].ravel()
            if np.any(simulated != seen):
                checks.append(Replicated(label, seen, None, simulated, False, one_sided))
    return checks


def _with_adjusted_tails(checks: Sequence[Replicated]) -> list[Replicated]:
    """Adjust the tail probabilities for multiple checks, by Westfall and Young's min-p method."""
    if not checks:
        return []
    ranks = np.array([_extreme_ranks(check) for check in checks])
    least = ranks.min(axis=0)
    return [
        replace(check, adjusted_tail=float(np.mean(least <= check_ranks[0])))
        for check, check_ranks in zip(checks, ranks, strict=True)
    ]


def _extreme_ranks(check: Replicated) -> Array:
    """Return, for the real data and then each replicate, how many are at least as extreme."""
    values = np.nan_to_num(np.append(check.observed, check.posterior)).clip(-_HUGE, _HUGE)
    ordered = np.sort(values)
    above = len(values) - np.searchsorted(ordered, values, "left")
    below = np.searchsorted(ordered, values, "right")
    ranks = above if check.one_sided else np.minimum(above, below)
    # Summaries tie for rank 1. Distance from the median breaks ties, so that a gross misfit shows.
    distance = np.abs(values - np.median(values)) / (values.std() or 1)
    return ranks + 1 / (2 + distance)
