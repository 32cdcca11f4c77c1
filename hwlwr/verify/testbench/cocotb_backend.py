"""The `DutInterface` for cocotb. The clock runs outside Python, so a cycle with no event costs little."""

from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import Event, First, Timer

from hwlwr.design.integer_math import ceil_div
from hwlwr.verify.testbench.dut_interface import MismatchError, is_handshake
from hwlwr.verify.testbench.transactions import PortList

__all__ = ["PERIOD_PS", "CocotbBackend"]

PERIOD_PS = 10_000  # a picosecond is the simulator's time step
_HOLD_PS = 1_000  # inputs change this long after a rising edge, and then have this long to settle


def _get_time_ps() -> int:
    return int(get_sim_time("step"))


class CocotbBackend:
    """Starts the clock of `dut`, and gives access to its ports."""

    def __init__(self, dut: Any, ports: PortList) -> None:
        self.cycle = 0
        self._inputs = {port: dut[port] for port in ("rst", *ports.inputs)}
        self._outputs = {port: dut[port] for port in ports.outputs}
        self._first_edge_ps = _get_time_ps() + PERIOD_PS // 2
        self._settled = False
        self._handshake_changed = Event()
        Clock(dut.clk, PERIOD_PS, "step", impl="gpi").start(start_high=False)
        for port in filter(is_handshake, ports.outputs):
            cocotb.start_soon(self._watch_handshake(dut[port]))

    async def _watch_handshake(self, signal: Any) -> None:
        while True:
            await signal.value_change
            self._handshake_changed.set()

    def set_input(self, port: str, value: int) -> None:
        self._inputs[port].value = value
        self._settled = False

    async def sample_outputs(self) -> dict[str, int]:
        if not self._settled:
            await Timer(_HOLD_PS)
            self._settled = True
        values = {}
        for port, signal in self._outputs.items():
            bits = str(signal.value)
            if not bits.isdigit():
                raise MismatchError(f"{port} has unknown bits: {bits}")
            values[port] = int(bits, 2)
        return values

    async def advance_clock(self, max_cycles: int) -> None:
        timer = Timer(self._get_drive_time(self.cycle + max_cycles - 1) - _get_time_ps())
        if max_cycles == 1:
            await timer
            self.cycle += 1
            return
        self._handshake_changed.clear()
        await First(timer, self._handshake_changed.wait())
        await self.align_to_clock()

    async def align_to_clock(self) -> None:
        """Wait for the next time at which inputs may change, which may be now, and update `cycle`."""
        edge = ceil_div(_get_time_ps() - self._get_drive_time(0), PERIOD_PS)
        if remaining_ps := self._get_drive_time(edge) - _get_time_ps():
            await Timer(remaining_ps)
        self.cycle = edge + 1

    def _get_drive_time(self, edge: int) -> int:
        """Return the time in picoseconds at which inputs change after rising edge number `edge`."""
        return self._first_edge_ps + edge * PERIOD_PS + _HOLD_PS
