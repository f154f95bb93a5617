"""Tells a model's group-level variables from its top-level ones, however it is parameterised."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pytensor.graph import FunctionGraph
from pytensor.graph.traversal import ancestors

from bayeskit.graph.distributions import (
    LOCATION_SCALE,
    is_random,
    kind,
    location_and_scale,
    operation,
    parameters,
    unknowns_in,
)
from bayeskit.graph.tensors import PyMCModel, Tensor, evaluated
from bayeskit.numerics import REAL, Interval

# Operations that move, repeat or add up their first input's elements.
_REARRANGING = {
    *("AdvancedSubtensor", "AdvancedSubtensor1", "CumOp", "DimShuffle"),
    *("Reshape", "SpecifyShape", "Subtensor", "ViewOp"),
}
_PRODUCTS = {"Mul", "Dot"}
_POSITIVE = {"Exp", "Softplus"}
_FEWEST_TRAITS = 30  # elements; a shorter array may well hold coefficients


class Layers:
    """A model's hierarchy, read from its graph.

    ``groups`` names the group-level unknowns, and ``scales`` maps each scale to its groups. A
    group-level unknown has a prior that depends on other unknowns, or is the offset of a
    non-centred hierarchy: a standard variable that is multiplied by an unknown scale. A long one
    may first be shifted by another unknown, as abilities are in ``slope * (ability - difficulty)``.
    Its sd of 1 then only fixes a unit, so varying the other two priors varies its own.
    """

    def __init__(self, model: PyMCModel, ranges: Mapping[str, Interval]) -> None:
        self.model, self.ranges = model, ranges
        self.parents = {rv.name: self.sources(*parameters(rv)) for rv in model.free_RVs}
        self.groups = {name for name, parents in self.parents.items() if parents}
        self.groups |= {name for name in self.parents if _is_imputed(model, name)}
        self.scales: dict[str, str] = {}
        self._offsets: dict[str, set[str]] = {}  # the scales of each non-centred offset
        graph = FunctionGraph(outputs=list(model.named_vars.values()), clone=False)
        for rv in sorted(model.free_RVs, key=lambda rv: not rv.ndim):
            if kind(rv) in LOCATION_SCALE:
                self._find_scales(rv, graph.clients)

    def sources(self, *graphs: Tensor) -> set[str]:
        """Return the names of the unknowns that these graphs depend on directly."""
        return {rv.name for rv in unknowns_in(self.model, graphs)}

    def is_dependent_prior(self, name: str) -> bool:
        """Whether a prior depends only on parameters of the likelihood, as b ~ Normal(0, sigma).

        Group effects do not, since only they use their hyperparameters. Nor does a prediction,
        which the likelihood does not use.
        """
        observed = [parameter for rv in self.model.observed_RVs for parameter in parameters(rv)]
        inputs = [self.sources(graph) for graph in (*observed, *self.model.potentials)]
        in_likelihood, parents = set().union(*inputs), self.parents[name]
        if name in self._offsets:  # the same prior, written as b = sigma * z
            apart = (sources for sources in inputs if sources.isdisjoint(self._offsets))
            return name in in_likelihood and self._offsets[name] <= set().union(*apart)
        return (
            bool(parents)
            and {name, *parents} <= in_likelihood
            and not _is_imputed(self.model, name)
        )

    def _find_scales(self, rv: Tensor, clients: Mapping[Any, Any]) -> None:
        """Record the unknowns that scale a variable, and whether it is a non-centred offset."""
        location, scale = location_and_scale(rv)
        factors = [scale] if rv.ndim else []
        if not is_random(location, scale) and _is_standard(rv, location, scale):
            is_long = rv.ndim and (rv.type.shape[0] or 0) >= _FEWEST_TRAITS
            shifts = self.model.free_RVs if is_long else []
            factors = list(filter(self._is_scale, _factors(rv, clients, shifts)))
            if not rv.ndim:  # a scalar is an offset only if it shares the scale of known groups
                factors = [f for f in factors if self.sources(f) <= self.scales.keys()]
            if factors:
                self.groups.add(rv.name)
                self._offsets[rv.name] = self.sources(*factors)
        for name in (name for factor in factors for name in self._proportional_to(factor)):
            self.scales.setdefault(name, rv.name)

    def _is_scale(self, factor: Tensor) -> bool:
        """Whether a factor depends on unknowns, none of which can make it negative."""
        positive = [v for v in ancestors([factor]) if v.owner and operation(v.owner) in _POSITIVE]
        free = self.model.free_RVs
        reached = [v for v in ancestors([factor], blockers=[*free, *positive]) if v in free]
        signed = (self.ranges[v.name][0] < 0 and "LKJ" not in kind(v) for v in reached)
        return bool(self.sources(factor)) and not any(signed)

    def _proportional_to(self, factor: Tensor) -> Iterator[str]:
        """Yield the positive unknowns to which ``factor`` is proportional."""
        if factor in self.model.free_RVs:
            if self.ranges[factor.name] != REAL:
                yield factor.name
        elif factor.owner and operation(factor.owner) in {*_REARRANGING, "Mul"}:
            for operand in factor.owner.inputs:
                yield from self._proportional_to(operand)


def _is_standard(rv: Tensor, location: Tensor, scale: Tensor) -> bool:
    centre, spread = evaluated(location, scale)
    unit = kind(rv) == "MvNormalRV" or (spread == 1).all()
    return bool(unit and kind(rv) != "LogNormalRV" and not centre.any())


def _is_imputed(model: PyMCModel, name: str) -> bool:
    return name.endswith("_unobserved") and f"{name.removesuffix('unobserved')}observed" in model


def _factors(
    variable: Tensor, clients: Mapping[Any, Any], shifts: Collection[Tensor]
) -> Iterator[Tensor]:
    """Yield whatever multiplies a variable, also after products, rearranging and these shifts."""
    for node, position in clients[variable]:
        name = operation(node)
        others = [other for index, other in enumerate(node.inputs) if index != position]
        if name in _PRODUCTS:
            yield from others
        is_shift = name in ("Add", "Sub") and all(_unarranged(x) in shifts for x in others)
        if name == "Mul" or (position == 0 and (is_shift or name in _REARRANGING)):
            yield from _factors(node.outputs[0], clients, shifts)


def _unarranged(variable: Tensor) -> Tensor:
    """Return the variable whose elements this one moves, repeats or adds up, or else itself."""
    while variable.owner and operation(variable.owner) in _REARRANGING:
        variable = variable.owner.inputs[0]
    return variable
