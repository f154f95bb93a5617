"""A random-effects meta-analysis, on the measures that trials report.

measures    Each study's estimate and standard error, from its counts or summaries
repeats     Rows that share a label, and so may share their patients
tables      The conditional likelihood of a two-by-two table
pooled      `MetaAnalysis`: the studies' effects around one mean
moderators  `MetaRegression`: that mean depends on what is known of each study
"""

from __future__ import annotations

from typing import Any

from bayeskit.factories.meta_analysis.measures import MEASURES, Studies, columns_of
from bayeskit.factories.meta_analysis.moderators import MetaRegression
from bayeskit.factories.meta_analysis.pooled import MetaAnalysis
from bayeskit.model import Model


def meta_analysis(
    events: Any = None,
    trials: Any = None,
    measure: str | None = None,
    mu: object = None,
    tau: object = None,
    groups: Any = None,
    *,
    mean: Any = None,
    sd: Any = None,
    n: Any = None,
    y: Any = None,
    se: Any = None,
    variance: Any = None,
    interval: Any = None,
    level: float = 0.95,
    likelihood: str | None = None,
    correction: float | None = None,
    independent: bool = False,
    moderators: Any = None,
) -> Model:
    """Studies whose effects ``theta[study]`` are drawn from Normal(``mu``, ``tau``).

    ``theta_new`` is the effect in a new study, and ``I2`` the share of the variance that lies
    between studies. For a ratio the effects are logs, and ``ratio`` and ``ratio_new`` are added.

    Parameters
    ----------
    events, trials
        Pairs (control, treatment), each with a count for every study. For a ratio, a study in
        which no patient had the event, or every patient, is left out.
    measure
        For counts ``"OR"`` (the default), ``"RR"`` or ``"RD"``. For means ``"MD"`` (the default)
        or ``"SMD"``, which is Hedges' g. For ``y`` any of these, ``"HR"``, or none.
    mu, tau
        Priors or known values. For a ratio or an SMD they default to Normal(0, 4) and
        HalfNormal(0.5), and otherwise to flat and Jeffreys' priors.
    groups
        Labels. Rows of one study with the same control are combined. Other labels that repeat are
        numbered, or refused if the rows seem to be of the same patients.
    mean, sd, n
        Pairs of summaries, in place of counts.
    y, se, variance, interval, level
        Estimates in place of either. With ``se`` or ``variance``, a ratio's ``y`` is its log. With
        ``interval=(lower, upper)``, all three are ratios, as printed.
    likelihood
        Odds ratios from counts use each table's ``"conditional"`` likelihood, which is noncentral
        hypergeometric. ``"normal"`` is the usual approximation, which all other measures use.
    correction
        For the normal likelihood, to compare with other software: a number such as 0.5 to add to
        each cell of any table with an empty cell. No study is then left out.
    independent
        Whether to take every row as a study of its own, whatever its label.
    moderators
        Maps a name to a number or a label for each study, as in ``{"dose": [1, 2, 2, 4]}``. Each
        gets a coefficient, named as in `regression`. ``mu`` is then the effect at the moderators'
        means, and a factor ``f`` adds each subgroup's effect as ``mu_f[level]``.

    Examples
    --------
    >>> model = bk.meta_analysis(([15, 19, 8], [14, 16, 3]), trials=([20, 28, 12], [61, 28, 18]))
    >>> round(bk.fit(model, method="exact")["ratio"].median(), 1)
    0.2
    """
    data = {"events": events, "trials": trials, "mean": mean, "sd": sd, "n": n}
    data |= {"y": y, "se": se, "variance": variance, "interval": interval}
    studies = Studies.of(data, measure, level, groups)
    studies = studies.with_options(likelihood, correction, independent)
    unitless = MEASURES[studies.measure].unitless
    if mu is None:
        mu = "Normal(0, 4)" if unitless else "flat"
    if tau is None:
        tau = "HalfNormal(0.5)" if unitless else "jeffreys"
    pooled = MetaAnalysis.of_studies(studies)
    if moderators is None:
        return Model.of(pooled, mu=mu, tau=tau)
    columns = columns_of({name: values for name, values in data.items() if values is not None})
    regression = MetaRegression.of(pooled, moderators, columns)
    return Model.of(regression, mu=mu, tau=tau, **regression.default_priors(unitless))
