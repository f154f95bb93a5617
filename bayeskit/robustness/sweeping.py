"""A posterior and a claim along one or two numbers of a prior."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from bayeskit import progress
from bayeskit.decisions.claims import Claim
from bayeskit.errors import InferenceError, InputError
from bayeskit.factories.model import Model, require_model
from bayeskit.inference.exact import Exact
from bayeskit.inference.fitting import choose_seed, prepare
from bayeskit.inference.quantities import locate
from bayeskit.numerics import Array
from bayeskit.robustness.sweep_grid import Grid
from bayeskit.robustness.sweep_result import COLUMNS, Sweep
from bayeskit.robustness.sweep_routes import ExactRoute, SampledRoute, Values
from bayeskit.robustness.tipping import Tipping, tipping_points

__all__ = ["Sweep", "sweep"]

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
        ``"(1 - w)*Beta(10, 2) + w*Beta(1, 1)"``, or a function of them that returns a prior.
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
        more until every point is reliable. ``"exact"`` needs a model with one unknown.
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
    require_model(model)
    claim, seed = None if claim is None else Claim.of(claim), choose_seed(seed)
    grid = Grid.of(model, prior, over, model.main if on is None else on, claim)
    if target is None:
        target = claim.event.quantity if claim else grid.on
    models = [grid.model_at(point) for point in grid.points]
    # What is left to check depends only on which parameters are unknown.
    kinds = {tuple(each.unknowns): each for each in models}.values()
    exact = all([prepare(each, method) for each in kinds])  # noqa: C419
    for each in kinds:
        locate(each, target)
        if claim:
            claim.check(each)

    with progress.job("Sweeping"):
        if method == "nuts":
            try:
                return _run(grid, models, target, _sampled(grid, models, target, seed), exact)
            except InferenceError:
                if not exact:
                    raise
        return _run(grid, models, target, ExactRoute(seed), exact)


def _sampled(grid: Grid, models: Sequence[Model], target: str, seed: int) -> SampledRoute:
    # A hyperprior is varied as part of the whole prior that holds it.
    (name,) = (n for n, prior in models[0].priors.items() if grid.on in dict(prior.nested(n)))
    priors = [model.priors[name] for model in models]
    fine = any(len(prior.pieces) > 1 or prior.support != priors[0].support for prior in priors)
    return SampledRoute(
        name, {target, grid.claim.event.quantity if grid.claim else target}, seed, fine
    )


def _run(grid: Grid, models: Sequence[Model], target: str, route: Route, exact: bool) -> Sweep:
    import pandas as pd

    claim, tipping = grid.claim, Tipping([], [], False)
    if claim and len(grid.axes) == 1:
        finder = ExactRoute(route.seed) if exact else route
        tipping = tipping_points(partial(_measure, grid, finder), claim, *grid.axes.values())
    columns: dict[str, Any] = route.rows(models, target, claim)
    columns["holds"] = claim.met_by(columns["value"]) if claim else None
    proper = [model.unknowns[grid.on].proper for model in models]
    ratios = columns["log_evidence"] - _baseline_evidence(grid, route)
    columns["log_evidence_ratio"] = np.where(proper, ratios, np.nan)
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
    )


def _measure(grid: Grid, route: Route, places: Array, claim: Claim) -> Values:
    models, found = {}, np.full((2, len(places)), np.nan)
    for index, place in enumerate(places.tolist()):
        # Between the points that were asked for, there need not be a prior.
        with suppress(InputError, LookupError, ArithmeticError):
            models[index] = grid.model_at([place])
    if models:
        for _ in progress.steps([0], 2):
            found[:, list(models)] = route.values(list(models.values()), claim)
    return found[0], found[1]


def _baseline_evidence(grid: Grid, route: Route) -> float:
    """An improper prior on another parameter is the same throughout, and cancels from a ratio."""
    model = grid.model
    if grid.on in model.unknowns:
        if not model.unknowns[grid.on].proper:
            return np.nan
    elif grid.on not in model.known and not model.likelihood.proper:
        return np.nan
    with suppress(InputError, InferenceError):
        model.require_proper_posterior()
        if exact := Exact.of(model):
            return exact.log_evidence
        sampled = (
            route
            if isinstance(route, SampledRoute)
            else _sampled(grid, [model], grid.on, route.seed)
        )
        return float(sampled.evidence([model])[0][0])
    return np.nan
