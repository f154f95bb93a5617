"""The two ways to a sweep's rows.

`FitRoute` reads each row from a `Fit`, where that is cheap: the posterior is exact, or it is pooled
from branches that many rows share. `SampledRoute` reweights a few anchors to all rows at once.
Both give the claim's `values`, for the search for tipping points, and the table's `rows`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bayeskit import progress
from bayeskit.claims import CLOSE, AllOf, Claim, Estimate, Event, mean_error, no_mean, prior_odds
from bayeskit.errors import NotApplicableError
from bayeskit.fitting import Fit, exact_log_evidences, fit, has_exact_posterior, pooling
from bayeskit.model import Model, belief_mass, locate
from bayeskit.numerics import Array
from bayeskit.posterior import LEAST_ERROR
from bayeskit.priors import Truncated
from bayeskit.process import mapped
from bayeskit.robustness.reweight.refitting import exact_or_reweighted
from bayeskit.robustness.sweep.anchors import LEVELS, Anchors, Columns, require_few_fits
from bayeskit.sampling import PRIOR, SAMPLING, stream

type Values = tuple[Array, Array]  # and their standard errors
type Estimates = tuple[Array, Array, Array]  # a claim's values, errors and bounds

_MEASURED = ("value", "mcse", "bound")
_SIMULATED = 10_000  # draws a chain, of a quantity that an exact fit has no formula for
_CHAINS, _BRANCH_DRAWS = 4, 2500  # for a probability's error of about 0.005
_MAX_ODDS_ERROR = 0.03  # relative


@dataclass(frozen=True)
class FitRoute:
    """Reads each row from a fit, which is exact unless it is pooled from ``branches``."""

    seed: int
    executor: Executor | None = None
    branches: BranchFits | None = None

    @property
    def fitted(self) -> int:
        """How many runs of NUTS it has made."""
        return self.branches.fitted if self.branches else 0

    def values(self, models: Sequence[Model], claim: Claim) -> Estimates:
        values, errors, bounds = self._columns(models, claim.evaluate)
        return values, errors, bounds

    def rows(self, models: Sequence[Model], target: str, claim: Claim | None) -> Columns:
        names = ["mean", "sd", *LEVELS, *_MEASURED, "ess", "pareto_k", "log_evidence"]
        return dict(zip(names, self._columns(models, partial(_row, target, claim)), strict=True))

    def _columns(self, models: Sequence[Model], read: Callable[[Fit], Sequence[float]]) -> Array:
        rows = (
            map(read, map(self.branches.pooled, models))
            if self.branches
            else mapped(self.executor, partial(_read_exactly, self.seed, read), models)
        )
        return np.transpose(list(progress.steps(rows, len(models))))


def _read_exactly(
    seed: int, read: Callable[[Fit], Sequence[float]], model: Model
) -> Sequence[float]:
    return read(fit(model, "exact", seed, _SIMULATED))


def _row(target: str, claim: Claim | None, row_fit: Fit) -> list[float]:
    posterior, value = row_fit[target], claim.evaluate(row_fit) if claim else (np.nan,) * 3
    places = posterior.source.quantile(np.array(list(LEVELS.values())))
    summaries = posterior.mean(), posterior.sd(), *places
    return [*summaries, *value, posterior.source.ess, np.nan, row_fit.evidence.log]


@dataclass(frozen=True)
class BranchFits:
    """The branches of priors with point masses, each fitted once for all rows that have it."""

    seed: int
    is_exact: bool
    draws: int = 0  # the fewest in each chain
    fits: dict[Hashable, Fit] = field(default_factory=dict)

    @property
    def fitted(self) -> int:
        return sum(fit.method == "nuts" for fit in self.fits.values())

    def pooled(self, model: Model) -> Fit:
        """Return the model's fit, with its branches weighed by their evidence."""
        parts = []
        for part in [branch.model for branch in model.branches] or [model]:
            key = frozenset({**part.slots, **part.joint_priors}.items()), part.beliefs
            if key not in self.fits:
                self.fits[key] = self._fit(model, part)
            parts.append(self.fits[key])
        return pooling.pooled(model, parts, self.seed) if model.branches else parts[0]

    def _fit(self, whole: Model, branch: Model) -> Fit:
        """Reweight the latest run that has the same known values if that is safe, else fit anew."""
        draws = max(self.draws, _BRANCH_DRAWS)
        if not branch.size:
            return pooling.without_unknowns(whole, branch, self.seed, (_CHAINS, draws))
        if self.is_exact:
            return fit(branch, "exact", self.seed, draws, _CHAINS)
        runs = (run for run in reversed(self.fits.values()) if run.method == "nuts")
        source = next((run for run in runs if run.model.known == branch.known), None)
        if source and (found := exact_or_reweighted(source, branch)):
            return found
        require_few_fits(self.fitted + 1)
        seed = int(stream(self.seed, SAMPLING, self.fitted).integers(2**31))
        return fit(branch, "nuts", seed, draws, _CHAINS)


@dataclass(frozen=True)
class SampledRoute:
    """Reweights the anchors' pooled draws to each row's prior."""

    anchors: Anchors

    @property
    def seed(self) -> int:
        return self.anchors.seed

    @property
    def fitted(self) -> int:
        return self.anchors.fitted

    def values(self, models: Sequence[Model], claim: Claim) -> Estimates:
        if isinstance(claim, AllOf):
            parts = np.array([self.values(models, part) for part in claim.parts]).T.tolist()
            rows = [claim.combine(list(map(Estimate, *row))) for row in parts]
            values, errors, bounds = np.transpose(rows)
            return values, errors, bounds
        if claim.is_probability:
            return _chances(self.anchors.estimates(models, None, claim.event), models, claim.event)
        if all(has_exact_posterior(model, cheap=True) for model in models):
            return FitRoute(self.seed, self.anchors.executor).values(models, claim)
        if not claim.is_bayes_factor:
            quantity = claim.event.quantity
            return _means(self.anchors.estimates(models, quantity, None), quantity)
        if claim.event.is_sharp(models[0]):
            logs, errors = self._against_point(models, claim.event)
            bounds = np.zeros(len(models))
        else:
            logs, errors, bounds = self._against_interval(models, claim.event)
        sign = 1 if claim.measure == "BF10" else -1
        values = np.exp(np.clip(sign * logs, -690, 690))
        return values, values * errors, sign * bounds

    def rows(self, models: Sequence[Model], target: str, claim: Claim | None) -> Columns:
        event = claim.event if claim and claim.is_probability else None
        found = self.anchors.estimates(models, target, event)
        values: Estimates = (np.full(len(models), np.nan),) * 3
        if claim:
            values = _chances(found, models, event) if event else self.values(models, claim)
        variable, _ = locate(models[0], target)
        supports = np.transpose([model.support(variable) for model in models])
        return found | {
            "log_evidence": self._normalised(models, found)[0],
            "mean": np.where(found["moments"] > 1, found["mean"], np.nan),
            "sd": np.where(found["moments"] > 2, found["mean_sd"], np.nan),
            **{place: np.clip(found[place], *supports) for place in LEVELS},
            **dict(zip(_MEASURED, values, strict=True)),
        }

    def evidence(self, models: Sequence[Model]) -> Values:
        """Return the log evidence of each model, and its error."""
        if not self.anchors.varied(models[0]) and len(models) > 1:  # so they are all one model
            (log,), (error,) = self.evidence(models[:1])
            return np.full(len(models), log), np.full(len(models), error)
        if logs := exact_log_evidences(models):
            return np.array(logs), np.zeros(len(models))
        if self.anchors.varied(models[0]):
            return self._normalised(models, self.anchors.estimates(models, None, None))
        (only,) = models
        log, error = (
            next(self.anchors.fits([only])).evidence if only.size else (only.log_likelihood({}), 0)
        )
        return np.array([log]), np.array([error])

    def _normalised(self, models: Sequence[Model], found: Columns) -> Values:
        """Return the log evidence divided by the beliefs' mass, which depends on the priors."""
        logs, errors = np.zeros((2, len(models)))
        for row, model in enumerate(models if any(model.beliefs for model in models) else ()):
            logs[row] = np.nan
            with suppress(NotApplicableError):
                logs[row], errors[row] = belief_mass(model, stream(self.seed, PRIOR))
        return found["log_evidence"] - logs, np.hypot(found["log_evidence_error"], errors)

    def _against_point(self, models: Sequence[Model], null: Event) -> Values:
        """Return the log Bayes factor against a point null, and its error."""
        fixed = [model.with_priors(**{null.quantity: null.lower}) for model in models]
        (whole, error), (part, other) = self.evidence(models), self.evidence(fixed)
        return whole - part, np.hypot(error, other)

    def _against_interval(self, models: Sequence[Model], null: Event) -> Estimates:
        """Return the log Bayes factor against an interval null, its error and its bound."""
        within, error, _ = _chances(self.anchors.estimates(models, None, null), models, null)
        # Where next to no draws lie on one side, the odds are only a bound.
        bounds = 1.0 * (within < CLOSE * error) - (1 - within < CLOSE * error)
        within = within + bounds * CLOSE * error
        odds, errors = np.log((1 - within) / within), error / within / (1 - within)
        # Where few do, weigh the sides by their evidence.
        rare = np.flatnonzero(errors > _MAX_ODDS_ERROR).tolist()
        if rare and null.quantity in models[0].unknowns and not models[0].beliefs:
            odds[rare], errors[rare] = self._odds([models[row] for row in rare], null)
            bounds[rare] = 0
        before, spread, _ = np.transpose([prior_odds(model, null) for model in models])
        return odds - before, np.hypot(np.where(bounds, 0, errors), spread), bounds

    def _odds(self, models: Sequence[Model], null: Event) -> Values:
        """Return the posterior log odds against an interval, from the evidence on each side."""
        name, sides = null.quantity, []
        for lower, upper in itertools.pairwise([-np.inf, null.lower, null.upper, np.inf]):
            masses = np.array([model.unknowns[name].mass(lower, upper) for model in models])
            logs, errors = np.full(len(models), -np.inf), np.zeros(len(models))
            if rows := np.flatnonzero(masses > 0).tolist():
                cut = [_truncated(models[row], name, lower, upper) for row in rows]
                logs[rows], errors[rows] = self.evidence(cut)
                logs[rows] += np.log(masses[rows])
            sides.append((logs, errors))
        (below, low), (within, middle), (above, high) = sides
        return np.logaddexp(below, above) - within, np.hypot(np.maximum(low, high), middle)


def _truncated(model: Model, name: str, lower: float, upper: float) -> Model:
    return model.with_priors(**{name: Truncated(model.unknowns[name], lower, upper)})


def _means(found: Columns, quantity: str) -> Estimates:
    if (found["moments"] <= 1).any():
        raise no_mean(quantity)
    errors = mean_error(found["mean_error"], found["moments"], found["reach"], found["ess"])
    return found["mean"], errors, np.zeros(len(errors))


def _chances(found: Columns, models: Sequence[Model], event: Event) -> Estimates:
    """Return the event's probabilities. An error is 0 only if the support decides the event."""
    values, least = np.clip(found["value"], 0, 1), LEAST_ERROR / found["ess"]
    errors = np.maximum(found["value_error"], least)
    if not event.may_tie(models[0]):
        variable, _ = locate(models[0], event.quantity)
        errors *= [event.range.splits(model.support(variable)) for model in models]
    # Draws that carry next to no weight under a prior are as good as none.
    unseen = np.minimum(values, 1 - values) < least / 100
    return np.where(unseen, values.round(), values), errors, np.zeros(len(values))
