"""A comparison in progress: fitting each prior, and adding draws to close calls."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bayeskit import progress
from bayeskit.claims import CLOSE, Claim, Estimate
from bayeskit.compare.effects import Effect
from bayeskit.compare.movement import movement, severity
from bayeskit.compare.verdict import NOT_REACHED, Verdict, of_claim, outcome
from bayeskit.errors import InferenceError, InputError
from bayeskit.fitting import Fit, fit_from, most_per_chain, prepare, recommended_setting
from bayeskit.model import Model, require_reach
from bayeskit.process import result_of
from bayeskit.robustness import (
    BASELINE,
    Alternative,
    exact_or_reweighted,
    longer,
    method_beside,
    rough_value,
)
from bayeskit.sampling import ORDINARY, USUAL, Setting, Standard

# In standard errors. An estimate nearer than this to a threshold may truly equal it, and then no
# number of draws would decide the claim.
_LEAST_RESOLVABLE_GAP = 1.5


class Fitted(NamedTuple):
    """A fit, and the claim's value under it if there is a claim."""

    fit: Fit
    estimate: Estimate | None


type Attempt = Fitted | InferenceError | InputError


@dataclass(frozen=True)
class Fitter:
    """The settings with which every prior of one comparison is fitted."""

    claim: Claim | None
    method: str
    seed: int
    draws: int
    start: Setting = USUAL  # the sampler setting that NUTS tries first

    def fit(self, model: Model) -> Fit:
        return fit_from(self.start, model, self.method, self.seed, self.draws)

    def adopt(self, fit: Fit) -> Fit:
        """Return the user's fit as a baseline, with this comparison's method and seed."""
        if self.method == "exact" and fit.method != "exact":
            return self.fit(fit.model)
        # A loaded fit cannot recompute its evidence. Other stored results may depend on the seed.
        kept = {key: value for key, value in fit.memo.items() if key == "evidence"}
        return fit if fit.seed == self.seed else replace(fit, seed=self.seed, memo=kept)

    def evaluate(self, fit: Fit) -> Fitted:
        return Fitted(fit, self.claim.evaluate(fit, exactly=True) if self.claim else None)

    def settle(self, fit: Fit) -> Fitted:
        """Evaluate the claim, adding draws while Monte Carlo error leaves it undecided."""
        return Fitted(*settle_claim(fit, self.claim)) if self.claim else Fitted(fit, None)

    def attempt(self, model: Model, source: Fit | None = None) -> Attempt | None:
        """Fit a model and evaluate the claim, returning any error instead of raising it.

        Given a ``source``, use a cheap exact posterior or reweight the source's draws, and return
        None if neither is possible.
        """
        try:
            fit = exact_or_reweighted(source, model) if source else self.fit(model)
            return self.evaluate(fit) if fit else None
        except (InferenceError, InputError) as error:
            # The exact method refuses a belief that lies far from the data, but NUTS takes it.
            if isinstance(error, InferenceError) and self.method == "exact" and model.beliefs:
                return replace(self, method="nuts").attempt(model)
            return error


def check(alternative: Alternative, method: str, claim: Claim | None) -> None:
    """Refuse, before any sampling, a prior that cannot be fitted or would test nothing."""
    model = alternative.model
    prepare(model, method)
    if claim:
        claim.check(model)
    require_reach(model, alternative.changed, claim.quantities if claim else [])


@dataclass(frozen=True, eq=False)
class Comparison:
    """The alternatives that a comparison has tried so far, each with its fit or its error."""

    fitter: Fitter
    source: Fit  # the baseline before any draws were added; reweighting caches its work on it
    executor: Executor | None = None
    alternatives: dict[str, Alternative] = field(default_factory=dict)
    attempts: dict[str, Attempt] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)  # those whose views have been begun

    @property
    def model(self) -> Model:
        return self.source.model

    @property
    def claim(self) -> Claim | None:
        return self.fitter.claim

    def record(self, name: str, alternative: Alternative, attempt: Attempt) -> None:
        self.alternatives[name], self.attempts[name] = alternative, attempt

    def forget(self, name: str) -> None:
        """Remove an alternative, so that neither its fit nor its error counts in the verdict."""
        del self.alternatives[name], self.attempts[name]

    def branched(self, claim: Claim, names: Collection[str]) -> Comparison:
        """Return a separate comparison for another claim, which starts with these fits."""
        fitter = replace(self.fitter, claim=claim)
        branch = Comparison(fitter, self.source, self.executor)
        for name, fit in self.fits.items():
            if name in names:
                branch.record(name, self.alternatives[name], fitter.settle(fit))
        return branch

    def run(
        self,
        alternatives: Mapping[str, Alternative],
        reweighting: bool = True,
        source: Fit | None = None,
        standard: Standard = ORDINARY,
    ) -> None:
        """Fit the alternatives that have not been tried yet, and then settle their close calls.

        With ``reweighting``, reuse the draws of ``source``, which is the baseline by default.
        Where that fails, NUTS starts from the source's setting, and is held to this ``standard``.
        """
        models = {n: other.model for n, other in alternatives.items() if n not in self.attempts}
        for name in models:  # this stays if the analysis is stopped
            self.record(name, alternatives[name], InferenceError(NOT_REACHED))
        self._fit_each(models, source or self.source, reweighting, standard)
        for name in models:
            if not self._is_overturned:
                self.settle(name)

    def _fit_each(
        self, models: Mapping[str, Model], source: Fit, reweighting: bool, standard: Standard
    ) -> None:
        """Record each model's fit or its error. Runs of NUTS go to the executor, if any."""
        futures: dict[str, Future[Attempt | None]] = {}
        try:
            for name in self._hardest_first(models) if progress.has_deadline() else models:
                model, attempt = models[name], None
                fitter = replace(self.fitter, method=method_beside(source, model))
                with self._step(name):
                    if reweighting and not (attempt := fitter.attempt(model, source)):
                        start = recommended_setting(source)._replace(standard=standard)
                        fitter = replace(fitter, start=start)
                    if not attempt and self.executor:
                        futures[name] = self.executor.submit(fitter.attempt, model)
                    elif attempt := attempt or fitter.attempt(model):
                        self.attempts[name] = attempt
            for name, future in futures.items():
                with self._step(name):
                    attempt = result_of(future, meanwhile=progress.pause)
                if isinstance(attempt, Fitted):  # its model is a pickled copy
                    attempt = attempt._replace(fit=replace(attempt.fit, model=models[name]))
                if attempt:
                    self.attempts[name] = attempt
        finally:
            for future in futures.values():
                future.cancel()

    def _step(self, name: str) -> AbstractContextManager[None]:
        progress.pause()
        return progress.job(f"{len(self.fits)} fitted, now “{name}”")

    def _hardest_first(self, models: Mapping[str, Model]) -> list[str]:
        """Order the models by a rough guess at how far each pushes the claim towards turning.

        One that allows no guess differs much from the baseline, and so comes first.
        """
        if not (claim := self.claim) or len(models) < 2:
            return list(models)
        towards = 1 if self.estimates[BASELINE].value > claim.threshold else -1
        guesses = {name: rough_value(self.source, model, claim) for name, model in models.items()}
        return sorted(models, key=lambda name: np.nan_to_num(towards * guesses[name], nan=-np.inf))

    def settle(self, name: str) -> None:
        """Add draws to one fit, while Monte Carlo error leaves the claim undecided under it."""
        attempt = self.attempts[name]
        estimate = attempt.estimate if isinstance(attempt, Fitted) else None
        if self.claim and estimate and not self.claim.settled_by(estimate):
            with self._step(name), suppress(InferenceError, InputError):
                self.attempts[name] = self.fitter.settle(self.fits[name])

    @property
    def _is_overturned(self) -> bool:
        """Whether the claim holds under the baseline and fails under another prior.

        No close call can then change the verdict.
        """
        if not self.claim or self.priors_agree:
            return False
        return outcome(self.claim, self.estimates[BASELINE]) == Verdict.HOLDS

    def accepts(self, alternative: Alternative) -> bool:
        """Return whether an alternative can be fitted and could affect the result."""
        try:
            check(alternative, "nuts", self.claim)
        except InputError:
            return False
        return True

    def rough_fit(self, name: str) -> Fit | None:
        """Return the draws of an alternative that failed its checks, unless they are hopeless."""
        error = self.attempts.get(name)
        fit = error.fit if isinstance(error, InferenceError) else None
        return fit if fit and not fit.diagnostics.is_hopeless else None

    @property
    def fits(self) -> dict[str, Fit]:
        return {
            name: tried.fit for name, tried in self.attempts.items() if isinstance(tried, Fitted)
        }

    @property
    def estimates(self) -> dict[str, Estimate]:
        fitted = {name: tried for name, tried in self.attempts.items() if isinstance(tried, Fitted)}
        return {name: tried.estimate for name, tried in fitted.items() if tried.estimate}

    @property
    def failures(self) -> dict[str, str]:
        return {
            n: str(tried) for n, tried in self.attempts.items() if not isinstance(tried, Fitted)
        }

    @property
    def baseline(self) -> Fit:
        return self.fits[BASELINE]

    @property
    def priors_agree(self) -> bool:
        """Whether there is a claim, and no two priors yet disagree about it."""
        return self.claim is not None and of_claim(self.claim, self.estimates) != Verdict.DEPENDS


def settle_claim(fit: Fit, claim: Claim) -> tuple[Fit, Estimate]:
    """Return the fit and the claim's value, after adding draws if the claim is undecided.

    Draws are added once, and then for as long as more are likely to decide it.
    """
    estimate, original = claim.evaluate(fit, exactly=True), fit
    while not claim.settled_by(estimate) and (estimate.error or estimate.bound):
        if not (fit is original or _more_draws_could_decide(fit, claim, estimate)) or not (
            longer_fit := longer(fit)
        ):
            break
        fit, estimate = longer_fit, claim.evaluate(longer_fit, exactly=True)
    return fit, estimate


def _more_draws_could_decide(fit: Fit, claim: Claim, estimate: Estimate) -> bool:
    """Return whether the most draws allowed could separate the estimate from the threshold."""
    if estimate.bound:
        return True
    gap, growth_left = abs(estimate.value - claim.threshold), most_per_chain(fit) / fit.shape[1]
    probabilities = (
        part.evaluate(fit, exactly=True) for part in claim.parts if part.is_probability
    )
    # The error of an event that no draw reached falls as 1 / draws, not as its square root.
    if any(probability.bound_text for probability in probabilities):
        return gap * growth_left > CLOSE * estimate.error
    return gap > max(_LEAST_RESOLVABLE_GAP, CLOSE / growth_left**0.5) * estimate.error


def settle_movement(fits: Mapping[str, Fit]) -> dict[str, Fit]:
    """Return the fits of a comparison without a claim, with more draws for the close calls.

    A fit's movement is the change in its posterior's centre and width from the baseline's. No draws
    are added once any fit has clearly moved too far to count as robust.
    """
    settled, doubtful = dict(fits), _undecided(fits, 0)
    while doubtful:
        more = {name: fit for name in [BASELINE, *doubtful] if (fit := longer(settled[name]))}
        settled |= more
        doubtful = _undecided(settled, _LEAST_RESOLVABLE_GAP / CLOSE) if more else []
    return settled


def _undecided(fits: Mapping[str, Fit], least_gap: float) -> list[str]:
    """Return the fits whose movement is within Monte Carlo error of the limit for robustness.

    A movement is skipped as too close to resolve if its distance from the limit is below
    ``least_gap``, as a fraction of that error. If any fit is clearly sensitive, the verdict is
    known and the list is empty.
    """
    baseline, doubtful = fits[BASELINE], []
    for name, fit in list(fits.items())[1:]:
        moved = movement(baseline, fit)
        if (severity(moved, doubt=-1) > 1).any():
            return []
        unresolvable = (severity(moved, -least_gap) < 1) & (severity(moved, least_gap) > 1)
        if ((severity(moved, doubt=1) > 1) & ~unresolvable).any():
            doubtful.append(name)
    return doubtful
