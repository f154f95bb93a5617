import numpy as np
import pytest
from scipy import integrate, special, stats

import bayeskit as bk

SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]}


def run(model, null, method="nuts", **options):
    return bk.hypothesis_test(bk.fit(model, method=method, seed=1), null, **options)


@pytest.mark.parametrize("method", ["nuts", "exact"])
@pytest.mark.parametrize(
    ("prior", "point", "interval"),
    [("jeffreys", 5.6679, 5.2344), ("flat", 6.8840, 6.5895), ("Beta(2, 2)", 6.7633, 6.7928)],
)
def test_patties(method, prior, point, interval):
    model = bk.patty_tasting(13, 16, prior)
    assert run(model, "theta = 0.5", method).bf10 == pytest.approx(point, abs=5e-5)
    test = run(model, "0.45 < theta < 0.55", method)
    assert test.bf10 == pytest.approx(interval, abs=5e-5)
    assert (test.bf10_error, test.bound) == (0, None)


def test_a_null_far_in_the_tail_does_not_rest_on_draws():
    assert run(bk.coin_bias(80, 20), "theta = 0.5").bf10 == pytest.approx(2.34168e7, rel=1e-5)
    odds = stats.beta(81, 21).sf(0.3) / stats.beta(81, 21).cdf(0.3) / (0.7 / 0.3)
    assert run(bk.coin_bias(80, 20), "theta <= 0.3").bf10 == pytest.approx(odds, rel=1e-6)


def test_each_factor_has_its_own_label():
    test = run(bk.coin_bias(9, 3), "theta = 0.5")
    assert (test.bf10, test.bf01) == pytest.approx((1.43217, 0.69824), abs=5e-6)
    assert "BF10, against the null         1.43" in repr(test)


def test_a_factor_past_the_floats_is_a_bound():
    test = run(bk.coin_bias(80_000, 20_000), "theta = 0.5", "exact")
    assert (test.bound, test.reject) == ("lower", True)
    assert "at least" in repr(test)


def test_prior_probability_and_costs():
    model = bk.patty_tasting(13, 16)
    assert run(model, "theta = 0.5").prob_null == pytest.approx(1 / 7.884, abs=1e-5)
    assert run(model, "theta = 0.5", prior_null=0.9).prob_null == pytest.approx(9 / 15.884, 1e-4)
    one_sided = run(model, "theta <= 0.6", costs=(19, 1))
    assert (one_sided.prior_null, one_sided.prob_null) == pytest.approx((0.6, 0.04642), abs=1e-5)
    assert one_sided.reject
    assert not run(model, "theta <= 0.6", costs=(24, 1)).reject


def test_rounding_does_not_decide_a_tie():
    assert not run(bk.coin_bias(2, 2, "jeffreys"), "theta <= 0.5", "exact").reject


def test_improper_priors_give_a_probability_but_no_factor():
    model = bk.normal_normal(mean=1, n=4, sigma=1)
    test = run(model, "theta <= 0", "exact")
    assert test.prob_null == pytest.approx(stats.norm.cdf(-2))
    with pytest.raises(bk.InputError, match="improper"):
        _ = test.bf10
    with pytest.raises(bk.InputError, match="improper"):
        run(model, "theta = 0", "exact")


def schools_evidence(low, high):
    """With mu ~ Normal(0, 5) between two bounds or on a point, and tau ~ HalfCauchy(5)."""

    def likelihood(mu, tau):
        terms = stats.norm.logpdf(SCHOOLS["y"], mu[..., None], np.hypot(SCHOOLS["se"], tau))
        return np.exp(terms.sum(-1))

    def given(tau):
        if low == high:
            return likelihood(np.array(low), tau)
        mu = np.linspace(low, high, 801)
        return integrate.simpson(likelihood(mu, tau) * stats.norm.pdf(mu, 0, 5), x=mu)

    weighted = lambda tau: given(tau) * stats.halfcauchy.pdf(tau, scale=5)  # noqa: E731
    return integrate.quad(weighted, 0, np.inf, epsabs=0)[0]


# The same marginal prior, but its third unknown leaves the answer to NUTS.
LAYERED = "Normal(Normal(0, 3), 4)"


@pytest.mark.parametrize("mu", ["Normal(0, 5)", LAYERED])
@pytest.mark.parametrize("null", ["mu = 0", "mu <= 0", "mu < -12"])
def test_several_unknowns_against_quadrature(null, mu):
    model = bk.hierarchical_normal(**SCHOOLS, mu=mu, tau="HalfCauchy(5)")
    test = run(model, null)
    if null == "mu = 0":
        expected = schools_evidence(-40, 40) / schools_evidence(0, 0)
    else:
        cut = test.null.upper
        before = stats.norm.sf(cut / 5) / stats.norm.cdf(cut / 5)
        expected = schools_evidence(cut, 40) / schools_evidence(-40, cut) / before
    assert test.bound is None
    if mu != LAYERED:
        assert (test.bf10, test.bf10_error) == pytest.approx((expected, 0), rel=1e-5)
        return
    assert test.bf01_error / test.bf01 == pytest.approx(test.bf10_error / test.bf10)
    assert 0 < test.prob_null_error <= 0.1 * test.prob_null
    assert 0 < test.bf10_error <= 0.1 * test.bf10
    assert test.bf10 == pytest.approx(expected, abs=4 * test.bf10_error)


def test_a_rarely_drawn_derived_null_is_a_bound():
    model = bk.hierarchical_normal([9, 10, 11], [0.5] * 3, mu=LAYERED, tau="HalfCauchy(5)")
    test = run(model, "theta[0] <= 0")
    assert test.bound == "lower"
    assert 100 < test.bf10 < 4000
    with pytest.raises(bk.InputError, match="small interval"):
        run(model, "theta[0] = 0")


def test_no_difference_is_a_common_rate():
    test = run(bk.two_proportions((10, 18), (50, 50)), "difference = 0", "exact")
    log = special.betaln(11, 41) + special.betaln(19, 33) - special.betaln(29, 73)
    assert test.bf10 == pytest.approx(np.exp(log), rel=1e-5)
    spiked = bk.two_proportions((10, 18), (50, 50), "jeffreys", "jeffreys")
    with pytest.raises(bk.InputError, match="spike"):
        run(spiked, "difference = 0", "exact")


@pytest.mark.parametrize(
    ("null", "options", "message"),
    [
        ("thta = 0.5", {}, "Did you mean 'theta'"),
        ("theta = 50", {}, "write 0.5"),
        ("theta", {}, "Cannot read"),
        ("0.6 < theta < 0.4", {}, "no interval"),
        ("theta <= 1", {}, "not two hypotheses"),
        ("theta = 0.5", {"costs": (1, 0)}, "positive"),
        ("theta = 0.5", {"costs": (1, 2, 3)}, "two numbers"),
        ("theta = 0.5", {"prior_null": 1}, "between 0 and 1"),
    ],
)
def test_bad_input(null, options, message):
    with pytest.raises(bk.InputError, match=message):
        run(bk.coin_bias(9, 3), null, "exact", **options)
