"""What is stored of each kind of value, and under which keys.

The kinds and keys are the format. The attributes and cache keys beside them are only where today's
classes keep those values: when one is renamed, it changes here and the stored key stays.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from bayeskit.claims import Claim, Estimate
from bayeskit.compare import Effect, Findings, Scan, Sensitivity, Skeptic, Stated
from bayeskit.decisions import Replicated
from bayeskit.description import Structure
from bayeskit.factories import At
from bayeskit.fitting import Fit
from bayeskit.model import Belief, Correction, Model, Scale
from bayeskit.numerics import PrecisePoint
from bayeskit.planning import Design, Historical
from bayeskit.priors import Mixture, Origin, Prior, Truncated, Unnamed, reads_back
from bayeskit.robustness import Alternative, Bounds, Expected, Sweep
from bayeskit.sampling import Diagnostics, Evidence, Mixing
from bayeskit.storage import fits, models

if TYPE_CHECKING:
    import pandas as pd

_MOST_LISTED = 200  # rows of a table: so few are quicker to write in the manifest than as arrays


class Kind(NamedTuple):
    """How to recognise one kind of value, take it apart for storing, and rebuild it."""

    holds: Callable[[object], bool]
    readers: Mapping[str, Callable[[Any], object]]  # for each key, how to get it from a value
    make: Callable[..., object]  # takes the keys; one that a file lacks must have a default


def kind_of(value: object) -> str | None:
    return next((name for name, kind in KINDS.items() if kind.holds(value)), None)


def _is(cls: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, cls)


def _record(cls: type, /, cached: Sequence[str] = (), **attributes: str) -> Kind:
    """Return the kind of a class that is stored attribute by attribute, as ``key="attribute"``.

    On loading, the ``cached`` keys go into the object's memo and the rest to its constructor.
    """

    def make(**stored: object) -> object:
        record = cls(**{attributes[key]: stored[key] for key in stored if key not in cached})
        for key in stored.keys() & cached:
            record.memo[attributes[key]] = stored[key]
        return record

    return Kind(_is(cls), {key: attrgetter(name) for key, name in attributes.items()}, make)


def _composite_prior(cls: type[Prior], *parts: str) -> Kind:
    """Return the kind of a prior that is stored by its parts, because one of them has no text."""
    return Kind(
        lambda value: isinstance(value, cls) and not reads_back(value),
        {name: attrgetter(name) for name in parts},
        cls,
    )


def _is_table(value: object) -> bool:
    import pandas as pd

    return isinstance(value, pd.DataFrame)


def _columns(table: pd.DataFrame) -> dict[str, object]:
    listed = 0 < len(table) <= _MOST_LISTED
    return {
        name: column.to_numpy() if column.dtype.kind in "bif" and not listed else column.tolist()
        for name, column in table.items()
    }


def _make_table(columns: Mapping[str, object], index: list[object], name: str | None) -> object:
    import pandas as pd

    return pd.DataFrame(columns, pd.Index(index, name=name))


KINDS: dict[str, Kind] = {
    "point": Kind(
        _is(PrecisePoint),
        {"x": attrgetter("x"), "log": fits.log_to_store, "log1m": fits.log1m_to_store},
        fits.make_point,
    ),
    "resampled": Kind(
        _is(fits.Resampled),
        {"source": attrgetter("source"), "picks": attrgetter("picks")},
        lambda source, picks: fits.Resampled(source, picks).draws(),
    ),
    "estimate": _record(Estimate, value="value", error="error", bound="bound"),
    "evidence": _record(Evidence, log="log", error="error"),
    "mixing": _record(Mixing, r_hat="r_hat", ess_bulk="ess_bulk", ess_tail="ess_tail"),
    "origin": _record(Origin, statements="statements", misfit="misfit", note="note"),
    "described_prior": Kind(models.is_only_described, {"text": str}, Unnamed),
    "belief": _record(Belief, quantity="quantity", prior="prior", correction="correction"),
    "correction": _record(Correction, axis="axis", knots="knots", heights="heights", known="known"),
    "historical_prior": _record(
        Historical,
        hierarchy="hierarchy",
        borrowed="borrowed",
        robust="robust",
        sigma="sigma",
        noise="noise",
    ),
    "mixture": _composite_prior(Mixture, "components", "weights"),
    "truncated": _composite_prior(Truncated, "prior", "lower", "upper"),
    "prior": Kind(
        _is(Prior), {"text": models.text_of, "origin": attrgetter("origin")}, models.make_prior
    ),
    "claim": Kind(_is(Claim), {"text": str}, lambda text: Claim.of(text)),
    "table": Kind(
        _is_table,
        {
            "columns": _columns,
            "index": lambda table: table.index.tolist(),
            "name": attrgetter("index.name"),
        },
        _make_table,
    ),
    "structure": _record(
        Structure,
        scopes="scopes",
        observed="observed",
        potentials="potentials",
        unnormalised="unnormalised",
        log_mass="log_mass",
    ),
    "at": _record(At, settings="settings", slope="slope"),
    "pymc_model": Kind(
        models.is_pymc_model,
        {
            "facts": models.facts_of,
            "priors": attrgetter("slots"),
            "quantities": attrgetter("definitions"),
            "beliefs": attrgetter("beliefs"),
        },
        models.make_pymc_model,
    ),
    "model": Kind(
        _is(Model),
        {
            "factory": attrgetter("factory"),
            "data": attrgetter("data"),
            "priors": lambda model: {**model.slots, **model.joint_priors},
            "quantities": attrgetter("definitions"),
            "beliefs": attrgetter("beliefs"),
        },
        models.make_model,
    ),
    "diagnostics": _record(
        Diagnostics,
        mixing="mixing",
        draws="draws",
        divergences="divergences",
        allowance="allowance",
        tree_depth="tree_depth",
        max_depth_hits="max_depth_hits",
        target_accept="target_accept",
        runs="runs",
        disagreement="disagreement",
        least_ess="least_ess",
        pareto_k="pareto_k",
        doubt="doubt",
        sampler="sampler",
        from_trace="from_trace",
        notes="notes",
    ),
    "fit": Kind(
        _is(Fit),
        {
            "model": attrgetter("model"),
            "method": attrgetter("method"),
            "seed": attrgetter("seed"),
            "shape": attrgetter("shape"),
            "diagnostics": attrgetter("diagnostics"),
            "has_exact": lambda fit: fit.exact is not None,
            "least_draws": attrgetter("least_draws"),
            "exact_tables": attrgetter("exact_tables"),
            "points": attrgetter("sample.points"),
            "stats": attrgetter("sample.stats"),
            "derived": fits.derived_draws,
            "summaries": lambda fit: fits.summaries_of(fit, groups=True),
            "summaries_without_groups": lambda fit: fits.summaries_of(fit, groups=False),
            "component_weights": lambda fit: {n: fit.component_weights(n) for n in fit.mixtures},
            "bayes_factors": fits.bayes_factors_of,
            "evidence": fits.evidence_of,
            "power_scale": lambda fit: fit.memo.get("power_scale"),
            "convergence": lambda fit: vars(fit).get("mixing"),
        },
        fits.make,
    ),
    "alternative": _record(
        Alternative,
        model="model",
        changed="changed",
        why="why",
        other_likelihood="other_likelihood",
        stated="stated",
        is_view="is_view",
    ),
    "replicated": _record(
        Replicated,
        label="label",
        observed="observed",
        prior="prior",
        posterior="posterior",
        fitted="fitted",
        one_sided="one_sided",
        adjusted_tail="adjusted_tail",
        finding="finding",
    ),
    "expected": _record(Expected, observed="observed", draws="draws"),
    "bounds": _record(
        Bounds,
        claim="claim",
        on="on",
        contamination="contamination",
        value="value",
        lower="lower",
        upper="upper",
        breakdown="breakdown",
        shares="shares",
        lowers="lowers",
        uppers="uppers",
    ),
    "sweep": _record(
        Sweep,
        model="model",
        template="template",
        on="on",
        target="target",
        claim="claim",
        axes="axes",
        method="method",
        seed="seed",
        anchors="anchors",
        table="table",
        tipping_points="tipping_points",
        tipping_errors="tipping_errors",
        holds_at_first="holds_at_first",
        too_close="too_close",
        marks="marks",
    ),
    "skeptic": _record(
        Skeptic,
        quantity="quantity",
        threshold="threshold",
        interval="interval",
        sd="sd",
        worth="worth",
        error="error",
        contradicted="contradicted",
        replaces="replaces",
    ),
    "scale": _record(Scale, range="range"),
    "effect": _record(
        Effect,
        quantity="quantity",
        scale="scale",
        direction="direction",
        threshold="threshold",
        null="null",
        claim="claim",
        written="written",
        distance="distance",
        is_scaled_by_data="is_scaled_by_data",
    ),
    "stated": _record(Stated, plausible="plausible", null="null"),
    "scan": _record(Scan, claim="claim", priors="priors", estimates="estimates", tips="tips"),
    "findings": _record(
        Findings,
        automatic="automatic",
        scans="scans",
        gaps="gaps",
        untested="untested",
        other_models="other_models",
        effects="effects",
        stated="stated",
        assumptions="assumptions",
        harmless="harmless",
        stopped_by="stopped_by",
    ),
    "design": _record(
        Design,
        alternatives="alternatives",
        claim="claim",
        quantity="quantity",
        estimand="estimand",
        sizes="sizes",
        expected="expected",
        errors="errors",
        power="power",
        options="options",
        title="title",
        labels="labels",
    ),
    "sensitivity": _record(
        Sensitivity,
        cached=(
            "checks",
            "priors",
            "software",
            "loo",
            "skeptic",
            "quoted_skeptic",
            "map",
            "expectations",
        ),
        checks="checks",  # first, since the checks add to what the baseline's fit stores
        priors="priors",
        software="software",
        loo="loo",
        skeptic="skeptic",
        quoted_skeptic="quoted_skeptic",
        map="map",
        expectations="expectations",
        alternatives="alternatives",
        fits="fits",
        failures="failures",
        claim="claim",
        estimates="estimates",
        exact_movement="exact_movement",
        title="title",
        labels="labels",
        study="study",
        sweeps="sweeps",
        design="design",
        bounds="bounds",
        findings="findings",
    ),
}
