"""A user's model keeps its constraints, its normalisation and the roles of its Potentials."""

import math

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from packaging.version import Version
from pymc.distributions import transforms
from scipy import stats

import bayeskit as bk

Y = [0.1, -0.4, 0.3, 0.2, -0.1]


def located(family, *values, y=(-0.5, 0.2), **options):
    with pm.Model() as model:
        pm.Normal("y", family("b", *values, **options), 1, observed=y)
    return bk.from_pymc(model)


def assert_mean(posterior, expected):
    assert posterior.mean() == pytest.approx(expected, abs=4 * posterior.mcse())


def assert_evidence(fit, expected):
    assert fit.log_evidence == pytest.approx(expected, abs=4 * fit.log_evidence_error + 1e-3)


@pytest.mark.parametrize(
    ("transform", "ends"),
    [(transforms.log, (0, np.inf)), (transforms.Interval(-1, 0.5), (-1, 0.5))],
)
def test_a_transform_cuts_both_the_model_s_prior_and_a_new_one(transform, ends):
    model = located(pm.Normal, 0, 1, transform=transform, initval=0.2)
    assert model.with_priors(b="Normal(0, 1)").priors == model.priors
    result = bk.sensitivity(model, {"same": "Normal(0, 1)"}, seed=1)
    uncut = stats.norm(-0.1, 3**-0.5)
    kept = np.ptp(uncut.cdf(ends)) / np.ptp(stats.norm.cdf(ends))
    evidence = stats.multivariate_normal.logpdf([-0.5, 0.2], cov=np.eye(2) + 1) + math.log(kept)
    for fit in result.fits.values():
        assert_mean(fit["b"], uncut.expect(lb=ends[0], ub=ends[1], conditional=True))
        assert_evidence(fit, evidence)
    swept = bk.sweep(model, "Normal(0, s)", {"s": [1, 2]}, seed=1).table
    assert ends[0] <= swept["lower"].min() < swept["upper"].max() <= ends[1]
    built = model.with_priors(b="Normal(0, 3)").to_pymc()
    draws = pm.draw(built["b"], 50, random_seed=1, mode="FAST_COMPILE")
    assert ends[0] < draws.min() < draws.max() < ends[1]


def test_a_distribution_keeps_its_range_with_its_transform_switched_off():
    fit = bk.fit(located(pm.HalfFlat, y=[-0.5], default_transform=None), seed=1)
    assert fit.trace.posterior["b"].min() > 0
    assert_mean(fit["b"], stats.truncnorm.mean(0.5, np.inf, loc=-0.5))
    for family, values, ends in [
        (pm.HalfFlat, (), (0, np.inf)),
        (pm.Weibull, (2, 1), (0, np.inf)),
        (pm.Beta, (2, 2), (0, 1)),
    ]:
        model = located(family, *values, default_transform=None)
        assert model.with_priors(b="Normal(0, 1)").priors["b"].support == ends


def test_the_ends_of_a_uniform_prior_are_no_constraint_but_its_sign_is():
    assert located(pm.Uniform, -9, 9).with_priors(b="Normal(0, 5)").priors["b"] == bk.Normal(0, 5)
    with pytest.raises(bk.InputError, match="reaches outside"):
        located(pm.Uniform, 0, 9).with_priors(b="Normal(0, 5)")
    with pytest.raises(bk.InputError, match="must lie between"):
        located(pm.HalfNormal, 1).with_priors(b=-1)


def test_bounds_that_differ_or_move_are_never_lost():
    each = located(pm.TruncatedNormal, 0, 1, lower=[0, 1]).with_priors(b="Cauchy(0, 1)")
    assert [prior.support[0] for prior in each.priors.values()] == [0, 1]
    with pm.Model() as model:
        pm.TruncatedNormal("b", 0, 1, lower=pm.Normal("a"))
    with pytest.raises(bk.InputError, match="bounds that depend"):
        bk.from_pymc(model).with_priors(b="Normal(0, 1)")


def reloaded(result, folder):
    bk.save(result, folder / "result.bk")
    return bk.load(folder / "result.bk")


def test_the_evidence_of_an_ordered_prior_is_normalised(tmp_path):
    ordered = {"transform": transforms.ordered, "initval": [-1, 0, 1], "shape": 3}
    fit = bk.fit(located(pm.Normal, 0, 1, y=[-0.5, 0.2, 1], **ordered), seed=1)
    assert_evidence(fit, -3.380)
    assert reloaded(fit, tmp_path).log_evidence == fit.log_evidence


def test_constrained_priors_without_data_have_an_evidence_of_one():
    with pm.Model() as model:
        pm.Normal("cuts", [1, 0, 0.5], 1, transform=transforms.ordered, initval=[-1, 0, 1])
        pm.Gamma("sizes", 4, 1, shape=3, transform=transforms.ordered, initval=[1, 2, 3])
        pm.Dirichlet("share", [2.0, 3, 4])
        pm.ZeroSumNormal("contrast", 2, shape=3)
    assert_evidence(bk.fit(bk.from_pymc(model), seed=1), 0)


def test_the_evidence_of_an_lkj_prior_is_right_or_refused():
    with pm.Model() as model:
        pm.LKJCholeskyCov("factor", n=3, eta=3, sd_dist=pm.Gamma.dist(9, 2), compute_corr=False)
        pm.LKJCorr("correlation", n=3, eta=3)
    fit = bk.fit(bk.from_pymc(model), seed=1)
    if Version(pm.__version__) >= Version("6.5.1"):
        assert_evidence(fit, 0)
    else:
        with pytest.raises(bk.InputError, match="LKJ densities"):
            assert_evidence(fit, 0)


def test_a_prior_of_unknown_mass_is_refused_where_that_does_not_cancel():
    with pm.Model() as mine:
        b = pm.Normal("b", pm.Normal("a"), 1, transform=transforms.log, initval=1)
        pm.Normal("y", b + pm.Normal("c"), 1, observed=Y)
    fit = bk.fit(bk.from_pymc(mine), seed=1)
    for attempt in (lambda: fit.log_evidence, lambda: bk.hypothesis_test(fit, "a = 0")):
        with pytest.raises(bk.InputError, match="that of b has an unknown mass"):
            attempt()
    assert bk.hypothesis_test(fit, "c > -0.5").prior_null == pytest.approx(stats.norm.cdf(0.5))


def pulled(base=pm.Flat, **potentials):
    with pm.Model() as model:
        b = base("b")
        pm.Potential("pull", pm.logp(pm.Normal.dist(5, 0.1), b))
        pm.Normal("y", b, pm.HalfNormal("s", 5), observed=Y)
    return bk.from_pymc(model, potentials=potentials)


def test_a_potential_s_role_is_asked_for_only_where_it_matters():
    model = pulled(pm.Normal)
    fit = bk.fit(model, seed=1)
    for attempt in (
        lambda: fit.log_evidence,
        lambda: bk.power_scale(fit),
        lambda: bk.hypothesis_test(fit, "b = 0"),
        lambda: bk.sensitivity(model),
        lambda: bk.sensitivity(model, {"wide": {"b": "Normal(0, 9)"}}, "P(b > 4) >= 0.9"),
    ):
        with pytest.raises(bk.InputError, match="potentials="):
            attempt()
    result = bk.sensitivity(model, {"wide": {"s": "HalfNormal(9)"}}, "P(s > 1) >= 0.9", seed=1)
    assert result.verdict == "holds"
    assert "power_scale" not in result.checks


def test_a_potential_that_is_a_prior_is_scaled_and_varied_as_one(tmp_path):
    model = pulled(pull="prior")
    result = bk.sensitivity(model, claim="P(b > 4) >= 0.95", seed=1)
    assert result.verdict == "depends on the prior"
    assert result.claims.loc["pull: dropped", "value"] < 0.05
    assert result.priors.loc["pull: dropped", "priors"] == "without pull"
    assert bk.power_scale(result.baseline).loc["b", "diagnosis"] == "the prior outweighs the data"
    assert bk.sensitivity(model, {"wide": {"b": "Normal(0, 9)"}}, seed=1).verdict == "sensitive"
    assert not result.fits["pull: dropped"].model.to_pymc().potentials
    loaded = reloaded(result, tmp_path)
    assert loaded.sentence == result.sentence
    bk.report(loaded, tmp_path / "report.html")
    assert "without pull" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_sweep_gives_no_evidence_ratio_for_a_prior_that_a_potential_reshapes():
    model = pulled(pm.Normal, pull="prior")
    for on, prior, known in [("b", "Normal(0, k)", False), ("s", "HalfNormal(k)", True)]:
        table = bk.sweep(model, prior, {"k": [4, 5]}, on=on, seed=1).table
        assert table["log_evidence_ratio"].notna().tolist() == [known] * 2


def test_a_verdict_is_incomplete_if_a_prior_potential_cannot_be_dropped():
    with pm.Model() as mine:
        pm.Potential("pull", -((pm.HalfFlat("b") - 5) ** 2))
        pm.Normal("y", pm.Normal("m"), 1, observed=Y)
    model = bk.from_pymc(mine, potentials={"pull": "prior"})
    assert bk.sensitivity(model, claim="P(b > 1) >= 0.9", seed=1).verdict == "incomplete"


def test_a_potential_that_alone_can_hold_the_data_is_the_likelihood():
    with pm.Model() as model:
        pm.Potential("data", pm.logp(pm.Normal.dist(pm.Normal("b"), 1), 0.7))
    assert_evidence(bk.fit(bk.from_pymc(model), seed=1), stats.norm.logpdf(0.7, scale=2**0.5))
    for potentials, message in [
        ({"date": "prior"}, "Did you mean 'data'"),
        ({"data": "both"}, 'must be "prior" or "likelihood"'),
        ("prior", "must map"),
    ]:
        with pytest.raises(bk.InputError, match=message):
            bk.from_pymc(model, potentials=potentials)


def test_a_prior_that_bambi_leaves_unconnected_is_refused():
    frame = pd.DataFrame({"y": Y + Y[::-1], "g": list("abcde") * 2})
    hyper = {
        "mu": bambi.Prior("Normal", mu=0, sigma=1),
        "sigma": bambi.Prior("HalfNormal", sigma=1),
    }
    theirs = bambi.Model("y ~ 0 + (1|g)", frame, priors={"1|g": bambi.Prior("Normal", **hyper)})
    for claim in (None, "P(sigma < 1) >= 0.9"):
        with pytest.raises(bk.InputError, match="reaches neither"):
            bk.sensitivity(bk.from_pymc(theirs), {"far": {"1|g_mu": "Normal(9, 1)"}}, claim)


def test_priors_that_reach_nothing_are_refused_or_left_out():
    with pm.Model() as mine:
        b = pm.Normal("b", [0, 1], 1)
        pm.Normal("spare")
        pm.Normal("y", b[0], 1, observed=Y)
    model, claim = bk.from_pymc(mine), "P(b[0] < 1) >= 0.9"
    result = bk.sensitivity(model, claim=claim, seed=1)
    assert set(result.ranking.index) == {"b[0]"}
    with pytest.raises(bk.InputError, match="reaches neither"):
        bk.sensitivity(model, {"far": {"b[1]": "Normal(9, 1)"}}, claim)
    with pytest.raises(bk.InputError, match="reaches neither"):
        bk.sweep(model, "Normal(m, 1)", {"m": [0, 1]}, on="spare", claim=claim)
    result = bk.sensitivity(model, {"far": {"spare": "Normal(9, 1)"}}, "P(spare < 3) > 0.9", seed=1)
    assert result.verdict == "depends on the prior"


def assert_moments(model, folder, expected):
    """``expected`` counts how many of the mean and the sd exist."""
    fit = bk.fit(bk.from_pymc(model), seed=1)
    for version in (fit, reloaded(fit, folder)):
        found = {
            name: np.isfinite([version[name].mean(), version[name].sd()]).sum() for name in expected
        }
        assert found == expected


def test_a_derived_quantity_has_only_the_moments_that_exist(tmp_path):
    exp = pm.math.exp
    with pm.Model() as model:
        mu, s = pm.Normal("mu", 0, 10), pm.HalfCauchy("s", 1)
        pm.Normal("y", mu, s, observed=Y)
        t, u = (pm.StudentT(name, nu=3.5, mu=0, sigma=0.1) for name in "tu")
        far, rate = pm.Normal("far", 50, 1), pm.Beta("rate", 9, 1.5)
        cases = {
            "cost": (exp(mu + s**2 / 2), 0),
            "exp_t": (exp(t), 0),
            "ratio": (mu / far, 0),
            "twice_exp": (exp(exp(mu / 100)), 0),
            "fourth": (t**4, 0),
            "square": (t * t, 1),
            "odds": (rate / (1 - rate), 1),
            "product": (t * u, 2),
            "factor": (exp(mu), 2),
            "linear": (3 * mu - s, 2),
            "chance": (pm.math.sigmoid(mu / far), 2),
            "share": (t**2 / (t**2 + u**2), 2),
            "log_s": (pm.math.log(s), 2),
            "precision": (1 / s**2, 2),
            "effect_size": (mu / s, 2),
        }
        for name, (value, _) in cases.items():
            pm.Deterministic(name, value)
    assert_moments(model, tmp_path, {name: count for name, (_, count) in cases.items()})


def test_the_data_can_give_a_derived_quantity_its_moments(tmp_path):
    with pm.Model() as model:
        level, tau = pm.Flat("level"), pm.HalfNormal("tau", 2)
        rate = pm.Deterministic("rate", pm.math.exp(level + tau * pm.Normal("z", shape=6)))
        pm.Poisson("y", rate, observed=[12, 20, 9, 15, 30, 17])
        pm.Deterministic("new_rate", pm.math.exp(level + tau * pm.Normal("z_new")))
        slope = pm.Cauchy("slope", 0, 2.5)
        pm.Binomial("cured", 100, logit_p=slope, observed=60)
        pm.Deterministic("odds", pm.math.exp(slope))
    assert_moments(model, tmp_path, {"rate[0]": 2, "odds": 2, "new_rate": 0})


def test_any_labels_can_be_fitted_and_summarised():
    coords = {
        "day": pd.date_range("2024-01-01", periods=2),
        "month": pd.period_range("2024-01", periods=2, freq="M"),
        "band": pd.cut([1, 9], 2).categories,
        "time": pd.date_range("2024-01-01", periods=2, tz="Europe/Paris"),
        "mg/kg": ["low", "high"],
        "raw": np.array(["2024-01-01", "2024-01-02"], "datetime64[ns]"),
    }
    with pm.Model(coords=coords) as model:
        for place, dim in enumerate(coords):
            b = pm.Normal(f"b{place}", [0, 0.0] if place % 2 else [0, 2.0], 1, dims=dim)
            pm.Normal(f"y{place}", b, 1, observed=[2.0, 4.0], dims=dim)
    fit = bk.fit(bk.from_pymc(model), seed=1)
    table = fit.summary()
    assert {"b1[2024-01]", "b4[low]"} <= set(table.index)
    assert len(table) == 12
    for name in table.index[::2]:
        assert_mean(fit[name], 1)
        assert name in str(fit)


def test_padding_in_a_formula_does_not_move_the_views_to_another_quantity():
    with pm.Model() as model:
        height, decay = pm.HalfNormal("height"), pm.Beta("decay", 2, 2)
        carried = pm.math.concatenate([[0.0], height * decay ** np.arange(4)])
        pm.Deterministic("total", carried.sum())
        pm.Deterministic("excess", pm.math.maximum(carried.sum() - 1, 0))
        pm.Normal("y", carried, 0.2, observed=[0.1, 1.0, 0.6, 0.2, 0.1])
    ours = bk.from_pymc(model)
    assert ours.with_priors(total="LogNormal(0, 1)").beliefs
    with pytest.raises(bk.InputError, match="mass on a single value"):
        ours.with_priors(excess="LogNormal(0, 1)")
