"""What a prior is worth, against published values and integrals done by hand."""

import numpy as np
import pytest

import bayeskit as bk

HISTORICAL = (
    "0.4612914*Beta(33.9513487, 103.0146367) + 0.1917812*Beta(19.4400089, 41.5205219)"
    " + 0.1893896*Beta(12.2692310, 55.9202833) + 0.1575378*Beta(2.2521243, 5.4812202)"
)
MODELS = {
    "rate": bk.coin_bias(6, 4),
    "mean": bk.normal_normal(mean=0, n=7, sigma=2),
    "events": bk.poisson_rate(3, 10),
    "centre": bk.cauchy_location([1, 2]),
    "test": bk.drug_testing(6, 10, sensitivity=0.9, specificity=0.95),
}


def worth(kind, prior):
    return bk.prior_sample_size(MODELS[kind].with_priors(theta=prior))


@pytest.mark.parametrize(
    ("prior", "size", "digits"),
    [
        (HISTORICAL, 37.61, 2),
        (bk.robustify(HISTORICAL), 26.50, 2),
        ("0.2*Beta(1, 1) + 0.8*Beta(10, 2)", 7.65152, 5),
    ],
)
def test_published_mixtures(prior, size, digits):
    assert round(worth("rate", prior), digits) == size


@pytest.mark.parametrize(
    ("kind", "prior", "size"),
    [
        ("rate", "Beta(3.4, 23)", 26.4),
        ("rate", "jeffreys", 1),
        ("rate", "flat", 2),
        ("rate", "Uniform(0, 1)", 2),
        ("rate", "1*Beta(5, 15) + 0*Beta(0.5, 0.5)", 20),
        ("rate", "0.3*Beta(0.5, 2) + 0.7*Beta(0.5, 2)", 2.5),
        ("mean", "Normal(3, 0.5)", 16),
        ("mean", "flat", 0),
        ("events", "Gamma(3, 7)", 7),
        ("events", "jeffreys", 0),
        # A truncation that cuts nothing hides the family, and forces the numerical route.
        ("rate", "Truncated(Beta(1.001, 5), 0, 1)", 6.001),
        ("rate", "Truncated(Beta(1.5e8, 8.5e8), 0, 1)", 1e9),
        ("events", "Truncated(Gamma(3, 7), 0)", 7),
        ("mean", "Truncated(Normal(0, 1), -20, 20)", 4),
        # For a location, it is sigma² times the prior's own Fisher information.
        ("mean", "Laplace(1e6, 0.5)", 4 / 0.5**2),
        ("mean", "Cauchy(0, 1e-9)", 4 / 2e-18),
        ("mean", "StudentT(3, 0, 1e9)", 4 * 4 / 6e18),
        ("mean", "Gamma(3, 1)", 4),
        ("mean", "0.5*Normal(-50, 1) + 0.5*Normal(50, 2)", 2.5),
        ("centre", "Normal(0, 1)", 2),
        ("events", "LogNormal(0, 1)", np.exp(0.5)),
        ("rate", "LogitNormal(0, 1)", 2 + 2 * np.exp(0.5)),
        ("test", "jeffreys", 0),  # the integral is negative
    ],
)
def test_integrals_done_by_hand(kind, prior, size):
    assert worth(kind, prior) == pytest.approx(size, rel=1e-5, abs=0)


def test_a_prior_with_a_hyperprior():
    # Its density is an average over 4,096 quasi-random nodes, good to about one part in as many.
    assert worth("mean", "Normal(Normal(0, 2), 1)") == pytest.approx(4 / 5, rel=1 / 4096)


def test_each_arm_has_its_own():
    model = bk.two_proportions((1, 14), (6, 24), bk.robustify(HISTORICAL), "Beta(0.5, 1)")
    assert round(bk.prior_sample_size(model, on="control"), 2) == 26.50
    assert bk.prior_sample_size(model, on="treatment") == 1.5


def test_an_imperfect_test_makes_a_prior_worth_more():
    theta = (np.arange(200_000) + 0.5) / 200_000
    chance, curvature = 0.05 + 0.85 * theta, 3 / theta**2 + 22 / (1 - theta) ** 2
    ratios = curvature * chance * (1 - chance) / 0.85**2
    expected = np.mean(ratios * bk.Beta(4, 23).pdf(theta))
    assert worth("test", "Beta(4, 23)") == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("kind", "prior"),
    [
        ("rate", "0.2*Beta(0.5, 0.5) + 0.8*Beta(10, 2)"),
        ("rate", "Uniform(0.2, 0.6)"),
        ("rate", "0.5*Uniform(0.2, 0.6) + 0.5*Beta(2, 2)"),
        ("mean", "HalfNormal(1)"),
        ("mean", "Truncated(Flat(), lower=0)"),
        ("mean", "Gamma(2, 1)"),
        ("mean", "Normal(0, HalfCauchy(1))"),
        ("test", "Beta(1.5, 5)"),
    ],
)
def test_spikes_jumps_and_divergence_are_undefined(kind, prior):
    assert np.isnan(worth(kind, prior))


@pytest.mark.parametrize(
    "model", [bk.normal_normal([1, 2, 4], "HalfNormal(1)"), bk.hierarchical_binomial([1], [3])]
)
def test_other_unknowns_are_refused(model):
    with pytest.raises(bk.InputError, match="known number"):
        bk.prior_sample_size(model)
