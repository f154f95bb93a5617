"""Eighteen models of the kinds that people run in PyMC, measured in calls of ``pm.sample``.

Each measurement has a process and an empty cache of its own, and counts CPU time after the imports.
"""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks.timing import case, concluded, silence

type Make = Callable[[], str]

_TIME_LIMIT = 300  # seconds


class Row(NamedTuple):
    """One model's CPU seconds in ``pm.sample``, and the rest as multiples of that."""

    name: str
    sample: float
    from_trace: float
    from_model: float
    report: float
    psense: float
    verdicts: tuple[str, str]  # from the trace, and from the model


def _cpu_timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = sum(os.times()[:4])  # of this process and of its children
    result = work()
    return sum(os.times()[:4]) - began, result


def _built(make: Make) -> tuple[Any, str]:
    import nutpie  # noqa: F401  (so that neither side's time includes it)
    import pymc as pm

    with pm.Model() as model:
        return model, make()


def _peer(make: Make) -> tuple[float, float, Any]:
    """Time ``pm.sample``, and then ``az.psense`` with the log densities that it needs."""
    import arviz as az
    import pymc as pm

    from benchmarks.peers import sample

    model, _ = _built(make)
    seconds, trace = _cpu_timed(lambda: sample(model))
    for variable in model.free_RVs:  # PyMC computes no log densities for a model with an initval
        model.set_initval(variable, None)

    def psense() -> None:
        copy = trace.copy()
        pm.compute_log_likelihood(copy, model=model, progressbar=False)
        pm.stats.compute_log_prior(copy, model=model, progressbar=False)
        az.psense(copy, var_names=[rv.name for rv in model.free_RVs])

    return seconds, _cpu_timed(psense)[0], trace


def _ours(make: Make, trace: Any = None) -> tuple[float, str, float]:
    """Time the verdict from the trace and then the report, or else the verdict from the model."""
    import bayeskit as bk

    model, claim = _built(make)

    def verdict() -> Any:
        start = model if trace is None else bk.from_trace(model, trace, seed=1)
        return concluded(bk.sensitivity(start, claim=claim, seed=1, time_limit=_TIME_LIMIT))

    seconds, result = _cpu_timed(verdict)
    with tempfile.TemporaryDirectory() as folder:
        report = partial(bk.report, result, f"{folder}/report.html")
        return seconds, result.verdict.value, 0.0 if trace is None else _cpu_timed(report)[0]


def _use_cache(folder: str) -> None:
    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder}"
    silence()


def _with_empty_cache[T](work: Callable[..., T], *arguments: object) -> T:
    with (
        tempfile.TemporaryDirectory() as cache,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _use_cache, [cache]) as pool,
    ):
        return pool.submit(work, *arguments).result()


def measured(make: Make) -> Row:
    sample, psense, trace = _with_empty_cache(_peer, make)
    from_trace, first, report = _with_empty_cache(_ours, make, trace)
    from_model, second, _ = _with_empty_cache(_ours, make)
    ratios = (seconds / sample for seconds in (from_trace, from_model, report, psense))
    return Row(make.__name__.replace("_", " "), sample, *ratios, (first, second))


def _summary(title: str, rows: list[Row]) -> Iterator[str]:
    goals = {
        "from a trace, geometric mean": (geometric_mean(row.from_trace for row in rows), 0.5),
        "from a trace, worst": (max(row.from_trace for row in rows), 3),
        "from the model, geometric mean": (geometric_mean(row.from_model for row in rows), 1.2),
        "the report, worst": (max(row.report for row in rows), 1),
    }
    for work, (ratio, goal) in goals.items():
        yield f"{title}: {work} {ratio:.2f} (goal {goal:g}: {'met' if ratio <= goal else 'MISSED'})"
    yield f"{title}: az.psense, geometric mean {geometric_mean(row.psense for row in rows):.2f}"


@case
def gallery() -> Iterator[str]:
    import bayeskit as bk
    from benchmarks.gallery import held_out, tuning

    # The sampler's own function is compiled once for each installation, and so is not counted.
    bk.fit(bk.coin_bias(6, 4), seed=1)
    yield f"{'':22}pm.sample   trace   model  report  psense"
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        halves = {"Tuned on": tuning.MODELS, "Held out": held_out.MODELS}
        started = {title: threads.map(measured, models) for title, models in halves.items()}
        for title, results in started.items():
            rows = []
            for row in results:
                rows.append(row)
                ratios = "".join(f"{ratio:8.2f}" for ratio in row[2:6])
                yield f"{row.name:22}{row.sample:7.1f} s{ratios}  {'; '.join(row.verdicts)}"
            yield from _summary(title, rows)
