"""Draws from a whole posterior: a NUTS run for each component and mode, pooled by evidence."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayeskit import progress
from bayeskit.errors import InferenceError
from bayeskit.factories import Model
from bayeskit.factories.likelihood import Points
from bayeskit.inference import modes, nuts
from bayeskit.inference.compiled import Gradient, compile_density
from bayeskit.inference.evidence import Evidence, bridge
from bayeskit.inference.frame import Frame
from bayeskit.inference.target import Target
from bayeskit.numerics import Array, shares
from bayeskit.priors import Point

MAX_NUMBERS = 100_000_000  # chains * draws * unknowns
MAX_MODES = 40
_NEGLIGIBLE = 25.0  # nats of mass below the largest mode


def stream(seed: int, *purpose: int) -> np.random.Generator:
    """Independent random numbers for each use of one seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=purpose))


SAMPLING, POOLING, BRIDGING, DERIVING, GROUPS, PREDICTING, PRIOR = range(7)


@dataclass(frozen=True, eq=False)
class Region:
    """The part of a posterior that one run explores."""

    target: Target
    frame: Frame
    start: Array
    bind: Callable[[Array], Gradient] | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"bind": None}  # compiled code stays in its own process

    @property
    def framed(self) -> bool:
        return bool(self.frame.table.size)

    @property
    def density(self) -> Gradient:
        return (self.bind or compile_density(self.target, len(self.start), self.framed))(
            self.frame.table
        )


def regions(model: Model, centred: bool, peaks: Mapping[str, Array]) -> list[Region]:
    found, candidates = [], []
    for target in Target.pieces_of(model, centred):
        places = modes.starts(target, peaks)
        size, framed = places.shape[1], not model.likelihood.opaque
        bind = compile_density(target, size, framed)
        if not framed:  # a user's model may have no mode at all, as in a funnel
            found.append(Region(target, Frame.blank(size, framed), places[0], bind))
            continue
        density = modes.unframed(bind, size)
        candidates.append((target, bind, density, modes.find(density, places)))
    best = max(
        (t.log_weight + mode.log_mass for t, *_, each in candidates for mode in each), default=0
    )
    for target, bind, density, each in candidates:
        kept = [mode for mode in each if target.log_weight + mode.log_mass > best - _NEGLIGIBLE]
        if len(kept) > MAX_MODES:
            raise InferenceError(
                f"The posterior has over {MAX_MODES} separate modes. Is a scale far too small for the data?"
            )
        everywhere = np.outer([-np.inf, np.inf], np.ones(len(kept[0].z))) if kept else None
        for mode, box in modes.fences(density, kept, everywhere) if everywhere is not None else ():
            found.append(Region(target, modes.frame(bind, mode, box), np.zeros(len(mode.z)), bind))
    if not found:
        raise InferenceError(
            "The posterior density is zero or overflows wherever the prior and the data point."
        )
    return found


@dataclass(frozen=True, eq=False)
class Run:
    region: Region
    draws: Array  # in the sampler's coordinates
    stats: Mapping[str, Array]
    seed: int

    @staticmethod
    def of(region: Region, settings: nuts.Settings, seed: int) -> Run:
        try:
            draws, stats = nuts.run(
                region.density, region.start, 2 if region.framed else 1, settings, seed
            )
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise InferenceError(
                f"NUTS could not run: {reason}. Is the log density finite near the priors' middle?"
            ) from error
        return Run(region, draws, stats, seed)

    @property
    def points(self) -> Points:
        return self.region.target.points(
            self.region.frame.place(self.draws)[0] if self.region.framed else self.draws
        )

    @cached_property
    def evidence(self) -> Evidence:
        log, error = bridge(
            self.region.density, self.draws, self.stats["lp"], stream(self.seed, BRIDGING)
        )
        return Evidence(log + self.region.frame.log_volume() + self.region.target.log_weight, error)


@dataclass(frozen=True, eq=False)
class Sample:
    """Arrays are shaped (chain, draw, ...)."""

    points: Points
    stats: Mapping[str, Array] = field(default_factory=dict)
    runs: tuple[Run, ...] = ()
    weights: Array = field(default_factory=lambda: np.ones(1))


def pooled(places: list[Region], settings: nuts.Settings, seed: int, attempt: int) -> Sample:
    seeds = stream(seed, SAMPLING, attempt).integers(2**63, size=len(places)).tolist()
    runs = tuple(
        Run.of(places[index], settings, seeds[index])
        for index in progress.steps(range(len(places)), len(places))
    )
    if len(runs) == 1:
        return Sample(runs[0].points, runs[0].stats, runs)
    weights = shares(np.nan_to_num([run.evidence.log for run in runs], nan=-np.inf))
    # Each position takes its draw from a run picked at random, so the chains mix by construction.
    picks = stream(seed, POOLING, attempt).choice(
        len(runs), (settings.chains, settings.draws), p=weights
    )

    def gather(*arrays: Array) -> Array:
        result = np.array(arrays[0])
        for index, array in enumerate(arrays):
            result[picks == index] = array[picks == index]
        return result

    each = [run.points for run in runs]
    points = {name: Point(*map(gather, *(own[name] for own in each))) for name in each[0]}
    stats = {name: gather(*(run.stats[name] for run in runs)) for name in runs[0].stats}
    return Sample(points, stats, runs, weights)
