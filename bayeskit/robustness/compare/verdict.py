"""The answer to "does my conclusion depend on my prior?", as a word and as a sentence."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum

from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import Estimate
from bayeskit.formatting import listed
from bayeskit.robustness.compare.alternatives import BASELINE

_MOST_NAMED = 4


class Verdict(StrEnum):
    """With a claim, one of the first four; without, ``robust`` or ``sensitive``."""

    HOLDS = "holds"
    FAILS = "fails"
    DEPENDS = "depends on the prior"
    TOO_CLOSE = "too close to call"
    ROBUST = "robust"
    SENSITIVE = "sensitive"
    INCOMPLETE = "incomplete"  # a prior could not be fitted, and the rest agree

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def headline(self) -> str:
        return {
            self.HOLDS: "The claim holds under every prior compared.",
            self.FAILS: "The claim fails under every prior compared.",
            self.DEPENDS: "The conclusion depends on the prior.",
            self.TOO_CLOSE: "The claim is too close to call.",
            self.ROBUST: "The results are robust to the priors compared.",
            self.SENSITIVE: "The results are sensitive to the prior.",
            self.INCOMPLETE: "The analysis is incomplete.",
        }[self]


def outcome(claim: Claim, estimate: Estimate) -> Verdict:
    """Under one prior."""
    if not claim.settled_by(estimate):
        return Verdict.TOO_CLOSE
    return Verdict.HOLDS if claim.met_by(estimate.value) else Verdict.FAILS


def of_claim(claim: Claim, estimates: Mapping[str, Estimate]) -> Verdict:
    outcomes = {outcome(claim, estimate) for estimate in estimates.values()}
    if {Verdict.HOLDS, Verdict.FAILS} <= outcomes:
        return Verdict.DEPENDS
    return Verdict.TOO_CLOSE if Verdict.TOO_CLOSE in outcomes else outcomes.pop()


def claim_in_words(claim: Claim, estimates: Mapping[str, Estimate]) -> str:
    def under(wanted: Verdict) -> str:
        found = {name: e for name, e in estimates.items() if outcome(claim, e) == wanted}
        texts = {name: estimate.text(claim.threshold) for name, estimate in found.items()}
        if len(found) > _MOST_NAMED:
            ordered = sorted(found, key=found.__getitem__)
            own = ", the baseline among them" * (BASELINE in found)
            ends = {found[name].value: texts[name] for name in (ordered[0], ordered[-1])}
            span = " to ".join(dict.fromkeys(ends.values()))
            return f"under {len(found)} priors ({span}){own}"
        names = listed(f"{name} ({text})" for name, text in texts.items())
        if BASELINE in found:
            names = f"the {names} prior{'s' * (len(found) > 1)}"
        return f"under {names}" if found else ""

    holds, fails, close = map(under, (Verdict.HOLDS, Verdict.FAILS, Verdict.TOO_CLOSE))
    limit = f"{claim.threshold:.15g}"
    meets, misses = ("reaches", "falls short of") if claim.at_least else ("stays below", "exceeds")
    clauses = []
    if holds:
        clauses.append(f"{meets} {limit} {holds}" + f", but not {fails}" * bool(fails))
    elif fails:
        clauses.append(f"{misses} {limit} {fails}")
    if close:
        clauses.append(f"cannot be told from {limit} {close}")
    return f"{claim.subject} {'; it '.join(clauses)}."


def movement_in_words(prior: str, quantity: str, shift: float, width_ratio: float) -> str:
    return (
        f"The largest change is to {quantity}, under “{prior}”. Its centre moves "
        f"{'down' if shift < 0 else 'up'} by {abs(shift):.2f} times the baseline's uncertainty, "
        f"and its interval is {width_ratio:.2f} times as wide. A move past 0.25, or a width "
        "outside 0.8 to 1.25, counts as sensitive."
    )
