import re
import shutil

import pytest

from hwlwr.design.interface.ports import Port, get_core_ports
from hwlwr.design.serialisation import read_design
from tests.support.designs import create_nearest_design, write_design_directory


@pytest.fixture(scope="session")
def template_directory(tmp_path_factory):
    return write_design_directory(tmp_path_factory.mktemp("template"), *create_nearest_design())


@pytest.fixture
def directory(template_directory, tmp_path):
    """A copy of the cheapest core, with no manifest, under a name that needs quoting."""
    return shutil.copytree(template_directory, tmp_path / "my core's 温度")


@pytest.fixture
def edit_verilog(directory):
    """A function that replaces the first match of a pattern in the core's Verilog."""

    def replace_first_match(pattern, replacement):
        path = directory / "hwlwr_core.v"
        text, count = re.subn(pattern, replacement, path.read_text(), count=1)
        assert count, f"the Verilog has no match for {pattern}"
        path.write_text(text)

    return replace_first_match


@pytest.fixture
def inject_port_fault(directory, edit_verilog):
    """A function that drives one output with an expression of the ports and of its `original` value."""

    def wrap_core(faulty_port, expression):
        ports = get_core_ports(read_design(directory)[0]) | dict.fromkeys(("clk", "rst"), Port(1, True))
        declarations = ", ".join(
            f"{'input' if port.is_input else 'output'} [{port.bits - 1}:0] {name}"
            for name, port in ports.items()
        )
        connections = ", ".join(f".{name}({'original' if name == faulty_port else name})" for name in ports)
        edit_verilog(
            r"module hwlwr_core\(",
            f"module hwlwr_core({declarations}); wire [{ports[faulty_port].bits - 1}:0] original; "
            f"assign {faulty_port} = {expression}; inner core({connections}); endmodule\nmodule inner(",
        )

    return wrap_core


@pytest.fixture
def no_simulators(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
