"""How location and scale models thin their parameters' tails, and what they cannot identify."""

import numpy as np

from bayeskit.numerics import Interval
from bayeskit.priors import Prior


def order_of(slot: Prior | float, *ends: float) -> float:
    """The least `Prior.order` at these ends; a known value has no tails."""
    return min(map(slot.order, ends)) if isinstance(slot, Prior) else np.inf


def location_decay(count: float, scale: Prior | float, own_tail: float = np.inf) -> Interval:
    """Far from the data, a location is reached by a large scale or by the noise's own tails."""
    return (count + min(order_of(scale, np.inf), count * own_tail) if count else 0.0,) * 2


def scale_decay(count: float, location: Prior | float) -> float:
    """A large scale thins each observation's density; an improper location gives some back."""
    return count + min(order_of(location, -np.inf, np.inf), 0) if count else 0.0


def unidentified(name: str, reason: str) -> str:
    return f"The data do not identify {name}: {reason}. Its posterior rests on the priors."
