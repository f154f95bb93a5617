"""Measuring how fast a log density falls, by evaluating it far out in its tail."""

from collections.abc import Callable, Sequence

import numpy as np

from bayeskit.numerics.arrays import Array, quietly


@quietly
def tail_power(
    log_density: Callable[[Array], Array], origin: float, step: float, decades: Sequence[int]
) -> float:
    """Return the power of ten by which a density falls from one decade to the next.

    It is evaluated at ``origin + step * 10**decade``, so rising decades go towards infinity and
    falling ones towards the origin. The answer is the first slope that settles, since rounding
    spoils those farther out, or else the last. It is infinite if the density vanishes.
    """
    distances = step * 10.0 ** np.array(decades)
    resolved = max(np.sum(np.abs(distances) > 1e-12 * abs(origin)), 2)
    slopes = -np.diff(log_density(origin + distances[:resolved])) / np.log(10)
    changes = np.abs(np.diff(slopes))
    settled = (changes[1:] < 0.01) & (changes[1:] < changes[:-1]) & (slopes[2:] > -0.01)
    power = slopes[2:][settled][0] if settled.any() else slopes[-1]
    return float(power) if power < 1e12 else np.inf


@quietly
def tail_shape(log_density: Callable[[Array], Array], far: float) -> tuple[float, float]:
    """Fit -|x / scale|**shape to a log density beyond ``far``, and return the shape and the scale.

    A normal has shape 2 and an exponential 1. Both numbers are 0 if the density vanishes, and the
    scale is 0 if the tail is too heavy for it to be measured.
    """
    near, farther = -log_density(far * np.array([1.0, 10.0]))
    shape = round(float(np.nan_to_num(np.log10(farther / near), posinf=0)), 2)
    return shape, float(10 * abs(far) / farther ** (1 / shape)) if shape > 0.5 else 0.0
