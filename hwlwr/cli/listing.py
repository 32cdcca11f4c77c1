"""`hwlwr listing`."""

from typing import Annotated, Literal

from typer import Argument, Option

from hwlwr.cli.common import DesignDirectory, Json, print_result

__all__ = ["command"]


def command(
    design_directory: DesignDirectory,
    chip: Annotated[str, Argument(metavar="CHIP", help="The processor: i860 or c30.")],
    variant: Annotated[Literal["tuned", "plain"], Option(help="The kernel variant to print.")] = "tuned",
    profile: Annotated[
        bool, Option("--profile", help="Simulate one query, and show each line's cycle count.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print a processor's assembly kernel for this design.

    `hwlwr predict --listing` and `hwlwr compare` run an edited listing.
    """
    from hwlwr.flow import load

    text = load(design_directory).listing(chip, variant, profile=profile)
    print_result({"chip": chip, "variant": variant, "listing": text}, [text], as_json=as_json)
