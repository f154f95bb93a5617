"""The links of a chance are not clipped, by whichever route Bambi's model comes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeskit as bk

bambi = pytest.importorskip("bambi")

LINKS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
ROWS = pd.DataFrame({"x": np.arange(6) - 2.5, "y": [0, 1, 0, 1, 0, 1]})


def by_regression(rows, link):
    return bk.regression("y ~ 0 + x", rows, "bernoulli", link=link)


def by_bambi(rows, link):
    return bk.from_pymc(bambi.Model("y ~ 0 + x", rows, family="bernoulli", link=link))


def by_backend(rows, link):
    theirs = bambi.Model("y ~ 0 + x", rows, family="bernoulli", link=link)
    theirs.build()
    return bk.from_pymc(theirs.backend.model)


@pytest.mark.parametrize(
    ("link", "route"), [("logit", by_backend), ("probit", by_bambi), ("cloglog", by_regression)]
)
def test_the_data_give_a_cauchy_prior_a_mean_unless_they_are_separated(link, route):
    slopes = np.linspace(-8, 8, 1601)
    chances = LINKS[link].cdf(np.outer(slopes, ROWS.x))
    weights = stats.bernoulli.pmf(ROWS.y, chances).prod(1) * stats.cauchy.pdf(slopes)
    found = bk.fit(route(ROWS, link).with_priors(x="Cauchy(0, 1)"), seed=1)["x"]
    assert abs(found.mean() - np.average(slopes, weights=weights)) < 4 * found.mcse()
    with pytest.raises(bk.InputError, match="improper"):
        bk.fit(route(ROWS.assign(y=sorted(ROWS.y)), link).with_priors(x="flat"))


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_an_outlier_keeps_its_whole_weight(link):
    rows = pd.DataFrame({"x": [1.0, 12], "k": [8000, 0], "n": [10_000, 1]})
    model = bk.regression("p(k, n) ~ 0 + x", rows, "binomial", {"x": "flat"}, link=link)
    slopes, noise = np.linspace(0, 1.2, 2401), LINKS[link]
    logs = (
        8000 * noise.logcdf(slopes) + 2000 * noise.logsf(slopes) + noise.logsf(slopes * rows.x[1])
    )
    found = bk.fit(model, seed=1)["x"]
    expected = np.average(slopes, weights=np.exp(logs - logs.max()))
    assert abs(found.mean() - expected) < 4 * found.mcse()


def test_an_outlier_has_a_finite_log_likelihood():
    rows = {"x": [1.0, 12], "k": [8000, 0], "n": [10_000, 1]}
    fit = bk.fit(bk.regression("p(k, n) ~ 0 + x", rows, "binomial", link="probit"), seed=1)
    [terms] = fit.trace.log_likelihood.data_vars.values()
    expected = stats.norm.logsf(12 * fit.trace.posterior["x"].values)
    assert terms.values[..., 1] == pytest.approx(expected)
