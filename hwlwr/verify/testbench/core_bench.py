"""The cocotb module that runs the stimulus file in its working directory, and writes the outcome there."""

import time
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import Timer
from pydantic import TypeAdapter

from hwlwr.verify.testbench.bus_functional_model import BusFunctionalModel
from hwlwr.verify.testbench.checkers import Checkers
from hwlwr.verify.testbench.cocotb_backend import PERIOD_PS, CocotbBackend
from hwlwr.verify.testbench.transactions import HEARTBEAT_FILE, OUTCOME_FILE, STIMULUS_FILE, Outcome, Stimulus

__all__ = ["check_core_against_model"]

_HEARTBEAT_CYCLES, _HEARTBEAT_SECONDS = 128, 0.25  # minimum intervals


async def _write_heartbeats(outcome: Outcome) -> None:
    """Append the operation count to the heartbeat file for as long as simulated time advances."""
    next_time = 0.0
    with open(HEARTBEAT_FILE, "a", buffering=1) as file:
        while True:
            if time.monotonic() > next_time:
                print(outcome.operations, file=file)
                next_time = time.monotonic() + _HEARTBEAT_SECONDS
            await Timer(_HEARTBEAT_CYCLES * PERIOD_PS)


@cocotb.test()
async def check_core_against_model(dut: Any) -> None:
    stimulus = TypeAdapter(Stimulus).validate_json(Path(STIMULUS_FILE).read_bytes())
    checkers = Checkers(stimulus.ports, stimulus.timing, stimulus.max_mismatches)
    driver = BusFunctionalModel(CocotbBackend(dut, stimulus.ports), stimulus.ports, checkers)
    cocotb.start_soon(_write_heartbeats(checkers.outcome))
    outcome = await driver.run_items(stimulus.items)
    Path(OUTCOME_FILE).write_bytes(TypeAdapter(Outcome).dump_json(outcome))
    assert not outcome.mismatches, outcome.mismatches[0]
