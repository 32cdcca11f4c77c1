"""The testbench on the Amaranth design, in Amaranth's own simulator. It simulates no Verilog."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from amaranth import Cat, ClockDomain, Module
from amaranth.sim import Simulator

from hwlwr.design.base_design import BaseDesign
from hwlwr.design.samples import Samples
from hwlwr.gateware.verilog import create_core
from hwlwr.verify.testbench.bus_functional_model import BusFunctionalModel
from hwlwr.verify.testbench.checkers import Checkers
from hwlwr.verify.testbench.dut_interface import is_handshake
from hwlwr.verify.testbench.transactions import Outcome, ProgressCallback, SequenceItem, Stimulus

__all__ = ["run_on_amaranth"]

_PERIOD_SECONDS = 1e-8


class _AmaranthBackend:
    """The `DutInterface` for an Amaranth testbench `context`, with signals by port name."""

    def __init__(self, context: Any, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        self.cycle = 0
        self._context, self._inputs, self._outputs = context, inputs, outputs
        self._handshakes = Cat(signal for port, signal in outputs.items() if is_handshake(port))

    def set_input(self, port: str, value: int) -> None:
        self._context.set(self._inputs[port], value)

    async def sample_outputs(self) -> dict[str, int]:
        return {port: self._context.get(signal) for port, signal in self._outputs.items()}

    async def advance_clock(self, max_cycles: int) -> None:
        initial_levels = self._context.get(self._handshakes)
        for _ in range(max_cycles):
            await self._context.tick()
            self.cycle += 1
            if self._context.get(self._handshakes) != initial_levels:
                break


def run_on_amaranth(
    design: BaseDesign,
    samples: Samples,
    stimulus: Stimulus,
    waves: Path | None,
    progress: ProgressCallback | None,
) -> Outcome:
    """Run `stimulus` on the plain core of `design`, and write a VCD file to `waves` if it is set."""
    top = Module()
    top.domains.sync = domain = ClockDomain()
    top.submodules.core = core = create_core(design, samples)
    inputs = {port: getattr(core, port) for port in stimulus.ports.inputs} | {"rst": domain.rst}
    outputs = {port: getattr(core, port) for port in stimulus.ports.outputs}
    checkers = Checkers(stimulus.ports, stimulus.timing, stimulus.max_mismatches)
    operation_count = stimulus.operation_count

    def iterate_items() -> Iterator[SequenceItem]:
        for item in stimulus.items:
            yield item
            if progress:
                progress(checkers.outcome.operations, operation_count)

    async def run_testbench(context: Any) -> None:
        dut = _AmaranthBackend(context, inputs, outputs)
        await BusFunctionalModel(dut, stimulus.ports, checkers).run_items(iterate_items())

    simulator = Simulator(top)
    simulator.add_clock(_PERIOD_SECONDS)
    simulator.add_testbench(run_testbench)
    with simulator.write_vcd(str(waves)) if waves else nullcontext():
        simulator.run()
    return checkers.outcome
