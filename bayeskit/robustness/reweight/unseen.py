"""Whether one new prior puts posterior mass where a fit has no draws.

No diagnostic of the weights can see a mode or a tail that no draw visited. The mass at such a place
is the weight of a draw there, times the number of draws that were to be expected there.
`Weights.log_unseen` takes that number to be one, which needs no likelihood, but fails every wider
prior. A sweep answers by adding a fit. For a single prior that would waste a run of NUTS, so
`covers` measures the number by Laplace's method, along a `Walk` of each changed unknown.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from bayeskit import progress
from bayeskit.fitting import Fit
from bayeskit.model import Points, element_names
from bayeskit.numerics import Array, Floats, Mask, one_blas_thread, quietly
from bayeskit.priors import Prior
from bayeskit.robustness.reweight.change import Change, Drawn
from bayeskit.robustness.reweight.pool import PROBE_LEVELS, Weights
from bayeskit.robustness.reweight.walk import Stop, UnconstrainedDraws, Walk
from bayeskit.sampling import Target, coordinates_of, whole_target

# A run of NUTS that just passes its checks leaves about half of this beyond its draws.
MAX_UNSEEN = 4e-3
_MOST_WALKS = 25  # for one prior; more would cost as much as NUTS
_REFINEMENTS = 20
_NEGLIGIBLE = 30.0  # nats below the highest stop
_NO_DIGITS = 1e13  # nats, past which rounding spoils the difference of two log densities
_FEWEST = 10  # draws that measure the mass between two stops
_FAR = 4.0  # sds from the mean

type _LogRatio = Callable[[_Marginal], Array]  # of one prior to another, at each stop of a walk


@one_blas_thread()
@progress.job("Checking the tails")
def covers(fit: Fit, change: Change, weights: Weights[Drawn]) -> bool:
    """Return whether the reweighted draws miss no more posterior mass than NUTS would."""
    if not fit.model.has_gradient:  # the fit's notes say that this could not be checked
        return True
    has_mixed_belief = any(len(belief.prior.pieces) > 1 for belief in change.beliefs)
    if has_mixed_belief or len(change.priors) > _MOST_WALKS:
        return False
    # Several changed priors can create a mode that none creates alone, so the walks must then be
    # made under the new model. The fit's walks serve for one prior, or for beliefs alone, whose
    # density is bounded.
    reuses_walks = len(change.priors) + bool(change.beliefs) <= 1 and not change.joint_priors
    target = whole_target(
        change.before if reuses_walks else change.after, fit.sample.is_interpreted
    )
    changed = {target.column_of(name): (name, new) for name, (_, new) in change.priors.items()}
    columns = sorted({*changed, *_columns(target, [*change.joint_priors, *_believed(change)])})
    if len(columns) > _MOST_WALKS:
        return False
    if reuses_walks:
        walks = fit.cached(_walks_under_fitted_priors)
    else:
        walks = _Walks.of(target, change.carried(fit.sample.points), fit)
    if not walks.draws.has_a_peak:
        return False

    @cache
    def new_over_old(marginal: _Marginal) -> Array:
        return change.log_ratio(walks.target.values(marginal.coordinates))

    # Each is relative to the prior under which the walks were made.
    old, new = (
        (_unchanged, new_over_old)
        if reuses_walks
        else (lambda marginal: -new_over_old(marginal), _unchanged)
    )
    for column in columns:
        marginal = walks.along(column)
        if column in changed:
            marginal = marginal.with_stops_at(walks.landmarks(*changed[column]))
        if not _is_seen(marginal.refined(new), old, new, weights):
            return False
    return True


def _is_seen(marginal: _Marginal, old: _LogRatio, new: _LogRatio, weights: Weights[Drawn]) -> bool:
    """Return whether the draws cover one coordinate's marginal under the new prior."""
    if marginal.is_obscured(new):
        return False
    found = marginal.unseen(old, new, weights.shares[0], weights.log_evidence[0])
    if found.leverage <= MAX_UNSEEN:
        return True
    # Tails that are heavy under the old prior too are no fault of the weights.
    usual = marginal.unseen(old, old, np.full(len(marginal.draws), 1 / len(marginal.draws)), 0.0)
    return found.mass <= MAX_UNSEEN and found.leverage <= 2 * usual.leverage


def _believed(change: Change) -> list[str]:
    """Return the unknowns that the new beliefs name or, for a derived quantity, all of them."""
    model = change.after
    named = {name for belief in change.beliefs for name in belief.expression.variables}
    named -= {*model.known}
    every = [*model.unknowns, *model.joint_priors]
    return sorted(named) if named <= {*every} else every


def _columns(target: Target, names: Iterable[str]) -> Iterator[int]:
    """Yield the target's coordinates that belong to these unknowns."""
    for name in names:
        if place := target.slices.get(name):
            yield from range(place.start, place.stop)
        else:  # it is declared element by element, or as an element of an array
            yield from map(target.column_of, element_names(target.model, name))


@dataclass(frozen=True, eq=False)
class _Walks:
    """A posterior's marginal along each coordinate, computed when it is first needed."""

    draws: UnconstrainedDraws
    marginals: dict[int, _Marginal] = field(default_factory=dict)

    @staticmethod
    def of(target: Target, points: Points, fit: Fit) -> _Walks:
        draws = {name: point.x for name, point in points.items()} | dict(fit.sample.latent)
        return _Walks(
            UnconstrainedDraws(target, coordinates_of(target, draws).reshape(-1, target.size))
        )

    @property
    def target(self) -> Target:
        return self.draws.target

    def along(self, column: int) -> _Marginal:
        if column not in self.marginals:
            self.marginals[column] = _Marginal.of(Walk(self.draws, column))
        return self.marginals[column]

    def landmarks(self, name: str, prior: Prior) -> Array:
        """Return a prior's typical values as coordinates, so that no walk steps over a spike."""
        plain = [piece for _, piece, _ in prior.pieces if piece.proper and not piece.hyperpriors]
        if not plain or name not in self.target.unknowns:
            return np.empty(0)
        values = np.concatenate([piece.quantile(PROBE_LEVELS) for piece in plain])
        rows = np.tile(self.draws.rows[0], (len(values), 1))
        return self.target.coordinates({name: values}, rows)[:, self.target.column_of(name)]


def _walks_under_fitted_priors(fit: Fit) -> _Walks:
    return _Walks.of(whole_target(fit.model, fit.sample.is_interpreted), fit.sample.points, fit)


class _Unseen(NamedTuple):
    """The share of a posterior that lies where there are no draws."""

    mass: float
    leverage: float  # with each part beyond four sds scaled up by its pull on the variance


@dataclass(frozen=True, eq=False)
class _Marginal:
    """One coordinate's marginal log density, known at the stops of a walk."""

    walk: Walk
    stops: tuple[Stop, ...] = ()  # in ascending order

    @staticmethod
    @quietly
    def of(walk: Walk) -> _Marginal:
        return _Marginal(walk)._with(walk.stops())

    def _with(self, stops: Iterable[Stop]) -> _Marginal:
        by_place = {stop.place: stop for stop in (*stops, *self.stops)}
        return replace(self, stops=tuple(by_place[place] for place in sorted(by_place)))

    @cached_property
    def places(self) -> Array:
        return np.array([stop.place for stop in self.stops])

    @cached_property
    def coordinates(self) -> Array:
        """The position of each stop, in the target's coordinates."""
        return self.walk.coordinates(self.stops)

    @property
    def draws(self) -> Array:
        return self.walk.draws.rows[:, self.walk.column]

    @quietly
    def with_stops_at(self, places: Array) -> _Marginal:
        """Return the marginal with further stops at these places."""
        known, added = self.places, []
        for place in np.setdiff1d(places[np.isfinite(places)], known):
            near = [self.stops[index].peak for index in np.argsort(abs(known - place))[:2]]
            added.append(self.walk.stop(place, [peak.z for peak in near], near[0].axes))
        return self._with(added)

    @quietly
    def refined(self, log_ratio: _LogRatio) -> _Marginal:
        """Return the marginal with further stops around each peak that has no draws."""
        marginal = self
        for _ in range(_REFINEMENTS):
            # The curvature is too noisy to find peaks by.
            places, heights = (
                marginal.places,
                marginal._reweighted([s.peak.height for s in marginal.stops], log_ratio),
            )
            coarse = _beside_peaks(places, heights) & (marginal._between_stops(1.0) == 0)
            if not coarse.any():
                break
            marginal = marginal.with_stops_at((places[:-1] + places[1:])[coarse] / 2)
        return marginal

    @quietly
    def is_obscured(self, log_ratio: _LogRatio) -> bool:
        """Return whether rounding error could hide a mode under the new prior.

        That is so at a place that the likelihood favours, where the old log prior is too low to be
        subtracted accurately.
        """
        logs = np.array([stop.peak.height for stop in self.stops])
        if not (lifted := (logs < -_NO_DIGITS) & (logs + log_ratio(self) > logs * 1e-9)).any():
            return False
        fits = self.walk.likelihood(self.coordinates)[0]
        return bool((fits[lifted] > fits[logs.argmax()] - _NEGLIGIBLE).any())

    @quietly
    def unseen(
        self, before: _LogRatio, after: _LogRatio, shares: Array, log_evidence: float
    ) -> _Unseen:
        """Return the share of the posterior under ``after`` that lies where there are no draws.

        The draws were made under ``before``, and have these ``shares`` under ``after``, whose
        ``log_evidence`` is relative to theirs.
        """
        places, even = self.places, 1 / len(self.draws)
        logs = [stop.log_mass for stop in self.stops]
        heights = self._reweighted(logs, after)
        old, new = _log_masses(places, self._reweighted(logs, before)), _log_masses(places, heights)
        corrections = self._corrections(old, even)
        # A cell with no draws held about one draw's share at most, whatever Laplace's method says.
        excess = np.fmax(old + corrections - np.log(even), 0)
        # A spike in either prior distorts the correction made under it, so take the larger.
        corrections = np.fmax(corrections - log_evidence, self._corrections(new, shares))
        masses = np.exp(new + corrections - excess)
        draws = np.clip(self.draws, places[0], places[-1])
        mean = shares @ draws
        heavier = np.where(heights[:-1] > heights[1:], places[:-1], places[1:])
        pulls = np.maximum((heavier - mean) ** 2 / (_FAR**2 * shares @ (draws - mean) ** 2), 1)
        empty = (self._between_stops(1.0) == 0) & (masses != 0)
        return _Unseen(float(masses[empty].sum()), float(masses[empty] @ pulls[empty]))

    def _corrections(self, logs: Array, shares: Floats) -> Array:
        """Return what to add to each cell's Laplace log mass to match the nearest draws."""
        errors, cells = np.log(self._between_stops(shares)) - logs, np.arange(len(logs))
        if not (measured := (self._between_stops(1.0) >= _FEWEST) & np.isfinite(errors)).any():
            return logs + np.nan
        return np.interp(cells, cells[measured], errors[measured])

    def _reweighted(self, logs: list[float], log_ratio: _LogRatio) -> Array:
        """Return the stops' log densities under another prior; -inf where rounding spoils them."""
        heights = logs + log_ratio(self)
        return np.where(np.isfinite(heights) & (np.abs(logs) < _NO_DIGITS), heights, -np.inf)

    def _between_stops(self, weights: Floats) -> Array:
        """Return the total weight of the draws strictly between each stop and the next."""
        places = self.places
        cells = np.searchsorted(places, self.draws)
        between = places[cells.clip(max=len(places) - 1)] != self.draws
        return np.bincount(cells, between * weights, len(places) + 1)[1:-1].astype(float)


def _unchanged(marginal: _Marginal) -> Array:
    """Return the log ratio of a prior to itself."""
    return np.zeros(len(marginal.stops))


def _beside_peaks(places: Array, heights: Array) -> Mask:
    """Mark the cells that fall steeply from a local maximum that may be high enough to matter."""
    rises, widths = np.diff(heights), np.diff(places)
    slopes = rises / widths
    reach = heights[1:-1] + np.maximum(slopes[:-1] * widths[1:], -slopes[1:] * widths[:-1])
    peak = (rises[:-1] > 0) & (rises[1:] < 0) & (reach > heights.max() - _NEGLIGIBLE)
    beside = np.r_[False, peak] | np.r_[peak, False]
    return beside & (np.abs(rises) > 1) & np.isfinite(rises)


def _log_masses(places: Array, heights: Array) -> Array:
    """Return each cell's log mass, taking the log density to be linear across it."""
    drops = np.nan_to_num(np.abs(np.diff(heights)), nan=np.inf, posinf=np.inf) + 1e-12
    tops = np.maximum(heights[:-1], heights[1:])
    return tops + np.log(np.diff(places) * -np.expm1(-drops) / drops)
