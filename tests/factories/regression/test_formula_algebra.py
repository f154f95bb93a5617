"""Formulas mean what they do in R, and senseless ones are refused at once."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest

import bayeskit as bk

bambi = pytest.importorskip("bambi")


@pytest.fixture(scope="module")
def rows():
    cells = pd.DataFrame(list(product("pqr", "st", "uv", range(4))), columns=["a", "b", "c", "g"])
    x, z, y = np.random.default_rng(1).normal(size=(3, len(cells)))
    return cells.assign(x=x, z=z, y=y)


def terms(model):
    return model.likelihood.design.model.parameters["mu"].terms


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a/x", "Intercept a a:x"),
        ("a/b/c", "Intercept a a:b a:b:c"),
        ("(a + b)/x", "Intercept a b a:b:x"),
        ("a/(b + x)", "Intercept a a:b a:x"),
        ("a*b - b:a", "Intercept a b"),
        ("x*z + z:x", "Intercept x z x:z"),
        ("a:b + a + b", "Intercept a b a:b"),
        ("z:x + x:z:a", "Intercept z:x z:x:a"),
        ("0 + a:b:c", "a:b:c"),
        ("a:x + x", "Intercept x a:x"),
        ("(a + b):x", "Intercept a:x b:x"),
        ("(a + b + c)**2 - c:a", "Intercept a b c a:b b:c"),
        ("(a + b)*(a + b)", "Intercept a b a:b"),
        ("(a + x)*b - 1", "a x b a:b x:b"),
        ("0 + x + 1 + `x`", "Intercept x"),
        ("-1 + a*x", "a x a:x"),
    ],
)
def test_terms_and_their_columns_are_those_of_r(rows, formula, expected):
    found = terms(bk.regression(f"y ~ {formula}", rows))
    assert list(found) == expected.split()

    def indicators(name):
        columns = np.ones((len(rows), 1))
        for part in name.split(":") if name != "Intercept" else ():
            coded = pd.get_dummies(rows[[part]]).to_numpy(float)
            columns = np.einsum("ij,ik->ijk", columns, coded).reshape(len(rows), -1)
        return columns

    ours = np.column_stack([term.data for term in found.values()])
    every = np.hstack([indicators(name) for name in found])
    rank = np.linalg.matrix_rank
    assert ours.shape[1] == rank(ours) == rank(every) == rank(np.hstack([ours, every]))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(1|a/b)", "1|a 1|a:b"),
        ("(x*z + z:x|g)", "1|g x|g z|g x:z|g"),
        ("(1|a:b) + (x|b:a)", "1|a:b x|a:b"),
        ("(x - 1|g)", "x|g"),
    ],
)
def test_group_effects_expand_alike(rows, formula, expected):
    assert list(terms(bk.regression(f"y ~ {formula}", rows)))[1:] == expected.split()


def test_a_nested_slope_is_a_slope_for_each_level(rows):
    model = bk.regression("y ~ b/x", rows.assign(x=rows.x * (rows.b == "t")))
    assert list(model.variable("b:x").axes.values()) == [["s", "t"]]


def test_the_description_says_that_group_effects_are_independent(rows):
    sentence = "The effects that vary by g are independent, not correlated."
    assert sentence in bk.regression("y ~ x + (x|g)", rows).likelihood.describe()
    assert sentence in bk.from_pymc(bambi.Model("y ~ x + (x|g)", rows)).likelihood.describe()
    assert "independent" not in bk.regression("y ~ x + (1|g)", rows).likelihood.describe()


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("five ~ x", "gaussian", "five is constant"),
        ("y ~ x + only", "gaussian", "'only' has only one level"),
        ("y ~ x + (1|five)", "gaussian", "'five' has only one level"),
        ("only ~ x", "categorical", "'only' has only one level"),
        ("twice ~ x", "gaussian", "fit twice exactly"),
        ("exp(twice) ~ x", "lognormal", "exactly"),
        ("y = 2x", "gaussian", "needs a response and a ~"),
        ("y ~ x + Intercept", "gaussian", "Intercept and the intercept would have the same name"),
        ("y ~ x + sigma", "gaussian", "'sigma' would name two things"),
        ("y ~ I((x + z)*g) + I(x + z*g)", "gaussian", "would have the same name"),
        ("y ~ (a + b)**9999999", "gaussian", "must be from 1 to 100"),
        ("y ~ I(c(1)*9999999999)", "gaussian", "cannot enter arithmetic"),
        ("y ~ I(9999999999*I(x=c(1)))", "gaussian", "cannot enter arithmetic"),
        ("y ~ 2*x", "gaussian", "2 is not a term"),
        ("y ~ x*(1|g)", "gaussian", "group effect on its own"),
        ("y ~ (x:a|g)", "gaussian", "leave out some levels"),
        ("y ~ a:b:c", "gaussian", "leave out some levels of the interaction a:b:c"),
        ("y ~ 0", "gaussian", "nothing to fit"),
        ("y ~ (x||g)", "gaussian", "independent anyway"),
        ("y ~ (a + b)^2", "gaussian", r"as \(a \+ b\)\*\*2"),
        ("a ~ x + (f|g)", "categorical", r"cannot take f\|g"),
        ("a ~ x + offset(z)", "categorical", r"cannot take offset\(z\)"),
    ],
)
def test_a_senseless_model_is_refused_with_its_cause(rows, formula, family, message):
    odd = rows.assign(five=5, only="one", twice=2 * rows.x, Intercept=rows.z, sigma=rows.z)
    with pytest.raises(bk.InputError, match=message):
        bk.regression(formula, odd.assign(f=np.resize(list("klm"), len(rows))), family)


def test_an_exact_fit_is_allowed_with_known_noise(rows):
    assert bk.regression("I(2*x) ~ x", rows, priors={"sigma": 1}).known == {"sigma": 1}


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ a*b - b:a", "gaussian", "other terms than R"),
        ("y ~ a:b:c", "gaussian", "leave out some levels"),
        ("y ~ x*z + z:x", "gaussian", "other terms than R"),
        ("y ~ a/x", "gaussian", r"Write that as a \+ a:b"),
        ("y ~ b/a", "gaussian", r"Write that as a \+ a:b"),
        ("y ~ x + Intercept", "gaussian", "same name"),
        ("a ~ x + (f|g)", "categorical", r"cannot take f\|g"),
    ],
)
def test_a_bambi_model_that_is_misread_is_refused(rows, formula, family, message):
    odd = rows.assign(Intercept=rows.z, f=np.resize(list("klm"), len(rows)))
    with pytest.raises(bk.InputError, match=message):
        bk.from_pymc(bambi.Model(formula, odd, family))


@pytest.mark.parametrize("cell", [".", "-", "na", "null", "<NA>"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_text_that_marks_a_gap_is_no_level(rows, cell, dtype):
    holed = rows.assign(a=rows.a.mask(rows.index == 3, cell).astype(dtype))
    with pytest.raises(bk.InputError, match="'a' are missing in row 3"):
        bk.regression("y ~ a", holed)
    model = bk.regression("y ~ a", holed, dropna=True)
    assert list(model.variable("a").axes.values()) == [["q", "r"]]


def test_a_code_for_a_gap_is_declared_or_refused(rows):
    coded = rows.assign(x=rows.x.mask(rows.index == 3, -99))
    with pytest.raises(bk.InputError, match=r"'x' is -99 in row 3.*missing=\[-99\]"):
        bk.regression("y ~ x", coded)
    assert "on 47 rows" in repr(bk.regression("y ~ x", coded, missing=[-99], dropna=True))
    assert "on 48 rows" in repr(bk.regression("y ~ x", coded, missing=[]))


def test_threads_leave_the_process_as_it_was(rows):
    bk.regression("g ~ x", rows, "cumulative")  # whatever is imported may add filters
    before = sys.stdout, list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: bk.regression("g ~ x", rows, "cumulative"), range(8)))
    assert (sys.stdout, warnings.filters) == before
