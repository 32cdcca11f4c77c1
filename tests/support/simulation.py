"""Simulation of a design's Verilog from memory, without a design directory."""

import pytest

from hwlwr.gateware.verilog import generate_verilog, get_core_name
from hwlwr.verify.simulation.discovery import find_simulator
from hwlwr.verify.simulation.runner import run_stimulus
from hwlwr.verify.simulation.sources import Sources
from hwlwr.verify.stimulus.coverage import MIN_LOOKUPS, find_missed_coverage
from hwlwr.verify.stimulus.generator import generate_stimulus

needs_icarus, needs_verilator = (
    pytest.mark.skipif(not simulator.usable, reason=f"needs {simulator.name}: {simulator.advice}")
    for simulator in map(find_simulator, ("icarus", "verilator"))
)


def create_sources(design, files):
    """Return the sources of the plain core, from `files` as `generate_verilog` returns them."""
    top = get_core_name(design)
    images = {name: text.encode() for name, text in files.items() if name.endswith(".hex")}
    return Sources(top, {f"{top}.v": files[f"{top}.v"].encode()}, images)


def simulate_files(design, files, stimulus, simulator="icarus"):
    """Run `stimulus` on the plain core in `files`, and return the outcome."""
    return run_stimulus(simulator, create_sources(design, files), stimulus)


def assert_matches_model(design, samples, *, simulator="icarus", lookups=MIN_LOOKUPS, seed=0):
    """Assert that a run finds no mismatch and reaches every coverage point. Return its outcome."""
    stimulus = generate_stimulus(design, samples, lookups, seed)
    outcome = simulate_files(design, generate_verilog(design, samples), stimulus, simulator)
    assert outcome.mismatches == []
    assert find_missed_coverage(design, outcome.coverage) == []
    assert outcome.operations == stimulus.operation_count
    return outcome
