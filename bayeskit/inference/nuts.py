"""One call to nutpie."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeskit import internals, progress
from bayeskit.numerics import Array

type Gradient = Callable[[Array], tuple[float, Array]]  # a log density, and its gradient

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
_COSTLY = 25e-6  # seconds per gradient above which threads gain more than they lose to the GIL
_FEW = 2  # coordinates


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    tune: int
    target_accept: float = 0.8


def run(
    density: Gradient, start: Array, jitter: float, settings: Settings, seed: int
) -> tuple[Array, dict[str, Array]]:
    """Draws shaped (chain, draw, coordinate), and their statistics."""
    internals.import_nutpie()
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    length = settings.tune + settings.draws
    counters: list[list[int]] = []

    def initial_point(seed: int) -> Array:
        return start + np.random.default_rng(seed).uniform(-jitter, jitter, len(start))

    model = from_pyfunc(
        len(start),
        lambda: density,
        lambda *_: _after_each_draw(length, counters),
        expanded_dtypes=[],
        expanded_shapes=[],
        expanded_names=[],
        make_initial_point_fn=initial_point,
    )
    threads = min(settings.chains, os.cpu_count() or 1)
    sampler = nutpie.sample(
        model,
        **vars(settings),
        cores=threads if _seconds(density, start) > _COSTLY else 1,
        # In a few dimensions a deep tree means that the run is lost, so it should end soon.
        maxdepth=7 if len(start) <= _FEW else 10,
        seed=seed,
        progress_bar=False,
        store_unconstrained=True,
        return_raw_trace=True,
        blocking=False,  # when it blocks, nutpie answers Ctrl-C with half a trace
    )
    try:
        while True:
            try:
                raw_trace = sampler.wait(timeout=0.2)
                break
            except TimeoutError:
                progress.reached(sum(done for (done,) in counters) / length / settings.chains)
    except KeyboardInterrupt:
        sampler.cancel()
        raise

    column = internals.nutpie_columns(raw_trace, skip=settings.tune)
    draws = column("unconstrained_draw").reshape(settings.chains, settings.draws, -1)
    return draws, {ours: column(theirs) for ours, theirs in _STATS.items()}


def _seconds(density: Gradient, at: Array) -> float:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        density(at)
        times.append(time.perf_counter() - began)
    return min(times)


def _after_each_draw(length: int, counters: list[list[int]]) -> Callable[[Array], dict[str, Any]]:
    """Count a chain's draws, and keep its thread's Python state alive from first to last."""
    counters.append(done := [0])
    pin = internals.ThreadStatePin()

    def after(_: Array) -> dict[str, Any]:
        done[0] += 1
        if done[0] == 1:
            pin.hold()
        if done[0] == length:
            pin.release()
        return {}

    return after
