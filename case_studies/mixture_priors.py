# %% [markdown]
# # Which kind of coin is it?
#
# A bag holds two kinds of trick coin in equal numbers. One kind lands heads about 20% of the time,
# the other about 80%. You draw one and flip it 10 times. Which kind do you have?

# %%
from showing import keep, show

import bayeskit as bk

# %% [markdown]
# A chain cannot cross the gap between the two kinds. So each is sampled on its own, and weighted by
# how well it predicted the data. Six heads already make the second kind much the likelier.

# %%
bag = bk.Mixture([bk.Beta(200, 800), bk.Beta(800, 200)], weights=[0.5, 0.5])
six = bk.fit(bk.coin_bias(heads=6, tails=4, prior=bag), seed=1)
show(six, six.component_weights("theta").round(3))
keep(bk.plot(six), "mixture_priors_six_heads.png")

# %% [markdown]
# Five heads settle nothing. The mean is then 0.5, a value that the posterior all but rules out, and
# the HPD set comes in two pieces.

# %%
five = bk.fit(bk.coin_bias(heads=5, tails=5, prior=bag), seed=1)
pieces = " and ".join(f"{low:.3f} to {high:.3f}" for low, high in five["theta"].hpd(0.95))
show(five, f"The 95% HPD set is {pieces}.")
keep(bk.plot(five["theta"]), "mixture_priors_five_heads.png")

# %% [markdown]
# ## Two theories of a measurement
#
# One theory puts a quantity near -5, the other near 5. A measurement with an sd of 2 reads 0.5.

# %%
theories = "0.5*Normal(-5, 0.5) + 0.5*Normal(5, 0.5)"
measured = bk.fit(bk.normal_normal([0.5], sigma=2, prior=theories), seed=1)
show(measured, measured.component_weights("theta").round(3))
keep(bk.plot(measured), "mixture_priors_two_theories.png")
