"""Make a fit from draws that the user already has, after checking that they are the model's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayeskit import progress
from bayeskit.errors import InferenceError, InputError
from bayeskit.factories import from_pymc
from bayeskit.fitting import methods, reading_traces, without_gradient
from bayeskit.fitting.methods import cheap_exact_posterior, choose_seed, prepare
from bayeskit.fitting.reading_traces import MISMATCH_ADVICE
from bayeskit.fitting.rerunning import recommended_setting
from bayeskit.fitting.result import Fit
from bayeskit.model import Draws, Model
from bayeskit.numerics import Array, finite, quietly
from bayeskit.posterior import effective_size
from bayeskit.sampling import (
    MAX_DISAGREEMENT,
    USUAL_ESS,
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

_CAREFUL = 0.95  # the target acceptance to go on with, after divergences
_CLEAR_DISAGREEMENT = 10.0  # standard errors, which draws that fail their checks understate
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
        If false, the draws are taken as they are. Otherwise a trace that narrowly fails its checks
        is only a starting point for more sampling, and the fit's notes say so.

    Raises
    ------
    InputError
        If the trace was sampled on other data, or under other priors.
    InferenceError
        If the draws are far from convergence, or miss a mode or a shelf.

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

    with progress.job("Checking the trace"):
        if converted.has_gradient:
            drawn = replace(drawn, runs=(_as_run(converted, draws, seed),))
            checked = replace(diagnose(converted, None, drawn), least_ess=USUAL_ESS)
        else:
            checked = without_gradient.diagnosed(converted, drawn)
        checked = replace(checked, from_trace=True)
        fit = Fit(converted, "nuts", seed, drawn.stats["diverging"].shape, checked, exact, drawn)
        confirmed = _confirm_density(model, converted, trace, draws)
        if not checked.ok:
            return _sampled_on(fit, confirmed) if check else fit
        if not converted.has_gradient:
            return fit if confirmed else _checked_against_fresh_run(fit, confirmed, check)
        plausible = confirmed or _is_plausible(drawn.runs[0], trace)
        if plausible and _has_one_mode(converted, draws, drawn.is_interpreted):
            return fit
        return _checked_against_fresh_run(fit, confirmed, check)


def _sampled_on(failed: Fit, confirmed: bool) -> Fit:
    """Return a sound fit that starts from a trace which narrowly fails its checks."""
    model, before, (chains, draws) = failed.model, failed.diagnostics, failed.shape
    if before.is_hopeless:
        raise InferenceError(
            f"{before.sentence} That is too far from convergence to build on. Let bk.fit sample "
            "the model. check=False returns the fit regardless, as does this error's .fit.",
            failed,
        )
    if not model.has_gradient and confirmed:
        drawn, checked = without_gradient.sample(model, failed.seed, draws, chains, failed.sample)
        fit = replace(
            failed, shape=drawn.stats["diverging"].shape, diagnostics=checked, drawn=drawn
        )
        methods.require_sound(fit)
    else:
        # The draws may be biased, so they only choose the settings.
        setting = recommended_setting(failed)
        setting = setting._replace(target_accept=_CAREFUL) if before.divergences else setting
        fit = methods.fit_from(setting, model, "nuts", failed.seed)
        if not confirmed and (doubt := _disagreement(failed, fit.sample, _CLEAR_DISAGREEMENT)):
            raise InputError(
                f"trace was sampled under other priors or data: {doubt}. {MISMATCH_ADVICE}"
            )
    note = (
        f"The trace narrowly failed its checks ({'; '.join(before.problems)}), so bayeskit took it "
        "as a starting point and sampled on."
    )
    return replace(
        fit,
        diagnostics=replace(fit.diagnostics, notes=(*fit.diagnostics.notes, note), from_trace=True),
    )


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


def _as_run(model: Model, draws: Draws, seed: int) -> Run:
    """Return the draws as a run in PyMC's coordinates."""
    # A model that NumPy evaluates is small, and its machine code serves every data set.
    target = whole_target(model, interpreted=not model.tractable).parameterised(centred=True)
    z = np.clip(coordinates_of(target, draws), -_FARTHEST, _FARTHEST)
    centre, scales = z.mean((0, 1)), z.std((0, 1)) + 1e-150
    region = Region(target, Preconditioner.diagonal(centre, scales), Symmetry.trivial(target.size))
    return Run(region, (z - centre) / scales, {}, seed)


def _is_plausible(run: Run, trace: xr.DataTree) -> bool:
    """Return whether the draws could be from the density, judging by its values and gradients."""
    region, u = run.region, run.draws
    heights, slopes = region.target.density(region.preconditioner)(u.reshape(-1, u.shape[-1]))
    is_recorded = reading_traces.records_log_densities(trace, heights)
    return is_recorded or _stein_gap(u, slopes.reshape(u.shape)) < _MAX_STEIN_GAP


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
def _has_one_mode(model: Model, draws: Draws, interpreted: bool) -> bool:
    """Return whether the posterior has one mode and no shelf, and the draws lie on that mode.

    R-hat cannot see a mode or a shelf that no chain visited.
    """
    found, *others = components(model, {}, interpreted)
    if others or len(found.modes) * len(found.symmetry) > 1 or found.target.indicators:
        return False
    if found.has_shelves or found.peaks_mislead:
        return False
    last = {name: values[:, -1:] for name, values in draws.items()}
    density, ends = finite(found.target.density()), coordinates_of(found.target, last)[:, 0]
    return any(leads_to(density, z, found.modes[0]) for z in ends)


def _disagreement(fit: Fit, fresh: Sample, limit: float = MAX_DISAGREEMENT) -> str:
    """Describe how a fit's draws differ from fresh ones, or return "" if they agree."""
    model = fit.model
    theirs, ours = columns_of(model, fit.sample), columns_of(model, fresh)
    gaps = {name: _cdf_gap(theirs[name], ours[name]) for name in theirs.keys() & ours.keys()}
    if any(run.region.shelf for run in fresh.runs):
        for name, gap in _spread_gaps(model, theirs, fresh).items():
            gaps[name] = max(gaps[name], gap)
    worst = max(sorted(gaps), key=gaps.__getitem__)
    if gaps[worst] <= limit:
        return ""
    return f"the draws of {worst} are {gaps[worst]:.0f} standard errors from those of a fresh run"


def _checked_against_fresh_run(fit: Fit, confirmed: bool, check: bool) -> Fit:
    """Compare the draws with fresh ones, for when the cheap checks leave doubt."""
    fresh = methods.fit_from(recommended_setting(fit), fit.model, "nuts", fit.seed).sample
    if not (doubt := _disagreement(fit, fresh)):
        return replace(fit, drawn=replace(fit.sample, runs=fresh.runs, weights=fresh.weights))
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
