"""Column names: normalising, finding and escaping them."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from hwlwr.errors import InputError

__all__ = [
    "Names",
    "casefold_name",
    "escape_formula",
    "find_columns",
    "format_names",
    "generate_names",
    "list_names",
    "merge_split_names",
    "normalise_name",
    "suggest_setting_column",
]

type Names = Sequence[str | int] | str | int

_FORMULA_START = r"(?='*[=+\-@])"


def escape_formula(name: str) -> str:
    """Prefix an apostrophe to a name that a spreadsheet would evaluate. `normalise_name` removes it."""
    return re.sub(f"^{_FORMULA_START}", "'", normalise_name(name))


def normalise_name(name: object) -> str:
    """`name` without padding, line breaks, invisible characters or the apostrophe of `escape_formula`."""
    visible = re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFC", str(name)))
    return re.sub(f"^'+{_FORMULA_START}", "", " ".join(visible.split()))


def casefold_name(name: object) -> str:
    """The key under which names are compared."""
    return unicodedata.normalize("NFKC", normalise_name(name)).casefold()


def generate_names(count: int, prefix: str = "") -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(1, count + 1))


def list_names(names: Names | None) -> list[str]:
    """No name, one name or several, as a list of strings."""
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def format_names(names: Sequence[str], max_count: int = 30) -> str:
    text = ", ".join(map(repr, names[:max_count]))
    return text if len(names) <= max_count else f"{text} and {len(names) - max_count} more"


def merge_split_names(requested: Sequence[str], names: Sequence[str]) -> list[str]:
    """Rejoin each name such as V(p,n) that a comma-separated option split, if it is one of `names`."""
    keys = set(map(casefold_name, names))
    merged, start = [], 0
    while start < len(requested):
        ends = range(start + 1, len(requested) + 1)
        end = next((end for end in ends if casefold_name(",".join(requested[start:end])) in keys), start + 1)
        merged.append(",".join(requested[start:end]))
        start = end
    return merged


def find_columns(requested: Sequence[str], names: Sequence[str], description: str) -> list[int]:
    """The position in `names` of each requested column. Raises `InputError` unless each has its own.

    An exact match takes precedence over one in another case. An unnamed column matches its 1-based number.
    """
    keys = [casefold_name(name) for name in names]
    positions: list[int] = []
    for name in map(normalise_name, requested):
        key = casefold_name(name)
        matches = (
            [index for index, other in enumerate(names) if other == name]
            or [index for index, other in enumerate(keys) if other == key]
            or [index for index, other in enumerate(names) if not other and name == str(index + 1)]
        )
        if not name or not matches:
            raise InputError(f"{description} has no column {name!r}. {_suggest_names(key, names, keys)}")
        if len(matches) > 1:
            columns = " and ".join(f"{index + 1} ({names[index]!r})" for index in matches)
            raise InputError(
                f"{description}: {name!r} could be columns {columns}. Give each column its own name."
            )
        [position] = matches
        if position in positions:
            earlier = requested[positions.index(position)]
            raise InputError(
                f"{description}: column {names[position]!r} is asked for twice, as {earlier!r} and {name!r}. "
                "Each input and output needs a column of its own."
            )
        positions.append(position)
    return positions


def suggest_setting_column(text: str) -> str | None:
    """Advice for a row such as "Step Information: Vg=1", whose deletion would lose an input; else None."""
    if setting := re.search(r"(\w+) ?= ?[-+]?\.?\d", text):
        return f"It sets {setting[1]} for the rows below it, so {setting[1]} must become a column."
    return None


def _suggest_names(key: str, names: Sequence[str], keys: Sequence[str]) -> str:
    if tuple(names) == generate_names(len(names)):
        return f"It has no header, so name its columns by number, from 1 to {len(names)}."
    similar = difflib.get_close_matches(key, keys) or [other for other in keys if key and key in other][:3]
    suggestions = " or ".join(repr(names[keys.index(other)]) for other in similar)
    columns = f"Its columns are {format_names([name for name in names if name])}."
    return f"Did you mean {suggestions}? {columns}" if suggestions else columns
