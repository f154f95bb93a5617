"""What a fit keeps of its draws and its costly results, and how it is made from them again."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from bayeskit.errors import InferenceError, InputError
from bayeskit.exact import Exact
from bayeskit.fitting import Fit
from bayeskit.model import Model, Points
from bayeskit.numerics import Array, Indices, PrecisePoint
from bayeskit.robustness import Reweighted
from bayeskit.sampling import Diagnostics, Evidence, Mixing, Sample

if TYPE_CHECKING:
    import pandas as pd


def log_to_store(point: PrecisePoint) -> Array | None:
    """Return the point's log, or None if it can be recomputed exactly from ``x``."""
    return None if np.array_equal(point.log, PrecisePoint.at(point.x).log, True) else point.log


def log1m_to_store(point: PrecisePoint) -> Array | None:
    """Return the point's log(1 - x), or None if it can be recomputed exactly from ``x``."""
    return (
        None if np.array_equal(point.log1m, PrecisePoint.at(point.x).log1m, True) else point.log1m
    )


def make_point(x: Array, log: Array | None, log1m: Array | None) -> PrecisePoint:
    plain = PrecisePoint.at(x)
    return PrecisePoint(
        x, plain.log if log is None else log, plain.log1m if log1m is None else log1m
    )


class Resampled(NamedTuple):
    """Draws that repeat those of another fit, which are stored once for all that do so."""

    source: Array
    picks: Indices

    def draws(self) -> Array:
        return self.source.reshape(-1, *self.source.shape[2:])[self.picks]


def resampled_arrays(fit: Fit) -> dict[int, Resampled]:
    """Return a shorter form for each of a reweighted fit's arrays, by the array's identity."""
    if not isinstance(fit, Reweighted):
        return {}
    ours, theirs, found = _arrays_of(fit), _arrays_of(fit.source), {}
    for key in ours.keys() & theirs.keys():
        if np.array_equal((short := Resampled(theirs[key], fit.picks)).draws(), ours[key]):
            found[id(ours[key])] = short
    return found


def traced_arrays(fit: Fit, posterior: Mapping[Any, Any]) -> dict[int, str]:
    """Return the name in the file's trace of each array that it holds, by the array's identity."""
    return {
        id(array): name
        for (_, name), array in _arrays_of(fit).items()
        if name in posterior
        and np.array_equal(with_flat_elements(posterior[name].values), array)
        and posterior[name].dtype == array.dtype
    }


def with_flat_elements(draws: Array) -> Array:
    return draws.reshape(*draws.shape[:2], math.prod(draws.shape[2:])) if draws.ndim > 2 else draws


def _arrays_of(fit: Fit) -> dict[tuple[str, str], Array]:
    points = fit.sample.points.items()
    return {
        **{(part, name): x for name, point in points for part, x in point._asdict().items()},
        **{("statistic", name): values for name, values in fit.sample.stats.items()},
        **{("derived", name): draws for name, draws in derived_draws(fit).items()},
    }


def derived_draws(fit: Fit) -> dict[str, Array]:
    elsewhere = {*fit.sample.points, *_groups_drawn_on_demand(fit)}
    return {name: draws for name, draws in fit.quantities.arrays.items() if name not in elsewhere}


def _groups_drawn_on_demand(fit: Fit) -> list[str]:
    return ["theta"] if fit.model.groups else []


def restore_groups(fit: Fit, posterior: Mapping[str, Array]) -> None:
    """Give a hierarchy its groups' draws from the trace, which is the only place they are stored.

    Drawing them again might give other numbers.
    """
    derived = cast(dict[str, Array], fit.sample.derived)
    for name in posterior.keys() & _groups_drawn_on_demand(fit):
        # Each group's draws lie together, as when they were drawn, so sums round alike.
        derived[name] = np.moveaxis(np.moveaxis(posterior[name], -1, 0).copy(), 0, -1)


def _cached(fit: Fit, topic: str) -> dict[tuple[Any, ...], Any]:
    """Return the memo's entries whose keys are ``(topic, ...)``, by the rest of the key."""
    return {key[1:]: entry for key, entry in fit.memo.items() if key[0] == topic}


def summaries_of(fit: Fit, groups: bool) -> dict[float, pd.DataFrame]:
    """Return the fit's summary tables, keyed by the probability of their intervals."""
    fit.statistics(groups=groups)
    found = _cached(fit, "statistics" if groups else "shared statistics")
    return {prob: table for (prob,), table in found.items()}


def bayes_factors_of(fit: Fit) -> list[dict[str, object]]:
    """Return a record of each Bayes factor that the fit has computed.

    ``closed`` says which ends belong to the null, and is empty where that cannot matter.
    """
    return [
        {"quantity": quantity, "lower": lower, "upper": upper, "closed": closed, "bf10": bf10}
        for (quantity, lower, upper, *closed), bf10 in _cached(fit, "bf10").items()
    ]


def evidence_of(fit: Fit) -> Evidence | None:
    if fit.model.proper and not fit.exact:
        # A fit that was saved without its evidence raises InputError.
        with suppress(InferenceError, InputError):
            return fit.evidence
    return fit.memo.get("evidence")


def make(
    *,
    model: Model,
    method: str,
    seed: int,
    shape: tuple[int, int],
    diagnostics: Diagnostics,
    has_exact: bool,
    points: Points,
    stats: Mapping[str, Array],
    derived: Mapping[str, Array],
    summaries: Mapping[float, pd.DataFrame],
    summaries_without_groups: Mapping[float, pd.DataFrame],
    component_weights: Mapping[str, pd.DataFrame],
    bayes_factors: Sequence[Mapping[str, Any]],
    evidence: Evidence | None = None,
    power_scale: pd.DataFrame | None = None,
    convergence: Mapping[str, Mixing] | None = None,
    exact_tables: bool = False,
    least_draws: int = 1000,
) -> Fit:
    memo: dict[object, object] = {
        **{("statistics", prob): table for prob, table in summaries.items()},
        **{("shared statistics", prob): table for prob, table in summaries_without_groups.items()},
        **{("weights", name): table for name, table in component_weights.items()},
        **{
            ("bf10", bf["quantity"], bf["lower"], bf["upper"], *bf["closed"]): bf["bf10"]
            for bf in bayes_factors
        },
        "evidence": evidence,
        "power_scale": power_scale,
    }
    latent = {name: derived[name] for name in model.latent if name in derived}
    fit = Fit(
        model=model,
        method=method,
        seed=seed,
        shape=shape,
        diagnostics=diagnostics,
        # An exact posterior that the fit was saved without would replace its numbers.
        exact=Exact.of(model) if has_exact else None,
        drawn=Sample(points, stats, derived=derived, latent=latent),
        memo={key: entry for key, entry in memo.items() if entry is not None},
        exact_tables=exact_tables,
        least_draws=least_draws,
    )
    if convergence is not None:
        vars(fit)["mixing"] = convergence
    return fit
