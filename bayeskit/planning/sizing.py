"""The least size of a study from which its power stays high enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from bayeskit import arguments, progress
from bayeskit.errors import InputError
from bayeskit.formatting import listed
from bayeskit.model import Model
from bayeskit.numerics import Array, level_set, quietly
from bayeskit.planning.outcomes import Outcomes, Runs, intersection, union, within_runs
from bayeskit.planning.plan import Plan, Truth
from bayeskit.priors import Prior

# The least and the most steps over which the power is followed. The least is large, because a
# strong prior can give a small study a power that larger ones lose.
_STEP_LIMITS = 2**18, 2**23
_STEP_LIMITS_UNDER_PRIOR = 2**11, 2**16  # for two arms, where a prior makes each step costly
_NEIGHBOURS = [(0, 1), (0, -1), (1, 0), (-1, 0)]


@quietly
def sample_size(
    model: Model, claim: str, power: float = 0.8, **truth: object
) -> float | tuple[float, float]:
    """Return the least size from which the chance of making a claim stays at ``power`` or more.

    With counts the power rises in a sawtooth, so a smaller size may reach it and fall back.

    Parameters
    ----------
    model, claim
        As in `operating_characteristics`.
    power
        The chance that is wanted.
    **truth
        ``theta=``, or ``control=`` and ``treatment=``: each one number, or a prior to average over.

    Returns
    -------
    int, or a pair of them
        For two arms, (control, treatment) in the model's proportions. For rates, the exposure.

    Examples
    --------
    >>> bk.sample_size(bk.proportion(0, 10), "P(theta > 0.5) >= 0.95", theta=0.7)
    39
    """
    plan = Plan.of(model, claim, "bk.sample_size", size=1)
    wanted, truths = arguments.probability("power", power), plan.truths(truth)
    for name, arm_truth in zip(plan.names, truths, strict=True):
        if not isinstance(arm_truth, Prior) and len(arm_truth) > 1:
            raise InputError(
                f"{name} has {len(arm_truth)} values. Give one, or a prior to average over."
            )
    steps = _Steps.of(plan, truths)

    @lru_cache(maxsize=64)
    def study(step: int) -> StudyOfCounts:
        return StudyOfCounts.of(plan.with_sizes(steps.sizes(step)), truths)

    @cache
    def chance(step: int) -> float:
        sized = plan.with_sizes(steps.sizes(step))
        return float(sized.chance(sized.outcomes(truths))[0])

    def is_enough(first: int, last: int) -> bool:
        """Whether the power surely suffices at these steps, and at all between them."""
        corners = [study(corner) for corner in steps.corners(first, last)]
        return keeps_power(corners, wanted, steps.mostly_successes)

    uncertain = plan.trial and any(isinstance(arm_truth, Prior) for arm_truth in truths)
    least, most = _STEP_LIMITS_UNDER_PRIOR if uncertain else _STEP_LIMITS
    floor = cache(lambda step: study(step).power_floor) if steps.whole else chance
    with progress.job("Finding the size"):
        step = _first_safe(floor, wanted, least, most)
        if step is None:
            largest = listed(f"{size:,}" for size in steps.sizes(most))
            raise InputError(
                f"No size keeps the power at {wanted:g}: at {largest} "
                f"it is {chance(most):.3g}. Check that the claim is true at these values, or "
                "ask for less."
            )
        if steps.whole:
            step = _after_last_dip(is_enough, step)
    found = steps.sizes(step)
    return (found[0], found[1]) if plan.trial else found[0]


@dataclass(frozen=True)
class _Steps:
    """The sizes to choose from. The smaller arm grows by one unit a step; the other rounds up."""

    shares: Array
    digits: int  # a unit of exposure is 10**-digits, so that it holds at most one event
    whole: bool  # whether the outcomes are counts
    mostly_successes: bool

    @staticmethod
    def of(plan: Plan, truths: Sequence[Truth]) -> _Steps:
        sizes = np.array(plan.sizes if plan.trial else [1.0])
        if not sizes.any():
            raise InputError(
                "Give the model's arms sizes in the proportions that you want, as 1 and 2."
            )
        units = plan.with_sizes([1] * len(sizes)).experiments
        typical = [truth.median() if isinstance(truth, Prior) else truth[0] for truth in truths]
        outcomes = [unit.sampling(x) for unit, x in zip(units, typical, strict=True)]
        means, whole = [float(outcome.mean()) for outcome in outcomes], units[0].whole
        return _Steps(
            shares=sizes / sizes[sizes > 0].min(),
            digits=math.ceil(math.log10(max(*means, 1))) if whole else 0,
            whole=whole,
            mostly_successes=bool(np.mean(means) > outcomes[0].support()[1] / 2),
        )

    def _units(self, steps: Array | int) -> Array:
        return np.ceil(np.multiply.outer(steps, self.shares) - 1e-9)

    def sizes(self, step: int) -> list[float]:
        units = [int(count) for count in self._units(step)]
        return [count / 10**self.digits if self.digits else count for count in units]

    def corners(self, first: int, last: int) -> list[int]:
        """Return the steps from ``first`` to ``last`` whose sizes form their convex hull."""
        from scipy.spatial import ConvexHull

        units = self._units(np.arange(first, last + 1.0))
        if not np.diff(units, 2, axis=0).any():  # no rounding takes them off a straight line
            return sorted({first, last})
        return (first + ConvexHull(units - units[0]).vertices).tolist()


def _first_safe(floor: Callable[[int], float], wanted: float, least: int, most: int) -> int | None:
    """Return the step from which ``floor``, a lower bound on the power, stays high enough."""
    steps, unsafe = [1], 0
    while True:
        if floor(steps[-1]) < wanted:
            steps, unsafe = steps[-1:], steps[-1]
        end = min(max(8 * unsafe, least), most)
        if steps[-1] >= end:
            break
        steps.append(min(4 * steps[-1], end))
    if unsafe == most:
        return None
    heights = np.vectorize(lambda step: floor(int(step)), otypes=[float])
    runs = level_set(heights, wanted, np.greater_equal, np.array(steps, float), whole=True)
    return int(max(runs[-1][0], 0)) + 1


def _after_last_dip(is_enough: Callable[[int, int], bool], step: int) -> int:
    """Walk down from a safe step, in strides that lengthen while they surely hold no dip."""
    stride = 1
    while step > 1 and stride:
        first = max(step - stride, 1)
        if is_enough(first, step - 1):
            step, stride = first, 2 * stride
        else:
            stride //= 2
    return step


@dataclass(frozen=True, eq=False)
class StudyOfCounts:
    """A plan at one size, under one truth."""

    claimed: Runs  # the counts that make the claim; a row is the control's count itself
    outcomes: Sequence[Outcomes]
    limits: Array  # the control's greatest possible count, and the treatment's

    @staticmethod
    def of(plan: Plan, truths: Sequence[Truth]) -> StudyOfCounts:
        outcomes = plan.outcomes(truths)
        limits = [experiment.sampling(0.5).support()[1] for experiment in plan.experiments]
        return StudyOfCounts(plan.claimed(outcomes), outcomes, np.array([0.0, *limits][-2:]))

    def chance(self, runs: Runs) -> float:
        chances = within_runs(self.outcomes[-1], runs.low, runs.high)
        if len(self.outcomes) == 2:
            controls, row = np.unique(runs.row, return_inverse=True)
            chances = chances * self.outcomes[0].density(controls.astype(float))[row]
        return float(chances.sum())

    @property
    def power_floor(self) -> float:
        """A lower bound on the sawtooth: the chance of a claim that survives a count ± 1."""
        # An impossible count must not undo a claim, so it takes the side of its neighbour.
        row, low, high = self.claimed
        low, high = np.where(low < 0, -np.inf, low), np.where(high < self.limits[1], high, np.inf)
        first, last = row == 0, row == self.limits[0]
        before = Runs(row[first] - 1, low[first], high[first])
        after = Runs(row[last] + 1, low[last], high[last])
        padded = union([before, Runs(row, low, high), after])
        return self.chance(intersection([self.claimed, *(padded.moved(*by) for by in _NEIGHBOURS)]))


def keeps_power(corners: Sequence[StudyOfCounts], wanted: float, by_failures: bool) -> bool:
    """Whether every study whose sizes lie between those of the ``corners`` surely has that power.

    Counts that make the claim at each corner make it in between, and the chance of a fixed set of
    counts is least at a corner. The bound is closest for whichever of successes and failures is
    the rarer, since that count changes least with the size.
    """
    origins = [study.limits if by_failures else np.zeros(2) for study in corners]
    pairs = list(zip(corners, origins, strict=True))
    always = intersection([study.claimed.moved(*-origin) for study, origin in pairs])
    return all(study.chance(always.moved(*origin)) >= wanted for study, origin in pairs)
