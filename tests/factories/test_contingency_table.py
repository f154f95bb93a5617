"""Contingency tables: the Bayes factor for independence, the shares, and the forms of the data."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_mean
from scipy import special, stats

import bayeskit as bk

COUNTS = np.array([[20, 15, 10], [10, 15, 25]])
LABELS = {"row": ["north", "south"], "column": ["bicycle", "bus", "car"]}
CELLS = pd.DataFrame(COUNTS, *LABELS.values()).stack().reset_index().set_axis([*"rcn"], axis=1)
PEOPLE = CELLS.loc[CELLS.index.repeat(CELLS["n"])].sample(frac=1, random_state=0)


def bf10(model):
    return bk.hypothesis_test(bk.fit(model, seed=1), "independence").bf10


def test_the_bayes_factor_is_gunel_and_dickeys():
    assert bf10(bk.contingency_table(COUNTS)) == pytest.approx(10.780, abs=5e-4)


@pytest.mark.parametrize("concentration", [1, 2.5, 30])
def test_it_is_a_ratio_of_densities_at_equal_shares(concentration):
    """By Savage and Dickey, integrating along the line on which three binomial rates are equal."""
    counts, rates = np.array([[3, 9], [8, 4], [0, 6]]), (np.arange(4000) + 0.5) / 4000
    before = np.mean(stats.beta.pdf(rates, concentration, concentration) ** 3)
    after = np.mean(np.prod([stats.beta.pdf(rates, *row + concentration) for row in counts], 0))
    assert bf10(bk.contingency_table(counts, concentration)) == pytest.approx(before / after, 1e-5)


def test_under_a_sparse_prior_the_null_has_one_rows_prior():
    def log_sequence(counts):
        return special.betaln(*np.add(counts, 0.5)) - special.betaln(0.5, 0.5)

    right = np.exp(log_sequence([3, 9]) + log_sequence([8, 4]) - log_sequence([11, 13]))
    assert bf10(bk.contingency_table([[3, 9], [8, 4]], "jeffreys")) == pytest.approx(right)


def test_the_scan_is_over_the_concentration():
    model = bk.contingency_table(COUNTS)
    result = bk.sensitivity(model, claim="BF10(independence) >= 3", seed=1)
    [scan] = result.findings.scans
    assert result.verdict == "depends on the prior"
    for prior, estimate in zip(scan.priors, scan.estimates, strict=True):
        assert bf10(model.with_priors(theta=prior)) == pytest.approx(estimate.value)
    assert bf10(model.with_priors(theta=scan.tips[0])) == pytest.approx(3, rel=0.01)
    assert bk.sensitivity(model.update(counts=COUNTS), claim=str(result.claim)).verdict == "holds"


def test_shares_and_cramers_v():
    fit = bk.fit(bk.contingency_table(COUNTS, **LABELS), seed=1)
    assert fit["theta[south, car]"].prob(below=0.4) == pytest.approx(stats.beta(26, 27).cdf(0.4))
    rng = np.random.default_rng(0)
    shares = np.stack([rng.dirichlet(row + 1, 20_000) * row.sum() for row in COUNTS], 1)
    expected = shares.sum(1, keepdims=True) * shares.sum(2, keepdims=True) / 95
    v = np.sqrt(((shares - expected) ** 2 / expected).sum((1, 2)) / 95)
    assert_mean(fit, "cramers_v", v.mean(), slack=4 * stats.sem(v))


def test_noise_in_a_large_table_is_no_association():
    counts = np.random.default_rng(0).multinomial(40, [0.2] * 5, size=5)
    result = bk.sensitivity(
        bk.contingency_table(counts), claim="P(cramers_v > 0.1) >= 0.95", seed=1
    )
    assert result.estimates["baseline"].value > 0.99
    assert result.verdict == "depends on the prior"


def test_a_difference_of_shares_gets_its_views():
    model = bk.contingency_table([[30, 20], [18, 32]])
    claim = "P(theta[0, 0] > theta[1, 0]) >= 0.975"
    result = bk.sensitivity(model, claim=claim, plausible=0.15, seed=1)
    twin = bk.sensitivity(
        bk.two_proportions((18, 30), (50, 50)),
        claim="P(difference > 0) >= 0.975",
        plausible=0.15,
        method="exact",
    )
    ours = result.estimates["theta[0, 0] - theta[1, 0]: skeptic"]
    assert abs(ours.value - twin.estimates["difference: skeptic"].value) < 4 * ours.error + 0.002
    assert result.verdict == twin.verdict == "depends on the prior"


@pytest.mark.parametrize(
    "given",
    [
        {"counts": pd.crosstab(PEOPLE["r"], PEOPLE["c"])},
        {"row": PEOPLE["r"], "column": PEOPLE["c"]},
        {"counts": CELLS["n"], "row": CELLS["r"], "column": CELLS["c"]},
        {"counts": dict(zip(LABELS["column"], COUNTS.T, strict=True)), "row": LABELS["row"]},
    ],
)
def test_every_form_of_the_data_gives_one_model(given):
    assert bk.contingency_table(**given) == bk.contingency_table(COUNTS, **LABELS)


def test_counts_by_group_are_matched_by_their_labels():
    first, second = pd.Series({"yes": 30, "no": 5}), pd.Series({"no": 30, "maybe": 2, "yes": 5})
    assert bk.contingency_table([first, second]).data["counts"].tolist() == [[30, 5, 0], [5, 30, 2]]


def test_an_empty_row_changes_nothing():
    models = bk.contingency_table(COUNTS), bk.contingency_table([*COUNTS, [0, 0, 0]])
    first, second = (bk.fit(model, seed=1)["cramers_v"] for model in models)
    assert first.mean() == pytest.approx(second.mean())
    assert bf10(models[1]) == pytest.approx(10.780, abs=5e-4)


def test_an_update_matches_cells_by_their_labels():
    model = bk.contingency_table(COUNTS, **LABELS).update(row=["south"], column=["bus"])
    assert (model.data["counts"] - COUNTS).tolist() == [[0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"counts": [20, 15, 10]}, "as a table"),
        ({"counts": [[20, 15, 10]]}, "1 by 3"),
        ({"counts": [[20, 15], [3]]}, "same number"),
        ({"counts": [[0.4, 0.6], [0.5, 0.5]]}, "not a proportion"),
        ({"counts": [[2, -1], [3, 4]]}, "not negative"),
        ({"counts": pd.crosstab(PEOPLE["r"], PEOPLE["c"], margins=True)}, "'All' is the sum"),
        ({"counts": [[1, 2, 3], [4, 5, 9], [5, 7, 12]]}, "without its totals"),
        ({"counts": np.random.default_rng(0).integers(2, size=(50, 2))}, "each row is a person"),
        ({"counts": PEOPLE[["r", "c"]]}, "each row is a person"),
        ({"row": range(600), "column": [0, 1] * 300}, "limit is 1,000 cells"),
        ({"row": ["a", "A", "b", "b"], "column": [0, 1, 0, 1]}, "Spell them alike"),
        ({"row": ["a", None, "b"], "column": [0, 1, 0]}, r"row\[1\] is missing"),
        ({"counts": COUNTS, "row": ["a", "a"]}, "2 different labels"),
        ({"counts": [[20, 10], [0, 0]]}, "two rows that have counts"),
        ({"counts": PEOPLE.reset_index()}, "each row is a person"),
        ({"counts": PEOPLE, "row": "r", "column": "c"}, "columns themselves"),
        ({"counts": pd.DataFrame({"dose": [0, 10, 50], "yes": 10, "no": 10})}, "set_index"),
        ({"counts": {"a": [1, 2], "b": [3, 5], "Grand Total": [4, 7]}, "row": "xy"}, "labels"),
        ({"counts": {"a": [3, 2], "b": [3, 5], "Grand Total": [6, 7]}}, "is the sum"),
        ({"counts": pd.DataFrame(COUNTS, ["n", "s"]), "row": ["s", "n"]}, "another order"),
        ({"counts": COUNTS, "prior": 0}, "must be positive"),
        ({"counts": COUNTS, "prior": "Beta(1, 1)"}, "add up to 1"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(bk.InputError, match=message):
        bk.contingency_table(**given)


@pytest.mark.parametrize(
    ("model", "claim", "message"),
    [
        (bk.correlation(r=0.3, n=20), "BF10(independence) >= 3", "Only bk.contingency_table"),
        (bk.contingency_table(COUNTS), "BF10(theta = 0.5) >= 3", "whole of theta"),
        (bk.contingency_table(COUNTS), "P(independence) >= 0.5", "is 0 under any continuous"),
    ],
)
def test_a_claim_without_a_meaning_is_refused(model, claim, message):
    with pytest.raises(bk.InputError, match=message):
        bk.sensitivity(model, claim=claim)
