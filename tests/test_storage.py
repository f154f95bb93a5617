import os
import re
import subprocess
import sys
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayeskit as bk

DATA = Path(__file__).parent / "data"  # their draws were cut to 4 x 50, to keep them small


def schools():
    mu = "0.5*Normal(0, 5) + 0.5*Normal(20, 5)"
    tau = bk.elicit(bk.HalfNormal, cdf={10: 0.95})
    model = bk.hierarchical_normal([28, 8, -3], [15, 10, 16], mu, tau, ["007", "NA", "é/$"])
    claim, priors = "P(mu > 0) >= 0.5", {"Wide": {"tau": "HalfNormal(20)"}}
    sweep = bk.sweep(model, "HalfNormal(s)", {"s": [4, 5]}, on="tau", claim=claim, seed=1)
    return bk.sensitivity(model, priors, claim, seed=1).with_sweep(sweep)


def regression():
    x = np.linspace(-1, 1, 12)
    with pm.Model(coords={"term": ["level", "slope"]}) as model:
        beta = pm.Normal("beta", 0, 3, dims="term")
        pm.Deterministic("end", beta.sum())
        pm.Normal("y", beta[0] + beta[1] * x, pm.HalfNormal("noise", 1), observed=x + np.sin(9 * x))
    priors = {"Tight": {"beta": "Normal(0, 0.5)"}}
    return bk.sensitivity(bk.from_pymc(model), priors, "P(beta[slope] > 0) >= 0.8", seed=1)


def exact():
    model = bk.normal_normal([1.5, 2.5, 4], sigma=2, prior="Cauchy(0, 1)")
    return bk.sensitivity(model, claim="BF10(theta = 0) >= 3", method="exact", seed=1)


@pytest.mark.parametrize("make", [schools, regression, exact])
def test_a_loaded_result_gives_the_same_tables_and_report(make, tmp_path, monkeypatch):
    result = make()
    path = bk.save(result, tmp_path / "result.nc")
    monkeypatch.delattr("bayeskit.inference.nuts.run")
    for loaded in (first := bk.load(path), bk.load(bk.save(first, path))):
        for table in ("table", "claims", "priors", "ranking"):
            pd.testing.assert_frame_equal(getattr(loaded, table), getattr(result, table))
        assert loaded.baseline.log_evidence == result.baseline.log_evidence
    for name in ("report.html", "report.json"):
        texts = [bk.report(each, tmp_path / name).read_text("utf-8") for each in (result, loaded)]
        assert len({re.sub('base64,[^"]+', "", text) for text in texts}) == 1
    assert az.from_netcdf(path).posterior.equals(result.baseline.trace.posterior)


@pytest.mark.parametrize(
    "model",
    [
        bk.coin_bias(9, 3, "jeffreys", stop="tails"),
        bk.drug_testing(15, 100, "jeffreys", 0.9, 0.95),
        bk.normal_normal(mean=1e8, n=5, sigma=0.01),
        bk.poisson_rate(7, 20),
        bk.two_proportions((10, 18), (50, 50)),
        bk.hierarchical_beta_binomial([1, 2], [5, 5], concentration=3),
    ],
)
def test_fits_of_every_kind(model, tmp_path):
    fit = bk.fit(model, method="exact", seed=1)
    loaded = bk.load(bk.save(fit, tmp_path / "fit.nc"))
    assert loaded.model.slots == model.slots
    assert loaded.summary(0.8).equals(fit.summary(0.8))


def test_a_sweep_reopens_in_a_new_process(tmp_path):
    claim = "P(theta > 0.6) >= 0.95"
    sweep = bk.sweep(bk.patty_tasting(13, 16), "Beta(a, a)", {"a": [1, 2]}, claim=claim, seed=1)
    code = f"import bayeskit as bk; print(bk.load({str(bk.save(sweep, tmp_path / 's.nc'))!r}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{sweep}\n"


def test_format_1_still_opens_whole(tmp_path):
    result = bk.load(DATA / "format_1.nc")
    assert (result.verdict, result.title) == ("depends on the prior", "Format 1")
    assert result.claims["value"].tolist() == pytest.approx([0.95358, 0.93039], abs=0.02)
    assert result.table["mean"].tolist() == pytest.approx([14 / 18, 15 / 20], abs=0.01)
    assert result.baseline.trace.posterior["theta"].shape == (4, 50)
    assert result.sweeps[0].tipping_points == pytest.approx([1.16463], abs=1e-5)
    page = bk.report(result, tmp_path / "report.html").read_text("utf-8")
    assert "mean = 0.5" in page
    assert page.count("<img") == 6


def test_a_pymc_fit_of_format_1_still_opens_whole():
    fit = bk.load(DATA / "format_1_pymc.nc")
    assert fit.model.priors == {"beta": bk.Normal(0, 3), "noise": bk.HalfNormal(1)}
    assert list(fit.summary().index) == ["beta[level]", "beta[slope]", "noise", "end"]
    draws = fit.trace.posterior
    assert draws["end"].values == pytest.approx(draws["beta"].sum("term").values)
    assert fit.log_evidence_error < 0.02
    with pytest.raises(bk.InputError, match="not its code"):
        bk.fit(fit.model)


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    (path := tmp_path / "fit.nc").write_bytes(b"old")

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        bk.save(bk.fit(bk.coin_bias(1, 1), method="exact"), path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("fit.nc", b"old")]


def test_other_files_are_refused(tmp_path):
    path, fit = tmp_path / "fit.nc", bk.fit(bk.coin_bias(1, 1), method="exact")
    with h5netcdf.File(bk.save(fit, path), "a") as file:
        file.attrs["bayeskit_format"] = 99
    with pytest.raises(bk.InputError, match="format 99"):
        bk.load(path)
    for content in (path.read_bytes()[:5000], b"", fit.trace.to_netcdf(engine="h5netcdf")):
        path.write_bytes(content)
        with pytest.raises(bk.InputError, match=r"not written by bk\.save"):
            bk.load(path)
