import subprocess
import sys

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.special import betaln, log_expit

from bayeskit.symbolic.function import GraphFunction
from bayeskit.symbolic.graph import apply
from bayeskit.symbolic.tape import record, stack


def curve(x, weights):
    terms = np.logaddexp(weights * x[..., None], 0.5) - np.hypot(x, 2.0)[..., None]
    return terms.sum(-1) + np.where(x > 0, betaln(x * x, 3.0), log_expit(x))


def value(graph):
    return graph.eval(mode="FAST_COMPILE")


def test_tapes_that_differ_only_in_numbers_have_equal_steps():
    first = record(lambda x: 2.0 * curve(x, np.array([1.0, 2.0])), 1)
    second = record(lambda x: 3.0 * curve(x, np.array([4.0, 5.0, 6.0])), 1)
    assert first.steps == second.steps
    assert first.numbers != second.numbers
    assert record(lambda x: x**2, 1).steps != record(lambda x: x**3, 1).steps


@pytest.mark.parametrize("x", [-800.0, -0.3, 1.7])
@pytest.mark.parametrize("weights", [np.array([2.0]), np.array([1.0, -2.0, 3.0])])
def test_a_played_tape_gives_what_numpy_does(x, weights):
    played = apply(lambda x: curve(x, weights), pt.constant(x, dtype="float64"))
    assert value(played) == pytest.approx(curve(np.array(x), weights), rel=1e-12)


def test_branching_on_an_unknown_is_refused():
    with pytest.raises(TypeError, match=r"np\.where"):
        record(lambda x: x if x > 0 else -x, 1)


def test_pymc_can_still_be_imported_after_a_compile():
    script = (
        "import pytensor.tensor as pt; from bayeskit.symbolic.machine import compile_graph; "
        "x = pt.vector(); compile_graph([x], [x + 1]); import pymc"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_graph_function_broadcasts_draws_and_joins_a_tape():
    scale, vector = pt.scalar(), pt.vector(shape=(2,))
    function = GraphFunction([scale, vector], pt.cumsum(scale * vector))
    scales, vectors = np.arange(3.0)[:, None], np.arange(8.0).reshape(4, 2)
    expected = np.cumsum(scales[..., None] * vectors, -1)
    np.testing.assert_array_equal(function(scales, vectors), expected)
    played = apply(lambda x: function(2.0, stack([x, x + 1.0])), pt.constant(3.0, dtype="float64"))
    assert value(played).tolist() == [6, 14]
