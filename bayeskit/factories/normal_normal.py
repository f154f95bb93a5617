"""Normal measurements of one mean."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.likelihood import (
    OUTLINE,
    Experiment,
    Likelihood,
    Points,
    Rng,
    Slots,
    Values,
    location_decay,
    scale_decay,
    unidentified,
)
from bayeskit.factories.model import Model
from bayeskit.formatting import counted, rounded
from bayeskit.numerics import LOG_SQRT_2PI, POSITIVE, REAL, Array, Interval, Numeric
from bayeskit.priors import Cauchy, Flat, Laplace, Normal, Power, Prior, StudentT

type Untangling = Callable[[Numeric], Numeric]


def combine_normals(
    mean: Numeric, sd: Numeric, estimate: Numeric, error: Numeric
) -> tuple[Numeric, Numeric]:
    """Mean and sd of the product of two normal curves."""
    total = np.hypot(sd, error)
    return np.square(error / total) * mean + np.square(sd / total) * estimate, sd * (error / total)


def normal_update(prior: Prior, estimate: float, error: float) -> Normal | None:
    if isinstance(prior, Normal):
        return Normal(*combine_normals(prior.mu, prior.sigma, estimate, error))
    return Normal(estimate, error) if isinstance(prior, Flat) else None


def plain_if_heavy_tailed(location: Prior | float, scale: Prior | float) -> Untangling | None:
    """Try the coordinates as they are, before any guide, if the location's prior can give way.

    A guide takes that prior for normal, so data that overrule it end up on a thin, bent ridge.
    """
    heavy = isinstance(location, Cauchy | StudentT | Laplace) and not location.hyperpriors
    return (lambda z: z) if heavy and isinstance(scale, Prior) else None


def centre_text(centre: float, spread: float, count: float) -> str:
    """A sample's mean or median, without digits far below its spread and its standard error."""
    if not spread:
        return f"{centre:.12g}"
    return f"{float(rounded(centre, spread / max(100, 10 * count**0.5))):.15g}"


def sample_notes(count: float, slots: Slots) -> list[str]:
    """What so many observations leave unidentified, of a location and a scale."""
    unknown = [name for name, slot in slots.items() if isinstance(slot, Prior)]
    reason = "one observation shows no spread" if count else "there are no observations"
    return [unidentified(name, reason) for name in unknown[int(count) :]]


def mean_experiment(sigma: Numeric, size: float) -> Experiment:
    """The mean of so many normal observations."""
    from scipy import stats

    error = sigma / arguments.count("n", size, least=1) ** 0.5

    def marginal(prior: Prior) -> Prior | None:
        if not isinstance(prior, Normal):
            return None
        if prior.hyperpriors:
            return Normal(prior, error)
        return Normal(prior.mu, np.hypot(prior.sigma, error))

    def worth(prior: Prior) -> float | None:
        if isinstance(prior, Normal) and not prior.hyperpriors:
            return (sigma / prior.sigma) ** 2
        return None

    return Experiment(
        size=size,
        whole=False,
        sampling=lambda theta: stats.norm(theta, error),
        outline=lambda mean: mean + error * OUTLINE,
        marginal=marginal,
        information=lambda at: -2 * np.log(sigma) + 0 * at.x,
        minimax=Flat(),
        worth=worth,
    )


@dataclass(frozen=True, eq=False)
class NormalSample(Likelihood):
    n: float
    mean: float
    squares: float | None  # the sum of squared deviations, if it is known
    y: Array | None = None
    factory, default_size = "normal_normal", 1.0
    ranges: ClassVar[Mapping[str, Interval]] = {"theta": REAL, "sigma": POSITIVE}

    @staticmethod
    def of_values(y: Array) -> NormalSample:
        if not y.size:
            return NormalSample(0.0, 0.0, 0.0, y)
        # Centring first keeps the digits of data far from zero, and equal values equal.
        offsets = y - y[0]
        squares = np.square(offsets - offsets.mean()).sum()
        return NormalSample(float(y.size), float(y[0] + offsets.mean()), float(squares), y)

    @staticmethod
    def of(y: Any, mean: Any, n: Any, sd: Any) -> NormalSample:
        if y is not None:
            if any(value is not None for value in (mean, n, sd)):
                raise InputError("Give either y, or mean and n (with sd), but not both.")
            return NormalSample.of_values(arguments.vector("y", y))
        if mean is None or n is None:
            raise InputError("Give the observations as y, or their mean and n.")
        n = arguments.count("n", n)
        if sd is not None and arguments.number("sd", sd) < 0:
            raise InputError(f"sd={sd} must not be negative.")
        squares = 0.0 if n <= 1 else None if sd is None else (n - 1) * float(sd) ** 2
        return NormalSample(n, arguments.number("mean", mean), squares)

    @property
    def sd(self) -> float | None:
        return None if self.squares is None or self.n < 2 else (self.squares / (self.n - 1)) ** 0.5

    @property
    def arguments(self) -> dict[str, Any]:
        if self.y is not None:
            return {"y": self.y}
        return {"mean": self.mean, "n": self.n} | ({} if self.sd is None else {"sd": self.sd})

    @property
    def sample_size(self) -> float:
        return self.n

    def extended(
        self, y: Any = None, mean: Any = None, n: Any = None, sd: Any = None
    ) -> Likelihood:
        more = self.of(y, mean, n, sd)
        if self.y is not None and more.y is not None:
            return self.of_values(np.concatenate([self.y, more.y]))
        if not self.n or not more.n:
            return self if self.n else more
        total, gap = self.n + more.n, more.mean - self.mean
        squares = None
        if self.squares is not None and more.squares is not None:
            squares = self.squares + more.squares + gap**2 * self.n * more.n / total
        return NormalSample(total, self.mean + gap * more.n / total, squares)

    def describe(self) -> str:
        sample = counted(self.n, "observation")
        if self.n:
            sample += f" with mean {centre_text(self.mean, self.sd or 0, self.n)}"
        if self.sd is not None:
            sample += f" and sd {self.sd:.4g}"
        return f"{sample}. Each is Normal(theta, sigma), independently."

    def log_likelihood(self, at: Points) -> Numeric:
        theta, sigma = at["theta"], at["sigma"]
        if not self.n:
            return 0.0
        misfit = self.n / 2 * np.square((theta.x - self.mean) * np.exp(-sigma.log))
        if self.squares is None:  # the density of the mean alone
            return np.log(self.n) / 2 - LOG_SQRT_2PI - sigma.log - misfit
        scatter = self.squares / 2 * np.exp(-2 * sigma.log) if self.squares else 0.0
        return -self.n * (sigma.log + LOG_SQRT_2PI) - scatter - misfit

    def observe(self, pm: Any, values: Values) -> None:
        theta, sigma = values["theta"], values["sigma"]
        if self.n:
            pm.Normal("mean", theta, sigma / self.n**0.5, observed=self.mean)
        if self.sd and not isinstance(sigma, float):
            pm.Gamma("sum_of_squares", (self.n - 1) / 2, 0.5 / sigma**2, observed=self.squares)
        elif self.n > 1 and not isinstance(sigma, float):
            pm.Potential("equal_values", (1 - self.n) * pm.math.log(sigma))

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        if self.y is not None:
            return self.of_values(rng.normal(values["theta"], values["sigma"], len(self.y)))
        mean = rng.normal(values["theta"], values["sigma"] / max(self.n, 1) ** 0.5)
        if self.sd is None:
            return NormalSample(self.n, mean, self.squares)
        return NormalSample(self.n, mean, values["sigma"] ** 2 * rng.chisquare(self.n - 1))

    @property
    def statistic(self) -> float:
        return self.mean

    def with_statistic(self, outcome: float) -> Likelihood:
        return replace(self, mean=outcome, y=None)

    def check(self, slots: Slots) -> None:
        if self.squares is None and isinstance(slots["sigma"], Prior):
            raise InputError("With sigma unknown, give the sample's sd= as well as mean= and n=.")

    def decay(self, name: str, slots: Slots) -> Interval:
        theta = slots["theta"]
        if name == "theta":
            return location_decay(self.n, slots["sigma"])
        lower, upper = theta.support if isinstance(theta, Prior) else (theta, theta)
        # Equal observations that theta can sit on pull sigma to zero.
        pull = max(self.n - isinstance(theta, Prior), 0)
        free = self.squares or (self.n and not lower <= self.mean <= upper)
        return np.inf if free else -pull, scale_decay(self.n, theta)

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior:
        return Flat() if name == "theta" else Power(-1)

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        if not self.n:
            return prior
        if name != "theta":
            return None
        return normal_update(prior, self.mean, known["sigma"] / self.n**0.5)

    def hints(self, name: str) -> list[float]:
        return [self.mean] if name == "theta" else [self.sd] if self.sd else []

    def guide(self, name: str, at: Points) -> tuple[Numeric, Numeric] | None:
        if name == "sigma":
            return (np.log(self.sd), (2 * self.n) ** -0.5) if self.sd else None
        return (self.mean, at["sigma"].x / self.n**0.5) if self.n else None

    def untangling(self, slots: Slots) -> Untangling | None:
        return plain_if_heavy_tailed(slots["theta"], slots["sigma"])

    def notes(self, slots: Slots) -> list[str]:
        return sample_notes(self.n, slots)

    def experiment(self, values: Values, size: float | None = None) -> Experiment | None:
        if size is None and not self.n:
            return None
        return mean_experiment(values["sigma"], self.n if size is None else size)


def normal_normal(
    y: Any = None,
    sigma: object = None,
    prior: object = "flat",
    *,
    mean: float | None = None,
    n: int | None = None,
    sd: float | None = None,
) -> Model:
    """The mean ``theta`` of normal observations.

    Parameters
    ----------
    y
        The observations.
    sigma
        The standard deviation of one observation: a number if known, else a prior. Required.
    prior
        The prior on ``theta``.
    mean, n, sd
        Summaries in place of ``y``. ``sd`` (divisor n - 1) is needed if ``sigma`` is unknown.

    Examples
    --------
    >>> model = bk.normal_normal(mean=4, n=10, sigma=1, prior="Normal(0, 1)")
    >>> round(bk.fit(model, method="exact")["theta"].mean(), 5)
    3.63636
    """
    if sigma is None:
        raise InputError(
            "sigma is required: a number if it is known (sigma=1), "
            'else a prior (sigma="HalfNormal(2)").'
        )
    return Model.of(NormalSample.of(y, mean, n, sd), theta=prior, sigma=sigma)
