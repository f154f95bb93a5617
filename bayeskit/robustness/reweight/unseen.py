"""Whether a new prior puts posterior mass where a pool has no draws.

The mass at a place without draws is the weight of one draw there, times the number of draws that
were to be expected there, which is at most about one. `log_unseen` takes it to be one, and so needs
no likelihood and serves thousands of priors at once. But that bound fails every wider prior, which
only a sweep can mend, by adding a fit. For a single prior, `covers` measures the number instead.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from bayeskit.fitting import Fit
from bayeskit.model import Model
from bayeskit.model.likelihood import Points
from bayeskit.model.lookup import element_names
from bayeskit.model.specification import replacing_priors
from bayeskit.numerics import Array, inside
from bayeskit.numerics.blas import one_blas_thread
from bayeskit.numerics.point import Point, constrain, unconstrained
from bayeskit.priors import Prior
from bayeskit.robustness.reweight.change import Change, Drawn
from bayeskit.robustness.reweight.marginal import LaplaceMarginal, Tilt, no_tilt
from bayeskit.robustness.reweight.pool import Weights
from bayeskit.robustness.reweight.stack import TYPICAL_LEVELS, PriorStack, filled, joined
from bayeskit.robustness.reweight.walk import UnconstrainedDraws, Walk
from bayeskit.sampling.parameterisation import whole_target
from bayeskit.sampling.target import Target, coordinates_of

# A run of NUTS that just passes its checks leaves about half of this beyond its draws.
MAX_UNSEEN = 4e-3
_MOST_WALKS = 25  # for one prior; more would cost as much as NUTS
_MOST_HINTS = 16
# Places along an unconstrained coordinate whose draws run from 0 to 1. They reach 1,500.
_STRIDES = np.cumsum(1.5 ** np.arange(22)) / 10
_PLACES = np.r_[-_STRIDES, np.linspace(0, 1, 9), 1 + _STRIDES]
_COMBINATIONS = 600  # of those places, if there are several coordinates


# Many priors: a bound, from the weights at probes.


def log_unseen(weights: Weights[Points], priors: PriorStack, of_fits: Points) -> Array:
    """Return the log of the most mass that each prior could put at a probe without a draw.

    The probes are the priors' typical values, and ``of_fits``, which come from `fit_probes`.
    """
    probes, model = joined([priors.typical_values(weights.pool.points), of_fits]), priors.models[0]
    if _lists_every_peak(model, priors.names):
        return weights.log_unseen(probes, model.log_likelihood(probes))
    return weights.log_unseen(probes)


def fit_probes(fit: Fit, draws: Points) -> Points:
    """Return the points at which the likelihood could make a mode under another prior.

    ``draws`` has a row for each of the fit's draws, of the quantities whose priors will change.
    """
    model, rows = fit.model, list[dict[str, float]]()
    for name in (name for name in draws if name in model.unknowns):
        hints = np.sort(model.hints(name))
        hints = hints[np.linspace(0, len(hints) - 1, min(len(hints), _MOST_HINTS)).astype(int)]
        for piece in model.unknowns[name].pieces:
            rows += [{name: x} for x in inside(hints, piece.prior.support)]
    hinted = filled(rows, draws)
    return hinted if _lists_every_peak(model, draws) else joined([hinted, _far_points(fit, draws)])


def _lists_every_peak(model: Model, names: Collection[str]) -> bool:
    """Return whether the likelihood is a formula in this one parameter, with a few known peaks."""
    if model.beliefs or not (model.tractable and model.size == len(names) == 1):
        return False
    return 0 < len(model.hints(*names)) <= _MOST_HINTS


def _far_points(fit: Fit, draws: Points) -> Points:
    """Return points among and far beyond ``draws``, which have a row for each draw."""
    model = fit.model
    named = {*model.unknowns, *replacing_priors(model)}
    supports = {name: model.support(name) for name in draws if name in named}
    z = {name: unconstrained(draws[name], *support) for name, support in supports.items()}
    if joint := [name for name in draws if name not in supports]:
        target = whole_target(model)
        rows = coordinates_of(target, fit.quantities.draws).reshape(-1, target.size)
        z |= {name: rows[:, target.slices[name]] for name in joint}
    far = _overdispersed(z)
    points = {name: constrain(far[name], *support)[0] for name, support in supports.items()}
    for name in joint:
        moved = np.tile(rows[0], (len(far[name]), 1))
        moved[:, target.slices[name]] = far[name]
        points[name] = Point.at(target.values(moved)[1][name])
    return points


def _overdispersed(z: Mapping[str, Array]) -> dict[str, Array]:
    """Return spread-out coordinates. Several move out alone, together, and in opposite ways."""
    rng, found = np.random.default_rng(0), {}
    alone = sum(coordinates[0].size for coordinates in z.values()) == 1
    count = len(_PLACES) if alone else _COMBINATIONS
    # The chance that a coordinate of each point moves. If it does not, it takes a draw's value.
    moving = np.ones((count, 1)) if alone else rng.uniform(0, 1.5, (count, 1))
    for name, coordinates in z.items():
        draws = np.ma.masked_outside(
            coordinates.reshape(len(coordinates), -1), -1e299, 1e299
        )  # on a bound
        places = rng.permuted(np.tile(np.resize(_PLACES, count), (draws.shape[1], 1)), axis=1).T
        places[::2] = places[::2, :1]  # in half the points, an array's elements move alike
        far = np.ma.filled(draws.min(0) + places * draws.ptp(0), 0.0)
        stayed = draws.data[rng.integers(len(draws), size=count)]
        chosen = np.where(rng.random(far.shape) < moving, far, stayed)
        found[name] = chosen.reshape(count, *coordinates.shape[1:])
    return found


# One prior: an estimate, from walks along the likelihood.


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
        values = np.concatenate([piece.quantile(TYPICAL_LEVELS) for piece in plain])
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
