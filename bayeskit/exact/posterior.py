"""A model's exact posterior, for the unknowns and for whatever follows from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from bayeskit.errors import InferenceError
from bayeskit.exact import hyperposterior
from bayeskit.exact.effects import Effects
from bayeskit.exact.independent import Elements, Independent, JointlyConjugate, Tilted
from bayeskit.exact.joint import Joint
from bayeskit.expressions import Expression
from bayeskit.model import (
    Conjugate,
    Draws,
    Grouped,
    Model,
    Points,
    Rng,
    Separable,
    Tractable,
    derive,
    gathered_points,
    posterior_shares,
    with_beliefs_folded,
)
from bayeskit.numerics import Array, log_sum_exp
from bayeskit.posterior import Pushforward
from bayeskit.priors import Point, Prior, Transformed, mix

_TEST_DRAWS = 256  # draws that must all be equal, for a derived quantity to count as fixed
_MOST_CHECKED = 5  # elements of an array
_AFFORDABLE = 3e7  # terms of the likelihood, which take about as long as a NUTS fit


@dataclass(frozen=True, eq=False)
class Exact:
    """A model's exact posterior. Nothing is computed until it is asked for."""

    model: Model
    unknowns: Independent | Joint | Tilted | Elements | JointlyConjugate | Branches
    _effects: dict[int | None, Prior | None] = field(default_factory=dict)  # by group
    # The posteriors of expressions, which `expression_posterior` caches here.
    pushforwards: dict[Expression, Pushforward | None] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, object]:
        """Leave out the expressions' posteriors, whose closures cannot be pickled."""
        return vars(self) | {"pushforwards": {}}

    @staticmethod
    def of(model: Model) -> Exact | None:
        """Return None unless the unknowns are at most two numbers, or independent of each other."""
        if model.branches:
            parts = [exact for branch in model.branches if (exact := Exact.of(branch.model))]
            complete = len(parts) == len(model.branches)
            return Exact(model, Branches(model, parts)) if complete else None
        likelihood, count = model.likelihood, len(model.unknowns)
        if isinstance(likelihood, Conjugate):
            return None if model.beliefs else Exact(model, JointlyConjugate(likelihood))
        if elements := Elements.of(model):
            return Exact(model, elements)
        unknown = map(model.variable, model.unknowns)
        if not model.tractable or any(variable.axes or variable.element_of for variable in unknown):
            return None
        if model.beliefs:
            return Exact._with_beliefs(model)
        if count <= 1 or (count == len(model.priors) and isinstance(likelihood, Separable)):
            return Exact(model, Independent.of(model))
        return Exact(model, Joint(model)) if count == model.size == 2 else None

    @staticmethod
    def _with_beliefs(model: Model) -> Exact | None:
        """Fold beliefs about single unknowns into their priors, and leave the rest to `Tilted`."""
        exact = Exact.of(with_beliefs_folded(model))
        if not exact or not model.folded.rest:
            return exact
        tilted = (
            Tilted.of(model, exact.unknowns) if isinstance(exact.unknowns, Independent) else None
        )
        return Exact(model, tilted) if tilted else None

    @property
    def affordable(self) -> bool:
        if isinstance(self.unknowns, Branches):
            return all(part.affordable for part in self.unknowns.parts)
        return not isinstance(self.unknowns, Joint) or self.unknowns.cost <= _AFFORDABLE

    def computed(self) -> Exact:
        """Compute every integral that could fail, and return this posterior."""
        if isinstance(self.unknowns, Joint):
            for component in self.unknowns.components:
                for marginal in component.marginals.values():
                    marginal.table()
        if isinstance(self.unknowns, Tilted):
            _ = self.unknowns.derived
        if isinstance(self.unknowns, Branches):
            for part in self.unknowns.parts:
                part.computed()
        return self

    @property
    def log_evidence(self) -> float:
        return self.unknowns.log_evidence

    @property
    def marginals(self) -> Mapping[str, Prior]:
        """Each unknown's posterior."""
        return self.unknowns.posteriors

    def draw_latent(self, rng: Rng, shape: tuple[int, ...]) -> Draws:
        likelihood = self.model.likelihood
        return likelihood.draw(rng, shape) if isinstance(likelihood, Conjugate) else {}

    def beside(self, draws: Points) -> list[tuple[Array, Prior]]:
        """Pair the draws of each unknown number with the posterior that they should follow."""
        if isinstance(self.unknowns, Elements):  # only a few: of many, one would fail by chance
            is_split, labels = self.unknowns.is_split, self.unknowns.labels
            return [
                (draws[labels[index]].x if is_split else draws["theta"].x[..., index], marginal)
                for index, marginal in enumerate(self.unknowns.theta[:_MOST_CHECKED])
            ]
        return [(draws[name].x, marginal) for name, marginal in self.marginals.items()]

    def peaks(self, name: str) -> Array:
        """Return an unknown's value at every mode."""
        return self.unknowns.peaks(name)

    def posterior(self, variable: str, index: int = 0) -> Prior | None:
        """Return the posterior of an unknown, a derived quantity or an element; None if inexact."""
        model, likelihood = self.model, self.model.likelihood
        if isinstance(self.unknowns, Elements | JointlyConjugate | Branches):
            return self.unknowns.posterior(variable, index)
        if variable in model.slots or variable in model.unknowns:
            return self.marginals.get(variable)
        if isinstance(likelihood, Tractable) and variable in likelihood.transforms:
            source, function = likelihood.transforms[variable]
            base = self.posterior(source)
            return Transformed(base, function, model.moments(variable)) if base else None
        if not self._hierarchy:
            return self._derived.get(variable)
        group = index if self.model.variable(variable).group_level else None
        if group not in self._effects:
            effects, moments = self._hierarchy, self.model.moments(variable)
            self._effects[group] = None
            with suppress(InferenceError):  # the caller then uses the effect's draws
                found = effects.new(moments) if group is None else effects.group(group)
                found.table()
                self._effects[group] = found
        return self._effects[group]

    def groups(self, levels: Array) -> Array | None:
        """Return each group's mean, sd and quantiles at these levels, if they are exact."""
        with suppress(InferenceError):
            return self._hierarchy.summary(levels) if self._hierarchy else None
        return None

    @cached_property
    def _derived(self) -> Mapping[str, Prior]:
        if isinstance(self.unknowns, Joint):
            return {}
        if isinstance(self.unknowns, Tilted):
            return self.unknowns.derived
        return self.model.derived_exactly(self.model.known | dict(self.marginals))

    @cached_property
    def _hierarchy(self) -> Effects | None:
        model, unknowns = self.model, self.unknowns
        if not isinstance(model.likelihood, Grouped) or isinstance(unknowns, Branches):
            return None
        population = model.likelihood.population
        if model.likelihood.parameters.keys() != {population.centre, population.spread}:
            return None  # other parameters move the groups too
        if model.known.get(population.spread) == 0 and population.centre in model.known:
            return None  # every effect is the centre itself
        if isinstance(unknowns, Joint) and len(model.priors) == 2:
            return Effects(model, population, partial(hyperposterior.of_both, population, unknowns))
        posterior = next((self.marginals[name] for name in model.priors), None)
        return Effects(
            model, population, partial(hyperposterior.of_one, population, model, posterior)
        )


@dataclass(frozen=True, eq=False)
class Branches:
    """The posterior under priors with point masses, as a mixture of the branches' posteriors.

    In a branch, each such parameter is either fixed at one point mass or has the continuous part.
    """

    model: Model
    parts: Sequence[Exact]  # one for each of the model's branches

    @cached_property
    def shares(self) -> Array:
        """The posterior probability of each branch."""
        return posterior_shares(self.model.branches, [part.log_evidence for part in self.parts])

    @property
    def log_evidence(self) -> float:
        log_weights = np.log([branch.weight for branch in self.model.branches])
        return float(log_sum_exp(log_weights + [part.log_evidence for part in self.parts]))

    @cached_property
    def posteriors(self) -> Mapping[str, Prior]:
        found = {name: self.posterior(name, 0) for name in self.model.unknowns}
        return {name: posterior for name, posterior in found.items() if posterior}

    def posterior(self, variable: str, index: int) -> Prior | None:
        """Return None unless the quantity has an exact posterior in every branch."""
        found = [
            part.posterior(variable, index) or _fixed_value(part, variable) for part in self.parts
        ]
        exact = [posterior for posterior in found if posterior]
        return mix(self.shares, exact) if len(exact) == len(found) else None

    def component_weights(self, name: str) -> tuple[list[int], Array]:
        """Return each part's index in the mixture prior on ``name``, and its posterior weight."""
        if name in self.model.point_masses:
            return [branch.components[name] for branch in self.model.branches], self.shares
        found = [part.unknowns.component_weights(name) for part in self.parts]
        weights = [share * within for share, (_, within) in zip(self.shares, found, strict=True)]
        return [pick for picks, _ in found for pick in picks], np.concatenate(weights)

    def peaks(self, name: str) -> Array:
        """Return this unknown's value at every mode of the branches that do not fix it."""
        return np.concatenate([part.peaks(name) for part in self.parts if name in part.marginals])

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Points:
        picks = rng.choice(len(self.parts), shape, p=self.shares)
        draws = [part.unknowns.draw(rng, shape) for part in self.parts]
        return gathered_points(self.model, picks, draws)


def _fixed_value(part: Exact, variable: str) -> Point | None:
    """Return the value of a quantity that the branch's known values fix, as 0 fixes exp(theta)."""
    model, rng = part.model, np.random.default_rng(0)
    if variable in model.known:
        return Point(model.known[variable])
    if not model.tractable or model.shape(variable):
        return None
    points = model.complete(part.unknowns.draw(rng, (_TEST_DRAWS,)))
    every = {name: at.map(lambda x: x + np.zeros(_TEST_DRAWS)) for name, at in points.items()}
    values = derive(model, rng, every, {}).get(variable)
    return Point(values[0]) if values is not None and np.ptp(values) == 0 else None
