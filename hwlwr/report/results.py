"""Reading and updating `results.json`, and the report that is rendered from it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hwlwr.artifacts.build_data import BuildData
from hwlwr.artifacts.output_directory import lock_for_writing, write_files
from hwlwr.artifacts.results import ResultModel, Results, SynthesisResult
from hwlwr.design.base_model import format_validation_error
from hwlwr.design.manifest import find_changed_files
from hwlwr.design.samples import Samples
from hwlwr.design.serialisation import read_design
from hwlwr.errors import InputError
from hwlwr.report.model_verdict import assess_model
from hwlwr.training.validation_set import ValidationSet

__all__ = [
    "REPORT_FILE",
    "RESULTS_FILE",
    "read_results",
    "read_syntheses",
    "record_result",
    "record_verification",
    "render_report_files",
]

RESULTS_FILE, REPORT_FILE = "results.json", "report.html"


def render_report_files(
    build: BuildData, results: Results, changed_files: Sequence[str] = ()
) -> dict[str, bytes]:
    """Return `results.json` and `report.html` by file name. See `render_report` for `changed_files`."""
    from hwlwr.report.page import render_report

    displayed = results.model_copy(update={"model": results.model or assess_model(build)})
    return {
        RESULTS_FILE: json.dumps(results.to_dict()).encode() + b"\n",
        REPORT_FILE: render_report(build.design, displayed, changed_files).encode(),
    }


def _get_directory(build: BuildData) -> Path:
    if build.directory is None:
        raise InputError("save the build first: results are stored in its output directory")
    return build.directory


def _create_damage_error(directory: Path, cause: object) -> InputError:
    return InputError(
        f"{directory / RESULTS_FILE} is missing or damaged ({cause}). `hwlwr upgrade` rewrites it."
    )


def read_results(build: BuildData) -> Results:
    """Return the results in the directory of `build`. Raises `InputError` if they cannot be read."""
    directory = _get_directory(build)
    try:
        return Results.model_validate_json((directory / RESULTS_FILE).read_bytes())
    except ValidationError as error:
        raise _create_damage_error(directory, format_validation_error(error)) from None
    except OSError as error:
        raise _create_damage_error(directory, error.strerror) from None


def read_syntheses(build: BuildData) -> dict[str, SynthesisResult]:
    """Return what `hwlwr synth` recorded for `build`, by part; empty if it has no readable results."""
    try:
        return read_results(build).syntheses
    except InputError:
        return {}


def _replace_section(results: Results, section: str, result: ResultModel | Mapping[str, Any]) -> Results:
    """Return `results` with `result` as `section`. A synthesis replaces only that of the same part."""
    replacement: object = result
    if section == "synthesis":
        latest = SynthesisResult.model_validate(result)
        others = {part: earlier for part, earlier in results.syntheses.items() if part != latest.part}
        replacement = others | {latest.part: latest}
    return Results.model_validate(results.to_dict() | {section: replacement})


def record_result(build: BuildData, section: str, result: ResultModel | Mapping[str, Any]) -> None:
    """Store `result`, a model or its JSON object, in the directory of `build`, and render the report again.

    `section` is "verification", "comparison", "synthesis" or "replay".
    Raises `InputError` if the directory is read-only, holds another design or has no valid results.
    """
    from jinja2 import TemplateError

    directory = _get_directory(build)
    with lock_for_writing(directory):
        if read_design(directory)[0] != build.design:
            raise InputError(f"{directory} now holds a different design")
        results = _replace_section(read_results(build), section, result)
        accepted_digests = results.verification.accepted_digests if results.verification else None
        changed_files = sorted(find_changed_files(directory, accepted_digests))
        try:
            files = render_report_files(build, results, changed_files)
        except (ValueError, LookupError, TypeError, ArithmeticError, TemplateError) as error:
            raise _create_damage_error(directory, repr(error)) from None  # valid types, inconsistent values
        write_files(directory, files, keep_others=True)


def record_verification(directory: Path, result: Mapping[str, Any]) -> None:
    """Store the JSON object of a `VerificationResult`, even if the held-out rows cannot be read."""
    try:
        build = BuildData.from_directory(directory)
    except InputError:
        design, samples = read_design(directory)
        no_held_out_rows = ValidationSet(samples, len(samples.x), Samples.create_empty(design))
        build = BuildData(design, no_held_out_rows, directory=directory)
    record_result(build, "verification", result)
