"""A result as a file: netCDF, followed by a checksum.

The top groups are a trace, as ArviZ expects it. The group ``bayeskit`` holds a JSON ``manifest``
and the arrays that it points to. In the JSON, anything but a number, text or list is
``{kind: content}``. The kinds are ``array``, ``mapping``, ``tuple`` and those of the schema.

The file ends with `_SEAL` and the SHA-256 of every byte before that. HDF5 ignores this ending, and
`from_bytes` checks it before HDF5 sees anything, since damage can make HDF5 crash or loop for ever.
"""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Mapping, Set
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayeskit.fitting import Fit
from bayeskit.storage.fits import Resampled, resampled_arrays, with_flat_elements
from bayeskit.storage.schema import KINDS, kind_of

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 3  # which only adds to 2: resampled arrays, and arrays that the trace holds
type Json = dict[str, Any] | list[Any] | str | float | None
type Arrays = Mapping[str, NDArray[Any]]
_TRACE_GROUPS = ("posterior", "sample_stats", "observed_data")
_SEAL = b"\nbayeskit sha256 "
_DIGEST_SIZE = 64  # in hexadecimal


class NewerFormat(Exception):
    """A later release wrote the file. The exception's argument is the file's format number."""


def pack(result: object, traced: Mapping[int, str] = MappingProxyType({})) -> tuple[Json, Arrays]:
    """Return the manifest and its arrays, less those whose identities the trace has names for."""
    resampled: dict[int, Resampled] = {}
    arrays: dict[int, tuple[str, NDArray[Any]]] = {}  # by identity, so shared data are stored once

    def packed(value: object) -> Json:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return list(map(packed, value))
        if isinstance(value, Fit):
            resampled.update(resampled_arrays(value))
        if isinstance(value, np.ndarray) and id(value) in traced:
            return {"array": f"posterior/{traced[id(value)]}"}
        if isinstance(value, np.ndarray) and id(value) in resampled:
            return packed(resampled[id(value)])
        if isinstance(value, np.ndarray):
            return {"array": arrays.setdefault(id(value), (f"array{len(arrays)}", value))[0]}
        if name := kind_of(value):
            return {name: {key: packed(read(value)) for key, read in KINDS[name].readers.items()}}
        if isinstance(value, Mapping):
            return {"mapping": [[packed(key), packed(item)] for key, item in value.items()]}
        if isinstance(value, tuple | Set) and not hasattr(value, "_fields"):
            return {"tuple": list(map(packed, value))}
        raise TypeError(f"The storage schema has no kind for {type(value).__name__}.")

    return packed(result), dict(arrays.values())


def unpack(value: Json, arrays: Arrays) -> Any:
    if isinstance(value, list):
        return [unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((name, content),) = value.items()
    if name == "array":
        return arrays[content]
    if name in ("mapping", "tuple"):
        return (dict if name == "mapping" else tuple)(unpack(content, arrays))
    kind = KINDS[name]
    # Optional keys come without a new format: older files lack them, and older releases skip them.
    return kind.make(
        **{key: unpack(content[key], arrays) for key in kind.readers if key in content}
    )


def to_bytes(document: Json, arrays: Arrays, trace: xr.DataTree | None) -> bytes:
    import xarray as xr

    stored = {"manifest": np.frombuffer(json.dumps(document).encode(), np.uint8), **arrays}
    # Arrays of one shape share their dimensions, each of which costs as much to write as an array.
    variables = {
        name: ([f"axis{axis}_{size}" for axis, size in enumerate(array.shape)], array)
        for name, array in stored.items()
    }
    groups = {"/": xr.Dataset(attrs={"bayeskit_format": FORMAT})}
    if trace is not None:
        groups |= {name: _with_storable_labels(trace[name].to_dataset()) for name in _TRACE_GROUPS}
    groups["bayeskit"] = xr.Dataset(variables)
    netcdf = xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf")
    return b"".join([netcdf, _SEAL, _digest(netcdf)])


def from_bytes(content: bytes) -> tuple[int, Json, Arrays, Arrays]:
    """Return the format number, the manifest, its arrays, and the trace's posterior draws."""
    import h5py

    netcdf = memoryview(content)[: -len(_SEAL) - _DIGEST_SIZE]
    sealed = content.startswith(_SEAL, len(netcdf))
    if sealed and not content.endswith(_digest(netcdf)):
        raise ValueError("its checksum does not match")
    # Not through xarray, which reads HDF5's heap of strings: that is where damage to a file
    # without a checksum would hang it.
    with h5py.File(io.BytesIO(content)) as file:
        version = int(np.asarray(file.attrs["bayeskit_format"]).item())
        if version > FORMAT:
            raise NewerFormat(version)
        if version != 1 and not sealed:
            raise ValueError("its checksum is missing")
        # xarray writes booleans as bytes, and marks them with the attribute "dtype".
        arrays = {
            name: np.asarray(dataset[()], bool if "dtype" in dataset.attrs else None)
            for name, dataset in file["bayeskit"].items()
            if "_" not in name  # the others are netCDF's dimensions
        }
        posterior = {
            name: dataset[()]
            for name, dataset in file.get("posterior", {}).items()
            if dataset.ndim > 1
        }
    arrays |= {f"posterior/{name}": with_flat_elements(x) for name, x in posterior.items()}
    return version, json.loads(arrays.pop("manifest").tobytes()), arrays, posterior


def _digest(content: bytes | memoryview) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _with_storable_labels(group: xr.Dataset) -> xr.Dataset:
    """Turn coordinate labels into text, unless they are numbers or times without a zone.

    netCDF holds nothing else.
    """
    texts = {
        dim: list(map(str, labels))
        for dim, labels in group.indexes.items()
        if not isinstance(labels.dtype, np.dtype) or labels.dtype == object
    }
    return group.assign_coords(texts)
