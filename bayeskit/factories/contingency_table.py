"""Counts by two classifications: each row is a group, and each column an outcome."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import gammaln

from bayeskit import arguments
from bayeskit.description import Blueprint
from bayeskit.errors import InputError
from bayeskit.factories.parts.cross_tables import CrossTable
from bayeskit.formatting import counted
from bayeskit.model import (
    Conjugate,
    Draws,
    Likelihood,
    Model,
    Observed,
    Rng,
    Slots,
    TailIndex,
    UsualPrior,
    Variable,
)
from bayeskit.numerics import UNIT, Array, Interval, significant
from bayeskit.priors import Beta, Dirichlet, Flat, Prior, asks_for_jeffreys, number_or_prior
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel


@dataclass(frozen=True, eq=False)
class Contingency(Conjugate):
    table: CrossTable
    prior: Dirichlet | None = None
    factory = "contingency_table"
    parameters: ClassVar[Mapping[str, Variable]] = {}

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        with pm.Model(coords=given.coords, model=None) as model:
            cells, sizes = ("row", "column"), given.count("sizes")
            theta = pm.Dirichlet("theta", given.data("concentration"), dims=cells)
            pm.Multinomial("counts", sizes, theta, observed=given.observed("counts"), dims=cells)
            weights = (sizes / sizes.sum())[:, None]
            pooled = (weights * theta).sum(axis=0)
            phi_squared = (weights * (theta - pooled) ** 2 / pooled).sum()
            pm.Deterministic(
                "cramers_v", pm.math.sqrt(phi_squared / given.data("most_phi_squared"))
            )
        return model

    @property
    def arguments(self) -> dict[str, Any]:
        return {"counts": self.table.counts, **self.table.axes}

    @property
    def observed(self) -> Mapping[str, Observed]:
        return {"counts": Observed(self.table.counts, self.table.axes)}

    @property
    def data(self) -> Data:
        sizes = self.table.counts.sum(axis=1)  # an empty row has no weight in Cramér's V
        dimensions = min(int(np.count_nonzero(sizes)), len(self.table.columns))
        return {"sizes": sizes, "most_phi_squared": dimensions - 1.0}

    @property
    def sample_size(self) -> float:
        return float(self.table.counts.sum())

    @cached_property
    def derived(self) -> Mapping[str, Variable]:
        theta = Variable(UNIT, self.table.axes, latent=True)
        return {"cramers_v": Variable(UNIT, is_share=False), "theta": theta}

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        return np.inf, np.inf

    def extended(self, counts: Any = None, row: Any = None, column: Any = None) -> Likelihood:
        return replace(self, table=self.table.plus(counts, row, column))

    def describe(self) -> str:
        rows, columns = self.table.counts.shape
        return (
            f"A table of {counted(self.sample_size, 'observation')}, in {rows:,} rows and "
            f"{columns:,} columns. Each row is multinomial, with its own shares theta."
        )

    # Its prior.

    @property
    def swappable(self) -> Collection[str]:
        return ["theta"]

    @property
    def joint_priors(self) -> Mapping[str, Prior]:
        return {"theta": self.prior} if self.prior else {}

    @property
    def _concentration(self) -> Array:
        return np.broadcast_to(self.prior.a if self.prior else 1.0, self.table.counts.shape)

    def blueprint(self, variables: Mapping[str, Variable]) -> Blueprint:
        blueprint = super().blueprint(variables)
        blueprint.numbers["concentration"] = self._concentration  # it is the prior's, so no data
        return blueprint

    def adapted(self, given: Mapping[str, object]) -> tuple[Likelihood, Mapping[str, object]]:
        if "theta" not in given:
            return self, {}
        source, shape = given["theta"], self.table.counts.shape
        prior = 0.5 if asks_for_jeffreys(source) else number_or_prior("prior", source)
        if isinstance(prior, float | Flat):
            each = 1.0 if isinstance(prior, Flat) else arguments.positive("prior", prior)
            prior = Dirichlet(np.full(shape[1], each))
        if not (isinstance(prior, Dirichlet) and np.shape(prior.a) in (shape, shape[1:])):
            raise InputError(
                f"The shares in a row add up to 1, so their prior cannot be {prior!r:.60}. Give a "
                f"concentration such as 1, or a Dirichlet with a count for each of the {shape[1]} "
                "columns."
            )
        return replace(self, prior=prior), {}

    def usual_priors(self, name: str) -> Iterator[UsualPrior]:
        """Yield rows that are alike. Independent priors would take noise for an association."""
        counts = self.table.counts
        pooled = (counts.sum(axis=0) + 0.5) / (counts.sum() + counts.shape[1] / 2)
        sizes = np.geomspace(counts.shape[1], counts.shape[1] + 10 * counts.sum(), 60)
        size = max(sizes, key=lambda size: _log_marginal(counts, size * pooled))
        why = "The rows are alike: as near to the pooled shares as predicts the counts best."
        yield UsualPrior("exchangeable", Dirichlet(significant(size * pooled, 3)), why)

    # Its exact posterior.

    @cached_property
    def _log_orderings(self) -> float:
        counts = self.table.counts
        return float(gammaln(counts.sum(axis=1) + 1).sum() - gammaln(counts + 1).sum())

    @property
    def log_evidence(self) -> float:
        return _log_marginal(self.table.counts, self._concentration) + self._log_orderings

    def null_log_evidence(self, quantity: str, value: float) -> float | None:
        """Return the evidence for independence, which is that all rows have the same shares.

        Their prior is the rows' own, given that they are equal (Gunel and Dickey, 1974). Below a
        concentration of 1 that can be improper, so it is then the prior of one row.
        """
        if (quantity, value) != ("cramers_v", 0):
            return None
        concentration = self._concentration
        common = np.maximum((concentration - 1).sum(axis=0) + 1, concentration.mean(axis=0))
        return _log_marginal(self.table.counts.sum(axis=0), common) + self._log_orderings

    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Draws:
        rows = [rng.dirichlet(row, shape) for row in self.table.counts + self._concentration]
        return {"theta": np.concatenate(rows, axis=-1).clip(np.finfo(float).tiny)}

    def marginal(self, variable: str, index: int) -> Prior | None:
        if variable != "theta":
            return None
        updated = self.table.counts + self._concentration
        row, column = divmod(index, updated.shape[1])
        return Beta(updated[row, column], np.delete(updated[row], column).sum())


def _log_marginal(counts: Array, concentration: Array) -> float:
    """Return the log chance of one sequence with each row's counts, under a Dirichlet prior."""

    def log_beta(shapes: Array) -> Array:
        return gammaln(shapes).sum(axis=-1) - gammaln(shapes.sum(axis=-1))

    return float(np.sum(log_beta(counts + concentration) - log_beta(concentration)))


def contingency_table(
    counts: Any = None, prior: object = 1, *, row: Any = None, column: Any = None
) -> Model:
    """Each row's shares ``theta[row, column]``, and ``cramers_v`` for how much the rows differ.

    The claim ``"BF10(independence) >= 3"`` uses the Bayes factor of Gunel and Dickey (1974), with
    the rows' totals fixed.

    Parameters
    ----------
    counts
        A table without totals, such as a list of rows or the result of ``pd.crosstab``.
    prior
        The concentration of each row's symmetric Dirichlet prior, or any `Dirichlet`.
    row, column
        The table's labels. Without ``counts``, they are each person's group and outcome. With one
        column of counts, they say which cell each count is for.

    Examples
    --------
    >>> fit = bk.fit(bk.contingency_table([[20, 15, 10], [10, 15, 25]]), method="exact")
    >>> round(bk.hypothesis_test(fit, "independence").bf10, 3)
    10.78
    """
    return Model.of(Contingency(CrossTable.of(counts, row, column)), theta=prior)
