"""Keeps the disk caches of PyTensor and Numba from stopping a fit.

A cache only saves time. So a damaged entry is compiled again, an entry that cannot be written is
dropped, and a temporary folder stands in for a home folder that cannot be written to.
"""

import atexit
import hashlib
import importlib
import os
import shlex
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from bayeskit.files import WriteError, try_writing_in

_REMEDY = "set PYTENSOR_FLAGS=base_compiledir=FOLDER to a folder that you can write to"
_SEAL = b"bayeskit sha256 "
_DIGEST_SIZE = 32


def import_pytensor() -> None:
    """Call it before anything else imports PyTensor, which makes its folders on import."""
    _guard_numba_cache()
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


def cached_njit[F: Callable[..., Any]](function: F, **options: object) -> F:
    """``numba.njit``, cached on disk if there is anywhere to write."""
    import numba

    _guard_numba_cache()
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # Numba found no folder
        compiled.enable_caching()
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


@cache
def _guard_numba_cache() -> None:
    """Numba reads its cache at a function's first call, wherever that is, and has no hook for it.

    Damaged machine code would crash the process, so entries gain a checksum. It follows the
    pickle, where a Numba without this guard ignores it.
    """
    from numba.core.caching import IndexDataCacheFile as Entries

    load_index, load_data = Entries._load_index, Entries._load_data
    dump, save = Entries._dump, Entries.save

    def index_or_nothing(entries: Entries) -> object:
        with suppress(Exception):  # a damaged pickle can raise anything
            return load_index(entries)
        return {}

    def data_or_nothing(entries: Entries, name: str) -> object:
        with suppress(Exception):
            content = Path(entries._data_path(name)).read_bytes()
            pickled = content[: -len(_SEAL) - _DIGEST_SIZE]
            if not content.startswith(_SEAL, len(pickled)) or content == _sealed(pickled):
                return load_data(entries, name)
        return None

    def save_if_possible(entries: Entries, key: object, data: object) -> None:
        try:
            save(entries, key, data)
        except OSError:
            with suppress(OSError):  # the index is written first, and may now name stale code
                os.unlink(entries._index_path)

    Entries._load_index, Entries._load_data = index_or_nothing, data_or_nothing
    Entries._dump = lambda entries, data: _sealed(dump(entries, data))
    Entries.save = save_if_possible


def _sealed(content: bytes) -> bytes:
    return content + _SEAL + hashlib.sha256(content).digest()
