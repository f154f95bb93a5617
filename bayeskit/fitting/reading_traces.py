"""Read the draws in a trace from PyMC or Bambi, and check it against the model."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.errors import InputError
from bayeskit.formatting import listed
from bayeskit.model import Draws, Model, derive, free_values
from bayeskit.numerics import Array, PrecisePoint, quietly
from bayeskit.sampling import Sample
from bayeskit.variable import element_labels

if TYPE_CHECKING:
    import xarray as xr

    from bayeskit.graph import PyMCModel

MISMATCH_ADVICE = "Pass the model as it was when sampled, or fit this one with bk.fit."
_CHECKED = 40  # draws whose log density is computed again
# Statistics of PyMC's Slice and Metropolis steps. They move some unknowns after NUTS has recorded
# its log density, which then belongs to no draw.
_OTHER_STEPS = {"nstep_in", "scaling"}
_ROUNDING = 1e-3  # nats; a change of prior this small moves no mean by over a thousandth of an sd
# ArviZ's name for each statistic, and nutpie's.
_STATS = {
    "diverging": "diverging",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
}


def group(trace: xr.DataTree, name: str) -> Mapping[str, xr.DataArray]:
    found = trace[name].data_vars if name in trace.children else {}
    return {str(key): values for key, values in found.items()}


def sample_of(model: Model, trace: xr.DataTree) -> Sample:
    """Return the trace's draws of the model's free variables, with the sampler's statistics."""
    posterior = dict(group(trace, "posterior"))
    variables = dict.fromkeys(
        model.variable(n).element_of or n for n in (*model.unknowns, *model.latent)
    )
    # Bambi drops a non-centred effect's offsets, and moves its intercept back to zero predictors.
    for name in variables.keys() - posterior.keys():
        effect = name.removesuffix("_offset")
        if {effect, f"{effect}_sigma"} <= posterior.keys():
            posterior[name] = posterior[effect] / posterior[f"{effect}_sigma"]
    moved = {
        name: alias
        for alias in model.swappable
        if (name := model.likelihood.parameter_named(alias)) not in posterior and alias in posterior
    }
    if missing := [name for name in variables if name not in posterior and name not in moved]:
        raise InputError(
            f"trace has no draws of {listed(missing)}; it has {listed(posterior)}. "
            f"Keep every free variable when sampling. {MISMATCH_ADVICE}"
        )
    arrays = {name: _values(model, name, posterior[moved.get(name, name)]) for name in variables}
    if moved:
        at_zero = _as_sample(model, arrays | {name: 0 * arrays[name] for name in moved})
        rng = np.random.default_rng(0)
        shifts = derive(model, rng, model.complete(at_zero.points), at_zero.latent)
        arrays |= {name: arrays[name] - shifts[alias] for name, alias in moved.items()}

    recorded, shape = group(trace, "sample_stats"), next(iter(arrays.values())).shape[:2]
    stats = {}
    for ours, theirs in _STATS.items():
        statistic = recorded.get(ours, recorded.get(theirs))
        usable = statistic is not None and statistic.shape[:2] == shape
        values = np.asarray(statistic).reshape(*shape, -1).max(-1) if usable else np.zeros(shape)
        stats[ours] = values.astype(int if ours == "tree_depth" else bool)
    drawn = _as_sample(model, arrays)
    return Sample(drawn.points, stats, latent=drawn.latent)


def _values(model: Model, name: str, given: xr.DataArray) -> Array:
    """Return draws as (chain, draw) or (chain, draw, element), in the model's order of labels."""
    axes = model.variable(name).axes
    if not {"chain", "draw"} <= set(given.dims):
        raise InputError(f"trace has {name} along {given.dims}, but it needs chain and draw.")
    named = set(axes) <= set(given.dims)
    given = given.transpose("chain", "draw", *(axes if named else ()), ...)
    if given.shape[2:] != model.shape(name):
        raise InputError(
            f"trace has {name} with the shape {given.shape[2:]}, "
            f"but the model's is {model.shape(name)}. {MISMATCH_ADVICE}"
        )
    for dim, labels in axes.items() if named else ():
        theirs, ours = list(map(str, given[dim].values)), list(map(str, labels))
        if theirs != ours and sorted(theirs) == sorted(ours):
            given = given.isel({dim: [theirs.index(label) for label in ours]})
    values = np.array(given, float)
    if not values.size or not np.isfinite(values).all():
        raise InputError(f"trace has missing or infinite draws of {name}. Sample it again.")
    return values.reshape(*values.shape[:2], -1) if axes else values


def _as_sample(model: Model, arrays: Mapping[str, Array]) -> Sample:
    found = dict(arrays)
    for name, values in arrays.items():
        if name not in model.unknowns and name not in model.latent:
            labels = element_labels(name, model.variable(name).axes)
            found |= zip(labels, np.moveaxis(values, -1, 0), strict=True)
    for name in model.unknowns:
        lower, upper = model.support(name)
        if found[name].min() < lower or found[name].max() > upper:
            raise InputError(
                f"trace has draws of {name} that {model.unknowns[name]} rules out. "
                f"{MISMATCH_ADVICE}"
            )
    points = {name: PrecisePoint.at(found[name]) for name in model.unknowns}
    return Sample(points, latent={name: found[name] for name in model.latent})


def require_same_data(trace: xr.DataTree, data: Mapping[str, object]) -> None:
    """Raise if an array that the trace records differs from the one of its name in ``data``."""
    recorded = {**group(trace, "constant_data"), **group(trace, "observed_data")}
    for name in recorded.keys() & data.keys():
        ours, theirs = np.ravel(np.asarray(data[name], float)), np.ravel(recorded[name])
        if theirs.dtype.kind not in "biuf":
            continue
        if len(ours) != len(theirs) or not np.allclose(ours, theirs, 1e-6, 0, equal_nan=True):
            raise InputError(
                f"trace was sampled on other data: its {name} is not the model's. {MISMATCH_ADVICE}"
            )


def has_density_of(
    trace: xr.DataTree,
    pm_model: PyMCModel,
    model: Model,
    draws: Draws,
    untransformed: Collection[str] = (),
) -> bool | None:
    """Return whether the sampler recorded this model's log density, or None if that is unclear.

    The sampler added no Jacobian for the ``untransformed`` variables.
    """
    from bayeskit.graph import Batched, forward_transforms, graph_work, substituted

    values = free_values(model, model.graph, draws)
    size = len(next(iter(values.values())))
    if len(_recorded(trace)) != size:
        return None
    if any(rv.name not in values for rv in pm_model.free_RVs):  # it has them under other names
        return None
    rows = np.linspace(0, size - 1, _CHECKED).astype(int)
    with graph_work():
        inputs, transformed = forward_transforms(pm_model)
        total = pm_model.logp()
        if bare := [rv for rv in pm_model.free_RVs if rv.name in untransformed]:
            total -= pm_model.logp(bare) - pm_model.logp(bare, jacobian=False)
        function = Batched(inputs, substituted([total], transformed), {})
    [ours] = function([values[rv.name][rows] for rv in pm_model.free_RVs], {})
    return _agree(ours, _recorded(trace)[rows])


def records_log_densities(trace: xr.DataTree, log_densities: Array) -> bool:
    """Return whether these log densities, one for each draw, are those the sampler recorded."""
    recorded = _recorded(trace)
    return len(recorded) == len(log_densities) and bool(_agree(log_densities, recorded))


def _recorded(trace: xr.DataTree) -> Array:
    stats = group(trace, "sample_stats")
    found = stats.get("lp", stats.get("logp"))
    if found is None or _OTHER_STEPS & stats.keys():
        return np.empty(0)
    return np.ravel(found.transpose("chain", "draw", ...))


@quietly
def _agree(ours: Array, theirs: Array) -> bool | None:
    """Return whether two log densities match at each draw, or None if rounding leaves it open."""
    # NumPyro records its negative. A draw that rounded onto a bound has lost its density.
    gaps = min((ours - sign * theirs for sign in (1, -1)), key=lambda gaps: np.median(abs(gaps)))
    offset, size = np.median(gaps), np.abs(theirs).max()
    if not np.isfinite(offset):
        return None
    # A constant may be rounded once for each row of data, so the offset can grow with their number.
    # What varies between draws cannot: a prior moves it by as much at any size of data.
    variation = np.median(np.abs(gaps - offset))
    if abs(offset) > _ROUNDING + 1e-6 * size:
        return False
    if variation < _ROUNDING:
        return True
    single_precision = np.array_equal(theirs, theirs.astype(np.float32))
    return None if variation < (1e-6 if single_precision else 1e-13) * size else False
