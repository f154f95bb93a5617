"""Whether a user's posterior is proper, and which moments it has.

Probing moves one parameter alone. The other unknowns can follow it and soften the fall, so the
probe's answer is capped by what location and scale models allow.
"""

from collections.abc import Callable, Mapping

import numpy as np
from pytensor.graph.traversal import ancestors

from bayeskit.factories.from_pymc import probing
from bayeskit.factories.from_pymc.graph import Graph
from bayeskit.factories.from_pymc.reading import kind
from bayeskit.factories.likelihood import Slots
from bayeskit.numerics import POSITIVE, REAL, Interval
from bayeskit.priors import Prior

_AMPLE = 2.0  # a prior with a higher order has a mean and an sd whatever the data say
_PROBED, _PROBED_IF_IMPROPER = 32, 2000  # elements of an array
_LIGHT = {"BetaRV", "DirichletRV", "ExponentialRV", "GammaRV", "HalfNormalRV", "LaplaceRV"}
_LIGHT |= {"LogNormalRV", "MvNormalRV", "NormalRV", "TruncatedNormalRV", "ZeroSumNormalRV"}


def decay(graph: Graph, limits: Mapping[str, Interval], slots: Slots, name: str) -> Interval:
    """`Likelihood.decay`, or a cautious 0 at an end where the prior alone is enough."""
    priors = {n: slot for n, slot in slots.items() if isinstance(slot, Prior)}
    known = {n: slot for n, slot in slots.items() if isinstance(slot, float)}
    prior = priors[name]
    most = _PROBED if prior.proper else _PROBED_IF_IMPROPER

    def towards(end: float) -> float:
        if prior.order(end) > _AMPLE or (prior.proper and np.isfinite(end)):
            return 0.0
        probed = probing.decay(graph, known, name, end, most)
        return _capped(graph, limits, priors, name, end, probed)

    return towards(limits[name][0]), towards(limits[name][1])


def _capped(
    graph: Graph,
    limits: Mapping[str, Interval],
    priors: Mapping[str, Prior],
    name: str,
    end: float,
    probed: float,
) -> float:
    snapshot = graph.snapshot
    layers, whole = snapshot.layers, snapshot.whole(name)
    # Each flat location can match one observation, which then no longer counts.
    locations = (n for n, prior in priors.items() if limits[n] == REAL and not prior.proper)
    flat = sum(snapshot.start(n).size for n in locations)
    observations = sum(values.size for values in snapshot.data.values())

    def groups(scale: str) -> float | None:
        """How many groups a scale governs, less one that a flat location matches."""
        if (below := layers.scales.get(snapshot.whole(scale))) not in graph.latents:
            return None
        count = snapshot.unknowns[below].free_start.size
        return count / snapshot.unknowns[snapshot.whole(scale)].start.size - min(flat, 1)

    if limits[name] == REAL:  # far from the data, a location is reached by a large scale
        own = not priors[name].proper
        for scale, prior in priors.items():
            count = groups(scale)
            if count is None and observations and limits[scale] == POSITIVE:
                count = observations - flat
            if count is not None:
                probed = min(probed, max(count + own + prior.order(np.inf), 0))
        return probed
    if (count := groups(name)) is not None:
        return min(probed, max(count, 0)) if np.isinf(end) else min(probed, 0)
    centred = set(graph.latents) - set(graph.standardised)
    if np.isinf(probed) and any(whole in layers.parents[child] for child in centred):
        return 0.0  # as a concentration grows, its groups draw together and lose nothing
    return max(probed - flat, 0) if np.isinf(end) and probed > 0 else probed


def suspected_moments(graph: Graph, name: str, order: Callable[[str, float], float]) -> float:
    """The fewest that a derived quantity might have. Its draws can then show lighter tails."""
    snapshot = graph.snapshot
    model, variable = snapshot.model, snapshot.model[name]
    if name in graph.latents and np.isfinite(snapshot.unknowns[name].range).all():
        return np.inf
    above = {v.name for v in ancestors([variable]) if v in model.free_RVs}
    orders = [order(n, end) for n, _ in graph.layout if snapshot.whole(n) in above for end in REAL]
    heavy = any(kind(model[n]) not in _LIGHT for n in above.intersection(graph.latents))
    return min([*orders, 1.0 if heavy or snapshot.layers.divides(variable) else np.inf])
