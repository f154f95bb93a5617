"""Reads from a model's graph which unknowns each variable depends on, and whether smoothly."""

from collections.abc import Collection, Iterator

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors, walk

from bayeskit.description import Structure
from bayeskit.errors import InputError
from bayeskit.graph.distributions import is_random, kind, log_mass
from bayeskit.graph.snapshot import Snapshot
from bayeskit.graph.tensors import evaluated, like

SHAPES = {"Shape", "Shape_i"}  # operations that ignore their input's values
_INDEXING = {"AdvancedSubtensor", "AdvancedSubtensor1", "Subtensor"}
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


def may_have_atoms(model: pm.Model, name: str) -> bool:
    """Whether a Deterministic can put mass on one value, as no smooth function of unknowns does."""
    unknowns = set(model.free_RVs)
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
    return not varies(model[name]) or any(makes_atoms(step) and varies(step) for step in inner)
