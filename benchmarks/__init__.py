"""bayeskit beside its peers, timed in one run."""

from benchmarks import (  # noqa: F401  (fill CASES)
    calls,
    designs,
    everyday,
    gallery,
    hierarchies,
    processes,
    scaling,
)
from benchmarks.timing import CASES, silence


def run(name: str) -> None:
    silence()
    for line in CASES[name]():
        print(line, flush=True)
