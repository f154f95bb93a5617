import os
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

import bayeskit as bk


def test_an_exception_in_the_density_is_a_divergence():
    with pm.Model() as model:
        x = pm.Normal("x")
        # An index out of range raises, but only from x = 3.5 on.
        place = pt.cast(x > 3.5, "int64") * 5
        pm.Potential("lookup", pt.as_tensor([0.0, 1.0])[place])
    fit = bk.fit(bk.from_pymc(model), seed=1, draws=4000, check=False)
    assert fit.diagnostics.divergences
    assert fit.trace.posterior["x"].max() <= 3.5
    assert abs(fit["x"].mean() - stats.truncnorm(-np.inf, 3.5).mean()) < 4 * fit["x"].mcse()


def test_models_fit_whatever_pytensors_precision():
    script = """
import pymc as pm, pytensor, bayeskit as bk
with pm.Model() as model:
    pm.Normal("y", pm.Normal("theta", 0, 1), 1, observed=pm.Data("seen", [1.0, 2.0, 3.0]))
users = bk.from_pymc(model)
for model in (bk.coin_bias(20, 9), users, users.with_priors(theta="flat")):
    fit = bk.fit(model, seed=1)
    print(fit.method, fit["theta"].mean(), fit["theta"].mcse())
    bk.power_scale(fit), fit.trace.load()
assert pytensor.config.floatX == "float32"
"""
    settings = os.environ | {"PYTENSOR_FLAGS": "floatX=float32"}
    output = subprocess.check_output([sys.executable, "-c", script], text=True, env=settings)
    for line, expected in zip(output.splitlines(), (21 / 31, 1.5, 2), strict=True):
        method, mean, error = line.split()
        assert method == "nuts"
        assert abs(float(mean) - expected) < 4 * float(error)
