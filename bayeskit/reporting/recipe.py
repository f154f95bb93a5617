"""How to get a result again: its program or its study file, and a digest of its data."""

from __future__ import annotations

import ast
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from bayeskit.compare import Sensitivity, swept_priors
from bayeskit.description import Source
from bayeskit.factories import At
from bayeskit.model import Model
from bayeskit.planning import Design, Historical
from bayeskit.priors import Prior
from bayeskit.registry import FACTORIES, arguments_for
from bayeskit.reporting.focus import is_comparison, may_be_printed
from bayeskit.robustness import BASELINE, Alternative, Sweep

_LINE = 88
_SUPPLIED = {
    "your_model": "the PyMC or Bambi model, with its data",
    "your_swept": "the PyMC or Bambi model that was swept",
    "your_data": "the table of data, with any codes for a missing value blanked",
    "your_priors": "the priors that were given as bambi.Prior",
    "your_trace": "the trace that this result started from",
}
_SPACED = re.compile(r"\bnp\.(lin|geom)space\(")


class _Source(str):
    """Text that is Python code already, and so is written without quotes."""

    def __repr__(self) -> str:
        return str(self)


def digest(model: Model) -> str:
    """Return the SHA-256 of the data's names and values, whatever file or types they came in."""
    found = hashlib.sha256()
    for name, values in model.data.items():
        found.update(name.encode())
        for part in values if isinstance(values, tuple | list) else [values]:
            numeric = np.asarray(part).dtype.kind in "biuf"
            found.update(np.asarray(part, "<f8").tobytes() if numeric else f"{part}\n".encode())
    if model.likelihood.written:
        found.update(model.likelihood.written.digest.encode())
    return found.hexdigest()


def program(result: Sensitivity) -> str:
    """Return a program that gives the result again. Data too long to show are left as names."""
    fit = result.baseline
    lines = list(_model("model", fit.model))
    options: dict[str, object] = {
        "method": "exact" if _all_exact(result) else "nuts",
        "seed": result.seed,
    }
    options |= {"draws": fit.least_draws} if fit.least_draws != 1000 else {}
    start, chains = _Source("model"), {"chains": fit.shape[0]} if fit.shape[0] != 4 else {}
    fitting = _call("bk.fit", start, **options, **chains)
    if from_trace := fit.diagnostics.from_trace:
        fitting = _call("bk.from_trace", start, _Source("your_trace"), seed=result.seed)
    if not is_comparison(result):
        return _with_imports([*lines, f"result = {fitting}"])
    automatic = result.findings.automatic
    # Named priors are spared NUTS only if a fit is given in place of a model.
    was_spared_nuts = not automatic and any(
        other.method not in ("nuts", fit.method) and not result.alternatives[name].is_view
        for name, other in result.fits.items()
    )
    if from_trace or chains or was_spared_nuts:
        lines.append(f"fit = {fitting}")
        start, options = _Source("fit"), {}
    priors: dict[str, object] = {}
    why: dict[str, str] = {}
    for name, alternative in result.alternatives.items():
        is_added = alternative.is_view or _drops_potentials(alternative, fit.model)
        if not (automatic or is_added or name == BASELINE):
            priors[name] = _swaps(alternative, fit.model)
            if priors[name] is None:
                lines += _model(f"model_{len(priors)}", alternative.model)
                priors[name] = _Source(f"model_{len(priors)}")
        why |= {name: alternative.why} if alternative.why and name in (BASELINE, *priors) else {}
    given = {"priors": priors, "claim": result.claim and str(result.claim), "why": why}
    stated = {k: x for k, x in result.findings.stated._asdict().items() if x is not None}
    options = {key: value for key, value in given.items() if value} | stated | options
    lines.append(_call("result = bk.sensitivity", start, **options))
    for sweep in result.sweeps:
        lines += _sweep(sweep, fit.model)
    if result.design:
        lines += [*_design(result.design), "result = result.with_design(design)"]
    return _with_imports(lines)


def to_supply(program: str) -> list[str]:
    """Return each name that a program uses but does not define, with what it must hold."""
    names = [node for node in ast.walk(ast.parse(program)) if isinstance(node, ast.Name)]
    assigned = (name.id for name in names if isinstance(name.ctx, ast.Store))
    defined = {"bk", "np", "inf", "nan", *assigned}
    missing = dict.fromkeys(name.id for name in names if name.id not in defined)
    return [
        f"{name} ({_SUPPLIED.get(name.rstrip('_0123456789'), 'a column of the data')})"
        for name in missing
    ]


def design_program(design: Design) -> str:
    return _with_imports(list(_design(design)))


def _with_imports(lines: list[str]) -> str:
    numpy = ["import numpy as np"] * any(_SPACED.search(line) for line in lines)
    return "\n".join(["import bayeskit as bk", *numpy, "", *lines])


def _all_exact(result: Sensitivity) -> bool:
    """Return whether every fit is exact. A single one may be exact only because NUTS failed."""
    return all(fit.method == "exact" for fit in result.fits.values())


def _drops_potentials(alternative: Alternative, baseline: Model) -> bool:
    """Return whether it changes a Potential, as the alternatives that `sensitivity` adds do."""
    return any(name in baseline.structure.potentials for name in alternative.changed)


def _model(variable: str, model: Model) -> Iterator[str]:
    stated = {**model.slots, **model.joint_priors}
    if model.factory in FACTORIES:
        given, rest = arguments_for(model.factory, _shown_data(model), stated)
        yield _call(f"{variable} = bk.{model.factory}", **given)
    else:
        source = model.likelihood.source or Source("bk.from_pymc(your_model)", {})
        rest = {name: slot for name, slot in stated.items() if source.priors.get(name) != str(slot)}
        yield f"{variable} = {source.call.replace('your_model', f'your_{variable}')}"
    if rest:
        yield _call(f"{variable} = {variable}.with_priors", **rest)
    if model.definitions:
        yield _call(f"{variable} = {variable}.with_quantities", **model.definitions)
    for belief in model.beliefs:
        if belief.correction:
            yield _call(f"{variable} = {variable}.with_priors", **{belief.quantity: belief.prior})
        else:
            yield _call(f"{variable} = {variable}.with_belief", belief.quantity, belief.prior)


def _shown_data(model: Model, prefix: str = "") -> dict[str, object]:
    """Return the model's data, with a variable's name in place of each long column."""
    data = model.data.items()
    return {
        name: values if may_be_printed(values) else _Source(prefix + name) for name, values in data
    }


def _swaps(alternative: Alternative, baseline: Model) -> object:
    """Return the priors that turn the baseline into the alternative; None if more differs."""
    if alternative.stated:
        return alternative.stated
    alike = alternative.model.beliefs == baseline.beliefs and set(alternative.changed) == set(
        alternative.priors
    )
    if not alike or alternative.other_likelihood:
        return None
    # A historical prior from the same trials is named by what differs, not written out again.
    before, after = baseline.settings, alternative.model.settings
    settings = {name: slot for name, slot in after.items() if before.get(name, slot) != slot}
    return (
        settings
        if settings and baseline.with_priors(**settings) == alternative.model
        else alternative.priors
    )


def _sweep(sweep: Sweep, baseline: Model) -> Iterator[str]:
    variable = "model" if sweep.model.slots == baseline.slots else "swept"
    if variable != "model":
        yield from _model(variable, sweep.model)
    over = {axis: _axis(sweep.table[axis].unique()) for axis in sweep.axes}
    options = {"target": sweep.target, "claim": sweep.claim and str(sweep.claim)}
    options |= {"method": sweep.method} | ({"seed": _Source(sweep.seed)} if sweep.anchors else {})
    priors = swept_priors(sweep.on, sweep.template)
    yield _call("sweep = bk.sweep", _Source(variable), priors, over, **options)
    yield "result = result.with_sweep(sweep)"


def _design(design: Design) -> Iterator[str]:
    yield from _model("planned", design.model)
    priors: dict[str, object] = {}
    for name, alternative in list(design.alternatives.items())[1:]:
        if (swaps := _swaps(alternative, design.model)) is None:
            yield from _model(swaps := _Source(f"planned_{len(priors) + 1}"), alternative.model)
        priors[name] = swaps
    options = {
        key: values[0] if key == "expected" else _axis(values)
        for key, values in design.options.items()
    }
    yield _call("design = bk.design", _Source("planned"), str(design.claim), priors, **options)


def _axis(values: np.ndarray) -> object:
    """Return a grid's values, as a call of linspace or geomspace if one gives them."""
    ends = float(values[0]), float(values[-1]), len(values)
    for name in ["linspace", "geomspace"][: 1 + bool(values.min() > 0)]:
        if len(values) > 5 and np.allclose(getattr(np, name)(*ends), values, rtol=1e-12, atol=0):
            return _Source(f"np.{name}{ends}")
    return values


def _call(function: str, /, *values: object, **options: object) -> str:
    """Return the source of a call, on several lines if it is long."""
    named = [f"{key}={_python(value, 1)}" for key, value in options.items() if key.isidentifier()]
    others = {key: value for key, value in options.items() if not key.isidentifier()}
    items = [*(_python(value, 1) for value in values), *named]
    return _wrapped(f"{function}(", items + [f"**{_python(others, 1)}"] * bool(others), ")", 0)


def _python(value: object, depth: int) -> str:
    """Return the source of a value, to be indented by ``depth`` levels."""
    match value:
        case Historical(hierarchy=hierarchy):
            given, _ = arguments_for(
                hierarchy.factory, _shown_data(hierarchy, "earlier_"), hierarchy.slots
            )
            stated = {key: each for key, each in given.items() if each is not None}
            earlier = _Source(_call(f"bk.{hierarchy.factory}", **stated).replace("\n", "\n    "))
            noise = {"sigma": value.sigma} if value.sigma else {}
            text = _call("bk.historical_prior", earlier, robust=value.robust, **noise)
            return text.replace("\n", "\n" + "    " * depth)
        case Prior():
            return repr(str(value))
        case At():
            function, *column = ("bk.slope", value.slope) if value.slope else ("bk.at",)
            return _call(function, *column, **dict(value.settings))
        case Mapping():
            items = [f"{key!r}: {_python(entry, depth + 1)}" for key, entry in value.items()]
            return _wrapped("{", items, "}", depth)
        case np.ndarray() | np.generic():
            return _python(value.tolist(), depth)
        case list() | tuple():
            return f"[{', '.join(_python(element, depth) for element in value)}]"
    return repr(value).removesuffix(".0") if isinstance(value, float) else repr(value)


def _wrapped(start: str, items: list[str], end: str, depth: int) -> str:
    if len(line := f"{start}{', '.join(items)}{end}") <= _LINE - 12 * depth:
        return line
    indent = "    " * depth
    return "".join([start, *(f"\n{indent}    {item}," for item in items), f"\n{indent}{end}"])


def study_text(study: Mapping[str, object], seed: int) -> str:
    """Return the study as TOML, with a comment in place of each column that is withheld."""
    withheld: list[str] = []
    shown = _without_long_columns(study, (), withheld)
    settings = {key: value for key, value in shown.items() if not isinstance(value, dict | list)}
    lines = list(_toml_lines(settings | {"seed": seed}))
    for name, value in shown.items():
        if isinstance(value, dict):
            lines += ["", f"[{name}]", *_toml_lines(value)]
        for table in value if isinstance(value, list) else ():
            lines += ["", f"[[{name}]]", *_toml_lines(table)]
    comments = [f"# {name} = the values, not shown here" for name in withheld]
    return "\n".join([*lines, *[""] * bool(comments), *comments])


def _without_long_columns(value: Any, path: tuple[str, ...], withheld: list[str]) -> Any:
    """Copy a value without the long columns of any ``data`` table, which join ``withheld``."""
    if isinstance(value, list):
        return [_without_long_columns(item, path, withheld) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        if "data" in path and isinstance(item, list) and not may_be_printed(item):
            withheld.append(".".join(map(_toml_key, (*path, key))))
        else:
            kept[key] = _without_long_columns(item, (*path, key), withheld)
    return kept


def _toml_lines(table: Mapping[str, object]) -> Iterator[str]:
    return (_toml_line(key, value) for key, value in table.items())


def _toml_line(key: str, value: object) -> str:
    if key == "file":  # Its folders are private. A Windows path may have either separator.
        value = PureWindowsPath(str(value)).name
    return f"{_toml_key(key)} = {_toml_value(value)}"


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml_value(key)


def _toml_value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_toml_lines(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)
