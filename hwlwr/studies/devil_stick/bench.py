"""The cocotb test module that runs the devil stick with the Verilog as the learner."""

import json
import os
from pathlib import Path
from typing import Any

import cocotb
import numpy as np

from hwlwr.studies.devil_stick.controller import TrialSettings, run_trials
from hwlwr.studies.verilog import in_the_loop

__all__ = ["test_closed_loop"]


@cocotb.test()
async def test_closed_loop(dut: Any) -> None:
    """HWLWR_JUGGLE is a JSON list: the seed, the `Practice`, and the path to save the throws to."""
    seed, practice, output_path = json.loads(os.environ["HWLWR_JUGGLE"])
    np.save(
        Path(output_path),
        await in_the_loop(dut, lambda learner: run_trials(learner, seed, TrialSettings(*practice))),
    )
