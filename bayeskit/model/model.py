"""A likelihood with a prior or a known value for each parameter."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.description import Blueprint
from bayeskit.errors import InputError, NotApplicableError, located, refuse_trace, unknown_name
from bayeskit.formatting import Displayed, Table, listed, readable
from bayeskit.model import tails
from bayeskit.model.beliefs import Belief, Factor, Folded, check, fold
from bayeskit.model.branches import Branch, branches_of
from bayeskit.model.likelihood import Likelihood
from bayeskit.model.named import Computed, Definitions, Names
from bayeskit.model.replacing import (
    replacing_priors,
    with_beliefs,
    with_freed_elements_flat,
    with_prior_on,
    without_beliefs_about,
)
from bayeskit.model.resolving import resolve_all
from bayeskit.model.saved import SavedModel
from bayeskit.model.to_blueprint import blueprint_of
from bayeskit.model.unknowns import Unknowns
from bayeskit.numerics import Interval
from bayeskit.priors import Flat, Prior
from bayeskit.priors.base import Derived, explain, number_or_prior, spell
from bayeskit.priors.mixture import split
from bayeskit.variable import Variable

if TYPE_CHECKING:
    from bayeskit.graph import ModelGraph, PyMCModel


@dataclass(frozen=True, eq=False, repr=False)
class Model(Unknowns, Displayed):
    """A model with its data and priors. Factories such as `coin_bias` make one."""

    definitions: Definitions = field(default_factory=dict)  # from `with_quantities`
    beliefs: tuple[Belief, ...] = ()  # from `with_belief`
    left_out: str = ""  # sentences that count the rows of its file that were not used

    @staticmethod
    def of(likelihood: Likelihood, /, **given: object) -> Model:
        return Model(*resolve_all(likelihood, given))._checked()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or self.slots != other.slots:
            return False
        if (self.definitions, self.beliefs) != (other.definitions, other.beliefs):
            return False
        return self.likelihood is other.likelihood or (self.is_prebuilt and self.has_data_of(other))

    def __getstate__(self) -> dict[str, object]:
        """Pickle the fields alone, since cached PyMC graphs cannot go to another process."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __hash__(self) -> int:
        return hash(frozenset(self.slots.items()))

    @property
    def _parameter_names(self) -> Collection[str]:
        return self.likelihood.swappable

    @property
    def swappable(self) -> list[str]:
        """The names that `with_priors` takes."""
        return list(dict.fromkeys([*self._parameter_names, *self.unknowns, *self.settings]))

    @property
    def settings(self) -> dict[str, Prior | float]:
        """The inputs of derived priors, such as a historical prior's ``control_tau``."""
        return {name: prior.settings[key] for name, (_, prior, key) in self._settings.items()}

    @cached_property
    def _settings(self) -> dict[str, tuple[str, Derived, str]]:
        derived = {name: slot for name, slot in self.slots.items() if isinstance(slot, Derived)}
        return {
            f"{n}_{key}": (n, prior, key) for n, prior in derived.items() for key in prior.settings
        }

    def holder(self, name: str) -> str:
        return self._settings[name][0] if name in self._settings else super().holder(name)

    def parameter_named(self, name: str) -> str:
        """Return the parameter that takes a prior given under this name."""
        return self.likelihood.parameter_named(name)

    @cached_property
    def names(self) -> Names:
        return Names(self)

    def variable(self, name: str) -> Variable:
        """Return any quantity's range and axes. A hyperparameter is an unbounded scalar."""
        return self.variables.get(name) or self.names.variable(name)

    def shape(self, name: str) -> tuple[int, ...]:
        return self.variable(name).shape

    @cached_property
    def size(self) -> int:
        """How many numbers are unknown, not counting groups that are integrated out."""
        return sum(self.variable(name).size for name in (*self.unknowns, *self.latent))

    @property
    def width(self) -> int:
        """About how many numbers a fit holds for each draw."""
        derived = () if self.groups else self.derived
        return max(self.size, sum(self.variable(name).size for name in derived))

    @property
    def main(self) -> str:
        """The parameter that a prior is for when none is named."""
        names = [*self.likelihood.parameters]
        if "theta" in (*names, *self.joint_priors):
            return "theta"
        if len(names := names or [*self.joint_priors]) == 1:
            return names[0]
        example, with_priors = (
            next(iter(self._parameter_names), "name"),
            [*self.unknowns, *self.joint_priors],
        )
        raise InputError(
            f"Say which parameter is meant: this model has no prior on theta, but has "
            f"{listed(with_priors) or 'none'}. For example, {{{example!r}: prior}}."
        )

    def with_priors(self, /, **priors: object) -> Model:
        """Return a copy with other priors, on parameters, hyperparameters or any other quantity.

        A number makes a parameter known. One element of an array is set as in
        ``with_priors(**{"b[B]": prior})``, and an expression likewise. A prior on a derived
        quantity replaces what the other priors say of it; all else keeps its prior given that
        quantity.

        Examples
        --------
        >>> bk.coin_bias(20, 9).with_priors(theta="jeffreys").priors["theta"]
        Beta(0.5, 0.5)
        >>> trial = bk.two_proportions(successes=(23, 13), trials=(148, 163))
        >>> informed = trial.with_priors(odds_ratio="LogNormal(-0.26, 0.13)")
        >>> round(bk.fit(informed, method="exact")["odds_ratio"].prob(below=0.8), 3)
        0.778
        """
        derived = {name: priors.pop(name) for name in list(priors) if self.is_derived(name)}
        model = self
        if priors and any(belief.correction for belief in self.beliefs):
            beliefs = without_beliefs_about(self, priors, only_replacing=True).beliefs
            stated = self.believing(())._with_parameters(dict(priors))
            model = with_beliefs(stated, beliefs)
            for name in priors.keys() & model.slots.keys() & stated.slots.keys():
                if model.slots[name] != stated.slots[name]:
                    raise InputError(
                        f"{name} follows from the prior on {listed(replacing_priors(model))}, so "
                        "it cannot have one of its own. Change that prior instead."
                    )
        elif priors or not derived:
            model = self._with_parameters(priors)
        for name, given in derived.items():
            prior = number_or_prior(name, given)
            with located(f"The prior for {name}"):
                model = with_prior_on(model, name, prior)
        return model

    def is_derived(self, name: str) -> bool:
        """Whether this quantity follows from the parameters, and so has no stated prior."""
        if name in self.unknowns or name in self._settings:
            return False
        try:
            is_quantity = bool(self.names.expression(name).references)
        except InputError:  # it may be a parameter that another prior will add
            return False
        return is_quantity and name not in self._parameter_names

    def _with_parameters(self, priors: dict[str, object]) -> Model:
        top_level = {name: priors.pop(name) for name in self._parameter_names if name in priors}
        kept = {name: slot for name, slot in self.slots.items() if name not in top_level}
        model = self._rebuilt(self.likelihood, kept | top_level)
        for name, given in priors.items():
            if name in model._settings:
                holder, derived, key = model._settings[name]
                model = model.with_priors(**{holder: derived.with_setting(key, given)})
                continue
            if name not in model.unknowns:
                choices = [*model.swappable, *model.derived, *model.names.named]
                raise unknown_name("parameter", name, dict.fromkeys(choices))
            value = number_or_prior(name, given)
            while name not in model.slots:
                parent, parameter = model._parents[name]
                name, value = parent, model.unknowns[parent].with_parameter(parameter, value)
            model = model.with_priors(**{name: value})
        return model

    def _rebuilt(self, likelihood: Likelihood, given: Mapping[str, object]) -> Model:
        likelihood, slots = resolve_all(likelihood, given)
        model = replace(self, likelihood=likelihood, slots=slots, samples_groups=False)
        read = {name for factor in self.factors for name in factor.expression.variables}
        return (model if read.isdisjoint(model.derived) else model.sampling_groups())._checked()

    def _checked(self) -> Model:
        """Return the model, once its beliefs and its point masses are known to make sense."""
        for factor in self.factors:
            check(factor, self)
        _ = self.branches
        return self

    @cached_property
    def branches(self) -> list[Branch]:
        """The models that its priors' point masses split it into; none if it has no point mass.

        A PyMC model that was loaded from a file has none either, as it cannot be fitted again.
        """
        splits = self.point_masses and not isinstance(self.likelihood, SavedModel)
        return branches_of(self) if splits else []

    def without_point_masses(self) -> Model:
        """Return a copy in which each prior keeps only its continuous part, or else is flat."""
        if not self.point_masses:
            return self
        rest = {name: split(self.unknowns[name]).continuous or Flat() for name in self.point_masses}
        return replace(self, slots={**self.slots, **rest})

    def require_no_point_mass(self, what: str) -> None:
        if self.point_masses:
            priors = listed(f"{name} ~ {self.unknowns[name]}" for name in self.point_masses)
            raise NotApplicableError(
                f"{what} cannot take a prior with a point mass ({priors}). Give the model to "
                "bk.fit or bk.sensitivity, or vary the point's weight with bk.sweep."
            )

    def require_proper_posterior(self) -> None:
        for branch in self.branches:
            branch.model.require_proper_posterior()
        if not self.branches:
            Unknowns.require_proper_posterior(with_freed_elements_flat(self))

    def with_belief(self, quantity: str, prior: object) -> Model:
        """Return a copy whose joint prior is multiplied by this density on a quantity.

        It adds to what the other priors say of that quantity, whereas `with_priors` replaces that.
        The evidence is normalised for it. The quantity may be an expression. On an array, the
        density applies to each element.

        Examples
        --------
        >>> trial = bk.two_proportions(successes=(23, 13), trials=(148, 163))
        >>> skeptic = trial.with_belief("log(odds_ratio)", "Normal(0, 0.35)")
        >>> round(bk.fit(skeptic, method="exact")["odds_ratio"].prob(below=1), 5)
        0.92734
        """
        with located(f"The belief about {quantity!s:.60}"):
            belief = Belief.of(quantity, prior)
            self.names.expression(quantity)
        return self.believing((*self.beliefs, belief))

    def believing(self, beliefs: tuple[Belief, ...]) -> Model:
        """Return a copy with exactly these beliefs."""
        model = replace(self, beliefs=beliefs)._rebuilt(self.likelihood, self.slots)
        _ = model.folded  # it refuses a belief that leaves no prior
        return model

    @cached_property
    def factors(self) -> list[Factor]:
        """The beliefs, in terms of this model's variables."""
        found = []
        for belief in self.beliefs:
            with located(f"The {'prior' if belief.correction else 'belief'} {belief}"):
                expression, correction = self.names.expression(belief.quantity), belief.correction
                axis = self.names.expression(correction.axis) if correction else None
                found.append(Factor(expression, belief.prior, correction, axis))
        return found

    @cached_property
    def folded(self) -> Folded:
        """The priors, with each belief about a single scalar unknown multiplied into its prior."""
        single = {name: prior for name, prior in self.scalar_priors.items() if not self.shape(name)}
        found = fold(self.factors, single, self.known, self.support)
        return found._replace(priors={**self.scalar_priors, **found.priors})

    @property
    def normalised_priors(self) -> Mapping[str, Prior]:
        return self.folded.priors if self.beliefs else self.scalar_priors

    @cached_property
    def memo(self) -> dict[str, object]:
        """A cache of costly results about this model's prior."""
        return {}

    def with_beliefs_folded(self) -> Model:
        """Return a copy with the `folded` priors, dropping the beliefs that do not fold."""
        return replace(self, slots={**self.slots, **self.normalised_priors}, beliefs=())

    def require_no_beliefs(self, what: str) -> None:
        if self.beliefs:
            kind = "a prior on a derived quantity" if replacing_priors(self) else "a belief"
            raise NotApplicableError(
                f"{what} cannot take {kind} into account "
                f"({listed(map(str, self.beliefs))}). "
                "State it as a parameter's prior instead, or use the model without it."
            )

    def with_quantities(self, /, **quantities: str | Computed) -> Model:
        """Return a copy with more named quantities. Each may use those that come before it.

        Examples
        --------
        >>> model = bk.coin_bias(20, 9).with_quantities(odds="theta / (1 - theta)")
        >>> round(bk.fit(model, method="exact")["odds"].mean(), 1)
        2.3
        """
        model = self
        for name, definition in quantities.items():
            model.names.check(name, definition)
            model = replace(model, definitions={**model.definitions, name: definition})
        return model

    def update(self, /, **more_data: object) -> Model:
        """Return the model with more data added, and the same priors.

        Examples
        --------
        >>> model = bk.drug_testing(15, 100, "Beta(3.4, 23)").update(positives=60, tested=400)
        >>> bk.fit(model, method="exact")["theta"].as_prior()
        Beta(78.4, 448)
        """
        likelihood = self.likelihood
        signature = inspect.signature(likelihood.extended)
        try:
            signature.bind(**more_data)
        except TypeError as error:
            names = listed(name for name in self.data if name != "stop")
            raise InputError(f"update() {error}. This model's data are {names}.") from None
        model = self._rebuilt(likelihood.extended(**more_data), self.slots)
        return with_beliefs(model, self.beliefs) if replacing_priors(self) else model

    @cached_property
    def blueprint(self) -> Blueprint:
        """The structure and the numbers from which its PyMC model is built.

        PyMC cannot express a point mass, so any is left out. The graph of such a model serves only
        to evaluate it at given draws.
        """
        return blueprint_of(self.likelihood, self.without_point_masses().slots, self.factors)

    @cached_property
    def graph(self) -> ModelGraph:
        """Its PyMC model, shared with every model that differs from it only in its numbers."""
        from bayeskit.graph import graph_of

        return graph_of(self.blueprint)

    def to_pymc(self) -> PyMCModel:
        """Return an ordinary ``pm.Model`` with the same posterior.

        Examples
        --------
        >>> [variable.name for variable in bk.coin_bias(20, 9).to_pymc().basic_RVs]
        ['theta', 'heads']
        """
        from bayeskit.graph import new_pymc_model

        self.require_no_point_mass("A PyMC model for NUTS")
        return new_pymc_model(self.blueprint)

    def require_normalised_prior(self, what: str, quantity: str | None = None) -> None:
        """Refuse if a Potential or a constraint leaves the prior, or a quantity's, unnormalised."""
        for name in self._sources([quantity]) if quantity else [""]:
            self.structure.require_normalised(what, self.holder(name))

    def _sources(self, quantities: Collection[str]) -> list[str]:
        """Return the variables behind these quantities, and those a belief may link to them."""
        texts = [*quantities, *(belief.quantity for belief in self.beliefs if quantities)]
        return [name for text in texts for name in self.names.sources(text)]

    def require_reach(self, changed: Collection[str], quantities: Collection[str]) -> None:
        """Refuse a change of priors that cannot move the fit to the data, or these quantities."""
        structure = self.structure
        targets = [self.holder(name) for name in self._sources(quantities)]
        if changed and not any(structure.reaches(self.holder(name), targets) for name in changed):
            raise InputError(
                f"Changing {listed(changed)} reaches neither the data nor "
                f"{listed(quantities) or 'any other quantity'}, so it would test nothing. "
                "Connect it in the model, or vary another prior."
            )

    def support(self, name: str) -> Interval:
        """Return the range of values that an unknown or a derived quantity can take."""
        if name not in self.unknowns:
            formula = self.names.formula(name)
            return tails.support(self, formula) if formula else self.variable(name).range
        return super().support(name)

    def moments(self, name: str) -> float:
        """Return the order below which a quantity's posterior moments are known to be finite."""
        return self.moment_bounds(name)[0]

    def moment_bounds(self, name: str) -> Interval:
        """Return a lower and an upper bound on the order below which moments are finite.

        The lower bound is `moments`. Where the two differ, the tails of the draws decide.
        """
        if self.branches:
            models = (branch.model for branch in self.branches if name not in branch.model.known)
            least, most = np.min([(np.inf, np.inf), *(m.moment_bounds(name) for m in models)], 0)
            return float(least), float(most)
        if prior := replacing_priors(self).get(name):  # the data may thin its tails further
            ends = (end for end in {*prior.support} & {*self.support(name)} if np.isinf(end))
            return min(map(prior.order, ends), default=np.inf), np.inf
        if name in self.unknowns:
            return (min(self.order(name, -np.inf), self.order(name, np.inf)),) * 2
        if formula := self.names.formula(name):
            return tails.moment_bounds(self, formula)
        if name in self.derived:
            return self.derived_moment_bounds(name)
        return np.inf if np.isfinite(self.variable(name).range).all() else 0.0, np.inf

    def describe(self) -> str:
        """Return the model and its data in words, with any rows that were left out."""
        return f"{self.likelihood.describe()} {self.left_out}".rstrip()

    def _blocks(self) -> list[str | Table]:
        rows = [[name, _described(name, slot)] for name, slot in self.slots.items()]
        rows += [[name, readable(str(prior))] for name, prior in self.joint_priors.items()]
        rows += [
            [b.quantity, f"{'' if b.correction else 'belief: '}{b.prior}"] for b in self.beliefs
        ]
        named = "; ".join(f"{name} = {definition}" for name, definition in self.definitions.items())
        return [self.describe(), Table(["parameter", "prior"], rows), named]


def _described(name: str, slot: Prior | float) -> str:
    return readable(explain(slot, name)) if isinstance(slot, Prior) else f"known: {spell(slot)}"


def require_model(model: object) -> Model:
    refuse_trace(model)
    if not isinstance(model, Model):
        raise InputError(
            f"Expected a model, not a {type(model).__name__}. Make one with a factory such as "
            "bk.coin_bias(20, 9), or with bk.from_pymc(pm_model)."
        )
    return model
