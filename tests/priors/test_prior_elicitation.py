"""From statements to priors."""

import itertools
import re

import numpy as np
import pytest
from scipy import special

import bayeskit as bk


@pytest.mark.parametrize(
    ("mode", "cdf", "alpha", "beta"),
    [
        (0.10, {0.25: 0.95}, "3.44290", "22.98612"),
        (0.0001, {0.001: 0.95}, "1.36718", "3672.42"),
        (0.99, {0.98: 0.05}, "560.724", "6.65378"),
    ],
)
def test_reference_betas(mode, cdf, alpha, beta):
    prior = bk.elicit(bk.Beta, mode=mode, cdf=cdf)
    for value, shown in ((prior.alpha, alpha), (prior.beta, beta)):
        assert f"{value:.{len(shown.partition('.')[2])}f}" == shown
    assert prior.origin.misfit == 0


def test_a_range_needs_both_its_tails():
    with pytest.raises(bk.InputError, match=re.escape("cdf={0.1: 0.025, 0.4: 0.975}")):
        bk.elicit(bk.Beta, cdf={0.4: 0.975})
    prior = bk.elicit("Beta", cdf={0.1: 0.025, 0.4: 0.975})
    assert prior.cdf([0.1, 0.4]) == pytest.approx([0.025, 0.975])
    assert prior.origin.statements == ("P(x < 0.1) = 0.025", "P(x < 0.4) = 0.975")


# Each prior, with the summaries of it that say the same thing, or nothing.
TRUTHS = {
    "Beta(3.4, 23)": "",
    "Beta(1.4, 400000)": "",
    "Beta(0.5, 0.7)": "",
    "Normal(3, 2)": "mode mean median",
    "Normal(1e8, 0.01)": "mode mean median",
    "Normal(-1e-9, 1e-9)": "mode mean median",
    "Cauchy(-2, 3)": "mode median",
    "Laplace(1, 0.5)": "mode mean median",
    "LogNormal(1, 0.6)": "",
    "LogitNormal(-1, 0.7)": "",
    "Gamma(2.5, 0.5)": "",
    "InverseGamma(4, 3)": "",
    "InverseGamma(1.5, 1e-6)": "",
    "Uniform(-2, 5)": "mean median",
    "Uniform(1e8, 100000001)": "mean median",
    "HalfStudentT(4, 2)": "",
    "HalfNormal(3)": "",
    "HalfCauchy(2)": "",
    "Exponential(1e6)": "",
}


@pytest.mark.filterwarnings("ignore:Both")
@pytest.mark.parametrize(("text", "alike"), TRUTHS.items(), ids=TRUTHS)
def test_every_sufficient_mix_of_statements_finds_the_prior(text, alike):
    truth = bk.prior(text)
    summaries = {name: getattr(truth, name)() for name in ("mode", "mean", "median", "sd")}
    facts = {name: value for name, value in summaries.items() if np.isfinite(value) and value}
    facts |= {level: float(truth.quantile(level)) for level in (0.1, 0.95)}
    for keys in itertools.combinations(facts, len(truth.parameters)):
        named = {key: facts[key] for key in keys if key in summaries}
        cdf = {facts[key]: key for key in keys if key not in summaries}
        if set(keys) <= set(alike.split()):
            with pytest.raises(bk.InputError, match="Too few"):
                bk.elicit(type(truth), **named)
            continue
        found = bk.elicit(type(truth), **named, cdf=cdf)
        for name, value in named.items():
            assert getattr(found, name)() == pytest.approx(value, rel=1e-6, abs=0), keys
        assert found.cdf(list(cdf)) == pytest.approx(list(cdf.values()), abs=1e-6), keys
        # The truth is the answer, or else is named as the other prior that fits.
        fits = [found, *map(bk.prior, re.findall(r"\w+\(.*?\)", found.origin.note))]
        misses = [np.abs(fit.cdf(truth.quantile([0.2, 0.8])) - [0.2, 0.8]).max() for fit in fits]
        assert min(misses) < 1e-5, keys


@pytest.mark.parametrize("family", [bk.Beta, bk.LogitNormal, bk.Gamma, bk.LogNormal])
def test_rare_events(family):
    prior = bk.elicit(family, mode=1e-6, cdf={1e-5: 0.95})
    assert (prior.mode() * 1e6, prior.cdf(1e-5)) == pytest.approx((1, 0.95))


def test_a_beta_narrower_than_any_that_is_scanned():
    prior = bk.elicit(bk.Beta, mean=0.3, sd=1e-6)
    assert (prior.mean(), prior.sd() * 1e6) == pytest.approx((0.3, 1))


def test_round_statements_give_round_parameters():
    assert bk.elicit(bk.Normal, mean=1e8, sd=0.01) == bk.Normal(1e8, 0.01)
    assert bk.elicit(bk.Normal, cdf={-1: 0.025, 1: 0.975}).mu == pytest.approx(0, abs=1e-14)
    assert bk.elicit(bk.HalfNormal, mode=0, median=1).median() == pytest.approx(1)


def test_of_two_solutions_the_choice_is_explained():
    with pytest.warns(UserWarning, match="Both .* fit.* the wider"):
        prior = bk.elicit(bk.Gamma, mode=3, cdf={1.61: 0.1})
    assert (prior.mode(), prior.cdf(1.61)) == pytest.approx((3, 0.1))
    with pytest.warns(UserWarning, match="no spike"):
        assert bk.elicit(bk.Gamma, mean=5, cdf={11: 0.95}).alpha > 1


def test_a_mode_on_a_bound_allows_any_spike():
    with pytest.warns(UserWarning, match="Many Beta priors fit"):
        prior = bk.elicit(bk.Beta, mode=0, cdf={0.05: 0.95})
    assert (prior.alpha, prior.beta) == pytest.approx((1, np.log(0.05) / np.log(0.95)))
    spike = bk.elicit(bk.Gamma, mode=0, mean=1, sd=2)
    assert (spike.alpha, spike.beta, spike.origin.misfit) == pytest.approx((0.25, 0.25, 0))


def test_spare_statements_that_agree_fit_exactly():
    prior = bk.elicit(bk.Beta, mode=0.25, mean=1 / 3, sd=(2 / 63) ** 0.5)
    assert (prior.alpha, prior.beta, prior.origin.misfit) == pytest.approx((2, 4, 0))


def test_spare_statements_that_disagree_give_the_best_fit_and_its_misfit():
    with pytest.warns(UserWarning, match="No Normal matches every statement"):
        prior = bk.elicit(bk.Normal, cdf={-1: 0.1, 0: 0.5, 2: 0.9})
    x, scores = np.array([-1, 0, 2]), special.ndtri([0.1, 0.5, 0.9])
    slope, intercept = np.polyfit(x, scores, 1)
    assert (prior.mu, prior.sigma) == pytest.approx((-intercept / slope, 1 / slope), rel=1e-4)
    assert prior.origin.misfit == pytest.approx(np.abs(intercept + slope * x - scores).max(), 1e-3)


@pytest.mark.parametrize(
    ("family", "statements", "message"),
    [
        (bk.Beta, {}, "Too few"),
        (bk.Beta, {"mode": 0.3}, "Too few"),
        (bk.Beta, {"mean": 0.5, "median": 0.5}, "Too few"),
        (bk.HalfNormal, {"mode": 0}, "Too few"),
        (bk.HalfStudentT, {"mode": 0, "mean": 2}, "Too few"),
        (bk.HalfNormal, {"mode": 1, "sd": 1}, "peaks at 0"),
        (bk.Beta, {"mean": 0.5, "sd": 0.6}, "Impossible"),
        (bk.Beta, {"mode": 0.3, "cdf": {0.25: 0.95}}, "Impossible"),
        (bk.Beta, {"mode": 10, "sd": 0.1}, "between 0 and 1"),
        (bk.Normal, {"mean": 0, "cdf": {1: 0.4}}, "Impossible"),
        (bk.Normal, {"mean": 0, "median": 1}, "Impossible"),
        (bk.Gamma, {"mode": 2, "mean": 1}, "Impossible"),
        (bk.Cauchy, {"mean": 0, "sd": 1}, "Impossible"),
        (bk.Uniform, {"mode": 0, "sd": 1}, "Impossible"),
        (bk.Normal, {"cdf": {0: 0.9, 1: 0.1}}, "contradict"),
        (bk.Normal, {"mean": 0, "cdf": {1: 95}}, "write 0.95"),
        (bk.Normal, {"mean": 0, "cdf": [1, 0.9]}, "must map"),
        (bk.Normal, {"mean": 0, "sd": 0}, "positive"),
        (bk.StudentT, {"mean": 0, "sd": 1}, "one or two parameters"),
    ],
)
def test_unusable_statements_say_why(family, statements, message):
    with pytest.raises(bk.InputError, match=message):
        bk.elicit(family, **statements)


def test_the_common_case_takes_few_evaluations(monkeypatch):
    sizes = []

    def counted(x, upper, a, b, tail_of=bk.Beta.tail_of):
        sizes.append(np.broadcast(x, a, b).size)
        return tail_of(x, upper, a, b)

    monkeypatch.setattr(bk.Beta, "tail_of", staticmethod(counted))
    bk.elicit(bk.Beta, mode=0.1, cdf={0.25: 0.95})
    assert len(sizes) <= 30
    assert sum(sizes) <= 250
