"""From a result to a paper: what prints, the paragraph, and the Word and LaTeX files."""

import re
import shutil
import subprocess
from pathlib import Path

import docx
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit import cli

MODELS = Path(__file__).parents[2] / "models"
ODD = "50% & $x_1^{2}$ \\input{a} <b>é μ≥ #1 ~"


@pytest.fixture(scope="module")
def great():
    trial = bk.two_proportions((23, 13), (148, 163))
    return bk.sensitivity(trial, claim="P(odds_ratio < 1) >= 0.95", plausible=0.7, method="exact")


@pytest.fixture(scope="module")
def oddly_named():
    priors = {ODD: "Beta(2, 2)", "[a]--b": "jeffreys"}
    return bk.sensitivity(bk.proportion(20, 29), priors, "P(theta > 0.5) >= 0.95", method="exact")


@pytest.fixture(scope="module")
def from_a_trace():
    y = np.random.default_rng(1).normal(0.6, 1, 30)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("shift", 0, 2), 1, observed=y)
        trace = pm.sample(random_seed=1, progressbar=False)
    fit = bk.from_trace(model, trace, seed=1)
    result = bk.sensitivity(fit, {"Wide": "Normal(0, 5)"}, "P(shift > 0) >= 0.95", seed=1)
    return model, trace, result


def many_priors():
    priors = [f"Beta({a}, 3)" for a in range(1, 41)]
    return bk.sensitivity(bk.coin_bias(20, 9), priors, "P(theta > 0.3) >= 0.9", method="exact")


def no_claim():
    return bk.sensitivity(bk.coin_bias(20, 9), ["Beta(50,50)"], method="exact")


def bayes_factor():
    model = bk.normal_normal([1.5, 2.5, 4], sigma=2, prior="Cauchy(0, 1)")
    return bk.sensitivity(model, claim="BF10(theta = 0) >= 3", method="exact")


def study():
    return bk.run_study(MODELS / "ab_test.toml")


@pytest.mark.parametrize("make", [many_priors, no_claim, bayes_factor, study])
def test_the_printing_and_the_paragraph_keep_to_their_lengths(make):
    result = make()
    assert repr(result).startswith(result.headline)
    assert len(repr(result).splitlines()) <= 25
    assert 100 <= len(result.paragraph.split()) <= 250
    assert not re.search(r"\d{7}|\bat at |nan|None|\n", result.paragraph)


def test_a_notebook_shows_the_verdict_then_the_table_then_the_map(great):
    page = great._repr_html_()
    assert page.index("depends on the prior") < page.index("<table") < page.index("<img")


def test_the_paragraph_gives_the_views_and_the_tipping_point(great):
    text = great.with_labels({"odds_ratio": "odds ratio of death"}).paragraph
    for wanted in (
        "98.1% under the baseline",
        "86.2% under the skeptic",
        "effect of 0.7",
    ):
        assert wanted in text
    assert "between 0.41 and 2.4" in text
    assert "the odds ratio of death" in text
    assert "odds_ratio" not in text
    assert "No-U-Turn" not in text  # nothing was sampled


def test_a_rate_reads_as_a_percentage_unless_its_label_says_not(oddly_named):
    median = stats.beta(21, 10).median()
    assert f"was {median:.0%}" in oddly_named.paragraph
    plain = oddly_named.with_labels({"theta": {"percent": False}})
    assert f"was {median:.2f}" in plain.paragraph


def test_word_has_the_paragraph_real_tables_figures_and_references(great, tmp_path):
    document = docx.Document(bk.report(great, tmp_path / "great.docx"))
    paragraphs = [paragraph.text for paragraph in document.paragraphs]
    assert great.paragraph in paragraphs
    summary, thresholds = ([[c.text for c in row.cells] for row in t.rows] for t in document.tables)
    assert len(summary) == len(thresholds) == 1 + len(great.summary())
    assert thresholds[1][thresholds[0].index("< 1")] == "98.1%"
    assert len(document.inline_shapes) >= 2
    assert any(text.startswith("Spiegelhalter") for text in paragraphs)
    assert not any(text.startswith(("Hoffman", "Held")) for text in paragraphs)  # neither was used


def test_a_users_text_stays_text_in_word(oddly_named, tmp_path):
    document = docx.Document(bk.report(oddly_named, tmp_path / "x.docx", title="a\x0b<&>"))
    assert ODD in [row.cells[0].text for row in document.tables[0].rows]
    assert document.paragraphs[0].text.endswith("<&>")


def test_a_users_text_stays_text_in_latex(oddly_named, tmp_path):
    source = bk.report(oddly_named, tmp_path / "odd #.tex").read_text("utf-8")
    assert r"50\% \& \$x\_\allowbreak{}1\textasciicircum{}\{2\}\$ \textbackslash{}input" in source
    figures = re.findall(r"\\includegraphics\[.*?\]\{(.*?)\}", source)
    assert figures
    assert all((tmp_path / name).read_bytes().startswith(b"%PDF") for name in figures)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_compiles(oddly_named, tmp_path):
    bk.report(oddly_named, tmp_path / "x.tex", title="Привет, 100% 中")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "x.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout.decode(errors="replace")[-2000:]


def test_the_command_writes_word(tmp_path, capsys):
    cli.main(["report", str(MODELS / "two_proportions.toml"), "-o", str(tmp_path / "x.docx")])
    printed = capsys.readouterr().out
    assert printed.startswith("The conclusion")
    assert len(printed.splitlines()) <= 25
    assert docx.Document(tmp_path / "x.docx").tables


def test_a_result_from_a_trace_says_so_and_its_program_reproduces_it(from_a_trace, tmp_path):
    model, trace, result = from_a_trace
    loaded = bk.load(bk.save(result, tmp_path / "x.nc"))
    assert "existing trace" in repr(loaded)
    assert "existing trace" in loaded.paragraph
    page = bk.report(loaded, tmp_path / "x.md").read_text("utf-8").replace("\\_", "_")
    assert re.search("You must supply your_model .* and your_trace", page)
    namespace = {"your_model": model, "your_trace": trace}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], namespace)
    assert namespace["result"].claims.equals(result.claims)
