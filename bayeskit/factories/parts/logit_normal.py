"""Groups of counts whose log odds, log odds ratios or log rates are mu + tau * e, for a normal e.

A group is a row of numbers, made by `binomial_groups`, `poisson_groups` or `tabulated_group`. Its
log likelihood is concave, with a slope that falls from ``hits`` to minus ``misses``.

In e, each group's integrand is log-concave. That makes a trapezoid rule about its mode converge
geometrically, and rejection sampling exact. The loops adapt to each group, so they are in Numba.
"""

import math
from typing import Any

import numpy as np

from bayeskit.compile_cache import cached_njit
from bayeskit.factories.parts.patch import NO_PATCH
from bayeskit.numerics import LOG_SQRT_2PI, Array, Floats

# Node k lies _OFFSETS[k] steps from the origin: evenly spaced nearby, ever sparser far away.
_OFFSETS = 10 * np.sinh(np.arange(400) / 10)
_WIDTHS = np.cosh(np.arange(400) / 10)

# A group's columns: how often it occurs, its slopes, a rough estimate with its precision, and what
# must be added to its effect to give its log odds.
TIMES, _HITS, _MISSES, _ESTIMATE, _PRECISION, _OFFSET = range(6)
_FIRST_KNOT, _KNOT_STEP, _PIECES = range(6, 9)  # only a tabulated group has these
_DEGREE = 5
_RARITY = 1e8  # misses for each hit, in the binomial that stands for a Poisson
_WIDEST = 1e8  # the tau at which rounding costs as many digits as the limit for a large tau does
_MOST_RISE = 100.0  # above the peak, in nats. Far from the data, rounding would overflow.

type _Triple = tuple[float, float, float]
type _Given = tuple[float, float, Array]  # mu, tau and a group


def binomial_groups(hits: Array, misses: Array) -> Array:
    """Return a row for each pair of counts. The likelihoods leave out the binomial coefficients."""
    estimates = np.log((hits + 0.5) / (misses + 0.5))
    precisions = (hits + 0.5) * (misses + 0.5) / (hits + misses + 1)
    return np.column_stack([np.ones(len(hits)), hits, misses, estimates, precisions, 0 * hits])


def poisson_groups(events: Array, exposure: Array) -> Array:
    """Return a row for each count, as a binomial so rare that it is Poisson to 8 digits.

    A true Poisson's log likelihood falls so fast that rounding would swamp it far from the data.
    Each likelihood leaves out a constant.
    """
    rows = binomial_groups(events, _RARITY * (events + 0.5))
    rows[:, _OFFSET] = np.log(exposure / (rows[:, _HITS] + rows[:, _MISSES]))
    rows[:, _ESTIMATE] -= rows[:, _OFFSET]
    return rows


def tabulated_group(
    hits: float, misses: float, estimate: float, precision: float, knots: Array, values: Array
) -> Array:
    """Return the row of a log likelihood with these values at even knots, and straight beyond."""
    from scipy.interpolate import make_interp_spline

    spline = make_interp_spline(knots, values, _DEGREE)
    pieces = [spline(knots, power) / math.factorial(power) for power in range(_DEGREE, -1, -1)]
    step = (knots[-1] - knots[0]) / (len(knots) - 1)
    return np.r_[1, hits, misses, estimate, precision, 0, knots[0], step, np.ravel(pieces, "F")]


@cached_njit
def _binomial(odds: float, hits: float, misses: float) -> _Triple:
    small = math.exp(-abs(odds))
    rare, trials = small / (1 + small), hits + misses
    against = misses if odds > 0 else hits
    value = -against * abs(odds) - trials * math.log1p(small)
    return value, math.copysign(1.0, odds) * (trials * rare - against), trials * rare * (1 - rare)


@cached_njit
def _interpolated(odds: float, group: Array) -> _Triple:
    distance, step = odds - group[_FIRST_KNOT], group[_KNOT_STEP]
    last = (len(group) - _PIECES) // (_DEGREE + 1) - 1
    if not distance > 0:
        return group[_PIECES + _DEGREE] + group[_HITS] * distance, group[_HITS], 0.0
    if distance >= last * step:
        return group[-1] - group[_MISSES] * (distance - last * step), -group[_MISSES], 0.0
    piece = int(distance / step)
    x, start = distance - piece * step, _PIECES + piece * (_DEGREE + 1)
    value = slope = bend = 0.0
    for index in range(start, start + _DEGREE + 1):  # Horner's rule
        value, slope, bend = value * x + group[index], slope * x + value, bend * x + slope
    return value, slope, max(-2 * bend, 0.0)


def interpolated_graph(effects: Any, groups: Any) -> Any:
    """Return the value of `_interpolated` as a PyTensor graph, for a vector of effects."""
    import pytensor.tensor as pt

    distance, step = effects - groups[:, _FIRST_KNOT], groups[:, _KNOT_STEP]
    last = (groups.shape[1] - _PIECES) // (_DEGREE + 1) - 1
    inside = pt.clip(distance, 0, last * step)
    piece = pt.clip((inside / step).astype("int64"), 0, last)
    x, start, value = inside - piece * step, _PIECES + piece * (_DEGREE + 1), 0.0
    for index in range(_DEGREE + 1):
        value = value * x + groups[pt.arange(groups.shape[0]), start + index]
    slope = pt.where(distance < 0, groups[:, _HITS], -groups[:, _MISSES])
    return value + slope * (distance - inside)


@cached_njit
def _term(e: float, mu: float, tau: float, group: Array) -> _Triple:
    """Return the log integrand, the group's score in the log odds, and its information."""
    if len(group) > _FIRST_KNOT:
        value, score, information = _interpolated(mu + tau * e, group)
    else:
        value, score, information = _binomial(
            mu + tau * e + group[_OFFSET], group[_HITS], group[_MISSES]
        )
    return value - e * e / 2, score, information


@cached_njit
def given_effects(groups: Array, rows: Array, effects: Array) -> Array:
    """Return the log likelihood of each of these rows of ``groups``, at the effect beside it."""
    result = np.empty(len(rows))
    for index in range(len(rows)):
        result[index] = _term(0.0, effects[index], 0.0, groups[rows[index]])[0]
    return result


@cached_njit
def _peak(mu: float, tau: float, group: Array) -> _Triple:
    """Return the mode, and the log integrand and its curvature there, by bracketed Newton steps."""
    low, high, weight = -tau * group[_MISSES], tau * group[_HITS], group[_PRECISION]
    e = tau * weight * (group[_ESTIMATE] - mu) / (1 + tau * tau * weight)
    e = min(max(e, low), high)
    for _ in range(100):
        value, score, information = _term(e, mu, tau, group)
        slope, curvature = tau * score - e, 1 + tau * tau * information
        if slope * slope < 1e-3 * curvature and abs(tau * slope) < 0.1 * curvature:
            break
        low, high = (e, high) if slope > 0 else (low, e)
        e += slope / curvature
        if not low < e < high:
            e = (low + high) / 2
    return e, value, curvature


@cached_njit
def _grid(
    mu: float, tau: float, group: Array, mode: float, curvature: float
) -> tuple[float, float]:
    """Return where the nodes are densest, and a step that resolves the peak and the logistic."""
    if not curvature < tau * tau:
        return mode, 1.1 / math.sqrt(curvature + 3 * tau * tau)
    # The logistic bends more sharply than the peak, and may cut it off some way from the mode.
    bend = (group[_ESTIMATE] - mu) / tau
    distance, reach = abs(bend - mode), 6 / math.sqrt(curvature)
    sharpness = min(tau * tau, 1e16 * curvature) if distance < reach + 20 / tau else 0.0
    return bend if distance < reach else mode, 1.1 / math.sqrt(curvature + 3 * sharpness)


@cached_njit
def log_marginal(mu: float, tau: float, groups: Array) -> Array:
    """Return the groups' log likelihood with their effects integrated out, and its two slopes."""
    if not tau > _WIDEST:
        return _by_quadrature(mu, tau, groups)
    # Rounding would swamp mu + tau * e. But beside so wide a normal, a likelihood is a step, whose
    # mass depends only on mu / tau, or a spike, whose mass also falls as 1 / tau.
    shrink = _WIDEST / tau
    value, in_mu, _ = _by_quadrature(mu * shrink, _WIDEST, groups)
    spikes = 0.0
    for group in groups:
        spikes += group[TIMES] if group[_HITS] and group[_MISSES] else 0.0
    in_mu *= shrink
    return np.array([value + spikes * math.log(shrink), in_mu, -(in_mu * mu + spikes) / tau])


@cached_njit
def _by_quadrature(mu: float, tau: float, groups: Array) -> Array:
    result = np.zeros(3)
    for group in groups:
        mode, top, curvature = _peak(mu, tau, group)
        origin, step = _grid(mu, tau, group, mode, curvature)
        mass = in_mu = in_tau = 0.0
        for side in (1, -1):
            for node in range(side < 0, len(_OFFSETS)):
                e = origin + side * step * _OFFSETS[node]
                value, score, _ = _term(e, mu, tau, group)
                weight = math.exp(min(value - top, _MOST_RISE)) * _WIDTHS[node]
                score = e / tau if curvature > 2 else score  # equal on average, and steadier
                mass += weight
                in_mu += weight * score
                in_tau += weight * score * e
                if not (weight > 1e-7 * mass or side * (mode - e) > 0):
                    break
        result[0] += group[TIMES] * (top + math.log(mass * step) - LOG_SQRT_2PI)
        result[1] += group[TIMES] * in_mu / mass
        result[2] += group[TIMES] * (in_tau / mass - (1 / tau if curvature > 2 else 0))
    return result


@cached_njit
def patched(at: Array, groups: Array, patch: Array) -> Array:
    """Return `log_marginal` at (mu, tau), from the polynomial of `patch.patch` inside its box."""
    mu, tau = at[0], at[1]
    if not (patch[0] < mu < patch[2] and patch[1] < tau < patch[3]):
        return log_marginal(mu, tau, groups)
    size, result = round(math.sqrt(len(patch) - 4)), np.zeros(3)
    rows = _chebyshev(mu, patch[0], patch[2], size)
    columns = _chebyshev(tau, patch[1], patch[3], size)
    for row in range(size):
        for column in range(size):
            coefficient = patch[4 + row * size + column]
            result[0] += coefficient * rows[0, row] * columns[0, column]
            result[1] += coefficient * rows[1, row] * columns[0, column]
            result[2] += coefficient * rows[0, row] * columns[1, column]
    return result


@cached_njit
def with_separate_means(at: Array, groups: Array) -> Array:
    """Return `log_marginal` and its slopes, where ``at`` has each group's own mu, and then tau."""
    result = np.zeros(len(at) + 1)
    for row in range(len(groups)):
        value, in_mu, in_tau = log_marginal(at[row], at[-1], groups[row : row + 1])
        result[0] += value
        result[1 + row] = in_mu
        result[-1] += in_tau
    return result


@cached_njit
def _chebyshev(x: float, low: float, high: float, size: int) -> Array:
    """Return the first ``size`` Chebyshev polynomials on this range at x, and their slopes."""
    slope, found = 2 / (high - low), np.zeros((2, size))
    t = (x - low) * slope - 1
    found[0, 0], found[0, 1], found[1, 1] = 1, t, slope
    for k in range(2, size):
        found[0, k] = 2 * t * found[0, k - 1] - found[0, k - 2]
        found[1, k] = 2 * (t * found[1, k - 1] + slope * found[0, k - 1]) - found[1, k - 2]
    return found


@cached_njit
def draw_log_odds(rng: Any, mu: Array, tau: Array, groups: Array) -> Array:
    """Draw each group's effect exactly, by rejection from tangents on either side of the mode."""
    result = np.empty((len(groups), len(mu)))
    for row, group in enumerate(groups):
        for draw in range(len(mu)):
            given = mu[draw], tau[draw], group
            mode, top, curvature = _peak(*given)
            left, left_height, rise = _tangent(mode, top, -1.4 / math.sqrt(curvature), given)
            right, right_height, fall = _tangent(mode, top, 1.4 / math.sqrt(curvature), given)
            apex = (right_height - left_height + rise * left - fall * right) / (rise - fall)
            roof = left_height + rise * (apex - left)
            for _ in range(10_000):
                drop = rng.standard_exponential()
                e = apex - drop / (rise if rng.random() * (rise - fall) < -fall else fall)
                if _term(e, *given)[0] > roof - drop - rng.standard_exponential():
                    break
            result[row, draw] = mu[draw] + tau[draw] * e
    return result


@cached_njit
def _tangent(mode: float, top: float, reach: float, given: _Given) -> _Triple:
    """Return a point where the log integrand has begun to fall, and its value and slope there."""
    for _ in range(200):
        value, score, _ = _term(mode + reach, *given)
        if 0.3 < top - value < 4:
            break
        reach *= 1.5 if top - value < 1 else 0.6
    return mode + reach, value, given[1] * score - mode - reach


@cached_njit
def _at_each(rows: Array, groups: Array, patch: Array) -> Array:
    result = np.empty(len(rows))
    for index in range(len(rows)):
        result[index] = patched(rows[index], groups, patch)[0]
    return result


def marginal(mu: Floats, tau: Floats, groups: Array, patch: Array) -> Array:
    """Return the value of `patched` at arrays of mu and tau."""
    if not (np.ndim(mu) and np.ndim(tau)):  # quadrature over one of them wants every digit
        patch = NO_PATCH
    at = np.stack(np.broadcast_arrays(mu, tau), -1).astype(float)
    return _at_each(at.reshape(-1, 2), groups, patch).reshape(at.shape[:-1])
