"""Prevalence, seen through a test that can be wrong."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError, located
from bayeskit.factories.parts.binomial import Binomial, trials_experiment
from bayeskit.factories.parts.normal import estimate_statistics, from_statistics
from bayeskit.factories.parts.tails import unidentified
from bayeskit.factories.proportion import Proportion
from bayeskit.model import (
    RATE,
    Experiment,
    Likelihood,
    Model,
    Observed,
    Points,
    Rng,
    SamplerHints,
    Slots,
    Values,
    Variable,
)
from bayeskit.numerics import UNIT, Floats, Interval
from bayeskit.priors import Arcsine, Beta, Prior, log_chances_of_result
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor


_ACCURACIES = ("sensitivity", "specificity")
_RARE = 0.1  # share of positives


def _perfect(slots: Mapping[str, object]) -> bool:
    return slots.get("sensitivity") == slots.get("specificity") == 1


def _validation(**accuracies: Any) -> dict[str, Proportion]:
    """Return the validation data of each accuracy that is given as (correct results, samples)."""
    found = {}
    for name, counts in accuracies.items():
        if isinstance(counts, tuple | list | np.ndarray) and np.ndim(counts):
            with located(f"{name}={counts!r:.60}"):
                if len(counts) != 2:
                    raise InputError("Validation counts are a pair: (correct results, samples).")
                found[name] = Proportion.of(*counts)
    return found


@dataclass(frozen=True, eq=False)
class DrugTest(Binomial):
    validation: Mapping[str, Proportion] = field(default_factory=dict)  # by accuracy
    factory, names = "drug_testing", ("positives", "tested")
    parameters: ClassVar[Mapping[str, Variable]] = dict.fromkeys(("theta", *_ACCURACIES), RATE)

    @staticmethod
    def build(given: Given) -> PyMCModel:
        import pymc as pm

        from bayeskit.graph import log_add, written_as

        with pm.Model(model=None) as model:
            theta, sensitivity, specificity = map(given.parameter, DrugTest.parameters)
            # In logs, a chance within rounding of 0 or 1 keeps its digits.
            ill, well = theta.log(), (-theta).log1p()
            positive = log_add(ill + sensitivity.log(), well + (-specificity).log1p())
            negative = log_add(ill + (-sensitivity).log1p(), well + specificity.log())
            plain = theta * sensitivity + (1 - theta) * (1 - specificity)
            chance = written_as(pm.math.sigmoid(positive - negative), plain)
            tested, positives = given.count("tested"), given.observed("positives")
            pm.Binomial("positives", tested, chance, observed=positives)
            for name, accuracy in zip(_ACCURACIES, (sensitivity, specificity), strict=True):
                if f"{name}_correct" in given:
                    samples = given.count(f"{name}_samples")
                    correct = given.observed(f"{name}_correct")
                    pm.Binomial(f"{name}_correct", samples, accuracy, observed=correct)
        return model

    @property
    def arguments(self) -> dict[str, Any]:
        pairs = {
            name: (counts.successes, counts.trials) for name, counts in self.validation.items()
        }
        return super().arguments | pairs

    @property
    def observed(self) -> Mapping[str, Observed]:
        correct = {
            f"{name}_correct": Observed(counts.successes)
            for name, counts in self.validation.items()
        }
        return {**super().observed, **correct}

    @property
    def data(self) -> Data:
        samples = {f"{name}_samples": counts.trials for name, counts in self.validation.items()}
        return {**super().data, **samples}

    def extended(
        self, positives: int, tested: int, sensitivity: Any = None, specificity: Any = None
    ) -> Likelihood:
        validation = dict(self.validation)
        for name, more in _validation(sensitivity=sensitivity, specificity=specificity).items():
            validation[name] = validation.get(name, Proportion(0.0, 0.0)) + more
        return replace(self + self.of(positives, tested), validation=validation)

    def describe(self) -> str:
        return (
            f"{self.successes:,.0f} of {self.trials:,.0f} tested positive. "
            "With prevalence theta, each does so with chance "
            "theta * sensitivity + (1 - theta) * (1 - specificity) (binomial)."
        ) + "".join(
            f" In validating its {name}, the test was right in {counts.successes:,.0f} of "
            f"{counts.trials:,.0f} samples."
            for name, counts in self.validation.items()
        )

    def log_likelihood(self, at: Points) -> Floats:
        each = (
            counts.log_likelihood({"theta": at[name]}) for name, counts in self.validation.items()
        )
        return super().log_likelihood(at) + sum(each)

    def simulate(self, rng: Rng, values: Values) -> DrugTest:
        validation = {
            name: counts.simulate(rng, {"theta": values[name]})
            for name, counts in self.validation.items()
        }
        return replace(super().simulate(rng, values), validation=validation)

    def log_chances(self, at: Points) -> tuple[Floats, Floats]:
        return log_chances_of_result(at["theta"], at["sensitivity"], at["specificity"])

    def chance(self, values: Values) -> Floats:
        theta = values["theta"]
        return theta * values["sensitivity"] + (1 - theta) * (1 - values["specificity"])

    def check(self, slots: Slots) -> None:
        for name, counts in self.validation.items():
            if (slots[name] == 1 and counts.failures) or (slots[name] == 0 and counts.successes):
                raise InputError(
                    f"{name}={slots[name]:g} is impossible: in validation the test was right in "
                    f"{counts.successes:,.0f} of {counts.trials:,.0f} samples. Give {name} a prior."
                )
        match slots["sensitivity"], slots["specificity"]:
            case float(sensitivity), float(specificity) if sensitivity + specificity <= 1:
                raise InputError(
                    f"sensitivity={sensitivity:g} and specificity={specificity:g} describe a test "
                    "no better than chance. Was an error rate given in place of an accuracy?"
                )

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        if name != "theta":
            counts = self.validation.get(name, Proportion(0.0, 0.0))
            return counts.successes, counts.failures
        # A result rules out a bound only if the test cannot give it by mistake.
        true_positives = self.successes if slots["specificity"] == 1 else 0.0
        true_negatives = self.failures if slots["sensitivity"] == 1 else 0.0
        return true_positives, true_negatives

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        if name in self.validation:
            return Beta(0.5, 0.5)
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
        if name in self.validation:
            return self.validation[name].hints("theta")
        # Either the carriers or the others can account for the positives.
        (share,) = super().hints(name)
        return [share, 1 - share]

    @property
    def sampler_hints(self) -> SamplerHints:
        share = (self.successes + 0.5) / (self.trials + 1)
        error = (share * (1 - share) / (self.trials + 1)) ** 0.5
        rare = "sensitivity" in self.validation and self.successes < _RARE * self.trials
        return SamplerHints(
            estimate_statistics("share", share, error) if self.trials else {},
            approximations=self.approximations,
            involution=_transposed_keeping_sensitivity if rare else _transposed,
        )

    @staticmethod
    def approximations(given: Given) -> Mapping[str, tuple[Tensor, Tensor]]:
        """Approximate theta given the accuracies, by inverting the share of positives."""
        from bayeskit.graph import Approximation

        if not (found := from_statistics(given, "share")):
            return {}
        share, error = found["share"]
        false, true = 1 - given.parameter("specificity"), given.parameter("sensitivity")
        gain = (true - false) ** 2 + error**2  # stays positive for a test that tells nothing
        theta = Approximation((share - false) * (true - false) / gain, error / gain**0.5)
        return {"theta": theta.confined(UNIT)}

    def _unvalidated(self, slots: Slots) -> list[str]:
        validated = [name for name, counts in self.validation.items() if counts.trials]
        return [name for name in slots if isinstance(slots[name], Prior) and name not in validated]

    def notes(self, slots: Slots) -> list[str]:
        unknown = self._unvalidated(slots)
        name = "theta (the prevalence)" if unknown[:1] == ["theta"] else " or ".join(unknown)
        if len(unknown) > 1 and self.trials:
            reason = "they fix the share of positives, but not how much of it is test error"
            return [unidentified(name, reason)]
        return [unidentified(name, "nobody was tested")] if unknown and not self.trials else []

    def experiment(self, values: Values, size: float) -> Experiment:
        rates = np.subtract(1, values["specificity"]), values["sensitivity"]
        return trials_experiment(size, *rates)

    def observed_experiment(self, values: Values) -> Experiment | None:
        """With validation counts, no one number sums up the data."""
        return None if self.validation else super().observed_experiment(values)


def _transposed(values: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """Reparameterise by transposing the two-by-two table of test results against the truth.

    That swaps the logits of prevalence, sensitivity and specificity with those of the share of
    positives, which alone the data inform, and of the two predictive values.
    """
    import pytensor.tensor as pt

    def log_cell(row: Tensor, within_row: Tensor) -> Tensor:
        return -pt.softplus(-row) - pt.softplus(-within_row)

    theta, sensitivity, specificity = (values[name] for name in DrugTest.parameters)
    true_positive, false_negative = log_cell(theta, sensitivity), log_cell(theta, -sensitivity)
    true_negative, false_positive = log_cell(-theta, specificity), log_cell(-theta, -specificity)
    first, second = true_positive - false_positive, true_negative - false_negative
    share = false_positive + pt.softplus(first) - false_negative - pt.softplus(second)
    return {"theta": share, "sensitivity": first, "specificity": second}


def _transposed_keeping_sensitivity(values: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """Reparameterise like `_transposed`, but ignore false negatives and keep the sensitivity.

    Where few have the condition, few are missed, so the data still inform one coordinate alone.
    """
    import pytensor.tensor as pt

    theta, sensitivity, specificity = (values[name] for name in DrugTest.parameters)
    log_sensitivity = -pt.softplus(-sensitivity)
    true_to_false_positive = theta + log_sensitivity + pt.softplus(specificity)
    true_negative_to_positive = specificity - pt.softplus(true_to_false_positive)
    return {
        "theta": true_negative_to_positive - log_sensitivity,
        "sensitivity": sensitivity,
        "specificity": true_to_false_positive,
    }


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
        The chance that the test is right for a user, and for a non-user: a number, a prior, or
        validation counts such as ``(103, 122)`` for 103 right in 122. Counts are data, so they stay
        under any prior. The accuracy's prior is then flat, until `Model.with_priors` sets another.

    Examples
    --------
    >>> model = bk.drug_testing(15, 100, "Beta(3.4, 23)", sensitivity=0.9, specificity=0.95)
    >>> round(bk.fit(model, method="exact")["theta"].mean(), 5)
    0.11875
    """
    accuracies = {"sensitivity": sensitivity, "specificity": specificity}
    test = replace(DrugTest.of(positives, tested), validation=_validation(**accuracies))
    return Model.of(test, theta=prior, **accuracies | dict.fromkeys(test.validation, "flat"))
