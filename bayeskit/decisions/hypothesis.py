"""Weighing a null hypothesis against its alternative."""

from __future__ import annotations

import math
from dataclasses import dataclass

from scipy.special import expit, logit

from bayeskit import arguments
from bayeskit.claims import (
    INDEPENDENCE,
    TIE,
    Estimate,
    Event,
    bayes_factor,
    evidence_in_words,
    prior_odds,
)
from bayeskit.errors import InputError
from bayeskit.fitting import Fit, require_fit
from bayeskit.formatting import Displayed, Table
from bayeskit.model import has_proper_prior, tested_priors
from bayeskit.numerics import UNIT, inside

_DERIVED_NULL_NOTE = (
    "Under the null, the parameters have their prior given that {}. The same null stated through "
    "another derived quantity implies another prior, and so another Bayes factor."
)


@dataclass(frozen=True, repr=False)
class HypothesisTest(Displayed):
    """The result of `hypothesis_test`. Errors are Monte Carlo standard errors, 0 if exact."""

    null: Event
    prior_null: float  # NaN under an improper prior
    cutoff: float  # the null is rejected when its probability is below this
    probability: Estimate
    factor: Estimate | None  # BF10
    note: str = ""

    @property
    def _factor(self) -> Estimate:
        if self.factor is None:
            raise InputError(
                "A Bayes factor is undefined under an improper prior. Give the tested quantity a "
                "proper one, or read .prob_null."
            )
        return self.factor

    @property
    def bf10(self) -> float:
        """The Bayes factor against the null."""
        return self._factor.value

    @property
    def bf01(self) -> float:
        """The Bayes factor for the null."""
        return self._factor.reciprocal().value

    @property
    def bf10_error(self) -> float:
        return self._factor.error

    @property
    def bf01_error(self) -> float:
        return self._factor.reciprocal().error

    @property
    def bound(self) -> str | None:
        """``"lower"`` or ``"upper"`` if `bf10` is only such a bound."""
        return (None, "lower", "upper")[self._factor.bound]

    @property
    def prob_null(self) -> float:
        """The posterior probability of the null."""
        return self.probability.value

    @property
    def prob_null_error(self) -> float:
        return self.probability.error

    @property
    def reject(self) -> bool:
        """Whether rejecting the null has a lower expected cost than keeping it."""
        return self.prob_null < self.cutoff * (1 - TIE)

    @property
    def sentence(self) -> str:
        low, high = self.probability.plausible
        doubt = " The draws cannot settle this: fit with more." * (low < self.cutoff < high)
        weight = ""
        if self.factor:
            words = evidence_in_words(self.factor, "the null")
            weight = f"The data give {words} (BF10 is {self.factor.text()}). "
        return (
            f"{weight}The null {self.null} has a probability of "
            f"{self.probability.text(self.cutoff)}. At these costs the line is {self.cutoff:.3g}, "
            f"so it is cheaper to {'reject' if self.reject else 'keep'} it.{doubt}"
        )

    def _blocks(self) -> list[str | Table]:
        if self.factor is None:
            return [self.sentence, "Bayes factors are undefined under an improper prior."]
        factors = {"BF10, against the null": self.factor, "BF01, for it": self.factor.reciprocal()}
        rows = [[name, bf.text(), bf.error_text] for name, bf in factors.items()]
        before = f"{self.prior_null:.3g}"
        before = Estimate(self.prior_null).text() if before == "1" else before
        prior = ["prior probability of the null", before, ""]
        return [self.sentence, Table(["", "value", "error"], [*rows, prior]), self.note]


def hypothesis_test(
    fit: Fit, null: str, costs: tuple[float, float] = (1, 1), prior_null: float | None = None
) -> HypothesisTest:
    """Return Bayes factors, the null's posterior probability, and the least costly decision.

    Parameters
    ----------
    fit
        Its prior, off the null, is the alternative.
    null
        A point, one side or an interval: ``"theta = 0.5"``, ``"theta <= 0.6"``,
        ``"0.45 < theta < 0.55"``. Also a regression's whole term, as in ``"wool:tension = 0"``, and
        a table's ``"independence"``.
    costs
        Of rejecting a true null (type I), and of keeping a false one (type II).
    prior_null
        The null's prior probability: by default the prior's own mass, or 0.5 for a point of a
        continuous quantity.

    Examples
    --------
    >>> fit = bk.fit(bk.patty_tasting(13, 16), method="exact")
    >>> test = bk.hypothesis_test(fit, null="theta = 0.5")
    >>> round(test.bf10, 4), test.reject
    (6.884, True)
    """
    model, event = require_fit(fit).model, Event.of(null)
    event.check(model)
    prices = arguments.positives("costs", costs)
    if len(prices) != 2:
        raise InputError(f"costs={costs} needs two numbers: of a type I and of a type II error.")
    cutoff = float(expit(math.log(prices[1]) - math.log(prices[0])))
    if prior_null is not None:
        prior_null = arguments.probability("prior_null", prior_null)
    elif event.is_sharp(model):
        prior_null = 0.5

    testable = prior_null or has_proper_prior(model, event.quantity)
    factor = bayes_factor(fit, event) if testable else None
    if factor is None:
        posterior = event.posterior(fit, exactly=True)
        return HypothesisTest(event, math.nan, cutoff, event.probability(posterior), None)
    log_odds_against = prior_odds(model, event).value if prior_null is None else -logit(prior_null)
    chance = float(inside(expit(-log_odds_against - math.log(factor.value)), UNIT))
    error = chance * (1 - chance) * factor.error / factor.value
    probability = Estimate(chance, error, -factor.bound)
    before = prior_null or float(inside(expit(-log_odds_against), UNIT))
    is_derived_point = event.is_sharp(model) and not (
        tested_priors(model, event.quantity) or event.text == INDEPENDENCE
    )
    note = _DERIVED_NULL_NOTE.format(event) if is_derived_point else ""
    note = note or model.likelihood.note_on_null(event.quantity)
    return HypothesisTest(event, before, cutoff, probability, factor, note)
