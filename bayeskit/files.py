"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from pathlib import Path

from bayeskit.errors import InputError


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path={path!r:.60} must be a file's name, as text or a Path.")
    return Path(path).expanduser()


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path.name}: the folder {path.parent} does not exist.")


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    check_writable(path)
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
