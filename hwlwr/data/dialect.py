"""Detects the separator and the header of a text table from its first lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from hwlwr.data.header_detection import Header, detect_header
from hwlwr.data.names import casefold_name, normalise_name
from hwlwr.data.number_formats import detect_decimal_mark, is_number, is_text
from hwlwr.data.source import Request

__all__ = ["Dialect", "detect_dialect", "split_lines"]

_SEPARATORS = "\t;|, "  # those that are rarer inside a cell come first; " " is any run of whitespace
_ARFF_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'(.*?)'|"(.*?)"|(\S+))""", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: Header
    column_count: int  # trailing empty cells included
    decimal_mark: str | None
    comment_prefixes: tuple[str, ...]


def split_lines(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """The cells of each row. A quoted cell may span lines."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def detect_dialect(lines: Sequence[str], request: Request, description: str) -> Dialect:
    """The dialect of a file that starts with `lines`. In ARFF, they must reach past the `@data` line."""
    stripped = [line.strip().lower() for line in lines]
    if "@data" in stripped:
        start = stripped.index("@data") + 1
        attributes = filter(None, map(_ARFF_ATTRIBUTE.match, lines[:start]))
        names = tuple(normalise_name("".join(match.groups(""))) for match in attributes)
        data_lines = [line for line in lines[start:] if not line.startswith("%")]
        separator = "," if "," in "".join(data_lines) else " "
        header_rows = split_lines(lines[:start], separator)  # a quote in a comment may join lines
        data_start = 1 + [" ".join(row).strip().lower() for row in header_rows].index("@data")
        return Dialect(separator, Header(names, True, data_start, []), len(names), ".", ("%",))

    comment_rows = {index for index, line in enumerate(lines) if line.startswith("#")}
    uncommented = lines
    if not any(name.startswith("#") for name in request.names):  # NumPy writes its header as a comment
        uncommented = [line.removeprefix("#") for line in lines]
    separator = _detect_separator(uncommented, request.names)
    rows = list(split_lines(uncommented, separator))
    is_quoted = [line.startswith('"') for line in lines]
    # Quotes on the first line only mark a header, even one of numbers.
    is_header = is_quoted[:1] == [True] and sum(is_quoted) == 1
    header_index = 0 if is_header and any(map(is_number, set(rows[0]) & set(request.names))) else None
    header = detect_header(rows, request, description, header_index=header_index, comment_rows=comment_rows)

    data = list(split_lines(lines, separator))[header.data_start :]
    samples = [row for row in data if row and not (row[0] + " ").startswith("# ")]
    # If every row starts with "# ", that is part of a label, such as "# 1".
    comment_prefixes = () if any(data) and not samples else ("# ", "#\n")
    data = samples or list(filter(None, data))
    # R's write.table starts each row with a quoted row name that has no cell in the header.
    has_extra_cell = bool(data) and all(len(row) == len(header.names) + 1 and row[-1] for row in data)
    if has_extra_cell and all(is_quoted) and not lines[-1].startswith(_quote_cells(data[-1], separator)):
        header = replace(header, names=("", *header.names))
    decimal_mark = request.decimal_mark or detect_decimal_mark(zip_longest(*data, fillvalue=""))
    return Dialect(
        separator, header, max([len(header.names), *map(len, data)]), decimal_mark, comment_prefixes
    )


def _quote_cells(cells: Sequence[str], separator: str) -> str:
    return separator.join(f'"{cell}"' for cell in cells)


def _detect_separator(lines: Sequence[str], names: Sequence[str]) -> str:
    """The first of `_SEPARATORS` that delimits a number on at least half as many lines as the best one."""
    is_only_name = [casefold_name(line.strip().strip('"')) for line in lines[:1]] == [
        *map(casefold_name, names)
    ]
    if is_only_name and 2 * sum(map(is_text, lines[1:])) < len(lines):
        return "\t"  # one column, whose name may contain a space and whose cells may have decimal commas

    def delimits_number(line: str, separator: str) -> bool:
        if separator != " " and separator not in line:
            return False
        if separator == "," and len(words := line.split()) > 1 and all(map(is_number, words)):
            return False  # decimal commas between spaces
        cells = next(split_lines([line], separator), [])
        return len(cells) > 1 and any(map(is_number, cells))

    counts = {mark: sum(delimits_number(line, mark) for line in lines) for mark in _SEPARATORS}
    if max_count := max(counts.values()):
        return next(mark for mark in _SEPARATORS if 2 * counts[mark] >= max_count)
    return next((mark for mark in _SEPARATORS.rstrip(" ") if mark in "".join(lines)), ",")
