"""A user's model with its numbers taken out, so that similar models share one compile.

Two templates are equal only if their graphs are, node for node, once the numbers are inputs.
Whatever stays a constant is compared by value, so a difference can cost a compile but no more.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, graph_inputs

from bayeskit.graph.copying import copied, given_priors, register, variables_of
from bayeskit.graph.declarations import Given
from bayeskit.graph.distributions import parameters
from bayeskit.graph.snapshot import Snapshot
from bayeskit.graph.tensors import PyMCModel, Tensor, flattened, graph_work, retyped, stabilised
from bayeskit.numerics import Array

_LONGEST_SHAPE = 3  # a vector of so few integers may be a shape, whose length must be known
_STRUCTURAL = (-1, 0, 1, 2)  # PyMC and PyTensor simplify around these, as in x**2


@dataclass(frozen=True)
class Template:
    """A model whose constants are ``pm.Data``, to be called as a likelihood's ``build``.

    ``numbers`` holds the constants of the model that it came from.
    """

    key: Hashable
    model: PyMCModel = field(compare=False)
    numbers: Mapping[str, Array] = field(compare=False)
    observations_are_inputs: bool

    @staticmethod
    def of(snapshot: Snapshot, only: Collection[str] | None = None) -> Template | None:
        """Make a template, or return None if an operation needs its original constants or shapes.

        With ``only``, just the numbers in the priors of those unknowns become inputs.
        """
        with graph_work():
            try:
                model, numbers = _with_inputs(snapshot, only)
                shapes = tuple(
                    unknown.unconstrained_start.shape for unknown in snapshot.unknowns.values()
                )
                template = Template((shapes, _key(model)), model, numbers, only is None)
            except (TypeError, ValueError, NotImplementedError):
                return None
            return template if only is not None or _has_gradient(template) else None

    def __call__(self, given: Given) -> PyMCModel:
        """Build the model with the priors and the numbers that ``given`` has."""
        observed = self.model.observed_RVs if self.observations_are_inputs else []

        def declare() -> dict[str, Tensor]:
            return {
                **given_priors(self.model, given),
                **{name: given.data(name) for name in self.numbers},
                **{rv.name: given.observed(rv.name) for rv in observed},
            }

        return copied(self.model, declare, given.coords)


@lru_cache(maxsize=16)
def _has_gradient(template: Template) -> bool:
    """Whether the log density still has a gradient once its shapes are not static.

    A censored, mixture or Gaussian-process likelihood can fail at this step alone.
    """
    try:
        pt.grad(
            stabilised(template.model.logp()),
            template.model.value_vars,
            disconnected_inputs="ignore",
        )
    except (AttributeError, TypeError, ValueError, NotImplementedError, RuntimeError):
        return False
    return True


def _with_inputs(
    snapshot: Snapshot, only: Collection[str] | None
) -> tuple[PyMCModel, dict[str, Array]]:
    """Return a copy whose constants are ``pm.Data``, and the value of each."""
    source, variables = snapshot.model, variables_of(snapshot.model)
    roots = variables if only is None else [source[name] for name in only]
    constants = [tensor for tensor in graph_inputs(roots) if _is_number(tensor)]
    fixed = set(ancestors([size for rv in source.free_RVs for size in _sizes(rv)]))
    numbers: dict[str, Array] = {}
    new: dict[Tensor, Tensor] = {}

    def data(name: str, values: Array) -> Tensor:
        shape = [1 if size == 1 else None for size in values.shape]
        return pm.Data(name, values.astype(float), shape=shape)

    with pm.Model(model=None) as model:
        for constant in (constant for constant in constants if constant not in fixed):
            values = numbers[name := f"constant__{len(numbers)}"] = np.array(constant.data, float)
            new[constant] = data(name, values)
            if not constant.dtype.startswith("float"):
                new[constant] = new[constant].astype(
                    "bool" if constant.dtype == "bool" else "int64"
                )
                if values.ndim == 1 and len(values) <= _LONGEST_SHAPE:
                    new[constant] = pt.specify_shape(new[constant], values.shape)
        observed = snapshot.data
        if only is None:
            observed = {name: data(f"{name}_data", values) for name, values in observed.items()}
        register(source, dict(zip(variables, retyped(variables, new), strict=True)), observed)
    return model, numbers


def _is_number(variable: Tensor) -> bool:
    """Whether it is a constant that can become an input."""
    if not isinstance(variable, pt.TensorConstant) or variable.dtype.startswith("complex"):
        return False
    values = np.asarray(variable.data)
    if values.size <= 1 and np.isin(values, _STRUCTURAL).all():
        return False
    return bool((np.abs(values.astype(float)) < 2**53).all())  # so neither infinite nor rounded


def _sizes(rv: Tensor) -> list[Tensor]:
    """Return the inputs that may set an unknown's shape, and so must stay constants."""
    op, dist_params = rv.owner.op, parameters(rv)
    sizes = [
        value for value in rv.owner.inputs if value not in dist_params and hasattr(value, "dtype")
    ]
    # An integer parameter may be a size too, as LKJ's n and a random walk's steps are.
    counts = [value for value in dist_params if value.dtype.startswith("int")]
    return sizes + counts if op.ndim_supp and hasattr(op, "fgraph") else sizes


def _key(model: PyMCModel) -> Hashable:
    """Return a key for all that the density, Deterministics and draws are computed from."""
    roles = model.free_RVs, model.observed_RVs, model.deterministics, model.potentials
    graphs = [variable for role in roles for variable in role]
    graphs += [model.rvs_to_values[rv] for rv in model.observed_RVs]
    starts = []
    for rv in model.free_RVs:
        transform, start = model.rvs_to_transforms[rv], model.rvs_to_initial_values[rv]
        starts.append((type(transform), start if start is None else np.asarray(start).tobytes()))
        if transform is not None:
            free = transform.forward(rv, *rv.owner.inputs)
            graphs += [free, transform.backward(free, *rv.owner.inputs)]
            graphs += [pt.as_tensor(transform.log_jac_det(free, *rv.owner.inputs))]
    names = tuple(tuple(variable.name for variable in role) for role in roles)
    return names, tuple(starts), flattened(graphs)
