"""Copies of a PyMC model that share nothing with it."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import CircularTransform
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, graph_replace
from pytensor.graph.rewriting.basic import out2in
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.rewriting.basic import constant_folding

from bayeskit.errors import InputError
from bayeskit.formatting import listed
from bayeskit.graph.tensors import PyMCModel, Tensor, evaluated, graph_work, substituted
from bayeskit.internals import default_transform, dim_lengths
from bayeskit.numerics import Array
from bayeskit.process import silenced

# PyMC warns against using a GP object with a copy, which nobody else can reach here.
_GP_WARNING = "Detected variables likely created by GP"


def frozen(model: PyMCModel) -> PyMCModel:
    """Return a copy with constant data and dimensions, keeping only numeric initial values."""
    if model.parent is not None:
        raise InputError(f"{model.name!r} is nested in another model. Pass the outermost one.")
    if not model.free_RVs:
        raise InputError("The model has no unknowns, so there is nothing to fit.")
    if discrete := [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]:
        raise InputError(
            f"The model has discrete unknowns, which NUTS cannot sample: {listed(discrete)}. Sum "
            "them out, as pm.Mixture does for labels, or drop rows whose counts are missing."
        )
    starts = {
        rv.name: np.array(value)
        for rv, value in model.rvs_to_initial_values.items()
        if value is not None and not isinstance(value, str | pytensor.graph.Variable)
    }
    with silenced(_GP_WARNING):
        result = _in_order(
            clone(_with_default_transforms(_lowered(freeze_dims_and_data(clone(model))))), model
        )
    for name, value in starts.items():
        result.set_initval(result[name], value)
    return result


def _with_default_transforms(model: PyMCModel) -> PyMCModel:
    """Switch default transforms back on. The posterior is the same, and NUTS meets no bound."""
    untransformed = (rv for rv in model.free_RVs if model.rvs_to_transforms[rv] is None)
    changes = {
        rv: default for rv in untransformed if (default := default_transform(rv)) is not None
    }
    change = pm.model.transform.conditioning.change_value_transforms
    return change(model, changes) if changes else model


def _lowered(model: PyMCModel) -> PyMCModel:
    """Convert a model written with ``pymc.dims`` to one of plain tensors."""
    variables = [*model.basic_RVs, *model.deterministics, *model.potentials]
    if all(isinstance(variable, pt.TensorVariable) for variable in variables):
        return model

    def plain(variable: Tensor) -> Tensor:
        return pt.as_tensor(variable, allow_xtensor_conversion=True)

    data = [plain(model.rvs_to_values[rv]) for rv in model.observed_RVs]
    graphs = rewrite_graph([*map(plain, variables), *data], include=("lower_xtensor",))
    streams = {
        variable: pt.random.shared_rng(seed=None)
        for variable in ancestors(graphs)
        if variable.owner and type(variable.owner.op).__name__ == "XRNGToRNG"
    }
    graphs = graph_replace(graphs, streams) if streams else graphs
    graphs = rewrite_graph(graphs, include=(), custom_rewrite=out2in(constant_folding))
    observed = dict(zip(model.observed_RVs, evaluated(*graphs[len(variables) :]), strict=True))
    with pm.Model(model=None) as result:
        _add_coords(model)
        for old, new in zip(variables, graphs, strict=False):
            dims = model.named_vars_to_dims.get(old.name)
            if old not in model.basic_RVs:
                _declare_like(model, old, new)
                continue
            result.register_rv(new, old.name, observed=observed.get(old), dims=dims)
            transforms = model.rvs_to_transforms[old], result.rvs_to_transforms[result[old.name]]
            if len({getattr(transform, "name", None) for transform in transforms}) > 1:
                raise InputError(f"Cannot read {old.name}'s transform. Write it without pymc.dims.")
    return result


def _declare_like(source: PyMCModel, old: Any, new: Any) -> None:
    declare = pm.Potential if old in source.potentials else pm.Deterministic
    declare(old.name, new, dims=source.named_vars_to_dims.get(old.name))


def _add_coords(source: PyMCModel) -> None:
    target = pm.modelcontext(None)
    for dim, labels in source.coords.items():
        if dim not in target.coords:
            target.add_coord(dim, labels, length=int(evaluated(source.dim_lengths[dim])[0]))


@contextmanager
def _starts_set_aside(model: PyMCModel) -> Iterator[None]:
    starts = model.rvs_to_initial_values
    with graph_work():
        kept = dict(starts)
        starts.update(dict.fromkeys(kept))
        try:
            yield
        finally:
            starts.update(kept)


def clone(model: PyMCModel) -> PyMCModel:
    """Return a copy that shares no arrays and has no initial values, which PyMC cannot copy."""
    with silenced(_GP_WARNING):
        with _starts_set_aside(model):
            graph, _ = fgraph_from_model(model)
        named = {v for v in graph.inputs if v.name in model.named_vars}
        named |= set(dim_lengths(graph))
        arrays = [(v, _detached(v)) for v in graph_inputs(graph.outputs) if v not in named]
        graph.replace_all([pair for pair in arrays if pair[1] is not None], import_missing=True)
        result = model_from_fgraph(graph, mutate_fgraph=True)
        # The circular transform is periodic, so NUTS could wander from period to period.
        circle = pm.distributions.transforms.Interval(-np.pi, np.pi)
        changes = {
            rv: circle
            for rv, transform in result.rvs_to_transforms.items()
            if isinstance(transform, CircularTransform)
        }
        change = pm.model.transform.conditioning.change_value_transforms
        return _in_order(change(result, changes) if changes else result, model)


def _in_order(result: PyMCModel, model: PyMCModel) -> PyMCModel:
    """Sort a copy's variables as they were declared, since PyMC's copying reorders them."""
    order = {v.name: place for place, v in enumerate(model.basic_RVs + model.deterministics)}
    for variables in (result.free_RVs, result.observed_RVs, result.deterministics):
        variables.sort(key=lambda variable: order[variable.name])
    return result


def _detached(variable: Tensor) -> Any:
    if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType):
        return variable.type.make_constant(variable.get_value())
    if isinstance(variable, Constant) and np.size(variable.data) > 1:
        return variable.type.make_constant(copy.deepcopy(variable.data), variable.name)
    return None


def replay(source: PyMCModel, values: Mapping[str, Any], data: Mapping[str, Any]) -> None:
    """Add a model's variables to the current one, with ``values`` in place of some unknowns."""
    copied = with_starts(source)
    swaps = {copied[name]: value for name, value in values.items()}
    _register(copied, swaps, data)


def rewired(
    source: pm.Model, name: str, declare: Callable[[Tensor], Tensor], data: Mapping[str, Array]
) -> pm.Model:
    """Return a copy with one unknown declared anew by ``declare``, which gets the old variable."""
    copied = with_starts(source)
    old, declared = copied.named_vars.pop(name), list(copied.free_RVs)
    copied.named_vars_to_dims.pop(name, None)
    with copied:
        new = declare(old)
    places = {rv: place for place, rv in enumerate(declared)}
    copied.free_RVs.sort(key=lambda rv: places.get(rv, places[old]))
    with pm.Model(model=None) as result:
        _register(copied, {old: new}, data)
    return result


def with_starts(source: pm.Model) -> pm.Model:
    """Return a `clone` that keeps the initial values."""
    copied = clone(source)
    for rv, start in source.rvs_to_initial_values.items():
        copied.rvs_to_initial_values[copied[rv.name]] = start
    return copied


def _register(source: pm.Model, swaps: Mapping[Tensor, Tensor], data: Mapping[str, Array]) -> None:
    every = (*source.basic_RVs, *source.deterministics, *source.potentials)
    kept = [variable for variable in every if variable not in swaps]
    redeclare(source, dict(zip(kept, substituted(kept, swaps), strict=True)), data)


def redeclare(source: pm.Model, remade: Mapping[Tensor, Tensor], data: Mapping[str, Array]) -> None:
    """Add each remade variable to the current model, in the role that it has in ``source``."""
    target = pm.modelcontext(None)
    _add_coords(source)
    for old, new in remade.items():
        name, dims = old.name, source.named_vars_to_dims.get(old.name)
        if old in source.free_RVs:
            transform, start = source.rvs_to_transforms[old], source.rvs_to_initial_values.get(old)
            target.register_rv(new, name, dims=dims, default_transform=transform, initval=start)
        elif old in source.observed_RVs:
            target.register_rv(new, name, observed=data[name], dims=dims)
        else:
            _declare_like(source, old, new)
