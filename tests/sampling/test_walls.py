"""Beliefs with a bound inside their quantity's range, against quadrature and closed forms."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk

GRID = np.linspace(-4, 4, 80_001)
Y = [0.3, -0.2]


@pytest.fixture(scope="module")
def pair():
    with pm.Model() as mine:
        pm.Normal("y", pm.Normal("b", 0, 1, shape=2), 1, observed=Y)
    return bk.from_pymc(mine)


def assert_follows(fit, name, density):
    assert (fit.method, fit.diagnostics.ok) == ("nuts", True)
    assert abs(fit[name].mean() - np.average(GRID, weights=density)) < 4 * fit[name].mcse()


@pytest.mark.parametrize(
    ("prior", "quantity", "belief", "density"),
    [
        ("flat", "theta", "Uniform(0.2, 0.9)", stats.uniform.pdf(GRID, 0.2, 0.7)),
        ("Normal(0, 2)", "1/theta", "Uniform(1, 2)", stats.uniform.pdf(GRID, 0.5, 0.5)),
        ("Normal(0, 2)", "1 - exp(theta)", "HalfNormal(1)", stats.halfnorm.pdf(1 - np.exp(GRID))),
        ("Normal(0, 2)", "sqrt(theta)", "Normal(0, 1)", stats.expon.pdf(GRID / 2)),
        ("0.5*Normal(0, 1) + 0.5*Normal(2, 1)", "theta", "Exponential(1)", stats.expon.pdf(GRID)),
    ],
)
def test_a_bound_on_a_function_of_one_parameter(prior, quantity, belief, density):
    fit = bk.fit(bk.normal_normal([0.3], 1, prior).with_belief(quantity, belief), seed=1)
    assert_follows(fit, "theta", density * bk.prior(prior).pdf(GRID) * stats.norm.pdf(0.3, GRID))


@pytest.mark.parametrize("quantity", ["b[0]", "b"])
def test_a_bound_on_an_array_or_one_element_keeps_the_evidence(pair, quantity):
    fit = bk.fit(pair.with_belief(quantity, "Uniform(0, 1)"), seed=1)
    cut = stats.truncnorm.pdf(GRID, 0, 1)
    priors = [cut, cut if quantity == "b" else stats.norm.pdf(GRID)]
    joints = [prior * stats.norm.pdf(y, GRID) for prior, y in zip(priors, Y, strict=True)]
    for index, joint in enumerate(joints):
        assert_follows(fit, f"b[{index}]", joint)
    expected = np.log(np.trapezoid(joints, GRID)).sum()
    assert abs(fit.log_evidence - expected) < 4 * fit.log_evidence_error


def test_a_bound_on_a_pooled_ratio():
    pooled = bk.meta_analysis(
        y=[-0.3, 0.1], se=[0.4, 0.4], measure="OR", mu="Normal(0, 1)", tau=0.3
    )
    fit = bk.fit(pooled.with_belief("ratio", "Uniform(0, 1)"), seed=1)
    likelihood = stats.norm.pdf(-0.3, GRID, 0.5) * stats.norm.pdf(0.1, GRID, 0.5)
    assert_follows(fit, "mu", (GRID < 0) * stats.norm.pdf(GRID) * likelihood)


def test_a_bound_on_several_parameters_is_refused_only_if_the_draws_reach_it(pair):
    with pytest.raises(bk.InferenceError, match=r"drops to zero where b\[0\] - b\[1\] passes 0"):
        bk.fit(pair.with_belief("b[0] - b[1]", "Uniform(0, 20)"), seed=1)
    far = bk.fit(pair.with_belief("b[0] - b[1]", "Uniform(-20, 20)"), seed=1)
    assert_follows(far, "b[0]", stats.norm.pdf(GRID, 0.15, 0.5**0.5))


def test_a_far_bound_is_not_blamed_for_slow_mixing_elsewhere():
    with pm.Model() as mine:
        pm.Normal("a", 4, 0.7), pm.Normal("b", 0, 0.7)
        pm.Normal("y", pm.Normal("v", 0, 3) - pm.Normal("u") ** 2, 0.6, observed=[0.0])
    fit = bk.fit(bk.from_pymc(mine).with_belief("a - b", "HalfNormal(50)"), seed=1)
    belief = stats.norm.pdf(4 - GRID, 0, np.hypot(50, 0.7))  # with a integrated out
    assert_follows(fit, "b", stats.norm.pdf(GRID, 0, 0.7) * belief)
