"""The report of directories that version 0.1 saved, after a command has added to it."""

import json
import re
import shutil
from pathlib import Path

import pytest

import hwlwr
from hwlwr.artifacts.results import Results
from hwlwr.report.results import record_result, record_verification
from tests.support.cli import run_cli

RELEASED = Path(__file__).parents[1] / "flow" / "released" / "v1-directories"


def read_json(directory):
    return json.loads((directory / "results.json").read_text())


def read_headline(directory):
    return re.search("<h2>(.*?)</h2>", (directory / "report.html").read_text())[1]


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(RELEASED / "axi", tmp_path / "core")


@pytest.mark.parametrize("name", ["stream", "axi", "byte", "survivors"])
def test_results_round_trip_and_render(tmp_path, name):
    directory = shutil.copytree(RELEASED / name, tmp_path / "core")
    original = read_json(directory)
    record_result(hwlwr.load(directory), "comparison", Results.model_validate(original).comparison)
    assert json.dumps(read_json(directory), sort_keys=True) == json.dumps(original, sort_keys=True)
    html = (directory / "report.html").read_text()
    assert read_headline(directory).startswith("Verified")
    assert all(text in html for text in ("<td>Mean<", "<td>Linear fit<", "<td>k-NN", "at random"))


def test_compare_and_replay_update_the_report(directory, tmp_path):
    (tmp_path / "log.csv").write_text("angle,speed,torque,power\n0.1,1,2,2\n0.2,2,2.5,4\n")
    replay = run_cli("replay", directory, tmp_path / "log.csv", "--learn", "--json").json
    comparison = run_cli("compare", directory, "--queries", 0, "--json").json
    assert (read_json(directory)["replay"], read_json(directory)["comparison"]) == (replay, comparison)
    assert "Replay of log.csv" in (directory / "report.html").read_text()


@pytest.mark.parametrize("name, text", [("hwlwr_core.v", None), ("hwlwr_core.h", "#error\n")])
def test_report_is_not_verified_while_a_file_is_changed(directory, name, text):
    build, comparison = hwlwr.load(directory), read_json(directory)["comparison"]
    (directory / name).unlink()
    if text is not None:
        (directory / name).write_text(text)
    record_result(build, "comparison", comparison)
    html = (directory / "report.html").read_text()
    assert "Verified" not in html and name in html
    assert read_headline(directory) == "Generated files were edited or deleted"

    shutil.copy(RELEASED / "axi" / name, directory)
    record_result(build, "comparison", comparison)
    assert read_headline(directory).startswith("Verified")


def test_verification_is_recorded_without_held_out_rows(directory):
    (directory / "held_out.npy").unlink()
    record_verification(directory, read_json(directory)["verification"] | {"passed": False, "cycles": 0})
    assert read_headline(directory) == "Failed verification"
    assert "No simulation ran" in (directory / "report.html").read_text()
