"""A posterior and a claim along one or two numbers of a prior."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeskit import arguments, progress
from bayeskit.claims import Claim, Estimate
from bayeskit.errors import InferenceError, InputError
from bayeskit.fitting import Fit, evidence_of, needs_double_integral
from bayeskit.model import Model, replacing_priors, require_normalised_prior, require_proper_prior
from bayeskit.numerics import Array
from bayeskit.robustness.starting import Start, require_executor
from bayeskit.robustness.sweep.anchors import Anchors
from bayeskit.robustness.sweep.grid import Grid
from bayeskit.robustness.sweep.result import COLUMNS, Sweep
from bayeskit.robustness.sweep.routes import BranchFits, Estimates, FitRoute, SampledRoute
from bayeskit.robustness.sweep.tipping import Tipping, tipping_points

type Route = FitRoute | SampledRoute
type Evaluate = Callable[[Sequence[Model], Claim], Estimates]
type TextOrFunction = str | Callable[..., object]


def sweep(
    model: Model | Fit,
    prior: TextOrFunction | Mapping[str, TextOrFunction],
    over: Mapping[str, Any],
    on: str | None = None,
    target: str | None = None,
    claim: object = None,
    method: str = "nuts",
    seed: int | None = None,
    draws: int | None = None,
    executor: Executor | None = None,
) -> Sweep:
    """Vary one or two numbers of a prior, and find where a claim flips.

    Parameters
    ----------
    model
        From a factory such as `coin_bias`, or a PyMC or Bambi model. A `Fit` adds its
        draws to those that are reweighted.
    prior
        Text in terms of the axes, such as ``"Beta(a, b)"`` or
        ``"(1 - w)*Beta(10, 2) + w*Beta(1, 1)"``, or a function from floats to a prior.
        To vary several priors, map each quantity's name to one of these.
    over
        The values of each axis: one or two axes, and at most 100,000 points.
    on
        The parameter, derived quantity or expression that takes the prior, as in
        `Model.with_priors`. Defaults to ``theta``.
    target
        The quantity to summarise. Defaults to the one in the claim, else to ``on``.
    claim
        Such as ``"P(theta > 0.6) >= 0.95"`` or ``"BF10(theta = 0.5) >= 3"``.
    method
        ``"nuts"`` samples a few of the priors and reweights their draws to the rest, adding
        more until every point is reliable. ``"exact"`` needs at most two unknowns.
    seed
        If left out, it is the fit's own, or one is drawn and recorded.
    draws
        The fewest in each chain of each NUTS run.
    executor
        Any ``concurrent.futures.Executor``, for NUTS runs and exact rows. The results are the
        same on all.

    Raises
    ------
    InferenceError
        If a fit fails its checks, or 300 fits do not cover the grid, and there is no exact
        posterior to use instead.

    Examples
    --------
    >>> model, claim = bk.patty_tasting(13, 16), "P(theta > 0.6) >= 0.95"
    >>> result = bk.sweep(model, "Beta(a, a)", {"a": [0.5, 1, 2, 5]}, claim=claim, seed=1)
    >>> [round(a, 5) for a in result.tipping_points]
    [1.16463]
    """
    start, claim = Start.of(model, seed), None if claim is None else Claim.of(claim)
    least = 0 if draws is None else int(arguments.count("draws", draws, least=1))
    require_executor(executor)
    grid = Grid.of(start.model, prior, over, on, claim)
    target = grid.default_target if target is None else target
    with progress.job("Sweeping"):
        models, exact = grid.models(target, method)
        if any(model.point_masses for model in models):
            branches = BranchFits(start.seed, exact, least)
            return _run(grid, models, target, FitRoute(start.seed, branches=branches), exact)
        if method == "nuts":
            anchors = replace(_anchors(grid, models, target, start), draws=least, executor=executor)
            try:
                return _run(grid, models, target, SampledRoute(anchors), exact)
            except InferenceError:
                if not exact:
                    raise
        return _run(grid, models, target, FitRoute(start.seed, executor), exact)


def _anchors(grid: Grid, models: Sequence[Model], target: str, start: Start) -> Anchors:
    stated = ({**model.unknowns, **replacing_priors(model)} for model in models)
    names = [*grid.holders[:1], *grid.derived]  # only a lone prior on one number has bins
    priors = [each[name] for each in stated for name in names if name in each]
    fine = any(len(prior.pieces) > 1 or prior.support != priors[0].support for prior in priors)
    quantities = {target, *(grid.claim.quantities if grid.claim else ())}
    # The prior of the user's fit may have spikes or edges.
    anchor = None if start.model.point_masses else start.fit
    return Anchors(
        [*grid.holders, *grid.derived], quantities, start.seed, fine or bool(anchor), anchor
    )


def _run(grid: Grid, models: Sequence[Model], target: str, route: Route, exact: bool) -> Sweep:
    import pandas as pd

    claim, tipping = grid.claim, Tipping([], [], False)
    if claim and len(grid.axes) == 1:
        tipping = _tipping(grid, claim, route, exact)
    columns: dict[str, Any] = route.rows(models, target, claim)
    columns |= _outcomes(claim, columns["value"], columns["mcse"], columns["bound"])
    columns["log_evidence_ratio"] = _evidence_ratios(grid, models, columns["log_evidence"], route)
    axes = dict(zip(grid.labels, np.transpose(grid.points), strict=True))
    return Sweep(
        model=grid.model,
        template=grid.template,
        on=grid.on,
        target=target,
        claim=claim,
        axes=grid.labels,
        method="nuts" if route.fitted else "exact",
        seed=route.seed,
        anchors=route.fitted,
        table=pd.DataFrame(axes | {name: columns[name] for name in COLUMNS}),
        tipping_points=tipping.places,
        tipping_errors=tipping.errors,
        holds_at_first=tipping.holds_at_first,
        too_close=tipping.too_close,
    )


def _tipping(grid: Grid, claim: Claim, route: Route, exact: bool) -> Tipping:
    def found_by(evaluate: Evaluate) -> Tipping:
        return tipping_points(partial(_measure, grid, evaluate), claim, *grid.axes.values())

    with suppress(InferenceError):  # an integral that does not converge is left to the draws
        if exact and isinstance(route, SampledRoute):
            return found_by(partial(_exact_where_close, route))
    return found_by(route.values)


def _exact_where_close(route: SampledRoute, models: Sequence[Model], claim: Claim) -> Estimates:
    """Evaluate the claim exactly, but let draws replace a slow double integral in clear cases."""
    exactly = FitRoute(route.seed, route.anchors.executor).values
    if not needs_double_integral(models[0]):
        return exactly(models, claim)
    values, errors, bounds = found = np.array(route.values(models, claim))
    if close := np.flatnonzero(claim.sides(values, 2 * errors, bounds) == 0).tolist():
        found[:, close] = exactly([models[row] for row in close], claim)
    return found[0], found[1], found[2]


def _outcomes(claim: Claim | None, *estimates: Array) -> dict[str, object]:
    if not claim:
        return dict.fromkeys(["holds", "settled", "value_bound"])
    return {
        "holds": claim.met_by(estimates[0]),
        "settled": claim.sides(*estimates) != 0,
        "value_bound": [Estimate(*row).bound_text for row in np.transpose(estimates).tolist()],
    }


def _measure(grid: Grid, evaluate: Evaluate, places: Array, claim: Claim) -> Estimates:
    models, found = {}, np.full((3, len(places)), np.nan)
    for index, place in enumerate(places.tolist()):
        # Between the points that were asked for, there need not be a prior.
        with suppress(InputError, LookupError, ArithmeticError):
            models[index] = grid.model_at([place])
    if models:
        found[:, list(models)] = evaluate(list(models.values()), claim)
    return found[0], found[1], found[2]


def _evidence_ratios(grid: Grid, models: Sequence[Model], logs: Array, route: Route) -> Array:
    """Return each model's log evidence over the baseline's, or NaN where that is undefined.

    An improper prior on another parameter is the same throughout, and cancels from the ratio.
    """

    def improper(model: Model) -> tuple[list[str], bool]:
        latent = any(variable.improper for variable in model.variables.values())
        priors = {**model.priors, **model.normalised_priors}
        return [name for name, prior in priors.items() if not prior.proper], latent

    improper_in_baseline, baseline = improper(grid.model), np.nan
    if set(grid.holders).isdisjoint(improper_in_baseline[0]):
        with suppress(InputError, InferenceError):
            for holder in grid.holders:
                require_normalised_prior(grid.model, "An evidence ratio", holder)
            for quantity in grid.derived:
                require_proper_prior(grid.model, quantity, "An evidence ratio")
            grid.model.require_proper_posterior()
            if isinstance(route, SampledRoute) and not grid.model.point_masses:
                (baseline,), _ = route.evidence([grid.model])
            else:
                baseline = evidence_of(grid.model, route.seed).log
    if not all(name in grid.model.slots and name in models[0].slots for name in grid.holders):
        logs = logs - [_log_prior_mass(grid, model) for model in models]
        baseline -= _log_prior_mass(grid, grid.model)
    return np.where(
        [improper(model) == improper_in_baseline for model in models], logs - baseline, np.nan
    )


def _log_prior_mass(grid: Grid, model: Model) -> float:
    """Return the log mass that a constraint such as ordering leaves, which PyMC ignores."""
    structure = model.structure
    return structure.log_mass if structure.unnormalised.keys().isdisjoint(grid.holders) else np.nan
