"""An observed variable whose rows each count as often as their weight."""

from typing import Any, NoReturn

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.op import RandomVariable

from bayeskit.graph.tensors import PyMCModel, Tensor
from bayeskit.internals import register_distribution
from bayeskit.numerics import Array


class WeightedRV(RandomVariable):  # type: ignore[misc]
    """A random variable whose log density is that of its first input, times the weights."""

    name = "weighted"

    def rng_fn(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(
            "its rows are weighted, so one draw for each would not resemble them. To check the "
            "model, give a row for each observation."
        )


def _weighted_logp(_op: WeightedRV, values: list[Tensor], *inputs: Tensor, **_: Any) -> Tensor:
    *_, unweighted, weights = inputs  # type: ignore[assignment]
    return pt.switch(weights > 0, weights * pm.logp(unweighted, values[0]), 0.0)


register_distribution(WeightedRV, "Weighted", _weighted_logp)


def are_counts(weights: Array) -> bool:
    """Return whether they are all whole numbers. Others are taken for sampling weights."""
    return np.allclose(weights, weights.round(), 0, 1e-9)


def scaled_to_kish(weights: Array) -> Array:
    """Scale sampling weights so that they add up to Kish's effective size, sum(w)² / sum(w²)."""
    return weights * weights.sum() / np.square(weights).sum()


def describe_weights(weights: Array, as_counts: bool) -> str:
    if as_counts:
        total = f"{weights.sum():,.1f}".removesuffix(".0")
        return f"The weights are counts, so the rows stand for {total} observations."
    return (
        "The weights are sampling weights, scaled to Kish's effective sample size of "
        f"{scaled_to_kish(weights).sum():,.0f}."
    )


def weight_rows(model: PyMCModel, weights: Array) -> None:
    """Weight the model's one observed variable, in place."""
    if (weights == 1).all():
        return
    unweighted = model.observed_RVs.pop()
    name, unweighted.name = unweighted.name, None
    data = model.rvs_to_values.pop(unweighted)
    del model.named_vars[name], model.values_to_rvs[data], model.rvs_to_transforms[unweighted]
    signature = "(),()->()" if unweighted.ndim == 1 else "(k),()->(k)"
    op, rng = WeightedRV(signature=signature, dtype=unweighted.dtype), pt.random.shared_rng(seed=0)
    _, weighted = op(unweighted, weights, rng=rng, return_next_rng=True)
    model.register_rv(weighted, name, observed=data.data, dims=model.named_vars_to_dims.pop(name))
