"""bayeskit beside its peers, timed in one run."""

import logging
import warnings

from benchmarks import (  # noqa: F401  (fill CASES)
    calls,
    designs,
    everyday,
    hierarchies,
    processes,
    real_models,
    scaling,
)
from benchmarks.timing import CASES


def run(name: str) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    for line in CASES[name]():
        print(line, flush=True)
