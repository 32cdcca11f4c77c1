"""The devil stick with the Verilog as the learner, on an HDL simulator."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.design.design import Design
from hwlwr.design.samples import Samples
from hwlwr.design.serialisation import serialise_design
from hwlwr.errors import ToolError
from hwlwr.gateware.verilog import generate_verilog
from hwlwr.studies.devil_stick.controller import TrialSettings
from hwlwr.verify import run_bench

__all__ = ["run_trials_on_verilog", "write_core"]

_CYCLES_PER_HIT = 900  # an estimate that includes the failed trials; it only selects the simulator


def write_core(design: Design, design_directory: Path) -> None:
    """Write the Verilog and the design files of a core with an empty memory."""
    samples = Samples.create_empty(design)
    verilog = {name: text.encode() for name, text in generate_verilog(design, samples).items()}
    for name, content in (verilog | serialise_design(design, samples)).items():
        (design_directory / name).write_bytes(content)


def run_trials_on_verilog(design_directory: Path, seed: int, practice: TrialSettings) -> tuple[str, Floats]:
    """Run the trials on the core in `design_directory`. Return the simulator's name and the throws."""
    with TemporaryDirectory(prefix="hwlwr-") as temp_directory:
        output_path = Path(temp_directory, "throws.npy")
        result = run_bench(
            design_directory,
            "hwlwr.studies.devil_stick.bench",
            env={"HWLWR_JUGGLE": json.dumps([seed, practice, str(output_path)])},
            cycles=_CYCLES_PER_HIT * practice.goal,
        )
        if not result.passed:
            raise ToolError(f"the closed loop failed on {result.simulator}: {result.failures[0]}")
        return result.simulator, np.load(output_path)
