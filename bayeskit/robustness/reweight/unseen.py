"""Whether a new prior puts posterior mass where a fit has no draws."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from bayeskit.fitting import Fit
from bayeskit.model.likelihood import Points
from bayeskit.model.lookup import element_names
from bayeskit.numerics import Array
from bayeskit.numerics.blas import one_blas_thread
from bayeskit.priors import Prior
from bayeskit.robustness.reweight.change import Change, Drawn
from bayeskit.robustness.reweight.marginal import LaplaceMarginal, Tilt, no_tilt
from bayeskit.robustness.reweight.pool import PROBE_LEVELS, Weights
from bayeskit.robustness.reweight.walk import UnconstrainedDraws, Walk
from bayeskit.sampling.parameterisation import whole_target
from bayeskit.sampling.target import Target, coordinates_of

# A run of NUTS that just passes its checks leaves about half of this beyond its draws.
MAX_UNSEEN = 4e-3
_MOST_WALKS = 25  # for one prior; more would cost as much as NUTS


@dataclass(frozen=True, eq=False)
class _Walks:
    """A posterior's marginal along each coordinate, computed when it is first needed."""

    draws: UnconstrainedDraws
    marginals: dict[int, LaplaceMarginal] = field(default_factory=dict)

    @staticmethod
    def of(target: Target, points: Points, fit: Fit) -> _Walks:
        draws = {name: point.x for name, point in points.items()} | dict(fit.sample.latent)
        return _Walks(
            UnconstrainedDraws(target, coordinates_of(target, draws).reshape(-1, target.size))
        )

    @property
    def target(self) -> Target:
        return self.draws.target

    def along(self, column: int) -> LaplaceMarginal:
        if column not in self.marginals:
            self.marginals[column] = LaplaceMarginal.of(Walk(self.draws, column))
        return self.marginals[column]

    def landmarks(self, name: str, prior: Prior) -> Array:
        """Return a prior's typical values as coordinates, lest a walk step over a spike."""
        plain = [piece for _, piece, _ in prior.pieces if piece.proper and not piece.hyperpriors]
        if not plain or name not in self.target.unknowns:
            return np.empty(0)
        values = np.concatenate([piece.quantile(PROBE_LEVELS) for piece in plain])
        rows = np.tile(self.draws.rows[0], (len(values), 1))
        return self.target.coordinates({name: values}, rows)[:, self.target.column_of(name)]


def _walks_under_fitted_priors(fit: Fit) -> _Walks:
    return _Walks.of(whole_target(fit.model), fit.sample.points, fit)


@one_blas_thread()
def covers(fit: Fit, change: Change, weights: Weights[Drawn]) -> bool:
    """Return whether the reweighted draws miss no more posterior mass than NUTS would."""
    if len(change.priors) > _MOST_WALKS or any(
        len(belief.prior.pieces) > 1 for belief in change.beliefs
    ):
        return False
    # Several changed priors can create a mode that none creates alone, so the walks must then be
    # made under the new model. The fit's walks serve for one prior, or for beliefs alone, whose
    # density is bounded.
    shared = len(change.priors) + bool(change.beliefs) <= 1 and not change.joint_priors
    target = whole_target(change.before if shared else change.after)
    changed = {target.column_of(name): (name, new) for name, (_, new) in change.priors.items()}
    columns = sorted({*changed, *_columns(target, [*change.joint_priors, *_believed(change)])})
    if len(columns) > _MOST_WALKS:
        return False
    if shared:
        walks = fit.cached(_walks_under_fitted_priors)
    else:
        walks = _Walks.of(target, change.carried(fit.sample.points), fit)
    if not walks.draws.has_a_peak:
        return False

    @cache
    def forward(marginal: LaplaceMarginal) -> Array:
        return change.log_ratio(walks.target.values(marginal.coordinates))

    old, new = (no_tilt, forward) if shared else (lambda marginal: -forward(marginal), no_tilt)
    for column in columns:
        marginal = walks.along(column)
        if column in changed:
            marginal = marginal.with_stops_at(walks.landmarks(*changed[column]))
        if not _is_seen(marginal.refined(new), old, new, weights):
            return False
    return True


def _is_seen(marginal: LaplaceMarginal, old: Tilt, new: Tilt, weights: Weights[Drawn]) -> bool:
    """Return whether the draws cover one coordinate's marginal under the new prior."""
    if marginal.is_obscured(new):
        return False
    found = marginal.unseen(old, new, weights.shares[0], weights.log_evidence[0])
    if found.leverage <= MAX_UNSEEN:
        return True
    # Tails that are heavy under either prior are no fault of the weights.
    usual = marginal.unseen(old, old, np.full(len(marginal.draws), 1 / len(marginal.draws)), 0.0)
    return found.mass <= MAX_UNSEEN and found.leverage <= 2 * usual.leverage


def _believed(change: Change) -> list[str]:
    """Return the unknowns that the new beliefs name or, for a derived quantity, all of them."""
    model = change.after
    named = {name for belief in change.beliefs for name in belief.expression.variables} - {
        *model.known
    }
    every = [*model.unknowns, *model.joint_priors]
    return sorted(named) if named <= {*every} else every


def _columns(target: Target, names: Iterable[str]) -> Iterator[int]:
    for name in names:
        if place := target.slices.get(name):
            yield from range(place.start, place.stop)
        else:  # it is declared element by element, or as an element of an array
            yield from map(target.column_of, element_names(target.model, name))
