"""An estimate and its standard error, as a paper reports them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.parts.normal import (
    Estimate,
    combine_normals,
    errors_from_limits,
    mean_experiment,
    normal_update,
)
from bayeskit.factories.parts.two_arms import Arm
from bayeskit.model import (
    RATIO,
    Experiment,
    Likelihood,
    Model,
    Observed,
    Points,
    Rng,
    Slots,
    TailIndex,
    Values,
    Variable,
)
from bayeskit.numerics import LOG_SQRT_2PI, Array, Floats, Interval, significant
from bayeskit.priors import EXP, Flat, Increasing, Prior, Transformed
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


@dataclass(frozen=True, eq=False)
class NormalEstimate(Arm):
    estimate: float
    se: float
    n: float | None = None  # the observations behind it
    factory = "published_estimate"
    parameters: ClassVar[Mapping[str, Variable]] = {"theta": Variable()}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            theta = given.parameter("theta")
            pm.Normal("estimate", theta, given.data("se"), observed=given.observed("estimate"))
        return model

    @staticmethod
    def of(value: Any, se: Any, interval: Any, ratio: bool, level: Any, n: Any) -> NormalEstimate:
        if not isinstance(ratio, bool | np.bool_):
            raise InputError(f"ratio={ratio!r:.60} must be True or False. The estimate is value=.")
        if (se is None) == (interval is None):
            raise InputError("Give either se= or interval=(lower, upper), but not both.")
        value = (arguments.positive if ratio else arguments.number)("value", value)
        if interval is not None:
            if len(limits := arguments.vector("interval", interval)) != 2:
                raise InputError(f"interval={interval!r:.60} must be a pair: (lower, upper).")
            values = np.array([value]), limits[:1], limits[1:]
            (se,) = errors_from_limits(*values, level, ratio, "ratio=True")
        se = arguments.positive("se", se)
        n = None if n is None else arguments.count("n", n, least=1)
        return LogRatio(float(np.log(value)), se, n) if ratio else NormalEstimate(value, se, n)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"value": self.estimate, "se": self.se} | ({"n": self.n} if self.n else {})

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"estimate": Observed(self.estimate)}

    @property
    def data(self) -> Data:
        return {"se": self.se}

    @property
    def sample_size(self) -> float:
        """The number of observations or, without ``n``, 1: sizes then count whole studies."""
        return self.n or 1.0

    @property
    def default_size(self) -> float | None:
        return self.sample_size

    def extended(
        self, value: float, se: Any = None, interval: Any = None, level: float = 0.95, n: Any = None
    ) -> Likelihood:
        more = self.of(value, se, interval, isinstance(self, LogRatio), level, n)
        estimate, error = map(
            float, combine_normals(self.estimate, self.se, more.estimate, more.se)
        )
        return replace(self, estimate=estimate, se=error, n=self.n and more.n and self.n + more.n)

    def describe(self) -> str:
        source = f", from {self.n:,.0f} observations" if self.n else ""
        return (
            f"An estimate of {self.estimate:.6g} with standard error {self.se:.4g}{source}. "
            "It is Normal(theta, se)."
        )

    def log_likelihood(self, at: Points) -> Floats:
        score = (at["theta"].x - self.estimate) / self.se
        return -np.square(score) / 2 - np.log(self.se) - LOG_SQRT_2PI

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        return self.with_statistic(float(rng.normal(values["theta"], self.se)))

    @property
    def statistic(self) -> float:
        return self.estimate

    def with_statistic(self, outcome: float) -> NormalEstimate:
        return replace(self, estimate=outcome)

    def with_size(self, size: float) -> NormalEstimate:
        return replace(self, se=self.se * (self.sample_size / size) ** 0.5, n=size)

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        return np.inf, np.inf

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior:
        return Flat()

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        return normal_update(prior, self.estimate, self.se)

    def hints(self, name: str) -> list[float]:
        return [self.estimate]

    @property
    def rough_estimate(self) -> Estimate | None:
        return self.estimate, self.se

    def experiment(self, values: Values, size: float) -> Experiment:
        return mean_experiment(self.se * self.sample_size**0.5, size)


class LogRatio(NormalEstimate):
    derived: ClassVar[Mapping[str, Variable]] = {"ratio": RATIO}
    transforms: ClassVar[Mapping[str, tuple[str, Increasing]]] = {"ratio": ("theta", EXP)}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with NormalEstimate.build(given) as model:
            pm.Deterministic("ratio", pm.math.exp(given.parameter("theta")))
        return model

    @property
    def arguments(self) -> dict[str, Any]:
        (value,) = significant([np.exp(self.estimate)], 15)  # as it was given
        return super().arguments | {"value": value, "ratio": True}

    def describe(self) -> str:
        return f"A ratio of {np.exp(self.estimate):.6g}, whose log is theta. {super().describe()}"

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return {"ratio": EXP.forward(at["theta"].x)}

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        return np.inf, np.inf

    def derived_exactly(self, posteriors: Slots) -> dict[str, Prior]:
        if not isinstance(theta := posteriors["theta"], Prior):
            return {}
        return {"ratio": Transformed(theta, EXP, np.inf if np.isinf(theta.moments) else 0.0)}


def published_estimate(
    value: float,
    se: float | None = None,
    interval: Any = None,
    ratio: bool = False,
    prior: object = "flat",
    *,
    level: float = 0.95,
    n: int | None = None,
) -> Model:
    """The effect ``theta`` behind a published estimate, which is taken to be normal.

    Parameters
    ----------
    value
        The estimate, as printed.
    se, interval
        Its standard error, or its confidence limits as printed. A ratio's ``se`` is its log's.
    ratio
        Whether it is a ratio, such as of odds or hazards. Then ``theta`` is the log, and the
        quantity ``ratio`` is added.
    prior
        The prior on ``theta``.
    level
        The confidence level of ``interval``.
    n
        The patients behind it. A prior's worth and a prediction's size are then counted in
        patients, and otherwise in studies like this one.

    Examples
    --------
    >>> model = bk.published_estimate(0.47, interval=(0.23, 0.97), ratio=True)
    >>> round(bk.fit(model, method="exact")["ratio"].prob(below=1), 5)
    0.98013
    """
    return Model.of(NormalEstimate.of(value, se, interval, ratio, level, n), theta=prior)
