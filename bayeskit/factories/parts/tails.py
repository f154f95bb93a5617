"""Tail rules for location and scale models, and the note on an unidentified parameter.

Each rule gives what the data add to a prior's tail index: see `Likelihood.likelihood_tail_index`.
"""

import numpy as np

from bayeskit.numerics import Array, Interval, tail_shape
from bayeskit.priors import Prior


def tail_index_of(slot: Prior | float, *ends: float) -> float:
    """Return the least `Prior.order` at these ends, or infinity for a known value."""
    return min(map(slot.order, ends)) if isinstance(slot, Prior) else np.inf


def location_tail_index(count: float, scale: Prior | float, noise_tail: float = np.inf) -> Interval:
    """Return the tail index of a location's likelihood from ``count`` observations.

    A location far from the data is explained either by a large scale or by outliers in the noise,
    whose tail index is ``noise_tail``. The likelier of the two sets the result.
    """
    return (count + min(tail_index_of(scale, np.inf), count * noise_tail) if count else 0.0,) * 2


def scale_tail_index(count: float, location: Prior | float) -> float:
    """Return the tail index of a scale's likelihood towards infinity.

    Each observation's density falls as 1 / scale. Integrating over an improper prior on the
    location cancels some of that.
    """
    return count + min(tail_index_of(location, -np.inf, np.inf), 0) if count else 0.0


def normal_tail_scale(slot: Prior | float) -> float:
    """Return the sd of a normal with as heavy an upper tail: 0 if known, inf for most priors."""
    if not isinstance(slot, Prior):
        return 0.0
    if slot.hyperpriors or np.isfinite(slot.order(np.inf)):
        return np.inf
    shape, scale = tail_shape(slot.logpdf, 1e20)
    if shape > 2 or slot.logpdf(1e21) == -np.inf:
        return 0.0
    return float(f"{scale / np.sqrt(2):.10g}") if shape == 2 else np.inf


def unidentified(name: str, reason: str) -> str:
    return f"The data do not identify {name}: {reason}. Its posterior rests on the priors."


def exp_moment_bounds(
    mu: Prior | float, tau: Prior | float, rates: Array, is_new: bool
) -> Interval:
    """Bound the order of the moments of exp(mu) in a hierarchy or, if ``is_new``, of a new group.

    ``rates`` are the exponential rates at which the groups' likelihoods fall for large effects.
    """
    # Given tau, the log is normal with variance share * tau². So the moment of order p is the mean
    # of exp(p² * share * tau² / 2), which tau's own tail has to outweigh.
    bounding, is_light = int(np.count_nonzero(rates)), np.isfinite(normal_tail_scale(mu))
    share = (not is_light) / max(bounding, 1) + is_new
    scale = normal_tail_scale(tau) * share**0.5 if share else 0
    most = 1 / scale if scale else np.inf
    if is_light:
        return most, most
    # Under a prior with heavier tails, the order is also below the likelihood's rate of decay.
    least = min(most, bounding * rates[rates > 0].min()) if bounding else 0.0
    return least, min(most, rates.sum()) if tail_index_of(mu, np.inf) < np.inf else most
