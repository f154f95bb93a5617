"""A regression's response at other rows, as graphs of its PyMC model's variables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayeskit import arguments
from bayeskit.errors import InputError, NotApplicableError, unknown_name
from bayeskit.factories.parts.columns import label_of
from bayeskit.factories.regression import rows
from bayeskit.factories.regression.at import At
from bayeskit.factories.regression.bambi_model import UNCLIPPED
from bayeskit.factories.regression.design import Design, check_finite
from bayeskit.factories.regression.families import (
    BambiModel,
    Term,
    name_of,
)
from bayeskit.graph import Tensor
from bayeskit.internals import bambi_inverse_links
from bayeskit.numerics import Array, Indices

type NewGroups = Callable[[Term, int], Tensor]  # draws the effects of that many new groups

_STEP = 1e-5  # of a finite difference, in sds of its column
_INVERSE_LINKS = bambi_inverse_links() | UNCLIPPED


@dataclass(frozen=True)
class Response:
    """The response's distribution at the rows of predictors in ``table``."""

    design: Design
    variable: Callable[[str], Tensor]  # by its name in the PyMC model. An array may be flat.
    table: pd.DataFrame
    new_groups: NewGroups | None = None

    def __post_init__(self) -> None:
        if self.design.formula.wrapper in ("truncated", "constrained"):
            raise NotApplicableError(
                f"A {self.design.formula.wrapper} response has no means or predictions at other "
                "rows. State the claim in terms of the coefficients."
            )

    def parameters(self) -> dict[str, Tensor]:
        """Return the family's parameters. One that has a formula has a value for each row."""
        spec = self.design.model
        family = spec.family
        found = {name: self.variable(name) for name in spec.marginal_parameters}
        for name, component in spec.conditional_parameters.items():
            eta = self._linear_predictor(component)
            if component.is_parent and hasattr(family, "transform_backend_eta"):
                eta = family.transform_backend_eta(eta, found | {"observed": self.table})
            found[name] = _INVERSE_LINKS[family.link[name].name](eta)
        return found

    def mean(self) -> Tensor:
        family, parameters = self.design.family, self.parameters()
        if family.mean is None:
            raise NotApplicableError("Angles have no mean over rows. Use the coefficients.")
        if family.ordered:  # from the chance of each threshold to that of each level
            parameters = self.design.model.family.transform_backend_kwargs(parameters)
        return family.mean(**parameters)

    def _linear_predictor(self, component: BambiModel) -> Tensor:
        """Return the linear predictor, using the intercept for uncentred columns."""
        family = self.design.family
        per_level = family.levels and not family.ordered
        eta = pt.zeros((len(self.table), 1))
        for term in component.terms.values():
            if term in component.group_specific_terms.values():
                columns, (effects, groups) = self._columns(term.term.expr), self._groups(term)
                effects = effects.reshape((effects.shape[0], columns.shape[1], -1))
                eta += (columns[:, :, None] * effects[groups]).sum(1)
            elif term.kind == "offset":
                eta += self._columns(term.term)
            else:
                columns = self._columns(term.term)
                eta += pt.dot(columns, self.variable(name_of(term)).reshape((columns.shape[1], -1)))
        return eta if per_level else eta[:, 0]

    def _columns(self, term: Term) -> Array:
        """Return a term's columns at the new rows, with the fitted centres, scales and knots."""
        for part in getattr(term, "components", ()):
            if part.kind == "categoric" and part.name in self.table:
                _require_levels(part.name, self.table[part.name], part.levels)
        # The fitted rows go along, since C(x, levels=...) insists on seeing every level.
        both = pd.concat([self.table, self.design.table[self.table.columns]], ignore_index=True)
        with self.design.explained():
            values = np.asarray(term.eval_new_data(both), float)[: len(self.table)]
        check_finite(term.name, values, self.table.index)
        return values.reshape(len(self.table), -1)

    def _groups(self, term: Term) -> tuple[Tensor, Indices]:
        """Return the effect of each group, and the group of each row."""
        factor = term.term.factor
        effects = self.variable(name_of(term)).reshape((len(term.groups), -1))
        if all(part.name in self.table for part in factor.components):
            parts = [_group_names(self.table[p.name], p.levels) for p in factor.components]
            labels = pd.Index(list(map(":".join, zip(*parts, strict=True))))
        else:
            labels = pd.Index(term.groups)[self._columns(factor).argmax(1)]
        known = pd.Index(list(map(str, term.groups)))
        if len(unseen := labels.difference(known, sort=False)):
            if self.new_groups is None:
                raise unknown_name(f"level of {factor.name}", unseen[0], known)
            effects = pt.concatenate(
                [effects, self.new_groups(term, len(unseen)).reshape((len(unseen), -1))]
            )
        return effects, known.append(unseen).get_indexer(labels)


def _group_names(column: pd.Series, levels: list[object]) -> list[str]:
    """Name each row's group as Bambi does, whether its number is written 5 or 5.0."""
    names = {label_of(level): str(level) for level in levels}
    return [names.get(label, label) for label in map(label_of, column)]


def _require_levels(name: str, column: pd.Series, levels: list[object]) -> None:
    for value in column.unique():
        if value not in levels:
            raise unknown_name(f"level of {name}", value, map(str, levels))


def like_fitted(design: Design, table: pd.DataFrame) -> pd.DataFrame:
    """Convert new rows to the fitted rows' types: numbers, or the labels of their levels."""
    columns = {}
    for name, column in table.items():
        fitted = design.table[name]
        if rows.is_factor(fitted) or name in design.formula.factors:
            columns[name] = _as_fitted_levels(name, column, fitted)
        else:
            numbers = column.astype(float) if pd.api.types.is_bool_dtype(column) else column
            columns[name] = arguments.vector(name, numbers)
    return pd.DataFrame(columns, table.index).infer_objects()


def _as_fitted_levels(name: str, column: pd.Series, fitted: pd.Series) -> Array:
    """Match by value, whatever the type, so that no fitted group is taken for a new one."""
    known = fitted.unique().tolist()
    levels = {label_of(level): level for level in known}
    values = (column.astype(str) if column.dtype.kind in "mM" else column).tolist()
    matched = {}
    for value in dict.fromkeys(values):
        spellings = [label_of(value), str(value)]
        if arguments.is_number(known[0]):
            spellings.append(label_of(float(pd.to_numeric(value, errors="coerce"))))
        matched[value] = next((levels[text] for text in spellings if text in levels), value)
    for value in set(matched.values()).difference(known):
        alike = [text for text in levels if text.casefold() == str(value).strip().casefold()]
        if alike:
            raise unknown_name(f"level of {name}", value, alike)
    return np.array([matched[value] for value in values], object)


@dataclass(frozen=True)
class MeanResponse:
    """The weighted mean of the response, or of its slope, over the rows with some columns set."""

    design: Design
    at: At

    def __call__(self, variable: Callable[[str], Tensor]) -> Tensor:
        design, predictors = self.design, self.design.formula.predictors
        table = design.table[predictors].copy()
        for name, value in self.at.settings:
            if name not in predictors:
                raise unknown_name("predictor", name, predictors)
            table[name] = like_fitted(design, pd.DataFrame({name: [value]}))[name].iloc[0]

        # Rows that are now alike are worked out once.
        alike = (
            table.groupby(predictors, observed=True).ngroup() if predictors else [0] * len(table)
        )
        _, first, kinds = np.unique(alike, return_index=True, return_inverse=True)
        shares = np.bincount(kinds, design.row_sizes) / design.row_sizes.sum()
        distinct = like_fitted(design, table.iloc[first])
        if not (column := self.at.slope):
            return pt.dot(shares, Response(design, variable, distinct).mean())
        # A central difference serves every kind of term, such as a spline.
        steps = _steps(design, column, distinct)
        ends = distinct[column] + steps, distinct[column] - steps
        above, below = (Response(design, variable, distinct.assign(**{column: x})) for x in ends)
        return pt.dot(shares / np.subtract(*ends).to_numpy(), above.mean() - below.mean())


def _steps(design: Design, column: str, table: pd.DataFrame) -> Array:
    """Return a small step in this column for each row, or refuse a column that has no slope."""
    formula = design.formula
    if column not in formula.predictors:
        raise unknown_name("predictor", column, formula.predictors)
    if rows.is_factor(design.table[column]) or column in formula.factors | formula.stepped:
        raise InputError(
            f"{column} is a factor or is cut at a value, so the response has no slope in it. "
            "Take the difference of two mean responses instead, each from bk.at."
        )
    values, sd = table[column].to_numpy(), float(design.table[column].std()) or 1.0
    # A positive column may be logged, which bends most near 0.
    return _STEP * (values.clip(1e-4 * sd, sd) if values.min() > 0 else np.full(len(values), sd))
