import json
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

import bayeskit as bk
from bayeskit.cli import main
from bayeskit.registry import FACTORIES

MODELS = Path(__file__).parents[2] / "models"
VERDICTS = {
    "ab_test": "depends on the prior",
    "anova": "depends on the prior",
    "borrowed_rates": "holds",
    "cauchy_location": "holds",
    "coin_bias": "depends on the prior",
    "contingency_table": "depends on the prior",
    "correlation": "depends on the prior",
    "drug_testing": "depends on the prior",
    "hierarchical_beta_binomial": "depends on the prior",
    "hierarchical_binomial": "holds",
    "hierarchical_normal": "holds",
    "hierarchical_poisson": "holds",
    "hyperpriors": "holds",
    "marginal_effect": "holds",
    "meta_analysis": "depends on the prior",
    "meta_regression": "holds",
    "mixture_prior": "depends on the prior",
    "normal_normal": "sensitive",
    "patty_tasting": "depends on the prior",
    "poisson_rate": "depends on the prior",
    "proportion": "depends on the prior",
    "published_estimate": "depends on the prior",
    "regression": "depends on the prior",
    "survival": "depends on the prior",
    "t_test": "depends on the prior",
    "two_means": "holds",
    "two_proportions": "depends on the prior",
    "two_rates": "holds",
}
COIN = 'model = "coin_bias"\nmethod = "exact"\n[data]\nheads = 20\ntails = 9\n'
SCHOOLS = """model = "hierarchical_normal"
method = "exact"
seed = 1
[data]
file = "{}"
y = "effect"
se = "std_error"
groups = "school"
[priors]
tau = 5
"""


def run(folder, text):
    (path := folder / "study.toml").write_text(text, "utf-8")
    return bk.run_study(path)


def test_every_factory_has_a_study_file():
    assert set(FACTORIES) < {path.stem for path in MODELS.glob("*.toml")} == set(VERDICTS)


@pytest.mark.parametrize("name", VERDICTS)
def test_new_then_report(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["new", name]) == main(["report", f"{name}.toml"]) == 0
    assert f"Verdict: {VERDICTS[name]}\n" in capsys.readouterr().out
    trusted = "computed exactly" if name == "contingency_table" else "Every NUTS run passed"
    assert trusted in (tmp_path / f"{name}.html").read_text("utf-8")


def test_a_failure_prints_one_message_and_keeps_the_old_report(tmp_path, capsys):
    (study := tmp_path / "study.toml").write_text(COIN.replace("20", "-20"))
    (old := tmp_path / "old.html").write_text("old")
    assert main(["report", str(study), "-o", str(old)]) == 1
    assert capsys.readouterr().err.count("\n") == 1
    assert old.read_text() == "old"
    assert main(["new", "coin_bias", "-o", str(old)]) == main(["new", "coin"]) == 1
    assert old.read_text() == "old"


def test_importing_and_help_load_nothing_heavy():
    code = "from bayeskit import *; import bayeskit.cli, json, sys\n"
    code += "print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"pymc", "pytensor", "matplotlib", "pandas", "xarray", "numba"} & set(loaded)


def test_an_exact_study_of_a_data_file_loads_no_pymc(tmp_path):
    (tmp_path / "flips.csv").write_text("heads,tails\n20,9\n")
    (study := tmp_path / "study.toml").write_text(
        'model = "coin_bias"\nmethod = "exact"\n'
        'data = { file = "flips.csv", heads = "heads", tails = "tails" }'
    )
    code = "import bayeskit, json, sys; bayeskit.run_study(sys.argv[1])\n"
    code += "print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code, study]))
    assert not {"pymc", "pytensor"} & set(loaded)


@pytest.mark.parametrize("key", ['"0.25"', "0.25"])
def test_an_elicited_prior_is_quoted(key, tmp_path):
    prior = f'[priors]\ntheta = {{ family = "Beta", mode = 0.1, cdf = {{ {key} = 0.95 }} }}'
    result = run(tmp_path, COIN + prior)
    assert result.baseline.model.priors["theta"].alpha == pytest.approx(3.44290, abs=1e-5)
    assert "mode = 0.1" in bk.report(result, tmp_path / "report.md").read_text()


def test_sweeps_and_bounds(tmp_path):
    text = (MODELS / "patty_tasting.toml").read_text().replace("0.6)", "0.5)")
    result = run(tmp_path, text + "[bounds]\ncontamination = 0.24024")
    assert result.sweeps[0].tipping_points == pytest.approx([11.1213], abs=1e-4)
    assert result.checks["bounds"].lower == pytest.approx(0.95, abs=1e-5)


def test_a_spreadsheet_export_gives_the_same_result_as_a_clean_file(tmp_path):
    (tmp_path / "clean.csv").write_text(
        "school,effect,std_error\n007,28.5,15\nNA,8,10\nÉ,-3,16\n", "utf-8"
    )
    export = (
        "Coaching\r\n\r\nSchool;Effect;Std Error\r\n007;28,5;15\r\nNA;8;10\r\nÉ;-3;16\r\n;;\r\n"
    )
    (tmp_path / "export.csv").write_bytes(export.encode("utf-16"))
    book = openpyxl.Workbook()
    for row in [["school", "effect", "std_error"], ["007", 28.5, 15], ["NA", 8, 10], ["É", -3, 16]]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    clean, *others = (
        run(tmp_path, SCHOOLS.format(name)).table
        for name in ("clean.csv", "export.csv", "book.xlsx")
    )
    assert all(clean.equals(other) for other in others)
    assert {"theta[007]", "theta[NA]", "theta[É]"} < set(clean["parameter"])


def test_a_bad_value_is_named_by_its_row_and_column(tmp_path):
    (tmp_path / "a.csv").write_text("Title\nschool,effect,std_error\nA,1,2\nB,2,0\n")
    with pytest.raises(bk.InputError, match=r"row 4, column 'std_error': se=0\.0 must be positive"):
        run(tmp_path, SCHOOLS.format("a.csv"))


@pytest.mark.parametrize(
    "path",
    [r"C:\Users\me\a.csv", r"data\trial.csv", r"new\b.csv", r"..\results.csv", r"\\host\x.csv"],
)
@pytest.mark.parametrize("form", ['[data]\nfile = "{}"', 'data = {{ y = "y", file = "{}" }}'])
def test_a_windows_path_gets_advice_on_its_backslashes(path, form, tmp_path):
    with pytest.raises(bk.InputError) as raised:
        run(tmp_path, 'model = "normal_normal"\n' + form.format(path))
    assert f"file = '{path}' in single quotes" in str(raised.value)


def test_escapes_that_are_meant_are_kept(tmp_path):
    (tmp_path / "é.csv").write_text("school,effect,std_error\nA,1,2\nB,2,1\n")
    comment = '# file = "data\\trial.csv"\n'
    assert run(tmp_path, comment + SCHOOLS.format(r"\u00e9.csv")).baseline["mu"].mean() > 1
    with pytest.raises(bk.InputError, match="cannot be opened"):
        run(tmp_path, SCHOOLS.format(r"data\\trial.csv"))


def test_counts_in_a_file_are_added_up_row_by_row(tmp_path):
    text = 'model = "patty_tasting"\nmethod = "exact"\n[data]\nfile = "a.csv"\n'
    text += 'correct = "right"\ntasters = "n"'
    (tmp_path / "a.csv").write_text("right,n\n6,8\n7,8\n")
    assert run(tmp_path, text).baseline["theta"].as_prior() == bk.Beta(14, 4)
    (tmp_path / "a.csv").write_text("right,n\n4,9\n9,7\n")
    with pytest.raises(bk.InputError, match="row 3: correct=9 is more"):
        run(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "model is missing"),
        ("model = coin", "not valid TOML"),
        ('model = "coin"', "Did you mean 'coin_bias'"),
        ('model = "coin_bias"', "lack heads"),
        ("clam = 1\n" + COIN, "Did you mean 'claim'"),
        ("title = 3\n" + COIN, "must be text"),
        (COIN + "head = 3", "Did you mean 'heads'"),
        (COIN + "seed = 3", "top of the file"),
        (COIN + "[priors]\nseed = 3", "top of the file"),
        (COIN + '[priors]\nmu = "flat"', "Choose from: theta"),
        (COIN + 'prior = "flat"\n[priors]\ntheta = "flat"', "given twice"),
        (COIN + '[alternatives]\nname = "a"', "double brackets"),
        (COIN + '[[alternatives]]\ntheta = "flat"', "alternative 1: name is missing"),
        (COIN + '[[alternatives]]\nname = "a"', "changes no prior"),
        (COIN + '[[alternatives]]\nname = "a"\ntheta = "flat"\n' * 2, "already taken"),
        (COIN + '[[sweeps]]\nprior = "Beta(a, a)"\nover = { a = { from = 1 } }', "to is missing"),
        (COIN + '[[sweeps]]\nprior = "Beta(a, a)"\nover = { a = [-1] }', "sweep 1: At a = -1"),
        (COIN + "[bounds]", "claim"),
        (COIN.replace("20", '"20"'), "Numbers take no quotes"),
        (SCHOOLS.format("none.csv"), "cannot be opened"),
    ],
)
def test_mistakes_are_named_before_any_fit(text, message, tmp_path, monkeypatch):
    monkeypatch.delattr("bayeskit.fitting.fit")
    with pytest.raises(bk.InputError, match=message):
        run(tmp_path, text)


TRIAL = """model = "two_proportions"
method = "exact"
claim = "P(odds_ratio < 1) >= 0.95"
{}
[data]
successes = [8, 1]
trials = [20, 20]
"""


@pytest.mark.parametrize("line", ["plausible = 0.5", "plausible = { odds_ratio = 0.5 }"])
def test_a_plausible_effect_scales_the_views(line, tmp_path):
    result = run(tmp_path, TRIAL.format(line))
    assert result.estimates["odds_ratio: skeptic"].value == pytest.approx(0.901, abs=0.005)
    assert "plausible" in result.study


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('plausible = "big"', "plausible.*number"),
        ("null = { odds = 1 }", "null=.*odds"),
        ("plausible = { lift[B] = 1 }", "needs quotes"),
    ],
)
def test_a_mistake_in_the_effect_is_named(line, message, tmp_path):
    with pytest.raises(bk.InputError, match=message):
        run(tmp_path, TRIAL.format(line))


def test_a_prior_on_a_quantity_that_the_file_defines(tmp_path):
    tables = """[quantities]
effect = "log(odds_ratio)"
[priors]
effect = "Normal(0, 0.421)"
[[alternatives]]
name = "Respelled"
odds_ratio = "LogNormal(0, 0.421)"
"""
    for estimate in run(tmp_path, TRIAL.format("") + tables).estimates.values():
        assert estimate.value == pytest.approx(0.901, abs=0.005)
