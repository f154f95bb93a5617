"""The forms that data may take, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from factories.factory_examples import SE, SUCCESSES, TRIALS, Y
from numpy.testing import assert_equal

import bayeskit as bk

BUILDERS = [
    lambda form: bk.normal_normal(form(SUCCESSES), 1),
    lambda form: bk.cauchy_location(form(SUCCESSES)),
    lambda form: bk.hierarchical_normal(form(SUCCESSES), form(TRIALS)),
    lambda form: bk.hierarchical_binomial(form(SUCCESSES), form(TRIALS)),
    lambda form: bk.hierarchical_beta_binomial(form(SUCCESSES), form(TRIALS)),
    lambda form: bk.poisson_rate(form(SUCCESSES), form(TRIALS)),
    lambda form: bk.two_proportions(form(SUCCESSES[:2]), form(TRIALS[:2])),
]
FORMS = [
    tuple,
    np.array,
    lambda values: np.array(values, np.uint8),
    lambda values: np.array(values, np.float32),
    pd.Series,
    lambda values: pd.Series(values, dtype="Int64"),
    lambda values: pd.Series(values, dtype="Float64"),
    lambda values: pd.Series(values, dtype="int64[pyarrow]"),
    lambda values: pd.Series(values, dtype=object, index=range(7, 7 + len(values))),
]


@pytest.mark.parametrize("build", BUILDERS)
def test_data_come_in_any_form(build):
    for form in FORMS:
        assert_equal(build(form).likelihood.arguments, build(list).likelihood.arguments)


@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.parametrize("dtype", ["Int64", float, object])
def test_missing_values_are_refused(build, dtype):
    with pytest.raises(bk.InputError, match=r"\[0\].*missing"):
        build(lambda values: pd.Series([None, *values[1:]], dtype=dtype))


def test_counts_may_be_numpy_numbers():
    model = bk.patty_tasting(np.int8(100), np.float32(120)).update(correct=100, tasters=120)
    assert model.likelihood.arguments == {"correct": 200, "tasters": 240}


def test_a_model_keeps_its_own_copy_of_the_data():
    y = np.array(Y)
    model = bk.cauchy_location(y)
    y[:] = 0
    assert model.likelihood.y.tolist() == Y


@pytest.mark.parametrize(
    ("y", "groups", "labels"),
    [
        (Y, None, "0123"),
        (Y, list("dcba"), "dcba"),
        (Y, np.array([7, 5, 3, 1]), "7531"),
        (Y, pd.Series(list("wxyz"), dtype="category"), "wxyz"),
        (pd.Series(Y, list("pqrs")), None, "pqrs"),
    ],
)
def test_groups_are_named_by_their_labels(y, groups, labels):
    fit = bk.fit(bk.hierarchical_normal(y, 1e-6, mu=0, tau=5, groups=groups), seed=1)
    assert [round(fit[f"theta[{label}]"].mean(), 4) for label in labels] == Y
    assert [str(label) for label in fit.trace.posterior["group"].values] == list(labels)


def test_a_sample_is_described_to_the_digits_that_matter():
    assert "mean 2.33 and sd 1.528." in repr(bk.normal_normal([1, 2, 4], 1))
    assert "mean 100000000.00233 " in repr(bk.normal_normal(1e8 + np.array([1, 2, 4]) / 1e3, 1))


BAD_INPUT = {
    "positives=15 is more than tested=10": lambda: bk.drug_testing(15, 10),
    "correct=0.15 must be a whole number": lambda: bk.patty_tasting(0.15, 10),
    "heads=-1 .* not negative": lambda: bk.coin_bias(-1, 3),
    "tails=nan": lambda: bk.coin_bias(1, np.nan),
    "heads='9' is not a number": lambda: bk.coin_bias("9", 3),
    "heads=True is not a number": lambda: bk.coin_bias(True, 3),
    "past the limit": lambda: bk.coin_bias(10**13, 3),
    "Choose from: flips, tails": lambda: bk.coin_bias(9, 3, stop="heads"),
    "tails must be at least 1": lambda: bk.coin_bias(9, 0, stop="tails"),
    "write Truncated": lambda: bk.coin_bias(9, 3, "Normal(0.5, 0.1)"),
    "sensitivity=90 must lie between 0 and 1": lambda: bk.drug_testing(1, 9, sensitivity=90),
    "no better than chance": lambda: bk.drug_testing(1, 9, "flat", 0.9, 0.05),
    "no Jeffreys prior for theta": lambda: bk.drug_testing(1, 9, "jeffreys", "Beta(9, 1)"),
    "no Jeffreys prior for tau": lambda: bk.hierarchical_binomial([1], [2], tau="jeffreys"),
    "sigma is required": lambda: bk.normal_normal(Y),
    "sigma=0 must lie": lambda: bk.normal_normal(Y, 0),
    "not both": lambda: bk.normal_normal(Y, 1, mean=3),
    "their mean and n": lambda: bk.normal_normal(sigma=1, mean=3),
    "give the sample's sd": lambda: bk.normal_normal(sigma="HalfNormal(1)", mean=3, n=5),
    "sd=-1 must not be negative": lambda: bk.normal_normal(sigma=1, mean=3, n=5, sd=-1),
    r"y\[1\]=inf": lambda: bk.cauchy_location([1, np.inf]),
    "one dimension": lambda: bk.cauchy_location([[1, 2], [3, 4]]),
    "y has 4, se has 3": lambda: bk.hierarchical_normal(Y, SE[:3]),
    r"se\[1\]=0.0 must be positive": lambda: bk.hierarchical_normal([1, 2], [1, 0]),
    "different indexes": lambda: bk.hierarchical_normal(pd.Series(Y), pd.Series(SE)[::-1]),
    "'a' appears 2 times": lambda: bk.hierarchical_normal(Y, SE, groups=list("abca")),
    r"groups\[1\] is missing": lambda: bk.hierarchical_normal([1, 2], 1, groups=["a", None]),
    "a list of labels": lambda: bk.hierarchical_normal(Y, SE, groups="abcd"),
    "groups has 2": lambda: bk.hierarchical_binomial(SUCCESSES, TRIALS, groups=["a", "b"]),
    "Were the two swapped": lambda: bk.hierarchical_beta_binomial(TRIALS, SUCCESSES),
    "positive to hold 3 events": lambda: bk.poisson_rate(3, 0),
    "two values each": lambda: bk.two_proportions(SUCCESSES, TRIALS),
    "data are heads and tails": lambda: bk.coin_bias(9, 3).update(heads=1, flips=2),
    "or for neither": lambda: bk.hierarchical_normal(Y, SE).update(y=1, se=1, groups=["a"]),
    "Did you mean 'theta'": lambda: bk.coin_bias(9, 3).with_priors(thetta="flat"),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_is_refused(message):
    with pytest.raises(bk.InputError, match=message):
        BAD_INPUT[message]()
