"""A model's graph as functions of its parameters and of one vector of latent values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovPacked, ZeroSumTransform
from pymc.logprob.transforms import LogTransform
from pymc.pytensorf import reseed_rngs, rewrite_pregrad
from pytensor.graph import graph_replace

from bayeskit.errors import InputError
from bayeskit.factories.from_pymc.copying import clone, like
from bayeskit.factories.from_pymc.layers import BELLS, location_and_scale
from bayeskit.factories.from_pymc.reading import is_random, kind, parameters
from bayeskit.factories.from_pymc.snapshot import Snapshot
from bayeskit.factories.structure import PRIOR
from bayeskit.numerics import Array
from bayeskit.symbolic.function import GraphFunction
from bayeskit.symbolic.machine import rewriting

# The transform under which a bell's value is still its location plus its scale times noise.
_NATURAL = dict.fromkeys(BELLS, type(None)) | {
    "LogNormalRV": LogTransform,
    "ZeroSumNormalRV": ZeroSumTransform,
    "_LKJCholeskyCovRV": CholeskyCovPacked,
}
# The distribution of the transformed value, from any shape, the location and the scale.
_CURVES: dict[str, Any] = {
    **dict.fromkeys(("NormalRV", "LogNormalRV", "ZeroSumNormalRV"), pm.Normal.dist),
    "CauchyRV": pm.Cauchy.dist,
    "LaplaceRV": pm.Laplace.dist,
    "StudentTRV": lambda nu, mu, sigma: pm.StudentT.dist(nu, mu=mu, sigma=sigma),
}

type Layout = tuple[tuple[str, bool], ...]  # each parameter, and whether it comes as an array


class Graph:
    """Each function takes the parameters in the layout's order, then the latent vector.

    The parameters' own priors are left out, so one graph serves every choice of them. The other
    unknowns keep their priors and PyMC's transforms.
    """

    def __init__(self, snapshot: Snapshot, layout: Layout, data: Mapping[str, Array]) -> None:
        self.snapshot, self.layout, self.data = snapshot, layout, data
        self.taken = tuple(dict.fromkeys(snapshot.whole(name) for name, _ in layout))
        self.latents = [name for name in snapshot.unknowns if name not in self.taken]
        self.memo: dict[Any, Any] = {}

    @cached_property
    def standardised(self) -> list[str]:
        """The latent variables that can be measured from their location, in units of scale."""
        transforms = self.snapshot.model.rvs_to_transforms
        latents = map(self.snapshot.model.__getitem__, self.latents)
        return [rv.name for rv in latents if type(transforms[rv]) is _NATURAL.get(kind(rv))]

    def latent_start(self) -> Array:
        """In the coordinates that `placing` takes when it is not centred."""
        unknowns = self.snapshot.unknowns
        bells = [name for name in self.standardised if kind(self.snapshot.model[name]) in BELLS]
        starts = [unknowns[name].free_start * (name not in bells) for name in self.latents]
        return np.concatenate([[], *starts], axis=None)

    @cached_property
    def _model(self) -> Any:
        return clone(self.snapshot.model, untransformed=self.taken)

    @cached_property
    def _inputs(self) -> list[Any]:
        sizes = [self.snapshot.start(name).shape if array else () for name, array in self.layout]
        return [pt.tensor(shape=shape) for shape in (*sizes, self.latent_start().shape)]

    @cached_property
    def _values(self) -> dict[Any, Any]:
        """What stands in for each of PyMC's value variables."""
        unknowns, values = self.snapshot.unknowns, {}
        given = {name: own for (name, _), own in zip(self.layout, self._inputs, strict=False)}
        for name in self.taken:
            own = given.get(name)
            own = pt.stack([given[n] for n in self.snapshot.elements(name)]) if own is None else own
            values[name] = shaped(own, unknowns[name].start.shape)
        used = 0
        for name in self.latents:
            start = unknowns[name].free_start
            own = self._inputs[-1][slice(used, used + start.size) if start.ndim else used]
            values[name], used = shaped(own, start.shape), used + start.size
        return {self._value(name): like(self._value(name), own) for name, own in values.items()}

    def _value(self, name: str) -> Any:
        return self._model.rvs_to_values[self._model[name]]

    def _function(self, outputs: Sequence[Any], what: str) -> GraphFunction:
        if is_random(*outputs):
            raise InputError(
                f"The model's {what} on random draws that are not among its variables. "
                "Register each distribution under a name, without .dist()."
            )
        joined = pt.concatenate([own.ravel().astype("float64") for own in outputs])
        return GraphFunction(self._inputs, graph_replace(joined, self._values, strict=False))

    @cached_property
    def terms(self) -> GraphFunction:
        """The log density in four parts: top-level priors, their Jacobian, groups and data."""
        return self._terms(self.latents)

    @cached_property
    def unplaced(self) -> GraphFunction:
        """`terms` without the densities that `placing` counts."""
        rest = [name for name in self.latents if name not in self._counted]
        return self._terms(rest) if self._counted else self.terms

    @cached_property
    def _counted(self) -> list[str]:
        """Under a tiny scale, a group's value rounds to its location: its noise is then lost."""
        model, parents = self.snapshot.model, self.snapshot.layers.parents
        return [n for n in self.standardised if parents[n] and kind(model[n]) in _CURVES]

    def _terms(self, latents: Sequence[str]) -> GraphFunction:
        model, groups = self._model, self.snapshot.layers.groups
        for name, values in self.data.items():
            model.rvs_to_values[model[name]] = pt.constant(values, dtype=model[name].dtype)
        top = [model[name] for name in latents if name not in groups]
        lower = [model[name] for name in latents if name in groups]
        believed = [own for own in model.potentials if self.snapshot.potentials[own.name] == PRIOR]
        measured = [own for own in model.potentials if own not in believed]

        def total(variables: list[Any], jacobian: bool = True) -> Any:
            return model.logp(variables, jacobian=jacobian) if variables else pt.constant(0.0)

        with rewriting:
            try:
                priors, data = total(top, False), total(model.observed_RVs + measured)
                terms = [priors + total(believed), total(top) - priors, total(lower), data]
            except (NotImplementedError, RuntimeError, ValueError) as error:
                raise InputError(f"PyMC cannot derive the model's log density: {error}") from error
            return self._function(rewrite_pregrad(terms), "log density depends")

    @cached_property
    def placing(self) -> GraphFunction:
        """From coordinates and a last argument, 1 if centred: the values, then a log density.

        That is the log Jacobian, plus the densities that `unplaced` leaves out.
        """
        model, centred = self._model, pt.scalar()
        placed, log_density = dict(self._values), pt.constant(0.0)
        for rv in (rv for rv in model.free_RVs if rv.name in self.standardised):
            z = placed[value := model.rvs_to_values[rv]]
            if kind(rv) in BELLS:
                bell = model.replace_rvs_by_values(location_and_scale(rv))
                location, scale = graph_replace(bell, placed, strict=False)
            else:
                location, scale = 0, _row_scales(z, self.snapshot.unknowns[rv.name].start.shape[-1])
            if kind(rv) == "MvNormalRV":
                root = pt.linalg.cholesky(scale)
                noise, scale = (root @ z[..., None])[..., 0], pt.diagonal(root, 0, -2, -1)
            else:
                noise = scale * z
            placed[value] = like(value, pt.switch(centred, z, location + noise))
            if rv.name in self._counted:
                shapes = model.replace_rvs_by_values(parameters(rv)[: kind(rv) == "StudentTRV"])
                shapes = graph_replace(shapes, placed, strict=False) if shapes else []
                own = pt.switch(centred, location, 0), pt.switch(centred, scale, 1)
                curve = pm.logp(_CURVES[kind(rv)](*shapes, *own), z)
                log_density += pt.switch(scale < 0, -np.inf, curve).sum()
            else:
                log_density += pt.switch(centred, 0, (pt.log(scale) + pt.zeros_like(z)).sum())
        parts = [placed[self._value(name)].ravel() for name in self.latents]
        with rewriting:
            joined = rewrite_pregrad(pt.concatenate([*parts, log_density[None]]))
        return GraphFunction([*self._inputs, centred], joined)

    @cached_property
    def derived(self) -> list[str]:
        """The quantities that `derive` gives."""
        snapshot = self.snapshot
        split = dict.fromkeys(snapshot.wholes[n] for n, _ in self.layout if n in snapshot.wholes)
        return [*split, *self.latents, *snapshot.deterministics]

    @cached_property
    def _deriving(self) -> GraphFunction:
        graphs = self._model.replace_rvs_by_values([self._model[name] for name in self.derived])
        return self._function(graphs, "Deterministics depend")

    def derive(self, *values: Any) -> dict[str, Array]:
        """Arrays are flat along the last axis."""
        if not self.derived:
            return {}
        results, axes = self._deriving(*values), self.snapshot.axes
        sizes = [math.prod(map(len, axes.get(name, {}).values())) for name in self.derived]
        parts = zip(self.derived, np.split(results, np.cumsum(sizes)[:-1], -1), strict=True)
        return {name: part if name in axes else part[..., 0] for name, part in parts}

    def simulate(self, rng: np.random.Generator, *values: Any) -> dict[str, Array]:
        """Fresh data. Without the latent vector, those variables are drawn from their priors."""
        given = len(values) == len(self._inputs)
        with rewriting:  # the function holds its random state
            if ("forward", given) not in self.memo:
                self.memo["forward", given] = self._forward(given)
            function, streams = self.memo["forward", given]
            reseed_rngs(streams, int(rng.integers(2**63)))
            return dict(zip(self.snapshot.data, function(*values), strict=True))

    def _forward(self, given: bool) -> tuple[Any, list[Any]]:
        model = self._model
        fixed = [model[name] for name in (*self.taken, *(self.latents if given else ()))]
        values = graph_replace(model.replace_rvs_by_values(fixed), self._values, strict=False)
        swaps = {rv: like(rv, value) for rv, value in zip(fixed, values, strict=True)}
        outputs = graph_replace([model[name] for name in self.snapshot.data], swaps, strict=False)
        inputs = self._inputs if given else self._inputs[:-1]
        options = {"mode": "FAST_COMPILE", "on_unused_input": "ignore", "return_updates": True}
        function, updates = pm.pytensorf.compile(inputs, outputs, **options)
        return function, list(updates)


def _row_scales(packed: Any, length: int) -> Any:
    """Off its diagonal, a Cholesky factor shrinks with the diagonal entry of its row: a funnel."""
    rows, columns = np.tril_indices(math.isqrt(2 * length))
    diagonal = np.flatnonzero(rows == columns)
    return pt.exp(packed[..., diagonal[rows]] * (rows != columns))


def shaped(flat: Any, shape: tuple[int, ...]) -> Any:
    """A flat array in this shape, or a number repeated to fill it."""
    if len(shape) == flat.ndim:
        return flat
    return flat.reshape(shape) if flat.ndim else pt.broadcast_to(flat, shape)
