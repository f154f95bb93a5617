"""The one number that an experiment yields, and its distribution when theta is uncertain."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError, NotApplicableError, unknown_name
from bayeskit.fitting import Fit, fit
from bayeskit.formatting import listed
from bayeskit.model import (
    OUTLINE,
    Experiment,
    Model,
    Predicting,
    Separable,
    Sufficient,
    Values,
    require_model,
    require_no_beliefs,
    require_no_point_mass,
)
from bayeskit.numerics import REAL, Array, Floats, Interval, PrecisePoint, inside, quietly
from bayeskit.priors import Compound, Hyperparameters, Prior, Tabulated, mix

MAX_TRUTHS = 10_000
_TINY = 1e-250
_UNRESOLVED = 1e-11  # a likelihood's width, relative to its location, that floats cannot resolve
_MOST_IN_FORMULA = 1e6  # past it, SciPy's log probabilities of counts lose their eighth digit


def experiment_of(model: Model, values: Values, size: float | None = None) -> Experiment | None:
    """Return the experiment behind the model's data or, given a size, behind future data."""
    likelihood = model.likelihood
    if size is None:
        return (
            likelihood.observed_experiment(values) if isinstance(likelihood, Sufficient) else None
        )
    return likelihood.experiment(values, size) if isinstance(likelihood, Predicting) else None


def sufficient_likelihood(model: Model) -> Sufficient:
    """Return the likelihood of a model whose data have one sufficient statistic."""
    assert isinstance(model.likelihood, Sufficient)
    return model.likelihood


def require_experiment(model: Model, what: str, size: float | None = None) -> Experiment:
    """Return the model's experiment, refusing a model with any unknown besides theta."""
    likelihood = require_model(model).likelihood
    require_no_beliefs(model, what)
    require_no_point_mass(model, what)
    prebuilt = isinstance(likelihood, Predicting)
    if not prebuilt or list(model.priors) != ["theta"]:
        unknown = listed(model.priors) or "nothing"
        other = f"is from {model.factory}" if model.is_prebuilt else "is a PyMC model"
        found = f"has a prior on {unknown}" if prebuilt else other
        raise NotApplicableError(
            f"{what} needs a prebuilt model of a rate or a mean, in which theta has a prior and "
            f"every other parameter is a known number, but this one {found}."
        )
    if experiment := experiment_of(model, model.known, size):
        return experiment
    if not likelihood.sample_size:
        raise NotApplicableError(
            f"{what} takes its sample size from the model's data, and there are none."
        )
    raise NotApplicableError(
        f"{what} needs data that one number sums up, such as a count or a normal mean. "
        f"Those of {model.factory} have no such statistic."
    )


def model_of_one_arm(model: Model, on: str | None) -> Model:
    """Return the model or, if its arms are independent, a model of the arm ``on`` alone."""
    likelihood = require_model(model).likelihood
    require_no_beliefs(model, "A check of one parameter's prior")
    if not isinstance(likelihood, Separable):
        if on not in (None, "theta"):
            raise InputError(f"on={on!r:.60} is only for a model of separate arms. Leave it out.")
        return model
    if on is None and len(model.priors) != 1:
        choices = " or ".join(f"on={name!r}" for name in model.slots)
        raise NotApplicableError(f"Say which prior is meant: {choices}.")
    on = next(iter(model.priors)) if on is None else on
    if not isinstance(on, str) or on not in model.priors:
        raise unknown_name("prior", on, model.priors)
    return Model.of(likelihood.alone(on), theta=model.priors[on])


def true_values(model: Model, given: object, name: str = "theta") -> Array:
    """Return the given values of a parameter as an array, checked against its range."""
    values, (lower, upper) = arguments.vector(name, given), model.variable(name).range
    if not 0 < len(values) <= MAX_TRUTHS:
        raise InputError(f"{name} has {len(values):,} values; give from 1 to {MAX_TRUTHS:,}.")
    for value in values[(values < lower) | (values > upper)][:1]:
        raise InputError(f"{name}={value:g} must lie between {lower:g} and {upper:g}.")
    return values


def with_marginal_prior(model: Model) -> Model:
    """Return the model with theta's hyperparameters integrated out, so that it fits exactly."""
    prior = model.priors["theta"]
    if not prior.hyperpriors:
        return model
    panels = prior.panels

    def log_density(at: PrecisePoint) -> Array:
        """Interpolate the marginal density where it is tabulated, as each exact value is costly."""
        at = PrecisePoint(*np.broadcast_arrays(*at))
        values = np.array(panels.log_density(at))
        if (beyond := values == -np.inf).any():
            values[beyond] = prior.log_density(at.map(lambda array: array[beyond]))
        return values

    return model.with_priors(
        theta=Tabulated(log_density, prior.support, resolving_grid(prior), prior.order)
    )


def fit_at(model: Model, outcome: float) -> Fit:
    """Return the exact fit that the model would have, had its experiment given this outcome."""
    try:
        return fit(
            replace(model, likelihood=sufficient_likelihood(model).with_statistic(outcome)),
            "exact",
            seed=0,
        )
    except InputError as error:
        raise InputError(f"An outcome of {outcome:g} would have no answer. {error}") from None


def resolving_grid(prior: Prior) -> Array:
    """Return a grid of theta that resolves a proper prior, up to its last 1e-9 on each side."""
    marks = np.clip(prior.landmarks, prior.quantile(1e-9), prior.quantile(1e-9, upper=True))
    return inside(np.unique(np.linspace(marks[:-1], marks[1:], 3)), prior.support)


def prior_breakpoints(prior: Prior) -> Array:
    """Return the values of theta at which a prior may jump or peak: each part's ends and median."""
    parts = [piece.prior for piece in prior.pieces]
    marks = [(*part.support, part.median()) for part in parts]
    places = np.union1d(marks, resolving_grid(prior)[[0, -1]])
    return inside(places[np.isfinite(places)], prior.support)


def sampling_at(experiment: Experiment, theta: Floats) -> Any:
    """Return the outcome's sampling distribution at theta.

    A tiny theta is rounded to 0, because SciPy's binomial overflows just above it.
    """
    return experiment.sampling(np.where(np.abs(theta) < _TINY, 0, theta))


@quietly
def outcomes_at_scores(experiment: Experiment, theta: Floats, scores: Floats = OUTLINE) -> Array:
    """Return, for each theta, a row of outcomes at these z-scores of its sampling distribution."""
    sampling = experiment.sampling(np.asarray(theta)[..., None])
    mean, variance = sampling.stats()
    outcomes = mean + np.sqrt(variance) * scores
    if not experiment.whole:
        return outcomes
    # A small count is skewed, and reaches further than its sd suggests.
    counts = np.round(outcomes + scores * np.abs(scores) / 4)
    return np.clip(np.minimum(counts, arguments.MAX_COUNT), *sampling.support())


def outcome_range(experiment: Experiment, theta: Floats) -> Interval:
    """Return a range that holds all but about 1e-16 of the outcomes, at any of these thetas."""
    outcomes = outcomes_at_scores(experiment, theta, np.array([-9.0, 9.0]))
    return float(outcomes.min()), float(outcomes.max())


def predictive(experiment: Experiment, prior: Prior) -> Prior:
    """Return the outcome's marginal distribution when theta follows a proper prior.

    For a count, the density is the probability of each whole number, and the cdf includes it.
    """
    weights, parts, _ = zip(*prior.pieces, strict=True)
    return mix(weights, [_predictive(experiment, part) for part in parts])


@dataclass(frozen=True, eq=False, repr=False)
class _CountPredictive(Compound):
    """A count's predictive distribution, with probabilities from a SciPy formula.

    The tails still come from quadrature, because SciPy would add up every probability in them.
    """

    formula: Any = None

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        return self.formula.logpmf(at.x)


class _MeasurementPredictive(Compound):
    """The distribution of theta plus noise. Where rounding hides the noise, it is theta's."""

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        widths = np.ptp(self.breaks(np.asarray(at.x)[..., None]), axis=-1)
        lost = widths < _UNRESOLVED * np.abs(at.x)
        return np.where(lost, self.over.logpdf(at.x), super().log_density(at))


def _predictive(experiment: Experiment, prior: Prior) -> Prior:
    formula = experiment.marginal(prior)
    if isinstance(formula, Prior):
        return formula

    def given(at: PrecisePoint) -> Any:
        return sampling_at(experiment, inside(at.x, prior.support))

    def log_density(outcome: Array, at: PrecisePoint) -> Array:
        # Unlike its logpmf, SciPy's pmf keeps its digits at a billion trials.
        return np.log(given(at).pmf(outcome)) if experiment.whole else given(at).logpdf(outcome)

    def tail(outcome: Array, at: PrecisePoint, upper: bool) -> Array:
        return (given(at).sf if upper else given(at).cdf)(outcome)

    @quietly
    def mean_and_sd() -> tuple[float, float]:
        at, log_weights = prior.panels.log_nodes()
        weights = np.exp(log_weights)
        means, variances, weights = np.broadcast_arrays(*given(at).stats(), weights)
        held = (weights > 0) & np.isfinite(means + variances)
        centre = means[np.argmax(weights)]
        mean = centre + weights[held] @ (means[held] - centre)
        return mean, np.sqrt(weights[held] @ (variances[held] + (means[held] - mean) ** 2))

    moments = min(prior.moments, experiment.tail_index)
    fields = prior, log_density, tail, experiment.outline, REAL, mean_and_sd, moments
    if formula is not None and max(experiment.size, *formula.args) <= _MOST_IN_FORMULA:
        return _CountPredictive(*fields, formula)
    return (Compound if experiment.whole else _MeasurementPredictive)(*fields)
