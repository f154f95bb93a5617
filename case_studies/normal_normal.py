# %% [markdown]
# # How far does a prior pull a mean?
#
# Measurements with a known sd of 1 average 4, while the prior on their true mean, `theta`, is
# Normal(0, tau). Where does the posterior settle?
#
# Its mean is 4 (1 - K), where the prior's weight is K = (1/n) / (1/n + tau²).

# %%
import numpy as np
import pandas as pd
from showing import keep, show

import bayeskit as bk

# %%
fits = {
    (tau, n): bk.fit(bk.normal_normal(mean=4, n=n, sigma=1, prior=bk.Normal(0, tau)), seed=1)
    for tau in (0.1, 1, 10)
    for n in (1, 10, 100)
}
table = pd.DataFrame(
    (
        {"tau": tau, "n": n, "K": 1 / (1 + n * tau**2), **fit.summary().loc["theta"]}
        for (tau, n), fit in fits.items()
    ),
    columns=["tau", "n", "K", "mean", "sd"],
).set_index(["tau", "n"])
show(table.round(3))

# %% [markdown]
# With tau = 1 and one measurement, the posterior sits halfway, where neither the prior nor the data
# put much weight. The check for conflict notices.

# %%
halfway = fits[1, 1]
conflict = bk.prior_conflict(halfway.model)
show(f"The prior gave data this surprising a chance of {conflict:.4f}.")
keep(bk.plot(halfway), "normal_normal.png")

sweep = bk.sweep(halfway.model, "Normal(0, tau)", over={"tau": np.geomspace(0.1, 10, 30)}, seed=1)
show(sweep.sentence)
keep(bk.plot(sweep), "normal_normal_sweep.png")

# %% [markdown]
# ## A prior on the prior
#
# If the prior's own centre and width are uncertain, they give way to the data.

# %%
unsure = bk.Normal(mu=bk.Normal(0, 2), sigma=bk.HalfNormal(1))
layered = bk.fit(halfway.model.with_priors(theta=unsure), seed=1)
show(layered)
keep(bk.plot(layered), "normal_normal_hyperpriors.png")
