"""A misfit is reported if it is large enough to bear on a claim, with the next step."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import bayeskit as bk

ROWS = 300


def noise(rng):
    return rng.normal(size=ROWS)


def findings(fit):
    return " ".join(check.finding for check in bk.predictive_check(fit))


def regression(response, family="gaussian"):
    rng = np.random.default_rng(1)
    x = noise(rng)
    table = pd.DataFrame({"x": x, "y": response(x, rng)})
    return bk.fit(bk.regression("y ~ x", table, family=family), seed=1)


@pytest.mark.parametrize(
    ("response", "family", "step"),
    [
        (lambda x, rng: x + lfilter([1], [1, -0.9], noise(rng)), "gaussian", "a group effect"),
        (lambda x, rng: x + x**2 + noise(rng), "gaussian", '"y ~ x + I(x**2)"'),
        (lambda x, rng: x + rng.standard_t(1.5, ROWS), "gaussian", 'family="t"'),
        (lambda x, rng: x + np.exp(x) * noise(rng), "gaussian", '"sigma ~ x"'),
        (lambda x, rng: rng.negative_binomial(1, 0.1, ROWS), "poisson", '"negativebinomial"'),
    ],
    ids=["autocorrelation", "curve", "outliers", "uneven noise", "overdispersion"],
)
def test_a_misfit_that_matters_names_the_next_step(response, family, step):
    assert step in findings(regression(response, family))


def test_a_right_model_has_no_finding():
    assert not findings(regression(lambda x, rng: x + noise(rng))).strip()


def test_skew_in_many_rows_is_seen_but_stays_off_the_first_page(tmp_path):
    y = np.random.default_rng(1).gamma(4, size=250_000)
    fit = bk.fit(bk.normal_normal(y, sigma="jeffreys"), seed=1)
    assert any(check.unusual for check in bk.predictive_check(fit))
    assert not findings(fit).strip()
    first_page, rest = bk.report(fit, tmp_path / "x.md").read_text("utf-8").split("\n## 1", 1)
    assert "misfit" not in first_page
    assert "too little to bear on its estimates" in rest


def test_an_outlier_in_two_means_suggests_student_t_noise():
    arms = np.random.default_rng(1).normal(size=(2, 25))
    arms[0, 3] = 40
    assert 'nu="Gamma(2, 0.1)"' in findings(bk.fit(bk.two_means(y=tuple(arms)), seed=1))
