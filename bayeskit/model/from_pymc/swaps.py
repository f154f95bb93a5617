"""Changes of prior that rewrite a user's model: a joint prior, or one element set apart.

A prior on a number, or on every element of an array, needs no rewriting: it is a slot of the model.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from bayeskit.errors import InputError, located
from bayeskit.model.from_pymc import constraints, redeclaring
from bayeskit.model.from_pymc.copying import rewired
from bayeskit.model.from_pymc.redeclaring import rest_of
from bayeskit.model.from_pymc.snapshot import Snapshot
from bayeskit.model.from_pymc.template import Template
from bayeskit.model.graph.tensors import graph_work
from bayeskit.model.variable import element_labels
from bayeskit.priors import JointPrior, Ordered, Prior
from bayeskit.priors.joint import PerElement

_MOST_KEPT = 64  # rewritten models


@dataclass(frozen=True, eq=False)
class Swaps:
    """``carved`` gives the array of each element that is a variable apart from the rest of it."""

    original: Snapshot
    joint: Mapping[str, Prior] = field(default_factory=dict)
    carved: Mapping[str, str] = field(default_factory=dict)
    portable: bool = False  # whether all its numbers are inputs, which slows sampling a little

    @cached_property
    def _arrays(self) -> Mapping[str, str]:
        """The array of every element of every unknown."""
        own = self.original
        if "arrays" not in own.memo:
            arrays = [name for name in own.unknowns if name in own.axes]
            labels = ((label, n) for n in arrays for label in element_labels(n, own.axes[n]))
            own.memo["arrays"] = dict(labels)
        return own.memo["arrays"]

    @cached_property
    def names(self) -> Mapping[str, None]:
        """All that can take a prior."""
        own, rests = self.original, map(rest_of, self.carved.values())
        return dict.fromkeys([*own.unknowns, *own.aliases, *rests, *self._arrays])

    def then(
        self, given: Iterable[tuple[str, Prior | float]]
    ) -> tuple[Swaps, dict[str, Prior | float]]:
        """With more priors, a later one replacing an earlier one; and those that are slots."""
        own, rests = self.original, {rest_of(array): array for array in self.carved.values()}
        named: dict[str, Prior | float] = dict(self.joint)
        for name, slot in given:
            with located(f"The prior for {name}"):
                if name in rests:
                    named[rests[name]] = slot
                elif name in self._arrays:
                    named |= self._element(name, slot, named)
                else:
                    named = {n: old for n, old in named.items() if self._arrays.get(n) != name}
                    named.pop(name, None)
                    named |= self._whole(name, slot)
        split = {n for n in own.unknowns if own.elements(n) and set(own.elements(n)) <= set(named)}
        carved = {n: array for n in named if (array := self._arrays.get(n)) and array not in split}
        kept = {name: slot for name, slot in named.items() if name not in split}
        joint = {name: slot for name, slot in kept.items() if isinstance(slot, JointPrior)}
        slots = {
            rest_of(name) if name in carved.values() else name: slot
            for name, slot in kept.items()
            if name not in joint
        }
        same = (joint, carved) == (self.joint, self.carved)
        return self if same else replace(self, joint=joint, carved=carved), slots

    def _element(
        self, name: str, slot: Prior | float, named: Mapping[str, Prior | float]
    ) -> dict[str, Prior | float]:
        array = self._arrays[name]
        if isinstance(slot, JointPrior):
            raise InputError(f"{slot!r:.80} is a prior on a whole array. Give it to {array}.")
        shared = named.get(array)
        if shared is None or isinstance(shared, JointPrior):
            return {name: slot}
        others = (label for label in self.original.elements(array) if label not in named)
        return dict.fromkeys(others, shared) | {name: slot}

    def _whole(self, name: str, slot: Prior | float) -> dict[str, Prior | float]:
        own = self.original
        unknown, elements = own.unknowns[name], own.elements(name)
        transform = own.model.rvs_to_transforms[own.model[name]]
        if isinstance(slot, PerElement) and (elements or not unknown.start.ndim):
            return dict(zip(elements, slot.over(unknown.start.shape), strict=True))
        if constraints.ordering(transform) and isinstance(slot, Prior):
            limits = constraints.ordered_range(own.model[name], transform)
            inner = slot.prior if isinstance(slot, Ordered) else slot
            return {name: Ordered(constraints.confined(inner, limits))}
        if isinstance(slot, PerElement):
            return {name: constraints.confined(slot, own.constraint(name))}
        uneven = unknown.ranges and not unknown.loose and not isinstance(slot, JointPrior)
        return dict.fromkeys(elements if uneven and elements else [name], slot)

    @cached_property
    def snapshot(self) -> Snapshot:
        """Of the rewritten model."""
        if not (self.joint or self.carved):
            return self.original
        kept = self.original.memo.setdefault("rewritten", {})
        key = frozenset(self.joint.items()), frozenset(self.carved)
        if key not in kept:
            with graph_work():
                kept[key] = self._rewritten()
        if len(kept) > _MOST_KEPT:
            del kept[next(old for old in kept if old != key)]
        return kept[key]

    @property
    def template(self) -> Template | None:
        """Without one, the snapshot is compiled with its numbers as constants."""
        only = (
            None if self.portable else tuple(n for n in self.joint if n in self.snapshot.unknowns)
        )
        if only == ():
            return None
        memo, key = self.snapshot.memo, ("template", only)
        if key not in memo:
            memo[key] = Template.of(self.snapshot, only)
        return memo[key]

    def _rewritten(self) -> Snapshot:
        own = self.original
        model = own.model
        for name, prior in self.joint.items():
            with located(f"The prior for {name}"):
                declare = partial(redeclaring.with_joint_prior, own, name, prior)
                model = rewired(model, name, declare, own.data)
        for array in dict.fromkeys(self.carved.values()):
            labels = [label for label, whole in self.carved.items() if whole == array]
            model = rewired(model, array, partial(redeclaring.carved, own, array, labels), own.data)
        return Snapshot(model, own.aliases, own.potentials)


def require_untied(snapshot: Snapshot, name: str) -> None:
    if tie := snapshot.unknowns[name].tie:
        raise InputError(
            f"{name} {tie}, so a prior on each of its elements cannot replace its own. "
            + redeclaring.advice(snapshot, name)
        )
