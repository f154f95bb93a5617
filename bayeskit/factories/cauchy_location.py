"""Heavy-tailed measurements of one location."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.parts.normal import centre_text, sample_notes
from bayeskit.factories.parts.tails import location_tail_index, scale_tail_index
from bayeskit.formatting import counted
from bayeskit.model import (
    Experiment,
    Likelihood,
    Model,
    Observed,
    Points,
    Predicting,
    Rng,
    SamplerHints,
    Slots,
    Values,
    Variable,
)
from bayeskit.numerics import POSITIVE, Array, Floats, Interval
from bayeskit.priors import Flat, Power, Prior, support_of

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor


_MOST_HINTS = 500


@dataclass(frozen=True, eq=False)
class CauchySample(Predicting):
    y: Array
    factory, default_size = "cauchy_location", 1.0
    parameters: ClassVar[Mapping[str, Variable]] = {
        "theta": Variable(),
        "scale": Variable(POSITIVE),
    }

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            theta, scale = given.parameter("theta"), given.parameter("scale")
            pm.Cauchy("y", theta, scale, observed=given.observed("y"))
        return model

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"y": Observed(self.y)}

    @property
    def arguments(self) -> dict[str, Any]:
        return {"y": self.y}

    @property
    def cost(self) -> int:
        return len(self.y)

    @cached_property
    def _ties(self) -> tuple[Array, Any]:
        return np.unique(self.y, return_counts=True)

    @cached_property
    def _median_and_spread(self) -> tuple[float, float]:
        median = float(np.median(self.y))
        return median, float(np.median(np.abs(self.y - median)))

    def extended(self, y: Any) -> Likelihood:
        return CauchySample(np.concatenate([self.y, arguments.vector("y", y)]))

    def describe(self) -> str:
        sample = counted(len(self.y), "observation")
        if self.y.size:
            sample += f" with median {centre_text(*self._median_and_spread, len(self.y))}"
        return f"{sample}. Each is Cauchy(theta, scale), independently."

    def log_likelihood(self, at: Points) -> Floats:
        if not self.y.size:
            return 0.0
        n, log_scale = float(len(self.y)), at["scale"].log
        scores = (self.y - at["theta"].x[..., None]) * np.exp(-log_scale)[..., None]
        return -np.log1p(np.square(scores)).sum(-1) - n * (log_scale + np.log(np.pi))

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        return CauchySample(values["theta"] + values["scale"] * rng.standard_cauchy(len(self.y)))

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        n, theta = len(self.y), slots["theta"]
        if name == "theta":
            return location_tail_index(n, slots["scale"], noise_tail=1)
        # As the scale nears 0, an observation equal to theta gives 1 / scale, and any other scale.
        lower, upper = support_of(theta)
        values, counts = self._ties
        tied = counts[(lower <= values) & (values <= upper)].max(initial=0)
        return n - 2.0 * tied + (tied > 0 and isinstance(theta, Prior)), scale_tail_index(n, theta)

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior:
        return Flat() if name == "theta" else Power(-1)

    def hints(self, name: str) -> Array:
        """Return starting points for the mode search: any observation can be a mode of theta."""
        values, _ = self._ties
        if name == "scale":
            if len(values) < 2:
                return np.empty(0)
            return np.array([np.median(np.diff(values)), self._median_and_spread[1]])
        if len(values) <= _MOST_HINTS:
            return values
        return np.unique(np.quantile(self.y, np.linspace(0, 1, _MOST_HINTS + 1), method="nearest"))

    @property
    def sampler_hints(self) -> SamplerHints:
        if not self.y.size:
            return SamplerHints()
        median, spread = self._median_and_spread
        statistics = {"n": len(self.y), "median": median, "spread": spread}
        return SamplerHints(statistics, approximations=self.approximations)

    @staticmethod
    def approximations(given: Given) -> Mapping[str, tuple[Tensor, Tensor]]:
        # The sample's own spread keeps this from narrowing onto one cluster.
        variance = given.parameter("scale") ** 2 + given.data("spread") ** 2
        return {"theta": (given.data("median"), (2 * variance / given.data("n")) ** 0.5)}

    def notes(self, slots: Slots) -> list[str]:
        return sample_notes(len(self.y), slots)

    def experiment(self, values: Values, size: float) -> Experiment:
        from scipy import stats

        if size != 1:
            raise InputError(f"n={size:g}: a Cauchy model predicts one observation at a time.")
        reach = np.sinh(np.linspace(-20, 20, 41))
        return Experiment(
            size=1,
            whole=False,
            sampling=lambda theta: stats.cauchy(theta, values["scale"]),
            outline=lambda y: y + values["scale"] * reach,
            information=lambda at: -np.log(2 * values["scale"] ** 2) + 0 * at.x,
            tail_index=1,
        )


def cauchy_location(y: Any, prior: object = "flat", scale: object = 1) -> Model:
    """The centre ``theta`` of observations with Cauchy errors, which shrugs off outliers.

    Parameters
    ----------
    y
        The observations.
    prior
        The prior on ``theta``.
    scale
        Half the errors' interquartile range: a number if known, else a prior.

    Examples
    --------
    >>> model = bk.cauchy_location([-1.2, 0.3, 0.5, 0.9, 1.4, 25])
    >>> round(bk.fit(model, method="exact")["theta"].mean(), 5)
    0.56253
    """
    return Model.of(CauchySample(arguments.vector("y", y)), theta=prior, scale=scale)
