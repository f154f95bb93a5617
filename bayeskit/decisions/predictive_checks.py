"""Whether data simulated from a model look like the real ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayeskit.decisions.prior_mass import prior_points
from bayeskit.factories import Model
from bayeskit.factories.likelihood import Rng
from bayeskit.formatting import Displayed
from bayeskit.inference import Fit
from bayeskit.inference.result import require_fit
from bayeskit.inference.sample import PREDICTING, stream
from bayeskit.numerics import Array, quietly

MOST_REPLICATES, FEWEST_REPLICATES = 500, 100
_NUMBERS = 5_000_000  # simulated for one set of replicates, unless that leaves too few
_HUGE = 1e100  # a vague prior's draws are held here, where their squares still fit in a float


@dataclass(frozen=True, eq=False, repr=False)
class Replicated(Displayed):
    """One summary of the data, beside its values in simulated data.

    Attributes
    ----------
    prior, posterior
        The summary in data simulated from each. ``prior`` is None if a prior is improper.
    """

    label: str
    observed: float
    prior: Array | None
    posterior: Array

    @property
    def tail(self) -> float:
        """Two-sided: twice the share of posterior replicates at or beyond the observed value."""
        sides = self.posterior <= self.observed, self.posterior >= self.observed
        return min(2 * float(min(map(np.mean, sides))), 1.0)

    @property
    def sentence(self) -> str:
        verdict = "unusual" if self.tail < 0.05 else "ordinary"
        least = 2 / len(self.posterior)
        tail = f"{self.tail:.2g}" if self.tail else f"below {least:.2g}"
        return (
            f"The observed value of {self.label}, {self.observed:.6g}, is {verdict} among data "
            f"simulated from the fitted model (tail probability {tail})."
        )

    def _blocks(self) -> list[str]:
        return [self.sentence]


def predictive_check(fit: Fit) -> list[Replicated]:
    """Each of a few summaries of the data, against its prior and posterior replicates.

    A hierarchy's replicates have new groups, so they test the spread between groups too.
    A model that cannot simulate data raises `InputError`.

    Examples
    --------
    >>> (heads,) = predictive_check(bk.fit(bk.coin_bias(20, 9), method="exact", seed=1))
    >>> heads.label, heads.observed, heads.tail > 0.5
    ('heads', 20.0, True)
    """
    model = require_fit(fit).model
    rng, total = stream(fit.seed, PREDICTING, 1), fit.shape[0] * fit.shape[1]
    points = fit.quantities.complete
    draws = {name: point.x.reshape(total, *point.x.shape[2:]) for name, point in points.items()}
    example = model.likelihood.simulate(rng, {name: own[0] for name, own in draws.items()})
    size = sum(map(np.size, example.observed.values()))
    count = min(max(_NUMBERS // max(size, 1), FEWEST_REPLICATES), MOST_REPLICATES)
    picked = rng.choice(total, count, replace=count > total)
    after = _summaries(model, {name: own[picked] for name, own in draws.items()}, count, rng)
    before = {}
    if model.proper:
        draws = {name: point.x for name, point in prior_points(model, count, rng).items()}
        before = _summaries(model, draws, count, rng)
    return [
        Replicated(label, float(value), before.get(label), after[label])
        for label, value in model.likelihood.summaries().items()
    ]


@quietly
def _summaries(model: Model, draws: Mapping[str, Array], count: int, rng: Rng) -> dict[str, Array]:
    held = {name: np.clip(own, -_HUGE, _HUGE) for name, own in draws.items()}
    each = ({name: own[index] for name, own in held.items()} for index in range(count))
    rows = [model.likelihood.simulate(rng, values).summaries() for values in each]
    return {label: np.array([row[label] for row in rows]) for label in rows[0]}
