# %% [markdown]
# # Does it matter why you stopped?
#
# A coin gives 9 heads and 3 tails. One person had planned 12 flips; another had planned to flip
# until the third tail. Should they disagree on whether it favours heads?
#
# The example is from Lindley and Phillips (1976).

# %%
from scipy import stats
from showing import keep, show

import bayeskit as bk

# %% [markdown]
# A p-value counts outcomes that never happened, so it depends on the plan. These two fall on
# either side of 0.05.

# %%
p_values = {"flips": stats.binom(12, 0.5).sf(8), "tails": stats.nbinom(3, 0.5).sf(8)}
show(*(f"Fixed {stop}: the one-sided p-value is {p:.4f}." for stop, p in p_values.items()))

# %% [markdown]
# The two likelihoods differ by a constant factor, so one prior gives one posterior.

# %%
models = {stop: bk.coin_bias(heads=9, tails=3, stop=stop) for stop in ("flips", "tails")}
fits = {stop: bk.fit(model, seed=1) for stop, model in models.items()}
for stop, fit in fits.items():
    show(f"Fixed {stop}, flat prior: P(theta > 0.5) = {fit['theta'].prob(above=0.5):.3f}.", fit)

# %% [markdown]
# Jeffreys' prior is built from the outcomes that could have happened, so it lets the plan back in.

# %%
results = {
    stop: bk.sensitivity(model, {"Jeffreys": "jeffreys"}, claim="P(theta > 0.5) >= 0.95", seed=1)
    for stop, model in models.items()
}
for stop, result in results.items():
    show(f"With the number of {stop} fixed:", result)
    keep(bk.plot(result), f"stopping_rules_fixed_{stop}.png")
