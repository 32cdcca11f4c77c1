"""`hwlwr upgrade`."""

from hwlwr.cli.build import Verify
from hwlwr.cli.build_summary import print_save_result
from hwlwr.cli.common import DesignDirectory, Json, Simulator, show_progress

__all__ = ["command"]


def command(
    directory: DesignDirectory, verify: Verify = True, simulator: Simulator = None, as_json: Json = False
) -> None:
    """Regenerate a design directory's files with this version, from its stored design and samples."""
    from hwlwr.flow import load
    from hwlwr.flow.export import upgrade_build

    build = load(directory)
    with show_progress() as progress:
        result = upgrade_build(build, directory, verify=verify, simulator=simulator, progress=progress)
    print_save_result(result, as_json=as_json)
