"""A fit's draws as ArviZ and PyMC expect them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.fitting.quantities import Quantities
from bayeskit.model import draws as at_draws
from bayeskit.model import variable_names
from bayeskit.numerics import Array
from bayeskit.variable import Axes

if TYPE_CHECKING:
    import xarray as xr

MAX_GROUPS = 2000  # past either limit, a hierarchy's groups are drawn only if they are read
MAX_GROUP_NUMBERS = 50_000_000
_SAMPLE_DIMS = ("chain", "draw")
_JITTER = 1e-9

type Entries = dict[str, tuple[Axes, object]]  # each variable's axes and its array


def stored(quantities: Quantities, stats: Mapping[str, Array]) -> xr.DataTree:
    """Return a trace with only the groups that a saved result holds."""
    return _tree(quantities, _stored_groups(quantities, stats))


def complete(quantities: Quantities, stats: Mapping[str, Array]) -> xr.DataTree:
    """Return a trace with all that prediction, leave-one-out and power-scaling need.

    The costly arrays are computed when they are read.
    """
    groups = _stored_groups(quantities, stats)
    groups["posterior"] |= _further_variables(quantities, groups["posterior"])
    groups["constant_data"] = _constant_data(quantities)
    with suppress(NotApplicableError):  # a loaded PyMC model has no code
        groups |= _log_densities(quantities)
    return _tree(quantities, groups)


def _stored_groups(quantities: Quantities, stats: Mapping[str, Array]) -> dict[str, Entries]:
    model, most = quantities.model, min(MAX_GROUPS, MAX_GROUP_NUMBERS / math.prod(quantities.shape))
    names = variable_names(model)
    small = [n for n in names if n in quantities.arrays or 0 < model.variable(n).size <= most]
    stats = stats or {"diverging": np.zeros(quantities.shape, bool)}
    return {
        "posterior": {
            name: (model.variable(name).axes, _draws(quantities, name)) for name in small
        },
        "sample_stats": {name: ({}, values) for name, values in stats.items()},
        "observed_data": {
            name: (
                observed.axes or _numbered(name, np.shape(observed.values) or (1,)),
                np.atleast_1d(observed.values),
            )
            for name, observed in model.likelihood.observed.items()
        },
    }


def _draws(quantities: Quantities, name: str) -> Array:
    values = np.moveaxis(np.concatenate(list(quantities.blocks(name))), 0, -1)
    return values.reshape(*quantities.shape, *quantities.model.shape(name))


def _further_variables(quantities: Quantities, present: Entries) -> Entries:
    """Return the variables not yet ``present``. PyMC would silently draw them from the prior."""
    model = quantities.model
    found = {
        name: _lazy(quantities, model.variable(name).axes, partial(_draws, quantities, name))
        for name in variable_names(model)
        if name not in present and model.variable(name).size
    }
    # An array whose elements are of one family is a single variable of the PyMC model.
    apart = (name for name in model.unknowns if model.variable(name).element_of)
    return found | {
        name: ({}, quantities.arrays[name]) for name in apart if name in model.blueprint.forms
    }


def _constant_data(quantities: Quantities) -> Entries:
    """Return the ``pm.Data`` values, which PyMC compares with the model's to detect a change."""
    observed = quantities.model.likelihood.observed.values()
    axes = {np.shape(variable.values): variable.axes for variable in observed if variable.axes}
    return {
        name: (
            axes.get(np.shape(value)) or _numbered(name, np.shape(value)),
            np.asarray(value, float),
        )
        for name, value in quantities.model.blueprint.constants.items()
    }


def _log_densities(quantities: Quantities) -> dict[str, Entries]:
    model = quantities.model
    if not model.tractable:
        _ = model.graph  # a model loaded from a file must raise now, not when a value is read
    likelihood: Entries = {}
    for name, observed in model.likelihood.observed.items():
        shape = _term_shape(quantities, name, np.shape(observed.values))
        axes = observed.axes if shape == np.shape(observed.values) else {}
        compute = partial(_pointwise, quantities, name)
        likelihood[name] = _lazy(quantities, axes or _numbered(name, shape or (1,)), compute)
    roles = model.structure.potentials
    for name in filter(roles.get, at_draws.likelihood_potentials(model)):
        axes = _numbered(name, _term_shape(quantities, name, ()) or (1,))
        likelihood[name] = _lazy(quantities, axes, partial(_pointwise, quantities, name))
    # Nobody has said whether some Potential is a prior; or a prior has no density.
    if not all(roles.values()) or model.point_masses:
        return {"log_likelihood": likelihood}

    priors: Entries = {}
    for name, values in at_draws.log_priors(model, quantities.points).items():
        shaped = values.reshape(*quantities.shape, *model.shape(name))
        priors[name] = model.variable(name).axes, _not_constant(shaped)
    for name in at_draws.other_prior_terms(model):
        priors[name] = _lazy(quantities, {}, partial(_total, quantities, name))
    return {"log_likelihood": likelihood, "log_prior": priors}


def _term_shape(quantities: Quantities, name: str, pointwise: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape of a term's log density, which is smaller for multivariate data."""
    if quantities.model.tractable:
        return pointwise
    one = {key: values[:1, :1] for key, values in quantities.draws.items()}
    return at_draws.log_terms(quantities.model, [name], one)[0].shape[2:]


def _pointwise(quantities: Quantities, name: str) -> Array:
    model = quantities.model
    return at_draws.pointwise_log_likelihood(model, name, quantities.complete, quantities.draws)


def _total(quantities: Quantities, name: str) -> Array:
    [values] = at_draws.log_terms(quantities.model, [name], quantities.draws, summed=True)
    return _not_constant(values)


def _not_constant(log_density: Array) -> Array:
    """Jitter a constant log density, such as a flat prior's, on which ArviZ's psense raises."""
    if np.ptp(log_density):
        return log_density
    return log_density + _JITTER * np.random.default_rng(0).random(log_density.shape)


def _lazy(quantities: Quantities, axes: Axes, compute: Callable[[], Array]) -> tuple[Axes, object]:
    from bayeskit.fitting.lazy_array import lazy_array

    return axes, lazy_array(compute, (*quantities.shape, *map(len, axes.values())))


def _numbered(name: str, shape: tuple[int, ...]) -> Axes:
    return {f"{name}_dim_{axis}": range(length) for axis, length in enumerate(shape)}


def _tree(quantities: Quantities, groups: Mapping[str, Entries]) -> xr.DataTree:
    import xarray as xr

    def dataset(group: str, entries: Entries) -> xr.Dataset:
        drawn = not group.endswith("_data")
        leading = (
            dict(zip(_SAMPLE_DIMS, map(range, quantities.shape), strict=True)) if drawn else {}
        )
        variables = {name: ((*leading, *axes), array) for name, (axes, array) in entries.items()}
        labels = leading | {
            dim: ticks for axes, _ in entries.values() for dim, ticks in axes.items()
        }
        attrs = (
            {"inference_library": "bayeskit", "sample_dims": list(_SAMPLE_DIMS)} if drawn else {}
        )
        return xr.Dataset(
            variables, {dim: _coordinate(ticks) for dim, ticks in labels.items()}, attrs
        )

    datasets = {group: dataset(group, entries) for group, entries in groups.items()}
    return xr.DataTree.from_dict(_without_slashes(datasets))


def _without_slashes(groups: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """Replace "/" with "_" in every name, since a DataTree reads "/" as a path."""
    names = {
        name: {*map(str, [*dataset.variables, *dataset.dims])} for name, dataset in groups.items()
    }
    taken: set[str] = set().union(*names.values())
    renamed = {}
    for name in sorted(name for name in taken if "/" in name):
        renamed[name] = name.replace("/", "_")
        while renamed[name] in taken:
            renamed[name] += "_"
        taken.add(renamed[name])
    return {
        group: dataset.rename({name: renamed[name] for name in names[group] & renamed.keys()})
        for group, dataset in groups.items()
    }


def _coordinate(labels: Sequence[Hashable]) -> object:
    """Return labels as an xarray coordinate that keeps their types.

    NumPy would turn mixed labels into text, and cannot hold periods or zoned times.
    """
    import pandas as pd

    if isinstance(labels, range):
        return np.array(labels)
    if all(isinstance(label, str) for label in labels):
        return list(labels)
    return pd.Index(list(labels), tupleize_cols=False)
