"""Choose the coordinates in which a posterior is searched and sampled.

`graph.coordinates` offers two sets: PyMC's unconstrained values, which are "centred", and those
values standardised given their parents, which are "non-centred". Every choice among them is here.

==================================  ==========================================================
Occasion                            Choice
==================================  ==========================================================
The search for modes                `for_search`: non-centred, unless the model gives hints
The first run of NUTS               `Parameterisation()`: non-centred, unless `prefers_centred`
Within each run                     `partial_centring`, where the hierarchy allows it
After a run that failed its checks  `alternatives`, from that run's draws
A run under another prior           `favoured`, from the draws under the first
Draws that exist already            `whole_target`: centred, unless the model is hierarchical
==================================  ==========================================================
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayeskit.model import Model, has_hints
from bayeskit.numerics import MOST_DENSE, Array, quietly
from bayeskit.sampling.centring import PartialCentring
from bayeskit.sampling.modes.boxes import Part
from bayeskit.sampling.target import Target

_DRAWS, _STEP = 400, 1e-3  # at which the groups' precisions are measured, and by what step
_DOMINANT = 3.0  # a typical group's precision, given all else, over that of its prior alone
_FUNNEL_RATIO = 5.0  # a level's median scale over its least, past which it has a funnel


class Parameterisation(NamedTuple):
    """A departure from the coordinates that a model prefers.

    Being relative, one value serves every component of a mixture prior, and other priors too.
    """

    switched: bool = False  # from non-centred to centred, or the reverse
    kept_centred: frozenset[str] = frozenset()  # levels of a hierarchy that is not switched

    @staticmethod
    def of(target: Target) -> Parameterisation:
        return Parameterisation(target.centred != prefers_centred(target), target.kept_centred)

    def applied_to(self, target: Target) -> Target:
        return target.parameterised(self.switched != prefers_centred(target), self.kept_centred)

    def flipped(self) -> Parameterisation:
        """Return the other parameterisation, which is non-centred if levels were kept centred."""
        return Parameterisation(switched=not (self.switched or self.kept_centred))


def prefers_centred(target: Target) -> bool:
    """Return whether to sample in the centred coordinates first.

    No one normal approximation suits both a heavy-tailed prior's peak and data that conflict with
    it, so standardising such a variable may do harm.
    """
    coordinates = target.graph.coordinates
    return any(
        coordinates.has_heavy_tailed_prior(name) and coordinates.depends_on_unknowns(name)
        for name in coordinates.likelihoods
    )


def for_search(target: Target) -> Target:
    """Return the target in the coordinates in which its modes are sought."""
    # A centred hierarchy has no mode: its density grows without bound down the funnel.
    return target.parameterised(centred=has_hints(target.model) and prefers_centred(target))


def whole_target(model: Model, interpreted: bool = False) -> Target:
    """Return one target for the whole model, with its mixture priors not split into components.

    It is centred, so that each unknown has a coordinate to itself, unless it is a hierarchy, which
    would then have no mode.
    """
    target = Target(model, model.scalar_priors, interpreted=interpreted)
    return target.parameterised(centred=not target.group_level)


def partial_centring(target: Target, part: Part) -> PartialCentring | None:
    """Return the partial centring that suits a run in this part of the posterior, if any does."""
    groups_are_free = all(np.isinf(part.box[:, level]).all() for level in target.levels)
    if not (target.group_level and target.size <= MOST_DENSE and groups_are_free):
        return None
    centring = PartialCentring.of(target, part.mode.z)
    # Confounded groups would be left with a funnel, which NUTS can pass over unnoticed.
    return centring if len(centring.groups) and not centring.confounded else None


def may_funnel(target: Target) -> bool:
    """Return whether some latent variable is sampled centred on the unknowns above it."""
    graph = target.graph
    return any(
        target.centred or not graph.coordinates.is_standardised(name)
        for name in target.model.latent
        if not graph.is_top_level(name)
    )


def can_switch(target: Target) -> bool:
    """Return whether the other parameterisation could sample any differently."""
    coordinates = target.graph.coordinates
    return coordinates.differ and (
        not target.group_level or any(map(coordinates.depends_on_unknowns, target.slices))
    )


class Alternatives(NamedTuple):
    """The coordinates that may be tried after a run has failed its checks."""

    may_flip: bool = False  # whether the other parameterisation is safe to retry with
    faster: Parameterisation | None = None  # one that may mix faster than the run did


def alternatives(asked: Parameterisation, target: Target, draws: Array) -> Alternatives:
    """Return what else to try, given the ``draws`` of a run in the target's coordinates.

    Those are the coordinates ``asked`` for, unless a shelf or a symmetry ruled them out.

    Groups with plenty of data each mix far better centred. A variable whose heavy-tailed prior the
    data overrule mixes better non-centred.
    """
    if asked.kept_centred:
        return Alternatives(may_flip=True)
    levels = assess_levels(target, draws)
    may_flip = target.centred or not levels.has_funnel
    overruled = prefers_centred(target) and target.graph.coordinates.heavy_tailed_priors
    if levels.well_informed and not asked.switched:
        return Alternatives(may_flip, Parameterisation(kept_centred=levels.well_informed))
    if may_flip and (target.group_level or overruled):
        return Alternatives(may_flip, asked.flipped())
    return Alternatives(may_flip)


def favoured(target: Target, draws: Array, switched: bool) -> Parameterisation:
    """Return the coordinates in which to start under another prior, given ``draws`` under this one.

    Levels that the data pin down are centred. If there are none, ``switched`` is followed.
    """
    informed = assess_levels(target, draws).well_informed
    return Parameterisation(switched and not informed, informed)


class LevelAssessment(NamedTuple):
    """The names of a hierarchy's levels that are better centred, and that must not be."""

    well_informed: frozenset[str] = frozenset()  # the data outweigh the prior at every draw
    has_funnel: frozenset[str] = frozenset()  # if centred, NUTS may miss their small scales


@quietly
def assess_levels(target: Target, draws: Array) -> LevelAssessment:
    """Judge each level of a hierarchy from ``draws`` in the target's coordinates."""
    sampled, target = target, target.parameterised(target.centred)
    coordinates = target.graph.coordinates
    levels = [name for name in target.group_level if coordinates.depends_on_unknowns(name)]
    if not (levels and target.model.latent):
        return LevelAssessment()
    values = sampled.to_centred(draws.reshape(-1, target.size))
    centred, noncentred = target.parameterised(centred=True), target.parameterised(centred=False)
    density, z, rng = centred.density(), noncentred.from_centred(values), np.random.default_rng(0)
    thinned = slice(None, None, max(len(z) // _DRAWS, 1))
    slopes, informed, has_funnel = density(values[thinned])[1], set(), set()
    for name in levels:
        place, nudged, moved = target.slices[name], z.copy(), values.copy()
        nudged[:, place] += _STEP * rng.choice([-1, 1], z[:, place].shape)
        moved[:, place] = noncentred.to_centred(nudged)[:, place]
        steps = (moved - values)[:, place]
        scales = np.median(np.abs(steps), axis=1)
        precisions = (slopes - density(moved[thinned])[1])[:, place] * steps[thinned] / _STEP**2
        if np.median(scales) > _FUNNEL_RATIO * scales.min():
            has_funnel.add(name)
        elif np.median(precisions, axis=1).min() > _DOMINANT:
            informed.add(name)
    return LevelAssessment(frozenset(informed), frozenset(has_funnel))
