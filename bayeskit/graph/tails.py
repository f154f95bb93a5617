"""Measures how far the data thin a parameter's tails, by evaluating the density far out.

That decides whether a user's posterior is proper, and which moments it has. The probe moves one
parameter alone. The other unknowns can follow it and soften the fall, so the probe's answer is
capped by what location and scale models allow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayeskit.description import Blueprint
from bayeskit.graph.copying import with_flat_priors
from bayeskit.graph.model_graph import ModelGraph
from bayeskit.graph.snapshot import Snapshot
from bayeskit.graph.tensors import graph_work
from bayeskit.numerics import (
    POSITIVE,
    REAL,
    Array,
    Indices,
    Interval,
    Mask,
    constrain,
    quietly,
    tail_power,
    unconstrain,
)
from bayeskit.priors import Prior
from bayeskit.variable import Slots

_INDEX_WITH_SD = 2.0  # above this tail index, a prior gives a mean and an sd whatever the data
_PROBED, _PROBED_IF_IMPROPER = 32, 2000  # elements of an array
_OUTWARDS, _INWARDS = range(41), range(0, -41, -1)  # decades
_SHARES = np.array([1e-6, 0.01, 0.3, 0.7, 0.99])
_STEPS = np.r_[4, 8, 16, 32, np.logspace(2, 12, 6)]  # on a group's unconstrained scale
_ENOUGH_GROUPS, _MOST_GROUPS = 8, 400


class InformativeGroups(NamedTuple):
    """How far the likelihood constrains an array of group effects.

    A group with no events, or with only events, loses no likelihood as its effect goes to infinity
    in one direction.
    """

    on_both_sides: int  # how many groups have a likelihood that falls whichever way they go
    together: bool  # whether it falls when all the groups go down, and when they all go up


class Probe:
    """Evaluates a model's log density far from its initial point, to measure its tails.

    The priors of ``parameters`` are left out, so one probe serves any choice of them.
    """

    def __init__(self, snapshot: Snapshot, parameters: Sequence[str]) -> None:
        self.snapshot, self.parameters = snapshot, parameters
        self._variables = list(dict.fromkeys(map(snapshot.variable_of, parameters)))
        self.latent = [name for name in snapshot.unknowns if name not in self._variables]
        self._powers: dict[object, float] = {}
        self._informative: dict[str, InformativeGroups] = {}

    @cached_property
    def _graph(self) -> ModelGraph:
        starts = {name: self.snapshot.unknowns[name].start for name in self._variables}
        with graph_work():
            flat = with_flat_priors(self.snapshot.model, starts)
            return ModelGraph(Blueprint(lambda _: flat, {}, {}))

    def is_standardised(self, name: str) -> bool:
        return self._graph.coordinates.is_standardised(name)

    def _columns(self, name: str) -> Indices:
        variable = self.snapshot.variable_of(name)
        place = self._graph.coordinates.slices[variable]
        columns = np.arange(place.start, place.stop)
        return (
            columns if name == variable else columns[[self.snapshot.elements(variable).index(name)]]
        )

    @cached_property
    @quietly
    def _near_start(self) -> Array:
        """Return a point just off the initial point, since a 0 there hides what it multiplies."""
        graph, rng = self._graph, np.random.default_rng(0)
        start = graph.from_centred(graph.initial_point({})[None], {})[0]
        nudged = start + 0.1 * rng.uniform(-1, 1, len(start))
        for name in self.parameters:
            limits, columns = self.snapshot.range(name), self._columns(name)
            free = unconstrain(start[columns], *limits) + 0.1 * rng.uniform(0.5, 1, len(columns))
            nudged[columns] = constrain(free, *limits)[0].x
        return nudged if np.isfinite(graph.log_density(nudged[None], {})).all() else start

    def _log_densities(self, known: Mapping[str, float], columns: Indices, values: Array) -> Array:
        rows = np.tile(self._near_start, (len(values), 1))
        for name, value in known.items():
            rows[:, self._columns(name)] = value
        rows[:, columns] = values[:, None]
        log_densities = self._graph.log_density(rows, {})
        return np.where(np.isnan(log_densities), -np.inf, log_densities)

    def defined_over(self, name: str, support: Interval) -> bool:
        """Whether the density is positive where ``support`` extends past the parameter's range."""
        beyond = []
        for side, bound, end in zip((-1, 1), self.snapshot.range(name), support, strict=True):
            if side * end > side * bound:
                unit = max(abs(bound), np.abs(self.snapshot.start(name) - bound).max())
                beyond += list(bound + side * min(abs(end - bound), 3 * unit) * _SHARES)
        if not beyond:
            return True
        return bool(
            np.isfinite(self._log_densities({}, self._columns(name), np.array(beyond))).all()
        )

    def power_towards(self, known: Mapping[str, float], name: str, end: float, most: int) -> float:
        """Return the power with which the density falls towards an end, other unknowns fixed.

        For an array, it is the least over up to ``most`` of its elements, each moved alone.
        """
        key = tuple(known.items()), name, end, most
        if key not in self._powers:
            start, columns, powers = self.snapshot.start(name).ravel(), self._columns(name), []
            for element in np.unique(np.linspace(0, len(start) - 1, most).astype(int)):
                along = partial(self._log_densities, known, columns[[element]])
                value = float(start[element])
                if np.isinf(end):
                    path = value, float(np.sign(end)) * (abs(value) or 1), _OUTWARDS
                else:
                    path = end, value - end, _INWARDS
                powers.append(round(tail_power(along, *path), 1))
            self._powers[key] = min(powers)
        return self._powers[key]

    def informative_groups(self, name: str) -> InformativeGroups:
        """Return how far the rest of the model constrains the elements of a group-level array."""
        if name not in self._informative:
            columns = np.random.default_rng(0).permutation(self._columns(name))
            order = columns[:_MOST_GROUPS]
            falls = np.empty((0, 2), bool)
            for batch in np.array_split(order, -(-len(order) // _ENOUGH_GROUPS)):
                falls = np.vstack([falls, self._falls_on_each_side(name, batch)])
                if (both := int(falls.all(1).sum())) >= _ENOUGH_GROUPS:
                    both += len(columns) - len(falls)  # with so many, the rest need no test
                    break
            self._informative[name] = InformativeGroups(both, bool(falls.any(0).all()))
        return self._informative[name]

    @quietly
    def _falls_on_each_side(self, name: str, columns: Indices) -> Mask:
        """Return for each element whether the other terms keep falling, downwards and upwards."""
        graph, path = self._graph, np.r_[-_STEPS, _STEPS]
        rows = np.tile(graph.to_centred(self._near_start[None], {}), (len(columns) * len(path), 1))
        rows[np.arange(len(rows)), np.repeat(columns, len(path))] += np.tile(path, len(columns))
        values = dict(
            zip(graph.free_names, graph.constrained(graph.free_names, rows, {}), strict=True)
        )
        terms = (term.name for term in (*graph.model.basic_RVs, *graph.model.potentials))
        others = [term for term in terms if term not in (name, *self._variables)]
        total = sum(graph.log_terms(others, values, {}, summed=True), np.zeros(len(rows)))
        log_densities = total.reshape(-1, len(_STEPS))
        finite = (row[np.isfinite(row)] for row in log_densities)
        return np.reshape([len(row) < 2 or row[-1] < row[-2] - 0.5 for row in finite], (-1, 2))


def cautious_tail_indices(
    probe: Probe, limits: Mapping[str, Interval], slots: Slots, name: str
) -> Interval:
    """Return `likelihood_tail_index` at both ends, or 0 where the prior is light enough."""
    prior = slots[name]
    assert isinstance(prior, Prior)

    def towards(end: float) -> float:
        if prior.order(end) > _INDEX_WITH_SD or (prior.proper and np.isfinite(end)):
            return 0.0
        return likelihood_tail_index(probe, limits, slots, name, end)

    return towards(limits[name][0]), towards(limits[name][1])


def _capped(
    probe: Probe,
    limits: Mapping[str, Interval],
    priors: Mapping[str, Prior],
    name: str,
    end: float,
    probed: float,
) -> float:
    """Limit a probed power to what remains once the other unknowns are integrated out."""
    snapshot = probe.snapshot
    layers, variable = snapshot.layers, snapshot.variable_of(name)
    # Each flat location can match one observation, which then no longer counts.
    locations = (n for n, prior in priors.items() if limits[n] == REAL and not prior.proper)
    flat = sum(snapshot.start(n).size for n in locations)
    observations = sum(values.size for values in snapshot.data.values())

    def groups(scale: str) -> float | None:
        """Count the groups that inform a scale, less one if a location has a flat prior."""
        if (below := layers.scales.get(snapshot.variable_of(scale), "")) not in probe.latent:
            return None
        count = probe.informative_groups(below).on_both_sides
        return count / snapshot.unknowns[snapshot.variable_of(scale)].start.size - min(flat, 1)

    if limits[name] == REAL:  # a large scale can explain a location that is far from the data
        centres = (child for child in probe.latent if variable in layers.parents[child])
        if any(_only_moves_groups(probe, variable, child) for child in centres):
            return 0.0
        is_flat = not priors[name].proper
        for scale, prior in priors.items():
            count = groups(scale)
            if count is None and observations and limits[scale] == POSITIVE:
                count = observations - flat
            if count is not None:
                probed = min(probed, max(count + is_flat + prior.order(np.inf), 0))
        return probed
    if (count := groups(name)) is not None:
        return min(probed, max(count, 0)) if np.isinf(end) else min(probed, 0)
    centred = [child for child in probe.latent if not probe.is_standardised(child)]
    if np.isinf(probed) and any(variable in layers.parents[child] for child in centred):
        return 0.0  # as a concentration grows, its groups draw together and lose nothing
    return max(probed - flat, 0) if np.isinf(end) and probed > 0 else probed


def _only_moves_groups(probe: Probe, location: str, groups: str) -> bool:
    """Whether a location can take these groups to infinity at no cost to the likelihood."""
    snapshot = probe.snapshot
    readers = [name for name, parents in snapshot.layers.parents.items() if location in parents]
    readers = [name for name in readers if snapshot.unknowns[name].start.size > 1]
    terms = [*snapshot.model.observed_RVs, *snapshot.model.potentials]
    inputs = [argument for term in terms if term.owner for argument in term.owner.inputs]
    if readers != [groups] or location in snapshot.layers.sources(*inputs):
        return False
    return not probe.informative_groups(groups).together


def likelihood_tail_index(
    probe: Probe, limits: Mapping[str, Interval], slots: Slots, name: str, end: float
) -> float:
    """Return what the data add to the tail index of a parameter's prior at one end."""
    priors = {n: slot for n, slot in slots.items() if isinstance(slot, Prior)}
    known = {n: slot for n, slot in slots.items() if isinstance(slot, float)}
    if end not in limits[name]:
        return 0.0
    most = _PROBED if priors[name].proper else _PROBED_IF_IMPROPER
    return _capped(probe, limits, priors, name, end, probe.power_towards(known, name, end, most))
