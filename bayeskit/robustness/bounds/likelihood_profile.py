"""What the data say at each value of one parameter, with any other unknown integrated out."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev

from bayeskit import progress
from bayeskit.claims.events import Event
from bayeskit.errors import InferenceError, InputError, NotApplicableError
from bayeskit.formatting import listed
from bayeskit.inference.exact import Exact
from bayeskit.inference.quantities import Quantities
from bayeskit.model import Model
from bayeskit.model.protocols import Tractable
from bayeskit.numerics import (
    POSITIVE,
    REAL,
    Array,
    Interval,
    first_true,
    inside,
    peaks,
    quietly,
)
from bayeskit.numerics.point import constrain, unconstrain
from bayeskit.priors import Normal, Point, Prior
from bayeskit.priors.base import search_grid

_NODES = chebyshev.chebpts2(9)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, 8))
_FINE = np.linspace(-1, 1, 400)[:-1]
_TOLERANCE = 1e-4  # of a panel's last coefficients; the interpolation is far closer
_NEGLIGIBLE = 20.0  # nats below the evidence
_MOST_PANELS = 300


@dataclass(frozen=True)
class Profile:
    log_likelihood: Callable[[Point], Array]
    chance: Callable[[Array], Array]  # of the event, were the parameter known to have this value
    grid: Array  # brackets every peak over the parameter's whole range
    jumps: Array  # where the chance jumps

    @staticmethod
    @quietly
    def of(model: Model, on: str, event: Event) -> Profile:
        prior, ends = model.unknowns[on], _range(model, on)
        hints = model.hints(on) if on in model.slots else ()
        marks = np.unique([*prior.landmarks, *hints, *event.ends * (event.quantity == on)])
        marks = marks[(ends[0] < marks) & (marks < ends[1])]
        rest = model.with_priors(**{on: float(inside(prior.median(), prior.support))})
        _require_exact(rest, on, event)

        def happens(x: Array) -> Array:
            return _happens(model, {on: Point.at(x)}, event)

        def log_likelihood(at: Point) -> Array:
            return model.log_likelihood({on: at}) + np.zeros_like(at.x)

        if not rest.size:
            grid = _outwards(marks, ends)
            return Profile(log_likelihood, happens, grid, _flips(happens, grid))
        table = _Table(partial(_given, model, on, event), prior, ends)
        return table.profile(marks, event if event.quantity == on else None)


def _range(model: Model, on: str) -> Interval:
    if on in model.slots:
        return model.variable(on).range
    try:
        model.with_priors(**{on: Normal(0, 1)})
    except InputError:
        return POSITIVE
    return REAL


def _require_exact(rest: Model, on: str, event: Event) -> None:
    """``rest`` is the model once ``on`` is known."""
    if rest.size and not Exact.of(rest):
        others = (
            listed(rest.unknowns)
            if isinstance(rest.likelihood, Tractable)
            else "a PyMC model's variables"
        )
        raise NotApplicableError(
            f"Bounds on the prior of {on} need its marginal likelihood, and {others} cannot be "
            "integrated out exactly. Fix all but one of them at known values, or use bk.sweep."
        )
    if event.quantity in (on, *rest.unknowns):
        return
    # A quantity that is drawn, not computed, from the unknowns differs from seed to seed.
    points = {name: Point.at(np.full((1, 1), 0.5)) for name in rest.unknowns}
    first, second = (
        Quantities(rest, points, (1, 1), seed).arrays.get(event.quantity) for seed in (0, 1)
    )
    if first is None or first != second:
        raise NotApplicableError(
            f"Bounds need the exact probability of {event} given {on}, which this model does not "
            f"have. Make the claim about {listed([on, *rest.unknowns])}, or use bk.sweep."
        )


def _happens(model: Model, points: dict[str, Point], event: Event) -> Array:
    shape = np.shape(next(iter(points.values())).x)
    if event.quantity in points:
        values = points[event.quantity].x
    else:
        row = {name: point.map(np.atleast_2d) for name, point in points.items()}
        values = Quantities(model, row, (1, int(np.prod(shape))), 0).arrays[event.quantity]
    return _within(event, values).reshape(shape)


def _within(event: Event, values: Array) -> Array:
    return event.range.contains(values).astype(float)


def _flips(happens: Callable[[Array], Array], grid: Array) -> Array:
    """The first value inside each stretch where the event happens, from either side."""
    seen = happens(grid) > 0
    gaps = np.flatnonzero(np.diff(seen))
    return first_true(lambda x: happens(x) > 0, grid[gaps + seen[gaps]], grid[gaps + ~seen[gaps]])


def _outwards(marks: Array, ends: Interval) -> Array:
    """The marks, points between them, and a ladder to each end of the range."""
    z = unconstrain(marks if marks.size else inside(np.array([0.5]), ends), *ends)
    ladder = np.geomspace(1e-12, 1e150 if ends == REAL else 300, 200)
    beyond = constrain(np.r_[z[0] - ladder, z[-1] + ladder], *ends)[0].x
    between = np.linspace(marks[:-1], marks[1:], 4)
    return np.unique(inside(np.r_[marks, between.ravel(), beyond], ends))


def _given(model: Model, on: str, event: Event, value: float) -> tuple[float, float]:
    """The log marginal likelihood and the event's chance, were ``on`` known."""
    try:
        rest = model.with_priors(**{on: value})
        rest.require_proper_posterior()
    except InputError as error:
        raise NotApplicableError(
            f"Bounds need the marginal likelihood at every {on}, but there is none at "
            f"{on} = {value:g}. {error}"
        ) from None
    exact = Exact.of(rest)
    assert exact is not None
    if event.quantity == on:
        return exact.log_evidence, 0.0
    if posterior := exact.posterior(event.quantity):
        return exact.log_evidence, posterior.mass(event.lower, event.upper)
    ((name, own),) = exact.marginals.items()

    def happens(x: Array) -> Array:
        return _happens(rest, {name: Point.at(x)}, event)

    grid = inside(search_grid(own.posterior), own.posterior.support)
    stretches = np.diff(np.r_[0, own.posterior.cdf(_flips(happens, grid)), 1])
    return exact.log_evidence, stretches[int(not happens(grid[:1])[0]) :: 2].sum()


class _Table:
    """Each value costs an integral, so few are worked out, and polynomials run through them."""

    def __init__(self, given: Callable[[float], Interval], prior: Prior, ends: Interval) -> None:
        self.given, self.prior, self.ends = given, prior, ends
        self.seen: dict[float, Interval] = {}

    def place(self, z: Array) -> Array:
        return inside(constrain(z, *self.ends)[0].x, self.ends)

    def at(self, z: Array) -> Array:
        """A row of (log likelihood, chance) for each unconstrained value."""
        places = self.place(np.asarray(z)).tolist()
        self.seen |= {x: self.given(x) for x in places if x not in self.seen}
        progress.reached(len(self.seen) / (len(self.seen) + 200))
        return np.array([self.seen[x] for x in places])

    def _survey(self) -> tuple[Array, Array, float]:
        """The places seen, their heights, and the height below which nothing matters."""
        x = np.array(sorted(self.seen))
        heights = np.array([self.seen[place][0] for place in x])
        masses = np.maximum(np.diff(self.prior.cdf(x)), -np.diff(self.prior.sf(x)))
        evidence = np.nanmax(np.minimum(heights[:-1], heights[1:]) + np.log(masses))
        return unconstrain(x, *self.ends), heights, evidence - _NEGLIGIBLE

    def _end(self, z: float, step: float) -> float:
        """Walk outwards until the likelihood is negligible or has levelled off."""
        while abs(step) < (1e100 if self.ends == REAL else 100):
            before, after = self.at(np.array([z, z + step]))
            z, step = z + step, 3 * step
            if after[0] < min(self._survey()[2], before[0]) or np.abs(after - before).max() < 1e-7:
                break
        return z

    def _panels(self, marks: Array) -> list[tuple[Array, Array]]:
        z = unconstrain(marks, *self.ends)
        z = z if self.ends == REAL else np.unique(np.clip(z, -100, 100))
        tops, step = z[peaks(self.at(z)[:, 0])], np.ptp(z) if self.ends == REAL else 1.0
        edges = np.unique([self._end(z[0], -step), *tops, self._end(z[-1], step)])
        waiting = list(itertools.pairwise(edges))
        done: list[tuple[Array, Array]] = []
        while waiting:
            if len(waiting) + len(done) > _MOST_PANELS:
                raise InferenceError("The marginal likelihood is too rough to find its peaks.")
            low, high = waiting.pop()
            nodes = low * (1 - _NODES) / 2 + high * (1 + _NODES) / 2
            values = self.at(nodes)
            z, heights, floor = self._survey()
            within = (low <= z) & (z <= high)
            peaked = within[peaks(heights)].any() and np.ptp(values[:, 0]) > 1
            series = _TO_SERIES @ values
            if not (peaked or values[:, 0].max() > floor):
                done.append((nodes[:-1], values[:-1]))
            elif np.abs(series[-2:]).max() < _TOLERANCE + 1e-12 * np.abs(values).max():
                fine = low * (1 - _FINE) / 2 + high * (1 + _FINE) / 2
                done.append((fine, np.asarray(chebyshev.chebval(_FINE, series), float).T))
            else:
                waiting += [(low, nodes[4]), (nodes[4], high)]
        return done

    def profile(self, marks: Array, own: Event | None) -> Profile:
        """``own`` is the event, if it is about the parameter itself."""
        from scipy.interpolate import PchipInterpolator

        places, values = map(np.concatenate, zip(*self._panels(marks), strict=True))
        z, first = np.unique(places, return_index=True)
        curve = PchipInterpolator(z, np.maximum(values[first], -1e150))

        def read(x: Array) -> Array:
            return curve(np.clip(unconstrain(x, *self.ends), z[0], z[-1]))

        def chance(x: Array) -> Array:
            if own:
                return _within(own, x)
            return np.clip(read(x)[..., 1], 0, 1)

        jumps = np.array(own.ends if own else [])
        return Profile(lambda at: read(at.x)[..., 0], chance, self.place(z), jumps)
