import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

import bayeskit as bk
from bayeskit.robustness.reweight.pool import pareto_k

Y, SE = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
PRIORSENSE = [
    *(9.5, 10.2, 9.1, 9.1, 10.3, 10.9, 11.7, 10.3, 9.6, 8.6, 9.1, 11.1, 9.3),
    *(10.5, 9.7, 10.3, 10.0, 9.8, 9.6, 8.3, 10.2, 9.8, 10.0, 10.0, 9.1),
]


def exactly(model, **options):
    return bk.power_scale(bk.fit(model, method="exact", seed=1, **options))


def test_agrees_with_priorsense():
    model = bk.normal_normal(PRIORSENSE, "HalfNormal(2.5)", "Normal(0, 1)")
    table = bk.power_scale(bk.fit(model, seed=1, draws=10_000))
    assert list(table.columns) == ["prior", "likelihood", "pareto_k", "diagnosis"]
    found = table.loc[["theta", "sigma"], ["prior", "likelihood"]].to_numpy()
    assert found == pytest.approx(np.array([[0.39, 0.56], [0.29, 0.53]]), abs=0.1)
    assert (table["pareto_k"] < 0.7).all()


def test_agrees_with_arviz_on_the_same_draws():
    import arviz_stats

    fit = bk.fit(bk.drug_testing(15, 100, "Beta(3.4, 23)"), method="exact", seed=1)
    trace = fit.trace.copy()
    theta = trace.posterior.dataset
    trace["log_prior"] = theta.map(lambda x: x.copy(data=stats.beta.logpdf(x, 3.4, 23)))
    trace["log_likelihood"] = theta.map(lambda x: x.copy(data=stats.binom.logpmf(15, 100, x)))
    row = bk.power_scale(fit).loc["theta"]
    for group in ("prior", "likelihood"):
        expected = float(arviz_stats.psense(trace, group=group)["theta"])
        assert row[group] == pytest.approx(expected, rel=1e-6)
    assert "conflict" not in row["diagnosis"]


def test_only_the_hyperpriors_of_eight_schools_are_scaled():
    model = bk.hierarchical_normal(Y, SE, "Normal(0, 5)", "HalfCauchy(5)")
    table = bk.power_scale(bk.fit(model, seed=1, draws=4000))
    assert table.loc["tau", "prior"] == pytest.approx(0.19, abs=0.04)
    assert "theta[7]" in table.index


@pytest.mark.parametrize("prior", ["flat", "Uniform(0.2, 0.9)"])
def test_a_flat_prior_gives_zero_and_says_why(prior):
    row = exactly(bk.patty_tasting(13, 16, prior)).loc["theta"]
    assert row["prior"] == 0 < row["likelihood"]
    assert "cannot see its bounds" in row["diagnosis"]


def test_one_flat_prior_among_others_is_noted():
    table = exactly(bk.two_proportions((10, 18), (50, 50), control="Beta(20, 20)"))
    noted = table["diagnosis"].str.contains("cannot see")
    assert noted[noted].index.tolist() == ["treatment"]


def test_without_data_only_the_prior_matters():
    row = exactly(bk.coin_bias(0, 0, "Beta(5, 5)")).loc["theta"]
    assert (row["likelihood"], row["diagnosis"]) == (0, "the prior outweighs the data")


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_matter(scale):
    def numbers(unit):
        model = bk.normal_normal(mean=2 * unit, n=3, sigma=unit, prior=bk.Normal(0, unit))
        return exactly(model).iloc[0, :3].tolist()

    assert numbers(scale) == pytest.approx(numbers(1.0), rel=1e-4)


def test_heavy_tails_give_a_steady_answer():
    model = bk.cauchy_location([], "Cauchy(0, 1)")
    fits = [bk.fit(model, method="exact", seed=seed) for seed in range(5)]
    values = [bk.power_scale(fit).loc["theta", "prior"] for fit in fits]
    assert np.ptp(values) < 0.25 * np.mean(values)


@pytest.mark.parametrize("prior", ["Beta(0.01, 0.01)", "0.5*Uniform(0, 0.1) + 0.5*Uniform(0, 1)"])
def test_spikes_and_steps_give_usable_weights(prior):
    row = exactly(bk.coin_bias(0, 10, prior)).loc["theta"]
    assert row["prior"] > 0.05
    assert row["pareto_k"] <= 0.7


def test_single_groups_are_left_out_of_a_large_hierarchy():
    y = np.random.default_rng(1).normal(size=100_000)
    table = exactly(bk.hierarchical_normal(y, 0.5, mu="Normal(0, 1)", tau=1))
    assert table.index.tolist() == ["mu", "theta_new"]


def test_bad_input():
    with pytest.raises(bk.InputError, match="fit"):
        bk.power_scale(bk.coin_bias(1, 2))
    with pytest.raises(bk.InputError, match="100 draws"):
        exactly(bk.coin_bias(1, 2), draws=5)


@pytest.mark.parametrize("shape", [-0.5, 0.2, 0.9])
def test_pareto_k_agrees_with_arviz(shape):
    weights = stats.genpareto.rvs(shape, size=(3, 4000), random_state=1)
    expected = [array_stats.pareto_khat(row[None], r_eff=1.0, tail="right") for row in weights]
    assert pareto_k(weights, np.ones(4000)) == pytest.approx(np.ravel(expected), abs=0.02)


def test_pareto_k_of_equal_weights_is_zero():
    assert pareto_k(np.ones((1, 500)), np.ones(500)).tolist() == [0]
