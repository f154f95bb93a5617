"""Saving results as one netCDF file.

The file's top groups are the trace of the fit, or of the baseline, as ArviZ expects it. The group
``bayeskit`` holds the rest: a JSON ``manifest`` and the arrays that it points to. In the manifest,
anything but a number, text or list is ``{kind: content}``. Loading runs no code from the file.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayeskit import progress
from bayeskit.decisions.claims import Claim
from bayeskit.decisions.estimate import Estimate
from bayeskit.decisions.predictive_checks import Replicated
from bayeskit.errors import InferenceError, InputError
from bayeskit.factories import Model
from bayeskit.factories.likelihood import LATENT
from bayeskit.factories.registry import build
from bayeskit.factories.stand_in import StandIn
from bayeskit.files import as_path, check_writable, write_atomically
from bayeskit.inference import Fit
from bayeskit.inference.diagnostics import Diagnostics, Mixing
from bayeskit.inference.evidence import Evidence
from bayeskit.inference.exact import Exact
from bayeskit.inference.sample import Sample
from bayeskit.priors import Origin, Point, Prior, prior
from bayeskit.robustness.alternatives import Alternative
from bayeskit.robustness.comparison import Sensitivity
from bayeskit.robustness.contamination import Bounds
from bayeskit.robustness.sweep_result import Sweep

FORMAT = 1

# Stored field by field, so their fields are part of the format: a change needs a migration.
_RECORDS: dict[str, Any] = {
    "alternative": Alternative,
    "bounds": Bounds,
    "diagnostics": Diagnostics,
    "estimate": Estimate,
    "evidence": Evidence,
    "mixing": Mixing,
    "origin": Origin,
    "point": Point,
    "replicated": Replicated,
    "sensitivity": Sensitivity,
    "sweep": Sweep,
}
_KINDS = {record: kind for kind, record in _RECORDS.items()}


def save(x: Fit | Sensitivity | Sweep, path: str | PathLike[str]) -> Path:
    """Write a fit, a sensitivity result or a sweep. An old file is replaced only on success.

    Examples
    --------
    >>> import tempfile
    >>> fit = bk.fit(bk.coin_bias(20, 9), seed=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bk.load(bk.save(fit, f"{folder}/coin.nc")).summary().equals(fit.summary())
    True
    """
    import xarray as xr

    if not isinstance(x, Fit | Sensitivity | Sweep):
        raise InputError(
            f"Cannot save a {type(x).__name__}. Give the result of bk.fit, bk.sensitivity or "
            "bk.sweep first, and the path second."
        )
    check_writable(target := as_path(path))
    with progress.job("Saving"):
        packer = _Packer()
        manifest = np.frombuffer(json.dumps(packer.pack(x)).encode(), np.uint8)
        arrays = {"manifest": manifest, **dict(packer.arrays.values())}
        variables = {
            name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
            for name, array in arrays.items()
        }
        shown = x.baseline if isinstance(x, Sensitivity) else x
        tree = shown.trace.copy() if isinstance(shown, Fit) else xr.DataTree()
        tree["bayeskit"] = xr.Dataset(variables)
        tree.attrs["bayeskit_format"] = FORMAT
        write_atomically(target, tree.to_netcdf(engine="h5netcdf"))
    return target


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` wrote. It gives the same tables and report, without sampling."""
    import xarray as xr

    file = as_path(path)
    if not file.is_file():
        raise InputError(f"There is no file {file}. Check the path.")
    try:
        with xr.open_datatree(file, engine="h5netcdf") as tree:
            version = int(tree.attrs["bayeskit_format"])
            if version > FORMAT:
                raise InputError(f"{file} has format {version}, so it needs a newer bayeskit.")
            arrays = {str(name): own.values for name, own in tree["bayeskit"].data_vars.items()}
        return _unpack(json.loads(arrays["manifest"].tobytes()), arrays)
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError) as error:
        raise InputError(f"{file} was not written by bk.save, or it is damaged.") from error


class _Packer:
    def __init__(self) -> None:
        self.arrays: dict[int, tuple[str, Any]] = {}  # by identity, so shared data are stored once

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return [self.pack(item) for item in value]
        if isinstance(value, np.ndarray):
            entry = self.arrays.setdefault(id(value), (f"array{len(self.arrays)}", value))
            return {"array": entry[0]}
        if (parts := _parts(value)) is not None:
            kind, fields = parts
            return {kind: {name: self.pack(field) for name, field in fields.items()}}
        if isinstance(value, Mapping):
            return {"mapping": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        return {"tuple": [self.pack(item) for item in value]}


def _unpack(value: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return arrays[content]
    if kind in ("mapping", "tuple"):
        return (dict if kind == "mapping" else tuple)(_unpack(content, arrays))
    return _MAKERS[kind](**{name: _unpack(field, arrays) for name, field in content.items()})


def _parts(value: Any) -> tuple[str, Mapping[str, Any]] | None:
    """The kind of a value, and the arguments of its maker."""
    import pandas as pd

    match value:
        case Prior():
            return "prior", {"text": str(value), "origin": value.origin}
        case Claim():
            return "claim", {"given": str(value)}
        case Model(likelihood, slots) if likelihood.opaque:
            return "pymc_model", {"facts": StandIn.of(value).facts, "slots": slots}
        case Model(likelihood, slots):
            return "model", {
                "factory": likelihood.factory,
                "data": likelihood.arguments,
                "priors": slots,
            }
        case Fit():
            return "fit", _fit_parts(value)
        case pd.DataFrame():
            columns = {
                name: own.to_numpy() if own.dtype.kind in "bif" else own.tolist()
                for name, own in value.items()
            }
            return "table", {
                "columns": columns,
                "index": value.index.tolist(),
                "name": value.index.name,
            }
        case Sensitivity():
            _ = value.checks, value.priors, value.software  # so that the memo holds them
    if (kind := _KINDS.get(type(value))) is None:
        return None
    if isinstance(value, tuple):
        return kind, value._asdict()  # type: ignore[attr-defined]
    return kind, {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _fit_parts(fit: Fit) -> dict[str, Any]:
    """With everything that could not be worked out again from the draws alone."""
    fit.statistics()
    fit.statistics(groups=False)
    memo = {("weights", name): fit.component_weights(name) for name in fit.mixtures}
    if fit.model.proper and not fit.exact:
        with suppress(InferenceError):
            _ = fit.evidence
    points = {name: point for name, point in fit.sample.points.items() if name != LATENT}
    return {
        **{name: vars(fit)[name] for name in ("model", "method", "seed", "shape", "diagnostics")},
        "points": points,
        "stats": fit.sample.stats,
        "derived": {name: own for name, own in fit.quantities.arrays.items() if name not in points},
        "memo": fit.memo | memo,
    }


def _fit(model: Model, points: Any, stats: Any, derived: Any, **rest: Any) -> Fit:
    return Fit(model, exact=Exact.of(model), drawn=Sample(points, stats, derived=derived), **rest)


def _table(columns: Mapping[str, Any], index: list[Any], name: str | None) -> Any:
    import pandas as pd

    return pd.DataFrame(columns, pd.Index(index, name=name))


_MAKERS: dict[str, Callable[..., Any]] = _RECORDS | {
    "claim": Claim.of,
    "fit": _fit,
    "model": build,
    "prior": lambda text, origin: prior(text).with_origin(origin) if origin else prior(text),
    "pymc_model": lambda facts, slots: Model(StandIn(facts), slots),
    "table": _table,
}
