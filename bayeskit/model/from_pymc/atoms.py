"""Whether a Deterministic can put mass on a single value."""

from __future__ import annotations

import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import Shape, Shape_i

# By name, the operations that can be level over a region, or can splice a constant in.
_LEVELLING = (
    *("max", "min", "clip", "switch", "ifelse", "abs", "sort", "sign"),
    *("floor", "ceil", "round", "trunc", "intdiv", "join", "makevector", "incsubtensor", "scan"),
)


def may_have_atoms(model: pm.Model, name: str) -> bool:
    """False if the quantity is a smooth function of continuous variables."""
    unknowns = set(model.free_RVs)
    steps = list(ancestors([model[name]], blockers=unknowns))
    shapes = [s for s in steps if s.owner and isinstance(s.owner.op, Shape | Shape_i)]

    def varies(step: Variable) -> bool:
        return not unknowns.isdisjoint(ancestors([step], blockers=[*unknowns, *shapes]))

    def levels(step: Variable) -> bool:
        op = getattr(step.owner.op, "scalar_op", step.owner.op)
        kind = type(op).__name__.lower().replace("softmax", "")
        whole = not getattr(step.type, "dtype", "float").startswith("float")
        return whole or any(word in kind for word in _LEVELLING)

    inner = (step for step in steps if step.owner and step not in unknowns)
    return not varies(model[name]) or any(levels(step) and varies(step) for step in inner)
