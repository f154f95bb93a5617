"""What each prior expects of the data, before any fit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayeskit import progress
from bayeskit.decisions import summaries_under_prior
from bayeskit.errors import InputError, NotApplicableError
from bayeskit.factories import as_model
from bayeskit.fitting import choose_seed
from bayeskit.formatting import Displayed, Table, rounded
from bayeskit.model import Model
from bayeskit.numerics import Array, quietly
from bayeskit.robustness.alternatives import BASELINE, named
from bayeskit.robustness.words import SYMBOLS, Words
from bayeskit.sampling import PREDICTING, stream

if TYPE_CHECKING:
    import pandas as pd

_LEVELS = np.array([0.5, 0.025, 0.975])
_MOST_IN_REPORT = 4  # priors beside the baseline
_REJECTIONS = 20  # roughly, for each draw from a prior with a belief
_MOST_VALUES = 20_000  # of data, past which each simulation would add over 0.1 s to a report


@dataclass(frozen=True, eq=False)
class Expected:
    """One summary of the data, and its values in data that are simulated from one prior."""

    observed: float
    draws: Array

    def quantiles(self, levels: Array = _LEVELS) -> Array:
        """Return the nearest draws, so counts stay whole. An overflow counts as infinite."""
        values = np.where(np.isnan(self.draws), np.inf, self.draws)
        return np.quantile(values, np.clip(levels, 0, 1), method="nearest")

    @property
    def tail(self) -> float:
        """The share of the draws at or beyond the observed value, on its nearer side."""
        return float(
            min(np.mean(self.draws <= self.observed), np.mean(self.draws >= self.observed))
        )

    @property
    @quietly
    def texts(self) -> list[str]:
        """The observed value, median and 95% limits, to the digits that the draws support."""
        doubt = np.sqrt(_LEVELS * (1 - _LEVELS) / len(self.draws))
        errors = (self.quantiles(_LEVELS + doubt) - self.quantiles(_LEVELS - doubt)) / 2
        least = 1.0 if np.all(self.draws % 1 == 0) else 0.0
        places = [
            rounded(value, max(min(error, abs(value) or math.inf), least))
            for value, error in zip(self.quantiles(), errors, strict=True)
        ]
        seen = self.observed
        return [rounded(seen, 1 if seen % 1 == 0 else abs(seen) / 1000), *places]


@dataclass(frozen=True, eq=False, repr=False)
class PriorPredictive(Displayed):
    """The result of `prior_predictive`.

    Attributes
    ----------
    expected
        By summary and then by prior, the ``observed`` value and the simulated ``draws``.
    failures
        For each prior from which no data can be simulated, why.
    """

    expected: Mapping[str, Mapping[str, Expected]]
    failures: Mapping[str, str]
    seed: int

    @property
    def table(self) -> pd.DataFrame:
        """One row per summary and prior. ``lower`` and ``upper`` bound the central 95%."""
        import pandas as pd

        rows = [
            [summary, prior, cell.observed, *cell.quantiles()]
            for summary, by_prior in self.expected.items()
            for prior, cell in by_prior.items()
        ]
        columns = ["summary", "prior", "observed", "median", "lower", "upper"]
        return pd.DataFrame(rows, columns=columns)

    def _blocks(self) -> list[str | Table]:
        failures = (f"{name}: {reason}" for name, reason in self.failures.items())
        return [expected_rows(self.expected, SYMBOLS), *failures, f"Seed {self.seed}."]


def expected_rows(expected: Mapping[str, Mapping[str, Expected]], words: Words) -> Table:
    """Return the table of what each prior expects of each summary of the data."""
    rows = [
        [summary, words.prior(prior), *cell.texts]
        for summary, by_prior in expected.items()
        for prior, cell in by_prior.items()
    ]
    return Table(["summary", "prior", "seen", "median", "2.5%", "97.5%"], rows)


def prior_predictive(
    model: Model,
    priors: Mapping[str, object] | Sequence[object] | None = None,
    seed: int | None = None,
) -> PriorPredictive:
    """What each prior expects of the data, by simulation and without a fit. `plot` draws it.

    Parameters
    ----------
    model
        Its data give the design, such as the number of trials and any predictors.
    priors
        Others to set beside the model's own, as in `sensitivity`.
    seed
        As in `fit`.

    Examples
    --------
    >>> found = bk.prior_predictive(bk.patty_tasting(13, 16), {"Guess": "Beta(500, 500)"}, seed=1)
    >>> found.table.set_index("prior").loc["Guess", ["observed", "median"]].astype(float).tolist()
    [13.0, 8.0]
    """
    baseline, seed = as_model(model), choose_seed(seed)
    others = {} if priors is None else named(baseline, priors)
    models = {BASELINE: baseline} | {name: other.model for name, other in others.items()}
    by_prior, failures = {}, {}
    with progress.job("Simulating"):
        for name in progress.steps(models, len(models)):
            try:
                by_prior[name] = _expected(models[name], seed)
            except NotApplicableError as error:
                failures[name] = str(error)
    if not by_prior:
        raise NotApplicableError(failures[BASELINE])
    return PriorPredictive(by_summary(by_prior), failures, seed)


def of_a_few(models: Mapping[str, Model], seed: int) -> dict[str, dict[str, Expected]]:
    """Return the expected summaries under the first few priors that are quick to simulate."""
    found: dict[str, dict[str, Expected]] = {}
    for name, model in models.items():
        values = sum(np.size(data.values) for data in model.likelihood.observed.values())
        believed = {
            variable for belief in model.factors for variable in belief.expression.variables
        }
        if believed & model.names.computed.keys():  # each rejected draw is a pass over the data too
            values *= _REJECTIONS
        if len(found) < _MOST_IN_REPORT and values <= _MOST_VALUES:
            with suppress(InputError):  # as when the prior is improper
                found[name] = _expected(model, seed)
    return found


def _expected(model: Model, seed: int) -> dict[str, Expected]:
    found = summaries_under_prior(model, stream(seed, PREDICTING, 2))
    return {summary: Expected(*values) for summary, values in found.items()}


def by_summary(by_prior: Mapping[str, Mapping[str, Expected]]) -> dict[str, dict[str, Expected]]:
    found: dict[str, dict[str, Expected]] = {}
    for name, summaries in by_prior.items():
        for summary, expected in summaries.items():
            found.setdefault(summary, {})[name] = expected
    return found
