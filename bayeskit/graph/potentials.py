"""Tells whether a ``pm.Potential`` is part of the prior or of the likelihood."""

import re
from collections.abc import Mapping

import numpy as np
import pymc as pm
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors, graph_inputs

from bayeskit.description import LIKELIHOOD, PRIOR
from bayeskit.errors import InputError, refuse_trace, unknown_name
from bayeskit.graph.distributions import is_discrete, operation, parameters, unknowns_in
from bayeskit.graph.tensors import Tensor

_NAMED_FOR_CENSORING = re.compile(r"(?<![a-z])cens|lc?cdf|surviv", re.IGNORECASE)
_DISTRIBUTION_FUNCTIONS = {"BetaInc", "Erf", "Erfc", "Erfcx", "GammaInc", "GammaIncC"}


def potential_roles(model: pm.Model, declared: object) -> dict[str, str]:
    """Return each Potential's role: as declared, or else as the model shows it, or else "".

    A Potential is likelihood if it uses an observed variable, if it holds the censored rows of one,
    or if nothing else can hold data.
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

    def is_likelihood(potential: Tensor) -> bool:
        if not observed:
            return len(names) == 1
        uses_data = not observed.isdisjoint(ancestors([potential]))
        return uses_data or any(_holds_censored_rows(model, potential, rv) for rv in observed)

    shown = {term.name: LIKELIHOOD if is_likelihood(term) else "" for term in model.potentials}
    return shown | dict(declared)


def _holds_censored_rows(model: pm.Model, potential: Tensor, observed: Tensor) -> bool:
    """Whether a Potential is the chance that further rows of a variable lie beyond their limits.

    Such rows depend on the same unknowns as the rows that were seen. A penalty may too, so unless
    its name speaks of censoring, it must involve all of several unknowns, the noise's among them,
    and either read limits of its own or evaluate a distribution function.
    """
    its_unknowns = set(unknowns_in(model, [potential]))
    shared = set(unknowns_in(model, parameters(observed)))
    if _NAMED_FOR_CENSORING.search(potential.name):
        return bool(its_unknowns) and its_unknowns <= shared
    by_parameter = {frozenset(unknowns_in(model, [p])) for p in parameters(observed)} - {
        frozenset()
    }
    if its_unknowns != shared or len(by_parameter) < 2 or is_discrete(observed):
        return False
    steps = (step.owner for step in ancestors([potential], blockers=shared) if step.owner)
    if _DISTRIBUTION_FUNCTIONS.intersection(map(operation, steps)):
        return True
    limits = set(graph_inputs([potential], blockers=shared)) - set(graph_inputs([observed]))
    return any(
        isinstance(limit, Constant) and np.ndim(limit.data) == 1 and np.unique(limit.data).size > 2
        for limit in limits
    )
