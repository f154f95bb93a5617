"""Successes in a fixed number of trials."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayeskit.factories.parts.binomial import Binomial
from bayeskit.model import Likelihood, Model

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


class Proportion(Binomial):
    factory, names = "proportion", ("successes", "trials")

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            theta, trials = given.parameter("theta"), given.count("trials")
            pm.Binomial("successes", trials, theta, observed=given.observed("successes"))
        return model

    def extended(self, successes: int, trials: int) -> Likelihood:
        return self + self.of(successes, trials)

    def describe(self) -> str:
        return (
            f"Successes: {self.successes:,.0f} of {self.trials:,.0f}. "
            "Each trial succeeds with chance theta (binomial)."
        )


def proportion(successes: int, trials: int, prior: object = "flat") -> Model:
    """The chance ``theta`` of a success, such as a response or a conversion.

    Parameters
    ----------
    successes, trials
        The counts.
    prior
        The prior on ``theta``.

    Examples
    --------
    >>> bk.fit(bk.proportion(16, 23), method="exact")["theta"].as_prior()
    Beta(17, 8)
    """
    return Model.of(Proportion.of(successes, trials), theta=prior)
