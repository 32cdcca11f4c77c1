"""The Verilog as the learner, inside a cocotb test."""

from collections.abc import Callable
from typing import Any

from cocotb.task import bridge, resume

from hwlwr.engines import CoreEngine
from hwlwr.studies.learner import Learner
from hwlwr.verify import Driver

__all__ = ["in_the_loop"]


class _BlockingDriver:
    """A `Core` for a thread that cannot await. Simulated time advances only during these calls."""

    def __init__(self, driver: Driver) -> None:
        self.query, self.store, self.read = resume(driver.query), resume(driver.store), resume(driver.read)
        self.predict = self.query  # the circuit counts every lookup


async def in_the_loop[Result](dut: Any, loop: Callable[[Learner], Result]) -> Result:
    """Run a synchronous control `loop` with the simulated core as its learner, and return its result."""
    driver = await Driver.start(dut)
    core: Any = _BlockingDriver(driver)
    return await bridge(loop)(Learner(driver.design, driver.samples, engine=CoreEngine(driver.design, core)))
