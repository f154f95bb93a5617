# %% [markdown]
# # Which interval, and which single number?
#
# A posterior has many 95% sets, and no best estimate until you say what a mistake costs. How much
# do these choices matter?

# %%
import numpy as np
import pandas as pd
from scipy import stats
from showing import keep, show

import bayeskit as bk

# %% [markdown]
# ## Four 95% sets
#
# Take a chi-squared distribution with 5 degrees of freedom. The HPD set is the shortest.

# %%
chi_squared = bk.Posterior.from_prior(bk.Gamma(2.5, 0.5), name="chi-squared")
sets = pd.DataFrame.from_dict(
    {
        "lower bound": chi_squared.interval(0.95, tails="lower"),
        "upper bound": chi_squared.interval(0.95, tails="upper"),
        "equal-tailed": chi_squared.interval(0.95),
        "HPD": chi_squared.hpd(0.95)[0],
    },
    orient="index",
    columns=["from", "to"],
)
show(sets.assign(width=sets["to"] - sets["from"]).round(3))
keep(bk.plot(chi_squared), "credible_sets.png")

# %% [markdown]
# ## How many fish are in the lake?
#
# You tag 60 fish. Later you catch 100, and 10 of them have tags, so there are at least 150. The
# prior is flat up to 2,000. Zero-one loss picks the mode (599 and 600 tie), absolute loss the
# median, and squared loss the mean.

# %%
sizes = np.arange(150, 2001)
likelihood = stats.hypergeom(sizes, 60, 100).pmf(10)
fish = bk.Posterior.from_weights(sizes, likelihood, name="fish in the lake")
estimates = {loss: fish.estimate(loss) for loss in ("zero-one", "absolute", "squared")}
show(*(f"Under {loss} loss, say {best:.0f} fish." for loss, best in estimates.items()))
keep(bk.plot(fish), "fish.png")

# %% [markdown]
# ## When too low costs more than too high
#
# Of 100 workers, 15 test positive for drugs. If an underestimate of the share costs three times as
# much as an overestimate, the best estimate is the 0.75 quantile.


# %%
def lopsided(truth, action):
    return 3 * (truth - action) if truth > action else action - truth


share = bk.fit(bk.drug_testing(15, 100, prior=bk.Beta(3.4, 23)), seed=1)["theta"]
cautious = share.estimate(lopsided)
show(f"Estimate {cautious:.3f}, although the median is {share.median():.3f}.")

# %% [markdown]
# ## Choosing a rule before the data
#
# For 16 flips and squared loss, the flat prior's rule is best on average over that prior. The
# minimax prior's rule has the same risk whatever the truth, and the least risk at its worst.

# %%
flips = bk.coin_bias(heads=8, tails=8)  # risk depends on the number of flips, not on how they fell
minimax = bk.minimax_prior(flips)
risks = {"flat": bk.risk(flips), "minimax": bk.risk(flips.with_priors(theta=minimax))}
show("Flat prior:", risks["flat"], f"Minimax prior, {minimax}:", risks["minimax"])
