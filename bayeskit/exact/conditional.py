"""One unknown's posterior at each of many values of the other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.factories import combine_normals
from bayeskit.model import Model, Points, Tractable, likelihood_tail_index
from bayeskit.numerics import (
    LOG_SQRT_2PI,
    REAL,
    Array,
    Indices,
    Interval,
    Normals,
    PrecisePoint,
    Precision,
    Rows,
    constrain,
    log_normal,
    quietly,
    tabulate,
    unconstrain,
)
from bayeskit.priors import Flat, Normal, Prior

INNER_PRECISION = Precision(depth=25, steepest=25, tolerance=1e-6, loosest=1e-2, budget=3000)
SCORES = np.array([-7.5, 0, 7.5])  # a normal's peak, and where it has fallen by the usual depth
ROW_COST = 256  # for `in_chunks`: about how many numbers one row needs at a time
_LEAST_SCALE = 1e-11  # relative to its location
_LEAST_SHAPE = 1e-8
_DISTANT = 1e6


@dataclass(frozen=True, eq=False)
class Conditional:
    """The likelihood times some priors, as a function of the unknown ``name``.

    Its integral is the other unknown's marginal density or, if ``priors`` leaves out that one's
    prior, its marginal likelihood.
    """

    model: Model
    name: str
    priors: Mapping[str, Prior]  # free of mixtures

    @cached_property
    def support(self) -> Interval:
        (lower, upper), (least, most) = self.prior.support, self.model.variable(self.name).range
        return max(lower, least), min(upper, most)

    @property
    def prior(self) -> Prior:
        return self.priors[self.name]

    @cached_property
    def landmarks(self) -> Array:
        """Starting values across the bulk of the prior, and near each peak of the likelihood.

        A hyperparameter gets the peaks of the parameter that it governs, as it may lie near them.
        """
        marks = _at_median_hyperparameters(self.prior).landmarks
        bulk = marks[len(marks) // 4 : len(marks) - len(marks) // 4 : 2]
        return np.r_[bulk, self.model.hints(self.model.holder(self.name))]

    @quietly
    def at(self, given: Points, precision: Precision = INNER_PRECISION) -> Rows | Normals:
        """Return this unknown's unconstrained density at each value of the other, a row each."""
        seeds = self._seeds(given)
        if curve := self._normal_curve(given):
            estimate, error, peak = curve
            if isinstance(self.prior, Normal | Flat):
                return self._conjugate(given, *curve)
            outline = estimate[:, None] + np.outer(error, SCORES)
            seeds = np.c_[seeds, unconstrain(outline, *self.support)]

        def curves(row: Indices, z: Array) -> Array:
            point, log_jacobian = constrain(z, *self.support)
            points = {name: other.at_index(row) for name, other in given.items()}
            points[self.name] = point
            if curve:
                log_likelihood = peak[row] - np.square((point.x - estimate[row]) / error[row]) / 2
            else:
                log_likelihood = self.model.log_likelihood(self._floored(points))
            return log_likelihood + self._log_prior(self.priors, points) + log_jacobian

        return tabulate(curves, seeds, precision)

    def _normal_curve(self, given: Points) -> tuple[Array, Array, Array] | None:
        """Return the likelihood's mode, sd and log height if it is normal in this unknown."""
        likelihood, given = self.model.likelihood, self._floored(given)
        if not isinstance(likelihood, Tractable):
            return None
        if not (curve := likelihood.normal_curve(self.name, self.model.complete(given))):
            return None
        estimate, error, _ = np.broadcast_arrays(*curve, next(iter(given.values())).x)
        return (
            estimate,
            error,
            self.model.log_likelihood({**given, self.name: PrecisePoint.at(estimate)}),
        )

    def _conjugate(self, given: Points, estimate: Array, error: Array, peak: Array) -> Normals:
        others = {name: prior for name, prior in self.priors.items() if name != self.name}
        totals = peak + np.log(error) + LOG_SQRT_2PI + self._log_prior(others, given)
        if isinstance(prior := self.prior, Normal):
            mean, sd = prior.values(_hyperparameters(self.name, prior, self._floored(given)))
            totals = totals + log_normal(estimate, mean, np.hypot(sd, error))
            estimate, error = map(np.asarray, combine_normals(mean, sd, estimate, error))
        return Normals(estimate, error, np.where(np.isfinite(totals), totals, -np.inf))

    def _log_prior(self, priors: Mapping[str, Prior], points: Points) -> Array:
        total, floored = np.zeros(()), self._floored(points)
        for name, prior in priors.items():
            point, given = points[name], _hyperparameters(name, prior, floored)
            total = total + prior.log_density(point, given)
            if given:
                lower, upper = prior.bounds(given)
                total = np.where((point.x < lower) | (point.x > upper), -np.inf, total)
        return total

    def _seeds(self, given: Points) -> Array:
        """Return the unconstrained values from which to search for each row's modes."""
        (other,) = given.values()
        places = np.broadcast_to(self.landmarks, (len(other.x), len(self.landmarks)))
        if any(prior.hyperpriors for prior in self.priors.values()):
            # A location or a bound may tie the two. At a bound, only one side has any density.
            places = np.c_[places, np.outer(other.x, [1 - 1e-6, 1 + 1e-6])]
        if self.model.variable(self.name).group_scale:
            # A scale must be as large as a distant mean, but rounding hides the slope towards that.
            places = np.c_[places, np.where(np.abs(other.x) > _DISTANT, np.abs(other.x), np.nan)]
        return unconstrain(places, *self.support)

    @cached_property
    def _floors(self) -> dict[str, float]:
        """The least value at which each scale or shape parameter is evaluated.

        As one tends to 0, the unknown that it governs gets too concentrated for floating point. The
        integral reaches its limit long before that, so holding it at a floor changes nothing.
        """
        model, (first, *others) = self.model, self.model.unknowns
        governed, ends, floors = model.unknowns[first], model.variable(first).range, {}
        for name in (name for name in others if model.support(name)[0] == 0):
            parameter = name.removeprefix(f"{first}_")
            nested = parameter in governed.hyperpriors
            if ends == REAL and (nested or not likelihood_tail_index(model, name)[0]):
                places = (
                    _at_median_hyperparameters(governed).median() if nested else model.hints(first)
                )
                floors[name] = _LEAST_SCALE * np.abs(places).max(initial=0)
            elif nested:
                spike = governed.with_parameter(parameter, _LEAST_SHAPE)
                floors[name] = _LEAST_SHAPE * (_LEAST_SHAPE in map(spike.order, ends))
        return floors

    def _floored(self, points: Points) -> Points:
        floors = self._floors
        return {
            name: PrecisePoint.at(np.hypot(point.x, floors[name])) if floors.get(name) else point
            for name, point in points.items()
        }


def _at_median_hyperparameters(prior: Prior) -> Prior:
    """Return the prior with each hyperparameter fixed at its median."""
    for parameter, hyper in prior.hyperpriors.items():
        prior = prior.with_parameter(parameter, hyper.median())
    return prior


def _hyperparameters(name: str, prior: Prior, points: Points) -> dict[str, Array]:
    return {parameter: points[f"{name}_{parameter}"].x for parameter in prior.hyperpriors}
