"""`Likelihood`: what every model must define. `protocols` lists what it may add."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.numerics import Floats
from bayeskit.priors import Point
from bayeskit.variable import Data, Observed, Variable
from bayeskit.variable import Slots as Slots

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel

type Points = Mapping[str, Point]  # an array's elements are flattened along the last axis
type Values = Mapping[str, Floats]
type Rng = np.random.Generator


class Likelihood(ABC):
    """Data, and how they depend on the parameters. Subclasses are frozen dataclasses."""

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Variable]:
        """The variables that take a prior or a known value, with the main one first."""

    @property
    @abstractmethod
    def observed(self) -> Mapping[str, Observed]:
        """The data of each observed variable."""

    @staticmethod
    @abstractmethod
    def build(given: Given) -> PyMCModel:
        """Build the PyMC model, taking every number from ``given`` so that it compiles once."""

    @abstractmethod
    def describe(self) -> str:
        """Describe the data and the model in a sentence or two."""

    @property
    def data(self) -> Data:
        """Any other numbers that `build` needs, such as predictors."""
        return {}

    @property
    def derived(self) -> Mapping[str, Variable]:
        """The model's other variables that a fit reports."""
        return {}

    @property
    def sample_size(self) -> float:
        """How many observations, units of exposure or groups there are."""
        return sum(np.size(observed.values) for observed in self.observed.values())
