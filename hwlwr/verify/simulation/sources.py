"""The files that a simulator reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hwlwr.design.base_design import BaseDesign
from hwlwr.errors import InputError
from hwlwr.gateware.verilog import get_core_name, get_top_name
from hwlwr.verify.integrity import format_upgrade_command

__all__ = ["Sources", "read_sources"]


class Sources(NamedTuple):
    """A top module's name, and the contents of its files by file name."""

    top: str
    verilog: Mapping[str, bytes]
    images: Mapping[str, bytes]  # read when the simulation starts, so they are not part of a build


def read_sources(directory: Path, design: BaseDesign, *, wrapped: bool = False) -> Sources:
    """Return the files of the plain core in `directory`, or with `wrapped` those of the outermost module."""
    core = get_core_name(design)
    top = get_top_name(design) if wrapped else core
    try:
        verilog = {f"{name}.v": (directory / f"{name}.v").read_bytes() for name in (core, top)}
        images = {path.name: path.read_bytes() for path in directory.glob("*.hex")}
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}. "
            f"Run `{format_upgrade_command(directory)}` to regenerate it."
        ) from None
    return Sources(top, verilog, images)
