"""Normal measurements in two arms, with a scale for each or one for both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayeskit.factories.normal_normal import NormalSample
from bayeskit.factories.parts.normal import centre_text, log_scatter, mean_experiment
from bayeskit.factories.parts.tails import location_tail_index, scale_tail_index, unidentified
from bayeskit.factories.parts.two_arms import ARMS, LabelledArms, contrast_moments
from bayeskit.model import (
    LEVEL,
    Experiment,
    Likelihood,
    Observed,
    Points,
    Predicting,
    Rng,
    SamplerHints,
    Slots,
    TailIndex,
    Values,
    Variable,
)
from bayeskit.numerics import POSITIVE, Array, Floats, Interval
from bayeskit.priors import Flat, Power, Prior
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor

SCALES = ("sigma_control", "sigma_treatment")


def means_and_scales(given: Given) -> tuple[Tensor, Tensor]:
    """Return the means and the scales of (control, treatment), in the current PyMC model."""
    import pymc as pm

    scales = ("sigma", "sigma") if given.has_parameter("sigma") else SCALES
    means, sigmas = (pm.math.stack(list(map(given.parameter, names))) for names in (ARMS, scales))
    return means, sigmas


def add_contrasts(means: Tensor, sigmas: Tensor) -> None:
    import pymc as pm

    difference = pm.Deterministic("difference", means[1] - means[0])
    is_shared = "sigma" in pm.modelcontext(None).named_vars
    pooled = sigmas[0] if is_shared else pm.math.sqrt((sigmas**2).mean())
    pm.Deterministic("effect_size", difference / pooled)


@dataclass(frozen=True, eq=False)
class TwoSamples(LabelledArms):
    """The data and parameters that the normal and the Student t likelihoods share."""

    samples: tuple[NormalSample, ...]  # (control, treatment)
    equal_sigma: bool
    derived: ClassVar[Mapping[str, Variable]] = {
        "difference": Variable(),
        "effect_size": Variable(),
    }

    @cached_property
    def parameters(self) -> Mapping[str, Variable]:
        scales = dict.fromkeys(self.scales.values(), Variable(POSITIVE))
        return dict.fromkeys(ARMS, LEVEL) | scales

    @property
    def scales(self) -> dict[str, str]:
        """The name of each arm's scale parameter."""
        return dict(zip(ARMS, ("sigma", "sigma") if self.equal_sigma else SCALES, strict=True))

    def sample(self, arm: str) -> NormalSample:
        return self.samples[ARMS.index(arm)]

    def arms_with(self, scale: str) -> list[str]:
        return [arm for arm in ARMS if self.scales[arm] == scale]

    @property
    def values(self) -> list[Array]:
        """Each arm's observations; empty unless both arms have them."""
        found = [sample.y for sample in self.samples if sample.y is not None]
        return found if len(found) == 2 else []

    def column(self, name: str) -> Array:
        """Return an attribute of both samples, with NaN where it is not known."""
        return np.array([getattr(sample, name) for sample in self.samples], float)

    @property
    def has_sds(self) -> bool:
        return all(sample.sd is not None for sample in self.samples)

    @property
    def arguments(self) -> dict[str, Any]:
        names = ("mean", "n", "sd") if self.has_sds else ("mean", "n")
        data = {"y": tuple(self.values)} if self.values else {n: self.column(n) for n in names}
        return {**data, "equal_sigma": self.equal_sigma, **self.labels}

    @property
    def observed(self) -> Mapping[str, Observed]:
        if self.values:
            return {"y": Observed(np.concatenate(self.values))}
        found = {"mean": Observed(self.column("mean"), self.axes)}
        if self.has_sds:
            found["sum_of_squares"] = Observed(self.column("squares"), self.axes)
        return found

    @property
    def data(self) -> Data:
        n = self.column("n")
        return {"treated": np.repeat([0.0, 1.0], n.astype(int))} if self.values else {"n": n}

    @property
    def sample_size(self) -> float:
        return float(self.column("n").sum())

    def describe_samples(self) -> str:
        control, treatment = (
            f"{sample.n:,.0f} with mean {centre_text(sample.mean, sample.sd or 0, sample.n)}"
            + ("" if sample.sd is None else f" and sd {sample.sd:.4g}")
            for sample in self.samples
        )
        return (
            f"{self.roles}Observations: under control, {control}; under treatment, {treatment}. "
            "The effect_size is their difference over the root mean square of the scales."
        )

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        return Flat() if name in ARMS else Power(-1) if self.arms_with(name) else None

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        """Return the likelihood's tail indices in one parameter, for normal noise."""
        if name not in ARMS:
            each = [
                self.sample(arm).likelihood_tail_index("sigma", {"theta": slots[arm]})
                for arm in self.arms_with(name)
            ]
            return sum(low for low, _ in each), sum(high for _, high in each)
        scale = self.scales[name]
        others = (arm for arm in self.arms_with(scale) if arm != name)
        from_others = sum(scale_tail_index(self.sample(arm).n, slots[arm]) for arm in others)
        count = self.sample(name).n + from_others
        return location_tail_index(count, slots[scale])

    def notes(self, slots: Slots) -> list[str]:
        unknown = (name for name in self.parameters if isinstance(slots[name], Prior))
        return [
            unidentified(name, "one observation shows no spread")
            for name in unknown
            if (arms := self.arms_with(name))
            and all(self.sample(arm).n == 1 and isinstance(slots[arm], Prior) for arm in arms)
        ]

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        difference = at["treatment"].x - at["control"].x
        scale = np.hypot(*(at[name].x for name in self.scales.values())) / 2**0.5
        return {"difference": difference, "effect_size": difference / scale}

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        """Bound a contrast's moments. A heavy-tailed scale cancels in the effect size."""
        difference = contrast_moments("difference", tail_index)
        if name == "difference":
            return difference, difference
        most = max(tail_index(scale, 0) for scale in self.scales.values())
        return min(difference, most), most


class NormalSamples(TwoSamples, Predicting):
    forecasts, default_size = ARMS[::-1], 1.0

    @property
    def remedies(self) -> Mapping[str, str]:
        return {"outliers": 'nu="Gamma(2, 0.1)"'}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(coords=given.coords, model=None) as model:
            means, sigmas = means_and_scales(given)
            if "y" in given:
                arm = given.count("treated")
                pm.Normal("y", means[arm], sigmas[arm], observed=given.observed("y"))
            else:
                n, seen = given.data("n"), given.observed("mean")
                pm.Normal("mean", means, sigmas / n**0.5, observed=seen, dims="arm")
            if "sum_of_squares" in given:
                seen = given.observed("sum_of_squares")
                pm.Gamma("sum_of_squares", (n - 1) / 2, 0.5 / sigmas**2, observed=seen, dims="arm")
            add_contrasts(means, sigmas)
        return model

    @staticmethod
    def build_collapsed(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(model=None) as model:
            (means, sigmas), n = means_and_scales(given), given.data("n")
            pm.Normal("mean", means, sigmas / n**0.5, observed=given.data("means"))
            if "squares" in given:
                pm.Potential("scatter", log_scatter(n, given.data("squares"), sigmas))
        return model

    @property
    def sampler_hints(self) -> SamplerHints:
        squares = self.column("squares")
        known = {} if np.isnan(squares).any() else {"squares": squares}
        statistics = {"n": self.column("n"), "means": self.column("mean"), **known}
        return SamplerHints(statistics, self.build_collapsed, self.approximations)

    @staticmethod
    def approximations(given: Given) -> Mapping[str, tuple[Tensor, Tensor]]:
        errors = means_and_scales(given)[1] / given.data("n") ** 0.5
        return {name: (given.data("means")[arm], errors[arm]) for arm, name in enumerate(ARMS)}

    def describe(self) -> str:
        scale = "a common sd" if self.equal_sigma else "sd"
        return f"{self.describe_samples()} Each arm is normal, with its own mean and {scale}."

    def _of_arm[T](self, arm: str, values: Mapping[str, T]) -> dict[str, T]:
        return {"theta": values[arm], "sigma": values[self.scales[arm]]}

    def log_likelihood(self, at: Points) -> Floats:
        return sum(self.sample(arm).log_likelihood(self._of_arm(arm, at)) for arm in ARMS)

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        fresh: Any = (self.sample(arm).simulate(rng, self._of_arm(arm, values)) for arm in ARMS)
        return replace(self, samples=tuple(fresh))

    def hints(self, name: str) -> Sequence[float]:
        if name in ARMS:
            return [self.sample(name).mean]
        return [sd for arm in self.arms_with(name) if (sd := self.sample(arm).sd)]

    def experiment(self, values: Values, size: float) -> Experiment:
        return self.arm_experiment("treatment", values, size)

    def arm_experiment(self, arm: str, values: Values, size: float) -> Experiment:
        return mean_experiment(values[self.scales[arm]], size)
