"""One sensitivity analysis for each segment of a DataFrame."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from bayeskit import progress
from bayeskit.claims import Claim
from bayeskit.compare.analysis import sensitivity
from bayeskit.compare.effects import ByQuantity, Stated
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories import as_model, portable
from bayeskit.fitting import METHODS, choose_seed
from bayeskit.model import Model
from bayeskit.process import result_of
from bayeskit.robustness import BASELINE, named

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ["verdict", "baseline", "lowest", "highest", "sentence", "error"]
_IN_FLIGHT = 256  # segments handed to an executor at once, which keeps memory flat

type _Row = dict[str, Any]


def sensitivity_by(
    frame: pd.DataFrame,
    by: str | list[str],
    model: Callable[[Any], Model],
    priors: Mapping[str, object] | None = None,
    claim: str | None = None,
    method: str = "nuts",
    seed: int | None = None,
    executor: Executor | None = None,
    plausible: ByQuantity = None,
    null: ByQuantity = None,
) -> Any:
    """Run `sensitivity` on each segment of a DataFrame.

    Parameters
    ----------
    frame, by
        The data, and the column or columns that name the segments. Rows with no name form one.
    model
        Makes a model from one segment's rows. It is called in this process. PyMC models that
        differ only in their numbers are compiled once.
    priors, claim, method, seed, plausible, null
        As in `sensitivity`, which gives a segment's full result from the same seed. For a PyMC
        model the two agree only to within their Monte Carlo error.
    executor
        Any ``concurrent.futures.Executor``. The results are the same on all.

    Returns
    -------
    pandas.DataFrame
        A row per segment: the ``verdict`` and its ``sentence``, and the claim's value under the
        ``baseline`` prior, at its ``lowest`` and at its ``highest`` (without a claim, the shifts).
        A segment that cannot be analysed has an ``error`` instead. ``.attrs["seed"]`` is the seed.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"site": ["A", "B"], "correct": [13, 30], "tasters": [16, 32]})
    >>> model = lambda rows: bk.patty_tasting(rows.correct.sum(), rows.tasters.sum())
    >>> priors, claim = {"Skeptical": "Beta(2, 2)"}, "P(theta > 0.6) >= 0.95"
    >>> bk.sensitivity_by(frame, "site", model, priors, claim, seed=1)["verdict"].to_dict()
    {'A': 'depends on the prior', 'B': 'holds'}
    """
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"frame must be a pandas DataFrame, not a {type(frame).__name__}.")
    names = by if isinstance(by, list) else [by]
    if not names or not all(isinstance(name, Hashable) for name in names):
        raise InputError("by must be the name of a column, or a list of such names.")
    for column in names:
        if column not in [*frame.columns, *frame.index.names] or column is None:
            raise unknown_name("column", column, map(str, frame.columns))
    if not callable(model):
        raise InputError("model must be a function, as in lambda rows: bk.normal_normal(...).")
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if claim is not None:
        Claim.of(claim)
    seed, stated = choose_seed(seed), Stated(plausible, null)
    analyse = partial(
        _analyse, priors=priors, claim=claim, method=method, seed=seed, **stated._asdict()
    )

    segments = frame.groupby(by, dropna=False, observed=True)
    models = (_caught(partial(_built, model, rows)) for _, rows in segments)
    with progress.job("Segments"):
        results = _in_order(executor, analyse, _checked_against(priors, stated, models))
        rows = [next(results) for _ in progress.steps(range(segments.ngroups), segments.ngroups)]
    table = pd.DataFrame(rows, segments.size().index, COLUMNS)
    table.attrs["seed"] = seed
    return table


def _built(make: Callable[[Any], Model], rows: pd.DataFrame) -> Model:
    return portable(as_model(make(rows)))


def _caught[T](work: Callable[[], T]) -> T | _Row:
    """Return the work's result, or a row with its error, so that other segments go on."""
    try:
        return work()
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _checked_against(
    priors: object, stated: Stated, models: Iterator[Model | _Row]
) -> Iterator[Model | _Row]:
    """Yield the models, after checking the arguments against the first.

    A mistake in them would fail every segment alike, so it is raised instead of tabulated.
    """
    for model in models:
        if isinstance(model, Model):
            named(model, {} if priors is None else priors)
            stated.checked(model)
            yield from chain([model], models)
            return
        yield model


def _analyse(model: Model | _Row, **options: Any) -> _Row:
    def summarise(model: Model) -> _Row:
        result = sensitivity(model, **options)
        if result.claim:
            values = {name: estimate.value for name, estimate in result.estimates.items()}
        else:
            values = {BASELINE: 0.0, **result.movements["shift"]}
        row = values[BASELINE], min(values.values()), max(values.values()), result.sentence
        return dict(zip(COLUMNS, [result.verdict.value, *row], strict=False))

    return _caught(partial(summarise, model)) if isinstance(model, Model) else model


def _in_order(
    executor: Executor | None, work: Callable[[Any], _Row], models: Iterable[Any]
) -> Iterator[_Row]:
    """Yield the work's results in order, keeping a bounded number on the executor."""
    if executor is None:
        yield from map(work, models)
        return
    pending: deque[Any] = deque()
    try:
        for model in models:
            pending.append(executor.submit(work, model))
            if len(pending) == _IN_FLIGHT:
                yield _caught(partial(result_of, pending.popleft()))
        while pending:
            yield _caught(partial(result_of, pending.popleft()))
    finally:
        for future in pending:
            future.cancel()
