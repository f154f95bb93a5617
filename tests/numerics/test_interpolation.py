"""Chebyshev interpolation, against the function itself."""

import numpy as np
import pytest

from bayeskit.numerics.interpolation import Interpolant


@pytest.mark.parametrize("whole", [False, True])
def test_a_kink_is_resolved_with_few_evaluations(whole):
    sizes = []

    def function(x):
        sizes.append(len(x))
        return np.sin(x / 3000) + np.abs(x - 7001) / 1e4, np.full(len(x), 1e-11)

    x = np.arange(-5.0, 20_006)
    found = Interpolant(function, np.array([0.0, 20_000]), whole)(x)
    assert sum(sizes) < len(x) / 10
    assert found == pytest.approx(function(x)[0], abs=1e-6)
