"""Measurements in two arms. The noise and the scales that are given decide the likelihood."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.normal_normal import NormalSample
from bayeskit.factories.parts.arms import control_first
from bayeskit.factories.parts.two_arms import ARMS, TwoArms, require_pair
from bayeskit.factories.published_estimate import NormalEstimate
from bayeskit.factories.two_means.samples import SCALES, NormalSamples, TwoSamples
from bayeskit.factories.two_means.student import StudentSamples
from bayeskit.model import Likelihood, Model, Slots
from bayeskit.priors import Normal, Prior, Truncated, mix, number_or_prior


class TwoMeans(TwoSamples):
    """What the factory's three likelihoods share: their input, and the choice between them."""

    factory = "two_means"

    @property
    def swappable(self) -> Collection[str]:
        return list(dict.fromkeys([*self.parameters, "sigma", "nu"]))

    def adapted(self, given: Mapping[str, object]) -> tuple[Likelihood, Mapping[str, object]]:
        slots = dict(given)
        if "sigma" in slots:
            slots |= self._each_scale(slots.pop("sigma"))
        data = self.samples, self.equal_sigma
        if (nu := slots.pop("nu", None)) is not None:
            if not self.values:
                raise InputError("nu needs the observations themselves, as y=(control, treatment).")
            return RobustMeans(*data, arms=self.arms), slots | {"nu": _truncated_at_one(nu)}
        scales = [slots[name] for name in self.scales.values()]
        if all(map(arguments.is_number, scales)):
            sigmas = tuple(map(arguments.positive, self.scales.values(), scales))
            return KnownScales(*data, sigmas, arms=self.arms), slots
        if not (self.values or self.has_sds):
            raise InputError("With sigma unknown, give each arm's sd= as well as mean= and n=.")
        return UnknownScales(*data, arms=self.arms), slots

    def _each_scale(self, sigma: Any) -> dict[str, object]:
        if not (isinstance(sigma, tuple | list) or getattr(sigma, "shape", None)):
            return dict.fromkeys(self.scales.values(), sigma)
        if len(sigma) != 2 or self.equal_sigma:
            raise InputError(
                f"sigma={sigma!r:.60} must be one number or prior or, without equal_sigma, a pair."
            )
        return dict(zip(SCALES, sigma, strict=True))

    def extended(
        self, y: Any = None, mean: Any = None, sd: Any = None, n: Any = None, arms: Any = None
    ) -> Likelihood:
        more, _ = _read_samples(
            y, mean, sd, n, self.arms if arms is None else arms, self.equal_sigma
        )
        self.require_arms_of(more)
        pairs = zip(self.samples, more.samples, strict=True)
        joined: Any = (old.extended(**new.arguments) for old, new in pairs)
        return replace(more, samples=tuple(joined))


class UnknownScales(TwoMeans, NormalSamples):
    pass


class RobustMeans(TwoMeans, StudentSamples):
    pass


@dataclass(frozen=True, eq=False)
class KnownScales(UnknownScales, TwoArms):
    """The likelihood with known sigmas: each arm's mean is an independent normal estimate."""

    sigmas: tuple[float, ...]

    def alone(self, name: str) -> NormalEstimate:
        sample = self.sample(name)
        return NormalEstimate(sample.mean, self.sigmas[ARMS.index(name)] / sample.n**0.5, sample.n)

    def derived_exactly(self, posteriors: Slots) -> dict[str, Prior]:
        """Return the difference and effect size in closed form if both arms are normal mixtures."""
        control, treatment = (_normal_pieces(posteriors[name]) for name in ARMS)
        if not (control and treatment):
            return super().derived_exactly(posteriors)
        weights = np.outer(control[0], treatment[0]).ravel()
        means = -np.subtract.outer(control[1], treatment[1]).ravel()
        sds = np.hypot.outer(control[2], treatment[2]).ravel()
        units = {"difference": 1.0, "effect_size": np.sqrt(np.square(self.sigmas).mean())}
        return {
            name: mix(weights, list(map(Normal, means / unit, sds / unit)))
            for name, unit in units.items()
        }


def _normal_pieces(slot: Prior | float) -> list[tuple[float, ...]]:
    """Return the weights, means and sds of a mixture of plain normals, and otherwise nothing."""
    pieces = slot.pieces if isinstance(slot, Prior) else []
    if not all(isinstance(part, Normal) and not part.hyperpriors for _, part, _ in pieces):
        return []
    return list(zip(*((weight, part.mean(), part.sd()) for weight, part, _ in pieces), strict=True))


def _truncated_at_one(nu: object) -> Prior | float:
    """Cut nu's prior off below 1: near 0, two equal observations make the posterior improper."""
    slot = number_or_prior("nu", nu)
    if isinstance(slot, Prior) and slot.support[0] < 1 < slot.support[1]:
        return Truncated(slot, 1, np.inf)
    return slot


def _read_samples(
    y: Any, mean: Any, sd: Any, n: Any, arms: Any, equal_sigma: bool
) -> tuple[UnknownScales, slice]:
    """Return the samples' likelihood, and the slice that orders them (control, treatment)."""
    summaries = {
        key: values
        for key, values in {"mean": mean, "n": n, "sd": sd}.items()
        if values is not None
    }
    if y is not None:
        if summaries:
            raise InputError("Give either y, or mean and n (with sd), but not both.")
        if isinstance(y, str | Mapping) or not hasattr(y, "__len__") or len(y) != 2:
            raise InputError("y must be a pair of samples: y=(control, treatment).")
        order, labels = control_first(arms, y=y)
        samples = [
            NormalSample.of_values(arguments.vector(f"y[{i}]", values))
            for i, values in enumerate(y)
        ]
    else:
        if mean is None or n is None:
            raise InputError(
                "Give the observations as y=(control, treatment), or their mean and n."
            )
        columns = {name: arguments.vector(name, values) for name, values in summaries.items()}
        require_pair(**columns)
        arguments.paired(**summaries)
        order, labels = control_first(arms, **summaries)
        samples = [
            _summarised(row, **{name: values[row] for name, values in columns.items()})
            for row in (0, 1)
        ]
    if not all(sample.n for sample in samples):
        raise InputError("Each arm needs at least one observation.")
    return UnknownScales(tuple(samples[order]), equal_sigma, arms=labels), order


def _summarised(row: int, mean: float, n: float, sd: float | None = None) -> NormalSample:
    size = arguments.count(f"n[{row}]", n, least=1 if sd is None else 2)
    squares = None if sd is None else (size - 1) * arguments.positive(f"sd[{row}]", sd) ** 2
    return NormalSample(size, float(mean), squares)


def two_means(
    y: Any = None,
    control: object = "flat",
    treatment: object = "flat",
    sigma: object = "jeffreys",
    equal_sigma: bool = False,
    nu: object = None,
    *,
    mean: Any = None,
    sd: Any = None,
    n: Any = None,
    arms: Any = None,
    sigma_control: object = None,
    sigma_treatment: object = None,
) -> Model:
    """Two means, their ``difference`` (treatment - control), and that as an ``effect_size``.

    Parameters
    ----------
    y
        The two samples: (control, treatment).
    control, treatment
        The prior on each mean.
    sigma, sigma_control, sigma_treatment
        The standard deviation of one observation: a number if known, else a prior. ``sigma`` is
        for both arms, or is a pair.
    equal_sigma
        Whether the arms share one ``sigma``.
    nu
        A number or a prior makes the noise Student t, with so many degrees of freedom. A prior is
        cut off below 1.
    mean, sd, n
        Pairs of summaries in place of ``y``. ``sd`` is needed if ``sigma`` is unknown.
    arms
        As in `two_proportions`.

    Examples
    --------
    >>> model = bk.two_means(mean=(-49, -76), n=(20, 40), sigma=88)
    >>> round(bk.fit(model, method="exact")["difference"].prob(below=0), 3)
    0.869
    """
    if not isinstance(equal_sigma, bool | np.bool_):
        raise InputError(f"equal_sigma={equal_sigma!r:.60} must be True or False.")
    data, order = _read_samples(y, mean, sd, n, arms, bool(equal_sigma))
    if order.step == -1 and hasattr(sigma, "iloc"):  # its rows are labelled as the data's are
        sigma = list(sigma)[order]  # type: ignore[call-overload]
    scales = data._each_scale(sigma)
    for name, scale in zip(SCALES, (sigma_control, sigma_treatment), strict=True):
        if scale is not None:
            if equal_sigma:
                raise InputError(f"With equal_sigma=True there is no {name}. Give sigma.")
            scales[name] = scale
    return Model.of(data, control=control, treatment=treatment, nu=nu, **scales)
