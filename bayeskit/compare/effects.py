"""The effects that a claim is about, which the skeptic and the other views are built on.

In ``P(odds_ratio < 0.9) >= 0.95`` the effect is the log odds ratio. Its null is 0, its threshold is
log(0.9), and small values favour the claim. A quantity with no null value, such as a single rate,
is called a level and gets no views.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeskit import arguments
from bayeskit.claims import Claim
from bayeskit.errors import InputError, located
from bayeskit.fitting import Fit
from bayeskit.formatting import listed
from bayeskit.model import (
    Model,
    Monotone,
    SavedModel,
    Scale,
    argument_of,
    element_names,
    locate,
    main_parameter,
    may_have_atoms,
    no_effect,
    values_of,
)
from bayeskit.numerics import Array, quietly

type ByQuantity = float | Mapping[str, float] | None
_STEPS = 1.5 ** np.arange(-2, 14)  # how far `_responsiveness` moves an unknown, in posterior sds
_MOST_RIVALS = 100  # it tries this many of an array's highest elements, and of its lowest
_ALIKE = 0.95  # the correlation at which a named contrast stands for a difference


@dataclass(frozen=True)
class Effect:
    """A quantity, and the side of a threshold on which the claim puts it.

    Every number is on the quantity's unbounded scale: the log of a ratio, the logit of a rate.
    """

    quantity: str
    scale: Scale
    direction: int  # 1 if large values favour the claim, and -1 if small ones do
    threshold: float  # NaN if the claim compares it with no number
    null: float | None  # None for a level, of which no value means no effect
    claim: Claim | None = None  # the single probability or mean that it belongs to
    written: str = ""  # the quantity as the claim spells it
    distance: float | None = None  # from the centre to the plausible effect, once that is known
    is_scaled_by_data: bool = False

    @property
    def has_centre(self) -> bool:
        """Whether it has a null or a threshold, on which a skeptic could be centred."""
        return self.null is not None or not np.isnan(self.threshold)

    @property
    def centre(self) -> float:
        """The skeptic's mean, or centre of doubt: whichever of null and threshold is worse.

        Worse means less favourable to the claim.
        """
        places = [self.threshold, np.nan if self.null is None else self.null]
        return float(self.direction * np.nanmin(np.multiply(self.direction, places))) + 0.0

    def line(self, model: Model) -> tuple[float, float]:
        """Return the intercept and slope that give this effect from its argument.

        The argument is the quantity inside any monotone functions, such as b in ``exp(2 * b)``.
        Both are on their unbounded scales.
        """
        function = Monotone.of(model, self.quantity, through_logs=True)
        return function.as_line(self.scale) or (0.0, 1.0)

    def value(self, place: float) -> float:
        """Convert a value on the unbounded scale to the quantity's own units."""
        value = float(self.scale.natural(place))
        typed = float(f"{value:.9g}")  # a threshold comes back as it was written
        is_same = f"{float(self.scale.unbounded(typed)):.12g}" == f"{place:.12g}"
        return typed if is_same else float(f"{value:.12g}")


class Stated(NamedTuple):
    """The user's ``plausible=`` and ``null=`` arguments."""

    plausible: ByQuantity = None
    null: ByQuantity = None

    def checked(self, model: Model) -> Stated:
        """Return the arguments as plain numbers, and refuse any unknown quantity."""

        def numbers(name: str, given: ByQuantity) -> ByQuantity:
            if not isinstance(given, Mapping):
                return None if given is None else arguments.number(name, given)
            with located(f"{name}="):
                return {
                    model.names.expression(quantity).text: arguments.number(quantity, value)
                    for quantity, value in given.items()
                }

        return Stated(*map(numbers, self._fields, self))

    def about(self, model: Model, claim: Claim, effects: list[Effect]) -> Stated:
        """Return the values given for these effects that also apply to another claim."""
        events = claim.comparisons(model)
        wanted = {argument_of(model, event.quantity) for event in events}

        def kept(given: ByQuantity) -> ByQuantity:
            if given is not None and not isinstance(given, Mapping):
                given = {effect.written: given for effect in effects[:1]}
            return {
                q: x for q, x in (given or {}).items() if argument_of(model, q) in wanted
            } or None

        return Stated(*map(kept, self))

    def updated(self, given: Stated) -> Stated:
        """Return these arguments, with each replaced if it is given anew."""
        return Stated(*(old if new is None else new for old, new in zip(self, given, strict=True)))


def effects_of(fit: Fit, claim: Claim | None, stated: Stated) -> list[Effect]:
    """Return the claim's effects and levels. Without a claim, those that ``plausible`` names."""
    model = fit.model.without_point_masses()
    if claim:
        effects = [effect for part in claim.parts for effect in _of_part(fit, model, part)]
    else:
        effects = [_effect(model, name, 1, np.nan) for name in _named_effects(model, stated)]
    for index, value in _unbounded_values(model, effects, "null", stated.null).items():
        effects[index] = replace(effects[index], null=value)
    for index, value in _unbounded_values(model, effects, "plausible", stated.plausible).items():
        effects[index] = _with_plausible(effects[index], value)
    distinct = {(e.quantity, e.direction, e.threshold, e.claim): e for e in effects}
    return list(distinct.values())


def _named_effects(model: Model, stated: Stated) -> list[str]:
    """Return the quantities that ``plausible`` is for, when there is no claim to say."""
    if stated.plausible is None or isinstance(stated.plausible, Mapping):
        return list(stated.plausible or ())
    quantities = (name for name in model.variables if not model.shape(name))
    effects = [name for name in quantities if no_effect(model, name) is not None]
    predictions = {f"{name}_new" for name in model.variables}  # for a group not yet seen
    effects = [name for name in effects if name not in {*model.known, *predictions}]
    if len(effects) > 1:
        raise InputError(
            f"Without a claim, say which quantity plausible={stated.plausible:g} is for, as in "
            f"plausible={{{effects[-1]!r}: {stated.plausible:g}}}. The choices are "
            f"{listed(effects)}."
        )
    return effects or [main_parameter(model)]


def _of_part(fit: Fit, model: Model, part: Claim) -> Iterator[Effect]:
    """Yield the effects of a single probability or mean."""
    if part.is_bayes_factor:
        return
    found: list[Effect] = []
    for event in part.event.comparisons_in(model):
        if event.quantity in model.known:
            continue
        sign = 1 if part.at_least != event.negated else -1
        ends = [(sign, event.lower), (-sign, event.upper)]
        bounds = [(sign, part.threshold)] if part.measure == "E" else ends
        bounds = [(side, end) for side, end in bounds if np.isfinite(end)]
        found += _of_bounds(fit, model, event.quantity, bounds)
    for effect in found:
        if not any(_is_the_far_side(fit, effect, other) for other in found):
            yield replace(effect, claim=part)


def _is_the_far_side(fit: Fit, effect: Effect, other: Effect) -> bool:
    """Return whether ``effect`` is the side of a two-sided claim that the data do not favour.

    ``P(abs(b) > 1)`` has one effect above 1 and another below -1. Only the one nearer to the
    posterior median gets views.
    """
    is_opposite = (other.quantity, other.direction) == (effect.quantity, -effect.direction)
    if not (is_opposite and effect.direction * (effect.threshold - other.threshold) > 0):
        return False
    median = effect.scale.unbounded(fit.best(effect.quantity).median())
    return bool(median > (effect.threshold + other.threshold) / 2) != (effect.direction > 0)


def _of_bounds(
    fit: Fit, model: Model, quantity: str, bounds: list[tuple[int, float]]
) -> Iterator[Effect]:
    """Yield the effects of a claim that bounds one quantity on one side or on both.

    Each bound is a pair: the side that favours the claim, as 1 or -1, and the threshold.
    """
    function = Monotone.of(model, quantity)
    # A model loaded from a file has no graph to rule out point masses, so take its quantity as is.
    if may_have_atoms(model, function.argument) and not isinstance(model.likelihood, SavedModel):
        yield from _of_contrast(fit, model, quantity, bounds)
    elif (inner := _inside_a_magnitude(model, function.argument)) and len(bounds) == 1:
        [(side, end)] = bounds
        size = inner.size(float(function.scale.natural(function.inverse(end))))
        side *= function.direction
        yield from _of_bounds(fit, model, inner.text, [(-side, -size), (side, size)])
    elif len(bounds) == 2 and bounds[0][1] == bounds[1][1]:  # a point, which only a mass can have
        return
    else:
        effects = (_effect(model, quantity, *bound) for bound in bounds)
        yield from (effect for effect in effects if np.isfinite(effect.threshold))


class _Magnitude(NamedTuple):
    text: str
    power: float

    def size(self, value: float) -> float:
        return value ** (1 / self.power)


def _inside_a_magnitude(model: Model, quantity: str) -> _Magnitude | None:
    """Return x and its power if the quantity is abs(x) or an even power of x, and else None."""
    expression = model.names.expression(quantity)
    operation, operands = expression.tree.operation, expression.tree.operands
    power = 1.0 if operation == "abs" else operands[1].number if operation == "**" else 0.0
    if operation == "abs" or (power > 0 and power % 2 == 0):
        return _Magnitude(replace(expression, tree=operands[0]).spelled, power)
    return None


def _of_contrast(
    fit: Fit, model: Model, quantity: str, bounds: list[tuple[int, float]]
) -> Iterator[Effect]:
    """Yield the contrast that drives a quantity such as a loss, as its effect.

    Such a quantity can have mass on one value, so a normal prior cannot be put on it directly.
    """
    side = bounds[0][0]
    if len(bounds) == 2:  # a claim that a loss equals 0, say, favours its smallest values
        side = -side if bounds[0][1] <= fit[quantity].median() else side
    with suppress(InputError):  # it may be defined only where the rest of a joint event holds
        if contrast := contrast_behind(fit, quantity):
            yield _effect(model, contrast.quantity, side * contrast.direction, np.nan)


def _effect(model: Model, written: str, side: int, threshold: float) -> Effect:
    """Return the effect behind a quantity, with any monotone function of it stripped off."""
    function = Monotone.of(model, written)
    quantity, scale = function.argument, Scale.of(model, written)
    # A name is kept if its unbounded scale is its argument's, as for odds = exp(b).
    if written in model.names.named and function.as_line(scale):
        quantity = written
    null = no_effect(model, function.argument)
    if null is not None and quantity != function.argument:
        null = float(function(function.scale.unbounded(null)))
    scale = Scale.of(model, quantity)
    effect = Effect(quantity, scale, side, np.nan, None, written=written)
    return replace(
        effect,
        direction=side * (1 if quantity == written else function.direction),
        threshold=threshold
        if np.isnan(threshold)
        else _to_unbounded(model, effect, written, threshold),
        null=None if null is None else float(scale.unbounded(null)),
    )


def _to_unbounded(model: Model, effect: Effect, spelling: str, value: float) -> float:
    """Convert a value of ``spelling``, a function of the effect, to the unbounded scale."""
    argument = Monotone.of(model, spelling, through_logs=True).inverse(value)
    intercept, slope = effect.line(model)
    return float(f"{intercept + slope * argument:.12g}")


def _unbounded_values(
    model: Model, effects: list[Effect], name: str, given: ByQuantity
) -> dict[int, float]:
    """Return the value that the argument ``name`` gives each effect, by the effect's index."""
    if given is None:
        return {}
    spellings = {argument_of(model, effect.quantity): effect.written for effect in effects[::-1]}
    if not spellings:
        raise InputError(
            f"{name}= needs a claim about an effect's probability or mean, or a quantity's name, "
            f"as in plausible={{'theta': 0.5}}. A Bayes factor has a scan of its prior instead."
        )
    if not isinstance(given, Mapping):
        if len(spellings) > 1:
            raise InputError(
                f"The claim is about {listed(spellings.values())}, so {name}= must name each that "
                f"it is for, as in {name}={{{effects[0].written!r}: {given:g}}}."
            )
        given = dict.fromkeys(spellings.values(), given)
    values = {}
    for spelling, value in given.items():
        if (argument := argument_of(model, spelling)) not in spellings:
            raise InputError(
                f"{name}= names {spelling}, but the claim is about {listed(spellings.values())}."
            )
        for index, effect in enumerate(effects):
            if argument_of(model, effect.quantity) == argument:
                values[index] = _to_unbounded(model, effect, spelling, value)
                if not np.isfinite(values[index]):
                    lower, upper = Scale.of(model, spelling).range
                    raise InputError(
                        f"{name}={value:g} is no value of {spelling}, which lies strictly between "
                        f"{lower:g} and {upper:g}."
                    )
    return values


def _with_plausible(effect: Effect, plausible: float) -> Effect:
    """Return the effect with ``distance`` set from ``plausible``, on the unbounded scale."""
    if effect.null is None:
        raise InputError(
            f"{effect.written} is a level, of which no value means no effect. Say which does with "
            "null=, or leave plausible= out."
        )
    if effect.claim is None:
        effect = replace(effect, direction=1 if plausible > effect.null else -1)
    if (distance := effect.direction * (plausible - effect.centre)) <= 0:
        raise InputError(
            f"plausible= puts {effect.quantity} at {effect.value(plausible):g}, but the claim "
            f"needs it {'above' if effect.direction > 0 else 'below'} "
            f"{effect.value(effect.centre):g}. Give the effect that the study was designed to "
            f"detect, as a value of {effect.written}."
        )
    return replace(effect, distance=distance)


class Contrast(NamedTuple):
    quantity: str
    direction: int  # 1 if the driven quantity rises with this contrast, and -1 if it falls


@quietly
def contrast_behind(fit: Fit, quantity: str) -> Contrast | None:
    """Return the difference of the two unknowns that most strongly raise and lower a quantity.

    For an arm's loss these are that arm and its strongest rival. If only one unknown moves the
    quantity, as in ``max(b, 0)``, that one is returned.
    """
    fit = fit.seedless
    responses = _responsiveness(fit, quantity)
    rising, falling = (
        max(responses, key=responses.__getitem__),
        min(responses, key=responses.__getitem__),
    )
    if responses[rising] <= 0 or responses[falling] >= 0:
        alone = rising if responses[rising] > 0 else falling
        return Contrast(alone, int(np.sign(responses[alone]))) if responses[alone] else None
    model = fit.model
    difference = " - ".join(model.names.expression(name).spelled for name in (rising, falling))
    draws = _draws(fit, difference)
    contrasts = [
        element
        for name, variable in model.derived.items()
        if not (variable.group_level or variable.latent or may_have_atoms(model, name))
        for element in element_names(model, name)
        if no_effect(model, element) is not None
    ]
    ranks = {name: _draws(fit, name).argsort().argsort() for name in contrasts}
    correlations = {
        name: np.corrcoef(draws.argsort().argsort(), ranks[name])[0, 1] for name in ranks
    }
    for name, correlation in correlations.items():
        if abs(correlation) > _ALIKE:
            return Contrast(name, int(np.sign(correlation)))
    return Contrast(difference, 1)


def _draws(fit: Fit, quantity: str) -> Array:
    return fit.quantities.chains(*locate(fit.model, quantity)).ravel()


def _responsiveness(fit: Fit, quantity: str) -> dict[str, float]:
    """Return how readily the quantity responds to each unknown, moved alone from the medians.

    The measure is 1 over the smallest step, in posterior sds, that changes the quantity. It is
    negative if the quantity falls as the unknown rises.
    """
    model, expression = fit.model, fit.model.names.expression(quantity)
    if any(may_have_atoms(model, name) for name in expression.variables):
        names = [*model.unknowns, *model.latent]
    else:
        names = [name for name in expression.variables if name not in model.known]
    centres, sds = {}, {}
    for name in names:
        blocks = [
            (np.median(b, axis=(1, 2)), b.std(axis=(1, 2))) for b in fit.quantities.blocks(name)
        ]
        medians, sds[name] = map(np.concatenate, zip(*blocks, strict=True))
        centres[name] = medians if model.shape(name) else medians[0]
    steps, responses = np.r_[0, _STEPS, -_STEPS], {}
    for name in names:
        labels, order = element_names(model, name), np.argsort(centres[name], axis=None)
        named = [place for variable, place in expression.references if variable == name and place]
        for index in {0, *named, *order[:_MOST_RIVALS], *order[-_MOST_RIVALS:]}:
            moved = {
                n: np.repeat(np.asarray(x)[None], len(steps), axis=0) for n, x in centres.items()
            }
            column = moved[name].reshape(len(steps), -1)[:, index]
            column += steps * sds[name][index]
            column[:] = column.clip(*model.variable(name).range)
            values = expression.at(values_of(model, expression.variables, moved))
            values = np.broadcast_to(values, steps.shape)  # the quantity may be a constant
            changes = np.nan_to_num(values[1:] - values[0])
            # The slope only breaks ties, so a loss stuck at 0 responds most to the nearest rival.
            readiness = np.sign(changes) / steps[1:] + np.tanh(changes / steps[1:]) * 1e-6
            responses[labels[index]] = float(readiness[np.abs(readiness).argmax()])
    return responses or {quantity: 0.0}
