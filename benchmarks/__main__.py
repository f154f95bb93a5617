"""Run with ``uv run python -m benchmarks``, or name some: ``... -m benchmarks sweep imports``."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from benchmarks import CASES, run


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
