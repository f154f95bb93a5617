"""The calibration command runs, and would notice a wrong sampler."""

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.registry import FACTORIES
from calibration import __main__ as command
from calibration import designs, lost_modes, ranks, verdicts


def test_every_factory_has_a_design():
    rng = np.random.default_rng(0)
    assert {design(rng)[0].likelihood.factory for design in designs.DESIGNS} == set(FACTORIES)


@pytest.mark.parametrize(("shift", "width"), [(0, 1), (0.7, 1), (0, 1.5), (0, 0.65)])
def test_a_posterior_with_the_wrong_centre_or_width_fails(shift, width):
    shares = stats.norm.cdf(np.random.default_rng(0).normal(size=200), shift, width)
    assert (min(ranks.uniformity(shares)) > 1e-4) == ((shift, width) == (0, 1))


def test_the_judge_of_verdicts_would_notice_a_missing_skeptic(monkeypatch):
    grid = verdicts.UNBOUNDED
    theta = verdicts.Parameter(grid, grid, stats.norm.logpdf(2, grid), "Flat()", "Flat()")
    model = bk.normal_normal(mean=2, n=1, sigma=1)
    case = verdicts.Chance(model, "theta", {"theta": theta}, float, 0, True, 0.95, True)
    assert list(verdicts.judged(case)) == ["depends on the prior", "skeptic"]
    monkeypatch.setattr("bayeskit.robustness.compare.findings.doubts", lambda *_: [])
    assert list(verdicts.judged(case)) == ["holds", "overturned", "skeptic"]


def mistaken(rng):
    model, truth = designs.coin_bias(rng)
    return model.with_priors(theta="Beta(300, 300)"), truth


@pytest.mark.parametrize(("design", "status"), [(designs.coin_bias, 0), (mistaken, 1)])
def test_the_exit_status_tells_the_result(design, status, monkeypatch, tmp_path):
    figure = tmp_path / "ranks.png"
    monkeypatch.setattr(command, "DESIGNS", [design])
    monkeypatch.setattr(lost_modes, "CASES", {})  # they have tests of their own
    options = ["--replicates=8", "--seeds=1", "--models=0", "--baselines=1", f"--figure={figure}"]
    monkeypatch.setattr("sys.argv", ["", *options, "--verdicts=1"])
    assert command.main() == status
    assert figure.stat().st_size > 0
