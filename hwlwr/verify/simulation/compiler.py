"""What the Icarus and Verilator builds share."""

import subprocess
from pathlib import Path

from hwlwr.errors import ToolError

__all__ = ["EXECUTABLE_FILE", "WAVES_FILE", "VerilogCompileError", "get_log_tail", "run_compiler"]

EXECUTABLE_FILE = "simulation"
WAVES_FILE = "dump.vcd"  # the name that cocotb's Verilator harness uses
_MAX_LINE_LENGTH = 300


class VerilogCompileError(ToolError):
    """The simulator rejected the Verilog, so the fault is in the files and not in the tool."""


def get_log_tail(log: str, line_count: int = 8) -> str:
    """Return the last `line_count` lines of `log`, with long lines truncated."""
    return "\n".join(line[:_MAX_LINE_LENGTH] for line in log.strip().splitlines()[-line_count:])


def run_compiler(command: list[str], directory: Path, error_type: type[ToolError], message: str) -> None:
    """Run `command` in `directory`. On failure raise `error_type`, with `message` and the log's tail."""
    process = subprocess.run(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if process.returncode:
        raise error_type(f"{message}:\n{get_log_tail(process.stdout)}")
