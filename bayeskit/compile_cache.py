"""Keeps the disk caches of PyTensor and Numba from stopping a fit.

A cache only saves time. So a damaged entry is compiled again, an entry that cannot be written is
dropped, and a temporary folder stands in for a home folder that cannot be written to.
"""

import atexit
import importlib
import os
import shlex
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bayeskit.files import WriteError, try_writing_in
from bayeskit.internals import guard_numba_cache

_REMEDY = "set PYTENSOR_FLAGS=base_compiledir=FOLDER to a folder that you can write to"


def import_pytensor() -> None:
    """Call it before anything else imports PyTensor, which makes its folders on import."""
    guard_numba_cache()
    try:
        if "pytensor" not in sys.modules and not _user_chose_folder():
            _replace_unwritable_folder()
        importlib.import_module("pytensor.link.numba.cache")
    except (OSError, ValueError) as error:
        if isinstance(error, ValueError) and "compiledir" not in str(error):
            raise
        raise WriteError(
            f"PyTensor has nowhere to keep compiled code ({error}). Free some space, or {_REMEDY}, "
            "and start Python again."
        ) from error


@contextmanager
def compiling() -> Iterator[None]:
    """PyTensor writes the source that it generates to temporary files, cache or no cache."""
    try:
        yield
    except OSError as error:
        raise WriteError(
            f"Cannot compile the model: {error}. Free some space, or set TMPDIR to a folder that "
            "you can write to."
        ) from error


def cached_njit[F: Callable[..., Any]](function: F) -> F:
    """``numba.njit``, cached on disk if there is anywhere to write."""
    import numba

    guard_numba_cache()
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Numba found no folder
        compiled.enable_caching()
    return compiled


def jitable[F: Callable[..., Any]](function: F) -> F:
    """For a function that only compiled code calls, and that is cached as a part of that."""
    from numba.extending import register_jitable

    return register_jitable(error_model="numpy")(function)


def cached_cfunc(signature: str) -> Callable[[Callable[..., int]], Any]:
    """``numba.cfunc``, likewise."""
    import numba

    def compiled(function: Callable[..., int]) -> Any:
        guard_numba_cache()
        with suppress(RuntimeError):
            return numba.cfunc(signature, cache=True)(function)
        return numba.cfunc(signature)(function)

    return compiled


def _user_chose_folder() -> bool:
    settings = os.environ.get("PYTENSOR_FLAGS", "")
    for name in os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep):
        with suppress(OSError):
            settings += Path(name).expanduser().read_text(errors="replace")
    return "base_compiledir" in settings


def _replace_unwritable_folder() -> None:
    local = os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None
    usual = Path(local, "PyTensor") if local else Path.home() / ".pytensor"
    try:
        usual.mkdir(parents=True, exist_ok=True)
        try_writing_in(usual)
    except OSError as error:
        folder = tempfile.mkdtemp(prefix="bayeskit-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        flags = os.environ.get("PYTENSOR_FLAGS", "")
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={shlex.quote(folder)}"
        warnings.warn(
            f"Cannot write to {usual} ({error.strerror}), so every run compiles its models anew. "
            f"To keep them, {_REMEDY}.",
            stacklevel=2,
        )
