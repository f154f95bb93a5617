import numpy as np
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.robustness.alternatives import named

PATTIES = bk.patty_tasting(13, 16)
PRIORS = {"Jeffreys": "jeffreys", "Skeptical": bk.Beta(2, 2)}
SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]}


@pytest.mark.parametrize("method", ["nuts", "exact"])
@pytest.mark.parametrize(
    ("claim", "verdict", "values"),
    [
        ("P(theta > 0.6) >= 0.95", "depends on the prior", [0.95358, 0.96378, 0.93039]),
        ("P(theta > 0.5) >= 0.95", "holds", [0.99364, 0.99505, 0.99039]),
        ("P(theta > 0.6) >= 0.99", "fails", [0.95358, 0.96378, 0.93039]),
        ("P(theta < 0.6) <= 0.05", "depends on the prior", [0.04642, 0.03622, 0.06961]),
        ("BF10(theta = 0.5) >= 6", "depends on the prior", [6.8840, 5.6679, 6.7633]),
        ("BF01(0.45 < theta < 0.55) < 0.2", "holds", [1 / 6.5895, 1 / 5.2344, 1 / 6.7928]),
    ],
)
def test_patties(method, claim, verdict, values):
    result = bk.sensitivity(PATTIES, PRIORS, claim, method=method, seed=1)
    assert result.verdict == verdict
    claims = result.claims
    assert list(claims.index) == ["baseline", "Jeffreys", "Skeptical"]
    assert (abs(claims["value"] - values) <= 4 * claims["mcse"] + 5e-5).all()
    assert set(result.table["method"]) == {method}


def test_the_table_and_the_sentence():
    result = bk.sensitivity(PATTIES, PRIORS, "P(theta > 0.6) >= 0.95", method="exact")
    flat, skeptical = (stats.beta(*shapes).ppf([0.16, 0.5, 0.84]) for shapes in [(14, 4), (15, 5)])
    row = result.table.set_index("prior").loc["Skeptical"]
    assert row["shift"] == pytest.approx((skeptical[1] - flat[1]) / (np.ptp(flat) / 2))
    assert row["width_ratio"] == pytest.approx(np.ptp(skeptical) / np.ptp(flat))
    assert result.sentence == (
        "The conclusion depends on the prior. P(theta > 0.6) reaches 0.95 under the baseline "
        "(0.954) and Jeffreys (0.964) priors, but not under Skeptical (0.930). Where it fails, the "
        "claim is not established, which does not show that it is false."
    )
    assert result.sentence in repr(result)
    assert "<table>" in result._repr_html_()


def test_a_list_of_pymc_priors_loses_none_of_them():
    import pymc as pm

    model = bk.normal_normal([1.2, 0.4], sigma=1, prior="Normal(0, 10)")
    priors = [pm.Normal.dist(-1, 0.1), pm.Normal.dist(1, 0.1)]
    result = bk.sensitivity(model, priors, "P(theta > 0) >= 0.8", method="exact")
    assert list(result.fits) == ["baseline", "Normal(-1, 0.1)", "Normal(1, 0.1)"]
    assert result.verdict == "depends on the prior"


def test_no_skeptic_is_said_to_be_needed_where_a_vague_prior_rejects_the_claim(tmp_path):
    propped_up = bk.normal_normal([1.0], sigma=1, prior="Normal(2, 1)")  # 0.983, and 0.841 if flat
    result = bk.sensitivity(propped_up, claim="P(theta > 0) >= 0.95", method="exact")
    assert result.verdict == "depends on the prior"
    assert "would have to" not in result.sentence
    assert "would have to" not in bk.report(result, tmp_path / "report.md").read_text("utf-8")


def test_many_priors_print_only_the_claims_quantity():
    priors = {f"Prior {n}": {"control": bk.Beta(n, n)} for n in range(2, 18)}
    model = bk.two_proportions((23, 13), (148, 163))
    printed = repr(bk.sensitivity(model, priors, "P(control < 0.5) >= 0.9", method="exact"))
    assert "Prior 17" in printed  # the one that tests the claim hardest
    assert "odds_ratio" not in printed


def test_the_exact_posterior_settles_a_close_claim():
    for threshold, verdict in [(0.9535, "holds"), (0.9537, "fails")]:
        result = bk.sensitivity(PATTIES, {"same": "flat"}, f"P(theta > 0.6) >= {threshold}", seed=1)
        assert (result.verdict, result.baseline.method) == (verdict, "nuts")


def test_a_tie_is_too_close_unless_others_disagree():
    model, claim = bk.coin_bias(5, 5), "P(theta > 0.5) >= 0.5"
    assert bk.sensitivity(model, {"up": "Beta(9, 1)"}, claim, seed=1).verdict == "too close to call"
    both = {"up": "Beta(9, 1)", "down": "Beta(1, 9)"}
    assert bk.sensitivity(model, both, claim, seed=1).verdict == "depends on the prior"


def test_a_close_claim_gets_more_draws():
    model = bk.hierarchical_normal(
        [-3, 0, 3], [2, 2, 2], "Normal(Normal(0, 3), 4)", "HalfNormal(5)"
    )
    result = bk.sensitivity(model, {"up": {"mu": "Normal(9, 5)"}}, "P(mu > 0) >= 0.5", seed=1)
    assert result.verdict == "too close to call"
    close, clear = (fit.diagnostics.draws for fit in result.fits.values())
    assert clear == 4000 < close < 200_000


@pytest.mark.parametrize(("shift", "verdict"), [(0.24, "robust"), (0.26, "sensitive")])
@pytest.mark.parametrize("seed", range(4))
def test_noise_does_not_decide_a_verdict_without_a_claim(shift, verdict, seed):
    model = bk.normal_normal(mean=0, n=1, sigma=1, prior="Normal(0, 1)")
    moved = {"moved": bk.Normal(shift * 2 * 0.5**0.5 * stats.norm.ppf(0.84), 1)}
    assert bk.sensitivity(model, moved, seed=seed).verdict == verdict


def test_width_alone_is_sensitive_and_single_groups_do_not_count():
    model = bk.normal_normal(mean=0, n=1, sigma=1, prior="Normal(0, 1)")
    assert bk.sensitivity(model, {"flat": "flat"}, method="exact").verdict == "sensitive"
    schools = bk.hierarchical_normal(**SCHOOLS, mu="Normal(0, 10)", tau="HalfNormal(5)")
    result = bk.sensitivity(schools, {"wide": {"tau": "HalfNormal(50)"}}, seed=1)
    assert set(result.movements["parameter"]) == {"mu", "tau", "theta_new"}
    assert result.verdict == "sensitive"


def test_a_prior_that_cannot_be_fitted_leaves_the_rest():
    model = bk.normal_normal([1, 2, 4], "HalfNormal(2)", "Normal(0, 5)")
    priors = {"overflowing": {"sigma": "HalfNormal(1e-300)"}, "wide": "Normal(0, 50)"}
    result = bk.sensitivity(model, priors, "P(theta > -20) >= 0.9", seed=1)
    assert (result.verdict, list(result.fits)) == ("incomplete", ["baseline", "wide"])
    assert result.failures["overflowing"] in repr(result)


def test_the_seed_is_recorded():
    first = bk.sensitivity(PATTIES, PRIORS)
    assert first.table.equals(bk.sensitivity(PATTIES, PRIORS, seed=first.seed).table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"wide": "Normal(0, 1)"}}, "'wide'.*reaches outside"),
        ({"priors": {"a": {"thta": "flat"}}}, "Did you mean 'theta'"),
        ({"priors": {"baseline": "flat"}}, "cannot name"),
        ({"priors": "Beta(2, 2)"}, "must map"),
        ({"priors": PRIORS, "why": {"Sceptical": "."}}, "Did you mean 'Skeptical'"),
        ({"claim": "P(mu > 0) >= 0.9"}, "Choose from: theta"),
        ({"priors": {"a": "Power(-1, -1)"}, "claim": "BF10(theta = 0.5) > 3"}, "'a'.*improper"),
        ({"method": "mcmc"}, "nuts, exact"),
    ],
)
def test_bad_input_is_refused_before_sampling(options, message, monkeypatch):
    monkeypatch.delattr("bayeskit.sampling.nuts.run")
    with pytest.raises(bk.InputError, match=message):
        bk.sensitivity(PATTIES, **options)


def test_checks_that_apply():
    model = bk.drug_testing(15, 100, "Beta(3.4, 23)")
    result = bk.sensitivity(model, PRIORS, "P(theta < 0.25) >= 0.95", method="exact", seed=1)
    checks = result.checks
    assert checks["prior_conflict"] == pytest.approx(0.50365, abs=1e-5)
    assert checks["prior_sample_size"] == pytest.approx(26.4)
    assert checks["prior_probability"] == pytest.approx(stats.beta(3.4, 23).cdf(0.25))
    assert {"bounds", "power_scale", "predictive_check"} < set(checks)
    assert result.priors["prior_sample_size"].tolist() == pytest.approx([26.4, 1, 4])
    improper = bk.normal_normal(mean=1, n=5, sigma=1)
    checks = bk.sensitivity(improper, claim="P(theta > 0) >= 0.9", method="exact").checks
    assert not {"bounds", "prior_conflict", "prior_probability"} & set(checks)


def automatic(model, **options):
    result = bk.sensitivity(model, method="exact", seed=1, **options)
    return {name: other.priors for name, other in list(result.alternatives.items())[1:]}, result


def test_automatic_priors_for_a_location():
    found, result = automatic(bk.normal_normal(mean=4, n=1, sigma=2, prior="Normal(3, 2)"))
    assert {name: str(priors["theta"]) for name, priors in found.items()} == {
        "theta: flat": "Flat()",
        "theta: tighter": "Normal(3, 1)",
        "theta: lower": "Normal(1, 2)",
        "theta: higher": "Normal(5, 2)",
        "theta: heavy-tailed": "Cauchy(3, 1.35)",
    }
    assert all(result.priors["why"].iloc[1:])


@pytest.mark.parametrize(
    "model",
    [
        bk.coin_bias(0, 20),
        bk.coin_bias(9, 3, "jeffreys", stop="tails"),
        bk.coin_bias(2, 10**7, "Beta(2, 1e6)"),
        bk.coin_bias(6, 4, "0.5*Beta(200, 800) + 0.5*Beta(800, 200)"),
        bk.coin_bias(6, 4, "Uniform(0.4, 0.9)"),
        bk.poisson_rate(0, 20),
        bk.poisson_rate(7, 20, "Gamma(0.001, 0.001)"),
        bk.normal_normal(mean=1e8, n=5, sigma=0.01),
        bk.normal_normal(mean=1, n=5, sigma=1, prior="Truncated(Normal(0, 1), lower=0)"),
        bk.cauchy_location([3.0]),
    ],
)
def test_every_automatic_prior_can_be_fitted(model):
    _, result = automatic(model)
    assert result.verdict in ("robust", "sensitive")
    assert not result.failures
    medians = result.table.set_index("prior")["median"]
    order = [name for name in ("theta: lower", "theta: higher") if name in medians]
    assert medians[order].is_monotonic_increasing


def test_automatic_priors_follow_the_scale_of_the_data():
    tables = [
        automatic(bk.normal_normal([unit], sigma=unit, prior=bk.Normal(0, unit)))[1].table
        for unit in (1, 1e-9, 1e9)
    ]
    assert len(tables[0]) == 6
    for table in tables[1:]:
        assert table["shift"].tolist() == pytest.approx(tables[0]["shift"].tolist(), abs=1e-6)


@pytest.mark.parametrize(("prior", "others"), [("flat", []), ("Normal(1, 1)", ["theta: flat"])])
def test_an_effects_prior_is_only_weakened_as_the_views_serve_for_the_rest(prior, others):
    model = bk.normal_normal(mean=1.5, n=1, sigma=1, prior=prior)
    found, result = automatic(model, claim="P(theta > 0) >= 0.95")
    assert [name for name in found if not result.alternatives[name].is_view] == others


def test_automatic_priors_keep_a_sign_constraint():
    model = bk.normal_normal(mean=0.8, n=1, sigma=1, prior="HalfNormal(1)")
    found, result = automatic(model)
    assert [name for name, priors in found.items() if priors["theta"].support[0] < 0] == [
        "theta: flat"
    ]
    medians = result.table.set_index("prior")["median"]
    assert medians[["theta: lower", "baseline", "theta: higher"]].is_monotonic_increasing


def test_a_sweep_of_other_data_is_refused():
    sweep = bk.sweep(bk.patty_tasting(3, 16), "Beta(a, a)", {"a": [1, 2]}, method="exact")
    with pytest.raises(bk.InputError, match="other data"):
        bk.sensitivity(PATTIES, PRIORS, method="exact").with_sweep(sweep)


def test_automatic_priors_for_a_bayes_factor_are_proper():
    model = bk.normal_normal(mean=1, n=10, sigma=1, prior="Normal(0, 1)")
    found, _ = automatic(model, claim="BF10(theta = 0) >= 3")
    assert list(found) == ["theta: unit information", "theta: wider"]
    assert all(priors["theta"].proper for priors in found.values())


def test_noise_in_the_claim_does_not_rank_parameters(tmp_path):
    model = bk.hierarchical_normal([-3, 0, 3], [2, 2, 2], "Normal(0, 5)", "HalfNormal(5)")
    priors = {
        "a": {"mu": "Normal(0, 6)"},
        "b": {"tau": "HalfNormal(1)"},
    }  # 1/2 under all, by symmetry
    result = bk.sensitivity(model, priors, "P(mu > 0) >= 0.9", seed=1)
    assert result.ranking["claim_change"].to_dict() == {"tau": 0, "mu": 0}
    assert result.ranking.index[0] == "tau"
    assert "matters most." not in bk.report(result, tmp_path / "report.md").read_text("utf-8")


def test_a_prior_set_through_bambis_intercept_is_listed():
    import bambi
    import pandas as pd

    frame = pd.DataFrame({"x": [0.0, 1, 2, 3], "y": [0.1, 1.2, 1.9, 3.3]})
    model = bk.from_pymc(bambi.Model("y ~ x", frame))
    (other,) = named(model, {"a": {"Intercept": "Normal(0, 1)", "x": "Normal(0, 2)"}}).values()
    assert other.text == "Intercept_centered ~ Normal(0, 1); x ~ Normal(0, 2)"


def test_a_group_scale_gets_its_rivals_and_parameters_are_ranked():
    model = bk.hierarchical_normal(**SCHOOLS, mu="Normal(0, 10)", tau="HalfNormal(5)")
    result = bk.sensitivity(model, claim="P(tau < 2) >= 0.4", seed=1)
    rivals = {"tau: half-Cauchy", "tau: tighter", "tau: flat", "mu: flat"}
    assert rivals < set(result.fits)
    assert list(result.ranking.index) == ["tau", "mu"]
    assert result.verdict == "depends on the prior"


@pytest.mark.parametrize("mean", [5, -5])
def test_a_change_within_rounding_is_none_whatever_the_sign_of_a_mean(mean):
    model = bk.normal_normal([mean], sigma=1, prior="Normal(0, 10000)")
    result = bk.sensitivity(model, ["Normal(0, 20000)"], "E(theta) > 1", method="exact", seed=1)
    assert result.ranking["claim_change"].tolist() == [0]
