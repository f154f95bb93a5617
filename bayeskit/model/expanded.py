"""A likelihood written out as its plain PyMC model, for priors that its shortcuts cannot take.

Those shortcuts assume one prior for all of an array, and groups that can be integrated out.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.errors import InputError, located
from bayeskit.model import protocols
from bayeskit.model.likelihood import Likelihood, Slots
from bayeskit.numerics import Interval
from bayeskit.priors import Prior, prior
from bayeskit.priors.joint import PerElement
from bayeskit.priors.text import asks_for_jeffreys
from bayeskit.variable import Data, Observed, Variable, element_labels

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


@dataclass(frozen=True, eq=False)
class Expanded(Likelihood):
    """A likelihood with some arrays split into elements, or with its group effects sampled."""

    inner: Likelihood
    split: tuple[str, ...] = ()  # the arrays whose elements are separate parameters
    latent: tuple[str, ...] = ()  # the group effects that are sampled

    @property
    def build(self) -> Callable[[Given], PyMCModel]:  # type: ignore[override]
        return self.inner.build

    @cached_property
    def parameters(self) -> Mapping[str, Variable]:
        found: dict[str, Variable] = {}
        for name, variable in self.inner.parameters.items():
            if name in self.split:
                element = replace(variable, axes={}, element_of=name)
                found |= dict.fromkeys(element_labels(name, variable.axes), element)
            else:
                found[name] = variable
        return found

    @cached_property
    def derived(self) -> Mapping[str, Variable]:
        arrays = {name: self.inner.parameters[name] for name in self.split}
        return arrays | {
            name: replace(variable, latent=True) if name in self.latent else variable
            for name, variable in self.inner.derived.items()
        }

    @property
    def observed(self) -> Mapping[str, Observed]:
        return self.inner.observed

    @property
    def data(self) -> Data:
        return self.inner.data

    @property
    def sample_size(self) -> float:
        return self.inner.sample_size

    def describe(self) -> str:
        return self.inner.describe()

    def _array_of(self, name: str) -> str:
        return self.parameters[name].element_of if name not in self.inner.parameters else name

    def _by_array(self, slots: Slots) -> Slots:
        """Return one prior for each array: the heaviest-tailed of its elements', to be cautious."""

        def moments(slot: Prior | float) -> float:
            return slot.moments if isinstance(slot, Prior) else np.inf

        ordered = sorted(slots.items(), key=lambda item: -moments(item[1]))
        return {self._array_of(name): slot for name, slot in ordered}

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        if isinstance(self.inner, protocols.HasJeffreys):
            return self.inner.jeffreys(self._array_of(name), slots)
        return None

    def check(self, slots: Slots) -> None:
        if isinstance(self.inner, protocols.Validating):
            self.inner.check(self._by_array(slots))

    def notes(self, slots: Slots) -> list[str]:
        inner = self.inner
        return inner.notes(self._by_array(slots)) if isinstance(inner, protocols.HasNotes) else []

    def may_have_atoms(self, name: str) -> bool:
        return isinstance(self.inner, protocols.HasAtoms) and self.inner.may_have_atoms(name)

    def decay(self, name: str, slots: Slots) -> Interval:
        if not isinstance(self.inner, protocols.HasTails):
            return 0.0, 0.0
        return self.inner.decay(self._array_of(name), self._by_array(slots))

    def moment_bounds(
        self, name: str, slots: Slots, order: Callable[[str, float], float]
    ) -> Interval:
        def of_array(array: str, end: float) -> float:
            return min((order(n, end) for n in slots if self._array_of(n) == array), default=np.inf)

        if name in self.split:
            return (min(of_array(name, -np.inf), of_array(name, np.inf)),) * 2
        if isinstance(self.inner, protocols.HasDerivedTails):
            return self.inner.moment_bounds(name, self._by_array(slots), of_array)
        return np.inf if np.isfinite(self.derived[name].range).all() else 0.0, np.inf


def unexpanded(likelihood: Likelihood) -> Likelihood:
    return likelihood.inner if isinstance(likelihood, Expanded) else likelihood


def element_arrays(likelihood: Likelihood) -> dict[str, str]:
    """Map the label of each element of an array parameter to the array's name."""
    arrays = {name: v.axes for name, v in likelihood.parameters.items() if v.axes}
    return {label: name for name, axes in arrays.items() for label in element_labels(name, axes)}


def expanded(
    likelihood: Likelihood, given: Mapping[str, object], quantities: Collection[str]
) -> tuple[Likelihood, Mapping[str, object]]:
    """Return the form of a likelihood that can take these priors, and beliefs on these quantities.

    The priors are returned too, keyed by that form's parameter names. Where an array and its
    elements are both given priors, the later entry wins.
    """
    arrays, named = element_arrays(likelihood), dict[str, object]()
    for name, source in given.items():
        labels = [label for label, array in arrays.items() if array == arrays.get(name, name)]
        if name in arrays and arrays[name] in named:
            named |= dict.fromkeys(labels, named.pop(arrays[name]))
        elif name not in arrays:
            named = {
                key: entry for key, entry in named.items() if key not in labels and key != name
            }
            if labels and (each := _per_element(name, source, likelihood.parameters[name].shape)):
                named |= zip(labels, each, strict=True)
                continue
        named[name] = source
    split = tuple(dict.fromkeys(arrays[name] for name in named if name in arrays))
    for label in (label for label, array in arrays.items() if array in split):
        if label not in named:  # as when new data bring a new element
            raise InputError(
                f"The elements of {arrays[label]} each have a prior, but {label} has none. Give "
                f"{arrays[label]} one prior for all, and set single elements afterwards."
            )
    latent: tuple[str, ...] = ()
    if isinstance(likelihood, protocols.Grouped) and set(quantities) & set(likelihood.derived):
        latent = ("theta", "theta_new")
        if named.get(spread := likelihood.population.spread) == 0:
            centre = likelihood.population.centre
            raise InputError(f"With {spread}=0 the groups are alike, so state it about {centre}.")
    return Expanded(likelihood, split, latent) if split or latent else likelihood, named


def _per_element(name: str, source: object, shape: tuple[int, ...]) -> list[Prior]:
    """Return the prior of each element if ``source`` lists them, and else an empty list."""
    if isinstance(source, float | int) or asks_for_jeffreys(source):
        return []
    with located(f"The prior for {name}"):
        parsed = prior(source)
        return parsed.over(shape) if isinstance(parsed, PerElement) else []
