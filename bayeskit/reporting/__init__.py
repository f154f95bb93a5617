"""Reports and figures. This package draws and words results, and computes none.

There are two ways in: `report` writes a file, and `plot` returns a figure.

- `sections` writes a report as sentences, tables, pictures and code, in no format yet. `document`
  defines those parts, and lays them out as HTML or Markdown. `export` writes the numbers as JSON.
- `figures` draws. It loads matplotlib, so it is imported only when there is something to draw.
- `paper` picks the few blocks that a paper needs, which `word` and `latex` lay out.
- `focus` picks out what is shown.
- `recipe` writes the program or the study file that reproduces a result.
"""

from bayeskit.reporting.plots import plot
from bayeskit.reporting.recipe import study_text
from bayeskit.reporting.reports import checked_path, map_as_html, report
