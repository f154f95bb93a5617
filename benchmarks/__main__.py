"""Run with ``uv run python -m benchmarks``, or name some: ``... -m benchmarks sweep imports``."""

import argparse
import compileall
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import bayeskit
from benchmarks import CASES, run


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    compileall.compile_dir(Path(bayeskit.__file__).parent, quiet=1)  # as an installer does
    for name in parser.parse_args().names or CASES:
        if name not in CASES:
            parser.error(f"Unknown benchmark {name}. Choose from: {', '.join(CASES)}.")
        # A process each, so that no case inherits another's compiled code or memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(run, name).result()


if __name__ == "__main__":
    main()
