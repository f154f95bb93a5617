"""NUTS samples the PyMC model's own density. The NumPy likelihood is the independent check."""

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from factories.factory_examples import EXAMPLES, Y, every_example
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms
from scipy.special import logsumexp

import bayeskit as bk
from bayeskit.graph import new_pymc_model
from bayeskit.model.to_blueprint import blueprint_of
from bayeskit.numerics.point import PrecisePoint, constrain
from bayeskit.sampling.parameterisation import Parameterisation
from bayeskit.sampling.regions import components
from bayeskit.sampling.target import component_targets

OTHER_PRIORS = [
    bk.coin_bias(6, 4, "0.3*Beta(20, 80) + 0.7*Uniform(0.2, 0.9)"),
    bk.coin_bias(6, 4, "Truncated(0.5*Normal(0.2, 0.2) + 0.5*Normal(0.8, 0.3), 0, 1)"),
    bk.coin_bias(6, 4, "LogitNormal(0.3, 2)"),
    bk.drug_testing(15, 100, "jeffreys", 0.9, 0.95),
    bk.normal_normal(Y, "OnVariance(InverseGamma(3, 2))", "StudentT(3, 1, 2)"),
    bk.normal_normal(Y, 2, "Normal(Normal(0, 2), HalfNormal(1))"),
    bk.normal_normal([1], "HalfStudentT(4, 2)", "Laplace(0, 2)"),
    bk.normal_normal(Y, "Exponential(2)", prior=1),
    bk.two_proportions((3, 5), (9, 9), control=0.3),
]


def numpy_log_density(model, values):
    points = {name: PrecisePoint.at(value) for name, value in values.items()}
    total = model.log_likelihood({name: points[name] for name in model.priors})
    for name, prior in model.unknowns.items():
        given = {key: values[f"{name}_{key}"] for key in prior.hyperpriors}
        total = total + prior.log_density(points[name], given)
    return total


def interpreted(built, graphs):
    return built.compile_fn(
        graphs, inputs=built.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )


def pymc_log_density(model):
    """Of the model's own unknowns. Each group's effect is integrated out on a grid."""
    built = remove_value_transforms(model.to_pymc())
    unknowns = [built[name] for name in model.unknowns]
    grouped = model.shape("theta")
    data = built.observed_RVs + built.potentials + ([built["theta"]] if grouped else [])
    function = interpreted(built, built.logp(unknowns + data, sum=False))
    if not grouped:
        return lambda values: sum(map(np.sum, function(values)))
    scores = np.linspace(-25, 25, 501)
    points, log_slopes = constrain(scores, *model.support("theta"))
    effects, log_widths = points.x, np.log(0.1) + log_slopes + np.zeros(501)

    def log_density(values):
        each = [
            function(values | {"theta": np.full(grouped, effect), "theta_new": 0.5})
            for effect in effects
        ]
        groups = [terms[-2] + terms[-1] for terms in each] + log_widths[:, None]
        return sum(each[0][:-2]) + logsumexp(groups, 0).sum()

    return log_density


@pytest.mark.parametrize("model", [model for model, _ in EXAMPLES.values()] + OTHER_PRIORS)
def test_pymc_has_numpys_density(model):
    rng, theirs = np.random.default_rng(0), pymc_log_density(model)
    for _ in range(3):
        values = {name: p.quantile(rng.uniform(0.3, 0.9)) for name, p in model.unknowns.items()}
        assert theirs(values) == pytest.approx(numpy_log_density(model, values), abs=2e-4)


@every_example
def test_the_density_that_nuts_samples_is_pymcs(example):
    """In PyMC's own coordinates, where the groups of a hierarchy are integrated out."""
    model, _ = EXAMPLES[example]
    (target,) = component_targets(model)
    built = new_pymc_model(blueprint_of(model.likelihood, model.slots, sampled=True))
    theirs = interpreted(built, built.logp())
    names = [built.rvs_to_values[built[name]].name for name in target.slices]
    steps = 1e-5 * np.vstack([np.eye(target.size), -np.eye(target.size)])

    def differences(function, z):
        above, below = np.split(np.array([function(z + step) for step in steps]), 2)
        return (above - below) / 2e-5

    for z in np.random.default_rng(0).normal(0, 1, (3, target.size)):
        height, slope = target.density()(z)
        log_jacobian = np.linalg.slogdet(differences(target.to_centred, z))[1]
        expected = theirs(dict(zip(names, target.to_centred(z), strict=True)))
        assert height == pytest.approx(expected + log_jacobian, abs=1e-6)
        assert_allclose(slope, differences(lambda at: target.density()(at)[0], z), atol=2e-3)

        points, _ = target.values(z)
        plain = numpy_log_density(model, {name: point.x for name, point in points.items()})
        untransformed = interpreted(built, built.logp(jacobian=False))
        found = untransformed(dict(zip(names, target.to_centred(z), strict=True)))
        assert found == pytest.approx(plain, abs=1e-6)


@pytest.mark.parametrize("model", [bk.cauchy_location([-5, 5]), EXAMPLES["drug_testing"][0]])
def test_a_preconditioner_keeps_the_density_and_its_gradient(model):
    [component] = components(model, {})
    for region in component.regions(Parameterisation()):
        place, size = region.preconditioner.place, region.preconditioner.size
        steps = 1e-5 * np.eye(size)
        for u in np.random.default_rng(0).normal(0, 2, (5, size)):
            height, slope = region.density(u)
            log_jacobian = np.linalg.slogdet((place(u + steps) - place(u - steps)) / 2e-5)[1]
            expected = region.target.density()(place(u))[0] + log_jacobian
            assert height + region.preconditioner.log_volume() == pytest.approx(expected, abs=1e-5)
            rises = [region.density(u + step)[0] - region.density(u - step)[0] for step in steps]
            assert_allclose(slope, np.divide(rises, 2e-5), atol=2e-3)


def test_counts_past_32_bits_are_not_cut():
    fit = bk.fit(bk.coin_bias(6 * 10**9, 2 * 10**9), seed=1)
    assert fit.method == "nuts"
    assert abs(fit["theta"].mean() - 0.75) < 4 * fit["theta"].mcse() + 1e-9


@every_example
def test_pm_sample_finds_the_same_posterior(example):
    model, _ = EXAMPLES[example]
    options = {"chains": 2, "cores": 1, "target_accept": 0.9, "progressbar": False}
    theirs = pm.sample(model=model.to_pymc(), random_seed=1, **options).posterior
    for name, ours in bk.fit(model, seed=1).trace.posterior.data_vars.items():
        assert theirs[name].dims == ours.dims
        first = {"group": 0} if "group" in ours.dims else {}
        chains = [draws.isel(first).values for draws in (ours, theirs[name])]
        for mark in np.quantile(chains[0], [0.2, 0.8]):
            below = [(draws < mark).astype(float) for draws in chains]
            error = np.hypot(*(array_stats.mcse(hits, method="mean") for hits in below))
            assert abs(below[0].mean() - below[1].mean()) < 4 * error, name
