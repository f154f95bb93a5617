"""A user's PyMC model as a likelihood."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from bayeskit.errors import InputError, NotApplicableError, located
from bayeskit.factories.from_pymc import moments, potentials, probing, reach, tails
from bayeskit.factories.from_pymc.constraints import confined
from bayeskit.factories.from_pymc.copying import replay
from bayeskit.factories.from_pymc.graph import Graph, shaped
from bayeskit.factories.from_pymc.reading import kind
from bayeskit.factories.from_pymc.snapshot import MAX_DERIVED, Snapshot
from bayeskit.factories.likelihood import (
    LATENT,
    Axes,
    Likelihood,
    Points,
    Rng,
    Slots,
    Values,
    element_labels,
)
from bayeskit.factories.structure import Structure
from bayeskit.formatting import counted, listed
from bayeskit.numerics import REAL, Array, Interval, Numeric, within
from bayeskit.priors import Flat, Prior
from bayeskit.priors.text import number_or_prior

_NOTHING = np.empty(0)


@dataclass(frozen=True, eq=False)
class UserModel(Likelihood):
    """The parameters are the variables whose priors bayeskit holds. The rest are latent."""

    snapshot: Snapshot
    limits: Mapping[str, Interval] = field(default_factory=dict)
    known: frozenset[str] = frozenset()
    simulated: Mapping[str, Array] = field(default_factory=dict)
    factory, forecasts = "from_pymc", ()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "graph"}

    @cached_property
    def graph(self) -> Graph:
        arrays = self.snapshot.axes.keys() - self.known
        layout = tuple((name, name in arrays) for name in self.limits)
        graph = Graph(self.snapshot, layout, self.simulated)
        return graph if self.simulated else self.snapshot.graphs.setdefault(layout, graph)

    @property
    def structure(self) -> Structure:
        if "structure" not in self.graph.memo:
            self.graph.memo["structure"] = reach.structure(self.snapshot, self.limits)
        return self.graph.memo["structure"]

    def without_potentials(self, names: Collection[str]) -> Likelihood:
        own = self.snapshot
        kept = {name: role for name, role in own.potentials.items() if name not in names}
        model = potentials.without(own.model, names)
        return replace(self, snapshot=Snapshot(model, own.aliases, kept))

    # Swapping priors.

    @property
    def parameters(self) -> Mapping[str, Interval]:
        return self.limits

    @property
    def swappable(self) -> Collection[str]:
        own = self.snapshot
        return dict.fromkeys([*self.limits, *own.unknowns, *own.aliases, *own.wholes])

    def parameter_named(self, name: str) -> str:
        return self.snapshot.aliases.get(name, name)

    def adapted(self, given: Mapping[str, object]) -> tuple[Likelihood, Mapping[str, object]]:
        snapshot = self.snapshot
        named: dict[str, object] = {}
        for alias, source in given.items():  # a later one replaces an earlier one
            name = self.parameter_named(alias)
            if name in snapshot.wholes and (whole := snapshot.wholes[name]) in named:
                named |= dict.fromkeys(snapshot.elements(whole), named.pop(whole))
            named = {n: own for n, own in named.items() if snapshot.wholes.get(n) != name}
            uneven = name in snapshot.unknowns and snapshot.unknowns[name].ranges
            each = snapshot.elements(name) if uneven and not snapshot.unknowns[name].loose else []
            named |= dict.fromkeys(each or [name], source)
        slots = {name: _slot(name, source) for name, source in named.items()}
        order = [n for whole in snapshot.unknowns for n in (whole, *snapshot.elements(whole))]
        limits = {name: self._own_range(name) for name in order if name in named}
        for name, slot in slots.items():
            if isinstance(slot, Prior):
                with located(f"The prior for {name}"):
                    slots[name] = confined(slot, snapshot.constraint(name))
        known = frozenset(name for name, slot in slots.items() if isinstance(slot, float))
        narrow = replace(self, limits=limits, known=known)
        return replace(narrow, limits={n: narrow._reach(n, slots[n]) for n in limits}), slots

    def _own_range(self, name: str) -> Interval:
        if tie := self.snapshot.unknowns[self.snapshot.whole(name)].tie:
            raise InputError(
                f"{name} {tie}, so a prior on each of its elements cannot replace its own. "
                "Change it in the PyMC model, and call from_pymc again."
            )
        return self.snapshot.range(name)

    def _reach(self, name: str, slot: Prior | float) -> Interval:
        """The parameter's own range, widened to hold a prior if the model is defined there."""
        own = self.limits[name]
        wanted = slot.support if isinstance(slot, Prior) else (slot - 1e-9, slot + 1e-9)
        if isinstance(slot, Flat) or within(wanted, own):
            return own
        if isinstance(slot, float):  # it may sit on a constraint, but not pass it
            if not within((slot, slot), self.snapshot.constraint(name)):
                return own
        else:  # a uniform prior's sign is kept
            wanted = (wanted[0] if own[0] else 0.0), (wanted[1] if own[1] else 0.0)
        wider = min(own[0], wanted[0]), max(own[1], wanted[1])
        sides = (wider[0], own[1]), (own[0], wider[1])
        lower, upper = (probing.defined_over(self.graph, name, side) for side in sides)
        return (wider if lower else own)[0], (wider if upper else own)[1]

    def check(self, slots: Slots) -> None:
        for name, slot in slots.items():
            for hyper, _ in list(slot.nested(name))[1:] if isinstance(slot, Prior) else ():
                if hyper in self.snapshot.model.named_vars:
                    raise InputError(
                        f"{name} ~ {slot} would add the unknown {hyper}, but the model already "
                        f"has a variable of that name. Give {hyper} itself a prior, or rename it."
                    )

    # The density.

    def _values(self, at: Points) -> list[Numeric]:
        return [at[name].x for name in self.limits]

    def _arguments(self, at: Points) -> list[Numeric]:
        return [*self._values(at), at[LATENT].x if self.graph.latents else _NOTHING]

    def log_likelihood(self, at: Points) -> Numeric:
        return self.graph.terms(*self._arguments(at)).sum(-1)

    def unplaced_log_likelihood(self, at: Points) -> Numeric:
        return self.graph.unplaced(*self._arguments(at)).sum(-1)

    def scalable(self, at: Points) -> tuple[Numeric, Numeric]:
        terms = self.graph.terms(*self._arguments(at))
        return terms[..., 0], terms[..., -1]

    def place_latent(self, z: Numeric, at: Points, centred: bool) -> tuple[Numeric, Numeric]:
        if not self.graph.standardised:
            return z, 0.0
        placed = self.graph.placing(*self._values(at), z, float(centred))
        return placed[..., :-1], placed[..., -1]

    def start(self) -> Mapping[str, Array]:
        own = {name: self.snapshot.start(name) for name in self.limits if name not in self.known}
        return own | {LATENT: self.graph.latent_start()}

    def decay(self, name: str, slots: Slots) -> Interval:
        return tails.decay(self.graph, self.limits, slots, name)

    def observe(self, pm: Any, values: Values) -> None:
        snapshot, wholes = self.snapshot, {}
        for name in self.graph.taken:
            shape = snapshot.unknowns[name].start.shape
            if name in values:
                wholes[name] = shaped(pt.as_tensor(values[name]), shape)
            else:
                joined = shaped(pt.stack([values[n] for n in snapshot.elements(name)]), shape)
                wholes[name] = pm.Deterministic(name, joined, dims=tuple(self.axes[name]))
        replay(snapshot.model, wholes, self.observed)

    # The quantities.

    @cached_property
    def derived_ranges(self) -> Mapping[str, Interval]:  # type: ignore[override]
        ranges = dict.fromkeys(self.graph.derived, REAL)
        ranges |= {name: self.snapshot.unknowns[name].range for name in self.graph.latents}
        for whole in set(self.wholes.values()):
            lowers, uppers = zip(*map(self.limits.get, self.snapshot.elements(whole)), strict=True)
            ranges[whole] = min(lowers), max(uppers)
        return ranges

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        return self.graph.derive(*self._arguments(at))

    def moment_bounds(
        self, name: str, slots: Slots, order: Callable[[str, float], float]
    ) -> Interval:
        thinning = partial(tails.thinning, self.graph, self.limits, slots)
        return moments.bounds(self.snapshot, slots, self.limits, name, thinning)

    @cached_property
    def axes(self) -> Mapping[str, Axes]:
        quantities = {*self.limits, *self.graph.derived} - self.known
        return {name: axes for name, axes in self.snapshot.axes.items() if name in quantities}

    @cached_property
    def wholes(self) -> Mapping[str, str]:
        return {name: whole for name, whole in self.snapshot.wholes.items() if name in self.limits}

    def is_group(self, name: str) -> bool:
        """Group effects, offsets, and Deterministics for each group or each observation."""
        snapshot = self.snapshot
        groups = snapshot.layers.groups.intersection(self.graph.latents)
        if name in snapshot.unknowns:
            return name in groups and (name in self.axes or not snapshot.layers.parents[name])
        if name not in self.axes:
            return False
        above = {variable.name for variable in ancestors([snapshot.model[name]])}
        lengths = {len(values) for values in snapshot.data.values() if values.ndim}
        return bool(above & snapshot.layers.groups or lengths.intersection(self.shape(name)))

    @cached_property
    def group_scales(self) -> tuple[str, ...]:  # type: ignore[override]
        groups = self.snapshot.layers.scales
        latents = self.graph.latents
        return tuple(n for n in self.limits if groups.get(self.snapshot.whole(n)) in latents)

    @cached_property
    def latent_names(self) -> Sequence[str]:
        names = []
        for name in self.graph.latents:
            unknown = self.snapshot.unknowns[name]
            if unknown.tie:  # no coordinate stands for any one element
                names += [f"{name}__[{index}]" for index in range(unknown.free_start.size)]
            else:
                names += element_labels(name, self.axes.get(name, {}))
        return names

    @property
    def layered(self) -> bool:
        return not self.snapshot.layers.groups.isdisjoint(self.graph.latents)

    @property
    def recentrable(self) -> bool:
        return any(self.snapshot.layers.parents[name] for name in self.graph.standardised)

    def may_funnel(self, centred: bool) -> bool:
        plain = set(self.graph.latents).difference(() if centred else self.graph.standardised)
        return any(self.snapshot.layers.parents[name] for name in plain)

    @property
    def proper(self) -> bool:
        return not any("Flat" in kind(self.snapshot.model[name]) for name in self.graph.latents)

    @property
    def opaque(self) -> bool:
        return True

    # The data.

    @property
    def arguments(self) -> dict[str, Any]:
        return self.observed

    @property
    def observed(self) -> dict[str, Any]:
        return dict(self.simulated or self.snapshot.data)

    def observed_axes(self, name: str) -> Axes:
        return self.snapshot.axes_of(name, self.snapshot.data[name].shape)

    @property
    def sample_size(self) -> float:
        return sum(values.size for values in self.snapshot.data.values())

    def extended(self, **_: object) -> Likelihood:
        raise InputError(
            "A model from from_pymc cannot take more data. Build the PyMC model on all the data "
            "so far, and call from_pymc again."
        )

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        """Latent variables come from their priors unless ``values`` has `LATENT`."""
        if self.snapshot.model.potentials or not self.snapshot.data:
            reason = "a Potential" if self.snapshot.model.potentials else "no observed variable"
            raise NotApplicableError(f"Data cannot be simulated from a model with {reason}.")
        names = [*self.limits, LATENT] if LATENT in values else self.limits
        given = [np.asarray(values[name], float) for name in names]
        try:
            return replace(self, simulated=self.graph.simulate(rng, *given))
        except (NotImplementedError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"Data cannot be simulated from this model: {reason}") from error

    def summaries(self) -> dict[str, float]:
        result = {}
        for name, values in self.observed.items():
            if values.size == 1:
                result[name] = float(values.item())
            elif values.size:
                result[f"mean of {name}"] = float(values.mean())
                result[f"sd of {name}"] = float(values.std(ddof=1))
        return result

    def describe(self) -> str:
        snapshot, latents = self.snapshot, self.graph.latents
        size = sum(math.prod(unknown.start.shape) for unknown in snapshot.unknowns.values())
        data = f" and {counted(self.sample_size, 'observation')} of {listed(snapshot.data)}"
        sentences = [f"A PyMC model with {counted(size, 'unknown')}{data * bool(snapshot.data)}."]
        if latents:
            sentences.append(f"It keeps its own priors for {listed(latents)}.")
        for alias, name in snapshot.aliases.items():
            sentences.append(f"{name} is {alias} at the predictors' means, and takes its prior.")
        if snapshot.left_out:
            names = listed(snapshot.left_out)
            sentences.append(f"Draws are not kept for {names}: over {MAX_DERIVED:,} elements.")
        return " ".join(sentences)


def _slot(name: str, source: object) -> Prior | float:
    if isinstance(source, str) and source.strip().lower() == "jeffreys":
        raise InputError(
            f"Jeffreys' prior for {name} cannot be derived from a PyMC model. Write it out, as in "
            "Beta(0.5, 0.5) for a rate, Power(-1) for a scale or flat for a location."
        )
    return number_or_prior(name, source)
