import io

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk


def curves(axes):
    return {line.get_label(): line.get_data() for line in axes.lines}


def test_a_fit_shows_prior_likelihood_and_posterior():
    (axes,) = bk.plot(bk.fit(bk.drug_testing(15, 100, "Beta(3.4, 23)"), seed=1)).axes
    drawn = curves(axes)
    for name, shapes in [("prior", (3.4, 23)), ("posterior", (18.4, 108))]:
        x, y = drawn[name]
        assert y == pytest.approx(stats.beta.pdf(x, *shapes))
    x, y = drawn["likelihood (scaled)"]
    assert x[np.argmax(y)] == pytest.approx(0.15, abs=0.003)


@pytest.mark.parametrize("prior", ["jeffreys", "Beta(0.01, 0.01)"])
def test_a_spike_at_a_bound_does_not_flatten_the_figure(prior):
    (axes,) = bk.plot(bk.fit(bk.patty_tasting(13, 16, prior), method="exact")).axes
    assert axes.get_ylim()[1] < 2 * curves(axes)["posterior"][1].max()


@pytest.mark.parametrize(
    "make",
    [
        lambda: bk.Cauchy(0, 1),
        lambda: "0.5*Beta(200, 800) + 0.5*Beta(800, 200)",
        lambda: bk.Flat(),
        lambda: {"expert": "Beta(9, 1)", "guesser": bk.Posterior.from_prior("Beta(50, 50)")},
        lambda: bk.OnVariance("InverseGamma(0.001, 0.001)"),
        lambda: bk.coin_bias(0, 0),
        lambda: bk.normal_normal(mean=1e8, n=5, sigma=0.01),
        lambda: bk.hierarchical_normal([1, 2, 3], 1),
        lambda: bk.Posterior.from_weights([1, 2, 5], [1, 2, 1]),
        lambda: bk.Posterior.from_draws(np.random.default_rng(0).standard_cauchy(4000)),
        lambda: bk.fit(bk.coin_bias(10, 0, "Beta(0.01, 0.01)"), method="exact"),
        lambda: bk.fit(bk.coin_bias(150_000_000, 850_000_000), method="exact"),
        lambda: bk.fit(bk.poisson_rate(0, 20), method="exact"),
        lambda: bk.fit(bk.two_proportions((10, 18), (50, 50)), method="exact"),
        lambda: bk.sensitivity(bk.coin_bias(20, 9), method="exact"),
        lambda: bk.bounds(bk.coin_bias(20, 9), "P(theta > 0.5) >= 0.95"),
        lambda: bk.sweep(bk.coin_bias(20, 9), "Beta(a, a)", {"a": [1]}, method="exact"),
    ],
)
def test_anything_can_be_drawn(make):
    figure = bk.plot(make())
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    for axes in figure.axes:
        assert axes.has_data()
        assert np.isfinite([axes.get_xlim(), axes.get_ylim()]).all()


def test_a_map_draws_the_claims_boundary():
    over = {"a": np.linspace(1, 5, 9), "b": np.linspace(1, 5, 9)}
    claim = "P(theta > 0.6) >= 0.95"
    sweep = bk.sweep(bk.patty_tasting(13, 16), "Beta(a, b)", over, claim=claim, method="exact")
    a, b = bk.plot(sweep).axes[0].collections[-1].get_paths()[0].vertices.T
    assert stats.beta.sf(0.6, a + 13, b + 3) == pytest.approx(0.95, abs=0.001)


def test_what_cannot_be_drawn():
    with pytest.raises(bk.InputError, match="Cannot draw a list"):
        bk.plot([1, 2])
