"""`Regression`, the likelihood of a regression, and `Simulation`, which predicts its new rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeskit import arguments
from bayeskit.description import Source
from bayeskit.errors import InputError, NotApplicableError
from bayeskit.factories.regression import rows
from bayeskit.factories.regression.at import At
from bayeskit.factories.regression.bambi_model import pymc_model
from bayeskit.factories.regression.design import Design
from bayeskit.factories.regression.families import (
    Term,
    name_of,
    parent_of,
    response_of,
)
from bayeskit.factories.regression.response import MeanResponse, Response, like_fitted
from bayeskit.formatting import listed
from bayeskit.graph import Batched, Snapshot, Tensor, graph_work, substituted
from bayeskit.internals import bambi_distribution
from bayeskit.model import Draws, Model, Rng, Specification, leading_shape, values_of
from bayeskit.model.user_model import UserModel
from bayeskit.numerics import REAL, UNIT, Array
from bayeskit.variable import Variable

MAX_NUMBERS = 50_000_000  # rows times draws
_MOST_REMEMBERED = 5_000_000  # bytes of draws whose mean response is kept
_AT_ONCE = 1_000_000  # probabilities computed in one batch
# For a family, the one that allows for each kind of misfit.
_OTHER_FAMILIES = {
    "gaussian": {"outliers": "t"},
    "poisson": {
        "dispersion": "negativebinomial",
        "zeros": "zero_inflated_poisson",
        "few zeros": "hurdle_poisson",
        "outliers": "negativebinomial",
        "skew": "negativebinomial",
    },
    "negativebinomial": {
        "zeros": "zero_inflated_negativebinomial",
        "few zeros": "hurdle_negativebinomial",
    },
    "zero_inflated_poisson": {"dispersion": "zero_inflated_negativebinomial"},
    "binomial": {"dispersion": "beta_binomial", "zeros": "zero_inflated_binomial"},
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(UserModel):
    """Bambi's PyMC model, with the design that gives its response at other rows."""

    design: Design
    original: Snapshot  # before any prior was changed; responses are built from its variables
    factory = "regression"

    @staticmethod
    def model(design: Design) -> Model:
        """Return the design's model, with Bambi's default priors."""
        snapshot = Snapshot(*pymc_model(design.model, design.row_weights), {})
        return Model.of(Regression(snapshot, design=design, original=snapshot), **snapshot.priors)

    def describe(self) -> str:
        return " ".join([self.design.describe(), *self.original.describe_aliases()])

    @property
    def source(self) -> Source:
        design, texts = self.design, self.design.formula.texts
        options = {"family": design.family_name, "link": design.link, "weights": design.weighting}
        given = [repr(list(texts) if texts[1:] else texts[0]), "your_data"]
        given += [f"{name}={value!r}" for name, value in options.items() if value]
        given += ["priors=your_priors"] * bool(design.priors)
        given += ["dropna=True"] * bool(design.dropped)
        origin = "" if design.priors else "with Bambi's defaults scaled to the data"
        return Source(f"bk.regression({', '.join(given)})", super().source.priors, origin)

    @property
    def remedies(self) -> Mapping[str, str]:
        design, formula = self.design, self.design.formula
        found = {
            kind: f'family="{name}"'
            for kind, name in _OTHER_FAMILIES.get(design.family_name, {}).items()
        }
        found["rows"] = 'a group effect, as in "+ (1|group)", or a trend or curve in time'
        numeric = [
            name
            for name in formula.predictors
            if name.isidentifier()
            and name not in formula.factors
            and design.table[name].dtype.kind in "if"
            and design.table[name].nunique() > 2
        ]
        if numeric:
            found["curve"] = (
                f'the square of a predictor, as in "{formula.texts[0]} + I({numeric[0]}**2)"'
            )
        if design.family_name == "gaussian":
            if response_of(design.model).min() > 0:
                found["skew"] = 'family="gamma", link="log"'
            if named := [name for name in (*numeric, *formula.predictors) if name.isidentifier()]:
                found["uneven"] = f'the formula ["{formula.texts[0]}", "sigma ~ {named[0]}"]'
        return found

    def note_on_null(self, quantity: str) -> str:
        """Say so if the quantity is a term that an interaction contains, and so no main effect."""
        terms = parent_of(self.design.model).common_terms.values()
        parts = {name_of(term): {part.name for part in term.term.components} for term in terms}
        tested = quantity if quantity in parts else quantity.rpartition("[")[0]
        containing = [name for name in parts if tested in parts and parts[tested] < parts[name]]
        if not containing:
            return ""
        others = sorted(set().union(*map(parts.__getitem__, containing)) - parts[tested])
        if all(other.startswith(("S(", "center(", "scale(", "standardize(")) for other in others):
            return ""
        return (
            f"Beside {listed(containing)}, {quantity} is an effect only where {listed(others)} is "
            "at its reference level or 0. For a main effect, drop the interaction, or write S() "
            "around its factors and center() around its numbers."
        )

    def mean_variable(self, at: At) -> Variable:
        self._mean_function(at)
        family, response = self.design.family, self.design.model.response_term
        limits = UNIT if family.trials or family.levels else family.range
        if at.slope or self.design.link in ("identity", "inverse"):  # nothing then bounds it
            limits = REAL
        axes = (
            {f"{name_of(response)}_dim": list(map(str, response.levels))} if family.levels else {}
        )
        return Variable(limits, axes, graph=MeanResponse(self.design, at), is_level=not at.slope)

    def mean_response(self, at: At, model: Specification, draws: Draws) -> Array:
        """Return the mean response at each draw, computing it once for any that has been seen.

        It costs a pass over the rows, and every reweighted prior repeats the baseline's draws.
        """
        values = list(self.values(model, draws).values())
        keys = [row.tobytes() for row in np.hstack([x.reshape(len(x), -1) for x in values])]
        seen: dict[bytes, Array] = self.original.cached(("seen means", at), dict)
        if sum(map(len, seen)) > _MOST_REMEMBERED:
            seen.clear()
        if new := {key: place for place, key in enumerate(keys) if key not in seen}:
            [means] = self._mean_function(at)([x[list(new.values())] for x in values])
            seen |= zip(new, means, strict=True)
        means = np.array([seen[key] for key in keys])
        return means.reshape(*leading_shape(model, draws), *means.shape[1:])

    def _mean_function(self, at: At) -> Callable[[Sequence[Array]], list[Array]]:
        mean, model = MeanResponse(self.design, at), self.original.model
        with graph_work():
            return self.original.cached(
                ("mean response", at), lambda: self.evaluator([mean(model.__getitem__)])
            )

    def evaluator(
        self, graphs: Sequence[Tensor], extra_inputs: Sequence[Tensor] = ()
    ) -> Callable[[Sequence[Array]], list[Array]]:
        """Return a function that evaluates the graphs at many draws.

        It takes the arrays that `values` returns, and then one for each of ``extra_inputs``.
        """
        inputs = {rv: rv.type() for rv in self.original.model.free_RVs}
        batched = Batched([*inputs.values(), *extra_inputs], substituted(graphs, inputs), {})
        return lambda arrays: batched(arrays, {})

    def values(self, model: Specification, draws: Draws) -> dict[str, Array]:
        """Return each of Bambi's variables, a row a draw, even if its elements were split out."""
        whole = values_of(model, self.original.unknowns, draws)
        count = int(np.prod(leading_shape(model, draws)))
        found = {}
        for name, unknown in self.original.unknowns.items():
            rows = np.broadcast_to(whole[name].reshape(count, -1), (count, unknown.start.size))
            found[name] = rows.reshape(count, *unknown.start.shape)
        return found


def new_rows(design: Design, data: object) -> pd.DataFrame:
    """Read and check the predictors of new rows, and any numbers of trials."""
    formula = design.formula
    table = rows.table_of(data, list(dict.fromkeys(formula.predictors + formula.trials)))
    rows.refuse_missing(table, "Fill them in, or leave those rows out.")
    return like_fitted(design, table)


@dataclass
class Simulation:
    """Simulates from a regression's posterior ``draws``, as `Regression.values` returns them."""

    regression: Regression
    draws: Mapping[str, Array]
    rng: Rng
    _new_effects: dict[Tensor, Array] = field(default_factory=dict)

    def responses(self, table: pd.DataFrame) -> Array:
        """Return draws of the response, shaped (draw, row)."""
        design, model = self.regression.design, self.regression.original.model
        shape = len(next(iter(self.draws.values()))), len(table)
        if shape[0] * shape[1] > MAX_NUMBERS:
            raise InputError(
                f"data has {len(table):,} rows, and with this many draws the limit is "
                f"{MAX_NUMBERS // shape[0]:,}. Predict them a part at a time."
            )
        with graph_work():
            given = Response(design, model.__getitem__, table, self._new_groups).parameters()
            # Bambi reads the numbers of trials from the second column of the observed data.
            given["observed"] = np.repeat(_trials(design, table)[:, None], 2, axis=1)
            family = design.model.family
            given = getattr(family, "transform_backend_kwargs", dict)(given)
            del given["observed"]
            graphs = [pt.as_tensor(parameter) for parameter in given.values()]
            function = self.regression.evaluator(graphs, list(self._new_effects))
        values = function([*self.draws.values(), *self._new_effects.values()])
        columns = (array.reshape(shape[0], -1) for array in values)
        return self._drawn(family.likelihood, dict(zip(given, columns, strict=True)), shape)

    def chances(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return each level's probability in each row, averaged over the draws."""
        design, model = self.regression.design, self.regression.original.model
        with graph_work():
            graph = Response(design, model.__getitem__, table, self._new_groups).mean()
            function = self.regression.evaluator([graph], list(self._new_effects))
        levels = list(map(str, design.model.response_term.levels))
        inputs = [*self.draws.values(), *self._new_effects.values()]
        count, step = len(inputs[0]), max(_AT_ONCE // (len(table) * len(levels)), 1)
        total = np.zeros((len(table), len(levels)))
        for start in range(0, count, step):
            [chances] = function([array[start : start + step] for array in inputs])
            total += chances.sum(0)
        return pd.DataFrame(total / count, table.index, levels)

    def _new_groups(self, term: Term, count: int) -> Tensor:
        """Draw the effects of new groups, from each posterior draw's distribution of groups."""
        if (name := name_of(term)) in self.regression.parameters:
            raise NotApplicableError(
                f"The prior on {name} was replaced, so the model no longer says how a new "
                f"group may differ. Set the prior of {name}_sigma instead."
            )
        size, _, *rest = self.draws[name].shape

        def value(key: str, fixed: object) -> object:
            hyper = self.draws.get(f"{name}_{key}")
            return fixed if hyper is None else hyper[:, None]

        given = {key: value(key, argument) for key, argument in term.prior.args.items()}
        effects = pt.tensor(dtype="float64", shape=(count, *rest))
        self._new_effects[effects] = self._drawn(term.prior, given, (size, count, *rest))
        return effects

    def _drawn(self, family: Term, given: Mapping[str, object], shape: tuple[int, ...]) -> Array:
        with graph_work():
            variable = bambi_distribution(family).dist(**given, shape=shape)
            return pm.draw(variable, random_seed=self.rng, mode="FAST_COMPILE").astype(float)


def _trials(design: Design, table: pd.DataFrame) -> Array:
    """Return each new row's number of trials, which is 1 unless the family is binomial."""
    if not design.family.trials:
        return np.ones(len(table))
    [response] = design.model.response_term.term.components
    trials = response.call.args[1].eval(table, response.env)
    return arguments.counts("trials", np.broadcast_to(trials, len(table))).astype(int)
