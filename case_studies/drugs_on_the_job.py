# %% [markdown]
# # How many workers use drugs on the job?
#
# An expert thinks that 10% is the likeliest share, and is 95% sure that it is below 25%. Then 15
# of 100 workers test positive. What is the share, `theta`, and what will the next tests show?

# %%
from showing import OUTPUT, keep, show

import bayeskit as bk

# %% [markdown]
# The expert's words fix a Beta prior. We go on with the rounded form in which it is usually quoted.

# %%
elicited = bk.elicit(bk.Beta, mode=0.10, cdf={0.25: 0.95})
show(f"{elicited} matches: {elicited.origin}")

model = bk.drug_testing(positives=15, tested=100, prior=bk.Beta(3.4, 23))
fit = bk.fit(model, seed=1)
show(fit)
keep(bk.plot(fit), "drugs_on_the_job.png")

# %% [markdown]
# ## The next 50 workers

# %%
positives = bk.predict(fit, n=50)
show(positives, f"Ten or more test positive with chance {positives.prob(above=9):.2f}.")
keep(bk.plot(positives), "drugs_on_the_job_next_50.png")

# %% [markdown]
# ## More data
#
# Another 60 of 400 test positive. Using the last posterior as the prior gives the same answer as
# analysing all 500 at once.

# %%
in_steps = bk.fit(bk.drug_testing(60, 400, prior=fit["theta"].as_prior()), seed=1)
at_once = bk.fit(model.update(positives=60, tested=400), seed=1)
show("The 400, after the first 100:", in_steps, "All 500:", at_once)

# %% [markdown]
# ## What if the expert, or the test, is wrong?
#
# Can we be 90% sure that fewer than a fifth use drugs?

# %%
result = bk.sensitivity(
    model,
    priors={
        "Flat": "flat",
        "Imperfect test": {"sensitivity": 0.90, "specificity": 0.95},
        "Uncertain test": {"sensitivity": bk.Beta(90, 10), "specificity": bk.Beta(95, 5)},
    },
    why={
        "baseline": "The expert: most likely 10%, and 95% sure that it is below 25%.",
        "Flat": "Leaves the expert out.",
        "Imperfect test": "It misses one user in ten, and accuses one non-user in twenty.",
        "Uncertain test": "The same accuracies, each known from only a hundred checks.",
    },
    claim="P(theta < 0.2) >= 0.9",
    seed=1,
)
show(result)
bk.report(result, OUTPUT / "drugs_on_the_job.html", title="Do under a fifth use drugs?")
