"""Verification of a core's Verilog against its bit-accurate model, and access to that Verilog from Python.

The names are imported on first use: a simulator imports this package too, and must not wait for Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwlwr.verify.bench_template import (
        generate_bench_files,
    )
    from hwlwr.verify.check import Verdict, verify
    from hwlwr.verify.rtl import RtlAnswers, run_rtl
    from hwlwr.verify.simulation.discovery import Simulator, simulators
    from hwlwr.verify.simulation.runner import BenchResult, run_bench
    from hwlwr.verify.testbench.driver import Driver

__all__ = [
    "BenchResult",
    "Driver",
    "RtlAnswers",
    "Simulator",
    "Verdict",
    "generate_bench_files",
    "run_bench",
    "run_rtl",
    "simulators",
    "verify",
]

_NAMES_BY_MODULE = {
    "bench_template": ("generate_bench_files",),
    "check": ("Verdict", "verify"),
    "rtl": ("RtlAnswers", "run_rtl"),
    "simulation.discovery": ("Simulator", "simulators"),
    "simulation.runner": ("BenchResult", "run_bench"),
    "testbench.driver": ("Driver",),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
