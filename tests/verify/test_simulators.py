"""Discovery and selection of simulators, on a PATH of stub executables."""

import pytest

from hwlwr.errors import ToolError
from hwlwr.verify import simulators
from hwlwr.verify.simulation import discovery
from hwlwr.verify.simulation.selection import select_simulator
from hwlwr.verify.simulation.verilator import CacheState
from tests.support.designs import create_design

DESIGN, _ = create_design()


@pytest.fixture
def install_stubs(tmp_path, no_simulators):
    def write_stubs(verilator="5.052", other_tools=("iverilog", "vvp", "make", "its-c++")):
        (tmp_path / "include").mkdir()
        (tmp_path / "include" / "verilated.mk").write_text("AR = ar\nCXX = its-c++\n")
        scripts = dict.fromkeys(other_tools, "echo version 12.0")
        scripts["verilator"] = f'[ "$1" = --version ] && echo Verilator {verilator} || echo "{tmp_path}"'
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)

    return write_stubs


@pytest.mark.parametrize(
    "cycles, cache, expected",
    [
        (5_000, CacheState(), "icarus"),
        (5_000, CacheState(has_library=True, has_build=True), "verilator"),
        (1_000_000, CacheState(), "verilator"),
    ],
)
def test_fastest_simulator_is_selected(install_stubs, cycles, cache, expected):
    install_stubs()
    assert select_simulator(None, DESIGN, cycles, cache) == expected
    assert select_simulator("amaranth", DESIGN, cycles, cache) == "amaranth"


@pytest.mark.parametrize(
    "setup, advice",
    [
        (dict(verilator="5.006"), "version 5.006 was found.*5.036 or newer"),
        (dict(other_tools=("iverilog", "vvp", "make")), r"put its-c\+\+ on the PATH"),
    ],
)
def test_unusable_verilator_is_not_selected(install_stubs, setup, advice):
    install_stubs(**setup)
    assert select_simulator(None, DESIGN, 1_000_000, CacheState()) == "icarus"
    with pytest.raises(ToolError, match=advice):
        select_simulator("verilator", DESIGN, 1, CacheState())


def test_missing_libpython_selects_amaranth(install_stubs, monkeypatch):
    install_stubs()
    monkeypatch.delenv("LIBPYTHON_LOC", raising=False)
    monkeypatch.setattr(discovery, "find_libpython", lambda: None)
    assert select_simulator(None, DESIGN, 1, CacheState()) == "amaranth"
    assert "libpython3" in simulators()[0].advice
