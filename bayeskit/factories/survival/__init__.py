"""Times to an event in two arms, whose hazards are proportional.

The baseline hazard may take any value at each event's time. Integrating those values out, under
priors that are flat on their logs, leaves Cox's partial likelihood (Kalbfleisch, 1978). So the log
hazard ratio is the only unknown, and its posterior is exact.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import expit

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.parts.arms import ArmColumn
from bayeskit.factories.parts.columns import as_column, as_factor, label_of, outcomes_by_position
from bayeskit.factories.parts.condensing import condensed
from bayeskit.factories.parts.tails import normal_tail_scale, tail_index_of
from bayeskit.factories.survival.risk_sets import RiskSets
from bayeskit.formatting import counted, few
from bayeskit.model import (
    RATIO,
    Likelihood,
    Model,
    Observed,
    Points,
    Rng,
    Slots,
    TailIndex,
    Tractable,
    Values,
    Variable,
)
from bayeskit.numerics import Array, Floats, Interval, Mask
from bayeskit.priors import EXP, Flat, Increasing, Prior
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor

_SURPRISING = 0.05


@dataclass(frozen=True, eq=False)
class Survival(Tractable):
    time: Array
    has_event: Mask
    is_treated: Mask
    arms: tuple[str, str]  # the control first
    risks: RiskSets
    treated_events: float  # among the contests; given the risk sets, it is a sufficient statistic
    factory = "survival"
    parameters: ClassVar[Mapping[str, Variable]] = {"theta": Variable()}
    derived: ClassVar[Mapping[str, Variable]] = {"ratio": RATIO}
    transforms: ClassVar[Mapping[str, tuple[str, Increasing]]] = {"ratio": ("theta", EXP)}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        def logp(count: Tensor, theta: Tensor, log_odds: Tensor, weights: Tensor) -> Tensor:
            return count * theta - (weights * pm.math.log1pexp(log_odds + theta)).sum()

        with pm.Model(model=None) as model:
            theta = given.parameter("theta")
            pm.CustomDist(
                "treated_events",
                theta,
                *map(given.data, ("_log_odds", "_weights")),
                logp=logp,
                signature="(),(point),(point)->()",
                class_name="CoxPartialLikelihood",
                observed=given.observed("treated_events"),
            )
            pm.Deterministic("ratio", pm.math.exp(theta))
        return model

    @staticmethod
    def of(time: Array, has_event: Mask, is_treated: Mask, arms: tuple[str, str]) -> Survival:
        risks = RiskSets.of(time, has_event, is_treated)
        if not len(risks.contests.times):
            raise InputError(
                "No event happened while both arms had people at risk, so their hazards cannot be "
                "compared. Check that event is 1 for an event, and 0 for a censored time."
            )
        return Survival(
            time, has_event, is_treated, arms, risks, round(risks.contests.treated.sum())
        )

    @cached_property
    def arguments(self) -> dict[str, Any]:
        arm = tuple(self.arms[index] for index in self.is_treated.tolist())
        return {
            "time": self.time,
            "event": 1.0 * self.has_event,
            "arm": arm,
            "control": self.arms[0],
        }

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"treated_events": Observed(self.treated_events)}

    @cached_property
    def data(self) -> Data:
        """A few weighted log odds, which stand for those of any number of events."""
        log_odds = self.risks.contests.log_odds
        odds, [weights] = condensed(np.exp(log_odds), np.ones((1, len(log_odds))))
        return {"_log_odds": np.log(odds), "_weights": weights}

    @property
    def sample_size(self) -> float:
        return len(self.risks.contests.times)

    @property
    def cost(self) -> int:
        return np.size(self.data["_weights"])

    def extended(self, time: Any, event: Any, arm: Any, event_value: Any = None) -> Likelihood:
        (codes, labels), columns = as_factor("arm", arm), _checked(time, event, arm, event_value)
        for label in set(labels) - set(self.arms):
            raise unknown_name("arm", label, self.arms)
        more = *columns, np.array(labels)[codes] == self.arms[1]
        earlier = self.time, self.has_event, self.is_treated
        return self.of(*map(np.append, earlier, more), self.arms)  # type: ignore[call-arg]

    def describe(self) -> str:
        control, treated = (
            f"{counted(self.has_event[arm].sum(), 'event')} among {arm.sum():,} under {label!r}"
            for arm, label in zip((~self.is_treated, self.is_treated), self.arms, strict=True)
        )
        return (
            f"Times to an event: {control} (the control), and {treated}. The other times are "
            "censored. The hazards are proportional, with a baseline of any shape (Cox's model), "
            "and theta is the log of their ratio."
        )

    def log_likelihood(self, at: Points) -> Floats:
        # Taking out theta's part on each side leaves nothing to cancel far from 0.
        below, above = np.minimum(at["theta"].x, 0), np.maximum(at["theta"].x, 0)
        terms = np.logaddexp(-above[..., None], self.data["_log_odds"] + below[..., None])
        control_events = self.sample_size - self.treated_events
        return self.treated_events * below - control_events * above - terms @ self.data["_weights"]

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        chances = expit(self.risks.contests.log_odds + values["theta"])
        return replace(self, treated_events=float(np.sum(rng.random(len(chances)) < chances)))

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        events = self.treated_events, self.sample_size - self.treated_events
        return np.inf if events[0] else 0.0, np.inf if events[1] else 0.0

    def hints(self, name: str) -> list[float]:
        return [float(np.clip(self.risks.contests.estimate(), -10, 10))]

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return {"ratio": EXP.forward(at["theta"].x)}

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        """Bound the ratio's moments. Its likelihood falls by one power for each control's event."""
        if np.isfinite(normal_tail_scale(slots["theta"])):
            return np.inf, np.inf
        power = self.sample_size - self.treated_events
        return power, power if tail_index_of(slots["theta"], np.inf) < np.inf else np.inf

    def notes(self, slots: Slots) -> list[str]:
        """Return a sentence if the hazard ratio changes over time."""
        contests = self.risks.contests
        if not (p_value := contests.trend_p_value()) < _SURPRISING:
            return []
        middle = np.quantile(
            contests.times[contests.times < contests.times[-1]], 0.5, method="lower"
        )
        early, late = (
            np.exp(contests.only(chosen).estimate())
            for chosen in (contests.times <= middle, contests.times > middle)
        )
        return [
            f"The hazards are not proportional (p = {p_value:.1g}, by the test of Grambsch and "
            f"Therneau). The hazard ratio is about {early:.2g} up to time {middle:.3g}, and "
            f"{late:.2g} after. The one estimated here is an average, which depends on how long "
            "people were followed."
        ]


def _checked(time: Any, event: Any, arm: Any, event_value: object) -> tuple[Array, Mask]:
    """Return the times, and which of them end in an event."""
    times, event = arguments.vector("time", time), as_column("event", event)
    arguments.paired(time=time, event=event, arm=arm)
    for row in np.flatnonzero(times < 0)[:1]:
        raise InputError(f"time[{row}]={times[row]:g} must be 0 or more, not negative.")
    if event_value is None:
        advice = 'For other codes, name that of an event, as in event_value = 2 or "dead".'
        return times, outcomes_by_position("event", event, advice) == 1
    codes, labels = as_factor("event", event)
    if len(labels) > 2:
        raise InputError(
            f"event has the values {few(map(repr, labels), 5)}, but needs two: one for an event "
            "and one for a censored time. Recode it."
        )
    if (wanted := label_of(event_value).strip()) not in labels:
        raise unknown_name("event_value", event_value, labels)
    return times, codes == labels.index(wanted)


def _control_of(column: ArmColumn, control: object) -> int:
    """Return the control's place among the two labels."""
    if len(column.values) != 2:
        raise InputError(
            f"arm needs two values, a control and a treatment, but has {len(column.values):,}: "
            f"{few(map(repr, column.values), 5)}. Keep the rows of two arms."
        )
    if control is not None:
        return column.row_of(label_of(control))
    # Of 0 and 1, the control is 0 unless the column's title says otherwise.
    for title in (column.title, "treated"):
        if (row := replace(column, title=title).plain_control) is not None:
            return row
    first, second = column.values
    raise InputError(
        f"The arms are labelled {first!r} and {second!r}. Say which is the control: "
        f'control = "{first}" or control = "{second}".'
    )


def survival(
    time: Any,
    event: Any,
    arm: Any,
    control: str | int | None = None,
    prior: object = "flat",
    *,
    event_value: str | int | None = None,
) -> Model:
    """The hazard ``ratio`` of a treatment to its control, and its log ``theta``.

    The hazards are proportional, and the baseline may have any shape, as in Cox's model.

    Parameters
    ----------
    time, event, arm
        For each person: the time of the event or of censoring; 1, TRUE or yes for an event, and 0,
        FALSE or no for a censored time; and one of two labels.
    control
        The control's label, unless that is 0 or plainly a control's, such as "placebo".
    prior
        The prior on ``theta``.
    event_value
        The value that marks an event, if the column has other codes, such as 2 or "dead".

    Examples
    --------
    >>> time, event = [2, 3, 5, 8, 9, 6, 10, 13, 16, 20], [1, 1, 1, 1, 0, 1, 1, 0, 1, 0]
    >>> model = bk.survival(time, event, arm=["placebo"] * 5 + ["drug"] * 5)
    >>> round(bk.fit(model, method="exact")["ratio"].prob(below=1), 2)
    0.98
    """
    times, has_event = _checked(time, event, arm, event_value)
    codes, labels = as_factor("arm", arm)
    first = _control_of(ArmColumn(str(getattr(arm, "name", "") or ""), labels), control)
    arms = labels[first], labels[1 - first]
    return Model.of(Survival.of(times, has_event, codes != first, arms), theta=prior)
