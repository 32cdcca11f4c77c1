"""Runs a study by name, and writes its report."""

import os
import re
import shlex
import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from hwlwr.data import read_labelled
from hwlwr.errors import InputError
from hwlwr.studies.result import Request, Result, Target, get_cpu_seconds

__all__ = ["STUDIES", "run_study"]

STUDIES = {
    "arm": "arm",
    "devil-stick": "devil_stick.study",
    "helicopter": "helicopter.study",
    "localisation": "localisation",
}
_MAX_SEED_SECONDS = 300
_SIGNATURE = "of processor time, by\n\n    hwlwr study "  # identifies a generated report, of any version


def run_study(
    name: str,
    request: Request,
    output_directory: Path,
    *,
    table: Path | None = None,
    label: str | None = None,
    inputs: Sequence[str] = (),
    verilog: bool = True,
) -> tuple[Result, list[Path]]:
    """Run the study `name`, and return its result and the files written.

    `table`, `label` and `inputs` apply only to `localisation`, and `verilog` only to `devil-stick`.
    """
    if name not in STUDIES:
        raise InputError(f"there is no study called {name!r}: choose from {', '.join(STUDIES)}")
    if (table or label or inputs) and not (table and label and name == "localisation"):
        raise InputError("to use a table of your own, run `localisation` with both --table and --label")
    study: Callable[[Request], Result] = import_module(f"hwlwr.studies.{STUDIES[name]}").run_study
    stem, arguments = (
        name,
        ["hwlwr", "study", name, "--seed", str(request.seed), "--seeds", str(request.seeds)],
    )
    if table and label:
        labelled_table = read_labelled(table, label, inputs or None)
        for line in labelled_table.account.lines():
            request.progress(line)
        study = partial(study, table=labelled_table)  # type: ignore[call-arg]
        stem += "-" + re.sub(r"\W+", "_", table.stem)[:60]
        arguments += ["--table", table.name, "--label", label, *(f"--input={column}" for column in inputs)]
    if name == "devil-stick" and not verilog:
        study = partial(study, verilog=False)  # type: ignore[call-arg]
        arguments.append("--no-verilog")
    if request.reduced:  # under its own name, so that it never replaces a full report
        stem += "-reduced"
        arguments.append("--reduced")
    _check_writable(output_directory, stem)
    output_directory.mkdir(parents=True, exist_ok=True)
    start = get_cpu_seconds()
    result = study(request)
    seconds = result.figures["cpu_seconds"] = get_cpu_seconds() - start
    max_seed_seconds = seconds - sum(request.seed_seconds) + max(request.seed_seconds)  # includes the set-up
    claim = f"One seed takes at most {_MAX_SEED_SECONDS} s of processor time"
    result.targets.append(
        Target(claim, f"{max_seed_seconds:.0f} s at most", max_seed_seconds <= _MAX_SEED_SECONDS)
    )
    if request.reduced:
        result.targets.clear()
    command = textwrap.indent("\n".join(shlex.join(arguments).splitlines()), "    ")
    provenance = f"Simulated in {seconds:.0f} s of processor time, by\n\n{command}"
    _check_writable(output_directory, stem, result.images)
    return result, result.write_report(output_directory, stem, provenance)


def _check_writable(output_directory: Path, stem: str, suffixes: Iterable[str] = ()) -> None:
    """Raise `InputError` unless each output path is free, a generated report, or an image that it links."""
    page = output_directory / f"{stem}.md"
    existing_text = page.read_text("utf-8", "replace") if page.is_file() else ""
    markers = {page: _SIGNATURE} | {
        output_directory / f"{stem}{suffix}": f"]({stem}{suffix})" for suffix in suffixes
    }
    for path, marker in markers.items():
        if os.path.lexists(path) and marker not in existing_text:
            raise InputError(
                f"hwlwr did not write {path} and will not overwrite it. Give -o another directory."
            )
