"""Normal measurements of one mean."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.parts.normal import (
    centre_text,
    estimate_statistics,
    from_statistics,
    log_scatter,
    mean_experiment,
    normal_update,
    sample_notes,
)
from bayeskit.factories.parts.tails import location_tail_index, scale_tail_index
from bayeskit.formatting import counted
from bayeskit.model import (
    Experiment,
    Likelihood,
    Model,
    Observed,
    Points,
    Rng,
    SamplerHints,
    Slots,
    Sufficient,
    Values,
    Variable,
)
from bayeskit.numerics import LOG_SQRT_2PI, POSITIVE, Array, Floats, Interval
from bayeskit.priors import Flat, Power, Prior, support_of
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor


@dataclass(frozen=True, eq=False)
class NormalSample(Sufficient):
    n: float
    mean: float
    squares: float | None  # the sum of squared deviations, if it is known
    y: Array | None = None
    factory, default_size, normal_in_location = "normal_normal", 1.0, True
    parameters: ClassVar[Mapping[str, Variable]] = {
        "theta": Variable(),
        "sigma": Variable(POSITIVE),
    }

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            theta, sigma = given.parameter("theta"), given.parameter("sigma")
            if "y" in given:
                pm.Normal("y", theta, sigma, observed=given.observed("y"))
            elif "mean" in given:
                n = given.data("n")
                pm.Normal("mean", theta, sigma / n**0.5, observed=given.observed("mean"))
            if "sum_of_squares" in given:
                squares = given.observed("sum_of_squares")
                pm.Gamma("sum_of_squares", (n - 1) / 2, 0.5 / sigma**2, observed=squares)
            elif "ties" in given:
                pm.Potential("equal_values", -given.data("ties") * pm.math.log(sigma))
        return model

    @staticmethod
    def build_collapsed(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            theta, sigma = given.parameter("theta"), given.parameter("sigma")
            if "theta_estimate" in given:
                n = given.data("n")
                pm.Normal("mean", theta, sigma / n**0.5, observed=given.data("theta_estimate"))
            if "squares" in given:
                pm.Potential("scatter", log_scatter(n, given.data("squares"), sigma))
        return model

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
    def observed(self) -> Mapping[str, Observed]:
        if not self.n:
            return {}
        if self.y is not None:
            return {"y": Observed(self.y)}
        squares = {"sum_of_squares": Observed(self.squares)} if self.squares else {}
        return {"mean": Observed(self.mean)} | squares

    @property
    def data(self) -> Data:
        ties = {"ties": self.n - 1} if self.sd == 0 and self.y is None else {}
        return {"n": self.n} | ties

    @property
    def sampler_hints(self) -> SamplerHints:
        statistics: dict[str, Floats] = {}
        if self.n:
            statistics |= {"n": self.n, "theta_estimate": self.mean}
        if self.n and self.squares is not None:
            statistics["squares"] = self.squares
        if self.sd:
            statistics |= estimate_statistics("sigma", np.log(self.sd), (2 * self.n) ** -0.5)
        return SamplerHints(statistics, self.build_collapsed, self.approximations)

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

    def log_likelihood(self, at: Points) -> Floats:
        theta, sigma = at["theta"], at["sigma"]
        if not self.n:
            return 0.0
        misfit = self.n / 2 * np.square((theta.x - self.mean) * np.exp(-sigma.log))
        if self.squares is None:  # the density of the mean alone
            return np.log(self.n) / 2 - LOG_SQRT_2PI - sigma.log - misfit
        scatter = self.squares / 2 * np.exp(-2 * sigma.log) if self.squares else 0.0
        return -self.n * (sigma.log + LOG_SQRT_2PI) - scatter - misfit

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        if self.y is not None:
            return self.of_values(rng.normal(values["theta"], values["sigma"], len(self.y)))
        sigma = float(values["sigma"])
        mean = float(rng.normal(values["theta"], sigma / max(self.n, 1) ** 0.5))
        if self.sd is None:
            return NormalSample(self.n, mean, self.squares)
        return NormalSample(self.n, mean, sigma**2 * rng.chisquare(self.n - 1))

    @property
    def statistic(self) -> float:
        return self.mean

    def with_statistic(self, outcome: float) -> NormalSample:
        return replace(self, mean=outcome, y=None)

    def with_size(self, size: float) -> NormalSample:
        return NormalSample(size, self.mean, None)

    def check(self, slots: Slots) -> None:
        if self.squares is None and isinstance(slots["sigma"], Prior):
            raise InputError("With sigma unknown, give the sample's sd= as well as mean= and n=.")

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        theta = slots["theta"]
        if name == "theta":
            return location_tail_index(self.n, slots["sigma"])
        lower, upper = support_of(theta)
        # If all observations are equal and theta can equal them, the likelihood diverges at 0.
        pull = max(self.n - isinstance(theta, Prior), 0)
        free = self.squares or (self.n and not lower <= self.mean <= upper)
        return np.inf if free else -pull, scale_tail_index(self.n, theta)

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior:
        return Flat() if name == "theta" else Power(-1)

    def normal_curve(self, name: str, at: Points) -> tuple[Floats, Floats] | None:
        return (self.mean, at["sigma"].x / self.n**0.5) if name == "theta" and self.n else None

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        if not self.n:
            return prior
        if name != "theta":
            return None
        return normal_update(prior, self.mean, known["sigma"] / self.n**0.5)

    def hints(self, name: str) -> list[float]:
        return [self.mean] if name == "theta" else [self.sd] if self.sd else []

    @staticmethod
    def approximations(given: Given) -> Mapping[str, tuple[Tensor, Tensor]]:
        if "theta_estimate" not in given:
            return {}
        error = given.parameter("sigma") / given.data("n") ** 0.5
        return {"theta": (given.data("theta_estimate"), error), **from_statistics(given, "sigma")}

    def notes(self, slots: Slots) -> list[str]:
        return sample_notes(self.n, slots)

    def experiment(self, values: Values, size: float) -> Experiment:
        return mean_experiment(values["sigma"], size)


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
