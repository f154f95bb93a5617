"""Everyday analyses, from the data to the verdict."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import bayeskit as bk
from benchmarks.timing import case, concluded, timed, typical, versus

_CHICKS = (
    [179, 160, 136, 227, 217, 168, 108, 124, 143, 140],
    [309, 229, 181, 141, 260, 203, 148, 169, 213, 257, 244, 271],
)
_EVENTS = [15, 19, 8, 29, 11, 3], [14, 16, 3, 9, 4, 0]
_TRIALS = [20, 28, 12, 54, 36, 34], [61, 28, 18, 54, 36, 50]

ANALYSES: dict[str, tuple[Callable[[], bk.Model], str]] = {
    "proportion": (lambda: bk.proportion(16, 23), "P(theta > 0.5) >= 0.9"),
    "published_estimate": (
        lambda: bk.published_estimate(0.47, interval=(0.23, 0.97), ratio=True),
        "P(ratio < 1) >= 0.95",
    ),
    "two_means": (lambda: bk.two_means(_CHICKS), "P(difference > 0) >= 0.95"),
    "two_rates": (lambda: bk.two_rates((162, 8), (2.222, 2.214)), "P(ratio < 0.3) >= 0.975"),
    "t_test": (lambda: bk.t_test(*_CHICKS), "BF10(effect_size = 0) >= 3"),
    "ab_test": (
        lambda: bk.ab_test(arm=list("ABC"), outcome=[40, 55, 49], trials=[1000] * 3, control="A"),
        "P(lift[B] > 0) >= 0.9",
    ),
    "meta_analysis": (lambda: bk.meta_analysis(_EVENTS, _TRIALS), "P(ratio < 1) >= 0.95"),
}


def row(name: str) -> str:
    """The automatic analysis. The peer is timed once warm, and scaled by the number of priors."""
    from benchmarks.peers import sample

    make, claim = ANALYSES[name]
    bk.sensitivity(make(), claim=claim, seed=0)
    our_time, result = timed(lambda: concluded(bk.sensitivity(make(), claim=claim, seed=1)))
    model = make().to_pymc()
    peer, _ = typical(lambda seed: sample(model, seed), 1)
    count = len(result.alternatives)
    return versus(f"{name}, {count} priors", our_time, count * peer, 10)


@case
def everyday() -> Iterator[str]:
    yield from map(row, ANALYSES)


def _fresh_analyses(seed: int) -> dict[str, tuple[Callable[[], bk.Model], str]]:
    """Ordinary data for each further analysis. Every seed gives other data of the same size."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, 60))
    table = rng.multinomial(80, [[0.5, 0.3, 0.2], [0.4, 0.3, 0.3], [0.3, 0.3, 0.4]])
    arm, limits = np.arange(300) % 2, rng.uniform(0.5, 3, 300)
    times = rng.weibull(1.3, 300) * 1.3**arm
    dose, se = rng.uniform(0, 4, 15), rng.uniform(0.1, 0.4, 15)
    y, exposure = rng.normal(-0.2 * dose, np.hypot(se, 0.15)), rng.uniform(40, 150, 6)
    events = rng.poisson(exposure * rng.lognormal(-1.2, 0.25, 6))
    rows = {"a": np.repeat(list("AB"), 30), "b": list("LMH") * 20, "x": x, "y": noise + x / 2}
    rows["cured"] = 1 * (rows["y"] > 0)
    return {
        "correlation": (lambda: bk.correlation(x, noise + x / 2), "BF10(rho = 0) >= 3"),
        "contingency_table": (lambda: bk.contingency_table(table), "BF10(independence) >= 3"),
        "survival": (
            lambda: bk.survival(np.minimum(times, limits), times < limits, arm),
            "P(ratio < 1) >= 0.95",
        ),
        "meta-regression": (
            lambda: bk.meta_analysis(y=y, se=se, measure="OR", moderators={"dose": dose}),
            "P(dose < 0) >= 0.95",
        ),
        "hierarchical_poisson": (
            lambda: bk.hierarchical_poisson(events, exposure),
            "P(theta_new < 0.6) >= 0.9",
        ),
        "two_rates, borrowing": (
            lambda: bk.two_rates(
                (12, 9), (40, 80), bk.historical_prior(bk.hierarchical_poisson(events, exposure))
            ),
            "P(ratio < 1) >= 0.95",
        ),
        "a whole term": (lambda: bk.regression("y ~ a * b", rows), "BF01(a:b = 0) >= 3"),
        "bk.slope": (
            lambda: bk.regression("cured ~ x + a", rows, "bernoulli").with_quantities(
                effect=bk.slope("x")
            ),
            "P(effect > 0) >= 0.95",
        ),
    }


@case
def further_analyses() -> Iterator[str]:
    """The whole automatic analysis against one pm.sample call, each on data it has not seen."""
    from benchmarks.peers import sample

    for name in _fresh_analyses(0):

        def ours(seed: int, name: str = name) -> bk.Sensitivity:
            make, claim = _fresh_analyses(seed)[name]
            return concluded(bk.sensitivity(make(), claim=claim, seed=seed))

        models = [_fresh_analyses(seed)[name][0]().to_pymc() for seed in range(4)]
        peer, _ = typical(lambda seed, models=models: sample(models[seed], seed), 3)
        yield versus(f"{name}, v one pm.sample", typical(ours, 3)[0], peer, 1)


@case
def everyday_at_scale() -> Iterator[str]:
    rng = np.random.default_rng(1)
    successes, se = rng.binomial(2000, rng.beta(90, 1910, 50)), rng.uniform(0.1, 0.6, 1000)
    arms = bk.ab_test(arm=np.arange(50), outcome=successes, trials=[2000] * 50, control="0")
    studies = bk.meta_analysis(y=rng.normal(-0.2, np.hypot(0.2, se)), se=se, measure="OR")
    for title, model, claim in [
        ("ab_test, 50 arms", arms, "P(lift[1] > 0) >= 0.95"),
        ("meta_analysis, 1,000 studies", studies, "P(ratio < 1) >= 0.95"),
    ]:
        bk.fit(model, seed=0)
        seconds, _ = timed(lambda m=model, c=claim: concluded(bk.sensitivity(m, claim=c, seed=1)))
        yield f"{title:<45} {seconds:>8.3g} s"


@case
def ab_export() -> Iterator[str]:
    import pandas as pd

    rng, size = np.random.default_rng(1), 1_000_000
    visits = {
        "visitor": range(size),
        "variant": rng.choice(["control", "B", "C"], size),
        "converted": np.where(rng.random(size) < 0.05, "TRUE", "FALSE"),
    }
    claim = "P(lift[B] > 0) > 0.9"
    with tempfile.TemporaryDirectory() as folder:
        data, study = Path(folder, "data.csv"), Path(folder, "study.toml")
        pd.DataFrame(visits).to_csv(data, index=False)
        study.write_text(
            f'model = "ab_test"\nclaim = "{claim}"\nseed = 1\n'
            '[data]\nfile = "data.csv"\narm = "variant"\noutcome = "converted"\n'
            '[[alternatives]]\nname = "Other"\ntheta = "Beta(5, 95)"\n'
        )
        model = bk.ab_test(visits, "variant", "converted")

        def peer(_: int) -> str:
            pd.read_csv(data)
            return bk.sensitivity(model, {"Other": "Beta(5, 95)"}, claim, seed=1).verdict

        ours, theirs = typical(lambda _: bk.run_study(study).verdict, 3)[0], typical(peer, 3)[0]
    yield versus("Million-row A/B file, v read_csv plus the fit", ours, theirs, 0.5)


@case
def regression() -> Iterator[str]:
    import bambi
    import pandas as pd

    rng, size = np.random.default_rng(1), 200
    rows = pd.DataFrame({"dose": rng.uniform(0, 3, size), "age": rng.normal(50, 10, size)})
    rows["y"] = rng.normal(0.5 * rows["dose"] + 0.02 * rows["age"])

    def ours(seed: int) -> bk.Sensitivity:
        model = bk.regression("y ~ dose + age", rows)
        return concluded(bk.sensitivity(model, claim="P(dose > 0) >= 0.95", seed=seed))

    def peer(i: int) -> None:
        priors = {"dose": bambi.Prior("Normal", mu=0, sigma=1 + i)}
        model = bambi.Model("y ~ dose + age", rows, priors=priors)
        model.fit(chains=4, random_seed=i, inference_method="nutpie", progressbar=False)

    ours(0)  # loads the compiler, as the peer's first call does
    seconds, result = timed(lambda: ours(1))
    count = len(result.alternatives)
    work = f"Regression, {count} automatic priors, v Bambi"
    yield versus(work, seconds, count * typical(peer, 1)[0], 10)
