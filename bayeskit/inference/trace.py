"""A fit's draws as ArviZ expects them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeskit.inference.quantities import Quantities, variable_names
from bayeskit.numerics import Array

MAX_GROUPS = 2000
MAX_GROUP_NUMBERS = 50_000_000


def build(quantities: Quantities, stats: Mapping[str, Array]) -> Any:
    import xarray as xr

    model, shape = quantities.model, quantities.shape
    coords: dict[str, Any] = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    variables, labels = {}, {}
    for name in variable_names(model):
        axes, own = model.likelihood.axes.get(name, {}), model.shape(name)
        size = int(np.prod(own))
        if name not in quantities.arrays and not 0 < size <= min(
            MAX_GROUPS, MAX_GROUP_NUMBERS / np.prod(shape)
        ):
            continue
        draws = np.moveaxis(np.concatenate(list(quantities.blocks(name))), 0, -1)
        variables[name] = ("chain", "draw", *axes), draws.reshape(*shape, *own)
        labels |= {dim: list(values) for dim, values in axes.items()}

    groups = model.likelihood.axes.get("theta", {}) if not model.likelihood.opaque else {}
    observed = {
        name: (
            list(groups) or [f"{name}_dim_{axis}" for axis in range(max(np.ndim(values), 1))],
            np.atleast_1d(values),
        )
        for name, values in model.likelihood.observed.items()
    }
    stats = stats or {"diverging": np.zeros(shape, bool)}
    attrs = {"inference_library": "bayeskit", "sample_dims": ["chain", "draw"]}
    return xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset(variables, coords | labels, attrs),
            "sample_stats": xr.Dataset(
                {name: (("chain", "draw"), values) for name, values in stats.items()}, coords, attrs
            ),
            "observed_data": xr.Dataset(
                observed, {dim: list(values) for dim, values in groups.items()}
            ),
        }
    )
