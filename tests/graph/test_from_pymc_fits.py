"""Fits of users' models, against formulas, quadrature and PyMC's own sampler."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import special, stats

import bayeskit as bk
from bayeskit.sampling import retries

Y = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
SE = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
_RNG = np.random.default_rng(0)
X = np.c_[np.ones(12), _RNG.normal(3, 1, 12)]
OUTCOME = X @ [1, 0.5] + _RNG.normal(size=12)


def assert_mean(posterior, expected, error=0.0):
    assert abs(posterior.mean() - expected) < 4.5 * np.hypot(posterior.mcse(), error)


def linear_posterior(design, outcome, means, sds, noise):
    """The coefficients' mean, and the log evidence, for normal priors and a known covariance."""
    prior = np.diag(np.square(sds, dtype=float))
    marginal = design @ prior @ design.T + noise
    mean = means + prior @ design.T @ np.linalg.solve(marginal, outcome - design @ means)
    return mean, stats.multivariate_normal.logpdf(outcome, design @ means, marginal)


def regression(prior):
    with pm.Model(coords={"term": ["level", "slope"], "row": list("abcdefghijkl")}) as model:
        b = prior("b", dims="term")
        pm.Deterministic("at_five", b[0] + 5 * b[1])
        pm.Deterministic("crossing", b[1] / b[0])
        pm.Deterministic("precision", pm.HalfNormal("s", 2) ** -2)
        pm.Normal("y", pm.Data("x", X) @ b, model["s"], observed=OUTCOME, dims="row")
    return model


@pytest.fixture(scope="module")
def line():
    return bk.from_pymc(regression(lambda name, dims: pm.Normal(name, 0, 10, dims=dims)))


def test_priors_of_one_family_match_the_formula_and_share_one_compile(line):
    compiles = []
    for sd in (0.3, 1, 5):
        fit = bk.fit(line.with_priors(b=bk.Normal(1, sd), s=1), seed=1)
        compiles.append(fit.sample.runs[0].region.target.graph.cache["compiled"])
        mean, log_evidence = linear_posterior(X, OUTCOME, np.ones(2), [sd, sd], np.eye(12))
        assert_mean(fit["b[level]"], mean[0])
        assert_mean(fit["at_five"], mean @ [1, 5])
        assert fit.log_evidence == pytest.approx(log_evidence, abs=5 * fit.log_evidence_error)
    assert len(set(map(id, compiles))) == 1


def test_a_change_of_support_matches_the_model_written_by_hand(line):
    by_hand = regression(lambda name, dims: pm.Exponential(name, 2, dims=dims))
    theirs = pm.sample(model=by_hand, random_seed=1, target_accept=0.9, quiet=True)
    fit = bk.fit(line.with_priors(b="Exponential(2)"), seed=1)
    for name, draws in {
        "b[level]": theirs.posterior["b"].sel(term="level"),
        "at_five": theirs.posterior["at_five"],
        "s": theirs.posterior["s"],
    }.items():
        reference = bk.Posterior.from_draws(draws.values)
        assert_mean(fit[name], reference.mean(), reference.mcse())
    assert fit.trace.posterior["b"].dims == ("chain", "draw", "term")
    assert fit.trace.observed_data["y"].sel(row="c") == OUTCOME[2]


def test_a_ratio_has_no_mean_unless_its_denominator_keeps_clear_of_zero(line):
    fit = bk.fit(line, seed=1)
    assert np.isnan(fit["crossing"].mean())
    assert np.isfinite(fit["precision"].sd())


def test_a_mixture_on_a_vector_gets_the_right_weights(line):
    model = line.with_priors(b="0.7*Normal(0, 0.2) + 0.3*Normal(1, 0.5)", s=1)
    means, sds, shares = np.array([[0, 1], [0.2, 0.5], [0.7, 0.3]])
    logs = np.zeros((2, 2))
    for picks in map(list, np.ndindex(2, 2)):
        evidence = linear_posterior(X, OUTCOME, means[picks], sds[picks], np.eye(12))[1]
        logs[*picks] = evidence + np.log(shares[picks]).sum()
    weights = bk.fit(model, seed=1).component_weights("b[level]")["posterior"]
    np.testing.assert_allclose(weights, special.softmax(logs).sum(1), atol=0.01)


@pytest.mark.parametrize("centred", [True, False])
def test_varying_intercepts_match_quadrature_in_either_form(centred):
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 1)
        if centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"))
        pm.Normal("y", theta, SE, observed=Y)
    swapped = bk.from_pymc(model).with_priors(mu="Normal(0, 10)", tau="HalfCauchy(5)")
    fit = bk.fit(swapped, seed=1)
    assert_mean(fit["mu"], 6.521)
    assert_mean(fit["tau"], 3.568)
    neck = (fit.trace.posterior["tau"].values < 1).astype(float)
    assert_mean(bk.Posterior.from_draws(neck), 0.201)


def test_a_centred_model_survives_scales_that_round_its_groups_together():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 1), shape=8)
        pm.Normal("y", theta, SE, observed=Y)
    fit = bk.fit(bk.from_pymc(model).with_priors(tau="LogNormal(-40, 10)"), seed=1)
    design, noise = np.ones((8, 1)), np.diag(SE**2)
    [mean], log_evidence = linear_posterior(design, Y, np.zeros(1), [10], noise)
    assert_mean(fit["theta[0]"], mean)
    assert fit.log_evidence == pytest.approx(log_evidence, abs=5 * fit.log_evidence_error)


@pytest.mark.parametrize("with_groups", [False, True])
def test_separate_modes_get_their_weights(with_groups):
    with pm.Model() as model:
        pm.Normal("square", pm.Normal("root", 3, 2) ** 2, 0.2, observed=4.0)
        if with_groups:
            pm.Normal("y", pm.Normal("u", 0, pm.HalfNormal("tau", 5), shape=8), SE, observed=Y)
    grid = np.linspace(-4, 4, 8001)
    weights = special.softmax(stats.norm.logpdf(grid, 3, 2) + stats.norm.logpdf(4, grid**2, 0.2))
    assert_mean(bk.fit(bk.from_pymc(model), seed=1)["root"], weights @ grid)


def test_a_funnel_that_cannot_be_undone_fails_its_checks(monkeypatch):
    monkeypatch.setattr(retries, "_MOST_STEPS", 200_000)  # gives up sooner
    with pm.Model() as model:
        effects = pm.Logistic("u", 0, pm.LogNormal("tau", 0, 6), shape=3)
        pm.Normal("y", effects, 100, observed=np.zeros(3))
    with pytest.raises(bk.InferenceError, match="failed its checks"):
        bk.fit(bk.from_pymc(model), seed=1, chains=2)


def test_impossible_data_are_refused():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("rate", 1, 1), observed=15)
    with pytest.raises(bk.InputError, match="data possible"):
        bk.fit(bk.from_pymc(model))


def test_flat_priors_on_one_sum_fail():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b"), 1, observed=[1.0, 2.0, 3.0])
    with pytest.raises(bk.InferenceError):
        bk.fit(bk.from_pymc(model), seed=1)


def test_data_far_from_the_prior_in_scale():
    noise = np.random.default_rng(1).normal(size=30)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("m", 0, 1e9), pm.HalfFlat("s"), observed=1e8 + noise / 100)
    fit = bk.fit(bk.from_pymc(model), seed=1)
    squares = noise.var() * 30 / 1e4
    assert_mean(fit["m"], 1e8 + noise.mean() / 100)
    assert_mean(fit["s"], np.sqrt(squares / 2) * special.gamma(13.5) / special.gamma(14))


def test_latent_variables_of_many_kinds_keep_their_priors():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):  # noqa: PT031
        pm.Multinomial("counts", 10, pm.Dirichlet("share", [1.0, 2, 3]), observed=[5, 0, 5])
        pm.LKJCholeskyCov("factor", n=2, eta=3, sd_dist=pm.Gamma.dist(4, 2))
        with pm.Model("inner"):
            m = pm.Normal("m", 0, 1)
            pm.Potential("pull", -((m - 2) ** 2) / 2)
        pm.Normal("y", m, 1, observed=[1.0, np.nan, 3.0])
    fit = bk.fit(bk.from_pymc(model), seed=1)
    assert_mean(fit["share[0]"], 6 / 16)
    assert_mean(fit["factor_stds[1]"], 2)
    assert_mean(bk.Posterior.from_draws(fit.trace.posterior["factor_corr"][..., 0, 1] ** 2), 1 / 7)
    assert_mean(fit["inner::m"], 1.5)
    assert_mean(fit["y[1]"], 1.5)
    assert fit["y[1]"].sd() == pytest.approx(1.25**0.5, rel=0.1)


def test_a_model_written_with_named_dimensions():
    with pm.Model(coords={"side": ["left", "right"]}) as model:
        seen = pmd.Data("seen", np.array([1.0, 3.0]), dims=("side",))
        pmd.Normal("y", pmd.Normal("b", 0, 5, dims="side"), 1, observed=seen)
    assert_mean(bk.fit(bk.from_pymc(model).with_priors(b="Normal(0, 1)"), seed=1)["b[right]"], 1.5)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(2)
    group, x = np.repeat(np.arange(6), 5), rng.normal(10, 1, 30)
    kind = rng.choice(["u", "v", "w"], 30, p=[0.5, 0.3, 0.2])
    y = 0.5 * x + (kind == "v") + rng.normal(size=6)[group] + rng.normal(size=30)
    return pd.DataFrame({"x": x, "kind": kind, "g": np.array(list("ABCDEF"))[group], "y": y})


def test_a_bambi_regression_reports_the_intercept_that_bambi_does(frame):
    theirs = bambi.Model("y ~ x + kind", frame)
    model = bk.from_pymc(theirs)
    assert not theirs.built
    assert list(model.priors) == ["sigma", "Intercept_centered", "x", "kind[v]", "kind[w]"]

    priors = {"Intercept": bambi.Prior("Normal", mu=4, sigma=0.3)}
    reference = bambi.Model("y ~ x + kind", frame, priors=priors).fit(random_seed=1, quiet=True)
    fit = bk.fit(model.with_priors(Intercept="Normal(4, 0.3)"), seed=1)
    assert "mu" not in fit.trace.posterior
    for name, draws in {
        "Intercept": reference.posterior["Intercept"],
        "kind[v]": reference.posterior["kind"].sel(kind_dim="v"),
        "sigma": reference.posterior["sigma"],
    }.items():
        posterior = bk.Posterior.from_draws(draws.values)
        assert_mean(fit[name], posterior.mean(), posterior.mcse())


def test_a_bambi_mixed_model_matches_quadrature(frame):
    model = bk.from_pymc(bambi.Model("y ~ x + (1|g)", frame))
    swaps = {"Intercept": "Normal(0, 10)", "x": "Normal(0, 1)", "1|g_sigma": "Exponential(1)"}
    fit = bk.fit(model.with_priors(sigma=1, **swaps), seed=1)

    design = np.c_[np.ones(30), frame.x - frame.x.mean()]
    together = np.equal.outer(*[frame.g.to_numpy()] * 2)
    taus = np.arange(0.01, 10, 0.02)
    noises = (np.eye(30) + tau**2 * together for tau in taus)
    given = [linear_posterior(design, frame.y.values, np.zeros(2), [10, 1], n) for n in noises]
    weights = special.softmax([evidence for _, evidence in given] - taus)
    level, slope = weights @ np.array([mean for mean, _ in given])
    assert_mean(fit["1|g_sigma"], weights @ taus)
    assert_mean(fit["Intercept"], level - slope * frame.x.mean())
    assert model.variable("1|g").group_level


def test_pm_sample_takes_back_a_model_whose_arrays_have_no_dims():
    with pm.Model() as mine:
        b = pm.Deterministic("b", pm.HalfNormal("tau") * pm.Normal("z", shape=2))
        pm.Normal("y", b + pm.Normal("shift", shape=2), 1, observed=[1.0, 2.0])
    built = bk.from_pymc(mine).to_pymc()
    trace = pm.sample(20, tune=20, chains=1, model=built, random_seed=1, quiet=True)
    assert trace.posterior["b"].shape == trace.posterior["shift"].shape == (1, 20, 2)
