import contextlib
import dataclasses
import datetime as dt
import hashlib
import json
import os
import subprocess
import sys
import types
from pathlib import Path

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayeskit as bk
from bayeskit.storage import container, schema

DATA = Path(__file__).parent / "data"  # their draws were cut, to keep them small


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
    monkeypatch.delattr("bayeskit.sampling.nuts.run")
    for loaded in (first := bk.load(path), bk.load(bk.save(first, path))):
        for table in ("table", "claims", "priors", "ranking"):
            pd.testing.assert_frame_equal(getattr(loaded, table), getattr(result, table))
        assert loaded.baseline.log_evidence == result.baseline.log_evidence
    for name in ("report.html", "report.json"):
        texts = {bk.report(each, tmp_path / name).read_bytes() for each in (result, loaded)}
        assert len(texts) == 1
    assert az.from_netcdf(path).posterior.equals(result.baseline.trace.posterior)


@pytest.mark.parametrize(
    "model",
    [
        bk.coin_bias(9, 3, "jeffreys", stop="tails"),
        bk.drug_testing(15, 100, "jeffreys", 0.9, 0.95),
        bk.normal_normal(mean=1e8, n=5, sigma=0.01),
        bk.poisson_rate(7, 20),
        bk.two_proportions((10, 18), (50, 50)),
        bk.two_proportions((10, 18), (50, 50), arms=("old", "new")),
        bk.hierarchical_beta_binomial([1, 2], [5, 5], concentration=3),
    ],
)
def test_fits_of_every_kind(model, tmp_path):
    fit = bk.fit(model, method="exact", seed=1)
    loaded = bk.load(bk.save(fit, tmp_path / "fit.nc"))
    assert loaded.model == model
    assert repr(loaded.model) == repr(model)
    assert loaded.summary(0.8).equals(fit.summary(0.8))
    assert loaded.trace.equals(fit.trace)


def test_a_constrained_prior_keeps_its_evidence(tmp_path):
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        x = pm.Normal("x", 0, 1, shape=3, transform=ordered, initval=[-1, 0, 1])
        pm.Normal("y", x, 1, observed=[-0.5, 0.2, 1])
    fit = bk.fit(bk.from_pymc(model), seed=1)
    loaded = bk.load(bk.save(fit, tmp_path / "fit.nc"))
    assert loaded.log_evidence == pytest.approx(-3.380, abs=4 * loaded.log_evidence_error + 0.001)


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
    assert page.count("<img") == 8


def test_a_pymc_fit_of_format_1_still_opens_whole():
    fit = bk.load(DATA / "format_1_pymc.nc")
    assert fit.model.priors == {"beta": bk.Normal(0, 3), "noise": bk.HalfNormal(1)}
    assert list(fit.summary().index) == ["beta[level]", "beta[slope]", "noise", "end"]
    draws = fit.trace.posterior
    assert draws["end"].values == pytest.approx(draws["beta"].sum("term").values)
    assert fit.log_evidence_error < 0.02
    with pytest.raises(bk.InputError, match="not its code"):
        bk.fit(fit.model)


TABLES = json.loads((DATA / "format_1_tables.json").read_text("utf-8"))  # as 0.1.0 gave them


@pytest.mark.parametrize(
    ("version", "name"),
    [*((1, name) for name in TABLES), (2, "mixture_bounds"), (2, "elements"), (2, "sweep")],
)
def test_a_stored_file_gives_the_tables_that_it_was_saved_with(version, name, tmp_path):
    old = bk.load(DATA / f"format_{version}_{name}.nc")
    for result in (old, bk.load(bk.save(old, tmp_path / "new.nc"))):
        for attribute, stored in TABLES[name].items():
            table = result.summary() if attribute == "summary" else getattr(result, attribute)
            expected = pd.DataFrame(**stored)
            assert list(table.index) == list(expected.index)
            for column, values in expected.items():
                wanted = [np.nan if value is None else value for value in values]
                assert table[column].tolist() == pytest.approx(wanted, abs=1e-9, nan_ok=True)


def reweighted(count):
    rng = np.random.default_rng(1)
    with pm.Model() as model:
        means = pm.Normal("level", 0, 2) + pm.Normal("groups", shape=20)
        pm.Normal("y", means, 1, observed=rng.normal(size=20))
    priors = [{"level": f"Normal(0, {sd})"} for sd in range(3, 3 + count)]
    return bk.sensitivity(bk.fit(model, seed=1), priors, "P(level > -1) >= 0.9", seed=1)


def test_a_reweighted_prior_is_saved_without_draws_of_its_own(tmp_path):
    result = reweighted(8)
    assert [fit.method for fit in result.fits.values()].count("reweighted") == 8
    path = bk.save(result, tmp_path / "x.nc")
    assert path.stat().st_size < 3 * result.baseline.trace["posterior"].nbytes  # for nine priors
    for name, fit in bk.load(path).fits.items():
        assert fit.trace["posterior"].equals(result.fits[name].trace["posterior"])


def test_format_3_opens_with_its_reweighted_draws():
    """One observation of 1 with an sd of 1, under Normal(0, 1) and then Normal(0, 0.8)."""
    result = bk.load(DATA / "format_3_reweighted.nc")
    assert [fit.method for fit in result.fits.values()] == ["nuts", "reweighted"]
    for fit, mean in zip(result.fits.values(), (0.5, 0.64 / 1.64), strict=True):
        assert float(fit.trace["posterior"]["level"].mean()) == pytest.approx(mean, abs=0.08)


def test_format_1_keeps_what_is_not_in_a_table(tmp_path):
    mixture = bk.load(DATA / "format_1_mixture_bounds.nc")
    assert mixture.bounds.contamination == 0.2
    assert mixture.bounds.lower < mixture.bounds.value < mixture.bounds.upper
    weights = mixture.baseline.component_weights()["posterior"]
    assert weights.tolist() == pytest.approx([7 / 33, 26 / 33])  # B(8, 12) : B(14, 6)
    assert mixture.software["bayeskit"] == "0.1.0"
    arms = bk.load(DATA / "format_1_two_proportions.nc")
    [factor] = container.unpack(container.pack(arms.baseline)[0]["fit"]["bayes_factors"], {})
    assert (factor["quantity"], factor["upper"]) == ("difference", 0)
    assert factor["bf10"].value == pytest.approx(24.6, abs=0.05)
    for result in (mixture, arms):
        assert "holds under every prior" in bk.report(result, tmp_path / "r.md").read_text("utf-8")
    elements = bk.load(DATA / "format_1_elements.nc").model.priors
    assert elements == {"beta[level]": bk.Normal(0, 3), "beta[slope]": bk.Normal(1, 2)}
    assert bk.load(DATA / "format_1_hierarchy.nc").model.priors["tau"].origin.statements


def test_the_draws_of_groups_are_read_and_not_drawn_again(monkeypatch):
    path = DATA / "format_1_hierarchy.nc"
    fit = bk.load(path)
    monkeypatch.setattr(type(fit.model.likelihood), "draw_groups", None)
    with az.from_netcdf(path) as saved:
        assert fit.trace.posterior["theta"].equals(saved.posterior["theta"])
        assert fit["theta[NA]"].mean() == pytest.approx(
            float(saved.posterior["theta"][..., 1].mean())
        )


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


def damaged(content):
    """Each 4 KB block zeroed, bytes flipped all over, and the end cut off or wiped."""
    size = len(content)
    for start in range(0, size, 4096):
        yield content[:start] + bytes(min(4096, size - start)) + content[start + 4096 :]
        yield content[:start] + bytes(size - start)
        yield content[:start]
    attribute = content.index(b"bayeskit_format")
    for at in [*range(0, size, 499), *range(attribute, attribute + 64), *range(size - 90, size)]:
        yield content[:at] + bytes([content[at] ^ 3]) + content[at + 1 :]
    for cut in range(1, 90):
        yield content[:-cut]


def test_any_damage_is_refused(tmp_path):
    fit = bk.fit(bk.two_proportions((10, 18), (50, 50)), method="exact", seed=1, draws=100)
    whole = bk.save(fit, path := tmp_path / "fit.nc").read_bytes()
    assert whole[-64:].decode() == hashlib.sha256(whole[:-81]).hexdigest()
    for content in damaged(whole):
        if content != whole:
            path.write_bytes(content)
            with pytest.raises(bk.InputError, match="damaged"):
                bk.load(path)


def test_format_1_with_a_block_zeroed_is_refused_or_gives_the_same_numbers(tmp_path):
    whole, path = (DATA / "format_1_pymc.nc").read_bytes(), tmp_path / "fit.nc"
    expected = bk.load(DATA / "format_1_pymc.nc")
    for start in range(0, len(whole), 4096):
        path.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
        with contextlib.suppress(bk.InputError):
            assert bk.load(path).trace.posterior.equals(expected.trace.posterior)


DAYS = pd.date_range("2024-03-30", periods=3)
COORDINATES = {
    "days": DAYS,
    "dates": [day.date() for day in DAYS],
    "numpy dates": DAYS.to_numpy("datetime64[D]"),
    "zoned/times": DAYS.tz_localize("Europe/Paris"),
    "offsets": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5, minutes=30))),
    "periods": pd.period_range("2024Q1", periods=3, freq="Q"),
    "mg/kg": pd.cut([0.5, 1.5, 2.5], 3).categories,
    "mg_kg": pd.cut([1, 2, 3], [0, 1, 2, 3]),
    "waits": pd.to_timedelta([1, 2, 36], unit="h"),
    "flags": [False, True],
    "mixed": [1, "two", 3.5],
    "gaps": ["a", None, "c"],
    "cells": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
}


def test_coordinates_of_every_kind(tmp_path):
    with pm.Model(coords=COORDINATES) as model:
        level = pm.Normal("level", 0, 1)
        for index, (dim, labels) in enumerate(COORDINATES.items()):
            pm.Deterministic(f"x{index}", level + np.arange(len(labels)), dims=dim)
        pm.Normal("y", level, 1, observed=[0.1, 0.4, -0.2], dims="zoned/times")
    result = bk.sensitivity(bk.from_pymc(model), {"Wide": "Normal(0, 2)"}, seed=1)
    loaded = bk.load(path := bk.save(result, tmp_path / "result.nc"))
    pd.testing.assert_frame_equal(loaded.table, result.table)
    reports = {bk.report(each, tmp_path / "r.md").read_bytes() for each in (result, loaded)}
    assert len(reports) == 1
    for fit in (result.baseline, loaded.baseline):
        indexes = fit.trace.posterior.indexes
        for dim in ("days", "dates", "offsets", "periods", "waits", "flags", "mixed"):
            assert list(indexes[dim]) == list(COORDINATES[dim])
        assert list(indexes["zoned_times"]) == list(COORDINATES["zoned/times"])
        assert list(indexes["mg_kg_"]) == list(COORDINATES["mg/kg"])
    with az.from_netcdf(path) as saved:
        assert set(saved.children) == {"posterior", "sample_stats", "observed_data", "bayeskit"}
        assert list(saved.posterior.indexes["days"]) == list(DAYS)
        assert list(saved.posterior.indexes["periods"]) == ["2024Q1", "2024Q2", "2024Q3"]


# Files hold these. A key may be added if it is optional; any other change needs a new format.
KEYS = {
    "point": "x log log1m",
    "estimate": "value error bound",
    "evidence": "log error",
    "mixing": "r_hat ess_bulk ess_tail",
    "origin": "statements misfit note",
    "prior": "text origin",
    "historical_prior": "hierarchy borrowed robust sigma noise",
    "mixture": "components weights",
    "truncated": "prior lower upper",
    "claim": "text",
    "table": "columns index name",
    "structure": "scopes observed potentials unnormalised log_mass",
    "at": "settings slope",
    "pymc_model": "facts priors quantities beliefs",
    "model": "factory data priors quantities beliefs",
    "described_prior": "text",
    "belief": "quantity prior correction",
    "correction": "axis knots heights known",
    "diagnostics": "mixing draws divergences allowance tree_depth max_depth_hits target_accept "
    "runs disagreement notes least_ess pareto_k doubt sampler from_trace",
    "fit": "model method seed shape diagnostics has_exact points stats derived summaries"
    " exact_tables least_draws"
    " summaries_without_groups component_weights bayes_factors evidence "
    "power_scale convergence",
    "alternative": "model changed why other_likelihood stated is_view",
    "replicated": "label observed prior posterior fitted one_sided adjusted_tail finding",
    "resampled": "source picks",
    "bounds": "claim on contamination value lower upper breakdown shares lowers uppers",
    "sweep": "model template on target claim axes method seed anchors table tipping_points"
    " tipping_errors holds_at_first too_close marks",
    "design": "alternatives claim quantity estimand sizes expected errors "
    "power options title labels",
    "sensitivity": "design checks priors software loo alternatives fits failures claim estimates "
    "exact_movement title labels study sweeps bounds findings skeptic quoted_skeptic map "
    "expectations",
    "expected": "observed draws",
    "findings": "automatic scans gaps untested other_models effects stated assumptions "
    "harmless stopped_by",
    "effect": "quantity scale direction threshold null claim written distance is_scaled_by_data",
    "scale": "range",
    "stated": "plausible null",
    "scan": "claim priors estimates tips",
    "skeptic": "quantity threshold interval sd worth error contradicted replaces",
}
FACTS = (
    "parameters derived_ranges wholes group_scales latent_names sample_size proper observed "
    "describe axes observed_axes groups decay moments most_moments structure joint_priors "
    "factory computed spans written source"
)


def test_the_keys_of_the_format():
    assert container.FORMAT == 3
    assert {name: set(kind.readers) for name, kind in schema.KINDS.items()} == {
        name: set(keys.split()) for name, keys in KEYS.items()
    }
    document, _ = container.pack(bk.load(DATA / "format_1_pymc.nc").model)
    assert set(dict(document["pymc_model"]["facts"]["mapping"])) == set(FACTS.split())


def test_no_field_of_a_result_is_left_out():
    result = bk.load(DATA / "format_1.nc")
    checks = result.checks
    others = checks["bounds"], checks["predictive_check"][0], result.alternatives["baseline"]
    others += (result.baseline.model.structure,)
    for value in (result, result.sweeps[0], result.baseline.diagnostics, *others):
        fields = {field.name for field in dataclasses.fields(value)} - {"memo"}
        kind = schema.KINDS[schema.kind_of(value)]
        probe = types.SimpleNamespace(**{name: name for name in dir(value) + list(fields)})
        assert fields <= {read(probe) for read in kind.readers.values()}


def test_optional_keys_may_be_missing_or_unknown():
    stored = {"estimate": {"value": 0.5, "error": 0.1, "later": {"unheard_of": {}}}}
    assert container.unpack(stored, {}) == (0.5, 0.1, 0)


def test_loading_works_out_nothing_that_was_saved(tmp_path):
    result = exact()
    fit = result.baseline
    fit.summary(0.8)
    loaded = bk.load(bk.save(result, tmp_path / "result.nc"))
    assert set(loaded.memo) == set(result.memo)
    assert set(loaded.baseline.memo) >= set(fit.memo)
