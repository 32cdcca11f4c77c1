"""`hwlwr demo`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from hwlwr.cli.build import Verify, build_and_save, print_table_account
from hwlwr.cli.build_summary import print_save_result
from hwlwr.cli.common import Json, Simulator, create_option

__all__ = ["command"]

_TABLE_FILE = "samples.csv"


def command(
    directory: Annotated[
        Path, create_option("DIR", "The design directory to write.", "-o", "--output")
    ] = Path("demo"),
    verify: Verify = True,
    simulator: Simulator = None,
    as_json: Json = False,
) -> None:
    """Build a core for the inverse dynamics of a simulated two-joint arm."""
    from hwlwr.data import arm, write_csv
    from hwlwr.flow import BuildOptions
    from hwlwr.flow.export import check_destination

    options, table, table_path = BuildOptions(), arm.generate_samples(), directory / _TABLE_FILE
    check_destination(directory, options.name, verify=verify, simulator=simulator)
    print_table_account(table, as_json=as_json)
    result = build_and_save(table, options, directory, verify=verify, simulator=simulator)
    # The table stays out of the manifest, or a build from it into the same directory would remove it.
    if not os.path.lexists(table_path):
        write_csv(table_path, table.inputs + table.outputs, [[*table.x.T, *table.y.T]])
    next_command = shlex.join(["hwlwr", "predict", str(directory), str(table_path)])
    print_save_result(result, f"Next, try: {next_command}", as_json=as_json)
