"""Hits against trials on each engine, and the same run with the Verilog as the learner."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw

from hwlwr.arrays import Floats
from hwlwr.studies.devil_stick.controller import TrialSettings, count_hits_by_trial, create_design, run_trials
from hwlwr.studies.learner import Learner
from hwlwr.studies.plants.devil_stick import HAND_GAP, LENGTH, compute_flight, compute_landing
from hwlwr.studies.result import Request, Result, Table, Target, create_success_rate_target, render_figure

__all__ = ["run_study"]

_FIXED, _FLOAT = "Fixed point", "Float"
_DROP_SECONDS = 0.6  # shown of a throw that is not caught
_FRAME_SIZE, _PIXELS_PER_METRE, _FRAME_SECONDS, _SHOWN_HITS = (320, 220), 210, 0.02, 8


def _draw_frame(pose: tuple[float, float, float], caption: str) -> Image.Image:
    def convert_to_pixels(x: float, y: float) -> tuple[float, float]:
        return _FRAME_SIZE[0] / 2 + x * _PIXELS_PER_METRE, _FRAME_SIZE[1] / 2 - y * _PIXELS_PER_METRE

    image = Image.new("P", _FRAME_SIZE, "white")
    draw, (x, y, angle) = ImageDraw.Draw(image), pose
    for side in (-1, 1):
        draw.circle(convert_to_pixels(side * HAND_GAP / 2, 0), 6, "steelblue")
    ends = [
        convert_to_pixels(x - half * math.sin(angle), y + half * math.cos(angle))
        for half in (-LENGTH / 2, LENGTH / 2)
    ]
    draw.line(ends, "firebrick", 5)
    draw.text((8, 6), caption, "black")
    return image


def _draw_animation(throws: Floats) -> list[Image.Image]:
    """Return frames of the first trial and the start of the last, at half speed."""
    frames, (trials, *_) = [], throws.T
    for trial in sorted({0, int(trials[-1])}):
        for index, (_, caught, *values) in enumerate(throws[trials == trial][:_SHOWN_HITS]):
            flight, mirror = compute_flight(*np.split(np.array(values), 2)), (-1) ** index
            flight_seconds, _ = compute_landing(flight)
            for time in np.arange(0, flight_seconds if caught else _DROP_SECONDS, _FRAME_SECONDS).tolist():
                x, y, angle = flight.get_pose(time)
                frames.append(
                    _draw_frame((mirror * x, y, mirror * angle), f"trial {trial + 1}, throw {index + 1}")
                )
    return frames


def _plot_hits(hits: dict[str, list[list[int]]], goal: int) -> Figure:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    panels = figure.subplots(1, len(hits), sharey=True)
    for axes, (name, runs) in zip(panels, hits.items(), strict=True):
        for run in runs:
            axes.plot(range(1, len(run) + 1), run, linewidth=1)
        axes.set_title(name, fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set(xlabel="trial", yscale="symlog", ylim=(0, 1.3 * goal))
    ticks = [tick for tick in (0, 1, 2, 5, 10, 20, 50, 100, 200) if tick <= goal]
    panels[0].set_yticks(ticks, map(str, ticks))
    panels[0].set_ylabel("hits in a row, a line a seed")
    return figure


def _format_row(name: str, runs: list[list[int]], goal: int) -> list[str]:
    trial_counts = [len(run) for run in runs if run[-1] == goal]
    cells = (
        [f"{np.median(trial_counts):g}", f"{min(trial_counts)} to {max(trial_counts)}"]
        if trial_counts
        else ["–", "–"]
    )
    return [name, f"{len(trial_counts)} of {len(runs)}", *cells]


def _compare_with_verilog(seed: int, practice: TrialSettings, expected: Floats) -> dict[str, Any]:
    from hwlwr.studies.devil_stick.simulated import run_trials_on_verilog, write_core

    with TemporaryDirectory(prefix="hwlwr-") as temp_directory:
        write_core(create_design(), Path(temp_directory))
        simulator, throws = run_trials_on_verilog(Path(temp_directory), seed, practice)
    return {
        "simulator": simulator,
        "throws": len(throws),
        "identical": throws.tobytes() == expected.tobytes(),
    }


def run_study(request: Request, *, verilog: bool = True) -> Result:
    """Run each variant on each seed. With `verilog`, a full study repeats its first seed on a simulator."""
    design, practice = (
        create_design(),
        TrialSettings(goal=30, trials=30) if request.reduced else TrialSettings(),
    )
    variants = {
        _FIXED: ("fixed", practice),
        _FLOAT: ("float", practice),
        "Fixed, confidence ignored": ("fixed", practice._replace(max_half_width=math.inf)),
        "Fixed, setpoint held": ("fixed", practice._replace(max_half_width=0)),
    }
    runs = [
        {
            name: run_trials(Learner(design, engine=engine), seed, settings)
            for name, (engine, settings) in variants.items()
        }
        for seed in request.iterate_seeds()
    ]
    hits = {name: [count_hits_by_trial(run[name]) for run in runs] for name in variants}
    claim = f"{practice.goal} hits in a row within {practice.trials} trials on the fixed engine"
    targets, simulated = (
        [create_success_rate_target(claim, [run[-1] == practice.goal for run in hits[_FIXED]])],
        None,
    )
    if verilog and not request.reduced:
        request.progress(f"Simulating the Verilog for seed {request.seed}")
        simulated = _compare_with_verilog(request.seed, practice, runs[0][_FIXED])
        verdict = "identical" if simulated["identical"] else "not identical"
        measured = f"{simulated['throws']} throws on {simulated['simulator']}, {verdict}"
        claim = f"The Verilog gives the model's trajectory for seed {request.seed}, bit for bit"
        targets.append(Target(claim, measured, simulated["identical"]))
    header = ("Learner", f"Seeds that reach {practice.goal} hits", "Median trials needed", "Range")
    return Result(
        title="Devil stick: learning to juggle on line",
        text=[
            "The plant is a simulated stand-in: our own planar impact model, with noise on every throw. The "
            "core maps 5 values of state and 5 of command to the next state. It starts empty, and the first "
            "throw is a poor one. Its slopes give an LQR gain, and the setpoint moves towards a throw that "
            "repeats itself whenever its prediction interval is narrow enough.",
            Table(header, [_format_row(name, seed_hits, practice.goal) for name, seed_hits in hits.items()]),
            "`confidence ignored` moves the setpoint at every plan, and `setpoint held` never moves it, so "
            "that only the gain is learned. The animation shows the first trial and the start of the last, "
            f"for seed {request.seed} on the fixed engine, at half speed.",
            "Published, for the real robot: about 40 trials, and then runs of up to 1,200 hits (Schaal and "
            "Atkeson 1993). The stand-in's task is the easier one: its sensors are exact, its hands are "
            "identical, and each trial's launch is close to a state that can be repeated.",
        ],
        figures={"goal": practice.goal, "hits": hits, "verilog": simulated},
        images={
            ".png": [render_figure(_plot_hits(hits, practice.goal))],
            ".gif": _draw_animation(runs[0][_FIXED]),
        },
        targets=targets,
    )
