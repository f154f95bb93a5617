"""The software that a result records."""

import platform
from importlib import metadata

_LIBRARIES = ("bayeskit", "pymc", "pytensor", "nutpie", "arviz-stats", "numpy", "scipy")


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return libraries | {"Python": platform.python_version()}
