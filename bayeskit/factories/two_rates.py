"""Events in two arms, each over its own exposure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayeskit import arguments
from bayeskit.factories.parts.arms import control_first
from bayeskit.factories.parts.two_arms import ARMS, TwoArms, require_pair
from bayeskit.factories.poisson_rate import Events
from bayeskit.formatting import counted
from bayeskit.model import RATIO, Likelihood, Model, Observed, Rng, Values, Variable
from bayeskit.numerics import Array
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


@dataclass(frozen=True, eq=False)
class TwoRates(TwoArms):
    events: Array
    exposure: Array
    factory = "two_rates"
    parameters: ClassVar[Mapping[str, Variable]] = dict.fromkeys(ARMS, Events.parameters["theta"])
    derived: ClassVar[Mapping[str, Variable]] = {
        "difference": Variable(),
        "ratio": RATIO,
    }

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(coords=given.coords, model=None) as model:
            control, treatment = given.parameter("control"), given.parameter("treatment")
            expected = pm.math.stack([control, treatment]) * given.data("exposure")
            pm.Poisson("events", expected, observed=given.observed("events"), dims="arm")
            pm.Deterministic("difference", treatment - control)
            pm.Deterministic("ratio", treatment / control)
        return model

    @staticmethod
    def of(events: Any, exposure: Any, arms: Any = None) -> TwoRates:
        counts, spans = arguments.counts("events", events), arguments.vector("exposure", exposure)
        require_pair(events=counts, exposure=spans)
        Events.of(events, exposure)  # refuses events that had no exposure
        order, labels = control_first(arms, events=events, exposure=exposure)
        return TwoRates(counts[order], spans[order], arms=labels)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"events": self.events, "exposure": self.exposure, **self.labels}

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"events": Observed(self.events, self.axes)}

    @property
    def data(self) -> Data:
        return {"exposure": self.exposure}

    def alone(self, name: str) -> Events:
        arm = ARMS.index(name)
        return Events(float(self.events[arm]), float(self.exposure[arm]))

    def extended(self, events: Any, exposure: Any, arms: Any = None) -> Likelihood:
        more = self.of(events, exposure, self.arms if arms is None else arms)
        self.require_arms_of(more)
        return replace(
            more, events=self.events + more.events, exposure=self.exposure + more.exposure
        )

    def describe(self) -> str:
        control, treatment = (
            f"{counted(events, 'event')} in an exposure of {exposure:g}"
            for events, exposure in zip(self.events, self.exposure, strict=True)
        )
        return (
            f"{self.roles}Under control, {control}; under treatment, {treatment}. "
            "Each arm is Poisson with its own rate."
        )

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        expected = self.exposure * [values[name] for name in ARMS]
        return replace(self, events=rng.poisson(np.minimum(expected, 1e15)).astype(float))


def two_rates(
    events: Any,
    exposure: Any,
    control: object = "jeffreys",
    treatment: object = "jeffreys",
    arms: Any = None,
) -> Model:
    """Two rates of events, and their ``difference`` (treatment - control) and ``ratio``.

    Parameters
    ----------
    events, exposure
        Two values each: (control, treatment). Exposure may be in any unit, such as person-years.
    control, treatment
        The prior on each rate.
    arms
        As in `two_proportions`.

    Examples
    --------
    >>> model = bk.two_rates(events=(162, 8), exposure=(2.222, 2.214))
    >>> round(bk.fit(model, method="exact")["ratio"].median(), 5)
    0.05056
    """
    return Model.of(TwoRates.of(events, exposure, arms), control=control, treatment=treatment)
