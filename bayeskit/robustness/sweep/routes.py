"""The two ways to work out the rows of a sweep: each exactly, or all from a few NUTS fits."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayeskit import progress
from bayeskit.claims.bayes_factor import prior_odds
from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import CLOSE
from bayeskit.claims.events import Event
from bayeskit.errors import InferenceError
from bayeskit.inference import Fit, fit
from bayeskit.inference.exact import Exact
from bayeskit.inference.quantities import locate
from bayeskit.inference.runs import most_draws, stream
from bayeskit.model import Model
from bayeskit.numerics import Array, Indices, quietly
from bayeskit.posterior.draws import LEAST_ERROR
from bayeskit.priors import Truncated
from bayeskit.robustness.reweight.anchors import BINS, FINE_BINS, Anchor
from bayeskit.robustness.reweight.pareto import MAX_PARETO_K
from bayeskit.robustness.reweight.pool import LEVELS, Columns, Pool

MAX_ANCHORS = 300
MIN_ESS = 5000
MAX_MEAN_ERROR = 0.0125  # in posterior sds: four of these make 0.05
MAX_CHANCE_ERROR = 0.005  # four of these make 0.02
MAX_EXPOSURE = 1e-3
_MAX_ODDS_ERROR = 0.03  # relative
_WATCHED = 150  # priors that are checked after each new anchor
_CHAINS, _FEWEST_DRAWS, _MOST_DRAWS = 4, 700, 2800
_SIMULATED = 10_000  # draws a chain, of a quantity that an exact fit has no formula for
_ANCHORING = 100  # a random stream that no fit uses

type Values = tuple[Array, Array]  # and their standard errors
type Estimates = tuple[Array, Array, Array]  # of a claim's subject: the fields of `Estimate`
_MEASURED = ("value", "mcse", "bound")


@dataclass(frozen=True)
class ExactRoute:
    seed: int
    fitted = 0

    def _fits(self, models: Sequence[Model]) -> Iterator[Fit]:
        for model in progress.steps(models, len(models)):
            yield fit(model, "exact", self.seed, _SIMULATED, _CHAINS)

    def values(self, models: Sequence[Model], claim: Claim) -> Estimates:
        values, errors, bounds = np.transpose([claim.evaluate(f) for f in self._fits(models)])
        return values, errors, bounds

    def rows(self, models: Sequence[Model], target: str, claim: Claim | None) -> Columns:
        rows, levels = [], np.array(list(LEVELS.values()))
        for each in self._fits(models):
            posterior, value = each[target], claim.evaluate(each) if claim else (np.nan,) * 3
            summaries = posterior.mean(), posterior.sd(), *posterior.source.quantile(levels)
            rows.append([*summaries, *value, posterior.source.ess, np.nan, each.evidence.log])
        names = ["mean", "sd", *LEVELS, *_MEASURED, "ess", "pareto_k", "log_evidence"]
        return dict(zip(names, np.transpose(rows), strict=True))


@dataclass
class SampledRoute:
    """Anchors are kept from call to call, and added to whenever a prior needs one."""

    name: str  # of the parameter whose prior differs
    quantities: set[str]
    seed: int
    fine: bool  # whether the priors may have spikes or edges that wide bins would blur
    fitted: int = 0
    pools: dict[Any, Pool] = field(default_factory=dict)  # of models that differ in no other way

    def values(self, models: Sequence[Model], claim: Claim) -> Estimates:
        if claim.is_probability:
            return _chances(self._reweighted(models, None, claim.event), models, claim.event)
        if all(exact and exact.affordable for exact in map(Exact.of, models)):
            return ExactRoute(self.seed).values(models, claim)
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
        found = self._reweighted(models, target, event)
        values: Estimates = (np.full(len(models), np.nan),) * 3
        if claim:
            values = _chances(found, models, event) if event else self.values(models, claim)
        variable, _ = locate(models[0], target)
        supports = np.transpose([model.support(variable) for model in models])
        return found | {
            "mean": np.where(found["moments"] > 1, found["mean"], np.nan),
            "sd": np.where(found["moments"] > 2, found["mean_sd"], np.nan),
            **{place: np.clip(found[place], *supports) for place in LEVELS},
            **dict(zip(_MEASURED, values, strict=True)),
        }

    def evidence(self, models: Sequence[Model]) -> Values:
        """The log evidence of each model."""
        if self.name not in models[0].priors and len(models) > 1:  # so they are all one model
            (log,), (error,) = self.evidence(models[:1])
            return np.full(len(models), log), np.full(len(models), error)
        with suppress(InferenceError):  # an integral that does not converge is left to NUTS
            routes = [exact for exact in map(Exact.of, models) if exact and exact.affordable]
            if len(routes) == len(models):
                return np.array([exact.log_evidence for exact in routes]), np.zeros(len(routes))
        if self.name in models[0].priors:
            found = self._reweighted(models, None, None)
            return found["log_evidence"], found["log_evidence_error"]
        (only,) = models
        log, error = self._fit(only).evidence if only.size else (only.log_likelihood({}), 0.0)
        return np.array([log]), np.array([error])

    def _against_point(self, models: Sequence[Model], null: Event) -> Values:
        fixed = [model.with_priors(**{null.quantity: null.lower}) for model in models]
        (whole, error), (part, other) = self.evidence(models), self.evidence(fixed)
        return whole - part, np.hypot(error, other)

    def _against_interval(self, models: Sequence[Model], null: Event) -> Estimates:
        within, error, _ = _chances(self._reweighted(models, None, null), models, null)
        # Where next to no draws lie on one side, the odds are only a bound.
        bounds = 1.0 * (within < CLOSE * error) - (1 - within < CLOSE * error)
        within = within + bounds * CLOSE * error
        odds, errors = np.log((1 - within) / within), error / within / (1 - within)
        # Where few do, weigh each side by its own evidence.
        rare = np.flatnonzero(errors > _MAX_ODDS_ERROR).tolist()
        if rare and null.quantity in models[0].unknowns:
            odds[rare], errors[rare] = self._odds([models[row] for row in rare], null)
            bounds[rare] = 0
        before, spread, _ = np.transpose([prior_odds(model, null) for model in models])
        return odds - before, np.hypot(np.where(bounds, 0, errors), spread), bounds

    def _odds(self, models: Sequence[Model], null: Event) -> Values:
        """The posterior log odds against an interval."""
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

    def _reweighted(
        self, models: Sequence[Model], target: str | None, event: Event | None
    ) -> Columns:
        variable = locate(models[0], target)[0] if target else None
        known = np.array(
            [model.moment_bounds(variable) if variable else (0, 0) for model in models]
        )
        groups: dict[Any, list[int]] = {}
        for row, model in enumerate(models):
            others = (slot for name, slot in model.slots.items() if name != self.name)
            groups.setdefault((*model.unknowns, *others), []).append(row)
        found: Columns = {}

        def assess(key: Any, rows: Indices, final: bool) -> Array:
            priors = [models[row].priors[self.name] for row in rows]
            part = self.pools[key].reweight(priors, target, event, places=final)
            seen = min(anchor.moments.get(target or "", 0.0) for anchor in self.pools[key].anchors)
            part["moments"] = np.clip(seen, *known[rows].T)
            for column, values in part.items():
                found.setdefault(column, np.full(len(models), np.nan))[rows] = values
            return _shortfall(part)

        for key, members in groups.items():
            waiting = np.array(members)
            if key not in self.pools:
                self._anchor(key, models[members[0]], np.inf)
            while waiting.size:
                watched = chosen = _spread(waiting)
                while (shortfall := assess(key, watched, False)).max() > 0:
                    worst = np.lexsort((shortfall, found["unreached"][watched]))[-1]
                    self._anchor(key, models[watched[worst]], shortfall[worst])
                    watched = watched[shortfall > 0]
                    progress.reached(1 - len(watched) / len(chosen))
                waiting = waiting[assess(key, waiting, True) > 0]
        return found

    def _anchor(self, key: Any, model: Model, shortfall: float) -> None:
        """Sample each piece of a prior, so that a mixture is covered at any weights."""
        anchors = list(self.pools[key].anchors) if key in self.pools else []
        prior = model.priors[self.name]  # each element of an array picks its own piece
        pieces = [prior] if model.shape(self.name) else [piece.prior for piece in prior.pieces]
        held = [sum(anchor.ess for anchor in anchors if anchor.prior == p) for p in pieces]
        needy = [p for p, ess in zip(pieces, held, strict=True) if ess < min(held) + MIN_ESS / 2]
        draws = max(int(-np.expm1(-shortfall) * _MOST_DRAWS), _FEWEST_DRAWS)
        for piece in progress.steps(needy, MAX_ANCHORS):
            each = self._fit(model.with_priors(**{self.name: piece}), draws)
            if each.method != "nuts":
                raise InferenceError(f"NUTS failed under {self.name} ~ {piece}.")
            bins = FINE_BINS if self.fine else BINS
            anchors.append(Anchor.of(each, self.name, self.quantities, bins))
        self.pools[key] = Pool(model, self.name, anchors)

    def _fit(self, model: Model, draws: int = _FEWEST_DRAWS) -> Fit:
        if self.fitted == MAX_ANCHORS:
            raise InferenceError(
                f"The sweep needs over {MAX_ANCHORS} NUTS fits, because its posteriors lie so far "
                "apart. Sweep a narrower range, or fewer points."
            )
        self.fitted += 1
        seed = int(stream(self.seed, _ANCHORING, self.fitted).integers(2**31))
        draws = min(draws, most_draws(model) // _CHAINS)
        try:
            return fit(model, "nuts", seed, draws)
        except InferenceError as error:
            slot = model.slots.get(self.name, "its own prior")
            raise InferenceError(f"Under {self.name} ~ {slot}: {error}", error.fit) from None


def _truncated(model: Model, name: str, lower: float, upper: float) -> Model:
    return model.with_priors(**{name: Truncated(model.unknowns[name], lower, upper)})


def _spread(rows: Indices) -> Indices:
    """A few rows from all over a grid: golden-ratio steps fall in line with neither axis."""
    if len(rows) <= _WATCHED:
        return rows
    places = np.arange(_WATCHED) * (5**0.5 - 1) / 2 % 1 * len(rows)
    return rows[np.union1d(places.astype(int), [len(rows) - 1])]


@quietly
def _shortfall(found: Columns) -> Array:
    """The log of how many times more draws each prior needs; above 0 if it is not yet reliable."""
    needs = [
        np.log(MIN_ESS / found["ess"]),
        found["log_exposure"] - np.log(MAX_EXPOSURE),
        np.where(found["pareto_k"] < MAX_PARETO_K, 0, 0.1),
        np.where(found["unreached"] > 0, np.inf, 0),
    ]
    if "mean" in found:
        relative = found["mean_error"] / found["mean_sd"] / MAX_MEAN_ERROR
        defined = (found["moments"] > 2) & (found["mean_sd"] > 0)
        needs.append(np.where(defined, 2 * np.log(relative), 0))
    if "value" in found:
        needs.append(2 * np.log(found["value_error"] / MAX_CHANCE_ERROR))
    return np.nan_to_num(np.max(needs, axis=0), nan=np.inf)


def _chances(found: Columns, models: Sequence[Model], event: Event) -> Estimates:
    """Seeing no draw proves no zero, so only the support can make an error 0."""
    values, least = np.clip(found["value"], 0, 1), LEAST_ERROR / found["ess"]
    errors = np.maximum(found["value_error"], least)
    if not event.may_tie(models[0]):
        variable, _ = locate(models[0], event.quantity)
        errors *= [event.range.splits(model.support(variable)) for model in models]
    # Draws that carry next to no weight under a prior are as good as none.
    unseen = np.minimum(values, 1 - values) < least / 100
    return np.where(unseen, values.round(), values), errors, np.zeros(len(values))
