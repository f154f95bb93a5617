"""The plain values that `model` and `graph` hand to each other. Importing them loads no PyMC.

blueprint  From a model to `graph`: `Blueprint`, all that is needed to build its ``pm.Model``
structure  From `graph` to a model: `Structure`, which unknowns each variable depends on, and
           `Written`, its equations as text
"""

from bayeskit.description.blueprint import BeliefForm, Blueprint
from bayeskit.description.structure import LIKELIHOOD, PRIOR, Source, Structure, Written
