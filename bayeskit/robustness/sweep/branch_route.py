"""The rows of a sweep over priors with point masses, from one fit of each distinct branch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bayeskit import progress
from bayeskit.errors import InferenceError
from bayeskit.fitting import Fit, pooling
from bayeskit.fitting.methods import fit_from
from bayeskit.model import Model
from bayeskit.numerics import Array
from bayeskit.process import mapped
from bayeskit.robustness.reweight.refitting import reweighted
from bayeskit.robustness.sweep.exact_route import ExactRoute
from bayeskit.robustness.sweep.sampled_route import MAX_ANCHORS
from bayeskit.sampling.retries import USUAL
from bayeskit.sampling.runs import SAMPLING, stream

_CHAINS, _DRAWS = 4, 2500  # for a probability's error of about 0.005


@dataclass(frozen=True)
class BranchRoute(ExactRoute):
    """Fits each branch once, and pools the fits anew for each weight on the point mass."""

    method: str = "exact"
    draws: int = 0  # the fewest in each chain
    fits: dict[Hashable, Fit] = field(default_factory=dict)

    @property
    def fitted(self) -> int:
        return sum(fit.method == "nuts" for fit in self.fits.values())

    def _columns(self, models: Sequence[Model], read: Callable[[Fit], Sequence[float]]) -> Array:
        needed = {_key(part): part for model in models for part in _parts(model)}
        new = {key: part for key, part in needed.items() if key not in self.fits}
        if self.method == "exact":
            work = partial(_fit, models[0], "exact", self._draws, self.seed)
            fits = mapped(self.executor, work, new.values())
        else:
            fits = (self._sampled(models[0], part) for part in new.values())
        for key, fit in zip(new, progress.steps(fits, len(new)), strict=True):
            self.fits[key] = fit
        return np.transpose([read(self._pooled(model)) for model in models])

    @property
    def _draws(self) -> int:
        return max(self.draws, _DRAWS)

    def _sampled(self, whole: Model, branch: Model) -> Fit:
        """Reweight the latest run that has the same known values if that is safe, else run NUTS."""
        runs = (fit for fit in reversed(self.fits.values()) if fit.method == "nuts")
        source = next((fit for fit in runs if fit.model.known == branch.known), None)
        if source and (found := reweighted(source, branch)):
            return found
        if self.fitted >= MAX_ANCHORS:
            raise InferenceError(
                f"The sweep needs over {MAX_ANCHORS} NUTS fits, because its posteriors lie so far "
                "apart. Sweep a narrower range, or fewer points."
            )
        seed = int(stream(self.seed, SAMPLING, self.fitted).integers(2**31))
        return _fit(whole, "nuts", self._draws, seed, branch)

    def _pooled(self, model: Model) -> Fit:
        parts = [self.fits[_key(part)] for part in _parts(model)]
        return pooling.pooled(model, parts, self.seed) if model.branches else parts[0]


def _parts(model: Model) -> list[Model]:
    return [branch.model for branch in model.branches] or [model]


def _key(model: Model) -> Hashable:
    return frozenset({**model.slots, **model.joint_priors}.items()), model.beliefs


def _fit(whole: Model, method: str, draws: int, seed: int, branch: Model) -> Fit:
    if not branch.size:
        return pooling.without_unknowns(whole, branch, seed, (_CHAINS, draws))
    return fit_from(USUAL, branch, method, seed, draws, _CHAINS)
