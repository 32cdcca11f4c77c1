"""A design directory holds one whole build and the user's files, whatever interrupts a write."""

import json
import os
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from multiprocessing import get_context

import pytest

from hwlwr import InputError
from hwlwr.artifacts.output_directory import check_writable, lock_for_reading, lock_for_writing, write_files

OLD = {"a.v": b"old a", "b.hex": b"old b", "gone.h": b"old c"}
NEW = {"a.v": b"new a", "b.hex": b"new b" * 1000, "added.h": b"new d"}
USER_FILES = {"notes.txt": b"mine"}


def write_directory(directory, files, **options):
    check_writable(directory, files)
    with lock_for_writing(directory):
        return write_files(directory, files, **options)


def read_directory(directory):
    with lock_for_reading(directory):
        paths = (path for path in directory.iterdir() if path.is_file() and path.name != "manifest.json")
        return {path.name: path.read_bytes() for path in paths}


def run_in_process(function, *arguments):
    """Return the exit code of a child process that calls `function`."""
    context = get_context("forkserver")
    context.set_forkserver_preload([__name__])
    process = context.Process(target=function, args=arguments)
    process.start()
    process.join(60)
    return process.exitcode


def write_until_killed(directory, fatal_event_index):
    events = count()
    sys.addaudithook(
        lambda event, _: (
            event.startswith(("open", "os.")) and next(events) == fatal_event_index and os._exit(9)
        )
    )
    write_directory(directory, NEW)


def write_with_size_limit(directory):
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    with pytest.raises(InputError, match="cannot write to"):
        write_directory(directory, NEW)


@pytest.fixture
def directory(tmp_path):
    write_directory(tmp_path, OLD)
    (tmp_path / "notes.txt").write_bytes(b"mine")
    return tmp_path


def test_generated_files_are_replaced_and_others_stay(directory):
    assert write_directory(directory, NEW) == []
    assert read_directory(directory) == NEW | USER_FILES
    write_directory(directory, {"a.v": b"newer"}, keep_others=True)
    assert read_directory(directory) == NEW | USER_FILES | {"a.v": b"newer"}


def test_an_edited_file_is_backed_up_each_time(directory):
    for edit in (b"first", b"second"):
        (directory / "a.v").write_bytes(edit)
        [backup_path] = write_directory(directory, OLD)
        assert backup_path.read_bytes() == edit
    (directory / "gone.h").write_bytes(b"third")
    write_directory(directory, NEW)
    edits = {"a.v.edited-1": b"first", "a.v.edited-2": b"second", "gone.h.edited-1": b"third"}
    assert read_directory(directory) == NEW | USER_FILES | edits


def test_a_users_file_is_never_overwritten(directory):
    with pytest.raises(InputError, match=r"notes\.txt, which hwlwr did not write"):
        write_directory(directory, NEW | {"notes.txt": b"ours"})
    with pytest.raises(InputError, match="is a file"):
        write_directory(directory / "notes.txt" / "core", NEW)
    assert read_directory(directory) == OLD | USER_FILES


def test_a_link_is_not_written_through(directory):
    (directory / "a.v").unlink()
    (directory / "a.v").symlink_to("notes.txt")
    write_directory(directory, NEW)
    assert read_directory(directory) == NEW | USER_FILES | {"a.v.edited-1": b"mine"}


@pytest.mark.parametrize("claimed", ["../notes.txt", "..", "", None])
def test_a_manifest_from_elsewhere_is_refused(directory, claimed):
    manifest = {"name": "a web app"} if claimed is None else {"kind": "hwlwr files", "files": {claimed: ""}}
    (directory / "inner").mkdir()
    (directory / "inner" / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="damaged or is not from hwlwr"):
        write_directory(directory / "inner", NEW)
    assert read_directory(directory) == OLD | USER_FILES


def test_a_kill_before_any_one_file_operation_leaves_one_whole_build(directory):
    outcomes = []
    for event_index in count():
        status = run_in_process(write_until_killed, directory, event_index)
        outcomes.append(read_directory(directory))
        write_directory(directory, OLD)
        assert sorted(os.listdir(directory)) == sorted([*OLD, *USER_FILES, "manifest.json"])
        if status != 9:
            break
    before, after = outcomes.count(OLD | USER_FILES), outcomes.count(NEW | USER_FILES)
    assert status == 0 and before > 5 and after > 5 and before + after == len(outcomes)


def test_a_write_that_fills_the_disk_leaves_only_the_earlier_build(directory):
    assert run_in_process(write_with_size_limit, directory) == 0
    assert read_directory(directory) == OLD | USER_FILES
    assert len(os.listdir(directory)) == len(OLD | USER_FILES) + 1


def test_concurrent_writers_never_mix_builds(directory):
    def write_and_read(files):
        write_directory(directory, files)
        return read_directory(directory)

    with ThreadPoolExecutor(4) as pool:  # each opens the directory afresh, so they lock as processes do
        assert all(
            seen in (OLD | USER_FILES, NEW | USER_FILES) for seen in pool.map(write_and_read, [OLD, NEW] * 40)
        )
