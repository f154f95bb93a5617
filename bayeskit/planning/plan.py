"""A design of one arm or two, behind one interface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayeskit.claims.claims import Claim
from bayeskit.decisions.outcomes import require_experiment, true_values
from bayeskit.errors import InputError, located
from bayeskit.factories.parts.two_arms import ARMS
from bayeskit.formatting import listed
from bayeskit.model import Model
from bayeskit.model.experiment import Experiment
from bayeskit.model.model import require_model
from bayeskit.model.parts import Sufficient
from bayeskit.numerics import Array
from bayeskit.planning import one_arm
from bayeskit.planning.outcomes import Outcomes, Runs, outcomes_of
from bayeskit.planning.two_arms import Trial, has_two_arms
from bayeskit.priors import Prior

type Truth = Array | Prior


@dataclass(frozen=True, eq=False)
class Plan:
    """A model and a claim, before the outcomes. Each sequence has an entry for each arm."""

    model: Model
    claim: Claim
    trial: Trial | None  # for two arms

    @staticmethod
    def of(model: Model, claim: object, what: str, size: float | None = None) -> Plan:
        """Check a model and a claim for planning. Given a ``size``, one arm needs no data."""
        stated = Claim.of(claim)
        require_model(model).require_no_point_mass(what)
        if has_two_arms(model):
            plan = Plan(model, stated, Trial.of(model, what))
        else:
            plan = Plan(one_arm.simplified(model), stated, None)
            require_experiment(plan.model, what, size)
            if size:
                require_experiment(plan.with_sizes([size]).model, what)
        stated.check(plan.model)
        return plan

    @property
    def names(self) -> Sequence[str]:
        return ARMS if self.trial else ("theta",)

    @property
    def sizes(self) -> Sequence[float]:
        return self.trial.sizes if self.trial else [self.model.likelihood.sample_size]

    @property
    def experiments(self) -> Sequence[Experiment]:
        return (
            self.trial.experiments if self.trial else [require_experiment(self.model, "A design")]
        )

    def with_sizes(self, sizes: Sequence[float]) -> Self:
        if self.trial:
            return replace(self, trial=self.trial.with_sizes(sizes))
        likelihood = self.model.likelihood
        resized = likelihood.with_size(*sizes) if isinstance(likelihood, Sufficient) else likelihood
        return replace(self, model=replace(self.model, likelihood=resized))

    def truths(self, given: Mapping[str, object]) -> list[Truth]:
        """Return each arm's true values or prior, checked. One value pairs with all the other's."""
        stated = {name: value for name, value in self.model.known.items() if name in self.names}
        stated_by_user = {name: truth for name, truth in given.items() if truth is not None}
        values: dict[str, object] = {**stated, **stated_by_user}
        if values.keys() != set(self.names):
            wanted = " and ".join(f"{name}=" for name in self.names)
            raise InputError(
                f"This model takes its true values as {wanted}, but got "
                f"{listed(stated_by_user) or 'none'}."
            )
        truths = [self._truth(name, values[name]) for name in self.names]
        lengths = [
            len(truth) for truth in truths if not isinstance(truth, Prior) and len(truth) > 1
        ]
        if len(set(lengths)) > 1:
            raise InputError(
                "control has {} values and treatment {}. They are taken in pairs: give equally "
                "many, or one for either.".format(*lengths)
            )
        return truths

    def _truth(self, name: str, given: object) -> Truth:
        if isinstance(given, str | Prior):
            with located(f"The true {name}"):
                prior = self.model.with_priors(**{name: given}).priors[name]
            if not prior.proper:
                raise InputError(
                    f"{name}={given!r} is improper, so nothing can be averaged over it."
                )
            return prior
        return true_values(self.model, given, name)

    def outcomes(self, truths: Sequence[Truth]) -> list[Outcomes]:
        return list(map(outcomes_of, self.experiments, truths))

    def claimed(self, outcomes: Sequence[Outcomes]) -> Runs:
        """Return the counts that make the claim, among those that are likely under these truths."""
        if self.trial:
            return self.trial.claimed(self.claim, (outcomes[0], outcomes[1]))
        return one_arm.claimed(self.model, self.claim, outcomes[0])

    def chance(self, outcomes: Sequence[Outcomes]) -> Array:
        """Return the chance of making the claim under each truth."""
        if self.trial:
            found = self.trial.chance(self.claim, (outcomes[0], outcomes[1]))
        else:
            found = one_arm.chance(self.model, self.claim, outcomes[0])
        return np.clip(found, 0, 1)
