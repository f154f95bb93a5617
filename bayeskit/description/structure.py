"""What is read from a model's graph and saved with a result: its dependencies and equations."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bayeskit.errors import NotApplicableError
from bayeskit.formatting import listed

PRIOR, LIKELIHOOD = "prior", "likelihood"  # the roles that a Potential can have

type Scope = Sequence[str]  # the unknowns that something depends on, directly or through priors


@dataclass(frozen=True)
class Structure:
    """Which unknowns each variable depends on, and which factors of the prior have unknown mass.

    A prebuilt model lists only its Potentials, so each of its priors is taken to reach the data.
    """

    scopes: Mapping[str, Scope] = field(default_factory=dict)  # of each named variable
    observed: Sequence[str] = ()
    potentials: Mapping[str, str] = field(default_factory=dict)  # each one's role; "" if unstated
    # For each unknown whose prior has an unknown mass, the reason.
    unnormalised: Mapping[str, str] = field(default_factory=dict)
    log_mass: float = 0.0  # of the other unknowns' priors, within their constraints

    def scope(self, *names: str) -> set[str]:
        """Return the unknowns that these variables depend on.

        An element that has no separate prior has the scope of its array.
        """
        found: set[str] = set()
        for name in names:
            arrays = (array for array in self.scopes if name.startswith(f"{array}["))
            found.update(self.scopes.get(name if name in self.scopes else next(arrays, ""), ()))
        return found

    def _connected(self, unknowns: set[str], factors: Iterable[str]) -> set[str]:
        """Return these unknowns, and all that a chain of these density factors links to them."""
        scopes = [self.scope(factor) for factor in factors]
        while more := set().union(*(scope - unknowns for scope in scopes if scope & unknowns)):
            unknowns = unknowns | more
        return unknowns

    def reaches(self, parameter: str, quantities: Collection[str]) -> bool:
        """Whether a parameter's prior can affect the fit to the data, or these quantities.

        If no quantities are given, any other variable of the model counts.
        """
        data = [*self.observed, *(name for name, role in self.potentials.items() if role != PRIOR)]
        if parameter not in self.scopes or not (data or quantities):
            return True
        parameter_scope = self.scope(parameter)
        others = (name for name in self.scopes if not self._same_array(name, parameter))
        relevant = self.scope(*data, *(quantities or others))
        return bool(
            parameter_scope & self._connected(relevant, [*self.potentials, *self.unnormalised])
        )

    @staticmethod
    def _same_array(name: str, parameter: str) -> bool:
        return name == parameter or parameter.startswith(f"{name}[")

    def touching(self, names: Iterable[str]) -> list[str]:
        """Return the Potentials that share an unknown with these variables."""
        unknowns = self.scope(*names)
        return [name for name in self.potentials if self.scope(name) & unknowns]

    def tied_to(self, *quantities: str) -> set[str]:
        """Return the unknowns that can move these quantities' posterior, by any route."""
        factors = [*self.observed, *self.potentials, *self.unnormalised]
        return self._connected(self.scope(*quantities), factors)

    def bearing_on(self, quantity: str) -> list[str]:
        """Return the Potentials that can move a quantity's posterior."""
        return self.touching(self.tied_to(quantity))

    def priors_among(self, potentials: Iterable[str], what: str) -> list[str]:
        """Return those of these Potentials that are priors, refusing any whose role is unstated.

        ``what`` names the computation that needs to know, for the error message.
        """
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


class Written(NamedTuple):
    """A model written out as text."""

    lines: Mapping[str, str]  # for each variable, its distribution or its formula
    digest: str  # a hash of the predictors, whose values the lines leave out


class Source(NamedTuple):
    """How a model that no factory can remake from plain data was made."""

    call: str  # as Python, in which a name that begins with "your_" is for the reader to supply
    priors: Mapping[str, str]  # the text of those that the call gives it
    origin: str = ""  # where the scales of those priors come from, as a clause

    def keeps_any(self, priors: Mapping[str, object]) -> bool:
        return any(self.priors.get(name) == str(prior) for name, prior in priors.items())
