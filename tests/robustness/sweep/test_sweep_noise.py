"""A sweep reports only the flips that Monte Carlo error cannot explain."""

import numpy as np
import pytest

import bayeskit as bk

# Normal(0, 10) in two layers: with a third unknown, no exact posterior stands in for the draws.
LAYERED = "Normal(Normal(0, 6), 8)"
SCHOOLS = bk.hierarchical_normal(
    [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18], mu=LAYERED
)
CLAIM = "P(mu > 0) >= 0.96"  # by quadrature it falls from 0.95978 to 0.95513 as s goes to 3


@pytest.mark.parametrize("seed", range(4))
def test_a_claim_that_runs_along_its_threshold_does_not_flip(seed):
    scales = {"s": np.linspace(0.01, 3, 12)}
    result = bk.sweep(SCHOOLS, "HalfNormal(s)", scales, on="tau", claim=CLAIM, seed=seed)
    assert (result.flips, result.tipping_points) == (False, [])
    assert result.too_close[0][0] < 0.5
    assert "too close to call" in result.sentence
    assert "holds" not in result.sentence


def test_with_two_unknowns_that_claim_clearly_fails():
    model = SCHOOLS.with_priors(mu="Normal(0, 10)")
    result = bk.sweep(model, "HalfNormal(s)", {"s": [0.01, 3]}, on="tau", claim=CLAIM, seed=1)
    assert result.sentence.endswith("never flips: it fails throughout.")


def test_noise_on_two_axes_is_no_flip():
    axes = {"s": [0.1, 0.3, 0.5], "k": [0.5, 1, 2]}
    result = bk.sweep(SCHOOLS, "HalfNormal(s*k)", axes, on="tau", claim=CLAIM, seed=1)
    assert not result.flips
    assert "too close to call" in result.sentence


def test_the_range_in_doubt_is_named_and_saved(tmp_path):
    scales = {"s": np.geomspace(0.1, 30, 8)}
    result = bk.sweep(SCHOOLS, "HalfNormal(s)", scales, on="tau", claim=CLAIM, seed=1)
    assert "too close to call for s from 0.1 to " in result.sentence
    assert result.sentence.endswith("and fails elsewhere.")
    loaded = bk.load(bk.save(result, tmp_path / "sweep.nc"))
    assert (loaded.too_close, repr(loaded)) == (result.too_close, repr(result))
