"""The Jinja environment of the plain-text files that accompany the Verilog."""

from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

__all__ = ["load_text_template"]


def load_text_template(name: str, **filters: Callable[..., Any]) -> Template:
    """Load a template that escapes nothing: pass users' text through one of `filters`."""
    environment = Environment(
        loader=PackageLoader("hwlwr.artifacts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters)
    return environment.get_template(name)
