"""For each factory: draw the truth from the prior, then data from the truth.

These use NumPy alone, so that they share no mistake with the models under test.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

import bayeskit as bk
from bayeskit.factories import portable
from bayeskit.model import Model

type Case = tuple[Model, dict[str, float]]  # a model with its data, and the true values
type Design = Callable[[Generator], Case]

_TRIALS = np.array([5, 12, 20, 40, 100, 300])


def coin_bias(rng: Generator) -> Case:
    theta = rng.beta(0.5, 0.5)
    heads = rng.binomial(29, theta)
    return bk.coin_bias(heads, 29 - heads, "jeffreys"), {"theta": theta}


def coin_until_tails(rng: Generator) -> Case:
    theta = expit(rng.normal(0, 1.5))
    heads = rng.negative_binomial(3, 1 - theta)
    return bk.coin_bias(heads, 3, "LogitNormal(0, 1.5)", stop="tails"), {"theta": theta}


def patty_tasting_mixture(rng: Generator) -> Case:
    theta = rng.beta(20, 80) if rng.random() < 0.3 else rng.beta(80, 20)
    prior = "0.3*Beta(20, 80) + 0.7*Beta(80, 20)"
    return bk.patty_tasting(rng.binomial(3, theta), 3, prior), {"theta": theta}


def drug_testing(rng: Generator) -> Case:
    theta, sensitivity, specificity = rng.beta([3.4, 90, 95], [23, 10, 5]).tolist()
    positives = rng.binomial(1000, theta * sensitivity + (1 - theta) * (1 - specificity))
    model = bk.drug_testing(positives, 1000, "Beta(3.4, 23)", "Beta(90, 10)", "Beta(95, 5)")
    return model, {"theta": theta, "sensitivity": sensitivity, "specificity": specificity}


def normal_normal(rng: Generator) -> Case:
    theta, sigma = rng.normal(0, 2), abs(rng.normal(0, 2.5))
    model = bk.normal_normal(rng.normal(theta, sigma, 5), "HalfNormal(2.5)", "Normal(0, 2)")
    return model, {"theta": theta, "sigma": sigma}


def normal_hyperpriors(rng: Generator) -> Case:
    mu, sigma = rng.normal(0, 2), abs(rng.normal(0, 1))
    theta = rng.normal(mu, sigma)
    model = bk.normal_normal(rng.normal(theta, 1, 10), 1, "Normal(Normal(0, 2), HalfNormal(1))")
    return model, {"theta": theta, "theta_mu": mu, "theta_sigma": sigma}


def cauchy_location(rng: Generator) -> Case:
    theta, scale = rng.normal(0, 10), rng.lognormal(0, 0.5)
    y = theta + scale * rng.standard_cauchy(4)
    model = bk.cauchy_location(y, "Normal(0, 10)", "LogNormal(0, 0.5)")
    return model, {"theta": theta, "scale": scale}


def hierarchical_normal(rng: Generator) -> Case:
    mu, tau = rng.normal(0, 5), abs(5 * rng.standard_cauchy())
    se = np.array([15, 10, 16, 11, 9, 11, 10, 18])
    new, *effects = rng.normal(mu, tau, 1 + len(se)).tolist()
    model = bk.hierarchical_normal(rng.normal(effects, se), se, "Normal(0, 5)", "HalfCauchy(5)")
    return model, {"mu": mu, "tau": tau, "theta_new": new, "theta[0]": effects[0]}


def hierarchical_binomial(rng: Generator) -> Case:
    mu, tau = rng.normal(0, 2), abs(rng.normal(0, 1))
    new, *rates = expit(rng.normal(mu, tau, 1 + len(_TRIALS))).tolist()
    model = bk.hierarchical_binomial(rng.binomial(_TRIALS, rates), _TRIALS)
    return model, {"mu": mu, "tau": tau, "theta_new": new, "theta[1]": rates[1]}


def hierarchical_beta_binomial(rng: Generator) -> Case:
    mean, size = rng.beta(4, 4), rng.lognormal(3, 1)
    new, *rates = rng.beta(mean * size, (1 - mean) * size, 1 + len(_TRIALS)).tolist()
    successes = rng.binomial(_TRIALS, rates)
    model = bk.hierarchical_beta_binomial(successes, _TRIALS, "Beta(4, 4)", "LogNormal(3, 1)")
    return model, {"mean": mean, "concentration": size, "theta_new": new, "theta[1]": rates[1]}


def poisson_rate(rng: Generator) -> Case:
    theta = abs(rng.standard_cauchy())
    return bk.poisson_rate(rng.poisson(3 * theta), 3, "HalfCauchy(1)"), {"theta": theta}


def two_proportions(rng: Generator) -> Case:
    control, treatment = rates = rng.beta([3, 1], [9, 1])
    model = bk.two_proportions(rng.binomial([6, 24], rates), (6, 24), "Beta(3, 9)")
    odds_ratio = np.exp(logit(treatment) - logit(control))
    truth = {"control": control, "treatment": treatment}
    return model, truth | {"difference": treatment - control, "odds_ratio": odds_ratio}


def proportion(rng: Generator) -> Case:
    theta = rng.beta(2, 8)
    return bk.proportion(rng.binomial(23, theta), 23, "Beta(2, 8)"), {"theta": theta}


def validated_test(rng: Generator) -> Case:
    theta, sensitivity, specificity = rng.beta([1, 8, 40], [9, 2, 1]).tolist()
    chance = theta * sensitivity + (1 - theta) * (1 - specificity)
    positives, caught, cleared = rng.binomial([3330, 122, 401], [chance, sensitivity, specificity])
    model = bk.drug_testing(positives, 3330, "Beta(1, 9)", (caught, 122), (cleared, 401))
    truth = {"theta": theta, "sensitivity": sensitivity, "specificity": specificity}
    return model.with_priors(sensitivity="Beta(8, 2)", specificity="Beta(40, 1)"), truth


def published_estimate(rng: Generator) -> Case:
    theta = rng.laplace(0, 0.5)
    ratio = rng.lognormal(theta, 0.37)
    model = bk.published_estimate(ratio, 0.37, ratio=True, prior="Laplace(0, 0.5)")
    return model, {"theta": theta, "ratio": np.exp(theta)}


def two_rates(rng: Generator) -> Case:
    control, treatment = rates = rng.gamma([3, 0.5], [1, 4])
    model = bk.two_rates(rng.poisson(rates * [2, 5]), (2, 5), "Gamma(3, 1)", "Gamma(0.5, 0.25)")
    return model, {"control": control, "treatment": treatment, "ratio": treatment / control}


def two_means(rng: Generator) -> Case:
    means, sigmas = rng.normal(0, 2, 2), rng.lognormal(0, 0.5, 2)
    y = rng.normal(means[0], sigmas[0], 4), rng.normal(means[1], sigmas[1], 7)
    model = bk.two_means(y, "Normal(0, 2)", "Normal(0, 2)", "LogNormal(0, 0.5)")
    names = "control", "treatment", "sigma_control", "sigma_treatment"
    return model, dict(zip(names, [*means, *sigmas], strict=True))


def two_robust_means(rng: Generator) -> Case:
    (control, treatment), sigma, nu = rng.normal(0, 2, 2), rng.lognormal(0, 0.5), rng.uniform(1, 9)
    y = [mean + sigma * rng.standard_t(nu, 12) for mean in (control, treatment)]
    priors = "Normal(0, 2)", "Normal(0, 2)", "LogNormal(0, 0.5)"
    model = bk.two_means(y, *priors, equal_sigma=True, nu="Uniform(1, 9)")
    return model, {"control": control, "treatment": treatment, "sigma": sigma, "nu": nu}


def t_test(rng: Generator) -> Case:
    effect_size, sigma = 0.70711 * rng.standard_cauchy(), rng.lognormal(0, 1)
    x, y = rng.normal(50, sigma, 5), rng.normal(50 + effect_size * sigma, sigma, 8)
    return bk.t_test(x, y, sigma="LogNormal(0, 1)"), {"effect_size": effect_size, "sigma": sigma}


def ab_test(rng: Generator) -> Case:
    rates, arms = rng.beta(2, 18, len(_TRIALS)), list("ABCDEF")
    model = bk.ab_test(None, arms, rng.binomial(_TRIALS, rates), "C", "Beta(2, 18)", _TRIALS)
    return model, {"theta[A]": rates[0], "theta[F]": rates[5], "lift[E]": rates[4] / rates[2] - 1}


def meta_analysis(rng: Generator) -> Case:
    mu, tau, se = rng.normal(0, 4), abs(rng.normal(0, 0.5)), np.array([0.6, 0.55, 0.9, 0.45, 1.5])
    new, *effects = rng.normal(mu, tau, 1 + len(se)).tolist()
    model = bk.meta_analysis(y=rng.normal(effects, se), variance=se**2, measure="OR")
    return model, {"mu": mu, "tau": tau, "ratio_new": np.exp(new), "theta[0]": effects[0]}


def correlation(rng: Generator) -> Case:
    rho = 2 * rng.beta(2, 1) - 1
    x, noise = rng.normal(size=(2, 8))
    y = 5 + 3 * (rho * x + np.sqrt(1 - rho**2) * noise)
    return bk.correlation(x, y, "StretchedBeta(2, 1)"), {"rho": rho}


def contingency_table(rng: Generator) -> Case:
    sizes, theta = np.array([8, 20, 45]), rng.dirichlet([0.7] * 4, 3)
    model = bk.contingency_table(rng.multinomial(sizes, theta), 0.7)
    cells = theta * sizes[:, None] / sizes.sum()
    independent = np.outer(cells.sum(1), cells.sum(0))
    v = np.sqrt(((cells - independent) ** 2 / independent).sum() / 2)
    return model, {"theta[0, 1]": theta[0, 1], "theta[2, 3]": theta[2, 3], "cramers_v": v}


def survival(rng: Generator) -> Case:
    """The baseline is Weibull, a third of the times are censored, and rounding ties some."""
    theta, treated = rng.normal(0, 0.7), np.arange(50) % 2
    times = (rng.exponential(size=50) / np.exp(theta * treated)) ** (1 / 1.5)
    limits = rng.uniform(0.3, 2.5, 50)
    seen = np.minimum(times, limits).round(2)
    return bk.survival(seen, times < limits, treated, prior="Normal(0, 0.7)"), {"theta": theta}


def hierarchical_poisson(rng: Generator) -> Case:
    mu, tau = rng.normal(-2, 1), abs(rng.normal(0, 1))
    new, *rates = rng.lognormal(mu, tau, 1 + len(_TRIALS)).tolist()
    model = bk.hierarchical_poisson(rng.poisson(_TRIALS * rates), _TRIALS, "Normal(-2, 1)")
    return model, {"mu": mu, "tau": tau, "theta_new": new, "theta[1]": rates[1]}


def meta_regression(rng: Generator) -> Case:
    dose, kind = np.array([1, 2, 2, 4, 5, 8, 9, 9]), np.array(list("abaabbab"))
    (mu, slope, gap), tau = rng.normal(0, [4, 0.3, 1]), abs(rng.normal(0, 0.5))
    means = mu + slope * (dose - dose.mean()) + gap * ((kind == "b") - 0.5)
    effects, se = rng.normal(means, tau), np.linspace(0.15, 0.8, 8)
    moderators = {"dose": dose, "kind": kind}
    model = bk.meta_analysis(y=rng.normal(effects, se), se=se, measure="OR", moderators=moderators)
    model = model.with_priors(dose="Normal(0, 0.3)", kind="Normal(0, 1)")
    return model, {"dose": slope, "tau": tau, "mu_kind[b]": mu + gap / 2, "theta[0]": effects[0]}


def regression(rng: Generator) -> Case:
    """A Poisson regression with an interaction, and its average marginal effect."""
    x, is_b = np.linspace(-1, 1, 24), np.arange(24) % 2
    columns = np.column_stack([x, is_b, x * is_b])
    intercept, slopes = rng.normal(1, 0.5), rng.normal(0, 0.5, 3)
    means = np.exp(intercept + (columns - columns.mean(0)) @ slopes)
    rows = {"x": x, "arm": np.where(is_b, "b", "a"), "y": rng.poisson(means)}
    priors = {"Intercept": "Normal(1, 0.5)"} | dict.fromkeys(
        ["x", "arm", "x:arm"], "Normal(0, 0.5)"
    )
    model = portable(bk.regression("y ~ x * arm", rows, "poisson", priors))  # to compile once
    slope = np.mean(means * (slopes[0] + slopes[2] * is_b))
    truth = {"x": slopes[0], "arm[b]": slopes[1], "x:arm[b]": slopes[2], "slope": slope}
    return model.with_quantities(slope=bk.slope("x")), truth


DESIGNS: list[Design] = [
    coin_bias,
    coin_until_tails,
    patty_tasting_mixture,
    drug_testing,
    normal_normal,
    normal_hyperpriors,
    cauchy_location,
    hierarchical_normal,
    hierarchical_binomial,
    hierarchical_beta_binomial,
    poisson_rate,
    two_proportions,
    proportion,
    validated_test,
    published_estimate,
    two_rates,
    two_means,
    two_robust_means,
    t_test,
    ab_test,
    meta_analysis,
    correlation,
    contingency_table,
    survival,
    hierarchical_poisson,
    meta_regression,
    regression,
]
