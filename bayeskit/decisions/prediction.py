"""The distribution of data not yet seen: a further experiment, or a regression's new rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast, overload

import numpy as np

from bayeskit import arguments
from bayeskit.decisions.outcomes import (
    outcome_range,
    outcomes_at_scores,
    predictive,
    sampling_at,
)
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories import HasPredictors
from bayeskit.fitting import Fit, require_fit
from bayeskit.formatting import SUMMARY_COLUMNS, SUMMARY_HEADINGS, Displayed, Table, rounded
from bayeskit.model import (
    Experiment,
    Model,
    Predicting,
    SavedModel,
    Separable,
    SeparableArray,
    Values,
    element_names,
    locate,
)
from bayeskit.numerics import REAL, Array, Interpolant, Interval, in_chunks, inside, quietly
from bayeskit.posterior import Density, Discrete, Draws, Posterior, effective_size
from bayeskit.process import exclusive
from bayeskit.sampling import PREDICTING, stream

if TYPE_CHECKING:
    import pandas as pd

MAX_OUTCOMES = 5_000_000  # plausible values of a count that an exact prediction will list
_MOST_LISTED = 300  # counts whose probabilities are each computed; more are interpolated
_FLOOR = 1e-24  # added to a probability, it keeps the log smooth where quadrature loses accuracy
_SIMULATIONS = 40_000
_MOST_SHOWN = 20  # rows of a regression's predictions


@dataclass(frozen=True, eq=False)
class _Counts(Discrete):
    """A count's distribution, tabulated over its plausible values. Its support may be wider."""

    range: Interval = REAL

    @staticmethod
    def listing(counts: Array, masses: Array, support: Interval, **known: float) -> _Counts:
        held = masses > 0
        return _Counts(counts[held], masses[held] / masses[held].sum(), range=support, **known)

    @property
    def support(self) -> Interval:
        return self.range


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Displayed):
    """The response in each new row. Index it by position to get a `Posterior`."""

    posteriors: tuple[Posterior, ...]
    index: pd.Index

    def __len__(self) -> int:
        return len(self.posteriors)

    def __getitem__(self, position: int) -> Posterior:
        return self.posteriors[position]

    def __iter__(self) -> Iterator[Posterior]:
        return iter(self.posteriors)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Return a table indexed like the data, with an equal-tailed interval for each row."""
        import pandas as pd

        rows = [(row.mean(), row.sd(), row.median(), *row.interval(prob)) for row in self]
        return pd.DataFrame(rows, self.index, list(SUMMARY_COLUMNS))

    def _blocks(self) -> list[str | Table]:
        shown = Predictions(self.posteriors[:_MOST_SHOWN], self.index[:_MOST_SHOWN]).summary()
        steps = np.fmax(shown["upper"] - shown["lower"], shown["sd"]) / 100
        rows = [
            [str(label), *(rounded(number, step) for number in row)]
            for (label, row), step in zip(shown.iterrows(), steps, strict=True)
        ]
        rest = len(self) - len(rows)
        table = Table(["", *SUMMARY_HEADINGS], rows)
        return [table, f"{rest:,} more are in .summary()." if rest else ""]


@overload
def predict(fit: Fit, n: float | None = None, on: str | None = None) -> Posterior: ...
@overload
def predict(fit: Fit, *, data: object) -> Predictions | pd.DataFrame: ...
def predict(
    fit: Fit, n: float | None = None, on: str | None = None, *, data: object = None
) -> Posterior | Predictions | pd.DataFrame:
    """Return the posterior predictive distribution of new data.

    It is exact, whichever method made the fit, where the new data depend on one rate or mean alone
    and that has an exact posterior. Otherwise it comes from the draws.

    Parameters
    ----------
    fit
        Of a prebuilt model. A hierarchical one predicts for a new group.
    n
        For counts, the number of further trials, or the further exposure; required. For
        measurements, the number whose mean is predicted; 1 if left out.
    on
        Which arm: ``"treatment"`` (the default) or ``"control"``. For `ab_test`, its label; of two
        arms, the default is the second.
    data
        For a regression, the new rows: a DataFrame or a dict with the predictors, and with any
        numbers of trials. The result then holds a posterior for each row. For a categorical or
        ordinal response, it is a DataFrame with the chance of each level in each row.

    Examples
    --------
    >>> fit = bk.fit(bk.drug_testing(15, 100, "Beta(3.4, 23)"), method="exact")
    >>> positives = bk.predict(fit, n=50)
    >>> round(positives.prob(above=9), 5), positives.interval()
    (0.21568, (2.0, 14.0))
    """
    if data is None and not isinstance(require_fit(fit).model.likelihood, HasPredictors):
        return _next_outcome(fit, n, on)
    if data is None or n is not None or on is not None:
        raise InputError("A regression predicts for rows alone, as in bk.predict(fit, data=rows).")
    return _predict_rows(require_fit(fit), data)


@quietly
def _next_outcome(fit: Fit, n: float | None, on: str | None) -> Posterior:
    model = fit.model
    if isinstance(likelihood := model.likelihood, SeparableArray):
        label, on = _arm(model, on)
        default_size = None
    elif isinstance(likelihood := model.likelihood, Predicting):
        choices, default_size = likelihood.forecasts, likelihood.default_size
        on = choices[0] if on is None else on
        if not isinstance(on, str) or on not in choices:
            raise unknown_name("value of on", on, choices)
        label = on if len(choices) > 1 else ""
    else:
        raise _unpredictable(model)
    size = default_size if n is None else arguments.number("n", n)
    if size is None:
        raise InputError("Say how much data to predict, as in bk.predict(fit, n=50).")
    if size < 0:
        raise InputError(f"n={n} must not be negative.")
    source = _exact_prediction(fit, on, size) or _from_draws(fit, on, size)
    if source.whole:
        counted = f"{label} {next(iter(likelihood.observed))}".lstrip()
        return Posterior(source, f"{counted} in the next {size:,.12g}")
    return Posterior(source, "next observation" if size == 1 else f"mean of the next {size:,.0f}")


def _unpredictable(model: Model) -> InputError:
    if isinstance(model.likelihood, SavedModel):
        return InputError("A saved result does not keep its PyMC model. To predict, fit it again.")
    if model.is_prebuilt:
        return InputError(
            f"{model.factory} has no rate or mean from which to predict new data. For "
            "measurements, fit bk.two_means or, for one sample, bk.normal_normal."
        )
    return InputError(
        "bk.predict does not serve a PyMC model. To draw new data like those seen, call "
        "pm.sample_posterior_predictive(fit.trace, model=fit.model.to_pymc())."
    )


def _arm(model: Model, on: object) -> tuple[str, str]:
    """Return the label of the arm that ``on`` names, and the name of its rate."""
    (labels,) = model.variable("theta").axes.values()
    rates = dict(zip(map(str, labels), element_names(model, "theta"), strict=True))
    if on is None and len(rates) > 2:
        raise InputError(
            f"Say which of the {len(rates):,} arms to predict, as in on={labels[-1]!r}."
        )
    label = str(labels[-1] if on is None else on)
    if label not in rates:
        raise unknown_name("arm", on, rates)
    return label, rates[label]


def _experiment(model: Model, on: str, values: Values, size: float) -> Experiment:
    if isinstance(arms := model.likelihood, SeparableArray):
        arm = cast(Predicting, arms.elements[locate(model, on)[1]])
        return cast(Experiment, arm.experiment(values, size))
    assert isinstance(model.likelihood, Predicting)
    if experiment := model.likelihood.arm_experiment(on, {**model.known, **values}, size):
        return experiment
    if not size:
        raise InputError("n=0 must be at least 1.")
    raise InputError("The model has no data that show how precise a new observation would be.")


def _exact_prediction(fit: Fit, on: str, size: float) -> Density | _Counts | None:
    """Return the predictive distribution by quadrature, or None if draws must give it."""
    model = fit.model
    if not (exact := fit.exact) or not (fit.exact_tables or on in model.slots):
        return None
    if model.point_masses:  # these integrals need a density, so the draws predict
        return None
    is_array = isinstance(model.likelihood, SeparableArray)
    is_separable = is_array or isinstance(model.likelihood, Separable)
    if on in model.slots and len(model.priors) > 1 and not is_separable:
        return None  # the outcome's noise depends on another unknown
    place = locate(model, on) if is_array else (on, 0)
    if not (posterior := exact.posterior(*place)):
        return None
    experiment = _experiment(model, on, {}, size)
    if not experiment.whole:
        return Density(predictive(experiment, posterior))
    low, high = outcome_range(experiment, inside(posterior.landmarks[[0, -1]], posterior.support))
    support = _support(experiment, posterior.median())
    if support[1] <= _MOST_LISTED:
        low, high = support
    if high - low >= MAX_OUTCOMES or support[1] > high == arguments.MAX_COUNT:
        if np.isinf(support[1]) and np.isfinite(posterior.moments):
            return None  # no list could hold a heavy tail
        raise InputError(
            f"With n={size:,.12g} the count could take over {MAX_OUTCOMES:,} values, the limit for "
            f"an exact prediction. Lower n: so large a count is all but proportional to {on}."
        )
    counts = np.arange(low, high + 1)
    # An edge on each component's peak, so that none can hide between the nodes.
    medians = np.array([piece.prior.median() for piece in posterior.pieces])
    peaks = outcomes_at_scores(experiment, medians, np.zeros(1))
    masses = _probabilities(counts, predictive(experiment, posterior).logpdf, peaks)
    return _Counts.listing(counts, masses, support, moments=posterior.moments)


def _probabilities(counts: Array, log_mass: Callable[[Array], Array], peaks: Array) -> Array:
    """Return each count's probability, by interpolation if there are many counts."""
    if len(counts) <= _MOST_LISTED + 1:
        return np.exp(log_mass(counts))

    def floored_log_mass(x: Array) -> tuple[Array, Array]:
        return np.logaddexp(log_mass(x), np.log(_FLOOR)), np.full(len(x), 1e-8)

    edges = np.union1d(counts[[0, -1]], np.clip(peaks, *counts[[0, -1]]))
    probabilities = np.exp(Interpolant(floored_log_mass, edges, whole=True)(counts))
    return np.where(probabilities > 100 * _FLOOR, probabilities - _FLOOR, 0)


def _from_draws(fit: Fit, on: str, size: float) -> _Counts | Draws:
    model = fit.model
    draws = {name: point.x for name, point in fit.quantities.complete.items()}
    draws |= fit.quantities.arrays
    if isinstance(model.likelihood, SeparableArray):
        draws = {on: fit.quantities.chains(*locate(model, on))}

    def given(values: Values) -> tuple[Experiment, Array]:
        return _experiment(model, on, values, size), np.asarray(values[on])

    experiment, theta = given({name: chains.reshape(-1, 1) for name, chains in draws.items()})
    support = _support(experiment, theta)
    if experiment.whole and support[1] <= _MOST_LISTED:
        # Averaging each draw's probabilities leaves none of simulation's noise.
        counts, sampling = np.arange(support[1] + 1), sampling_at(experiment, theta)
        masses = in_chunks(lambda some: sampling.pmf(some).mean(0), len(theta), counts)
        ess = effective_size(sampling.mean().reshape(fit.shape))
        return _Counts.listing(counts, masses, support, ess=ess)
    # Repeats sit side by side in their chain, where the effective sample size sees them.
    repeats = max(_SIMULATIONS // len(theta), 1)
    experiment, theta = given(
        {name: np.repeat(chains, repeats, 1) for name, chains in draws.items()}
    )
    outcomes = experiment.sampling(theta).rvs(theta.shape, stream(fit.seed, PREDICTING))
    moments = np.inf
    if np.isinf(support).any():
        uncertain = {on, *model.priors} - model.known.keys()
        moments = min([experiment.tail_index, *map(model.moments, uncertain)])
    return Draws(outcomes.astype(float), support, moments, experiment.whole)


def _support(experiment: Experiment, theta: Array | float) -> Interval:
    low, high = experiment.sampling(theta).support()
    return float(np.nanmin(low)), float(np.nanmax(high))


@quietly
@exclusive()
def _predict_rows(fit: Fit, data: object) -> Predictions | pd.DataFrame:
    model = fit.model
    if not isinstance(model.likelihood, HasPredictors):
        raise InputError(
            "data= needs the fit of a model that bk.regression made. A saved result does not keep "
            "that model, so fit it again."
        )
    from bayeskit.factories.regression.likelihood import Regression, Simulation, new_rows

    regression = cast(Regression, model.likelihood)
    design, draws = regression.design, regression.values(model, fit.quantities.draws)
    simulation = Simulation(regression, draws, stream(fit.seed, PREDICTING))
    table = new_rows(design, data)
    if design.family.levels:
        return simulation.chances(table)
    responses = simulation.responses(table)

    family, name = design.family, design.formula.response[0]
    moments = np.inf
    if np.isinf(family.range).any() and not family.trials:
        moments = min(map(model.moments, model.unknowns), default=np.inf)
    if family.tail_index in draws:
        moments = min(moments, draws[family.tail_index].min())
    posteriors = (
        Posterior(
            Draws(row_draws.reshape(fit.shape), family.range, moments, family.whole),
            f"{name} in row {label}",
        )
        for label, row_draws in zip(table.index, responses.T, strict=True)
    )
    return Predictions(tuple(posteriors), table.index)
