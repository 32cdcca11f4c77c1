"""Trials of a core that is left learning: bad samples, a held set point, and plants that do not change."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import hwlwr
from benchmarks.common import read_data_set
from hwlwr.design.design import Design, Learning
from hwlwr.design.samples import Samples
from hwlwr.engines import FixedEngine, PredictOptions
from hwlwr.engines.replay import replay_log
from hwlwr.reference.metrics import compute_nrmse

CAPACITY = 256
MAX_ERROR_RATIO, COVERAGE_BOUNDS = 1.1, (90, 98)


class Trial(NamedTuple):
    """A figure that `measure` returns for a design, and the bounds that the default design should meet."""

    name: str
    design: Design
    measure: Callable[[Design], float]
    maximum: float
    minimum: float = 0.0

    def measure_variants(self) -> list[float]:
        """Return the figure with default learning, with a plain reservoir, and with learning off."""
        variants = self.design.learning, Learning(policy="reservoir"), Learning.create_read_only()
        return [self.measure(self.design.replace(learning=learning)) for learning in variants]


def store_log(design, samples, log):
    """Return an engine that started with `samples` and was then offered every row of `log`."""
    engine = FixedEngine(design, samples)
    for sample in log.to_codes(design):
        engine.emulator.store(sample)
    return engine


def create_tracking_trial(name, build, log, truth, rows, maximum, *, relative=False):
    """Score the predictions at `rows` of `log` against `truth`: RMS, or `relative` to learning off."""

    def measure_error(design, *, learn):
        outputs = replay_log(design, build.samples, log, learn=learn).outputs
        return float(np.sqrt(np.mean((outputs - truth)[rows] ** 2)))

    scale = measure_error(build.design, learn=False) if relative else 1.0
    return Trial(
        name,
        build.design,
        lambda design: measure_error(design, learn=not design.learning.read_only) / scale,
        maximum,
    )


def create_retention_trial(name, build, log, test):
    """Score the error on `test` after `log`, relative to the error before it."""
    before = compute_nrmse(build.predict(test.x), test.y)

    def measure_ratio(design):
        return compute_nrmse(store_log(design, build.samples, log).predict(test.x).outputs, test.y) / before

    return Trial(name, build.design, measure_ratio, MAX_ERROR_RATIO)


def create_coverage_trial(name, build, log, test):
    """Score the percentage of `test` that 95% intervals cover after `log`."""

    def measure_coverage(design):
        prediction = store_log(design, build.samples, log).predict(test.x, PredictOptions(interval=0.95))
        return 100 * float(np.mean(abs(prediction.outputs - test.y) <= prediction.half_widths))

    return Trial(name, build.design, measure_coverage, COVERAGE_BOUNDS[1], COVERAGE_BOUNDS[0])


def read_sensor_tables():
    """Return the tables that `tables/sensor.py` under `HWLWR_DATA` writes, by name."""
    script = Path(os.environ["HWLWR_DATA"], "tables", "sensor.py").resolve()
    with TemporaryDirectory() as directory:
        subprocess.run([sys.executable, script], cwd=directory, check=True)
        return {path.stem: pd.read_csv(path) for path in Path(directory).glob("*.csv")}


def generate_sensor_trials(**build_options) -> Iterator[Trial]:
    tables, inputs = read_sensor_tables(), ["p_adc", "t_adc"]
    build = hwlwr.build(
        tables["sensor"][inputs], tables["sensor"][["kpa"]], **build_options or {"capacity": CAPACITY}
    )
    stuck_input, step = tables["log_clean"].copy(), tables["log_clean"].copy()
    stuck_input.loc[3000:3299, "p_adc"] = stuck_input.p_adc[3000]
    step.loc[2000:, ["kpa", "truth"]] *= 0.6
    for name, frame, rows, maximum in (
        ("clean drift", tables["log_clean"], slice(4000, None), 0.6),
        ("1% outliers", tables["log_outliers"], slice(4000, None), 0.8),
        ("after a stuck reference", tables["log_stuck"], slice(3300, 4300), 2),
        ("after a stuck input", stuck_input, slice(3300, 4300), 2),
        ("gain drops by 40%", step, slice(2000, None), 60),
    ):
        log, truth = (
            Samples(frame[inputs].to_numpy(float), frame[["kpa"]].to_numpy()),
            frame[["truth"]].to_numpy(),
        )
        yield create_tracking_trial(f"Sensor, {name}: RMS kPa", build, log, truth, rows, maximum)


def split_shuffled_rows(name, training_count, log_count, test_count):
    """Return a build from random rows of a data set, a log of further rows, and test rows."""
    x, y = (frame.to_numpy(float) for frame in read_data_set(name))
    order = np.random.default_rng(0).permutation(len(x))
    training, log, test, _ = np.split(order, np.cumsum([training_count, log_count, test_count]))
    build = hwlwr.build(x[training], y[training], capacity=CAPACITY, confidence=True)
    return build, Samples(x[log], y[log]), Samples(x[test], y[test])


def generate_unchanged_trials(name, training_count, log_count, test_count) -> Iterator[Trial]:
    case, label = (
        split_shuffled_rows(name, training_count, log_count, test_count),
        f"{name}, {log_count:,} more rows",
    )
    yield create_retention_trial(f"Unchanged {label}: error ratio", *case)
    yield create_coverage_trial(f"Unchanged {label}: coverage, %", *case)


def create_stuck_reference_trial(name, training_count, test_count):
    build, log, test = split_shuffled_rows(name, training_count, 300, test_count)
    log.y[:] = log.y[0]
    return create_retention_trial(f"{name} after a stuck reference: error ratio", build, log, test)


def create_set_point_trial(name, function, input_count, training_count):
    rng = np.random.default_rng(2)

    def measure_plant(x):
        return Samples(x, (function(x) + rng.normal(0, 0.05, len(x)))[:, None])

    training, test = (
        measure_plant(rng.uniform(-2, 2, (count, input_count))) for count in (training_count, 1000)
    )
    log = measure_plant(rng.normal(0.5, 0.01, (20_000, input_count)))
    return create_retention_trial(name, hwlwr.build(*training, capacity=CAPACITY), log, test)


def generate_path_trials() -> Iterator[Trial]:
    """Yield trials in which the plant has changed, and consecutive samples are close together."""
    rng = np.random.default_rng(0)

    def measure_plant(x):
        return (np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] + rng.normal(0, 0.02, len(x)))[:, None]

    x = rng.uniform(-2, 2, (2000, 2))
    build = hwlwr.build(x, measure_plant(x), capacity=CAPACITY)
    phases = 0.01 * np.arange(12_000)
    x = 1.9 * np.c_[np.sin(phases), np.sin(1.618 * phases + 1)]
    log = Samples(x, 0.7 * measure_plant(x))
    name = "Gain drops by 30% on a smooth path: error ratio on that path afterwards"
    yield create_retention_trial(name, build, log, log)._replace(maximum=0.5)
    x = rng.normal(0.5, 0.01, (2000, 2))
    log, name = Samples(x, measure_plant(x) + 0.3), "An offset at a held set point: error ratio there"
    yield create_tracking_trial(name, build, log, log.y, slice(None), 0.5, relative=True)


def generate_tuning_trials() -> Iterator[Trial]:
    """Yield the trials that were in view when the rules and their constants were chosen."""
    yield from generate_sensor_trials()
    name = "20,000 samples at one set point: error ratio elsewhere"
    yield create_set_point_trial(name, lambda x: np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2], 3, 2000)
    yield from generate_path_trials()
    yield create_stuck_reference_trial("power_plant", 2000, 1000)
    for name in ("power_plant", "naval", "kin8nm"):
        yield from generate_unchanged_trials(name, 4000, 3000, 1000)


def compute_ridge_function(x):
    return np.tanh(x[:, 0] + 0.5 * x[:, 1]) + 0.3 * x[:, 1] ** 2


def simulate_tank(rng, step_count, outflows):
    """Return a tank's level and correlated inflow, the noisy next level, and the true next level."""
    inflows = 1 + 0.6 * np.tanh(lfilter([0.3], [1, -0.95], rng.normal(size=step_count)))
    levels = [1.0]
    for inflow, outflow in zip(inflows, np.broadcast_to(outflows, step_count), strict=True):
        levels.append(levels[-1] + 0.3 * (inflow - outflow * np.sqrt(levels[-1])))
    truth = np.array(levels)[:, None]
    measured = truth + rng.normal(0, 0.002, truth.shape)
    return Samples(np.c_[measured[:-1], inflows], measured[1:]), truth[1:]


def generate_fresh_trials() -> Iterator[Trial]:
    """Yield trials on plants that no rule or constant was chosen on."""
    rng = np.random.default_rng(7)
    build = hwlwr.build(*simulate_tank(rng, 4000, 1.0)[0], capacity=CAPACITY)
    for label, outflows, maximum in (("unchanged", 1.0, MAX_ERROR_RATIO), ("outflow up 10%", 1.1, 0.5)):
        log, truth = simulate_tank(rng, 6000, outflows)
        name = f"Tank time series, {label}: error ratio"
        yield create_tracking_trial(name, build, log, truth, slice(None), maximum, relative=True)

    x = rng.uniform(-2, 2, (8000, 2))
    truth, noise = compute_ridge_function(x)[:, None], rng.normal(0, 0.02, (len(x), 1))
    build = hwlwr.build(x[:2000], (truth + noise)[:2000], capacity=CAPACITY)
    x, truth, noise = x[2000:], truth[2000:], noise[2000:]
    drifted = truth + 0.3 * np.clip((x[:, :1] - 1.2) / 0.2, 0, 1)
    name = "Drift in a fifth of the input space: error ratio"
    yield create_tracking_trial(
        name, build, Samples(x, drifted + noise), drifted, slice(None), 0.5, relative=True
    )
    for share in (0.01, 0.1):
        spikes = np.where(rng.random(truth.shape) < share, rng.uniform(-1, 2, truth.shape), truth + noise)
        name = f"{share:.0%} outliers on a selected memory: error ratio"
        yield create_tracking_trial(
            name, build, Samples(x, spikes), truth, slice(None), MAX_ERROR_RATIO, relative=True
        )
    name = "A set point with half of the slots free: error ratio elsewhere"
    yield create_set_point_trial(name, compute_ridge_function, 2, CAPACITY // 2)
    yield create_stuck_reference_trial("kin8nm", 2000, 1000)
    yield from generate_unchanged_trials("airfoil", 700, 500, 300)
    yield from generate_unchanged_trials("concrete", 500, 300, 200)
