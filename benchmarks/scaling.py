"""How time and memory grow."""

import tempfile
from collections.abc import Iterator

import numpy as np

import bayeskit as bk
from benchmarks.timing import case, peak_megabytes, timed, typical


def schools(count: int) -> bk.Model:
    rng = np.random.default_rng(1)
    se = rng.uniform(0.5, 2, count)
    return bk.hierarchical_normal(
        rng.normal(1, np.hypot(1, se)), se, "Normal(0, 5)", "HalfNormal(2)"
    )


@case
def growth() -> Iterator[str]:
    rng = np.random.default_rng(1)
    series = {
        "coin flips": (lambda n: bk.coin_bias(n // 4, n - n // 4), (100, 10**5, 10**9)),
        "Cauchy observations": (
            lambda n: bk.cauchy_location(rng.standard_cauchy(n)),
            (100, 1000, 10**4),
        ),
        "normal groups": (schools, (1000, 10**4, 10**5)),
    }
    for name, (make, sizes) in series.items():
        times = [
            typical(lambda seed, m=model: bk.fit(m, seed=seed), 1)[0] for model in map(make, sizes)
        ]
        yield f"Fit time by {name}: " + ", ".join(
            f"{n:,}: {t:.2g} s" for n, t in zip(sizes, times, strict=True)
        )


@case
def many_groups() -> Iterator[str]:
    priors = {"Heavy tail": {"tau": "HalfCauchy(2)"}}
    fitting, result = timed(
        lambda: bk.sensitivity(schools(100_000), priors, "P(mu > 0) > 0.9", seed=1)
    )
    summarising, _ = timed(lambda: result.table)
    with tempfile.TemporaryDirectory() as folder:
        reporting, _ = timed(lambda: bk.report(result, f"{folder}/report.html"))
    yield (
        f"100,000 groups, 2 priors: fitted in {fitting:.0f} s, summarised in {summarising:.0f} s, "
        f"reported in {reporting:.0f} s; peak {peak_megabytes():,.0f} MB (limit 2,000)"
    )


@case
def many_fits() -> Iterator[str]:
    peaks = []
    for count in (100, 1000):
        for seed in range(count):
            bk.fit(bk.coin_bias(seed, 9, bk.Beta(1 + seed / 7, 2)), seed=seed).summary()
        peaks.append(peak_megabytes())
    yield f"Peak memory: {peaks[0]:,.0f} MB after 100 fits, {peaks[1]:,.0f} MB after 1,000 more"
