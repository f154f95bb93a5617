"""Changes of prior that rewrite a user's model: a joint prior, or a prior on one element.

A prior on a number, or on every element of an array, needs no rewriting: it is a slot of the model.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from bayeskit.errors import InputError, located
from bayeskit.graph import constraints, redeclaring
from bayeskit.graph.copying import rewired
from bayeskit.graph.redeclaring import rest_of
from bayeskit.graph.snapshot import Snapshot
from bayeskit.graph.template import Template
from bayeskit.graph.tensors import graph_work
from bayeskit.priors import JointPrior, Ordered, Prior
from bayeskit.priors.joint import PerElement
from bayeskit.variable import element_labels

_MOST_CACHED = 64  # rewritten models


@dataclass(frozen=True, eq=False)
class Swaps:
    """The changes of prior that lead from the ``original`` model to `snapshot`.

    ``joint`` holds the new joint priors. ``split_out`` maps each element that has become a separate
    variable to its array.
    """

    original: Snapshot
    joint: Mapping[str, Prior] = field(default_factory=dict)
    split_out: Mapping[str, str] = field(default_factory=dict)
    portable: bool = False  # whether all its numbers are inputs, which slows sampling a little

    @cached_property
    def _array_of(self) -> Mapping[str, str]:
        """Map the label of every element of every unknown to its array."""
        original = self.original
        if "arrays" not in original.memo:
            arrays = [name for name in original.unknowns if name in original.axes]
            labels = ((label, n) for n in arrays for label in element_labels(n, original.axes[n]))
            original.memo["arrays"] = dict(labels)
        return original.memo["arrays"]

    @cached_property
    def names(self) -> Mapping[str, None]:
        """Return every name that can be given a prior."""
        original, rests = self.original, map(rest_of, self.split_out.values())
        untied = (n for n, array in self._array_of.items() if not original.unknowns[array].tie)
        return dict.fromkeys([*original.unknowns, *original.aliases, *rests, *untied])

    def then(
        self, given: Iterable[tuple[str, Prior | float]]
    ) -> tuple[Swaps, dict[str, Prior | float]]:
        """Apply more priors in order, and return the new swaps and the priors that are slots."""
        original = self.original
        rests = {rest_of(array): array for array in self.split_out.values()}
        named: dict[str, Prior | float] = dict(self.joint)
        for name, slot in given:
            with located(f"The prior for {name}"):
                if name in rests:
                    named[rests[name]] = slot
                elif name in self._array_of:
                    named |= self._element(name, slot, named)
                else:
                    named = {n: old for n, old in named.items() if self._array_of.get(n) != name}
                    named.pop(name, None)
                    named |= self._whole(name, slot)
        fully_split = {
            n
            for n in original.unknowns
            if original.elements(n) and set(original.elements(n)) <= set(named)
        }
        split_out = {
            n: array for n in named if (array := self._array_of.get(n)) and array not in fully_split
        }
        kept = {name: slot for name, slot in named.items() if name not in fully_split}
        joint = {name: slot for name, slot in kept.items() if isinstance(slot, JointPrior)}
        slots = {
            rest_of(name) if name in split_out.values() else name: slot
            for name, slot in kept.items()
            if name not in joint
        }
        same = (joint, split_out) == (self.joint, self.split_out)
        return self if same else replace(self, joint=joint, split_out=split_out), slots

    def _element(
        self, name: str, slot: Prior | float, named: Mapping[str, Prior | float]
    ) -> dict[str, Prior | float]:
        array = self._array_of[name]
        if isinstance(slot, JointPrior):
            raise InputError(f"{slot!r:.80} is a prior on a whole array. Give it to {array}.")
        shared = named.get(array)
        if shared is None or isinstance(shared, JointPrior):
            return {name: slot}
        others = (label for label in self.original.elements(array) if label not in named)
        return dict.fromkeys(others, shared) | {name: slot}

    def _whole(self, name: str, slot: Prior | float) -> dict[str, Prior | float]:
        original = self.original
        unknown, elements = original.unknowns[name], original.elements(name)
        transform = original.model.rvs_to_transforms[original.model[name]]
        if isinstance(slot, PerElement) and (elements or not unknown.start.ndim):
            return dict(zip(elements, slot.over(unknown.start.shape), strict=True))
        if constraints.ordering(transform) and isinstance(slot, Prior):
            limits = constraints.ordered_range(original.model[name], transform)
            inner = slot.prior if isinstance(slot, Ordered) else slot
            return {name: Ordered(constraints.confined(inner, limits))}
        if isinstance(slot, PerElement):
            return {name: constraints.confined(slot, original.constraint(name))}
        uneven = unknown.ranges and not unknown.is_uniform and not isinstance(slot, JointPrior)
        return dict.fromkeys(elements if uneven and elements else [name], slot)

    @cached_property
    def snapshot(self) -> Snapshot:
        """Return the snapshot of the rewritten model."""
        if not (self.joint or self.split_out):
            return self.original
        cache = self.original.memo.setdefault("rewritten", {})
        key = frozenset(self.joint.items()), frozenset(self.split_out)
        if key not in cache:
            with graph_work():
                cache[key] = self._rewritten()
        if len(cache) > _MOST_CACHED:
            del cache[next(old for old in cache if old != key)]
        return cache[key]

    @property
    def template(self) -> Template | None:
        """Return the template to compile, or None to compile the numbers in as constants."""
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
        original = self.original
        model = original.model
        for name, prior in self.joint.items():
            with located(f"The prior for {name}"):
                declare = partial(redeclaring.with_joint_prior, original, name, prior)
                model = rewired(model, name, declare, original.data)
        for array in dict.fromkeys(self.split_out.values()):
            labels = [label for label, source in self.split_out.items() if source == array]
            declare = partial(redeclaring.split_out_elements, original, array, labels)
            model = rewired(model, array, declare, original.data)
        return Snapshot(model, original.aliases, original.potentials)


def require_untied(snapshot: Snapshot, name: str) -> None:
    if tie := snapshot.unknowns[name].tie:
        raise InputError(
            f"{name} {tie}, so a prior on each of its elements cannot replace its own. "
            + redeclaring.advice(snapshot, name)
        )
