"""Reports and figures. This package draws and words results, and computes none.

There are two ways in: `reports.report` writes a file, and `plots.plot` returns a figure.

- `sections` writes a report as `blocks`: sentences, tables, pictures and code, in no format yet.
  `pages` lays them out as HTML or Markdown. `export` writes the numbers as JSON instead.
- `figures` draws.
- `labels` puts quantities, claims and priors in the reader's words, and `focus` picks out what is
  shown. `recipe` writes the program that reproduces a result.
"""
