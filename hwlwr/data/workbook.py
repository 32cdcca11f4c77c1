"""Excel workbooks, streamed row by row, so that the cost follows the cells and not a sheet's extent."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import batched, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl  # type: ignore[import-untyped]
import pandas as pd

from hwlwr.data.header_detection import SAMPLE_ROW_COUNT, count_name_matches, detect_header
from hwlwr.data.number_formats import detect_decimal_mark
from hwlwr.data.source import Request, Source, drop_empty_tail, get_chunk_row_count, relabel_chunk
from hwlwr.errors import InputError

__all__ = ["open_workbook"]

type Row = Sequence[Any]


def open_workbook(path: Path, request: Request) -> Source:
    """A source for the sheet with the most names of `request`. A visible sheet wins a tie, then the first."""
    with closing(_load_workbook(path)) as book:
        samples = {
            sheet.title: list(islice(_read_rows(sheet), SAMPLE_ROW_COUNT)) for sheet in book.worksheets
        }
        visible_titles = {sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"}
    texts = {title: [_format_row(row) for row in rows] for title, rows in samples.items()}
    titles = [title for title, rows in texts.items() if any(map(any, rows))]
    if not titles:
        raise InputError(f"{path.name} is empty.")

    def rank_sheet(title: str) -> tuple[int, bool]:
        cells = [cell for row in texts[title] for cell in row]
        return count_name_matches(cells, request.names), title in visible_titles

    title = max(titles, key=rank_sheet)
    description = f"{path.name}, sheet {title}"
    header = detect_header(texts[title], request, description)
    sample_columns = list(zip_longest(*samples[title][header.data_start :]))
    filled_columns = {index for index, cells in enumerate(sample_columns) if any(_format_row(cells))}
    columns = [index for index, name in enumerate(header.names) if name or index in filled_columns]

    notes = header.notes + [f"Left out sheet {other}" for other in titles if other != title]
    if empty_columns := set(columns) - filled_columns:
        notes += [
            f"Column {header.names[index]} holds formulas without saved values: "
            "recalculate the workbook in a spreadsheet program and save it"
            for index in sorted(empty_columns & _find_formula_columns(path, title))
        ]
    text_columns = ([cell for cell in cells if isinstance(cell, str)] for cells in sample_columns)
    return Source(
        description,
        tuple(header.names[index] for index in columns),
        drop_empty_tail(_read_chunks(path, title, header.data_start, columns)),
        has_header=header.is_present,
        get_row_number=(header.data_start + 1).__add__,
        decimal_mark=request.decimal_mark or detect_decimal_mark(text_columns),
        point_may_group=True,
        notes=notes,
    )


def _load_workbook(path: Path, *, formulas: bool = False) -> Any:
    return openpyxl.load_workbook(path, read_only=True, data_only=not formulas, keep_links=False)


def _read_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # otherwise every row is padded to the declared extent
    yield from sheet.iter_rows(values_only=True)


def _format_row(row: Row) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]


def _find_formula_columns(path: Path, title: str) -> set[int]:
    with closing(_load_workbook(path, formulas=True)) as book:
        rows = islice(_read_rows(book[title]), SAMPLE_ROW_COUNT)
        return {index for row in rows for index, cell in enumerate(row) if str(cell).startswith("=")}


def _read_chunks(path: Path, title: str, data_start: int, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
    """Chunks of the sheet's `columns`. Those without any cell are skipped."""
    step = get_chunk_row_count(len(columns))
    with closing(_load_workbook(path)) as book:
        batches = batched(islice(_read_rows(book[title]), data_start, None), step, strict=False)
        for batch_index, rows in enumerate(batches):
            if not any(rows):
                continue
            cells = np.full((len(rows), len(columns)), np.nan, object)
            for row_index, row in enumerate(rows):
                if row:
                    values = (row[index] if index < len(row) else None for index in columns)
                    cells[row_index] = [np.nan if value in (None, "") else value for value in values]
            yield relabel_chunk(pd.DataFrame(cells).infer_objects(), batch_index * step)
