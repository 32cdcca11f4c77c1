"""Converts a column of cells to floats, and distinguishes missing values from text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from hwlwr.arrays import Bools, Floats
from hwlwr.data.missing_codes import Code, match_codes
from hwlwr.data.number_formats import (
    AMBIGUOUS_NUMBER,
    DECORATED_NUMBER,
    GROUP_MARKS,
    MISSING_FRACTION,
    MISSING_WORDS,
    NUMBER,
    OTHER_MARK,
    detect_decimal_mark,
)
from hwlwr.data.source import Source

__all__ = ["ColumnParser", "InvalidCell", "convert_to_text"]

_DECIMAL_MARK_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class InvalidCell:
    """A cell that is neither a number nor a missing value, or that has two possible values."""

    row_index: int
    text: str
    is_ambiguous: bool = False


class ColumnParser:
    """Parses one column of `source` chunk by chunk, counts its cells, and records the first invalid one."""

    def __init__(self, source: Source, missing_codes: Iterable[Code]) -> None:
        self.number_count = 0  # decorated numbers such as 12% included
        self.text_count = 0
        self.invalid_cell: InvalidCell | None = None
        self._codes = list(missing_codes)
        self._missing_words = sorted(MISSING_WORDS | {code for code in self._codes if isinstance(code, str)})
        self._mark, self._point_may_group = source.decimal_mark, source.point_may_group
        self._has_integers = False
        self._assumed_decimal: InvalidCell | None = None  # the first 1.234 parsed while `_mark` was unknown

    @property
    def is_numeric(self) -> bool:
        return self.number_count >= max(self.text_count, 1)

    def parse(self, cells: pd.Series[Any]) -> Floats:
        """The values of the next chunk, with NaN for each missing or invalid cell."""
        if cells.dtype.kind in "fiub":
            values = cells.to_numpy(float, na_value=np.nan, copy=True)
            self._has_integers = self._has_integers or bool((values == np.round(values)).any())
        else:
            values = self._parse_text(cells)
        if self._point_may_group and (self._mark == "," or (self._mark is None and self._has_integers)):
            self.invalid_cell = self.invalid_cell or self._assumed_decimal
        values[np.isinf(values) | match_codes(values, self._codes)] = np.nan
        self.number_count += int(np.isfinite(values).sum())
        return values

    def _parse_text(self, cells: pd.Series[Any]) -> Floats:
        values = np.full(len(cells), np.nan)
        if cells.dtype == object:  # typed numbers beside text; the decimal mark does not apply to them
            is_typed = np.array([isinstance(cell, float | np.floating | Decimal) for cell in cells], bool)
            values[is_typed] = cells[is_typed].to_numpy(float)
            cells = cells.mask(is_typed)
        text = convert_to_text(cells)
        lowercase = text.str.lower()
        present = ~(
            lowercase.isin(self._missing_words).to_numpy() | _match_cells(lowercase, MISSING_FRACTION)
        )
        if lowercase[present].isin(["true", "false"]).all() and np.isnan(values).all():
            values[present] = lowercase[present] == "true"
            return values

        if self._mark is None:
            self._update_decimal_mark(text[present])
        mark = self._mark or "."
        is_number = present & _match_cells(text, NUMBER[mark])
        is_ambiguous = is_number & _match_ambiguous_cells(text, self._mark)
        values[is_number] = _parse_numbers(text[is_number], mark)
        is_invalid = (present & ~is_number) | is_ambiguous
        if is_invalid.any():
            values[is_invalid] = np.nan
            decorated_count = int(_match_cells(text[is_invalid], DECORATED_NUMBER).sum())
            self.number_count += decorated_count
            self.text_count += int(is_invalid.sum()) - decorated_count
            first = int(is_invalid.argmax())
            cell = InvalidCell(int(text.index[first]), text.iloc[first], bool(is_ambiguous[first]))
            self.invalid_cell = self.invalid_cell or cell
        return values

    def _update_decimal_mark(self, text: pd.Series[str]) -> None:
        is_ambiguous = _match_cells(text, AMBIGUOUS_NUMBER["."])
        evidence = text[_match_cells(text, ".*[.,].*") & ~is_ambiguous]
        self._mark = detect_decimal_mark([evidence[:_DECIMAL_MARK_SAMPLE_SIZE]])
        if self._mark is None:
            self._has_integers = self._has_integers or bool(_match_cells(text, "[-+]?[0-9]+").any())
            if is_ambiguous.any() and not self._assumed_decimal:
                first = int(is_ambiguous.argmax())
                self._assumed_decimal = InvalidCell(int(text.index[first]), text.iloc[first], True)


def convert_to_text(cells: pd.Series[Any]) -> pd.Series[str]:
    """Cells of any type as stripped strings, with "" for null."""
    if cells.dtype == object:  # `astype` would decode bytes as UTF-8
        cells = cells.map(str, na_action="ignore")
    return cells.astype("str").fillna("").str.strip()


def _match_ambiguous_cells(text: pd.Series[str], mark: str | None) -> Bools:
    """The cells such as 1,234, unless the column shows that it groups thousands with that separator."""
    separator = OTHER_MARK[mark or "."]
    is_ambiguous = _match_cells(text, AMBIGUOUS_NUMBER[separator])
    if mark is None or not is_ambiguous.any():
        return is_ambiguous
    others = text[~is_ambiguous]
    # Among 1.5 and 2.25, a single 1,234 is more probably a typing error than a value 1000 times larger.
    has_fractions = _match_cells(others, f".*[0-9][{mark}][0-9]+").any()
    has_groups = _match_cells(others, f".*[0-9][{separator}][0-9]{{3}}[.,].*").any()
    return is_ambiguous if has_fractions and not has_groups else np.zeros_like(is_ambiguous)


def _match_cells(text: pd.Series[str], pattern: str) -> Bools:
    return text.str.fullmatch(f"(?:{pattern})").to_numpy(bool)


def _parse_numbers(text: pd.Series[str], mark: str) -> Floats:
    if text.str.contains(r"[^-+0-9.eE]" if mark == "." else "[^-+0-9]").any():
        text = text.str.replace(f"[{re.escape(OTHER_MARK[mark])}{GROUP_MARKS}]", "", regex=True)
        text = text.str.replace(mark, ".").str.replace("−", "-").str.replace("[dD]", "e", regex=True)
    return np.asarray(text.astype("float64[pyarrow]").to_numpy(float), np.float64)
