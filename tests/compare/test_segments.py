import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pandas as pd
import pytest
from scipy import stats

import bayeskit as bk

FRAME = pd.DataFrame(
    {
        "site": ["A", "A", "B", "C", None],
        "correct": [6, 7, 30, 9, 2],
        "tasters": [8, 8, 32, 5, 16],
    }
)
OPTIONS = {"priors": {"Skeptical": "Beta(2, 2)"}, "claim": "P(theta > 0.6) >= 0.95", "seed": 1}


def run(executor=None, **options):
    model = lambda rows: bk.patty_tasting(rows.correct.sum(), rows.tasters.sum())  # noqa: E731
    return bk.sensitivity_by(FRAME, "site", model, executor=executor, **OPTIONS | options)


def test_a_bad_segment_is_named_and_the_others_are_kept():
    table = run()
    assert table["verdict"].fillna("").tolist() == ["depends on the prior", "holds", "", "fails"]
    assert "correct=9 is more than tasters=5" in table.loc["C", "error"]
    alone = bk.sensitivity(bk.patty_tasting(13, 16), **OPTIONS)
    assert table.loc["A", ["highest", "lowest"]].tolist() == alone.claims["value"].tolist()


def test_without_a_claim_the_shifts_are_given():
    low, median, high = stats.beta(14, 4).ppf([0.16, 0.5, 0.84])
    shift = (stats.beta(15, 5).median() - median) / ((high - low) / 2)
    table = run(claim=None, method="exact")
    assert table.loc["A", "verdict"] == "sensitive"
    assert table.loc["A", "lowest"] == pytest.approx(shift)


def test_threads_and_processes_give_the_same_results():
    with ThreadPoolExecutor(3) as threads:
        assert run(threads).equals(run())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert run(processes).equals(run())


def test_a_pymc_model_reaches_another_process():
    import pymc as pm

    def model(rows):
        with pm.Model() as pymc_model:
            pm.Binomial(
                "y", rows.tasters.sum(), pm.Beta("theta", 1, 1), observed=rows.correct.sum()
            )
        return bk.from_pymc(pymc_model)

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        table = bk.sensitivity_by(FRAME.iloc[[2]], "site", model, executor=processes, **OPTIONS)
    assert table["verdict"].tolist() == ["holds"]


def test_dask_gives_the_same_results():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        assert run(client.get_executor()).equals(run())


def test_a_mistake_in_the_priors_is_raised_once():
    with pytest.raises(bk.InputError, match="Did you mean 'Beta'"):
        run(priors={"a": "Bta(2, 2)"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((FRAME, "sight", len), "Did you mean 'site'"), (([], "site", len), "DataFrame")],
)
def test_bad_input(arguments, message):
    with pytest.raises(bk.InputError, match=message):
        bk.sensitivity_by(*arguments)


def test_a_plausible_effect_reaches_each_segment():
    frame = pd.DataFrame({"site": ["A"], "estimate": [1.5]})
    options = {"claim": "P(theta > 0) >= 0.95", "method": "exact", "plausible": 0.8225}

    def model(rows):
        return bk.published_estimate(rows.estimate.item(), se=1)

    # The skeptic is Normal(0, 0.5), so the posterior is Normal(0.3, sqrt(0.2)).
    row = bk.sensitivity_by(frame, "site", model, {"Wide": "Normal(0, 9)"}, **options).loc["A"]
    assert row["lowest"] <= 0.7489
    with pytest.raises(bk.InputError, match=r"null=.*thet"):
        bk.sensitivity_by(frame, "site", model, null={"thet": 0}, **options)
