"""Run by .ci/check-marketing, in an environment that has pymc-marketing."""

import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def test_the_returns_are_pymc_marketings_and_get_a_verdict(tmp_path):
    (folder := tmp_path / "marketing").mkdir()
    script = shutil.copy(Path(__file__).with_name("channel_returns.py"), folder)
    study = SimpleNamespace(**runpy.run_path(str(script)))
    credited = study.trace["posterior"]["channel_contribution"].sum("date") * study.sales.max()
    for place, channel in enumerate(study.channels):
        ours = study.fit[f"returns[{channel}]"]
        theirs = credited.sel(channel=channel) / study.spend[:, place].sum()
        error = np.hypot(ours.mcse(), ours.sd() / 400**0.5)
        assert abs(ours.mean() - float(theirs.mean())) < 4 * error
        assert abs(ours.mean() - study.true_returns[place]) < 4 * ours.sd()
    assert study.result.verdict == "holds"
    assert "returns[search]: skeptic" in study.result.fits
    assert (tmp_path / "output" / "channel_returns.html").stat().st_size
