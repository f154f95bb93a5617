"""Who was at risk in each of two arms at each time of an event, and all that follows from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, expit

from bayeskit.numerics import Array, Indices, Mask, quietly

_FARTHEST = 40.0  # of a log hazard ratio
_DECILES = np.arange(2, 9) / 10  # the outer ones leave too few events on one side


class Contests(NamedTuple):
    """The events at which both arms had people at risk. Only they bear on the hazard ratio.

    Given who was at risk, the log odds that such an event falls in the treated arm are
    ``log_odds + theta``. The product of those chances is Cox's partial likelihood.
    """

    log_odds: Array  # the log of the number of treated people at risk, over that of the controls
    treated: Array  # the treated arm's share of the events at that time
    times: Array
    progress: Array  # the share of both arms that had had the event before, by Kaplan-Meier

    def only(self, chosen: Mask) -> Contests:
        return Contests(*(column[chosen] for column in self))

    def residuals(self, theta: float) -> Array:
        return self.treated - expit(self.log_odds + theta)

    def estimate(self) -> float:
        """Return Cox's estimate of theta, which is infinite if an arm has none of these events."""
        from scipy.optimize import brentq

        if not 0 < self.treated.sum() < len(self.treated):
            return np.inf if self.treated.any() else -np.inf
        return float(brentq(lambda theta: self.residuals(theta).sum(), -_FARTHEST, _FARTHEST))

    def likeliest_change(self) -> tuple[float, float, float]:
        """Return the decile of time that best splits the hazard ratio, and that ratio each side."""

        def sides(time: float) -> list[Contests]:
            return [self.only(self.times <= time), self.only(self.times > time)]

        def greatest_log_likelihood(side: Contests) -> float:
            log_odds = side.log_odds + np.clip(side.estimate(), -_FARTHEST, _FARTHEST)
            return float(side.treated @ log_odds - np.logaddexp(0, log_odds).sum())

        deciles = np.quantile(self.times[self.times < self.times[-1]], _DECILES, method="lower")
        time = max(deciles, key=lambda time: sum(map(greatest_log_likelihood, sides(time))))
        early, late = (float(np.exp(side.estimate())) for side in sides(time))
        return float(time), early, late

    def trend_p_value(self) -> float:
        """Return the p-value of the test of Grambsch and Therneau (1994) for a drift in theta.

        It is NaN if the data allow no test.
        """
        if not (np.isfinite(theta := self.estimate()) and np.ptp(self.progress)):
            return np.nan
        chances = expit(self.log_odds + theta)
        variances = chances * (1 - chances)
        trend = self.progress - np.average(self.progress, weights=variances)
        return float(chdtrc(1, (trend @ self.residuals(theta)) ** 2 / (variances @ trend**2)))


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Counts at each distinct time of an event. The controls' row comes before the treated's."""

    times: Array
    at_risk: Array
    events: Array

    @staticmethod
    def of(time: Array, has_event: Mask, is_treated: Mask) -> RiskSets:
        times = np.unique(time[has_event])

        def from_each_time(chosen: Mask, side: str) -> Array:
            """Count the chosen people whose time is at least, or else past, each of the times."""
            return chosen.sum() - np.searchsorted(np.sort(time[chosen]), times, side)  # type: ignore[call-overload]

        arms = ~is_treated, is_treated
        at_risk = [from_each_time(arm, "left") for arm in arms]
        events = [
            from_each_time(arm & has_event, "left") - from_each_time(arm & has_event, "right")
            for arm in arms
        ]
        return RiskSets(times, np.array(at_risk, float), np.array(events, float))

    @cached_property
    def _by_event(self) -> tuple[Indices, Array]:
        """The index of each event's time, and the numbers at risk for it by Efron's (1977) rule.

        Tied events happened in some unknown order, so those who had them leave by equal steps.
        """
        ties = self.events.sum(axis=0).astype(np.intp)
        index = np.repeat(np.arange(len(ties)), ties)
        gone = (np.arange(len(index)) - (np.cumsum(ties) - ties)[index]) / ties[index]
        return index, self.at_risk[:, index] - gone * self.events[:, index]

    @cached_property
    @quietly
    def contests(self) -> Contests:
        (index, at_risk), events = self._by_event, self.events.sum(axis=0)
        surviving = np.r_[1, np.cumprod(1 - events / self.at_risk.sum(axis=0))]
        every = Contests(
            np.log(at_risk[1] / at_risk[0]),
            (self.events[1] / events)[index],
            self.times[index],
            1 - surviving[index],
        )
        return every.only(np.isfinite(every.log_odds))

    def kaplan_meier(self) -> Array:
        """Return each arm's share that is free of the event after each time, from its own data."""
        return np.cumprod(1 - self.events / np.maximum(self.at_risk, 1), axis=1)

    def fitted(self, theta: float) -> Array:
        """Return those shares under proportional hazards, with the best baseline given theta."""
        index, at_risk = self._by_event
        hazards = np.exp([0.0, np.clip(theta, -_FARTHEST, _FARTHEST)])
        baseline = np.cumsum(np.bincount(index, 1 / (hazards @ at_risk)))
        return np.exp(-np.outer(hazards, baseline))
