"""What a saved result keeps of a model that no factory can remake: its description, but no code."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NoReturn

from bayeskit.description import Source, Structure, Written
from bayeskit.errors import NotApplicableError
from bayeskit.expressions import Span
from bayeskit.model.likelihood import Likelihood, Slots, TailIndex
from bayeskit.model.variable import Observed, Variable
from bayeskit.numerics import REAL, Interval
from bayeskit.priors import Prior


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedModel(Likelihood):
    parameters: Mapping[str, Variable] = None  # type: ignore[assignment]
    derived: Mapping[str, Variable] = None  # type: ignore[assignment]
    observed: Mapping[str, Observed] = None  # type: ignore[assignment]
    sample_size: float = 0
    description: str
    structure: Structure = None  # type: ignore[assignment]
    tail_indices: Mapping[str, Interval]
    moments: Mapping[str, Interval]
    spans: Mapping[str, Span]
    joint_priors: Mapping[str, Prior] = None  # type: ignore[assignment]
    factory: str
    source: Source | None = None
    written: Written = None  # type: ignore[assignment]
    computed: Mapping[str, Variable]  # the named quantities that code worked out from the draws

    def describe(self) -> str:
        return self.description

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        return self.tail_indices[name]

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        return self.moments[name]

    def span(self, name: str, slots: Slots) -> Span:
        return self.spans.get(name) or Span.between(*self.derived[name].range)

    def may_have_atoms(self, name: str) -> bool:
        """Allow for atoms in any quantity with no declared range, as there is no graph to read."""
        return self.derived[name].range == REAL

    @property
    def swappable(self) -> Collection[str]:
        return self.parameters

    @staticmethod
    def _refuse(*_: object, **__: object) -> NoReturn:
        raise NotApplicableError(
            "A saved result holds the draws of a PyMC model, but not its code. To compute "
            "something new, call bk.from_pymc or bk.regression again."
        )

    build = adapted = extended = without_potentials = _refuse
