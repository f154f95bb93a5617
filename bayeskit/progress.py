"""One line that says what a job is doing, and the points at which a job can be stopped.

Jobs nest, and the line names each level, as in "Comparing priors > prior 3 (b: skeptic) >
Sampling 40%". It shows only counts that are known. Short jobs print nothing.
"""

import math
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from bayeskit.process import exclusive, raise_pending_ctrl_c

PATIENCE = 3.0  # seconds before the line appears
_REFRESH = 0.2  # seconds between two versions of it


class TimeUp(BaseException):
    """The time limit has passed. Like Ctrl-C, it must get past every ``except Exception``."""


@dataclass
class _Step:
    label: str
    count: str = ""  # such as "2 of 5" or "40%"


@dataclass
class _Job:
    steps: list[_Step] = field(default_factory=list)  # the outermost first
    began: float = field(default_factory=time.monotonic)
    shown: float = -math.inf  # when the line was last written
    line: Any = None

    def show(self, now: float) -> None:
        if now - self.began < PATIENCE or now - self.shown < _REFRESH:
            return
        if self.line is None:
            from tqdm import tqdm

            watched = "ipykernel" in sys.modules or sys.stderr.isatty()
            self.line = tqdm(bar_format="[{elapsed}] {desc}", disable=not watched)
        counts = {step.label: step.count for step in self.steps}  # the innermost of each label
        texts = (f"{label} {count}".strip() for label, count in counts.items())
        self.line.set_description_str(" > ".join(texts))
        self.shown = now


_job: ContextVar[_Job | None] = ContextVar("job", default=None)
_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def job(label: str) -> Iterator[None]:
    """Name the work inside, as a step of any enclosing job. Jobs in several threads take turns."""
    if current := _job.get():
        current.steps.append(_Step(label))
        try:
            yield
        finally:
            current.steps.pop()
        return
    current, ending = _Job([_Step(label)]), "stopped"
    token = _job.set(current)
    try:
        with exclusive():
            yield
        ending = "done"
    finally:
        _job.reset(token)
        if current.line is not None:
            current.line.set_description_str(f"{label}: {ending}")
            current.line.close()


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Make the work inside raise `TimeUp` once ``time.monotonic()`` passes the deadline."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def has_deadline() -> bool:
    return _deadline.get() < math.inf


def steps[T](items: Iterable[T], count: int) -> Iterator[T]:
    """Yield the items, and count them in the current step."""
    step = _current_step()
    for number, item in enumerate(items, 1):
        step.count = f"{number} of {count}" if count > 1 else ""
        pause()
        yield item
    step.count = ""


def reached(fraction: float) -> None:
    """Report how much of the current step is done."""
    _current_step().count = f"{math.floor(100 * fraction)}%"
    pause()


def pause() -> None:
    """Let Ctrl-C or the time limit stop the job here, and bring its line up to date."""
    raise_pending_ctrl_c()
    if (now := time.monotonic()) > _deadline.get():
        raise TimeUp
    if current := _job.get():
        current.show(now)


def _current_step() -> _Step:
    current = _job.get()
    return current.steps[-1] if current else _Step("")
