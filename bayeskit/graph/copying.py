"""Copies of a PyMC model.

`frozen` detaches a user's model from their data and settings. `copied` then makes every variant of
it: with other priors, without a Potential, or with one variable declared anew. Both end in
`register`. PyMC's ``clone_model`` and ``do`` would not serve: they refuse initial values, reorder
the variables, and share the user's arrays.
"""

import copy
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval
from pymc.logprob.transforms import CircularTransform, Transform
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp, view_op
from pytensor.graph import Constant, FunctionGraph, Variable, graph_replace
from pytensor.graph.rewriting.basic import node_rewriter, out2in
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.rewriting.basic import constant_folding
from scipy import stats

from bayeskit.errors import InputError
from bayeskit.graph.declarations import Given
from bayeskit.graph.distributions import is_random, kind
from bayeskit.graph.tensors import (
    PyMCModel,
    Tensor,
    evaluated,
    graph_work,
    like,
    retyped,
    rewritten,
    substituted,
)
from bayeskit.internals import default_transform, unregister
from bayeskit.numerics import Array, Mask
from bayeskit.variable import Axes


def variables_of(model: PyMCModel) -> list[Tensor]:
    """Return a model's named variables other than its data."""
    return [*model.free_RVs, *model.deterministics, *model.observed_RVs, *model.potentials]


def observed_data(model: PyMCModel) -> dict[str, Array]:
    """Return the values of each observed variable, or refuse those that NUTS cannot use."""
    values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    if is_random(*values):
        raise InputError("The model draws minibatches, which NUTS cannot use. Pass all the data.")
    names = [rv.name for rv in model.observed_RVs]
    data = dict(zip(names, map(np.array, evaluated(*_lowered(values))), strict=True))
    for name, array in data.items():
        if not np.isfinite(array).all():
            raise InputError(f"The data of {name} hold NaN or infinite values. Drop or fill them.")
    return data


@graph_work()
def frozen(model: PyMCModel) -> PyMCModel:
    """Return a copy that shares nothing with the model, and has constant data and dimensions."""
    if model.parent is not None:
        raise InputError(f"{model.name!r} is nested in another model. Pass the outermost one.")
    if not model.free_RVs:
        raise InputError("The model has no unknowns, so there is nothing to fit.")
    data, named = observed_data(model), [*variables_of(model), *model.data_vars]
    graphs = retyped(named, {variable: _detached(variable) for variable in graph_inputs(named)})
    graphs = _lowered(rewritten(graphs, _without_view))
    with pm.Model(model=None) as result:
        register(model, dict(zip(named, graphs, strict=True)), data)
    return _complete_limits(result)


def copied(
    source: PyMCModel,
    declare: Callable[[], Mapping[str, Tensor]] = dict,
    coords: Axes | None = None,
) -> PyMCModel:
    """Return a copy of a frozen model, with some of its variables replaced.

    ``declare`` is called inside the new model, and returns the replacements by name. Under an
    observed variable's name, it returns that variable's data.
    """
    inputs = graph_inputs(variables_of(source))
    swaps = {rng: _detached(rng) for rng in inputs if isinstance(rng.type, RandomType)}
    with pm.Model(coords=coords, model=None) as model:
        new = dict(declare())
        data = {rv.name: new.pop(rv.name) for rv in source.observed_RVs if rv.name in new}
        swaps |= {source[name]: replacement for name, replacement in new.items()}
        _register_substituted(source, swaps, data or observed_data(source))
    return model


def given_priors(source: PyMCModel, given: Given) -> dict[str, Tensor]:
    """Declare the unknowns for which ``given`` has a prior or a known value, for `copied`."""
    free = (rv.name for rv in source.free_RVs)
    return {name: given.parameter(name) for name in free if given.has_parameter(name)}


def with_flat_priors(source: PyMCModel, starts: Mapping[str, Array]) -> PyMCModel:
    """Return a copy in which these unknowns are flat and unbounded, with these initial values."""

    def declare() -> dict[str, Tensor]:
        return {name: pm.Flat(name, shape=x.shape, initval=x) for name, x in starts.items()}

    return copied(source, declare)


def without(source: PyMCModel, potentials: Collection[str]) -> PyMCModel:
    """Return a copy without these Potentials."""
    model = copied(source)
    for name in potentials:
        unregister(model, name)
    return model


def redeclared(source: PyMCModel, name: str, declare: Callable[[Tensor], Tensor]) -> PyMCModel:
    """Return a copy with one unknown declared anew by ``declare``, which gets the old variable."""
    with copied(source) as both:
        places, old = {rv: place for place, rv in enumerate(both.free_RVs)}, both[name]
        unregister(both, name)
        new = declare(old)
    both.free_RVs.sort(key=lambda rv: places.get(rv, places[old]))
    with pm.Model(model=None) as model:
        _register_substituted(both, {old: new}, observed_data(source))
    return model


def _register_substituted(
    source: PyMCModel, swaps: Mapping[Tensor, Tensor], data: Mapping[str, Tensor]
) -> None:
    kept = [variable for variable in variables_of(source) if variable not in swaps]
    register(source, dict(zip(kept, substituted(kept, swaps), strict=True)), data)


def register(
    source: PyMCModel, copies: Mapping[Tensor, Tensor], data: Mapping[str, Tensor]
) -> None:
    """Add each variable's copy to the current model, in the role that it has in ``source``."""
    target = pm.modelcontext(None)
    for dim, labels in source.coords.items():
        if dim not in target.coords:
            [length] = evaluated(source.dim_lengths[dim])
            target.add_coord(dim, labels, length=pt.constant(int(length), dtype="int64"))
    taken = {copies.get(rv) for rv in source.basic_RVs}
    for old, new in copies.items():
        name, dims = old.name, source.named_vars_to_dims.get(old.name)
        if old in source.free_RVs:
            start, transform = source.rvs_to_initial_values.get(old), _transform(source, old, new)
            start = None if isinstance(start, str | Variable | None) else np.array(start)
            target.register_rv(new, name, dims=dims, default_transform=transform, initval=start)
        elif old in source.observed_RVs:
            target.register_rv(new, name, observed=data[name], dims=dims)
        else:
            if old not in source.data_vars:
                # A variable has one name, so one that is just another needs a node between them.
                new = view_op(new) if new in taken or not new.owner else new
                role = target.potentials if old in source.potentials else target.deterministics
                role.append(new)
            new.name = name
            target.add_named_variable(new, dims)
            taken.add(new)


def _transform(source: PyMCModel, old: Tensor, new: Tensor) -> Transform | None:
    """Return a copy's transform. The default stands in for none, so that NUTS meets no bound."""
    chosen = source.rvs_to_transforms[old]
    if chosen is None or not isinstance(old, pt.TensorVariable):
        default = default_transform(new)
        if chosen is not None and chosen.name != getattr(default, "name", None):
            raise InputError(f"Cannot read {old.name}'s transform. Write it without pymc.dims.")
        chosen = default
    # The circular transform is periodic, so NUTS could wander from period to period.
    return Interval(-np.pi, np.pi) if isinstance(chosen, CircularTransform) else chosen


def _detached(variable: Tensor) -> Tensor:
    """Return a graph's input with a copy of its value. Data become a constant."""
    if isinstance(variable.type, RandomType):
        return copy.deepcopy(variable)
    if isinstance(variable, SharedVariable):
        return variable.type.make_constant(variable.get_value(), variable.name)
    if isinstance(variable, Constant) and (variable.name or np.size(variable.data) > 1):
        return variable.type.make_constant(copy.deepcopy(variable.data), variable.name)
    return variable


@node_rewriter([ViewOp])  # type: ignore[untyped-decorator]
def _without_view(_graph: object, node: Tensor) -> list[Tensor]:
    """Drop the operation that ``pm.Deterministic`` adds, so that no reader need look past it."""
    return [node.inputs[0]]


def _lowered(graphs: list[Tensor]) -> list[Tensor]:
    """Convert graphs that were written with ``pymc.dims`` to those of plain tensors."""
    if not any(hasattr(graph.type, "dims") for graph in graphs):
        return graphs
    graphs = [pt.as_tensor(graph, allow_xtensor_conversion=True) for graph in graphs]
    graphs = rewrite_graph(graphs, include=("lower_xtensor",))
    streams = {
        variable: pt.random.shared_rng(seed=None)
        for variable in ancestors(graphs)
        if variable.owner and kind(variable) == "XRNGToRNG"
    }
    graphs = graph_replace(graphs, streams) if streams else graphs
    return rewrite_graph(graphs, include=(), custom_rewrite=out2in(constant_folding))


def _complete_limits(model: PyMCModel) -> PyMCModel:
    """Give a censored variable's uncensored rows limits too, in place.

    The likelihood needs none, but in replicates those rows would run past the end of the study.
    """
    for rv in model.observed_RVs:
        if kind(rv) != "CensoredRV":
            continue
        distribution, *limits = rv.owner.inputs[:3]
        if is_random(*limits, model.rvs_to_values[rv]):
            continue
        values, lower, upper = evaluated(model.rvs_to_values[rv], *limits)
        for place, sign, limit in ((1, -1.0, lower), (2, 1.0, upper)):
            if limit.shape != values.shape:
                continue
            censored = limit == values
            if censored.any() and np.isinf(limit[~censored]).all():
                is_count = distribution.dtype.startswith("int")
                flipped = sign * values.ravel().astype(limit.dtype)
                drawn = sign * _upper_limits(flipped, censored.ravel(), is_count)
                new = like(limits[place - 1], drawn.reshape(values.shape))
                graph = FunctionGraph(outputs=[rv], clone=False)
                graph.change_node_input(rv.owner, place, new, import_missing=True)
    return model


def _upper_limits(values: Array, censored: Mask, is_count: bool) -> Array:
    """Draw each uncensored row's limit from those at or beyond its value.

    The limits' distribution is the Kaplan-Meier estimate, with censoring as the event. So if a
    study ended at one time, every row gets that time.
    """
    # An uncensored row was seen to end before any limit that it ties with.
    just_before = np.nextafter(values, -np.inf)
    sample = stats.CensoredData(uncensored=values[censored], right=just_before[~censored])
    curve = stats.ecdf(sample).sf
    # The seed is fixed, since the same data must always give the same model.
    levels = curve.evaluate(just_before) * np.random.default_rng(0).random(len(values))
    drawn = np.append(curve.quantiles, np.inf)[np.searchsorted(-curve.probabilities, -levels)]
    beyond = values + 1 if is_count else np.nextafter(values, np.inf)
    return np.where(censored, values, np.maximum(drawn, beyond))
