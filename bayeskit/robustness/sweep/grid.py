"""The priors that a sweep runs through, from its text or function and its axes."""

from __future__ import annotations

import inspect
import itertools
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from bayeskit import arguments
from bayeskit.claims.claims import Claim
from bayeskit.errors import InputError, unknown_name
from bayeskit.formatting import listed
from bayeskit.inference.fitting import prepare
from bayeskit.inference.quantities import locate
from bayeskit.model import Model
from bayeskit.numerics import Array
from bayeskit.priors.base import NAMED
from bayeskit.priors.text import fill, names_in
from bayeskit.robustness.sweep.result import COLUMNS

MAX_POINTS = 100_000
_EXAMPLE = 'as in bk.sweep(model, "Beta(a, a)", over={"a": [0.5, 1, 2]})'

type Make = Callable[[Mapping[str, float]], object]


@dataclass(frozen=True, eq=False)
class Grid:
    model: Model
    on: str
    claim: Claim | None
    axes: dict[str, Array]
    make: Make
    text: str

    @staticmethod
    def of(model: Model, prior: object, over: object, on: object, claim: Claim | None) -> Grid:
        axes = _axes(over)
        valid = model.swappable
        if on is None:
            try:
                on = model.main
            except InputError:
                raise InputError(f"Say whose prior to vary: on= can be {listed(valid)}.") from None
        if not isinstance(on, str) or on not in valid:
            raise unknown_name("parameter", on, valid)
        if isinstance(prior, str):
            return Grid(model, on, claim, axes, _from_text(prior, list(axes)), prior.strip())
        if not callable(prior):
            raise InputError(f"The prior must be text or a function of the axes, {_EXAMPLE}.")
        name = getattr(prior, "__name__", "")
        text = f"{name if name.isidentifier() else 'prior'}({', '.join(axes)})"
        return Grid(model, on, claim, axes, _from_function(prior, list(axes)), text)

    @property
    def default_target(self) -> str:
        return self.claim.event.quantity if self.claim else self.on

    @property
    def labels(self) -> tuple[str, ...]:
        """The axes' columns in the table, where a name such as ``sd`` is already taken."""
        return tuple(f"prior_{axis}" if axis in COLUMNS else axis for axis in self.axes)

    @property
    def template(self) -> str:
        labels = dict(zip(self.axes, self.labels, strict=True))
        return re.sub(r"\b\w+\b(?!\s*[=(])", lambda word: labels.get(word[0], word[0]), self.text)

    @property
    def points(self) -> list[tuple[float, ...]]:
        return list(itertools.product(*(values.tolist() for values in self.axes.values())))

    @cached_property
    def holder(self) -> str:
        """The parameter whose prior changes: ``on`` by its own name, or what it is nested in."""
        if self.on in self.model.slots or self.on not in self.model.unknowns:
            return self.model.parameter_named(self.on)
        return next(n for n, prior in self.model.priors.items() if self.on in dict(prior.nested(n)))

    def models(self, target: str, method: str) -> tuple[list[Model], bool]:
        """One for each point, all checked, and whether they have exact posteriors."""
        models, exact = [], {}
        for point in self.points:
            models.append(model := self.model_at(point))
            # What is left to check depends only on which parameters are unknown.
            if (unknowns := tuple(model.unknowns)) not in exact:
                exact[unknowns] = prepare(model, method)
                if self.claim:
                    self.claim.check(model)
                    locate(model, self.claim.event.quantity)
                locate(model, target)
                watched = [self.claim.event.quantity] if self.claim else []
                model.require_reach([self.holder], watched or {target} - {self.on})
        return models, all(exact.values())

    def model_at(self, point: Sequence[float]) -> Model:
        """Refuses whatever can be refused before sampling."""
        numbers = dict(zip(self.axes, point, strict=True))
        try:
            prior = self.make(numbers)
            if prior is None or arguments.is_number(prior):
                raise InputError(f"The function must return a prior, not {prior!r}.")
            model = self.model.with_priors(**{self.on: prior})
            model.require_proper_posterior()
            if self.claim and not self.claim.is_probability:
                self.claim.check(model)
        except InputError as error:
            where = listed(f"{axis} = {value:g}" for axis, value in numbers.items())
            raise InputError(f"At {where}: {error}") from None
        return model


def _axes(over: object) -> dict[str, Array]:
    if not isinstance(over, Mapping) or len(over) not in (1, 2):
        raise InputError(f"over= must map one or two names to their values, {_EXAMPLE}.")
    size = math.prod(operator.length_hint(values, 1) for values in over.values())
    if size > MAX_POINTS:
        raise InputError(f"The grid has {size:,} points; the limit is {MAX_POINTS:,}. Use fewer.")
    axes = {}
    for axis, values in over.items():
        if not isinstance(axis, str) or not axis.isidentifier():
            raise InputError(f"The axis {axis!r:.60} needs a plain name, {_EXAMPLE}.")
        axes[axis] = arguments.vector(axis, values)
        if not axes[axis].size:
            raise InputError(f"The axis {axis} has no values.")
    return axes


def _from_text(text: str, axes: list[str]) -> Make:
    names = names_in(text)
    for axis in axes:
        if axis not in names:
            raise InputError(f"The prior {text!r:.80} must use the axis {axis}, {_EXAMPLE}.")
    for name in sorted(names - {*axes, *NAMED, "inf", "flat"}):
        if not re.search(rf"\b{name}\s*\(", text):
            raise InputError(f"{name} in {text!r:.80} has no values. Add it to over=.")
    return partial(fill, text)


def _from_function(function: Callable[..., object], axes: list[str]) -> Make:
    """It takes the axes by name if it can, else in order."""
    signature = inspect.signature(function)

    def accepts(*values: str, **named: object) -> bool:
        try:
            return bool(signature.bind(*values, **named))
        except TypeError:
            return False

    if accepts(**dict.fromkeys(axes)):
        return lambda numbers: function(**numbers)
    if accepts(*axes):
        return lambda numbers: function(*numbers.values())
    raise InputError(f"The prior's function takes {signature}, but the axes are {listed(axes)}.")
