# %% [markdown]
# # Can past trials stand in for control patients?
#
# A small trial will treat 24 patients and keep only 6 as controls, since eight earlier trials had
# control arms too. Is that safe? And once the results are in, does the answer rest on borrowing?
#
# This is the ankylosing spondylitis example of the R package RBesT.

# %%
import numpy as np
from showing import OUTPUT, keep, show

import bayeskit as bk

# %% [markdown]
# ## The earlier trials
#
# Their control rates differ. `theta_new` is the rate to expect in one more trial.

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
# it. Because the earlier trials differ, their 513 patients are worth far fewer new controls.

# %%
borrowed = bk.historical_prior(history, robust=0)
robust = bk.historical_prior(history, robust=0.2)
keep(bk.plot({"borrowed": borrowed, "robust": robust}), "historical_controls_priors.png")
worth = {"borrowed": bk.prior_sample_size(borrowed), "robust": bk.prior_sample_size(robust)}
show(*(f"The {name} prior is worth {size:.0f} controls." for name, size in worth.items()))

# %% [markdown]
# ## The design
#
# Borrowing buys power if the new controls are like the old ones. If they respond more often, it
# credits the treatment with the difference.

# %%
claim = "P(difference > 0) >= 0.975"
planned = bk.two_proportions((0, 0), trials=(6, 24), control=robust, treatment=bk.Beta(0.5, 1))
priors = {"Full borrowing": {"control_robust": 0}, "No borrowing": {"control_robust": 1}}
why = {
    "baseline": "The earlier trials, with a 20% chance that this one is unlike them.",
    "Full borrowing": "This trial is like the earlier ones.",
    "No borrowing": "The six controls stand alone.",
}
design = bk.design(planned, claim, priors, why)
show(design)
keep(bk.plot(design), "historical_controls_design.png")

sizes = bk.sample_size(planned, claim, power=0.8, control=0.25, treatment=0.6)
show("For 80% power at 25% against 60%, it needs {} controls and {} treated.".format(*sizes))

# %% [markdown]
# ## The results
#
# 14 of the 24 treated patients respond, and 1 of the 6 controls.

# %%
trial = bk.two_proportions((1, 14), trials=(6, 24), control=robust, treatment=bk.Beta(0.5, 1))
result = bk.sensitivity(trial, priors, claim, why, seed=1)
show(result)

# %% [markdown]
# How much doubt about the earlier trials would it take to lose the claim?

# %%
shares = {"share": np.linspace(0, 1, 21)}
tipping = bk.sweep(trial, "share", shares, on="control_robust", claim=claim, seed=1)
show(tipping.sentence)

result = result.with_design(design).with_sweep(tipping)
bk.report(result, OUTPUT / "historical_controls.html", title="Does the treatment work?")
