"""Which unknowns each part of a user's model rests on, and what follows for its priors."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bayeskit.errors import NotApplicableError
from bayeskit.formatting import listed

PRIOR, LIKELIHOOD = "prior", "likelihood"  # what a Potential can be

type Scope = Sequence[str]  # the unknowns that something depends on, directly or through priors


@dataclass(frozen=True)
class Structure:
    """A prebuilt model's is empty."""

    scopes: Mapping[str, Scope] = field(default_factory=dict)  # of each named variable
    observed: Sequence[str] = ()
    potentials: Mapping[str, str] = field(default_factory=dict)  # each one's role; "" if open
    unnormalised: Mapping[str, str] = field(default_factory=dict)  # why an unknown's prior is
    log_mass: float = 0.0  # of the other unknowns' priors, within their constraints

    def scope(self, *names: str) -> set[str]:
        """An element with no prior of its own has the scope of its array."""
        found: set[str] = set()
        for name in names:
            arrays = (array for array in self.scopes if name.startswith(f"{array}["))
            found.update(self.scopes.get(name if name in self.scopes else next(arrays, ""), ()))
        return found

    def _joined(self, unknowns: set[str], factors: Iterable[str]) -> set[str]:
        """With every unknown that a chain of these factors of the density ties to them."""
        scopes = [self.scope(factor) for factor in factors]
        while more := set().union(*(own - unknowns for own in scopes if own & unknowns)):
            unknowns = unknowns | more
        return unknowns

    def reaches(self, parameter: str, quantities: Collection[str]) -> bool:
        """Whether a prior bears on the data or on these quantities; if none, on any other."""
        data = [*self.observed, *(name for name, role in self.potentials.items() if role != PRIOR)]
        if parameter not in self.scopes or not (data or quantities):
            return True
        own = self.scope(parameter)
        others = (name for name in self.scopes if not self._same_array(name, parameter))
        live = self.scope(*data, *(quantities or others))
        return bool(own & self._joined(live, [*self.potentials, *self.unnormalised]))

    @staticmethod
    def _same_array(name: str, parameter: str) -> bool:
        return name == parameter or parameter.startswith(f"{name}[")

    def touching(self, names: Iterable[str]) -> list[str]:
        """The Potentials that share an unknown with these variables."""
        unknowns = self.scope(*names)
        return [name for name in self.potentials if self.scope(name) & unknowns]

    def tied_to(self, *quantities: str) -> set[str]:
        """The unknowns that can move these quantities' posterior, through the data or otherwise."""
        factors = [*self.observed, *self.potentials, *self.unnormalised]
        return self._joined(self.scope(*quantities), factors)

    def bearing_on(self, quantity: str) -> list[str]:
        """The Potentials that can move a quantity's posterior."""
        return self.touching(self.tied_to(quantity))

    def priors_among(self, potentials: Iterable[str], what: str) -> list[str]:
        """Those that are priors. ``what`` needs to know, so none may be left open."""
        roles = {name: self.potentials[name] for name in potentials}
        if unsaid := [name for name, role in roles.items() if not role]:
            each = "each of the Potentials" if len(unsaid) > 1 else "the Potential"
            raise NotApplicableError(
                f"{what} turns on whether {each} {listed(unsaid)} is a prior or part of the "
                f'likelihood. Say "prior" or "likelihood", as in '
                f"bk.from_pymc(pm_model, potentials={dict.fromkeys(unsaid, PRIOR)})."
            )
        return [name for name, role in roles.items() if role == PRIOR]

    def require_normalised(self, what: str, quantity: str | None = None) -> None:
        """Refuse if the prior has a factor of unknown mass.

        Given a quantity, only the factors that touch it count: the rest cancel from its ratios.
        """
        potentials = self.touching([quantity]) if quantity else self.potentials
        for name in self.priors_among(potentials, what):
            raise NotApplicableError(
                f"{what} needs a normalised prior, but the Potential {name} multiplies the prior "
                "by a factor of unknown mass. Write it as a variable's distribution instead."
            )
        for name, reason in self.unnormalised.items():
            if not quantity or self.scope(name) & self.scope(quantity):
                raise NotApplicableError(
                    f"{what} needs a normalised prior, but that of {name} has an unknown mass: "
                    f"{reason}. Give it a distribution that integrates to one over its range."
                )
