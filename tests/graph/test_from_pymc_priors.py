"""Any prior on any part of a user's model."""

import pickle
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.distributions.transforms import ordered
from scipy import stats

import bayeskit as bk
from bayeskit.decisions.predictive_checks import predictive_check
from bayeskit.errors import NotApplicableError
from bayeskit.factories.from_pymc import portable
from bayeskit.model.joint_prior import prior_draws
from bayeskit.model.likelihood import Likelihood
from bayeskit.model.variable import Observed, Variable


def assert_mean(posterior, expected):
    assert abs(posterior.mean() - expected) < 4 * posterior.mcse()


def log_density(model, name, value):
    return float(pm.logp(model.to_pymc()[name], np.array(value)).sum().eval(mode="FAST_COMPILE"))


@pytest.fixture(scope="module")
def many():
    with pm.Model() as model:
        pm.Dirichlet("share", [30.0, 5, 5])
        pm.ZeroSumNormal("effect", 2, shape=3)
        pm.MvNormal("pair", [0, 1], np.eye(2))
        pm.LKJCorr("corr", n=2, eta=4)
        pm.LKJCholeskyCov("chol", n=2, eta=4, sd_dist=pm.Exponential.dist(1), compute_corr=False)
        pm.Normal("cut", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
        pm.Normal("long", np.arange(30), 1)
        pm.Gumbel("peak", 0, 1)
        pm.GaussianRandomWalk("walk", init_dist=pm.Normal.dist(), steps=2)
        pm.Normal("y", pm.Normal("lower", 0, pm.HalfNormal("s")), 1, observed=0.0)
    return bk.from_pymc(model)


def test_every_top_level_prior_is_listed_and_widens(many):
    texts = {name: str(prior) for name, prior in many.priors.items()}
    assert texts.pop("long").startswith("Normal([0, 1, 2,")
    assert texts.pop("walk").startswith("RandomWalk(Normal(0, 1)")
    assert texts == {
        "share": "Dirichlet([30, 5, 5])",
        "effect": "ZeroSumNormal(2)",
        "pair": "MvNormal([0, 1], [[1, 0], [0, 1]])",
        "corr": "LKJCorr(2, 4)",
        "chol": "LKJCholeskyCov(2, 4, Exponential(1))",
        "cut": "Ordered(Normal(0, 2))",
        "peak": "Gumbel(mu=0, beta=1)",
        "s": "HalfNormal(1)",
    }
    wider = {name: many.priors[name].widen(2) for name in [*texts, "long"]}
    swapped = many.with_priors(**wider)
    assert {name: swapped.priors[name] for name in wider} == wider
    assert str(wider["chol"]) == "LKJCholeskyCov(2, 1, Exponential(0.5))"
    assert "Dirichlet([7.5, 1.25, 1.25])" in str(swapped)
    assert log_density(swapped, "pair", [1, 1]) == pytest.approx(
        stats.norm.logpdf([1, 0], 0, 2).sum()
    )
    assert pickle.loads(pickle.dumps(swapped)).priors["share"] == wider["share"]


@pytest.mark.parametrize(
    ("swaps", "message"),
    [
        ({"share": "Beta(1, 1)"}, r"like its own, Dirichlet"),
        ({"share": "ZeroSumNormal(1)"}, "simplex"),
        ({"share": "Dirichlet([1, 1])"}, "has the shape"),
        ({"s": "Normal([0, 1], 1)"}, "a single number"),
        ({"s": "Dirichlet([1, 1])"}, "a single number"),
    ],
)
def test_a_prior_that_does_not_fit_is_refused(many, swaps, message):
    with pytest.raises(bk.InputError, match=message):
        many.with_priors(**swaps)


def test_a_dirichlet_is_compared_and_saved(tmp_path):
    with pm.Model() as mine:
        share = pm.Dirichlet("share", [30.0, 5, 5])
        pm.Poisson("y", share * pm.Gamma("rate", 2, 0.1), observed=[4, 5, 3])
    priors = {"Flat": {"share": pm.Dirichlet.dist([1, 1, 1])}}
    result = bk.sensitivity(mine, priors, "P(share[0] > 0.5) >= 0.9", seed=1)
    assert result.verdict == "depends on the prior"
    for name, expected in {"baseline": 0.98795, "Flat": 0.08978}.items():
        assert abs(result.estimates[name].value - expected) < 4 * result.estimates[name].error
    assert result.priors.loc["Flat", "priors"] == "share ~ Dirichlet([1, 1, 1])"
    loaded = bk.load(bk.save(result, tmp_path / "result.nc"))
    assert loaded.fits["Flat"].model.priors["share"] == bk.Dirichlet([1, 1, 1])
    model = result.baseline.model
    flat, vague = (model.with_priors(share=f"Dirichlet([{a}, {a}, 3])") for a in (1, 0.5))
    assert flat.graph is vague.graph


def test_an_ordered_prior_stays_ordered_and_normalised():
    with pm.Model() as mine:
        x = pm.Normal("x", 0, 5, shape=3, transform=ordered, initval=[-1, 0, 1])
        pm.Normal("y", x, 1, observed=[-0.5, 0.2, 1])
    model = bk.from_pymc(mine).with_priors(x="Normal(0, 1)")
    assert str(model.priors["x"]) == "Ordered(Normal(0, 1))"
    fit = bk.fit(model, seed=1)
    assert abs(fit.log_evidence + 3.380) < 4 * fit.log_evidence_error + 0.001
    lowest = predictive_check(fit)[0].prior
    assert lowest.mean() == pytest.approx(-1.5 / np.sqrt(np.pi), abs=4 * 1.25 / len(lowest) ** 0.5)


def test_prior_draws_keep_each_constraint_and_each_dependence():
    with pm.Model() as mine:
        scale = pm.HalfNormal("scale")
        pm.ZeroSumNormal("effect", scale, shape=3)
        pm.Normal("lower", 0, scale, shape=2)
        pm.HalfNormal("rising", shape=2, transform=ordered, initval=[1, 2])
    model = bk.from_pymc(mine).with_priors(rising="Normal([0, 1], 2)")
    assert str(model.priors["rising"]).startswith("Ordered([Truncated(Normal(0, 2), lower=0)")
    draws = prior_draws(model, model.latent, 1000, np.random.default_rng(1))
    assert (np.diff(draws["rising"], prepend=0) > 0).all()
    assert (draws["lower"] / draws["scale"][:, None]).std() == pytest.approx(1, abs=0.07)
    assert (draws["effect"] / draws["scale"][:, None]).var() == pytest.approx(2 / 3, abs=0.09)


def test_a_lower_level_prior_is_swapped():
    with pm.Model() as mine:
        s = pm.HalfNormal("s", 1)
        b = pm.Normal("b", 2, 0.1 * s)
        pm.Normal("y", b * np.linspace(-1, 1, 5), s, observed=[0.1, -0.2, 0.3, 0, -0.1])
    fit = bk.fit(bk.from_pymc(mine).with_priors(b="Normal(0, 10)"), seed=1)
    assert fit["b"].prob(above=0) == pytest.approx(0.39, abs=0.05)


@pytest.mark.parametrize("size", [3, 40])
def test_one_element_of_an_array(size):
    with pm.Model(coords={"g": ["A", "B", *map(str, range(size - 2))]}) as mine:
        pm.Normal("y", pm.Normal("b", 0, 1, dims="g"), 1, observed=np.full(size, 2.0))
    model = bk.from_pymc(mine).with_priors(**{"b[B]": "Normal(5, 1)"})
    assert model.priors["b[B]"] == bk.Normal(5, 1)
    fit = bk.fit(model.with_priors(**{"b[0]": 7}), seed=1)
    assert_mean(fit["b[A]"], 1)
    assert_mean(fit["b[B]"], 3.5)
    assert fit["b[0]"].mean() == 7
    assert "b[B]" in fit.trace.posterior
    assert dict(model.with_priors(b="Normal(0, 2)").priors) == {"b": bk.Normal(0, 2)}


def test_one_group_leaves_its_hierarchy():
    with pm.Model() as mine:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 1), 1, shape=3)
        pm.Normal("y", theta, 1, observed=[2.0, 50, 4])
    fit = bk.fit(bk.from_pymc(mine).with_priors(**{"theta[1]": "Normal(40, 1)"}), seed=1)
    assert_mean(fit["mu"], 1.5)
    assert_mean(fit["theta[1]"], 45)
    assert_mean(fit["theta[2]"], 2.75)


def test_the_other_elements_keep_their_parameters():
    with pm.Model() as mine:
        pm.Gamma("x", np.arange(1.0, 31), 4)
    model = bk.from_pymc(mine).with_priors(**{"x[0]": "HalfNormal(1)"})
    assert model.priors["x_others"].priors == tuple(bk.Gamma(a, 4) for a in range(2, 31))


class Means(Likelihood):
    parameters = {"b": Variable(axes={"g": ["A", "B"]})}  # noqa: RUF012
    observed = {"y": Observed(np.array([2.0, 2.0]))}  # noqa: RUF012

    @staticmethod
    def build(given):
        with pm.Model(coords=given.coords, model=None) as model:
            pm.Normal("y", given.parameter("b"), 1, observed=given.observed("y"))
        return model

    def describe(self):
        return "Two means."


def test_an_element_or_a_list_for_an_array_of_any_likelihood():
    model = bk.Model.of(Means(), b="Normal(0, 1)")
    one = model.with_priors(**{"b[B]": "Normal(5, 1)"})
    assert one.priors == model.with_priors(b="Normal([0, 5], 1)").priors
    fit = bk.fit(one, seed=1)
    assert_mean(fit["b[A]"], 1)
    assert_mean(fit["b[B]"], 3.5)
    assert one.with_priors(b="Normal(0, 1)") == model


def test_one_arm_of_an_ab_test(tmp_path):
    test = bk.ab_test(arm=["A", "B"], outcome=[4, 6], trials=[10, 10], control="A")
    fit = bk.fit(test.with_priors(**{"theta[B]": "Beta(2, 18)"}), seed=1)
    assert_mean(fit["theta[A]"], 5 / 12)
    assert_mean(fit["theta[B]"], 8 / 30)
    assert bk.load(bk.save(fit, tmp_path / "fit.nc")).model == fit.model


def test_data_that_cannot_be_simulated_are_no_broken_check():
    with pm.Model() as mine:
        mu = pm.Normal("mu")
        pm.CustomDist("y", mu, logp=lambda y, mu: -((y - mu) ** 2) / 2, observed=[1.0, 2.0])
    fit = bk.fit(mine, seed=1)
    assert_mean(fit["mu"], 1)
    with pytest.raises(NotApplicableError, match="cannot be simulated"):
        predictive_check(fit)


def grouped(rows, noise=0.7, likelihood=pm.Normal, lower=-9):
    with pm.Model() as model:
        b = pm.Normal("b", rows["x"].mean(), 3)
        u = pm.StudentT("u", 4, sigma=pm.HalfStudentT("tau", 3, 0.5), shape=2)
        line = pm.Deterministic("line", b * rows["x"].to_numpy() + u[rows["g"].to_numpy()])
        likelihood("y", line, noise, observed=rows["y"].to_numpy())
        pm.Normal("w", b, 1, transform=pm.distributions.transforms.Interval(lower, 9))
    return model


def table(count):
    rng = np.random.default_rng(count)
    return pd.DataFrame({"x": rng.normal(size=count), "y": rng.normal(size=count)}).assign(
        g=rng.integers(2, size=count)
    )


def test_models_that_differ_only_in_numbers_share_a_graph_and_no_others_do():
    def graph(*arguments, **options):
        return portable(bk.from_pymc(grouped(*arguments, **options))).graph

    first, other = graph(table(8)), bk.from_pymc(grouped(table(13), noise=1.5))
    shared, z = portable(other), np.random.default_rng(0).normal(size=(3, 5))
    assert shared.graph is first
    assert first.log_density(z, shared.blueprint.numbers) == pytest.approx(
        other.graph.log_density(z, other.blueprint.numbers)
    )
    assert graph(table(8), likelihood=pm.Laplace) is not first
    assert graph(table(8), lower=-3) is not first


def test_segments_share_a_compile_and_keep_their_own_answers(monkeypatch):
    def model(rows):
        with pm.Model() as mine:
            pm.Normal("y", pm.Normal("b") * rows["x"].to_numpy(), 1, observed=rows["y"].to_numpy())
        return mine

    from bayeskit.sampling import compiled

    compiles = Mock(wraps=compiled._Compiled)
    monkeypatch.setattr(compiled, "_Compiled", compiles)
    data = pd.concat([table(n).assign(site=n) for n in (5, 9, 14)])
    priors = {"Wide": {"b": "Normal(0, 5)"}}
    result = bk.sensitivity_by(data, "site", model, priors, claim="P(b > 0) >= 0.999", seed=1)
    assert compiles.call_count <= 1
    for site, rows in data.groupby("site"):
        expected = stats.norm.cdf(rows["x"] @ rows["y"] / np.sqrt(1 + rows["x"] @ rows["x"]))
        assert result.loc[site, "baseline"] == pytest.approx(expected, abs=0.05)
