"""The same work in plain PyMC, with nutpie installed, and as many draws as bayeskit takes."""

from typing import Any

import pymc as pm


def sample(model: Any, seed: int = 1) -> Any:
    return pm.sample(1000, chains=4, model=model, random_seed=seed, progressbar=False)


def patties(family: str, *parameters: float, correct: int = 13, tasters: int = 16) -> Any:
    with pm.Model() as model:
        if family == "Normal":
            theta = pm.TruncatedNormal("theta", *parameters, lower=0, upper=1)
        else:
            theta = getattr(pm, family)("theta", *parameters)
        pm.Binomial("correct", tasters, theta, observed=correct)
    return model


def regression(x: Any, y: Any, slope_sd: float) -> Any:
    with pm.Model() as model:
        mean = pm.Normal("intercept", 0, 5) + pm.Normal("slope", 0, slope_sd) * x
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)
    return model
