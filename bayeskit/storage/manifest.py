"""A result as JSON and arrays, and back.

In the JSON, anything but a number, text or list is ``{kind: content}``. The kinds are ``array``,
``mapping``, ``tuple`` and those of the schema.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeskit.storage.container import Arrays, Json
from bayeskit.storage.schema import KINDS, kind_of


def pack(result: object) -> tuple[Json, Arrays]:
    arrays: dict[int, tuple[str, NDArray[Any]]] = {}  # by identity, so shared data are stored once

    def packed(value: object) -> Json:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return list(map(packed, value))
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
