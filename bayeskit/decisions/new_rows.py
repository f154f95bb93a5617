"""A regression's predictions for new rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.formatting import SUMMARY_COLUMNS, SUMMARY_HEADINGS, Displayed, Table, rounded
from bayeskit.model.at import HasPredictors
from bayeskit.numerics import quietly
from bayeskit.posterior import Posterior
from bayeskit.posterior.draws import Draws
from bayeskit.process import exclusive
from bayeskit.sampling.runs import PREDICTING, stream

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN = 20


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


@quietly
@exclusive()
def predict_rows(fit: Fit, data: object) -> Predictions | pd.DataFrame:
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
    if family.tail_order in draws:
        moments = min(moments, draws[family.tail_order].min())
    posteriors = (
        Posterior(
            Draws(row_draws.reshape(fit.shape), family.range, moments, family.whole),
            f"{name} in row {label}",
        )
        for label, row_draws in zip(table.index, responses.T, strict=True)
    )
    return Predictions(tuple(posteriors), table.index)
