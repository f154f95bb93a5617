"""Which of a hierarchy's levels the data pin down, so that they are better sampled centred."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeskit.inference.runs import Run
from bayeskit.numerics import quietly

_DRAWS, _STEP = 400, 1e-3
_DOMINANT = 3.0  # a typical group's precision, given all else, over that of its prior alone


@quietly
def well_informed(run: Run) -> frozenset[str]:
    """The levels in which the data outweigh the prior at every draw. Those have no funnel."""
    own = replace(run.region.target, kept_centred=frozenset())
    coordinates = own.graph.coordinates
    levels = [name for name in own.group_level if coordinates.depends_on_unknowns(name)]
    if not (levels and own.model.latent):
        return frozenset()
    rows = run.coordinates.reshape(-1, own.size)
    values = run.region.target.to_centred(rows[:: max(len(rows) // _DRAWS, 1)])
    centred, noncentred = own.parameterised(centred=True), own.parameterised(centred=False)
    density, z, rng = centred.density(), noncentred.from_centred(values), np.random.default_rng(0)
    slopes, found = density(values)[1], set()
    for name in levels:
        place, nudged, moved = own.slices[name], z.copy(), values.copy()
        nudged[:, place] += _STEP * rng.choice([-1, 1], z[:, place].shape)
        moved[:, place] = noncentred.to_centred(nudged)[:, place]
        changes = slopes - density(moved)[1]
        precisions = (changes * (moved - values))[:, place] / _STEP**2
        if np.median(precisions, axis=1).min() > _DOMINANT:
            found.add(name)
    return frozenset(found)
