"""The examples in the README and the manual run, and so do the study files that they show."""

import re
import tomllib
from pathlib import Path

import pytest

import bayeskit as bk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in blocks(page, "toml"):
        if "model" in tomllib.loads(text):
            Path("study.toml").write_text(text, "utf-8")
    for text in blocks(page, "csv"):
        Path("schools.csv").write_text(text, "utf-8")
    namespace = {"bk": bk, "__name__": __name__}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), namespace)
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
