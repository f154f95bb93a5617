"""Saving results as one netCDF file. Loading runs no code from the file.

`save` and `load` are the way in. `schema` says what is stored of each kind of result, with help
from `fits` and `models`. `container` turns that into a file and back, and `format_1` brings older
files up to date.
"""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from bayeskit import progress
from bayeskit.compare import Sensitivity
from bayeskit.errors import InputError
from bayeskit.files import as_path, check_writable, write_atomically
from bayeskit.fitting import Fit, trace
from bayeskit.planning import Design
from bayeskit.robustness import Sweep
from bayeskit.storage import container, format_1
from bayeskit.storage.fits import restore_groups, traced_arrays

_SIGNS_OF_DAMAGE = AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError


def save(x: Fit | Sensitivity | Sweep | Design, path: str | PathLike[str]) -> Path:
    """Write a fit, comparison, sweep or design. An old file is replaced only on success.

    Examples
    --------
    >>> import tempfile
    >>> fit = bk.fit(bk.coin_bias(20, 9), seed=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bk.load(bk.save(fit, f"{folder}/coin.nc")).summary().equals(fit.summary())
    True
    """
    if not isinstance(x, Fit | Sensitivity | Sweep | Design):
        raise InputError(
            f"Cannot save a {type(x).__name__}. Give the result of bk.fit, bk.sensitivity, "
            "bk.sweep or bk.design first, and the path second."
        )
    check_writable(target := as_path(path))
    with progress.job("Saving"):
        fit = _traced_fit(x)
        tree = trace.stored(fit.quantities, fit.sample.stats) if fit else None
        traced = traced_arrays(fit, tree["posterior"].data_vars) if fit and tree else {}
        write_atomically(target, container.to_bytes(*container.pack(x, traced), tree))
    return target


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` wrote. It gives the same tables and report, without sampling."""
    file = as_path(path)
    try:
        if not file.is_file():
            raise InputError(f"There is no file {file}. Check the path.")
        content = file.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {file}: {error.strerror}. Check its permissions, or use another copy."
        ) from error
    try:
        version, document, arrays, posterior = container.from_bytes(content)
        if version == 1:
            format_1.check_draws(document, arrays, posterior)
            document = format_1.migrate(document)
        result = container.unpack(document, arrays)
        if fit := _traced_fit(result):
            restore_groups(fit, posterior)
        return result
    except container.NewerFormat as error:
        raise InputError(f"{file} has format {error}, so it needs a newer bayeskit.") from None
    except InputError as error:
        raise InputError(f"Cannot load {file}: {error}") from error
    except _SIGNS_OF_DAMAGE as error:
        raise InputError(
            f"{file} was not written by bk.save, or it is damaged or was changed since. "
            "Use another copy, or run the analysis again."
        ) from error


def _traced_fit(result: Fit | Sensitivity | Sweep | Design) -> Fit | None:
    """Return the fit whose trace ArviZ finds in the file, if the result has one."""
    if isinstance(result, Sensitivity):
        return result.baseline
    return result if isinstance(result, Fit) else None
