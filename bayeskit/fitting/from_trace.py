"""Make a fit from draws that the user already has, after checking that they are the model's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayeskit import progress
from bayeskit.errors import InferenceError, InputError
from bayeskit.factories import from_pymc
from bayeskit.fitting import methods, reading_traces
from bayeskit.fitting.methods import cheap_exact_posterior, choose_seed, prepare
from bayeskit.fitting.reading_traces import MISMATCH_ADVICE
from bayeskit.fitting.result import Fit
from bayeskit.model import Draws, Model
from bayeskit.numerics import Array, finite, quietly
from bayeskit.posterior import effective_size
from bayeskit.sampling import (
    MAX_DISAGREEMENT,
    Preconditioner,
    Region,
    Run,
    Sample,
    Symmetry,
    columns_of,
    components,
    coordinates_of,
    diagnose,
    leads_to,
    whole_target,
)

if TYPE_CHECKING:
    import xarray as xr

LEAST_ESS = 400  # the usual limit; `fit` asks for more, since it can take more draws
_MAX_STEIN_GAP = 4.0  # standard errors
_LEVELS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
_FAR_OUT = 30.0  # interquartile ranges, past which a draw adds no more to a spread
_FARTHEST = 1e100  # the coordinate of a draw that has rounded onto a bound


def from_trace(
    model: object,
    trace: xr.DataTree,
    potentials: Mapping[str, str] | None = None,
    seed: int | None = None,
    check: bool = True,
) -> Fit:
    """Make a fit from the result of ``pm.sample``, or of a Bambi model's ``fit``.

    Parameters
    ----------
    model
        The ``pm.Model``, ``bambi.Model`` or `Model` that was sampled, with the same data.
    trace
        Its ``posterior`` group must hold every free variable.
    potentials
        As in `from_pymc`.
    seed
        For whatever is computed from the fit. If left out, one is drawn and recorded.
    check
        If false, draws that have not converged, or miss a mode or a shelf, are accepted anyway.

    Raises
    ------
    InputError
        If the trace was sampled on other data, or under other priors.
    InferenceError
        If the draws fail their checks.

    Examples
    --------
    >>> model = bk.coin_bias(heads=20, tails=9)
    >>> round(bk.from_trace(model, bk.fit(model, seed=1).trace)["theta"].mean(), 1)
    0.7
    """
    seed = choose_seed(seed)
    if "posterior" not in getattr(trace, "children", ()):
        raise InputError(
            f"trace must be what pm.sample returns, with a posterior group, not a "
            f"{type(trace).__name__}. The model comes first: bk.from_trace(model, trace)."
        )
    converted = model if isinstance(model, Model) else from_pymc(model, potentials)
    exact = prepare(converted, "nuts") and cheap_exact_posterior(converted)
    drawn = reading_traces.sample_of(converted, trace)
    draws = {name: point.x for name, point in drawn.points.items()} | dict(drawn.latent)
    observed = {name: variable.values for name, variable in converted.likelihood.observed.items()}
    reading_traces.require_same_data(trace, _data_values(model) | observed)

    with progress.job("Checking"):
        run, gradients = _single_run(converted, draws, seed)
        confirmed = reading_traces.records_log_densities(trace, run.stats["lp"].ravel())
        confirmed = confirmed or _confirm_density(model, converted, trace, draws)
        drawn = replace(drawn, runs=(run,))
        checked = replace(diagnose(converted, None, drawn), least_ess=LEAST_ESS)
        fit = Fit(converted, "nuts", seed, run.draws.shape[:2], checked, exact, drawn)
        if not checked.ok:
            if not check:
                return fit
            raise InferenceError(
                f"{checked.sentence} Sample for longer, or let bk.fit sample the model. "
                "check=False returns the fit regardless, as does this error's .fit.",
                fit,
            )
        plausible = confirmed or _stein_gap(run.draws, gradients) < _MAX_STEIN_GAP
        if plausible and _has_one_mode(converted, draws):
            return fit
        return _checked_against_nuts(fit, confirmed, check)


def _data_values(given: object) -> dict[str, Array]:
    """Return the values of a PyMC model's ``pm.Data``, which are constants once it is frozen."""
    return {
        data.name: data.get_value() if hasattr(data, "get_value") else data.data
        for data in getattr(given, "data_vars", ())
    }


def _untransformed(given: object) -> set[str]:
    """Return the names of the variables that PyMC sampled with no Jacobian term.

    `from_pymc` gives them a transform that has one.
    """
    backend = getattr(given, "backend", None)  # of a Bambi model
    transforms = getattr(backend.model if backend else given, "rvs_to_transforms", {})
    return {
        rv.name
        for rv, transform in transforms.items()
        if transform is None or transform.name == "circular"
    }


def _confirm_density(given: object, model: Model, trace: xr.DataTree, draws: Draws) -> bool:
    """Return whether the trace records this model's density, under the sampled model's transforms.

    Raise if the recorded density shows that the trace is another model's.
    """
    if isinstance(given, Model):  # its PyMC model may have other transforms than the one sampled
        return bool(reading_traces.has_density_of(trace, model.to_pymc(), model, draws))
    sampled = model.likelihood.snapshot.model  # type: ignore[attr-defined]
    same = reading_traces.has_density_of(trace, sampled, model, draws, _untransformed(given))
    libraries = {node.attrs.get("inference_library") for node in trace.subtree}
    if same is False and libraries & {"pymc", "nutpie"}:
        raise InputError(
            "trace was sampled under other priors or on other data: the log density that it "
            f"records is not this model's. {MISMATCH_ADVICE}"
        )
    return bool(same)


def _single_run(model: Model, draws: Draws, seed: int) -> tuple[Run, Array]:
    """Return the draws as a run in PyMC's coordinates, and the log density's gradient at each."""
    target = whole_target(model).parameterised(centred=True)
    z = np.clip(coordinates_of(target, draws), -_FARTHEST, _FARTHEST)
    centre, scales = z.mean((0, 1)), z.std((0, 1)) + 1e-150
    region = Region(target, Preconditioner.diagonal(centre, scales), Symmetry.trivial(target.size))
    u = (z - centre) / scales
    heights, slopes = region.density(u.reshape(-1, target.size))
    run = Run(region, u, {"lp": heights.reshape(u.shape[:2])}, seed)
    return run, slopes.reshape(u.shape)


@quietly
def _stein_gap(u: Array, gradients: Array) -> float:
    """Return the largest departure of the draws from Stein's identities, in standard errors.

    If the draws follow the density, then E[gradient] = 0 and E[u * gradient] = -1.
    """
    # Where the data pin down only a sum of unknowns, their steep gradient drowns the prior's.
    # Multiplying by the draws' correlations cancels it, and both identities still hold.
    rows = u.reshape(-1, u.shape[-1])
    natural = np.linalg.multi_dot([gradients.reshape(rows.shape), rows.T, rows]) / len(rows)
    slopes = gradients, natural.reshape(u.shape)
    terms = np.moveaxis(np.concatenate([*slopes, *(u * slope + 1 for slope in slopes)], -1), -1, 0)
    if not np.isfinite(terms).all():
        return np.inf
    gaps = [abs(term.mean()) / term.std() * effective_size(term) ** 0.5 for term in terms]
    return float(np.nan_to_num(gaps, nan=np.inf).max())


@quietly
def _has_one_mode(model: Model, draws: Draws) -> bool:
    """Return whether the posterior has one mode and no shelf, and the draws lie on that mode.

    R-hat cannot see a mode or a shelf that no chain visited.
    """
    found, *others = components(model, {})
    if others or len(found.modes) * len(found.symmetry) > 1 or found.target.indicators:
        return False
    if found.has_shelves:
        return False
    last = {name: values[:, -1:] for name, values in draws.items()}
    density, ends = finite(found.target.density()), coordinates_of(found.target, last)[:, 0]
    return any(leads_to(density, z, found.modes[0]) for z in ends)


def _checked_against_nuts(fit: Fit, confirmed: bool, check: bool) -> Fit:
    """Compare the draws with a fresh run of NUTS, for when the cheap checks leave doubt."""
    model = fit.model
    fresh = methods.fit(model, seed=fit.seed).sample
    theirs, ours = columns_of(model, fit.sample), columns_of(model, fresh)
    gaps = {name: _cdf_gap(theirs[name], ours[name]) for name in theirs.keys() & ours.keys()}
    if any(run.region.shelf for run in fresh.runs):
        for name, gap in _spread_gaps(model, theirs, fresh).items():
            gaps[name] = max(gaps[name], gap)
    worst = max(sorted(gaps), key=gaps.__getitem__)
    if gaps[worst] <= MAX_DISAGREEMENT:
        return replace(fit, drawn=replace(fit.sample, runs=fresh.runs, weights=fresh.weights))
    doubt = f"the draws of {worst} are {gaps[worst]:.0f} standard errors from those of a fresh run"
    if not confirmed and len(fresh.runs) <= 1:
        raise InputError(
            f"trace was sampled under other priors or data: {doubt}. {MISMATCH_ADVICE}"
        )
    fit = replace(fit, diagnostics=replace(fit.diagnostics, doubt=doubt))
    if check:
        raise InferenceError(
            f"The chains miss a mode or a shelf of the posterior, or weigh it wrongly: {doubt}. "
            "Let bk.fit sample the model. check=False returns the fit regardless.",
            fit,
        )
    return fit


def _cdf_gap(first: Array, second: Array) -> float:
    """Return the largest gap between two samples' empirical CDFs, in standard errors."""
    gaps = [0.0]
    for quantile in np.quantile(np.r_[first.ravel(), second.ravel()], _LEVELS):
        one, other = ((chains <= quantile).astype(float) for chains in (first, second))
        chance = (one.sum() + other.sum()) / (one.size + other.size)
        variance = chance * (1 - chance) * (1 / effective_size(one) + 1 / effective_size(other))
        gaps.append(abs(one.mean() - other.mean()) / variance**0.5 if variance else 0.0)
    return max(gaps)


def _spread_gaps(model: Model, theirs: Mapping[str, Array], fresh: Sample) -> dict[str, float]:
    """Return each element's gap in spread between the trace and fresh runs, in standard errors.

    The spread is the mean squared distance from the median. A light shelf moves no quantile, and
    has few of the pooled draws, but the run on that shelf measures its effect on the spread well.
    """
    values = (run.region.target.values(run.symmetrised()) for run in fresh.runs)
    runs = [columns_of(model, Sample(points, latent=latent)) for points, latent in values]
    weights, gaps = np.r_[-1, fresh.weights], {}
    for name in set(theirs).intersection(*runs):
        low, middle, high = np.quantile(theirs[name], (0.25, 0.5, 0.75))
        distances = (np.abs(columns[name] - middle) / (high - low) for columns in (theirs, *runs))
        squares = [np.minimum(distance, _FAR_OUT) ** 2 for distance in distances]
        errors = [square.std() / effective_size(square) ** 0.5 for square in squares]
        gap = weights @ [square.mean() for square in squares]
        gaps[name] = float(abs(gap) / np.linalg.norm(weights * errors))
    return gaps
