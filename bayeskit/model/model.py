"""`Model`, as users hold it, and the branches into which priors with point masses split it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeskit.errors import InputError, NotApplicableError, located, refuse_trace
from bayeskit.formatting import Displayed, Table, listed, readable
from bayeskit.model import tails
from bayeskit.model.beliefs import Belief
from bayeskit.model.likelihood import Likelihood, Points
from bayeskit.model.replacing import with_beliefs, with_priors
from bayeskit.model.requirements import require_no_point_mass, require_normalised_prior
from bayeskit.model.resolving import believing, rebuilt, resolve_all
from bayeskit.model.saved import SavedModel
from bayeskit.model.specification import Computed, Specification, replacing_priors
from bayeskit.numerics import LOG_ZERO, Array, Indices, Interval, PrecisePoint, shares
from bayeskit.priors import Point, Prior, combinations, explain, spell

if TYPE_CHECKING:
    from bayeskit.graph import PyMCModel

MAX_BRANCHES = 64
_RESERVED = ("and", "or", "not", "chain", "draw")


@dataclass(frozen=True, eq=False, repr=False)
class Model(Specification, Displayed):
    """A model with its data and priors. Factories such as `coin_bias` make one."""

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
        return with_priors(self, priors)._checked()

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
        return believing(self, (*self.beliefs, belief))._checked()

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
            _check_definition(model, name, definition)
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
        model = rebuilt(self, likelihood.extended(**more_data), self.slots)
        return (with_beliefs(model, self.beliefs) if replacing_priors(self) else model)._checked()

    def to_pymc(self) -> PyMCModel:
        """Return an ordinary ``pm.Model`` with the same posterior.

        Examples
        --------
        >>> [variable.name for variable in bk.coin_bias(20, 9).to_pymc().basic_RVs]
        ['theta', 'heads']
        """
        from bayeskit.graph import new_pymc_model

        require_no_point_mass(self, "A PyMC model for NUTS")
        return new_pymc_model(self.blueprint)

    # What an analysis asks of its posterior.

    def _checked(self) -> Model:
        """Return the model, once its point masses are known to make sense."""
        _ = self.branches
        return self

    @cached_property
    def branches(self) -> list[Branch]:
        """The models that its priors' point masses split it into; none if it has no point mass.

        A PyMC model that was loaded from a file has none either, as it cannot be fitted again.
        """
        splits = self.point_masses and not isinstance(self.likelihood, SavedModel)
        return _branches_of(self) if splits else []

    def require_proper_posterior(self) -> None:
        """Refuse if an improper prior leaves the posterior with infinite mass."""
        for model in [branch.model for branch in self.branches] or [self]:
            tails.require_finite_mass(model)

    def moments(self, name: str) -> float:
        """Return the order below which a quantity's posterior moments are known to be finite."""
        return self.moment_bounds(name)[0]

    def moment_bounds(self, name: str) -> Interval:
        """Return a lower and an upper bound on the order below which moments are finite.

        The lower bound is `moments`. Where the two differ, the tails of the draws decide.
        """
        if not self.branches:
            return tails.moment_bounds(self, name)
        models = (branch.model for branch in self.branches if name not in branch.model.known)
        least, most = np.min([(np.inf, np.inf), *(m.moment_bounds(name) for m in models)], 0)
        return float(least), float(most)

    # Printing.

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


def _check_definition(model: Model, name: str, definition: object) -> None:
    """Refuse a new quantity that cannot be computed, or whose name cannot be used."""
    variables = {**model.names.variables, **model.names.computed}
    dims = (dim for variable in variables.values() for dim in variable.axes)
    if name in (*variables, *model.definitions, *model.likelihood.observed, *dims):
        raise InputError(f"The model already has something named {name!r}. Choose another.")
    if not name.isidentifier() or name.lower() in _RESERVED:
        raise InputError(
            f"{name!r:.60} cannot name a quantity. Use letters, digits and underscores, as in "
            f"net_gain, and none of the words {', '.join(_RESERVED)}."
        )
    with located(f"The quantity {name}"):
        if isinstance(definition, Computed):
            definition.variable(model)
        elif not isinstance(definition, str):
            raise InputError(f'{definition!r:.60} must be text, such as "exp(mu)".')
        elif not model.names.expression(definition).variables:
            raise InputError(f"{definition!r:.60} names none of the model's quantities.")


def require_model(model: object) -> Model:
    refuse_trace(model)
    if not isinstance(model, Model):
        raise InputError(
            f"Expected a model, not a {type(model).__name__}. Make one with a factory such as "
            "bk.coin_bias(20, 9), or with bk.from_pymc(pm_model)."
        )
    return model


# A model whose priors have point masses is a weighted sum of models whose priors have none.


class Branch(NamedTuple):
    """The model under one component of each prior that has a point mass.

    Where that component is the point, the parameter has a known value.
    """

    weight: float  # its prior probability
    model: Model
    components: Mapping[str, int]  # the index of that component, by parameter


def _branches_of(model: Model) -> list[Branch]:
    priors = {name: model.unknowns[name] for name in model.point_masses}
    _require_separable(model, priors)
    branches = []
    for weight, parts, indicators in combinations(priors):
        slots = {
            name: part.value if isinstance(part, Point) else part for name, part in parts.items()
        }
        with located(f"Under {listed(f'{name} ~ {part}' for name, part in parts.items())}"):
            fixed = model.with_priors(**slots)
        components = {name: index for name, (_, index) in indicators.items()}
        branches.append(Branch(weight, fixed, components))
    return branches


def _require_separable(model: Model, priors: Mapping[str, Prior]) -> None:
    """Refuse point masses whose branches are too many, or cannot be weighed against each other."""
    for name, prior in priors.items():
        if model.shape(name):
            raise InputError(
                f"{name} is an array, and {prior} has a point mass. Give that prior to single "
                "elements, or give the array a shrinkage prior such as Laplace(0, 1)."
            )
        require_normalised_prior(model, f"The point mass in the prior of {name}", name)
    if (count := math.prod(len(prior.pieces) for prior in priors.values())) > MAX_BRANCHES:
        raise InputError(
            f"The point masses on {listed(priors)} make {count:,} models to fit; the limit is "
            f"{MAX_BRANCHES}. Give fewer parameters a point mass."
        )
    for factor in model.factors:
        if model.folded.rest or not priors.keys().isdisjoint(factor.expression.variables):
            raise NotApplicableError(
                f"The {factor.title} would change the weight of the point mass "
                f"on {listed(priors)}. State that view in the prior itself, or drop the point mass."
            )


def posterior_shares(branches: Sequence[Branch], log_evidences: Sequence[float]) -> Array:
    """Return each branch's posterior probability."""
    if max(log_evidences) < LOG_ZERO * 1e-20:
        raise InputError("The data are impossible under this prior. Give it a continuous part.")
    return shares(np.log([branch.weight for branch in branches]) + log_evidences)


def gathered(picks: Indices, arrays: Sequence[Array]) -> Array:
    """Return ``arrays[picks[i]][i]`` at each position i."""
    result = np.array(arrays[0])
    for index, array in enumerate(arrays):
        result[picks == index] = array[picks == index]
    return result


def gathered_points(model: Model, picks: Indices, draws: Sequence[Points]) -> Points:
    """Return draws of the whole model, each taken from the branch that ``picks`` names."""
    complete = [
        {name: PrecisePoint.at(np.full(picks.shape, x)) for name, x in branch.model.known.items()}
        | dict(points)
        for branch, points in zip(model.branches, draws, strict=True)
    ]
    columns = {
        name: zip(*(points[name] for points in complete), strict=True) for name in model.unknowns
    }
    return {
        name: PrecisePoint(*(gathered(picks, part) for part in xs)) for name, xs in columns.items()
    }
