"""Tasters who may or may not tell two patties apart."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from bayeskit.factories.parts.binomial import Binomial
from bayeskit.formatting import counted
from bayeskit.model import CHANCE, Likelihood, Model
from bayeskit.variable import Variable

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


class Patties(Binomial):
    factory, names = "patty_tasting", ("correct", "tasters")
    parameters: ClassVar[Mapping[str, Variable]] = {"theta": CHANCE}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            theta, tasters = given.parameter("theta"), given.count("tasters")
            pm.Binomial("correct", tasters, theta, observed=given.observed("correct"))
        return model

    def extended(self, correct: int, tasters: int) -> Likelihood:
        return self + self.of(correct, tasters)

    def describe(self) -> str:
        return (
            f"{self.successes:,.0f} of {counted(self.trials, 'taster')} chose correctly. "
            "Each does so with chance theta, independently (binomial)."
        )


def patty_tasting(correct: int, tasters: int, prior: object = "flat") -> Model:
    """The chance ``theta`` that a taster picks the costlier of two patties.

    Examples
    --------
    >>> round(bk.fit(bk.patty_tasting(13, 16), method="exact")["theta"].prob(above=0.6), 5)
    0.95358
    """
    return Model.of(Patties.of(correct, tasters), theta=prior)
