"""The Verilog and its stimulus do not depend on the run or the machine."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

from hwlwr.gateware.verilog import generate_verilog
from hwlwr.verify.stimulus.generator import generate_stimulus
from tests.support.designs import create_soak_design

SUBPROCESS_SCRIPT = """
import pickle, sys
from hwlwr.gateware.verilog import generate_verilog
from hwlwr.verify.stimulus.generator import generate_stimulus
design, samples = pickle.load(sys.stdin.buffer)
pickle.dump((generate_verilog(design, samples), generate_stimulus(design, samples)), sys.stdout.buffer)
"""


def test_output_is_identical_in_another_process_and_contains_no_path(tmp_path):
    design, samples = create_soak_design()
    design = design.replace(bus="axi")
    process = subprocess.run(
        [sys.executable, "-c", SUBPROCESS_SCRIPT],
        input=pickle.dumps((design, samples)),
        cwd=tmp_path,
        env=os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": str(Path(__file__).parents[2])},
        stdout=subprocess.PIPE,
        check=True,
    )
    files = generate_verilog(design, samples)
    assert pickle.loads(process.stdout) == (files, generate_stimulus(design, samples))
    assert generate_stimulus(design, samples, seed=1) != generate_stimulus(design, samples)
    assert not re.search(r"\w/\w|\.py\b|src ?=", "".join(files.values()))
