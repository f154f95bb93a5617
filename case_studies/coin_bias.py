# %% [markdown]
# # Is the coin biased?
#
# A coin lands heads 20 times and tails 9 times. What is its chance of heads, `theta`? And how many
# flips does it take before people who began with different beliefs agree?

# %%
import pandas as pd
from showing import keep, show

import bayeskit as bk

# %% [markdown]
# Under a flat prior the posterior is Beta(21, 10), which NUTS should match.

# %%
model = bk.coin_bias(heads=20, tails=9, prior="flat")
fit = bk.fit(model, seed=1)
theta = fit["theta"]
[(low, high)] = theta.hpd(0.95)
show(fit, f"The mode is {theta.mode():.3f}, and the 95% HPD set {low:.3f} to {high:.3f}.")
keep(bk.plot(fit), "coin_bias.png")

# %% [markdown]
# ## As the data grow
#
# Let 70% of the flips be heads. The posterior narrows, and the priors' pull fades.

# %%
priors = {"Fair": bk.Beta(20, 20), "Favours tails": bk.Beta(2, 8)}
results = {}
for flips in (10, 50, 500, 5000):
    heads = round(0.7 * flips)
    results[flips] = bk.sensitivity(bk.coin_bias(heads, flips - heads), priors, seed=1)

posteriors = {f"{flips} flips": result.baseline["theta"] for flips, result in results.items()}
keep(bk.plot(posteriors), "coin_bias_narrowing.png")

# %%
growth = pd.concat(
    {flips: result.table.set_index("prior") for flips, result in results.items()}, names=["flips"]
)
show(growth[["mean", "sd", "lower", "upper"]].round(3))
show(*(f"At {flips} flips the verdict is {result.verdict}." for flips, result in results.items()))
