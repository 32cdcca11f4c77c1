import os
import signal
import subprocess
import sys

import pytest

import hwlwr
from hwlwr.explore import SearchOptions, search
from hwlwr.explore.checkpoint import open_checkpoint

KILLED_SEARCH = """
import os, signal, sys, hwlwr
def kill_process(step):
    if "trials" in step:
        os.kill(os.getpid(), signal.SIGKILL)
hwlwr.explore.search(hwlwr.load(sys.argv[1]), min_sqnr=50, log=sys.argv[2], progress=kill_process)
"""


def write_checkpoint(path, build, *, finish=False, **options):
    with open_checkpoint(path, build, SearchOptions(**options)) as checkpoint:
        for key in "abc":
            checkpoint.add_result(key, {"value": [0.1, ord(key)]})
        if finish:
            checkpoint.mark_finished()


def read_checkpoint(path, build, *, restart=False, **options):
    with open_checkpoint(path, build, SearchOptions(**options), restart=restart) as checkpoint:
        return checkpoint.results


def test_killed_search_resumes_to_same_result(source, source_directory, exploration, tmp_path):
    checkpoint = tmp_path / "log"
    killed = subprocess.run([sys.executable, "-c", KILLED_SEARCH, source_directory, checkpoint], timeout=600)
    assert killed.returncode == -signal.SIGKILL
    os.truncate(checkpoint, checkpoint.stat().st_size - 20)  # as if in mid-write
    resumed = search(hwlwr.load(source_directory), min_sqnr=50, log=checkpoint, workers=3)
    assert 19 <= resumed.resumed_count < len(resumed.trials)
    assert resumed.summary() == exploration.summary() | {"resumed": resumed.resumed_count}


def test_larger_budget_resumes_from_checkpoint(source, short_options, tmp_path):
    search(source, log=tmp_path / "log", **short_options | {"budget": 25})
    resumed = search(source, log=tmp_path / "log", **short_options)
    assert resumed.resumed_count == 25
    assert resumed.build.design == search(source, **short_options).build.design


def test_truncated_checkpoint_keeps_complete_lines(source, tmp_path):
    write_checkpoint(path := tmp_path / "log", source)
    content = path.read_bytes()
    for length in [*range(0, len(content), 7), len(content) - 1, len(content)]:
        path.write_bytes(content[:length])
        complete_count = max(content[:length].count(b"\n") - 2, 0)
        with open_checkpoint(path, source, SearchOptions()) as checkpoint:
            assert list(checkpoint.results) == list("abc"[:complete_count])
            checkpoint.add_result("d", 1)
        assert list(read_checkpoint(path, source)) == [*"abc"[:complete_count], "d"]


def test_resume_skips_corrupt_checkpoint_line(source, tmp_path):
    write_checkpoint(path := tmp_path / "log", source)
    path.write_bytes(path.read_bytes().replace(b"0.1, 98", b"0.7, 98"))
    assert read_checkpoint(path, source) == {"a": {"value": [0.1, 97]}}


def test_unfinished_checkpoint_of_other_search_is_rejected_and_preserved(source, create_build, tmp_path):
    write_checkpoint(path := tmp_path / "log", source, min_sqnr=50)
    with pytest.raises(hwlwr.InputError, match=r"another min-sqnr and seed.*--restart"):
        read_checkpoint(path, source, min_sqnr=51, seed=1)
    with pytest.raises(hwlwr.InputError, match="another design"):
        read_checkpoint(path, create_build(seed=1), min_sqnr=50)
    assert len(read_checkpoint(path, source, min_sqnr=50, budget=7, workers=1)) == 3
    assert read_checkpoint(path, source, min_sqnr=51, restart=True) == {}


def test_finished_checkpoint_of_other_search_is_replaced(source, tmp_path):
    write_checkpoint(path := tmp_path / "log", source, finish=True)
    assert len(read_checkpoint(path, source)) == 3
    assert read_checkpoint(path, source, min_sqnr=51) == {}


def test_another_file_is_never_overwritten(source, tmp_path):
    (path := tmp_path / "log").write_text("my notes")
    with pytest.raises(hwlwr.InputError, match="not a search checkpoint"):
        read_checkpoint(path, source, restart=True)
    assert path.read_text() == "my notes"


def test_two_searches_cannot_share_checkpoint(source, tmp_path):
    with open_checkpoint(tmp_path / "log", source, SearchOptions()):  # noqa: SIM117
        with pytest.raises(hwlwr.InputError, match="another search is using"):
            read_checkpoint(tmp_path / "log", source)
