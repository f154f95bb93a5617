"""The posterior of one unknown, or of independent ones, and a belief about a function of them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from bayeskit.errors import InferenceError, NotApplicableError
from bayeskit.factories import ARMS, Contrasted
from bayeskit.model import (
    Conjugate,
    Draws,
    Model,
    Points,
    Rng,
    Scale,
    SeparableArray,
    Slots,
    Tractable,
    accepted,
    belief_mass,
    believed_quantity,
    tail_index,
    tilted,
    unfolded,
)
from bayeskit.numerics import Array, PrecisePoint, inside, log_sum_exp, quietly, shares, within
from bayeskit.priors import SOUND_DEPTH, Prior, Tabulated, cheaply, mix
from bayeskit.variable import element_labels

_LEAST_ACCEPTED = 0.01  # of the draws made without the beliefs


@dataclass(frozen=True, eq=False)
class SingleUnknown:
    """One unknown's posterior, with a part for each mixture component of its prior."""

    model: Model  # with no other unknown
    name: str

    @cached_property
    def parts(self) -> list[Prior]:
        return [self._update(piece.prior) for piece in self.model.unknowns[self.name].pieces]

    def _update(self, prior: Prior) -> Prior:
        likelihood = self.model.likelihood
        if isinstance(likelihood, Tractable) and (
            found := likelihood.conjugate(self.name, prior, self.model.known)
        ):
            return found
        model = self.model.with_priors(**{self.name: prior})
        near = np.concatenate([prior.landmarks, model.hints(self.name)])
        kernel, orders = partial(self._kernel, prior), partial(tail_index, model, self.name)
        return Tabulated(kernel, model.support(self.name), near, orders)

    def _kernel(self, prior: Prior, at: PrecisePoint) -> Array:
        return self.model.log_likelihood({self.name: at}) + prior.log_density(at)

    @cached_property
    @quietly
    def log_masses(self) -> Array:
        """The log of each component's prior weight times its evidence.

        By Bayes' rule, the evidence is likelihood * prior / posterior at any one point.
        """
        masses, pieces = [], self.model.unknowns[self.name].pieces
        for (weight, prior, _), part in zip(pieces, self.parts, strict=True):
            at = PrecisePoint.at(inside(part.median(), part.support))
            masses.append(np.log(weight) + self._kernel(prior, at) - part.log_density(at))
        return np.array(masses)

    @cached_property
    def weights(self) -> Array:
        return shares(self.log_masses) if len(self.parts) > 1 else np.ones(1)

    @cached_property
    def posterior(self) -> Prior:
        return mix(self.weights, self.parts) if len(self.parts) > 1 else self.parts[0]


@dataclass(frozen=True, eq=False)
class Independent:
    """The posterior of unknowns that each have a separate factor of the likelihood."""

    model: Model
    marginals: Mapping[str, SingleUnknown]

    @staticmethod
    def of(model: Model) -> Independent:
        names = list(model.unknowns)
        if len(names) <= 1:
            return Independent(model, {name: SingleUnknown(model, name) for name in names})
        fixed = _reference(model)
        alone = {name: model.with_priors(**fixed | {name: model.priors[name]}) for name in names}
        return Independent(model, {name: SingleUnknown(alone[name], name) for name in names})

    @cached_property
    def posteriors(self) -> Mapping[str, Prior]:
        return {name: marginal.posterior for name, marginal in self.marginals.items()}

    def component_weights(self, name: str) -> tuple[list[int], Array]:
        """Return each part's index in the mixture prior on ``name``, and its posterior weight."""
        picks = [piece.indicators[""][1] for piece in self.model.priors[name].pieces]
        return picks, self.marginals[name].weights

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Points:
        return {
            name: PrecisePoint.at(inside(posterior.sample(shape, rng), posterior.support))
            for name, posterior in self.posteriors.items()
        }

    @cached_property
    def log_evidence(self) -> float:
        total = sum(log_sum_exp(marginal.log_masses) for marginal in self.marginals.values())
        if len(self.marginals) != 1:  # each marginal has counted the others' factors once
            reference = {name: PrecisePoint.at(x) for name, x in _reference(self.model).items()}
            total -= (len(self.marginals) - 1) * self.model.log_likelihood(reference)
        return float(total)

    def peaks(self, name: str) -> Array:
        """Return the modes of each part of this unknown's posterior."""
        return np.concatenate([_peaks(part) for part in self.marginals[name].parts])


def _reference(model: Model) -> dict[str, float]:
    """Return values at which to hold the other unknowns while one is updated.

    Any would do for a separable likelihood, but those near its peak lose the least to rounding.
    """
    return {name: float(np.append(model.hints(name), 0.5)[0]) for name in model.unknowns}


def _peaks(part: Prior) -> Array:
    if isinstance(part, Tabulated):
        return part.panels.place(part.panels.rows.basins.summit)
    return np.array([part.median()])


@dataclass(frozen=True, eq=False)
class Elements:
    """The posterior of an array whose elements have separate data and independent priors."""

    likelihood: SeparableArray
    labels: list[str]
    elements: list[Independent]  # each from a model of that element alone
    is_split: bool  # whether each element is an unknown with a prior of its own
    _derived: dict[tuple[str, int], Prior | None] = field(default_factory=dict)

    @staticmethod
    def of(model: Model) -> Elements | None:
        """Return None unless every element has a prior, and nothing ties them together."""
        likelihood = model.likelihood
        if not isinstance(likelihood, SeparableArray) or model.beliefs:
            return None
        if model.unknowns.keys() != model.slots.keys():  # a known value, or a hyperparameter
            return None
        labels = element_labels("theta", model.variable("theta").axes)
        is_split = "theta" not in model.slots
        priors = (model.slots[label if is_split else "theta"] for label in labels)
        pairs = zip(likelihood.elements, priors, strict=True)
        alone = [Independent.of(Model(element, {"theta": prior})) for element, prior in pairs]
        return Elements(likelihood, labels, alone, is_split)

    @property
    def theta(self) -> list[Prior]:
        return [element.posteriors["theta"] for element in self.elements]

    @property
    def posteriors(self) -> Mapping[str, Prior]:
        """The posteriors of the unknowns that are single numbers."""
        return dict(zip(self.labels, self.theta, strict=True)) if self.is_split else {}

    def posterior(self, variable: str, index: int) -> Prior | None:
        if variable in self.labels:
            variable, index = "theta", self.labels.index(variable)
        if variable == "theta":
            return self.elements[index].posteriors["theta"]
        if (key := (variable, index)) not in self._derived:
            self._derived[key] = self.likelihood.element_exactly(variable, index, self.theta)
        return self._derived[key]

    @property
    def log_evidence(self) -> float:
        return sum(element.log_evidence for element in self.elements)

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Points:
        drawn = [element.draw(rng, shape)["theta"].x for element in self.elements]
        if self.is_split:
            return dict(zip(self.labels, map(PrecisePoint.at, drawn), strict=True))
        return {"theta": PrecisePoint.at(np.stack(drawn, axis=-1))}

    def component_weights(self, name: str) -> tuple[list[int], Array]:
        """Return the mixture components and posterior weights of the element with this label."""
        return self.elements[self.labels.index(name)].component_weights("theta")

    def peaks(self, name: str) -> Array:
        return self.elements[self.labels.index(name)].peaks("theta")


@dataclass(frozen=True, eq=False)
class JointlyConjugate:
    """The posterior of a `Conjugate` likelihood. Its unknowns are latent, and have no points."""

    likelihood: Conjugate

    @property
    def posteriors(self) -> Mapping[str, Prior]:
        return {}

    def posterior(self, variable: str, index: int) -> Prior | None:
        return self.likelihood.marginal(variable, index)

    @property
    def log_evidence(self) -> float:
        return self.likelihood.log_evidence

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Points:
        return {}

    def component_weights(self, name: str) -> tuple[list[int], Array]:
        raise NotApplicableError(f"{name} does not have a mixture prior.")

    def peaks(self, name: str) -> Array:
        return np.empty(0)


class _WithBeliefs(NamedTuple):
    posterior: Prior
    log_mass: float
    by_rejection: bool  # whether enough draws made without the beliefs would be accepted


@dataclass(frozen=True, eq=False)
class Tilted:
    """The posterior without beliefs, multiplied by the beliefs about one derived quantity.

    That quantity's posterior and the evidence are exact. The unknowns get independent draws.
    """

    model: Model
    without: Independent

    @staticmethod
    def of(model: Model, without: Independent) -> Tilted | None:
        exact = model.derived_exactly({**model.known, **model.normalised_priors})
        mixed = any(len(prior.pieces) > 1 for prior in model.unknowns.values())
        return Tilted(model, without) if believed_quantity(model) in exact and not mixed else None

    @property
    def posteriors(self) -> Mapping[str, Prior]:
        """No unknown's marginal posterior is exact, so this is empty."""
        return MappingProxyType({})

    @cached_property
    def _without_beliefs(self) -> Prior:
        """The quantity's posterior without the beliefs."""
        known: Slots = {**self.model.known, **self.without.posteriors}
        return self.model.derived_exactly(known)[believed_quantity(self.model)]

    @cached_property
    def _with_beliefs(self) -> _WithBeliefs:
        model, quantity, exact = self.model, believed_quantity(self.model), self._without_beliefs
        before = cheaply(exact)
        after, log_mass = tilted(before, unfolded(model), model.known, model.support(quantity))
        if after and np.isfinite(log_mass) and _corrections_cover(model, after):
            if log_mass - _max_log_factor(model, before, after) >= math.log(_LEAST_ACCEPTED):
                return _WithBeliefs(after, log_mass, by_rejection=True)
            depths = before.logpdf(before.median()) - before.logpdf(
                after.quantile([1e-6, 1 - 1e-6])
            )
            is_contrast = isinstance(exact, Contrasted) and not exact.has_spike
            if is_contrast and (depths < SOUND_DEPTH - 10).all():
                return _WithBeliefs(after, log_mass, by_rejection=False)
        raise InferenceError(
            f"The {unfolded(model)[-1].title} is too narrow, or too far from the data, for the "
            'exact method. Use method="nuts".'
        )

    @property
    def derived(self) -> Mapping[str, Prior]:
        return {believed_quantity(self.model): self._with_beliefs.posterior}

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Points:
        if not self._with_beliefs.by_rejection and isinstance(self._without_beliefs, Contrasted):
            values = self._with_beliefs.posterior.sample((math.prod(shape),), rng)
            arms = zip(ARMS, self._without_beliefs.draw_arms(values, rng), strict=True)
            return {name: point.map(lambda x: x.reshape(shape)) for name, point in arms}

        def propose(count: int) -> Draws:
            return {name: point.x for name, point in self.without.draw(rng, (count,)).items()}

        draws = accepted(self.model, propose, math.prod(shape), rng, patient=True)
        return {name: PrecisePoint.at(x.reshape(shape)) for name, x in draws.items()}

    @cached_property
    def log_evidence(self) -> float:
        mass = belief_mass(self.model, np.random.default_rng(0))
        before = mass.log - self.model.folded.log_mass
        return self.without.log_evidence + self._with_beliefs.log_mass - before

    def component_weights(self, name: str) -> tuple[list[int], Array]:
        raise NotApplicableError(f"{name} does not have a mixture prior.")

    def peaks(self, name: str) -> Array:
        return self.without.peaks(name)


def _max_log_factor(model: Model, *posteriors: Prior) -> float:
    """Return the greatest log factor of the beliefs, wherever either posterior has draws."""
    ends = np.concatenate([posterior.quantile([1e-6, 1 - 1e-6]) for posterior in posteriors])
    scale = Scale.over(posteriors[0].support)
    low, high = scale.unbounded(np.sort(ends)[[0, -1]])
    places = scale.natural(np.linspace(low, high, 400))
    places = np.r_[places, posteriors[-1].median()]
    return float(np.max(sum(factor.along(model.known, places) for factor in unfolded(model))))


def _corrections_cover(model: Model, posterior: Prior) -> bool:
    """Whether the density of each replaced prior is known wherever the posterior has its mass."""
    ends = posterior.quantile([0.001, 0.999])
    for _, _, correction, axis in unfolded(model):
        if correction and axis:
            places = axis.evaluate(lambda _: ends)
            if not within((places.min(), places.max()), correction.known):
                return False
    return True
