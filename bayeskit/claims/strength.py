"""A Bayes factor in plain words."""

from __future__ import annotations

from bisect import bisect_right

from bayeskit.claims.estimate import Estimate

# Jeffreys' grades, with the names that are usual today.
_STEPS = (3, 10, 30, 100)
_GRADES = ("hardly any", "moderate", "strong", "very strong", "overwhelming")


def evidence_in_words(bf10: Estimate, null: str) -> str:
    """Such as "strong evidence against the null", given the factor against it."""
    against = bf10.value >= 1
    size = bf10 if against else bf10.reciprocal()
    grade = bisect_right(_STEPS, size.value)
    side = f"{'against' if against else 'for'} {null}"
    if size.bound < 0 or (size.bound and not grade):
        return "evidence of unknown strength"
    if not grade:
        return f"{_GRADES[0]} evidence either way"
    floor = "at least " if size.bound and grade < len(_STEPS) else ""
    return f"{floor}{_GRADES[grade]} evidence {side}"


def from_even_odds(bf10: Estimate) -> Estimate:
    """The null's posterior probability, if its prior one is a half."""
    chance = 1 / (1 + bf10.value)
    return Estimate(chance, bf10.error * chance**2, -bf10.bound)
