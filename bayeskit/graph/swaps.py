"""Changes of prior that rewrite a user's model: a joint prior, or a prior on one element.

A prior on a number, or on every element of an array, needs no rewriting: `Given` declares it when
the model is built. Such priors, and known values, are called slots.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.shape_utils import change_dist_size

from bayeskit.errors import InputError, located
from bayeskit.graph import distributions
from bayeskit.graph.copying import redeclared
from bayeskit.graph.distributions import kind, parameters
from bayeskit.graph.snapshot import Snapshot
from bayeskit.graph.template import Template
from bayeskit.graph.tensors import Tensor, graph_work
from bayeskit.internals import default_transform
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Indices, Interval, constrain, within
from bayeskit.priors import (
    Dirichlet,
    DiscreteUniform,
    Family,
    Flat,
    JointPrior,
    LKJCholeskyCov,
    Mixture,
    Ordered,
    PerElement,
    Prior,
    PyMCPrior,
    Truncated,
    Unnamed,
    ZeroSumNormal,
    distinct,
)
from bayeskit.priors.pymc_reading import shape_of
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
        arrays = [name for name in original.unknowns if name in original.axes]
        labels = ((label, n) for n in arrays for label in element_labels(n, original.axes[n]))
        return original.cached("arrays", lambda: dict(labels))

    @cached_property
    def names(self) -> Mapping[str, None]:
        """Return every name that can be given a prior."""
        original, rests = self.original, map(_rest_of, self.split_out.values())
        untied = (n for n, array in self._array_of.items() if not original.unknowns[array].tie)
        return dict.fromkeys([*original.unknowns, *original.aliases, *rests, *untied])

    def then(
        self, given: Iterable[tuple[str, Prior | float]]
    ) -> tuple[Swaps, dict[str, Prior | float]]:
        """Apply more priors in order, and return the new swaps and the priors that are slots."""
        original = self.original
        rests = {_rest_of(array): array for array in self.split_out.values()}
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
            _rest_of(name) if name in split_out.values() else name: slot
            for name, slot in kept.items()
            if name not in joint
        }
        same = (joint, split_out) == (self.joint, self.split_out)
        return self if same else replace(self, joint=joint, split_out=split_out), slots

    def _element(
        self, name: str, slot: Prior | float, named: Mapping[str, Prior | float]
    ) -> dict[str, Prior | float]:
        """Return the priors to set, when one element gets a prior and the others keep theirs."""
        array = self._array_of[name]
        if isinstance(slot, JointPrior):
            raise InputError(f"{slot!r:.80} is a prior on a whole array. Give it to {array}.")
        shared = named.get(array)
        if shared is None or isinstance(shared, JointPrior):
            return {name: slot}
        others = (label for label in self.original.elements(array) if label not in named)
        return dict.fromkeys(others, shared) | {name: slot}

    def _whole(self, name: str, slot: Prior | float) -> dict[str, Prior | float]:
        """Return the priors to set, when a whole variable gets a prior."""
        original = self.original
        unknown, elements = original.unknowns[name], original.elements(name)
        transform = original.model.rvs_to_transforms[original.model[name]]
        if isinstance(slot, PerElement) and (elements or not unknown.start.ndim):
            return dict(zip(elements, slot.over(unknown.start.shape), strict=True))
        if distributions.ordering(transform) and isinstance(slot, Prior):
            limits = distributions.ordered_range(original.model[name], transform)
            inner = slot.prior if isinstance(slot, Ordered) else slot
            return {name: Ordered(distributions.confined(inner, limits))}
        if isinstance(slot, PerElement):
            return {name: distributions.confined(slot, original.constraint(name))}
        uneven = unknown.ranges and not unknown.is_uniform and not isinstance(slot, JointPrior)
        return dict.fromkeys(elements if uneven and elements else [name], slot)

    @cached_property
    def snapshot(self) -> Snapshot:
        """Return the snapshot of the rewritten model."""
        if not (self.joint or self.split_out):
            return self.original
        cache: dict[object, Snapshot] = self.original.cached("rewritten", dict)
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
        return self.snapshot.cached(("template", only), lambda: Template.of(self.snapshot, only))

    def _rewritten(self) -> Snapshot:
        original = self.original
        model = original.model
        for name, prior in self.joint.items():
            with located(f"The prior for {name}"):
                declare = partial(_with_joint_prior, original, name, prior)
                model = redeclared(model, name, declare)
        for array in dict.fromkeys(self.split_out.values()):
            labels = [label for label, source in self.split_out.items() if source == array]
            declare = partial(_split_out_elements, original, array, labels)
            model = redeclared(model, array, declare)
        return Snapshot(model, original.aliases, original.potentials)


def require_untied(snapshot: Snapshot, name: str) -> None:
    """Refuse a prior on each element of a variable whose elements are constrained together."""
    if tie := snapshot.unknowns[name].tie:
        raise InputError(
            f"{name} {tie}, so a prior on each of its elements cannot replace its own. "
            + _advice(snapshot, name)
        )


def _rest_of(array: str) -> str:
    """Return the name of the variable that holds an array's elements that were not split out."""
    return f"{array}_others"


def _advice(snapshot: Snapshot, name: str) -> str:
    """Say what to do instead of giving a prior that breaks a variable's constraint."""
    hint = "one element can take a prior of its own."
    if distributions.is_discrete(snapshot.model[name]):
        return 'Give it one such as "DiscreteUniform(0, 10)", or change it in the PyMC model.'
    if name in snapshot.layers.groups:
        return f"Change it in the PyMC model, and call from_pymc again; {hint}"
    return f"Give it a prior like its own, {snapshot.prior(name)!r:.80}; {hint}"


def _with_joint_prior(snapshot: Snapshot, name: str, prior: Prior, old: Tensor) -> Tensor:
    """Declare a variable with a new prior on the whole of it, keeping its constraints."""
    model, unknown = pm.modelcontext(None), snapshot.unknowns[name]
    shape, transform, start = unknown.start.shape, model.rvs_to_transforms[old], None
    ordering, limits = distributions.ordering(transform), snapshot.constraint(name)
    if ordering:
        limits = distributions.ordered_range(old, transform)
    inner = distributions.confined(prior.prior if isinstance(prior, Ordered) else prior, limits)
    if isinstance(inner, Flat) and limits != REAL:
        inner = Truncated(inner, *limits)
    new = _distribution(inner, shape, old)
    if distributions.is_discrete(old) != distributions.is_discrete(new):
        raise InputError(f"Of {name} and {prior!r:.80}, only one is discrete.")
    elementwise = isinstance(inner, PerElement) or not isinstance(inner, JointPrior)
    if distributions.is_elementwise(default_transform(old)) and (ordering or not unknown.tie):
        transform = default_transform(new)
        support = UNIT if isinstance(inner, Dirichlet) else distributions.range_of(new, None)
        if not within(support, limits):
            raise InputError(f"{prior!r:.80} reaches outside {limits[0]:g} to {limits[1]:g}.")
        if isinstance(prior, Ordered):
            if not distributions.is_elementwise(transform):
                raise InputError(f"{inner!r:.80} cannot be ordered here.")
            marginals = distinct(inner if elementwise else Flat())
            transform, start = _ordering(marginals, shape, not ordering or ordering.ascending)
    elif elementwise or type(default_transform(new)) is not type(default_transform(old)):
        raise InputError(
            f"{name} {unknown.tie}, which {prior!r:.80} lacks. {_advice(snapshot, name)}"
        )
    elif not distributions.is_discrete(old):
        start = unknown.start
    dims = snapshot.model.named_vars_to_dims.get(name)
    return model.register_rv(new, name, dims=dims, default_transform=transform, initval=start)


def _ordering(
    priors: set[Prior], shape: tuple[int, ...], ascending: bool
) -> tuple[transforms.Transform, Array]:
    """Return the transform of an ordered array with these priors, and an ordered start."""
    (support, *others), first = {prior.support for prior in priors}, min(priors, key=str)
    if others or (np.isinf(support[0]) and np.isfinite(support[1])):
        raise InputError("Ordered elements need one range, and not an upper bound alone.")
    if all(prior.proper for prior in priors):
        levels = np.linspace(0.2, 0.8, shape[-1])
        start = np.mean([prior.quantile(levels) for prior in sorted(priors, key=str)], 0)
    else:
        start = constrain(np.linspace(-1, 1, shape[-1]), *first.support)[0].x
    order = transforms.Ordered(ascending=ascending)
    transform = transforms.Chain([_transform_onto(support), order]) if support != REAL else order
    return transform, np.broadcast_to(start if ascending else start[::-1], shape).copy()


def _transform_onto(support: Interval) -> transforms.Transform:
    plain = {POSITIVE: transforms.log, UNIT: transforms.logodds}
    return plain.get(support) or transforms.Interval(
        *(end if np.isfinite(end) else None for end in support)
    )


def _distribution(prior: Prior, shape: tuple[int, ...], old: Tensor) -> Tensor:
    """Return a prior as a PyMC distribution of this shape, with constant parameters."""
    if not shape and not isinstance(prior, Unnamed | DiscreteUniform):
        raise InputError(f"{prior!r:.80} is a prior on an array, but this is a single number.")
    if isinstance(prior, PerElement) or not isinstance(prior, JointPrior):
        each = prior.over(shape) if isinstance(prior, PerElement) else [prior]
        return change_dist_size(_elementwise(each, shape if len(each) > 1 else ()), shape)
    if isinstance(prior, Unnamed):
        if prior.variable is None:
            raise InputError(f"{prior} was saved without its code. Give it as a PyMC .dist().")
        new = prior.variable.owner.clone().outputs[prior.variable.index]
    elif isinstance(prior, ZeroSumNormal):
        axes = old.owner.op.ndim_supp if kind(old) == "ZeroSumNormalRV" else 1
        new = pm.ZeroSumNormal.dist(prior.sigma, n_zerosum_axes=axes, shape=shape)
    elif isinstance(prior, LKJCholeskyCov):
        scales = _distribution(prior.sd_dist, (prior.n,), old)
        new = pm.LKJCholeskyCov.dist(prior.eta, prior.n, scales, compute_corr=False)
    elif isinstance(prior, Ordered):
        raise InputError(f"{prior!r:.80} cannot be ordered again.")
    else:
        numbers = {key: np.array(value) for key, value in prior.parameters.items()}
        if "mu" in numbers:  # one mean may stand for all
            numbers["mu"] = numbers["mu"] + np.zeros(len([*numbers.values()][-1]))
        new = getattr(pm, type(prior).__name__).dist(**numbers)
    if (prior_shape := shape_of(new)) == shape:
        return new
    if prior_shape != shape[len(shape) - len(prior_shape) :]:
        raise InputError(
            f"{prior!r:.80} has the shape {prior_shape}, but the variable has {shape}."
        )
    return change_dist_size(new, shape[: len(shape) - len(prior_shape)], expand=True)


def _elementwise(priors: Sequence[Prior], shape: tuple[int, ...]) -> Tensor:
    """Return priors of one family as one distribution, with an array for each parameter."""

    def columns(rows: Sequence[Sequence[float]]) -> list[Array]:
        return [np.reshape(column, shape) for column in zip(*rows, strict=True)]

    first = priors[0]
    if len(set(map(type, priors))) == 1 and not any(prior.hyperpriors for prior in priors):
        families = [prior for prior in priors if isinstance(prior, Family)]
        wrapped = [prior for prior in priors if isinstance(prior, PyMCPrior)]
        truncated = [prior for prior in priors if isinstance(prior, Truncated)]
        if isinstance(first, Flat):
            return pm.Flat.dist()
        if set(priors) == {Truncated(Flat(), lower=0)}:
            return pm.HalfFlat.dist()
        if isinstance(first, Family) and hasattr(pm, type(first).__name__):
            values = columns([list(prior.parameters.values()) for prior in families])
            keywords = dict(zip(first.parameters, values, strict=True))
            return getattr(pm, type(first).__name__).dist(**keywords)
        if len({prior.source for prior in wrapped}) == 1:
            return wrapped[0].source.distribution(*columns([prior.values for prior in wrapped]))
        if truncated and all(prior.prior.proper for prior in truncated):
            ends = columns([(prior.lower, prior.upper) for prior in truncated])
            lower, upper = (None if np.isinf(end).all() else end for end in ends)
            return pm.Truncated.dist(
                _elementwise([prior.prior for prior in truncated], shape), lower, upper
            )
        if isinstance(first, Mixture) and len(priors) == 1:
            parts = [_elementwise([part], ()) for part in first.components]
            return pm.Mixture.dist(np.divide(first.weights, sum(first.weights)), parts)
    raise InputError(
        "The elements of an ordered or a long array take priors of one family, with no hyperpriors."
    )


def _split_out_elements(
    snapshot: Snapshot, name: str, labels: Sequence[str], old: Tensor
) -> Tensor:
    """Declare each labelled element as a variable, and the rest with the array's distribution."""
    model, unknown = pm.modelcontext(None), snapshot.unknowns[name]
    transform, op = model.rvs_to_transforms[old], old.owner.op
    if unknown.tie or op.ndim_supp or not distributions.is_elementwise(transform):
        raise InputError(
            f"The elements of {name} are tied together, so {labels[0]} cannot take a prior of its "
            f"own. {_advice(snapshot, name)}"
        )
    if any(
        parameter.ndim > old.ndim or kind(old) in ("MixtureRV", "TruncatedRV")
        for parameter in parameters(old)
    ):
        raise InputError(f"{labels[0]} cannot be set apart from {name}. {_advice(snapshot, name)}")
    every, shape = element_labels(name, snapshot.axes[name]), unknown.start.shape
    split_out = [every.index(label) for label in labels]
    rest = np.setdiff1d(np.arange(len(every)), split_out)
    if not rest.size:
        raise InputError(f"To set every element of {name}, give {name} a list of priors.")
    keeps_transform = transform is not None and distributions.truncates_support(old, transform)

    def declare(label: str, places: Indices | int, dims: tuple[str] | None = None) -> Tensor:
        values = [
            parameter.squeeze()
            if all(parameter.broadcastable)
            else pt.broadcast_to(parameter, shape).ravel()[places]
            for parameter in parameters(old)
        ]
        if hasattr(op, "rebuild_rv"):
            new = op.rebuild_rv(*values, size=np.shape(places))
        else:
            rng = pt.random.shared_rng(seed=None)
            _, new = op.make_node(rng, np.shape(places), *values).outputs
        kept = transform if keeps_transform else default_transform(new)
        start = unknown.start.ravel()[places]
        return model.register_rv(new, label, dims=dims, default_transform=kept, initval=start)

    model.add_coord(dim := f"{_rest_of(name)}_dim", [every[i][len(name) + 1 : -1] for i in rest])
    parts = [declare(_rest_of(name), rest, (dim,))]
    parts += [declare(label, place)[None] for label, place in zip(labels, split_out, strict=True)]
    whole = pt.concatenate(parts)[np.argsort([*rest, *split_out])].reshape(shape)
    return pm.Deterministic(name, whole, dims=snapshot.model.named_vars_to_dims.get(name))
