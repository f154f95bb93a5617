"""What each prior does to a planned study: its type I error, power, bias and coverage."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from bayeskit import arguments, progress
from bayeskit.claims import Claim
from bayeskit.decisions import true_values
from bayeskit.errors import InputError, located
from bayeskit.exact import Integrand
from bayeskit.formatting import Displayed, Table, percent
from bayeskit.model import Model, believing
from bayeskit.numerics import (
    POSITIVE,
    Array,
    PrecisePoint,
    first_true,
    inside,
    quietly,
    significant,
)
from bayeskit.planning.historical import historical_priors, other_borrowing
from bayeskit.planning.plan import Plan
from bayeskit.robustness import BASELINE, SYMBOLS, Alternative, Words, explained, named

if TYPE_CHECKING:
    import pandas as pd

MOST_VALUES = 1000
_TAIL = 0.025  # outside the interval, on each side
_POINTS = 61
_DRIFT_RANGE = 7  # standard deviations of the gap between the control's estimate and its prior
_POWER_RANGE = 5  # standard errors of the effect, by when the power is near 1
_INFLATED, _TOLERABLE = 2, 0.1  # a factor on the type I error, and a level of it
_USUAL_POWER = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class Design(Displayed):
    """The result of `design`.

    Attributes
    ----------
    errors
        For each prior and true ``control``, with ``effect`` on the claim's boundary: the ``chance``
        of making the claim, the ``bias`` of the posterior mean of `estimand`, and the ``coverage``
        of its central 95% interval. One arm has only ``effect`` and ``chance``.
    power
        For each prior and true ``effect``, with the control as expected: the ``chance``.
    """

    alternatives: Mapping[str, Alternative]
    claim: Claim
    quantity: str  # whose true value is the effect
    estimand: str
    sizes: tuple[float, ...]
    expected: float | None  # the control's true value for the power; None for one arm
    errors: pd.DataFrame
    power: pd.DataFrame
    options: Mapping[str, Array]  # the true values that were asked for, by their argument
    title: str = ""
    labels: Mapping[str, object] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.alternatives[BASELINE].model

    @property
    def worst(self) -> pd.DataFrame:
        """For each prior, the row of `errors` with the highest type I error."""
        highest = self.errors.groupby("prior", sort=False)["chance"].idxmax()
        return self.errors.loc[highest].set_index("prior")

    @property
    def as_expected(self) -> pd.Series:
        """Each prior's type I error if the control does not drift."""
        rows = self.errors
        rows = rows if self.expected is None else rows[rows["control"] == self.expected]
        return rows.groupby("prior", sort=False)["chance"].max()

    @property
    def is_inflated_by_drift(self) -> bool:
        """Whether drift can more than double the baseline's type I error, and take it past 10%."""
        limit = max(_INFLATED * self.as_expected[BASELINE], _TOLERABLE)
        return bool(self.worst.loc[BASELINE, "chance"] > limit)

    @property
    def quoted_power(self) -> pd.Series:
        """The baseline's row of `power` that only just reaches 80%, or else its highest."""
        rows = self.power[self.power["prior"] == BASELINE].sort_values("chance")
        enough = rows[rows["chance"] >= _USUAL_POWER]
        return enough.iloc[0] if len(enough) else rows.iloc[-1]

    @property
    def sentence(self) -> str:
        return self.in_words(SYMBOLS)

    def in_words(self, words: Words) -> str:
        worst, usual = self.worst, percent(self.as_expected[BASELINE])
        said = f"Under the baseline prior, the type I error is {usual}"
        if self.expected is not None:
            label, peak, drift = words["control"], worst.loc[BASELINE], self.errors["control"]
            control = "the control" if label.name == "control" else words.phrase("control")
            said += (
                f" if {control} is {label.roughly(self.expected)}, as expected. Between "
                f"{label.roughly(drift.min())} and {label.roughly(drift.max())} it is at worst "
                f"{percent(peak['chance'])}, at {label.roughly(peak['control'])}"
            )
        others = worst["chance"].drop(BASELINE)
        if len(others):
            low, high = (
                f"{percent(others[name])} ({words.prior(name)})"
                for name in (others.idxmin(), others.idxmax())
            )
            span = f"is {high}" if low == high else f"runs from {low} to {high}"
            said += (
                f". Under the other priors, {'it' if self.expected is None else 'the worst'} {span}"
            )
        return f"{said}."

    @property
    def error_table(self) -> Table:
        """The type I error under each prior, as it is printed."""
        usual = self.as_expected
        columns = {"type I error": usual}
        if self.expected is not None:
            columns = {
                "type I error, as expected": usual,
                "at worst": self.worst["chance"],
                "least coverage": self.errors.groupby("prior")["coverage"].min(),
            }
        rows = [[name, *(percent(c[name]) for c in columns.values())] for name in usual.index]
        return Table(["prior", *columns], rows)

    def _blocks(self) -> list[str | Table]:
        return [self.sentence, self.error_table]


def checked_design(design: object, model: Model) -> Design:
    """Return the design if it is for this kind of model. Its sizes may differ from the model's."""
    if not isinstance(design, Design):
        raise InputError(f"Expected the result of bk.design, not a {type(design).__name__}.")
    if design.model.factory != model.factory:
        raise InputError(f"This is a design for {design.model.factory}, not {model.factory}.")
    return design


@quietly
def design(
    model: Model,
    claim: str,
    priors: object = None,
    why: Mapping[str, str] | None = None,
    *,
    control: object = None,
    expected: float | None = None,
    effect: object = None,
) -> Design:
    """What each prior does to a planned study. Only the model's sizes count, not its outcomes.

    Pass the result to `report` or `plot`, or add it to a comparison with ``with_design``.

    Parameters
    ----------
    model, claim
        As in `operating_characteristics`.
    priors, why
        As in `sensitivity`. By default, other weights of a historical prior's vague part, or else
        flat priors.
    control
        The true values to which the control might drift. By default, a wide range of them.
    expected
        The control's true value for the power. By default, the median of its prior.
    effect
        True values of the claim's quantity, for the power.

    Examples
    --------
    >>> trial = bk.two_proportions((0, 0), (6, 24), control="Beta(11, 32)")
    >>> plan = bk.design(trial, "P(difference > 0) > 0.95", control=[0.25, 0.5])
    >>> plan.worst["chance"].round(2).to_dict()
    {'baseline': 0.61, 'flat priors': 0.04}
    """
    import pandas as pd

    given = {"control": control, "expected": expected, "effect": effect}
    options = {key: arguments.vector(key, x) for key, x in given.items() if x is not None}
    scenarios = Scenarios.of(plan := Plan.of(model, claim, "bk.design"))
    others = named(model, priors) if priors else _usual_alternatives(model, plan)
    alternatives = explained({BASELINE: Alternative(model), **others}, why or {})
    if plan.trial:
        expected = scenarios.expected_control() if expected is None else expected
        expected = float(true_values(model, arguments.number("expected", expected), "control")[0])
        drifts = (
            scenarios.drifts(expected)
            if control is None
            else true_values(model, control, "control")
        )
        controls = np.union1d(drifts, [expected])
    elif control is not None or expected is not None:
        raise InputError("control= and expected= are for two arms. Leave them out.")
    else:
        controls = np.zeros(1)
    usual = np.array([expected or 0.0])
    treatments = scenarios.treatments_for_power(usual.item())
    if effect is not None:
        effects = np.unique(options["effect"])
        treatments = scenarios.treatment_for(usual, effects)
        for value in effects[np.isnan(treatments)][:1]:
            raise InputError(
                f"effect={value:g} is no value that {scenarios.quantity} can take here."
            )
    if not len(treatments) or max(len(controls), len(treatments)) > MOST_VALUES:
        raise InputError(f"control and effect each take from 1 to {MOST_VALUES:,} values.")
    errors, power = {}, {}
    with progress.job("Trying the design"):
        for name, alternative in progress.steps(alternatives.items(), len(alternatives)):
            with located(f"The prior {name!r}"):
                other = Plan.of(alternative.model, claim, "bk.design")
                errors[name] = pd.concat(
                    [_errors(other, scenarios, controls, at) for at in scenarios.nulls]
                )
                chances = other.chance(other.outcomes([usual, treatments][-len(plan.names) :]))
                power[name] = pd.DataFrame(
                    {"effect": scenarios.effects(usual, treatments), "chance": chances}
                )
    return Design(
        alternatives=alternatives,
        claim=plan.claim,
        quantity=scenarios.quantity,
        estimand=_estimand(scenarios),
        sizes=tuple(map(float, plan.sizes)),
        expected=expected,
        errors=_stacked(errors),
        power=_stacked(power),
        options=options,
    )


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    import pandas as pd

    return pd.concat(tables, names=["prior"]).reset_index(0).reset_index(drop=True)


def _usual_alternatives(model: Model, plan: Plan) -> dict[str, Alternative]:
    options: dict[str, tuple[object, str]] = {**other_borrowing(historical_priors(model))}
    flat = dict.fromkeys((name for name in plan.names if name in model.priors), "flat")
    kept = tuple(belief for belief in model.beliefs if not belief.correction)
    flattened = believing(model, kept).with_priors(**flat)
    if not options and flattened != model:
        swaps = flat if kept == model.beliefs else flattened
        options = {"flat priors": (swaps, "Every value is equally plausible.")}
    found = named(model, {name: swaps for name, (swaps, _) in options.items()})
    return explained(found, {name: why for name, (_, why) in options.items()})


def _estimand(scenarios: Scenarios) -> str:
    """Return the quantity whose bias is measured. For a ratio it is the log, which has a mean."""
    quantity = scenarios.quantity
    is_ratio = scenarios.plan.model.names.expression(quantity).range == POSITIVE
    return f"log({quantity})" if is_ratio and min(scenarios.nulls) > 0 else quantity


def _errors(plan: Plan, scenarios: Scenarios, controls: Array, null: float) -> pd.DataFrame:
    """Return the type I error, bias and coverage for each control, at one null value."""
    import pandas as pd

    treatments = scenarios.treatment_for(controls, null)
    possible = np.isfinite(treatments)
    truths = [controls[possible], treatments[possible]][-len(plan.names) :]
    if not possible.any():
        return pd.DataFrame()
    outcomes = plan.outcomes(truths)
    table = pd.DataFrame({"effect": null, "chance": plan.chance(outcomes)})
    if not plan.trial:
        return table
    estimand, below = _estimand(scenarios), f"P({scenarios.quantity} < {null!r})"
    covers = Plan.of(plan.model, f"{below} >= {_TAIL} and {below} <= {1 - _TAIL}", "bk.design")
    truth = null if estimand == scenarios.quantity else np.log(null)
    table.insert(0, "control", truths[0])
    bias = plan.trial.average(estimand, (outcomes[0], outcomes[1])) - truth
    return table.assign(bias=bias, coverage=covers.chance(outcomes))


@dataclass(frozen=True)
class Scenarios:
    """The true values at which a design is tried, for the type I error and for the power."""

    plan: Plan
    quantity: str
    nulls: list[float]  # its values on the claim's boundary

    @staticmethod
    def of(plan: Plan) -> Scenarios:
        """Return a plan's scenarios. A claim of several parts is judged by its first."""
        model, first = plan.model, plan.claim.parts[0]
        event = next(iter(first.comparisons(model)), first.event)
        if first.is_bayes_factor and (first.measure == "BF01") == first.at_least and event.point:
            raise InputError(
                f"{first} claims one exact value, so it has no boundary at which to find a type I "
                "error. Claim an interval, or use bk.operating_characteristics."
            )
        if first.measure == "E" and plan.trial and event.may_tie(model):  # such as a loss
            return Scenarios(plan, "difference", [0.0])
        return Scenarios(plan, event.quantity, event.ends or [first.threshold])

    @property
    def _range(self) -> tuple[float, float]:
        return self.plan.model.variable(self.plan.names[-1]).range

    def effects(self, control: Array, treatments: Array) -> Array:
        """Return the quantity when the treatment, or a single arm's theta, has these values."""
        points = dict(
            zip(self.plan.names[::-1], map(PrecisePoint.at, (treatments, control)), strict=False)
        )
        model = self.plan.model
        return Integrand(model, model.names.expression(self.quantity))(points)

    def treatment_for(self, control: Array, effect: Array | float) -> Array:
        """Return the treatment's value that gives each effect, or NaN if none does."""
        control, effect = np.broadcast_arrays(control, effect)
        ends = inside(np.clip(self._range, -1e100, 1e100), self._range)
        low, high = (np.full(control.shape, end) for end in ends)
        first, last = self.effects(control, low) > effect, self.effects(control, high) > effect
        found = first_true(lambda x: (self.effects(control, x) > effect) == last, low, high)
        return np.where(first != last, found, np.nan)

    def _standard_error(self, arm: int, at: float) -> float:
        """Return the standard error of an arm's estimate, at this true value."""
        experiment = self.plan.experiments[arm]
        spread = float(experiment.sampling(at).std())
        return max(spread, 0.5) / max(experiment.size, 1e-300) if experiment.whole else spread

    def expected_control(self) -> float:
        """Return the control's prior median or, if that prior is vague, its estimate."""
        trial = self.plan.trial
        assert trial
        prior, arm = trial.prior(0), trial.arms[0]
        estimate = float(np.append(arm.hints("theta"), np.nan)[0])
        counts = trial.experiments[0].whole
        if prior.proper:
            middle, spread = prior.median(), float(np.ptp(prior.quantile([0.16, 0.84]))) / 2
            spiked = counts and middle < spread / 100  # as a vague Gamma is, at 0
            if not spiked and (not arm.statistic or spread < 3 * self._standard_error(0, estimate)):
                return significant([middle], 3)[0]
        if counts and not arm.statistic:
            raise InputError("Say what the control's true rate is expected to be, with expected=.")
        digits = 1 - int(np.floor(np.log10(self._standard_error(0, estimate))))
        return float(np.round(estimate, digits))

    def drifts(self, expected: float) -> Array:
        """Return true values of the control that range far to each side of the expected one."""
        trial = self.plan.trial
        assert trial
        prior, error = trial.prior(0), self._standard_error(0, expected)
        spread = np.ptp(prior.quantile([0.16, 0.84])) / 2 if prior.proper else np.inf
        error = error if trial.sizes[0] else self._standard_error(1, expected)
        reach = _DRIFT_RANGE * np.hypot(error, min(spread, 3 * error))
        return self._spanning(expected - reach, expected + reach)

    def _spanning(self, low: float, high: float) -> Array:
        """Return a grid that stays off the ends of the range, where a ratio is undefined."""
        least, most = self._range
        margin = (min(high, most) - max(low, least)) / 100
        return np.linspace(max(low, least + margin), min(high, most - margin), _POINTS)

    def treatments_for_power(self, expected: float) -> Array:
        """Return values of the treatment, from the boundary into each side that is claimed."""
        nulls = self.treatment_for(np.array([expected]), np.array(self.nulls))
        if np.isnan(nulls).all():
            where = f", with the control at {expected:g}" * bool(self.plan.trial)
            raise InputError(
                f"No true {self.plan.names[-1]} puts {self.quantity} at {self.nulls[0]:g}{where}. "
                "Put first in the claim a comparison that rises or falls with it."
            )
        low, high = np.nanmin(nulls), np.nanmax(nulls)
        arms = [arm for arm, size in enumerate(self.plan.sizes) if size]
        error = float(np.linalg.norm([self._standard_error(arm, low) for arm in arms]))
        far = self._spanning(low - _POWER_RANGE * error, high + 1.3 * _POWER_RANGE * error)[[0, -1]]
        truths = [np.array([expected]), far][-len(self.plan.names) :]
        below, above = self.plan.chance(self.plan.outcomes(truths))
        likely = max(below, above, 0.02) / 2
        return self._spanning(
            far[0] if below > likely else low - error / 2,
            far[1] if above > likely else high + error / 2,
        )
