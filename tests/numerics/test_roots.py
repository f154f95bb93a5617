"""Root finding, against closed forms."""

import numpy as np
import pytest
from scipy.special import log_ndtr, ndtri

from bayeskit.numerics import crossing, first_count, first_true


@pytest.mark.parametrize("root", [-1e300, -3.7, -1e-300, 0.0, 5e-324, 1 / 3, 1e300])
def test_bisection_reaches_the_last_bit_from_an_infinite_bracket(root):
    assert first_true(lambda x: x >= root, -np.inf, np.inf) == root
    assert first_true(lambda x: x <= root, np.inf, -np.inf) == root


def test_bisection_among_counts_tries_only_whole_numbers():
    roots = np.array([1.0, 37.0, 1e12 + 1])

    def reached(x):
        assert np.all(x % 1 == 0)
        return x >= roots

    assert first_count(reached, np.zeros(3), np.full(3, 1e30)).tolist() == roots.tolist()


def test_a_smooth_function_takes_fewer_calls_than_bisection():
    q, calls = np.array([1e-300, 1e-6, 0.3, 0.975]), []

    def excess(x):
        calls.append(x)
        return log_ndtr(x) - np.log(q)

    found = crossing(excess, np.full(4, -np.inf), np.full(4, np.inf))
    assert found == pytest.approx(ndtri(q), rel=1e-10)
    assert len(calls) < 48


@pytest.mark.parametrize("place", [0.0, 0.3])
@pytest.mark.parametrize("size", [0.1, 100])
def test_a_jump_is_found_exactly(place, size):
    assert crossing(lambda x: np.where(x >= place, size, -size), -np.ones(1), np.ones(1)) == place


def test_a_root_outside_the_bracket_gives_the_nearer_end():
    found = crossing(lambda x: x - [-5, 5], np.zeros(2), np.ones(2))
    assert found.tolist() == [0, 1]
