"""Everyday analyses, from the data to the verdict."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bayeskit as bk
from benchmarks.timing import case, timed, typical, versus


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
        result = bk.sensitivity(model, claim="P(dose > 0) >= 0.95", seed=seed)
        _ = result.verdict
        return result

    def peer(i: int) -> None:
        priors = {"dose": bambi.Prior("Normal", mu=0, sigma=1 + i)}
        model = bambi.Model("y ~ dose + age", rows, priors=priors)
        model.fit(chains=4, random_seed=i, inference_method="nutpie", progressbar=False)

    ours(0)  # loads the compiler, as the peer's first call does
    seconds, result = timed(lambda: ours(1))
    count = len(result.alternatives)
    work = f"Regression, {count} automatic priors, v Bambi"
    yield versus(work, seconds, count * typical(peer, 1)[0], 10)
