"""Exact posteriors of two unknowns, against closed forms, published values and plain grids."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayeskit as bk

SCHOOLS = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
ARMS = np.array([6, 9, 18, 0.0]), np.array([56, 63, 121, 40.0])


def exact(model):
    return bk.fit(model, method="exact", seed=1)


def rule(*edges, parts=12, order=8):
    """Gauss's nodes and weights, on equal parts of the stretches between the edges."""
    edges = np.unique(edges)
    edges = np.unique(np.linspace(edges[:-1], edges[1:], parts + 1))
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def normalised(logs):
    total = special.logsumexp(logs)
    return np.exp(logs - total), total


def test_both_modes_count_when_a_heavy_tailed_prior_is_far_from_the_data():
    model = bk.normal_normal([98, 101, 103], sigma="jeffreys", prior="Cauchy(0, 0.5)")
    theta = exact(model)["theta"]
    assert theta.prob(above=50) == pytest.approx(0.88336, abs=5e-6)
    assert (theta.mean(), theta.sd()) == pytest.approx((88.768, 32.295), abs=5e-4)
    assert len(theta.hpd(0.95)) == 2
    model = bk.normal_normal([115, 120.8, 120, 119.9], sigma="jeffreys", prior="Cauchy(0, 0.5)")
    theta = exact(model)["theta"]
    assert (theta.mean(), theta.sd()) == pytest.approx((118.434, 7.275), abs=5e-4)


def test_narrow_modes_far_apart_are_weighed_rightly():
    n, mean, nu = 300, 100.0, 235
    model = bk.normal_normal(
        mean=mean, n=n, sd=2.5, sigma="jeffreys", prior=f"StudentT({nu}, 0, 0.6)"
    )
    theta, weights = rule(-10, 10, 95, 105, parts=40)
    likelihood = stats.t.logpdf(theta, n - 1, mean, 2.5 / n**0.5)
    shares, _ = normalised(likelihood + stats.t.logpdf(theta, nu, 0, 0.6) + np.log(weights))
    found = exact(model)["theta"]
    assert found.prob(above=10) == pytest.approx(shares[theta > 10].sum(), rel=1e-4)
    assert found.prob(below=10) == pytest.approx(shares[theta < 10].sum(), rel=1e-4)


def test_a_meta_analysis_matches_its_published_values():
    controls = np.array([[15, 19, 8, 29, 11, 3], [5, 9, 4, 25, 25, 31.0]])
    treated = np.array([[14, 16, 3, 9, 4, 0], [47, 12, 15, 45, 32, 50.0]])
    cells = np.vstack([controls, treated]) + np.array([0, 0, 0, 0, 0, 0.5])
    y, se = np.log(cells[2] * cells[1] / cells[3] / cells[0]), np.sqrt((1 / cells).sum(0))
    fit = exact(bk.hierarchical_normal(y, se, "Normal(0, 4)", "HalfNormal(0.5)"))
    assert (fit["mu"].median(), fit["tau"].median()) == pytest.approx((-1.5735, 0.3445), abs=5e-5)
    assert fit["tau"].prob(above=1) == pytest.approx(0.020975, abs=5e-7)
    assert fit["mu"].prob(above=0) == pytest.approx(6.01e-5, abs=5e-8)
    assert fit["mu"].prob(below=np.log(0.5)) == pytest.approx(0.99480, abs=5e-6)
    assert fit["theta_new"].prob(below=0) == pytest.approx(0.99133, abs=5e-6)


def test_the_prior_for_a_new_trial_is_the_same_on_every_seed():
    y, n = [-51, -49, -36, -47, -90, -54], np.array([74, 166, 328, 20, 25, 58])
    model = bk.hierarchical_normal(y, 88 / n**0.5, "Normal(0, 88)", "HalfNormal(44)")
    first, second = (bk.fit(model, method="exact", seed=seed)["theta_new"] for seed in (1, 2))
    assert (first.mean(), first.sd()) == pytest.approx((-49.8, 19.4), abs=0.05)
    borrowed = first.as_prior()
    assert borrowed == second.as_prior()
    trial = bk.normal_normal(mean=0, n=1, sigma=88, prior=borrowed)
    assert bk.prior_sample_size(trial) == pytest.approx(41.9, rel=0.02)


@pytest.mark.parametrize(
    ("n", "mean", "sd"), [(2, 0, 1), (4, 1e6, 1e-2), (30, -3e-9, 1e-8), (10**9, 5, 1e7)]
)
def test_jeffreys_priors_give_students_t_at_any_scale(n, mean, sd):
    fit = exact(bk.normal_normal(mean=mean, n=n, sd=sd, sigma="jeffreys"))
    theta, squares = stats.t(n - 1, mean, sd / n**0.5), stats.chi2(n - 1)
    outcome = stats.t(n - 1, mean, sd * (1 / n + 1 / 3) ** 0.5)
    predicted = bk.predict(fit, n=3)
    for tail, digits in (0.3, 1e-5), (1e-6, 1e-3):
        assert fit["theta"].prob(above=theta.isf(tail)) == pytest.approx(tail, rel=digits)
        sigma = sd * np.sqrt((n - 1) / squares.isf(tail))
        assert fit["sigma"].prob(below=sigma) == pytest.approx(tail, rel=digits)
        below = outcome.ppf(tail)
        assert abs(predicted.prob(below=below) - tail) < 4 * predicted.prob_mcse(below=below)
    assert fit["theta"].prob(above=theta.isf(1e-30)) == pytest.approx(1e-30, rel=1e-3)
    assert fit["theta"].sd() == pytest.approx(theta.std() if n > 3 else np.nan, 1e-5, nan_ok=True)


@pytest.mark.parametrize("seed", range(8))
def test_a_normal_hierarchy_under_random_priors_matches_a_grid(seed):
    rng, (y, se) = np.random.default_rng(seed), SCHOOLS
    place, width, scale = rng.normal(5, 15), rng.uniform(3, 9), rng.uniform(4, 15)
    mu_text, mu_prior = [
        (f"Laplace({place}, {width})", stats.laplace(place, width).pdf),
        (f"Cauchy({place}, {width})", stats.cauchy(place, width).pdf),
        (f"Truncated(Normal(0, 30), lower={place})", stats.truncnorm(place / 30, 99, 0, 30).pdf),
        (
            f"0.7*Normal({place}, {width}) + 0.3*StudentT(3, 0, 20)",
            lambda x: 0.7 * stats.norm.pdf(x, place, width) + 0.3 * stats.t.pdf(x, 3, 0, 20),
        ),
    ][seed % 4]
    tau_text, tau_prior = [
        (f"Gamma(4, {4 / scale})", stats.gamma(4, 0, scale / 4).pdf),
        (f"LogNormal({np.log(scale)}, 0.5)", stats.lognorm(0.5, 0, scale).pdf),
    ][seed // 4]
    fit = exact(bk.hierarchical_normal(y, se, mu_text, tau_text))
    table = fit.summary()
    cut = fit["mu"].quantile(1 - 1e-6)
    mu, mu_weights = rule(-300, -40, place, 20, 50, cut, 300, parts=14)
    tau, tau_weights = rule(0, 3, 30, 400)
    mu, mu_weights = mu[:, None], mu_weights[:, None]
    logs = stats.norm.logpdf(y, mu[..., None], np.hypot(se, tau[:, None])).sum(-1)
    with np.errstate(divide="ignore"):
        logs += np.log(mu_prior(mu) * mu_weights * tau_prior(tau) * tau_weights)
    shares, evidence = normalised(logs)
    assert fit.log_evidence == pytest.approx(evidence, abs=1e-5)
    assert (shares * (mu > cut)).sum() == pytest.approx(1e-6, rel=1e-3)
    assert table.loc["tau", "mean"] == pytest.approx((shares * tau).sum(), rel=1e-5)
    below = special.ndtr((table.loc["theta_new", "lower"] - mu) / tau)
    assert (shares * below).sum() == pytest.approx(0.025, rel=1e-4)
    reliability = tau**2 / (tau**2 + se[0] ** 2)
    centre = mu + reliability * (y[0] - mu)
    assert table.loc["theta[0]", "mean"] == pytest.approx((shares * centre).sum(), abs=1e-4)
    above = special.ndtr((centre - table.loc["theta[0]", "upper"]) / se[0] / reliability**0.5)
    assert (shares * above).sum() == pytest.approx(0.025, rel=1e-4)
    assert fit["theta[0]"].interval() == pytest.approx(
        table.loc["theta[0]", ["lower", "upper"]], 1e-4
    )


def test_effects_are_the_same_with_and_without_a_conjugate_prior():
    """A cut that removes nothing hides the formula, and tau reaches down to 0."""
    priors = "Normal(0, 10)", "Truncated(Normal(0, 10), lower=-200)"
    plain, cut = (exact(bk.hierarchical_normal(*SCHOOLS, mu, "HalfCauchy(1)")) for mu in priors)
    assert cut.summary().to_numpy() == pytest.approx(plain.summary().to_numpy(), abs=1e-4)


@pytest.mark.parametrize(("mu", "tau"), [("Normal(1, 4)", 3), ("StudentT(1e9, 1, 4)", 0), (1, 3)])
def test_effects_are_exact_when_tau_is_known(mu, tau):
    y, se = SCHOOLS
    fit = exact(bk.hierarchical_normal(y, se, mu, tau))
    before = (0 if mu == 1 else 16) + tau**2 * np.eye(len(y) + 1)
    gain = before[:, :-1] @ np.linalg.inv(before[:-1, :-1] + np.diag(se**2))
    means, sds = 1 + gain @ (y - 1), np.sqrt(np.diag(before - gain @ before[:-1]))
    rows = fit.summary().loc[[*(f"theta[{j}]" for j in range(len(y))), "theta_new"]]
    assert rows["mean"].to_numpy() == pytest.approx(means, abs=1e-5)
    assert rows["upper"].to_numpy() == pytest.approx(means + stats.norm.isf(0.025) * sds, abs=1e-5)


def test_a_beta_hierarchy_matches_a_grid():
    k, n = ARMS
    fit = exact(bk.hierarchical_beta_binomial(k, n, "Beta(1, 3)", "Gamma(2, 0.1)"))
    (mean, first), (size, second) = rule(0, 0.02, 0.3, 1), rule(0, 0.2, 4, 60, 400)
    a, b = np.outer(mean, size), np.outer(1 - mean, size)
    logs = stats.betabinom.logpmf(k, n, a[..., None], b[..., None]).sum(-1)
    priors = np.outer(first * stats.beta.pdf(mean, 1, 3), second * stats.gamma.pdf(size, 2, 0, 10))
    shares, evidence = normalised(logs + np.log(priors))
    rows = fit.summary()
    assert fit.log_evidence == pytest.approx(evidence, abs=1e-6)
    assert rows.loc["theta[3]", "mean"] == pytest.approx((shares * a / (size + 40)).sum(), 1e-5)
    below = special.betainc(a, b + 40, rows.loc["theta[3]", "median"])
    assert (shares * below).sum() == pytest.approx(0.5, rel=1e-5)
    above = (shares * special.betaincc(a, b, 0.9)).sum()
    assert fit["theta_new"].prob(above=0.9) == pytest.approx(above, rel=1e-4)
    none = (shares * stats.betabinom.pmf(0, 10, a, b)).sum()
    assert bk.predict(fit, n=10).prob(below=0.5) == pytest.approx(none, rel=1e-5)


@pytest.mark.parametrize(("mu", "tau"), [("Normal(0, 2)", "Gamma(9, 9)"), (-30, "Gamma(9, 0.6)")])
def test_a_logit_hierarchy_matches_a_grid(mu, tau):
    k, n = ARMS
    model = bk.hierarchical_binomial(k, n, mu, tau)
    fit, scale = exact(model), model.priors["tau"].mean()
    centre, first = (np.array([mu]), np.ones(1)) if mu == -30 else rule(-9, 5, parts=8)
    first = first * (1 if mu == -30 else stats.norm.pdf(centre, 0, 2))
    spread, second = rule(0.05 * scale, scale, 6 * scale, parts=5)
    odds, widths = rule(-14 * scale + min(centre), -12, 3, parts=25)
    population = stats.norm.pdf(odds, centre[:, None, None], spread[:, None]) * widths
    likelihoods = stats.binom.pmf(k, n, special.expit(odds)[:, None])
    marginals = population @ likelihoods
    priors = np.outer(first, second * stats.gamma.pdf(spread, 9, 0, scale / 9))
    terms = priors * marginals.prod(-1)
    assert fit.log_evidence == pytest.approx(np.log(terms.sum()), abs=2e-5)
    last = (
        priors
        * marginals[..., :3].prod(-1)
        * (population @ (likelihoods[:, 3] * special.expit(odds)))
    )
    assert fit.summary().loc["theta[3]", "mean"] == pytest.approx(last.sum() / terms.sum(), 1e-4)


def test_a_cauchy_sample_with_two_clusters_matches_a_grid():
    y = np.array([-5.2, -5, -4.7, 4.8, 5.1, 5.3])
    fit = exact(bk.cauchy_location(y, "Normal(1, 10)", "Gamma(3, 6)"))
    (theta, first), (scale, second) = rule(-70, -7, -3, 0, 3, 7, 70), rule(0, 0.5, 2, 9)
    logs = stats.cauchy.logpdf(y, theta[:, None, None], scale[:, None]).sum(-1)
    priors = np.outer(
        first * stats.norm.pdf(theta, 1, 10), second * stats.gamma.pdf(scale, 3, 0, 1 / 6)
    )
    shares, evidence = normalised(logs + np.log(priors))
    assert fit.log_evidence == pytest.approx(evidence, abs=1e-5)
    assert fit["theta"].prob(above=0) == pytest.approx(shares[theta > 0].sum(), rel=1e-5)
    beyond = (shares * stats.cauchy.sf(8, theta[:, None], scale)).sum()
    predicted = bk.predict(fit)
    assert abs(predicted.prob(above=8) - beyond) < 4 * predicted.prob_mcse(above=8)


def test_a_drug_test_on_a_thin_ridge():
    """So many tests fix the share of positives, which leaves one free direction."""
    model = bk.drug_testing(2 * 10**8, 10**9, sensitivity="Beta(20, 4)", specificity=0.95)
    fit = exact(model)

    def mass(lower):
        return integrate.quad(lambda s: stats.beta.pdf(s, 20, 4) / (s - 0.05), lower, 1)[0]

    assert fit["theta"].prob(below=0.2) == pytest.approx(mass(0.8) / mass(0.2), rel=1e-5)
    draws = fit.trace["posterior"]
    shares = (0.05 + draws["theta"] * (draws["sensitivity"] - 0.05)).to_numpy()
    assert shares.std() == pytest.approx((0.16 / 1e9) ** 0.5, rel=4 / 8000**0.5)
    assert bk.predict(fit, n=20).pdf([0, 4]) == pytest.approx(
        stats.binom.pmf([0, 4], 20, 0.2), 1e-5
    )


def test_a_hyperprior_matches_its_one_dimensional_integral():
    fit = exact(bk.coin_bias(0, 40, "0.5*Beta(Exponential(1), 2) + 0.5*Beta(3, 30)"))
    first = integrate.quad(lambda a: np.exp(-a) * stats.betabinom.pmf(0, 40, a, 2), 0, 60)[0]
    second = stats.betabinom.pmf(0, 40, 3, 30)
    assert fit.log_evidence == pytest.approx(np.log((first + second) / 2), abs=1e-6)
    weights = fit.component_weights()["posterior"].to_numpy()
    assert weights == pytest.approx(np.array([first, second]) / (first + second), rel=1e-5)
    assert fit["theta"].prob(below=fit["theta"].quantile(0.8)) == pytest.approx(0.8)


def test_a_hyperprior_on_a_bound():
    fit = exact(bk.coin_bias(3, 7, "Uniform(0, Uniform(0.2, 1))"))
    evidence = integrate.quad(lambda top: special.betainc(4, 8, top) / 11 / top / 0.8, 0.2, 1)[0]
    assert fit.log_evidence == pytest.approx(np.log(evidence), abs=1e-6)


def test_a_posterior_past_floating_point_is_refused():
    model = bk.hierarchical_beta_binomial([3], [9], concentration="InverseGamma(0.001, 1)")
    with pytest.raises(bk.InferenceError, match="past the range of floating point"):
        exact(model)


def test_nuts_is_checked_and_its_tables_are_exact():
    model = bk.normal_normal([98, 101, 103], sigma="jeffreys", prior="Cauchy(0, 0.5)")
    fit = bk.fit(model, seed=12)
    assert fit.method == "nuts"
    assert fit.diagnostics.disagreement < 4.5
    assert fit.summary().loc["theta", ["sd", "mcse"]].tolist() == pytest.approx(
        [32.295, 0], abs=5e-4
    )
    drawn = fit["theta"]
    assert abs(drawn.prob(above=50) - 0.88336) < 4 * drawn.prob_mcse(above=50)


def test_the_summaries_of_thousands_of_groups_match_a_grid():
    rng = np.random.default_rng(1)
    se = rng.uniform(0.5, 2, 3000)
    y = rng.normal(0, np.hypot(1, se))
    table = bk.fit(bk.hierarchical_normal(y, se, mu=0, tau="flat"), "exact").summary()
    tau = np.linspace(0.7, 1.3, 201)[:, None]
    logs = stats.norm.logpdf(y, 0, np.hypot(tau, se)).sum(1)
    weights, shrinkage = special.softmax(logs), tau**2 / (tau**2 + se**2)
    means, sds, groups = shrinkage * y, shrinkage**0.5 * se, table.tail(3000)
    assert groups["mean"].to_numpy() == pytest.approx(weights @ means, abs=1e-6)
    variances = weights @ (sds**2 + means**2) - (weights @ means) ** 2
    assert groups["sd"].to_numpy() == pytest.approx(variances**0.5, abs=1e-6)
    for column, level in {"lower": 0.025, "median": 0.5, "upper": 0.975}.items():
        below = weights @ stats.norm.cdf(groups[column], means, sds)
        assert below == pytest.approx(level, abs=1e-6)
