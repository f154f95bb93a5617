"""A mixture of Betas, Gammas or normals that stands in for a distribution with no formula.

One fitter matches the mixture to the distribution's quantiles, by least squares. `short_mixture`
asks it for few components, and `close_mixture` for as many as the far tails need.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logit, ndtr, ndtri, rel_entr, softmax

from bayeskit.errors import InputError
from bayeskit.numerics import (
    POSITIVE,
    REAL,
    UNIT,
    Array,
    Floats,
    Interval,
    inside,
    one_blas_thread,
    quietly,
    significant,
    within,
)
from bayeskit.priors import (
    Beta,
    Family,
    Gamma,
    Mixture,
    Normal,
    Origin,
    Prior,
    Truncated,
    mix,
    with_origin,
)

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

_LEVELS = (np.arange(1000) + 0.5) / 1000  # at which a short mixture is judged
_MATCHED = np.r_[0:10, 10:990:5, 990:1000]  # those of them to which it is fitted
_MOST_IN_SHORT = 5
_SCORES = 4.9 * np.sinh(np.linspace(-2, 2, 81)) / np.sinh(2)  # of a close mixture's quantiles
_COUNTS = (1, 6, 9, 14, 22)  # of its components; few distinct ones, as each needs a compilation
_MAX_LOGIT = 14.0  # no trial can tell a rate beyond it from 0 or 1
_CLOSE_ENOUGH = 8e-5  # in a probability near the median; the tails are allowed less
_LEAST_SHAPE = 0.02
_LEAST_KEPT = 1e-6  # of a truncated component's mass
_STEP = 1e-6
_FEWEST_TRIES, _MOST_TRIES = 25, 150


@quietly
@one_blas_thread()
def short_mixture(quantile: Callable[[Array], Array], support: Interval, ess: float) -> Prior:
    """Return a mixture of up to five components, with no more than ``ess`` draws could show.

    The KL divergence chooses among the fits. Unlike their errors in probability, it rules out a fit
    that leaves a small mode without density.
    """
    x = inside(np.sort(quantile(_LEVELS)), support)
    if np.ptp(x) == 0:
        raise InputError("All the mass lies on one value, so no prior fits. Use the number itself.")
    fitter = _Fitter(x[_MATCHED], ndtri(_LEVELS[_MATCHED]), support)
    # The BIC penalty per draw for a component's three parameters, so that noise is not fitted.
    penalty = max(1.5 * np.log(ess) / ess if np.isfinite(ess) else 0, 1.5e-4)

    def loss(prior: Prior) -> float:
        return _errors(prior, x)[1] + penalty * len(prior.pieces)

    fits: list[Prior] = []
    for count in range(1, _MOST_IN_SHORT + 1):
        starts = [*fitter.starts(count), fitter.start_at_gaps(count)]
        fits += [fitter.rounded(fitter.refined(start, patient=True)[1]) for start in starts]
        best = min(fits, key=loss)
        misfit, _ = _errors(best, x)
        if misfit < 0.001 or (len(best.pieces) < count and misfit < 2 / np.sqrt(ess)):
            break
    note = f"Its probabilities differ from the posterior's by at most {misfit:.2g}."
    return with_origin(best, Origin(("Fitted to a posterior",), misfit, note))


def _errors(prior: Prior, x: Array) -> tuple[float, float]:
    """Compare a prior with ``x``, the quantiles at `_LEVELS`.

    Return its largest error in the cdf, and its KL divergence on the bins between the quantiles.
    A likelihood of the quantiles themselves would reward a spike on any one of them.
    """
    values, first, counts = np.unique(x, return_index=True, return_counts=True)
    fitted = prior.cdf(values)
    # Beside a bound, many quantiles can round to one float, at which any of their levels is right.
    levels = fitted.clip(_LEVELS[first], _LEVELS[first + counts - 1])
    masses, fitted_masses = np.diff([levels, fitted], prepend=0, append=1)
    divergence = rel_entr(masses, fitted_masses.clip(1e-300)).sum()
    return float(np.abs(fitted - levels).max()), float(divergence)


@quietly
def close_mixture(target: Prior) -> tuple[Mixture, float]:
    """Return a mixture that is close far into both tails, and its largest error in the cdf.

    A borrowed prior's tails decide what happens when new data disagree with it.
    """
    tails = ndtr(-np.abs(_SCORES))
    x = np.where(_SCORES > 0, target.quantile(tails, upper=True), target.quantile(tails))
    support = next(limits for limits in (UNIT, POSITIVE, REAL) if within(target.support, limits))
    unit = target.median() if support == POSITIVE else 1.0  # so that the limit is free of units
    fitter = _Fitter(x / unit, _SCORES, support, _MAX_LOGIT)
    best = (np.inf, np.empty(0))
    for count in _COUNTS:
        for start in fitter.starts(count):
            if best[0] > _CLOSE_ENOUGH:
                found = fitter.refined(start, patient=count == _COUNTS[-1])
                best = min(best, found, key=lambda fit: fit[0])
    weights, rows = fitter.components(best[1])
    mixture = Mixture([fitter.family(*row) for row in rows.tolist()], weights)
    misfit = float(np.abs(mixture.cdf(fitter.x) - ndtr(fitter.scores)).max())
    if support == POSITIVE:
        mixture = Mixture([part.rescaled(unit) for part in mixture.components], weights)
    return mixture, misfit


class _Fitter:
    """A least-squares fit of a mixture to the quantiles ``x``, which have these normal scores.

    Its parameters are three rows: log weights, centres and log widths. They are on the scale of
    the value, its log or its logit, standardised. A log or logit past ``limit`` is not matched.
    """

    def __init__(self, x: Array, scores: Array, support: Interval, limit: float = 300) -> None:
        self.family: type[Family] = Normal
        self.support, self.limit = support, limit
        z, held = x, np.full(len(x), True)
        if within(support, POSITIVE):
            self.family, link = (Beta, logit) if within(support, UNIT) else (Gamma, np.log)
            z = link(x).clip(-limit, limit)
            held = np.abs(z) < limit
        low, self.centre, high = (float(np.interp(score, scores, z)) for score in (-1, 0, 1))
        self.scale = (high - low) / 2 or 1.0
        self.outline = scores, (z - self.centre) / self.scale
        self.x, self.scores = x[held], scores[held]
        # These turn an error in a normal score into one in a probability, with more on the tails.
        squares = self.scores**2
        self.residual_weights = 0.3 * np.exp(-squares / 2) + 0.1 * np.exp(-squares / 8)

    def starts(self, count: int) -> list[Array]:
        """Return starting parameters: components nested around the median, and side by side."""
        if count == 1:
            return [np.zeros((3, 1))]
        farthest = self.outline[0][-1]
        reach = np.linspace(0.7, round(farthest - 0.3, 1), count)
        above, below = (np.interp(side * reach, *self.outline) for side in (1, -1))
        widths = np.log(((above - below) / 2 / np.sqrt(reach * 2)).clip(1e-6))
        nested = [-np.square(reach) / 2.5, (above + below) / 4, widths]
        edge = round(farthest - 0.4, 1)
        scores = np.linspace(-edge, edge, 2 * count + 1)
        places = np.interp(scores, *self.outline)
        gaps = np.diff(places[::2]).clip(0.3)
        beside = [-np.square(scores[1::2]) / 2, places[1::2], np.log(gaps / 1.5)]
        return [np.array(nested), np.array(beside)]

    def start_at_gaps(self, count: int) -> Array:
        """Return starting parameters for separate modes: a component between each two wide gaps."""
        scores, z = self.outline
        cuts = np.sort(np.argsort(-np.diff(z))[: count - 1]) + 1
        groups = zip(np.split(z, cuts), np.split(np.gradient(ndtr(scores)), cuts), strict=True)
        rows = []
        for values, masses in groups:
            centre = np.average(values, weights=masses)
            width = np.sqrt(np.average((values - centre) ** 2, weights=masses))
            rows.append([np.log(masses.sum()), centre, np.log(width if np.ptp(values) else 0.02)])
        return np.transpose(rows)

    def _natural(self, centres: Array, log_widths: Array) -> tuple[Array, Array]:
        """Return the components' parameters, as the family takes them."""
        means = self.centre + self.scale * centres
        sds = self.scale * np.exp(log_widths.clip(-14, 30))
        if self.family is Normal:
            return means, sds
        size = np.exp(means.clip(-self.limit - 6, self.limit + 6))  # the odds, or the mean
        if self.family is Gamma:
            shape = _LEAST_SHAPE + 1 / sds**2
            return shape, shape / size
        return _LEAST_SHAPE + (1 + size) / sds**2, _LEAST_SHAPE + (1 + 1 / size) / sds**2

    def _cut_off(self, natural: tuple[Array, Array]) -> tuple[Floats, Floats, Floats]:
        """Return each component's probability below the support, above it, and within it."""
        if self.support == self.family.range:
            return 0.0, 0.0, 1.0
        below, above = (self.family.tail_of(self.support[up], up, *natural) for up in (False, True))
        return below, above, np.maximum(1 - below - above, _LEAST_KEPT)

    def _tails(self, centres: Array, log_widths: Array) -> Array:
        """Return each component's probability beyond each quantile, away from the median."""
        natural, upper = self._natural(centres, log_widths), self.scores > 0
        below, above, kept = self._cut_off(natural)
        lower_tails = self.family.tail_of(self.x[~upper, None], False, *natural) - below
        upper_tails = self.family.tail_of(self.x[upper, None], True, *natural) - above
        return np.vstack([lower_tails, upper_tails]) / kept

    def refined(self, start: Array, patient: bool) -> tuple[float, Array]:
        """Optimise from ``start``, and return the largest residual and the parameters.

        Unless ``patient``, it gives up on a slow fit, as more components would do better.
        """
        from scipy.optimize import least_squares

        def scores(tails: Array) -> Array:
            return ndtri(tails.clip(1e-100, 1 - 1e-16))

        tails_at = lru_cache(1)(lambda shapes: self._tails(*np.reshape(shapes, (2, -1))))

        def residuals(flat: Array) -> Array:
            log_weights, centres, log_widths = start + flat.reshape(3, -1)
            found = scores(tails_at((*centres, *log_widths)) @ softmax(log_weights))
            return self.residual_weights * (found + np.abs(self.scores))

        def jacobian(flat: Array) -> Array:
            log_weights, centres, log_widths = start + flat.reshape(3, -1)
            weights, tails = softmax(log_weights), tails_at((*centres, *log_widths))
            moved = (
                self._tails(centres + _STEP, log_widths),
                self._tails(centres, log_widths + _STEP),
            )
            total = tails @ weights
            changes = [tails - total[:, None], *((shifted - tails) / _STEP for shifted in moved)]
            factor = (
                self.residual_weights * np.sqrt(2 * np.pi) * np.exp(np.square(scores(total)) / 2)
            )
            return factor[:, None] * np.hstack([weights * change for change in changes])

        def stop_early(intermediate_result: OptimizeResult) -> None:
            """Stop once the fit is close, or too slow.

            Early iterations are cheap, so they are held to a tighter tolerance.
            """
            miss, tries = np.abs(intermediate_result.fun).max(), intermediate_result.nfev
            close = miss < _CLOSE_ENOUGH * min(2 * tries / _MOST_TRIES, 1)
            slow = tries > _FEWEST_TRIES and miss * tries > _CLOSE_ENOUGH * _MOST_TRIES
            if close or (slow and not patient):
                raise StopIteration

        found = least_squares(
            residuals,
            np.zeros(start.size),
            jacobian,
            gtol=None,
            max_nfev=_MOST_TRIES,
            callback=stop_early,
        )
        return float(np.abs(found.fun).max()), start + found.x.reshape(3, -1)

    def components(self, parameters: Array) -> tuple[Array, Array]:
        """Return the weights before truncation, heaviest first, and each component's parameters."""
        natural = self._natural(*parameters[1:])
        weights = softmax(parameters[0] - np.log(self._cut_off(natural)[2]))
        order = np.argsort(-weights)
        return weights[order], np.transpose(natural)[order]

    def rounded(self, parameters: Array) -> Prior:
        """Return the prior, to as few digits as leave its probabilities all but unchanged."""
        weights, rows = self.components(parameters)

        def written(digits: int) -> Prior:
            parts = [self.family(*significant(row, digits)) for row in rows]
            prior = mix(significant(weights, 4), parts)
            return prior if self.support == self.family.range else Truncated(prior, *self.support)

        full = written(17).cdf(self.x)
        for digits in range(4, 17):
            with suppress(InputError):  # rounding moved all the mass off the support
                if np.abs((prior := written(digits)).cdf(self.x) - full).max() < 2e-4:
                    return prior
        return written(17)
