"""Time limits, Ctrl-C, progress, and priors that cannot be fitted."""

import sys
import time

import numpy as np
import nutpie
import pymc as pm
import pytest

import bayeskit as bk
from bayeskit import progress
from bayeskit.compare.comparison import Fitter

CLAIM = "P(theta > 0.6) >= 0.95"
PATTIES = bk.patty_tasting(13, 16)
PRIORS = {"Hopeful": "Beta(8, 2)", "Jeffreys": "jeffreys", "Doubting": "Beta(6, 6)"}


def after_fits(monkeypatch, count, stop):
    """Call ``stop`` once this many alternatives have been fitted."""
    attempt, calls = Fitter.attempt, []

    def counted(*arguments):
        if len(calls) == count:
            stop()
        calls.append(None)
        return attempt(*arguments)

    monkeypatch.setattr(Fitter, "attempt", counted)


def press_ctrl_c():
    raise KeyboardInterrupt


def test_a_limit_that_is_not_reached_changes_nothing():
    free, limited = (
        bk.sensitivity(PATTIES, claim=CLAIM, seed=1, time_limit=t) for t in (None, 1e6)
    )
    assert list(limited.fits) == list(free.fits)
    assert limited.sentence == free.sentence


@pytest.mark.parametrize("claim", [CLAIM, "P(theta > 0.1) >= 0.95", None])
def test_a_limit_that_leaves_only_the_baseline_is_incomplete(claim, tmp_path):
    result = bk.sensitivity(PATTIES, claim=claim, seed=1, time_limit=1e-9)
    assert (result.verdict, list(result.fits)) == ("incomplete", ["baseline"])
    assert "The time limit stopped the analysis after 1 prior" in result.sentence
    assert "time limit" in bk.report(result, tmp_path / "report.md").read_text("utf-8")
    bk.save(result, tmp_path / "result.bk")
    assert bk.load(tmp_path / "result.bk").verdict == "incomplete"
    assert result.with_claim("P(theta > 0.1) >= 0.95").verdict == "holds"


def test_the_hardest_prior_is_fitted_first(monkeypatch):
    clock = time.monotonic

    def pass_an_hour():
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 3600)
        progress.pause()

    after_fits(monkeypatch, 1, pass_an_hour)
    result = bk.sensitivity(PATTIES, PRIORS, CLAIM, seed=1, time_limit=600)
    assert list(result.fits) == ["baseline", "Doubting"]
    assert result.verdict == "depends on the prior"
    assert "before it came to Hopeful and Jeffreys" in result.sentence


def test_ctrl_c_leaves_what_was_done_on_the_exception(monkeypatch):
    after_fits(monkeypatch, 2, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt) as caught:
        bk.sensitivity(PATTIES, PRIORS, CLAIM, seed=1)
    result = caught.value.result
    assert list(result.fits) == ["baseline", "Hopeful", "Jeffreys"]
    assert (result.verdict, list(result.failures)) == ("incomplete", ["Doubting"])


def test_views_that_were_begun_can_be_reported(monkeypatch, tmp_path):
    after_fits(monkeypatch, 1, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt) as caught:
        bk.sensitivity(PATTIES, claim="P(theta > 0.3) >= 0.95", plausible=0.7, seed=1)
    result = caught.value.result
    assert list(result.summary().index) == ["baseline", "theta: skeptic"]
    assert "Ctrl-C" in bk.report(result, tmp_path / "report.md").read_text("utf-8")


def location():
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("b", 0, 10), pm.HalfNormal("sd", 2), observed=np.linspace(2, 4, 30)
        )
    return model


def test_a_limit_that_passes_before_a_sampled_baseline_says_so():
    with pytest.raises(bk.InferenceError, match="before the baseline was fitted"):
        bk.sensitivity(location(), claim="P(b > 0) >= 0.95", time_limit=1e-9)
    with pytest.raises(bk.InputError, match="time_limit=0"):
        bk.sensitivity(PATTIES, claim=CLAIM, time_limit=0)


def test_a_study_file_takes_a_limit(tmp_path):
    text = (
        f'model = "coin_bias"\nclaim = "{CLAIM}"\ntime_limit = 1e-9\n[data]\nheads = 90\ntails = 9'
    )
    (path := tmp_path / "coin.toml").write_text(text)
    assert bk.run_study(path).verdict == "incomplete"


def test_reading_a_result_never_samples(monkeypatch):
    result = bk.sensitivity(location(), claim="P(b > 0) >= 0.95", seed=1)
    runs = []
    monkeypatch.setattr(nutpie, "sample", lambda *_, **__: runs.append(None))
    read = {name: getattr(result, name) for name in dir(result) if not name.startswith("_")}
    assert "very roughly" in read["skeptic"].sentence
    assert not runs


def test_the_progress_line_names_the_step_and_counts_the_priors(monkeypatch, capfd):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(progress, "_REFRESH", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    bk.sensitivity(PATTIES, PRIORS, CLAIM, seed=1)
    shown = capfd.readouterr().err
    assert "Comparing priors > 2 fitted, now “Jeffreys” > Sampling" in shown
    assert shown.rstrip().endswith("Comparing priors: done")


def failing_beyond(monkeypatch, widest, with_draws):
    """Make every fit fail in which the prior on ``sd`` is wider than this."""
    attempt = Fitter.attempt

    def failing(fitter, model, source=None):
        found = attempt(fitter, model, source)
        if found and model.priors["sd"].median() > widest:
            return bk.InferenceError("NUTS failed its checks.", found.fit if with_draws else None)
        return found

    monkeypatch.setattr(Fitter, "attempt", failing)


def test_a_vague_prior_that_cannot_be_fitted_gives_way_to_a_milder_one(monkeypatch):
    failing_beyond(monkeypatch, 4, with_draws=False)
    result = bk.sensitivity(location(), claim="P(b > 0) >= 0.95", seed=1)
    assert result.verdict == "holds"
    assert result.fits["sd: wider"].model.priors["sd"] == bk.HalfNormal(4)
    assert result.fits["all weakened"].model.priors["sd"] == bk.HalfNormal(4)


@pytest.mark.parametrize(
    ("with_draws", "claim", "verdict"),
    [
        (True, "P(b > 0) >= 0.95", "holds"),
        (False, "P(b > 0) >= 0.95", "incomplete"),
        (True, "P(sd < 0.8) >= 0.9", "incomplete"),  # about 0.95, so a little more could turn it
    ],
)
def test_only_a_failure_that_could_matter_is_incomplete(monkeypatch, with_draws, claim, verdict):
    failing_beyond(monkeypatch, 2, with_draws)
    result = bk.sensitivity(location(), claim=claim, seed=1)
    assert result.verdict == verdict
    assert "all weakened" in result.sentence
