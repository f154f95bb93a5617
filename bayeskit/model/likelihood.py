"""The little that every model must say. `protocols` lists what more it may say."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.model.variable import Data, Observed, Variable
from bayeskit.numerics import Floats
from bayeskit.priors import Point, Prior

if TYPE_CHECKING:
    from bayeskit.model.graph import Given, PyMCModel

type Slots = Mapping[str, Prior | float]  # a number is known, a prior is unknown
type Points = Mapping[str, Point]  # arrays are flat along the last axis
type Values = Mapping[str, Floats]
type Rng = np.random.Generator


class Likelihood(ABC):
    """Data, and how they depend on the parameters. Subclasses are frozen dataclasses."""

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Variable]:
        """Those that take a prior or a known value, the main one first."""

    @property
    @abstractmethod
    def observed(self) -> Mapping[str, Observed]:
        """The data of each observed variable."""

    @staticmethod
    @abstractmethod
    def build(given: Given) -> PyMCModel:
        """The PyMC model. It takes its numbers from ``given``, so one compile serves any data."""

    @abstractmethod
    def describe(self) -> str:
        """The data and the model, in a sentence or two."""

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
        return sum(np.size(own.values) for own in self.observed.values())
