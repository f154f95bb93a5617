"""Draw from a whole posterior, with a NUTS run for each region, pooled by their evidence."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayeskit import progress
from bayeskit.model import Model, Points, gathered
from bayeskit.numerics import Array, Indices, PrecisePoint, shares
from bayeskit.sampling import nuts
from bayeskit.sampling.evidence import Evidence, bridge
from bayeskit.sampling.regions import Region

MAX_NUMBERS = 100_000_000  # chains * draws * unknowns
MAX_ADDED_DRAWS = 200_000  # that a fit is lengthened to, to settle a claim or an evidence


def most_draws(model: Model) -> int:
    """Return the limit on draws over all chains. Each draw also holds about ten statistics."""
    return MAX_NUMBERS // max(model.size, 10)


def stream(seed: int, *purpose: int) -> np.random.Generator:
    """Return a random generator that is independent of those for the seed's other purposes."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=purpose))


SAMPLING, POOLING, BRIDGING, DERIVING, GROUPS, PREDICTING, PRIOR = range(7)


@dataclass(frozen=True, eq=False)
class Run:
    """The draws of one NUTS run in one region."""

    region: Region
    draws: Array  # in the sampler's coordinates
    stats: Mapping[str, Array]  # none if the draws are a user's
    seed: int

    @cached_property
    def coordinates(self) -> Array:
        """The draws in the target's coordinates, with any label switching undone."""
        return self.region.place(self.draws)

    def symmetrised(self) -> Array:
        """Return `coordinates`, relabelled at random so that all labellings are equally common."""
        symmetry, shape = self.region.symmetry, self.draws.shape[:2]
        if len(symmetry) == 1:
            return self.coordinates
        elements = deal(
            np.full(len(symmetry), 1 / len(symmetry)), shape, stream(self.seed, POOLING)
        )
        return symmetry.apply(self.coordinates, elements)

    @cached_property
    def evidence(self) -> Evidence:
        """The marginal likelihood in this run's region, times its component's prior weight."""
        region, rng = self.region, stream(self.seed, BRIDGING)
        if not (domain := region.domain):
            heights = self.stats["lp"] if self.stats else region.density(self.draws)[0]
            log, error = bridge(
                region.density, self.draws, heights.reshape(self.draws.shape[:2]), rng
            )
            return Evidence(
                log + region.preconditioner.log_volume() + region.target.log_weight, error
            )
        density = region.target.density()

        def within(rows: Array) -> tuple[Array, Array]:
            heights, slopes = density(rows)
            return np.where([z in domain for z in rows], heights, -np.inf), slopes

        log, error = bridge(within, self.coordinates, self.stats["lp"], rng)
        return Evidence(log + np.log(len(region.symmetry)) + region.target.log_weight, error)


@dataclass(frozen=True, eq=False)
class Sample:
    """Draws from a whole posterior, and the runs behind them. Arrays are (chain, draw, ...)."""

    points: Points
    stats: Mapping[str, Array] = field(default_factory=dict)
    runs: tuple[Run, ...] = ()
    weights: Array = field(default_factory=lambda: np.ones(1))
    derived: Mapping[str, Array] | None = None  # of a saved fit, whose model cannot derive them
    latent: Mapping[str, Array] = field(default_factory=dict)  # see `Model.latent`

    @property
    def is_interpreted(self) -> bool:
        """Whether it came from a user's trace, and its model has not needed compiling yet."""
        targets = (run.region.target for run in self.runs)
        return any(target.interpreted and not target.graph.is_compiled for target in targets)

    @property
    def weight_ess(self) -> float:
        """The number of independent draws that would estimate the runs' weights as precisely."""
        if len(self.runs) < 2:
            return np.inf
        return ess_of_shares(self.weights, np.array([run.evidence.error for run in self.runs]))


def ess_of_shares(weights: Array, log_errors: Array) -> float:
    """Return the number of draws that would count these shares as well as their evidence does."""
    held = weights > 1e-12
    weights, errors = weights[held], log_errors[held]
    variances = weights**2 * (np.square(np.eye(len(weights)) - weights) @ errors**2)
    return float(1 / np.max(variances / (weights * (1 - weights) + 1e-12) + 1e-300))


def deal(weights: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Indices:
    """Return indices in random order, each as often as its weight asks, to within one."""
    count = math.prod(shape)
    picks = np.searchsorted(np.cumsum(weights[:-1]), (np.arange(count) + rng.random()) / count)
    return rng.permutation(picks).reshape(shape)


def sample_regions(
    regions: list[Region], settings: nuts.Settings, seed: int, attempt: int
) -> Sample:
    """Run NUTS in each region, and mix the runs' draws in proportion to their evidence."""
    seeds = stream(seed, SAMPLING, attempt).integers(2**63, size=len(regions)).tolist()
    runs = tuple(
        Run(region, *region.sample(settings, run_seed), run_seed)
        for region, run_seed in progress.steps(zip(regions, seeds, strict=True), len(regions))
    )
    run_points, latents = zip(
        *(run.region.target.values(run.symmetrised()) for run in runs), strict=True
    )
    if len(runs) == 1:
        return Sample(run_points[0], runs[0].stats, runs, latent=latents[0])
    weights = shares(np.nan_to_num([run.evidence.log for run in runs], nan=-np.inf))
    # Each position takes its draw from a run picked at random, so the chains mix by construction.
    shape = settings.chains, settings.draws
    picks = deal(weights, shape, stream(seed, POOLING, attempt))

    def gather(*arrays: Array) -> Array:
        return gathered(picks, arrays)

    latent = {name: gather(*(of_run[name] for of_run in latents)) for name in latents[0]}
    points = {
        name: PrecisePoint(*map(gather, *(of_run[name] for of_run in run_points)))
        for name in run_points[0]
    }
    stats = {name: gather(*(run.stats[name] for run in runs)) for name in runs[0].stats}
    return Sample(points, stats, runs, weights, latent=latent)


def joined(first: Sample, second: Sample) -> Sample:
    """Return a sample in which each chain of the first is followed by that of the second."""

    def join(*parts: Array) -> Array:
        return np.concatenate(parts, axis=1)

    def join_each(ours: Mapping[str, Array], theirs: Mapping[str, Array]) -> dict[str, Array]:
        return {name: join(ours[name], array) for name, array in theirs.items() if name in ours}

    runs = second.runs
    if [run.region for run in first.runs] == [run.region for run in runs]:
        runs = tuple(
            replace(new, draws=join(old.draws, new.draws), stats=join_each(old.stats, new.stats))
            for old, new in zip(first.runs, runs, strict=True)
        )
    points = {
        name: PrecisePoint(*map(join, first.points[name], point))
        for name, point in second.points.items()
    }
    stats, latent = join_each(first.stats, second.stats), join_each(first.latent, second.latent)
    return replace(second, points=points, stats=stats, runs=runs, latent=latent)
