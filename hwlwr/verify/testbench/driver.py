"""`Driver`: the plain core as an object, for users' cocotb tests and closed-loop simulations."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from hwlwr.arrays import Ints
from hwlwr.design.base_design import BaseDesign
from hwlwr.design.interface.bit_packing import pack_register, unpack_register
from hwlwr.design.register_spec import Register
from hwlwr.design.registers import create_register_map
from hwlwr.design.samples import Samples
from hwlwr.design.serialisation import read_design
from hwlwr.errors import InputError
from hwlwr.verify.testbench.bus_functional_model import BusFunctionalModel
from hwlwr.verify.testbench.checkers import Checkers
from hwlwr.verify.testbench.cocotb_backend import CocotbBackend
from hwlwr.verify.testbench.port_codec import PortCodec, RtlAnswers, create_control_request
from hwlwr.verify.testbench.timing_checker import TimingModel
from hwlwr.verify.testbench.transactions import Request, Reset, Response, SequenceItem

__all__ = ["Driver"]


class Driver:
    """The methods of `Emulator` as coroutines, which must be awaited one at a time.

    It drives the clock, and fails the test on a wrong handshake or an exceeded cycle bound.
    `design` and `samples` are those of the design directory.
    """

    design: BaseDesign
    samples: Samples

    def __init__(self, dut: Any, directory: Path) -> None:
        self.design, self.samples = read_design(directory)
        self._registers, self._codec = create_register_map(self.design), PortCodec(self.design)
        self._backend = CocotbBackend(dut, self._codec.ports)
        self._checkers = Checkers(self._codec.ports, TimingModel(self.design).limits)
        self._bfm = BusFunctionalModel(self._backend, self._codec.ports, self._checkers)

    @classmethod
    async def start(cls, dut: Any, directory: Path | str | None = None) -> Self:
        """Start the clock and reset the core. `directory` defaults to the one in HWLWR_DESIGN."""
        driver = cls(dut, Path(directory or os.environ["HWLWR_DESIGN"]))
        await driver.reset()
        return driver

    @property
    def cycle_count(self) -> int:
        """The clock cycles since `start`."""
        return self._backend.cycle

    async def reset(self) -> None:
        """Return the registers and counters to their reset values. The sample memory keeps its contents."""
        await self._backend.align_to_clock()
        await self._bfm.drive_item(SequenceItem([], reset=Reset(delay=1, duration=1, coverage_point="reset")))

    async def query(self, queries: Ints | Sequence[Sequence[int]]) -> RtlAnswers:
        """Look up each row of input codes, each on an idle core."""
        responses = await self._run_requests([self._codec.encode_query(row) for row in queries])
        return self._codec.decode_answers(responses)

    async def store(self, sample: Ints | Sequence[int]) -> None:
        """Send the codes of one sample, inputs first. The core may reject it."""
        await self._run_requests([self._codec.encode_sample(sample)])

    async def read(self, name: str) -> int:
        """Return the value of the register `name`."""
        responses = await self._access_register(name, 0, write=False)
        words = [response.ports["reply_data"] for response in responses]
        return unpack_register(self._get_register(name), words)

    async def write(self, name: str, value: int) -> None:
        """Write `value` to the register `name`."""
        await self._access_register(name, int(value), write=True)

    def _get_register(self, name: str) -> Register:
        if name not in self._registers:
            raise InputError(f"there is no register {name!r}; the core has {', '.join(self._registers)}")
        return self._registers[name]

    async def _access_register(self, name: str, value: int, *, write: bool) -> list[Response]:
        words = pack_register(self._get_register(name), value)
        return await self._run_requests(
            [create_control_request(name, address, word, write=write) for address, word in words.items()]
        )

    async def _run_requests(self, requests: list[Request]) -> list[Response]:
        await self._backend.align_to_clock()  # the test may have advanced simulated time
        for request in requests:
            await self._bfm.drive_item(SequenceItem([request], idle_cycles=0))
        await self._bfm.wait_until_idle()
        outcome = self._checkers.outcome
        responses, outcome.responses = outcome.responses, []
        return responses
