"""The calibration command runs, and would notice a wrong sampler."""

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.registry import FACTORIES
from calibration import __main__ as command
from calibration import designs, judge, lost_modes, ranks, verdicts


def test_every_factory_has_a_design():
    rng = np.random.default_rng(0)
    simulated = {design(rng)[0].likelihood.factory for design in designs.DESIGNS}
    assert simulated == {*FACTORIES, "regression"}


@pytest.mark.parametrize(("shift", "width"), [(0, 1), (0.7, 1), (0, 1.5), (0, 0.65)])
def test_a_posterior_with_the_wrong_centre_or_width_fails(shift, width):
    shares = stats.norm.cdf(np.random.default_rng(0).normal(size=200), shift, width)
    assert (min(ranks.uniformity(shares)) > 1e-4) == ((shift, width) == (0, 1))


def analysis(judged_estimate=2):
    z = judge.axis(2, 5, 50, 2001)
    logs, parameters = stats.norm.logpdf(judged_estimate, z), {"theta": (z, judge.IDENTITY)}
    grid = judge.Grid("theta", judge.IDENTITY, [z], logs, parameters, {"theta": "Flat()"})
    model = bk.normal_normal(mean=2, n=1, sigma=1)
    return verdicts.Analysis(model, grid, judge.Claim(0, np.inf, 0.95))


def faults(case):
    return set(verdicts.judged(case)) & set(verdicts.FAULTS)


def test_the_judge_of_verdicts_would_notice_missing_views(monkeypatch):
    assert not faults(analysis())
    monkeypatch.setattr("bayeskit.compare.views._fit_views", lambda *_: None)
    assert faults(analysis()) == {"overturned", "wrong view"}


def test_the_judge_of_verdicts_would_notice_wrong_numbers():
    assert faults(analysis(judged_estimate=2.1)) == {"wrong number", "wrong skeptic"}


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
