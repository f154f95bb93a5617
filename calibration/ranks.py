"""Simulation-based calibration: among the draws of a right posterior, the truth ranks uniformly."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

import bayeskit as bk
from bayeskit.model import Conjugate
from bayeskit.numerics import Array
from bayeskit.numerics.point import PrecisePoint
from calibration.designs import Design

LEVEL = 0.01  # the chance that a right sampler fails any of the tests
LIKELIHOOD = "log likelihood"  # its rank exposes a posterior that ignores the data
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"]


class Ranks(NamedTuple):
    shares: Mapping[str, Array]  # for each quantity, the share of draws below the truth
    failed_fits: int

    @property
    def p_values(self) -> list[float]:
        return [p for shares in self.shares.values() for p in uniformity(shares)]


def uniformity(shares: Array) -> tuple[float, float]:
    """P-values of Kolmogorov-Smirnov, and of a chi-squared test that is keener on a wrong width."""
    squares, chi_squared = np.square(stats.norm.ppf(shares)).sum(), stats.chi2(len(shares))
    width = 2 * min(chi_squared.cdf(squares), chi_squared.sf(squares))
    return stats.kstest(shares, "uniform").pvalue, width


def simulate(design: Design, replicates: int, rng: np.random.Generator) -> Ranks:
    shares, failed = defaultdict(list), 0
    for _ in range(replicates):
        model, truth = design(rng)
        try:
            fit = bk.fit(model, seed=int(rng.integers(2**31)))
        except bk.InferenceError:
            failed += 1
            continue
        failed += fit.method != "nuts" and not isinstance(model.likelihood, Conjugate)
        below = {name: fit[name].prob(below=value) for name, value in truth.items()}
        if model.tractable and truth.keys() >= model.priors.keys():
            true_points = {name: PrecisePoint.at(truth[name]) for name in model.priors}
            drawn = model.log_likelihood(fit.sample.points)
            below[LIKELIHOOD] = float(np.mean(drawn < model.log_likelihood(true_points)))
        draws = fit.shape[0] * fit.shape[1]
        for name, share in below.items():
            shares[name].append((share * draws + rng.random()) / (draws + 1))
    return Ranks({name: np.array(values) for name, values in shares.items()}, failed)


def threshold(results: Mapping[str, Ranks]) -> float:
    """The least p-value that passes, by Bonferroni's correction."""
    return LEVEL / sum(len(ranks.p_values) for ranks in results.values())


def draw(results: Mapping[str, Ranks], path: Path) -> None:
    """Each rank distribution's departure from uniform, in the band that passes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 11), layout="constrained")
    panels = figure.subplots(-(-len(results) // 3), 3, sharex=True, sharey=True, squeeze=False)
    grid = np.linspace(0, 1, 201)
    for panel, (design, ranks) in zip(panels.flat, results.items(), strict=False):
        for colour, (name, shares) in zip(_COLOURS, ranks.shares.items(), strict=False):
            excess = np.searchsorted(np.sort(shares), grid) / len(shares) - grid
            panel.plot(grid, excess, color=colour, linewidth=1, label=name)
        band = stats.kstwo(len(shares)).isf(threshold(results))
        panel.axhspan(-band, band, color="0.93", zorder=0)
        panel.set(xlim=(0, 1), ylim=(-1.65 * band, 1.1 * band))
        panel.set_title(design, fontsize=10)
        spacing = {"columnspacing": 0.8, "handlelength": 1, "borderaxespad": 0}
        panel.legend(fontsize=7, ncols=3, loc="lower center", frameon=False, **spacing)
    figure.supxlabel("Share of the posterior draws below the true value")
    figure.supylabel("Cumulative frequency, less that of a uniform")
    figure.savefig(path, dpi=90)
