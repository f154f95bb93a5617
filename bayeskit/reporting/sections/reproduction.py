"""What it takes to make the report again."""

from __future__ import annotations

from collections.abc import Iterator

from bayeskit.compare.result import Sensitivity
from bayeskit.reporting.blocks import Block, Code, Section
from bayeskit.reporting.focus import compares
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.recipe import digest, program


def recipe(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if study := result.study:
        how, code = "Give this study file to the command bayeskit report.", Code(study, "toml")
    else:
        how, code = "Run this program.", Code(program(result), "python")
    software = ", ".join(f"{name} {version}" for name, version in result.software.items())
    blocks: list[Block] = [
        code,
        "A report on the same data has this same SHA-256 digest of them:",
        Code(digest(result.baseline.model)),
        f"Software{'' if compares(result) else ' that wrote this report'}: {software}.",
    ]
    yield Section("Reproducing this report", f"{how} Seed {result.seed}.", blocks)
