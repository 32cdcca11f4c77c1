"""A study's request and result, the report that is written from it, and statistics over seeds."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL.Image import Image, Quantize, fromarray
from scipy.special import stdtrit

from hwlwr.errors import InputError

__all__ = [
    "Request",
    "Result",
    "Table",
    "Target",
    "compute_half_interval",
    "create_success_rate_target",
    "format_mean",
    "get_cpu_seconds",
    "render_figure",
]

_DPI, _PALETTE_SIZE, _FRAME_MS = 90, 128, 40


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its terminated children, such as simulators."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


@dataclass(frozen=True, kw_only=True)
class Request:
    """`seeds` runs, from `seed` up. A `reduced` study takes seconds, and is too small to check targets."""

    seed: int = 0
    seeds: int = 1
    reduced: bool = False
    progress: Callable[[str], None] = lambda step: None
    seed_seconds: list[float] = field(default_factory=list, init=False)  # CPU time of each completed seed

    def __post_init__(self) -> None:
        if self.seed < 0 or not 1 <= self.seeds <= 2**31 - self.seed:
            raise InputError(f"seeds run from 0 to 2^31 − 1; cannot take {self.seeds} from {self.seed} up")

    def iterate_seeds(self) -> Iterator[int]:
        """Yield each seed, report progress, and record each iteration's CPU time in `seed_seconds`."""
        self.seed_seconds.clear()
        for index in range(self.seeds):
            self.progress(f"Seed {self.seed + index} ({index + 1} of {self.seeds})")
            start = get_cpu_seconds()
            yield self.seed + index
            self.seed_seconds.append(get_cpu_seconds() - start)


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


class Target(NamedTuple):
    claim: str
    measured: str
    met: bool


@dataclass(kw_only=True)
class Result:
    title: str
    text: list[str | Table]
    figures: dict[str, Any]  # the numbers behind the tables, as JSON values
    images: dict[str, list[Image]]  # by file name suffix; several frames make an animation
    targets: list[Target] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(target.met for target in self.targets)

    @property
    def verdicts(self) -> Table:
        rows = [(claim, measured, "met" if met else "missed") for claim, measured, met in self.targets]
        return Table(("Target", "Measured", "Verdict"), rows)

    def write_report(self, output_directory: Path, name: str, provenance: str) -> list[Path]:
        """Write NAME.md and its images, and return their paths. `provenance` states how they were made."""
        paths = [output_directory / f"{name}{suffix}" for suffix in self.images]
        for path, (first_frame, *other_frames) in zip(paths, self.images.values(), strict=True):
            animation_options: dict[str, Any] = {
                "save_all": True,
                "append_images": other_frames,
                "duration": _FRAME_MS,
                "loop": 0,
            }
            first_frame.save(path, optimize=True, **(animation_options if other_frames else {}))
        blocks: list[str | Table] = [f"# {self.title}", provenance]
        if self.targets:
            blocks.append(self.verdicts)
        blocks += self.text
        blocks += [f"![{path.stem}]({path.name})" for path in paths]
        page = output_directory / f"{name}.md"
        page.write_text("\n\n".join(map(str, blocks)) + "\n", encoding="utf-8")
        return [page, *paths]


def render_figure(figure: Figure) -> Image:
    """Rasterise `figure` with a small palette, which keeps its file small."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    figure.set_dpi(_DPI)
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    return (
        fromarray(np.asarray(canvas.buffer_rgba()))
        .convert("RGB")
        .quantize(_PALETTE_SIZE, Quantize.MAXCOVERAGE)
    )


def compute_half_interval(values: ArrayLike) -> float:
    """Return the half-width of Student's 95% interval for the mean; 0 for fewer than two values."""
    sample = np.asarray(values, float)
    if len(sample) < 2:
        return 0.0
    return float(stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / np.sqrt(len(sample)))


def format_mean(values: ArrayLike, format_spec: str) -> str:
    """Format the mean of `values`, with its 95% interval if there are several."""
    sample = np.asarray(values, float)
    if not len(sample):
        return "–"
    interval = (
        f" ± {compute_half_interval(sample):{format_spec.removeprefix('+')}}" if len(sample) > 1 else ""
    )
    return f"{sample.mean():{format_spec}}{interval}"


def create_success_rate_target(claim: str, successes: Sequence[bool]) -> Target:
    """Return a target that is met if at least 80% of `successes` are true."""
    count, total = int(sum(successes)), len(successes)
    return Target(f"{claim}, in 8 of 10 seeds", f"{count} of {total}", 10 * count >= 8 * total)
