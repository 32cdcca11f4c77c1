"""Every study over ten seeds. Names on the command line select a subset."""

import os
import sys
from pathlib import Path

from benchmarks.common import REPORTS
from hwlwr.cli import main
from hwlwr.studies.runner import STUDIES


def run_studies(names: list[str]) -> int:
    commands = {name: [name] for name in STUDIES}
    if "HWLWR_DATA" in os.environ:
        table = Path(os.environ["HWLWR_DATA"], "data", "wall_following.csv")
        commands["wall_following"] = ["localisation", "--table", str(table), "--label", "action"]
    else:
        print("Skipping wall_following: set HWLWR_DATA to the directory that holds data/.", file=sys.stderr)
    if unknown := set(names) - set(commands):
        sys.exit(f"No study is called {', '.join(unknown)}: choose from {', '.join(commands)}.")
    return max(
        main(["study", *commands[name], "--seeds", "10", "-o", str(REPORTS)]) for name in names or commands
    )


if __name__ == "__main__":
    sys.exit(run_studies(sys.argv[1:]))
