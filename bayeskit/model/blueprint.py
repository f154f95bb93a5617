"""A model taken apart into its structure, which is compiled, and its numbers, which are not."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeskit.expressions import Expression
from bayeskit.model.beliefs import Factor, belief_name
from bayeskit.model.likelihood import Likelihood, Slots
from bayeskit.model.prior_forms import FamilyForm, Form, TruncatedForm, form_of
from bayeskit.model.protocols import Collapsible, HasInvolution, HasStructure, NearlyNormal
from bayeskit.numerics import REAL, Floats, within
from bayeskit.priors import Prior, Truncated
from bayeskit.variable import Axes, Data, Graph, Variable, element_labels

if TYPE_CHECKING:
    from bayeskit.model.graph.declarations import Given
    from bayeskit.model.graph.tensors import PyMCModel, Tensor


class DeclaredPrior(NamedTuple):
    """How one unknown's prior is declared in PyMC, with the names of its inputs."""

    form: Form
    numbers: tuple[str, ...]
    hyperparameters: tuple[str, ...]
    prior: Prior | None  # to draw from, where that takes no hyperparameters


class BeliefForm(NamedTuple):
    expression: Expression
    form: Form
    numbers: tuple[str, ...]
    graphs: tuple[Graph | None, ...]  # of each of the expression's variables
    axis: Expression | None  # of its correction, whose spline is among the blueprint's numbers


@dataclass
class Blueprint:
    """Everything that `Given` hands to a likelihood's ``build``. Making one loads no PyMC."""

    build: Callable[[Given], PyMCModel]
    axes: dict[str, Axes]  # of each array
    numbers: dict[str, Floats]  # by the name of their ``pm.Data``
    coords: Axes = field(default_factory=dict)
    forms: dict[str, DeclaredPrior] = field(default_factory=dict)
    elements: dict[str, list[str]] = field(default_factory=dict)  # of arrays declared one by one
    approximations: Callable[[Given], Mapping[str, tuple[Tensor, Tensor]]] | None = None
    approximated: tuple[str, ...] = ()  # parameters whose priors share an approximation's scale
    involution: Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]] | None = None
    kept_centred: frozenset[str] = frozenset()  # variables that no parameterisation standardises
    beliefs: dict[str, BeliefForm] = field(default_factory=dict)  # by the name of each Potential

    @staticmethod
    def of(
        likelihood: Likelihood, slots: Slots, factors: Sequence[Factor] = (), sampled: bool = False
    ) -> Blueprint:
        """Return a model's blueprint.

        With ``sampled``, it describes the model that NUTS samples, which may use sufficient
        statistics or have its group effects integrated out.
        """
        variables = {**likelihood.derived, **likelihood.parameters}
        observed_data = {
            f"{name}_data": observed.values for name, observed in likelihood.observed.items()
        }
        build, numbers = likelihood.build, {**likelihood.data, **observed_data}
        read = {name for factor in factors for name in factor.expression.variables}
        if sampled and isinstance(likelihood, Collapsible) and read.isdisjoint(likelihood.derived):
            build, variables, numbers = likelihood.build_collapsed, dict(likelihood.parameters), {}
        if sampled and isinstance(likelihood, Collapsible | NearlyNormal):
            numbers |= likelihood.statistics
        axes = {name: variable.axes for name, variable in variables.items() if variable.axes}
        labelled = [*axes.values(), *(observed.axes for observed in likelihood.observed.values())]
        coords = {dim: labels for dims in labelled for dim, labels in dims.items()}
        blueprint = Blueprint(build, axes, numbers, coords)
        by_element = {name for name in axes if _has_every_element(name, axes[name], slots)}
        for name, variable in variables.items():
            if name in slots and variable.element_of not in by_element:
                blueprint._add(name, slots[name], variable)
            elif name in by_element:
                blueprint._add_elements(name, slots, variables)
        for place, factor in enumerate(factors):
            blueprint._add_belief(belief_name(place), factor)
        if isinstance(likelihood, HasStructure):  # a user's graph gives the rest their shapes
            declared = {*slots, *blueprint.forms, *blueprint.elements}
            blueprint.axes = {name: dims for name, dims in axes.items() if name in declared}
            # nutpie refuses an unused dimension that has the name it would make up for one.
            blueprint.coords = dict(
                pair for dims in blueprint.axes.values() for pair in dims.items()
            )
        if sampled:
            blueprint._add_coordinates(likelihood, slots)
        return blueprint

    def _add_belief(self, name: str, factor: Factor) -> None:
        form, numbers = form_of(factor.prior, name)
        graphs = tuple(variable.graph for variable in factor.expression.variables.values())
        self.beliefs[name] = BeliefForm(
            factor.expression, form, tuple(numbers), graphs, factor.axis
        )
        self.numbers |= numbers
        if factor.correction:
            self.numbers[f"{name}_knots"], self.numbers[f"{name}_pieces"] = factor.correction.pieces

    def _add_coordinates(self, likelihood: Likelihood, slots: Slots) -> None:
        """Add the likelihood's reparameterisations, where the priors allow them.

        They are written for the unconstrained scale of a parameter's whole range, so a prior that
        covers only part of that range can rule them out.
        """
        ranges = {name: variable.range for name, variable in likelihood.parameters.items()}
        priors = {name: slot for name, slot in slots.items() if isinstance(slot, Prior)}
        unrestricted = [
            n for n, prior in priors.items() if n in ranges and within(ranges[n], prior.support)
        ]
        if isinstance(likelihood, NearlyNormal):
            truncated = [
                name for name, prior in self.forms.items() if isinstance(prior.form, TruncatedForm)
            ]
            self.approximations = likelihood.approximations
            self.approximated = tuple(
                n for n in ranges if (ranges[n] == REAL if n in truncated else n in unrestricted)
            )
        all_unrestricted = set(self.forms) == set(unrestricted) == set(ranges)
        if isinstance(likelihood, HasInvolution) and all_unrestricted:
            self.involution = likelihood.involution

    def _add(self, name: str, slot: Prior | float, variable: Variable) -> None:
        if not isinstance(slot, Prior):
            self.numbers[name] = slot
            return
        for nested_name, prior in _confined(slot, variable).nested(name):
            form, numbers = form_of(prior, nested_name)
            hyperparameters = tuple(f"{nested_name}_{key}" for key in prior.hyperpriors)
            drawn = prior if prior.proper and not hyperparameters else None
            self.forms[nested_name] = DeclaredPrior(form, tuple(numbers), hyperparameters, drawn)
            self.numbers |= numbers

    def _add_elements(self, name: str, slots: Slots, variables: Mapping[str, Variable]) -> None:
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
            self._add(label, slots[label], replace(variable, axes={}))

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


def _has_every_element(name: str, axes: Axes, slots: Slots) -> bool:
    some = any(key.startswith(f"{name}[") for key in slots)  # spares listing a long array's labels
    return some and all(label in slots for label in element_labels(name, axes))


def _confined(prior: Prior, variable: Variable) -> Prior:
    """Truncate a prior to its parameter's range, as a flat prior needs."""
    return prior if within(prior.support, variable.range) else Truncated(prior, *variable.range)
