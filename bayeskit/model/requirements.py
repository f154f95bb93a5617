"""Refusals of a model that an analysis cannot take. Each names the analysis, given as ``what``."""

from collections.abc import Collection

from bayeskit.errors import InputError, NotApplicableError
from bayeskit.formatting import listed
from bayeskit.model.specification import Specification, replacing_priors


def require_proper_priors(model: Specification, what: str) -> None:
    if not model.proper:
        which = listed(f"{name} ~ {p}" for name, p in model.priors.items() if not p.proper)
        raise NotApplicableError(
            f"{what} is undefined under an improper prior "
            f"({which or 'a flat one in the PyMC model'}). Give every unknown a proper prior."
        )


def require_normalised_prior(model: Specification, what: str, quantity: str | None = None) -> None:
    """Refuse if a Potential or a constraint leaves the prior, or a quantity's, unnormalised."""
    for name in _sources(model, [quantity]) if quantity else [""]:
        model.structure.require_normalised(what, model.holder(name))


def _sources(model: Specification, quantities: Collection[str]) -> list[str]:
    """Return the variables behind these quantities, and those a belief may link to them."""
    texts = [*quantities, *(belief.quantity for belief in model.beliefs if quantities)]
    return [name for text in texts for name in model.names.sources(text)]


def require_reach(
    model: Specification, changed: Collection[str], quantities: Collection[str]
) -> None:
    """Refuse a change of priors that cannot move the fit to the data, or these quantities."""
    structure = model.structure
    targets = [model.holder(name) for name in _sources(model, quantities)]
    if changed and not any(structure.reaches(model.holder(name), targets) for name in changed):
        raise InputError(
            f"Changing {listed(changed)} reaches neither the data nor "
            f"{listed(quantities) or 'any other quantity'}, so it would test nothing. "
            "Connect it in the model, or vary another prior."
        )


def require_no_point_mass(model: Specification, what: str) -> None:
    if model.point_masses:
        priors = listed(f"{name} ~ {model.unknowns[name]}" for name in model.point_masses)
        raise NotApplicableError(
            f"{what} cannot take a prior with a point mass ({priors}). Give the model to "
            "bk.fit or bk.sensitivity, or vary the point's weight with bk.sweep."
        )


def require_no_beliefs(model: Specification, what: str) -> None:
    if model.beliefs:
        kind = "a prior on a derived quantity" if replacing_priors(model) else "a belief"
        raise NotApplicableError(
            f"{what} cannot take {kind} into account "
            f"({listed(map(str, model.beliefs))}). "
            "State it as a parameter's prior instead, or use the model without it."
        )
