"""Priors compared from a fit, against closed forms and quadrature."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.robustness.reweight.refitting import refit, reweighted

X = np.linspace(0, 2, 12)
Y = 0.5 + 0.4 * X + np.random.default_rng(0).normal(0, 1, 12)
DESIGN = np.c_[np.ones(12), X]


@pytest.fixture(scope="module")
def line():
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 2), pm.Normal("b", 0, 2)
        pm.Deterministic("end", a + 2 * b)
        pm.Normal("y", a + b * X, 1, observed=Y)
    return bk.fit(bk.from_pymc(model), seed=1)


def closed_form(means, sds):
    """Of the line at its far end, and the log evidence."""
    means, precision = np.array(means), np.diag(np.array(sds, float) ** -2)
    covariance = np.linalg.inv(precision + DESIGN.T @ DESIGN)
    centre, end = covariance @ (precision @ means + DESIGN.T @ Y), np.array([1, 2])
    marginal = np.eye(12) + DESIGN @ np.linalg.inv(precision) @ DESIGN.T
    evidence = stats.multivariate_normal(DESIGN @ means, marginal).logpdf(Y)
    return stats.norm(end @ centre, (end @ covariance @ end) ** 0.5), evidence


def test_reweighted_results_match_closed_forms_and_a_conflicting_prior_is_sampled(line):
    cases = {
        "vague": ([0, 0], [2, 200], "reweighted"),
        "tight": ([0, 0], [2, 0.5], "reweighted"),
        "both": ([1, 0], [1, 20], "reweighted"),
        "conflict": ([0, -3], [2, 0.3], "nuts"),
    }
    priors = {
        name: dict(zip("ab", map(bk.Normal, means, sds), strict=True))
        for name, (means, sds, _) in cases.items()
    }
    result = bk.sensitivity(line, priors, "P(end > 1) >= 0.2")
    assert result.baseline is line
    methods = result.table.groupby("prior")["method"].first()
    for name, (means, sds, method) in cases.items():
        fit, (truth, evidence) = result.fits[name], closed_form(means, sds)
        assert methods[name] == method
        assert abs(fit["end"].mean() - truth.mean()) < 4 * fit["end"].mcse()
        assert fit["end"].sd() == pytest.approx(truth.std(), rel=4 / 2000**0.5)
        assert abs(result.estimates[name].value - truth.sf(1)) < 4 * result.estimates[name].error
        assert abs(fit.log_evidence - evidence) < 4 * fit.log_evidence_error
        assert fit.diagnostics.ok
        assert float(fit.trace["posterior"]["end"].mean()) == pytest.approx(fit["end"].mean())
    assert result.fits["tight"].diagnostics.pareto_k < 0.7


def test_priors_named_on_a_model_get_their_own_run_with_the_same_results_on_an_executor(line):
    priors = {"vague": {"b": "Normal(0, 200)"}}
    alone = bk.sensitivity(line.model, priors, "P(end > 1) >= 0.2", seed=2, draws=1500)
    with ThreadPoolExecutor(2) as pool:
        spread = bk.sensitivity(line.model, priors, alone.claim, seed=2, draws=1500, executor=pool)
    assert set(alone.table["method"]) == {"nuts"}
    assert alone.fits["vague"].shape[1] >= 1500
    assert alone.table.equals(spread.table)
    with pytest.raises(bk.InputError, match="executor=4"):
        bk.sensitivity(line, priors, executor=4)


def test_a_mirror_mode_that_the_baseline_rules_out_is_found():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 2, 0.3) ** 2, 0.1, observed=[4.0])
    baseline = bk.fit(bk.from_pymc(model), seed=1)
    fit = refit(baseline, baseline.model.with_priors(a="Normal(0, 10)"))
    assert abs(fit["a"].prob(above=0) - 0.5) < 4 * fit["a"].prob_mcse(above=0)
    assert refit(baseline, baseline.model.with_priors(a="Normal(2, 0.5)")).method == "reweighted"


def test_a_mode_that_needs_another_unknown_to_move_is_found():
    """Under the baseline, a huge noise explains the data. The weights are then all but level."""
    with pm.Model() as model:
        noise = pm.LogNormal("noise", 2, 3)
        pm.Normal("y", pm.Normal("mu", 0, 1), noise, observed=[98, 101, 103])
    baseline = bk.fit(bk.from_pymc(model), seed=1)
    assert baseline["mu"].prob(above=50) == 0
    other = baseline.model.with_priors(mu=bk.robustify("Normal(0, 1)", 0.01, "Cauchy(0, 5)"))
    assert refit(baseline, other)["mu"].prob(above=50) > 0.3


def test_a_spike_between_the_draws_and_a_wider_support_are_sampled(line):
    spiked = "0.5*Normal(0, 2) + 0.5*Normal(0, 1e-7)"
    fit = refit(line, line.model.with_priors(b=spiked))
    slab, spike = (closed_form([0, 0], [2, sd])[1] for sd in (2, 1e-7))
    share = fit["b"].prob(above=-1e-5, below=1e-5)
    assert share == pytest.approx(1 / (1 + np.exp(slab - spike)), abs=0.04)

    cut = bk.fit(bk.coin_bias(20, 9, "Uniform(0, 0.85)"), seed=1)
    assert reweighted(cut, bk.coin_bias(20, 9)) is None


def test_a_claim_on_its_threshold_keeps_its_draws_and_gives_up_soon(line):
    chance = closed_form([0, 0], [2, 2])[0].sf(1)
    result = bk.sensitivity(line, {"same": {"b": "Normal(0, 2.001)"}}, f"P(end > 1) >= {chance}")
    before, after = (fit.trace["posterior"]["b"].values for fit in (line, result.baseline))
    assert result.verdict == "too close to call"
    assert before.shape[1] < after.shape[1] <= 9 * before.shape[1]
    assert np.array_equal(after[:, : before.shape[1]], before)


def test_a_loaded_fit_is_reweighted_and_the_result_survives_saving(tmp_path):
    # With a third unknown there is no exact posterior. The prior on theta is Normal(0, √3).
    model = bk.normal_normal([2.0], 1, "Normal(Normal(Normal(0, 1), 1), 1)")
    fit = bk.load(bk.save(bk.fit(model, seed=1), tmp_path / "fit.nc"))
    shifted = {"Mild": {"theta_mu_mu": "Normal(0.5, 1)"}}
    result = bk.sensitivity(fit, shifted, "P(theta > 0) >= 0.9")
    mild = result.fits["Mild"]
    assert mild.method == "reweighted"
    assert abs(mild["theta"].mean() - (0.5 + 3 * 2) / 4) < 4 * mild["theta"].mcse()
    loaded = bk.load(bk.save(result, tmp_path / "result.nc"))
    assert loaded.table.equals(result.table)
    assert loaded.fits["Mild"].diagnostics == mild.diagnostics


def test_a_prior_with_an_exact_posterior_makes_no_draws_until_they_are_read():
    fit = bk.fit(bk.coin_bias(20, 9), seed=1, draws=1500)
    result = bk.sensitivity(fit, {"Mild": "Beta(3, 3)"}, "P(theta > 0.5) >= 0.9")
    mild = result.fits["Mild"]
    assert result.table["method"].tolist() == ["nuts", "exact"]
    assert result.claims.loc["Mild", "value"] == pytest.approx(stats.beta.sf(0.5, 23, 12))
    assert "sample" not in vars(mild)
    draws = mild.trace["posterior"]["theta"].values
    assert draws.shape == fit.shape
    assert abs(draws.mean() - 23 / 35) < 4 * draws.std() / draws.size**0.5


def test_a_sweep_from_a_fit_moves_two_priors_and_takes_any_claim(line):
    priors, over = (
        {"a": "Normal(m, 2)", "b": lambda s: bk.Normal(0, s)},
        {"m": [0, 3], "s": [0.2, 5]},
    )
    for claim in ("E(end) > 0.5", "P(end > 0) >= 0.9 and E(a + 2*b) < 9"):
        result = bk.sweep(line, priors, over, claim=claim, target="end")
        for row in result.table.itertuples():
            truth, evidence = closed_form([row.m, 0], [2, row.s])
            value = (
                truth.mean()
                if claim[0] == "E"
                else min(truth.sf(0) / 0.1 - 9, 1 - truth.mean() / 9)
            )
            assert abs(row.value - value) < 4 * row.mcse
            assert row.mean == pytest.approx(truth.mean(), abs=0.05 * truth.std())
            ratio = evidence - closed_form([0, 0], [2, 2])[1]
            assert row.log_evidence_ratio == pytest.approx(ratio, abs=0.06)
    assert result.sentence.startswith("With (a, b) ~ (Normal(m, 2), prior(s))")
    with pytest.raises(bk.InputError, match="must use the axis s"):
        bk.sweep(line, {"a": "Normal(m, 2)"}, over)


def test_a_mixture_prior_is_reweighted_with_its_components_weights(line):
    fit = refit(line, line.model.with_priors(b="0.5*Normal(0, 0.5) + 0.5*Normal(0, 5)"))
    narrow, wide = (closed_form([0, 0], [2, sd])[1] for sd in (0.5, 5))
    assert fit.method == "reweighted"
    weight = fit.component_weights("b")["posterior"].iloc[0]
    assert weight == pytest.approx(1 / (1 + np.exp(wide - narrow)), abs=0.02)


def test_a_belief_on_an_expression_is_reweighted(line):
    fit = refit(line, line.model.with_belief("end", "Normal(0, 1)"))
    before, evidence = closed_form([0, 0], [2, 2])
    variance = 1 / (1 / before.var() + 1)
    assert fit.method == "reweighted"
    assert abs(fit["end"].mean() - variance * before.mean() / before.var()) < 4 * fit["end"].mcse()
    # The belief's mean density under the posterior, over that under the prior.
    evidence += stats.norm.logpdf(0, before.mean(), (before.var() + 1) ** 0.5)
    evidence -= stats.norm.logpdf(0, 0, 21**0.5)
    assert abs(fit.log_evidence - evidence) < 4 * fit.log_evidence_error


def test_a_dirichlet_prior_is_reweighted_unless_it_conflicts():
    counts = np.array([12, 7, 3])
    with pm.Model() as model:
        pm.Multinomial("y", counts.sum(), pm.Dirichlet("p", [2, 2, 2]), observed=counts)
    baseline = bk.fit(bk.from_pymc(model), seed=1)
    for a, method in [([1, 1, 1], "reweighted"), ([5, 3, 2], "reweighted"), ([2, 2, 60], "nuts")]:
        fit = refit(baseline, baseline.model.with_priors(p=bk.Dirichlet(a)))
        assert fit.method == method
        for place, mean in enumerate(stats.dirichlet.mean(counts + a)):
            assert abs(fit[f"p[{place}]"].mean() - mean) < 4 * fit[f"p[{place}]"].mcse()
        evidence = stats.dirichlet_multinomial.logpmf(counts, a, counts.sum())
        assert abs(fit.log_evidence - evidence) < 4 * fit.log_evidence_error


def test_an_ordered_prior_is_reweighted_only_within_its_old_support():
    y, ordered = np.array([0.2, 1.0]), pm.distributions.transforms.ordered
    with pm.Model() as model:
        cuts = pm.Normal("cuts", 0, 2, shape=2, transform=ordered, initval=[0, 1])
        pm.Normal("y", cuts, 1, observed=y)
    baseline = bk.fit(bk.from_pymc(model), seed=1)
    fit = refit(baseline, baseline.model.with_priors(cuts="Normal(0, 1)"))
    # Unordered, the two would be independent, and their gap Normal(0.4, 1).
    gap = fit["cuts[1] - cuts[0]"]
    evidence = stats.norm.logpdf(y, 0, 2**0.5).sum() + np.log(2 * stats.norm.cdf(0.4))
    assert fit.method == "reweighted"
    assert abs(gap.mean() - stats.truncnorm.mean(-0.4, np.inf, loc=0.4)) < 4 * gap.mcse()
    assert abs(fit.log_evidence - evidence) < 4 * fit.log_evidence_error

    cut = bk.fit(baseline.model.with_priors(cuts="Uniform(-1, 2)"), seed=1)
    assert refit(cut, baseline.model.with_priors(cuts="Uniform(-3, 3)")).method == "nuts"


def test_a_refit_starts_from_the_setting_that_served_the_baseline(line):
    careful = replace(line, diagnostics=replace(line.diagnostics, target_accept=0.95))
    fit = refit(careful, line.model.with_priors(b="Normal(-3, 0.3)"))
    assert (fit.method, fit.diagnostics.target_accept) == ("nuts", 0.95)
    assert abs(fit["end"].mean() - closed_form([0, -3], [2, 0.3])[0].mean()) < 4 * fit["end"].mcse()


@pytest.mark.parametrize(("far", "scale"), [(10, 1), (300, 1), (10, 3), (1e5, 1), (1e7, 1)])
@pytest.mark.parametrize("wide", ["Cauchy(0, 0.1)", "0.999*Normal(0, 0.15) + 0.001*Cauchy(0, 0.1)"])
def test_data_that_the_baseline_takes_for_outliers_are_found(far, scale, wide):
    """The likelihood is level but for one narrow peak, so nothing points the way there."""
    with pm.Model() as model:
        means = [scale * pm.Normal("a", 0, 0.15), 0]
        pm.NormalMixture("y", [0.9, 0.1], means, [0.3, 2 * far], observed=np.full(6, far))
    baseline = bk.fit(bk.from_pymc(model), seed=1)
    assert baseline["a"].prob(above=2) == 0
    fit = refit(baseline, baseline.model.with_priors(a=wide))
    assert fit["a"].median() == pytest.approx(far / scale, abs=0.05)


def test_a_prior_that_would_keep_few_draws_gets_more(line):
    sds = np.geomspace(0.2, 0.02, 12)
    fits = ((sd, refit(line, line.model.with_priors(b=bk.Normal(0, sd)))) for sd in sds)
    sd, thin = next((sd, fit) for sd, fit in fits if fit.shape != line.shape)
    assert (thin.method, thin.shape) == ("reweighted", (4, 3000))
    assert sd < sds[0]
    assert thin.diagnostics.ess_bulk > 400
    truth = closed_form([0, 0], [2, sd])[0]
    assert abs(thin["end"].mean() - truth.mean()) < 4 * thin["end"].mcse()


def test_rounding_far_out_in_the_baselines_tail_raises_no_alarm():
    """A gamma prior's log density is -1e22 where the likelihood levels off as a Poisson's."""
    y = np.random.default_rng(0).negative_binomial(5, 0.15, 60)
    with pm.Model() as model:
        pm.NegativeBinomial("y", 28, pm.Gamma("shape", 2, 0.1), observed=y)
    baseline = bk.fit(bk.from_pymc(model), seed=1)
    fit = refit(baseline, baseline.model.with_priors(shape="HalfCauchy(15)"))
    grid = np.arange(0.505, 30, 0.01)
    logs = stats.nbinom.logpmf(y[:, None], grid, grid / (grid + 28)).sum(0)
    chance = np.average(grid < 5, weights=np.exp(logs) * stats.halfcauchy.pdf(grid, scale=15))
    assert fit.method == "reweighted"
    assert abs(fit["shape"].prob(below=5) - chance) < 4 * fit["shape"].prob_mcse(below=5)


def test_what_a_fit_caches_is_computed_once_and_is_not_pickled_or_copied():
    fit, seen = bk.fit(bk.coin_bias(20, 9), "exact", seed=1), []

    def count(fit):  # a local function, which pickle would refuse
        seen.append(fit)
        return len(seen)

    assert [fit.cached(count), fit.cached(count)] == [1, 1]
    assert pickle.loads(pickle.dumps(fit)).cached(count) == 2
    assert replace(fit, seed=2).cached(count) == 3
