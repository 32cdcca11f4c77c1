"""The report's charts, as inline SVG. Column names are not drawn: the page's captions hold them."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hwlwr.artifacts.results import TargetResult, WordLengthSweep

__all__ = [
    "render_latency_chart",
    "render_replay_chart",
    "render_scatter_chart",
    "render_svg",
    "render_word_length_chart",
    "save_replay_chart",
]

_TEXT_COLOUR, _GUIDE_COLOUR = "#1c2430", "#8a94a3"
_SERIES_COLOURS = ("#1f6fd0", "#d9730d", "#1a8a5a", "#8a55c5")
_TARGET_LABELS = {"core": "This core", "i860": "i860", "c30": "C30", "cm2": "CM-2"}
_SVG_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "hwlwr"}
_MAX_THRESHOLD_GAP_DB = 40  # a threshold further above the curves is not drawn


def _create_axes(width: float, height: float, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    """Sizes are in inches. The margins are fixed, as a layout engine would dominate the rendering time."""
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0.68 / width, 0.48 / height, 1 - 0.85 / width, 1 - 0.68 / height))
    axes.set_xlabel(x_label, size=9, color=_TEXT_COLOUR)
    axes.set_ylabel(y_label, size=9, color=_TEXT_COLOUR)
    axes.tick_params(labelsize=8, color=_GUIDE_COLOUR, labelcolor=_TEXT_COLOUR, length=0)
    axes.grid(color="#e6e9ee", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    return figure, axes


def render_svg(figure: Figure) -> str:
    """Return a complete SVG document that is identical on every run."""
    buffer = io.StringIO()
    with rc_context(_SVG_SETTINGS):
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return buffer.getvalue()


def _render_inline_svg(figure: Figure, description: str) -> Markup:
    opening_tag = Markup('<svg role="img" aria-label="{}"').format(description)
    return opening_tag + Markup(render_svg(figure).split("<svg", 1)[1])


def render_scatter_chart(measured: Sequence[float], predicted: Sequence[float]) -> Markup:
    figure, axes = _create_axes(3.1, 2.7, "measured", "predicted by the core")
    limits = min(*measured, *predicted), max(*measured, *predicted)
    axes.plot(limits, limits, color=_GUIDE_COLOUR, linewidth=0.8)
    axes.plot(measured, predicted, ".", color=_SERIES_COLOURS[0], markersize=5, alpha=0.55, markeredgewidth=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4))
    return _render_inline_svg(figure, "Predicted against measured values on held-out rows")


def render_word_length_chart(
    sweep: WordLengthSweep, core_bits: int, core_sqnr_db: float, thresholds_db: Mapping[str, float | None]
) -> Markup:
    """Plot SQNR against word length, with the core as a point and a line for each labelled threshold."""
    figure, axes = _create_axes(6.4, 2.9, "word length, bits", "SQNR, dB")
    curve_styles = zip(_SERIES_COLOURS, ("o-", "x--"), strict=False)
    for (colour, style), (label, curve) in zip(curve_styles, sweep.curves.items(), strict=False):
        axes.plot(sweep.bits, curve, style, color=colour, markersize=3.5, label=label)
    max_sqnr_db = max(core_sqnr_db, *map(max, sweep.curves.values()))
    for style, (label, threshold) in zip(("--", ":"), thresholds_db.items(), strict=False):
        if threshold is not None and threshold < max_sqnr_db + _MAX_THRESHOLD_GAP_DB:
            axes.axhline(threshold, color=_GUIDE_COLOUR, linestyle=style, linewidth=1, label=label)
    axes.plot(core_bits, core_sqnr_db, "D", color=_TEXT_COLOUR, markersize=6, label="This core")
    axes.legend(fontsize=8, frameon=False)
    return _render_inline_svg(figure, "SQNR against word length")


def _format_time_tick(microseconds: float, _position: int | None) -> str:
    if microseconds >= 1e6:
        return f"{microseconds / 1e6:g} s"
    return f"{microseconds / 1e3:g} ms" if microseconds >= 1e3 else f"{microseconds:g} µs"


def render_latency_chart(
    variable: str, curves: Mapping[str, Sequence[tuple[int, float]]], targets: Mapping[str, TargetResult]
) -> Markup:
    """Plot each target's (value of `variable`, cycles) points as times at that target's clock rate."""
    figure, axes = _create_axes(3.1, 2.7, variable, "")
    for colour, (name, label) in zip(_SERIES_COLOURS, _TARGET_LABELS.items(), strict=True):
        if curves.get(name) and (clock_mhz := targets[name].clock_mhz):
            values, cycles = zip(*curves[name], strict=True)
            latencies_us = [count / clock_mhz for count in cycles]
            axes.plot(values, latencies_us, "o-", color=colour, markersize=2.5, label=label)
    axes.set_xscale("log", base=4)
    axes.set_yscale("log")
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_major_formatter(FuncFormatter(_format_time_tick))
    axes.legend(fontsize=7.5, frameon=False, labelspacing=0.2)
    return _render_inline_svg(figure, f"Latency against {variable}")


def _plot_replay_errors(history: Mapping[str, Sequence[float]]) -> Figure:
    figure, axes = _create_axes(9, 2.8, "row of the log", "nRMSE")
    for name, colour in (("frozen", _GUIDE_COLOUR), ("learning", _SERIES_COLOURS[0])):
        if name in history:
            axes.plot(
                history["row"], history[name], ".-", color=colour, markersize=3, linewidth=1.2, label=name
            )
    axes.set_ylim(bottom=0)
    if any(history.get("limited", ())):
        # Each bar is the share of a window's rows, on a scale where the axes' height is all of them.
        edges = np.array([0, *history["row"]])
        axes.stairs(
            history["limited"] / np.diff(edges),
            edges,
            transform=axes.get_xaxis_transform(),
            fill=True,
            color=_SERIES_COLOURS[1],
            alpha=0.5,
            label="limited samples (full height: all)",
        )
    axes.legend(fontsize=8, frameon=False)
    return figure


def render_replay_chart(history: Mapping[str, Sequence[float]]) -> Markup:
    return _render_inline_svg(_plot_replay_errors(history), "Error over the log")


def save_replay_chart(history: Mapping[str, Sequence[float]], path: Path) -> None:
    """Write the chart in the format that the suffix of `path` names."""
    _plot_replay_errors(history).savefig(path, dpi=150)
