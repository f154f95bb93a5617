"""Draws from a whole posterior: a NUTS run for each component and mode, pooled by evidence."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayeskit import progress
from bayeskit.errors import InferenceError
from bayeskit.inference import diagnostics, modes, nuts, search
from bayeskit.inference.evidence import Evidence, bridge
from bayeskit.inference.nuts import Gradient
from bayeskit.inference.preconditioner import Preconditioner
from bayeskit.inference.target import Target
from bayeskit.model import Model
from bayeskit.model.likelihood import Points
from bayeskit.model.protocols import HasModeHints
from bayeskit.numerics import Array, shares
from bayeskit.priors import Point

MAX_NUMBERS = 100_000_000  # chains * draws * unknowns
MAX_ADDED_DRAWS = 200_000  # that a fit is lengthened to, to settle a claim or an evidence
MAX_MODES = 40
_NEGLIGIBLE = 25.0  # nats of mass below the largest mode
_MOST_FENCED = 30  # coordinates
_FOOTINGS = 100  # starting points tried
_SAME = 1.1  # R-hat below which two runs have explored the same place


def most_draws(model: Model) -> int:
    """Over all chains. Each draw also holds about ten sampler statistics."""
    return MAX_NUMBERS // max(model.size, 10)


def stream(seed: int, *purpose: int) -> np.random.Generator:
    """Independent random numbers for each use of one seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=purpose))


SAMPLING, POOLING, BRIDGING, DERIVING, GROUPS, PREDICTING, PRIOR = range(7)


@dataclass(frozen=True, eq=False)
class Region:
    """The part of a posterior that one run explores."""

    target: Target
    preconditioner: Preconditioner

    @property
    def density(self) -> Gradient:
        return self.target.density(self.preconditioner)

    @property
    def tune(self) -> int:
        """Warm-up draws: few where the preconditioner has done NUTS's adapting for it."""
        return 500 if self.target.group_level else 150 if self.preconditioner.is_curved else 250


def regions(model: Model, switched: bool, peaks: Mapping[str, Array]) -> list[Region]:
    targets = Target.components(model, switched)
    if isinstance(model.likelihood, HasModeHints):
        return _fenced({target: modes.starts(target, peaks) for target in targets})
    return [region for target in targets for region in _searched(target)]


def _searched(target: Target) -> list[Region]:
    """Modes get boxes of their own only in a small model with no groups."""
    frames = search.frames(target)
    _limit_modes(len(frames))
    if target.size <= _MOST_FENCED and frames[0].axes.ndim == 2:
        return _fenced({target: np.array([frame.centre for frame in frames])})
    make = Preconditioner.dense if frames[0].axes.ndim == 2 else Preconditioner.diagonal
    return [Region(target, make(frame.centre, frame.axes)) for frame in frames]


def _fenced(starts: Mapping[Target, Array]) -> list[Region]:
    found, candidates = [], []
    for target, places in starts.items():
        density = modes.finite(target.density())
        candidates.append((target, density, modes.find(density, places)))
    masses = [t.log_weight + mode.log_mass for t, *_, each in candidates for mode in each]
    least = max(masses, default=0) - _NEGLIGIBLE
    for target, density, each in candidates:
        kept = [mode for mode in each if target.log_weight + mode.log_mass > least]
        if not kept:
            continue
        _limit_modes(len(kept))
        origin = np.zeros(len(kept[0].z))
        everywhere = np.array([origin - np.inf, origin + np.inf])
        for mode, box in modes.fences(density, kept, everywhere):
            found.append(Region(target, modes.preconditioner(target, mode, box)))
    if not found:
        raise InferenceError(
            "The posterior density is zero or overflows wherever the prior and the data point."
        )
    return found


def _limit_modes(count: int) -> None:
    if count > MAX_MODES:
        raise InferenceError(
            f"The posterior has over {MAX_MODES} separate modes. "
            "Is a scale far too small for the data?"
        )


def _require_footing(density: Gradient, start: Array, jitter: float) -> None:
    """When nutpie finds no start it leaves threads running, which crash Python as it exits."""
    rng = np.random.default_rng(0)
    for _ in range(_FOOTINGS):
        height, slope = density(start + rng.uniform(-jitter, jitter, len(start)))
        if np.isfinite(height) and np.isfinite(slope).all() and slope.all():
            return
    raise RuntimeError("the density is zero or level wherever a chain could start")


@dataclass(frozen=True, eq=False)
class Run:
    region: Region
    draws: Array  # in the sampler's coordinates
    stats: Mapping[str, Array]
    seed: int

    @staticmethod
    def of(region: Region, settings: nuts.Settings, seed: int) -> Run:
        density, jitter = region.density, 2 if region.preconditioner.is_curved else 1
        start = np.zeros(region.preconditioner.size)
        try:
            _require_footing(density, start, jitter)
            draws, stats = nuts.run(density, start, jitter, settings, seed)
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise InferenceError(
                f"NUTS could not run: {reason}. Is the log density finite near the priors' middle, "
                "and do the data or a proper prior pin down every unknown?"
            ) from error
        return Run(region, draws, stats, seed)

    @property
    def coordinates(self) -> Array:
        """The draws, in those of the target."""
        return self.region.preconditioner.place(self.draws)

    @cached_property
    def evidence(self) -> Evidence:
        region, rng = self.region, stream(self.seed, BRIDGING)
        log, error = bridge(region.density, self.draws, self.stats["lp"], rng)
        return Evidence(log + region.preconditioner.log_volume() + region.target.log_weight, error)

    def repeats(self, other: Run) -> bool:
        """Without fences, runs from two summits may turn out to cover the same ground."""
        if self.region.preconditioner.is_curved or self.region.target is not other.region.target:
            return False
        both = np.concatenate([self.coordinates, other.coordinates])
        return all(diagnostics.r_hat(column) < _SAME for column in np.moveaxis(both, -1, 0))


@dataclass(frozen=True, eq=False)
class Sample:
    """Arrays are shaped (chain, draw, ...)."""

    points: Points
    stats: Mapping[str, Array] = field(default_factory=dict)
    runs: tuple[Run, ...] = ()
    weights: Array = field(default_factory=lambda: np.ones(1))
    derived: Mapping[str, Array] | None = None  # of a saved fit, whose model cannot derive them
    latent: Mapping[str, Array] = field(default_factory=dict)  # see `Model.latent`

    @property
    def weight_ess(self) -> float:
        """How many independent draws would count the runs' shares as well as they are known."""
        if len(self.runs) < 2:
            return np.inf
        held = self.weights > 1e-12
        weights, errors = self.weights[held], np.array([r.evidence.error for r in self.runs])[held]
        variances = weights**2 * (np.square(np.eye(len(weights)) - weights) @ errors**2)
        return float(1 / np.max(variances / (weights * (1 - weights) + 1e-12) + 1e-300))


def pooled(places: list[Region], settings: nuts.Settings, seed: int, attempt: int) -> Sample:
    seeds = stream(seed, SAMPLING, attempt).integers(2**63, size=len(places)).tolist()
    runs: tuple[Run, ...] = ()
    for index in progress.steps(range(len(places)), len(places)):
        run = Run.of(places[index], settings, seeds[index])
        if not any(map(run.repeats, runs)):
            runs += (run,)
    each, latents = zip(*(run.region.target.values(run.coordinates) for run in runs), strict=True)
    if len(runs) == 1:
        return Sample(each[0], runs[0].stats, runs, latent=latents[0])
    weights = shares(np.nan_to_num([run.evidence.log for run in runs], nan=-np.inf))
    # Each position takes its draw from a run picked at random, so the chains mix by construction.
    shape = settings.chains, settings.draws
    picks = stream(seed, POOLING, attempt).choice(len(runs), shape, p=weights)

    def gather(*arrays: Array) -> Array:
        result = np.array(arrays[0])
        for index, array in enumerate(arrays):
            result[picks == index] = array[picks == index]
        return result

    latent = {name: gather(*(own[name] for own in latents)) for name in latents[0]}
    points = {name: Point(*map(gather, *(own[name] for own in each))) for name in each[0]}
    stats = {name: gather(*(run.stats[name] for run in runs)) for name in runs[0].stats}
    return Sample(points, stats, runs, weights, latent=latent)
