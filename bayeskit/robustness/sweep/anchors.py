"""The few NUTS fits, called anchors, whose pooled draws answer for every prior of a sweep."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from bayeskit import progress
from bayeskit.claims import Event, largest_deviation
from bayeskit.errors import InferenceError, InputError
from bayeskit.fitting import Fit, fit_from, recommended_setting
from bayeskit.formatting import listed
from bayeskit.model import Model, Points, believing, locate, replacing_priors, values_of
from bayeskit.numerics import UNIT, Array, Indices, PrecisePoint, inside, quietly
from bayeskit.posterior import effective_size
from bayeskit.process import mapped
from bayeskit.robustness.reweight.change import support_key
from bayeskit.robustness.reweight.pool import (
    BINS,
    FINE_BINS,
    MAX_PARETO_K,
    Member,
    Pool,
    Weights,
    into_bins,
)
from bayeskit.robustness.reweight.refitting import unnormalised_evidence
from bayeskit.robustness.sweep.priors import PriorStack, far_probes, is_one_formula, joined
from bayeskit.sampling import USUAL, Setting, most_draws, stream

LEVELS = {"median": 0.5, "lower": 0.025, "upper": 0.975}
MAX_ANCHORS = 300
MIN_ESS = 5000
MAX_MEAN_ERROR = 0.0125  # in posterior sds: four of these make 0.05
MAX_CHANCE_ERROR = 0.005  # four of these make 0.02
MAX_UNSEEN = 1e-3  # of the posterior, at any probe
_WATCHED = 150  # priors that are checked after each new anchor
_CHAINS, _FEWEST_DRAWS, _MOST_DRAWS = 4, 700, 2800
_ANCHORING = 100  # a random stream that no fit uses
_CHUNK = 2**16  # numbers in one matrix of weights; larger ones are slow to allocate
_DEEPEST = 1e9  # a log density past which too few digits are left to compare two
_RULED_OUT = np.log(1e-6)  # the likelihood over the evidence, at which a place holds no mass

type Columns = dict[str, Array]


@dataclass(frozen=True, eq=False)
class _Anchor:
    """One NUTS fit, reduced to what a sweep needs."""

    model: Model
    member: Member[Points]
    points: Points  # one for each bin
    far_probes: Points
    draws: dict[str, Array]  # of the quantities that are summarised
    moments: dict[str, float]  # how many exist, judged from the draws if the model cannot say
    reaches: dict[str, float]  # how far each might lie from its median
    _hits: dict[Event, Array] = field(default_factory=dict)

    @staticmethod
    def of(fit: Fit, names: Sequence[str], quantities: Collection[str], bins: int) -> _Anchor:
        points, size = _flat_draws(fit, names), math.prod(fit.shape)
        labels = middles = np.arange(size)
        if len(points) == 1 and not fit.model.shape(name := names[0]):
            at, support = points[name], fit.model.support(name)
            z = at.log_odds if support == UNIT else at.log if support[0] == 0 else at.x
            labels, middles = into_bins(z, bins)
        chains, moments, reaches = {}, {}, {}
        for quantity in quantities:
            with suppress(InputError):  # under a null hypothesis it may be a known number
                variable, index = locate(fit.model, quantity)
                chains[quantity] = fit.quantities.chains(variable, index)
                reaches[quantity] = largest_deviation(chains[quantity], fit, quantity)
                least, most = fit.model.moment_bounds(variable)
                if least != most:  # the draws decide
                    moments[quantity] = fit.quantities.moments(variable)
        if not np.isfinite(fit.evidence).all():
            raise InferenceError(
                f"The evidence under {_stated(fit.model, names)} could not be estimated."
            )
        prior, ess = PriorStack([fit.model], names), min(_least_ess(fit, points, chains), size)
        return _Anchor(
            fit.model,
            Member(prior.log_density, labels, ess, unnormalised_evidence(fit)),
            {variable: point.at_index(middles) for variable, point in points.items()},
            far_probes(fit, points),
            {quantity: draws.ravel() for quantity, draws in chains.items()},
            moments,
            reaches,
        )

    def hits(self, event: Event) -> Array:
        """Return the event's indicator at each draw, which is kept for each later pool."""
        if event not in self._hits:
            self._hits[event] = self._indicator(event)
        return self._hits[event]

    def _indicator(self, event: Event) -> Array:
        model, draws = self.model, self.draws[event.quantity]
        if not event.may_tie(model):
            # Draws that have rounded onto an end of their range still lie inside it.
            ends = model.variable(locate(model, event.quantity)[0]).range
            draws = np.where(np.isin(draws, ends), inside(draws, ends), draws)
        return event.range.contains(draws).astype(float)


def _flat_draws(fit: Fit, names: Sequence[str]) -> Points:
    """Return a row for each draw of these quantities, and of their hyperparameters."""
    drawn = {
        name: PrecisePoint.at(fit.sample.latent[name])
        for name in names
        if name in fit.sample.latent
    }
    drawn |= {n: point for n, point in fit.sample.points.items() if fit.model.holder(n) in names}
    for name in replacing_priors(fit.model).keys() & names:
        expression = fit.model.names.expression(name)
        values = values_of(fit.model, expression.variables, fit.quantities.draws)
        drawn[name] = PrecisePoint.at(expression.at(values))
    return {name: point.map(lambda v: v.reshape(-1, *v.shape[2:])) for name, point in drawn.items()}


def _least_ess(fit: Fit, names: Collection[str], chains: dict[str, Array]) -> float:
    mixing = fit.diagnostics.mixing
    sizes = [
        min(checked.ess_bulk, checked.ess_tail)
        for element, checked in mixing.items()
        if element in chains or element in names or element.partition("[")[0] in names
    ]
    others = (draws for quantity, draws in chains.items() if quantity not in mixing)
    return min(*sizes, *(effective_size(draws, "bulk") for draws in others), np.inf)


@dataclass(frozen=True, eq=False)
class _AnchorPool:
    """Anchors that differ only in their priors on ``names``."""

    names: Sequence[str]
    anchors: Sequence[_Anchor]

    @cached_property
    def _pool(self) -> Pool[Points]:
        return Pool(joined([a.points for a in self.anchors]), [a.member for a in self.anchors])

    @quietly
    def estimates(
        self, models: Sequence[Model], target: str | None, event: Event | None, quantiles: bool
    ) -> Columns:
        """Return estimates and checks under each prior, with the target's quantiles if asked."""
        pool, anchors = self._pool, self.anchors
        fitted = PriorStack([anchor.model for anchor in anchors], self.names)
        hits = pool.binned([anchor.hits(event) for anchor in anchors]) if event else None
        values = histogram = None
        if target:
            draws = [anchor.draws[target] for anchor in anchors]
            values, histogram = pool.binned(draws), pool.histogram(draws) if quantiles else None

        def under(priors: PriorStack) -> Columns:
            weights = pool.weigh(priors.log_density)
            found = {
                "ess": weights.ess,
                "pareto_k": weights.pareto_k,
                "log_evidence": weights.log_evidence,
                "log_evidence_error": weights.log_evidence_error,
                "log_unseen": self._log_unseen(weights, priors),
                "unreached": priors.unreached(fitted),
            }
            if hits:
                found["value"], found["value_error"], _ = weights.mean(hits)
            if target and values:
                found["mean"], found["mean_error"], found["mean_sd"] = weights.mean(values)
                by_anchor = np.add.reduceat(weights.shares, pool.starts, axis=1)
                found["reach"] = by_anchor @ [anchor.reaches[target] for anchor in anchors]
            if histogram:
                found |= zip(LEVELS, weights.quantiles(histogram, [*LEVELS.values()]), strict=True)
            return found

        chunks = itertools.batched(models, max(_CHUNK // len(pool.counts), 1))
        parts = [under(PriorStack(chunk, self.names)) for chunk in chunks]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    @cached_property
    def _far_probes(self) -> Points:
        return joined([anchor.far_probes for anchor in self.anchors])

    @cached_property
    def _far_mixture(self) -> Array:
        return self._pool.log_mixture(self._far_probes)

    def _log_unseen(self, weights: Weights[Points], priors: PriorStack) -> Array:
        """Return the log of the most mass that each prior could put at a probe without a draw."""
        probes, log_priors = priors.probes(self._pool.points)
        log_mixture = self._pool.log_mixture(probes).reshape(log_priors.shape)
        logs = weights.log_unseen(log_priors, log_mixture)
        if is_one_formula(model := priors.models[0], self.names):
            # The bound ignores the likelihood, which here is cheap and rules most probes out.
            doubtful = np.flatnonzero(logs > np.log(MAX_UNSEEN))
            at = {name: point.at_index(doubtful) for name, point in probes.items()}
            log_evidence = weights.log_evidence[doubtful // logs.shape[1]]
            logs.flat[doubtful[model.log_likelihood(at) - log_evidence < _RULED_OUT]] = -np.inf
        if len(self._far_probes[self.names[0]].x):
            far = priors.log_density(self._far_probes)
            far[np.abs(far) >= _DEEPEST] = -np.inf
            logs = np.c_[logs, weights.log_unseen(far, self._far_mixture)]
        return np.fmax.reduce(logs, axis=1, initial=-np.inf)


@dataclass
class Anchors:
    """A sweep's anchors so far. One is added whenever a prior needs it."""

    names: Sequence[str]  # of the parameters and derived quantities whose priors differ
    quantities: set[str]
    seed: int
    fine: bool  # whether the priors may have spikes or edges that wide bins would blur
    start: Fit | None = None  # the user's fit, which may serve as the first anchor
    draws: int = 0  # the fewest in each chain of an anchor
    executor: Executor | None = None
    fitted: int = 0
    pools: dict[Hashable, _AnchorPool] = field(default_factory=dict)  # by `_key`

    def estimates(
        self, models: Sequence[Model], target: str | None, event: Event | None
    ) -> Columns:
        """Return estimates under each model's priors, adding anchors until all are reliable."""
        variable = locate(models[0], target)[0] if target else None
        known = np.array(
            [model.moment_bounds(variable) if variable else (0, 0) for model in models]
        )
        groups: dict[Hashable, list[int]] = {}
        for row, model in enumerate(models):
            groups.setdefault(self._key(model), []).append(row)
        found: Columns = {}

        def assess(key: Hashable, rows: Indices, final: bool) -> Array:
            part = self.pools[key].estimates([models[row] for row in rows], target, event, final)
            seen = min(anchor.moments.get(target or "", 0.0) for anchor in self.pools[key].anchors)
            part["moments"] = np.clip(seen, *known[rows].T)
            for column, values in part.items():
                found.setdefault(column, np.full(len(models), np.nan))[rows] = values
            return _shortfall(part)

        for key, members in groups.items():
            waiting = np.array(members)
            if key not in self.pools:
                self._start_pool(key, models[members[0]])
            while waiting.size:  # satisfy a few of them, and then see which of all still fail
                watched = chosen = _evenly_spaced(waiting)
                while (shortfall := assess(key, watched, False)).max() > 0:
                    worst = np.lexsort((shortfall, found["unreached"][watched]))[-1]
                    self._add_anchor(key, models[watched[worst]], shortfall[worst])
                    watched = watched[shortfall > 0]
                    progress.reached(1 - len(watched) / len(chosen))
                waiting = waiting[assess(key, waiting, True) > 0]
        return found

    def varied(self, model: Model) -> list[str]:
        """Return those of `names` whose priors can differ within a pool.

        A derived quantity's prior divides out what all the earlier ones say of it, so only the
        last can. Under a null hypothesis, a parameter may be a known number.
        """
        last = [belief.quantity for belief in model.beliefs[-1:] if belief.correction]
        derived = [name for name in last if name in self.names]
        return derived or [name for name in self.names if name in model.priors]

    def _key(self, model: Model) -> Hashable:
        """Return a key that is equal for models that differ only in the swept priors."""
        varied = self.varied(model)
        fixed = (slot for name, slot in model.slots.items() if name not in varied)
        joint = (
            support_key(p) if n in varied else p
            for n, p in model.joint_priors.items()
            if n in self.names
        )
        is_derived = not replacing_priors(model).keys().isdisjoint(varied)
        beliefs = (*model.beliefs[:-1], *varied) if is_derived else model.beliefs
        return *model.unknowns, *fixed, *joint, *beliefs

    def _start_pool(self, key: Hashable, model: Model) -> None:
        """Start a pool with the user's fit if it can serve, and else with a new anchor."""
        names, fit = self.varied(model), self.start
        if fit and fit.method != "exact" and self._key(fit.model) == key:
            with suppress(InputError):  # it was saved without its evidence
                self.pools[key] = _AnchorPool(names, [self._as_anchor(fit, names)])
                self.fitted += 1
        if key not in self.pools:
            self._add_anchor(key, model, np.inf)

    def _as_anchor(self, fit: Fit, names: Sequence[str]) -> _Anchor:
        return _Anchor.of(fit, names, self.quantities, FINE_BINS if self.fine else BINS)

    def _add_anchor(self, key: Hashable, model: Model, shortfall: float) -> None:
        """Sample each component of a mixture prior, so that it is covered at any weights."""
        names = self.varied(model)
        anchors = [*self.pools[key].anchors] if key in self.pools else []
        parts = _components(model, names)
        ess_by_part = [
            sum(
                a.member.ess
                for a in anchors
                if (a.model.priors, a.model.beliefs) == (p.priors, p.beliefs)
            )
            for p in parts
        ]
        undersampled = [
            p
            for p, ess in zip(parts, ess_by_part, strict=True)
            if ess < min(ess_by_part) + MIN_ESS / 2
        ]
        lacking = -np.expm1(-shortfall)  # the share of the draws that it needs
        draws = max(int(lacking * _MOST_DRAWS), _FEWEST_DRAWS)
        for each in self.fits(undersampled, draws):
            if each.method != "nuts":
                raise InferenceError(f"NUTS failed under {_stated(each.model, names)}.")
            anchors.append(self._as_anchor(each, names))
        self.pools[key] = _AnchorPool(names, anchors)

    def fits(self, models: Sequence[Model], draws: int = _FEWEST_DRAWS) -> Iterator[Fit]:
        """Yield a run of NUTS for each model, each with a different seed."""
        require_few_fits(self.fitted + len(models))
        numbers = range(self.fitted + 1, self.fitted + 1 + len(models))
        seeds = [int(stream(self.seed, _ANCHORING, number).integers(2**31)) for number in numbers]
        self.fitted += len(models)
        setting = recommended_setting(self.start) if self.start else USUAL
        work = partial(_sampled, self.names, setting, max(draws, self.draws))
        return mapped(self.executor, work, models, seeds)


def require_few_fits(count: int) -> None:
    if count > MAX_ANCHORS:
        raise InferenceError(
            f"The sweep needs over {MAX_ANCHORS} NUTS fits, because its posteriors lie so far "
            "apart. Sweep a narrower range, or fewer points."
        )


def _sampled(names: Sequence[str], setting: Setting, draws: int, model: Model, seed: int) -> Fit:
    try:
        return fit_from(setting, model, "nuts", seed, min(draws, most_draws(model) // _CHAINS))
    except InferenceError as error:
        raise InferenceError(f"Under {_stated(model, names)}: {error}", error.fit) from None


def _components(model: Model, names: Sequence[str]) -> list[Model]:
    """Return a model for each way to pick one mixture component of each scalar prior."""
    scalars = [name for name in names if not model.shape(name)]
    if replacing_priors(model).keys() & scalars:
        *earlier, last = model.beliefs
        return [
            believing(model, (*earlier, replace(last, prior=p.prior))) for p in last.prior.pieces
        ]
    pieces = ([piece.prior for piece in model.priors[name].pieces] for name in scalars)
    picks = itertools.product(*pieces)
    return [model.with_priors(**dict(zip(scalars, pick, strict=True))) for pick in picks]


def _evenly_spaced(rows: Indices) -> Indices:
    """Return a few rows from all over a grid, by golden-ratio steps that follow neither axis."""
    if len(rows) <= _WATCHED:
        return rows
    places = np.arange(_WATCHED) * (5**0.5 - 1) / 2 % 1 * len(rows)
    return rows[np.union1d(places.astype(int), [len(rows) - 1])]


@quietly
def _shortfall(found: Columns) -> Array:
    """Return the log of the factor by which each prior needs more draws; 0 if it has enough."""
    needs = [
        np.log(MIN_ESS / found["ess"]),
        found["log_unseen"] - np.log(MAX_UNSEEN),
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


def _stated(model: Model, names: Sequence[str]) -> str:
    given = {**model.known, **model.priors, **replacing_priors(model)}
    return listed(f"{name} ~ {given.get(name, 'its own prior')}" for name in names)
