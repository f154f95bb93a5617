"""Seeds, checks, limits, the trace and the progress bar."""

import subprocess
import sys
from dataclasses import replace

import arviz_stats as azs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import SCHOOLS, TWO_BETAS, sampled

import bayeskit as bk
from bayeskit import progress
from bayeskit.sampling import diagnostics, nuts
from bayeskit.sampling.diagnostics import Diagnostics, Mixing

COIN = bk.coin_bias(20, 9)
EIGHT_SCHOOLS = bk.hierarchical_normal(*SCHOOLS, "Normal(0, 5)", "HalfCauchy(5)", list("ABCDEFGH"))
THREE_UNKNOWNS = EIGHT_SCHOOLS.with_priors(mu="Normal(Normal(0, 3), 4)")


@pytest.mark.parametrize("model", [bk.coin_bias(6, 4, TWO_BETAS), EIGHT_SCHOOLS])
def test_a_seed_gives_the_same_draws_on_any_number_of_cores(model, monkeypatch):
    traces = []
    for cores, seed in [(1, 7), (4, 7), (1, 8)]:
        monkeypatch.setattr(nuts.os, "cpu_count", lambda cores=cores: cores)
        traces.append(bk.fit(model, seed=seed).trace.posterior.to_dataset())
    assert traces[0].equals(traces[1])
    assert not traces[0].equals(traces[2])


@pytest.mark.parametrize("method", ["nuts", "exact"])
def test_a_missing_seed_is_drawn_and_recorded(method):
    first, second = (bk.fit(COIN, method) for _ in range(2))
    assert first.seed != second.seed
    again = bk.fit(COIN, method, seed=first.seed)
    assert_array_equal(again.trace.posterior["theta"], first.trace.posterior["theta"])


def test_too_few_draws_are_made_up():
    fit = bk.fit(COIN, seed=1, draws=10, chains=2)
    assert fit.method == "nuts"
    assert min(fit.diagnostics.ess_bulk, fit.diagnostics.ess_tail) >= 1000
    assert fit.trace.posterior["theta"].shape == fit.shape == (2, fit.diagnostics.draws // 2)


@pytest.fixture
def spoil(monkeypatch):
    """Pass each real run's settings, draws and statistics through a function."""

    def install(change):
        def spoiled(density, start, jitter, settings, seed):
            return change(settings, *real(density, start, jitter, settings, seed))

        monkeypatch.setattr(nuts, "run", spoiled)

    real = nuts.run
    return install


def diverging(share):
    def change(settings, draws, stats):
        marked = np.arange(stats["diverging"].size) < share(settings) * stats["diverging"].size
        return draws, stats | {"diverging": marked.reshape(stats["diverging"].shape)}

    return change


def test_divergences_raise_the_target_acceptance(spoil):
    spoil(diverging(lambda settings: 0.01 * (settings.target_accept < 0.99)))
    found = sampled(EIGHT_SCHOOLS).diagnostics
    assert (found.target_accept, found.divergences) == (0.99, 0)


def test_the_last_try_may_keep_one_divergence_in_a_thousand(spoil):
    spoil(diverging(lambda settings: 0.0005))
    assert "2 divergences" in sampled(EIGHT_SCHOOLS).diagnostics.sentence


def test_a_failed_fit_is_an_error_unless_the_check_is_off(spoil):
    spoil(diverging(lambda settings: 0.01))
    with pytest.raises(bk.InferenceError, match=r"were divergences.*check=False") as caught:
        bk.fit(THREE_UNKNOWNS, seed=1)
    unchecked = bk.fit(THREE_UNKNOWNS, seed=1, check=False)
    assert not unchecked.diagnostics.ok
    assert "failed its checks" in repr(unchecked)
    assert caught.value.fit["mu"].mean() == unchecked["mu"].mean()


def test_draws_that_miss_the_exact_posterior_give_way_to_it(spoil):
    spoil(lambda settings, draws, stats: (draws + 0.5, stats))
    fit = bk.fit(COIN, seed=1)
    assert fit.method == "exact"
    assert fit["theta"].mean() == 21 / 31
    assert "because NUTS could not match it" in repr(fit)


def test_each_check_can_fail():
    good = Diagnostics({"x": Mixing(1.01, 1000, 1000)}, 4000, divergences=4, disagreement=4.5)
    assert good.ok
    for change, problem in [
        ({"mixing": {"x": Mixing(1.02, 1000, 1000)}}, "R-hat is 1.020"),
        ({"mixing": {"x": Mixing(1.0, 999, 1000)}}, "(ESS) is 999"),
        ({"mixing": {"x": Mixing(1.0, 1000, 12)}}, "(ESS) is 12"),
        ({"divergences": 5}, "5 of 4,000"),
        ({"disagreement": 6.0}, "6.0 standard errors"),
    ]:
        (found,) = replace(good, **change).problems
        assert problem in found


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_chains_that_disagree_are_seen_at_any_scale(scale):
    chains = np.random.default_rng(0).normal(size=(4, 1000))
    assert_allclose(Mixing.of(chains * scale), Mixing.of(chains))
    chains[0] += 1
    assert Mixing.of(chains * scale).r_hat > 1.05


def test_a_single_chain_is_checked_against_itself():
    chain = np.random.default_rng(0).normal(size=(1, 2001))
    assert Mixing.of(chain).r_hat < 1.01
    assert Mixing.of(chain + np.linspace(0, 2, 2001)).r_hat > 1.05


@pytest.mark.parametrize("places", [[1, 1, 1, 1], [0, 1, 2, 3]])
def test_chains_that_never_move_fail(places):
    assert diagnostics.r_hat(np.outer(places, np.ones(100))) > 10


@pytest.mark.parametrize(("shift", "scale", "agree"), [(0, 1, 1), (0.2, 1, 0), (0, 1.25, 0)])
def test_draws_are_compared_with_the_exact_posterior(shift, scale, agree):
    chains = np.random.default_rng(0).normal(shift, scale, (4, 1000))
    gap = diagnostics.disagreement(chains, bk.Normal(0, 1))
    assert (gap <= diagnostics.MAX_DISAGREEMENT) == agree


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")
def test_arviz_accepts_the_trace():
    fit = sampled(EIGHT_SCHOOLS)
    assert set(fit.trace.children) >= {"posterior", "sample_stats", "observed_data"}
    assert fit.trace.observed_data["y"].sel(group="C") == -3
    theirs, ours = azs.summary(fit.trace, round_to="none"), fit.summary()
    assert list(theirs.index) == list(ours.index)
    assert (abs(theirs["mean"] - ours["mean"]) < 4 * theirs["mcse_mean"]).all()
    columns = ["ess_bulk", "r_hat"]
    assert_allclose(theirs[columns].astype(float), ours[columns], rtol=1e-6)
    assert not azs.diagnose(fit.trace)
    assert azs.bfmi(fit.trace)["energy"].min() > 0.3


def test_an_exact_fit_has_independent_draws():
    trace = bk.fit(bk.cauchy_location([-5, 5]), "exact", seed=1).trace
    assert trace.posterior["theta"].shape == (4, 1000)
    assert azs.ess(trace)["theta"] > 3000
    assert abs((trace.posterior["theta"] > 0).mean() - 0.5) < 4 * 0.5 / 4000**0.5


def test_very_many_groups_are_drawn_only_when_read():
    y = np.random.default_rng(0).normal(0, 2, 2001)
    fit = sampled(bk.hierarchical_normal(y, np.resize([1, 1.5], 2001)))
    theta = fit.trace.posterior["theta"]
    assert not theta.variable._in_memory
    assert theta.sel(group=2000).mean() == pytest.approx(fit["theta[2000]"].mean())
    assert fit["theta[2000]"].mean() == fit["theta[2000]"].mean() != fit["theta[1999]"].mean()


def test_importing_loads_no_more_of_scipy_than_its_special_functions():
    script = """
import sys
import scipy.special
before = set(sys.modules)
import bayeskit
print([name for name in set(sys.modules) - before if name.startswith("scipy")])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_exact_fits_never_import_pymc():
    script = """
import sys
import bayeskit as bk
for model in (
    bk.coin_bias(6, 4, "0.5*Beta(200, 800) + 0.5*LogitNormal(1, 1)"),
    bk.two_proportions((1, 14), (6, 24)),
    bk.hierarchical_binomial([3, 5], [10, 12], tau=0.5),
):
    fit = bk.fit(model, method="exact")
    repr(fit), fit.summary(), fit.trace, fit.log_evidence
print([name for name in ("pymc", "pytensor", "nutpie", "matplotlib") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize(("patience", "bars"), [(1e9, 0), (0, 1)])
def test_a_long_run_shows_one_bar_and_a_short_one_nothing(patience, bars, monkeypatch, capfd):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert sampled(bk.coin_bias(6, 4, TWO_BETAS)).diagnostics.runs == 2
    out, err = capfd.readouterr()
    assert (out, err.count("\n"), bool(err)) == ("", bars, bars)
    assert ("Sampling: done" in err) == bars


MANY = bk.Mixture([bk.Beta(k, 2) for k in range(1, 21)])
BAD_CALLS = {
    "Expected a model": lambda: bk.fit("coin"),
    "Choose from: nuts, exact": lambda: bk.fit(COIN, "mcmc"),
    "seed=-1": lambda: bk.fit(COIN, seed=-1),
    "seed=1.5": lambda: bk.fit(COIN, seed=1.5),
    "draws=0 must be at least 1": lambda: bk.fit(COIN, draws=0),
    "10,000,000 draws in all": lambda: bk.fit(COIN, draws=10**7),
    "at most 256 chains": lambda: bk.fit(COIN, chains=257),
    "400 components; the limit is 256": lambda: bk.fit(bk.drug_testing(1, 9, MANY, MANY)),
    "has mu, mu_mu and tau. Use NUTS": lambda: bk.fit(THREE_UNKNOWNS, "exact"),
    "nothing to fit": lambda: bk.fit(bk.coin_bias(1, 2, prior=0.5)),
    "Did you mean 'theta'": lambda: bk.fit(COIN, "exact")["thta"],
    "not have a mixture prior": lambda: bk.fit(COIN, "exact").component_weights(),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_calls_are_refused(message):
    with pytest.raises(bk.InputError, match=message):
        BAD_CALLS[message]()
