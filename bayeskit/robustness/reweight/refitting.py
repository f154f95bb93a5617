"""Fitting another prior by the cheapest sound method: exactly, by reweighting, or by NUTS."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bayeskit.exact import Exact
from bayeskit.fitting import Fit, exact_fit, rerunning
from bayeskit.fitting.methods import fit_from, prepare
from bayeskit.fitting.rerunning import recommended_setting
from bayeskit.model import Model
from bayeskit.model.joint_prior import belief_mass
from bayeskit.numerics import Array, Indices
from bayeskit.robustness.reweight.anchors import unnormalised_evidence
from bayeskit.robustness.reweight.change import Change
from bayeskit.robustness.reweight.pareto import MAX_PARETO_K
from bayeskit.robustness.reweight.probes import covers
from bayeskit.robustness.reweight.weights import Weights, variance_inflation
from bayeskit.sampling.checking import columns_of, largest_gap, require_replaced_priors_known
from bayeskit.sampling.diagnostics import Diagnostics, Mixing
from bayeskit.sampling.evidence import Evidence
from bayeskit.sampling.runs import PRIOR, Sample, stream

_RESAMPLING = 101  # a random stream that no fit uses
_LEAST_ESS_SHARE = 2 / 3  # of the ESS that a fresh run of NUTS would have
_USUAL_DRAWS = 4000  # in such a run
_BLOCK = 64  # quantities whose ranks are held at once


@dataclass(frozen=True, eq=False, repr=False)
class Reweighted(Fit):
    """A fit whose draws are those of ``source``, resampled by importance weights."""

    source: Fit = field(kw_only=True)
    weights: Weights = field(kw_only=True)

    @property
    def evidence(self) -> Evidence:
        if self.exact:
            return super().evidence
        if "evidence" not in self.memo:
            before, weights = unnormalised_evidence(self.source), self.weights
            mass = belief_mass(self.model, stream(self.seed, PRIOR))
            error = math.hypot(before.error, weights.log_mean_error, mass.error)
            self.memo["evidence"] = Evidence(before.log + weights.log_mean - mass.log, error)
        return self.memo["evidence"]


def refit(baseline: Fit, model: Model) -> Fit:
    """Fit a model that differs from the baseline's, with the baseline's seed and settings."""
    fit = exact_or_reweighted(baseline, model)
    return fit or fit_from(
        recommended_setting(baseline), model, method_beside(baseline, model), baseline.seed
    )


def method_beside(baseline: Fit, model: Model) -> str:
    return "exact" if baseline.method == "exact" and Exact.of(model) else "nuts"


def exact_or_reweighted(baseline: Fit, model: Model) -> Fit | None:
    """Return the model's fit if it needs no run of NUTS to itself, and else None.

    An exact fit makes its draws only when they are read.
    """
    if exact := exact_fit(model, baseline.seed):
        return replace(exact, shape=baseline.shape, least_draws=baseline.least_draws)
    return reweighted(baseline, model)


def reweighted(baseline: Fit, model: Model) -> Fit | None:
    """Return the model's fit from the baseline's draws, or None unless every check passes.

    If only the ESS falls short, the baseline gets more draws.
    """
    prepare(model, "nuts")
    change = Change(baseline.model, model)
    if baseline.method == "exact" or not baseline.diagnostics.ok or not change.is_covered:
        return None
    if not (weights := _weights(baseline, change)):
        return None
    repeats = weights.repeats(stream(baseline.seed, _RESAMPLING))
    checked = _diagnostics(baseline, weights, repeats)
    ess = min(checked.ess_bulk, checked.ess_tail)
    if ess * rerunning.GROWTH < checked.least_ess or not covers(baseline, change, weights):
        return None
    is_thin = checked.ess_bulk < _LEAST_ESS_SHARE * min(baseline.diagnostics.ess_bulk, _USUAL_DRAWS)
    fuller = _from_more_draws(baseline, model) if is_thin or not checked.ok else None
    return fuller or _resampled(baseline, change, weights, repeats, checked)


def longer(fit: Fit) -> Fit | None:
    """Return the fit with more draws, or None at the limit or if they fail the checks."""
    if isinstance(fit, Reweighted):
        return _from_more_draws(fit.source, fit.model)
    return rerunning.longer(fit)


def _from_more_draws(source: Fit, model: Model) -> Fit | None:
    change = Change(source.model, model)
    if not (more := longer(source)) or not (weights := _weights(more, change)):
        return None
    repeats = weights.repeats(stream(more.seed, _RESAMPLING))
    return _resampled(more, change, weights, repeats, _diagnostics(more, weights, repeats))


def _flat(values: Array) -> Array:
    return values.reshape(-1, *values.shape[2:])


def _weights(fit: Fit, change: Change) -> Weights | None:
    """Return the importance weights, or None if they are undefined or too heavy-tailed."""
    points = {name: point.map(_flat) for name, point in fit.sample.points.items()}
    logs = change.log_ratio(
        points, {name: _flat(draws) for name, draws in fit.sample.latent.items()}
    )
    weights = Weights(logs.reshape(fit.shape))
    return weights if np.isfinite(logs.max()) and weights.pareto_k < MAX_PARETO_K else None


def _sort_orders(fit: Fit) -> tuple[list[str], list[Indices]]:
    """Return the diagnosed quantities and, in blocks, the indices that sort each one's draws."""
    mixing = fit.diagnostics.mixing
    columns = {n: c for n, c in columns_of(fit.model, fit.sample).items() if n in mixing}
    rows = [np.argsort(chains, axis=None) for chains in columns.values()]
    return list(columns), [np.array(rows[at : at + _BLOCK]) for at in range(0, len(rows), _BLOCK)]


def _diagnostics(fit: Fit, weights: Weights, repeats: Indices) -> Diagnostics:
    """Return the fit's diagnostics, with each ESS reduced by what the weights cost."""
    unweighted, size = fit.diagnostics, len(repeats)
    names, blocks = fit.cached(_sort_orders)
    inflation = np.hstack([variance_inflation(repeats, block) for block in blocks]).T
    before = np.array([unweighted.mixing[name][1:] for name in names])
    # Antithetic chains beat independent draws, but not on the variance that weights add.
    after = 1 / (1 / before + (inflation - 1) / np.minimum(before, size))
    mixing = {
        name: Mixing(unweighted.mixing[name].r_hat, *sizes)
        for name, sizes in zip(names, after.tolist(), strict=True)
    }
    return replace(unweighted, mixing=mixing, pareto_k=weights.pareto_k, disagreement=None)


def _resampled(
    source: Fit, change: Change, weights: Weights, repeats: Indices, checked: Diagnostics
) -> Fit | None:
    model, drawn = change.after, source.sample
    picks = np.repeat(np.arange(len(repeats)), repeats).reshape(source.shape)

    def take(values: Array) -> Array:
        return _flat(values)[picks]

    points = {name: point.map(take) for name, point in change.carried(drawn.points).items()}
    sample = Sample(
        points,
        {name: take(values) for name, values in drawn.stats.items()},
        latent={name: take(values) for name, values in drawn.latent.items()},
    )
    require_replaced_priors_known(model, sample)
    # Deriving them again would build a PyMC graph for each new family of prior.
    if not model.tractable:
        arrays = source.quantities.arrays
        if model.derived.keys() <= arrays.keys():
            derived = {name: take(arrays[name]) for name in arrays.keys() - points.keys()}
            sample = replace(sample, derived=dict(sorted(derived.items())))
    exact = Exact.at_hand(model)
    kept = [note for note in checked.notes if note not in source.model.notes]
    checked = replace(checked, disagreement=largest_gap(exact, sample), notes=(*model.notes, *kept))
    if not checked.ok:
        return None
    return Reweighted(
        model,
        "reweighted",
        source.seed,
        source.shape,
        checked,
        exact,
        sample,
        source=source,
        weights=weights,
    )
