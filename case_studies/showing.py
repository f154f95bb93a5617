"""Lets a case study show its results in a terminal and in a notebook alike."""

import builtins
from pathlib import Path

OUTPUT = Path(__file__).resolve().parent / "output"
OUTPUT.mkdir(exist_ok=True)

_display = getattr(builtins, "display", None)  # a notebook provides it


def show(*results: object) -> None:
    """Print each result; a notebook gets its table instead."""
    for result in results:
        if _display and hasattr(result, "_repr_html_"):
            _display(result)
        else:
            print(result, end="\n\n")


def keep(figure, name: str) -> None:
    """Write a figure to the output folder; a notebook shows it too."""
    figure.savefig(OUTPUT / name, dpi=150)
    if _display:
        _display(figure)
