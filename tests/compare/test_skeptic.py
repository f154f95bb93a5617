"""The widest normal prior at the centre of doubt that rejects a claim."""

from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, optimize, stats

import bayeskit as bk
from bayeskit.compare import effect_likelihood

POSITIVE = "P(theta > 0) >= 0.95"


def exactly(model, claim, priors=None):
    return bk.sensitivity(model, priors, claim, method="exact", seed=1)


def observed(y, prior="flat"):
    return bk.normal_normal(mean=y, n=1, sigma=1, prior=prior)


def test_typing_the_skeptic_in_puts_the_claim_on_its_threshold(tmp_path):
    trial = bk.two_proportions(successes=(23, 13), trials=(148, 163))
    result = bk.sensitivity(trial, claim="P(odds_ratio < 1) >= 0.95", seed=1)
    typed = trial.with_priors(odds_ratio=bk.LogNormal(0, result.skeptic.sd))
    assert bk.fit(typed, "exact")["odds_ratio"].prob(below=1) == pytest.approx(0.95, abs=1e-5)
    assert "odds_ratio lies between 0.41 and 2.4." in result.sentence
    bk.save(result, tmp_path / "great.bk")
    loaded = bk.load(tmp_path / "great.bk")
    assert (loaded.skeptic, loaded.sentence) == (result.skeptic, result.sentence)
    assert loaded.map.table.equals(result.map.table)
    assert loaded.summary().equals(result.summary())
    assert loaded.fits["odds_ratio: skeptic"].model == result.fits["odds_ratio: skeptic"].model


@pytest.mark.parametrize("prior", ["flat", "Normal(0, 1)", "Normal(3, 0.1)", "Uniform(-9, 9)"])
def test_it_does_not_depend_on_the_baseline(prior):
    skeptic = exactly(observed(3, prior), POSITIVE).skeptic
    assert skeptic.interval == pytest.approx(stats.norm(0, 0.65561).interval(0.95), abs=1e-4)


def test_the_views_and_the_skeptic_share_one_quadrature(monkeypatch):
    calls, integrate_effect = [], effect_likelihood._by_quadrature

    def counted(*arguments):
        calls.append(arguments)
        return integrate_effect(*arguments)

    monkeypatch.setattr(effect_likelihood, "_by_quadrature", counted)
    result = exactly(observed(3), POSITIVE)
    assert "theta: skeptic" in result.fits
    assert result.skeptic.sd == pytest.approx(0.65561, abs=1e-4)
    assert len(calls) == 1


def test_its_sentence_says_when_the_data_contradict_it():
    mild, firm = (exactly(observed(y), POSITIVE).skeptic for y in (2, 100))
    assert "contradict" not in mild.sentence
    assert firm.sentence.endswith("which the data contradict.")
    assert firm.sd == pytest.approx(0.0164508, rel=1e-4)


def test_a_level_has_its_skeptic_at_the_threshold():
    model = bk.proportion(20, 29)
    skeptic = exactly(model, "P(theta > 0.4) >= 0.95").skeptic
    typed = model.with_priors(theta=bk.LogitNormal(np.log(0.4 / 0.6), skeptic.sd))
    assert bk.fit(typed, "exact")["theta"].prob(above=0.4) == pytest.approx(0.95, abs=1e-5)


@pytest.mark.parametrize("claim", ["P(theta > 0) >= 0.99", "P(theta > 0) >= 0.4", "E(theta) > 0"])
def test_there_is_none_if_a_flat_prior_rejects_the_claim_or_no_skeptic_does(claim):
    assert exactly(observed(2), claim, ["Normal(0, 9)"]).skeptic is None


def test_a_mean_has_one():
    assert exactly(observed(2), "E(theta) > 1.5").skeptic.sd == pytest.approx(3**0.5, rel=1e-5)


@pytest.mark.parametrize(
    "claim",
    [
        "P(theta < 0) <= 0.05",
        "P(2*theta - 1 > -1) >= 0.95",
        "P(exp(theta) > 1) >= 0.95",
        "P(theta > -3) >= 0.95 and P(theta > 0) >= 0.95 and E(theta) > 0.01",
    ],
)
@pytest.mark.parametrize("y", [2, 7])
def test_it_is_exact_however_the_claim_is_written(claim, y):
    skeptic = exactly(observed(y), claim, ["Normal(0, 9)"]).skeptic
    assert skeptic.error == 0
    assert skeptic.sd**-2 == pytest.approx((y / stats.norm.ppf(0.95)) ** 2 - 1, rel=1e-4)
    assert skeptic.worth == pytest.approx(skeptic.sd**-2, rel=2e-3)


def test_heavy_tails_let_a_mild_skeptic_win():
    y = np.array([9.0, 10, 11])
    posterior = stats.t(2, y.mean(), stats.sem(y))

    def excess(sd):
        def density(x):
            return posterior.pdf(x) * stats.norm.pdf(x, 0, sd)

        below, above = (integrate.quad(density, *ends)[0] for ends in [(-30, 0), (0, 30)])
        return above / (above + below) - 0.95

    result = exactly(bk.normal_normal(y, "jeffreys"), POSITIVE)
    assert result.skeptic.sd == pytest.approx(optimize.brentq(excess, 1, 10), rel=1e-4)
    assert result.skeptic.contradicted
    assert result.verdict == "holds"


@pytest.fixture(scope="module")
def sampled():
    with pm.Model() as model:
        b = pm.Normal("b", 0, 100)
        pm.Deterministic("ratio", pm.math.exp(b))
        pm.Normal("y", b, 1, observed=2.0)
    return bk.sensitivity(model, claim="P(ratio > 1) >= 0.95", seed=1)


def test_a_pymc_model_gets_it_from_the_draws(sampled):
    assert sampled.verdict == "depends on the prior"
    assert abs(np.log(sampled.skeptic.sd / 1.446)) < 4 * sampled.skeptic.error < 0.8


def test_one_beyond_the_draws_comes_from_a_refit_that_the_sentence_does_not_wait_for(sampled):
    result = sampled.with_claim("P(b > -8) >= 0.95")
    sentence, guess, skeptic = result.sentence, result.skeptic, result.sample_skeptic()
    assert "very roughly" in guess.sentence
    assert guess.sd == pytest.approx(0.16676, rel=0.1)
    assert abs(np.log(skeptic.sd / 0.16676)) < 4 * skeptic.error < 0.2
    assert result.sentence == sentence
    assert "To reject" not in sentence


def test_a_saved_pymc_result_does_not_clear_a_claim_that_it_cannot_test(sampled, tmp_path):
    bk.save(sampled, tmp_path / "result.bk")
    loaded = bk.load(tmp_path / "result.bk")
    assert loaded.skeptic == sampled.skeptic
    for claim in ("P(b > 0) >= 0.95", "P(ratio > 1.01) >= 0.95"):
        assert loaded.with_claim(claim).verdict == "incomplete"
    assert loaded.with_claim("P(b > 0) >= 0.7").verdict == "holds"


def test_a_result_from_the_earlier_rule_keeps_its_verdict_and_its_skeptic():
    result = bk.load(Path(__file__).parents[1] / "storage/data/format_2_skeptic.nc")
    assert result.verdict == "holds"
    assert result.estimates["ratio: skeptic"].value == pytest.approx(0.955005, abs=1e-6)
    assert result.skeptic.interval == pytest.approx((0.781669, 1.279314), abs=1e-6)
    assert "add to the baseline a 95% belief that ratio lies between 0.78" in result.sentence
    assert result.map is None
    assert result.with_claim("P(ratio < 1) >= 0.95").verdict == "depends on the prior"


def test_there_is_none_where_a_flat_prior_meets_the_claim_only_within_monte_carlo_error(sampled):
    """The posterior is Normal(2, 1), so this claim lies right at its threshold."""
    for level in (0.976, 0.977, 0.978):
        claim = f"P(b > 0) >= {level}"
        result = sampled.with_claim(claim)
        assert result.skeptic is None or result.claims.loc["baseline", "settled"]
