"""`with_belief`, against quadrature and closed forms."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit

import bayeskit as bk
from bayeskit.claims.prior_mass import prior_of
from bayeskit.decisions.predictive_checks import predictive_check

GREAT = bk.two_proportions(successes=(23, 13), trials=(148, 163))
SKEPTIC = GREAT.with_belief("log(odds_ratio)", "Normal(0, 0.35)")
Y, SE = np.array([28.0, 8, -3, 7]), np.array([15.0, 10, 16, 11])


def assert_close(posterior, mean, sd):
    assert abs(posterior.mean() - mean) < 4 * posterior.mcse()
    assert posterior.sd() == pytest.approx(sd, rel=0.1)


@pytest.fixture(scope="module")
def great_grid():
    """The rates, the normalised joint prior and the likelihood, on a grid of logits."""
    logits = np.linspace(-14, 14, 1401)
    control, treatment = expit(logits)[:, None], expit(logits)
    prior = stats.norm.pdf(logits - logits[:, None], 0, 0.35)
    prior *= control * (1 - control) * treatment * (1 - treatment)
    likelihood = stats.binom.pmf(23, 148, control) * stats.binom.pmf(13, 163, treatment)
    return control, treatment, prior / prior.sum(), likelihood


def test_a_belief_on_a_contrast_is_exact(great_grid):
    control, _, prior, likelihood = great_grid
    fit = bk.fit(SKEPTIC, method="exact", seed=1)
    assert fit["odds_ratio"].prob(below=1) == pytest.approx(0.92734, abs=5e-6)
    assert fit.log_evidence == pytest.approx(np.log((prior * likelihood).sum()), abs=1e-4)
    mean = (prior * likelihood * control).sum() / (prior * likelihood).sum()
    assert abs(fit["control"].mean() - mean) < 4 * fit["control"].mcse()
    assert abs(bk.predict(fit, n=100, on="control").mean() - 100 * mean) < 0.2


def test_nuts_agrees_and_counts_it_as_prior(tmp_path):
    fit = bk.fit(SKEPTIC, seed=1)
    assert fit.method == "nuts"
    logs = np.log(fit.trace.posterior["odds_ratio"].values)
    assert (logs < 0).mean() == pytest.approx(0.92734, abs=0.025)
    assert fit.trace.log_prior["belief__0"].values == pytest.approx(
        stats.norm.logpdf(logs, 0, 0.35)
    )
    assert bk.power_scale(fit).loc["odds_ratio", "prior"] > 0.05
    assert "log(odds_ratio) ~ Normal(0, 0.35)" in str(fit)
    loaded = bk.load(bk.save(fit, tmp_path / "fit.nc"))
    assert loaded.model == SKEPTIC != GREAT
    assert loaded.summary().equals(fit.summary())


def test_the_prior_of_any_quantity_holds_it(great_grid):
    control, treatment, prior, _ = great_grid
    expected = prior[np.broadcast_to(treatment - control > 0.1, prior.shape)].sum()
    assert prior_of(SKEPTIC, "difference").prob(above=0.1) == pytest.approx(expected, abs=0.012)


def test_bayes_factors_use_the_normalised_prior(great_grid):
    *_, prior, likelihood = great_grid
    null = (prior * likelihood).trace() / prior.trace()
    fit = bk.fit(SKEPTIC, method="exact", seed=1)
    expected = (prior * likelihood).sum() / null
    assert bk.hypothesis_test(fit, "odds_ratio = 1").factor.value == pytest.approx(
        expected, rel=1e-3
    )


def test_a_belief_on_a_parameter_multiplies_its_prior():
    believed = bk.coin_bias(7, 3, "Beta(2, 5)").with_belief("theta", "Beta(4, 3)")
    ours, same = (bk.fit(m, method="exact") for m in (believed, bk.coin_bias(7, 3, "Beta(5, 7)")))
    assert ours["theta"].interval() == pytest.approx(same["theta"].interval())
    assert ours.log_evidence == pytest.approx(same.log_evidence)
    for null in ("theta = 0.5", "theta < 0.3"):
        assert bk.hypothesis_test(ours, null).factor.value == pytest.approx(
            bk.hypothesis_test(same, null).factor.value, rel=1e-6
        )
    assert bk.predict(ours, n=10).mean() == pytest.approx(10 * 12 / 22)


@pytest.mark.parametrize(
    ("quantity", "belief", "ends"),
    [
        ("1/theta", "Uniform(1, 2)", (0.5, 1)),
        ("100*theta", "Uniform(31, 31.5)", (0.31, 0.315)),
        ("-exp(theta)", "Uniform(-1, 0)", (-np.inf, 0)),
    ],
)
def test_a_bound_on_a_function_of_a_parameter_is_exact(quantity, belief, ends):
    believed = bk.normal_normal([0], 2**0.5, f"Normal(0, {2**0.5})").with_belief(quantity, belief)
    found, expected = bk.fit(believed, method="exact")["theta"], stats.truncnorm(*ends)
    assert (found.mean(), found.sd()) == pytest.approx((expected.mean(), expected.std()), rel=1e-6)


def test_it_can_make_a_flat_prior_proper():
    believed = bk.normal_normal([1.5], sigma=1, prior="flat").with_belief("2*theta", "Normal(0, 2)")
    assert bk.fit(believed, method="exact").log_evidence == pytest.approx(
        stats.norm.logpdf(1.5, 0, 2**0.5)
    )


def test_it_survives_changes_and_is_shown():
    changed = SKEPTIC.with_priors(control="jeffreys").update(successes=(1, 2), trials=(5, 5))
    assert changed.beliefs == SKEPTIC.beliefs
    assert "belief: Normal(0, 0.35)" in str(changed)


def test_a_sweep_normalises_each_prior():
    believed = bk.normal_normal([1.5], sigma=1).with_belief("theta", "Normal(1, 1)")
    scales = np.array([0.5, 1, 2])
    variances = 1 / (1 + scales**-2)
    expected = stats.norm.logpdf(1.5, variances, np.sqrt(1 + variances))
    expected -= stats.norm.logpdf(1.5, 1, 2**0.5)
    for method in ("exact", "nuts"):
        result = bk.sweep(
            believed.with_priors(theta="Normal(0, 1e4)"),
            "Normal(0, s)",
            {"s": scales},
            method=method,
            seed=1,
        )
        assert result.table["log_evidence_ratio"].to_numpy() == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    "work",
    [
        lambda model: bk.bounds(model, "P(theta > 0.5) >= 0.9"),
        bk.prior_conflict,
        bk.prior_sample_size,
        bk.risk,
    ],
)
def test_what_would_ignore_it_refuses(work):
    with pytest.raises(bk.InputError, match="cannot take a belief into account"):
        work(bk.coin_bias(7, 3).with_belief("logit(theta)", "Normal(0, 1)"))


@pytest.mark.parametrize(
    ("quantity", "prior", "message"),
    [
        ("odds", "Normal(0, 1)", "Unknown quantity"),
        ("ratio", "flat", "must be a proper prior"),
        ("ratio", "Dirichlet([1, 1])", "whole array"),
        ("ratio", "Uniform(-2, -1)", "allows no value"),
        ("1 + 2", "Normal(0, 1)", "names none"),
    ],
)
def test_a_senseless_belief_is_refused(quantity, prior, message):
    with pytest.raises(bk.InputError, match=message):
        GREAT.with_belief(quantity, prior)


def test_a_belief_on_the_groups_of_a_hierarchy(tmp_path):
    hierarchy = bk.hierarchical_normal(Y, SE, mu="Normal(0, 10)", tau=8, groups=list("ABCD"))
    fit = bk.fit(hierarchy.with_belief("theta[A] - theta[B]", "Normal(-5, 3)"), seed=1)
    contrast, cov = np.array([1.0, -1, 0, 0]), 100 + 64 * np.eye(4)
    gain = cov @ contrast / (contrast @ cov @ contrast + 9)
    mean, cov = -5 * gain, cov - np.outer(gain, contrast @ cov)
    gain = cov @ np.linalg.inv(cov + np.diag(SE**2))
    assert_close(fit["theta[A]"], (mean + gain @ (Y - mean))[0], (cov - gain @ cov)[0, 0] ** 0.5)
    expected = stats.multivariate_normal(mean, cov + np.diag(SE**2)).logpdf(Y)
    assert abs(fit.log_evidence - expected) < 4 * fit.log_evidence_error
    loaded = bk.load(bk.save(fit, tmp_path / "fit.nc"))
    assert loaded.model == fit.model
    assert bk.power_scale(loaded).equals(bk.power_scale(fit))


def test_a_belief_on_a_group_keeps_predictions_and_the_forest_plot(tmp_path):
    studies = bk.meta_analysis(y=Y, se=SE, mu="Normal(0, 10)", tau=8, groups=list("ABCD"))
    fit = bk.fit(studies.with_belief("theta[A] - theta[B]", "Normal(-5, 3)"), seed=1)
    predicted, new = bk.predict(fit, n=1), fit["theta_new"]
    assert predicted.mean() == pytest.approx(new.mean(), abs=4 * new.mcse())
    assert "each study" in bk.report(fit, tmp_path / "report.md").read_text("utf-8").lower()


def test_a_belief_on_a_hierarchys_spread_is_exact():
    def fit(model):
        return bk.fit(model, method="exact")

    hierarchy = bk.hierarchical_normal(Y, SE, mu="Normal(0, 10)", tau="Exponential(0.1)")
    ours = fit(hierarchy.with_belief("tau", "Exponential(0.2)"))
    same = fit(hierarchy.with_priors(tau="Exponential(0.3)"))
    assert ours["theta[0]"].mean() == pytest.approx(same["theta[0]"].mean(), rel=1e-5)
    assert ours.log_evidence == pytest.approx(same.log_evidence, abs=1e-5)


def test_a_belief_in_a_users_model(tmp_path):
    with pm.Model() as mine:
        share = pm.Dirichlet("share", [1.0, 1, 1])
        pm.Deterministic("rest", share[1] + share[2])
        pm.Multinomial("counts", 10, share, observed=[6, 3, 1])
    model = bk.from_pymc(mine).with_belief("1 - rest", "Beta(3, 9)")
    fit = bk.fit(model, seed=1)
    assert_close(fit["share[0]"], *(f() for f in (stats.beta(9, 14).mean, stats.beta(9, 14).std)))
    expected = stats.betabinom.logpmf(6, 10, 3, 10) + np.log(1 / 5)
    assert abs(fit.log_evidence - expected) < 4 * fit.log_evidence_error
    assert prior_of(model, "share[0]").mean() == pytest.approx(3 / 13, abs=0.005)
    assert predictive_check(fit)[0].prior.mean() == pytest.approx(30 / 13, abs=0.3)
    assert bk.load(bk.save(fit, tmp_path / "fit.nc")).model.beliefs == model.beliefs


def test_a_report_shows_it(tmp_path):
    claim = "P(odds_ratio < 1) >= 0.95"
    result = bk.sensitivity(SKEPTIC, {"J": {"control": "jeffreys"}}, claim, method="exact", seed=1)
    assert result.estimates["baseline"].value == pytest.approx(0.92734, abs=5e-6)
    bk.report(result, tmp_path / "report.html")
    assert "Normal(0, 0.35)" in (tmp_path / "report.html").read_text()


def test_the_automatic_set_drops_it():
    result = bk.sensitivity(SKEPTIC, claim="P(odds_ratio < 1) >= 0.95", method="exact", seed=1)
    dropped = result.estimates["log(odds_ratio): belief dropped"]
    assert dropped.value == pytest.approx(0.98070, abs=5e-6)
    assert result.verdict == "depends on the prior"
