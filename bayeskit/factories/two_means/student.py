"""Measurements in two arms with Student t noise, which gives outliers little weight."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import betaln

from bayeskit.factories.normal_normal import NormalSample
from bayeskit.factories.parts.two_arms import ARMS
from bayeskit.factories.two_means.samples import TwoSamples, add_contrasts, means_and_scales
from bayeskit.model import Likelihood, Points, Rng, Slots, Values
from bayeskit.numerics import POSITIVE, Array, Floats, Interval
from bayeskit.priors import support_of
from bayeskit.variable import Variable

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel

_HINTS = np.linspace(0, 1, 7)  # quantiles of an arm's data


class StudentSamples(TwoSamples):
    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            (means, sigmas), arm = means_and_scales(given), given.count("treated")
            nu, y = given.parameter("nu"), given.observed("y")
            pm.StudentT("y", nu, mu=means[arm], sigma=sigmas[arm], observed=y)
            add_contrasts(means, sigmas)
        return model

    @cached_property
    def parameters(self) -> Mapping[str, Variable]:
        return {**super().parameters, "nu": Variable(POSITIVE)}

    @property
    def cost(self) -> int:
        return int(self.sample_size)

    @property
    def _by_arm(self) -> dict[str, Array]:
        return dict(zip(ARMS, self.values, strict=True))

    def describe(self) -> str:
        scale = "a common scale" if self.equal_sigma else "scale"
        return (
            f"{self.describe_samples()} Each arm is Student t with nu degrees of freedom, with its "
            f"own centre and {scale}."
        )

    def log_likelihood(self, at: Points) -> Floats:
        nu = at["nu"].x

        def of_arm(arm: str, y: Array) -> Array:
            sigma = at[self.scales[arm]]
            scores = (y - at[arm].x[..., None]) / sigma.x[..., None]
            misfit = (nu + 1) / 2 * np.log1p(np.square(scores) / nu[..., None]).sum(-1)
            return -len(y) * (sigma.log + np.log(nu) / 2 + betaln(nu / 2, 0.5)) - misfit

        return sum(of_arm(arm, y) for arm, y in self._by_arm.items())

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        fresh = (
            values[arm] + values[self.scales[arm]] * rng.standard_t(values["nu"], len(y))
            for arm, y in self._by_arm.items()
        )
        return replace(self, samples=tuple(map(NormalSample.of_values, fresh)))

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        if name == "nu":
            return 0.0, 0.0
        low, high = super().likelihood_tail_index(name, slots)
        nu = support_of(slots["nu"])[0]
        if name in ARMS:  # the noise's own tails reach a far centre too
            return (min(high, self.sample(name).n * (nu + 1)),) * 2
        # As a scale nears 0, a value equal to the centre gives 1 / scale, and any other scale**nu.
        low = 0.0
        for arm in self.arms_with(name):
            y, (lower, upper) = self._by_arm[arm], support_of(slots[arm])
            tied = np.unique(y[(lower <= y) & (y <= upper)], return_counts=True)[1].max(initial=0)
            low += (len(y) - tied) * nu - tied + (tied > 0 and lower < upper)
        return low, high

    def hints(self, name: str) -> list[float]:
        if name in ARMS:
            return np.quantile(self._by_arm[name], _HINTS, method="nearest").tolist()
        if name == "nu":
            return [5.0]
        arms = (self._by_arm[arm] for arm in self.arms_with(name))
        return [spread for y in arms if (spread := np.abs(y - np.median(y)).mean())]
