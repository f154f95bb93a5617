# %% [markdown]
# # Can tasters tell the costlier patty?
#
# Of 16 tasters, 13 pick the costlier of two patties. Is their chance of picking it, `theta`, above
# 0.6? Would a skeptic agree?
#
# The example is from Carlin and Louis.

# %%
import numpy as np
import pandas as pd
from showing import OUTPUT, keep, show

import bayeskit as bk

# %%
model = bk.patty_tasting(correct=13, tasters=16, prior="flat")
claim = "P(theta > 0.6) >= 0.95"
result = bk.sensitivity(
    model,
    priors={"Jeffreys": "jeffreys", "Skeptical": bk.Beta(2, 2)},
    why={
        "baseline": "Every chance of a correct pick is equally plausible.",
        "Jeffreys": "The usual reference prior.",
        "Skeptical": "Leans towards guessing.",
    },
    claim=claim,
    seed=1,
)
show(result)
keep(bk.plot(result), "patties.png")

# %% [markdown]
# ## How skeptical would you have to be?
#
# Beta(a, a) leans harder towards guessing as `a` grows.

# %%
sweep = bk.sweep(model, "Beta(a, a)", over={"a": np.geomspace(0.25, 20, 40)}, claim=claim, seed=1)
show(sweep.sentence)
keep(bk.plot(sweep), "patties_sweep.png")
bk.report(result.with_sweep(sweep), OUTPUT / "patties.html", title="Can tasters tell?")

# %% [markdown]
# ## Are they just guessing?
#
# The Bayes factors against guessing (BF10) are alike under all three priors. The claim that the
# tasters beat chance survives any distribution in place of a tenth of the flat prior.

# %%
nulls = ["theta = 0.5", "0.45 < theta < 0.55"]
factors = pd.DataFrame(
    {
        f"BF10({null})": {
            name: bk.hypothesis_test(fit, null).bf10 for name, fit in result.fits.items()
        }
        for null in nulls
    }
)
beats_chance = "P(theta > 0.5) >= 0.95"
bounds = bk.bounds(model, beats_chance, contamination=0.1)
show(factors.round(2), bk.hypothesis_test(result.baseline, "theta = 0.5"), bounds)

# %% [markdown]
# ## Were 16 tasters enough?
#
# The chance of making that claim is its type I error at 0.5, and its power above.

# %%
power = bk.operating_characteristics(model, beats_chance, theta=[0.5, 0.6, 0.7, 0.8, 0.9])
show(power.round(3).to_frame())
