"""The Verilog as the learner in a closed loop. One wrong bit would change the unstable plant's trajectory."""

import subprocess
import sys
from pathlib import Path

import pytest

from hwlwr.studies.devil_stick.controller import TrialSettings, count_hits_by_trial, create_design, run_trials
from hwlwr.studies.devil_stick.simulated import run_trials_on_verilog, write_core
from hwlwr.studies.learner import Learner
from hwlwr.verify import simulators

SEED, PRACTICE = 3, TrialSettings(goal=10, trials=30)


@pytest.fixture(autouse=True)
def require_simulator():
    if not any(simulator.usable and simulator.name != "amaranth" for simulator in simulators()):
        pytest.skip("needs Icarus or Verilator")


def test_the_example_runs_its_plant_on_the_verilog():
    example = Path(__file__).parents[1] / "examples" / "own_plant_verilog.py"
    process = subprocess.run([sys.executable, example], capture_output=True, text=True)
    assert process.returncode == 0 and "the same trajectory" in process.stdout, (
        process.stdout + process.stderr
    )


def test_devil_stick_learns_on_the_verilog_as_on_the_model(tmp_path):
    design = create_design()
    write_core(design, tmp_path)
    _, throws = run_trials_on_verilog(tmp_path, SEED, PRACTICE)
    hits = count_hits_by_trial(throws)
    assert hits[0] < 3 and hits[-1] == PRACTICE.goal
    assert throws.tobytes() == run_trials(Learner(design), SEED, PRACTICE).tobytes()
    # The comparison can fail: a model with one bit less in its slopes throws differently.
    coarser = design.replace(formats=design.formats.replace(slope=design.formats.slope - 1))
    assert throws.tobytes() != run_trials(Learner(coarser), SEED, PRACTICE).tobytes()
