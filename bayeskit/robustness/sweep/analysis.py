"""A posterior and a claim along one or two numbers of a prior."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from bayeskit import progress
from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import Estimate
from bayeskit.errors import InferenceError, InputError
from bayeskit.inference.fitting import choose_seed
from bayeskit.model.from_pymc import as_model
from bayeskit.model.model import Model
from bayeskit.numerics import Array
from bayeskit.robustness.sweep.grid import Grid
from bayeskit.robustness.sweep.result import COLUMNS, Sweep
from bayeskit.robustness.sweep.routes import Estimates, ExactRoute, SampledRoute
from bayeskit.robustness.sweep.tipping import Tipping, tipping_points

type Route = ExactRoute | SampledRoute


def sweep(
    model: Model,
    prior: str | Callable[..., object],
    over: Mapping[str, Any],
    on: str | None = None,
    target: str | None = None,
    claim: object = None,
    method: str = "nuts",
    seed: int | None = None,
) -> Sweep:
    """Vary one or two numbers of a prior, and find where a claim flips.

    Parameters
    ----------
    model
        From a factory such as `coin_bias`, or from `from_pymc`.
    prior
        Text in terms of the axes, such as ``"Beta(a, b)"`` or
        ``"(1 - w)*Beta(10, 2) + w*Beta(1, 1)"``, or a function from floats to a prior.
    over
        The values of each axis: one or two axes, and at most 100,000 points.
    on
        The parameter that takes the prior. Defaults to ``theta``.
    target
        The quantity to summarise. Defaults to the one in the claim, else to ``on``.
    claim
        Such as ``"P(theta > 0.6) >= 0.95"`` or ``"BF10(theta = 0.5) >= 3"``.
    method
        ``"nuts"`` samples a few of the priors and reweights their draws to the rest, adding
        more until every point is reliable. ``"exact"`` needs at most two unknowns.
    seed
        If left out, one is drawn and recorded.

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
    model = as_model(model)
    claim, seed = None if claim is None else Claim.of(claim), choose_seed(seed)
    grid = Grid.of(model, prior, over, on, claim)
    target = grid.default_target if target is None else target
    models, exact = grid.models(target, method)
    with progress.job("Sweeping"):
        if method == "nuts":
            try:
                return _run(grid, models, target, _sampled(grid, models, target, seed), exact)
            except InferenceError:
                if not exact:
                    raise
        return _run(grid, models, target, ExactRoute(seed), exact)


def _sampled(grid: Grid, models: Sequence[Model], target: str, seed: int) -> SampledRoute:
    priors = [model.priors[grid.holder] for model in models]
    fine = any(len(prior.pieces) > 1 or prior.support != priors[0].support for prior in priors)
    quantities = {target, grid.claim.event.quantity if grid.claim else target}
    return SampledRoute(grid.holder, quantities, seed, fine)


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
    def found_by(finder: Route) -> Tipping:
        return tipping_points(partial(_measure, grid, finder), claim, *grid.axes.values())

    with suppress(InferenceError):  # an integral that does not converge is left to the draws
        if exact and isinstance(route, SampledRoute):
            return found_by(ExactRoute(route.seed))
    return found_by(route)


def _outcomes(claim: Claim | None, *estimates: Array) -> dict[str, object]:
    if not claim:
        return dict.fromkeys(["holds", "settled", "value_bound"])
    return {
        "holds": claim.met_by(estimates[0]),
        "settled": claim.sides(*estimates) != 0,
        "value_bound": [Estimate(*row).bound_text for row in np.transpose(estimates).tolist()],
    }


def _measure(grid: Grid, route: Route, places: Array, claim: Claim) -> Estimates:
    models, found = {}, np.full((3, len(places)), np.nan)
    for index, place in enumerate(places.tolist()):
        # Between the points that were asked for, there need not be a prior.
        with suppress(InputError, LookupError, ArithmeticError):
            models[index] = grid.model_at([place])
    for chosen in progress.steps([models] if models else [], 2):  # half the bar is for the table
        found[:, list(chosen)] = route.values(list(chosen.values()), claim)
    return found[0], found[1], found[2]


def _evidence_ratios(grid: Grid, models: Sequence[Model], logs: Array, route: Route) -> Array:
    """An improper prior on another parameter is the same throughout, and cancels from a ratio."""

    def improper(model: Model) -> tuple[list[str], bool]:
        latent = any(variable.improper for variable in model.variables.values())
        return [name for name, prior in model.priors.items() if not prior.proper], latent

    own, baseline = improper(grid.model), np.nan
    if grid.holder not in own[0]:
        sampled = route if isinstance(route, SampledRoute) else None
        with suppress(InputError, InferenceError):
            grid.model.require_normalised_prior("An evidence ratio", grid.holder)
            grid.model.require_proper_posterior()
            sampled = sampled or SampledRoute(grid.holder, set(), route.seed, fine=True)
            (baseline,), _ = sampled.evidence([grid.model])
    return np.where([improper(model) == own for model in models], logs - baseline, np.nan)
