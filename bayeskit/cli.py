"""The ``bayeskit`` command."""

from __future__ import annotations

import argparse
import io
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from bayeskit import __version__
from bayeskit.errors import InferenceError, InputError, unknown_name
from bayeskit.files import write_atomically

# The wheel ships the checkout's models/ folder inside the package.
_PACKAGE = Path(__file__).parent
_FOLDERS = _PACKAGE / "examples", _PACKAGE.parent / "models"


def _examples() -> dict[str, Path]:
    folder = next(filter(Path.is_dir, _FOLDERS))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _report(study: Path, output: Path | None) -> None:
    # Imported here, so that --help answers at once.
    from bayeskit.planning import Design
    from bayeskit.reporting import checked_path, report
    from bayeskit.study import run_study

    target = checked_path(output or f"{study.stem}.html")
    result = run_study(study)
    report(result, target)
    if isinstance(result, Design):
        print(*filter(None, [result.title, repr(result)]), f"Report: {target}", sep="\n\n")
        return
    findings = [sweep.sentence for sweep in result.sweeps]
    findings += [further.sentence for further in (result.design, result.bounds) if further]
    about = f"{result.title} {result.baseline.model.describe()}".strip()
    ending = f"{about}\nVerdict: {result.verdict}\nReport: {target}"
    print(*filter(None, [repr(result), " ".join(findings), ending]), sep="\n\n")


def _new(model: str, output: Path | None) -> None:
    if model not in (examples := _examples()):
        raise unknown_name("model", model, examples)
    target = output or Path(examples[model].name)
    if target.exists():
        raise InputError(f"{target} already exists. Name another file with -o.")
    study = examples[model].read_bytes()
    files = {target: study}
    for name in re.findall(r'(?m)^file = "(.*)"', study.decode()):
        files[target.with_name(name)] = examples[model].with_name(name).read_bytes()
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} already exists, with other data. Name another folder with -o."
            )
    for path, content in files.items():
        write_atomically(path, content)
    print(f"Wrote {' and '.join(map(str, files))}. Edit, then run: bayeskit report {target}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "bayeskit", description="Does my conclusion depend on my prior?"
    )
    parser.add_argument("--version", action="version", version=f"bayeskit {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    command = commands.add_parser("report", help="run a study file and write its report")
    command.add_argument("study", type=Path, metavar="STUDY.toml", help="the study file")
    where = "an .html, .docx, .tex, .md or .json file (default: STUDY.html in the current folder)"
    command.add_argument("-o", "--output", type=Path, metavar="FILE", help=where)
    command.set_defaults(run=_report)

    command = commands.add_parser(
        "new", help="write a study file to edit, with any data file that it reads"
    )
    command.add_argument("model", metavar="MODEL", help=", ".join(_examples()))
    where = "where to write it (default: MODEL.toml in the current folder)"
    command.add_argument("-o", "--output", type=Path, metavar="FILE", help=where)
    command.set_defaults(run=_new)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A title may hold characters that the console's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"bayeskit: {message}\n"
    options = vars(_parser().parse_args(arguments))
    try:
        options.pop("run")(**options)
    except (InputError, InferenceError, OSError) as error:
        print(f"bayeskit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
