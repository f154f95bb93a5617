"""Sampling until the checks pass."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from functools import cache

import numpy as np

from bayeskit.factories import Model
from bayeskit.factories.likelihood import LATENT
from bayeskit.inference import diagnostics, nuts
from bayeskit.inference.diagnostics import (
    DIVERGENCE_ALLOWANCE,
    MAX_R_HAT,
    MIN_ESS,
    Diagnostics,
    Mixing,
)
from bayeskit.inference.exact import Exact
from bayeskit.inference.quantities import element_names
from bayeskit.inference.sample import MAX_NUMBERS, Region, Sample, pooled, regions
from bayeskit.numerics import Array
from bayeskit.priors import Point

# (target acceptance, whether to switch to the other parameterisation)
_LADDER = [(0.8, False), (0.95, False), (0.95, True), (0.99, False), (0.99, True)]
_MOST_DRAWS = 64_000  # over all chains, unless more were asked for
_MOST_STEPS = 3_000_000  # gradients in one attempt, likewise
_WEIGHTY = 1e-3  # a run with a smaller share cannot move a summary


def sample(
    model: Model, exact: Exact | None, seed: int, draws: int, chains: int
) -> tuple[Sample, Diagnostics]:
    """The first attempt that passes without a divergence, or else the best one."""
    peaks = {name: exact.peaks(name) for name in exact.marginals} if exact else {}
    likelihood = model.likelihood
    ladder = [rung for rung in _LADDER if _is_flexible(model) or not rung[1]]
    if model.size == 1:  # bolder steps give half as many effective draws again
        ladder[0] = (0.65, False)
    warm_up = 500 if likelihood.layered else 250 if likelihood.opaque else 150
    places: dict[bool, list[Region]] = {}

    @cache
    def run(accept: float, switched: bool, draws: int, attempt: int) -> tuple[Sample, Diagnostics]:
        settings = nuts.Settings(draws, chains, warm_up * (2 if attempt else 1), accept)
        own = places.get(switched) or regions(model, switched, peaks)
        drawn = pooled(own, settings, seed, attempt)
        places[switched] = [each.region for each in drawn.runs]  # less any that repeat another
        return drawn, replace(_diagnose(model, exact, drawn), target_accept=accept)

    if likelihood.recentrable and _ess(first := run(0.8, False, draws, 0)[1]) < MIN_ESS:
        # Groups with plenty of data each mix far better centred, and then form no funnel.
        other = run(0.8, True, draws, 0)[1]
        if not other.divergences and _ess(other) > 2 * _ess(first):
            ladder = [(accept, not switched) for accept, switched in ladder]
        elif _ess(other) < _ess(first) / 2:
            ladder = [rung for rung in ladder if not rung[1]]

    asked, room = draws, min(_MOST_DRAWS, MAX_NUMBERS // _width(model))
    best: tuple[Sample, Diagnostics] | None = None
    rung = 0
    for attempt in range(len(ladder) + 4):
        drawn, checked = run(*ladder[min(rung, len(ladder) - 1)], draws, attempt)
        run.cache_clear()
        if checked.ok and not checked.divergences:
            return drawn, checked
        if best is None or _rank(checked) < _rank(best[1]):
            best = drawn, checked
        affordable = _MOST_STEPS / max(drawn.stats["n_steps"].mean(), 1)
        ess, most = _ess(checked), max(asked, int(min(room, affordable) // chains))
        slow = ess < MIN_ESS or checked.r_hat > MAX_R_HAT
        hopeless = ess * most / draws < MIN_ESS / 2 and draws >= 200
        if checked.divergences or hopeless or not slow or draws >= most:
            rung += 1
        if rung >= len(ladder) and (best[1].ok or hopeless or not slow or draws >= most):
            break
        if slow and not hopeless and (not checked.divergences or rung > 1):
            draws = math.ceil(draws * min(max(1.5 * MIN_ESS / max(ess, 1), 2), 50))
        draws = min(draws, most)
    assert best is not None
    return best


def _is_flexible(model: Model) -> bool:
    """Whether there is another parameterisation."""
    likelihood = model.likelihood
    if likelihood.layered:
        return likelihood.recentrable or len(model.unknowns) > len(model.priors)
    normal_like = any(prior.location or not prior.proper for prior in model.unknowns.values())
    return normal_like or likelihood.opaque or bool(likelihood.untangling(model.slots))


def _width(model: Model) -> int:
    """How many numbers are held for each draw."""
    derived = model.likelihood.derived_ranges if model.likelihood.opaque else ()
    return max(model.size, sum(math.prod(model.shape(name)) for name in derived))


def _ess(checked: Diagnostics) -> float:
    return min(checked.ess_bulk, checked.ess_tail)


def _rank(checked: Diagnostics) -> tuple[int, float, float]:
    return len(checked.problems), checked.divergences / checked.draws, -checked.ess_bulk


def _diagnose(model: Model, exact: Exact | None, drawn: Sample) -> Diagnostics:
    mixing: dict[str, Mixing] = {}
    for name, point in drawn.points.items():
        columns = _resolved(point, model.support(name))
        columns = columns.reshape(*columns.shape[:2], -1)
        labels = model.likelihood.latent_names if name == LATENT else element_names(model, name)
        mixing |= {label: Mixing.of(columns[..., index]) for index, label in enumerate(labels)}
    if len(drawn.runs) > 1:  # pooling at random would hide a run whose chains disagree
        weighty = itertools.compress(drawn.runs, drawn.weights > _WEIGHTY)
        every = (column for run in weighty for column in np.moveaxis(run.draws, -1, 0))
        worst, ceiling = max(map(diagnostics.r_hat, every)), np.nan_to_num(drawn.weight_ess)
        mixing = {
            name: Mixing(max(own.r_hat, worst), min(own.ess_bulk, ceiling), own.ess_tail)
            for name, own in mixing.items()
        }
    gaps = [
        diagnostics.disagreement(drawn.points[name].x, own.posterior)
        for name, own in (exact.marginals if exact else {}).items()
    ]
    stats, names = drawn.stats, sorted(mixing, key=lambda name: _position(model, name))
    centred = drawn.runs[0].region.target.centred
    return Diagnostics(
        mixing={name: mixing[name] for name in names},
        draws=stats["diverging"].size,
        divergences=int(stats["diverging"].sum()),
        tree_depth=int(stats["tree_depth"].max()),
        max_depth_hits=int(stats["reached_max_treedepth"].sum()),
        runs=len(drawn.runs),
        disagreement=max(gaps, default=None),
        notes=tuple(model.notes),
        # One divergence may be the only sign of a funnel that no chain could enter.
        allowance=0 if model.likelihood.may_funnel(centred) else DIVERGENCE_ALLOWANCE,
    )


def _position(model: Model, element: str) -> int:
    names, name = list(model.unknowns), element.partition("[")[0]
    return names.index(name) if name in names else len(names)


def _resolved(point: Point, support: tuple[float, float]) -> Array:
    """The values, or their logs where rounding to a bound has made ties of them."""
    if point.x.min() > support[0] and point.x.max() < support[1]:
        return point.x
    if support[1] == 1 and support[0] >= 0:
        return point.log - point.log1m
    return point.log if support[0] == 0 else point.x
