import numpy as np
import pytest
from scipy import optimize, special, stats

import bayeskit as bk

PATTIES, CLAIM = bk.patty_tasting(13, 16), "P(theta > 0.6) >= 0.95"


def sweep(model, prior, over, **options):
    return bk.sweep(model, prior, over, method="exact", **options)


def test_every_column_against_the_conjugate_posterior():
    result = sweep(PATTIES, "Beta(a, b)", {"a": [0.5, 2, 9], "b": [1, 4]}, claim=CLAIM)
    table = result.table
    a, b = np.repeat([0.5, 2, 9], 2), np.tile([1, 4], 3)
    posterior = stats.beta(a + 13, b + 3)
    expected = {
        "a": a,
        "b": b,
        "mean": posterior.mean(),
        "sd": posterior.std(),
        "median": posterior.median(),
        "lower": posterior.ppf(0.025),
        "upper": posterior.ppf(0.975),
        "value": posterior.sf(0.6),
        "mcse": 0,
        "log_evidence_ratio": np.log(17 * stats.betabinom.pmf(13, 16, a, b)),
    }
    for column, values in expected.items():
        assert table[column].to_numpy() == pytest.approx(values), column
    assert table["holds"].tolist() == (posterior.sf(0.6) >= 0.95).tolist()
    assert (result.axes, result.anchors, result.tipping_points) == (("a", "b"), 0, [])
    assert f"holds on {table['holds'].mean():.0%} of the grid" in result.sentence


@pytest.mark.parametrize("values", [[0.5, 50], np.geomspace(1e-3, 1e6, 200), [50, 0.5, 3, 3]])
@pytest.mark.parametrize(("cut", "expected"), [(0.6, 1.16463), (0.5, 11.1213)])
def test_the_patties_tipping_points_on_any_grid(values, cut, expected):
    result = sweep(PATTIES, "Beta(a, a)", {"a": values}, claim=f"P(theta > {cut}) >= 0.95")
    assert result.tipping_points == pytest.approx([expected], rel=5e-6)
    assert f"holds below a = {expected:.3g} and fails above" in result.sentence


def test_a_claim_that_never_flips_says_so():
    result = sweep(PATTIES, "Beta(a, a)", {"a": [2, 5]}, claim=CLAIM)
    assert result.tipping_points == []
    assert "never flips: it fails throughout" in repr(result)


@pytest.mark.parametrize("threshold", [3, 7.0])
def test_both_flips_of_a_bayes_factor_between_two_grid_points(threshold):
    def excess(a):
        return np.exp(special.betaln(a + 13, a + 3) - special.betaln(a, a)) * 2**16 - threshold

    claim = f"BF10(theta = 0.5) >= {threshold}"
    result = sweep(PATTIES, "Beta(a, a)", {"a": [0.01, 1e4]}, claim=claim)
    expected = [optimize.brentq(excess, *ends) for ends in [(0.01, 1.3), (1.3, 1e4)]]
    assert result.tipping_points == pytest.approx(expected)
    assert "fails at first and flips at a = " in result.sentence


def test_a_posterior_that_leaps_over_a_narrow_interval():
    model, claim = bk.normal_normal([], 1), "P(1.1 < theta < 1.2) >= 0.9"
    result = sweep(model, "Normal(m, 0.001)", {"m": [-100, 100]}, claim=claim)
    margin = stats.norm.ppf(0.9) / 1000
    assert result.tipping_points == pytest.approx([1.1 + margin, 1.2 - margin])


def test_a_function_that_jumps_or_has_no_prior_between_its_points():
    priors, over = {0: "flat", 1: "Beta(9, 9)"}, {"k": [0, 1]}
    jump = sweep(PATTIES, lambda k: priors[k > 0.3], over, claim=CLAIM)
    assert (jump.tipping_points, jump.tipping_errors) == (pytest.approx([0.3]), [0])
    gap = sweep(PATTIES, lambda k: priors[k], over, claim=CLAIM)
    assert (gap.tipping_points, gap.tipping_errors) == ([0.5], [0.5])


def test_on_is_needed_where_there_is_no_main_parameter():
    with pytest.raises(bk.InputError, match="on= can be control and treatment"):
        sweep(bk.two_proportions((1, 2), (5, 5)), "Beta(a, a)", {"a": [1]})


def test_a_function_stands_in_for_the_text():
    over = {"a": [1, 2], "b": [3, 4]}
    expected = sweep(PATTIES, "Beta(a, b)", over).table
    for function in (lambda b, a: bk.Beta(a, b), bk.Beta, lambda x, y: f"Beta({x}, {y})"):
        assert sweep(PATTIES, function, over).table.equals(expected)


def test_an_axis_named_like_a_column_keeps_both():
    model = bk.normal_normal(mean=4, n=1, sigma=1)
    result = sweep(model, "Normal(0, sd)", {"sd": [1]})
    assert (result.axes, result.template) == (("prior_sd",), "Normal(0, prior_sd)")
    assert result.table.loc[0, ["prior_sd", "sd"]].tolist() == pytest.approx([1, 0.5**0.5])
    assert result.table["log_evidence_ratio"].isna().all()  # the model's own prior is flat


@pytest.mark.parametrize(
    ("prior", "over", "options", "message"),
    [
        ("Beta(a, b)", {"a": range(10**6), "b": range(10**9)}, {}, "limit is 100,000"),
        ("Beta(a, a)", {"a": [1, 2, -1]}, {}, "At a = -1: Beta's alpha"),
        ("Normal(a, 1)", {"a": [1]}, {}, "reaches outside"),
        ("Beta(a, b)", {"a": [1]}, {}, "b in .* has no values"),
        ("Beta(a, a)", {"a": [1], "b": [1]}, {}, "must use the axis b"),
        ("Beta(a, a)", {"a": []}, {}, "no values"),
        ("Beta(a, a)", {"a": [1, np.nan]}, {}, "missing"),
        ("Beta(a, a)", [1, 2], {}, "one or two names"),
        (bk.Beta(1, 1), {"a": [1]}, {}, "text or a function"),
        (lambda: "flat", {"a": [1]}, {}, "the axes are a"),
        (lambda a: a, {"a": [0.5]}, {}, "must return a prior"),
        ("Beta(a, a)", {"a": [1]}, {"on": "p"}, "Unknown parameter"),
        ("Beta(a, a)", {"a": [1]}, {"target": "p"}, "Unknown quantity"),
        ("Beta(a, a)", {"a": [1]}, {"method": "grid"}, "Unknown method"),
        ("Beta(a, a)", {"a": [1]}, {"claim": "P(theta > 60) > 0.9"}, "write 0.6"),
    ],
)
def test_refusals(prior, over, options, message):
    with pytest.raises(bk.InputError, match=message):
        bk.sweep(PATTIES, prior, over, **options)
