"""The correlation between two measurements that are bivariate normal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import gammaln

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.model import (
    Likelihood,
    Model,
    Observed,
    Points,
    Rng,
    Slots,
    Tractable,
    Values,
    Variable,
)
from bayeskit.numerics import LOG_SQRT_2PI, Array, Floats, Interval, PrecisePoint, quietly
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor

_FEWEST_PAIRS = 3
_MOST_TERMS = 1000  # of the series. It converges slowly only for a few pairs, near r = 1.
_PERFECT = 1 - 1e-12
_OUTLYING = 2.0  # standard errors by which leaving out one pair moves Fisher's z


@dataclass(frozen=True, eq=False)
class Correlation(Tractable):
    """The exact density of Pearson's r, in the form of Hotelling (1953).

    It is also the likelihood of rho once the means and the log sds are integrated out under flat
    priors, as in Ly and others (2016).
    """

    r: float
    n: float
    pairs: tuple[Array, Array] | None = None  # x and y, if they were given
    factory = "correlation"
    parameters: ClassVar[Mapping[str, Variable]] = {"rho": Variable((-1.0, 1.0), null=0.0)}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm
        import pytensor.tensor as pt

        def logp(r: Tensor, rho: Tensor, n: Tensor, series: Tensor) -> Tensor:
            hypergeometric = (series * ((1 + rho * r) / 2) ** pt.arange(series.size)).sum()
            kernel = (n - 1) / 2 * pt.log1p(-(rho**2)) - (n - 1.5) * pt.log1p(-rho * r)
            constant = pt.log(n - 2) + pt.gammaln(n - 1) - pt.gammaln(n - 0.5) - LOG_SQRT_2PI
            return kernel + pt.log(hypergeometric) + (n - 4) / 2 * pt.log1p(-(r**2)) + constant

        def random(rho: Array, n: Array, series: Array, rng: Rng, size: Any) -> Array:
            return _random_r(rng, rho if size is None else np.broadcast_to(rho, size), n)

        with pm.Model(model=None) as model:
            pm.CustomDist(
                "r",
                given.parameter("rho"),
                given.data("n"),
                given.data("_series"),
                logp=logp,
                random=random,
                signature="(),(),(term)->()",
                class_name="SampleCorrelation",
                observed=given.observed("r"),
            )
        return model

    @staticmethod
    def of_summary(r: Any, n: Any) -> Correlation:
        r, n = arguments.number("r", r), arguments.count("n", n, least=_FEWEST_PAIRS)
        if abs(r) >= _PERFECT:
            raise InputError(
                f"r={r:g} must lie strictly between -1 and 1. A perfect correlation means that "
                "one measurement was computed from the other."
            )
        return Correlation(r, n)

    @staticmethod
    def of_pairs(x: Any, y: Any) -> Correlation:
        pairs = arguments.vector("x", x), arguments.vector("y", y)
        arguments.paired(x=x, y=y)
        if (n := len(pairs[0])) < _FEWEST_PAIRS:
            raise InputError(f"A correlation needs {_FEWEST_PAIRS} pairs or more, not {n}.")
        for name, values in zip("xy", pairs, strict=True):
            if not np.ptp(values):
                raise InputError(f"{name} is {values[0]:g} in every row, so it has no correlation.")
        first, second = map(_standardised, pairs)
        return Correlation(Correlation.of_summary(float(first @ second), n).r, n, pairs)

    @property
    def arguments(self) -> dict[str, Any]:
        return (
            dict(zip("xy", self.pairs, strict=True)) if self.pairs else {"r": self.r, "n": self.n}
        )

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"r": Observed(self.r)}

    @property
    def data(self) -> Data:
        return {"n": self.n, "_series": self._series}

    @cached_property
    def _series(self) -> Array:
        """The coefficients of the power series of the function 2F1(1/2, 1/2; n - 1/2; z)."""
        k = np.arange(_MOST_TERMS)
        coefficients = np.cumprod(np.r_[1, (k + 0.5) ** 2 / ((k + self.n - 0.5) * (k + 1))])
        return coefficients[coefficients > 1e-30]

    @property
    def sample_size(self) -> float:
        return self.n

    def extended(self, x: Any, y: Any) -> Likelihood:
        if not self.pairs:
            raise InputError("r and n cannot take more pairs. Build the model on all the pairs.")
        arguments.paired(x=x, y=y)
        more = arguments.vector("x", x), arguments.vector("y", y)
        return self.of_pairs(*map(np.append, self.pairs, more))

    def describe(self) -> str:
        return (
            f"{self.n:,.0f} pairs, with a sample correlation of r = {self.r:.4g}. "
            "They are bivariate normal, with correlation rho."
        )

    def log_likelihood(self, at: Points) -> Floats:
        rho, r, n = at["rho"].x, self.r, self.n
        hypergeometric = np.polynomial.polynomial.polyval((1 + rho * r) / 2, self._series)
        log_unexplained = at["rho"].log1m + PrecisePoint.at(-rho).log1m  # of 1 - rho²
        kernel = (n - 1) / 2 * log_unexplained - (n - 1.5) * np.log1p(-rho * r)
        constant = np.log(n - 2) + gammaln(n - 1) - gammaln(n - 0.5) - LOG_SQRT_2PI
        return kernel + np.log(hypergeometric) + (n - 4) / 2 * np.log1p(-(r**2)) + constant

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        return Correlation(float(_random_r(rng, values["rho"], self.n)), self.n)

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        return ((self.n - 1) / 2,) * 2

    def hints(self, name: str) -> list[float]:
        return [self.r]

    @quietly
    def notes(self, slots: Slots) -> list[str]:
        """Return a sentence on a pair that the correlation rests on, if there is one."""
        if not self.pairs or self.n < 2 * _FEWEST_PAIRS:
            return []
        (x, y), weight = map(_standardised, self.pairs), self.n / (self.n - 1)
        without = (self.r - weight * x * y) / np.sqrt((1 - weight * x**2) * (1 - weight * y**2))
        moves = np.nan_to_num(np.abs(np.arctanh(without) - np.arctanh(self.r)), posinf=0)
        row = int(moves.argmax())
        if moves[row] * np.sqrt(self.n - 3) < _OUTLYING:
            return []
        return [
            f"One pair is an outlier: without it, r would be {without[row]:.2f} and not "
            f"{self.r:.2f}. It is pair number {row + 1:,}. Check it, or correlate the ranks."
        ]


def _random_r(rng: Rng, rho: Floats, n: Floats) -> Array:
    """Draw an r for each rho, by Bartlett's decomposition of the sample covariance matrix."""
    first, second = (np.sqrt(rng.chisquare(n - lost, np.shape(rho))) for lost in (1, 2))
    noise = np.sqrt(1 - rho**2)
    explained = rho * first + noise * rng.standard_normal(np.shape(rho))
    return explained / np.hypot(explained, noise * second)


def _standardised(values: Array) -> Array:
    """Return the deviations from the mean, scaled so that their squares add up to 1."""
    deviations = (values - values.mean()) / np.ptp(values)
    return deviations / np.linalg.norm(deviations)


def correlation(
    x: Any = None,
    y: Any = None,
    prior: object = "flat",
    *,
    r: float | None = None,
    n: int | None = None,
) -> Model:
    """The correlation ``rho`` between two measurements.

    The flat prior gives Jeffreys' exact Bayes factor (Ly and others, 2016).

    Parameters
    ----------
    x, y
        The two measurements, with a value of each for every person.
    prior
        The prior on ``rho``, such as ``"StretchedBeta(3, 3)"``. For a one-sided test, use
        ``"Uniform(0, 1)"``.
    r, n
        Pearson's correlation and the number of pairs, in place of x and y.

    Examples
    --------
    >>> fit = bk.fit(bk.correlation(r=0.4187, n=32), method="exact")
    >>> round(fit["rho"].median(), 3), round(bk.hypothesis_test(fit, "rho = 0").bf10, 2)
    (0.392, 3.34)
    """
    given = {name for name, value in zip("xyrn", (x, y, r, n), strict=True) if value is not None}
    if given not in ({"x", "y"}, {"r", "n"}):
        raise InputError("Give either the two columns x and y, or both r= and n=.")
    likelihood = Correlation.of_summary(r, n) if x is None else Correlation.of_pairs(x, y)
    return Model.of(likelihood, rho=prior)
