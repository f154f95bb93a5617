"""The worst that replacing a share of the prior, by any distribution at all, can do to a claim."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import expit, logit

from bayeskit import arguments, progress
from bayeskit.claims import Claim, Estimate, Event
from bayeskit.errors import InputError, NotApplicableError, unknown_name
from bayeskit.exact import OUTER_PRECISION, ConditionalPosterior, Integrand
from bayeskit.formatting import Displayed, listed, percent
from bayeskit.model import Model, require_model, require_no_beliefs, require_no_point_mass
from bayeskit.numerics import (
    COARSE,
    FULL,
    POSITIVE,
    REAL,
    UNIT,
    Array,
    Indices,
    Interval,
    Panels,
    PrecisePoint,
    Precision,
    constrain,
    first_true,
    inside,
    log_sum_exp,
    peaks,
    quietly,
    shares,
    unconstrain,
)
from bayeskit.priors import Normal, Prior
from bayeskit.robustness.words import SYMBOLS, Words

_SHARES = np.linspace(0, 1, 101)
_MOST_CLIMBED = 64
_AT_ONCE = 500
_INTEGRATED = OUTER_PRECISION._replace(steepest=6)  # fine enough to integrate the chance too


@dataclass(frozen=True, eq=False, repr=False)
class Bounds(Displayed):
    """The range of a claim's probability when a share of the prior may be anything.

    Attributes
    ----------
    on, contamination
        The parameter whose prior is in doubt, and the share of it that is replaced.
    value, lower, upper
        The probability under the prior as stated, and the least and the most it can become.
    breakdown
        The least share at which the conclusion can change; 1.0 if it never does.
    shares, lowers, uppers
        The bounds at other shares, for drawing.
    """

    claim: Claim
    on: str
    contamination: float
    value: float
    lower: float
    upper: float
    breakdown: float
    shares: Array
    lowers: Array
    uppers: Array

    @property
    def sentence(self) -> str:
        """The finding, in plain words."""
        return self.in_words(SYMBOLS)

    def in_words(self, words: Words) -> str:
        chances = np.array([self.value, self.lower, self.upper])
        if self.lowers[-1] < self.uppers[-1] and self.contamination < 1:
            chances = inside(chances, UNIT)  # the event is in doubt, so 0 or 1 is only rounding
        value, lower, upper = (words.value(self.claim, Estimate(p)) for p in chances.tolist())
        now, other = ("holds", "fail") if self.claim.met_by(self.value) else ("fails", "hold")
        change = (
            f"The claim {now} whatever share is replaced."
            if self.breakdown == 1
            else f"Replacing {percent(self.breakdown)} of the prior can make the claim {other}."
        )
        reach = f"can move from {value} to anywhere between {lower} and {upper}"
        if lower == upper and not value[0].isdigit():  # as with "at least 0.999999"
            reach = f"stays {value}"
        return (
            f"If any distribution at all replaces {100 * self.contamination:.6g}% of the prior on "
            f"{words.phrase(self.on)}, {words.subject(self.claim)} {reach}. {change}"
        )

    def _blocks(self) -> list[str]:
        return [self.sentence]


def bounds(
    model: Model, claim: object, contamination: float = 0.1, on: str | None = None
) -> Bounds:
    """The range of a claim's probability when any distribution replaces a share of the prior.

    The prior becomes ``(1 - contamination) * prior + contamination * q``, where ``q`` may be
    anything on the parameter's whole range. The worst ``q`` is a single point, so the bounds
    are exact and nothing is sampled.

    Parameters
    ----------
    model
        A prebuilt model in which at most one unknown remains once ``on`` is known.
    claim
        A probability claim, such as ``"P(theta > 0.5) >= 0.95"``.
    contamination
        The share of the prior that is replaced.
    on
        The parameter whose prior is in doubt. Defaults to the one that the claim is about.

    Examples
    --------
    >>> result = bk.bounds(bk.patty_tasting(13, 16), "P(theta > 0.5) >= 0.95")
    >>> round(result.lower, 5), round(result.upper, 5), round(result.breakdown, 5)
    (0.97785, 0.99567, 0.24024)
    """
    require_no_beliefs(require_model(model), "bk.bounds")
    require_no_point_mass(model, "bk.bounds")
    claim, share = Claim.of(claim), arguments.probability("contamination", contamination, ends=True)
    if not claim.is_probability:
        raise NotApplicableError(
            f"Bounds are for a probability, not for {claim.subject}. Use bk.sweep."
        )
    claim.check(model)
    on = _parameter(model, claim, on)
    model.require_proper_posterior()
    with progress.job("Bounding"):
        return _bounds(model, claim, share, on)


def _parameter(model: Model, claim: Claim, on: str | None) -> str:
    if not model.tractable:
        raise NotApplicableError(
            "Bounds need a prebuilt model whose priors are each on one number. Use bk.sweep."
        )
    if any(variable.axes for variable in model.likelihood.parameters.values()):
        raise NotApplicableError("Bounds cannot take an array of parameters. Use bk.sweep.")
    if not model.unknowns:
        raise NotApplicableError(
            "Every parameter is a known number, so there is no prior to replace."
        )
    if on is None:
        named = [claim.event.quantity] if claim.event.quantity in model.unknowns else model.priors
        if len(named) > 1:
            raise NotApplicableError(
                f"Say whose prior is in doubt: on= can be {listed(model.unknowns)}."
            )
        (on,) = named
    if not isinstance(on, str) or on not in model.unknowns:
        raise unknown_name("parameter with a prior", on, model.unknowns)
    if not model.unknowns[on].proper:
        raise NotApplicableError(
            f"A share of the improper prior {on} ~ {model.unknowns[on]} has no meaning. "
            f"Give {on} a proper prior."
        )
    return on


@quietly
def _bounds(model: Model, claim: Claim, share: float, on: str) -> Bounds:
    profile = Profile.of(model, on, claim.event)
    log_evidence, value = _posterior(model.unknowns[on], profile)
    places = _candidates(profile, share, log_evidence, value, claim.threshold)
    chances = profile.chance(places)
    value = float(np.clip(value, chances.min(), chances.max()))
    log_ratios = np.clip(
        profile.log_likelihood(PrecisePoint.at(places)) - log_evidence, -1e300, 1e300
    )
    extremes = partial(_extremes, value, log_ratios, chances)

    # A point pulls the probability over the threshold if its own chance lies on the other side.
    side = 1 if claim.met_by(value) == claim.at_least else -1
    pull = np.max(log_ratios + np.log(np.maximum(side * (claim.threshold - chances), 0)))
    breakdown = expit(np.log(abs(value - claim.threshold)) - pull) if pull > -np.inf else 1.0
    curve = np.union1d(_SHARES, [share, breakdown])
    lowers, uppers = np.transpose([extremes(other_share) for other_share in curve])
    return Bounds(
        claim, on, share, value, *extremes(share), float(breakdown), curve, lowers, uppers
    )


def _extremes(value: float, log_ratios: Array, chances: Array, share: float) -> tuple[float, float]:
    """Return the least and greatest probability when one point takes this share of the prior.

    ``log_ratios`` holds each point's log likelihood less the log evidence, and ``chances`` holds
    the event's probability given that point.
    """
    odds = logit(share) + log_ratios  # of the contaminating point, after the data
    moved = np.append(value * expit(-odds) + chances * expit(odds), value)
    moved = np.clip(moved, chances.min(), chances.max())
    return float(moved.min()), float(moved.max())


def _posterior(prior: Prior, profile: Profile) -> tuple[float, float]:
    """Return the log evidence and the event's probability under the prior as stated."""
    log_masses, chances = [], []
    modes = _highest_peaks(profile.log_likelihood(PrecisePoint.at(profile.grid)))
    for weight, piece, _ in prior.pieces:

        def kernel(at: PrecisePoint, piece: Prior = piece) -> Array:
            return piece.log_density(at) + profile.log_likelihood(at)

        near = np.r_[piece.landmarks, profile.grid[modes]]
        precision = profile.precision or (COARSE if piece.hyperpriors else FULL)
        panels = Panels.of(kernel, piece.support, near, precision)
        points, log_weights = panels.log_nodes(profile.jumps)
        log_masses.append(np.log(weight) + panels.log_total)
        chances.append(shares(log_weights) @ profile.chance(inside(points.x, piece.support)))
    return float(log_sum_exp(np.array(log_masses))), min(float(shares(log_masses) @ chances), 1.0)


def _highest_peaks(heights: Array) -> Indices:
    tops = peaks(np.nan_to_num(heights, nan=-np.inf))
    return tops[np.argsort(-heights[tops])[:_MOST_CLIMBED]]


def _candidates(
    profile: Profile, share: float, log_evidence: float, value: float, threshold: float
) -> Array:
    """Return the points at which the contaminating mass could do the most.

    They are the grid, both sides of each jump, and the points that pull hardest past each level.

    A point's pull is its likelihood times its chance's distance from the level. The levels are
    0, 1, the claim's threshold, and the bounds so far, which converge as in Dinkelbach's method.
    """
    sides = np.nextafter(profile.jumps[:, None], [-np.inf, np.inf]).ravel()
    grid = np.union1d(profile.grid, np.clip(sides, *profile.grid[[0, -1]]))
    tolerance = 1e-3 if profile.precision else 1e-9  # at a smooth peak, the error is its square
    for _ in range(40):
        log_ratios = np.clip(
            profile.log_likelihood(PrecisePoint.at(grid)) - log_evidence, -1e300, 1e300
        )
        chances, gaps = profile.chance(grid), []
        lower, upper = _extremes(value, log_ratios, chances, share)
        steps = np.abs(np.diff(log_ratios)) + np.abs(np.diff(chances))
        levels = np.array([[0, threshold, upper], [1, threshold, lower]])
        for distances in np.vstack([chances - levels[0, :, None], levels[1, :, None] - chances]):
            pulls = log_ratios + np.log(np.maximum(distances, 0))
            tops = _highest_peaks(pulls)
            beside = np.clip(np.r_[tops - 1, tops], 0, len(grid) - 2)
            gaps.append(beside[steps[beside] > tolerance])
        split = np.concatenate(gaps)
        added = np.setdiff1d(np.linspace(grid[split], grid[split + 1], 5), grid)
        if not added.size:
            break
        grid = np.union1d(grid, added)
    return grid


@dataclass(frozen=True)
class Profile:
    """The marginal likelihood and an event's probability, as functions of one parameter."""

    log_likelihood: Callable[[PrecisePoint], Array]
    chance: Callable[[Array], Array]  # of the event, were the parameter known to have this value
    grid: Array  # brackets every peak over the parameter's whole range
    jumps: Array  # where the chance jumps
    precision: Precision | None = None  # where each value costs an integral

    @staticmethod
    @quietly
    def of(model: Model, on: str, event: Event) -> Profile:
        prior, ends = model.unknowns[on], _range(model, on)
        hints = model.hints(on) if on in model.slots else ()
        marks = np.unique([*prior.landmarks, *hints, *event.ends * (event.quantity == on)])
        marks = marks[(ends[0] < marks) & (marks < ends[1])]
        rest = model.with_priors(**{on: float(inside(prior.median(), prior.support))})
        integrand = Integrand(model, model.names.expression(event.quantity))
        _require_exact(rest, on, event, integrand)

        def happens(x: Array) -> Array:
            return integrand.sides(event.range, {on: PrecisePoint.at(x)})[0]

        def log_likelihood(at: PrecisePoint) -> Array:
            return model.log_likelihood({on: at}) + np.zeros_like(at.x)

        if not rest.size:
            grid = _outwards(marks, ends, np.geomspace(1e-12, 1e150 if ends == REAL else 300, 200))
            if event.quantity != on:
                grid = np.union1d(grid, integrand.changes(on, event.range, grid))
            return Profile(log_likelihood, happens, grid, _flips(happens, grid))
        for value in marks.tolist():
            _require_proper(model, on, value)
        # Each point costs an integral, and by the last the likelihood has vanished or levelled off.
        ladder = (
            np.geomspace(0.01, 1e8, 18) * np.ptp(marks)
            if ends == REAL
            else np.geomspace(0.1, 60, 14)
        )
        grid = _outwards(marks, ends, ladder)
        jumps = event.ends if event.quantity == on else integrand.changes(on, event.range, grid)
        integrals = _Integrals(integrand, on, next(iter(rest.unknowns)), event, ends)
        return Profile(
            lambda at: integrals(at.x)[0],
            happens if event.quantity == on else lambda x: integrals(x)[1],
            grid,
            np.array(jumps),
            _INTEGRATED,
        )


def _range(model: Model, on: str) -> Interval:
    if on in model.slots:
        return model.variable(on).range
    try:
        model.with_priors(**{on: Normal(0, 1)})
    except InputError:
        return POSITIVE
    return REAL


def _require_exact(rest: Model, on: str, event: Event, integrand: Integrand) -> None:
    """Refuse unless ``rest``, the model with ``on`` known, can be integrated exactly."""
    if rest.size > 1 or not rest.tractable:
        others = listed(rest.unknowns) if rest.tractable else "a PyMC model's variables"
        raise NotApplicableError(
            f"Bounds on the prior of {on} need its marginal likelihood, and {others} cannot be "
            "integrated out exactly. Fix all but one of them at known values, or use bk.sweep."
        )
    if not integrand.unknowns:
        raise NotApplicableError(
            f"Bounds need the exact probability of {event} given {on}, which this model does not "
            f"have. Make the claim about {listed([on, *rest.unknowns])}, or use bk.sweep."
        )


def _require_proper(model: Model, on: str, value: float) -> None:
    try:
        model.with_priors(**{on: value}).require_proper_posterior()
    except InputError as error:
        raise NotApplicableError(
            f"Bounds need the marginal likelihood at every {on}, but there is none at "
            f"{on} = {value:g}. {error}"
        ) from None


def _flips(happens: Callable[[Array], Array], grid: Array) -> Array:
    """Return the first value, from either side, of each interval in which the event happens."""
    seen = happens(grid) > 0
    gaps = np.flatnonzero(np.diff(seen))
    return first_true(lambda x: happens(x) > 0, grid[gaps + seen[gaps]], grid[gaps + ~seen[gaps]])


def _outwards(marks: Array, ends: Interval, ladder: Array) -> Array:
    """Return the marks, points between them, and growing steps towards each end of the range."""
    z = unconstrain(marks if marks.size else inside(np.array([0.5]), ends), *ends)
    beyond = constrain(np.r_[z[0] - ladder, z[-1] + ladder], *ends)[0].x
    between = np.linspace(marks[:-1], marks[1:], 4)
    return np.unique(inside(np.r_[marks, between.ravel(), beyond], ends))


@dataclass
class _Integrals:
    """Computes the log marginal likelihood and the event's probability, once for each value."""

    integrand: Integrand
    on: str
    other: str
    event: Event
    ends: Interval
    seen: dict[float, Array] = field(default_factory=dict)

    def __call__(self, x: Array) -> Array:
        places = inside(x, self.ends).ravel().tolist()
        new = sorted(set(places) - self.seen.keys())
        for start in range(0, len(new), _AT_ONCE):
            some = new[start : start + _AT_ONCE]
            given = ConditionalPosterior(
                self.integrand.model, self.on, self.other, PrecisePoint.at(np.array(some))
            )
            self.seen |= zip(some, np.c_[given.log_likelihood, self._chance(given)], strict=True)
            progress.pause()
        return np.transpose([self.seen[place] for place in places]).reshape(2, *np.shape(x))

    def _chance(self, given: ConditionalPosterior) -> Array:
        if self.event.quantity == self.on:  # the chance is then 0 or 1, and needs no integral
            return np.full(given.values.x.shape, np.nan)
        return given.chance(self.integrand, self.event.range)
