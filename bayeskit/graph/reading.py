"""What a PyMC model's graph says of its variables: their ranges, tails, moments and formulas."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from pytensor.graph.traversal import ancestors

from bayeskit.description import LIKELIHOOD, Blueprint, Structure, Written
from bayeskit.expressions import Span
from bayeskit.graph import dependencies, moments, tails
from bayeskit.graph.copying import frozen
from bayeskit.graph.distributions import kind
from bayeskit.graph.equations import written_out
from bayeskit.graph.model_graph import new_pymc_model
from bayeskit.graph.snapshot import Snapshot
from bayeskit.graph.tensors import graph_work
from bayeskit.numerics import Interval
from bayeskit.priors import Normal, Prior, Uniform
from bayeskit.variable import Slots, Variable


@dataclass(frozen=True, eq=False)
class Reading:
    """A snapshot, read with these variables as its parameters. The other unknowns are latent."""

    snapshot: Snapshot
    limits: Mapping[str, Interval]  # each parameter's range

    @staticmethod
    def of_likelihood(blueprint: Blueprint, parameters: Mapping[str, Variable]) -> Reading:
        """Read a likelihood from a blueprint that has no priors yet."""
        for name, variable in parameters.items():
            blueprint.add(name, _any_prior_on(variable.range), variable)
        with graph_work():
            model = frozen(new_pymc_model(blueprint))
            snapshot = Snapshot(model, {}, {term.name: LIKELIHOOD for term in model.potentials})
        return Reading(snapshot, {name: variable.range for name, variable in parameters.items()})

    def _cached[T](self, topic: str, make: Callable[[], T]) -> T:
        """Compute once something that is the same under any priors on these parameters."""
        return self.snapshot.cached((topic, *self.limits), make)

    @property
    def probe(self) -> tails.Probe:
        return self._cached("probe", lambda: tails.Probe(self.snapshot, list(self.limits)))

    @property
    def structure(self) -> Structure:
        return self._cached("structure", lambda: dependencies.structure(self.snapshot, self.limits))

    @property
    def written(self) -> Written:
        return self.snapshot.cached("written", lambda: written_out(self.snapshot.model))

    @cached_property
    def derived(self) -> Mapping[str, Variable]:
        """The arrays whose elements are parameters, the latent variables and the Deterministics."""
        snapshot, arrays = self.snapshot, {}
        for array in dict.fromkeys(filter(None, map(snapshot.array_of.get, self.limits))):
            lowers, uppers = zip(*map(self.limits.get, snapshot.elements(array)), strict=True)
            arrays[array] = Variable((min(lowers), max(uppers)), snapshot.axes[array])
        return arrays | self._cached("derived", self._latent_and_deterministic)

    def _latent_and_deterministic(self) -> dict[str, Variable]:
        snapshot, found = self.snapshot, {}
        layers = snapshot.layers
        for name in self.probe.latent:
            axes = snapshot.axes.get(name, {})
            found[name] = Variable(
                snapshot.unknowns[name].range,
                axes,
                group_level=name in layers.groups and bool(axes or not layers.parents[name]),
                latent=True,
                improper="Flat" in kind(snapshot.model[name]),
            )
        lengths = {len(values) for values in snapshot.data.values() if values.ndim}
        for name in snapshot.deterministics:
            deterministic = Variable(axes=snapshot.axes.get(name, {}))
            ancestor_names = {variable.name for variable in ancestors([snapshot.model[name]])}
            per_group_or_row = bool(
                ancestor_names & layers.groups or lengths.intersection(deterministic.shape)
            )
            found[name] = replace(
                deterministic, group_level=per_group_or_row and bool(deterministic.axes)
            )
        return found

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        return tails.cautious_tail_indices(self.probe, self.limits, slots, name)

    def moment_bounds(self, name: str, slots: Slots) -> Interval:
        tail_index = partial(tails.likelihood_tail_index, self.probe, self.limits, slots)
        return moments.bounds(self.snapshot, slots, self.limits, name, tail_index)

    def span(self, name: str, slots: Slots) -> Span:
        return moments.prior_span(self.snapshot, slots, self.limits, name)

    def may_have_atoms(self, name: str) -> bool:
        return self.snapshot.cached(
            ("atoms", name), partial(dependencies.may_have_atoms, self.snapshot, name)
        )


def _any_prior_on(limits: Interval) -> Prior:
    """Return a proper prior that covers a range. A reading uses it only for a starting point."""
    finite = [end for end in limits if np.isfinite(end)]
    return Uniform(*limits) if len(finite) == 2 else Normal(sum(finite), 1)
