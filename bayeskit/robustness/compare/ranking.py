"""Which parameter's prior matters most."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import CLOSE, Estimate
from bayeskit.robustness.compare import verdict
from bayeskit.robustness.compare.alternatives import BASELINE, Alternative
from bayeskit.robustness.compare.verdict import Verdict

if TYPE_CHECKING:
    import pandas as pd

_QUADRATURE = 1e-6  # the relative error of an exact value


def ranked(
    alternatives: Mapping[str, Alternative],
    fits: Collection[str],
    movements: pd.DataFrame,
    claim: Claim | None,
    estimates: Mapping[str, Estimate],
) -> pd.DataFrame:
    """See `Sensitivity.ranking`."""
    import pandas as pd

    moved = movements.groupby("prior")["severity"].max()
    rows = []
    for name in fits:
        if len(changed := alternatives[name].changed) == 1:
            row = {"parameter": changed[0], "prior": name, "severity": moved.get(name, 0.0)}
            if claim:
                pair = [estimates[key] for key in (BASELINE, name)]
                values, errors, _ = np.transpose(pair)
                noise = CLOSE * np.hypot(*errors) + _QUADRATURE * np.abs(values).max()
                clear = np.ptp(values) > noise
                outcomes = {verdict.outcome(claim, estimate) for estimate in pair}
                row["flips"] = outcomes == {Verdict.HOLDS, Verdict.FAILS}
                change = np.ptp(np.log(values) if claim.is_bayes_factor else values)
                row["claim_change"] = change if clear or row["flips"] else 0.0
            rows.append(row)
    order = ["flips", "claim_change", "severity"] if claim else ["severity"]
    table = pd.DataFrame(rows, columns=["parameter", "prior", *order])
    table = table.sort_values(order, ascending=False, kind="stable")
    return table.drop_duplicates("parameter").set_index("parameter")
