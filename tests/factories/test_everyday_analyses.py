"""Published analyses, and each everyday factory against an independent answer."""

import numpy as np
import pandas as pd
import pytest
from factories.factory_examples import AB_TEST
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayeskit as bk

HORSEBEAN = [179, 160, 136, 227, 217, 168, 108, 124, 143, 140]
LINSEED = [309, 229, 181, 141, 260, 203, 148, 169, 213, 257, 244, 271]
SLEEP = (
    [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
    [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
)
CHICKS = HORSEBEAN, LINSEED
SANTA_CLARA = bk.drug_testing(50, 3330, sensitivity=(103, 122), specificity=(399, 401))


def assert_prob(posterior, expected, **event):
    assert posterior.prob(**event) == pytest.approx(expected, abs=4 * posterior.prob_mcse(**event))


def assert_mean(posterior, expected):
    assert posterior.mean() == pytest.approx(expected, abs=4 * posterior.mcse())


def test_a_published_ratio():
    model = bk.published_estimate(0.47, interval=(0.23, 0.97), ratio=True)
    assert model.data == {"value": 0.47, "se": pytest.approx(0.36715, abs=5e-6), "ratio": True}
    ratio, known = bk.fit(model, "exact")["ratio"], stats.lognorm(model.data["se"], scale=0.47)
    assert round(ratio.prob(below=1), 5) == 0.98013
    found = ratio.mean(), ratio.sd(), ratio.pdf(0.6), *ratio.interval()
    assert_allclose(found, [known.mean(), known.std(), known.pdf(0.6), *known.interval(0.95)])
    skeptic = model.with_priors(theta="Normal(0, 0.35)")
    assert round(bk.fit(skeptic, "exact")["ratio"].prob(below=1), 5) == 0.92204


def test_a_published_estimate_counts_in_patients():
    model = bk.published_estimate(3, interval=(1, 5), level=0.9, prior="Normal(0, 2)", n=100)
    se = 2 / stats.norm.ppf(0.95)
    assert bk.prior_sample_size(model) == pytest.approx(100 * se**2 / 4)
    both = model.update(value=5, se=se, n=50)
    assert both.data == pytest.approx({"value": 4, "se": se / 2**0.5, "n": 150})


@pytest.mark.parametrize("events", [(162, 8), (0, 3), (4, 0), (3e6, 3.01e6)])
def test_a_ratio_of_rates_is_a_scaled_beta_prime(events):
    ratio = bk.fit(bk.two_rates(events, (2.222, 2.214)), "exact")["ratio"]
    known = stats.betaprime(events[1] + 0.5, events[0] + 0.5, scale=2.222 / 2.214)
    marks = known.ppf([0.025, 0.5, 0.975])
    assert_allclose(ratio.quantile([0.025, 0.5, 0.975]), marks, rtol=1e-6)
    assert_allclose(ratio.pdf(marks), known.pdf(marks), rtol=1e-5)
    assert ratio.mean() == pytest.approx(known.mean() if events[0] else np.nan, nan_ok=True)


def test_two_rates_of_a_vaccine_trial():
    fit = bk.fit(bk.two_rates((162, 8), (2.222, 2.214)), "exact")
    assert_allclose(
        fit["ratio"].quantile([0.5, 0.025, 0.975]), [0.05056, 0.02310, 0.09542], atol=5e-6
    )
    control, treatment = stats.gamma(162.5, scale=1 / 2.222), stats.gamma(8.5, scale=1 / 2.214)
    expected = treatment.expect(lambda rate: control.sf(rate + 70))
    assert fit["difference"].prob(below=-70) == pytest.approx(expected, abs=1e-7)


def test_two_means_with_unequal_scales():
    summaries = {
        "mean": list(map(np.mean, CHICKS)),
        "sd": list(map(stats.tstd, CHICKS)),
        "n": (10, 12),
    }
    for model in (bk.two_means(CHICKS), bk.two_means(**summaries)):
        fit = bk.fit(model, seed=1)
        assert_prob(fit["difference"], 0.99470, above=0)
        assert_prob(fit["sigma_control"], stats.chi2.sf(9, 9), below=stats.tstd(HORSEBEAN))


def test_two_means_with_one_scale_give_students_t():
    fit = bk.fit(bk.two_means(CHICKS, equal_sigma=True), seed=1)
    test = stats.ttest_ind(LINSEED, HORSEBEAN)
    assert_prob(fit["difference"], 0.1, below=test.confidence_interval(0.8).low)
    assert_mean(fit["effect_size"], test.statistic * (22 / 120 / 20) ** 0.5 * stats.chi.mean(20))


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("prior", ["Normal({}, 20)", "Laplace({}, 20)"])
def test_two_means_with_known_scales_are_exact(prior, offset):
    prior = bk.prior(prior.format(offset - 49))
    model = bk.two_means(mean=np.add((-40, -76), offset), n=(20, 40), sigma=(88, 60), control=prior)
    control, treatment = stats.norm(-40, 88 / 20**0.5), stats.norm(-76, 60 / 40**0.5)

    def mass(weight):
        kernel = lambda x: prior.pdf(x + offset) * control.pdf(x) * weight(x)  # noqa: E731
        return integrate.quad(kernel, -250, 150, points=[-49], epsrel=1e-6)[0]

    expected = mass(lambda x: treatment.cdf(x - 10)) / mass(lambda x: 1)
    assert bk.fit(model, "exact")["difference"].prob(below=-10) == pytest.approx(expected, abs=1e-6)


def test_each_arm_is_predicted_with_its_own_scale():
    fit = bk.fit(bk.two_means(mean=(1, 2), n=(4, 9), sigma=(1, 3)), "exact")
    assert bk.predict(fit, on="control").sd() == pytest.approx((1 + 1 / 4) ** 0.5)
    assert bk.predict(fit, n=9).sd() == pytest.approx(2**0.5)
    known = stats.t(9, np.mean(HORSEBEAN), stats.tstd(HORSEBEAN) * 1.1**0.5)
    fit = bk.fit(bk.two_means(CHICKS), seed=1)
    assert_prob(bk.predict(fit, on="control"), known.sf(220), above=220)


def test_a_scale_and_the_noise_can_be_swapped():
    unknown, known = bk.two_means(CHICKS), bk.two_means(CHICKS, sigma=40)
    assert unknown.with_priors(sigma=40) == known
    assert known.with_priors(sigma="jeffreys") == unknown
    assert known.with_priors(nu=4) == bk.two_means(CHICKS, sigma=40, nu=4)


def test_another_noise_or_scale_is_a_fit_of_its_own():
    y = [1.0, 1.4, 0.7, 1.1, 1.1, 9.0], [2.0, 2.2, 1.6, 2.5]
    priors = {"Robust": {"nu": 3}, "Wide": {"sigma": 3}}
    result = bk.sensitivity(bk.two_means(y, sigma=0.3), priors, "P(difference > 0) >= 0.9", seed=1)
    assert list(result.claims["holds"]) == [False, True, False]
    assert result.alternatives["Wide"].changed == ("sigma_control", "sigma_treatment")
    assert result.fits["Wide"].best("control").sd() == pytest.approx(3 / 6**0.5)


def test_student_noise_gives_an_outlier_little_weight():
    y = [1.0, 1.4, 0.7, 1.1, 1.1, 9.0], [2.0, 2.2, 1.6, 2.5]
    model, grid = bk.two_means(y, sigma=0.3, nu=3), np.linspace(-2, 12, 20_001)
    weights = [stats.t.pdf(np.c_[sample], 3, grid, 0.3).prod(0) for sample in y]
    control, treatment = (np.average(grid, weights=masses) for masses in weights)
    assert_mean(bk.fit(model, seed=1)["difference"], treatment - control)
    assert bk.fit(model, "exact")["control"].mean() == pytest.approx(control, abs=1e-6)
    assert bk.two_means(y, nu="Gamma(2, 0.1)").priors["nu"].support == (1, np.inf)


def test_the_effect_size_of_two_samples_has_a_noncentral_t_likelihood():
    t, grid = stats.ttest_ind(LINSEED, HORSEBEAN).statistic, np.linspace(-2, 5, 701)
    weights = stats.nct.pdf(t, 20, grid * (120 / 22) ** 0.5) * stats.cauchy.pdf(grid, 0, 0.70711)
    expected = np.average(grid, weights=weights)
    assert bk.fit(bk.t_test(*CHICKS), "exact")["effect_size"].mean() == pytest.approx(expected)
    fit = bk.fit(bk.t_test(*CHICKS), seed=1)
    assert fit.method == "nuts"
    assert_mean(fit["effect_size"], expected)


def test_the_default_bayes_factors():
    def bf10(*samples, null="effect_size = 0", **options):
        return bk.hypothesis_test(bk.fit(bk.t_test(*samples, **options), "exact"), null).bf10

    assert round(bf10(*SLEEP, paired=True), 4) == 17.2589
    one_sided = "Truncated(Cauchy(0, 0.70711), lower=0)"
    assert round(bf10(*SLEEP, paired=True, effect_size=one_sided), 1) == 34.4
    assert bf10(*CHICKS) == pytest.approx(5.97574, abs=1e-5)
    assert bf10(*CHICKS, null="effect_size < 0") > 50
    with pytest.raises(bk.InputError, match="undefined under an improper prior"):
        bf10(*CHICKS, effect_size="flat")


def test_arms_are_exact_but_for_their_losses():
    fit = bk.fit(AB_TEST, "exact", seed=1)
    assert fit["theta[C]"].as_prior() == bk.Beta(50, 952)
    assert fit.log_evidence == pytest.approx(-3 * np.log(1001))
    expected = stats.beta(41, 961).expect(lambda rate: stats.beta.sf(1.1 * rate, 56, 946))
    assert fit["lift[B]"].prob(above=0.1) == pytest.approx(expected)
    assert fit["lift[B]"].mean() == pytest.approx(56 / 1002 * 1001 / 40 - 1)
    assert_mean(fit["loss[B]"], 0.001790)


def test_three_arms():
    fit = bk.fit(AB_TEST, seed=1)
    assert (fit.method, fit.diagnostics.disagreement > 0) == ("nuts", True)
    known = zip("ABC", [0.03082, 0.70626, 0.26292], [0.016760, 0.001790, 0.007778], strict=True)
    for arm, best, loss in known:
        assert_prob(fit[f"loss[{arm}]"], 1 - best, above=0)
        assert_mean(fit[f"loss[{arm}]"], loss)
    assert_mean(fit["lift[B]"], 56 / 1002 * 1001 / 40 - 1)


def test_one_arm_can_have_a_prior_of_its_own():
    fit = bk.fit(AB_TEST.with_priors(**{"theta[A]": "Beta(1, 100000)"}), seed=1)
    expected = stats.beta(56, 946).expect(stats.beta(50, 952).sf)
    assert_prob(fit["loss[B]"], expected, above=0)


@pytest.mark.parametrize("words", [(False, True), ("no", " Yes"), ("FALSE", "TRUE"), (0.0, 1.0)])
def test_a_row_for_each_visitor_is_summed(words):
    outcomes = [words[row < hits] for hits in (40, 55, 49) for row in range(1000)]
    rows = pd.DataFrame({"page": np.repeat(list("ABC"), 1000), "bought": outcomes})
    rows = rows.sample(frac=1, random_state=0)
    assert bk.ab_test(rows, "page", "bought", "A") == AB_TEST
    first = bk.ab_test(rows[:900].astype("category"), "page", "bought", "a")
    assert first.update(rows=rows[900:], arm="page", outcome="bought") == AB_TEST


def test_the_order_of_rows_never_picks_the_control():
    def quantities(*arms):
        model = bk.ab_test(arm=arms, outcome=[1, 0, 1])
        return model.data.get("control"), list(model.likelihood.derived)

    assert quantities("blue", "Control", "red") == ("Control", ["lift", "loss"])
    assert quantities("blue", "treatment", "red") == (None, ["loss"])


def test_validation_counts_are_data():
    prevalence = bk.fit(SANTA_CLARA, seed=1)["theta"]
    assert prevalence.mean() == pytest.approx(0.0104, abs=4 * prevalence.mcse() + 5e-5)
    assert prevalence.hpd()[-1][1] == pytest.approx(0.018, abs=0.0015)
    swapped = SANTA_CLARA.with_priors(sensitivity="jeffreys", specificity="Beta(2, 1)", theta=0)
    assert swapped.has_data_of(SANTA_CLARA)
    exact = bk.fit(swapped, "exact")
    assert exact["specificity"].mean() == pytest.approx((2 + 399 + 3280) / (3 + 401 + 3330))
    assert exact["sensitivity"].mean() == pytest.approx(103.5 / 123)


@pytest.mark.parametrize(
    "model",
    [
        SANTA_CLARA.with_priors(specificity="Beta(9, 1)", sensitivity=0.8),
        AB_TEST,
        bk.published_estimate(0.47, interval=(0.23, 0.97), ratio=True, n=311),
        bk.two_rates((162, 8), (2.222, 2.214), arms=("placebo", "vaccine")),
        bk.two_means(mean=(1, 2), n=(5, 9), sigma=(1, 2)),
        bk.two_means(mean=(1, 2), n=(5, 9), sigma=3, equal_sigma=True),
        bk.two_means(CHICKS, sigma=30, nu=3),
        bk.t_test(*CHICKS),
    ],
    ids=lambda model: model.factory,
)
def test_a_saved_fit_keeps_its_model(model, tmp_path):
    fit = bk.fit(model, "exact", seed=1)
    bk.save(fit, tmp_path / "fit.nc")
    loaded = bk.load(tmp_path / "fit.nc")
    assert loaded.model == model
    assert loaded.summary().equals(fit.summary())


BAD_INPUT = {
    "Add ratio=True": lambda: bk.published_estimate(0.47, interval=(0.23, 0.97)),
    "estimate between the two": lambda: bk.published_estimate(3, interval=(1, 2)),
    "either se= or interval": lambda: bk.published_estimate(3),
    "value=-0.7 must be positive": lambda: bk.published_estimate(-0.7, 0.3, ratio=True),
    "positive to hold 3 events": lambda: bk.two_rates((3, 1), (0, 1)),
    "a pair of samples": lambda: bk.two_means(HORSEBEAN),
    "give each arm's sd": lambda: bk.two_means(mean=(1, 2), n=(5, 5)),
    "nu needs the observations": lambda: bk.two_means(mean=(1, 2), n=(5, 5), sigma=1, nu=4),
    "posterior is improper": lambda: bk.fit(bk.two_means(([1], [2, 3, 5]))),
    "x has 10, y has 12": lambda: bk.t_test(*CHICKS, paired=True),
    "differences y - x are all equal": lambda: bk.t_test([0.1, 0.7], [0.4, 1.0], paired=True),
    r"outcome\[1\]='40' is not TRUE": lambda: bk.ab_test(arm=["A", "B"], outcome=[1, 40]),
    r"outcome\[1\] is missing": lambda: bk.ab_test(arm=["A", "B"], outcome=[1, np.nan]),
    r"arm\[0\] is missing": lambda: bk.ab_test(arm=[" ", "B"], outcome=[1, 0]),
    "Did you mean 'page'": lambda: bk.ab_test({"page": [], "y": []}, "pages", "y"),
    "Unknown arm 'C'": lambda: bk.ab_test(arm=["A", "B"], outcome=[1, 0], control="C"),
    "the limit is 1,000": lambda: bk.ab_test(arm=np.arange(2000), outcome=np.ones(2000)),
    "sensitivity=1 is impossible": lambda: SANTA_CLARA.with_priors(sensitivity=1),
    "Were the two swapped": lambda: bk.drug_testing(5, 90, sensitivity=(122, 103)),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_is_refused(message):
    with pytest.raises(bk.InputError, match=message):
        BAD_INPUT[message]()


@pytest.mark.parametrize("shift", [60, 500])
def test_nuts_follows_an_effect_far_into_the_default_priors_tail(shift):
    rng = np.random.default_rng(0)
    fit = bk.fit(bk.t_test(rng.normal(0, 1, 5), rng.normal(shift, 1, 8)), seed=1)
    assert fit.method == "nuts"  # so it agrees with the exact posterior
    assert fit.diagnostics.draws == 4000
