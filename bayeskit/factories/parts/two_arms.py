"""A control arm and a treatment arm, with independent data and one parameter each."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayeskit.errors import InputError
from bayeskit.factories.parts.contrasts import CONTRASTS, Contrasted
from bayeskit.factories.parts.normal import Estimate, near_estimates
from bayeskit.factories.parts.tails import tail_index_of, unidentified
from bayeskit.model import (
    Experiment,
    Points,
    Predicting,
    Rng,
    SamplerHints,
    Separable,
    Slots,
    Sufficient,
    TailIndex,
    Tractable,
    Values,
)
from bayeskit.numerics import Array, Floats, Interval
from bayeskit.priors import Prior
from bayeskit.variable import Axes

ARMS = ("control", "treatment")


class Arm(Sufficient):
    """The likelihood of one arm, with the one parameter theta and one sufficient statistic."""

    @property
    @abstractmethod
    def rough_estimate(self) -> Estimate | None:
        """Theta's estimate and its standard error on the unconstrained scale, if there are data."""

    @abstractmethod
    def with_size(self, size: float) -> Arm: ...

    @property
    def sampler_hints(self) -> SamplerHints:
        return near_estimates(theta=self.rough_estimate)


def require_pair(**columns: Array) -> None:
    for name, values in columns.items():
        if len(values) != 2:
            raise InputError(
                f"{' and '.join(columns)} need two values each, (control, treatment), "
                f"but {name} has {len(values)}."
            )


@dataclass(frozen=True, eq=False)
class LabelledArms(Tractable):
    arms: tuple[str, ...] | None = field(default=None, kw_only=True)  # of (control, treatment)

    @property
    def axes(self) -> Axes:
        return {"arm": self.arms or ARMS}

    @property
    def contrasts(self) -> Mapping[str, tuple[str, str, str]]:
        signs = {"difference": "-", "ratio": "/"}
        return {
            name: ("treatment", signs[name], "control") for name in signs if name in self.derived
        }

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """The factory's ``arms`` argument, if labels were given."""
        return {"arms": self.arms} if self.arms else {}

    @property
    def roles(self) -> str:
        """A sentence that says which arm is which, to open a description."""
        if not self.arms:
            return ""
        return "The control is {!r} and the treatment is {!r}. ".format(*self.arms)

    def require_arms_of(self, more: LabelledArms) -> None:
        if self.arms and more.arms != self.arms:
            raise InputError(f"The new arms {more.arms} must be the earlier ones, {self.arms}.")


class TwoArms(LabelledArms, Separable, Predicting):
    """A likelihood built from each arm `alone`. Its derived quantities are among `CONTRASTS`."""

    forecasts = ARMS[::-1]

    @abstractmethod
    def alone(self, name: str) -> Arm:
        """Return the control's or the treatment's factor of the likelihood."""

    @property
    def sample_size(self) -> float:
        return sum(self.alone(name).sample_size for name in ARMS)

    def log_likelihood(self, at: Points) -> Floats:
        return sum(self.alone(name).log_likelihood({"theta": at[name]}) for name in ARMS)

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        return self.alone(name).likelihood_tail_index("theta", {"theta": slots[name]})

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        return self.alone(name).jeffreys("theta", {})

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        return self.alone(name).conjugate("theta", prior, {})

    def hints(self, name: str) -> Sequence[float] | Array:
        return self.alone(name).hints("theta")

    @property
    def sampler_hints(self) -> SamplerHints:
        return near_estimates(**{name: self.alone(name).rough_estimate for name in ARMS})

    def notes(self, slots: Slots) -> list[str]:
        empty = (name for name in ARMS if not self.alone(name).sample_size)
        unknown = (name for name in empty if isinstance(slots[name], Prior))
        return [unidentified(name, "that arm has no data") for name in unknown]

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        control, treatment = (at[name] for name in ARMS)
        return {name: CONTRASTS[name].between(control, treatment) for name in self.derived}

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        return (contrast_moments(name, tail_index),) * 2

    def derived_exactly(self, posteriors: Slots) -> dict[str, Prior]:
        control, treatment = (posteriors[name] for name in ARMS)
        if not (isinstance(control, Prior) and isinstance(treatment, Prior)):
            return {}

        def tail_index(arm: str, end: float) -> float:
            return tail_index_of(posteriors[arm], end)

        arms = self.parameters["control"].range
        return {
            name: Contrasted(
                name, control, treatment, arms, variable.range, contrast_moments(name, tail_index)
            )
            for name, variable in self.derived.items()
            if name in CONTRASTS
        }

    def experiment(self, values: Values, size: float) -> Experiment | None:
        return self.alone("treatment").experiment(values, size)


def contrast_moments(contrast: str, tail_index: TailIndex) -> float:
    """Return the order below which a contrast's moments are finite, from the arms' tails."""
    if contrast == "difference":
        return min(tail_index(arm, end) for arm in ARMS for end in (-np.inf, np.inf))
    upper = np.inf if contrast == "ratio" else 1
    return min(tail_index("control", 0), tail_index("treatment", upper))
