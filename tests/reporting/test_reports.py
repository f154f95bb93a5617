import base64
import html
import json
import re
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from markdown_it import MarkdownIt

import bayeskit as bk

AWKWARD = [
    "<script>alert(1)</script>",
    "a | b",
    "$x$ and $\\frac{",
    "Zürich, 東京",
    "_under_ *star* `tick` [link](x) ~~gone~~ &amp; #",
    "long " * 60 + "label",
]


@pytest.fixture(scope="module")
def patties():
    model, claim = bk.patty_tasting(13, 16), "P(theta > 0.6) >= 0.95"
    priors = {"Jeffreys": "jeffreys", "Skeptical": bk.elicit(bk.Beta, mean=0.5, sd=0.05**0.5)}
    result = bk.sensitivity(model, priors, claim, {"Skeptical": "Leans to guessing."}, seed=1)
    sweep = bk.sweep(model, "Beta(a, a)", {"a": [0.5, 1, 2, 4]}, claim=claim, method="exact")
    return result.with_sweep(sweep)


@pytest.fixture(scope="module")
def awkward():
    model = bk.hierarchical_normal(range(6), [2] * 6, "Normal(0, 5)", "HalfNormal(5)", AWKWARD)
    priors = {name: {"mu": bk.Normal(index, 5)} for index, name in enumerate(AWKWARD)}
    claim = f"P(theta[{AWKWARD[0]}] > -9) >= 0.5"
    return bk.sensitivity(model, priors, claim, dict(zip(AWKWARD, AWKWARD, strict=True)), seed=1)


def written(result, path, **options):
    return bk.report(result, path, **options).read_text("utf-8")


def pictures(page):
    return [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)"', page)]


def test_html_opens_with_the_verdict_and_needs_no_network(patties, tmp_path):
    settings = dict(mpl.rcParams)
    page = written(patties, tmp_path / "patty.html")
    assert page.index("The conclusion depends on the prior.") < page.index("<h2>")
    assert page.index("a = 1.16 ") < page.index("<h2>")
    for expected in ("Leans to guessing.", "mean = 0.5", "a = 1.16 ", "Seed 1.", "R-hat", "pymc"):
        assert expected in page
    assert len(pictures(page)) == 8
    assert not re.search(r"https?:|<script|<link", page)
    assert dict(mpl.rcParams) == settings


def test_only_the_conflict_check_says_conflict(tmp_path):
    for positives, accused in [(15, False), (50, True)]:
        model = bk.drug_testing(positives, 100, "Beta(3.4, 23)")
        result = bk.sensitivity(model, {"Flat": "flat"}, method="exact", seed=1)
        assert ("conflict" in written(result, tmp_path / "drugs.md")) == accused


def test_json_holds_the_numbers(patties, tmp_path):
    content = json.loads(written(patties, tmp_path / "patty.json"))
    assert (content["verdict"], content["seed"]) == ("depends on the prior", 1)
    assert [row["mean"] for row in content["table"]] == patties.table["mean"].tolist()
    assert [row["holds"] for row in content["claims"]] == [True, True, False]
    assert content["sweeps"][0]["tipping_points"] == pytest.approx([1.16463], abs=1e-5)


def test_what_does_not_exist_is_undefined(tmp_path):
    result = bk.sensitivity(bk.cauchy_location([3.0]), {"Near": "Normal(0, 5)"}, method="exact")
    assert "| baseline | undefined | undefined | 3" in written(result, tmp_path / "one.md")
    assert json.loads(written(result, tmp_path / "one.json"))["table"][0]["mean"] is None


def test_the_report_says_what_the_data_do_not_identify(tmp_path):
    model = bk.drug_testing(15, 100, "Beta(3.4, 23)", "Beta(90, 10)", "Beta(95, 5)")
    result = bk.sensitivity(model, {"Flat": "flat"}, "P(theta < 0.5) >= 0.9", seed=1)
    assert "do not identify theta" in written(result, tmp_path / "drugs.md")


def test_users_text_stays_text_in_html_and_figures(awkward, tmp_path):
    page = written(awkward, tmp_path / "report.html", title=AWKWARD[0])
    assert "<script" not in page
    cells = {html.unescape(cell) for cell in re.findall(r"<td[^>]*>(.*?)</td>", page)}
    assert set(AWKWARD) < cells
    drawn = {text for svg in pictures(page) for text in ElementTree.fromstring(svg).itertext()}
    assert set(AWKWARD[:4]) < drawn


def test_users_text_stays_text_in_markdown(awkward, tmp_path):
    source = written(awkward, tmp_path / "report.md", title=AWKWARD[4])
    page = MarkdownIt().enable(["table", "strikethrough"]).render(source)
    tags = {"h1", "h2", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    tags |= {"ul", "li", "img", "pre", "code"}
    assert set(re.findall(r"<(\w+)", page)) <= tags
    assert html.unescape(re.findall(r"<h1>(.*)</h1>", page)[0]) == AWKWARD[4]
    assert set(AWKWARD) < {html.unescape(cell) for cell in re.findall(r"<td>(.*?)</td>", page)}


def test_many_groups_show_a_selection(tmp_path):
    y = np.random.default_rng(0).normal(size=3000) * 2
    model = bk.hierarchical_normal(y, 1, "Normal(0, 5)", "HalfNormal(5)")
    result = bk.sensitivity(model, {"Wide": {"mu": "Normal(0, 50)"}}, "P(mu < 1) > 0.9", seed=1)
    source = written(result, tmp_path / "many.md")
    assert "These 30 of 3,000" in source
    assert source.count("\n") < 260


@pytest.mark.parametrize(
    ("name", "message"),
    [("report.pdf", ".html, .md, .docx, .tex, .json"), ("missing/report.md", "not exist")],
)
def test_bad_paths(patties, tmp_path, name, message):
    with pytest.raises(bk.InputError, match=message):
        bk.report(patties, tmp_path / name)
