"""What goes into a paper: the paragraph, two tables, the figures and the references."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from bayeskit.claims import Claim, Event
from bayeskit.compare import Effect, Labels, Sensitivity
from bayeskit.formatting import Table
from bayeskit.numerics import significant
from bayeskit.planning import Design
from bayeskit.reporting import sections
from bayeskit.reporting.document import Block, Captioned, Heading, Paper, Picture, Report
from bayeskit.reporting.focus import is_comparison
from bayeskit.reporting.sections import comparison, groups, opening, setting, survival

_PYMC = (
    "Abril-Pla, O., et al. (2023). PyMC: a modern, and comprehensive probabilistic programming "
    "framework in Python. PeerJ Computer Science, 9, e1516."
)
_BAMBI = (
    "Capretto, T., et al. (2022). Bambi: a simple interface for fitting Bayesian linear models in "
    "Python. Journal of Statistical Software, 103(15), 1-29."
)
# For each of these factories, the sources of its model.
_MODELS = {
    "contingency_table": [
        "Gunel, E., and Dickey, J. (1974). Bayes factors for independence in contingency tables. "
        "Biometrika, 61, 545-557."
    ],
    "correlation": [
        "Ly, A., Verhagen, J., and Wagenmakers, E.-J. (2016). Harold Jeffreys's default Bayes "
        "factor hypothesis tests. Journal of Mathematical Psychology, 72, 19-32."
    ],
    "survival": [
        "Cox, D. R. (1972). Regression models and life-tables. Journal of the Royal Statistical "
        "Society B, 34, 187-220.",
        "Grambsch, P. M., and Therneau, T. M. (1994). Proportional hazards tests and diagnostics "
        "based on weighted residuals. Biometrika, 81, 515-526.",
    ],
}
_HELD = (
    "Held, L. (2019). The assessment of intrinsic credibility and a new argument for p < 0.005. "
    "Royal Society Open Science, 6, 181534."
)
_NUTS = (
    "Hoffman, M. D., and Gelman, A. (2014). The No-U-Turn sampler: adaptively setting path lengths "
    "in Hamiltonian Monte Carlo. Journal of Machine Learning Research, 15, 1593-1623."
)
_BAYES_FACTORS = (
    "Kass, R. E., and Raftery, A. E. (1995). Bayes factors. Journal of the American Statistical "
    "Association, 90, 773-795."
)
_GUIDELINES = (
    "Kruschke, J. K. (2021). Bayesian analysis reporting guidelines. Nature Human Behaviour, 5, "
    "1282-1291."
)
_RHODES = (
    "Rhodes, K. M., Turner, R. M., and Higgins, J. P. T. (2015). Predictive distributions were "
    "developed for the extent of heterogeneity in meta-analyses of continuous outcome data. "
    "Journal of Clinical Epidemiology, 68, 52-60."
)
_TURNER = (
    "Turner, R. M., Jackson, D., Wei, Y., Thompson, S. G., and Higgins, J. P. T. (2015). "
    "Predictive distributions for between-study heterogeneity and simple methods for their "
    "application in Bayesian meta-analysis. Statistics in Medicine, 34, 984-998."
)
_VIEWS = (
    "Spiegelhalter, D. J., Abrams, K. R., and Myles, J. P. (2004). Bayesian Approaches to Clinical "
    "Trials and Health-Care Evaluation. Wiley."
)
_R_HAT = (
    "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., and Bürkner, P.-C. (2021). "
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence of "
    "MCMC. Bayesian Analysis, 16, 667-718."
)
_PARETO_K = (
    "Vehtari, A., Simpson, D., Gelman, A., Yao, Y., and Gabry, J. (2024). Pareto smoothed "
    "importance sampling. Journal of Machine Learning Research, 25(72), 1-58."
)
_ZAMPIERI = (
    "Zampieri, F. G., Casey, J. D., Shankar-Hari, M., Harrell, F. E., and Harhay, M. O. (2021). "
    "Using Bayesian methods to augment the interpretation of critical care trials. American "
    "Journal of Respiratory and Critical Care Medicine, 203, 543-552."
)


def compose(result: Sensitivity | Design, title: str, labels: Labels) -> Paper:
    """Return the paper's blocks. A design, which has no finding yet, gives its whole report."""
    report = sections.compose(result, title, labels)
    blocks = _whole(report) if isinstance(result, Design) else _of_result(result, report, labels)
    return Paper(title, list(filter(None, blocks)))


def _whole(report: Report) -> Iterator[Block | Heading]:
    first = report.opening
    yield from (first.claim, f"{first.headline} {first.grounds}", first.picture or "")
    for section in report.sections:
        yield Heading(section.heading)
        yield section.lead
        yield from section.blocks


def _of_result(
    result: Sensitivity, report: Report, labels: Labels
) -> Iterator[Block | Heading | Captioned]:
    yield result.paragraph_in(labels)
    if cautions := [section.caution for section in report.sections if section.caution]:
        yield Heading("Before you act on it")
        yield from cautions
    yield Heading("Tables and figures")
    caption = "The posterior median, with its 95% credible interval, under each of the main priors."
    yield Captioned(caption, opening.short_table(result, labels))
    if counts := setting.two_way_table(result.baseline.model):
        yield Captioned("The counts.", counts)
    for effect in [e for e in result.findings.effects if e.claim and e.has_centre][:1]:
        yield _by_thresholds(result, effect, labels)
    shown = comparison.results, groups.studies, survival.curves
    parts = [section for sections_of in shown for section in sections_of(result, labels)]
    pictures = [report.opening.picture, *(block for part in parts for block in part.blocks)]
    yield from (picture for picture in pictures if isinstance(picture, Picture))
    yield from (section.lead for section in groups.studies(result, labels))
    yield Heading("References")
    yield from _references(result)


def _by_thresholds(result: Sensitivity, effect: Effect, labels: Labels) -> Captioned:
    """Return the probability of lying beyond each of a few values, under each prior."""
    quantity, relation = effect.quantity, ">" if effect.direction > 0 else "<"
    given = [place for place in (effect.null, effect.threshold) if place is not None]
    thresholds = {effect.value(place) for place in given if not math.isnan(place)}
    if effect.distance:
        places = effect.centre + effect.direction * effect.distance * np.array([0.5, 1])
        further = effect.scale.natural(places)
    else:
        further = result.baseline.best(quantity).quantile([0.25, 0.5, 0.75])
    thresholds |= set(significant(further, 2))
    names = result.printed_priors
    columns = [["prior", *map(labels.prior, names)]]
    for threshold in sorted(thresholds, reverse=effect.direction < 0):
        lower, upper = (threshold, math.inf) if relation == ">" else (-math.inf, threshold)
        beyond = Claim("P", Event(quantity, lower, upper, quantity), ">=", 0.5)
        chances = (beyond.evaluate(result.fits[name], exactly=True) for name in names)
        heading = f"{relation} {labels[quantity].stated(threshold)}"
        columns.append([heading, *(labels.value(beyond, chance) for chance in chances)])
    side = "above" if relation == ">" else "below"
    caption = f"The posterior probability that {labels.phrase(quantity)} is {side} each value."
    return Captioned(caption, Table.of_columns(columns))


def _references(result: Sensitivity) -> list[str]:
    """Return the sources of the methods that this result used, in alphabetical order."""
    fits, claim = result.fits.values(), result.claim
    is_sampled = any(fit.diagnostics.draws for fit in fits)
    used = {
        _PYMC: is_sampled,
        _BAMBI: result.baseline.model.factory == "regression",
        _HELD: any(view.effect.is_scaled_by_data for view in result.views.values()),
        _NUTS: any(fit.diagnostics.tree_depth for fit in fits),
        _BAYES_FACTORS: claim and any(part.is_bayes_factor for part in claim.parts),
        _GUIDELINES: is_comparison(result) or not is_sampled,
        _RHODES: "tau: Rhodes" in result.fits,
        _VIEWS: result.views,
        _TURNER: "tau: Turner" in result.fits,
        _R_HAT: is_sampled,
        _PARETO_K: any(fit.method == "reweighted" for fit in fits),
        _ZAMPIERI: result.views,
    }
    of_model = _MODELS.get(result.baseline.model.factory, [])
    return sorted([*of_model, *(reference for reference, is_used in used.items() if is_used)])
