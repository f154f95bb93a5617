"""Prevalence, seen through a test that can be wrong."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
from scipy.special import log_expit

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.factories.binomial import Binomial, trials_experiment
from bayeskit.factories.likelihood import (
    Experiment,
    Likelihood,
    Points,
    Slots,
    Values,
    unidentified,
)
from bayeskit.factories.model import Model
from bayeskit.numerics import UNIT, Interval, Numeric
from bayeskit.numerics.point import confine
from bayeskit.priors import Arcsine, Prior
from bayeskit.priors.beta import log_chances_of_result
from bayeskit.symbolic.tape import stack

_ACCURACIES = ("sensitivity", "specificity")


def _perfect(slots: Mapping[str, object]) -> bool:
    return slots.get("sensitivity") == slots.get("specificity") == 1


def _transposed(logits: Numeric) -> Numeric:
    """Turn the table of results against the truth on its side.

    That swaps the logits of specificity, sensitivity and prevalence with those of the two
    predictive values and the share of positives, which alone the data bear on.
    """
    second, first, share = (logits[..., index] for index in range(3))
    both, only_row = (log_expit(share) + log_expit(sign * first) for sign in (1, -1))
    neither, only_column = (log_expit(-share) + log_expit(sign * second) for sign in (1, -1))
    column = np.logaddexp(both, only_column) - np.logaddexp(neither, only_row)
    return stack([neither - only_row, both - only_column, column])


class DrugTest(Binomial):
    factory, names = "drug_testing", ("positives", "tested")
    ranges: ClassVar[Mapping[str, Interval]] = dict.fromkeys(("theta", *_ACCURACIES), UNIT)

    def extended(self, positives: int, tested: int) -> Likelihood:
        return self + self.of(positives, tested)

    def describe(self) -> str:
        return (
            f"{self.successes:,.0f} of {self.trials:,.0f} tested positive. "
            "With prevalence theta, each does so with chance "
            "theta * sensitivity + (1 - theta) * (1 - specificity) (binomial)."
        )

    def log_chances(self, at: Points) -> tuple[Numeric, Numeric]:
        return log_chances_of_result(at["theta"], at["sensitivity"], at["specificity"])

    def chance(self, values: Values) -> Numeric:
        theta = values["theta"]
        return theta * values["sensitivity"] + (1 - theta) * (1 - values["specificity"])

    def check(self, slots: Slots) -> None:
        match slots["sensitivity"], slots["specificity"]:
            case float(sensitivity), float(specificity) if sensitivity + specificity <= 1:
                raise InputError(
                    f"sensitivity={sensitivity:g} and specificity={specificity:g} describe a test "
                    "no better than chance. Was an error rate given in place of an accuracy?"
                )

    def decay(self, name: str, slots: Slots) -> Interval:
        if name != "theta":
            return 0.0, 0.0
        # A result rules out a bound only if the test cannot give it by mistake.
        true_positives = self.successes if slots["specificity"] == 1 else 0.0
        true_negatives = self.failures if slots["sensitivity"] == 1 else 0.0
        return true_positives, true_negatives

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        if name != "theta" or not all(arguments.is_number(slots[key]) for key in _ACCURACIES):
            return None
        if _perfect(slots):
            return super().jeffreys(name, slots)
        known = {key: arguments.probability(key, slots[key], ends=True) for key in _ACCURACIES}
        self.check(known)
        return Arcsine(1 - known["specificity"], known["sensitivity"])

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        return super().conjugate(name, prior, known) if _perfect(known) else None

    def hints(self, name: str) -> list[float]:
        # Either the carriers or the others can account for the positives.
        (share,) = super().hints(name)
        return [share, 1 - share]

    def guide(self, name: str, at: Points) -> tuple[Numeric, Numeric] | None:
        """Many tests pin the share of positives, so that the accuracies all but fix theta."""
        if name != "theta" or not self.trials:
            return None
        share = (self.successes + 0.5) / (self.trials + 1)
        error = (share * (1 - share) / (self.trials + 1)) ** 0.5
        false, true = 1 - at["specificity"].x, at["sensitivity"].x
        gain = np.hypot(true - false, error)  # stays positive for a test that tells nothing
        return confine((share - false) * (true - false) / np.square(gain), error / gain, *UNIT)

    def untangling(self, slots: Slots) -> Callable[[Numeric], Numeric] | None:
        free = (
            isinstance(slot, Prior) and slot.support == UNIT and not slot.hyperpriors
            for slot in slots.values()
        )
        return _transposed if all(free) else None

    def notes(self, slots: Slots) -> list[str]:
        unknown = [name for name, slot in slots.items() if isinstance(slot, Prior)]
        name = "theta (the prevalence)" if unknown[:1] == ["theta"] else " or ".join(unknown)
        if len(unknown) > 1 and self.trials:
            reason = "they fix the share of positives, but not how much of it is test error"
            return [unidentified(name, reason)]
        return [unidentified(name, "nobody was tested")] if unknown and not self.trials else []

    def experiment(self, values: Values, size: float | None = None) -> Experiment | None:
        rates = np.subtract(1, values["specificity"]), values["sensitivity"]
        return trials_experiment(self.trials if size is None else size, *rates)


def drug_testing(
    positives: int,
    tested: int,
    prior: object = "flat",
    sensitivity: object = 1,
    specificity: object = 1,
) -> Model:
    """The prevalence ``theta`` of drug use, from a test that may be imperfect.

    Parameters
    ----------
    positives, tested
        The counts.
    prior
        The prior on ``theta``.
    sensitivity, specificity
        The chance that the test is right for a user, and for a non-user: a number or a prior.

    Examples
    --------
    >>> model = bk.drug_testing(15, 100, "Beta(3.4, 23)", sensitivity=0.9, specificity=0.95)
    >>> round(bk.fit(model, method="exact")["theta"].mean(), 5)
    0.11875
    """
    test = DrugTest.of(positives, tested)
    return Model.of(test, theta=prior, sensitivity=sensitivity, specificity=specificity)
