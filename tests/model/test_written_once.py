"""A likelihood that only builds its graph can do what the same model can through from_pymc."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.model.likelihood import Likelihood
from bayeskit.model.variable import Observed, Variable
from bayeskit.numerics import POSITIVE

TIMES = np.array([18.0, 29, 33, 42, 46, 49, 52, 54])


@dataclass(frozen=True, eq=False)
class Waits(Likelihood):
    times: np.ndarray
    parameters = {"mean": Variable(POSITIVE)}  # noqa: RUF012

    @property
    def observed(self):
        return {"time": Observed(self.times)}

    @staticmethod
    def build(given):
        with pm.Model(model=None) as model:
            mean = given.parameter("mean")
            pm.Deterministic("median", mean * np.log(2))
            pm.Exponential("time", scale=mean, observed=given.observed("time"))
        return model

    def describe(self):
        return "Exponential waits."


@pytest.fixture(scope="module")
def flat_fit():
    return bk.fit(bk.Model.of(Waits(TIMES), mean="flat"), seed=1)


def test_a_flat_prior_gives_the_inverse_gamma_posterior_and_its_deterministics(flat_fit):
    right = stats.invgamma(len(TIMES) - 1, scale=TIMES.sum())
    for name, factor in [("mean", 1), ("median", np.log(2))]:
        found = flat_fit[name]
        assert found.mean() == pytest.approx(factor * right.mean(), abs=4 * found.mcse())


def test_an_improper_posterior_is_refused():
    with pytest.raises(bk.InputError, match="improper"):
        bk.fit(bk.Model.of(Waits(TIMES[:1]), mean="flat"), seed=1)


def test_moments_follow_the_data():
    model = bk.Model.of(Waits(TIMES[:3]), mean="flat")  # the posterior's shape is 2
    assert model.moment_bounds("mean")[0] == 2
    assert model.moment_bounds("median")[0] == 2


def test_the_report_writes_the_model_from_its_graph(flat_fit, tmp_path):
    text = bk.report(flat_fit, tmp_path / "waits.md").read_text("utf-8")
    assert "time ~ Exponential(scale=mean)" in text
    assert "median = mean * 0.6931" in text


def test_a_saved_fit_keeps_what_was_read(flat_fit, tmp_path):
    opened = bk.load(bk.save(flat_fit, tmp_path / "waits.nc"))
    assert opened["median"].mean() == flat_fit["median"].mean()
