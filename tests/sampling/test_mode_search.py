"""The search for modes, on densities written in NumPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from bayeskit.numerics.climbing import curvature, find_peak, profile
from bayeskit.sampling.modes.boxes import partition
from bayeskit.sampling.modes.search import SCORES, Space, find_modes


def at_rows(density):
    return np.vectorize(density, signature="(n)->(),(n)")


def mixture(centres, sds, weights):
    centres, sds = np.array(centres, float), np.array(sds, float)

    def density(z):
        scores = (z - centres) / sds[:, None]
        terms = np.log(weights) - len(z) * np.log(sds) - (scores**2).sum(1) / 2
        top = np.logaddexp.reduce(terms)
        return top, -(np.exp(terms - top) / sds) @ scores

    return at_rows(density)


def search(density, size, spread=5):
    variables = {f"x{index}": np.array(index) for index in range(size)}
    quantiles = np.outer(spread * SCORES, np.ones(size))
    space = Space(quantiles, variables, np.array([], int), hints=quantiles[:0])
    return find_modes(at_rows(density), np.full((1, size), 0.1), space)


@pytest.mark.parametrize("scales", [(1, 1), (1e-9, 1e-9), (1e9, 1e9), (1e-6, 1e3)])
def test_a_mode_knows_its_width_and_mass_at_any_scale(scales):
    precision = np.linalg.inv([[1, 0.9], [0.9, 1]]) / np.outer(scales, scales)

    def density(z):
        return -z @ precision @ z / 2, -precision @ z

    [mode] = find_modes(at_rows(density), np.array([[3, -2], [-5, 1]]) * scales).modes
    assert_allclose(mode.widths, scales)
    assert_allclose(mode.log_mass, np.log(np.prod(scales) * 0.19**0.5), atol=0.01)


def test_one_mode_costs_few_evaluations():
    density, calls = mixture([np.arange(10)], [0.1], [1]), itertools.count()
    found = search(lambda z: (next(calls), density(z))[1], 10)
    assert len(found.modes) == 1
    assert next(calls) < 3500


def test_modes_that_differ_in_every_coordinate_get_their_masses_and_a_box_each():
    rng = np.random.default_rng(0)
    centres, weights = rng.normal(0, 5, (9, 5)), np.sort(rng.dirichlet(np.ones(9)))[::-1]
    density = mixture(centres, np.full(9, 0.3), weights)
    found = search(density, 5)
    assert found.finished
    assert_allclose([mode.z for mode in found.modes], centres, atol=0.03)
    assert_allclose(softmax([mode.log_mass for mode in found.modes]), weights, rtol=0.02)
    boxes = partition(density, found.modes)
    for z in rng.normal(0, 8, (200, 5)):
        assert sum(((low < z) & (z < high)).all() for _, (low, high), _ in boxes) == 1
    assert all(((low < mode.z) & (mode.z < high)).all() for mode, (low, high), _ in boxes)


def test_a_level_ridge_is_one_mode():
    def ring(z):
        radius = np.linalg.norm(z - [1, 2])
        return -50 * (radius - 3) ** 2, -100 * (radius - 3) * (z - [1, 2]) / radius

    assert len(search(ring, 2).modes) == 1


@pytest.mark.parametrize("place", np.linspace(8, 9, 7))
def test_a_narrow_far_mode_is_found_from_either_flank(place):
    found = search(mixture([[0], [place]], [1, 0.01], [0.6, 0.4]), 1, spread=10)
    assert_allclose([mode.z[0] for mode in found.modes], [0, place], atol=0.01)


def test_a_search_that_runs_out_of_gradients_is_unfinished(monkeypatch):
    monkeypatch.setattr("bayeskit.sampling.modes.search.MOST_GRADIENTS", 5000)
    centres, calls = np.random.default_rng(0).normal(0, 5, (9, 5)), itertools.count()
    density = mixture(centres, np.full(9, 0.3), np.full(9, 1 / 9))
    found = search(lambda z: (next(calls), density(z))[1], 5)
    assert found.modes
    assert not found.finished
    assert next(calls) < 5500


@pytest.mark.parametrize("far", [6.7, 8.3, 15, -33])
def test_a_mode_far_beyond_the_prior_is_found(far):
    def density(z):
        """A standard normal prior, and data that are outliers unless z is near them."""
        fit = far**2 / 2 + 5 - 60 * (z[0] - far) ** 2
        slope = -120 * (z - far) * softmax([fit, 0])[0] - z
        return np.logaddexp(fit, 0) - z[0] ** 2 / 2, slope

    assert search(density, 1, spread=1).modes[0].z[0] == pytest.approx(far, rel=0.02)


@pytest.mark.parametrize("axes", [np.ones(3), np.eye(3)], ids=["sds", "matrix"])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_conditional_peak_is_found_from_axes_of_any_length(axes, scale):
    covariance = scale**2 * np.array([[1, 0.8, 0.5], [0.8, 1, 0.7], [0.5, 0.7, 1]])
    precision = np.linalg.inv(covariance)
    density = at_rows(lambda z: (-z @ precision @ z / 2, -precision @ z))
    z = scale * np.array([30.0, -5, 0])
    peak = find_peak(density, z, axes, held=np.array([0]))
    assert_allclose(peak.z / scale, [30, 24, 15], atol=0.1)
    volume = -np.linalg.slogdet(precision[1:, 1:])[1] / 2
    assert peak.log_mass == pytest.approx(-(30**2) / 2 + volume, abs=0.02)


@pytest.mark.parametrize("size", [3, 400])
def test_the_widths_of_a_skewed_peak_are_found_in_a_small_model_and_a_large_one(size):
    """Each coordinate is the log of a Gamma variable, in its own unit."""
    shapes, units = np.linspace(5, 50, size), np.geomspace(1e-3, 1e3, size)

    def density(z):
        x = z / units
        return (shapes * x - np.exp(x)).sum(-1), (shapes - np.exp(x)) / units

    peak = find_peak(density, np.zeros(size), np.ones(size))
    assert_allclose(peak.z / units, np.log(shapes), atol=0.05)
    assert_allclose(peak.widths / units, shapes**-0.5, rtol=0.05)


def test_curvature_is_measured_from_one_side_beside_a_bound():
    precision = np.array([[2.0, 1], [1, 3]])
    density = at_rows(lambda z: (-z @ precision @ z / 2 if z[0] >= 0 else -np.inf, -precision @ z))
    assert_allclose(curvature(density, np.zeros(2), np.full(2, 0.1)), precision / 100)


def test_a_profile_traces_the_marginal_density_of_a_funnel():
    """A standard normal, and given it, a normal whose mean and log sd are both that value."""

    def density(z):
        score = (z[1] - z[0]) * np.exp(-z[0])
        pull = score * np.exp(-z[0])
        return -z[0] - (z[0] ** 2 + score**2) / 2, np.array([score**2 + pull - z[0] - 1, -pull])

    offsets, held = np.array([-1.0, -2, -4, -8]), np.array([0])
    top = find_peak(at_rows(density), np.array([0.0, 1]), np.ones(2), held)
    logs = [stop.log_mass for stop in profile(at_rows(density), top, 0, offsets)]
    assert_allclose(logs, -(offsets**2) / 2, atol=0.01)


def test_a_profile_keeps_its_volume_where_a_noise_scale_grows_with_the_distance():
    """With flat priors on forty means and their one log sd, a mean follows Student's t."""
    count, each = 40, 5
    total = count * each

    def density(z):
        means, precision = z[..., :-1], np.exp(-2 * z[..., -1:])
        squares = precision * (total + each * np.square(means).sum(-1, keepdims=True))
        slope = np.concatenate([-precision * each * means, squares - total], -1)
        return -total * z[..., -1] - squares[..., 0] / 2, slope

    top = find_peak(density, np.zeros(count + 1), np.ones(count + 1), held=np.array([0]))
    offsets = np.cumsum(1.5 ** np.arange(12)) / each**0.5
    logs = [stop.log_mass - top.log_mass for stop in profile(density, top, 0, offsets)]
    exact = -(total - count + 1) / 2 * np.log1p(offsets**2 / count)
    # A climb ends within a tenth of an sd, where the log sd is out by 0.005 for each of 40 means.
    assert_allclose(logs, exact, atol=0.25)
