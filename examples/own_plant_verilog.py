"""The loop of own_plant.py, unchanged, with the Verilog as the learner. Needs Icarus or Verilator."""

import sys
from functools import partial
from tempfile import TemporaryDirectory

import cocotb
from own_plant import balance_pendulum, build_core

from hwlwr.studies.learner import Learner
from hwlwr.studies.verilog import in_the_loop
from hwlwr.verify import run_bench


@cocotb.test()
async def test_trajectory_matches_model(dut):
    def run_both_learners(verilog_learner):
        loop = partial(balance_pendulum, step_count=10)
        return loop(verilog_learner), loop(Learner(verilog_learner.design, verilog_learner.samples))

    simulated, modelled = await in_the_loop(dut, run_both_learners)
    assert (simulated == modelled).all()


if __name__ == "__main__":
    with TemporaryDirectory() as design_directory:
        build_core().save(design_directory)
        result = run_bench(design_directory, __file__)
    print(f"{result.simulator}: {'the same trajectory as the model' if result.passed else result.failures}")
    sys.exit(not result.passed)
