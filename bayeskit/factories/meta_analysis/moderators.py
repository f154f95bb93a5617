"""Meta-regression: the mean of a study's effect depends on what is known of that study."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.meta_analysis.pooled import ConditionalMetaAnalysis, MetaAnalysis
from bayeskit.factories.parts.columns import as_column, as_factor
from bayeskit.factories.parts.hierarchy import GroupMeans
from bayeskit.factories.parts.pooling import centre_approximation, centre_statistics
from bayeskit.factories.parts.tails import normal_tail_scale, tail_index_of
from bayeskit.formatting import counted, listed
from bayeskit.model import (
    Likelihood,
    Observed,
    Points,
    PoolingStudies,
    Population,
    Rng,
    SamplerHints,
    Slots,
    TailIndex,
    Values,
    Variable,
)
from bayeskit.numerics import Array, Floats, Indices, Interval, Mask, PrecisePoint, significant
from bayeskit.priors import Flat, Increasing, Normal, Prior
from bayeskit.variable import Data, element_labels

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor


class Moderator(NamedTuple):
    """A number or a level for each study. A factor's first level is its reference."""

    values: Sequence[Any]
    levels: tuple[str, ...]  # none, if the values are numbers
    centre: Array  # the mean of each of its columns, over the studies that the model began with

    @staticmethod
    def of(values: Sequence[Any], levels: tuple[str, ...]) -> Moderator:
        return Moderator(
            values, levels, Moderator(values, levels, np.zeros(1)).columns.mean(axis=0)
        )

    @property
    def columns(self) -> Array:
        """Its centred columns: the numbers, or an indicator of each level but the reference."""
        return self.columns_at(self.values)

    def columns_at(self, values: Sequence[Any]) -> Array:
        column = np.array(values)[:, None]
        return (column == self.levels[1:] if self.levels else column) - self.centre


@dataclass(frozen=True)
class _Graphs:
    """Builds a meta-regression in PyMC. It compares by value, so that like models share code."""

    build_pooled: Callable[[Given, GroupMeans], PyMCModel]
    moderators: tuple[str, ...]
    is_collapsed: bool = False

    def __call__(self, given: Given) -> PyMCModel:
        return self.collapsed(given) if self.is_collapsed else self.full(given)

    def means(self, given: Given) -> Tensor:
        means = given.parameter("mu")
        for name in self.moderators:
            columns, slopes = given.data(f"{name}_centred"), given.parameter(name)
            means += columns @ slopes if slopes.ndim else columns * slopes
        return means

    def full(self, given: Given) -> PyMCModel:
        import pymc as pm

        with self.build_pooled(given, self.means) as model:
            for name in self.moderators:
                if f"{name}_levels" in given:
                    shifts = given.data(f"{name}_levels") @ given.parameter(name)
                    pm.Deterministic(
                        f"mu_{name}", given.parameter("mu") + shifts, dims=f"{name}_level"
                    )
        return model

    def collapsed(self, given: Given) -> PyMCModel:
        import pymc as pm

        from bayeskit.graph import ValueAndGradient

        with pm.Model(coords=given.coords, model=None) as model:
            means, tau = self.means(given), given.parameter("tau")
            if "_tables" in given:
                from bayeskit.factories.parts.logit_normal import with_separate_means

                at = pm.math.concatenate([means, tau[None]])
                terms = ValueAndGradient(with_separate_means, (None,))(at, given.data("_tables"))[0]
            else:
                sds = pm.math.sqrt(given.data("_errors") ** 2 + tau**2)
                terms = pm.logp(pm.Normal.dist(means, sds), given.data("_estimates")).sum()
            pm.Potential("_studies", terms)
        return model


@dataclass(frozen=True, eq=False)
class MetaRegression(PoolingStudies):
    """A meta-analysis in which each study is like ``pooled``'s, but around a mean of its own."""

    pooled: MetaAnalysis
    terms: Mapping[str, Moderator]
    given: Mapping[str, Sequence[Any]]  # the moderators, for the rows as they were given
    left_out: Sequence[str] = ()
    given_rows: Sequence[Sequence[int]] = ()
    remarks: str = ""
    factory, population = "meta_analysis", Population("mu", "tau")

    @staticmethod
    def of(pooled: MetaAnalysis, moderators: Any, data: Mapping[str, Any]) -> MetaRegression:
        """Add moderators, whose rows must match those of the columns in ``data``."""
        if (
            not hasattr(moderators, "keys")
            or np.ndim(moderators) == 1
            or not len(moderators.keys())
        ):
            raise InputError('moderators must be a dict of columns, as in {"dose": [1, 2, 2, 4]}.')
        terms, given = dict[str, Moderator](), {}
        for title, column in moderators.items():
            name = str(title).replace("/", "_")  # which PyMC refuses in a name
            given[name], levels = _read(name, column, pooled.given.size)
            arguments.paired(**data, **{f"moderators[{name!r}]": column})
            values = [_of_study(name, given[name], rows, pooled) for rows in pooled.given_rows]
            terms[name] = Moderator.of(values, tuple(level for level in levels if level in values))
            if len(set(values)) < 2:
                raise InputError(f"The moderator {name} is the same in every study used. Drop it.")
        rows = pooled.left_out, pooled.given_rows, pooled.remarks
        regression = MetaRegression(pooled, terms, given, *rows)
        regression._require_free_names()
        regression._require_identified()
        return regression

    def _require_free_names(self) -> None:
        """Refuse a name that the PyMC model already has, or would take for something else."""
        variables = [*self.parameters.values(), *self.derived.values()]
        taken = {
            *self.pooled.parameters,
            *self.derived,
            *self.observed,
            *self.data,
            "chain",
            "draw",
        }
        taken |= {*self.sampler_hints.statistics, *(dim for each in variables for dim in each.axes)}
        for name in self.terms:
            if name in taken or re.search(r"\[|^[_:]|:$|_prior_|_data$|^$", name):
                raise InputError(f"{name!r} cannot name a moderator. Give it another name.")

    def _require_identified(self) -> None:
        studies, coefficients = self._design.shape
        if studies <= coefficients:
            raise InputError(
                f"{listed(self.terms)} would need {counted(coefficients - 1, 'coefficient')} "
                f"beside mu and tau, but there are only {studies} studies. Drop a moderator, or "
                "merge levels."
            )
        if np.linalg.matrix_rank(self._design) < coefficients:
            raise InputError(
                f"Of {listed(self.terms)}, one follows from the others, so their effects cannot "
                "be told apart. Drop one."
            )

    @cached_property
    def _scaled_columns(self) -> Mapping[str, Array]:
        """The columns of mu and of each moderator, scaled to lie within 1 of 0."""
        every = {"mu": np.ones((len(self.estimates), 1)), **self._columns}
        return {name: x / np.maximum(np.abs(x).max(axis=0), 1e-300) for name, x in every.items()}

    @property
    def _design(self) -> Array:
        return np.hstack(list(self._scaled_columns.values()))

    @property
    def has_normal_studies(self) -> bool:
        return self.pooled.has_normal_studies

    @property
    def _is_two_sided(self) -> Mask:
        """Which studies' likelihoods fall for both very low and very high effects."""
        if isinstance(self.pooled, ConditionalMetaAnalysis):
            return np.asarray(np.all(self.pooled.slopes, axis=0))
        return np.ones(len(self.estimates), bool)

    @cached_property
    def _columns(self) -> Mapping[str, Array]:
        return {name: term.columns for name, term in self.terms.items()}

    # Its variables and their priors.

    @cached_property
    def parameters(self) -> Mapping[str, Variable]:
        spare = len(self.estimates) - self._design.shape[1] + 1  # the studies that can inform tau
        tau = replace(self.pooled.parameters["tau"], group_count=max(spare, 1))
        slopes = {
            name: Variable(axes={f"{name}_dim": term.levels[1:]} if term.levels else {})
            for name, term in self.terms.items()
        }
        return {**self.pooled.parameters, "tau": tau, **slopes}

    @cached_property
    def derived(self) -> Mapping[str, Variable]:
        subgroups = {
            array: Variable(axes={f"{name}_level": self.terms[name].levels})
            for name, array in self.subgroups.items()
        }
        return {**subgroups, **self.pooled.derived}

    @property
    def subgroups(self) -> Mapping[str, str]:  # type: ignore[override]
        return {name: f"mu_{name}" for name, term in self.terms.items() if term.levels}

    @property
    def moderators(self) -> Mapping[str, Sequence[float | str]]:  # type: ignore[override]
        return {name: term.values for name, term in self.terms.items()}

    def default_priors(self, unitless: bool) -> dict[str, Prior]:
        """Return priors as weak as mu's: on a level's effect, or on that of two sds of a number."""
        priors: dict[str, Prior] = {}
        for name, term in self.terms.items():
            [sd] = significant([4 if term.levels else 2 / term.columns.std()], 2)
            priors[name] = Normal(0, sd) if unitless else Flat()
        return priors

    def adapted(self, given: Mapping[str, object]) -> tuple[Likelihood, Mapping[str, object]]:
        """Give a factor's known value to each of its levels, so that its points keep their axis."""
        named: dict[str, object] = {}
        for name, source in given.items():
            is_known = name in self.parameters and arguments.is_number(source)
            labels = element_labels(name, self.parameters[name].axes) if is_known else [name]
            named |= dict.fromkeys(labels, source)
        return super().adapted(named)

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        return Flat() if name in self.terms else self.pooled.jeffreys(name, slots)

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        """Return the pooled model's index, less what each other improper coefficient uses up."""
        locations = [other for other in ("mu", *self.terms) if other != name]
        losses = {
            other: min(tail_index_of(slots[other], -np.inf, np.inf), 0) for other in locations
        }
        lost = sum(loss * self.parameters[other].size for other, loss in losses.items())
        if name == "tau":  # the pooled model allows for mu
            return 0.0, self.pooled.likelihood_tail_index(name, slots)[1] + lost - losses["mu"]
        # Only the studies whose likelihoods fall on both sides are sure to hold a coefficient in.
        # The others whose priors have power tails can move to make up for it.
        free = [name, *(n for n in locations if tail_index_of(slots[n], -np.inf, np.inf) < np.inf)]
        columns = np.hstack([self._scaled_columns[each] for each in free])[self._is_two_sided]
        if not len(columns) or np.linalg.matrix_rank(columns) < columns.shape[1]:
            return 0.0, 0.0
        lost += min(tail_index_of(slots[name], -np.inf, np.inf), 0) * (
            self.parameters[name].size - 1
        )
        return (min(self.pooled.likelihood_tail_index("mu", slots)) + lost,) * 2

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        ends = (-np.inf, np.inf)
        of_means = min(tail_index(each, end) for each in ("mu", *self.terms) for end in ends)
        if name in self.subgroups.values():
            return of_means, of_means
        least, most = self.pooled.moment_bounds(name, slots, tail_index)
        if name == "theta" and not self._is_two_sided.all():  # such a study follows its mean
            return min(least, of_means), most
        if name.startswith("ratio") and not self.has_normal_studies:
            # The pooled bound counts on every table to hold mu in, but slopes can free some.
            return least if np.isfinite(normal_tail_scale(slots["mu"])) else 0.0, most
        return least, most

    # In PyMC.

    @property
    def build(self) -> _Graphs:
        return _Graphs(self.pooled.build, tuple(self.terms))

    @cached_property
    def data(self) -> Data:
        found = dict(self.pooled.data)
        for name, term in self.terms.items():
            found[f"{name}_centred"] = term.columns if term.levels else term.columns[:, 0]
            found |= {f"{name}_levels": term.columns_at(term.levels)} if term.levels else {}
        return found

    @cached_property
    def sampler_hints(self) -> SamplerHints:
        estimates, errors = self.group_curves
        studies: Data = {"_estimates": estimates, "_errors": errors}
        if isinstance(self.pooled, ConditionalMetaAnalysis):
            studies = {"_tables": self.pooled.rows}
        columns = {name: x for name, x in self.data.items() if name.endswith("_centred")}
        statistics = {**studies, **columns, **centre_statistics(estimates, errors)}
        return SamplerHints(
            statistics, replace(self.build, is_collapsed=True), centre_approximation
        )

    def hints(self, name: str) -> list[float]:
        return [] if name in self.terms else self.pooled.hints(name)

    # In NumPy.

    def study_means(self, at: Points) -> Array:
        means = at["mu"].x[..., None]
        for name, columns in self._columns.items():
            slopes = at[name].x if self.terms[name].levels else at[name].x[..., None]
            means = means + slopes @ columns.T
        return means

    @property
    def cost(self) -> int:
        return max(self.pooled.cost, len(self.estimates))

    def group_log_likelihoods(self, at: Points) -> Array:
        return self.pooled.log_likelihoods_around(self.study_means(at), at["tau"].x[..., None])

    def log_likelihood(self, at: Points) -> Floats:
        return self.group_log_likelihoods(at).sum(axis=-1)

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        means, rows = self.study_means(at), []
        for study in range(len(self.estimates))[groups]:
            around = {"mu": PrecisePoint.at(means[:, study]), "tau": at["tau"]}
            rows.append(self.pooled.draw_groups(rng, around, slice(study, study + 1)))
        return np.vstack(rows)

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        found = self.pooled.derive(rng, at)
        for name, array in self.subgroups.items():
            found[array] = at["mu"].x[..., None] + at[name].x @ np.transpose(
                self.data[f"{name}_levels"]
            )
        return found

    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        means = self.study_means({name: PrecisePoint.at(values[name]) for name in self.parameters})
        return replace(self, pooled=self.pooled.simulate(rng, {"mu": means, "tau": values["tau"]}))

    # Its studies.

    def without(self, study: int) -> Likelihood:
        return self.only(np.delete(np.arange(len(self.estimates)), study))

    def only(self, groups: Indices) -> MetaRegression:
        terms = {
            name: term._replace(values=tuple(term.values[study] for study in groups))
            for name, term in self.terms.items()
        }
        pooled = self.pooled.of_studies(self.pooled.studies.only(groups))
        given = {name: term.values for name, term in terms.items()}
        return MetaRegression(pooled, terms, given, given_rows=pooled.given_rows)

    def describe(self) -> str:
        references = [
            f"{term.levels[0]!r} for {name}" for name, term in self.terms.items() if term.levels
        ]
        return (
            f"{self.pooled.describe()} A study's mean differs from mu by a coefficient times each "
            f"moderator ({listed(self.terms)}), measured from its average."
        ) + f" Levels are compared with {listed(references)}." * bool(references)

    @property
    def arguments(self) -> dict[str, Any]:
        return self.pooled.arguments | {"moderators": dict(self.given)}

    # The rest is as without moderators.

    @property
    def observed(self) -> Mapping[str, Observed]:
        return self.pooled.observed

    @property
    def transforms(self) -> Mapping[str, tuple[str, Increasing]]:
        return self.pooled.transforms

    @property
    def estimates(self) -> Array:
        return self.pooled.estimates

    @property
    def group_curves(self) -> tuple[Array, Array]:
        return self.pooled.group_curves

    @property
    def effect(self) -> str:
        return self.pooled.effect

    def effect_log_likelihood(self, groups: Indices, effects: PrecisePoint) -> Array:
        return self.pooled.effect_log_likelihood(groups, effects)


def _read(name: str, column: Any, count: int) -> tuple[tuple[Any, ...], tuple[str, ...]]:
    """Return a moderator's values as numbers or as text and, if text, its levels in order."""
    if len(column := as_column(name, column)) != count:
        raise InputError(f"The moderator {name} has {len(column)} values, for {count} studies.")
    is_text = [isinstance(value, str | bool | np.bool_) for value in column]
    if not (any(is_text) or hasattr(column.dtype, "categories")):
        return tuple(arguments.vector(name, list(column)).tolist()), ()
    if any(is_text) and not all(is_text) and not hasattr(column.dtype, "categories"):
        as_factor(name, column)  # which names a missing value
        raise InputError(
            f"{name} mixes numbers with text, such as {list(column)[is_text.index(True)]!r}."
        )
    codes, levels = as_factor(name, column)
    return tuple(levels[code] for code in codes), levels


def _of_study(name: str, values: Sequence[Any], rows: Sequence[int], pooled: MetaAnalysis) -> Any:
    """Return a study's value, refusing one whose combined arms have several."""
    if len(found := {values[row] for row in rows}) > 1:
        raise InputError(
            f"The rows of {pooled.given.names[rows[0]]!r} share one control, but differ in {name}. "
            "Keep one of them, or split the control's patients between them and label them apart."
        )
    return found.pop()
