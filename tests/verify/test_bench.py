"""The bench in a design's directory runs by itself, with the user's own tests."""

import subprocess
import sys

import pytest

from hwlwr.errors import InputError
from hwlwr.verify import generate_bench_files, run_bench
from tests.support.simulation import needs_icarus

pytestmark = needs_icarus

USER_TEST = """
import cocotb
from cocotb.triggers import ClockCycles, Timer
from hwlwr.verify import Driver

@cocotb.test()
async def test_sample_count(dut):
    core = await Driver.start(dut)
    await ClockCycles(dut.clk, 3)
    await Timer(7, "ns")
    assert await core.read("count") == {count}
"""


def run_bench_script(directory, *arguments):
    (directory / "bench.py").write_text(generate_bench_files()["bench.py"])
    command = [sys.executable, directory / "bench.py", "--simulator", "icarus", *arguments]
    return subprocess.run(command, cwd=directory.parent, capture_output=True, text=True)


def test_bench_runs_verification_example_and_user_tests(directory):
    (directory / "test_mine.py").write_text(USER_TEST.format(count=6))
    expected_paths = {*directory.iterdir(), directory / "bench.py"}
    process = run_bench_script(directory, "--waves", "waves")
    assert process.returncode == 0, process.stdout + process.stderr
    verdicts = [line.split(":")[0] for line in process.stdout.splitlines() if line.startswith("PASS")]
    assert verdicts == ["PASS core against model", "PASS bench.py", "PASS test_mine.py"]
    assert {path.stem for path in directory.parent.glob("waves/*.vcd")} == {"verify", "bench", "test_mine"}
    assert set(directory.iterdir()) == expected_paths


def test_failing_test_and_empty_module_exit_1(directory):
    (directory / "test_wrong.py").write_text(USER_TEST.format(count=5))
    (directory / "test_none.py").write_text("")
    process = run_bench_script(directory, directory / "test_wrong.py", directory / "test_none.py")
    assert process.returncode == 1
    assert (
        "FAIL test_wrong.py: 1 run, 1 failed" in process.stdout
        and "FAIL test_none.py: 0 run" in process.stdout
    )


@pytest.mark.parametrize(
    "text, options, reason",
    [
        ("@cocotb.test(skip=True)\nasync def idle(dut): pass", {}, "no test ran"),
        ("@cocotb.test()\nasync def idle(dut): pass", dict(env={"COCOTB_TEST_FILTER": "other"}), ""),
        ("@cocotb.test()\nasync def idle(dut): time.sleep(99)", dict(timeout=1), "stopped after 1 s"),
    ],
    ids=["skipped", "filtered out", "too slow"],
)
def test_run_with_no_finished_test_fails(directory, text, options, reason):
    (directory / "idle.py").write_text(f"import time, cocotb\n{text}")
    result = run_bench(directory, directory / "idle.py", simulator="icarus", **options)
    assert (result.passed, result.tests) == (False, 0) and reason in result.failures[0]


def test_missing_module_is_rejected(directory):
    with pytest.raises(InputError, match="there is no file"):
        run_bench(directory, "absent.py", simulator="icarus")
