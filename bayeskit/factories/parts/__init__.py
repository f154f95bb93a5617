"""The building blocks that several factories share.

- One sample: `binomial` and `normal`, with the rules for location and scale models in `tails`.
- Two arms: `two_arms` joins two one-sample likelihoods, and `contrasts` compares them exactly.
- Many groups: `hierarchy` is the base. `pooling` integrates out the effects behind normal
  estimates, sped up by `condensing`. `integrated` does so for counts, by the quadrature in
  `logit_normal`, sped up by `patch`.
- Reading data: `arms` finds the control, `columns` reads outcomes, and `visitors` counts by arm.
"""
