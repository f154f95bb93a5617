"""The likelihood of a two-by-two table for its log odds ratio theta, given its margins.

With m events in all, the number k in the treated arm has Fisher's noncentral hypergeometric
distribution: P(k) is proportional to C(n1, k) C(n0, m - k) exp(k theta). The control arm's risk
drops out, and an empty cell needs no correction.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.errors import InputError
from bayeskit.factories.parts.binomial import empirical_logit
from bayeskit.numerics import Array, log_sum_exp

if TYPE_CHECKING:
    from bayeskit.graph import Tensor

_KNOTS = 384
_MARGIN = 20.0  # past the outermost bend, the log likelihood is straight to within exp(-20)
_MOST_EVENTS, _MOST_PATIENTS = 10**7, 2**31 - 1  # for memory, and for SciPy's sampler
_MOST_LOG_ODDS = 30.0  # past it, a simulated table is as extreme as its margins allow


def room(events: Array, trials: Array) -> tuple[Array, Array]:
    """Return how far the treated arm's count could fall, and rise, within the same margins."""
    others = trials - events
    return np.minimum(events[1], others[0]), np.minimum(events[0], others[1])


def check_sizes(events: Array, trials: Array) -> None:
    if np.any(np.add(*room(events, trials)) > _MOST_EVENTS) or np.any(
        trials.sum(axis=0) > _MOST_PATIENTS
    ):
        raise InputError(
            f"A study has over {_MOST_EVENTS:,} events or {_MOST_PATIENTS:,} patients, which is "
            'too many for its conditional likelihood. Give likelihood="normal".'
        )


def rows(events: Array, trials: Array) -> Array:
    """Return each table's row for `logit_normal`, which costs the same to read at any size."""
    if not events.size:
        return np.empty((0, len(_row(1.0, 0.0, 1.0, 1.0))))
    return np.array([_row(*table) for table in np.vstack([events, trials]).T.tolist()])


@lru_cache(maxsize=256)  # leaving out each study asks for the same tables again
def _row(control: float, treated: float, n0: float, n1: float) -> Array:
    from bayeskit.factories.parts.logit_normal import tabulated_group

    events, trials = np.array([control, treated]), np.array([n0, n1])
    down, up = map(int, room(events, trials))
    shifts = np.arange(-down, up + 1)  # of the treated count, from the one observed
    k, rest = treated + shifts[:-1], control - shifts[:-1]
    bends = np.log((k + 1) * (n0 - rest + 1) / ((n1 - k) * rest))  # where P(k + 1) = P(k)
    log_weights = np.r_[0, -np.cumsum(bends)]
    log_weights -= log_weights[down]

    # The count is a sum of independent Bernoullis, so by Hoeffding's bound all but 1e-16 of its
    # mass lies within this reach of its mode.
    knots = np.linspace(bends[0] - _MARGIN, bends[-1] + _MARGIN, _KNOTS)
    reach = int(4.4 * np.sqrt(len(bends))) + 2
    width = min(2 * reach + 1, len(shifts))
    starts = np.clip(np.searchsorted(bends, knots) - reach, 0, len(shifts) - width)
    near = starts[:, None] + np.arange(width)
    values = -log_sum_exp(log_weights[near] + shifts[near] * knots[:, None])

    logits, errors = empirical_logit(events, trials - events)
    precision = float(1 / (errors @ errors))
    return tabulated_group(down, up, logits[1] - logits[0], precision, knots, values)


def logp(count: Tensor, theta: Tensor, events: Tensor, trials: Tensor, row: Tensor) -> Tensor:
    """Return the log probability of each treated arm's count, from that of the one observed."""
    import pytensor.tensor as pt

    from bayeskit.factories.parts.logit_normal import interpolated_graph

    shift = (count - events[:, 1])[:, None] * np.array([-1, 1])
    cells, moved = (pt.concatenate([x, trials - x], axis=1) for x in (events, events + shift))
    orderings = (pt.gammaln(cells + 1) - pt.gammaln(moved + 1)).sum(axis=1)
    return interpolated_graph(theta, row) + shift[:, 1] * theta + orderings


def random(
    theta: Array, events: Array, trials: Array, row: Any = None, rng: Any = None, size: Any = None
) -> Array:
    """Draw the treated arms' counts. ``events`` and ``trials`` have a pair for each table."""
    from scipy.stats import nchypergeom_fisher

    if not np.size(events):
        return np.zeros(np.shape(theta) if size is None else size)
    odds = np.exp(np.clip(theta, -_MOST_LOG_ODDS, _MOST_LOG_ODDS))
    margins = trials.sum(axis=-1), trials[..., 1], events.sum(axis=-1)
    return np.asarray(nchypergeom_fisher.rvs(*margins, odds, size=size, random_state=rng))
