"""The Bayesian t-test: a mean, or a difference of means, in standard deviations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.normal_normal import NormalSample
from bayeskit.formatting import counted
from bayeskit.model import (
    Likelihood,
    Model,
    Observed,
    Points,
    Rng,
    SamplerHints,
    Slots,
    Tractable,
    Values,
    Variable,
)
from bayeskit.numerics import LOG_SQRT_2PI, POSITIVE, Array, Floats, Interval
from bayeskit.priors import Flat, Power, Prior
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor


class TStatistics(NamedTuple):
    """The sufficient statistics. ``estimate`` is Normal(effect_size * sigma, sigma / √size)."""

    estimate: float
    size: float
    squares: float  # the sum of squared residuals
    degrees: float  # of freedom
    constant: float  # in the log likelihood


@dataclass(frozen=True, eq=False)
class TTest(Tractable):
    """The t-test's likelihood. Two samples' grand mean is integrated out under a flat prior."""

    x: Array
    y: Array | None
    paired: bool
    factory, normal_in_location = "t_test", True
    parameters: ClassVar[Mapping[str, Variable]] = {
        "effect_size": Variable(),
        "sigma": Variable(POSITIVE),
    }

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            effect_size, sigma = given.parameter("effect_size"), given.parameter("sigma")
            mean = effect_size * sigma
            if "grand_mean" in given:
                mean = given.data("grand_mean") + mean * given.data("contrast")
                width = sigma * pm.math.sqrt(2 * np.pi / mean.size)
                pm.Potential("grand_mean_integral", pm.math.log(width))
            pm.Normal("values", mean, sigma, observed=given.observed("values"))
        return model

    @staticmethod
    def build_collapsed(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            effect_size, sigma = given.parameter("effect_size"), given.parameter("sigma")
            estimate, size, squares, degrees, constant = map(given.data, TStatistics._fields)
            misfit = size * (estimate / sigma - effect_size) ** 2 + squares / sigma**2
            pm.Potential("values", constant - (degrees + 1) * pm.math.log(sigma) - misfit / 2)
        return model

    @staticmethod
    def of(x: Any, y: Any, paired: bool) -> TTest:
        if not isinstance(paired, bool | np.bool_):
            raise InputError(f"paired={paired!r:.60} must be True or False.")
        if paired and y is None:
            raise InputError("paired=True needs y. If x holds the differences, leave paired out.")
        test = TTest(
            arguments.vector("x", x), None if y is None else arguments.vector("y", y), bool(paired)
        )
        if paired:
            arguments.paired(x=x, y=y)
        return test

    @property
    def _samples(self) -> list[Array]:
        if self.y is None:
            return [self.x]
        return [self.y - self.x] if self.paired else [self.x, self.y]

    @cached_property
    def summary(self) -> TStatistics:
        samples = [NormalSample.of_values(sample) for sample in self._samples]
        n, squares = (
            sum(sample.n for sample in samples),
            sum(sample.squares or 0.0 for sample in samples),
        )
        if len(samples) == 1:
            return TStatistics(samples[0].mean, n, squares, n - 1, -n * LOG_SQRT_2PI)
        x, y = samples
        constant = -(n - 1) * LOG_SQRT_2PI - np.log(n) / 2
        return TStatistics(y.mean - x.mean, x.n * y.n / n, squares, n - 2, constant)

    def check(self, slots: Slots) -> None:
        if not all(map(len, self._samples)):
            raise InputError("x and y need at least one value each. For one sample, leave y out.")
        largest = max(np.abs(sample).max() for sample in (self.x, *self._samples))
        if self.summary.squares <= self.sample_size * (1e-15 * largest) ** 2:  # only rounding
            what = "differences y - x" if self.paired else "values in each sample"
            raise InputError(f"The {what} are all equal, so they give no scale for an effect size.")

    @property
    def arguments(self) -> dict[str, Any]:
        return {"x": self.x} | ({} if self.y is None else {"y": self.y, "paired": self.paired})

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"values": Observed(np.concatenate(self._samples))}

    @property
    def data(self) -> Data:
        if len(self._samples) == 1:
            return {}
        in_y = np.repeat([0.0, 1.0], list(map(len, self._samples)))
        return {"grand_mean": np.concatenate(self._samples).mean(), "contrast": in_y - in_y.mean()}

    @property
    def sampler_hints(self) -> SamplerHints:
        return SamplerHints(self.summary._asdict(), self.build_collapsed, self.approximations)

    def extended(self, x: Any, y: Any = None) -> Likelihood:
        if (y is None) != (self.y is None):
            raise InputError("Give y for both the earlier and the new data, or for neither.")
        more = self.of(x, y, self.paired)
        return TTest(
            np.r_[self.x, more.x], None if y is None else np.r_[self.y, more.y], self.paired
        )

    def describe(self) -> str:
        if len(self._samples) == 2:
            sizes = " and ".join(f"{len(sample):,}" for sample in self._samples)
            data, mean = f"Two samples, of {sizes}", "the mean of y less that of x"
        else:
            data = counted(len(self.x), "pair" if self.paired else "observation")
            mean = "the mean of y - x" if self.paired else "their mean"
        t = self.hints("effect_size")[0] * self.summary.size**0.5
        return (
            f"{data}, with t = {t:.4g} on {counted(self.summary.degrees, 'degree')} of freedom. "
            f"The noise is normal with sd sigma, and effect_size is {mean}, over sigma."
        )

    def log_likelihood(self, at: Points) -> Floats:
        estimate, size, squares, degrees, constant = self.summary
        precision = np.exp(-np.maximum(at["sigma"].log, -700))
        misfit = (
            size * np.square(estimate * precision - at["effect_size"].x) + squares * precision**2
        )
        return constant - (degrees + 1) * at["sigma"].log - misfit / 2

    def normal_curve(self, name: str, at: Points) -> tuple[Floats, Floats] | None:
        if name != "effect_size":
            return None
        centre = self.summary.estimate / at["sigma"].x
        return centre, np.full_like(centre, self.summary.size**-0.5)

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        data, size = self.data, int(self.sample_size)
        scores = values["effect_size"] * data.get("contrast", 1) + rng.standard_normal(size)
        fresh = data.get("grand_mean", 0) + values["sigma"] * scores
        if not data:
            return TTest(fresh, None, paired=False)
        return replace(self, x=fresh[: len(self.x)], y=fresh[len(self.x) :])

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        return np.inf, np.inf if name == "effect_size" else self.summary.degrees + 1

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior:
        return Flat() if name == "effect_size" else Power(-1)

    def hints(self, name: str) -> list[float]:
        """Return starting points: the observed effect, and sigma with that effect and with none."""
        estimate, size, squares, degrees, _ = self.summary
        sd = (squares / degrees) ** 0.5
        without_effect = ((squares + size * estimate**2) / (degrees + 1)) ** 0.5
        return [estimate / sd] if name == "effect_size" else [sd, without_effect]

    @staticmethod
    def approximations(given: Given) -> Mapping[str, tuple[Tensor, Tensor]]:
        centre = given.data("estimate") / given.parameter("sigma")
        return {"effect_size": (centre, given.data("size") ** -0.5)}


def t_test(
    x: Any,
    y: Any = None,
    paired: bool = False,
    effect_size: object = "Cauchy(0, 0.70711)",
    sigma: object = "jeffreys",
) -> Model:
    """The ``effect_size`` of x, or of y less x: a mean in units of the standard deviation.

    The default priors give the Bayes factor of Rouder and others (2009).

    Parameters
    ----------
    x, y
        One sample, or two with a common standard deviation.
    paired
        Whether each y belongs to the x in its place. Then their differences are the sample.
    effect_size, sigma
        The priors. For a one-sided test, use ``"Truncated(Cauchy(0, 0.70711), lower=0)"``.

    Examples
    --------
    >>> fit = bk.fit(bk.t_test([1.2, 2.4, 1.3, 1.3, 0, 1, 1.8, 0.8, 4.6, 1.4]), seed=1)
    >>> round(bk.hypothesis_test(fit, "effect_size = 0").bf10, 4)
    17.2589
    """
    return Model.of(TTest.of(x, y, paired), effect_size=effect_size, sigma=sigma)
