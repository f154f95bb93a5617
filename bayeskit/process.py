"""Shares the process with the user's threads, and leaves it as it was found.

The libraries that we call change the warning filters and their settings for a moment, then restore
the values that they saw. If two threads overlap in this, one restores the other's temporary values
for good. So our threads take turns, under one lock.
"""

import re
import signal
import sys
import threading
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

_lock = threading.RLock()
_ctrl_c = threading.local()  # ``pending`` is only ever true in the main thread

# An exception in these can be swallowed by a C callback, which may then crash the process, or can
# leave a compiler or a module half set up.
_UNINTERRUPTIBLE = {"numba", "llvmlite", "importlib"}
# An exception in these could skip the restoring of a setting or the release of the lock.
_RESTORING = {__name__, "contextlib", "warnings", "pytensor.configparser"}


@contextmanager
def exclusive() -> Iterator[None]:
    """Hold the lock under which our threads take turns. It nests, and can be used as a decorator.

    While it is held, Ctrl-C is raised only where that is safe, and at the latest when the block
    ends.
    """
    with _lock, _ctrl_c_guarded():
        yield
        raise_pending_ctrl_c()


@contextmanager
def others_admitted() -> Iterator[None]:
    """Release the lock while this thread waits for native code or for another thread.

    Only one level is released. A thread in nested `exclusive` blocks may have changed a setting, so
    the other threads then go on waiting.
    """
    released = False
    try:
        with suppress(RuntimeError):  # this thread does not hold the lock
            _lock.release()
            released = True
        yield
    finally:
        if released:
            _lock.acquire()


def result_of[T](future: Future[T], meanwhile: Callable[[], None] = lambda: None) -> T:
    """Return a future's result, releasing the lock so that the executor's thread can take it.

    ``meanwhile`` is called a few times a second while it waits.
    """
    with others_admitted():
        while not wait([future], timeout=0.2).done:
            meanwhile()
        return future.result()


def mapped[T](
    executor: Executor | None, work: Callable[..., T], *items: Iterable[Any]
) -> Iterator[T]:
    """Map ``work`` over the items in order, using the executor if there is one."""
    if not executor:
        yield from map(work, *items)
        return
    futures = deque(executor.submit(work, *each) for each in zip(*items, strict=False))
    try:
        while futures:
            yield result_of(futures.popleft())
    finally:
        for future in futures:
            future.cancel()


def raise_pending_ctrl_c() -> None:
    """Raise a Ctrl-C that had to wait, or that a library swallowed."""
    if getattr(_ctrl_c, "pending", False):
        raise KeyboardInterrupt


@contextmanager
def _ctrl_c_guarded() -> Iterator[None]:
    """Defer Ctrl-C to a safe moment, unless the program has installed a signal handler."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _on_ctrl_c)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pending, _ctrl_c.pending = getattr(_ctrl_c, "pending", False), False
        if pending and not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt


def _on_ctrl_c(_signal: int, frame: FrameType | None) -> None:
    _ctrl_c.pending = True
    modules = [str(caller.f_globals.get("__name__")) for caller, _ in traceback.walk_stack(frame)]
    packages = {module.partition(".")[0] for module in modules}
    if modules[0] not in _RESTORING and packages.isdisjoint(_UNINTERRUPTIBLE):
        raise KeyboardInterrupt


@contextmanager
def silenced(message: str = "") -> Iterator[None]:
    """Ignore this thread's warnings whose text starts with the regular expression ``message``.

    ``warnings.catch_warnings`` would hide those of the user's other threads too.
    """
    with exclusive():
        pattern = _ThreadPattern(message)
        entry = ("ignore", pattern, Warning, None, 0)
        filters: Any = warnings.filters
        filters.insert(0, entry)
        try:
            yield
        finally:
            pattern.thread = None  # another thread may have copied the filters meanwhile
            with suppress(ValueError):  # or reset them
                filters.remove(entry)


class _ThreadPattern:
    """A warning filter's pattern that matches only in the thread that made it."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.thread: int | None = threading.get_ident()

    def match(self, text: str) -> bool:
        return threading.get_ident() == self.thread and bool(re.match(self.pattern, text))
