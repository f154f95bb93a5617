"""The least size of a study from which its power stays high enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from bayeskit import arguments, progress
from bayeskit.decisions.design.plan import Plan, Truth
from bayeskit.errors import InputError
from bayeskit.formatting import listed
from bayeskit.model import Model
from bayeskit.numerics import quietly
from bayeskit.priors import Prior

_LARGEST = 2**23  # steps
_LARGEST_UNDER_PRIOR = 2**16  # of two arms, whose outcomes then fill a square
_FEWEST_CHECKED = 2048  # a prior can carry a small study and then be outgrown
_MOST_SCANNED = {1: 600, 2: 150}  # sizes in one pass, by the number of arms


@quietly
def sample_size(
    model: Model, claim: str, power: float = 0.8, **truth: object
) -> float | tuple[float, float]:
    """The least size from which the chance of making a claim stays at ``power`` or more.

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
    for name, own in zip(plan.names, truths, strict=True):
        if not isinstance(own, Prior) and len(own) > 1:
            raise InputError(f"{name} has {len(own)} values. Give one, or a prior to average over.")
    sizes = _sizes(plan, truths)
    whole = plan.with_sizes(sizes(1)).experiments[0].whole

    @cache
    def chance(step: int, short_by: int = 0) -> float:
        sized = plan.with_sizes(sizes(step))
        return float(sized.chance(sized.outcomes(truths), short_by)[0])

    def safe(step: int) -> bool:
        """A count to spare puts the power below every tooth of the saw."""
        return chance(step, int(whole)) >= wanted

    uncertain = plan.trial and any(isinstance(own, Prior) for own in truths)
    largest = _LARGEST_UNDER_PRIOR if uncertain else _LARGEST
    with progress.job("Finding the size"):
        step = _first_safe(safe, largest)
        if step is None:
            most = listed(f"{size:,}" for size in sizes(largest))
            raise InputError(
                f"No size keeps the power at {wanted:g}: at {most} "
                f"it is {chance(largest):.3g}. Check that the claim is true at these values, or "
                "ask for less."
            )
        if whole:
            step = _after_last_dip(lambda n: chance(n) >= wanted, step, _MOST_SCANNED[len(truths)])
    found = sizes(step)
    return (found[0], found[1]) if plan.trial else found[0]


def _sizes(plan: Plan, truths: Sequence[Truth]) -> Callable[[int], list[float]]:
    """From a number of steps: the smaller arm grows by one unit a step, and the other rounds up."""
    own = np.array(plan.sizes if plan.trial else [1.0])
    if not own.any():
        raise InputError(
            "Give the model's arms sizes in the proportions that you want, as 1 and 2."
        )
    shares, unit = own / own[own > 0].min(), plan.with_sizes([1] * len(own)).experiments
    typical = [truth.median() if isinstance(truth, Prior) else truth[0] for truth in truths]
    # An exposure may be in so large a unit that one holds many events. Then take tenths, and so on.
    events = max(float(one.sampling(x).mean()) for one, x in zip(unit, typical, strict=True))
    digits = math.ceil(math.log10(events)) if unit[0].whole and events > 1 else 0

    def sizes(step: int) -> list[float]:
        counts = [math.ceil(step * share - 1e-9) for share in shares]
        return [count / 10**digits if digits else count for count in counts]

    return sizes


def _first_safe(safe: Callable[[int], bool], largest: int) -> int | None:
    """Doubles the size until it has long been safe, then bisects the last rise."""
    unsafe, step = 0, 1
    while step <= largest:
        unsafe = unsafe if safe(step) else step
        if step >= max(8 * unsafe, _FEWEST_CHECKED):
            break
        step *= 2
    if unsafe == largest:
        return None
    step = max(2 * unsafe, 1)
    while step - unsafe > 1:
        middle = (unsafe + step) // 2
        unsafe, step = (unsafe, middle) if safe(middle) else (middle, step)
    return step


def _after_last_dip(enough: Callable[[int], bool], step: int, most: int) -> int:
    """Walks down from a safe size. A long walk lengthens its stride, then retraces the last one."""
    stride, taken = 1, 0
    while step > 1:
        stride = min(stride, step - 1)
        if enough(step - stride):
            step, taken = step - stride, taken + 1
            stride = stride * 2 + 1 if taken % most == 0 else stride
        elif stride == 1:
            break
        else:
            stride, taken = 1, 0
    return step
