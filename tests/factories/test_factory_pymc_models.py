"""A model has three log densities: in NumPy, compiled for NUTS, and in PyMC. They must agree."""

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from factories.factory_examples import EXAMPLES, Y, every_example
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats
from scipy.special import logsumexp

import bayeskit as bk
from bayeskit.inference.sample import regions
from bayeskit.priors import Point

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
    points = {name: Point.at(value) for name, value in values.items()}
    total = model.log_likelihood({name: points[name] for name in model.priors})
    for name, prior in model.unknowns.items():
        given = {key: values[f"{name}_{key}"] for key in prior.hyperpriors}
        total = total + prior.log_density(points[name], given)
    return total


def pymc_log_density(model):
    """Of the model's own unknowns, with any others that the data depend on integrated out."""
    built = remove_value_transforms(model.to_pymc())
    own = [built[name] for name in model.unknowns]
    terms = built.logp(own + built.observed_RVs + built.potentials, sum=False)
    function = built.compile_fn(
        terms, inputs=built.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    shapes = {name: tuple(map(int, shape)) for name, shape in built.eval_rv_shapes().items()}
    scores = np.linspace(-8, 8, 161)
    log_weights = stats.norm.logpdf(scores)[:, None] + np.log(0.1)

    def evaluate(values, others):
        return function({name: np.full(shapes[name], values.get(name, others)) for name in shapes})

    def log_density(values):
        *rest, data = evaluate(values, 0.5)
        if model.likelihood.factory == "hierarchical_binomial":
            data = logsumexp([evaluate(values, score)[-1] for score in scores] + log_weights, 0)
        return sum(map(np.sum, [*rest, data]))

    return log_density


@pytest.mark.parametrize("model", [model for model, _ in EXAMPLES.values()] + OTHER_PRIORS)
def test_pymc_has_the_same_density_up_to_a_constant(model):
    rng, theirs = np.random.default_rng(0), pymc_log_density(model)
    gaps = []
    for _ in range(4):
        values = {name: p.quantile(rng.uniform(0.1, 0.9)) for name, p in model.unknowns.items()}
        gaps.append(theirs(values) - numpy_log_density(model, values))
    assert np.ptp(gaps) < 1e-4


@every_example
def test_the_compiled_density_and_its_gradient_are_numpys(example):
    for region in regions(EXAMPLES[example][0], False, {}):

        def in_numpy(u, region=region):
            z, log_jacobian = region.frame.place(u)
            return region.target.log_density(z) + log_jacobian

        for u in np.random.default_rng(0).normal(0, 2, (5, len(region.start))):
            height, slope = region.density(u)
            steps = 1e-5 * np.eye(len(u))
            assert_allclose(height, in_numpy(u), rtol=1e-9)
            assert_allclose(slope, (in_numpy(u + steps) - in_numpy(u - steps)) / 2e-5, atol=2e-3)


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
