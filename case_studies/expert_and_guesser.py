# %% [markdown]
# # Should the same score earn the same belief?
#
# A wine expert names 10 wines out of 10. Someone else calls 10 coin tosses out of 10. The data are
# the same. How likely is each to get the next one right?

# %%
from showing import keep, show

import bayeskit as bk

# %% [markdown]
# We expect an expert to be right about nine times in ten, and are nearly sure that nobody can
# foresee a toss.

# %%
score = bk.coin_bias(heads=10, tails=0)
priors = {"expert": bk.Beta(9, 1), "guesser": bk.Beta(50, 50)}
keep(bk.plot(priors), "expert_and_guesser_priors.png")

result = bk.sensitivity(score, priors, seed=1)
show(result)
keep(bk.plot(result), "expert_and_guesser.png")

# %% [markdown]
# The chance of being right next time is the posterior mean. The guesser's score also clashes with
# the prior, which gave it little chance: a reason to look at the coin.

# %%
for name in priors:
    fit = result.fits[name]
    show(
        f"The {name} is right next time with chance {fit['theta'].mean():.2f}. The prior is worth "
        f"{bk.prior_sample_size(fit.model):.0f} trials, and gave a score this surprising a chance "
        f"of {bk.prior_conflict(fit.model):.2g}."
    )
