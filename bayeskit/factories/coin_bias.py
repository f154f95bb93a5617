"""Flips of a coin."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.parts.binomial import (
    Binomial,
    empirical_logit,
    log_choose,
    trials_experiment,
)
from bayeskit.formatting import counted
from bayeskit.model import CHANCE, OUTLINE, Experiment, Likelihood, Model, Rng, Values
from bayeskit.numerics import Array
from bayeskit.priors import Beta, Power, Prior
from bayeskit.variable import Data, Variable

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


@dataclass(frozen=True, eq=False)
class Coin(Binomial):
    stop: str = "flips"
    factory, names = "coin_bias", ("heads", "flips")
    parameters: ClassVar[Mapping[str, Variable]] = {"theta": CHANCE}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            theta = given.parameter("theta")
            pm.Binomial("heads", given.count("flips"), theta, observed=given.observed("heads"))
        return model

    @property
    def arguments(self) -> dict[str, Any]:
        return {"heads": self.successes, "tails": self.failures, "stop": self.stop}

    def extended(self, heads: int, tails: int) -> Likelihood:
        return self + Coin(arguments.count("heads", heads), arguments.count("tails", tails))

    def describe(self) -> str:
        model = "binomial" if self.stop == "flips" else "negative binomial"
        return (
            f"{counted(self.successes, 'head')} and {counted(self.failures, 'tail')}, "
            f"the number of {self.stop} fixed in advance. "
            f"Each flip lands heads with chance theta ({model})."
        )


class CoinUntilTails(Coin):
    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            tail = 1 - given.parameter("theta")
            heads = given.observed("heads")
            pm.NegativeBinomial("heads", n=given.data("tails"), p=tail, observed=heads)
        return model

    @property
    def data(self) -> Data:
        return {"tails": self.failures}

    def log_orderings(self) -> float:
        return log_choose(self.successes, self.failures - 1)  # the last flip is a tail

    def simulate(self, rng: Rng, values: Values) -> Self:
        odds = values["theta"] / max(1 - values["theta"], 1e-12)
        return self.with_statistic(float(rng.poisson(min(rng.gamma(self.failures) * odds, 1e15))))

    def with_statistic(self, outcome: float) -> Self:
        return replace(self, successes=outcome)

    def with_size(self, size: float) -> Binomial:
        return Coin(0.0, size)  # a planned number of flips replaces the stopping rule

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        return Power(-0.5, -1)

    def observed_experiment(self, values: Values) -> Experiment:
        from scipy import stats

        tails = int(self.failures)

        def outline(heads: Array) -> Array:
            centre, error = empirical_logit(heads, np.asarray(tails, float))
            return expit(centre + error * OUTLINE)

        def marginal(prior: Prior) -> Any:
            if isinstance(prior, Beta) and not prior.hyperpriors:
                return stats.betanbinom(tails, prior.beta, prior.alpha)
            return None

        return replace(
            trials_experiment(self.trials),
            sampling=lambda theta: stats.nbinom(tails, np.maximum(1 - theta, 1e-13)),
            outline=outline,
            minimax=None,
            marginal=marginal,
        )


def coin_bias(heads: int, tails: int, prior: object = "flat", stop: str = "flips") -> Model:
    """The chance ``theta`` that a coin lands heads.

    Parameters
    ----------
    heads, tails
        The counts.
    prior
        The prior on ``theta``.
    stop
        What was fixed in advance: the number of ``"flips"``, or of ``"tails"``. Under one
        prior both give the same posterior, but their Jeffreys priors and evidence differ.

    Examples
    --------
    >>> bk.fit(bk.coin_bias(20, 9), method="exact")["theta"].as_prior()
    Beta(21, 10)
    """
    if stop not in ("flips", "tails"):
        raise unknown_name("stop", stop, ["flips", "tails"])
    counts = arguments.count("heads", heads), arguments.count("tails", tails)
    if stop == "tails" and not counts[1]:
        raise InputError('stop="tails" means flipping until a tail, so tails must be at least 1.')
    return Model.of((Coin if stop == "flips" else CoinUntilTails)(*counts, stop), theta=prior)
