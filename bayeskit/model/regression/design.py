"""A formula, a family and their rows as Bambi's model, with a check on each silent choice."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, fields
from functools import cached_property, partial
from types import FunctionType, SimpleNamespace
from typing import Any
from warnings import catch_warnings

import bambi
import numpy as np
import pandas as pd

from bayeskit.errors import InputError, unknown_name
from bayeskit.formatting import counted, listed
from bayeskit.model.parts.outcomes import as_outcomes
from bayeskit.model.regression import rows
from bayeskit.model.regression.families import FAMILIES, Family
from bayeskit.model.regression.formula import MATHS, PROPORTIONS, Formula
from bayeskit.numerics import Array

type BambiModel = Any  # Bambi has no type hints
type Term = Any

_NUMPY = {name: getattr(np, name) for name in MATHS}
_NAMESPACE = _NUMPY | {"np": SimpleNamespace(**_NUMPY), "c": lambda *values: list(values)}


@dataclass(frozen=True, eq=False)
class Design:
    formula: Formula
    table: pd.DataFrame
    family_name: str
    link: str | None
    priors: Mapping[str, object]  # those in Bambi's own form
    dropped: int  # rows with missing values

    @staticmethod
    def of(
        formula: Formula,
        data: object,
        family: str,
        link: str | None,
        priors: Mapping[str, object],
        dropna: bool,
    ) -> Design:
        if not isinstance(family, str) or family not in FAMILIES:
            raise unknown_name("family", family, FAMILIES)
        if not isinstance(dropna, bool):
            raise InputError(f"dropna={dropna!r:.60} must be true or false, without quotes.")
        given = rows.table_of(data, formula.columns)
        if not dropna:
            rows.refuse_missing(given, "Fill them in, or set dropna to true to leave them out.")
        if len(table := given.dropna()) < 2:
            rows.refuse_missing(given, "That leaves too few. Fill them in, or drop a column.")
            raise InputError("A regression needs two rows or more.")
        table = rows.typed(_with_outcomes(table, formula, family), formula.factors)
        table = _with_levels(table, formula, FAMILIES[family])
        design = Design(formula, table, family, link, priors, len(given) - len(table))
        design._check_values()
        return design

    def __getstate__(self) -> dict[str, object]:
        """Bambi's model cannot be pickled, so it is made again."""
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @cached_property
    def model(self) -> BambiModel:
        """Its group effects are centred, as bayeskit chooses the sampler's coordinates itself."""
        with self.explained():
            make = partial(
                _without_globals(_bambi_model),
                bambi.Model,
                bambi.Formula(*self.formula.texts),
                self.table,
                family=self.family_name,
                link=self.link,
                noncentered=False,
                extra_namespace=_NAMESPACE,
            )
            unscaled = make(auto_scale=False)
            _check_terms(unscaled, self.table.index)
            _check_names(unscaled, self.priors)
            model = make(priors=_basis_priors(unscaled) | dict(self.priors))
            _scale_to_response(model)
            for term in [model.response_term, *_terms(model)]:
                if "/" in term.name:  # which PyMC refuses in a name
                    term.alias = term.name.replace("/", "_")
            model.build()
        return model

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Bambi refuses with many kinds of error, and prints and warns on the way."""
        try:
            with catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
                yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"Bambi cannot use {self.formula.texts[0]!r} with the {self.family_name} family "
                f"and these data: {str(error).rstrip('.')}. Change the formula or the columns."
            ) from error

    def _check_values(self) -> None:
        """PyMC would round a count down, and find no start for a response out of range."""
        is_proportion = self.formula.wrapper in PROPORTIONS
        if self.family.trials != is_proportion:
            raise InputError(
                "A response written as p(successes, trials) goes with a binomial family, and only "
                f'with one, but the family is {self.family_name}. For yes or no, use "bernoulli".'
            )
        if self.family.levels and self.formula.wrapper != "counts":
            return
        term = self.model.response_term
        values = np.asarray(term.data, float).reshape(len(self.table), -1)
        values = values if self.family.levels else values[:, :1]
        if len(bad := self.table.index[~self.family.allows(values).all(1)]):
            rule = "finite" if np.isinf(self.family.range).all() else self.family.rule
            raise InputError(
                f"In the {self.family_name} family, {term.name} must be {rule}, and it is not in "
                f"{rows.named_rows(bad)}. Correct it, or choose another family."
            )

    @property
    def weights(self) -> Array:
        """How many people or trials each row stands for."""
        data = self.model.response_term.data
        if self.formula.wrapper == "counts":
            return data.sum(1)
        if self.family.trials or self.formula.wrapper == "weighted":
            return data[:, 1]
        return np.ones(len(self.table))

    def describe(self) -> str:
        family = self.model.family
        link = family.link[family.likelihood.parent].name
        sentences = [
            f"The regression {listed(self.formula.texts)}, with the {self.family_name} family and "
            f"the {link} link, on {counted(len(self.table), 'row')}."
        ]
        if self.dropped:
            verb = "was" if self.dropped == 1 else "were"
            sentences.append(f"{counted(self.dropped, 'row')} with missing values {verb} left out.")
        if references := listed(dict.fromkeys(_references(self.model))):
            sentences.append(f"Levels are compared with {references}.")
        return " ".join(sentences)


def _bambi_model(make: Any, /, *given: object, **options: object) -> BambiModel:
    return make(*given, **options)


def _without_globals(function: Any) -> Any:
    """Bambi lets a formula see the variables of whichever function calls it."""
    return FunctionType(function.__code__, {})


def _with_outcomes(table: pd.DataFrame, formula: Formula, family: str) -> pd.DataFrame:
    """With yes and no as 1 and 0. Bambi would model the first in the alphabet, which is no."""
    if formula.wrapper or FAMILIES[family].levels:
        return table
    name, level = formula.response[0], formula.level
    column = table[name]
    if level is not None:
        if level not in (levels := sorted(set(map(str, column.unique())))):
            raise unknown_name(f"level of {name}", level, levels)
        return table.assign(**{name: pd.Categorical(column.astype(str))})
    if family != "bernoulli" or pd.api.types.is_numeric_dtype(column):
        return table
    try:
        return table.assign(**{name: as_outcomes(name, column)})
    except InputError as error:
        raise InputError(
            f"{error} Or name the success in the formula, as in {name}['{column.iloc[0]}'] ~ ..."
        ) from None


def _with_levels(table: pd.DataFrame, formula: Formula, family: Family) -> pd.DataFrame:
    """With a response that is a factor if the family needs one, and only then."""
    if formula.wrapper or formula.level is not None:
        return table
    name = formula.response[0]
    column = table[name]
    if not rows.is_factor(column):
        codes = column if (column % 1).any() else column.astype(int)
        return (
            table.assign(**{name: pd.Categorical(codes, ordered=True)}) if family.levels else table
        )
    if not family.levels:
        raise InputError(
            f"The response {name!r} is text, such as {column.iloc[0]!r}. Give numbers, or choose "
            "the family bernoulli, categorical or cumulative."
        )
    if family.ordered and not column.cat.ordered:
        levels = ", ".join(map(repr, column.cat.categories))
        raise InputError(
            f"The levels of {name!r} have no order. Code them as numbers, or list them from the "
            f"lowest to the highest, as in C({name}, levels=c({levels})) ~ ..."
        )
    return table


def _terms(model: BambiModel) -> list[Term]:
    return [term for own in model.conditional_parameters.values() for term in own.terms.values()]


def name_of(term: Term) -> str:
    """Of its variable in the PyMC model."""
    return term.alias or term.name


def _check_terms(model: BambiModel, index: pd.Index) -> None:
    for term in _terms(model):
        check_finite(term.name, getattr(term, "predictor", term.data), index)


def check_finite(term: str, values: Array, index: pd.Index) -> None:
    finite = np.isfinite(np.asarray(values, float)).reshape(len(index), -1).all(1)
    if not finite.all():
        raise InputError(
            f"{term} is infinite or undefined in {rows.named_rows(index[~finite])}. Correct the "
            "data, or change that term."
        )


def _check_names(model: BambiModel, priors: Mapping[str, object]) -> None:
    """Bambi only warns of a prior that it does not use."""
    terms = model.parameters[model.family.likelihood.parent].terms
    known = [*terms, *model.marginal_parameters, "common", "group_specific"]
    for name in priors:
        if name not in known:
            raise unknown_name("term", name, known)


def _basis_priors(model: BambiModel) -> dict[str, object]:
    """Bambi's rule for a slope on the logit, which it fails to apply to a spline or polynomial."""
    link = model.family.link[model.family.likelihood.parent].name
    if model.family.name not in ("bernoulli", "binomial") or link not in ("logit", "probit"):
        return {}
    return {
        name: bambi.Prior("Normal", mu=0, sigma=1 / term.data.std(0))
        for name, term in model.parameters["p"].common_terms.items()
        if term.kind == "numeric" and term.data.ndim > 1
    }


def _scale_to_response(model: BambiModel) -> None:
    """Bambi scales its priors to a response together with its limits or weights."""
    data = model.response_term.data
    if model.family.name in ("gaussian", "t") and data.ndim > 1:
        model.scaler.response_mean, model.scaler.response_std = data[:, 0].mean(), data[:, 0].std()
        model.scaler.scale()


def _references(model: BambiModel) -> Iterator[str]:
    """The level of each factor that has no coefficient."""
    for part in (part for term in _terms(model) for part in getattr(term.term, "components", ())):
        if part.kind == "categoric":
            for level, coding in zip(part.levels, part.contrast_matrix.matrix, strict=True):
                if not coding.any():
                    yield f"{str(level)!r} for {part.name}"
