"""A prior that is normal on an effect's unbounded scale, put in the effect's own units."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from bayeskit.compare.result import Sensitivity
from bayeskit.compare.views import View, views_of
from bayeskit.formatting import rounded
from bayeskit.model.scales import Scale
from bayeskit.numerics import Array
from bayeskit.robustness.words import Label, Words

CENTRAL = ndtri([0.025, 0.975])


def views(result: Sensitivity) -> dict[str, View]:
    effects = result.findings.effects
    every = (named for effect in effects for named in views_of(effect, effects).items())
    tried = {name for name, alternative in result.alternatives.items() if alternative.is_view}
    return {name: view for name, view in every if name in tried}


def centre_and_span(view: View, words: Words) -> str:
    """Return a view as in "centred on 1, with 95% from 0.65 to 1.53"."""
    given = words[view.effect.quantity], view.effect.scale, view.centre, view.sd
    return f"centred on {centre(*given)}, with 95% from {span(*given)}"


def centre(label: Label, scale: Scale, middle: float, sd: float) -> str:
    """Return the prior's centre to three significant digits, or more if the prior is narrow."""
    value, beside = scale.natural(np.array([middle, middle + sd]))
    if abs(beside - value) > abs(value) / 20:
        return label.roughly(value)
    [text] = _printed(label, scale, np.array([middle]), middle + sd)
    return label.amount(f"{float(text):.12g}")


def span(label: Label, scale: Scale, middle: float, sd: float) -> str:
    """Return the prior's central 95% interval as text."""
    return label.span(*_printed(label, scale, middle + sd * CENTRAL, middle))


def _printed(label: Label, scale: Scale, places: Array, neighbour: float) -> list[str]:
    """Return values as text, with digits enough to differ from ``neighbour`` and the bounds."""
    values = scale.natural(places)
    gaps = np.abs(values[:, None] - [scale.natural(neighbour), *scale.range])
    steps = gaps.min(axis=1, initial=np.inf, where=gaps > 0) / 10
    if steps.max() < 2 * steps.min():  # a narrow interval's ends get the same digits
        steps[:] = steps.max()
    return list(map(rounded, values * label.factor, steps * label.factor))
