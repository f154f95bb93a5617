"""Moderators and subgroups, and the empirical priors for heterogeneity."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import assert_evidence, assert_mean, assert_moments, even, sampled
from scipy import special, stats

import bayeskit as bk

BCG = pd.read_csv(Path(__file__).parents[2] / "models" / "bcg.csv")
EVENTS = BCG["control_cases"], BCG["vaccinated_cases"]
TRIALS = BCG["control_size"], BCG["vaccinated_size"]
RISKS = np.divide(EVENTS, TRIALS)
Y, VARIANCES = np.log(RISKS[1] / RISKS[0]), ((1 - RISKS) / np.array(EVENTS)).sum(0)
LEVELS = BCG["allocation"].to_numpy()[:, None] == ["random", "systematic"]
COLUMNS = np.column_stack([BCG["latitude"], LEVELS]).astype(float)
DESIGN = np.column_stack([np.ones(13), COLUMNS - COLUMNS.mean(0)])
SDS = np.array([4, 0.1, 0.5, 0.5])
PRIORS = {"latitude": "Normal(0, 0.1)", "allocation": "Normal(0, 0.5)"}


def bcg(*names, measure="RR", **options):
    return bk.meta_analysis(EVENTS, TRIALS, measure, moderators=BCG[list(names)], **options)


def closed_form(sds):
    """Return the log evidence and, by tau, its weight and the coefficients' normal posterior."""
    taus, widths = even(0, 3)
    logs, means, covariances = [], [], []
    for tau in taus:
        total = np.diag(VARIANCES + tau**2) + DESIGN * sds**2 @ DESIGN.T
        gain = (sds**2)[:, None] * np.linalg.solve(total, DESIGN).T
        logs.append(stats.multivariate_normal.logpdf(Y, cov=total))
        means.append(gain @ Y)
        covariances.append(np.diag(sds**2) - gain @ DESIGN * sds**2)
    logs = logs + stats.halfnorm.logpdf(taus, scale=0.5) + np.log(widths)
    return (
        special.logsumexp(logs),
        taus,
        special.softmax(logs),
        *map(np.array, (means, covariances)),
    )


def test_the_slope_on_latitude_is_colditzs():
    assert sampled(bcg("latitude"))["latitude"].median() == pytest.approx(-0.029, abs=0.001)


def test_every_quantity_matches_the_closed_form():
    fit = sampled(bcg("latitude", "allocation").with_priors(**PRIORS))
    log_evidence, taus, weights, means, covariances = closed_form(SDS)
    shares = LEVELS.mean(0)
    for name, row in {
        "mu": [1, 0, 0, 0],
        "latitude": [0, 1, 0, 0],
        "allocation[systematic]": [0, 0, 0, 1],
        "mu_allocation[alternate]": [1, 0, *-shares],
        "mu_allocation[random]": [1, 0, *([1, 0] - shares)],
    }.items():
        mean = weights @ means @ row
        variance = weights @ (covariances @ row @ row + (means @ row - mean) ** 2)
        assert_moments(fit, name, mean, variance**0.5)
    shrinkage = VARIANCES[11] / (VARIANCES[11] + taus**2)
    assert_mean(fit, "theta[11]", weights @ (Y[11] + shrinkage * (means @ DESIGN[11] - Y[11])))
    assert_evidence(fit, log_evidence)


def test_a_bayes_factor_tests_all_of_a_factors_levels():
    fit = sampled(bcg("latitude", "allocation").with_priors(**PRIORS))
    right = np.exp(closed_form(SDS)[0] - closed_form(SDS * [1, 1, 0, 0])[0])
    test = bk.hypothesis_test(fit, "allocation = 0")
    assert abs(test.bf10 - right) < 4 * test.bf10_error


def test_tables_keep_their_conditional_likelihood():
    events, trials, dose = np.array([[5, 3, 9, 2], [3, 0, 1, 0]]), np.full((2, 4), 30), [0, 1, 2, 3]
    model = bk.meta_analysis(events, trials, mu=-1, tau=0.8, moderators={"dose": dose})
    slopes, scores = np.linspace(-5, 3, 61), np.linspace(-5, 5, 31)
    weights = stats.norm.pdf(slopes, 0, 1.8)
    for (control, treated), x in zip(events.T, np.subtract(dose, 1.5), strict=True):
        odds = np.exp(-1 + slopes[:, None] * x + 0.8 * scores)
        table = stats.nchypergeom_fisher(60, 30, control + treated, odds)
        weights *= table.pmf(treated) @ stats.norm.pdf(scores)
    assert model.priors["dose"] == bk.Normal(0, 1.8)
    assert_mean(sampled(model), "dose", np.average(slopes, weights=weights))


def test_known_values_leave_the_groups_around_their_own_means():
    model = bcg("latitude", tau=0.01).with_priors(mu=-0.7)
    fit = bk.fit(model, method="exact", seed=1)
    expected = -0.7 + DESIGN[1, 1] * fit["latitude"].mean()
    assert fit["theta[1]"].mean() == pytest.approx(expected, abs=0.005)


def test_a_moderators_origin_and_unit_do_not_matter():
    moved = {"year": 2000 + BCG["latitude"] / 10}
    fit = sampled(bk.meta_analysis(EVENTS, TRIALS, "RR", moderators=moved))
    assert fit["year"].median() == pytest.approx(-0.29, abs=0.01)


def test_each_flat_coefficient_uses_up_a_study():
    def model(count):
        moderators = {"x": [1, 2, 4, 8][:count]}
        return bk.meta_analysis(y=Y[:count], se=0.2, tau="flat", moderators=moderators)

    model(4).require_proper_posterior()
    with pytest.raises(bk.InputError, match="improper"):
        model(3).require_proper_posterior()


def test_a_subgroup_with_only_empty_cells_needs_one_proper_prior():
    events, arms = ([5, 3, 9, 2, 4], [3, 4, 1, 0, 0]), {"kind": list("aaabb")}
    model = bk.meta_analysis(events, ([30] * 5, [30] * 5), moderators=arms)
    model.with_priors(kind="flat").require_proper_posterior()  # mu and subgroup a hold it in
    with pytest.raises(bk.InputError, match="improper"):
        model.with_priors(kind="flat", mu="flat").require_proper_posterior()


def test_a_study_that_is_left_out_takes_its_moderators_with_it():
    def model(rows):
        events = np.array([[5, 0, 9, 2, 7], [3, 0, 1, 4, 7]])[:, rows]
        dose = np.array([1, 50, 2, 3, 4])[rows]
        return bk.meta_analysis(events, np.full(events.shape, 30), moderators={"dose": dose})

    assert model([0, 1, 2, 3, 4]).likelihood.moderators == {"dose": [1, 2, 3, 4]}
    assert model([0, 1, 2, 3, 4]).priors == model([0, 2, 3, 4]).priors


def test_the_forest_plot_has_the_subgroups_and_the_result_can_be_saved(tmp_path):
    model = bcg("allocation", groups=BCG["trial"])
    result = bk.sensitivity(model, claim="P(mu_allocation[random] < 0) >= 0.95", seed=1)
    loaded = bk.load(bk.save(result, tmp_path / "x.nc"))
    assert loaded.baseline.model == model
    [axes] = bk.plot(loaded.baseline).axes
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert names[:2] == ["Frimodt-Moller 1973", "Stein and Aronson 1953"]
    assert names[-5:-2] == [f"allocation: {x}" for x in ("alternate", "random", "systematic")]
    assert len(axes.patches) == 13 + 4


@pytest.mark.parametrize(
    ("moderators", "message"),
    [
        ([1, 2, 3, 4], "must be a dict"),
        (pd.Series([1, 2, 3, 4]), "must be a dict"),
        ({"x": [1, 2, 3]}, "3 values, for 4 studies"),
        ({"x": [1, 2, np.nan, 4]}, r"x\[2\]"),
        ({"x": ["a", "b", None, "a"]}, r"x\[2\] is missing"),
        ({"x": [1, 1, 1, 1]}, "same in every study"),
        ({"x": list("abcd")}, "only 4 studies"),
        ({"x": [1, 2, 3, 4], "z": [2, 4, 6, 8]}, "follows from the others"),
        ({"x": [1, 2, "NR", 4]}, "mixes numbers with text, such as 'NR'"),
        ({"x": list("abab"), "mu_x": [1, 2, 3, 4]}, "cannot name"),
        ({"tau": [1, 2, 3, 4]}, "cannot name"),
    ],
)
def test_bad_moderators_are_named(moderators, message):
    with pytest.raises(bk.InputError, match=message):
        bk.meta_analysis(y=[1, 2, 4, 3], se=1, moderators=moderators)


def test_arms_that_share_a_control_cannot_differ_in_a_moderator():
    counts = ([5, 5, 9, 2, 6], [3, 1, 1, 4, 2]), ([30, 30, 40, 50, 20], [30] * 5)
    groups = ["Li 1999a", "Li 1999b", "B", "C", "D"]
    with pytest.raises(bk.InputError, match="share one control, but differ in dose"):
        bk.meta_analysis(*counts, groups=groups, moderators={"dose": [1, 2, 1, 2, 3]})


@pytest.mark.parametrize(
    ("measure", "name", "log_variance"),
    [
        ("OR", "tau: Turner", stats.norm(-2.56, 1.74)),
        ("SMD", "tau: Rhodes", stats.t(5, -3.44, 2.59)),
    ],
)
def test_the_empirical_priors_are_those_published(measure, name, log_variance):
    y, se = np.array([0.3, 0.5, 0.1, 0.9]), np.array([0.2, 0.2, 0.15, 0.3])
    model = bk.meta_analysis(y=y, se=se, measure=measure, mu="flat")
    result = bk.sensitivity(model, claim="P(mu > 0) >= 0.9", method="exact")
    taus = np.exp(log_variance.ppf((np.arange(20_000) + 0.5) / 20_000) / 2)
    precisions = 1 / (se**2 + taus[:, None] ** 2)
    total = precisions.sum(1)
    means = precisions @ y / total
    misfits = (precisions * (y - means[:, None]) ** 2).sum(1)
    weights = np.sqrt(precisions.prod(1) / total) * np.exp(-misfits / 2)
    right = np.average(special.ndtr(means * total**0.5), weights=weights)
    assert result.estimates[name].value == pytest.approx(right, abs=1e-4)
    prior = result.alternatives[name].priors["tau"]
    assert_mean(sampled(model.with_priors(tau=prior)), "mu", right, of=lambda mu: mu > 0)


def test_other_measures_have_no_empirical_prior():
    model = bk.meta_analysis(y=[0.3, 0.5, 0.1], se=0.2, measure="MD")
    result = bk.sensitivity(model, claim="P(mu > 0) >= 0.9", method="exact")
    assert not {"tau: Turner", "tau: Rhodes"} & result.fits.keys()


def test_a_moderator_in_another_order_is_refused():
    latitude = BCG["latitude"].sort_values()
    with pytest.raises(bk.InputError, match="different indexes"):
        bk.meta_analysis(EVENTS, TRIALS, moderators={"latitude": latitude})


@pytest.mark.parametrize("name", ["estimates", "errors", "studies"])
def test_a_moderators_name_does_not_matter(name):
    fit = sampled(bk.meta_analysis(EVENTS, TRIALS, "RR", moderators={name: BCG["latitude"]}))
    assert fit[name].median() == pytest.approx(-0.029, abs=0.001)


def test_a_study_with_an_empty_cell_has_its_slopes_tails():
    events, x = ([5, 8, 6, 7, 4, 0], [3, 4, 6, 2, 0, 4]), {"x": [0, 0, 0, 0, -1, 1]}
    model = bk.meta_analysis(events, ([50] * 6, [50] * 6), moderators=x)
    assert model.moments("theta") == np.inf
    assert model.with_priors(x="Cauchy(0, 2.5)").moments("theta") == 1
    model.with_priors(mu="flat").require_proper_posterior()  # four studies hold it in


def test_a_null_may_leave_nothing_unknown():
    fit = sampled(bcg("allocation", mu=-0.7, tau=0.3).with_priors(allocation="Normal(0, 0.5)"))
    noise, columns = np.diag(VARIANCES + 0.09), DESIGN[:, 2:]
    spreads = noise + 0.25 * columns @ columns.T, noise
    whole, null = (stats.multivariate_normal.pdf(Y + 0.7, cov=cov) for cov in spreads)
    test = bk.hypothesis_test(fit, "allocation = 0")
    assert abs(test.bf10 - whole / null) < 4 * test.bf10_error
