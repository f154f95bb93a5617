"""Which Potentials are read as part of the likelihood."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayeskit as bk

TIMES, LIMITS = np.array([0.4, 1.1, 0.7, 2.3, 1.6]), np.array([2.5, 1.9, 3.0])

CENSORING = {
    "y_cens": lambda shape, scale: -((LIMITS / scale) ** shape),
    "rest": lambda shape, scale: -((LIMITS / scale) ** shape),
    "tail": lambda shape, scale: pt.log1mexp(pm.logcdf(pm.Weibull.dist(shape, scale), LIMITS)),
    "above": lambda shape, scale: 3 * pt.log(pt.erfc((2.5 - scale) / shape) / 2),
    "right_censored": lambda shape, scale: -3 * (2.5 / scale) ** shape,
}
PENALTIES = {
    "shrink": lambda shape, scale: -abs(scale),
    "both": lambda shape, scale: -(shape * scale),
    "grid": lambda shape, scale: -pt.sqr(LIMITS * scale),
    "licensed": lambda shape, scale: -shape,
}


@pytest.mark.parametrize(("name", "term"), [*CENSORING.items(), *PENALTIES.items()])
def test_censored_rows_are_likelihood_and_a_penalty_is_left_open(name, term):
    with pm.Model() as model:
        shape, scale = pm.Gamma("shape", 2, 1), pm.LogNormal("scale")
        pm.Weibull("time", shape, scale, observed=TIMES)
        pm.Potential(name, term(shape, scale))
    role = bk.from_pymc(model).structure.potentials[name]
    assert role == ("likelihood" if name in CENSORING else "")
    assert bk.from_pymc(model, {name: "prior"}).structure.potentials[name] == "prior"


def test_a_penalty_on_all_of_a_logistic_regressions_unknowns_is_left_open():
    with pm.Model() as model:
        slopes = pm.Normal("slopes", shape=3)
        pm.Bernoulli("y", logit_p=np.eye(3) @ slopes, observed=[0, 1, 1])
        pm.Potential("lasso", -LIMITS * abs(slopes))
    assert bk.from_pymc(model).structure.potentials["lasso"] == ""
