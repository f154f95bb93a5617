"""How one model's prior differs from another's, where they share their likelihood and unknowns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.model import Factor, Model, Points, log_beliefs, log_terms
from bayeskit.numerics import Array, Interval, PrecisePoint, quietly, within
from bayeskit.priors import DiscreteUniform, JointPrior, Prior, Unnamed
from bayeskit.variable import element_labels

type Drawn = tuple[Points, Mapping[str, Array]]  # flat draws of the unknowns, and the latent ones


@dataclass(frozen=True, eq=False)
class Change:
    """The step from one model's priors to another's."""

    before: Model
    after: Model

    @cached_property
    def priors(self) -> dict[str, tuple[Prior, Prior]]:
        """The old and the new prior of each element or hyperparameter whose prior differs."""
        old, new = _by_element(self.before), _by_element(self.after)
        return {
            name: (old[name], prior)
            for name, prior in new.items()
            if _without_hyperpriors(prior) != _without_hyperpriors(old[name])
        }

    @cached_property
    def joint_priors(self) -> dict[str, tuple[Prior, Prior]]:
        """The old and the new joint prior of each array whose joint prior differs."""
        old, new = self.before.joint_priors, self.after.joint_priors
        return {
            name: (prior, new[name]) for name, prior in old.items() if new.get(name, prior) != prior
        }

    @cached_property
    def beliefs(self) -> Sequence[Factor]:
        """The beliefs that the new model adds."""
        return self.after.factors[len(self.before.beliefs) :]

    @property
    def is_covered(self) -> bool:
        """Whether the old posterior has density wherever the new one has."""
        before, after, joint = self.before, self.after, self.joint_priors
        if before.point_masses or after.point_masses:
            return False
        if any(support_key(old) != support_key(new) for old, new in joint.values()):
            return False
        # A joint prior is part of the PyMC model, so the rest is compared under the new one.
        swaps = {name: new for name, (_, new) in joint.items()}
        alike = (
            same_likelihood(before.with_priors(**swaps) if joint else before, after)
            and before.definitions == after.definitions
            and before.beliefs == after.beliefs[: len(before.beliefs)]
            and before.joint_priors.keys() == after.joint_priors.keys()
            and before.known == after.known
            and before.latent == after.latent
            and not any(map(_has_hyperprior_mixture, (before, after)))
            and _by_element(before).keys() == _by_element(after).keys()
        )
        return alike and all(self._covers(name, *pair) for name, pair in self.priors.items())

    def _covers(self, name: str, old: Prior, new: Prior) -> bool:
        if old.hyperpriors and any(map(np.ndim, old.bounds(_two_values(old)))):
            return False  # its bounds move with a hyperparameter
        reached = [_support(self.before, name, piece.prior) for piece in old.pieces]
        wanted = [_support(self.after, name, piece.prior) for piece in new.pieces]
        return all(any(within(inner, outer) for outer in reached) for inner in wanted)

    def carried(self, points: Points) -> Points:
        """Return the old model's points under the new one's names, which may split an array."""
        return _renamed(points, self.before, self.after)

    @quietly
    def log_ratio(self, drawn: Drawn) -> Array:
        """Return log(new prior / old prior) at either model's draws.

        Beliefs are not normalised in it.
        """
        before, after, (points, latent) = self.before, self.after, drawn
        old, new = (_renamed(points, self._owner(points), model) for model in (before, after))
        draws = {name: point.x for name, point in new.items()} | dict(latent)
        # Where it can, the old model evaluates them: its graph is built already.
        reader = before if old.keys() == new.keys() else after
        total = sum(
            log_beliefs(reader, self.beliefs, draws), np.zeros(len(next(iter(draws.values()))))
        )
        for name in self.joint_priors:
            [up], [down] = (
                log_terms(model, [name], draws, summed=True) for model in (after, before)
            )
            total = total + up - down
        return total + _log_prior(after, before, new) - _log_prior(before, after, old)

    def _owner(self, points: Points) -> Model:
        return self.before if points.keys() == self.before.unknowns.keys() else self.after


def _renamed(points: Points, owner: Model, model: Model) -> Points:
    if points.keys() == model.unknowns.keys():
        return points
    elements: dict[str, PrecisePoint] = {}
    for name, point in points.items():
        if axes := owner.variable(name).axes:
            columns = map(PrecisePoint, *(np.moveaxis(part, -1, 0) for part in point))
            elements |= zip(element_labels(name, axes), columns, strict=True)
    found = elements | dict(points)
    for name in model.unknowns.keys() - found.keys():
        each = [found[label] for label in element_labels(name, model.variable(name).axes)]
        found[name] = PrecisePoint(*(np.stack(parts, -1) for parts in zip(*each, strict=True)))
    return {name: found[name] for name in model.unknowns}


def same_likelihood(first: Model, second: Model) -> bool:
    ours, theirs = first.likelihood.data, second.likelihood.data
    return (
        first.likelihood.build == second.likelihood.build
        and first.has_data_of(second)
        and ours.keys() == theirs.keys()
        and all(np.array_equal(ours[name], theirs[name]) for name in ours)
    )


def log_joint(name: str, prior: Prior, points: Points) -> Array:
    """Return the joint log prior of a parameter and its hyperparameters, at flat points."""
    total = np.zeros(len(points[name].x))
    for variable, part in prior.nested(name):
        at = points[variable]
        column = (-1, *[1] * (at.x.ndim - 1))
        given = {key: points[f"{variable}_{key}"].x.reshape(column) for key in part.hyperpriors}
        lower, upper = part.bounds(given) if given else part.support
        term = np.where((lower <= at.x) & (at.x <= upper), part.log_density(at, given), -np.inf)
        total += np.einsum("ij->i", term) if term.ndim > 1 else term  # sum is slow on short rows
    return np.fmax(total, -np.inf)


def support_key(prior: Prior) -> Hashable:
    """Return a key that is equal for priors with the same support. A mixture equals only itself."""
    if isinstance(prior, Unnamed | DiscreteUniform):
        return prior
    if isinstance(prior, JointPrior):
        return type(prior), *map(support_key, prior.children)
    return prior.support if len(prior.pieces) == 1 else prior


def _log_prior(model: Model, other: Model, points: Points) -> Array | float:
    """Return the log prior, without the factors that it shares with the other model."""
    differing = (
        item for item in model.scalar_priors.items() if item[1] != other.slots.get(item[0])
    )
    return sum((log_joint(name, prior, points) for name, prior in differing), 0.0)


def _by_element(model: Model) -> dict[str, Prior]:
    return {
        label: prior
        for name, prior in model.unknowns.items()
        for label in element_labels(name, model.variable(name).axes)
    }


def _without_hyperpriors(prior: Prior) -> object:
    """Return a key for a prior that ignores the priors of its hyperparameters."""
    text = str(prior)
    for hyperprior in prior.hyperpriors.values():
        text = text.replace(str(hyperprior), "?")
    return text if prior.hyperpriors else prior


def _has_hyperprior_mixture(model: Model) -> bool:
    """Return whether a mixture has hyperpriors, so that each component needs a separate run."""
    return any(prior.hyperpriors and len(prior.pieces) > 1 for prior in model.unknowns.values())


def _two_values(prior: Prior) -> dict[str, Array]:
    return {key: np.ones(2) for key in prior.hyperpriors}


def _support(model: Model, element: str, prior: Prior) -> Interval:
    name = element if element in model.unknowns else element.partition("[")[0]
    (lower, upper), (least, most) = prior.support, model.variable(name).range
    return max(lower, least), min(upper, most)
