"""Reads from a model's graph which unknowns each variable depends on, and whether smoothly."""

from collections.abc import Collection, Iterator

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors, walk

from bayeskit.description import Structure
from bayeskit.errors import InputError
from bayeskit.graph.distributions import is_discrete, is_random, kind, log_mass, unknowns_in
from bayeskit.graph.snapshot import Snapshot
from bayeskit.graph.tensors import Batched, evaluated, graph_work, like

SHAPES = {"Shape", "Shape_i"}  # operations that ignore their input's values
_INDEXING = {"AdvancedSubtensor", "AdvancedSubtensor1", "Subtensor"}
_DISTANCES, _FARTHEST_LOG = np.geomspace(0.1, 1e6, 200), 6.0  # at which to look for atoms
# By name, the operations that can be constant over a region, or can insert a constant.
_ATOM_MAKING = (
    *("max", "min", "clip", "switch", "ifelse", "abs", "sort", "sign"),
    *("floor", "ceil", "round", "trunc", "intdiv", "join", "makevector", "incsubtensor", "scan"),
)


def structure(snapshot: Snapshot, parameters: Collection[str]) -> Structure:
    """Return the model's `Structure`.

    ``parameters`` have bayeskit's priors, so they no longer depend on other unknowns.
    """
    model = snapshot.model
    named = [*model.basic_RVs, *model.deterministics, *model.potentials]
    scopes = {variable.name: sorted(scope(snapshot, parameters, variable)) for variable in named}
    masses, unnormalised = [], {}
    taken = set(map(snapshot.variable_of, parameters))
    for rv in (rv for rv in model.free_RVs if rv.name not in taken):
        try:
            shape = snapshot.unknowns[rv.name].start.shape
            masses.append(log_mass(rv, model.rvs_to_transforms[rv], shape))
        except InputError as reason:
            unnormalised[rv.name] = str(reason)
    return Structure(
        scopes | {name: [name] for name in parameters},
        list(snapshot.data),
        dict(snapshot.potentials),
        unnormalised,
        float(sum(masses)),
    )


def scope(snapshot: Snapshot, parameters: Collection[str], start: Variable) -> set[str]:
    """Return the unknowns that a variable depends on, itself included."""
    model, found = snapshot.model, set()
    free, observed = set(model.free_RVs), set(model.observed_RVs)

    def inputs(variable: Variable) -> Iterator[Variable]:
        if names := parameters_in(snapshot, parameters, variable):
            found.update(names)
        elif variable is start or variable not in observed:
            found.update([variable.name] if variable in free else [])
            if variable.owner and kind(variable) not in SHAPES:
                yield from (v for v in variable.owner.inputs if hasattr(v.type, "dtype"))

    for _ in walk([start], lambda variable: list(inputs(variable))):
        pass
    return found


def parameters_in(snapshot: Snapshot, parameters: Collection[str], variable: Variable) -> list[str]:
    """Return the parameters that a variable consists of: itself, or some of an array's elements."""
    model = snapshot.model
    if variable in model.free_RVs:
        return [name for name in parameters if snapshot.variable_of(name) == variable.name]
    if variable.owner and kind(variable) in _INDEXING:
        array, *indices = variable.owner.inputs
        elements = snapshot.elements(array.name) if array in model.free_RVs else []
        if elements and elements[0] in parameters and not is_random(*indices):
            picked = _picked(variable.owner, snapshot.unknowns[array.name].start.shape)
            return [elements[place] for place in picked]
    return []


def _picked(indexing: Apply, shape: tuple[int, ...]) -> list[int]:
    """Return the flat indices that an indexing operation reads."""
    array, *indices = indexing.inputs
    places = like(array, pt.as_tensor(np.arange(np.prod(shape)).reshape(shape)))
    [picked] = evaluated(indexing.op.make_node(places, *indices).default_output())
    return np.unique(picked).astype(int).tolist()


def may_have_atoms(snapshot: Snapshot, name: str) -> bool:
    """Whether a Deterministic can put mass on one value, as no smooth function of unknowns does."""
    model = snapshot.model
    unknowns = set(model.free_RVs)
    if model[name] in unknowns:
        return is_discrete(model[name])
    if any(map(is_discrete, unknowns_in(model, [model[name]]))):
        return True
    steps = list(ancestors([model[name]], blockers=unknowns))
    shapes = [s for s in steps if s.owner and kind(s) in SHAPES]

    def varies(step: Variable) -> bool:
        return not unknowns.isdisjoint(ancestors([step], blockers=[*unknowns, *shapes]))

    def makes_atoms(step: Variable) -> bool:
        op = getattr(step.owner.op, "scalar_op", step.owner.op)
        op_name = type(op).__name__.lower().replace("softmax", "")
        is_integer = not getattr(step.type, "dtype", "float").startswith("float")
        return is_integer or any(word in op_name for word in _ATOM_MAKING)

    inner = (step for step in steps if step.owner and step not in unknowns)
    is_suspect = any(makes_atoms(step) and varies(step) for step in inner)
    return not varies(model[name]) or (is_suspect and _repeats_a_value(snapshot, name))


def _repeats_a_value(snapshot: Snapshot, name: str) -> bool:
    """Whether a Deterministic takes one value at two of many points, near and far from the start.

    Clipping and padding make no atoms where they only guard a step, as in a convolution.
    """
    model, rng, points = snapshot.model, np.random.default_rng(0), []
    for rv in model.free_RVs:
        start = snapshot.unknowns[rv.name].unconstrained_start
        offsets = (_DISTANCES * rng.normal(size=(*start.shape[::-1], len(_DISTANCES)))).T
        if model.rvs_to_transforms[rv]:  # further out, it would round onto a bound
            offsets = rng.uniform(-_FARTHEST_LOG, _FARTHEST_LOG, offsets.shape)
        points.append(start + offsets)
    with graph_work():
        inputs = [model.rvs_to_values[rv] for rv in model.free_RVs]
        [values] = Batched(inputs, model.replace_rvs_by_values([model[name]]), {})(points, {})
    ordered = np.sort(values.reshape(len(values), -1), axis=0)
    return bool(((ordered[1:] == ordered[:-1]) & np.isfinite(ordered[1:])).any())
