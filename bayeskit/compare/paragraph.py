"""A comparison's methods and finding, as one paragraph for a paper."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from bayeskit.claims import Claim, Estimate
from bayeskit.compare import printing, tables
from bayeskit.compare.labels import Labels
from bayeskit.compare.skeptic import Skeptic
from bayeskit.compare.verdict import NOT_REACHED, Compared, Verdict
from bayeskit.formatting import capitalised, counted, few, listed, readable
from bayeskit.robustness import BASELINE

FEWEST_WORDS, MOST_WORDS = 100, 250
_MOST_NAMED = 4  # priors in one sentence
_LONGEST_DESCRIPTION, _LONGEST_PRIORS, _LONGEST_REASON = 50, 24, 25  # words


def paragraph(compared: Compared, labels: Labels, skeptic: Skeptic | None, version: str) -> str:
    """Return the paragraph. Sentences that only add detail are kept while there is room."""
    why = compared.alternatives[BASELINE].why
    # Each sentence comes with its rank: 0 always stays, and the highest goes first.
    sentences = [
        *_description(compared),
        *((2, text) for text in _definitions(compared, labels)),
        (0, _baseline(compared, labels)),
        (4, f"Its stated reason: “{why}”" if 0 < _words(why) <= _LONGEST_REASON else ""),
        (0, _alternatives(compared, labels)),
        (5, _rule(compared)),
        (0, _computation(compared, version)),
        (0, _estimate(compared, labels)),
        *_findings(compared, labels),
        (0, _verdict(compared, labels)),
        *((1, caution) for caution in printing.cautions(compared.findings, labels)),
        (1, skeptic.as_tipping_point(labels) if skeptic else ""),
    ]
    for rank in range(5, 0, -1):
        for sentence in [each for each in sentences[::-1] if each[0] == rank]:
            if sum(_words(text) for _, text in sentences) > MOST_WORDS:
                sentences.remove(sentence)
    text = " ".join(text for _, text in sentences if text)
    for gloss in _glosses(compared):
        text += f" {gloss}" if _words(text) < FEWEST_WORDS else ""
    return text


def _words(text: str) -> int:
    return len(text.split())


def _description(compared: Compared) -> Iterator[tuple[int, str]]:
    first, *rest = re.split(r"(?<=\.) (?=\S)", compared.baseline.model.describe())
    yield 0, first
    spent = _words(first)
    for sentence in rest:
        spent += _words(sentence)
        yield (2 if spent <= _LONGEST_DESCRIPTION else 5), sentence


def _definitions(compared: Compared, labels: Labels) -> Iterator[str]:
    """Say what the claim's named quantities stand for, and those in them, unless labels do."""
    definitions, wanted = compared.baseline.model.definitions, " ".join(compared.claimed)
    said = []
    for name, definition in reversed(list(definitions.items())):
        if name in re.findall(r"\w+", wanted) and not labels.covers(name):
            said.append(f"{name} is {definition}")
            wanted += f" {definition}" * isinstance(definition, str)
    if said:
        yield f"Here {'; '.join(said)}."


def _baseline(compared: Compared, labels: Labels) -> str:
    model = compared.baseline.model
    priors = {**model.priors, **{belief.quantity: belief.prior for belief in model.beliefs}}
    said = {
        name: f"{readable(str(prior))} on {labels.phrase(name)}" for name, prior in priors.items()
    }
    source = model.likelihood.source
    scaled = (
        f", {source.origin}" if source and source.origin and source.keeps_any(model.priors) else ""
    )
    if not priors:
        return ""
    if _words(listed(said.values())) <= _LONGEST_PRIORS:
        return f"The baseline prior was {listed(said.values())}{scaled}."
    behind = {*compared.claimed, *(name.rpartition("[")[0] for name in compared.claimed)}
    claimed = [text for name, text in said.items() if name in behind][:1]
    among = "".join(f", among them {text}" for text in claimed)
    return f"The baseline had {counted(len(priors), 'prior')}{among}{scaled}."


def _alternatives(compared: Compared, labels: Labels) -> str:
    """Say which priors were compared with the baseline, and where the views' scale came from."""
    views = {name: view for name, view in compared.views.items() if name in compared.fits}
    others = [name for name in compared.fits if name != BASELINE and name not in views]
    parts = []
    if views:
        effects = list(dict.fromkeys(view.effect for view in views.values()))
        kinds = {"skeptic": "skeptical", "enthusiast": "enthusiastic", "pessimist": "pessimistic"}
        held = listed(dict.fromkeys(kinds[view.holder] for view in views.values()))
        about = few(dict.fromkeys(labels.phrase(effect.quantity) for effect in effects), 2)
        hopes = dict.fromkeys(
            labels[e.quantity].roughly(e.value(e.centre + e.direction * (e.distance or 0)))
            for e in effects
            if not e.is_scaled_by_data
        )
        scales = [f"to a plausible effect of {listed(hopes)}"] * bool(hopes)
        scales += ["by the data (Held, 2019)"] * any(e.is_scaled_by_data for e in effects)
        parts.append(
            f"{held} priors on {about} (Spiegelhalter et al., 2004), scaled {' or '.join(scales)}"
        )
    if others and compared.findings.automatic:
        parts.append(f"{counted(len(others), 'variation')} of the baseline, chosen automatically")
    elif others:
        stated = [_named(compared, name, labels) for name in others]
        is_short = len(others) <= _MOST_NAMED and _words(listed(stated)) <= 2 * _LONGEST_PRIORS
        parts.append(listed(stated) if is_short else f"{counted(len(others), 'alternative')}")
    return f"We compared it with {', and with '.join(parts)}." if parts else ""


def _named(compared: Compared, name: str, labels: Labels) -> str:
    alternative = compared.alternatives[name]
    priors = {quantity: readable(str(prior)) for quantity, prior in alternative.priors.items()}
    text = listed(f"{prior} on {labels.phrase(quantity)}" for quantity, prior in priors.items())
    if alternative.other_likelihood:
        text = "another likelihood"
    elif "without " in alternative.text:
        text = readable(alternative.text)
    elif priors.keys() == compared.baseline.model.priors.keys() and len(priors) == 1:
        [text] = priors.values()
    is_repeated = text.replace(" ", "").lower() == name.replace(" ", "").lower()
    return f"“{labels.prior(name)}”" + f" ({text})" * (not is_repeated)


def _rule(compared: Compared) -> str:
    if len(compared.fits) < 2 or not compared.claim:
        return ""
    return "The claim was taken to hold only if it held under every prior."


def _computation(compared: Compared, version: str) -> str:
    baseline, methods = compared.baseline, {fit.method for fit in compared.fits.values()}
    checked, tool = baseline.diagnostics, f"bayeskit {version}"
    if methods == {"exact"}:
        return f"Posteriors were computed exactly, without sampling, in {tool}."
    if not checked.draws:
        return (
            f"Posteriors were computed in {tool}, exactly where possible and otherwise by sampling."
        )
    sampler = "the No-U-Turn sampler" if checked.sampler == "NUTS" else "PyMC's step methods"
    origin = "began from an existing trace" if checked.from_trace else f"was sampled by {sampler}"
    divergences = (
        counted(checked.divergences, "divergence") if checked.divergences else "no divergences"
    )
    checks = (
        f"{counted(baseline.shape[0], 'chain')}, {checked.draws:,} draws, R-hat at most "
        f"{checked.r_hat:.3f}, effective sample size at least "
        f"{min(checked.ess_bulk, checked.ess_tail):,.0f}, {divergences}"
    )
    exact = ", and reported values are exact where possible" * bool(baseline.exact)
    reweighted = " Other priors were fitted by importance reweighting where its checks passed."
    said = f"In {tool}, the baseline posterior {origin} ({checks}){exact}."
    return said + reweighted * ("reweighted" in methods)


def _estimate(compared: Compared, labels: Labels) -> str:
    quantity = tables.main_quantity(compared)
    rows = compared.rows_of(quantity).set_index("prior")
    if BASELINE not in rows.index:
        return ""
    median, interval = labels[quantity].estimate(rows.loc[BASELINE])
    return (
        f"Under the baseline, the posterior median of {labels.phrase(quantity)} was {median} "
        f"(95% credible interval {interval})."
    )


def _findings(compared: Compared, labels: Labels) -> Iterator[tuple[int, str]]:
    for place, (part, estimates) in enumerate(compared.parts.items()):
        yield (3 if place > 1 else 0), _values(compared, part, estimates, labels)
    if not compared.claim and len(compared.movements):
        prior, quantity = compared.movements.iloc[0][["prior", "parameter"]]
        rows = compared.rows_of(quantity).set_index("prior")
        before, after = (labels[quantity].estimate(rows.loc[name]) for name in (BASELINE, prior))
        change = f"from {before[0]} ({before[1]}) to {after[0]} ({after[1]})"
        which = f"{labels.phrase(quantity)}, {change} under “{labels.prior(prior)}”"
        yield 0, f"The largest change was to {which}."


def _values(
    compared: Compared, part: Claim, estimates: Mapping[str, Estimate], labels: Labels
) -> str:
    """Give one part of the claim under the baseline, each view or named prior, and the rest."""
    views = [name for name in compared.views if name in estimates]
    others = [name for name in estimates if name != BASELINE and name not in views]
    is_few = not compared.findings.automatic and len(others) <= _MOST_NAMED
    shown = (views if len(views) <= _MOST_NAMED else []) + (others if is_few else [])
    said = [f"{labels.value(part, estimates[BASELINE])} under the baseline"]
    for name in shown:
        who = f"the {labels.prior(name)}" if name in views else f"“{labels.prior(name)}”"
        said.append(f"{labels.value(part, estimates[name])} under {who}")
    rest = [estimates[name] for name in views + others if name not in shown]
    if rest:
        low, high = (labels.value(part, pick(rest)) for pick in (min, max))
        span = low if low == high or low.startswith("at least") else f"{low} to {high}"
        if low != high and high.startswith("at least") and not low.startswith("at least"):
            span = f"{low} or more"
        elif low != high and low.startswith(("at most", "under")):
            span = high if high.startswith(("at most", "under")) else f"{high} or less"
        said.append(f"{span} under the other {counted(len(rest), 'prior').removeprefix('1 ')}")
    return f"{capitalised(labels.subject(part))} was {listed(said)}."


def _verdict(compared: Compared, labels: Labels) -> str:
    verdict, claim, findings = compared.verdict, compared.claim, compared.findings
    if verdict == Verdict.INCOMPLETE:
        reason = "not every prior could be fitted or varied"
        if findings.stopped_by or NOT_REACHED in compared.failures.values():
            reason = "it was stopped before every prior was fitted"
        return f"The sensitivity analysis is incomplete, as {reason}."
    if len(compared.fits) < 2:
        return "No other prior was tried."
    if not claim:
        return printing.headline(compared).replace(" are ", " were ")
    needed = listed(labels.needed(part) for part in claim.parts)
    outcome = {
        Verdict.HOLDS: "it holds under every prior compared",
        Verdict.FAILS: "it fails under every prior compared",
        Verdict.DEPENDS: "the conclusion depends on the prior",
        Verdict.DEPENDS_ON_MODEL: "the conclusion depends on the model",
        Verdict.TOO_CLOSE: "under some prior it is too close to call",
    }[verdict]
    values = "a value" if len(claim.parts) == 1 else "values"
    return f"The claim requires {values}{' of' * needed.startswith('at')} {needed}, so {outcome}."


def _glosses(compared: Compared) -> Iterator[str]:
    """Yield explanations for a paragraph that would otherwise be too terse."""
    if len(compared.fits) > 1 and not compared.claim:
        yield (
            "A change counted if a median moved by over a quarter of its posterior spread, or if "
            "that spread grew by over a quarter or shrank by over a fifth."
        )
    yield "Credible intervals are equal-tailed, with 2.5% of the probability beyond each end."
    yield "Every estimate is conditional on the model for the data, as well as on its prior."
    yield "The analysis speaks only of the priors tried, and others could give other answers."
    yield "The posterior median is the value that is as likely to be too high as too low."
