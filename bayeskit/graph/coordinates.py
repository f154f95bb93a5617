"""A PyMC model's log density as a function of one vector, in coordinates that remove funnels.

In the non-centred parameterisation each variable is standardised: its coordinate is
(value - location) / scale, by a normal approximation to its distribution given its parents and, if
possible, the data. In the centred one, the coordinates are PyMC's unconstrained values. One graph
holds both, and the input ``centred`` switches between them. `sampling.parameterisation` chooses.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import LogOddsTransform, LogTransform
from pytensor.graph.traversal import ancestors

from bayeskit.description import Blueprint
from bayeskit.errors import InputError
from bayeskit.graph.declarations import Truncation
from bayeskit.graph.distributions import (
    LOCATION_SCALE,
    is_random,
    kind,
    location_and_scale,
    parameters,
)
from bayeskit.graph.tensors import PyMCModel, Tensor, substituted
from bayeskit.internals import LKJ_CHOLESKY_COV
from bayeskit.priors import Bounds

# The transform under which a variable is still its location plus its scale times noise.
_NATURAL_TRANSFORM = dict.fromkeys(LOCATION_SCALE, type(None)) | {
    "LogNormalRV": LogTransform,
    "LogitNormal": LogOddsTransform,
    "ZeroSumNormalRV": transforms.ZeroSumTransform,
    LKJ_CHOLESKY_COV: transforms.CholeskyCovPacked,
}
# The distribution of the transformed value, from any shape parameter, the location and the scale.
_NOISE: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(("NormalRV", "LogNormalRV", "LogitNormal", "ZeroSumNormalRV"), pm.Normal.dist),
    "CauchyRV": pm.Cauchy.dist,
    "LaplaceRV": pm.Laplace.dist,
    "StudentTRV": lambda nu, mu, sigma: pm.StudentT.dist(nu, mu=mu, sigma=sigma),
}
_HEAVY_TAILED = ("CauchyRV", "LaplaceRV", "StudentTRV")


class Approximation(NamedTuple):
    """A rough normal distribution for a variable's unconstrained value."""

    location: Tensor
    scale: Tensor

    @staticmethod
    def of_logit_beta(alpha: Tensor, beta: Tensor) -> Approximation:
        """Approximate the logit of a Beta variable, with cheap forms of digamma and trigamma."""
        means = [pt.log(shape + 0.5) - 1 / shape for shape in (alpha, beta)]
        variance = sum(1 / (shape + 0.5) + 1 / shape**2 for shape in (alpha, beta))
        return Approximation(means[0] - means[1], pt.sqrt(variance))

    @property
    def is_standard(self) -> bool:
        known = (
            pt.get_underlying_scalar_constant_value(part, raise_not_constant=False) for part in self
        )
        return tuple(known) == (0, 1)

    def times(self, other: Approximation) -> Approximation:
        """Return the normalised product of the two densities, which weights each by precision."""
        total = self.scale**2 + other.scale**2
        location = (other.scale**2 * self.location + self.scale**2 * other.location) / total
        return Approximation(location, self.scale * (other.scale / pt.sqrt(total)))

    def confined(self, bounds: Bounds) -> Approximation:
        """Approximate it once truncated to the bounds, on PyMC's interval-transformed scale."""
        finite = [not (isinstance(end, float) and math.isinf(end)) for end in bounds]
        location, variance = 0.0, 0.0
        for sign, end, is_finite in zip((1, -1), bounds, finite, strict=True):
            if is_finite:
                peak = pt.arcsinh(sign * (self.location - end) / self.scale / 2)
                log_distance = peak + pt.log(self.scale)
                location = location + (sign * log_distance if finite[0] else log_distance)
                variance = variance + pt.sigmoid(-2 * peak)
        return Approximation(location, pt.sqrt(variance)) if any(finite) else self


class Term(NamedTuple):
    """Part of the log density, as a function of some of the coordinates."""

    log_density: Tensor
    z: Tensor
    columns: tuple[int, int]  # where those coordinates start and stop in the whole vector
    prior_of: str = ""  # a variable's name, if this term is that variable's prior and no more


class Coordinates:
    """The change of coordinates, as graphs of the vector ``z`` and the switch ``centred``.

    ``shapes`` are those of the value variables. ``likelihoods`` holds a normal approximation to the
    likelihood of each variable that has one.
    """

    def __init__(
        self,
        model: PyMCModel,
        shapes: Mapping[str, tuple[int, ...]],
        likelihoods: Mapping[str, Approximation],
        truncations: Mapping[str, Truncation],
        blueprint: Blueprint,
    ) -> None:
        self.model, self.shapes, self.blueprint = model, shapes, blueprint
        self.likelihoods, self.truncations = likelihoods, truncations
        self.involution = blueprint.involution  # a volume-preserving change of several values
        ends = np.cumsum([0, *map(math.prod, shapes.values())]).tolist()
        self.slices = dict(zip(shapes, map(slice, ends[:-1], ends[1:]), strict=True))
        self.size = ends[-1]
        self.z, self.centred = pt.vector("z", shape=(self.size,)), pt.scalar("centred")
        self.values = {name: model.rvs_to_values[model[name]] for name in shapes}
        self._z_of = {name: _shaped(self.z, self.slices[name], shapes[name]) for name in shapes}

    # Approximations, in terms of the model's random variables.

    def _prior(self, name: str) -> Approximation | None:
        """Return the location and scale of a variable's prior, before any truncation.

        A multivariate normal's scale is its Cholesky factor.
        """
        variable = self.model[name]
        if name in self.truncations:
            base = self.truncations[name].base
            return Approximation(*location_and_scale(base)) if _is_unbounded(base) else None
        if kind(variable) == "BetaRV" and name in self.likelihoods:
            return Approximation.of_logit_beta(*parameters(variable))
        transform = self.model.rvs_to_transforms[variable]
        if type(transform) is not _NATURAL_TRANSFORM.get(kind(variable)):
            return None
        if kind(variable) not in LOCATION_SCALE:
            return Approximation(0.0, _row_scales(self.values[name], self.shapes[name][-1]))
        location, scale = location_and_scale(variable)
        return Approximation(
            location, pt.linalg.cholesky(scale) if _is_mv_normal(variable) else scale
        )

    def _parent_location(self, name: str) -> str | None:
        """Name the unknown that is a scalar's prior location, if it can be standardised too."""
        prior = self._prior(name)
        if self.shapes[name] or not prior or prior.location not in self.model.free_RVs:
            return None
        parent = prior.location
        suitable = parent.name in self.truncations or _is_unbounded(parent)
        return parent.name if suitable and self._prior(parent.name) else None

    def _marginal_prior(self, name: str) -> Approximation | None:
        """Approximate a variable's prior with its unknown location integrated out."""
        prior, parent = self._prior(name), self._parent_location(name)
        if not prior or not parent or not (hyper := self._marginal_prior(parent)):
            return prior
        return Approximation(hyper.location, pt.sqrt(prior.scale**2 + hyper.scale**2))

    @cached_property
    def _informed_by_data(self) -> dict[str, Approximation]:
        """Approximate the posterior of each variable that has a likelihood or is truncated.

        Such a variable is standardised first. An unknown location of its prior is then standardised
        given the variable's value, which acts as its data.
        """
        posteriors: dict[str, Approximation] = {}

        def approximate(name: str, likelihood: Approximation | None) -> None:
            normal, truncation = self._marginal_prior(name), self.truncations.get(name)
            if likelihood and normal and name in self.heavy_tailed_priors:
                # Data that conflict with a heavy-tailed prior override it, so widen its normal
                # approximation by the size of the conflict.
                conflict = likelihood.location - normal.location
                normal = Approximation(normal.location, pt.sqrt(normal.scale**2 + conflict**2))
            if likelihood and (normal or kind(self.model[name]) == "FlatRV"):
                normal = normal.times(likelihood) if normal else likelihood
            if normal:
                posteriors[name] = normal.confined(truncation.bounds) if truncation else normal
            if (parent := self._parent_location(name)) and (prior := self._prior(name)):
                value = self.model[name] if truncation else self.values[name]
                approximate(parent, Approximation(value, prior.scale))

        for name in reversed(list(self.shapes)):
            if name not in posteriors and (name in self.likelihoods or name in self.truncations):
                approximate(name, self.likelihoods.get(name))
        return posteriors

    @cached_property
    def _approximations(self) -> dict[str, Approximation]:
        """Return the approximation that standardises each variable, in value variables."""
        if self.size == 1 or self.involution:  # the preconditioner shifts and scales anyway
            return {}
        candidates = {
            name: self._informed_by_data.get(name) or self._prior(name) for name in self.shapes
        }
        kept_centred = self.blueprint.kept_centred
        found = {
            name: normal
            for name, normal in candidates.items()
            if normal and name not in kept_centred
        }
        graphs = [pt.as_tensor(part) for normal in found.values() for part in normal]
        # A constant shift and scale is needless if the prior is standard or one of bayeskit's:
        # the preconditioner applies it anyway, and the search for modes knows the prior's sd.
        needless = (
            name in self.blueprint.forms or normal.is_standard for name, normal in found.items()
        )
        if not (self._informed_by_data or is_random(*graphs)) and all(needless):
            return {}
        graphs = self.model.replace_rvs_by_values(graphs)
        return dict(zip(found, map(Approximation, graphs[::2], graphs[1::2]), strict=True))

    @cached_property
    def differ(self) -> bool:
        """Whether the two parameterisations differ at all."""
        return bool(self._approximations or self.involution)

    def has_heavy_tailed_prior(self, name: str) -> bool:
        """Whether a variable has a Cauchy, Laplace or Student t prior with known parameters."""
        variable = self.model[name]
        return kind(variable) in _HEAVY_TAILED and not is_random(*parameters(variable))

    @cached_property
    def heavy_tailed_priors(self) -> list[str]:
        """Name the variables with heavy-tailed priors whose coordinates follow the data.

        The likelihood's width must be known. If it were free to grow, the prior's peak would shrink
        to a funnel that NUTS passes over without a divergence.
        """
        return [
            name
            for name, likelihood in self.likelihoods.items()
            if self.has_heavy_tailed_prior(name) and not is_random(pt.as_tensor(likelihood.scale))
        ]

    def depends_on_unknowns(self, name: str) -> bool:
        """Whether the two parameterisations differ by more than a shift and a scale."""
        approximation = self._approximations.get(name, ())
        others = [value for key, value in self.values.items() if key != name]
        return any(variable in others for variable in ancestors(approximation))

    def is_standardised(self, name: str) -> bool:
        return name in self._approximations

    def is_unscaled(self, name: str) -> bool:
        """Whether a variable's coordinates are its raw values, scaled only by a PyMC prior."""
        transform = self.model.rvs_to_transforms[self.model[name]]
        unscaled = transform is None or isinstance(transform, transforms.Ordered)
        return unscaled and not (name in self.blueprint.forms or self.is_standardised(name))

    # The change of coordinates.

    @cached_property
    def placed(self) -> dict[str, Tensor]:
        """Return each value variable as a graph of ``z``."""
        z = self._z_of
        if self.involution:
            transformed = self.involution(z)
            return {name: pt.switch(self.centred, z[name], transformed[name]) for name in z}
        placed: dict[str, Tensor] = {}
        names = {value: name for name, value in self.values.items()}

        def place(name: str) -> Tensor:
            if name in placed:
                return placed[name]
            placed[name] = z[name]  # set first, since a Cholesky factor's scales read its diagonal
            if approximation := self._approximations.get(name):
                parents = {v: place(names[v]) for v in ancestors(approximation) if v in names}
                location, scale = substituted(approximation, parents)
                noise = (
                    (scale @ z[name][..., None])[..., 0]
                    if _is_mv_normal(self.model[name])
                    else scale * z[name]
                )
                placed[name] = pt.switch(self.centred, z[name], location + noise)
            return placed[name]

        return {name: place(name) for name in self.shapes}

    @cached_property
    def to_centred(self) -> Tensor:
        """Return the graph that turns ``z`` into centred coordinates."""
        return pt.concatenate([value.ravel() for value in self.placed.values()])

    @cached_property
    def from_centred(self) -> Tensor:
        """Return the graph that turns a centred ``z`` into non-centred coordinates."""
        values = self.values
        standard = dict(self.involution(values) if self.involution else values)
        for name, (location, scale) in self._approximations.items():
            offset = values[name] - location
            if _is_mv_normal(self.model[name]):
                standard[name] = pt.linalg.solve_triangular(scale, offset, lower=True, b_ndim=1)
            else:
                standard[name] = offset / scale
        [z] = self.at_centred([pt.concatenate([standard[name].ravel() for name in self.shapes])])
        return z

    def at_centred(self, graphs: list[Tensor]) -> list[Tensor]:
        """Rewrite graphs of the value variables as graphs of a centred ``z``."""
        return substituted(graphs, {value: self._z_of[name] for name, value in self.values.items()})

    @cached_property
    def log_densities(self) -> dict[str, Tensor]:
        """Return PyMC's ``logp`` of each variable, plus the log Jacobian of its coordinates."""
        model, approximations = self.model, self._approximations
        # Under a tiny scale, location + scale * z rounds to the location. So a group effect's
        # density is evaluated on z itself.
        on_noise_scale = [
            name
            for name in approximations
            if name not in self._informed_by_data
            and kind(model[name]) in _NOISE
            and self.depends_on_unknowns(name)
        ]
        rest = [rv for rv in model.basic_RVs + model.potentials if rv.name not in on_noise_scale]
        try:
            each = model.logp(rest, sum=False) if rest else []
        except (NotImplementedError, RuntimeError, ValueError) as error:
            raise InputError(f"PyMC cannot derive the model's log density: {error}") from error
        terms = {rv.name: term.sum() for rv, term in zip(rest, each, strict=True)}
        for name, (location, scale) in approximations.items():
            variable, z = model[name], self._z_of[name]
            if name in on_noise_scale:
                shape = model.replace_rvs_by_values(parameters(variable)[:-2])
                mu, sigma = pt.switch(self.centred, location, 0), pt.switch(self.centred, scale, 1)
                noise = _NOISE[kind(variable)](*shape[: kind(variable) == "StudentTRV"], mu, sigma)
                terms[name] = pt.switch(scale < 0, -np.inf, pm.logp(noise, z)).sum()
            else:
                scales = pt.diagonal(scale, 0, -2, -1) if _is_mv_normal(variable) else scale
                terms[name] += pt.switch(self.centred, 0, (pt.log(scales) + pt.zeros_like(z)).sum())
        swaps = {self.values[name]: value for name, value in self.placed.items()}
        placed = substituted(list(terms.values()), swaps)
        if is_random(*placed):
            raise InputError(
                "The model's log density depends on random draws that are not among its "
                "variables. Register each distribution under a name, without .dist()."
            )
        return dict(zip(terms, placed, strict=True))

    @cached_property
    def terms(self) -> list[Term]:
        """Split the log density into terms that are compiled separately.

        Each belief is a term. So is each prior that depends on no other variable, or whose variable
        is sampled in its raw units. All the rest make one term.
        """
        terms, rest, everywhere = [], [], (0, self.size)
        for name, log_density in self.log_densities.items():
            if place := self.slices.get(name):
                z = pt.vector(shape=(length := place.stop - place.start,))
                shaped = _shaped(z, slice(0, length), self.shapes[name])
                [alone] = substituted([log_density], {self._z_of[name]: shaped})
                if self.z not in ancestors([alone]):
                    terms.append(Term(alone, z, (place.start, place.stop), name))
                    continue
            if name in self.blueprint.beliefs:
                terms.append(Term(log_density, self.z, everywhere))
            elif name in self.slices and self.is_unscaled(name):
                terms.append(Term(log_density, self.z, everywhere, name))
            else:
                rest.append(log_density)
        return terms + [
            Term(_with_slices(pt.add(*rest), self.z), self.z, everywhere) for _ in rest[:1]
        ]


def forward_transforms(pm_model: PyMCModel) -> tuple[list[Tensor], Mapping[Tensor, Tensor]]:
    """Return an input for each free variable, and each value variable in terms of those inputs."""
    inputs = {rv: rv.type() for rv in pm_model.free_RVs}
    graphs = [
        transform.forward(constrained, *rv.owner.inputs)
        if (transform := pm_model.rvs_to_transforms[rv])
        else constrained
        for rv, constrained in inputs.items()
    ]
    values = [pm_model.rvs_to_values[rv] for rv in inputs]
    return list(inputs.values()), dict(zip(values, substituted(graphs, inputs), strict=True))


def _shaped(z: Tensor, place: slice, shape: tuple[int, ...]) -> Tensor:
    if not shape:
        return z[place.start]
    return z[place] if len(shape) == 1 else z[place].reshape(shape)


def _with_slices(graph: Tensor, z: Tensor) -> Tensor:
    """Read adjacent elements of ``z`` as one slice, wherever the graph joins them one by one.

    Bambi does so with its coefficients, and each would take a fifth of a second to compile.
    """

    def column(piece: Tensor) -> int | None:
        inner = piece.owner.inputs[0] if piece.owner and kind(piece) == "DimShuffle" else None
        if inner is None or inner.ndim or not inner.owner or kind(inner) != "Subtensor":
            return None
        array, index = inner.owner.inputs
        return int(index.data) if array is z else None

    swaps = {}
    for joined in (v for v in ancestors([graph]) if v.owner and kind(v) == "Join" and v.ndim == 1):
        runs: list[Tensor] = []
        for piece in (piece for piece in joined.owner.inputs if piece.ndim):
            if (at := column(piece)) is None:
                runs.append(piece)
            elif runs and isinstance(runs[-1], slice) and runs[-1].stop == at:
                runs[-1] = slice(runs[-1].start, at + 1)
            else:
                runs.append(slice(at, at + 1))
        if any(isinstance(run, slice) and run.stop - run.start > 1 for run in runs):
            swaps[joined] = pt.concatenate([z[r] if isinstance(r, slice) else r for r in runs])
    return substituted([graph], swaps)[0]


def _is_unbounded(variable: Tensor) -> bool:
    """Whether it is of a location-scale family that needs no transform."""
    return _NATURAL_TRANSFORM.get(kind(variable)) is type(None)


def _is_mv_normal(variable: Tensor) -> bool:
    return kind(variable) == "MvNormalRV"


def _row_scales(packed: Tensor, length: int) -> Tensor:
    """Return a scale for each entry of a packed Cholesky factor.

    An off-diagonal entry shrinks with the diagonal entry of its row, which makes a funnel.
    """
    rows, columns = np.tril_indices(math.isqrt(2 * length))
    diagonal = np.flatnonzero(rows == columns)
    return pt.exp(packed[..., diagonal[rows]] * (rows != columns))
