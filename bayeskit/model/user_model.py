"""A user's PyMC model as a likelihood."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from bayeskit.description import Source, Structure
from bayeskit.errors import InputError, located
from bayeskit.formatting import counted, listed
from bayeskit.graph import (
    MAX_DERIVED,
    Given,
    PyMCModel,
    Reading,
    Snapshot,
    Swaps,
    confined,
    require_untied,
)
from bayeskit.model.likelihood import Likelihood, Slots
from bayeskit.model.variable import Observed, Variable
from bayeskit.numerics import Interval, within
from bayeskit.priors import Flat, Prior, asks_for_jeffreys, number_or_prior
from bayeskit.variable import Data


@dataclass(frozen=True, eq=False)
class UserModel(Likelihood):
    """A snapshot as a likelihood.

    Its parameters are the variables whose priors bayeskit holds. The rest are latent.
    """

    snapshot: Snapshot
    limits: Mapping[str, Interval] = field(default_factory=dict)
    swaps: Swaps | None = None  # the changes that led from the user's model to the snapshot
    summary: str = ""  # of a Bambi model: its formula and its family
    uses_coords = False

    @property
    def build(self) -> Callable[[Given], PyMCModel]:  # type: ignore[override]
        return self._swaps.template or self.snapshot.build

    @property
    def data(self) -> Data:
        template = self._swaps.template
        return template.numbers if template else {}

    def portable(self) -> Likelihood:
        return replace(self, swaps=replace(self._swaps, portable=True))

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.snapshot, self.limits)

    @property
    def structure(self) -> Structure:
        return self.reading.structure

    @property
    def has_gradient(self) -> bool:
        return self._swaps.original.has_gradient

    def without_potentials(self, names: Collection[str]) -> Likelihood:
        swaps = replace(self._swaps, original=self._swaps.original.without_potentials(names))
        return replace(self, snapshot=swaps.snapshot, swaps=swaps)

    # Swapping priors.

    @property
    def swappable(self) -> Collection[str]:
        return self._swaps.names

    def parameter_named(self, name: str) -> str:
        return self.snapshot.aliases.get(name, name)

    @cached_property
    def _swaps(self) -> Swaps:
        return self.swaps or Swaps(self.snapshot)

    def adapted(self, given: Mapping[str, object]) -> tuple[Likelihood, Mapping[str, object]]:
        named = [(self.parameter_named(key), _slot(key, source)) for key, source in given.items()]
        swaps, slots = self._swaps.then(
            [(self._point_mass_target(*pair), pair[1]) for pair in named]
        )
        snapshot = swaps.snapshot
        order = [n for whole in snapshot.unknowns for n in (whole, *snapshot.elements(whole))]
        limits = {name: _original_range(snapshot, name) for name in order if name in slots}
        for name, slot in slots.items():
            if isinstance(slot, Prior):
                with located(f"The prior for {name}"):
                    slots[name] = confined(slot, snapshot.constraint(name))
        narrow = replace(self, snapshot=snapshot, limits=limits, swaps=swaps)
        widened = {name: narrow._widened_range(name, slots[name]) for name in limits}
        return replace(narrow, limits=widened), slots

    def _point_mass_target(self, name: str, slot: object) -> str:
        """Give a point mass to the element of an array of one, such as a two-level factor's."""
        if isinstance(slot, Prior) and slot.has_point_mass:
            elements = self.snapshot.elements(name)
            return elements[0] if len(elements) == 1 else name
        return name

    @property
    def joint_priors(self) -> Mapping[str, Prior]:
        snapshot, given = self.snapshot, self._swaps.joint
        return {
            name: given[name] if name in given else snapshot.prior(name)
            for name in self.reading.probe.latent
            if name in given or name not in snapshot.layers.groups
        }

    @property
    def dependent_priors(self) -> list[str]:
        layers, latent = self.snapshot.layers, self.reading.probe.latent
        return [name for name in latent if layers.is_dependent_prior(name)]

    def _widened_range(self, name: str, slot: Prior | float) -> Interval:
        """Return a parameter's range, widened to hold a prior where the model is defined."""
        limits = self.limits[name]
        wanted = slot.support if isinstance(slot, Prior) else (slot - 1e-9, slot + 1e-9)
        if isinstance(slot, Flat) or within(wanted, limits):
            return limits
        if isinstance(slot, float):  # it may sit on a constraint, but not pass it
            if not within((slot, slot), self.snapshot.constraint(name)):
                return limits
        else:  # a uniform prior's sign is kept
            wanted = (wanted[0] if limits[0] else 0.0), (wanted[1] if limits[1] else 0.0)
        wider = min(limits[0], wanted[0]), max(limits[1], wanted[1])
        sides = (wider[0], limits[1]), (limits[0], wider[1])
        lower, upper = (self.reading.probe.defined_over(name, side) for side in sides)
        return (wider if lower else limits)[0], (wider if upper else limits)[1]

    def check(self, slots: Slots) -> None:
        for name, slot in slots.items():
            for hyper, _ in list(slot.nested(name))[1:] if isinstance(slot, Prior) else ():
                if hyper in self.snapshot.model.named_vars:
                    raise InputError(
                        f"{name} ~ {slot} would add the unknown {hyper}, but the model already "
                        f"has a variable of that name. Give {hyper} itself a prior, or rename it."
                    )

    # The variables.

    @cached_property
    def parameters(self) -> Mapping[str, Variable]:
        scales, latent = self.snapshot.layers.scales, self.reading.probe.latent

        def group_count(name: str) -> int:
            groups = self.snapshot.unknowns.get(scales.get(self.snapshot.variable_of(name), ""))
            return max(groups.start.shape, default=1) if groups else 0

        return {
            name: Variable(
                limits,
                self.snapshot.axes.get(name, {}),
                group_scale=scales.get(self.snapshot.variable_of(name)) in latent,
                group_count=group_count(name),
                element_of=self.snapshot.array_of.get(name) or self._swaps.split_out.get(name, ""),
            )
            for name, limits in self.limits.items()
        }

    @property
    def observed(self) -> Mapping[str, Observed]:
        snapshot = self.snapshot
        return snapshot.cached(
            "observed",
            lambda: {
                n: Observed(x, snapshot.axes_of(n, x.shape)) for n, x in snapshot.data.items()
            },
        )

    @property
    def source(self) -> Source:
        original, changed = self._swaps.original, self._swaps.joint
        kept = {name: prior for name, prior in self.joint_priors.items() if name not in changed}
        roles = {name: role for name, role in original.potentials.items() if role}
        call = f"bk.from_pymc(your_model{f', potentials={roles}' * bool(roles)})"
        return Source(call, {name: str(prior) for name, prior in (original.priors | kept).items()})

    def describe(self) -> str:
        snapshot = self.snapshot
        size = sum(math.prod(unknown.start.shape) for unknown in snapshot.unknowns.values())
        data = f" and {counted(self.sample_size, 'observation')} of {listed(snapshot.data)}"
        sentences = [
            f"A PyMC model with {counted(size, 'unknown')}{data if snapshot.data else ''}."
        ]
        if self.summary:
            sentences.append(self.summary)
        if lower := [name for name in self.reading.probe.latent if name not in self.joint_priors]:
            sentences.append(f"It keeps its own priors for {listed(lower)}.")
        sentences += snapshot.describe_aliases()
        if snapshot.left_out:
            names = listed(snapshot.left_out)
            sentences.append(f"Draws are not kept for {names}: over {MAX_DERIVED:,} elements.")
        return " ".join(sentences)


def _original_range(snapshot: Snapshot, name: str) -> Interval:
    require_untied(snapshot, snapshot.variable_of(name))
    return snapshot.range(name)


def _slot(name: str, source: object) -> Prior | float:
    if asks_for_jeffreys(source):
        raise InputError(
            f"Jeffreys' prior for {name} cannot be derived from a PyMC model. Write it out, as in "
            "Beta(0.5, 0.5) for a rate, Power(-1) for a scale or flat for a location."
        )
    return number_or_prior(name, source)
