"""Each fails if a library changes something that it never promised to keep."""

import math

import bambi
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from nutpie.compiled_pyfunc import from_pyfunc
from pymc.distributions import transforms
from scipy import stats

from bayeskit import internals
from bayeskit.compile_cache import CheckedFiles
from bayeskit.factories.regression.bambi_model import weight_rows
from bayeskit.graph.machine_code import NumbaOp
from bayeskit.internals import MachineCode
from bayeskit.sampling import kernel, nuts
from bayeskit.sampling.compiled import CompiledDensity
from bayeskit.sampling.preconditioner import Preconditioner


def evaluate(code, numbers, z):
    terms = np.array([[code.address, 0, len(numbers), 0, len(z)]])
    density = CompiledDensity(terms, np.array(numbers), Preconditioner.identity(len(z)).table)
    height, slope = density(np.array(z))
    return height, slope.tolist()


def compiled(value):
    numbers, z = pt.vector(), pt.vector()
    return MachineCode.of(
        [numbers, z], [pt.scalar_from_tensor(value(numbers, z)), numbers * z], "NUMBA"
    )


def test_machine_code_is_called_by_its_address_and_recalled_from_disk(tmp_path):
    files = CheckedFiles(tmp_path, "sum", source="first")
    assert MachineCode.load(files) is None
    code = compiled(lambda numbers, z: (numbers + z).sum())
    code.save(files)
    for each in (code, MachineCode.load(files)):
        assert evaluate(each, [1.0, 2.0], [3.0, 4.0]) == (10, [3, 8])


def test_numba_functions_are_recalled_from_our_files(tmp_path):
    def add(first, second):
        return first + second

    jitted, in_c = (CheckedFiles(tmp_path, name, source="") for name in ("jitted", "in_c"))
    for hits in (0, 1):
        dispatcher = internals.cached_dispatcher(add, jitted)
        callback = internals.cached_c_function(add, "int64(int64, int64)", in_c)
        assert dispatcher(2, 3) == callback.ctypes(2, 3) == 5
        assert dispatcher.stats.cache_hits.total() == callback.cache_hits == hits


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_python_code_in_a_graph_is_called_too_and_may_raise():
    @pytensor.wrap_py([pt.dvector], [pt.dscalar])
    def root(z):
        return np.array(math.sqrt(z[0]))

    code = compiled(lambda numbers, z: root(z))
    assert evaluate(code, [1.0], [-4.0])[0] == -np.inf
    assert evaluate(code, [1.0], [4.0]) == (2, [4])


@pytest.mark.filterwarnings("error:Numba will use object mode")
def test_a_numba_op_is_compiled_into_the_graph():
    def placed(numbers, z):
        return NumbaOp(kernel.place, (1, 1))(pt.stack([numbers, 2 * numbers]), z[None].copy()).sum()

    assert evaluate(compiled(placed), [10.0], [3.0])[0] == 70


def test_the_default_transform_is_the_one_that_pymc_gives():
    assert internals.default_transform(pm.HalfNormal.dist()) is transforms.log
    assert internals.default_transform(pm.Normal.dist()) is None


def test_an_unregistered_variable_leaves_the_log_density_and_frees_its_name():
    with pm.Model(coords={"row": [0, 1]}) as model:
        mu = pm.Normal("mu")
        pm.Deterministic("twice", 2 * mu)
        pm.Potential("shrink", 1 - mu**2)
        pm.Normal("y", mu, observed=[1.0, 2.0], dims="row")
        dims = [internals.unregister(model, name) for name in ("twice", "shrink", "y")]
        pm.Deterministic("y", mu + 1)
    assert dims == [None, None, ("row",)]
    assert [variable.name for variable in model.unobserved_RVs] == ["mu", "y"]
    at_zero = model.logp().eval({model.rvs_to_values[mu]: 0.0}, mode="FAST_COMPILE")
    assert_allclose(at_zero, stats.norm.logpdf(0))


def test_a_registered_distribution_has_its_name_and_its_log_density():
    with pm.Model(coords={"row": [0, 1]}) as model:
        pm.Normal("y", observed=[1.0, 2.0], dims="row")
    assert internals.distribution_name(pm.Poisson.dist(1).owner.op) == "Poisson"
    weight_rows(model, np.array([3.0, 0.0]))
    assert "Weighted" in model.str_repr()
    assert_allclose(model.logp().eval(mode="FAST_COMPILE"), -1.5 * (1 + math.log(2 * math.pi)))


def test_the_private_classes_of_distributions_keep_their_names():
    packed = pm.LKJCholeskyCov.dist(1, 2, pm.HalfNormal.dist(), compute_corr=False)
    assert type(packed.owner.op).__name__ == internals.LKJ_CHOLESKY_COV
    assert type(pm.HurdleGamma.dist(0.5, 1, 1).owner.op).__name__ == internals.HURDLE


def test_a_scipy_distribution_gives_its_parameters_and_what_it_wraps():
    normal = stats.Normal(mu=1, sigma=2)
    assert internals.scipy_parts(normal) == (None, {"mu": 1, "sigma": 2})
    assert type(internals.scipy_parts(stats.exp(normal))[0]) is type(normal)


def test_a_bambi_model_loses_its_weights_only_in_the_copy():
    data = pd.DataFrame({"y": [1.0, 2.0, 4.0], "w": [1, 2, 3]})
    weighted = bambi.Model("weighted(y, w) ~ 1", data)
    plain = internals.bambi_without_weights(weighted, data["y"].to_numpy())
    assert_array_equal(plain.response_term.data, [1, 2, 4])
    assert not plain.response_term.is_weighted
    assert weighted.response_term.is_weighted
    assert_array_equal(weighted.response_term.term.data, data)


def test_bambi_gives_its_inverse_links_and_distributions():
    chance = internals.bambi_inverse_links()["logit"](pt.constant(0.0))
    assert chance.eval(mode="FAST_COMPILE") == 0.5
    assert internals.bambi_distribution(bambi.Prior("Gamma", alpha=1, beta=1)) is pm.Gamma


def test_a_formula_is_parsed_as_far_as_it_goes():
    tree, unread = internals.formula_tree("y ~ x")
    assert (tree.operator.lexeme, tree.right.name.lexeme, unread) == ("~", "x", None)
    assert internals.formula_tree("y ~ x z")[1] == "z"
    with pytest.raises(ValueError, match="Expect"):
        internals.formula_tree("y ~ (x")


def test_bambi_takes_a_marked_response_as_censored():
    @internals.marks_censored_response
    def ended(time):
        return np.column_stack([time, np.ones(len(time))])

    data = pd.DataFrame({"time": [1.0, 2.0, 4.0]})
    model = bambi.Model("ended(time) ~ 1", data, extra_namespace={"ended": ended})
    assert model.response_term.is_censored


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


def test_nutpie_samples_our_c_function():
    numbers, z = pt.vector(), pt.vector()
    gap = numbers - z
    code = MachineCode.of([numbers, z], [pt.scalar_from_tensor(-(gap**2).sum() / 2), gap], "NUMBA")
    terms = np.array([[code.address, 0, 2, 0, 2]])
    density = CompiledDensity(terms, np.array([3.0, -1.0]), Preconditioner.identity(2).table)
    draws, _ = nuts.run(density, np.zeros(2), 1, nuts.Settings(1000, 2, 200), seed=1)
    assert_allclose(draws.mean((0, 1)), [3, -1], atol=4 / 1000**0.5)
