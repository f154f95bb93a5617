"""What from_pymc makes of a model before any sampling."""

import pickle

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.model import draws

Y = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
SE = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])


def log_density(pm_model, **values):
    """On the variables' own scales."""
    plain = pm.model.transform.conditioning.remove_value_transforms(pm_model)
    return plain.compile_logp(mode="FAST_COMPILE")(values)


@pytest.fixture(scope="module")
def sample_model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("m", 0, 10), pm.Uniform("s", 0, 50), observed=Y[:4])
    return bk.from_pymc(model)


def test_known_families_are_read_back_in_order():
    texts = [
        *("Normal(1, 2)", "StudentT(3, 1, 2)", "Cauchy(1, 2)", "Laplace(1, 2)", "Beta(2, 3)"),
        *("LogNormal(1, 2)", "LogitNormal(1, 2)", "HalfNormal(2)", "HalfCauchy(2)"),
        *("HalfStudentT(3, 2)", "Exponential(49)", "Gamma(3, 0.7)", "InverseGamma(3, 4)"),
        *("Uniform(-1, 2)", "Flat()"),
    ]
    expected = {text.partition("(")[0]: bk.prior(text) for text in texts}
    with pm.Model() as model:
        for name, prior in expected.items():
            # Some versions of PyMC take a plain number's reciprocal in single precision.
            numbers = getattr(prior, "parameters", {}).items()
            getattr(pm, name)(name, **{key: np.float64(value) for key, value in numbers})
        with pm.Model("inner"):
            pm.Truncated("cut", pm.Gamma.dist(3, 4), upper=2)
        pm.TruncatedNormal("positive", 1, tau=0.25, lower=0, shape=(2, 3))
        pm.NormalMixture("either", [0.25, 0.75], [-1, 1], sigma=[1, 2])
        pm.Normal("each", [0, 5], 2)
        pm.Weibull("foreign", 2, 1)
    expected |= {
        "inner::cut": bk.Truncated(bk.Gamma(3, 4), upper=2),
        "positive": bk.Truncated(bk.Normal(1, 2), lower=0),
        "either": bk.prior("0.25*Normal(-1, 1) + 0.75*Normal(1, 2)"),
        "each[0]": bk.Normal(0, 2),
        "each[1]": bk.Normal(5, 2),
        "foreign": bk.prior("Weibull(2, 1)"),
    }
    assert list(bk.from_pymc(model).priors.items()) == list(expected.items())


@pytest.mark.parametrize("form", ["centred", "offsets", "indexed offsets", "zero-sum"])
def test_only_top_level_priors_count_however_a_hierarchy_is_written(form):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 5)
        slopes = pm.Normal("slopes", 0, 1, shape=2)
        effects = {
            "centred": lambda: pm.Normal("u", mu, tau, shape=8),
            "offsets": lambda: mu + tau * pm.Normal("u", shape=8),
            "indexed offsets": lambda: mu + pm.Normal("u", shape=8)[np.arange(8)[::-1]] * tau,
            "zero-sum": lambda: mu + tau * pm.ZeroSumNormal("u", shape=8),
        }[form]()
        pm.Normal("y", effects + np.c_[SE, Y] @ slopes, SE, observed=Y)
    ours = bk.from_pymc(model)
    assert list(ours.priors) == ["mu", "tau", "slopes"]
    assert [name for name, variable in ours.variables.items() if variable.group_scale] == ["tau"]
    assert ours.variable("u").group_level
    assert not ours.variable("slopes").group_level


def test_the_copy_and_the_original_leave_each_other_alone():
    x, shift = np.array([1.0, 2.0, 3.0]), pytensor.shared(1.0)
    with pm.Model() as model:
        slope = pm.Normal("slope", 0, 1, initval=0.5)
        pm.Normal("y", slope * x + pm.Data("offset", x) + shift, 1, observed=pm.Data("seen", 2 * x))
    before = model.str_repr()
    ours = bk.from_pymc(model)
    ours.with_priors(slope="HalfNormal(1)").to_pymc()
    assert model.str_repr() == before
    assert model.rvs_to_initial_values[slope] == 0.5

    expected = stats.norm.logpdf(2 * x, np.outer([0.3, 2], x) + x + 1).sum(1)
    pm.set_data({"offset": np.zeros(3), "seen": np.zeros(3)}, model)
    shift.set_value(9.0)
    x[:] = 0
    for copy in (ours, pickle.loads(pickle.dumps(ours))):
        found = draws.log_likelihood(copy, {}, {"slope": np.array([0.3, 2])})
        np.testing.assert_allclose(found, expected)


def test_to_pymc_has_the_swapped_priors_and_everything_else():
    with pm.Model(coords={"side": ["left", "right"]}) as model:
        b = pm.Normal("b", 0, 1, dims="side")
        pm.Normal("each", [0, 5], 2, dims="side")
        share = pm.Dirichlet("share", [2.0, 3.0], dims="side")
        total = pm.Deterministic("total", b @ share)
        pm.Potential("pull", -(total**2))
        pm.Normal("y", total, pm.HalfNormal("s", 1), observed=[1.0, 2.0], dims="side")
    swaps = {"b": "HalfNormal(Exponential(2))", "each[left]": "Cauchy(0, 1)", "s": 3}
    built = bk.from_pymc(model).with_priors(**swaps).to_pymc()
    assert [*built.named_vars_to_dims["b"]] == [*built.named_vars_to_dims["y"]] == ["side"]
    assert built.rvs_to_transforms[built["b"]].name == "log"
    assert {"total", "each"} == {variable.name for variable in built.deterministics}
    at = {"b": [1.0, 2.0], "b_sigma": 0.7, "share": [0.4, 0.6], "each[left]": 1, "each[right]": 4}
    expected = (
        stats.halfnorm.logpdf([1, 2], scale=0.7).sum()
        + stats.expon.logpdf(0.7, scale=0.5)
        + stats.dirichlet.logpdf([0.4, 0.6], [2, 3])
        + stats.cauchy.logpdf(1)
        + stats.norm.logpdf([4, 1, 2], [5, 1.6, 1.6], [2, 3, 3]).sum()
        - 1.6**2
    )
    assert log_density(built, **at) == pytest.approx(expected)


def test_arrays_with_a_prior_for_each_element_are_swapped_whole_or_in_part():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", [0, 5], [1, 2]), 1, observed=[1.0, 2.0])
    whole = bk.from_pymc(model).with_priors(b="Laplace(0, 1)")
    assert dict(whole.priors) == {"b": bk.Laplace(0, 1)}
    part = whole.with_priors(**{"b[1]": "Normal(0, 3)"})
    assert dict(part.priors) == {"b[0]": bk.Laplace(0, 1), "b[1]": bk.Normal(0, 3)}


def test_a_wider_support_is_allowed_where_the_model_is_defined(sample_model):
    assert sample_model.with_priors(s="HalfCauchy(5)").support("s") == (0, np.inf)
    assert sample_model.with_priors(s="flat").priors["s"] == bk.Uniform(0, 50)
    with pytest.raises(bk.InputError, match=r"Truncated\(Normal\(0, 1\), lower=0\)"):
        sample_model.with_priors(s="Normal(0, 1)")
    with pytest.raises(bk.InputError, match="must lie between"):
        sample_model.with_priors(s=-1)


@pytest.mark.parametrize("count", [2, 4])
def test_flat_priors_have_the_moments_of_the_prebuilt_models(count):
    with pm.Model() as plain:
        pm.Normal("y", pm.Flat("theta"), pm.HalfFlat("sigma"), observed=1e6 * Y[:count])
    with pm.Model() as layered:
        theta = pm.Normal("theta", pm.Flat("mu"), pm.HalfFlat("tau"), shape=count)
        pm.Normal("y", theta, SE[:count], observed=Y[:count])
    pairs = [
        (bk.from_pymc(plain), bk.normal_normal(Y[:count], sigma="flat")),
        (bk.from_pymc(layered), bk.hierarchical_normal(Y[:count], SE[:count])),
    ]
    for ours, prebuilt in pairs:
        assert [ours.moments(name) for name in prebuilt.priors] == [count - 2] * 2
        assert [prebuilt.moments(name) for name in prebuilt.priors] == [count - 2] * 2
        if count == 2:
            with pytest.raises(bk.InputError, match="improper"):
                bk.fit(ours)


def test_improper_posteriors_are_refused():
    with pm.Model() as separated:
        pm.Bernoulli("y", logit_p=pm.Flat("b") * np.array([-1, 1, 2]), observed=[0, 1, 1])
    with pm.Model() as rates:
        p = pm.Beta("p", mu=0.3, nu=pm.HalfFlat("concentration"), shape=3)
        pm.Binomial("y", 20, p, observed=[2, 9, 6])
    with pm.Model() as schools:
        effects = pm.HalfNormal("tau") * pm.Normal("z", shape=8)
        pm.Normal("y", effects, SE, observed=Y)
    models = [*map(bk.from_pymc, (separated, rates)), bk.from_pymc(schools)]
    for model in (*models[:2], models[2].with_priors(tau="Power(-1)")):
        with pytest.raises(bk.InputError, match="improper"):
            bk.fit(model)


def test_simulated_data_follow_the_model(sample_model):
    rng, truth = np.random.default_rng(1), {"m": np.array(3.0), "s": np.array(2.0)}
    fresh = [draws.simulate(sample_model, rng, truth)["y"] for _ in range(400)]
    assert stats.kstest(np.mean(fresh, 1), stats.norm(3, 1).cdf).pvalue > 1e-3
    again = draws.simulate(sample_model, np.random.default_rng(1), truth)
    np.testing.assert_array_equal(again["y"], fresh[0])


def test_what_cannot_be_done_is_explained(sample_model):
    with pm.Model() as tied:
        pm.Dirichlet("share", [1.0, 1.0])
        pm.ZeroSumNormal("contrast", shape=3)
        pm.Normal("cuts", shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1])
        pm.Potential("pull", -(pm.Normal("a", 0, pm.HalfNormal("a_sigma")) ** 2))
    ours = bk.from_pymc(tied)
    attempts = {
        "must be a pm.Model": lambda: bk.from_pymc("y ~ x"),
        "no unknowns": lambda: bk.from_pymc(pm.Model()),
        "simplex": lambda: ours.with_priors(share="Beta(1, 1)"),
        "zerosum": lambda: ours.with_priors(contrast="Normal(0, 1)"),
        "already has": lambda: ours.with_priors(a="Normal(0, HalfNormal(1))"),
        "Did you mean 'a_sigma'": lambda: ours.with_priors(a_sigm="HalfNormal(1)"),
        "Potential": lambda: draws.simulate(ours, np.random.default_rng(1), {}),
        "Jeffreys": lambda: sample_model.with_priors(m="jeffreys"),
        "cannot take more data": lambda: sample_model.update(y=[1.0]),
        "is a PyMC model": lambda: bk.fit(sample_model, method="exact"),
    }
    for message, attempt in attempts.items():
        with pytest.raises(bk.InputError, match=message):
            attempt()


def test_a_trace_in_the_wrong_place_points_to_from_trace():
    with pm.Model() as mine:
        pm.Normal("y", pm.Normal("level"), observed=[0.3, 1.1])
    trace = bk.fit(bk.proportion(3, 10), method="exact").trace
    for call, given in [
        (bk.sensitivity, (trace,)),
        (bk.sensitivity, (mine, trace)),
        (bk.from_pymc, (mine, trace)),
    ]:
        with pytest.raises(bk.InputError, match=r"bk\.from_trace\(pm_model, trace\)"):
            call(*given)
