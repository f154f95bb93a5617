"""A regression's mean response, or its slope, as a quantity."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from bayeskit.errors import InputError
from bayeskit.formatting import listed
from bayeskit.model import Draws, SavedModel, Specification
from bayeskit.numerics import Array
from bayeskit.variable import Variable

type Settings = tuple[tuple[str, object], ...]  # some predictors, each with its value


@runtime_checkable
class HasPredictors(Protocol):
    def mean_variable(self, at: At) -> Variable:
        """Return the range and axes of the mean response or its slope, or refuse to compute it."""

    def mean_response(self, at: At, model: Specification, draws: Draws) -> Array: ...


@dataclass(frozen=True)
class At:
    settings: Settings
    slope: str = ""  # the column in which the mean response is differentiated, if any

    def variable(self, model: Specification) -> Variable:
        if isinstance(saved := model.likelihood, SavedModel):
            for name, variable in saved.computed.items():
                if model.definitions[name] == self:
                    return variable
        return _regression(model).mean_variable(self)

    def compute(self, model: Specification, draws: Mapping[str, Array]) -> Array:
        return _regression(model).mean_response(self, model, draws)

    def __str__(self) -> str:
        values = listed(f"{name} = {value!r}" for name, value in self.settings)
        what = f"slope of the response in {self.slope}" if self.slope else "response"
        return f"the mean {what} over the rows" + (f", with {values}" if values else "")


def at(**settings: object) -> At:
    """The mean response over a regression's rows, with these columns set in every row.

    Give it a name with `Model.with_quantities`. The difference of two is an average effect, in the
    response's own units. Each row keeps its other columns, its offset and its group, and counts
    as often as it has trials.

    Examples
    --------
    >>> data = {"dose": [0, 1, 2, 3, 4, 5], "y": [1.1, 2.8, 5.3, 6.9, 9.2, 10.7]}
    >>> model = bk.regression("y ~ dose", data).with_quantities(high=bk.at(dose=4))
    >>> round(bk.fit(model, seed=1)["high"].mean())
    9
    """
    plain = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in settings.items()
    }
    for name, value in plain.items():
        if not isinstance(value, str | int | float) or value != value:
            raise InputError(
                f"{name}={value!r:.60} must be one number or label. For several, name a quantity "
                "for each."
            )
    return At(tuple(plain.items()))


def slope(column: str, /, **settings: object) -> At:
    """The average marginal effect of a column: the slope of the mean response, over the rows.

    It is in the response's units for each unit of the column, and allows for the link, curves and
    interactions. Any ``settings`` are as in `at`. Give it a name with `Model.with_quantities`.

    Examples
    --------
    >>> data = {"dose": [0, 1, 2, 3, 4, 5], "y": [1.1, 2.8, 5.3, 6.9, 9.2, 10.7]}
    >>> model = bk.regression("y ~ dose", data).with_quantities(per_step=bk.slope("dose"))
    >>> round(bk.fit(model, seed=1)["per_step"].mean())
    2
    """
    if not (column and isinstance(column, str)):
        raise InputError(f'column={column!r:.60} must name one column, as in bk.slope("age").')
    return At(at(**settings).settings, column)


def _regression(model: Specification) -> HasPredictors:
    if not isinstance(model.likelihood, HasPredictors):
        raise InputError(
            "A mean response needs a model that bk.regression made. A saved result keeps only "
            "those that it was fitted with."
        )
    return model.likelihood
