"""The interface between the file formats and the column reader: named columns that arrive in chunks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

__all__ = [
    "Request",
    "Source",
    "create_memory_source",
    "drop_empty_tail",
    "get_chunk_row_count",
    "relabel_chunk",
    "split_into_chunks",
]

CHUNK_CELLS = 1 << 19


@dataclass(frozen=True)
class Request:
    """What the caller expects of a file. `names` select the header row, the sheet or the variables."""

    names: Sequence[str]
    decimal_mark: str | None = None
    is_queries: bool = False  # then a row that may be a query is never skipped


@dataclass(frozen=True)
class Source:
    """A table as DataFrames with columns 0, 1, ..., indexed by the 0-based position of each data row."""

    description: str  # for messages
    names: tuple[str, ...]  # "" for a column without a name
    chunks: Iterable[pd.DataFrame]
    has_header: bool = True
    count_rows: Callable[[], int] = int  # without parsing; 0 if that is not cheap
    get_row_number: Callable[[int], int] = (1).__add__  # from a position to the number that the user sees
    decimal_mark: str | None = None
    point_may_group: bool = False  # whether 1.234 among integers may be 1234
    is_numeric: bool = False  # whether every column is known to hold numbers
    index_columns: Collection[int] = ()  # those that store a pandas index
    notes: list[str] = field(default_factory=list)  # complete once `chunks` is exhausted

    def get_name(self, column: int) -> str:
        """The name of `column`, or its 1-based number if it has none."""
        return self.names[column] or str(column + 1)


def create_memory_source(description: str, table: Any, names: Sequence[str]) -> Source:
    """A source for a DataFrame or a matrix. Messages number its rows from 0."""
    chunks = split_into_chunks(table)
    return Source(description, tuple(names), chunks, count_rows=table.__len__, get_row_number=int)


def get_chunk_row_count(column_count: int) -> int:
    return max(1, CHUNK_CELLS // max(column_count, 8))


def split_into_chunks(table: Any) -> Iterator[pd.DataFrame]:
    frame = pd.DataFrame(table, copy=False)
    step = get_chunk_row_count(frame.shape[1])
    for start in range(0, len(frame), step):
        yield relabel_chunk(frame.iloc[start : start + step], start)


def relabel_chunk(chunk: pd.DataFrame, start: int) -> pd.DataFrame:
    """`chunk` with its columns numbered from 0 and its rows from `start`."""
    return chunk.set_axis(range(chunk.shape[1]), axis=1).set_axis(range(start, start + len(chunk)))


def drop_empty_tail(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Drop the empty rows after the last sample. Earlier ones stay, so that results align with queries."""
    next_index = 0
    for chunk in chunks:
        filled = np.flatnonzero(chunk.notna().any(axis=1))
        if len(filled):
            step = get_chunk_row_count(chunk.shape[1])
            for start in range(next_index, chunk.index[0], step):
                yield chunk.reindex(range(start, min(start + step, chunk.index[0])))
            yield chunk.iloc[: filled[-1] + 1]
            next_index = chunk.index[filled[-1]] + 1
