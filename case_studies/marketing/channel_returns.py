# %% [markdown]
# # Does a marketing channel pay for itself, or does the prior say so?
#
# A marketing-mix model credits sales to each channel's spending, after carry-over and saturation.
# Its answers are known to lean on its priors. This one is fitted by pymc-marketing, on two years of
# simulated weeks in which every unit spent on search brings in about 2.4 and on TV about 1.1.

# %%
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from pymc_marketing.mmm import MMM, GeometricAdstock, LogisticSaturation

import bayeskit as bk

rng, weeks, channels = np.random.default_rng(1), 104, ["search", "tv"]
spend = 100 * rng.random((weeks, 2)) * (rng.random((weeks, 2)) < [0.7, 0.4])
carried = np.column_stack(
    [
        np.convolve(column, weights / weights.sum())[:weeks]
        for column, weights in zip(spend.T, np.power([[0.2], [0.5]], np.arange(4)), strict=True)
    ]
)
contributions = [160, 60] * np.tanh(carried / 50)
true_returns = contributions.sum(0) / spend.sum(0)
sales = pd.Series(500 + contributions.sum(1) + rng.normal(0, 25, weeks), name="y")
table = pd.DataFrame(spend, columns=channels)
table["week"] = pd.date_range("2024-01-01", periods=weeks, freq="W-MON")

mmm = MMM(
    date_column="week",
    channel_columns=channels,
    adstock=GeometricAdstock(l_max=4),
    saturation=LogisticSaturation(),
)
trace = mmm.fit(table, sales, random_seed=1, progressbar=False)

# %% [markdown]
# ## The return on each channel
#
# It is the sales credited to the channel, over its spending. The model works in scaled sales, so
# they are scaled back. A quantity can be added after sampling, as bayeskit computes it from the
# draws.

# %%
with mmm.model as model:
    credited = (model["channel_contribution"] * model["target_scale"]).sum("date")
    pm.Deterministic("returns", credited.values / spend.sum(0), dims="channel")

fit = bk.from_trace(model, trace, seed=1)
print(fit["returns[search]"], fit["returns[tv]"], sep="\n")

# %% [markdown]
# ## The claim
#
# A channel pays for itself if its return is above 1, so that is the value which means no effect.

# %%
result = bk.sensitivity(fit, claim="P(returns[search] > 1) >= 0.95", null=1, plausible=2)
print(result.summary().round(3).to_string(), result.sentence, sep="\n\n")

output = Path(__file__).resolve().parents[1] / "output"
output.mkdir(exist_ok=True)
bk.report(result, output / "channel_returns.html", title="Does search pay for itself?")
