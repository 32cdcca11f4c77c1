"""The text formats of numbers and missing values. The patterns are valid in `re` and in Arrow's RE2."""

import re
from collections.abc import Iterable

__all__ = [
    "AMBIGUOUS_NUMBER",
    "DECORATED_NUMBER",
    "GROUP_MARKS",
    "MISSING_FRACTION",
    "MISSING_WORDS",
    "NUMBER",
    "OTHER_MARK",
    "detect_decimal_mark",
    "is_number",
    "is_text",
]

MISSING_WORDS = frozenset(
    {"", "?", ".", "-", "--", "–", "—", "na", "n/a", "<na>", "null", "none"}
    | {"#n/a", "#div/0!", "#num!", "#value!", "#ref!", "#name?", "#null!"}
    | {sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity", "∞")}
)
MISSING_FRACTION = "-?[0-9]+[.,]nan"  # such as 5,NaN in UCI's air quality table
OTHER_MARK = {".": ",", ",": "."}
GROUP_MARKS = " '’\u00a0\u202f\u2009"
_SIGN = "[-+−]?"


def _create_number_pattern(mark: str) -> str:
    groups = rf"[1-9][0-9]{{0,2}}(?:(?:[{OTHER_MARK[mark]}][0-9]{{3}})+|(?:[{GROUP_MARKS}][0-9]{{3}})+)"
    plain = rf"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE]{_SIGN}[0-9]+|[dD][-+][0-9]+)?"
    return rf"{_SIGN}(?:{groups}(?:[{mark}][0-9]*)?|{plain})"


NUMBER = {mark: _create_number_pattern(mark) for mark in ".,"}  # by decimal mark
# 1,234 and 1.234, by the mark in them: it is a decimal mark or a thousands separator.
AMBIGUOUS_NUMBER = {mark: rf"{_SIGN}[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}" for mark in ".,"}
_ANY_NUMBER = f"(?:{NUMBER['.']}|{NUMBER[',']})"
# Numeric, but not parsed: 12%, $5, (3.0), 4 kg, <0.1.
DECORATED_NUMBER = (
    rf"""{_SIGN}(?:[$€£¥<>~(']|=")? ?{_ANY_NUMBER}"""
    rf"""(?:[\s{GROUP_MARKS}]?(?:[%‰$€£)"*-]|°.?)| [^\s0-9]{{1,5}})?"""
)
_DATE = r"[0-3][0-9]\.(?:0[1-9]|1[0-2])\.?|0[0-9]\.[0-5][0-9]"  # dd.mm, or zero-padded hh.mm


def is_number(cell: str) -> bool:
    """Whether `cell` is a number under either decimal mark."""
    return bool(cell) and re.fullmatch(_ANY_NUMBER, cell.strip()) is not None


def is_text(cell: str) -> bool:
    """Whether `cell` is neither a number nor a missing value."""
    return not is_number(cell) and cell.strip().lower() not in MISSING_WORDS


def detect_decimal_mark(columns: Iterable[Iterable[str]]) -> str | None:
    """The mark under which more cells are numbers, or None for a tie. Columns of dd.mm dates do not count."""
    point, comma = re.compile(NUMBER["."]), re.compile(NUMBER[","])
    balance = 0
    for column in columns:
        cells = [cell.strip() for cell in column if "." in cell or "," in cell]
        if not all(re.fullmatch(_DATE, cell) for cell in cells):
            balance += sum(bool(point.fullmatch(cell)) - bool(comma.fullmatch(cell)) for cell in cells)
    if not balance:
        return None
    return "." if balance > 0 else ","
