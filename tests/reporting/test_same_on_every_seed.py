"""Reports and tipping points do not move with the seed, and drawn numbers show no false digits."""

import numpy as np
import pytest

import bayeskit as bk

SCHOOLS = bk.hierarchical_normal(
    [28, 8, -3, 7, -1, 1, 18, 12],
    [15, 10, 16, 11, 9, 11, 10, 18],
    "Normal(0, 10)",
    "HalfNormal(5)",
)


def test_another_seed_gives_the_same_report(tmp_path):
    def findings(seed):
        priors = {"Heavy": {"mu": "Cauchy(0, 5)"}}
        result = bk.sensitivity(SCHOOLS, priors, "P(mu > 0) >= 0.95", seed=seed)
        assert {fit.method for fit in result.fits.values()} == {"nuts"}
        text = bk.report(result, tmp_path / f"{seed}.html").read_text("utf-8")
        before, _, after = text.rpartition("Can the numbers be trusted?")
        assert "NUTS agrees" in after
        return before

    assert findings(1) == findings(2)


def test_a_tipping_point_of_two_unknowns_is_exact():
    claim = "P(tau < 5) >= 0.8"
    found = bk.sweep(SCHOOLS, "HalfNormal(s)", {"s": [2, 8]}, on="tau", claim=claim, seed=1)
    (scale,) = found.tipping_points
    assert found.tipping_errors == [0]
    there = bk.fit(SCHOOLS.with_priors(tau=bk.HalfNormal(scale)), method="exact")
    assert there["tau"].prob(below=5) == pytest.approx(0.8, abs=1e-6)


def test_the_error_of_an_sd_follows_the_tails():
    samples = np.random.default_rng(0).gamma(0.3, size=(200, 2000))
    errors = [bk.Posterior.from_draws(sample).sd_mcse() for sample in samples]
    assert np.mean(errors) == pytest.approx(samples.std(1).std(), rel=4 / 400**0.5)
