"""Times to an event in two arms, whose hazards are proportional.

The baseline hazard may take any value at each event's time. Integrating those values out, under
priors that are flat on their logs, leaves Cox's partial likelihood (Kalbfleisch, 1978). So the log
hazard ratio is the only unknown, and its posterior is exact.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
from bayeskit.factories.survival.columns import EventCodes, checked_times, control_of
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
from bayeskit.priors import EXP, Flat, Increasing, Prior, Transformed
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
    codes: EventCodes  # for reading more data
    risks: RiskSets
    treated_events: float  # among the contests; given the risk sets, it is a sufficient statistic
    factory = "survival"
    parameters: ClassVar[Mapping[str, Variable]] = {"theta": Variable()}
    derived: ClassVar[Mapping[str, Variable]] = {"ratio": RATIO}
    transforms: ClassVar[Mapping[str, tuple[str, Increasing]]] = {"ratio": ("theta", EXP)}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        def logp(count: Tensor, theta: Tensor, points: Tensor, weights: Tensor, _: Any) -> Tensor:
            return count * theta - (weights * pm.math.log1pexp(points + theta)).sum()

        def random(theta: Array, _: Any, __: Any, log_odds: Array, rng: Rng, size: Any) -> Array:
            thetas = theta if size is None else np.broadcast_to(theta, size)
            return _random_treated_events(rng, thetas, log_odds)

        with pm.Model(model=None) as model:
            theta = given.parameter("theta")
            pm.CustomDist(
                "treated_events",
                theta,
                *map(given.data, ("_points", "_weights", "_log_odds")),
                logp=logp,
                random=random,
                signature="(),(point),(point),(event)->()",
                class_name="CoxPartialLikelihood",
                observed=given.observed("treated_events"),
            )
            pm.Deterministic("ratio", pm.math.exp(theta))
        return model

    @staticmethod
    def of(
        time: Array, has_event: Mask, is_treated: Mask, arms: tuple[str, str], codes: EventCodes
    ) -> Survival:
        risks = RiskSets.of(time, has_event, is_treated)
        if not len(risks.contests.times):
            raise InputError(
                "No event happened while both arms had people at risk, so their hazards cannot be "
                "compared. Check that event is 1 for an event, and 0 for a censored time."
            )
        return Survival(
            time, has_event, is_treated, arms, codes, risks, round(risks.contests.treated.sum())
        )

    @cached_property
    def arguments(self) -> dict[str, Any]:
        arm = tuple(self.arms[index] for index in self.is_treated.tolist())
        events = self.codes.written(self.has_event)
        return {"time": self.time, **events, "arm": arm, "control": self.arms[0]}

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"treated_events": Observed(self.treated_events)}

    @cached_property
    def data(self) -> Data:
        """Each event's log odds of being a treated one, and a few points that stand for all."""
        log_odds = self.risks.contests.log_odds
        odds, [weights] = condensed(np.exp(log_odds), np.ones((1, len(log_odds))))
        return {"_log_odds": log_odds, "_points": np.log(odds), "_weights": weights}

    @property
    def sample_size(self) -> float:
        return len(self.risks.contests.times)

    @property
    def cost(self) -> int:
        return np.size(self.data["_weights"])

    def extended(self, time: Any, event: Any, arm: Any) -> Likelihood:
        has_event, (codes, labels) = self.codes.read(event), as_factor("arm", arm)
        for label in set(labels) - set(self.arms):
            raise unknown_name("arm", label, self.arms)
        return self.of(
            np.r_[self.time, checked_times(time, event, arm)],
            np.r_[self.has_event, has_event],
            np.r_[self.is_treated, np.array(labels)[codes] == self.arms[1]],
            self.arms,
            self.codes,
        )

    def describe(self) -> str:
        def counts(arm: int) -> str:
            events = self.has_event[self.is_treated == arm]
            total = counted(int(events.sum()), "event")
            return f"{total} among {len(events):,} under {self.arms[arm]!r}"

        return (
            f"Times to an event: {counts(0)} (the control), and {counts(1)}. The other times are "
            "censored. Cox's model takes the hazards to be proportional, with a baseline of any "
            "shape, and theta is the log of their ratio."
        )

    def log_likelihood(self, at: Points) -> Floats:
        # Taking out theta's part on each side leaves nothing to cancel far from 0.
        below, above = np.minimum(at["theta"].x, 0), np.maximum(at["theta"].x, 0)
        terms = np.logaddexp(-above[..., None], self.data["_points"] + below[..., None])
        control_events = self.sample_size - self.treated_events
        return self.treated_events * below - control_events * above - terms @ self.data["_weights"]

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        count = _random_treated_events(rng, values["theta"], self.risks.contests.log_odds)
        return replace(self, treated_events=float(count))

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        events = self.treated_events, self.sample_size - self.treated_events
        return np.inf if events[0] else 0.0, np.inf if events[1] else 0.0

    def hints(self, name: str) -> list[float]:
        return [float(np.clip(self.risks.contests.estimate(), -10, 10))]

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return {"ratio": EXP.forward(at["theta"].x)}

    def derived_exactly(self, posteriors: Slots) -> dict[str, Prior]:
        if not isinstance(theta := posteriors["theta"], Prior):
            return {}
        return {"ratio": Transformed(theta, EXP, 0.0)}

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
        change, early, late = contests.likeliest_change()
        reversal = ", so the effect changes direction" * bool((early - 1) * (late - 1) < 0)
        return [
            f"The hazards are not proportional (p = {p_value:.1g}, by the test of Grambsch and "
            f"Therneau). The hazard ratio is about {early:.2g} up to time {change:.3g} and "
            f"{late:.2g} after{reversal}. The one estimated here is an average, which depends on "
            "how long people were followed."
        ]


def _random_treated_events(rng: Rng, theta: Floats, log_odds: Array) -> Array:
    """Draw, for each theta, how many of the events fall in the treated arm."""
    chances = expit(np.expand_dims(theta, -1) + log_odds)
    return np.sum(rng.random(chances.shape) < chances, axis=-1, dtype=float)


def survival(
    time: Any,
    event: Any,
    arm: Any,
    control: str | int | None = None,
    prior: object = "flat",
    *,
    event_value: str | int | None = None,
    censored_values: str | int | Sequence[str | int] | None = None,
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
    event_value, censored_values
        For other codes, the value that marks an event, such as 2 or "dead". If there are several
        others, list them as censored, as in ``["alive", "lost"]``.

    Examples
    --------
    >>> time, event = [2, 3, 5, 8, 9, 6, 10, 13, 16, 20], [1, 1, 1, 1, 0, 1, 1, 0, 1, 0]
    >>> model = bk.survival(time, event, arm=["placebo"] * 5 + ["drug"] * 5)
    >>> round(bk.fit(model, method="exact")["ratio"].prob(below=1), 2)
    0.98
    """
    event_codes = EventCodes.of(event_value, censored_values)
    has_event, (codes, labels) = event_codes.read(event), as_factor("arm", arm)
    times = checked_times(time, event, arm)
    first = control_of(ArmColumn(str(getattr(arm, "name", "") or ""), labels), control)
    arms = labels[first], labels[1 - first]
    return Model.of(Survival.of(times, has_event, codes != first, arms, event_codes), theta=prior)
