"""What an analysis starts from: a model, or a fit that the user already has."""

from __future__ import annotations

from typing import NamedTuple

from bayeskit.errors import InferenceError, InputError
from bayeskit.factories import as_model
from bayeskit.fitting import Fit, choose_seed
from bayeskit.model import Model


class Start(NamedTuple):
    model: Model
    fit: Fit | None
    seed: int

    @staticmethod
    def of(given: object, seed: object) -> Start:
        if not isinstance(given, Fit):
            return Start(as_model(given), None, choose_seed(seed))
        given.model.with_priors()  # a loaded PyMC model has no code, and says so
        if not given.diagnostics.ok:
            raise InferenceError(
                f"This fit cannot be built on. {given.diagnostics.sentence} "
                "Pass its .model to sample it afresh.",
                given,
            )
        return Start(given.model, given, choose_seed(given.seed if seed is None else seed))


def require_executor(executor: object) -> None:
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor={executor!r:.60} must be a concurrent.futures.Executor, such as "
            "ProcessPoolExecutor(4) or a Dask client's get_executor()."
        )
