"""A prior's point mass is kept or refused, never dropped."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

import bayeskit as bk
from bayeskit.claims.claims import Claim

LUMP = "0.5*Point(0) + 0.5*Normal(0, 2)"
STUDY = bk.published_estimate(2.6, se=1, prior=LUMP)
# By hand: the estimate is Normal(0, 1) under the point, and Normal(0, sqrt(5)) under the rest.
BF10 = stats.norm.pdf(2.6, 0, 5**0.5) / stats.norm.pdf(2.6)
ON_POINT, SMEAR = 1 / (1 + BF10), stats.norm(2.08, 0.8**0.5)
ABOVE = (1 - ON_POINT) * SMEAR.sf(0)
Y = np.array([0.1, 1.1, 0.3, 0.9])
normal = pm.Normal.dist


def spike(weights=(0.9, 0.1), **keywords):
    return pm.Mixture.dist(weights, [pm.DiracDelta.dist(0.0), normal(0, 1)], **keywords)


def users_model(distribution, sigma=1.0):
    with pm.Model() as model:
        theta = model.register_rv(distribution, "theta", default_transform=None)
        pm.Deterministic("ratio", pt.exp(theta))
        pm.Normal("y", theta.sum(), sigma or pm.HalfNormal("sigma", 1), observed=Y)
    return model


def test_a_prior_counts_its_point():
    prior = bk.prior("0.5*Point(0) + 0.5*HalfNormal(1)")
    assert bk.prior(str(prior)) == prior == bk.Mixture([bk.Point(0), "HalfNormal(1)"])
    assert prior.cdf([-1, 0]).tolist() == prior.sf([np.inf, 0]).tolist() == [0, 0.5]
    assert prior.quantile([0.1, 0.5]).tolist() == [0, 0] == [prior.mode(), prior.median()]
    assert prior.quantile(0.7, upper=True) == 0
    assert prior.mean() == pytest.approx((2 * np.pi) ** -0.5)
    assert (prior.sample(4000, seed=1) == 0).mean() == pytest.approx(0.5, abs=0.032)


def test_the_exact_posterior_of_a_lump_and_smear():
    fit = bk.fit(STUDY, method="exact")
    theta = fit["theta"]
    assert theta.prob(above=0) == pytest.approx(0.8611, abs=5e-5)
    assert theta.atoms == pytest.approx({0: ON_POINT})
    assert theta.expect(lambda x: x * x + 1) == pytest.approx(1 + (1 - ON_POINT) * SMEAR.moment(2))
    assert theta.interval() == pytest.approx((0, SMEAR.isf(0.025 / (1 - ON_POINT))))
    assert theta.hpd()[0] == (0, 0)
    assert fit.component_weights()["posterior"].iloc[0] == pytest.approx(ON_POINT)
    assert fit.log_evidence == pytest.approx(stats.norm.logpdf(2.6) + np.log((1 + BF10) / 2))


@pytest.mark.parametrize(
    ("subject", "value"),
    [
        ("P(theta > 0)", ABOVE),
        ("P(theta >= 0)", ABOVE + ON_POINT),
        ("P(theta = 0)", ON_POINT),
        ("P(exp(theta) >= 1)", ABOVE + ON_POINT),
        ("P(abs(theta) < 1)", ON_POINT + (1 - ON_POINT) * (SMEAR.cdf(1) - SMEAR.cdf(-1))),
        ("E(theta)", (1 - ON_POINT) * 2.08),
        ("BF10(theta = 0)", BF10),
    ],
)
def test_claims_at_the_point(subject, value):
    found = Claim.of(f"{subject} > 0.5").evaluate(bk.fit(STUDY, method="exact"))
    assert found == pytest.approx((value, 0, 0))


def test_a_rate_and_a_derived_ratio_keep_the_point():
    none_seen = bk.proportion(0, 30, "0.5*Point(0) + 0.5*Beta(1, 1)")
    assert bk.fit(none_seen, method="exact")["theta"].atoms == pytest.approx({0: 31 / 32})
    some_seen = none_seen.update(successes=1, trials=1)
    assert bk.fit(some_seen, method="exact")["theta"].prob(above=0) == 1
    ratio = bk.fit(bk.published_estimate(np.exp(2.6), se=1, ratio=True, prior=LUMP), "exact")
    assert ratio["ratio"].atoms == pytest.approx({1: ON_POINT})


def test_a_dirac_delta_in_a_prebuilt_model_is_kept():
    fit = bk.fit(bk.normal_normal(mean=0.6, n=4, sigma=1, prior=spike()), seed=1)
    assert fit.method == "nuts"
    assert fit.best("theta").prob(above=0) == pytest.approx(0.070, abs=5e-4)
    assert fit["theta"].prob(above=0) == pytest.approx(0.0697, abs=4 * fit["theta"].prob_mcse(0))


@pytest.mark.parametrize(
    ("distribution", "weight", "density"),
    [
        (spike, 0.9, lambda x: 0.1 * stats.norm.pdf(x)),
        (lambda: pm.HurdleGamma.dist(0.3, 2, 1), 0.7, lambda x: 0.3 * stats.gamma.pdf(x, 2)),
        (lambda: pm.Censored.dist(normal(), 0, None), 0.5, lambda x: (x > 0) * stats.norm.pdf(x)),
    ],
)
def test_a_point_mass_in_a_pymc_model_is_kept(distribution, weight, density):
    def likelihood(x):
        return stats.norm.pdf(Y, x).prod()

    rest = integrate.quad(lambda x: density(x) * likelihood(x), -9, 9, points=[0])[0]
    on_point = 1 / (1 + rest / (weight * likelihood(0)))
    fit = bk.fit(users_model(distribution()), seed=1)
    found = Claim.of("P(theta = 0) > 0.5").evaluate(fit)
    assert found.value == pytest.approx(on_point, abs=4 * found.error)
    assert fit["ratio"].atoms == pytest.approx({1: found.value})


def test_a_pymc_model_with_another_unknown(tmp_path):
    model = bk.from_pymc(users_model(normal(), sigma=None))
    exact = bk.normal_normal(Y, sigma="HalfNormal(1)", prior=LUMP)
    claim, template = "P(theta > 0) >= 0.3", "w*Point(0) + (1 - w)*Normal(0, 2)"
    result = bk.sensitivity(bk.fit(model, seed=1), {"lump": LUMP}, claim)
    value, error, _ = result.estimates["lump"]
    assert value == pytest.approx(bk.fit(exact, "exact")["theta"].prob(above=0), abs=4 * error)
    assert bk.load(bk.save(result, tmp_path / "saved.bk")).claims.equals(result.claims)
    drawn, right = (
        bk.sweep(each, template, {"w": [0, 0.5, 0.9]}, claim=claim, seed=1)
        for each in (model, exact)
    )
    assert drawn.anchors == 2
    assert (abs(drawn.table["value"] - right.table["value"]) < 4 * drawn.table["mcse"]).all()
    with pytest.raises(bk.InputError, match="point mass"):
        bk.from_trace(result.fits["lump"].model, result.baseline.trace)


def test_the_weight_is_varied_swept_reported_and_saved(tmp_path):
    claim = "P(theta > 0) >= 0.8"
    result = bk.sensitivity(STUDY, claim=claim, method="exact", seed=1)
    assert result.verdict == "depends on the prior"
    heavier = result.estimates["theta: heavier point mass"].value
    assert heavier == pytest.approx(SMEAR.sf(0) * BF10 / (3 + BF10))
    swept = bk.sweep(STUDY, "w*Point(0) + (1-w)*Normal(0, 2)", {"w": [0, 0.5, 1]}, claim=claim)
    odds = BF10 * (SMEAR.sf(0) / 0.8 - 1)
    assert swept.tipping_points == pytest.approx([odds / (1 + odds)], abs=1e-5)
    assert swept.table["value"].tolist() == pytest.approx([SMEAR.sf(0), ABOVE, 0])
    loaded = bk.load(bk.save(result.with_sweep(swept), tmp_path / "saved.bk"))
    assert loaded.baseline["theta"].atoms == pytest.approx({0: ON_POINT})
    report = bk.report(loaded, tmp_path / "report.html").read_text()
    assert "Point(0)" in report
    assert "The probability that theta is exactly 0 is 13%." in report


def test_a_factor_of_two_levels_takes_a_point_mass():
    pytest.importorskip("bambi")
    rows = {"arm": [*"aabb"], "y": Y}
    priors = {"arm": LUMP, "sigma": 1, "Intercept": "Normal(0, 1)"}
    fit = bk.fit(bk.regression("y ~ arm", rows, priors=priors), seed=1)
    # The arms' means are equal, and their difference has a standard error of 1.
    found = Claim.of("P(arm[b] = 0) > 0.5").evaluate(fit)
    assert found.value == pytest.approx(1 / (1 + 5**-0.5), abs=4 * found.error)


def test_a_variable_that_is_only_a_point_is_refused():
    with pytest.raises(bk.InputError, match=r"all its mass on 0\.3"):
        bk.from_pymc(users_model(pm.DiracDelta.dist(0.3)))


def test_a_point_alone_is_a_prior_to_compare():
    result = bk.sensitivity(STUDY, {"null": "Point(0)"}, "P(theta > 0) >= 0.8", method="exact")
    assert result.estimates["null"].value == 0
    assert bk.plot(result).axes


def custom_logp(x):
    return pt.switch(pt.eq(x, 0), 0, pm.logp(normal(), x)) + np.log(0.5)


@pytest.mark.parametrize(
    "distribution",
    [
        lambda: spike(shape=3),
        lambda: spike(pm.Dirichlet.dist([1, 1])),
        lambda: pm.CustomDist.dist(dist=lambda size: pt.clip(normal(size=size), 0, 1)),
        lambda: pm.CustomDist.dist(logp=custom_logp),
    ],
)
def test_other_point_masses_are_refused(distribution):
    with pytest.raises(bk.InputError, match="mass on single values"):
        bk.prior(distribution())
    with pytest.raises(bk.InputError, match="The prior of theta"):
        bk.from_pymc(users_model(distribution()))


def test_a_value_is_followed_through_its_graph():
    assert bk.prior(pt.clip(normal(), 0, np.inf)) == bk.prior(pm.Censored.dist(normal(), 0, None))
    for lumpy in (pt.maximum(normal(), 0), pt.round(normal()), pm.Bernoulli.dist(0.5) * normal()):
        with pytest.raises(bk.InputError, match="mass on single values"):
            bk.prior(lumpy)
    assert bk.prior(pt.exp(normal())).median() == pytest.approx(1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: bk.bounds(STUDY, "P(theta > 0) >= 0.8"),
        lambda: bk.power_scale(bk.fit(STUDY, method="exact")),
        lambda: bk.prior_sample_size(STUDY),
        lambda: bk.prior_conflict(STUDY),
        lambda: STUDY.with_belief("theta", "Normal(0, 1)"),
        STUDY.to_pymc,
        lambda: bk.prior(f"Truncated({LUMP}, lower=0)"),
        lambda: bk.prior(f"Normal({LUMP}, 1)"),
        lambda: bk.prior("0.5*Point(0) + 0.5*Normal(0, HalfNormal(1))"),
    ],
)
def test_what_needs_a_density_refuses(call):
    with pytest.raises(bk.InputError, match="point mass"):
        call()
