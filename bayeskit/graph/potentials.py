"""Decides whether each Potential is a prior or part of the likelihood."""

from collections.abc import Collection, Mapping

import pymc as pm
from pytensor.graph.traversal import ancestors

from bayeskit.errors import InputError, refuse_trace, unknown_name
from bayeskit.graph.copying import with_starts
from bayeskit.structure import LIKELIHOOD, PRIOR


def roles(model: pm.Model, declared: object) -> dict[str, str]:
    """Return each Potential's role: as declared, or else as the model shows it, or else "".

    A Potential is likelihood if it uses an observed variable, or if nothing else can hold data.
    """
    refuse_trace(declared)
    if not isinstance(declared, Mapping):
        raise InputError(
            f"potentials={declared!r:.60} must map each Potential's name to "
            '"prior" or "likelihood", as in {"shrink": "prior"}.'
        )
    names = [potential.name for potential in model.potentials]
    for name, role in declared.items():
        if not names:
            raise InputError(
                f"potentials= names {name!r}, but the model has no Potential. Drop it."
            )
        if name not in names:
            raise unknown_name("Potential", name, names)
        if not isinstance(role, str) or role not in (PRIOR, LIKELIHOOD):
            raise InputError(f'potentials[{name!r}]={role!r:.60} must be "prior" or "likelihood".')
    observed = set(model.observed_RVs)
    alone = len(names) == 1 and not observed
    shown = {
        potential.name: LIKELIHOOD if alone or observed.intersection(ancestors([potential])) else ""
        for potential in model.potentials
    }
    return shown | dict(declared)


def without(model: pm.Model, names: Collection[str]) -> pm.Model:
    """Return a copy of the model without these Potentials."""
    result = with_starts(model)
    for name in names:
        result.potentials.remove(result.named_vars.pop(name))
        result.named_vars_to_dims.pop(name, None)
    return result
