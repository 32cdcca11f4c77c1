"""Execution of a search's jobs on local threads or on a Dask cluster, with results in a checkpoint."""

import os
import pickle
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from hwlwr.errors import InputError, ToolError
from hwlwr.explore.checkpoint import Checkpoint
from hwlwr.explore.options import SearchOptions
from hwlwr.progress import Progress

__all__ = ["WorkerPool", "open_worker_pool"]

_CONNECT_TIMEOUT_SECONDS = 10
_FIRST_WORKER_TIMEOUT_SECONDS = 120
_REPLACEMENT_WORKER_TIMEOUT_SECONDS = 30  # allows a Dask nanny to restart its worker
_POLL_INTERVAL_SECONDS = 1

type _JobFunction = Callable[[Any], Any]


class WorkerPool:
    """Runs jobs on `executor`. `resumed_count` is the number of results read from `checkpoint` instead."""

    def __init__(self, executor: Executor, checkpoint: Checkpoint) -> None:
        self._executor, self._checkpoint = executor, checkpoint
        self.resumed_count = 0

    def run_jobs(self, function: _JobFunction, jobs: Mapping[str, Any]) -> list[Any]:
        """Return `function(job)` for each job, in order. Each result is checkpointed under its job's key."""
        new_jobs = {key: job for key, job in jobs.items() if key not in self._checkpoint.results}
        self.resumed_count += len(jobs) - len(new_jobs)
        pending = {self._submit_job(function, job): key for key, job in new_jobs.items()}
        try:
            while pending:
                for future in self._wait_for_results(set(pending)):
                    self._checkpoint.add_result(pending.pop(future), self._get_result(future))
        finally:
            for future in pending:
                future.cancel()
        return [self._checkpoint.results[key] for key in jobs]

    def _submit_job(self, function: _JobFunction, job: Any) -> Future[Any]:
        return self._executor.submit(function, job)

    def _wait_for_results(self, futures: set[Future[Any]]) -> set[Future[Any]]:
        """Block until at least one of `futures` is done, and return those that are."""
        return wait(futures, return_when=FIRST_COMPLETED).done

    def _get_result(self, future: Future[Any]) -> Any:
        return future.result()


@contextmanager
def _translate_cluster_errors() -> Iterator[None]:
    try:
        yield
    except InputError, ToolError:
        raise
    except Exception as error:
        raise ToolError(
            f"the cluster failed ({error!r}). Check that its scheduler and workers are running, "
            "then repeat the command to resume."
        ) from None


class _ClusterPool(WorkerPool):
    """Each job contains all its data, so Dask can reassign the jobs of a lost worker."""

    def __init__(self, client: Any, address: str, checkpoint: Checkpoint, progress: Progress) -> None:
        super().__init__(client.get_executor(pure=False), checkpoint)
        self._client, self._address, self._progress = client, address, progress
        self._version = version("hwlwr")

    def _submit_job(self, function: _JobFunction, job: Any) -> Future[Any]:
        # Dask pickles a nested function by value. This one uses no name from hwlwr until the versions match,
        # so it also runs on a worker with another version or none, including one that joins later.
        def run_if_version_matches(expected_version: str, payload: bytes) -> tuple[str, str | None, Any]:
            from importlib.metadata import distributions

            from distributed import get_worker

            worker_version = next((package.version for package in distributions(name="hwlwr")), None)
            if worker_version != expected_version:
                return get_worker().address, worker_version, None
            job_function, argument = pickle.loads(payload)
            return get_worker().address, worker_version, job_function(argument)

        with _translate_cluster_errors():
            return self._executor.submit(run_if_version_matches, self._version, pickle.dumps((function, job)))

    def _wait_for_results(self, futures: set[Future[Any]]) -> set[Future[Any]]:
        with _translate_cluster_errors():
            while not (done := wait(futures, _POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done):
                if not self._client.nthreads():
                    self.wait_for_worker(_REPLACEMENT_WORKER_TIMEOUT_SECONDS)
            return done

    def _get_result(self, future: Future[Any]) -> Any:
        with _translate_cluster_errors():
            worker_address, worker_version, result = future.result()
        if worker_version != self._version:
            installed = f"hwlwr {worker_version}" if worker_version else "no hwlwr installed"
            raise ToolError(
                f"the worker at {worker_address} has {installed}, but this search runs hwlwr "
                f"{self._version}. Install that version on every worker and restart them, then repeat the "
                "command to resume."
            )
        return result

    def wait_for_worker(self, timeout_seconds: float) -> None:
        """Block until the scheduler has a worker. Raises `ToolError` after `timeout_seconds`."""
        self._progress(f"Waiting for a worker at {self._address}")
        try:
            self._client.wait_for_workers(1, timeout=timeout_seconds)
        except TimeoutError:
            raise ToolError(
                f"the scheduler at {self._address} has had no workers for {timeout_seconds:g} s. "
                "Start one with `dask worker`, then repeat the command to resume."
            ) from None


@contextmanager
def open_worker_pool(
    options: SearchOptions, checkpoint: Checkpoint, progress: Progress
) -> Iterator[WorkerPool]:
    """Yield a pool on the Dask cluster at `options.scheduler`, or else on `options.workers` local threads.

    Threads run in parallel because the emulator releases the GIL and the synthesis tools are subprocesses.
    """
    if (address := options.scheduler) is None:
        with ThreadPoolExecutor(options.workers or os.cpu_count()) as executor:
            yield WorkerPool(executor, checkpoint)
        return
    try:
        from distributed import Client
    except ImportError:
        raise ToolError(
            "a scheduler needs Dask. In hwlwr's checkout, run: pip install '.[cluster]'"
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        pool = _ClusterPool(client, address, checkpoint, progress)
        pool.wait_for_worker(_FIRST_WORKER_TIMEOUT_SECONDS)
        yield pool
