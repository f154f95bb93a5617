"""Pool the fits of the branches of a model with point masses, weighted by their evidence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayeskit.exact import Branches, Exact
from bayeskit.fitting.result import Fit
from bayeskit.model import Model, gathered, gathered_points, log_likelihood, posterior_shares
from bayeskit.numerics import PrecisePoint
from bayeskit.sampling import (
    Diagnostics,
    Evidence,
    Mixing,
    Sample,
    deal,
    ess_of_shares,
    evidence,
    stream,
)
from bayeskit.variable import element_labels

_BRANCHING = 103  # a random stream that no other step uses


def likelihood_at(model: Model, values: Mapping[str, float]) -> Evidence:
    """Return the evidence for a hypothesis that leaves none of the model's parameters unknown."""
    draws = {}
    for name in (*model.slots, *model.joint_priors):
        variable = model.variable(name)
        shared = values.get(name, values.get(variable.element_of))
        each = [values.get(label, shared) for label in element_labels(name, variable.axes)]
        draws[name] = np.array([each] if variable.axes else each, float)
    points = {name: PrecisePoint.at(x) for name, x in draws.items()}
    return Evidence(float(np.sum(log_likelihood(model, points, draws))), 0.0)


def without_unknowns(whole: Model, branch: Model, seed: int, shape: tuple[int, int]) -> Fit:
    """Return the fit of a branch in which every parameter is known."""
    exact = Exact.of(branch)
    memo = {} if exact else {"evidence": likelihood_at(whole, branch.known)}
    return Fit(branch, "exact", seed, shape, Diagnostics(), exact, memo=memo)


def pooled(model: Model, parts: Sequence[Fit], seed: int) -> Fit:
    """Pool the fits of the model's branches, which come in the same order."""
    exacts = [part.exact for part in parts if part.exact]
    exact = Exact(model, Branches(model, exacts)) if len(exacts) == len(parts) else None
    found = [part.evidence for part in parts]
    weights = posterior_shares(model.branches, [log for log, _ in found])
    sampled = [part for part in parts if part.method != "exact"]
    shape, least = min(part.shape for part in sampled or parts), parts[0].least_draws
    notes = tuple(dict.fromkeys([*model.notes, *_sampler_notes(parts)]))
    if exact and not sampled:
        return Fit(model, "exact", seed, shape, Diagnostics(notes=notes), exact, least_draws=least)

    picks = deal(weights, shape, stream(seed, _BRANCHING))
    samples = [_resized(part, shape) for part in parts]
    points = gathered_points(model, picks, [sample.points for sample in samples])
    latent = {name: gathered(picks, [s.latent[name] for s in samples]) for name in model.latent}
    diverging = [sample.stats.get("diverging", np.zeros(shape, bool)) for sample in samples]
    drawn = Sample(points, {"diverging": gathered(picks, diverging)}, (), weights, latent=latent)
    most_ess = ess_of_shares(weights, np.array([error for _, error in found]))
    checked = replace(_worst([part.diagnostics for part in sampled], most_ess), notes=notes)
    weighted = zip(model.branches, found, strict=True)
    total = evidence.total(
        [Evidence(np.log(b.weight) + log, error) for b, (log, error) in weighted]
    )
    method = "nuts" if sampled else "exact"
    memo = {"evidence": total}
    return Fit(model, method, seed, shape, checked, exact, drawn, memo, least_draws=least)


def _sampler_notes(parts: Sequence[Fit]) -> list[str]:
    return [
        note for part in parts for note in part.diagnostics.notes if note not in part.model.notes
    ]


def _resized(fit: Fit, shape: tuple[int, int]) -> Sample:
    """Return draws of this shape: fresh ones from an exact fit, or else evenly thinned ones."""
    if fit.method == "exact":
        return replace(fit, shape=shape).sample
    kept, drawn = np.linspace(0, fit.shape[1] - 1, shape[1]).astype(int), fit.sample
    return Sample(
        {name: point.map(lambda x: x[:, kept]) for name, point in drawn.points.items()},
        {name: values[:, kept] for name, values in drawn.stats.items()},
        latent={name: values[:, kept] for name, values in drawn.latent.items()},
    )


def _worst(checks: Sequence[Diagnostics], most_ess: float) -> Diagnostics:
    """Return diagnostics that pass only if those of every sampled branch do."""
    if not checks:
        return Diagnostics()
    mixing: dict[str, Mixing] = {}
    for name, new in (entry for check in checks for entry in check.mixing.items()):
        old = mixing.get(name, Mixing(new.r_hat, most_ess, most_ess))
        sizes = min(old.ess_bulk, new.ess_bulk), min(old.ess_tail, new.ess_tail)
        mixing[name] = Mixing(max(old.r_hat, new.r_hat), *sizes)
    gaps = [check.disagreement for check in checks if check.disagreement is not None]
    return Diagnostics(
        mixing,
        draws=sum(check.draws for check in checks),
        divergences=sum(check.divergences for check in checks),
        allowance=max(check.allowance for check in checks),
        tree_depth=max(check.tree_depth for check in checks),
        max_depth_hits=sum(check.max_depth_hits for check in checks),
        target_accept=max(check.target_accept for check in checks),
        runs=sum(check.runs for check in checks),
        disagreement=max(gaps, default=None),
        least_ess=min(check.least_ess for check in checks),
        doubt=next(("; ".join(check.problems) for check in checks if not check.ok), ""),
    )
