"""Group effects for the PyMC models of the prebuilt hierarchies."""

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.compile import SharedVariable
from scipy.special import expit

from bayeskit.graph.tensors import Tensor


class NonCentred(transforms.Transform):  # type: ignore[misc]
    """A transform under which NUTS samples (value - mu) / tau, and the trace holds the value."""

    name, ndim_supp = "noncentred", 0

    @staticmethod
    def _mu_and_tau(inputs: tuple[Tensor, ...]) -> list[Tensor]:
        return [tensor for tensor in inputs if getattr(tensor, "dtype", "").startswith("float")]

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        mu, tau = self._mu_and_tau(inputs)
        return (value - mu) / tau

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        mu, tau = self._mu_and_tau(inputs)
        return mu + tau * value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(self._mu_and_tau(inputs)[1]) + pt.zeros_like(value)


def normal_effects(
    name: str, mu: Tensor, tau: Tensor, dims: str | None = None, logit: bool = False
) -> Tensor:
    """Declare effects that are Normal(mu, tau), or rates whose logits are.

    If ``tau`` is known to be 0, the result is a Deterministic.
    """
    if isinstance(tau, SharedVariable) and not tau.get_value():
        shape = [pm.modelcontext(None).dim_lengths[dims]] if dims else []
        return pm.Deterministic(name, pt.full(shape, pt.sigmoid(mu) if logit else mu), dims=dims)
    if logit:
        transform = transforms.Chain([transforms.logodds, NonCentred()])
        # pm.LogitNormal would pass its transform other inputs than mu and tau.
        return pm.CustomDist(
            name,
            mu,
            tau,
            logp=lambda x, mu, tau: pm.logp(pm.LogitNormal.dist(mu, tau), x),
            random=lambda mu, tau, rng, size: expit(rng.normal(mu, tau, size)),
            support_point=lambda rv, size, mu, tau: pt.full_like(rv, pt.sigmoid(mu)),
            dims=dims,
            class_name="LogitNormal",  # the name under which LOCATION_SCALE lists it
            default_transform=transform,
        )
    return pm.Normal(name, mu, tau, dims=dims, default_transform=NonCentred())
