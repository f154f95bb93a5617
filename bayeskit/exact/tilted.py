"""The posterior under beliefs about one derived quantity, from the posterior without them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from bayeskit.errors import InferenceError, NotApplicableError
from bayeskit.exact.independent import Independent
from bayeskit.factories.parts.contrasts import Contrasted
from bayeskit.factories.parts.two_arms import ARMS
from bayeskit.model import Model
from bayeskit.model.beliefs import tilted
from bayeskit.model.draws import Draws
from bayeskit.model.joint_prior import accepted, belief_mass, believed_quantity, unfolded
from bayeskit.model.likelihood import Points, Rng, Slots
from bayeskit.model.scales import Scale
from bayeskit.numerics import Array, within
from bayeskit.priors import Point, Prior
from bayeskit.priors.numerical import SOUND_DEPTH, cheaply

_LEAST_ACCEPTED = 0.01  # of the draws made without the beliefs


class _Product(NamedTuple):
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
    def _before(self) -> Prior:
        """The quantity's posterior without the beliefs."""
        known: Slots = {**self.model.known, **self.without.posteriors}
        return self.model.derived_exactly(known)[believed_quantity(self.model)]

    @cached_property
    def _product(self) -> _Product:
        model, quantity, before = self.model, believed_quantity(self.model), cheaply(self._before)
        after, log_mass = tilted(before, unfolded(model), model.known, model.support(quantity))
        if after and np.isfinite(log_mass) and _corrections_cover(model, after):
            if log_mass - _max_log_factor(model, before, after) >= math.log(_LEAST_ACCEPTED):
                return _Product(after, log_mass, by_rejection=True)
            depths = before.logpdf(before.median()) - before.logpdf(
                after.quantile([1e-6, 1 - 1e-6])
            )
            is_contrast = isinstance(self._before, Contrasted) and not self._before.has_spike
            if is_contrast and (depths < SOUND_DEPTH - 10).all():
                return _Product(after, log_mass, by_rejection=False)
        raise InferenceError(
            f"The {unfolded(model)[-1].title} is too narrow, or too far from the data, for the "
            'exact method. Use method="nuts".'
        )

    @property
    def derived(self) -> Mapping[str, Prior]:
        return {believed_quantity(self.model): self._product.posterior}

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Points:
        if not self._product.by_rejection and isinstance(self._before, Contrasted):
            values = self._product.posterior.sample((math.prod(shape),), rng)
            arms = zip(ARMS, self._before.draw_arms(values, rng), strict=True)
            return {name: point.map(lambda x: x.reshape(shape)) for name, point in arms}

        def propose(count: int) -> Draws:
            return {name: point.x for name, point in self.without.draw(rng, (count,)).items()}

        draws = accepted(self.model, propose, math.prod(shape), rng, patient=True)
        return {name: Point.at(x.reshape(shape)) for name, x in draws.items()}

    @cached_property
    def log_evidence(self) -> float:
        mass = belief_mass(self.model, np.random.default_rng(0))
        before = mass.log - self.model.folded.log_mass
        return self.without.log_evidence + self._product.log_mass - before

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
