"""Priors: families, mixtures, their text form, and elicitation."""

from bayeskit.numerics.point import Point
from bayeskit.priors.base import Origin, Prior
from bayeskit.priors.bells import Cauchy, Laplace, Normal, StudentT
from bayeskit.priors.elicitation import elicit
from bayeskit.priors.families import Arcsine, Beta, Exponential, Gamma, InverseGamma, Uniform
from bayeskit.priors.halves import HalfCauchy, HalfNormal, HalfStudentT
from bayeskit.priors.improper import Flat, Power
from bayeskit.priors.linked import LogitNormal, LogNormal
from bayeskit.priors.mixture import Mixture, robustify
from bayeskit.priors.text import prior
from bayeskit.priors.wrappers import OnVariance, Truncated

__all__ = [
    "Arcsine",
    "Beta",
    "Cauchy",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "LogitNormal",
    "Mixture",
    "Normal",
    "OnVariance",
    "Origin",
    "Point",
    "Power",
    "Prior",
    "StudentT",
    "Truncated",
    "Uniform",
    "elicit",
    "prior",
    "robustify",
]
