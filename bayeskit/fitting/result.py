"""A fitted model."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit import arguments, progress
from bayeskit.errors import InputError, NotApplicableError
from bayeskit.exact import Exact, expression_posterior
from bayeskit.fitting import summary, trace
from bayeskit.fitting.quantities import Quantities
from bayeskit.formatting import SUMMARY_HEADINGS, Displayed, Table, readable
from bayeskit.model import (
    Model,
    belief_mass,
    element_names,
    locate,
    may_tie,
    require_normalised_prior,
    require_proper_priors,
    respelled,
    variable_names,
)
from bayeskit.numerics import REAL, log_sum_exp
from bayeskit.posterior import Density, Draws, Posterior
from bayeskit.sampling import (
    MAX_ADDED_DRAWS,
    PRIOR,
    SAMPLING,
    Diagnostics,
    Evidence,
    Mixing,
    Sample,
    evidence,
    retries,
    stream,
)

if TYPE_CHECKING:
    import pandas as pd

MAX_EVIDENCE_ERROR = 0.02
USUAL_SHAPE = (4, 1000)  # chains and draws
_MOST_DIAGNOSED = 200  # elements of one array
_MOST_GROUP_NUMBERS = 100_000_000  # past it, the groups' summaries use fewer draws


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
    """A model's posterior. Index it by a quantity's name to get a `Posterior`.

    Attributes
    ----------
    method
        ``"nuts"``, ``"exact"``, or ``"reweighted"`` from the draws of a fit under another prior.
    seed
        The one given, or the one drawn. It reproduces the fit.
    diagnostics
        The sampler's checks, and notes on what the data do not identify.
    """

    model: Model
    method: str
    seed: int
    shape: tuple[int, int]  # (chains, draws)
    diagnostics: Diagnostics
    exact: Exact | None = None
    drawn: Sample | None = None  # an exact fit draws on demand
    memo: dict[Any, Any] = field(default_factory=dict)  # costly results; saved with the fit
    exact_tables: bool = True  # False in a file saved when tables and group effects were drawn
    least_draws: int = 1000  # asked for in each chain; retries may have made more

    def cached[T](self, compute: Callable[[Fit], T]) -> T:
        """Return ``compute(self)``, which runs once for each fit.

        Unlike an entry of ``memo``, the value is neither saved nor pickled, nor given to a copy.
        """
        cache = vars(self).setdefault("_cache", {})
        if compute not in cache:
            cache[compute] = compute(self)
        return cache[compute]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    @cached_property
    def sample(self) -> Sample:
        if self.drawn or not self.exact:
            return self.drawn or Sample({})
        rng = stream(self.seed, SAMPLING)
        points = self.exact.unknowns.draw(rng, self.shape)
        return Sample(points, latent=self.exact.draw_latent(rng, self.shape))

    @cached_property
    def quantities(self) -> Quantities:
        drawn = self.sample
        return Quantities(
            self.model, drawn.points, self.shape, self.seed, drawn.derived, drawn.latent
        )

    @cached_property
    def trace(self) -> Any:
        """The draws, as an ArviZ ``DataTree``."""
        return trace.complete(self.quantities, self.sample.stats)

    def __getitem__(self, quantity: str) -> Posterior:
        exact = self.exact_posterior(quantity)
        if exact and self.method == "exact":
            return exact
        variable, index = locate(self.model, quantity)
        support = self.model.support(variable)
        draws = Draws(
            self.quantities.chains(variable, index),
            support,
            self.quantities.moments(variable),
            atoms=support != REAL and may_tie(self.model, variable),
            # The draws cannot show the error in the weights of a model's branches.
            most_ess=self.diagnostics.ess_bulk if self.model.point_masses else math.inf,
        )
        return Posterior(draws, quantity, exact.source if exact else None)  # type: ignore[arg-type]

    def exact_posterior(self, quantity: str) -> Posterior | None:
        """Return the quantity's exact posterior if it has one, whichever method made the fit."""
        drawn = not self.exact_tables and self.model.groups
        if not self.exact or (drawn and quantity not in self.model.unknowns):
            return None
        variable, index = locate(self.model, quantity)
        text = quantity
        if self.model.folded.rest:  # only the contrast that a belief is about is then exact
            text = respelled(self.model, quantity, through_logs=False)
            variable, index = locate(self.model, text)
        if self.model.names.formula(variable):
            found = expression_posterior(self.exact, text, partial(self._moments, variable))
            return Posterior(found, quantity) if found else None
        if variable in self.model.names.computed:
            return None
        distribution = self.exact.posterior(variable, index)
        return Posterior(Density(distribution), quantity) if distribution else None

    def _moments(self, variable: str) -> float:
        least, most = self.model.moment_bounds(variable)
        return least if least > 2 or least == most else self.seedless.quantities.moments(variable)

    def best(self, quantity: str) -> Posterior:
        """Return the exact posterior if there is one, or else the draws, for tables and figures."""
        return (self.exact_posterior(quantity) if self.exact_tables else None) or self[quantity]

    @cached_property
    def seedless(self) -> Fit:
        """A fit whose draws do not depend on the seed, if there is an exact posterior.

        Checks that simulate use it. Without an exact posterior, it is this fit.
        """
        if not (self.exact and self.exact_tables):
            return self
        return Fit(self.model, "exact", 0, USUAL_SHAPE, Diagnostics(), self.exact)

    def statistics(self, prob: float = 0.95, groups: bool = True) -> pd.DataFrame:
        """Return `summary` without the convergence columns, and with each quantity's spread.

        Without ``groups``, it leaves out the single groups, which can be many.
        """
        import pandas as pd

        prob = arguments.probability("prob", prob)
        all_variables = variable_names(self.model)
        variables = [
            name for name in all_variables if groups or not self.model.variable(name).group_level
        ]
        key = ("statistics" if variables == all_variables else "shared statistics", prob)
        if key not in self.memo:
            names = [name for variable in variables for name in element_names(self.model, variable)]
            rows = [
                row
                for variable in variables
                if 0 not in self.model.shape(variable)
                for row in self._rows(variable, prob)
            ]
            values = np.vstack([np.empty((0, len(summary.COLUMNS))), *rows])
            self.memo[key] = pd.DataFrame(values, pd.Index(names, name="quantity"), summary.COLUMNS)
        return self.memo[key].copy()

    def _rows(self, variable: str, prob: float) -> list[Any]:
        names = element_names(self.model, variable)
        definition = self.model.variable(variable)
        few = self.exact and self.model.names.formula(variable) and definition.size <= 2
        if few or not definition.axes:
            return [summary.of_one(self.best(name), prob) for name in names]
        if self.exact and self.exact_tables and names and variable in self.model.variables:
            with progress.job("Summarising"):
                if (exactly := summary.of_exact_groups(self.exact, prob)) is not None:
                    return [exactly]
        total = self.shape[0] * self.shape[1]
        thin = max(min(total * len(names) // _MOST_GROUP_NUMBERS, total // 1000), 1)
        moments, ess = self.quantities.moments(variable), self.diagnostics.ess_bulk
        with progress.job("Summarising"):
            rows, done = [], 0
            for block in self.quantities.blocks(variable, thin=thin):
                rows.append(summary.of_many(block, prob, moments, ess))
                progress.reached((done := done + len(block)) / len(names))
        return rows

    @cached_property
    def mixing(self) -> Mapping[str, Mixing]:
        """The R-hat and ESS of each quantity, except for the elements of very large arrays."""
        result = dict(self.diagnostics.mixing)
        for variable in variable_names(self.model) if result else ():
            names = element_names(self.model, variable)
            if len(names) <= _MOST_DIAGNOSED and not set(names) <= set(result):
                chains = (chains for block in self.quantities.blocks(variable) for chains in block)
                result |= {
                    name: Mixing.of(element)
                    for name, element in zip(names, chains, strict=True)
                    if np.ptp(element)
                }
        return result

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """A DataFrame indexed by quantity. ``lower`` and ``upper`` bound an equal-tailed interval.

        The numbers are exact wherever ``mcse`` is 0, whichever method made the fit. A mean or sd
        that does not exist is NaN.
        """
        table = self.statistics(prob).drop(columns=summary.FOR_PRINTING, errors="ignore")
        return table.join(Diagnostics(self.mixing).table) if self.mixing else table

    @property
    def evidence(self) -> Evidence:
        """The log marginal likelihood and its error.

        Beliefs are normalised in it, but priors need not be, so it exists for improper priors too.
        """
        if self.exact:
            return Evidence(self.exact.log_evidence, 0.0)
        if "evidence" not in self.memo:
            drawn, draws = self.sample, self.shape[1]
            if not self.model.has_gradient:
                raise NotApplicableError(
                    "The evidence needs a model with a gradient and no discrete unknowns."
                )
            if not drawn.runs:
                raise InputError("This saved fit holds no evidence. Fit the model again.")
            for attempts_left in (2, 1, 0):
                found = evidence.total([run.evidence for run in drawn.runs])
                if (
                    found.error <= 0.8 * MAX_EVIDENCE_ERROR
                    or not attempts_left
                    or not self.model.tractable  # its draws are costly
                ):
                    break
                draws = min(
                    int(draws * 4 * (found.error / MAX_EVIDENCE_ERROR) ** 2),
                    MAX_ADDED_DRAWS // self.shape[0],
                )
                longer, checked = retries.sample(self.model, None, self.seed, draws, self.shape[0])
                drawn = longer if checked.ok else drawn
            mass = belief_mass(self.model, stream(self.seed, PRIOR))
            self.memo["evidence"] = Evidence(
                found.log - mass.log, math.hypot(found.error, mass.error)
            )
        return self.memo["evidence"]

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood: exact where possible, else by bridge sampling."""
        require_proper_priors(self.model, "The evidence")
        require_normalised_prior(self.model, "The evidence")
        return self.evidence.log - self.model.structure.log_mass

    @property
    def log_evidence_error(self) -> float:
        """The standard error of `log_evidence`; 0 if it is exact."""
        require_proper_priors(self.model, "The evidence")
        require_normalised_prior(self.model, "The evidence")
        return self.evidence.error

    @property
    def mixtures(self) -> list[str]:
        """The names of the scalar unknowns that have a mixture prior."""
        return [
            name
            for name, prior in self.model.unknowns.items()
            if "" in prior.pieces[0].indicators and not self.model.shape(name)
        ]

    def component_weights(self, name: str = "theta") -> Any:
        """The ``prior`` and ``posterior`` weight of each component of a mixture prior.

        Examples
        --------
        >>> model = bk.coin_bias(6, 4, "0.5*Beta(200, 800) + 0.5*Beta(800, 200)")
        >>> bk.fit(model, seed=1).component_weights("theta")["posterior"].round(5).tolist()
        [0.06069, 0.93931]
        """
        import pandas as pd

        if ("weights", name) in self.memo:
            return self.memo["weights", name].copy()
        variable = name if name in self.mixtures else locate(self.model, name)[0]
        pieces = self.model.unknowns[variable].pieces if variable in self.model.unknowns else []
        if not pieces or "" not in pieces[0].indicators:
            raise InputError(f"{name} does not have a mixture prior.")
        mixture: Any = pieces[0].indicators[""][0]
        size, picks = len(mixture.components), [piece.indicators[""][1] for piece in pieces]
        prior = np.bincount(picks, [piece.weight for piece in pieces], size)
        if self.exact:
            posterior = np.bincount(*self.exact.unknowns.component_weights(name), size)
        elif name in self.model.point_masses:
            chosen = [branch.components[name] for branch in self.model.branches]
            posterior = np.bincount(chosen, self.sample.weights, size)
        elif not self.sample.runs:  # each draw is shared out by the components' densities at it
            x = self.sample.points[variable].x.ravel()
            logs = np.array([np.log(piece.weight) + piece.prior.logpdf(x) for piece in pieces])
            posterior = np.bincount(picks, np.exp(logs - log_sum_exp(logs, 0)).mean(1), size)
        else:
            runs = [
                run.region.target.indicators.get(name, (None, picks[0]))[1]
                for run in self.sample.runs
            ]
            posterior = np.bincount(runs, self.sample.weights, size)
        labels = pd.Index(map(str, mixture.components), name="component")
        return pd.DataFrame({"prior": prior, "posterior": posterior}, labels)

    def _blocks(self) -> list[str | Table]:
        table = self.statistics()
        rows = [
            [name, *summary.printed(row)] for name, row in table.head(summary.MOST_SHOWN).iterrows()
        ]
        rest = (
            f"{len(table) - len(rows):,} more are in .summary()." if len(table) > len(rows) else ""
        )
        priors = (f"{name} ~ {readable(str(prior))}" for name, prior in self.model.priors.items())
        return [
            "; ".join([*priors, *(belief.listing for belief in self.model.beliefs)]),
            Table(["", *SUMMARY_HEADINGS], rows),
            rest,
            f"{self.diagnostics.sentence} Seed {self.seed}.",
            *self.diagnostics.notes,
        ]


def require_fit(fit: object) -> Fit:
    if not isinstance(fit, Fit):
        raise InputError(
            f"Expected a fit, not a {type(fit).__name__}. Make one with bk.fit(model)."
        )
    return fit
