"""Refuse totals and pooled rows, which would count every observation twice.

A row's name can give it away. Otherwise its numbers must match the sum of other rows, or their
pooled estimate, more closely than luck would.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeskit.datafiles.table import NUMBER_LIKE, TEXT, RawTable
from bayeskit.numerics import Array, Indices, quietly

MAX_CHANCE_OF_SUM = 0.01  # A row is a total if real data would match less often than this.
_NEAR = 0.25  # A sum within this share of a row could have matched it by luck.
_MOST_ROWS = 200  # of a block, among which runs are tried
_FEW_ROWS = 40  # In a block of so few, a run need not touch its total.
_MOST_BLOCKS = 20  # for each way of grouping the rows
# Where a total's parts lie. Each place gives luck more tries than the one before.
_EVERY_OTHER_ROW, _NEXT_TO_IT, _ELSEWHERE = range(3)
TOTAL = "(?:sub-?)?tota(?:ls?|le|al|ux)|sum|summe|(?:ins)?gesamt(?:ergebnis)?"
SUMMARY = f"{TOTAL}|overall|pooled|summary|mean|median"
POOLING = (
    r"(?:fixed|random|common|equal)[- ]effects?(?: model)?|[rfec]e model|prediction interval"
    r"|(?:d\+l|i-v|m-h) (?:pooled|overall|subtotal)(?: \w+)?"
)
SUMMARY_NAME = (
    rf"\W*(?:grand )?(?:{SUMMARY}|{POOLING})"
    rf"(?: (?:{SUMMARY}|effect|estimate|average|(?:of |for )?all\b.*)|\s*\(.*\))?\W*"
)
# Real groups have these words in their names too, so their numbers must confirm the hint.
SUMMARY_HINT = rf"\b(?:{SUMMARY}|average|all|combined|somme|suma|soma)\b"
POOLED_HINT = rf"{SUMMARY_HINT}|\b(?:{POOLING}|fixed|random|[rf]e|reml|ivw|meta|weighted)\b"
STUDY_NAME = r"\d|^.$"  # Smith 2004, Site 7, B
MAX_CHANCE_OF_POOLED = 1e-3  # A row is refused if a real study would match less often than this.
SUBGROUP_ROWS = 30  # The first subgroup's pooled row is looked for this far down.
_MOST_MATCHES = 50  # Small counts match all the time, and reading each one's labels is slow.
EDGE_ROWS = 1000  # Searching every cell of a huge file for words costs more than reading it.
_ITERATIONS = 40
_LEAST_SPREAD = 0.5  # of studies' log standard errors: a few alike rows do not show how they vary


def refuse_named_totals(table: RawTable, chosen: Sequence[int]) -> None:
    """Refuse a row called Total, unless that is one category among others, or was ``chosen``."""
    for column, cells in _outer_word_cells(table).items():
        named = cells[cells.str.fullmatch(SUMMARY_NAME, case=False)]
        if named.empty or column in chosen:
            continue
        others = cells.drop(named.index)
        is_category = named.duplicated().any() or (
            others[others != ""].duplicated().any() and named.index[-1] != cells.index[-1]
        )
        if not is_category:
            raise table.error(
                named.index[0],
                column,
                f"{named.iloc[0]!r} marks a totals row. Delete the row or, if it is real data, "
                "rename it.",
            )


def refuse_average_row(table: RawTable, numbers: pd.DataFrame) -> None:
    """Refuse a last row that is called an average, and is that of the rows above."""
    last, above = numbers.to_numpy()[-1], numbers.to_numpy()[:-1]
    for column, cell in table.cells.iloc[-1].items():
        is_named = "average" in cell.casefold() and above.size > 2 and len(above) > 1
        if is_named and np.allclose(last, above.mean(axis=0), rtol=0.01, atol=0):
            raise table.error(
                numbers.index[-1],
                column,
                f"{cell.strip()!r} marks a totals row: its numbers average the other rows. Delete "
                "the row or, if it is real data, rename it.",
            )


def _outer_word_cells(table: RawTable) -> dict[int, pd.Series]:
    """Return the top and bottom cells of each column that has words."""
    cells = table.cells
    if len(cells) > 2 * EDGE_ROWS:
        cells = pd.concat([cells.head(EDGE_ROWS), cells.tail(EDGE_ROWS)])
    return {
        i: column.str.strip()
        for i, column in cells.items()
        if column.str.contains("[A-Za-z]").any()
    }


def refuse_summed_totals(table: RawTable, numbers: pd.DataFrame, counts: Sequence[str]) -> None:
    """Refuse a row that is the sum of other rows, above it or below.

    ``counts`` names the columns that a total would add up. Without any, the rows are measurements,
    which sum to each other too easily: only a total of all rows, or one named so, is refused.
    """
    values = numbers[list(counts or numbers)].fillna(0).to_numpy()
    labels = table.cells.drop(columns=[table.header.positions[name] for name in numbers])
    matches = find_sums(values, labels if counts else labels.iloc[:, :0])
    for match in islice((match for match in matches if match.chance(values) < 1), _MOST_MATCHES):
        is_of_all = len(match.parts) == len(values) - 1
        if not (counts or is_of_all or _has_summary_word(labels.iloc[match.row]).any()):
            continue
        odds = _odds_of_total(labels, match.row, match.parts)
        # A study may equal the next, and small whole numbers, as in 1, 2, 3, add up by chance.
        row = values[match.row]
        is_small = np.abs(row).max() < 20 and not (values[match.parts] % 1).any()
        if odds == 1 and (is_small or np.count_nonzero(values[match.parts].any(axis=1)) < 2):
            continue
        if match.chance(values) / odds < MAX_CHANCE_OF_SUM:
            raise table.error(
                numbers.index[match.row],
                table.header.positions[(counts or numbers.columns)[0]],
                f"this row is the sum of {_named_rows(numbers.index[match.parts])}, so it looks "
                "like a totals row. Delete it, or keep the others with where. If it is real data, "
                "set totals = false.",
            )


def _odds_of_total(labels: pd.DataFrame, row: int, parts: Indices) -> float:
    """Return the factor by which a row's labels, if unlike all of its parts', suggest a total."""
    odds = 1
    for _, cells in labels.iloc[[row, *parts[:SUBGROUP_ROWS]]].items():
        cells = cells.str.strip()
        signs = [
            (cells == "", 100 if len(parts) > 1 else 30),
            (cells.str.contains("sub-?total", case=False), 100),
            (_has_summary_word(cells), 30),
            (~cells.str.contains(STUDY_NAME) & (cells != ""), 30),
        ]
        for has_sign, weight in signs:
            if has_sign.iloc[0] and not has_sign.iloc[1:].any():
                odds = max(odds, weight)
    return odds


def _named_rows(rows: pd.Index) -> str:
    if len(rows) == 1:
        return f"row {rows[0]} alone"
    if rows[-1] - rows[0] == len(rows) - 1:
        return f"rows {rows[0]} to {rows[-1]}"
    return f"rows {', '.join(map(str, rows[:6]))}{', ...' * (len(rows) > 6)}"


def _has_summary_word(cells: pd.Series) -> pd.Series:
    """Return which cells have a word such as total, all or combined."""
    return cells.astype(TEXT).str.contains(SUMMARY_HINT, case=False)


class Sum(NamedTuple):
    """A row and the rows that add up to it, as positions in the table."""

    row: int
    parts: Indices
    place: int  # _EVERY_OTHER_ROW, _NEXT_TO_IT or _ELSEWHERE
    tries: float = 1  # how many runs came near to a row, for each that matched one

    def chance(self, values: Array) -> float:
        """Return roughly how often real data would give such a match."""
        # Round numbers match easily, and a second column of equal sizes is no more evidence.
        columns = np.unique(values[[self.row, *self.parts]], axis=1)
        steps = np.array([_common_unit(column) for column in columns.T])
        steps += 2 * np.abs(columns[0] - columns[1:].sum(axis=0))  # a match but for rounding
        possible = 1 + 2 * _NEAR * np.abs(columns[0]) / steps
        parts = int(np.count_nonzero(columns[1:].any(axis=1)))
        # Few real rows are as large as many others together, and fewer still as large as all.
        rarity = max(parts - 1, 1) * (10 if self.place == _EVERY_OTHER_ROW and parts > 2 else 1)
        return self.tries / possible.prod() / rarity


def find_sums(values: Array, labels: pd.DataFrame) -> list[Sum]:
    """Return each row that equals a run of rows, in the table or among rows with one label."""
    found, near_misses, rounding = [], np.zeros(3), _rounding_allowance(values)
    for block in _blocks(labels):
        rows, starts, stops, places = _runs(len(block))
        if len(block) < len(values):
            places = np.maximum(places, _NEXT_TO_IT)
        running = np.vstack([np.zeros(values.shape[1]), values[block].cumsum(axis=0)])
        totals = values[block[rows]]
        is_inside = (starts <= rows) & (rows < stops)
        gaps = np.abs(running[stops] - running[starts] - totals * (1 + is_inside[:, None]))
        is_near = (gaps <= _NEAR * np.abs(totals)).all(axis=1) & totals.any(axis=1)
        near_misses += np.bincount(places[is_near & (stops - starts > 1)], minlength=3)
        is_equal = gaps <= rounding + 1e-9 * np.abs(totals)
        matches = np.flatnonzero(is_near & is_equal.all(axis=1))
        for match in matches[np.argsort(places[matches], kind="stable")][:_MOST_ROWS]:
            row, run = block[rows[match]], block[starts[match] : stops[match]]
            found.append(Sum(row, run[run != row], places[match]))
    matched = [len({match.row for match in found if match.place <= place}) for place in range(3)]
    tries = np.maximum(near_misses.cumsum() / np.maximum(matched, 1), 1)
    return sorted(
        (match._replace(tries=tries[match.place]) for match in found),
        key=lambda match: (match.place, match.row, -len(match.parts)),
    )


def _blocks(labels: pd.DataFrame) -> Iterator[Indices]:
    """Yield all rows, then those that share a label, then those that differ in only one."""
    yield np.arange(len(labels))
    shared = [name for name, column in labels.items() if 1 < column.nunique() <= len(column) / 2]
    groupings: list[Sequence[int]] = [[name] for name in shared]
    if len(shared) > 2:
        groupings += [[other for other in shared if other != name] for name in shared]
    seen = set()
    for grouping in groupings:
        codes = labels.groupby(list(grouping), sort=False).ngroup().to_numpy()
        for code in range(min(codes.max() + 1, _MOST_BLOCKS)):
            if len(block := np.flatnonzero(codes == code)) > 2 and block.tobytes() not in seen:
                seen.add(block.tobytes())
                yield block


def _runs(size: int) -> Indices:
    """Return the row, start, stop and place of each run that a row might be the sum of."""
    every = np.arange(size)
    runs = [np.broadcast_arrays(every, 0, size, _EVERY_OTHER_ROW)]
    first, last = np.triu_indices(min(size, _MOST_ROWS), 1)
    is_part = last - first < size - 1
    first, last = first[is_part], last[is_part]
    runs.append(np.broadcast_arrays(first, first + 1, last + 1, _NEXT_TO_IT))
    runs.append(np.broadcast_arrays(last, first, last, _NEXT_TO_IT))
    if size <= _FEW_ROWS:
        row, run = np.nonzero((every[:, None] < first - 1) | (every[:, None] > last + 1))
        runs.append(np.broadcast_arrays(row, first[run], last[run] + 1, _ELSEWHERE))
    return np.hstack(runs)


def _common_unit(column: Array) -> float:
    """Return the unit in which the numbers were chosen: 50 for 100 and 250, 24 for 24 and 48."""
    scale = 10.0 ** (11 - np.ceil(np.log10(np.abs(column).max() or 1)))
    whole = np.abs(column * scale).round().astype(np.int64)
    step = np.gcd.reduce(whole)
    # A common factor that is not round, as 9 is of 18 and 27, is itself luck.
    return (step if step in whole else np.gcd(step, 10**12)) / scale or 1.0


def _rounding_allowance(values: Array) -> Array:
    """Return how far a total may be off: for a fraction beside counts, by its last digit."""
    is_whole = ~(values % 1).any(axis=0)
    if is_whole.all() or not is_whole.any():
        return np.zeros(values.shape[1])
    digits = [10 ** np.floor(np.log10(_common_unit(column)) + 1e-9) for column in values.T]
    return np.where(is_whole, 0, digits)


def refuse_pooled_rows(table: RawTable, estimates: pd.DataFrame) -> None:
    """Refuse a row whose estimate and standard error are those of other rows, pooled."""
    estimates = estimates.dropna()
    table, values = table.with_rows(estimates.index), estimates.to_numpy()
    is_valid = len(values) and (values[:, 1] > 0).all()
    if is_valid and (row := next(_pooled_rows(table, values), None)) is not None:
        raise table.error(
            estimates.index[row],
            table.header.positions[estimates.columns[0]],
            f"{values[row, 0]:.15g} with standard error {values[row, 1]:.15g} is the pooled "
            "estimate of other rows, so this looks like a totals row. Delete the row or, if it is "
            "a real study, set totals = false.",
        )


def _pooled_rows(table: RawTable, values: Array) -> Iterator[int]:
    for cells in _outer_word_cells(table).values():
        hinted = cells.index[cells.str.contains(POOLED_HINT, case=False)]
        rows = table.cells.index.get_indexer(hinted)
        if 0 < len(rows) <= len(values) / 2 and _all_pool(values, rows):
            yield rows[0]

    last = len(values) - 1
    if _lacks_its_name(table) and resembles_pooled(values[last], values[:last]):
        yield last
    # Pooled rows mostly come last. The many other places give luck more tries, so need more proof.
    places = {0, *range(min(last, SUBGROUP_ROWS)), max(last - 2, 0), max(last - 1, 0), last}
    for row in sorted(places):
        tries = 1 if row == last else 5 if row in (0, last - 1) else 10 * len(places)
        chance = chance_of_match(values[row], values[:row] if row else values[1:])
        if chance < 1 and tries * chance * _odds_of_study(table, row) < MAX_CHANCE_OF_POOLED:
            yield row
    # The first subgroup's heading stands at the top, or under those of its outcome and comparison.
    for row in range(3):
        stops = range(row + 3, min(len(values), row + SUBGROUP_ROWS) + 1)
        for stop in stops:
            chance = chance_of_match(values[row], values[row + 1 : stop])
            parts = np.arange(row + 1, stop)
            if (
                chance < 1
                and 10 * len(stops) * chance / _odds_of_total(table.cells, row, parts)
                < MAX_CHANCE_OF_POOLED
            ):
                yield row


def _odds_of_study(table: RawTable, row: int) -> float:
    """Return the factor by which a row's name suggests a real study, if the others are alike."""
    for cells in _outer_word_cells(table).values():
        if cells.is_unique and not cells.str.fullmatch(NUMBER_LIKE.pattern).any():
            fits = cells.str.contains(STUDY_NAME)
            if fits.drop(row_number := table.cells.index[row]).all():
                return 20 if fits[row_number] else 1 / 30
    return 1


def _all_pool(values: Array, rows: Indices) -> bool:
    """Return whether each of ``rows`` pools the block above it, or all the other rows."""
    others = np.delete(values, rows, axis=0)
    return all(
        resembles_pooled(values[row], values[start:row]) or resembles_pooled(values[row], others)
        for start, row in zip([0, *(rows[:-1] + 1)], rows, strict=True)
    )


def _lacks_its_name(table: RawTable) -> bool:
    """Return whether the last row alone leaves some column empty."""
    empty = table.cells == ""
    return len(empty) > 2 and bool((empty.iloc[-1] & ~empty.iloc[:-1].any()).any())


def resembles_pooled(row: Array, studies: Array) -> bool:
    """Return whether an (estimate, standard error) is near what some method pools from studies."""
    if len(studies) < 2:
        return False
    estimate, error = row
    means, errors, _ = _pooled_estimates(*studies.T)
    slack = _last_digit(row) / 2
    near = np.abs(estimate - means) <= errors / 2 + slack
    return bool((near & (np.abs(error - errors) <= errors / 4 + slack)).any())


def chance_of_match(row: Array, studies: Array) -> float:
    """Return roughly how often a real study would lie as close to a pooled estimate as this row.

    It is 1 if rounding cannot explain the gap. Coarse rounding makes a match likelier by luck.
    """
    error = row[1]
    if len(studies) < 2 or error - _last_digit(row) > _largest_pooled_error(*studies.T):
        return 1.0
    means, errors, tau2 = _pooled_estimates(*studies.T)
    # Trailing zeros get lost, so the row's other cell and each whole column show the rounding.
    units = np.maximum(
        _last_digit(row), [_last_digit(column) for column in np.vstack([studies, row]).T]
    )
    gaps = np.maximum(np.abs(np.column_stack([means, errors]) - row), units / 2)
    explained = (gaps <= 1.5 * units + 0.02 * error).all(axis=1)

    # A real study's estimate is normal about the mean, and its log error is like the others'.
    estimate_density = (2 * np.pi * (error**2 + errors**2 + tau2.max())) ** -0.5
    logs = np.log(studies[:, 1])
    spread = max(logs.std(), _LEAST_SPREAD)
    student_3 = 0.37 / (1 + ((np.log(error) - logs.mean()) / spread) ** 2 / 3) ** 2
    chances = (2 * gaps).prod(axis=1) * estimate_density * student_3 / (spread * error)
    return float(chances[explained].min(initial=1.0))


def _largest_pooled_error(y: Array, se: Array) -> float:
    """Return a bound on any pooled standard error, which spares long tables estimating tau."""
    return np.hypot(np.ptp(y), se.max()) / np.sqrt(len(y) - 1)


@quietly
def _pooled_estimates(y: Array, se: Array) -> tuple[Array, Array, Array]:
    """Return the pooled means, their standard errors and tau², by each method in common use.

    These are the fixed effect, DerSimonian-Laird, REML, ML and Paule-Mandel. The means and errors
    end with the Hartung-Knapp versions of DerSimonian-Laird and REML.
    """
    variances, freedom = se**2, len(y) - 1

    def weighted(tau2: Array) -> tuple[Array, Array, Array]:
        weights = 1 / (variances + tau2[:, None])
        means = weights @ y / weights.sum(axis=1)
        return weights, means, (y - means[:, None]) ** 2

    (fixed,), _, (squares,) = weighted(np.zeros(1))
    moments = max((fixed @ squares - freedom) / (fixed.sum() - fixed @ fixed / fixed.sum()), 0)
    iterated = np.full(3, moments)  # DerSimonian-Laird starts REML, ML and Paule-Mandel
    for _ in range(_ITERATIONS):
        weights, _, squares = weighted(iterated)
        likeliest = np.average(squares - variances, axis=1, weights=weights**2)
        newton = (weights[2] @ squares[2] - freedom) / (weights[2] ** 2 @ squares[2])
        steps = [likeliest[0] + 1 / weights[0].sum(), likeliest[1], iterated[2] + newton]
        iterated = np.fmax(steps, 0)

    tau2 = np.r_[0, moments, iterated]
    weights, means, squares = weighted(tau2)
    errors = weights.sum(axis=1) ** -0.5
    hartung_knapp = np.sqrt(np.average(squares, axis=1, weights=weights) / freedom)
    return np.r_[means, means[1:3]], np.r_[errors, hartung_knapp[1:3]], tau2


def _last_digit(values: Array) -> float:
    """Return the place value of the finest digit in use: 0.01 for 0.4 and 0.25."""
    return next((10.0**-n for n in range(12) if (values.round(n) == values).all()), 1e-12)
