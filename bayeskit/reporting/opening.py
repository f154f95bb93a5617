"""A report's first screen, for a reader who will go no further."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from bayeskit.claims.claims import Claim
from bayeskit.claims.strength import evidence_in_words
from bayeskit.formatting import capitalised, counted, few, listed, readable
from bayeskit.reporting import claim_figures, figures
from bayeskit.reporting.blocks import Picture
from bayeskit.reporting.focus import compares
from bayeskit.reporting.labels import Labels
from bayeskit.robustness.compare.alternatives import BASELINE
from bayeskit.robustness.compare.result import Sensitivity
from bayeskit.robustness.compare.verdict import Verdict, outcome

_MOST_ESTIMATES, _MOST_DISSENTERS, _MOST_PRIORS = 4, 2, 12
_GLOSS = "A prior is what someone believes before the data; the baseline is the analyst's own."
_LONGEST_PRIOR = 90  # characters, past which only the referee's part spells a prior out


class Quoted(NamedTuple):
    name: str
    median: str
    interval: str


class Opening(NamedTuple):
    claim: str
    estimates: list[Quoted]
    tone: str  # the verdict's name, for its colour
    headline: str
    grounds: str
    dissent: list[str]
    picture: Picture | None


def opening(result: Sensitivity, labels: Labels) -> Opening:
    names = _quoted(result, labels)
    estimates = [_estimate(result, labels, name, BASELINE) for name in names]
    if not compares(result):
        draw = partial(figures.updating, result.baseline.model, names[:1], result.baseline, labels)
        picture = Picture("What is believed after the data.", draw) if names else None
        grounds = "To see whether these estimates depend on it, compare it with others."
        return Opening("", estimates, "", "Only one prior was tried.", grounds, [], picture)
    verdict = result.verdict
    if claim := result.claim:
        asked, grounds = stated(claim, labels), " ".join(_grounds(result, labels))
        dissent, picture = list(_dissent(result, claim, labels)), _claim_picture(result, labels)
    else:
        asked, grounds = "", _largest_move(result, labels)
        dissent, picture = [], _movement_picture(result, labels)
    if gaps := [labels.phrase(name) for name in result.findings.gaps]:
        grounds += f" The prior on {few(gaps, 3)} could not be varied."
    if result.failures:
        grounds += (
            f" No fit could be made under {few(list(map(labels.prior, result.failures)), 3)}."
        )
    return Opening(
        asked, estimates, verdict.name.lower(), verdict.headline, grounds, dissent, picture
    )


def stated(claim: Claim, labels: Labels) -> str:
    return f"{capitalised(labels.statement(claim))}."


def _quoted(result: Sensitivity, labels: Labels) -> list[str]:
    """The claim's quantities, and those that the user cared to label; failing both, the first."""
    shared = result.baseline.statistics(groups=False).index
    labelled = [
        name for key in labels.given for name in shared if key in (name, name.partition("[")[0])
    ]
    chosen = list(dict.fromkeys([*result.claimed, *labelled]))
    chosen = [name for name in chosen if _varies(result.rows_of(name).iloc[0])]
    return chosen[:_MOST_ESTIMATES] or result.quantities


def _varies(row: Any) -> bool:
    """The best arm's loss, say, can have a median and an interval that are all 0."""
    return bool(row["lower"] < row["upper"])


def _estimate(result: Sensitivity, labels: Labels, name: str, prior: str) -> Quoted:
    row = result.rows_of(name).set_index("prior").loc[prior]
    return Quoted(labels[name].name, *labels[name].estimate(row))


def _grounds(result: Sensitivity, labels: Labels) -> Iterator[str]:
    values = {part: estimates[BASELINE] for part, estimates in result.parts.items()}
    said = (f"{labels.subject(p)} is {labels.value(p, own)}" for p, own in values.items())
    yield f"Under the baseline prior, {', and '.join(said)}."
    for part, own in values.items():
        if part.is_bayes_factor:
            against = own if part.measure == "BF10" else own.reciprocal()
            yield f"The data give {evidence_in_words(against, 'that hypothesis')}."
    if result.verdict == Verdict.DEPENDS:
        other = _values(result, _most_telling(result)[0], labels)
        yield f"Under another prior, the value is {other}."


def _values(result: Sensitivity, prior: str, labels: Labels) -> str:
    return listed(labels.value(part, own[prior]) for part, own in result.parts.items())


def _dissent(result: Sensitivity, claim: Claim, labels: Labels) -> Iterator[str]:
    outcomes = {name: outcome(claim, own) for name, own in result.estimates.items()}
    others = [name for name in _most_telling(result) if outcomes[name] != outcomes[BASELINE]]
    for name in others[:_MOST_DISSENTERS]:
        own = result.alternatives[name]
        prior = f" ({text})" if 0 < len(text := readable(own.text)) <= _LONGEST_PRIOR else ""
        values = _values(result, name, labels)
        end = "is too close to call" if outcomes[name] == Verdict.TOO_CLOSE else outcomes[name]
        found = f"Under “{labels.prior(name)}”{prior} it is {values}, and the claim {end}."
        yield f"{found} {own.why}".strip()
    if rest := len(others[_MOST_DISSENTERS:]):
        yield f"The outcome differs under {counted(rest, 'other prior')} too."
    if not others:
        yield f"No one who holds one of the {len(outcomes)} priors compared."
    if result.takes_a_skeptic and result.skeptic:
        yield result.skeptic.in_words(labels).replace("reject this", "reject the claim")


def _most_telling(result: Sensitivity) -> list[str]:
    """The priors: first those that change the outcome, then by how far they move the claim."""
    claim, base = result.claim, result.estimates[BASELINE]
    assert claim

    def rank(name: str) -> tuple[bool, bool, float]:
        own = result.estimates[name]
        changes = outcome(claim, own) != outcome(claim, base)
        return changes, changes and claim.settled_by(own), abs(own.value - base.value)

    return sorted(result.estimates, key=rank, reverse=True)


def _claim_picture(result: Sensitivity, labels: Labels) -> Picture:
    others = [name for name in _most_telling(result) if name != BASELINE]
    kept = {BASELINE, *others[: max(_MOST_PRIORS // len(result.parts), 3) - 1]}
    shown = [name for name in result.estimates if name in kept]
    which = "each prior"
    if len(shown) <= len(others):
        which = f"the baseline, and the {len(shown) - 1} of {len(others)} others that move it most"
    draw = partial(claim_figures.against_threshold, result, shown, labels)
    return Picture(f"The claim under {which}. It holds in the shaded part. {_GLOSS}", draw)


def _largest_move(result: Sensitivity, labels: Labels) -> str:
    if result.movements.empty:
        return ""
    prior, name = result.movements.iloc[0][["prior", "parameter"]]
    before, after = (_estimate(result, labels, name, own) for own in (BASELINE, prior))
    return (
        f"The largest change is to {labels.phrase(name)}: from {before.median} ({before.interval}) "
        f"under the baseline to {after.median} ({after.interval}) under “{labels.prior(prior)}”."
    )


def _movement_picture(result: Sensitivity, labels: Labels) -> Picture | None:
    if result.movements.empty:
        return None
    name = result.movements.iloc[0]["parameter"]
    which = "each prior" if len(result.fits) <= _MOST_PRIORS else "the priors that move it most"
    draw = partial(figures.comparison, result, name, labels, curves=0, rows=_MOST_PRIORS)
    return Picture(f"The estimate of {labels.phrase(name)} under {which}. {_GLOSS}", draw)
