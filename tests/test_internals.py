"""Each fails if a library changes something that it never promised to keep."""

import subprocess
import sys
import threading

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_array_equal
from nutpie.compiled_pyfunc import from_pyfunc
from pymc.distributions import transforms

from bayeskit import internals
from bayeskit.inference import preconditioning
from bayeskit.model.graph.numba_op import NumbaOp


def test_a_bare_function_is_compiled_before_its_first_call_and_frees_the_gil():
    x = pt.vector()
    function = internals.compile_bare([x], [pt.scalar_from_tensor(x.sum()), 2 * x])
    assert len(function.signatures) == 1
    total, double = function(np.arange(3.0))
    assert (type(total), total, double.tolist()) == (float, 3, [0, 2, 4])
    assert len(function.signatures) == 1
    assert function.targetoptions["nogil"]


@pytest.mark.filterwarnings("error:Numba will use object mode")
def test_a_numba_op_is_compiled_into_the_graph():
    table, u = pt.matrix(), pt.vector()
    work = NumbaOp(preconditioning.forward, (6, 1))(table, u)
    function = internals.compile_bare([table, u], [work[preconditioning.Z]])
    assert function(np.array([[10.0], [2.0]]), np.array([3.0]))[0].tolist() == [16]


def test_the_default_transform_is_the_distributions_own():
    assert internals.default_transform(pm.HalfNormal.dist()) is transforms.log
    assert internals.default_transform(pm.Normal.dist()) is None


def test_nutpies_columns_are_those_of_its_trace():
    model = from_pyfunc(
        2,
        lambda: lambda x: (-x @ x / 2, -x),
        lambda *_: lambda x: {"x": x},
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(2,)],
        expanded_names=["x"],
    )
    options = {"draws": 20, "tune": 30, "chains": 2, "seed": 1, "progress_bar": False}
    trace = nutpie.sample(model, **options)
    raw = nutpie.sample(model, return_raw_trace=True, store_unconstrained=True, **options)
    column = internals.nutpie_columns(raw, skip=30)
    assert_array_equal(column("unconstrained_draw").reshape(2, 20, 2), trace.posterior["x"])
    assert_array_equal(column("logp"), trace.sample_stats["logp"])


def test_a_pin_keeps_a_foreign_threads_state_between_its_calls():
    """Thread-local values last as long as that state. Here the calls come from nutpie."""
    local, kept = threading.local(), []
    pin = internals.ThreadStatePin()

    def after_a_draw(_):
        kept.append(hasattr(local, "mark"))
        local.mark = True
        if len(kept) == 1:
            pin.hold()
        if len(kept) == 10:
            pin.release()
        return {}

    empty = {"expanded_dtypes": [], "expanded_shapes": [], "expanded_names": []}
    model = from_pyfunc(1, lambda: lambda x: (-x @ x / 2, -x), lambda *_: after_a_draw, **empty)
    nutpie.sample(model, draws=10, tune=10, chains=1, progress_bar=False, return_raw_trace=True)
    assert kept == [False] + [True] * 9 + [False] * 10


def test_nutpie_is_imported_without_arviz_and_still_reaches_it():
    script = """
import sys
from bayeskit import internals
internals.import_nutpie()
assert "matplotlib" not in sys.modules and "arviz" not in sys.modules
import arviz
assert sys.modules["nutpie.sample"].arviz.from_dict is arviz.from_dict
"""
    subprocess.run([sys.executable, "-c", script], check=True)
