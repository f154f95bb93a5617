"""A model whose priors have point masses is a weighted sum of models whose priors have none."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeskit.errors import InputError, NotApplicableError, located
from bayeskit.formatting import listed
from bayeskit.model.likelihood import Points
from bayeskit.numerics import Array, Indices, shares
from bayeskit.numerics.point import LOG_ZERO, Point
from bayeskit.priors import Prior
from bayeskit.priors.family import combinations
from bayeskit.priors.mixture import Point as PointMass

if TYPE_CHECKING:
    from bayeskit.model.model import Model

MAX_BRANCHES = 64


class Branch(NamedTuple):
    """The model under one component of each prior that has a point mass.

    Where that component is the point, the parameter has a known value.
    """

    weight: float  # its prior probability
    model: Model
    components: Mapping[str, int]  # the index of that component, by parameter


def branches_of(model: Model) -> list[Branch]:
    priors = {name: model.unknowns[name] for name in model.point_masses}
    _require_separable(model, priors)
    branches = []
    for weight, parts, indicators in combinations(priors):
        slots = {
            name: part.value if isinstance(part, PointMass) else part
            for name, part in parts.items()
        }
        with located(f"Under {listed(f'{name} ~ {part}' for name, part in parts.items())}"):
            fixed = model.with_priors(**slots)
        components = {name: index for name, (_, index) in indicators.items()}
        branches.append(Branch(weight, fixed, components))
    return branches


def _require_separable(model: Model, priors: Mapping[str, Prior]) -> None:
    """Refuse point masses whose branches are too many, or cannot be weighed against each other."""
    for name, prior in priors.items():
        if model.shape(name):
            raise InputError(
                f"{name} is an array, and {prior} has a point mass. Give that prior to single "
                "elements, or give the array a shrinkage prior such as Laplace(0, 1)."
            )
        model.require_normalised_prior(f"The point mass in the prior of {name}", name)
    if (count := math.prod(len(prior.pieces) for prior in priors.values())) > MAX_BRANCHES:
        raise InputError(
            f"The point masses on {listed(priors)} make {count:,} models to fit; the limit is "
            f"{MAX_BRANCHES}. Give fewer parameters a point mass."
        )
    for factor in model.factors:
        if model.folded.rest or not priors.keys().isdisjoint(factor.expression.variables):
            raise NotApplicableError(
                f"The {factor.title} would change the weight of the point mass "
                f"on {listed(priors)}. State that view in the prior itself, or drop the point mass."
            )


def posterior_shares(branches: Sequence[Branch], log_evidences: Sequence[float]) -> Array:
    """Return each branch's posterior probability."""
    if max(log_evidences) < LOG_ZERO * 1e-20:
        raise InputError("The data are impossible under this prior. Give it a continuous part.")
    return shares(np.log([branch.weight for branch in branches]) + log_evidences)


def gathered(picks: Indices, arrays: Sequence[Array]) -> Array:
    """Return ``arrays[picks[i]][i]`` at each position i."""
    result = np.array(arrays[0])
    for index, array in enumerate(arrays):
        result[picks == index] = array[picks == index]
    return result


def gathered_points(model: Model, picks: Indices, draws: Sequence[Points]) -> Points:
    """Return draws of the whole model, each taken from the branch that ``picks`` names."""
    complete = [
        {name: Point.at(np.full(picks.shape, x)) for name, x in branch.model.known.items()}
        | dict(points)
        for branch, points in zip(model.branches, draws, strict=True)
    ]
    columns = {
        name: zip(*(points[name] for points in complete), strict=True) for name in model.unknowns
    }
    return {name: Point(*(gathered(picks, part) for part in xs)) for name, xs in columns.items()}
