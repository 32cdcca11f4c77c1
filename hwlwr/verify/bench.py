"""The cocotb bench of the core in this directory. Run `python bench.py`; `--help` lists the options.

It verifies the Verilog against the model, then runs the test below and those of every `test_*.py` beside it.
Put your own tests in such a file, because building the design again replaces this one. Their `dut` is the
plain core.

SPDX-License-Identifier: MIT
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import cocotb
import numpy as np

from hwlwr.errors import InputError, ToolError
from hwlwr.fixed.emulator import create_emulator
from hwlwr.verify import Driver, run_bench, verify


@cocotb.test()
async def test_stored_sample_matches_model(dut: Any) -> None:
    """An example to copy. `design.x.encode` and `design.y.decode` convert from and to your units."""
    core = await Driver.start(dut)
    design, model = core.design, create_emulator(core.design, core.samples)
    x, y = design.x.encode(design.x.mean[None]), design.y.encode(design.y.mean[None])
    sample = np.hstack([x, y])[0]
    await core.store(sample)
    model.store(sample)
    answers = await core.query(x)
    assert answers.outputs.tolist() == model.query(x).outputs.tolist()
    assert await core.read("queries") == 1


def main() -> bool:
    """Run the tests that the command line selects, and return whether all of them passed."""
    parser = argparse.ArgumentParser(description="Simulate the core in this directory.")
    parser.add_argument("--simulator", choices=["icarus", "verilator"])
    parser.add_argument("--waves", type=Path, metavar="DIR", help="write a VCD file there for each module")
    parser.add_argument("--allow-edits", action="store_true", help="check edited Verilog by simulation only")
    parser.add_argument("modules", nargs="*", type=Path, help="run only the tests in these files")
    options, bench = parser.parse_args(), Path(__file__).resolve()
    directory, simulator, passed = bench.parent, options.simulator, True
    if options.waves:
        options.waves.mkdir(parents=True, exist_ok=True)
    if not options.modules:
        waves = options.waves / "verify.vcd" if options.waves else False
        verdict = verify(directory, simulator=simulator, waves=waves, allow_edits=options.allow_edits)
        passed = verdict.passed
        summary = f"{verdict.lookups} lookups and {verdict.mismatches} mismatches on {verdict.simulator}"
        print(*verdict.notes, f"{'PASS' if passed else 'FAIL'} core against model: {summary}", sep="\n")
    for module in options.modules or [bench, *sorted(directory.glob("test_*.py"))]:
        waves = options.waves / f"{module.stem}.vcd" if options.waves else None
        result = run_bench(directory, module, simulator=simulator, waves=waves)
        passed &= result.passed
        summary = f"{result.tests} run, {len(result.failures)} failed"
        print(result.log, *result.failures, sep="\n")
        print(f"{'PASS' if result.passed else 'FAIL'} {module.name}: {summary}")
    return passed


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except (InputError, ToolError) as error:
        sys.exit(str(error))
