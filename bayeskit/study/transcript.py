"""A study file as its report quotes it: with its seed, and without folders or long data.

It is written anew from what was read, since a comment may hold anything.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath

from bayeskit.reporting.tables import is_shown


def transcript(study: Mapping[str, object], seed: int) -> str:
    settings = {key: own for key, own in study.items() if not isinstance(own, dict | list)}
    lines = list(_lines(settings | {"seed": seed}))
    for name, value in study.items():
        if isinstance(value, dict):
            lines += ["", f"[{name}]", *(_data(value) if name == "data" else _lines(value))]
        for table in value if isinstance(value, list) else ():
            lines += ["", f"[[{name}]]", *_lines(table)]
    return "\n".join(lines)


def _data(table: Mapping[str, object]) -> Iterator[str]:
    for key, value in table.items():
        yield (
            _line(key, value) if is_shown(value) else f"# {_key(key)} = the values, not shown here"
        )


def _lines(table: Mapping[str, object]) -> Iterator[str]:
    return (_line(key, value) for key, value in table.items())


def _line(key: str, value: object) -> str:
    if key == "file":  # a Windows path may have either separator
        value = PureWindowsPath(str(value)).name
    return f"{_key(key)} = {_value(value)}"


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_lines(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)
