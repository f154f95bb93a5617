"""`Design`: Bambi's model of a formula and a table, refusing data that Bambi would misread."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property, partial
from types import FunctionType, SimpleNamespace
from typing import Any

import bambi
import formulae
import numpy as np
import pandas as pd

from bayeskit.arguments import yes_or_no
from bayeskit.errors import InputError, unknown_name
from bayeskit.factories.parts.columns import as_outcomes, label_of
from bayeskit.factories.regression import rows
from bayeskit.factories.regression.bambi_model import Weights, check_supported, describe_groups
from bayeskit.factories.regression.default_priors import cover_data
from bayeskit.factories.regression.families import (
    FAMILIES,
    BambiModel,
    Family,
    check_limits_allowed,
    link_of,
    parent_of,
    response_of,
    terms_of,
)
from bayeskit.factories.regression.formula import LIMITS, MATHS, PROPORTIONS, Formula
from bayeskit.formatting import counted, listed
from bayeskit.graph import graph_work
from bayeskit.internals import marks_censored_response
from bayeskit.numerics import Array
from bayeskit.process import silenced

_ROUNDING = 1e-9
_WEIGHTINGS = ("counts", "sampling")
_SIDES = {"left": -1, "none": 0, "right": 1, "interval": 2}  # Bambi's codes for a censored value
_EVENTS = {True: "none", False: "right", None: ""}


@marks_censored_response
def _censored(*columns: pd.Series) -> Array:
    """Do as Bambi's function, and also read 1 or yes as an event, and 0 or no as right-censored."""
    if len(columns) < 2:
        raise InputError("censored takes a value and a status, as in censored(time, event).")
    *values, status = columns
    sides = {}
    for label in status.unique():
        text = label_of(label).strip().lower()
        sides[label] = _SIDES.get(text, _SIDES.get(_EVENTS[yes_or_no(text)]))
        if sides[label] is None:
            raise InputError(
                f"The status is {text!r} in {rows.named_rows(status.index[status == label])}. It "
                "must be 1 or TRUE for an event and 0 or FALSE if right-censored; or left, none "
                "or right. For other codes, compare them, as in censored(time, status == 2)."
            )
    return np.column_stack([*values, status.map(sides).astype(float)])


_NUMPY = {name: getattr(np, name) for name in MATHS}
_NAMESPACE = _NUMPY | {
    "np": SimpleNamespace(**_NUMPY),
    "c": lambda *values: list(values),
    "censored": _censored,
}


@dataclass(frozen=True, eq=False)
class Design:
    """A regression's formula, family and rows, from which Bambi's model is built on first use."""

    formula: Formula
    table: pd.DataFrame
    family_name: str
    link: str | None
    priors: Mapping[str, object]  # those given as bambi.Prior
    dropped: int  # rows with missing values
    weighting: str | None  # what the weights are, if the user said

    @staticmethod
    def of(
        formula: Formula,
        given: pd.DataFrame,
        family: str,
        link: str | None,
        priors: Mapping[str, object],
        dropna: bool,
        weighting: str | None,
    ) -> Design:
        """Check the options, and prepare the rows of ``given`` for this formula and family."""
        if not isinstance(family, str) or family not in FAMILIES:
            raise unknown_name("family", family, FAMILIES)
        if not isinstance(dropna, bool):
            raise InputError(f"dropna={dropna!r:.60} must be true or false, without quotes.")
        is_weighting = isinstance(weighting, str) and weighting in _WEIGHTINGS
        if weighting is not None and not (is_weighting and formula.weights):
            raise InputError(
                f'weights={weighting!r:.60} must be "counts" or "sampling", and the formula must '
                'name their column, as in "weighted(y, w) ~ x".'
            )
        if formula.wrapper in LIMITS:
            check_limits_allowed(family, formula.wrapper)
        if FAMILIES[family].trials != (formula.wrapper in PROPORTIONS):
            raise InputError(
                "A response written as p(successes, trials) goes with a binomial family, and only "
                f'with one, but the family is {family}. For yes or no, use "bernoulli".'
            )
        if not dropna:
            rows.refuse_missing(given, "Fill them in, or set dropna to true to leave them out.")
        if len(table := given.dropna()) < 2:
            rows.refuse_missing(given, "That leaves too few. Fill them in, or drop a column.")
            raise InputError("A regression needs two rows or more.")
        table = rows.typed(_with_outcomes(table, formula, family), formula.factors)
        table = _with_levels(table, formula, FAMILIES[family])
        _check_levels(table, formula, FAMILIES[family])
        return Design(formula, table, family, link, priors, len(given) - len(table), weighting)

    def __getstate__(self) -> dict[str, object]:
        """Leave out Bambi's model, which cannot be pickled and is built again on first use."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @cached_property
    def model(self) -> BambiModel:
        """Build Bambi's model, centred, since bayeskit chooses the parameterisation itself."""
        main, *others = self.formula.for_bambi
        if self.family.ordered:  # the thresholds stand for the intercept
            main += " - 1"
        with self.explained():
            make = partial(
                _without_globals(_call),
                bambi.Model,
                bambi.Formula(main, *others),
                self.table,
                family=self.family_name,
                link=self.link,
                noncentered=False,
                extra_namespace=_NAMESPACE,
            )
            unscaled = make(auto_scale=False)
            check_supported(unscaled)
            self._check_response(unscaled)
            _check_terms(unscaled, self.table.index)
            _check_names(unscaled, self.priors)
            model = make(priors=_basis_priors(unscaled) | dict(self.priors))
            cover_data(model, self.row_weights)
            for term in [model.response_term, *terms_of(model)]:
                if "/" in term.name:  # which PyMC refuses in a name
                    term.alias = term.name.replace("/", "_")
            model.build()
        return model

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Silence Bambi's warnings, and turn any of its many kinds of error into `InputError`."""
        try:
            with graph_work(), silenced():
                yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"Bambi cannot use {self.formula.texts[0]!r} with the {self.family_name} family "
                f"and these data: {str(error).rstrip('.')}. Change the formula or the columns."
            ) from error

    def _check_response(self, model: BambiModel) -> None:
        """Refuse a response that the family does not allow.

        PyMC would round a count down, and find no initial point for a response out of range.
        """
        if self.family.levels and self.formula.wrapper != "counts":
            return
        term, index = model.response_term, self.table.index
        data = np.asarray(term.data, float).reshape(len(index), -1)
        values = data if self.family.levels else data[:, :1]
        if len(bad := index[~self.family.allows(values).all(1)]):
            rule = "finite" if np.isinf(self.family.range).all() else self.family.rule
            raise InputError(
                f"In the {self.family_name} family, {term.name} must be {rule}, and it is not in "
                f"{rows.named_rows(bad)}. Correct it, or choose another family."
            )
        if term.is_truncated or term.is_constrained:
            y, lower, upper = data.T
            if len(bad := index[~((lower <= y) & (y <= upper) & (lower < upper))]):
                raise InputError(
                    f"{term.name} lies outside its limits in {rows.named_rows(bad)}. Correct the "
                    "values or the limits."
                )
        if not self.family.whole and not np.ptp(values):
            raise InputError(
                f"The response {term.name} is constant: it is {values[0, 0]:g} in every row, so "
                "there is nothing to explain. Check the column."
            )

    def refuse_groups_of_one(self, given_priors: Collection[str]) -> None:
        """Refuse an effect for each row beside normal noise, as the data show only their sum."""
        is_normal = self.model.family.name == "gaussian" and not self.formula.weights
        if (
            not is_normal
            or "sigma" not in self.model.marginal_parameters
            or "sigma" in given_priors
        ):
            return
        for name, term in parent_of(self.model).group_specific_terms.items():
            is_intercept = name.startswith("1|") and f"{name}_sigma" not in given_priors
            if is_intercept and len(term.groups) == len(self.table):
                raise InputError(
                    f"Each group of ({name}) has one row, so the groups' spread cannot be told "
                    f"from the noise. Drop ({name}), or give sigma a known value in priors."
                )

    def refuse_exact_fit(self, given_priors: Collection[str]) -> None:
        """Refuse data with no residuals, since the noise's posterior would pile up at 0."""
        model, family = self.model, self.family
        noise = [name for name in model.marginal_parameters if name != "psi"]
        if family.whole or not noise or any(name in given_priors for name in noise):
            return
        parent = parent_of(model)
        y = response_of(model).copy()
        with np.errstate(all="ignore"):
            eta = link_of(model).link(np.log(y) if family.on_log_scale else y)
        if not np.isfinite(eta).all():
            return
        eta = eta - sum(term.data for term in parent.offset_terms.values())
        terms = filter(None, [parent.intercept_term, *parent.common_terms.values()])
        columns = np.column_stack([np.zeros(len(y)), *(term.data for term in terms)])
        slopes, _, rank, _ = np.linalg.lstsq(columns, eta)
        if rank < len(y) and np.std(eta - columns @ slopes) <= _ROUNDING * np.std(eta):
            raise InputError(
                f"The predictors fit {model.response_term.name} exactly, which leaves no noise to "
                "estimate. Was it computed from them? If so drop one, or give "
                f"{noise[0]} a known value in priors."
            )

    @cached_property
    def _weights(self) -> Weights:
        with self.explained():
            text = f"0 + I({self.formula.weights})"
            matrices = _without_globals(_call)(
                formulae.design_matrices, text, self.table, extra_namespace=_NAMESPACE
            )
        [term] = matrices.common.terms.values()
        weights = np.asarray(term.data, float).ravel()
        if term.kind != "numeric" or not weights.any():
            raise InputError(f"The weights {self.formula.weights} must be numbers, and not all 0.")
        check_finite(self.formula.weights, weights, self.table.index)
        if len(negative := self.table.index[weights < 0]):
            raise InputError(
                f"The weights {self.formula.weights} are negative in {rows.named_rows(negative)}. "
                "Correct them."
            )
        return Weights.of(weights, self.weighting)

    @property
    def row_weights(self) -> Array:
        """Return the weight of each row in the likelihood."""
        return self._weights.scaled if self.formula.weights else np.ones(len(self.table))

    @property
    def row_sizes(self) -> Array:
        """Return how many people or trials each row stands for."""
        data = self.model.response_term.data
        if self.formula.wrapper == "counts":
            return self.row_weights * data.sum(1)
        return self.row_weights * (data[:, 1] if self.family.trials else 1)

    def describe(self) -> str:
        link = link_of(self.model).name
        sentences = [
            f"The regression {listed(self.formula.texts)}, with the {self.family_name} family and "
            f"the {link} link, on {counted(len(self.table), 'row')}."
        ]
        if self.dropped:
            verb = "was" if self.dropped == 1 else "were"
            sentences.append(f"{counted(self.dropped, 'row')} with missing values {verb} left out.")
        if self.formula.weights:
            sentences.append(self._weights.describe())
        if self.formula.wrapper == "censored":
            codes = self.model.response_term.data[:, 1]
            for side in ("left", "right"):
                if count := int(np.sum(codes == _SIDES[side])):
                    verb = "is" if count == 1 else "are"
                    sentences.append(f"{counted(count, 'row')} {verb} {side}-censored.")
        sentences += describe_groups(self.model)
        if references := listed(dict.fromkeys(_references(self.model))):
            sentences.append(f"Levels are compared with {references}.")
        return " ".join(sentences)


def _call(function: Any, /, *given: object, **options: object) -> Any:
    return function(*given, **options)


def _without_globals(function: Any) -> Any:
    """Return the function without its globals, which Bambi would let a formula read."""
    return FunctionType(function.__code__, {})


def _with_outcomes(table: pd.DataFrame, formula: Formula, family: str) -> pd.DataFrame:
    """Code yes and no as 1 and 0. Bambi would model the first in the alphabet, which is no."""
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
    """Make the response a factor if the family needs one, and refuse a factor otherwise."""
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


def _check_levels(table: pd.DataFrame, formula: Formula, family: Family) -> None:
    needs_levels = family.levels and formula.wrapper != "counts"
    for name in formula.predictors + formula.response[:1] * needs_levels:
        column = table[name]
        if (rows.is_factor(column) or name in formula.factors) and column.nunique() == 1:
            raise InputError(
                f"The factor {name!r} has only one level, {str(column.iloc[0])!r}, so there is "
                "nothing to compare. Drop it from the formula, or check the rows."
            )


def _check_terms(model: BambiModel, index: pd.Index) -> None:
    for term in terms_of(model):
        check_finite(term.name, getattr(term, "predictor", term.data), index)
    names = [model.response_term.name, *model.parameters, *(term.name for term in terms_of(model))]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise InputError(
            f"{name!r} would name two things among the response, the terms and the "
            f"{model.family.name} family's {listed(model.parameters)}. Rename or drop that column."
        )


def check_finite(term: str, values: Array, index: pd.Index) -> None:
    finite = np.isfinite(np.asarray(values, float)).reshape(len(index), -1).all(1)
    if not finite.all():
        raise InputError(
            f"{term} is infinite or undefined in {rows.named_rows(index[~finite])}. Correct the "
            "data, or change that term."
        )


def _check_names(model: BambiModel, priors: Mapping[str, object]) -> None:
    """Refuse a prior for a term that the model lacks, of which Bambi only warns."""
    terms = parent_of(model).terms
    known = [*terms, *model.marginal_parameters, "common", "group_specific"]
    for name in priors:
        if name not in known:
            raise unknown_name("term", name, known)


def _basis_priors(model: BambiModel) -> dict[str, object]:
    """Apply Bambi's rule for a slope on the logit to the splines and polynomials that it omits."""
    link = link_of(model).name
    if model.family.name not in ("bernoulli", "binomial") or link not in ("logit", "probit"):
        return {}
    return {
        name: bambi.Prior("Normal", mu=0, sigma=1 / term.data.std(0))
        for name, term in model.parameters["p"].common_terms.items()
        if term.kind == "numeric" and term.data.ndim > 1
    }


def _references(model: BambiModel) -> Iterator[str]:
    """Yield each factor's reference level, which is the one without a coefficient."""
    for part in (part for term in terms_of(model) for part in getattr(term.term, "components", ())):
        if part.kind == "categoric":
            for level, coding in zip(part.levels, part.contrast_matrix.matrix, strict=True):
                if not coding.any():
                    yield f"{str(level)!r} for {part.name}"
