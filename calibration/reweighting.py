"""Whether the errors of reweighted numbers are honest, against a regression's closed form."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

import bayeskit as bk
from bayeskit.numerics import Array
from bayeskit.robustness.reweight.refitting import reweighted

_X = np.linspace(0, 2, 12)
_DESIGN = np.c_[np.ones(12), _X]
_Y = 0.5 + 0.4 * _X + np.cos(5 * np.arange(12))
_BASELINE = 2.0  # the sd of both priors

# The means and sds of normal priors on the intercept and the slope. The data put the slope near
# 0.3, give or take 0.45.
PRIORS: Mapping[str, tuple[list[float], list[float]]] = {
    "vague": ([0, 0], [2, 2000]),
    "tight": ([0, 0], [2, 0.3]),
    "both changed": ([1, 0], [1, 20]),
    "mild conflict": ([0, -2], [2, 1.2]),
    "conflict": ([0, -4], [2, 1.3]),
    "gross conflict": ([0, -3], [2, 0.3]),
}


class Misses(NamedTuple):
    """A row for each reweighted fit: its errors, over the standard errors that it claims."""

    scores: Array  # of the slope's mean, of a tail of 10%, and of a tail of 2.5%

    @property
    def spread(self) -> float:
        """1 if the errors are honest."""
        return float(np.sqrt(np.mean(self.scores**2)))

    @property
    def honest(self) -> bool:
        if not len(self.scores):  # all were left to NUTS
            return True
        most = stats.chi2.isf(1e-3, len(self.scores)) / len(self.scores)
        return bool(self.spread**2 <= most and np.abs(self.scores).max() <= 4.5)


def _scores(fit: bk.Fit, means: list[float], sds: list[float]) -> list[float]:
    precision = np.diag(np.power(sds, -2.0))
    covariance = np.linalg.inv(precision + _DESIGN.T @ _DESIGN)
    centre = covariance @ (precision @ means + _DESIGN.T @ _Y)
    truth, slope = stats.norm(centre[1], covariance[1, 1] ** 0.5), fit["b"]
    low, high = truth.ppf([0.025, 0.9])
    return [
        (slope.mean() - truth.mean()) / slope.mcse(),
        (slope.prob(above=high) - 0.1) / slope.prob_mcse(above=high),
        (slope.prob(below=low) - 0.025) / slope.prob_mcse(below=low),
    ]


def misses(seeds: int) -> dict[str, Misses]:
    import pymc as pm

    with pm.Model() as line:
        mean = pm.Normal("a", 0, _BASELINE) + pm.Normal("b", 0, _BASELINE) * _X
        pm.Normal("y", mean, 1, observed=_Y)
    model = bk.from_pymc(line)
    found: dict[str, list[list[float]]] = {name: [] for name in PRIORS}
    for seed in range(seeds):
        baseline = bk.fit(model, seed=seed)
        for name, (means, sds) in PRIORS.items():
            a, b = map(bk.Normal, means, sds)
            if fit := reweighted(baseline, model.with_priors(a=a, b=b)):
                found[name].append(_scores(fit, means, sds))
    return {name: Misses(np.array(rows)) for name, rows in found.items()}
