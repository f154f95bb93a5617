"""Turns any PyMC or Bambi model into a `Model`."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayeskit.errors import InputError
from bayeskit.model import Model, require_model
from bayeskit.process import exclusive

__all__ = ["as_model", "from_pymc", "portable"]


def from_pymc(pm_model: Any, potentials: Mapping[str, str] | None = None) -> Model:
    """Take a copy of a PyMC or Bambi model, whose priors can then be swapped by name.

    The copy holds the data as they are now, and the original is never altered.

    Parameters
    ----------
    pm_model
        A ``pm.Model`` or a ``bambi.Model``.
    potentials
        Says of each ``pm.Potential``, by name, whether it is ``"prior"`` or ``"likelihood"``.
        A fit does not need to know. Evidence, power-scaling and verdicts ask when they do.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as mine:
    ...     effect = pm.Normal("effect", 0, 2)
    ...     y = pm.Normal("y", effect, pm.HalfNormal("noise", 1), observed=[0.3, 1.1, 0.8])
    >>> dict(bk.from_pymc(mine).with_priors(effect="StudentT(3, 0, 2)").priors)
    {'effect': StudentT(3, 0, 2), 'noise': HalfNormal(1)}
    """
    is_bambi = _is_model_of("bambi", pm_model)
    if not (is_bambi or _is_model_of("pymc", pm_model)):
        raise InputError(f"pm_model={pm_model!r:.60} must be a pm.Model or a bambi.Model.")

    from bayeskit.graph import Snapshot, frozen, potential_roles
    from bayeskit.model.user_model import UserModel

    with exclusive():
        if is_bambi:
            from bayeskit.factories.regression.bambi_model import from_bambi, summary_of

            (model, aliases), summary = from_bambi(pm_model), summary_of(pm_model)
        else:
            model, aliases, summary = frozen(pm_model), {}, ""
            if sys.modules.get("bambi"):  # it may be the PyMC model inside one of Bambi's
                from bayeskit.factories.regression.bambi_model import unclipped

                model = unclipped(model)
        roles = potential_roles(model, {} if potentials is None else potentials)
        snapshot = Snapshot(model, aliases, roles)
    return Model.of(UserModel(snapshot, summary=summary), **snapshot.priors)


def as_model(model: object) -> Model:
    """Return a `Model` as it is, and convert a PyMC or Bambi model by `from_pymc`."""
    raw = is_model(model) and not isinstance(model, Model)
    return from_pymc(model) if raw else require_model(model)


def is_model(given: object) -> bool:
    """Whether `as_model` accepts it."""
    return isinstance(given, Model) or _is_model_of("pymc", given) or _is_model_of("bambi", given)


def portable(model: Model) -> Model:
    """Return the model in a form that shares one compile with others of its structure."""
    return replace(model, likelihood=model.likelihood.portable())


def _is_model_of(library: str, candidate: object) -> bool:
    """Whether it is a model of this library, without importing the library to find out."""
    if library not in sys.modules:
        return False
    module = sys.modules[library]
    return isinstance(candidate, module.model.core.BaseModel if library == "pymc" else module.Model)
