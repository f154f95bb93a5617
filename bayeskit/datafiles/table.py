"""The cells below a header, as text, whichever format they came from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeskit.datafiles.header import Header
from bayeskit.errors import InputError

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # "str" means this only from pandas 3 on


@dataclass(frozen=True)
class Table:
    """``cells`` is indexed by the row number in the file and by column position."""

    source: str
    header: Header
    cells: pd.DataFrame
    delimiter: str | None = None

    def error(self, row: int, column: int, problem: str) -> InputError:
        return InputError(f"{self.source}, row {row}, column {self.header.name(column)}: {problem}")


def filled_rows(cells: pd.DataFrame) -> pd.DataFrame:
    empty = cells
    for column in cells:
        texts = empty[column]
        empty = empty.loc[texts.isna() | (texts == "") | texts.str.isspace()]
    return cells.drop(empty.index) if len(empty) else cells
