"""The result of `sensitivity`: a finished comparison, and all that can be asked of it.

The fits, the claim and the verdict are in `verdict.Compared`. Each member here is computed on
first use, by the module that it calls.
"""

from __future__ import annotations

import math
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, wraps
from importlib import metadata
from typing import TYPE_CHECKING, Any

from bayeskit import progress
from bayeskit.claims import Claim
from bayeskit.compare import checks, printing, tables
from bayeskit.compare.choosing import for_another_claim
from bayeskit.compare.effect_likelihood import EffectLikelihood
from bayeskit.compare.effects import ByQuantity, Stated
from bayeskit.compare.labels import Labels
from bayeskit.compare.leave_one_out import predictive_scores
from bayeskit.compare.movement import without_printing_columns
from bayeskit.compare.paragraph import paragraph
from bayeskit.compare.prior_map import map_of_hardest_effect
from bayeskit.compare.skeptic import Skeptic, by_normal_curve, by_sampling, mildest_skeptic
from bayeskit.compare.verdict import NOT_REACHED, Compared
from bayeskit.compare.views import shared_likelihood
from bayeskit.errors import InputError
from bayeskit.formatting import Displayed, counted
from bayeskit.planning import Design, checked_design
from bayeskit.robustness import BASELINE, SYMBOLS, Bounds, Expected, Sweep, Words

if TYPE_CHECKING:
    import pandas as pd

_LIBRARIES = ("bayeskit", "pymc", "pytensor", "nutpie", "arviz-stats", "numpy", "scipy")


def _memoised[T](compute: Callable[[Sensitivity], T]) -> Callable[[Sensitivity], T]:
    """Keep a member's value in the result's ``memo``, from which it is saved with the rest."""

    @wraps(compute)
    def member(result: Sensitivity) -> T:
        if compute.__name__ not in result.memo:
            result.memo[compute.__name__] = compute(result)
        return result.memo[compute.__name__]

    return member


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Compared, Displayed):
    """The result of `sensitivity`. Everything is keyed by the prior's name, the baseline first.

    Attributes
    ----------
    verdict
        Whether the claim holds under every prior or, without one, whether results move.
    fits
        The fit under each prior.
    failures
        For each prior that could not be fitted, why.
    findings
        A Bayes factor's ``scans``, and the ``gaps``: each prior that could not be varied, with why.
    """

    title: str = ""
    labels: Mapping[str, object] = field(default_factory=dict)  # from a study file
    study: str = ""  # that file, as a report quotes it
    sweeps: tuple[Sweep, ...] = ()
    bounds: Bounds | None = None  # in place of the default ones among the checks
    design: Design | None = None

    # In words.

    @property
    def sentence(self) -> str:
        """The verdict and what it rests on, in words."""
        return f"{self.headline} {self.reasons()}"

    @property
    def headline(self) -> str:
        """The verdict as a sentence, which speaks of the model where likelihoods were compared."""
        return printing.headline(self)

    def reasons(self, words: Words = SYMBOLS) -> str:
        """Return the sentences that follow the headline, and say what the verdict rests on."""
        skeptic = self.quoted_skeptic if self.holds_apart_from_views else None
        return " ".join(printing.reasons(self, skeptic, words))

    @property
    def cautions(self) -> list[str]:
        """Sentences on the priors that were not varied, and on a Bayes factor's scan."""
        return list(printing.cautions(self.findings, SYMBOLS))

    @property
    def notes(self) -> list[str]:
        """What the data do not identify, and any fit that is exact because NUTS failed."""
        return printing.notes(self)

    @property
    def paragraph(self) -> str:
        """The methods and the finding in 100 to 250 words, to paste into a paper.

        It uses the result's `labels`. Give it others with `with_labels`.
        """
        return self.paragraph_in(self._labels)

    def paragraph_in(self, labels: Labels) -> str:
        words = labels.about(self.sole_effect)
        return paragraph(self, words, self.quoted_skeptic, self.software["bayeskit"])

    @property
    def _labels(self) -> Labels:
        return Labels.of(None, self.baseline.model, self.labels)

    def _blocks(self) -> list[Any]:
        origin = "The baseline comes from an existing trace."
        failed = [
            f"Under {name}: {why}" for name, why in self.failures.items() if why != NOT_REACHED
        ]
        notes = [origin] * self.baseline.diagnostics.from_trace + failed[:1] + self.notes
        extras = ", .failures" * bool(self.failures) + ", .loo" * bool(self.findings.other_models)
        more = f"See .table, .claims, .priors{extras} and .paragraph."
        table = printing.for_terminal(self, self._labels)
        count = counted(len(self.fits), "prior")
        return [self.sentence, table, " ".join(notes), f"{count} in all. {more}"]

    def _repr_html_(self) -> str:
        # Only a notebook calls this, and drawing belongs to the layer above.
        from bayeskit.reporting import map_as_html

        return super()._repr_html_() + map_as_html(self, self._labels)

    # As tables.

    def summary(self) -> pd.DataFrame:
        """Return the short table, with a row for each prior on the `shortlist`.

        It has the ``priors`` as text; the ``median`` and the 95% interval, ``lower`` to ``upper``,
        of the ``quantity``; and with a claim, its ``value``, ``mcse`` and ``outcome``.

        Examples
        --------
        >>> trial = bk.published_estimate(0.75, interval=(0.55, 1.02), ratio=True)
        >>> claim = "P(ratio < 1) >= 0.95"
        >>> result = bk.sensitivity(trial, claim=claim, plausible=0.6, method="exact")
        >>> result.summary()["value"].round(3).to_dict()  # doctest: +NORMALIZE_WHITESPACE
        {'baseline': 0.966, 'ratio: skeptic': 0.948, 'ratio: enthusiast': 0.98,
         'ratio: pessimist': 0.957}
        """
        return tables.summary(self)

    @property
    def table(self) -> pd.DataFrame:
        """One row per prior and quantity. ``lower`` and ``upper`` bound the central 95%.

        ``shift`` is the change in the median over half the baseline's central 68% interval, and
        ``width_ratio`` compares those intervals.
        """
        return without_printing_columns(self._all_rows())

    @property
    def claims(self) -> pd.DataFrame:
        """The claim under each prior. Where it is not ``settled``, it is too close to call.

        ``value_bound`` says what is known of a ``value`` that is not measured, such as a share
        of the draws that is 0 or 1. For claims joined by "and", ``value`` is the margin of the one
        that decides, and each has a column of its own.
        """
        return tables.claims(self)

    def probabilities(
        self, thresholds: Sequence[float], quantity: str | None = None
    ) -> pd.DataFrame:
        """Return the chance of lying beyond each threshold, on the claim's side, under each prior.

        The rows are those of `summary`. Name the ``quantity`` if the claim is about several.
        """
        return tables.probabilities(self, thresholds, quantity)

    @property
    def ranking(self) -> pd.DataFrame:
        """Parameters by how much their prior matters, the most first, with the prior that shows it.

        It counts the priors that change one parameter alone. ``claim_change`` is on the log scale
        for a Bayes factor, and 0 if Monte Carlo error could explain it. ``severity`` is the
        movement over the most that counts as robust.
        """
        return tables.ranking(self)

    # Under every normal prior on the effect.

    @cached_property
    def _likelihoods(self) -> list[EffectLikelihood]:
        effects = (effect for effect in self.findings.effects if effect.claim and effect.has_centre)
        found = (shared_likelihood(effect, self.alternatives, self.fits) for effect in effects)
        return [likelihood for likelihood in found if likelihood]

    @property
    @_memoised
    def skeptic(self) -> Skeptic | None:
        """The widest skeptical normal prior under which the claim is rejected, if there is one.

        It is centred on no effect or on the claim's threshold, whichever favours the claim less.
        If it is too narrow to reach by reweighting, it is a rough guess; see `sample_skeptic`.
        """
        return self.quoted_skeptic or mildest_skeptic(self._likelihoods, by_normal_curve)

    def sample_skeptic(self) -> Skeptic | None:
        """Measure a `skeptic` that is too firm for the draws, by sampling the model under it."""
        if self.skeptic and math.isnan(self.skeptic.error):
            with progress.job("Finding the skeptic"):
                sampling = partial(by_sampling, self.baseline)
                self.memo["skeptic"] = mildest_skeptic(self._likelihoods, sampling)
        return self.skeptic

    @property
    @_memoised
    def quoted_skeptic(self) -> Skeptic | None:
        """The `skeptic` that `sentence` quotes, or None if finding it would need more sampling."""
        saved = self.memo.get("skeptic")  # all that a file from 0.2.0 has
        return saved or mildest_skeptic(self._likelihoods)

    @property
    @_memoised
    def map(self) -> Sweep | None:
        """The claim under every normal prior on its effect, by ``centre`` and ``prior_sd``.

        The centre is in the effect's own units, and the sd on its unbounded scale. Values are NaN
        where the draws cannot answer, and ``contradicted`` marks the priors that the data rule out.
        Of several effects, it is for the one whose views test the claim hardest. It is None
        without a claim about a probability or a mean.
        """
        return map_of_hardest_effect(self, self._likelihoods)

    # Further checks.

    @property
    def checks(self) -> Mapping[str, Any]:
        """The further checks that apply to the baseline, computed on first use.

        The keys are among ``power_scale``, ``bounds``, ``prior_conflict``, ``prior_sample_size``,
        ``prior_probability`` (the claim's, before the data; if it is simulated, its error is
        ``prior_mcse``), ``predictive_check`` and, for a meta-analysis, ``leave_one_out``.
        """
        if "checks" not in self.memo:
            with progress.job("Checking"):
                of_fit = checks.of_fit(self, with_bounds=not self.bounds)
                self.memo["checks"] = self._checks_of_prior | of_fit
        return self.memo["checks"] | ({"bounds": self.bounds} if self.bounds else {})

    def sample_checks(self) -> Mapping[str, Any]:
        """Return the `checks`, with any that need NUTS and so are not computed on reading."""
        if "leave_one_out" not in self.checks:
            with progress.job("Checking"):
                self.memo["checks"] = checks.by_sampling(self) | self.memo["checks"]
        return self.checks

    @property
    def priors(self) -> pd.DataFrame:
        """Each prior as text, its reason, and those of `checks` that need no fit."""
        if "priors" not in self.memo:
            self.memo["priors"] = checks.by_prior(self, self._checks_of_prior)
        return self.memo["priors"].copy()

    @cached_property
    def _checks_of_prior(self) -> dict[str, float]:
        return checks.of_prior(self.baseline.model, self.claim)

    @property
    @_memoised
    def loo(self) -> pd.DataFrame | None:
        """The leave-one-out scores, if an alternative has another likelihood; else None.

        A higher ``elpd`` predicts better. ``elpd_diff`` is from the baseline, with the error
        ``dse``; it is NaN where one model gives an observation a density and the other a
        probability. A score is unreliable if the largest ``pareto_k`` is above 0.7.
        """
        fits = {n: fit for n, fit in self.fits.items() if self.alternatives[n].other_likelihood}
        return predictive_scores({BASELINE: self.baseline, **fits}) if fits else None

    @property
    @_memoised
    def expectations(self) -> Mapping[str, Mapping[str, Expected]]:
        """What the few most telling alternatives expect of each summary of the data."""
        return checks.expectations(self)

    @property
    @_memoised
    def software(self) -> Mapping[str, str]:
        """The versions that computed this result."""
        libraries = {name: metadata.version(name) for name in _LIBRARIES}
        return libraries | {"Python": platform.python_version()}

    # Copies.

    def with_claim(
        self, claim: str, plausible: ByQuantity = None, null: ByQuantity = None
    ) -> Sensitivity:
        """Return the result for another claim, under the same priors and from the same draws.

        It gets views of its own, and an automatic set gains whatever else it calls for. What was
        said of the same quantity in ``plausible`` and ``null`` carries over, unless given anew.

        Examples
        --------
        >>> result = bk.sensitivity(bk.patty_tasting(13, 16), ["jeffreys"], method="exact")
        >>> result.with_claim("E(theta) > 0.7 and P(theta / (1 - theta) > 1) >= 0.99").verdict
        'holds'
        """
        parsed = Claim.of(claim)
        comparison, findings = for_another_claim(self, parsed, Stated(plausible, null))
        return replace(
            self,
            alternatives=comparison.alternatives,
            fits=self.fits if comparison.fits == self.fits else comparison.fits,
            failures=comparison.failures,
            claim=parsed,
            estimates=comparison.estimates,
            bounds=self.bounds if self.bounds and self.bounds.claim == parsed else None,
            study="",
            findings=findings,
            memo={"software": self.software, "loo": self.loo},
        )

    def with_labels(self, labels: Mapping[str, object]) -> Sensitivity:
        """Return a copy that uses these names and units, given as in `report`."""
        Labels.of(labels, self.baseline.model)
        return replace(self, labels={**self.labels, **labels}, study="")

    def with_sweep(self, sweep: Sweep) -> Sensitivity:
        """Return a copy whose report draws this sweep too."""
        if not isinstance(sweep, Sweep):
            raise InputError(f"Expected the result of bk.sweep, not a {type(sweep).__name__}.")
        if not sweep.model.has_data_of(self.baseline.model):
            theirs = sweep.model.likelihood.describe()
            raise InputError(f"This sweep is of another model or other data: {theirs}")
        return replace(self, sweeps=(*self.sweeps, sweep), study="")

    def with_design(self, design: Design) -> Sensitivity:
        """Return a copy whose report shows what each prior does to this design."""
        return replace(self, design=checked_design(design, self.baseline.model), study="")
