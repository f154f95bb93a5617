# %% [markdown]
# # Does coaching raise test scores?
#
# Eight schools each estimated the effect of coaching. Is the average effect, `mu`, positive? And
# how much do the schools really differ (`tau`)?
#
# The data are from Rubin (1981).

# %%
from showing import OUTPUT, keep, show

import bayeskit as bk

# %% [markdown]
# These priors are those of posteriordb's reference fit, whose means are 4.41 for `mu`, 3.60 for
# `tau` and 6.15 for school A. Each school's estimate is pulled most of the way to the average.

# %%
model = bk.hierarchical_normal(
    y=[28, 8, -3, 7, -1, 1, 18, 12],
    se=[15, 10, 16, 11, 9, 11, 10, 18],
    groups=list("ABCDEFGH"),
    mu=bk.Normal(0, 5),
    tau=bk.HalfCauchy(5),
)
fit = bk.fit(model, seed=1)
show(fit)
keep(bk.plot(fit, "theta"), "eight_schools_shrinkage.png")

# %% [markdown]
# ## Which answer depends on the prior?
#
# Eight noisy estimates say little about `tau`. With a wider prior on `mu`, try four on `tau`.

# %%
result = bk.sensitivity(
    model.with_priors(mu=bk.Normal(0, 10), tau=bk.HalfNormal(5)),
    priors={
        "Heavy tail": {"tau": bk.HalfCauchy(5)},
        "Uniform": {"tau": bk.Uniform(0, 100)},
        "Inverse gamma": {"tau": bk.OnVariance(bk.InverseGamma(0.001, 0.001))},
    },
    why={
        "baseline": "Effects beyond 20 points are implausible.",
        "Heavy tail": "Allows the schools to differ widely.",
        "Uniform": "Lets the data alone bound the differences.",
        "Inverse gamma": "Often taken for vague, but here it favours tiny differences.",
    },
    claim="P(mu > 0) >= 0.9",
    seed=1,
)
show(result)
bk.report(result, OUTPUT / "eight_schools.html", title="Does coaching raise test scores?")

# %% [markdown]
# The average effect hardly moves. Whether the schools are all alike is up to the prior.

# %%
alike = {name: each["tau"].prob(below=1) for name, each in result.fits.items()}
show(*(f"{name}: P(tau < 1) = {chance:.2f}" for name, chance in alike.items()))
keep(bk.plot(result, "tau"), "eight_schools_tau.png")
