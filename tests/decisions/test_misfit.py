"""Wrong models are caught, right ones are let be, and the report says what was tested."""

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk

# Silverman's (1985) motorcycle crash, from the R package MASS: milliseconds and acceleration.
TIMES = """
2.4 2.6 3.2 3.6 4 6.2 6.6 6.8 7.8 8.2 8.8 8.8 9.6 10 10.2 10.6 11 11.4 13.2 13.6 13.8 14.6 14.6 14.6
14.6 14.6 14.6 14.8 15.4 15.4 15.4 15.4 15.6 15.6 15.8 15.8 16 16 16.2 16.2 16.2 16.4 16.4 16.6 16.8
16.8 16.8 17.6 17.6 17.6 17.6 17.8 17.8 18.6 18.6 19.2 19.4 19.4 19.6 20.2 20.4 21.2 21.4 21.8 22
23.2 23.4 24 24.2 24.2 24.6 25 25 25.4 25.4 25.6 26 26.2 26.2 26.4 27 27.2 27.2 27.2 27.6 28.2 28.4
28.4 28.6 29.4 30.2 31 31.2 32 32 32.8 33.4 33.8 34.4 34.8 35.2 35.2 35.4 35.6 35.6 36.2 36.2 38 38
39.2 39.4 40 40.4 41.6 41.6 42.4 42.8 42.8 43 44 44.4 45 46.6 47.8 47.8 48.8 50.6 52 53.2 55 55 55.4
57.6
"""
ACCELERATIONS = """
0 -1.3 -2.7 0 -2.7 -2.7 -2.7 -1.3 -2.7 -2.7 -1.3 -2.7 -2.7 -2.7 -5.4 -2.7 -5.4 0 -2.7 -2.7 0 -13.3
-5.4 -5.4 -9.3 -16 -22.8 -2.7 -22.8 -32.1 -53.5 -54.9 -40.2 -21.5 -21.5 -50.8 -42.9 -26.8 -21.5
-50.8 -61.7 -5.4 -80.4 -59 -71 -91.1 -77.7 -37.5 -85.6 -123.1 -101.9 -99.1 -104.4 -112.5 -50.8
-123.1 -85.6 -72.3 -127.2 -123.1 -117.9 -134 -101.9 -108.4 -123.1 -123.1 -128.5 -112.5 -95.1 -81.8
-53.5 -64.4 -57.6 -72.3 -44.3 -26.8 -5.4 -107.1 -21.5 -65.6 -16 -45.6 -24.2 9.5 4 12 -21.5 37.5 46.9
-17.4 36.2 75 8.1 54.9 48.2 46.9 16 45.6 1.3 75 -16 -54.9 69.6 34.8 32.1 -37.5 22.8 46.9 10.7 5.4
-1.3 -21.5 -13.3 30.8 -10.7 29.4 0 -10.7 14.7 -1.3 0 10.7 10.7 -26.8 -14.7 -13.3 0 10.7 -14.7 -2.7
10.7 -2.7 10.7
"""
# Newcomb's (1882) passage times of light, from the same package. Two are gross outliers.
NEWCOMB = """
28 -44 29 30 24 28 37 32 36 27 26 28 29 26 27 22 23 20 25 25 36 23 31 32 24 27 33 16 24 29 36 21 28
26 27 27 32 25 28 24 40 21 31 32 28 26 30 27 26 24 32 29 34 -2 25 19 36 29 30 22 28 33 39 25 16 23
"""


def numbers(text):
    return np.array(text.split(), float)


def unusual(model, method="nuts", seed=1):
    checks = bk.predictive_check(bk.fit(model, method=method, seed=seed))
    return "; ".join(each.label for each in checks if each.unusual)


def report_of(model, folder, **priors):
    result = bk.sensitivity(model, {"other": priors}, seed=1)
    return bk.report(result, folder / "report.md").read_text("utf-8")


def test_a_line_through_a_curve_misfits_in_any_row_order(tmp_path):
    import pymc as pm

    rows = np.random.default_rng(1).permutation(133)
    x, y = numbers(TIMES)[rows] - 25, numbers(ACCELERATIONS)[rows]
    with pm.Model() as line:
        mean = pm.Normal("a", 0, 100) + pm.Normal("b", 0, 10) * x
        pm.Normal("y", mean, pm.HalfNormal("s", 100), observed=y)
    text = report_of(bk.from_pymc(line), tmp_path, b="Normal(0, 20)")
    (lead,) = (line for line in text.splitlines() if line.startswith("The model misfits"))
    assert "pattern of y's residuals by fitted value" in lead
    assert "along the rows" not in lead


def test_many_idle_predictors_are_no_misfit():
    import pymc as pm

    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(300, 50)), rng.normal(size=300)
    with pm.Model() as wide:
        pm.Normal("y", x @ pm.Normal("b", 0, 1, shape=50), 1, observed=y)
    assert "by fitted value" not in unusual(bk.from_pymc(wide))


def test_gross_outliers_misfit_a_normal_model(tmp_path):
    model = bk.normal_normal(numbers(NEWCOMB), sigma="jeffreys")
    text = report_of(model, tmp_path, theta="Normal(0, 100)")
    assert "The model misfits" in text
    assert "| below 0.004 | unusual |" in text
    assert "tail weight" in unusual(model)


def test_a_drift_along_the_rows():
    y = np.random.default_rng(1).normal(np.linspace(-1, 1, 100), 0.8)
    assert "along the rows" in unusual(bk.normal_normal(y, 1), "exact")


def test_sorting_is_no_drift():
    y = stats.norm.ppf((np.arange(100) + 0.5) / 100)
    assert not unusual(bk.normal_normal(y, 1), "exact")


def test_counts_with_too_many_zeros():
    import pymc as pm

    rng = np.random.default_rng(1)
    with pm.Model() as counts:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=rng.poisson(5, 80) * (np.arange(80) % 2))
    found = unusual(bk.from_pymc(counts))
    assert "zeros" in found
    assert "dispersion" in found


@pytest.mark.parametrize(
    "model",
    [
        lambda rng: bk.normal_normal(rng.normal(3, 2, 30), 2),
        lambda rng: bk.hierarchical_normal(
            rng.normal(0, np.hypot(1, np.arange(1, 21))), np.arange(1, 21), "flat", 1
        ),
    ],
)
def test_right_models_are_seldom_flagged(model):
    rng, count = np.random.default_rng(1), 60
    flagged = sum(bool(unusual(model(rng), "exact", seed)) for seed in range(count))
    assert flagged <= stats.binom.isf(0.001, count, 0.05)


@pytest.mark.parametrize("model", [bk.coin_bias(20, 9), bk.normal_normal(mean=1, n=9, sigma=1)])
def test_one_number_tests_nothing(model, tmp_path):
    text = report_of(model, tmp_path, theta="Uniform(0, 0.9)")
    assert "Nothing could be tested" in text
    assert "No misfit" not in text


def test_a_passed_check_names_what_it_tested(tmp_path):
    y = stats.norm.ppf((np.arange(40) + 0.5) / 40)
    text = report_of(bk.normal_normal(y, 1), tmp_path, theta="Normal(0, 9)")
    assert "No misfit was found. These were tested: range of y, typical size" in text
