"""A comparison as text: the sentences that give its verdict, and its tables."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from bayeskit.claims import Claim, Estimate
from bayeskit.compare.movement import MAX_SHIFT, MAX_WIDTH_RATIO, SHIFT_ERROR, WIDTH_ERROR
from bayeskit.compare.skeptic import Skeptic
from bayeskit.compare.tables import main_quantity
from bayeskit.compare.verdict import NOT_REACHED, Compared, Findings, Verdict, outcome
from bayeskit.formatting import (
    SUMMARY_HEADINGS,
    Table,
    capitalised,
    counted,
    listed,
    readable,
    rounded,
)
from bayeskit.robustness import BASELINE, MAX_PARETO_K, Words

if TYPE_CHECKING:
    import pandas as pd

_MOST_NAMED, _MOST_DECIDING = 4, 3  # priors in a sentence
_WIDEST_PRIOR = 36  # characters, in a terminal

type Estimates = Mapping[str, Estimate]  # by prior


def headline(compared: Compared) -> str:
    """Return the verdict as a sentence, which speaks of the model if likelihoods were compared."""
    verdict, models = compared.verdict, compared.findings.other_models
    if models and verdict == Verdict.SENSITIVE:
        moved_by = compared.movements.query("severity > 1")["prior"]
        if moved_by.isin(models).all():
            return "The results are sensitive to the model."
    return verdict.headline_across_models if models else verdict.headline


def reasons(compared: Compared, skeptic: Skeptic | None, words: Words) -> Iterator[str]:
    """Yield the sentences that follow the headline, and say what the verdict rests on."""
    findings = compared.findings
    not_reached = [name for name, reason in compared.failures.items() if reason == NOT_REACHED]
    if findings.stopped_by:
        left = f", before it came to {listed(map(words.prior, not_reached))}" * bool(not_reached)
        done = counted(len(compared.fits), "prior")
        yield f"{capitalised(findings.stopped_by)} stopped the analysis after {done}{left}."
    if failed := [n for n in compared.failures if n not in (*not_reached, *findings.harmless)]:
        yield f"No fit could be made under {listed(map(words.prior, failed))}."
    noun = "model" if findings.other_models else "prior"
    for part, estimates in compared.parts.items():
        yield _claim_in_words(part, estimates, findings.automatic, noun, words)
        yield from what_is_established(part, estimates, words)
    if not compared.claim and len(compared.movements):
        yield _movement_in_words(compared.movements.iloc[0], words)
    is_alone = findings.automatic and len(compared.alternatives) == 1
    if is_alone and not (findings.gaps or findings.stopped_by):
        yield "The baseline is already weak, so there was no other prior to try."
    if skeptic:
        yield skeptic.in_words(words)
    yield from cautions(findings, words)
    yield from scale_of_views(findings, words)


def _claim_in_words(
    claim: Claim, estimates: Mapping[str, Estimate], automatic: bool, noun: str, words: Words
) -> str:
    """Return a sentence that gives the claim's value under each prior.

    Among many or automatic priors, it names only the baseline and those that decide the verdict.

    ``noun`` says what the fits differ in: "prior" or "model".
    """
    if len(estimates) > (1 if automatic else _MOST_NAMED):
        return _deciding_in_words(claim, estimates, words)

    def under(wanted: Verdict) -> str:
        found = {name: e for name, e in estimates.items() if outcome(claim, e) == wanted}
        names = listed(
            f"{words.prior(name)} ({words.value(claim, e)})" for name, e in found.items()
        )
        if BASELINE in found:
            names = f"the {names} {noun}{'s' * (len(found) > 1)}"
        return f"under {names}" if found else ""

    holds, fails, close = map(under, (Verdict.HOLDS, Verdict.FAILS, Verdict.TOO_CLOSE))
    limit = words.threshold(claim)
    meets, misses = _verbs(claim)
    clauses = []
    if holds:
        clauses.append(f"{meets} {limit} {holds}" + f", but not {fails}" * bool(fails))
    elif fails:
        clauses.append(f"{misses} {limit} {fails}")
    if close:
        clauses.append(f"cannot be told from {limit} {close}")
    return f"{capitalised(words.subject(claim))} {'; it '.join(clauses)}."


def _deciding_in_words(claim: Claim, estimates: Mapping[str, Estimate], words: Words) -> str:
    baseline, limit = estimates[BASELINE], words.threshold(claim)
    outcomes = {name: outcome(claim, estimate) for name, estimate in estimates.items()}
    baseline_outcome = outcomes.pop(BASELINE)
    verbs = dict(zip((Verdict.HOLDS, Verdict.FAILS), _verbs(claim), strict=True))
    verb = verbs.get(baseline_outcome, "cannot be told from")
    opening = (
        f"{capitalised(words.subject(claim))} {verb} {limit} "
        f"under the baseline ({words.value(claim, baseline)})"
    )
    # Those that go furthest towards the other side of the threshold come first.
    above = baseline.value > claim.threshold
    ordered = sorted(outcomes, key=lambda name: estimates[name].value, reverse=not above)

    def values(names: list[str]) -> str:
        return listed(
            f"{words.value(claim, estimates[name])} under “{words.prior(name)}”" for name in names
        )

    if baseline_outcome == Verdict.TOO_CLOSE:
        if len(ordered) == 1:
            return f"{opening}. It is {values(ordered)}."
        ends = ordered[::-1] if not above else ordered
        return f"{opening}. It ranges from {values(ends[:1])} to {values(ends[-1:])}."
    moves = "falls" if above else "rises"
    if turned := [
        name for name in ordered if outcomes[name] not in (baseline_outcome, Verdict.TOO_CLOSE)
    ]:
        return f"{opening}, but {moves} to {values(_one_of_each(turned))}."
    if close := [name for name in ordered if outcomes[name] == Verdict.TOO_CLOSE]:
        return f"{opening}, but cannot be told from it at {values(_one_of_each(close))}."
    if words.value(claim, estimates[ordered[0]]) == words.value(claim, baseline):
        return f"{opening}, and none of the others brings it nearer."
    return f"{opening}. The nearest that another comes is {values(ordered[:1])}."


def _verbs(claim: Claim) -> tuple[str, str]:
    return ("reaches", "falls short of") if claim.at_least else ("stays below", "exceeds")


def _one_of_each(names: list[str]) -> list[str]:
    """Return the first name for each of a few parameters. An automatic name begins with one."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(name.rpartition(": ")[0] or name, name)
    return list(first.values())[:_MOST_DECIDING]


def what_is_established(claim: Claim, estimates: Mapping[str, Estimate], words: Words) -> list[str]:
    """Return a sentence that tells a claim that lacks support from one that the data refute.

    The opposite is established where its probability reaches the level that the claim sets.
    """
    failing = [name for name, e in estimates.items() if outcome(claim, e) == Verdict.FAILS]
    if not (failing and claim.is_probability) or claim.met_by(0.5):
        return []
    refuting = [name for name in failing if claim.met_by(1 - estimates[name].value)]
    if not refuting:
        where = "So" if len(failing) == len(estimates) else "Where it fails,"
        return [f"{where} the claim is not established, which does not show that it is false."]
    if len(refuting) == len(estimates):
        return ["The opposite is established under every one."]
    if BASELINE in refuting:
        other = next(name for name in estimates if name not in refuting)
        return [
            f"The opposite is established under the baseline, but not under “{words.prior(other)}”."
        ]
    return [f"Under “{words.prior(refuting[0])}” the opposite is established."]


def _movement_in_words(most: Mapping[str, Any], words: Words) -> str:
    """Return a sentence on the largest movement, which is a row of `Sensitivity.movements`."""
    prior, quantity = most["prior"], most["parameter"]
    shift, width_ratio = most["shift"], most["width_ratio"]
    return (
        f"The largest change is to {words.phrase(quantity)}, under “{words.prior(prior)}”. Its "
        f"centre moves {'down' if shift < 0 else 'up'} by {abs(shift):.2f} times the baseline's "
        f"uncertainty, and its interval is {width_ratio:.2f} times as wide. A move past "
        f"{MAX_SHIFT:g}, or a width outside {1 / MAX_WIDTH_RATIO:g} to {MAX_WIDTH_RATIO:g}, "
        "counts as sensitive."
    )


def cautions(findings: Findings, words: Words) -> Iterator[str]:
    """Yield a sentence for each untested prior, each assumption and each Bayes factor's scan."""
    if findings.harmless:
        names = listed(f"“{words.prior(name)}”" for name in findings.harmless)
        yield (
            f"The draws under {names} failed their checks and are not shown, but they left the "
            "claim far from its threshold."
        )
    for name, reason in findings.gaps.items():
        yield f"The prior on {words.phrase(name)} could not be varied: {reason}."
    if untested := [words.phrase(name) for name in findings.untested]:
        yield (
            f"None of the alternatives changes the prior{'s' * (len(untested) > 1)} on "
            f"{listed(untested)}, to which the claim is sensitive."
        )
    for name, prior in findings.assumptions.items():
        tip = f" The claim tips when that prior becomes {prior}." * bool(prior)
        yield f"The data cannot inform {words.phrase(name)}, so its prior is an assumption.{tip}"
    yield from (scan.in_words(words) for scan in findings.scans)


def scale_of_views(findings: Findings, words: Words) -> Iterator[str]:
    """Yield a sentence if the data set the views' scale, or if a level got no views."""
    if any(effect.is_scaled_by_data for effect in findings.effects):
        yield (
            "The data set the scale of the skeptic, the enthusiast and the pessimist. It is better "
            "set from the subject, by giving the effect that the study was designed to detect as "
            "plausible=."
        )
    levels = [words.phrase(effect.quantity) for effect in findings.effects if effect.null is None]
    if findings.automatic and levels:
        yield (
            f"The verdict counts no skeptic of {listed(dict.fromkeys(levels))}, as no value of it "
            "is known to mean no effect; null= names one."
        )


def notes(compared: Compared) -> list[str]:
    """Return each note of the fits once, with the prior's name unless the baseline has it too."""
    prefixes = dict.fromkeys(compared.baseline.diagnostics.notes, "")
    for name, fit in compared.fits.items():
        for note in fit.diagnostics.notes:
            prefixes.setdefault(note, f"Under {name}: ")
    likelihood, parts = compared.baseline.model.likelihood, compared.parts
    on_nulls = (likelihood.note_on_null(p.event.quantity) for p in parts if p.is_bayes_factor)
    return [*(prefix + note for note, prefix in prefixes.items()), *filter(None, on_nulls)]


# Tables.


def for_terminal(compared: Compared, labels: Words) -> Table:
    """Return the rows of `Sensitivity.summary`, as few and as narrow as a terminal needs."""
    names, quantity = compared.printed_priors, main_quantity(compared)
    label, statistics = labels[quantity], compared.rows_of(quantity).set_index("prior")

    def stated(name: str) -> str:
        text = readable(compared.alternatives[name].text).removeprefix(f"{quantity} ~ ")
        return text if len(text) <= _WIDEST_PRIOR else f"{text[: _WIDEST_PRIOR - 1]}…"

    estimates = [
        label.estimate(statistics.loc[n]) if n in statistics.index else ("", "") for n in names
    ]
    columns = [
        ["prior", *names],
        ["", *map(stated, names)],
        [label.name, *(median for median, _ in estimates)],
        ["95% interval", *(interval for _, interval in estimates)],
    ]
    for part, by_prior in compared.parts.items():
        columns.append([part.subject, *(by_prior[name].text(part.threshold) for name in names)])
    if claim := compared.claim:
        columns.append(["claim", *(outcome(claim, compared.estimates[n]).value for n in names)])
    return Table.of_columns(columns)


def quantities(rows_of: Mapping[str, pd.DataFrame], words: Words) -> Table:
    """Return each quantity's estimate under each prior, and how far that is from the baseline's."""
    rows = [
        [words[name].heading, words.prior(row["prior"]), *words.summary(name, row), *_movement(row)]
        for name, table in rows_of.items()
        for _, row in table.iterrows()
    ]
    return Table(["quantity", "prior", *SUMMARY_HEADINGS, "shift", "width"], rows)


def claims(
    claim: Claim, estimates: Estimates, parts: Mapping[Claim, Estimates], words: Words
) -> Table:
    columns = [["prior", *map(words.prior, estimates)]]
    for part, by_prior in parts.items():
        columns.append(
            [part.subject, *(estimate.text(part.threshold) for estimate in by_prior.values())]
        )
        columns.append(
            ["Monte Carlo error", *(estimate.error_text for estimate in by_prior.values())]
        )
    outcomes = (outcome(claim, estimate).value for estimate in estimates.values())
    return Table.of_columns([*columns, ["claim", *outcomes]])


def predictive_scores(table: pd.DataFrame | None) -> Table:
    """Return the leave-one-out scores, if there are any."""
    rows = []
    for name, row in () if table is None else table.dropna(subset="elpd").iterrows():
        gaps = [f"{row['elpd_diff']:+z.1f}", f"{row['dse']:.1f}"] if row["dse"] > 0 else ["", ""]
        gaps = ["not comparable", ""] if math.isnan(row["elpd_diff"]) else gaps
        reliable = "yes" if row["pareto_k"] <= MAX_PARETO_K else "no"
        rows.append([str(name), f"{row['elpd']:.1f}", *gaps, reliable])
    return Table(["model", "leave-one-out score", "difference", "its error", "reliable"], rows)


def _movement(row: pd.Series) -> list[str]:
    """Return a row's shift and width ratio as text, to the decimals that its noise supports."""
    if row["prior"] == BASELINE or math.isnan(row["shift"]):
        return ["", ""]
    shift, width, noise = row["shift"], row["width_ratio"], row["noise"]
    error = noise * math.hypot(SHIFT_ERROR * max(width, 1), WIDTH_ERROR * shift) if noise else 0
    text = rounded(shift, max(error, 0.01))
    width_text = rounded(width, max(noise * WIDTH_ERROR * width, 0.01))
    return [text if text.startswith("-") else f"+{text}", width_text]
