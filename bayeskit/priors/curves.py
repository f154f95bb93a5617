"""The standard forms of the symmetric distributions."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from bayeskit.numerics import LOG_SQRT_2PI, Numeric


class Curve:
    """The standard form of a symmetric distribution. Shape parameters follow the argument."""

    log_pdf: Any
    cdf: Any
    ppf: Any
    sd: Any
    tail_order: Any


class Gauss(Curve):
    log_pdf = staticmethod(lambda z: -np.square(z) / 2 - LOG_SQRT_2PI)
    cdf, ppf = special.ndtr, special.ndtri
    sd = staticmethod(lambda: 1.0)
    tail_order = staticmethod(lambda: np.inf)


class Student(Curve):
    @staticmethod
    def log_pdf(z: Numeric, nu: Numeric) -> Numeric:
        log_area = special.betaln(nu / 2, 0.5) + np.log(nu) / 2
        return -(nu + 1) / 2 * np.log1p(np.square(z) / nu) - log_area

    cdf = staticmethod(lambda z, nu: special.stdtr(nu, z))
    ppf = staticmethod(lambda q, nu: special.stdtrit(nu, q))
    sd = staticmethod(lambda nu: np.sqrt(nu / (nu - 2)))
    tail_order = staticmethod(lambda nu: nu)


class Lorentz(Curve):
    log_pdf = staticmethod(lambda z: Student.log_pdf(z, 1.0))
    cdf = staticmethod(lambda z: np.arctan2(1, -z) / np.pi)
    ppf = staticmethod(lambda q: -special.cotdg(180 * q))
    sd = staticmethod(lambda: np.nan)
    tail_order = staticmethod(lambda: 1.0)


class Tent(Curve):
    log_pdf = staticmethod(lambda z: -np.abs(z) - np.log(2))
    cdf = staticmethod(lambda z: np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2))
    ppf = staticmethod(lambda q: np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q)))
    sd = staticmethod(lambda: np.sqrt(2))
    tail_order = staticmethod(lambda: np.inf)
