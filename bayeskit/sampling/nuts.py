"""Make one run of NUTS with nutpie."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit import internals, progress
from bayeskit.numerics import Array
from bayeskit.process import others_admitted

if TYPE_CHECKING:
    from bayeskit.sampling.compiled import CompiledDensity

# ArviZ's name for each of nutpie's statistics.
_STATS = {
    "diverging": "diverging",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
    "energy": "energy",
    "lp": "logp",
}
_LOW_DIMENSION = 2


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    tune: int
    target_accept: float = 0.8


@progress.job("Sampling")
def run(
    density: CompiledDensity, start: Array, jitter: float, settings: Settings, seed: int
) -> tuple[Array, dict[str, Array]]:
    """Return draws shaped (chain, draw, coordinate), and the sampler's statistics.

    Each chain begins within ``jitter`` of ``start`` on every coordinate.
    """
    import nutpie

    from bayeskit.sampling import kernel

    done = 0.0  # the share of the draws

    def count(chains: list[Any]) -> None:
        nonlocal done
        done = sum(chain.finished_draws / chain.total_draws for chain in chains) / len(chains)

    def initial_point(seed: int) -> Array:
        return start + np.random.default_rng(seed).uniform(-jitter, jitter, len(start))

    functions = kernel.for_nutpie, kernel.no_deterministics
    model = internals.nutpie_model(functions, density.arrays, len(start), initial_point)
    sampler = nutpie.sample(
        model,
        **vars(settings),
        cores=min(settings.chains, os.cpu_count() or 1),
        # In a few dimensions a deep tree means that the run is lost, so it should end soon.
        maxdepth=7 if len(start) <= _LOW_DIMENSION else 10,
        seed=seed,
        progress_bar=False,
        progress_callback=count,
        store_unconstrained=True,
        return_raw_trace=True,
        blocking=False,  # when it blocks, nutpie answers Ctrl-C with half a trace
    )
    try:
        while True:
            try:
                with others_admitted():
                    raw_trace = sampler.wait(timeout=0.2)
                break
            except TimeoutError:
                progress.reached(done)
    except (KeyboardInterrupt, progress.TimeUp):
        sampler.cancel()
        raise

    column = internals.nutpie_columns(raw_trace, skip=settings.tune)
    draws = column("unconstrained_draw").reshape(settings.chains, settings.draws, -1)
    return draws, {ours: column(theirs) for ours, theirs in _STATS.items()}
