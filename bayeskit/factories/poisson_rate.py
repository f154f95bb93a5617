"""Events that arrive at a steady rate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import gammaln, xlogy

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.parts.normal import Estimate
from bayeskit.factories.parts.tails import unidentified
from bayeskit.factories.parts.two_arms import Arm
from bayeskit.formatting import counted
from bayeskit.model import (
    OUTLINE,
    Experiment,
    Likelihood,
    Model,
    Observed,
    Points,
    Rng,
    Slots,
    Values,
    Variable,
)
from bayeskit.numerics import POSITIVE, Array, Floats, Interval
from bayeskit.priors import Exponential, Flat, Gamma, Power, Prior
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


def _shape_and_rate(prior: Prior) -> tuple[float, float] | None:
    match prior:
        case Gamma(float(shape), float(rate)):
            return shape, rate
        case Exponential(float(rate)):
            return 1.0, rate
        case Power(power, None):
            return power + 1, 0.0
    return (1.0, 0.0) if isinstance(prior, Flat) else None


@dataclass(frozen=True, eq=False)
class Events(Arm):
    events: float
    exposure: float
    factory = "poisson_rate"
    parameters: ClassVar[Mapping[str, Variable]] = {"theta": Variable(POSITIVE, closed=True)}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            expected = given.parameter("theta") * given.data("exposure")
            pm.Poisson("events", expected, observed=given.observed("events"))
        return model

    @staticmethod
    def of(events: Any, exposure: Any) -> Events:
        if arguments.is_number(events) and arguments.is_number(exposure):
            counts = np.array([arguments.count("events", events)])
            spans = np.array([arguments.number("exposure", exposure)])
        else:
            counts = arguments.counts("events", events)
            spans = arguments.vector("exposure", exposure)
            arguments.paired(events=events, exposure=exposure)
        for index in np.flatnonzero((spans < 0) | ((spans == 0) & (counts > 0)))[:1]:
            held = counted(counts[index], "event")
            raise InputError(f"exposure={spans[index]:g} must be positive to hold {held}.")
        return Events(float(counts.sum()), float(spans.sum()))

    @property
    def arguments(self) -> dict[str, Any]:
        return {"events": self.events, "exposure": self.exposure}

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"events": Observed(self.events)}

    @property
    def data(self) -> Data:
        return {"exposure": self.exposure}

    @property
    def sample_size(self) -> float:
        return self.exposure

    def extended(self, events: Any, exposure: Any) -> Likelihood:
        more = self.of(events, exposure)
        return Events(self.events + more.events, self.exposure + more.exposure)

    def describe(self) -> str:
        return (
            f"{counted(self.events, 'event')} in an exposure of {self.exposure:g}. "
            "They arrive at rate theta (Poisson)."
        )

    def log_likelihood(self, at: Points) -> Floats:
        if not self.exposure:
            return 0.0
        constant = xlogy(self.events, self.exposure) - gammaln(self.events + 1)
        return self.events * at["theta"].log - self.exposure * at["theta"].x + constant

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        return self.with_statistic(float(rng.poisson(min(values["theta"] * self.exposure, 1e15))))

    @property
    def statistic(self) -> float:
        return self.events

    def with_statistic(self, outcome: float) -> Events:
        return replace(self, events=outcome)

    def with_size(self, size: float) -> Events:
        return Events(0.0, size)

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        return self.events, np.inf if self.exposure else 0.0

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior:
        return Power(-0.5)

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        gamma = _shape_and_rate(prior)
        return Gamma(gamma[0] + self.events, gamma[1] + self.exposure) if gamma else None

    def hints(self, name: str) -> list[float]:
        return [(self.events + 0.5) / self.exposure] if self.exposure else []

    @property
    def rough_estimate(self) -> Estimate | None:
        events = self.events + 0.5
        return (np.log(events / self.exposure), events**-0.5) if self.exposure else None

    def notes(self, slots: Slots) -> list[str]:
        return [] if self.exposure else [unidentified("theta", "there is no exposure")]

    def experiment(self, values: Values, size: float) -> Experiment:
        from scipy import stats

        exposure = arguments.positive("n", size)

        def outline(events: Array) -> Array:
            return (events + 0.5) / exposure * np.exp(OUTLINE / np.sqrt(events + 0.5))

        def marginal(prior: Prior) -> Any:
            gamma = _shape_and_rate(prior)
            return stats.nbinom(gamma[0], gamma[1] / (gamma[1] + exposure)) if gamma else None

        return Experiment(
            size=exposure,
            whole=True,
            sampling=lambda theta: stats.poisson(np.minimum(theta * exposure, 1e15)),
            outline=outline,
            marginal=marginal,
            information=lambda at: -at.log,
            worth=lambda prior: gamma[1] if (gamma := _shape_and_rate(prior)) else None,
        )


def poisson_rate(events: Any, exposure: Any, prior: object = "jeffreys") -> Model:
    """The rate ``theta`` of events per unit of exposure.

    Parameters
    ----------
    events, exposure
        Totals, or one value per period.
    prior
        The prior on ``theta``.

    Examples
    --------
    >>> bk.fit(bk.poisson_rate(7, exposure=20), method="exact")["theta"].as_prior()
    Gamma(7.5, 20)
    """
    return Model.of(Events.of(events, exposure), theta=prior)
