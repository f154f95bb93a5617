"""Declares one unknown of a user's model anew, in the current PyMC model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.shape_utils import change_dist_size

from bayeskit.errors import InputError
from bayeskit.graph import constraints
from bayeskit.graph.distributions import kind, parameters
from bayeskit.graph.snapshot import Snapshot
from bayeskit.graph.tensors import Tensor
from bayeskit.internals import default_transform
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Indices, Interval, within
from bayeskit.numerics.point import constrain
from bayeskit.priors import (
    Dirichlet,
    Flat,
    JointPrior,
    LKJCholeskyCov,
    Mixture,
    Ordered,
    Prior,
    Truncated,
    ZeroSumNormal,
)
from bayeskit.priors.family import Family
from bayeskit.priors.joint import PerElement, Unnamed, distinct
from bayeskit.priors.pymc_reading import shape_of
from bayeskit.priors.wrapped import PyMCPrior
from bayeskit.variable import element_labels


def rest_of(array: str) -> str:
    """Return the name of the variable that holds an array's elements that were not split out."""
    return f"{array}_others"


def advice(snapshot: Snapshot, name: str) -> str:
    """Say what to do instead of giving a prior that breaks a variable's constraint."""
    hint = "one element can take a prior of its own."
    if name in snapshot.layers.groups:
        return f"Change it in the PyMC model, and call from_pymc again; {hint}"
    return f"Give it a prior like its own, {snapshot.prior(name)!r:.80}; {hint}"


def with_joint_prior(snapshot: Snapshot, name: str, prior: Prior, old: Tensor) -> Tensor:
    """Declare a variable with a new prior on the whole of it, keeping its constraints."""
    model, unknown = pm.modelcontext(None), snapshot.unknowns[name]
    shape, transform, start = unknown.start.shape, model.rvs_to_transforms[old], None
    ordering, limits = constraints.ordering(transform), snapshot.constraint(name)
    if ordering:
        limits = constraints.ordered_range(old, transform)
    inner = constraints.confined(prior.prior if isinstance(prior, Ordered) else prior, limits)
    if isinstance(inner, Flat) and limits != REAL:
        inner = Truncated(inner, *limits)
    new = _distribution(inner, shape, old)
    elementwise = isinstance(inner, PerElement) or not isinstance(inner, JointPrior)
    if constraints.is_elementwise(default_transform(old)) and (ordering or not unknown.tie):
        transform = default_transform(new)
        support = UNIT if isinstance(inner, Dirichlet) else constraints.range_of(new, None)
        if not within(support, limits):
            raise InputError(f"{prior!r:.80} reaches outside {limits[0]:g} to {limits[1]:g}.")
        if isinstance(prior, Ordered):
            if not constraints.is_elementwise(transform):
                raise InputError(f"{inner!r:.80} cannot be ordered here.")
            marginals = distinct(inner if elementwise else Flat())
            transform, start = _ordering(marginals, shape, not ordering or ordering.ascending)
    elif elementwise or type(default_transform(new)) is not type(default_transform(old)):
        raise InputError(
            f"{name} {unknown.tie}, which {prior!r:.80} lacks. {advice(snapshot, name)}"
        )
    else:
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
    if not shape and not isinstance(prior, Unnamed):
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


def split_out_elements(snapshot: Snapshot, name: str, labels: Sequence[str], old: Tensor) -> Tensor:
    """Declare each labelled element as a variable, and the rest with the array's distribution."""
    model, unknown = pm.modelcontext(None), snapshot.unknowns[name]
    transform, op = model.rvs_to_transforms[old], old.owner.op
    if unknown.tie or op.ndim_supp or not constraints.is_elementwise(transform):
        raise InputError(
            f"The elements of {name} are tied together, so {labels[0]} cannot take a prior of its "
            f"own. {advice(snapshot, name)}"
        )
    if any(
        parameter.ndim > old.ndim or kind(old) in ("MixtureRV", "TruncatedRV")
        for parameter in parameters(old)
    ):
        raise InputError(f"{labels[0]} cannot be set apart from {name}. {advice(snapshot, name)}")
    every, shape = element_labels(name, snapshot.axes[name]), unknown.start.shape
    split_out = [every.index(label) for label in labels]
    rest = np.setdiff1d(np.arange(len(every)), split_out)
    if not rest.size:
        raise InputError(f"To set every element of {name}, give {name} a list of priors.")
    keeps_transform = transform is not None and constraints.truncates_support(old, transform)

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

    model.add_coord(dim := f"{rest_of(name)}_dim", [every[i][len(name) + 1 : -1] for i in rest])
    parts = [declare(rest_of(name), rest, (dim,))]
    parts += [declare(label, place)[None] for label, place in zip(labels, split_out, strict=True)]
    whole = pt.concatenate(parts)[np.argsort([*rest, *split_out])].reshape(shape)
    return pm.Deterministic(name, whole, dims=snapshot.model.named_vars_to_dims.get(name))
