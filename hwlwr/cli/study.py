"""`hwlwr study`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hwlwr.cli.common import Json, format_table, print_result, show_progress

__all__ = ["command"]


def command(
    name: Annotated[str, Argument(metavar="NAME", help="arm, devil-stick, helicopter or localisation.")],
    seed: Annotated[int, Option(metavar="N", help="The first seed.")] = 0,
    seeds: Annotated[int, Option(metavar="N", help="The number of seeds to run.")] = 1,
    reduced: Annotated[bool, Option("--reduced", help="A short run, which checks no target.")] = False,
    directory: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The output directory.")] = Path(
        "reports"
    ),
    table: Annotated[Path | None, Option(metavar="FILE", help="localisation: a labelled table.")] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The table's column of classes.")] = None,
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="COLUMN", help="May be repeated. [default: every other column of numbers]"),
    ] = None,
    verilog: Annotated[
        bool, Option("--verilog/--no-verilog", help="devil-stick: repeat the first seed on a simulator.")
    ] = True,
    as_json: Json = False,
) -> None:
    """Rerun an experiment from the papers, and write its figures and tables."""
    from hwlwr.studies.result import Request, Table
    from hwlwr.studies.runner import run_study

    with show_progress() as progress:
        request = Request(seed=seed, seeds=seeds, reduced=reduced, progress=progress)
        result, files = run_study(
            name, request, directory, table=table, label=label, inputs=inputs or (), verilog=verilog
        )
    summary = {"study": name, "seed": seed, "seeds": seeds, "reduced": reduced, **result.figures}
    summary |= {
        "targets": [target._asdict() for target in result.targets],
        "passed": result.passed,
        "files": files,
    }
    lines = [result.title, ""]
    for result_table in (next(block for block in result.text if isinstance(block, Table)), result.verdicts):
        lines += [*format_table([result_table.header, *result_table.rows]), ""] if result_table.rows else []
    print_result(
        summary, [*lines, f"Wrote {', '.join(map(str, files))}"], as_json=as_json, passed=result.passed
    )
