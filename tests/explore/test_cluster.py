"""Searches on a real Dask scheduler and workers, each a subprocess on the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import pytest

import hwlwr
from hwlwr.explore import search

distributed = pytest.importorskip("distributed")

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(get_value):
    """Poll `get_value` and return its first truthy result."""
    for _ in range(3000):
        if value := get_value():
            return value
        time.sleep(0.1)
    raise TimeoutError


class Cluster:
    def __init__(self, directory):
        self.directory, self.processes = directory, []

    def start_process(self, *arguments, environment=None):
        command = [Path(sys.executable).with_name("dask"), *arguments, *LOOPBACK_OPTIONS]
        self.processes.append(process := subprocess.Popen(command, cwd=self.directory, env=environment))
        return process

    def start_scheduler(self):
        file = self.directory / "scheduler.json"
        self.scheduler = self.start_process("scheduler", "--port", "0", "--scheduler-file", file)
        text = wait_until(lambda: file.exists() and (text := file.read_text()).endswith("}") and text)
        self.address = json.loads(text)["address"]

    def start_worker(self, name, environment=None):
        options = "--name", name, "--no-nanny", "--nthreads", "1", "--local-directory", self.directory
        return self.start_process("worker", self.address, *options, environment=environment)


@pytest.fixture
def cluster(tmp_path):
    """A running scheduler with no workers."""
    cluster = Cluster(tmp_path)
    try:
        cluster.start_scheduler()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def kill_during_trials(process):
    """Return a progress callback that kills `process` once the first trials are done."""
    return lambda step: process.kill() if "trials" in step else None


def test_search_survives_lost_worker_and_resumes_after_lost_scheduler(
    cluster, source, exploration, tmp_path, monkeypatch
):
    failing_worker = cluster.start_worker("failing")
    cluster.start_worker("healthy")
    with (
        distributed.Client(cluster.address, set_as_default=False) as client,
        ThreadPoolExecutor(1) as executor,
    ):
        client.wait_for_workers(2, timeout=300)
        kill_futures = []

        def kill_when_busy():
            has_jobs = wait_until(lambda: any(client.processing("failing").values()))
            failing_worker.kill()
            return has_jobs

        def suspend_worker(step):
            """A suspended worker is still assigned jobs, so it is killed with jobs outstanding."""
            if "trials" in step and not kill_futures:
                failing_worker.send_signal(signal.SIGSTOP)
                kill_futures.append(executor.submit(kill_when_busy))

        remote = search(source, min_sqnr=50, scheduler=cluster.address, progress=suspend_worker)
        assert kill_futures[0].result() and failing_worker.wait() == -signal.SIGKILL
        assert remote.summary() == exploration.summary()

    monkeypatch.setattr("hwlwr.explore.workers._CONNECT_TIMEOUT_SECONDS", 3)
    options = dict(min_sqnr=50, log=tmp_path / "log")
    with pytest.raises(hwlwr.ToolError, match="repeat the command to resume"):
        search(source, scheduler=cluster.address, progress=kill_during_trials(cluster.scheduler), **options)
    local = search(source, **options)
    assert local.resumed_count >= 20 and local.build.design == exploration.build.design


def test_search_fails_and_resumes_after_last_worker_leaves(
    cluster, source, exploration, tmp_path, monkeypatch
):
    monkeypatch.setattr("hwlwr.explore.workers._REPLACEMENT_WORKER_TIMEOUT_SECONDS", 0.5)
    progress = kill_during_trials(cluster.start_worker("only"))
    options = dict(min_sqnr=50, log=tmp_path / "log")
    with pytest.raises(hwlwr.ToolError, match=r"has had no workers for 0\.5 s.*repeat the command to resume"):
        search(source, scheduler=cluster.address, progress=progress, **options)
    local = search(source, **options)
    assert local.resumed_count >= 20 and local.build.design == exploration.build.design


def test_search_rejects_worker_with_other_version(cluster, source, tmp_path):
    site_directory = tmp_path / "site"
    (site_directory / "hwlwr").mkdir(parents=True)
    (site_directory / "hwlwr" / "__init__.py").touch()  # a version that has none of this one's modules
    (site_directory / "hwlwr-0.0.1.dist-info").mkdir()
    (site_directory / "hwlwr-0.0.1.dist-info" / "METADATA").write_text("Name: hwlwr\nVersion: 0.0.1\n")
    cluster.start_worker("outdated", os.environ | {"PYTHONPATH": str(site_directory)})
    with pytest.raises(hwlwr.ToolError, match="the worker at tcp://127") as error:
        search(source, budget=1, scheduler=cluster.address, log=tmp_path / "log")
    assert f"has hwlwr 0.0.1, but this search runs hwlwr {version('hwlwr')}" in str(error.value)
    assert search(source, budget=1, log=tmp_path / "log").resumed_count == 0


def test_search_reports_unreachable_scheduler(source, monkeypatch):
    monkeypatch.setattr("hwlwr.explore.workers._CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        _, port = unlistening_socket.getsockname()
        with pytest.raises(hwlwr.InputError, match="cannot reach a Dask scheduler at 'tcp://127"):
            search(source, scheduler=f"tcp://127.0.0.1:{port}")
