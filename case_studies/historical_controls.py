# %% [markdown]
# # Can past trials stand in for control patients?
#
# In a small trial, 14 of 24 treated patients respond, and 1 of 6 controls. Eight earlier trials had
# control arms too. Does the treatment work, and does the answer rest on borrowing from them?
#
# This is the ankylosing spondylitis example of the R package RBesT.

# %%
from showing import OUTPUT, keep, show

import bayeskit as bk

# %% [markdown]
# The earlier control rates differ. `theta_new` is the rate to expect in one more trial.

# %%
history = bk.hierarchical_binomial(
    successes=[23, 12, 19, 9, 39, 6, 9, 10],
    trials=[107, 44, 51, 39, 139, 20, 78, 35],
    mu=bk.Normal(0, 2),
    tau=bk.HalfNormal(1),
)
fit = bk.fit(history, seed=1)
show(fit)
keep(bk.plot(fit, "theta"), "historical_controls_shrinkage.png")

# %% [markdown]
# That becomes the prior for the new control arm. A vague share of 20% lets the new data overrule
# it.

# %%
borrowed = fit["theta_new"].as_prior()
robust = bk.robustify(borrowed, weight=0.2)
show(f"The robust prior is {robust}.")
keep(bk.plot({"borrowed": borrowed, "robust": robust}), "historical_controls_priors.png")

# %%
trial = bk.two_proportions(
    successes=(1, 14), trials=(6, 24), control=robust, treatment=bk.Beta(0.5, 1)
)
result = bk.sensitivity(
    trial,
    priors={"Full borrowing": {"control": borrowed}, "No borrowing": {"control": "flat"}},
    why={
        "baseline": "The earlier trials, with a 20% chance that this one is unlike them.",
        "Full borrowing": "This trial is like the earlier ones.",
        "No borrowing": "The six controls stand alone.",
    },
    claim="P(difference > 0) >= 0.975",
    seed=1,
)
show(result)
bk.report(result, OUTPUT / "historical_controls.html", title="Does the treatment work?")

# %% [markdown]
# Because the earlier trials differ, their 513 patients are worth far fewer new controls.

# %%
worth = {name: bk.prior_sample_size(each.model, on="control") for name, each in result.fits.items()}
show(*(f"{name}: the prior is worth {size:.0f} controls." for name, size in worth.items()))
