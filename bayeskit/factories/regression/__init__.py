"""Regression, with Bambi's formulas and families.

formula         Checks a formula, and expands it into its terms
rows            Turns the data into a table of numbers and factors
families        Each family's range and mean
default_priors  Bambi's default priors, moved and widened to cover the data
bambi_model     Turns a Bambi model, ours or a user's, into a PyMC model
design          `Design`: Bambi's model of a formula, a family and that table
response        The response's parameters and mean at other values of the predictors
likelihood      `Regression`: a user's PyMC model that remembers its design, and draws at new rows
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from bayeskit.errors import InputError
from bayeskit.factories.regression.formula import Formula
from bayeskit.model import Model
from bayeskit.process import exclusive


@exclusive()
def regression(
    formula: str | Sequence[str],
    data: Any,
    family: str = "gaussian",
    priors: Mapping[str, object] | None = None,
    *,
    link: str | None = None,
    dropna: bool = False,
    missing: Sequence[float | str] | None = None,
    weights: str | None = None,
) -> Model:
    """A regression, with or without group effects. It needs ``bayeskit[regression]``.

    Its quantities have Bambi's names. `at` adds mean responses, and `predict` gives new rows.

    Parameters
    ----------
    formula
        As in ``"y ~ dose + arm + (1|site)"``. It may name the columns of ``data`` and a fixed list
        of functions, and nothing else. A list adds formulas such as ``"sigma ~ arm"``.
    data
        A DataFrame, or a dict of columns. Text columns are factors.
    family, link
        Bambi's, by name. The link is by default the family's own.
    priors
        By name, as in `Model.with_priors`. The rest follow Bambi's, and cover the data.
    dropna
        Whether to leave out rows with missing values. Otherwise they are refused.
    missing
        Codes that stand for a missing value, as in ``[-99]``. One that is not declared, and lies
        far from the rest of its column, is refused. ``[]`` says that there are none.
    weights
        What ``weighted(y, w)`` means: ``"counts"`` of like rows, or ``"sampling"`` weights, which
        are scaled to Kish's effective sample size. By default only whole numbers are counts.

    Examples
    --------
    >>> data = {"dose": [0, 1, 2, 3, 4, 5], "y": [1.1, 2.8, 5.3, 6.9, 9.2, 10.7]}
    >>> bk.regression("y ~ dose", data, priors={"dose": "Normal(0, 5)"}).priors["dose"]
    Normal(0, 5)
    """
    checked = Formula.of(formula)
    if not isinstance(priors := {} if priors is None else priors, Mapping):
        raise InputError(f'priors={priors!r:.60} must be a dict, as in {{"dose": "Normal(0, 1)"}}.')

    import bambi

    from bayeskit.factories.regression import rows
    from bayeskit.factories.regression.design import Design
    from bayeskit.factories.regression.likelihood import Regression

    bambi_priors = {name: prior for name, prior in priors.items() if isinstance(prior, bambi.Prior)}
    table = rows.mask_codes(rows.table_of(data, checked.columns), missing, checked.factors)
    design = Design.of(checked, table, family, link, bambi_priors, dropna, weights)
    design.refuse_exact_fit(priors)
    design.refuse_groups_of_one(priors)
    model = Regression.model(design)
    return model.with_priors(
        **{name: prior for name, prior in priors.items() if name not in bambi_priors}
    )
