"""`hwlwr synth`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hwlwr.cli.common import DesignDirectory, Json, format_table, print_result, show_progress
from hwlwr.report.formatting import format_stage_name
from hwlwr.synth.parts import DEFAULT_PART, PARTS, RESOURCES

if TYPE_CHECKING:
    from hwlwr.artifacts.results import SynthesisResult

__all__ = ["command"]

_PART_HELP = f"The FPGA: {', '.join(PARTS)}. [default: the build's, or {DEFAULT_PART.name}]"


def command(
    design_directory: DesignDirectory,
    part: Annotated[str | None, Option(metavar="NAME", help=_PART_HELP)] = None,
    route: Annotated[
        bool, Option("--route/--no-route", help="Place and route, to measure the clock rate.")
    ] = True,
    speed: Annotated[
        int | None, Option(metavar="GRADE", help="The ECP5 speed grade: 6, 7 or 8. [default: 8]")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The placer's random seed.")] = 1,
    keep: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the netlist and logs in this new or empty directory.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Synthesise, place and route a core: its area, clock rate and latency on an FPGA."""
    from hwlwr.flow import load
    from hwlwr.flow.synthesis import synthesise_build

    with show_progress() as progress:
        result = synthesise_build(
            load(design_directory), part, route=route, seed=seed, speed=speed, keep=keep, progress=progress
        )
    passed = result.fits and result.meets_deadline is not False
    print_result(result.to_dict(), _format_synthesis(result), as_json=as_json, passed=passed)


def _format_utilisation(result: SynthesisResult) -> list[str]:
    def format_row(label: str, used: int, available: int, estimated: str) -> list[str]:
        return [label, f"{used:,}", f"{available:,}", f"{used / available:.0%}", estimated]

    rows = [["", "synthesised", "of", "", "estimated"]]
    for resource, label in RESOURCES.items():
        estimated = f"{result.estimate[resource]:,}"
        rows.append(format_row(label, result.get_count(resource), result.available[resource], estimated))
    if result.cells > result.luts:
        rows.append(format_row("packed logic cells", result.cells, result.available["luts"], ""))
    return format_table(rows)


def _format_stages(result: SynthesisResult) -> list[str]:
    rows = [["stage", *RESOURCES.values(), "slowest path" if result.routed else ""]]
    for name, stage in result.stages.items():
        counts = (f"{stage.get_count(resource):,}" for resource in RESOURCES)
        path = "" if stage.slowest_ns is None else f"{stage.slowest_ns:.2f} ns to {stage.slowest_register}"
        rows.append([format_stage_name(name), *counts, path])
    return format_table(rows)


def _format_synthesis(result: SynthesisResult) -> Iterator[str]:
    yield from (*_format_utilisation(result), "", *_format_stages(result), "")
    if not result.fits:
        yield f"The core does not fit the {result.part}: {'; '.join(result.problems)}."
        yield f"`hwlwr build --part {result.part}` selects a core for it, or says what would fit."
    elif path := result.critical_path:
        device = f"{result.part}, speed grade {result.speed_grade}" if result.speed_grade else result.part
        delays = ", ".join(f"{format_stage_name(stage)} {delay:.2f}" for stage, delay in path.stages.items())
        yield f"Routed on the {device}: {result.fmax_mhz:.1f} MHz (placer seed {result.seed})."
        yield (
            f"A query takes at most {result.latency_cycles:,} cycles: {result.latency_us:.2f} µs, "
            "excluding bus transfers."
        )
        yield f"Back to back, the core answers {result.lookups_per_second:,} queries a second."
        yield (
            f"Critical path: {path.start} to {path.end}, {path.logic_ns:.2f} ns of logic and "
            f"{path.routing_ns:.2f} ns of routing ({delays})."
        )
    else:
        yield f"The core fits the {result.part}. It was not routed, so it has no clock rate."
    if result.meets_deadline is not None:
        verb = "meets" if result.meets_deadline else "misses"
        yield f"It {verb} the deadline of {result.deadline_us:g} µs."
    yield from result.notes
    yield f"Tools: {', '.join(f'{tool} {version}' for tool, version in result.tools.items())}"
