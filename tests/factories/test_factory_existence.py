"""Posteriors and moments that do not exist, and parameters that the data do not identify."""

import numpy as np
import pytest
from oracles import SCHOOLS

import bayeskit as bk


def schools(count, **priors):
    return bk.hierarchical_normal(SCHOOLS[0][:count], SCHOOLS[1][:count], **priors)


@pytest.mark.parametrize(
    "model",
    [
        schools(2),
        schools(8, tau="Power(-1)"),
        schools(1, mu="Normal(0, 5)"),
        bk.normal_normal([1, 2], "flat"),
        bk.normal_normal([3, 3, 3], "flat"),
        bk.normal_normal([0.1] * 7, "HalfNormal(1)", "Normal(0, 1)"),
        bk.normal_normal([1], "jeffreys"),
        bk.normal_normal([], 1),
        bk.cauchy_location([]),
        bk.cauchy_location([1, 2], scale="flat"),
        bk.cauchy_location([1, 1, 1, 2], scale="HalfNormal(1)"),
        bk.hierarchical_binomial([0, 0], [10, 20], mu="flat"),
        bk.hierarchical_binomial([10, 20], [10, 20], mu="flat"),
        bk.hierarchical_binomial([0, 20, 0], [10, 20, 5], tau="flat"),
        bk.hierarchical_binomial([3, 5, 4], [10, 20, 5], tau="Power(-1)"),
        bk.hierarchical_beta_binomial([3, 5, 4], [10, 20, 5], concentration="flat"),
        bk.coin_bias(0, 5, "Power(-1, -1)"),
        bk.drug_testing(3, 10, "Power(-1, -1)", 0.9, 0.9),
        bk.poisson_rate(0, 0),
        bk.poisson_rate(0, 5, "Power(-1)"),
    ],
)
@pytest.mark.parametrize("method", ["nuts", "exact"])
def test_an_improper_posterior_is_refused(model, method):
    with pytest.raises(bk.InputError, match="posterior is improper"):
        bk.fit(model, method, check=False)


@pytest.mark.parametrize(
    ("model", "moments"),
    [
        (schools(3), {"mu": 0, "tau": 0, "theta_new": 0, "theta[0]": 2}),
        (schools(4), {"mu": 1, "tau": 1, "theta_new": 1}),
        (schools(5), {"mu": 2, "tau": 2, "theta_new": 2}),
        (schools(1, mu="Normal(0, 5)", tau="HalfCauchy(5)"), {"mu": 2, "tau": 1, "theta_new": 1}),
        (bk.normal_normal([1, 2, 4], "flat"), {"theta": 0, "sigma": 0}),
        (bk.normal_normal([1, 2, 4], "jeffreys"), {"theta": 1, "sigma": 1}),
        (bk.cauchy_location([3]), {"theta": 0}),
        (bk.cauchy_location([3, 5]), {"theta": 2}),
        (bk.hierarchical_beta_binomial([3, 5, 4], [10, 20, 5]), {"mean": 2, "concentration": 0}),
        (bk.two_proportions((0, 5), (9, 9)), {"difference": 2, "ratio": 0, "odds_ratio": 0}),
        (bk.two_proportions((1, 9), (9, 9)), {"ratio": 1, "odds_ratio": 0}),
    ],
)
def test_moments_that_do_not_exist_are_undefined(model, moments):
    fit = bk.fit(model, seed=1)
    fits = [fit, bk.fit(model, "exact")] if fit.exact else [fit]
    for fit in fits:
        table = fit.statistics()
        for name, count in moments.items():
            exist = [count >= 1, count >= 2]
            assert np.isfinite([fit[name].mean(), fit[name].sd()]).tolist() == exist
            assert table.loc[name, ["mean", "sd"]].notna().tolist() == exist
            assert np.isfinite(fit[name].median())
        assert ("undefined" in repr(fit)) == (min(moments.values()) < 2)


@pytest.mark.parametrize("model", [bk.normal_normal([1], 1), bk.poisson_rate(3, 2)])
def test_there_is_no_evidence_under_an_improper_prior(model):
    with pytest.raises(bk.InputError, match="undefined under an improper prior"):
        _ = bk.fit(model, "exact").log_evidence


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (bk.coin_bias(0, 0), ["theta"]),
        (bk.coin_bias(1, 0), []),
        (bk.drug_testing(15, 100, "flat", 0.9, 0.95), []),
        (bk.drug_testing(15, 100, "flat", "flat", "flat"), ["theta (the prevalence)"]),
        (bk.drug_testing(15, 100, 0.1, 0.9, "flat"), []),
        (bk.drug_testing(15, 100, 0.1, "flat", "flat"), ["sensitivity or specificity"]),
        (bk.normal_normal([1], "HalfNormal(1)"), ["sigma"]),
        (bk.normal_normal([1], "HalfNormal(1)", prior=0), []),
        (bk.normal_normal([], "HalfNormal(1)", prior=0), ["sigma"]),
        (bk.cauchy_location([1], scale="HalfNormal(1)"), ["scale"]),
        (bk.cauchy_location([], "Normal(0, 1)", "HalfNormal(1)"), ["theta", "scale"]),
        (schools(1, tau="HalfNormal(5)"), ["tau"]),
        (schools(8), []),
        (bk.hierarchical_beta_binomial([0, 1, 1], [1, 1, 1]), ["concentration"]),
        (bk.two_proportions((0, 3), (0, 9)), ["control"]),
    ],
)
def test_notes_name_what_the_data_do_not_identify(model, names):
    expected = [f"The data do not identify {name}" for name in names]
    assert [note.partition(":")[0] for note in model.notes] == expected
