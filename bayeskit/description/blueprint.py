"""`Blueprint`: all that is needed to build a model's ``pm.Model``, with the numbers kept apart.

The data and the priors' parameters become ``pm.Data``, so models that differ only in those numbers
share one graph, and one compiled function.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayeskit.expressions import Expression
from bayeskit.numerics import Floats, within
from bayeskit.priors import FamilyForm, Form, Prior, Truncated, form_of
from bayeskit.variable import Axes, Data, Graph, Slots, Variable, element_labels

if TYPE_CHECKING:
    from bayeskit.priors.tensors import Tensor


class DeclaredPrior(NamedTuple):
    """How one unknown's prior is declared in PyMC, with the names of its inputs."""

    form: Form
    numbers: tuple[str, ...]
    hyperparameters: tuple[str, ...]
    prior: Prior | None  # the prior to draw from, if it is proper and has no hyperpriors


class BeliefForm(NamedTuple):
    """How a belief about a derived quantity is declared in PyMC, as a Potential."""

    expression: Expression
    form: Form
    numbers: tuple[str, ...]
    graphs: tuple[Graph | None, ...]  # builds each variable that the PyMC model lacks
    axis: Expression | None  # the argument of the spline that corrects it, if it has one


@dataclass
class Blueprint:
    """Everything that `Given` hands to a likelihood's ``build``."""

    build: Callable[..., Any]  # from a `Given` to a ``pm.Model``
    axes: dict[str, Axes]  # of each array
    numbers: dict[str, Floats]  # by the name of their ``pm.Data``
    coords: Axes = field(default_factory=dict)
    forms: dict[str, DeclaredPrior] = field(default_factory=dict)
    elements: dict[str, list[str]] = field(default_factory=dict)  # of arrays declared one by one
    approximations: Callable[..., Mapping[str, tuple[Tensor, Tensor]]] | None = None
    approximated: tuple[str, ...] = ()  # parameters whose priors share an approximation's scale
    involution: Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]] | None = None
    kept_centred: frozenset[str] = frozenset()  # variables that no parameterisation standardises
    beliefs: dict[str, BeliefForm] = field(default_factory=dict)  # by the name of each Potential

    def add(self, name: str, slot: Prior | float, variable: Variable) -> None:
        """Add a parameter's known value, or its prior and any hyperpriors."""
        if not isinstance(slot, Prior):
            self.numbers[name] = slot
            return
        for nested_name, prior in _confined(slot, variable).nested(name):
            form, numbers = form_of(prior, nested_name)
            hyperparameters = tuple(f"{nested_name}_{key}" for key in prior.hyperpriors)
            drawn = prior if prior.proper and not hyperparameters else None
            self.forms[nested_name] = DeclaredPrior(form, tuple(numbers), hyperparameters, drawn)
            self.numbers |= numbers

    def add_elements(self, name: str, slots: Slots, variables: Mapping[str, Variable]) -> None:
        """Add an array with a prior for each element, as one variable if they share a family."""
        labels = element_labels(name, self.axes[name])
        each = [variables.get(label, variables[name]) for label in labels]
        priors = [
            _confined(slot, variable)
            for label, variable in zip(labels, each, strict=True)
            if isinstance(slot := slots[label], Prior) and not slot.hyperpriors
        ]
        found = [form_of(prior, name) for prior in priors]
        forms = {form for form, _ in found}
        if len(found) == len(labels) and len(forms) == 1 and isinstance(found[0][0], FamilyForm):
            form, keys = found[0]
            self.forms[name] = DeclaredPrior(form, tuple(keys), (), None)
            for key in keys:
                values = np.array([numbers[key] for _, numbers in found])
                self.numbers[key] = np.reshape(values, variables[name].shape)
            return
        self.elements[name] = labels
        for label, variable in zip(labels, each, strict=True):
            self.add(label, slots[label], replace(variable, axes={}))

    @property
    def constants(self) -> Data:
        """The numbers other than the observed values."""
        return {name: value for name, value in self.numbers.items() if not name.endswith("_data")}

    @property
    def key(self) -> Hashable:
        """A key that is equal for models that can share one compiled function.

        A ``build`` that is a static method cannot see one model's numbers. One that is bound to
        an object could, and it compares by that object, so it is never shared by mistake.
        """
        return (
            (self.build, self.approximations, self.approximated, self.involution),
            self.kept_centred,
            tuple(self.beliefs.values()),
            tuple((name, prior.form, prior.hyperparameters) for name, prior in self.forms.items()),
            tuple((name, tuple(map(len, axes.values()))) for name, axes in self.axes.items()),
            tuple(
                (name, tuple(size == 1 for size in np.shape(value)))
                for name, value in self.numbers.items()
            ),
        )


def _confined(prior: Prior, variable: Variable) -> Prior:
    """Truncate a prior to its parameter's range, as a flat prior needs."""
    return prior if within(prior.support, variable.range) else Truncated(prior, *variable.range)
