"""Keeps compiled code on disk, where it can save time but never change or stop a fit.

Numba's and PyTensor's own caches would run an entry that is damaged, or older than the constants
that it holds. Ours compiles such an entry again and drops one that cannot be written. A temporary
folder stands in for a home folder that cannot be written to.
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
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bayeskit import internals, progress
from bayeskit.files import WriteError, replace_file, try_writing_in

_REMEDY = "set PYTENSOR_FLAGS=base_compiledir=FOLDER to a folder that you can write to"
_COMPILERS = ("numba", "llvmlite", "numpy")
_CHECKSUM_SIZE = hashlib.sha256().digest_size


@dataclass(frozen=True)
class CheckedFiles:
    """The files that hold one function's compiled forms, each starting with a checksum.

    The checksum covers the compilers' versions and ``source``, which identifies what the code was
    compiled from. So a stale file fails the check just as a damaged one does.
    """

    folder: Path | None  # None if there is nowhere to write
    name: str
    source: str

    def read(self, label: str) -> bytes | None:
        if self.folder:
            with suppress(OSError):
                stored = (self.folder / self._file_name(label)).read_bytes()
                checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
                return content if checksum == self._checksum(label, content) else None
        return None

    def write(self, label: str, content: bytes) -> None:
        if self.folder:
            with suppress(OSError):
                self.folder.mkdir(exist_ok=True)
                stored = self._checksum(label, content) + content
                replace_file(self.folder / self._file_name(label), stored)

    def _file_name(self, label: str) -> str:
        variant = hashlib.sha256(f"{sys.implementation.cache_tag} {label}".encode()).hexdigest()
        return f"{self.name}-{variant[:16]}.nbc"

    def _checksum(self, label: str, content: bytes) -> bytes:
        versions = [importlib.import_module(name).__version__ for name in _COMPILERS]
        origin = repr((self.name, label, self.source, sys.version, versions))
        return hashlib.sha256(origin.encode() + content).digest()


@cache
def package_digest() -> str:
    """Return a digest of all our source, since Numba freezes whatever a function imports."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


def import_pytensor() -> None:
    """Import PyTensor with a writable compile folder.

    Call this before anything else imports PyTensor, which makes its folders on import.
    """
    try:
        with _writable_compile_folder():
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
    """Show a compile's progress and let it be stopped. Explain a failure to write its files."""
    try:
        with progress.job("Compiling"), internals.between_passes(progress.pause):
            yield
    except OSError as error:
        raise WriteError(
            f"Cannot compile the model: {error}. Free some space, or set TMPDIR to a folder that "
            "you can write to."
        ) from error


def cached_njit[F: Callable[..., Any]](function: F) -> F:
    """Compile as ``numba.njit`` does, with a disk cache if there is anywhere to write."""
    return internals.cached_dispatcher(function, _files_of(function))


def jitable[F: Callable[..., Any]](function: F) -> F:
    """Let compiled code call a function. It is compiled and cached as part of each caller."""
    from numba.extending import register_jitable

    return register_jitable(error_model="numpy")(function)


def cached_cfunc(signature: str) -> Callable[[Callable[..., int]], Any]:
    """Compile as ``numba.cfunc`` does, with a disk cache if there is anywhere to write."""
    return lambda function: internals.cached_c_function(function, signature, _files_of(function))


def _files_of(function: Callable[..., Any]) -> CheckedFiles:
    folder = internals.numba_cache_folder(function)
    name = f"{function.__module__}.{function.__name__}"
    return CheckedFiles(Path(folder) if folder else None, name, package_digest())


def _user_chose_folder() -> bool:
    settings = os.environ.get("PYTENSOR_FLAGS", "")
    for name in os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep):
        with suppress(OSError):
            settings += Path(name).expanduser().read_text(errors="replace")
    return "base_compiledir" in settings


@contextmanager
def _writable_compile_folder() -> Iterator[None]:
    """Point PYTENSOR_FLAGS at a temporary folder, if the usual one cannot be written to.

    PyTensor reads this setting only from the environment, and only while it is imported.
    """
    if "pytensor" in sys.modules or _user_chose_folder() or not (folder := _substitute_folder()):
        yield
        return
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={shlex.quote(folder)}"
    try:
        yield
    finally:
        os.environ["PYTENSOR_FLAGS"] = flags
        if not flags:
            del os.environ["PYTENSOR_FLAGS"]


def _substitute_folder() -> str | None:
    """Return a temporary folder if PyTensor's usual one cannot be written to."""
    local = os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None
    usual = Path(local, "PyTensor") if local else Path.home() / ".pytensor"
    try:
        usual.mkdir(parents=True, exist_ok=True)
        try_writing_in(usual)
    except OSError as error:
        folder = tempfile.mkdtemp(prefix="bayeskit-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        warnings.warn(
            f"Cannot write to {usual} ({error.strerror}), so every run compiles its models anew. "
            f"To keep them, {_REMEDY}.",
            stacklevel=2,
        )
        return folder
    return None
