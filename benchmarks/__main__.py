"""Run with ``uv run python -m benchmarks``, or name some: ``... -m benchmarks sweep imports``."""

import argparse
import logging
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

from benchmarks import calls, hierarchies, processes, scaling
from benchmarks.timing import CASES

MODULES = processes, calls, hierarchies, scaling  # importing them registers their cases


def run(name: str) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    for line in CASES[name]():
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    for name in parser.parse_args().names or CASES:
        if name not in CASES:
            parser.error(f"Unknown benchmark {name}. Choose from: {', '.join(CASES)}.")
        # A process each, so that no case inherits another's compiled code or memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(run, name).result()


if __name__ == "__main__":
    main()
