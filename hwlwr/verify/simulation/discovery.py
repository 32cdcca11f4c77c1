"""Discovery of the installed simulators."""

import os
import re
import shutil
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from find_libpython import find_libpython

from hwlwr.errors import InputError

__all__ = ["Simulator", "find_python_library", "find_simulator", "simulators"]

_ICARUS_ADVICE = (
    "install Icarus Verilog (`apt install iverilog`, `dnf install iverilog` or `brew install icarus-verilog`)"
)
_VERILATOR_ADVICE = (
    "install Verilator 5.036 or newer (`conda install -c conda-forge verilator`), make and a C++ compiler"
)
_LIBPYTHON_ADVICE = "install Python's shared library, which cocotb loads (`apt install libpython3-dev`)"
_MIN_VERILATOR_VERSION = (5, 36)


class Simulator(NamedTuple):
    """The state of one simulator on this machine."""

    name: str
    version: str | None  # None if it is not installed
    usable: bool
    advice: str  # how to make it usable; empty if it is


@cache
def _read_first_line(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.partition("\n")[0]


def _read_version(executable: str | None, option: str) -> str | None:
    if executable is None:
        return None
    match = re.search(r"\d+\.\d+", _read_first_line(executable, option))
    return match[0] if match else "unknown"


def _get_verilator_advice(executable: str | None, version: str | None) -> str:
    """Return what must be installed before Verilator can build a core; empty if nothing."""
    if not executable or tuple(map(int, re.findall(r"\d+", version or ""))) < _MIN_VERILATOR_VERSION:
        return _VERILATOR_ADVICE
    # Verilator calls the compiler that it was built with, by name.
    makefile = Path(_read_first_line(executable, "--getenv", "VERILATOR_ROOT"), "include", "verilated.mk")
    compilers = re.findall(r"(?m)^CXX = (\S+)", makefile.read_text()) if makefile.is_file() else []
    missing_tools = [tool for tool in ("make", *compilers) if not shutil.which(tool)]
    return f"put {' and '.join(missing_tools)} on the PATH" if missing_tools else ""


def find_python_library() -> str | None:
    """Return the path of the shared library that cocotb loads into a simulator, if it exists."""
    return os.environ.get("LIBPYTHON_LOC") or find_libpython()


def simulators() -> list[Simulator]:
    """Return every simulator that hwlwr supports, installed or not."""
    icarus_version = _read_version(shutil.which("vvp") and shutil.which("iverilog"), "-V")
    verilator_path = shutil.which("verilator")
    verilator_version = _read_version(verilator_path, "--version")
    cocotb_advice = "" if find_python_library() else _LIBPYTHON_ADVICE
    icarus_advice = cocotb_advice if icarus_version else _ICARUS_ADVICE
    verilator_advice = _get_verilator_advice(verilator_path, verilator_version) or cocotb_advice
    return [
        Simulator("icarus", icarus_version, not icarus_advice, icarus_advice),
        Simulator("verilator", verilator_version, not verilator_advice, verilator_advice),
        Simulator("amaranth", metadata.version("amaranth"), True, ""),
    ]


def find_simulator(name: str) -> Simulator:
    """Return the state of the simulator `name`. Raise `InputError` if hwlwr does not support it."""
    supported = {simulator.name: simulator for simulator in simulators()}
    if name not in supported:
        raise InputError(f"the simulator must be one of {', '.join(supported)}, not {name!r}")
    return supported[name]
