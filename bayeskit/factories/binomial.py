"""Successes in independent trials: coins, tasters and drug tests."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeGuard

import numpy as np
from scipy.special import betaln, expit

from bayeskit import arguments
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.likelihood import (
    OUTLINE,
    Experiment,
    Likelihood,
    Points,
    Rng,
    Slots,
    Values,
    unidentified,
)
from bayeskit.factories.model import Model
from bayeskit.formatting import counted
from bayeskit.numerics import UNIT, Array, Interval, Numeric
from bayeskit.priors import Beta, Point, Power, Prior
from bayeskit.priors.beta import log_chances_of_result


def log_choose(successes: Numeric, failures: Numeric) -> Numeric:
    return -betaln(successes + 1, failures + 1) - np.log(successes + failures + 1)


def empirical_logit(successes: Numeric, failures: Numeric) -> tuple[Numeric, Numeric]:
    """The log odds and its standard error, finite even for empty cells."""
    hits, misses = successes + 0.5, failures + 0.5
    return np.log(hits / misses), np.sqrt(1 / hits + 1 / misses)


def beta_update(prior: Prior, successes: float, failures: float) -> Beta | None:
    if isinstance(prior, Beta):
        return Beta(prior.alpha + successes, prior.beta + failures)
    if isinstance(prior, Power) and prior.b is not None:
        return Beta(prior.a + 1 + successes, prior.b + 1 + failures)
    return None


def trials_experiment(trials: float, false: Numeric = 0.0, true: Numeric = 1.0) -> Experiment:
    """Positives in so many trials, through a test with these false and true positive rates."""
    from scipy import stats

    perfect = bool(np.all(false == 0) and np.all(true == 1))

    def conjugate(prior: Prior) -> TypeGuard[Beta]:
        return perfect and isinstance(prior, Beta) and not prior.hyperpriors

    def outline(successes: Array) -> Array:
        centre, error = empirical_logit(successes, trials - successes)
        return (expit(centre + error * OUTLINE) - false) / (true - false)

    def marginal(prior: Prior) -> Any:
        return stats.betabinom(int(trials), prior.alpha, prior.beta) if conjugate(prior) else None

    def information(at: Point) -> Array:
        positive, negative = log_chances_of_result(at, Point.at(true), Point.at(1 - false))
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
class Binomial(Likelihood):
    successes: float
    failures: float
    names: ClassVar[tuple[str, str]]  # of the successes and the trials, in the factory
    ranges: ClassVar[Mapping[str, Interval]] = {"theta": UNIT}
    closed = ("theta", "sensitivity", "specificity")

    @classmethod
    def of(cls, successes: object, trials: object) -> Binomial:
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
    def sample_size(self) -> float:
        return self.trials

    def __add__(self, other: Binomial) -> Binomial:
        successes, failures = self.successes + other.successes, self.failures + other.failures
        return replace(self, successes=successes, failures=failures)

    def log_chances(self, at: Points) -> tuple[Numeric, Numeric]:
        return at["theta"].log, at["theta"].log1m

    def chance(self, values: Values) -> Numeric:
        return values["theta"]

    def log_orderings(self) -> float:
        return log_choose(self.successes, self.failures)

    def log_likelihood(self, at: Points) -> Numeric:
        success, failure = self.log_chances(at)
        return self.successes * success + self.failures * failure + self.log_orderings()

    def observe(self, pm: Any, values: Values) -> None:
        chance = self.chance(values)
        pm.Binomial(self.names[0], n=int(self.trials), p=chance, observed=int(self.successes))

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        return self.with_statistic(float(rng.binomial(int(self.trials), self.chance(values))))

    def with_statistic(self, outcome: float) -> Likelihood:
        return replace(self, successes=outcome, failures=self.trials - outcome)

    def decay(self, name: str, slots: Slots) -> Interval:
        return self.successes, self.failures

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        return Beta(0.5, 0.5)

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        return beta_update(prior, self.successes, self.failures)

    def hints(self, name: str) -> list[float]:
        return [(self.successes + 0.5) / (self.trials + 1)]

    def guide(self, name: str, at: Points) -> tuple[Numeric, Numeric] | None:
        return empirical_logit(self.successes, self.failures) if self.trials else None

    def notes(self, slots: Slots) -> list[str]:
        return [] if self.trials else [unidentified("theta", "there are no trials")]

    def experiment(self, values: Values, size: float | None = None) -> Experiment | None:
        return trials_experiment(self.trials if size is None else size)


class Patties(Binomial):
    factory, names = "patty_tasting", ("correct", "tasters")

    def extended(self, correct: int, tasters: int) -> Likelihood:
        return self + self.of(correct, tasters)

    def describe(self) -> str:
        return (
            f"{self.successes:,.0f} of {counted(self.trials, 'taster')} chose correctly. "
            "Each does so with chance theta, independently (binomial)."
        )


@dataclass(frozen=True, eq=False)
class Coin(Binomial):
    stop: str = "flips"
    factory, names = "coin_bias", ("heads", "flips")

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
    def log_orderings(self) -> float:
        return log_choose(self.successes, self.failures - 1)  # the last flip is a tail

    def observe(self, pm: Any, values: Values) -> None:
        tail = 1 - values["theta"]
        pm.NegativeBinomial("heads", n=self.failures, p=tail, observed=int(self.successes))

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        odds = values["theta"] / max(1 - values["theta"], 1e-12)
        return self.with_statistic(float(rng.poisson(min(rng.gamma(self.failures) * odds, 1e15))))

    def with_statistic(self, outcome: float) -> Likelihood:
        return replace(self, successes=outcome)

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        return Power(-0.5, -1)

    def experiment(self, values: Values, size: float | None = None) -> Experiment | None:
        from scipy import stats

        if size is not None:
            return trials_experiment(size)
        tails = int(self.failures)

        def outline(heads: Array) -> Array:
            centre, error = empirical_logit(heads, tails)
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


def patty_tasting(correct: int, tasters: int, prior: object = "flat") -> Model:
    """The chance ``theta`` that a taster picks the costlier of two patties.

    Examples
    --------
    >>> round(bk.fit(bk.patty_tasting(13, 16), method="exact")["theta"].prob(above=0.6), 5)
    0.95358
    """
    return Model.of(Patties.of(correct, tasters), theta=prior)
