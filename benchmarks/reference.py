"""Accuracy and speed of the float reference and the optimiser, each beside a peer."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from multiprocessing import get_context

import numba
import numpy as np
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_limits

from benchmarks.common import (
    OUTPUT_COUNTS,
    format_markdown_table,
    format_verdict,
    split_data_set,
    write_report,
)
from hwlwr.optimise import METHODS, Optimiser
from hwlwr.reference.fit import Fit
from hwlwr.reference.lookup import pack_samples, run_lookup
from hwlwr.reference.metrics import compute_nrmse
from hwlwr.reference.regressor import LWRegressor
from hwlwr.reference.tree import SampleIndex

SEEDS = 10


def measure_cpu_seconds(job, repeats=1):
    """Return the minimum CPU time over the runs, and the job's result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result


def measure_compile_seconds(imports, call):
    """Return the CPU time of a first call, with nothing in Numba's cache."""
    script = f"import time, numpy as np; {imports}; now = time.process_time; start = now(); "
    script += f"{call}; print(now() - start)"
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache_directory}
        return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def measure_accuracy():
    rows = []
    for name in OUTPUT_COUNTS:
        x, y, queries, truth = split_data_set(name)
        seconds, model = measure_cpu_seconds(partial(LWRegressor().fit, x, y), 2)
        variants = LWRegressor(tune=False), LWRegressor(kernel="gaussian"), LWRegressor(tune_p=True)
        errors = [
            compute_nrmse(each.predict(queries), truth) for each in (model, *(r.fit(x, y) for r in variants))
        ]
        intervals = (model.predict_interval(queries, method=method) for method in ("calibrated", "bayesian"))
        covered = [f"{np.mean((low <= truth) & (truth <= high)):.1%}" for low, high in intervals]
        rows.append([name, *(f"{error:.3g}" for error in errors), f"{seconds:.2f}", *covered])
    header = [
        "Table",
        "Default",
        "Untuned",
        "Gaussian",
        "Tuned p",
        "Fit, s",
        "Calibrated 95%",
        "Bayesian 95%",
    ]
    return (
        "## Accuracy and intervals",
        "Test nRMSE of `LWRegressor` from up to 1000 training rows, with every fifth row held out, and the "
        "share of held-out outputs inside its intervals.",
        format_markdown_table(header, rows),
    )


def measure_speed():
    from statsmodels.nonparametric.kernel_regression import KernelReg

    x, y, queries, _ = split_data_set("report")
    x, queries = ((part - x.mean(axis=0)) / x.std(axis=0) for part in (x, queries[:200]))
    power = Fit(metric=(0.5,) * 10, ridge=(0.0,) * 10)
    gaussian = replace(power, kernel="gaussian")  # the same model as bandwidths of 1
    peers = [KernelReg(column, x, "c" * 10, reg_type="ll", bw=np.ones(10), rng=0) for column in y.T]
    peer_seconds, expected = measure_cpu_seconds(
        lambda: np.array([peer.fit(queries)[0] for peer in peers]).T, 3
    )
    rows = [["statsmodels `KernelReg`, five fits", f"{peer_seconds / 200 * 1e6:.0f}", "1×", "", ""]]
    for name, fit in (("Gaussian", gaussian), ("power (default)", power)):
        own_seconds, actual = measure_cpu_seconds(partial(run_lookup, fit, x, y, queries), 30)
        difference = f"{np.median(abs(actual.prediction - expected)):.0e}" if fit is gaussian else ""
        times = f"{own_seconds / 200 * 1e6:.1f}", f"{peer_seconds / own_seconds:.0f}×"
        rows.append([f"hwlwr, {name}", *times, format_verdict(peer_seconds >= 50 * own_seconds), difference])
    return (
        "## One lookup",
        "1000 samples, 10 inputs and 5 outputs, in batches of 200 queries.",
        format_markdown_table(["Engine", "µs", "Speed", "Target ≥ 50×", "Median difference"], rows),
    )


def predict_with_numpy(x, y, query):
    differences = x - query
    weights = (1 + np.einsum("ij,ij->i", differences, differences)) ** -2.0
    rows = np.column_stack([differences, np.ones(len(x))]) * weights[:, None]
    return np.linalg.solve(rows.T @ rows + 1e-3 * np.eye(rows.shape[1]), rows.T @ (weights * y))[-1]


def measure_shapes():
    rng, rows = np.random.default_rng(0), []
    for inputs, samples in product((1, 8, 64), (16, 1024, 65_536)):
        x, queries = (
            rng.normal(size=(samples, inputs)),
            rng.normal(size=(50 if samples > 5000 else 500, inputs)),
        )
        y = np.sin(x[:, :3].sum(axis=1)) + rng.normal(0, 0.1, samples)
        fitting, model = measure_cpu_seconds(partial(LWRegressor().fit, x, y))
        jobs = [
            partial(model.predict, queries[:1]),
            partial(predict_with_numpy, x, y, queries[0]),
            partial(KNeighborsRegressor().fit(x, y).predict, queries[:1]),
        ]
        times = [measure_cpu_seconds(partial(model.predict, queries))[0] / len(queries)]
        times += [measure_cpu_seconds(job, 10)[0] for job in jobs]
        rows.append([inputs, f"{samples:,}", f"{fitting:.3f}", *(f"{1e6 * each:,.0f}" for each in times)])
    call = "x = np.random.default_rng(0).normal(size=(50, 2)); LWRegressor().fit(x, x).predict(x)"
    compiling = measure_compile_seconds("from hwlwr import LWRegressor", call)
    return (
        "## Other shapes",
        "`LWRegressor` with its defaults and one output. The peers answer one query: the same model in plain "
        "NumPy, with no checks, and scikit-learn's 5 nearest neighbours, a cheaper model.",
        format_markdown_table(
            ["Inputs", "Samples", "Fit, s", "Each of many, µs", "One query, µs", "NumPy, µs", "k-NN, µs"],
            rows,
        ),
        f"The first fit after installing takes {compiling:.0f} s more, while Numba compiles.",
    )


def fit_large_table():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(102_000, 10))
    clean = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    y = clean + rng.normal(size=len(x))
    with threadpool_limits(1):
        seconds, model = measure_cpu_seconds(lambda: LWRegressor().fit(x[2000:], y[2000:]))
    error = np.sqrt(np.mean((model.predict(x[:2000]) - clean[:2000]) ** 2))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, error


def measure_large_tables():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        seconds, megabytes, error = pool.submit(fit_large_table).result()
    rng = np.random.default_rng(0)
    x, queries = rng.normal(size=(1_000_000, 4)), rng.normal(size=(2000, 4))
    y, fit = np.sin(x.sum(axis=1, keepdims=True)), Fit(metric=(100.0,) * 4, ridge=(1e-6,) * 4, cutoff=2.0)
    scan, expected = measure_cpu_seconds(partial(run_lookup, fit, x, y, queries))
    index = SampleIndex(fit, pack_samples(x, y))
    cold, _ = measure_cpu_seconds(partial(index.run_lookup, queries))
    warm, actual = measure_cpu_seconds(partial(index.run_lookup, queries), 3)
    same = all(map(np.array_equal, actual, expected, strict=True))
    timings = {"Full scan": scan, "Tree, built by this call": cold, "Tree, already built": warm}
    return (
        "## Large tables",
        "Fitting 100,000 rows of 10 inputs (Friedman's first function, unit noise) leaves an RMS error of "
        f"{error:.2f} from the noise-free function.",
        format_markdown_table(
            ["Fit", "Target", "Measured", ""],
            [
                ["Time", "≤ 60 s", f"{seconds:.1f} s", format_verdict(seconds <= 60)],
                ["Peak memory", "< 2 GB", f"{megabytes:.0f} MB", format_verdict(megabytes < 2000)],
            ],
        ),
        "2000 lookups among a million normal samples in 4 dimensions, with a cut-off that leaves "
        f"{expected.survivors.mean():.0f} on average. Once built, the tree is to be 20 times as fast as the "
        f"scan, with the same answers: {format_verdict(same and scan >= 20 * warm)}. The answers are "
        f"{'identical' if same else 'DIFFERENT'}.",
        format_markdown_table(
            ["Method", "µs a lookup", "Speed"],
            [
                [name, f"{elapsed / 2000 * 1e6:.0f}", f"{scan / elapsed:.0f}×"]
                for name, elapsed in timings.items()
            ],
        ),
    )


def evaluate_branin(u):
    a, b = 15 * u[0] - 5, 15 * u[1]
    square = (b - 5.1 / 4 / np.pi**2 * a * a + 5 / np.pi * a - 6) ** 2
    return (square + 10 * (1 - 1 / 8 / np.pi) * np.cos(a) + 10 - 0.397887) / 50


def evaluate_two_wells(u):
    depths = [1, 0.6] * np.exp(-np.sum((u - [[0.75, 0.3], [0.25, 0.7]]) ** 2, axis=1) / [0.03, 0.08])
    return 1 - depths.max()


def evaluate_one_well(u):
    return 1 - np.exp(-4 * np.sum((u - np.linspace(0.2, 0.55, 5)) ** 2))


def evaluate_bowl(u):
    return (u - np.linspace(0.2, 0.8, 8)) ** 2 @ np.geomspace(4, 0.25, 8)


def run_search(method, function, inputs, noise, trials, seed):
    """Return the true value at the recommended point, and whether the interval contained it."""
    import optuna

    rng = np.random.default_rng(1000 + seed)

    def measure_point(point):
        return function(point) + rng.normal(0, noise)

    if method in METHODS:
        best = (
            Optimiser([(0, 1)] * inputs, method=method, minimise=True, seed=seed)
            .run(measure_point, trials)
            .best()
        )
        return function(best.point), best.low <= function(best.point) <= best.high
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler if method == "TPE" else optuna.samplers.RandomSampler
    study = optuna.create_study(sampler=sampler(seed=seed))
    study.optimize(
        lambda t: measure_point(np.array([t.suggest_float(str(j), 0, 1) for j in range(inputs)])), trials
    )
    return function(np.array(list(study.best_params.values()))), np.nan


def compare_optimisers():
    problems = {
        "Branin / 50, 2-D": (evaluate_branin, 2, 0.02, 50),
        "Two pits, 2-D": (evaluate_two_wells, 2, 0.05, 50),
        "One pit, 5-D": (evaluate_one_well, 5, 0.05, 100),
        "Bowl, 8-D": (evaluate_bowl, 8, 0.05, 100),
    }
    rows, steps = [], SEEDS * sum(problem[3] for problem in problems.values())
    for method in (*METHODS, "TPE", "random"):
        start = time.process_time()
        runs = np.array(
            [[run_search(method, *each, seed) for seed in range(SEEDS)] for each in problems.values()]
        )
        covered = f"{runs[..., 1].mean():.0%}" if method in METHODS else ""
        step = (time.process_time() - start) / steps
        name = method.upper() if method in METHODS else f"Optuna {method}"
        rows.append(
            [name, *(f"{value:.3f}" for value in runs[..., 0].mean(axis=1)), covered, f"{step * 1e3:.1f}"]
        )
    return (
        "## Optimisers",
        f"The true value above the minimum at the recommended point, as a mean of {SEEDS} seeds. The 2-D "
        "problems get 50 trials and the others 100; the noise is 0.02 on Branin and 0.05 elsewhere. Optuna "
        "recommends its best trial. Our defaults were chosen on these functions, with other noise draws.",
        format_markdown_table(["Method", *problems, "95% interval held", "ms a trial"], rows),
    )


if __name__ == "__main__":
    numba.config.NUMBA_NUM_THREADS = 1
    with threadpool_limits(1):
        sections = [
            *measure_accuracy(),
            *measure_speed(),
            *measure_shapes(),
            *measure_large_tables(),
            *compare_optimisers(),
        ]
    write_report(
        "reference", "The float reference", "All measured. Times are processor time on one thread.", *sections
    )
