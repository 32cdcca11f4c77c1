"""Finds the header and the first data row among the first rows of a text file or a sheet."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hwlwr.data.names import casefold_name, generate_names, normalise_name
from hwlwr.data.number_formats import is_number, is_text
from hwlwr.data.source import Request
from hwlwr.errors import InputError

__all__ = ["SAMPLE_ROW_COUNT", "Header", "count_name_matches", "detect_header"]

SAMPLE_ROW_COUNT = 200

_UNIT = re.compile(
    r"[\[(]\D*[^\d\s].*[\])]|[^\d\s#]*[/°%²³^·*]\S*"  # bracketed, or with an operator or a symbol
    r"|[pnuµμmcdhkMG]?(?:[mgslLhAVWNJKCFHTSΩ]|Hz|Pa|bar|Nm|Wh|Ah|VA|var|mol|rad|eV|B|Bm|[Oo]hms?)"
    r"|(?i:(?:milli|micro|kilo)?(?:sec|second|volt|amp|ampere|watt|met(?:er|re)|gram|newton)s?"
    r"|deg(?:rees?)? ?[cfk]?|celsius|kelvin|rpm|psi[ag]?|pp[mb]|ft|in|lbf?|mph|counts?|lsb|percent"
    r"|min|max|avg|smp|tot|std)"  # the aggregations in a data logger's second row of units
)


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]  # 1, 2, ... if the table has no header; "" for a column that it does not name
    is_present: bool
    data_start: int  # the number of rows above the data
    notes: list[str]


class _Sample:
    """The first rows of a table, padded to one width, with the columns that mostly hold numbers."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        width = max(map(len, rows), default=0)
        self.rows = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows]
        self.filled_rows = [index for index, row in enumerate(self.rows) if any(row)]
        lower_half = [self.rows[index] for index in self.filled_rows[len(self.filled_rows) // 2 :]][:50]
        self.numeric_columns = [
            column
            for column, cells in enumerate(zip(*lower_half, strict=True))
            if any(cells) and sum(map(is_number, cells)) >= max(1, sum(map(is_text, cells)))
        ]

    def get_texts(self, index: int) -> list[str]:
        """The cells of row `index` that hold text in a numeric column."""
        return [cell for column in self.numeric_columns if is_text(cell := self.rows[index][column])]

    def has_numbers(self, index: int) -> bool:
        return any(is_number(self.rows[index][column]) for column in self.numeric_columns)

    def count_cells(self, index: int) -> int:
        return sum(map(bool, self.rows[index]))

    def is_clean(self, index: int) -> bool:
        return self.has_numbers(index) and not self.get_texts(index)

    def is_mostly_text(self, index: int) -> bool:
        return 2 * len(self.get_texts(index)) > len(self.numeric_columns)

    def is_data(self, index: int) -> bool:
        """Whether the row is a sample, possibly with invalid cells, and not a title such as `Rate,100`."""
        is_full = all(self.rows[index][column] for column in self.numeric_columns)
        return (is_full and not self.is_mostly_text(index)) or self.is_clean(index)

    def is_units(self, index: int, *, accept_unknown: bool = False) -> bool:
        """Whether the row has a known unit and no number. `accept_unknown` accepts any two distinct words."""
        if index >= len(self.rows) or self.has_numbers(index):
            return False
        texts = self.get_texts(index)
        return any(map(_UNIT.fullmatch, texts)) or (accept_unknown and len(set(texts)) > 1)


def detect_header(
    rows: Sequence[Sequence[str]],
    request: Request,
    description: str,
    *,
    header_index: int | None = None,
    comment_rows: Collection[int] = (),
) -> Header:
    """The header is the row with the most names of `request`, or else the fullest text row above the data.

    `header_index` overrides the search. A row in `comment_rows` loses a tie. Raises `InputError` if `rows`
    are all empty.
    """
    sample = _Sample(rows)
    if not sample.filled_rows:
        raise InputError(f"{description} is empty.")
    if header_index is None:
        header_index = _find_header_row(sample, request.names, comment_rows)

    if header_index is None:
        start = next(filter(sample.is_data, sample.filled_rows), sample.filled_rows[0])
        _reject_column_numbers(sample.rows, start, description)
        width = 1 + max(column for row in sample.rows[start:] for column, cell in enumerate(row) if cell)
        return Header(generate_names(width), False, start, _describe_title(sample, start))

    names = [cell and normalise_name(cell) for cell in sample.rows[header_index]]
    while names and not names[-1]:
        names.pop()
    notes, start = _describe_title(sample, header_index), header_index + 1
    while sample.is_units(start, accept_unknown=start == header_index + 1 and not request.is_queries):
        notes.append(f"Left out row {start + 1}: units, such as {sample.get_texts(start)[0]!r}")
        start += 1
    return Header(tuple(names), True, start, notes)


def count_name_matches(cells: Sequence[str], names: Sequence[str], *, match_numbers: bool = False) -> int:
    """How many of `names` occur in `cells`. Names that are numbers count only with `match_numbers`."""
    keys = {casefold_name(name) for name in names if match_numbers or not is_number(name)}
    return len(keys.intersection(casefold_name(cell) for cell in cells if cell))


def _find_header_row(sample: _Sample, names: Sequence[str], comment_rows: Collection[int]) -> int | None:
    def count_matches(index: int) -> int:
        # Channels may be numbered: `x-axis,1,2` is a header if a row of units follows it.
        is_numbered = sample.is_units(index + 1) and not sample.is_clean(index)
        return count_name_matches(sample.rows[index], names, match_numbers=is_numbered)

    def rank_row(index: int) -> tuple[bool, int]:
        return index not in comment_rows, sample.count_cells(index)

    best = max(sample.filled_rows, key=lambda index: (count_matches(index), rank_row(index)))
    if count_matches(best):
        return best
    first_clean = next(filter(sample.is_clean, sample.filled_rows), len(sample.rows))
    text_rows = [
        index
        for index in sample.filled_rows
        if index < first_clean and (not sample.numeric_columns or sample.is_mostly_text(index))
    ]
    return max(text_rows, key=sample.count_cells, default=None)


def _describe_title(sample: _Sample, first_index: int) -> list[str]:
    if sample.filled_rows[0] < first_index:
        return [f"Left out the title: everything above row {first_index + 1}"]
    return []


def _reject_column_numbers(rows: Sequence[Sequence[str]], start: int, description: str) -> None:
    """pandas writes 0, 1, 2, ... as the header of unnamed columns, which could also be a sample."""
    cells = [cell for cell in rows[start] if cell]
    has_fractions = any("." in cell for row in rows[start + 1 :] for cell in row)
    if len(cells) > 2 and cells == [str(number) for number in range(len(cells))] and has_fractions:
        raise InputError(
            f"{description}: row {start + 1} counts 0, 1, 2, ... and could be a header or a sample. "
            "Give the table a header of names."
        )
