"""What was settled before the data: the trials that were borrowed, and the design."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from bayeskit.compare import Labels, Sensitivity
from bayeskit.fitting import Fit
from bayeskit.formatting import counted, listed, percent, readable, three_digits
from bayeskit.model import Model
from bayeskit.planning import Design, Historical, historical_priors
from bayeskit.reporting.document import Block, Code, Opening, Picture, Section
from bayeskit.reporting.figures import curves
from bayeskit.reporting.recipe import design_program
from bayeskit.reporting.sections.opening import stated
from bayeskit.reporting.sections.setting import by_group, stated_priors, written_out
from bayeskit.robustness import BASELINE, Alternative


def history(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    return _history(result.alternatives, labels, result.baseline)


def _history(
    alternatives: Mapping[str, Alternative], labels: Labels, fit: Fit | None = None
) -> Iterator[Section]:
    """Yield a section for each set of earlier trials, under the first prior that borrows it."""
    seen: list[Model] = []
    for title, alternative in alternatives.items():
        for name, prior in historical_priors(alternative.model).items():
            if not any(map(prior.hierarchy.has_data_of, seen)):
                seen.append(prior.hierarchy)
                blocks: list[Block] = [by_group(prior.hierarchy, "trial"), _assumed(prior)]
                if fit and title == BASELINE and 0 < prior.robust < 1:
                    share = percent(fit.component_weights(name)["posterior"].iloc[-1])
                    blocks.append(f"After the new data, the vague share is {share}.")
                yield Section("The earlier trials", _predicted(title, name, prior, labels), blocks)


def _predicted(title: str, name: str, prior: Historical, labels: Labels) -> str:
    label, count = labels[name], prior.hierarchy.likelihood.sample_size
    low, middle, high = map(
        three_digits, prior.borrowed.quantile([0.025, 0.5, 0.975]) * label.factor
    )
    return (
        f"Under {'the baseline' if title == BASELINE else labels.prior(title)}, the prior on "
        f"{labels.phrase(name)} comes from {counted(count, 'earlier trial')}. They predict "
        f"{label.amount(middle)} for a new one (95% interval: {label.span(low, high)})."
    )


def _assumed(prior: Historical) -> str:
    slots = prior.hierarchy.slots.items()
    priors = listed(
        f"{name} {'=' if isinstance(slot, float) else '~'} {slot}" for name, slot in slots
    )
    vague = "No share of the prior is vague."
    if prior.robust:
        vague = (
            f"A share of {percent(prior.robust)} is vague, {readable(str(prior.components[-1]))}, "
            "so that new data can overrule the rest."
        )
    return f"{prior.hierarchy.likelihood.describe()} The priors are {priors}. {vague}"


def design(result: Sensitivity, labels: Labels) -> Iterator[Section]:
    if result.design:
        yield _design(result.design, labels, [_curves(result.design, labels)])


def _curves(plan: Design, labels: Labels) -> Picture:
    caption = "The chance of making the claim. The upright line is its boundary."
    if plan.expected is not None:
        caption = (
            "Above, the chance of a false claim as the control drifts; the upright line is its "
            "expected value. Below, the power with the control at that value."
        )
    some = " Only some priors are drawn." * (len(plan.alternatives) > curves.MOST_DESIGNS)
    return Picture(caption + some, partial(curves.errors, plan, labels))


def _design(plan: Design, labels: Labels, pictures: list[Picture]) -> Section:
    label = labels[plan.quantity]
    nulls = " or ".join(map(label.stated, plan.errors["effect"].unique()))
    blocks: list[Block] = [
        f"{_sizes(plan)} {_power(plan, labels)}",
        f"A type I error is to make {labels.claim(plan.claim)} when "
        f"{labels.phrase(plan.quantity)} is truly {nulls}. Every chance is summed over all "
        "possible outcomes, with nothing simulated.",
        plan.error_table,
        *pictures,
    ]
    if plan.expected is not None:
        caption = (
            f"The bias of the posterior mean of {labels.phrase(plan.estimand)}, and how often its "
            "95% interval holds the truth, as the control drifts."
        )
        blocks.append(Picture(caption, partial(curves.estimates, plan, labels)))
    worst = plan.worst.loc[BASELINE, "chance"]
    caution = f"If the control drifts, the chance of a false claim can reach {percent(worst)}."
    heading = "What does each prior do to the design?"
    return Section(heading, plan.in_words(labels), blocks, caution * plan.is_inflated_by_drift)


def _sizes(plan: Design) -> str:
    if len(plan.sizes) == 1:
        return f"The study's size is {plan.sizes[0]:,.10g}."
    return "The arms' sizes are {:,.10g} under control and {:,.10g} under treatment.".format(
        *plan.sizes
    )


def _power(plan: Design, labels: Labels) -> str:
    """State the power at the mildest effect where it reaches 80%, or else where it is highest."""
    row = plan.quoted_power
    return (
        f"If {labels.phrase(plan.quantity)} is truly {labels[plan.quantity].roughly(row['effect'])}"
        f", the chance of making the claim is {percent(row['chance'])} under the baseline."
    )


def design_report(plan: Design, labels: Labels) -> tuple[Opening, list[Section]]:
    """Return the opening and the sections of a report on a study that has no outcomes yet."""
    worst = percent(plan.worst.loc[BASELINE, "chance"])
    headline = (
        f"The chance of a false claim {'is' if plan.expected is None else 'can reach'} {worst}."
    )
    grounds = " ".join([_sizes(plan), plan.in_words(labels), _power(plan, labels)])
    first = Opening(
        stated(plan.claim, labels), [], "", headline, grounds, [], _curves(plan, labels)
    )
    return first, [
        Section("The model", _sizes(plan), [written_out(plan.model)]),
        stated_priors(plan.alternatives, {}, labels),
        *_history(plan.alternatives, labels),
        _design(plan, labels, [])._replace(caution=""),
        Section(
            "Reproducing this report", "Run this program.", [Code(design_program(plan), "python")]
        ),
    ]
