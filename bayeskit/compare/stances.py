"""Three views of an effect: a skeptic's, an enthusiast's and a pessimist's.

They follow Spiegelhalter, Abrams and Myles (2004) and Zampieri and others (2021). Each is a normal
prior on the effect's unbounded scale, in place of what the baseline says of the effect.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import ndtri

from bayeskit.compare.effects import Effect
from bayeskit.robustness import SYMBOLS, Words

SKEPTIC_SDS = float(ndtri(0.95))  # how many of the skeptic's sds away the plausible effect lies


class _Stance(NamedTuple):
    """A view's mean and sd, in units of `Effect.distance`, and the template of its description.

    The mean is measured from `Effect.centre`, the skeptic's mean. In the template, ``doubt`` is
    that centre, ``hope`` the plausible effect, and ``fear`` as large an effect the other way.
    """

    centre: float
    sd: float
    expects: str


_STANCES = {
    "skeptic": _Stance(0, 1 / SKEPTIC_SDS, "{doubt}, with a 5% chance of passing {hope}"),
    "enthusiast": _Stance(
        1, 1 / float(ndtri(0.85)), "{hope}, with a 15% chance of the wrong side of {doubt}"
    ),
    "pessimist": _Stance(
        -1, 1 / float(ndtri(0.70)), "{fear}, with a 30% chance of the claim's side of {doubt}"
    ),
}


class View(NamedTuple):
    """One person's normal prior on an effect's unbounded scale."""

    effect: Effect
    holder: str  # "skeptic", "enthusiast" or "pessimist"
    centre: float
    sd: float

    def expects(self, words: Words = SYMBOLS) -> str:
        """Return what its holder expects, as in "no effect, with a 5% chance of passing 0.7"."""
        effect, label = self.effect, words[self.effect.quantity]
        step = effect.direction * (effect.distance or math.nan)
        doubt, hope, fear = (effect.value(effect.centre + k * step) for k in (0, 1, -1))

        def printed(value: float) -> str:
            """Return three digits, or more if it takes them to tell it from the centre of doubt."""
            if abs(value - doubt) > abs(value) / 20:
                return label.roughly(value)
            return label.stated(tidied(value, abs(value - doubt) or 1)[0])

        centre = "no effect" if effect.centre == effect.null else label.stated(doubt)
        template = _STANCES[self.holder].expects
        return template.format(doubt=centre, hope=printed(hope), fear=printed(fear))

    def reason(self, words: Words = SYMBOLS) -> str:
        scale = " The data set its scale." * self.effect.is_scaled_by_data
        return f"Expects {self.expects(words)}.{scale}"


def views_of(effect: Effect, every: Sequence[Effect]) -> dict[str, View]:
    """Return an effect's views by name. ``every`` holds all the effects of its claim."""
    if not (distance := effect.distance):
        return {}
    centres = {(e.centre, e.direction) for e in every if e.quantity == effect.quantity}
    side = "above" if effect.direction > 0 else "below"
    suffix = f" of {side} {effect.value(effect.centre):g}" if len(centres) > 1 else ""
    views = {}
    for holder, stance in _STANCES.items():
        centre = effect.centre + effect.direction * stance.centre * distance
        view = View(effect, holder, *tidied(centre, stance.sd * distance))
        views[f"{effect.quantity}: {holder}{suffix}"] = view
    return views


def tidied(centre: float, sd: float) -> tuple[float, float]:
    """Return the sd to three digits, and the centre to as many decimals."""
    decimals = 2 - math.floor(math.log10(sd))
    return round(centre, decimals) + 0.0, round(sd, decimals)
