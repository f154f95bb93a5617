# %% [markdown]
# # Was it too cold to launch?
#
# Before the Challenger's last flight, 23 shuttle launches had been made at 53 to 81 °F, and in
# seven an O-ring was damaged. The forecast was 31 °F. Does cold raise the risk, and was damage all
# but certain that morning? This script needs `bayeskit[regression]`.
#
# The data are from Dalal, Fowlkes and Hoadley (1989).

# %%
import pandas as pd
from showing import OUTPUT, keep, show

import bayeskit as bk

damaged = [53, 57, 58, 63, 70, 70, 75]
sound = [66, 67, 67, 67, 68, 69, 70, 70, 72, 73, 75, 76, 76, 78, 79, 81]
launches = pd.DataFrame(
    {"temperature": damaged + sound, "damage": ["yes"] * len(damaged) + ["no"] * len(sound)}
)

# %% [markdown]
# A logistic regression's slope is in log odds for each degree. `bk.at` turns it into the chance of
# damage at a given temperature, which is what a launch director would ask for.

# %%
model = bk.regression(
    "damage ~ temperature",
    launches,
    family="bernoulli",
    priors={"Intercept": "Normal(0, 1.5)", "temperature": "Normal(0, 0.5)"},
).with_quantities(cold=bk.at(temperature=31), mild=bk.at(temperature=70), excess="cold - mild")
fit = bk.fit(model, seed=1)
show(model, fit)

# %% [markdown]
# ## Does cold raise the risk?
#
# Yes, even for someone who expected temperature to matter little.

# %%
priors = {
    "Vague": {"temperature": "Normal(0, 5)"},
    "Skeptical": {"temperature": "Normal(0, 0.1)"},
}
why = {
    "baseline": "One degree is unlikely to triple the odds.",
    "Vague": "Leaves the slope to the data.",
    "Skeptical": "One degree is unlikely to change the odds by more than a fifth.",
}
direction = bk.sensitivity(model, priors, "P(excess > 0) >= 0.9", why, seed=1)
show(direction)

# %% [markdown]
# ## Was damage all but certain?
#
# That takes the line 22 degrees past the coldest launch, where the prior has much more say.

# %%
certainty = bk.sensitivity(model, priors, "P(cold > 0.9) >= 0.9", why, seed=1)
show(certainty)
keep(bk.plot(certainty, "cold"), "o_rings_cold.png")
bk.report(certainty, OUTPUT / "o_rings.html", title="Was it too cold to launch?")

# %% [markdown]
# `bk.predict` gives the outcome of single launches. Each mean is a chance of damage.

# %%
forecasts = pd.DataFrame({"temperature": [31, 53, 70]}, index=["31 °F", "53 °F", "70 °F"])
predicted = bk.predict(fit, data=forecasts)
show(predicted)
