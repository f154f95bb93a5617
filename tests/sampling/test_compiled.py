"""Machine code is shared between models only where it computes the same."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskit as bk
from bayeskit.graph.machine_code import digest
from bayeskit.sampling.target import component_targets


def line(x, y, link=lambda mean: mean):
    with pm.Model() as model:
        mean = link(pm.Normal("slope", 0, 2) * np.array(x))
        pm.Normal("y", mean, pm.HalfNormal("noise", 1), observed=y)
    return bk.from_pymc(model)


def target_of(model):
    [target] = component_targets(model)
    return target


def addresses(target):
    return target.density().arrays[0][:, 0].tolist()


def test_another_family_of_prior_leaves_the_likelihoods_code_alone():
    model = line([1.0, 2, 3], [0.9, 2.2, 2.8])
    other = model.with_priors(slope="Cauchy(0, 1)").with_belief("slope * noise", "Normal(0, 3)")
    first, second = target_of(model), target_of(other)
    assert len(addresses(second)) == 4
    assert len(set(addresses(first)) & set(addresses(second))) == 2


@pytest.mark.parametrize(
    ("x", "y", "link"),
    [
        ([1.0, 2, 3], [0.9, 2.2, 2.8], lambda mean: mean),
        ([1.0, 2, 3], [0.9, 2.2, 2.81], lambda mean: mean),
        ([1.0, 3, 2], [0.9, 2.2, 2.8], lambda mean: mean),
        ([1.0, 2, 3], [0.9, 2.2, 2.8], np.sin),
        ([1.0, 2, 3], [0.9, 2.2, 2.8], np.cos),
    ],
)
def test_models_that_are_nearly_alike_keep_their_own_densities(x, y, link):
    slope, noise = 0.7, 1.5
    expected = stats.norm.logpdf(y, link(slope * np.array(x)), noise).sum()
    expected += stats.norm.logpdf(slope, 0, 2) + stats.halfnorm.logpdf(noise) + np.log(noise)
    target = target_of(line(x, y, link))
    z = target.coordinates({"slope": np.r_[slope], "noise": np.r_[noise]}, np.zeros((1, 2)))
    assert_allclose(target.density()(z[0])[0], expected, rtol=1e-8)


def test_a_digest_ignores_names_and_refuses_a_users_operation():
    class Mine(pytensor.graph.Op):
        itypes = otypes = (pt.dvector,)

        def perform(self, node, inputs, outputs):
            outputs[0][0] = inputs[0]

    x, y = pt.vector("x"), pt.vector("y")
    assert digest([x, y, x - y]) == digest([y, x, y - x]) != digest([x, y, y - x])
    assert digest([x, Mine()(x)]) is None


def test_a_second_process_rewrites_no_graph():
    script = """
import bayeskit as bk
from bayeskit.internals import MachineCode
{}
print(bk.fit(bk.coin_bias(20, 9), seed=1)["theta"].mean())
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script.format(change)])
        for change in ("", "del MachineCode.of")
    )
    assert first == second


def test_a_single_precision_prior_has_the_right_gradient():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        a = pm.MvStudentT("a", nu=4, mu=np.zeros(2, "f"), scale=np.eye(2, dtype="f"))
        pm.Normal("y", a, 1.0, observed=np.ones(2, "f"))
    z = np.array([1.0, -2.0])
    slope = target_of(bk.from_pymc(model)).density()(z)[1]
    assert_allclose(slope, 1 - z - 6 * z / (4 + z @ z), rtol=1e-5)


def censored(rows):
    y = rows.y.clip(-0.5, 0.9)
    pm.Censored("y", pm.Normal.dist(pm.Normal("a", 0, 3), 1.5), -0.5, 0.9, observed=y)


def mixed(rows):
    pm.NormalMixture("y", [0.3, 0.7], pm.Normal("a", 0, 3) + np.r_[0, 0.5], 0.7, observed=rows.y)


def saturated(rows):
    x = pt.log(1 - pt.sigmoid(pm.Data("t", 50 * rows.y.to_numpy()))) / 50
    pm.Normal("y", pm.Normal("a", 0, 3) * x, 1.5, observed=rows.y)


A = np.linspace(-15, 15, 6001)[:, None]
Y = np.array([-1.0, 0.2, 0.4, 1.3])
LIKELIHOODS = {
    censored: stats.norm.pdf(Y[1:3], A, 1.5) * stats.norm.cdf((A * [-1, 1] - [0.5, 0.9]) / 1.5),
    mixed: 0.3 * stats.norm.pdf(Y, A, 0.7) + 0.7 * stats.norm.pdf(Y, A + 0.5, 0.7),
    saturated: stats.norm.pdf(Y, -A * np.logaddexp(0, 50 * Y) / 50, 1.5),
}


@pytest.mark.parametrize("fill", LIKELIHOODS)
def test_a_segment_is_fitted_whether_or_not_its_numbers_can_be_inputs(fill):
    def make(rows):
        with pm.Model() as model:
            fill(rows)
        return model

    rows, priors = pd.DataFrame({"site": 0, "y": Y}), {"wide": {"a": "Normal(0, 4)"}}
    table = bk.sensitivity_by(rows, "site", make, priors, "P(a > 0) >= 0.01", seed=1)
    weights = stats.norm.pdf(A[:, 0], 0, 3) * LIKELIHOODS[fill].prod(1)
    expected = np.average(A[:, 0] > 0, weights=weights)
    assert table["baseline"].item() == pytest.approx(expected, abs=4 * 0.5 / 1000**0.5)
