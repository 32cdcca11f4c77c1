"""Number formats for the report and the terminal. A missing value is a dash."""

import math

__all__ = ["format_decibels", "format_duration", "format_number", "format_stage_name", "format_to_resolution"]

_MISSING = "–"
_STAGE_NAMES = {"sieve": "top-k selection", "penalty": "negative log weight", "answer": "output"}


def format_number(value: float | None, digits: int = 3) -> str:
    """Format with `digits` significant digits, or as a whole number if that is no less precise."""
    if value is None:
        return _MISSING
    if abs(value) < 1e9 and (value == round(value) or abs(value) >= 10 ** (digits - 1)):
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".removesuffix(".")


def format_decibels(value: float | None) -> str:
    return _MISSING if value is None else f"{value:.1f}"


def format_duration(microseconds: float | None) -> str:
    if microseconds is None:
        return _MISSING
    if microseconds >= 999.5:
        return f"{format_number(microseconds / 1000)} ms"
    return f"{format_number(microseconds)} µs"


def format_to_resolution(value: float, lsb: float) -> str:
    """Format with enough digits that the rounding error is below a hundredth of `lsb`."""
    digits = math.ceil(math.log10(max(abs(value) / lsb, 1))) + 3
    return f"{value:.{min(digits, 17)}g}"


def format_stage_name(key: str) -> str:
    """Return the displayed name of a stage or a word, given its key in the JSON."""
    return _STAGE_NAMES.get(key, key.replace("_", " "))
