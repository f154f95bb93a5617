"""Successes in independent trials."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeGuard

import numpy as np
from scipy.special import betaln, expit

from bayeskit import arguments
from bayeskit.factories.parts.normal import Estimate
from bayeskit.factories.parts.tails import unidentified
from bayeskit.factories.parts.two_arms import Arm
from bayeskit.model import OUTLINE, RATE, Experiment, Observed, Points, Rng, Slots, Values, Variable
from bayeskit.numerics import Array, Floats, Interval, PrecisePoint
from bayeskit.priors import Beta, Power, Prior, log_chances_of_result
from bayeskit.variable import Data


def log_choose[T: (float, Array)](successes: T, failures: T) -> T:
    return -betaln(successes + 1, failures + 1) - np.log(successes + failures + 1)


def empirical_logit[T: (float, Array)](successes: T, failures: T) -> tuple[T, T]:
    """Return the log odds and its standard error, with 0.5 added so that both are finite."""
    hits, misses = successes + 0.5, failures + 0.5
    return np.log(hits / misses), np.sqrt(1 / hits + 1 / misses)


def beta_update(prior: Prior, successes: float, failures: float) -> Beta | None:
    if isinstance(prior, Beta):
        return Beta(prior.alpha + successes, prior.beta + failures)
    if isinstance(prior, Power) and prior.b is not None:
        return Beta(prior.a + 1 + successes, prior.b + 1 + failures)
    return None


def trials_experiment(trials: float, false: Floats = 0.0, true: Floats = 1.0) -> Experiment:
    """Return the experiment of counting positives, by a test with these false and true rates."""
    from scipy import stats

    perfect = bool(np.all(false == 0) and np.all(true == 1))

    def conjugate(prior: Prior) -> TypeGuard[Beta]:
        return perfect and isinstance(prior, Beta) and not prior.hyperpriors

    def outline(successes: Array) -> Array:
        centre, error = empirical_logit(successes, trials - successes)
        return (expit(centre + error * OUTLINE) - false) / (true - false)

    def marginal(prior: Prior) -> Any:
        return stats.betabinom(int(trials), prior.alpha, prior.beta) if conjugate(prior) else None

    def information(at: PrecisePoint) -> Array:
        positive, negative = log_chances_of_result(
            at, PrecisePoint.at(true), PrecisePoint.at(1 - false)
        )
        return 2 * np.log(true - false) - positive - negative

    return Experiment(
        size=arguments.count("n", trials),
        whole=True,
        sampling=lambda theta: stats.binom(int(trials), false + (true - false) * theta),
        outline=outline,
        marginal=marginal,
        information=information,
        minimax=Beta(trials**0.5 / 2, trials**0.5 / 2) if perfect and trials else None,
        worth=lambda prior: prior.alpha + prior.beta if conjugate(prior) else None,
    )


@dataclass(frozen=True, eq=False)
class Binomial(Arm):
    """The binomial likelihood that the models of coins, tasters and drug tests share."""

    successes: float
    failures: float
    names: ClassVar[tuple[str, str]]  # of the successes and the trials, in the factory
    parameters: ClassVar[Mapping[str, Variable]] = {"theta": RATE}

    @classmethod
    def of(cls, successes: object, trials: object) -> Self:
        hits, total = map(arguments.count, cls.names, (successes, trials))
        arguments.at_most(cls.names[0], hits, cls.names[1], total)
        return cls(hits, total - hits)

    @property
    def trials(self) -> float:
        return self.successes + self.failures

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(zip(self.names, (self.successes, self.trials), strict=True))

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {self.names[0]: Observed(self.successes)}

    @property
    def data(self) -> Data:
        return {self.names[1]: self.trials}

    @property
    def sample_size(self) -> float:
        return self.trials

    def __add__(self, other: Binomial) -> Self:
        successes, failures = self.successes + other.successes, self.failures + other.failures
        return replace(self, successes=successes, failures=failures)

    def log_chances(self, at: Points) -> tuple[Floats, Floats]:
        return at["theta"].log, at["theta"].log1m

    def chance(self, values: Values) -> Floats:
        return values["theta"]

    def log_orderings(self) -> float:
        """Return the log of the number of sequences of trials that give these counts."""
        return log_choose(self.successes, self.failures)

    def log_likelihood(self, at: Points) -> Floats:
        success, failure = self.log_chances(at)
        return self.successes * success + self.failures * failure + self.log_orderings()

    def simulate(self, rng: Rng, values: Values) -> Self:
        return self.with_statistic(float(rng.binomial(int(self.trials), self.chance(values))))

    @property
    def statistic(self) -> float:
        return self.successes

    def with_statistic(self, outcome: float) -> Self:
        return replace(self, successes=outcome, failures=self.trials - outcome)

    def with_size(self, size: float) -> Binomial:
        return replace(self, successes=0.0, failures=size)

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        return self.successes, self.failures

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        return Beta(0.5, 0.5)

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        return beta_update(prior, self.successes, self.failures)

    def hints(self, name: str) -> list[float]:
        return [(self.successes + 0.5) / (self.trials + 1)]

    @property
    def rough_estimate(self) -> Estimate | None:
        return empirical_logit(self.successes, self.failures) if self.trials else None

    def notes(self, slots: Slots) -> list[str]:
        return [] if self.trials else [unidentified("theta", "there are no trials")]

    def experiment(self, values: Values, size: float) -> Experiment:
        return trials_experiment(size)

    def observed_experiment(self, values: Values) -> Experiment | None:
        return self.experiment(values, self.trials)
