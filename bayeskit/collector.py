"""Keeps Python's garbage collector from rescanning the whole heap during a job.

Importing PyMC and building graphs make millions of lasting objects. One full scan of them takes as
long as a small fit. Young objects are still collected.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = 200_000, 10, 1_000_000  # of the three generations
_MANY_MODULES = 100  # imported by the first fit in a process


@contextmanager
def scans_deferred() -> Iterator[None]:
    before, modules = gc.get_threshold(), len(sys.modules)
    if before == _THRESHOLDS:  # a job in another thread will restore them
        yield
        return
    gc.set_threshold(*_THRESHOLDS)
    try:
        yield
    finally:
        if len(sys.modules) > modules + _MANY_MODULES and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # this puts them in the oldest generation without a scan
        gc.set_threshold(*before)
