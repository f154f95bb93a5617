"""The result of a comparison, which holds the fits and gives the verdict.

Its tables, checks, skeptic and map are computed on first use, each in a module of its own.
"""

from __future__ import annotations

import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import metadata
from typing import TYPE_CHECKING, Any

from bayeskit import progress
from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import Estimate
from bayeskit.compare import checks, printing, tables, verdict
from bayeskit.compare.effect_likelihood import EffectLikelihood
from bayeskit.compare.effects import ByQuantity, Stated
from bayeskit.compare.findings import Findings, add_alternatives, resumed
from bayeskit.compare.leave_one_out import predictive_scores
from bayeskit.compare.movement import (
    shared_quantities,
)
from bayeskit.compare.prior_map import map_of_hardest_effect
from bayeskit.compare.skeptic import Skeptic, mildest
from bayeskit.compare.verdict import Verdict
from bayeskit.compare.views import shared_likelihood
from bayeskit.errors import InputError
from bayeskit.fitting import Fit
from bayeskit.formatting import Displayed, listed
from bayeskit.model.lookup import locate, variable_names
from bayeskit.planning.design import Design, checked_design
from bayeskit.robustness.alternatives import BASELINE, TOGETHER, Alternative
from bayeskit.robustness.bounds import Bounds
from bayeskit.robustness.prior_predictive import Expected, of_a_few
from bayeskit.robustness.sweep.result import Sweep
from bayeskit.robustness.words import SYMBOLS, Words

if TYPE_CHECKING:
    import pandas as pd

_LIBRARIES = ("bayeskit", "pymc", "pytensor", "nutpie", "arviz-stats", "numpy", "scipy")
_MOST_SHOWN, _MOST_ROWS = 6, 30  # quantities in a table, and its rows in a terminal


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Displayed):
    """The result of `sensitivity`. Everything is keyed by the prior's name, the baseline first.

    Attributes
    ----------
    fits
        The fit under each prior.
    failures
        For each prior that could not be fitted, why.
    findings
        A Bayes factor's ``scans``, and the ``gaps``: each prior that could not be varied, with why.
    """

    alternatives: Mapping[str, Alternative]
    fits: Mapping[str, Fit]
    failures: Mapping[str, str]
    claim: Claim | None
    estimates: Mapping[str, Estimate]  # of the claim
    exact_movement: bool = False  # the draws left the verdict in doubt, so exact posteriors decide
    title: str = ""
    labels: Mapping[str, object] = field(default_factory=dict)  # from a study file
    study: str = ""  # that file, as a report quotes it
    sweeps: tuple[Sweep, ...] = ()
    bounds: Bounds | None = None  # in place of the default ones among the checks
    findings: Findings = field(default_factory=Findings)
    design: Design | None = None
    memo: dict[Any, Any] = field(default_factory=dict)  # costly results; saved with the rest

    @property
    def baseline(self) -> Fit:
        return self.fits[BASELINE]

    @property
    def seed(self) -> int:
        return self.baseline.seed

    def _memoised[T](self, key: object, compute: Callable[[], T]) -> T:
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]

    @cached_property
    def _shared_rows(self) -> pd.DataFrame:
        return tables.statistics(self.fits, self.exact_movement, groups=False)

    def _all_rows(self) -> pd.DataFrame:
        return tables.statistics(self.fits, self.exact_movement, groups=True)

    def rows_of(self, quantity: str) -> pd.DataFrame:
        """Return one quantity's rows of `table`, with the columns that printing needs too."""
        model = self.baseline.model
        if locate(model, quantity)[0] not in variable_names(model):
            key = "rows", quantity
            return self._memoised(key, lambda: tables.statistics_of_expression(self.fits, quantity))
        rows = self._shared_rows
        rows = rows if (rows["parameter"] == quantity).any() else self._all_rows()
        return rows[rows["parameter"] == quantity]

    @property
    def table(self) -> pd.DataFrame:
        """One row per prior and quantity. ``lower`` and ``upper`` bound the central 95%.

        ``shift`` is the change in the median over half the baseline's central 68% interval, and
        ``width_ratio`` compares those intervals.
        """
        return tables.public(self._all_rows())

    @property
    def claims(self) -> pd.DataFrame:
        """The claim under each prior. Where it is not ``settled``, it is too close to call.

        ``value_bound`` says what is known of a ``value`` that is not measured, such as a share
        of the draws that is 0 or 1. For claims joined by "and", ``value`` is the margin of the one
        that decides, and each has a column of its own.
        """
        return tables.claims(self.claim, self.estimates, self.parts)

    @cached_property
    def parts(self) -> Mapping[Claim, Mapping[str, Estimate]]:
        """Each of the claims that "and" joins, with its value under each prior."""
        if not self.claim or len(self.claim.parts) == 1:
            return {self.claim: self.estimates} if self.claim else {}
        return {
            part: {name: part.evaluate(fit, exactly=True) for name, fit in self.fits.items()}
            for part in self.claim.parts
        }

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
        comparison = resumed(self.alternatives, self.fits, self.failures, parsed, self.findings)
        model, before = self.baseline.model, self.findings
        kept = before.stated.about(model, parsed, list(before.effects))
        stated = kept.updated(Stated(plausible, null).checked(model))
        findings = add_alternatives(comparison, before.automatic, stated, self.fits)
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

    @cached_property
    def _likelihoods(self) -> list[EffectLikelihood]:
        effects = (effect for effect in self.findings.effects if effect.claim and effect.has_centre)
        found = (shared_likelihood(effect, self.alternatives, self.fits) for effect in effects)
        return [likelihood for likelihood in found if likelihood]

    @property
    def skeptic(self) -> Skeptic | None:
        """The widest normal prior at the centre of doubt under which the claim is rejected, if any.

        If that is too firm for the draws at hand, the model is sampled under it.
        """
        found = self.quoted_skeptic
        return self._memoised("skeptic", lambda: found or mildest(self._likelihoods, self.baseline))

    @property
    def quoted_skeptic(self) -> Skeptic | None:
        """The `skeptic`, where it takes no more sampling to find."""
        saved = self.memo.get("skeptic")  # all that a file from 0.2.0 has
        return self._memoised("quoted_skeptic", lambda: saved or mildest(self._likelihoods))

    @property
    def takes_a_skeptic(self) -> bool:
        """Whether the claim holds under every prior but, perhaps, the three views."""
        claim, fitted = self.claim, self.alternatives
        others = (e.value for name, e in self.estimates.items() if not fitted[name].is_view)
        return claim is not None and all(map(claim.met_by, others))

    @property
    def map(self) -> Sweep | None:
        """The claim under every normal prior on its effect, by ``centre`` and ``prior_sd``.

        The centre is in the effect's own units, and the sd on its unbounded scale. Values are NaN
        where the draws cannot answer, and ``contradicted`` marks the priors that the data rule out.
        Of several effects, it is for the one whose views test the claim hardest. It is None
        without a claim about a probability or a mean.
        """

        def compute() -> Sweep | None:
            order = verdict.most_telling(self.claim, self.estimates) if self.claim else []
            ordered = {name: self.alternatives[name] for name in order}
            return map_of_hardest_effect(
                self._likelihoods, ordered, self.fits, self.findings.effects
            )

        return self._memoised("map", compute)

    @property
    def shortlist(self) -> list[str]:
        """The baseline, the views, any named priors, the hardest other one, and all weakened."""
        is_named = not self.findings.automatic
        others = [name for name in self.fits if name != BASELINE]
        chosen = {n for n in others if is_named or self.alternatives[n].is_view or n == TOGETHER}
        if self.claim:
            ranked = verdict.most_telling(self.claim, self.estimates)
        else:
            ranked = list(self.movements["prior"].unique())
        chosen.update([name for name in ranked if name not in chosen][:1])
        return [BASELINE, *(name for name in others if name in chosen)]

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
        effects = [effect.written for effect in self.findings.effects]
        quantity = [*self.claimed, *effects, *self.movements["parameter"], *self.quantities][0]
        shown = {name: self.alternatives[name] for name in self.shortlist}
        return tables.summary(quantity, self.rows_of(quantity), shown, self.claim, self.estimates)

    def probabilities(
        self, thresholds: Sequence[float], quantity: str | None = None
    ) -> pd.DataFrame:
        """Return the chance of lying beyond each threshold, on the claim's side, under each prior.

        The rows are those of `summary`. Name the ``quantity`` if the claim is about several.
        """
        fits = {name: self.fits[name] for name in self.shortlist}
        return tables.probabilities(fits, self.claim, self.findings.effects, thresholds, quantity)

    @cached_property
    def movements(self) -> pd.DataFrame:
        """The rows of `table` that a verdict without a claim rests on, the most moved first."""
        return tables.movements(self._shared_rows)

    @property
    def verdict(self) -> Verdict:
        """Whether the claim holds under every prior or, without one, whether results move."""
        if self.claim:
            found = verdict.of_claim(self.claim, self.estimates, self.findings.other_models)
        else:
            found = Verdict.SENSITIVE if (self.movements["severity"] > 1).any() else Verdict.ROBUST
        agree = found in (Verdict.HOLDS, Verdict.FAILS, Verdict.ROBUST)
        return Verdict.INCOMPLETE if agree and (self.failures or self.findings.gaps) else found

    @property
    def headline(self) -> str:
        """The verdict as a sentence, which speaks of the model where likelihoods were compared."""
        found, models = self.verdict, self.findings.other_models
        if models and found == Verdict.SENSITIVE:
            moved_by = self.movements.loc[self.movements["severity"] > 1, "prior"]
            if moved_by.isin(models).all():
                return "The results are sensitive to the model."
        return found.headline_across_models if models else found.headline

    def reasons(self, words: Words = SYMBOLS) -> str:
        """Return the sentences that follow the headline, and say what the verdict rests on."""
        failed = listed(map(words.prior, self.failures))
        parts = [f"No fit could be made under {failed}."] * bool(failed)
        if self.claim:
            noun = "model" if self.findings.other_models else "prior"
            for part, estimates in self.parts.items():
                automatic = self.findings.automatic
                parts.append(printing.claim_in_words(part, estimates, automatic, noun, words))
                parts += printing.what_is_established(part, estimates, words)
        elif len(self.movements):
            parts.append(printing.movement_in_words(self.movements.iloc[0], words))
        if self.findings.automatic and len(self.alternatives) == 1 and not self.findings.gaps:
            parts.append("The baseline is already weak, so there was no other prior to try.")
        if self.takes_a_skeptic and self.quoted_skeptic:
            parts.append(self.quoted_skeptic.in_words(words))
        scale = printing.scale_of_views(self.findings, words)
        return " ".join([*parts, *printing.cautions(self.findings, words), *scale])

    @property
    def cautions(self) -> list[str]:
        """Sentences on the priors that were not varied, and on a Bayes factor's scan."""
        return list(printing.cautions(self.findings, SYMBOLS))

    @property
    def sentence(self) -> str:
        return f"{self.headline} {self.reasons()}"

    @property
    def notes(self) -> list[str]:
        """What the data do not identify, and any fit that is exact because NUTS failed."""
        notes = dict.fromkeys(self.baseline.diagnostics.notes, "")
        for name, fit in self.fits.items():
            for note in fit.diagnostics.notes:
                notes.setdefault(note, f"Under {name}: ")
        return [prefix + note for note, prefix in notes.items()]

    @property
    def ranking(self) -> pd.DataFrame:
        """Parameters by how much their prior matters, the most first, with the prior that shows it.

        It counts the priors that change one parameter alone. ``claim_change`` is on the log scale
        for a Bayes factor, and 0 if Monte Carlo error could explain it. ``severity`` is the
        movement over the most that counts as robust.
        """
        return tables.ranking(
            self.alternatives, self.fits, self.movements, self.claim, self.estimates
        )

    @property
    def loo(self) -> pd.DataFrame | None:
        """The leave-one-out scores, if an alternative has another likelihood; else None.

        A higher ``elpd`` predicts better. ``elpd_diff`` is from the baseline, with the error
        ``dse``; it is NaN where one model gives an observation a density and the other a
        probability. A score is unreliable if the largest ``pareto_k`` is above 0.7.
        """
        fits = {n: fit for n, fit in self.fits.items() if self.alternatives[n].other_likelihood}
        scored = {BASELINE: self.baseline, **fits}
        return self._memoised("loo", lambda: predictive_scores(scored) if fits else None)

    @property
    def checks(self) -> Mapping[str, Any]:
        """The further checks that apply to the baseline, computed on first use.

        The keys are among ``power_scale``, ``bounds``, ``prior_conflict``, ``prior_sample_size``,
        ``prior_probability`` (the claim's, before the data; if it is simulated, its error is
        ``prior_mcse``), ``predictive_check`` and, for a meta-analysis, ``leave_one_out``.
        """
        return self._memoised("checks", self._run_checks) | (
            {"bounds": self.bounds} if self.bounds else {}
        )

    def _run_checks(self) -> dict[str, Any]:
        with progress.job("Checking"):
            fit, with_bounds = self.baseline.seedless, not self.bounds
            found = checks.of_fit(fit, self.claim, self.movements, with_bounds)
            return self._of_baseline_prior | found

    @cached_property
    def _of_baseline_prior(self) -> dict[str, float]:
        return checks.of_prior(self.baseline.model, self.claim)

    @property
    def priors(self) -> pd.DataFrame:
        """Each prior as text, its reason, and those of `checks` that need no fit."""
        given = self.alternatives, self.claim
        return self._memoised(
            "priors", lambda: checks.by_prior(*given, self._of_baseline_prior)
        ).copy()

    @property
    def expectations(self) -> Mapping[str, Mapping[str, Expected]]:
        """What the few most telling alternatives expect of each summary of the data."""
        names = list(self.movements["prior"].unique())  # which settles ties in the claim's value
        if self.claim:
            names = verdict.most_telling(
                self.claim, {n: self.estimates[n] for n in [BASELINE, *names]}
            )
        models = {name: self.fits[name].model for name in names}
        return self._memoised("expectations", lambda: of_a_few(models, self.baseline.seedless.seed))

    @property
    def software(self) -> Mapping[str, str]:
        """The versions that computed this result."""
        return self._memoised("software", _versions)

    @property
    def claimed(self) -> list[str]:
        """The unknown quantities that the claim is about."""
        model = self.baseline.model
        events = self.claim.comparisons(model) if self.claim else []
        return list(dict.fromkeys(e.quantity for e in events if e.quantity not in model.known))

    @property
    def quantities(self) -> list[str]:
        """The few quantities worth showing: the claim's first, then the most moved."""
        shared = shared_quantities(self.baseline.model)
        if len(shared) > _MOST_SHOWN:
            shared = self.movements["parameter"].tolist() + shared
        return list(dict.fromkeys(self.claimed + shared))[:_MOST_SHOWN]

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

    def _blocks(self) -> list[Any]:
        failures = [f"{name}: {reason}" for name, reason in self.failures.items()]
        shown = self.quantities[: max(1, _MOST_ROWS // len(self.fits))]
        estimates = printing.quantities({name: self.rows_of(name) for name in shown}, SYMBOLS)
        claims = self.claim and printing.claims(self.claim, self.estimates, self.parts, SYMBOLS)
        printed = (
            printing.priors(self.alternatives),
            estimates,
            claims,
            printing.predictive_scores(self.loo),
        )
        return [*printed, *failures, *self.notes, self.sentence]


def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return libraries | {"Python": platform.python_version()}
