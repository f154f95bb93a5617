"""Find the modes of a log density on unconstrained coordinates. Nothing here knows of a model.

NUTS cannot cross a deep valley, and R-hat cannot see a mode that no chain visited. So the modes
are found before any sampling. `search.find_modes` is the way in.

- `lines` tells whether a valley divides two peaks, and scans one coordinate for further peaks.
- `symmetry` finds the label switches and sign flips that carry one mode to another.
- `boxes` divides the space among the modes, and profiles it for the mass that no climb ends at.

Throughout, ``z`` is a point, its "height" is the log density there, and "slope" is the gradient.
"""
