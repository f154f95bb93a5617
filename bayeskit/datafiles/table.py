"""The cells below a header, as text, whichever format they came from."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from bayeskit.datafiles.header import Header
from bayeskit.errors import InputError


@dataclass(frozen=True)
class Table:
    """``cells`` is indexed by the row number in the file and by column position."""

    source: str
    header: Header
    cells: pd.DataFrame
    delimiter: str | None = None

    def without_empty_rows(self) -> Self:
        empty = self.cells
        for column in self.cells:
            empty = empty.loc[empty[column].str.strip() == ""]
        return replace(self, cells=self.cells.drop(empty.index)) if len(empty) else self

    def error(self, row: int, column: int, problem: str) -> InputError:
        return InputError(f"{self.source}, row {row}, column {self.header.name(column)}: {problem}")


def cells_from(rows: list[list[str]], first_row: int, width: int) -> pd.DataFrame:
    """Pad or cut ``rows`` to ``width`` and number them."""
    return pd.DataFrame(
        [(row + [""] * width)[:width] for row in rows],
        index=range(first_row, first_row + len(rows)),
        columns=range(width),
        dtype="str",
    )
