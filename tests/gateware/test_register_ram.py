"""Counters in RAM, from initial values that no simulation reaches."""

from dataclasses import replace

import pytest
from amaranth.sim import Simulator

from hwlwr.design.design import Architecture
from hwlwr.design.registers import COUNTERS, create_register_map
from hwlwr.gateware.control.register_file import RegisterFile
from tests.support.designs import create_nearest_design


@pytest.mark.parametrize("initial_value", [0xFFFE, 0x7FFF_FFFF, 0xFFFF_FFFE])
def test_counters_carry_and_wrap(initial_value):
    design, _ = create_nearest_design(1, 1, bus="byte", architecture=Architecture(registers_in_ram=True))
    registers = create_register_map(design)
    registers |= {name: replace(registers[name], value=initial_value) for name in COUNTERS}
    dut, actual = RegisterFile(design, registers), {}

    async def run_testbench(context):
        for names in [("stored", "replaced"), ("queries",), ("stored", "replaced"), ("stored",)]:
            for level in (1, 0, 0):
                for name in names:
                    context.set(getattr(dut.events, name), level)
                await context.tick()
        for name in COUNTERS:
            context.set(dut.access.address, registers[name].address)
            await context.tick().repeat(2)
            actual[name] = context.get(dut.access.read_data)

    simulator = Simulator(dut)
    simulator.add_clock(1e-8)
    simulator.add_testbench(run_testbench)
    simulator.run()
    event_counts = dict(queries=1, stored=3, replaced=2, clipped=0, skipped=0)
    assert actual == {name: (initial_value + count) % 2**32 for name, count in event_counts.items()}
