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
from typing import NamedTuple

from bayeskit import arguments
from bayeskit.claims import Claim
from bayeskit.errors import InputError, unknown_name
from bayeskit.fitting import prepare
from bayeskit.formatting import listed
from bayeskit.model import (
    Model,
    argument_of,
    element_names,
    locate,
    main_parameter,
    require_reach,
    respelled,
)
from bayeskit.numerics import Array
from bayeskit.priors import NAMED, names_in, work_out
from bayeskit.robustness.sweep.result import COLUMNS

MAX_POINTS = 100_000
_EXAMPLE = 'as in bk.sweep(model, "Beta(a, a)", over={"a": [0.5, 1, 2]})'

type Make = Callable[[Mapping[str, float]], object]


class PriorTemplate(NamedTuple):
    """One prior, in terms of some of the axes."""

    make: Make
    text: str
    axes: list[str]


@dataclass(frozen=True, eq=False)
class Grid:
    """The points of a sweep, and the model at each of them."""

    model: Model
    claim: Claim | None
    axes: dict[str, Array]
    templates: dict[str, PriorTemplate]  # by the parameter or other quantity that takes each

    @staticmethod
    def of(model: Model, prior: object, over: object, on: object, claim: Claim | None) -> Grid:
        axes, valid = _axes(over), model.swappable
        if isinstance(prior, Mapping) and on is not None:
            raise InputError(f"on={on!r} is not needed: the prior's keys name the parameters.")
        if not isinstance(prior, Mapping) and on is None:
            try:
                on = main_parameter(model)
            except InputError:
                raise InputError(f"Say whose prior to vary: on= can be {listed(valid)}.") from None
        templates = {}
        for name, given in prior.items() if isinstance(prior, Mapping) else [(on, prior)]:
            if not isinstance(name, str) or not (name in valid or model.is_derived(name)):
                if isinstance(name, str) and not name.isidentifier():
                    model.names.expression(name)  # its error says what is wrong in the text
                raise unknown_name(
                    "parameter",
                    name,
                    dict.fromkeys([*valid, *model.derived, *model.names.named]),
                )
            templates[name] = _template(given, list(axes), isinstance(prior, Mapping))
        grid = Grid(model, claim, axes, templates)
        for axis in axes:
            if not any(axis in template.axes for template in templates.values()):
                raise InputError(
                    f"The prior {grid._text!r:.80} must use the axis {axis}, {_EXAMPLE}."
                )
        return grid

    @property
    def on(self) -> str:
        return _tupled(list(self.templates))

    @property
    def _text(self) -> str:
        return _tupled([template.text for template in self.templates.values()])

    @property
    def default_target(self) -> str:
        if not self.claim:
            first = next(iter(self.templates))
            return self.model.holder(first) if first in self.model.settings else first
        events = self.claim.comparisons(self.model) if self.claim.event.comparisons else []
        return next(iter(events), self.claim.event).quantity

    @property
    def labels(self) -> tuple[str, ...]:
        """The axes' columns in the table, where a name such as ``sd`` is already taken."""
        return tuple(f"prior_{axis}" if axis in COLUMNS else axis for axis in self.axes)

    @property
    def template(self) -> str:
        labels = dict(zip(self.axes, self.labels, strict=True))
        return re.sub(r"\b\w+\b(?!\s*[=(])", lambda word: labels.get(word[0], word[0]), self._text)

    @property
    def points(self) -> list[tuple[float, ...]]:
        return list(itertools.product(*(values.tolist() for values in self.axes.values())))

    @cached_property
    def holders(self) -> list[str]:
        """The parameters whose priors change. A hyperparameter counts as the one it governs."""
        model, names = self.model, []
        for name in self.templates:
            if model.is_derived(name):  # a prior on exp(theta) is one on theta
                name = argument_of(model, name)
                if model.is_derived(name):
                    continue
            names.append(model.holder(model.likelihood.parameter_named(name)))
        return list(dict.fromkeys(names))

    @cached_property
    def derived(self) -> list[str]:
        """The derived quantities whose priors change, as the models spell them."""
        names = filter(self.model.is_derived, self.templates)
        return [respelled(self.model, name, through_logs=True) for name in names]

    def models(self, target: str, method: str) -> tuple[list[Model], bool]:
        """Return a checked model for each point, and whether all have exact posteriors."""
        models, exact = [], {}
        for point in self.points:
            models.append(model := self.model_at(point))
            # What is left to check depends only on which parameters are unknown.
            if (unknowns := tuple(model.unknowns)) not in exact:
                exact[unknowns] = prepare(model, method)
                if self.claim:
                    self.claim.check(model)
                watched = self.claim.quantities if self.claim else []
                for quantity in (*watched, target):
                    locate(model, quantity)
                for holder in self.holders:
                    if holder not in (*model.slots, *model.joint_priors):
                        raise InputError(
                            f"A sweep cannot vary a list of priors for {holder}. Give its elements "
                            f"one prior, or map each, such as {element_names(model, holder)[0]!r}, "
                            "to its own."
                        )
                    require_reach(model, [holder], watched or {target} - self.templates.keys())
        return models, all(exact.values())

    def model_at(self, point: Sequence[float]) -> Model:
        """Return the model at one point, after every check that needs no sampling."""
        numbers = dict(zip(self.axes, point, strict=True))
        try:
            priors = {name: template.make(numbers) for name, template in self.templates.items()}
            for name, prior in priors.items():
                if prior is None or (
                    arguments.is_number(prior) and name not in self.model.settings
                ):
                    raise InputError(f"The text or function must return a prior, not {prior!r}.")
            model = self.model.with_priors(**priors)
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


def _tupled(texts: list[str]) -> str:
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


def _template(prior: object, axes: list[str], shared: bool) -> PriorTemplate:
    """Read a prior's text or function. If ``shared``, it need not use every axis."""
    if isinstance(prior, str):
        return _from_text(prior, axes)
    if not callable(prior):
        raise InputError(f"The prior must be text or a function of the axes, {_EXAMPLE}.")
    signature = inspect.signature(prior)
    if shared:
        axes = [axis for axis in axes if axis in signature.parameters] or axes
    name = getattr(prior, "__name__", "")
    text = f"{name if name.isidentifier() else 'prior'}({', '.join(axes)})"
    return PriorTemplate(_from_function(prior, axes), text, axes)


def _from_text(text: str, axes: list[str]) -> PriorTemplate:
    names = names_in(text)
    used = [axis for axis in axes if axis in names]
    for name in sorted(names - {*axes, *NAMED, "inf", "flat"}) if used else ():
        if not re.search(rf"\b{name}\s*\(", text):
            raise InputError(f"{name} in {text!r:.80} has no values. Add it to over=.")
    return PriorTemplate(partial(work_out, text), text.strip(), used)


def _from_function(function: Callable[..., object], axes: list[str]) -> Make:
    """Return a caller that passes the axes by name if the function allows, and else in order."""
    signature = inspect.signature(function)

    def accepts(*values: str, **named: object) -> bool:
        try:
            return bool(signature.bind(*values, **named))
        except TypeError:
            return False

    if accepts(**dict.fromkeys(axes)):
        return lambda numbers: function(**{axis: numbers[axis] for axis in axes})
    if accepts(*axes):
        return lambda numbers: function(*map(numbers.get, axes))
    raise InputError(f"The prior's function takes {signature}, but the axes are {listed(axes)}.")
