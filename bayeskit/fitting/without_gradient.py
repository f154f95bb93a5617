"""Sample a model that NUTS alone cannot: one with discrete unknowns, or with no gradient.

``pm.sample`` assigns each unknown a step method that suits it.
"""

from __future__ import annotations

import math
from dataclasses import replace

from bayeskit import progress
from bayeskit.errors import InferenceError
from bayeskit.fitting import reading_traces
from bayeskit.model import Model, free_values
from bayeskit.process import silenced
from bayeskit.sampling import (
    SAMPLING,
    USUAL_ESS,
    Diagnostics,
    Sample,
    diagnose,
    joined,
    stream,
)

NOTE = (
    "The model has discrete unknowns or no gradient, so two checks could not run: the search for "
    "other modes, and the search for mass beyond the draws under a reweighted prior."
)
_TUNE = 1000
_MOST_DRAWS = 20_000  # in each chain, unless more were asked for
_MOST_RUNS = 3


def sample(
    model: Model, seed: int, draws: int, chains: int, earlier: Sample | None = None
) -> tuple[Sample, Diagnostics]:
    """Take this many draws in each chain, and then more for as long as that promises to pass.

    Given ``earlier`` draws, the chains go on from where those ended.
    """
    drawn, more = earlier, draws
    for _ in range(_MOST_RUNS):
        drawn = continued(model, seed, more, chains, drawn)
        checked, held = diagnosed(model, drawn), drawn.stats["diverging"].shape[1]
        ess = min(checked.ess_bulk, checked.ess_tail)
        wanted = math.ceil(held * max(1.5 * USUAL_ESS / max(ess, 1), 2))
        if checked.ok or checked.is_hopeless or wanted > max(_MOST_DRAWS, 2 * draws):
            break
        more = wanted - held
    assert drawn
    return drawn, checked


def diagnosed(model: Model, drawn: Sample) -> Diagnostics:
    checked = diagnose(model, None, drawn)
    notes = (*checked.notes, NOTE)
    return replace(checked, sampler="pm.sample", least_ess=USUAL_ESS, notes=notes)


@progress.job("Sampling with pm.sample")
def continued(model: Model, seed: int, draws: int, chains: int, earlier: Sample | None) -> Sample:
    """Return any ``earlier`` draws, followed by this many more in each chain."""
    import pymc as pm

    pm_model, steps, starts = model.to_pymc(), 0, None
    if earlier:
        values = {name: point.x for name, point in earlier.points.items()} | dict(earlier.latent)
        ends = free_values(model, model.graph, {name: x[:, -1] for name, x in values.items()})
        starts = [
            {name: rows[chain].astype(pm_model[name].dtype) for name, rows in ends.items()}
            for chain in range(chains)
        ]

    def count(**_: object) -> None:
        nonlocal steps
        progress.reached((steps := steps + 1) / (chains * (_TUNE + draws)))

    held = earlier.stats["diverging"].shape[1] if earlier else 0
    try:
        with silenced():
            trace = pm.sample(
                draws,
                tune=_TUNE,
                chains=chains,
                cores=1,
                model=pm_model,
                initvals=starts,
                random_seed=stream(seed, SAMPLING, held),
                var_names=[rv.name for rv in pm_model.free_RVs],
                nuts_sampler="pymc",
                compute_convergence_checks=False,
                quiet=True,
                callback=count,
            )
    except (pm.exceptions.SamplingError, FloatingPointError) as error:
        reason = str(error).partition("\n")[0]
        raise InferenceError(f"pm.sample could not run: {reason}") from error
    finally:
        progress.pause()  # pm.sample answers Ctrl-C with half a trace
    fresh = reading_traces.sample_of(model, trace)
    return joined(earlier, fresh) if earlier else fresh
