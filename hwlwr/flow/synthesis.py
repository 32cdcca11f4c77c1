"""Synthesising a saved build, and adding the result to its report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hwlwr.artifacts.results import SynthesisResult
from hwlwr.errors import InputError
from hwlwr.flow.build_result import Build
from hwlwr.progress import Progress, ignore_progress
from hwlwr.report.results import record_result
from hwlwr.synth.runner import synthesise_directory

__all__ = ["add_deadline_result", "synthesise_build"]


def add_deadline_result(summary: Mapping[str, Any], deadline_us: float | None) -> dict[str, Any]:
    """Return the runner's `summary` as the JSON object of a `SynthesisResult`.

    `meets_deadline` is None unless there is a deadline and the core was routed.
    """
    latency_us = summary["latency_us"]
    meets_deadline = None if deadline_us is None or latency_us is None else latency_us <= deadline_us
    return {**summary, "deadline_us": deadline_us, "meets_deadline": meets_deadline}


def synthesise_build(
    build: Build,
    part: str | None = None,
    *,
    route: bool = True,
    seed: int = 1,
    speed: int | None = None,
    keep: Path | None = None,
    progress: Progress = ignore_progress,
) -> SynthesisResult:
    """Synthesise the saved Verilog for `part`, by default the build's, and record the result.

    A failure to update the report is returned as a note, as synthesis may have taken many minutes.
    """
    if build.directory is None:
        raise InputError("save the build first: synthesis reads the Verilog in its output directory")
    synthesis = synthesise_directory(
        build.directory, part or build.part, route, seed, speed=speed, keep=keep, progress=progress
    )
    deadline_us = build.build_options.get("deadline")
    result = SynthesisResult.model_validate(add_deadline_result(synthesis.summary(), deadline_us))
    try:
        record_result(build, "synthesis", result)
    except InputError as error:
        return result.model_copy(update={"notes": [*result.notes, f"The report was not updated: {error}"]})
    return result
