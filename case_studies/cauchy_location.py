# %% [markdown]
# # Where is the centre, when one reading is wild?
#
# Five readings lie near 0.5, and a sixth is 25. Where is their centre, `theta`?

# %%
import numpy as np
from showing import keep, show

import bayeskit as bk

# %% [markdown]
# Cauchy errors allow for wild readings, so the posterior stays with the five.

# %%
y = [-1.2, 0.3, 0.5, 0.9, 1.4, 25]
fit = bk.fit(bk.cauchy_location(y, prior="flat", scale=1), seed=1)
show(fit, f"The sample mean is {np.mean(y):.2f}.")
keep(bk.plot(fit), "cauchy_location.png")

# %% [markdown]
# With one reading the posterior is itself Cauchy. It has a median, but no mean and no sd.

# %%
single = bk.fit(bk.cauchy_location([0.5]), seed=1)
show(single)

# %% [markdown]
# When the readings form two clusters, the posterior does not split the difference. It has a mode at
# each, weighted by its mass and not by how many chains happened to find it.

# %%
clusters = bk.fit(bk.cauchy_location([-10.3, -10, -9.4, 9.8, 10, 10.3]), seed=1)["theta"]
pieces = " and ".join(f"{low:.2f} to {high:.2f}" for low, high in clusters.hpd(0.95))
show(f"P(theta > 0) = {clusters.prob(above=0):.2f}, and the 95% HPD set is {pieces}.")
keep(bk.plot(clusters), "cauchy_location_two_clusters.png")
