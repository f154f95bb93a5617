"""Tables of counts in a meta-analysis: empty cells, unequal arms and shared controls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import bayeskit as bk
from bayeskit.numerics.point import PrecisePoint

MAGNESIUM = (
    ([2, 23, 7, 1, 8, 9, 3, 118], [1, 9, 2, 1, 10, 1, 1, 90]),
    ([36, 135, 200, 46, 148, 56, 23, 1157], [40, 135, 200, 48, 150, 59, 25, 1159]),
)
EVENTS, TRIALS = ([3, 0, 9, 40], [0, 0, 4, 80]), ([30, 40, 50, 40], [60, 160, 50, 80])


def test_the_magnesium_trials():
    fit = bk.fit(bk.meta_analysis(*MAGNESIUM), "exact")
    assert_allclose(fit["ratio"].quantile([0.5, 0.025, 0.975]), [0.529, 0.263, 0.856], atol=1e-3)


@pytest.mark.parametrize(
    "table",
    [
        (1, 0, 40, 160),
        (0, 7, 5, 7),
        (3, 17, 20, 61),
        (0, 60, 9000, 900),
        (2103, 2216, 29039, 29011),
    ],
    ids=str,
)
def test_one_table_against_a_fine_grid(table):
    control, treated, n0, n1 = table
    likelihood = bk.meta_analysis(([control], [treated]), ([n0], [n1])).likelihood
    null = stats.hypergeom(n0 + n1, n1, control + treated)
    counts = np.arange(null.support()[0], null.support()[1] + 1)
    log_null = null.logpmf(counts)

    def log_likelihood(effects):
        tilted = log_null + np.outer(effects, counts - treated)
        return null.logpmf(treated) - logsumexp(tilted, axis=1)

    effects = np.linspace(-60, 60, 241)
    found = likelihood.effect_log_likelihood(np.array([0]), PrecisePoint.at(effects))
    assert_allclose(found, log_likelihood(effects), atol=1e-4)
    for mu, tau in [(0.1, 0.01), (-1, 0.5), (2, 3)]:
        narrow = len(counts) > 1000 and tau > 0.1
        centre, reach = (likelihood.y[0], 0.3) if narrow else (mu, 20 * tau)
        effects, step = np.linspace(centre - reach, centre + reach, 1001, retstep=True)
        expected = logsumexp(log_likelihood(effects) + stats.norm.logpdf(effects, mu, tau), b=step)
        at = {"mu": PrecisePoint.at(mu), "tau": PrecisePoint.at(tau)}
        assert likelihood.log_likelihood(at) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"likelihood": "normal"}, {"measure": "RR"}, {"measure": "RD"}],
    ids=str,
)
@pytest.mark.parametrize("share", [0, 1])
def test_trials_without_events_or_with_nothing_else_favour_neither_arm(options, share):
    trials = np.array([[40] * 12, [160] * 12])
    mu = bk.fit(bk.meta_analysis(share * trials, trials, **options), "exact")["mu"]
    assert mu.prob(below=0) == pytest.approx(0.5, abs=1e-6)
    if options.get("measure") != "RD":
        assert mu.sd() == pytest.approx(4, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"likelihood": "normal"}, {"measure": "RR"}], ids=str)
def test_such_trials_leave_the_others_answer_alone(options):
    fewer = np.array([EVENTS, TRIALS])[..., [0, 2]]
    whole, part = (bk.meta_analysis(*data, **options) for data in ((EVENTS, TRIALS), fewer))
    at = {"mu": PrecisePoint.at(-0.4), "tau": PrecisePoint.at(0.3)}
    assert whole.log_likelihood(at) == part.log_likelihood(at)
    assert whole.variable("theta").axes["group"] == ("0", "2")
    assert "left out: 1 and 3" in whole.likelihood.describe()


@pytest.mark.parametrize("measure", ["OR", "RR", "RD"])
@pytest.mark.parametrize("sizes", [(40, 160), (300, 100)], ids=str)
def test_rare_events_in_unequal_arms_show_no_effect_where_there_is_none(measure, sizes):
    """One, two or three events fall in the arms just as often as chance would have them."""
    treated, totals = [], []
    for total in (1, 2, 3):
        counts = np.arange(total + 1)
        times = np.round(64 * stats.hypergeom.pmf(counts, sum(sizes), sizes[1], total))
        treated += np.repeat(counts, times.astype(int)).tolist()
        totals += [total] * int(times.sum())
    events = np.subtract(totals, treated), treated
    trials = np.outer(sizes, np.ones(len(totals)))
    mu = bk.fit(bk.meta_analysis(events, trials, measure, tau=0), "exact")["mu"]
    assert abs(mu.mean()) < 0.5 * mu.sd()


def test_flat_priors_need_tables_that_bound_the_effect():
    one_sided = bk.meta_analysis(([3, 5], [0, 0]), ([30, 40], [30, 40]))
    both_sides = bk.meta_analysis(([3, 0], [0, 2]), ([30, 40], [30, 40]), mu="flat")
    one_full_table = bk.meta_analysis(([3, 5], [1, 0]), ([30, 40], [30, 40]), tau="flat")
    for model in (one_sided.with_priors(mu="flat"), one_full_table):
        with pytest.raises(bk.InputError, match="improper"):
            bk.fit(model, "exact")
    assert np.isfinite(bk.fit(both_sides, "exact")["mu"].sd())
    # One control event bounds the log ratio by exp(-mu), so the ratio has no mean.
    barely = bk.meta_analysis(([1], [3]), ([30], [30]), mu="flat", tau=0)
    assert not np.isfinite(bk.fit(barely, "exact")["ratio"].mean())


@pytest.mark.parametrize("measure", ["OR", "RR"])
def test_no_claim_holds_on_trials_without_events(measure, tmp_path):
    model = bk.meta_analysis(np.zeros((2, 12)), ([40] * 12, [160] * 12), measure)
    result = bk.sensitivity(model, claim="P(ratio < 1) >= 0.95", seed=1)
    assert bk.load(bk.save(result, tmp_path / "result.nc")).verdict == result.verdict == "fails"
    assert "left out" in bk.report(result, tmp_path / "report.md").read_text("utf-8")


@pytest.mark.parametrize("tau", [1e9, 1e18, 1e35, 1e100])
def test_under_a_huge_tau_a_table_with_an_empty_cell_has_an_even_chance(tau):
    """Half of the effects lie far on the side where such a table is certain."""
    tables = bk.meta_analysis(([3, 0], [0, 2]), ([30, 40], [30, 80]))
    groups = bk.hierarchical_binomial([0, 40], [30, 40])
    for model in (tables, groups):
        at = {"mu": PrecisePoint.at(-4.0), "tau": PrecisePoint.at(tau)}
        assert model.log_likelihood(at) == pytest.approx(2 * np.log(0.5), abs=1e-6)


@pytest.mark.parametrize("tau", [1e6, 1e15, 1e40])
def test_far_out_under_vague_priors_the_likelihood_keeps_its_digits(tau):
    """A group's likelihood is then a spike, whose area multiplies the effects' normal density."""
    for model in (bk.meta_analysis(([9], [4]), ([50], [50])), bk.hierarchical_binomial([9], [50])):
        centred, far = (
            model.log_likelihood({"mu": PrecisePoint.at(mu), "tau": PrecisePoint.at(tau)})
            for mu in (0.0, 3 * tau)
        )
        assert centred - far == pytest.approx(3**2 / 2, abs=1e-4)


def test_a_report_of_tables(tmp_path):
    model = bk.meta_analysis(
        ([30, 30, 0, 9, 4], [20, 18, 0, 3, 0]),
        ([100, 100, 40, 50, 30], [100, 100, 160, 50, 60]),
        groups=["Li", "Li", "Empty", "Roy", "Ng"],
    )
    priors = {"Fixed": {"tau": 0}}
    result = bk.sensitivity(model, priors, "P(ratio < 1) >= 0.95", method="exact", seed=1)
    alone = bk.meta_analysis(([9, 4], [3, 0]), ([50, 30], [50, 60]))
    without = result.checks["leave_one_out"]["value"]
    assert list(without.index) == ["Li", "Roy", "Ng"]
    assert without["Li"] == pytest.approx(bk.fit(alone, "exact")["ratio"].prob(below=1))
    assert not any(check.unusual for check in result.checks["predictive_check"])
    loaded = bk.load(bk.save(result, tmp_path / "result.nc"))
    assert loaded.baseline.model == model
    text = bk.report(loaded, tmp_path / "report.md").read_text("utf-8")
    assert "counts once: in Li (2 arms)" in text
    assert "left out: Empty" in text
    assert "not estimable" in [each.get_text() for each in bk.plot(loaded.baseline).axes[0].texts]


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        (["Li"] * 3, "Li"),
        (["Li 1999a", "Li 1999b", "Li 1999 (high dose)"], "Li 1999"),
        (["ACE (5 mg)", "ACE (10 mg)", "ACE, 20 mg"], "ACE"),
    ],
)
def test_a_shared_control_counts_once(labels, name):
    shared = bk.meta_analysis(([30] * 3, [20, 18, 17]), ([100] * 3, [100] * 3), groups=labels)
    whole = bk.meta_analysis(([30], [55]), ([100], [300]))
    at = {"mu": PrecisePoint.at(-0.4), "tau": PrecisePoint.at(0.3)}
    assert shared.log_likelihood(at) == whole.log_likelihood(at)
    assert shared.variable("theta").axes["group"] == (name,)
    more = shared.update(events=([30], [25]), trials=([100], [100]), groups=labels[:1])
    assert f"{name} (4 arms)" in more.likelihood.describe()


def test_a_shared_control_of_means_counts_once():
    control, low, high = np.split(np.random.default_rng(0).normal(size=45), [12, 25])

    def model(*pairs):
        summaries = [[(x.mean(), x.std(ddof=1), len(x)) for x in pair] for pair in pairs]
        mean, sd, n = np.transpose(summaries)
        return bk.meta_analysis(mean=mean, sd=sd, n=n, measure="SMD", groups=["Li"] * len(pairs))

    shared, whole = (
        model((control, low), (control, high + 1)),
        model((control, np.r_[low, high + 1])),
    )
    assert_allclose(shared.likelihood.group_curves, whole.likelihood.group_curves)


@pytest.mark.parametrize("labels", [None, ["Trial 1", "Trial 2"], ["Li 1999", "Li 2004"]])
def test_other_studies_may_have_equal_controls(labels):
    model = bk.meta_analysis(([3, 3], [1, 2]), ([20, 20], [20, 20]), groups=labels)
    assert model.shape("theta") == (2,)


REPEATS = {
    "same numbers": {"events": ([3, 3], [1, 1]), "trials": ([20, 20], [20, 20])},
    "like size": {"events": ([3, 7], [1, 2]), "trials": ([20, 19], [20, 18])},
    "each listed": {"y": [1, 2, 3, 4], "se": 1, "groups": list("ABAB")},
}


@pytest.mark.parametrize("message", REPEATS)
def test_patients_are_not_counted_twice(message):
    data = {"groups": ["Li", "Li"]} | REPEATS[message]
    with pytest.raises(bk.InputError, match=f"{message}.*where"):
        bk.meta_analysis(**data)
    assert bk.meta_analysis(**data, independent=True).shape("theta") == (len(data["groups"]),)


BAD_OPTIONS = {
    "Unknown likelihood": {"likelihood": "exact"},
    'needs events, trials and measure="OR"': {"likelihood": "conditional", "measure": "RR"},
    "correction is only for": {"correction": 0.5},
    "correction=0": {"correction": 0, "measure": "RR"},
    "True or False": {"independent": "no"},
}


@pytest.mark.parametrize("message", BAD_OPTIONS)
def test_bad_options_are_refused(message):
    with pytest.raises(bk.InputError, match=message):
        bk.meta_analysis(*MAGNESIUM, **BAD_OPTIONS[message])
