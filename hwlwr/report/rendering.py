"""The Jinja environment of the report and the data sheet, which escapes every value."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from hwlwr.report import formatting

__all__ = ["load_html_template"]


def _render_inline_code(text: str) -> Markup:
    """Escape `text`, and turn its backtick spans into code elements."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def load_html_template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("hwlwr.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=formatting.format_number,
        decibels=formatting.format_decibels,
        duration=formatting.format_duration,
        to_resolution=formatting.format_to_resolution,
        stage_name=formatting.format_stage_name,
        inline_code=_render_inline_code,
    )
    return environment.get_template(name)
