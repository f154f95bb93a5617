"""The case studies run, write their files, and give the known answers.

An exact number must match to the digits given, and a drawn one within four Monte Carlo errors.
"""

import io
import runpy
import shutil
import sys
from contextlib import chdir, redirect_stdout
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

SOURCE = Path(__file__).parents[2] / "case_studies"
NAMES = sorted({script.stem for script in SOURCE.glob("*.py")} - {"run_all", "showing"})


def copy_into(parent):
    """The scripts write beside themselves, so the tests run a copy."""
    ignored = shutil.ignore_patterns("output", "__pycache__")
    return shutil.copytree(SOURCE, parent / "case_studies", ignore=ignored)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    copy = copy_into(tmp_path_factory.mktemp("copy"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(copy)  # as Python does for a script
        yield copy
    sys.modules.pop("showing", None)


@pytest.fixture(scope="module")
def run(folder, tmp_path_factory):
    """Runs a script once, from another folder, and gives its variables and its output."""

    @cache
    def run(name):
        elsewhere, before = tmp_path_factory.mktemp(name), set(folder.glob("output/*"))
        with chdir(elsewhere), redirect_stdout(io.StringIO()) as printed:
            variables = runpy.run_path(str(folder / f"{name}.py"), run_name="__main__")
        assert not list(elsewhere.iterdir())
        written = set(folder.glob("output/*")) - before
        return SimpleNamespace(**variables, printed=printed.getvalue(), written=written)

    return run


def assert_mean(posterior, expected):
    assert posterior.mcse() > 0, "it should come from NUTS"
    assert posterior.mean() == pytest.approx(expected, abs=4 * posterior.mcse())


def assert_sd(posterior, expected):
    mean, variance = posterior.mean(), posterior.sd() ** 2
    spread = posterior.expect(lambda x: ((x - mean) ** 2 - variance) ** 2) ** 0.5
    error = spread / (2 * variance) * posterior.mcse()  # by the delta method
    assert posterior.sd() == pytest.approx(expected, abs=4 * error)


def assert_prob(posterior, expected, **event):
    assert posterior.prob(**event) == pytest.approx(expected, abs=4 * posterior.prob_mcse(**event))


def assert_claim(result, name, expected):
    value, error = result.claims.loc[name, ["value", "mcse"]]
    assert value == pytest.approx(expected, abs=4 * error + 5e-6)


@pytest.mark.parametrize("name", NAMES)
def test_each_asks_a_question_prints_and_draws(run, name):
    marker, title, *_ = (SOURCE / f"{name}.py").read_text(encoding="utf-8").splitlines()
    assert marker == "# %% [markdown]"
    assert title.endswith("?")
    assert f"({name}.py)" in (SOURCE / "README.md").read_text(encoding="utf-8")
    assert any(map(str.isdigit, run(name).printed))
    assert run(name).written
    for file in run(name).written:
        assert {".png": b"\x89PNG", ".html": b"</html>"}[file.suffix] in file.read_bytes()


def test_one_command_runs_them_all(folder, monkeypatch):
    run_path, started = runpy.run_path, []
    monkeypatch.setattr(runpy, "run_path", lambda script, run_name: started.append(Path(script)))
    run_path(str(folder / "run_all.py"), run_name="__main__")
    assert started == [folder.resolve() / f"{name}.py" for name in NAMES]
    assert len(started) == 14


def test_coin_bias(run):
    study = run("coin_bias")
    assert_mean(study.theta, 0.67742)
    assert "The mode is 0.690, and the 95% HPD set 0.514 to 0.834." in study.printed
    assert list(study.results) == [10, 50, 500, 5000]
    for flips, result in study.results.items():
        assert_mean(result.fits["Fair"]["theta"], (0.7 * flips + 20) / (flips + 40))
        assert_sd(result.baseline["theta"], stats.beta(0.7 * flips + 1, 0.3 * flips + 1).std())
    assert study.results[10].verdict == "sensitive"
    assert study.results[5000].verdict == "robust"


def test_stopping_rules(run):
    study = run("stopping_rules")
    assert study.p_values == pytest.approx({"flips": 0.0730, "tails": 0.0327}, abs=5e-5)
    for stop, tails in {"flips": 3.5, "tails": 3}.items():
        assert_prob(study.fits[stop]["theta"], 0.95386, above=0.5)
        assert_mean(study.results[stop].fits["Jeffreys"]["theta"], 9.5 / (9.5 + tails))
        assert_claim(study.results[stop], "Jeffreys", stats.beta(9.5, tails).sf(0.5))


def test_expert_and_guesser(run):
    study = run("expert_and_guesser")
    assert_mean(study.result.fits["expert"]["theta"], 0.95)
    assert_mean(study.result.fits["guesser"]["theta"], 0.54545)
    assert "worth 100 trials" in study.printed
    assert f"a chance of {2 * stats.betabinom(10, 50, 50).pmf(10):.2g}." in study.printed


def test_drugs_on_the_job(run):
    study = run("drugs_on_the_job")
    shapes = study.elicited.alpha, study.elicited.beta
    assert shapes == pytest.approx((3.44290, 22.98612), abs=1e-5)
    assert_mean(study.fit["theta"], 0.14557)
    predicted = study.positives.mean(), study.positives.sd(), study.positives.prob(above=9)
    assert predicted == pytest.approx((7.27848, 2.93443, 0.21568), abs=5e-6)
    assert study.positives.interval() == (2, 14)
    for fit in (study.in_steps, study.at_once):
        assert_mean(fit["theta"], 78.4 / (78.4 + 448))
        assert_sd(fit["theta"], stats.beta(78.4, 448).std())
    for name, (mean, sd) in {
        "Imperfect test": (0.11875, 0.03506),
        "Uncertain test": (0.119, 0.038),
    }.items():
        assert_mean(study.result.fits[name]["theta"], mean)
        assert_sd(study.result.fits[name]["theta"], sd)
    assert_claim(study.result, "Flat", stats.beta(16, 86).cdf(0.2))
    assert study.result.verdict == "depends on the prior"


def test_patties(run):
    study = run("patties")
    for name, (mean, chance, *factors) in {
        "Jeffreys": (0.79412, 0.96378, 5.6679, 5.2344),
        "baseline": (0.77778, 0.95358, 6.8840, 6.5895),
        "Skeptical": (0.75000, 0.93039, 6.7633, 6.7928),
    }.items():
        assert_mean(study.result.fits[name]["theta"], mean)
        assert_claim(study.result, name, chance)
        assert study.factors.loc[name].tolist() == pytest.approx(factors, abs=5e-5)
    assert study.result.verdict == "depends on the prior"
    assert study.sweep.tipping_points == pytest.approx([1.16463], abs=5e-6)
    bounds = study.bounds.lower, study.bounds.upper, study.bounds.breakdown
    assert bounds == pytest.approx((0.97785, 0.99567, 0.24024), abs=5e-6)
    assert study.power.loc[[0.5, 0.8]].tolist() == pytest.approx([0.03841, 0.79825], abs=5e-6)


def test_normal_normal(run):
    study = run("normal_normal")
    assert len(study.fits) == 9
    for (tau, n), fit in study.fits.items():
        precision = n + tau**-2
        assert_mean(fit["theta"], 4 * n / precision)
        assert_sd(fit["theta"], precision**-0.5)
        assert 4 * (1 - study.table.loc[(tau, n), "K"]) == pytest.approx(4 * n / precision)
    assert study.conflict == pytest.approx(0.00468, abs=5e-6)
    assert_mean(study.layered["theta"], 3.324)
    assert_sd(study.layered["theta"], 0.920)


def test_mixture_priors(run):
    study = run("mixture_priors")
    assert_mean(study.six["theta"], 0.76196)
    assert study.six.component_weights()["posterior"].iloc[1] == pytest.approx(0.93931, abs=5e-6)
    assert "0.178 to 0.228 and 0.772 to 0.822" in study.printed
    assert_mean(study.measured["theta"], 2.51706)
    assert_prob(study.measured["theta"], 0.76431, above=0)


def test_credible_sets_and_losses(run):
    study = run("credible_sets_and_losses")
    sets = [[1.14548, np.inf], [0, 11.07050], [0.83121, 12.83250], [0.29624, 11.19146]]
    np.testing.assert_allclose(study.sets, sets, atol=5e-6)
    assert study.estimates["zero-one"] in (599, 600)
    assert study.estimates["absolute"] == 679
    assert study.estimates["squared"] == pytest.approx(726.98, abs=0.005)
    error = study.share.prob_mcse(below=0.16561)
    assert stats.beta(18.4, 108).cdf(study.cautious) == pytest.approx(0.75, abs=4 * error)
    assert str(study.minimax) == "Beta(2, 2)"
    assert study.risks["flat"].bayes == pytest.approx(1 / 108)
    assert study.risks["minimax"].worst == pytest.approx(0.01)


def test_cauchy_location(run):
    study = run("cauchy_location")
    assert_mean(study.fit["theta"], 0.56253)
    assert_sd(study.fit["theta"], 0.53567)
    assert "The sample mean is 4.48." in study.printed
    assert np.isnan([study.single["theta"].mean(), study.single["theta"].sd()]).all()
    assert_prob(study.clusters, 0.541, above=0)
    assert "-11.02 to -8.51 and 8.65 to 11.15" in study.printed


def test_eight_schools(run):
    study = run("eight_schools")
    assert_mean(study.fit["mu"], 4.3968)
    assert_mean(study.fit["tau"], 3.5977)
    school = study.fit["theta[A]"]  # posteriordb's mean has an error of its own
    assert school.mean() == pytest.approx(6.15, abs=4 * np.hypot(school.mcse(), 0.06))
    for name, (mu, tau, alike) in {
        "baseline": (6.546, 3.276, 0.192),
        "Heavy tail": (6.521, 3.568, 0.201),
        "Uniform": (6.350, 6.339, 0.106),
        "Inverse gamma": (6.556, 1.780, 0.607),
    }.items():
        fit = study.result.fits[name]
        assert_mean(fit["mu"], mu)
        assert_mean(fit["tau"], tau)
        assert_prob(fit["tau"], alike, below=1)
    assert study.result.verdict == "holds"


def test_eolia(run):
    study = run("eolia")
    # Given their ratio, two uniform rates leave the larger one with a density of twice its value.
    edges = np.linspace(-1.5, 1, 2501)
    log_ratio, larger = np.meshgrid(edges[1:] - 0.0005, np.linspace(0.2, 0.8, 121), sparse=True)
    control = larger * np.exp(-log_ratio.clip(0))
    treatment = control * np.exp(log_ratio)
    joint = larger * stats.binom.pmf(57, 125, control) * stats.binom.pmf(44, 124, treatment)
    design = np.log(0.67)
    for name, (centre, sd) in {
        "baseline": (0, 10),
        "Moderately enthusiastic": (np.log(0.78), 0.15),
        "Strongly skeptical": (0, 0.15),
        "ratio: skeptic": (0, design / stats.norm.ppf(0.05)),
        "ratio: enthusiast": (design, design / stats.norm.ppf(0.15)),
        "ratio: pessimist": (-design, design / stats.norm.ppf(0.30)),
    }.items():
        masses = joint.sum(0) * stats.norm.pdf(log_ratio[0], centre, sd)
        below = np.interp(np.log([1, 0.9, 0.8, 0.67]), edges[1:], masses.cumsum() / masses.sum())
        assert study.chances.loc[name].tolist() == pytest.approx(below, abs=0.002)
        posterior = study.result.fits[name]["ratio"]
        tolerance = 0.002 + 4 * posterior.prob_mcse(below=0.8)  # the grid's error and the draws'
        assert posterior.prob(below=0.8) == pytest.approx(below[2], abs=tolerance)
    assert study.chances[1].agg(["min", "max"]).round(2).tolist() == [0.88, 0.99]
    assert study.chances[0.67].max() < 0.5
    assert study.result.verdict == "depends on the prior"


def test_historical_controls(run):
    study = run("historical_controls")
    new = study.fit["theta_new"]
    assert_mean(study.fit["tau"], 0.379)
    assert_mean(new, 0.258)
    assert_sd(new, 0.087)
    assert study.borrowed.mean() == pytest.approx(0.258, abs=0.001)
    # RBesT's values, which come from a mixture fitted to draws and vary by about 4%.
    assert study.worth == pytest.approx({"borrowed": 37.61, "robust": 26.50}, rel=0.04)
    worst = study.design.worst["chance"]
    assert worst["No borrowing"] < 0.03 < worst["baseline"] < 0.3 < worst["Full borrowing"]
    assert study.result.claims.loc["baseline", "value"] == pytest.approx(0.99172, abs=0.001)
    assert study.result.verdict == "depends on the prior"
    (share,) = study.tipping.tipping_points
    tipped = study.bk.fit(study.trial.with_priors(control_robust=share), "exact")
    assert tipped["difference"].prob(above=0) == pytest.approx(0.975, abs=1e-5)


def test_o_rings(run):
    study = run("o_rings")
    x, y = study.launches["temperature"].to_numpy(), (study.launches["damage"] == "yes").to_numpy()
    centre, slope = np.meshgrid(np.linspace(-6, 4, 201), np.linspace(-1.5, 0.5, 801))
    logits = centre[..., None] + slope[..., None] * (x - x.mean())
    likelihood = stats.logistic.cdf(np.where(y, logits, -logits)).prod(-1)
    assert slope.flat[likelihood.argmax()] == pytest.approx(-0.232, abs=0.005)  # as published
    cold = stats.logistic.cdf(centre + slope * (31 - x.mean()))
    for name, sd in {"Vague": 5, "Skeptical": 0.1, "baseline": 0.5}.items():
        weights = likelihood * stats.norm.pdf(centre, 0, 1.5) * stats.norm.pdf(slope, 0, sd)
        assert_claim(study.certainty, name, np.average(cold > 0.9, weights=weights))
    assert_mean(study.fit["cold"], np.average(cold, weights=weights))
    assert_mean(study.predicted[0], np.average(cold, weights=weights))
    assert (study.direction.verdict, study.certainty.verdict) == ("holds", "depends on the prior")


def test_liver_transplants(run):
    study = run("liver_transplants")
    assert_prob(study.fit["ratio"], 0.99669, below=0.5)  # by a grid over mu and tau
    holds = study.result.claims["holds"]
    assert list(holds.index[~holds]) == ["Skeptical"]
    assert list(study.left_out["outcome"]) == ["holds"] * 6


def test_a_notebook_shows_tables_and_figures(tmp_path, monkeypatch):
    import jupytext
    from nbclient import NotebookClient

    for setting in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(setting, str(tmp_path / setting))
    folder = copy_into(tmp_path)
    notebook = jupytext.read(folder / "mixture_priors.py")
    NotebookClient(notebook, kernel_name="python3", timeout=600).execute(cwd=folder)

    assert notebook.cells[0].cell_type == "markdown"
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    assert sum("<table" in data.get("text/html", "") for data in shown) == 5
    assert sum("image/png" in data for data in shown) == 3
    assert len(list((folder / "output").glob("*.png"))) == 3
    assert "Warning" not in "".join(output.get("text", "") for output in outputs)
