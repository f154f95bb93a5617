"""A fit's draws as ArviZ expects them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.factories.likelihood import Likelihood
from bayeskit.inference.quantities import Quantities, variable_names
from bayeskit.numerics import Array

if TYPE_CHECKING:
    import xarray as xr

MAX_GROUPS = 2000
MAX_GROUP_NUMBERS = 50_000_000
_SAMPLE_DIMS = ("chain", "draw")


def build(quantities: Quantities, stats: Mapping[str, Array]) -> Any:
    import xarray as xr

    coords = dict(zip(_SAMPLE_DIMS, map(np.arange, quantities.shape), strict=True))
    attrs = {"inference_library": "bayeskit", "sample_dims": list(_SAMPLE_DIMS)}
    variables, labels = _posterior(quantities)
    stats = stats or {"diverging": np.zeros(quantities.shape, bool)}
    statistics = {name: (_SAMPLE_DIMS, values) for name, values in stats.items()}
    groups = {
        "posterior": xr.Dataset(variables, coords | labels, attrs),
        "sample_stats": xr.Dataset(statistics, coords, attrs),
        "observed_data": xr.Dataset(*_observed(quantities.model.likelihood)),
    }
    return xr.DataTree.from_dict(_without_slashes(groups))


def _without_slashes(groups: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """A DataTree reads "/" as a path, so in a name it becomes "_"."""
    names = {name: {*map(str, [*own.variables, *own.dims])} for name, own in groups.items()}
    taken: set[str] = set().union(*names.values())
    renamed = {}
    for name in sorted(name for name in taken if "/" in name):
        renamed[name] = name.replace("/", "_")
        while renamed[name] in taken:
            renamed[name] += "_"
        taken.add(renamed[name])
    return {
        group: own.rename({name: renamed[name] for name in names[group] & renamed.keys()})
        for group, own in groups.items()
    }


def _coordinate(labels: Sequence[object]) -> object:
    """NumPy would turn mixed labels into text, and cannot hold periods or zoned times."""
    import pandas as pd

    if all(isinstance(label, str) for label in labels):
        return list(labels)
    return pd.Index(list(labels), tupleize_cols=False)


def _posterior(quantities: Quantities) -> tuple[dict[str, Any], dict[str, Any]]:
    model, shape = quantities.model, quantities.shape
    most = min(MAX_GROUPS, MAX_GROUP_NUMBERS / math.prod(shape))
    variables: dict[str, Any] = {}
    labels: dict[str, Any] = {}
    for name in variable_names(model):
        axes, own = model.likelihood.axes.get(name, {}), model.shape(name)
        if name in quantities.arrays or 0 < math.prod(own) <= most:
            draws = np.moveaxis(np.concatenate(list(quantities.blocks(name))), 0, -1)
            variables[name] = (*_SAMPLE_DIMS, *axes), draws.reshape(*shape, *own)
            labels |= {dim: _coordinate(values) for dim, values in axes.items()}
    return variables, labels


def _observed(likelihood: Likelihood) -> tuple[dict[str, Any], dict[str, Any]]:
    variables: dict[str, Any] = {}
    labels: dict[str, Any] = {}
    for name, given in likelihood.observed.items():
        axes, values = likelihood.observed_axes(name), np.atleast_1d(given)
        variables[name] = list(axes) or [f"{name}_dim_{i}" for i in range(values.ndim)], values
        labels |= {dim: _coordinate(own) for dim, own in axes.items()}
    return variables, labels
