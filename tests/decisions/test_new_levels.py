"""The chance of each level in new rows, against the model's formula at the fit's draws."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import bayeskit as bk

RNG = np.random.default_rng(1)
X, SITES = RNG.normal(size=90), np.arange(90) % 6
SCORES = X + RNG.normal(size=6)[SITES] + RNG.logistic(size=90)
GRADES = pd.cut(SCORES, [-np.inf, -1, 1, np.inf], labels=["low", "mid", "high"])
DATA = pd.DataFrame({"x": X, "site": SITES.astype(str), "grade": GRADES})


def draws(fit, name):
    values = fit.trace.posterior[name].to_numpy()
    return values.reshape(-1, *values.shape[2:])


def test_a_categorical_response():
    fit = bk.fit(bk.regression("grade ~ x", DATA, family="categorical"), seed=1)
    found = bk.predict(fit, data=pd.DataFrame({"x": [-1, 2]}, index=["a", "b"]))
    odds = draws(fit, "Intercept") + 2 * draws(fit, "x")
    assert list(found.columns) == ["low", "mid", "high"]
    assert_allclose(found.loc["b"], softmax(np.c_[np.zeros(len(odds)), odds], 1).mean(0))


def test_an_ordinal_response_in_a_fitted_group_and_a_new_one():
    fit = bk.fit(bk.regression("grade ~ x + (1|site)", DATA, family="cumulative"), seed=1)
    found = bk.predict(fit, data={"x": [0.5, 0.5], "site": ["2", "new"]}).cumsum(axis=1)
    gaps = draws(fit, "threshold") - 0.5 * draws(fit, "x")[:, None]
    assert_allclose(found.iloc[0, :2], expit(gaps - draws(fit, "1|site")[:, [2]]).mean(0))
    effects = draws(fit, "1|site_sigma")[:, None] * RNG.normal(size=(50, len(gaps), 1))
    below = expit(gaps - effects)
    assert_allclose(found.iloc[1, :2], below.mean((0, 1)), atol=4 * below.std() / len(gaps) ** 0.5)
