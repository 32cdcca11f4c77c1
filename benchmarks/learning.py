"""Learning under faults, forgetting and drift under each policy, and the gain from selecting samples."""

import numpy as np
import pandas as pd

import hwlwr
from benchmarks.common import (
    format_markdown_table,
    format_verdict,
    read_data_set,
    split_data_set,
    write_report,
)
from benchmarks.learning_faults import CAPACITY, generate_fresh_trials, generate_tuning_trials
from hwlwr import defaults
from hwlwr.data.arm import generate_samples
from hwlwr.design.columns import Column
from hwlwr.design.samples import Samples
from hwlwr.engines import FixedEngine
from hwlwr.fixed.emulator import Emulator
from hwlwr.reference.metrics import compute_nrmse
from hwlwr.reference.selection import refit_outputs, select_samples
from hwlwr.training.learning_calibration import override_learning

SEEDS = range(5)
GAIN = 0.6
MAX_FORGETTING, MAX_DRIFT, MIN_SAVING = 0.33, 0.5, 0.18
TABLES = "power_plant", "kin8nm", "sarcos"
DEFAULT = "**hybrid, horizon 3** (default)"
CANDIDATES = {  # the `Learning` fields in which each differs from the default
    DEFAULT: {},
    "hybrid, horizon 3, no error limit": {"error_limit": None},
    **{f"hybrid, horizon {multiple}": {"horizon": multiple * CAPACITY} for multiple in (2, 4, 6)},
    "reservoir, horizon 6.5": {"policy": "reservoir"},
    **{policy: {"policy": policy} for policy in ("oldest", "nearest", "least-used", "freeze")},
}


def build_core(x, y, rows, seed, gain=1.0):
    """Build from `rows`, with ranges that cover every row before and after outputs are scaled by `gain`."""
    frame = pd.DataFrame(np.hstack([x, y])).add_prefix("column_")
    all_values = np.vstack([frame, np.hstack([x, gain * y])])
    columns = map(Column.from_values, frame.columns, all_values.T, strict=True)
    ranges = {column.name: (column.low, column.high) for column in columns}
    inputs, outputs = frame.iloc[rows, : x.shape[1]], frame.iloc[rows, x.shape[1] :]
    return hwlwr.build(inputs, outputs, capacity=CAPACITY, ranges=ranges, seed=seed)


def build_on_random_rows(x, y, seed, gain=1.0):
    """Return a build that is tuned on `CAPACITY` random rows; it holds out a further fifth."""
    return build_core(x, y, np.random.default_rng(seed).permutation(len(x))[: CAPACITY * 5 // 4], seed, gain)


class EmulatedCore:
    """The bit-accurate model of a core that starts empty, in the user's units."""

    def __init__(self, build, overrides, seed):
        self.design = override_learning(build.design, build.validation_set, overrides, is_selected=False)
        self.emulator = Emulator(self.design, Samples.create_empty(self.design))
        self.emulator.controller.slots.rng_state += seed

    def predict(self, x):
        return self.design.y.decode(self.emulator.predict(self.design.x.encode(x)).outputs)

    def stream_rows(self, x, y):
        """Query each row and then store it. Return the predictions."""
        answers = np.empty(y.shape, np.int64)
        for row, sample in enumerate(Samples(x, y).to_codes(self.design)):
            answers[row] = self.emulator.query(sample[None, : x.shape[1]]).outputs[0]
            self.emulator.store(sample)
        return self.design.y.decode(answers)


def measure_forgetting(x, y, seed):
    """Yield each candidate's error on a whole trajectory after streaming it into an empty memory."""
    build = build_on_random_rows(x, y, seed)
    for overrides in CANDIDATES.values():
        core = EmulatedCore(build, overrides, seed)
        core.stream_rows(x, y)
        yield compute_nrmse(core.predict(x), y)


def measure_drift(x, y, seed):
    """Yield each candidate's error after the gain drops, relative to its memory frozen at the drop."""
    before, after = np.split(np.random.default_rng(seed).permutation(len(x))[: 24 * CAPACITY], [8 * CAPACITY])
    build, dropped = build_on_random_rows(x, y, seed, GAIN), GAIN * y[after]
    for overrides in CANDIDATES.values():
        core = EmulatedCore(build, overrides, seed)
        core.stream_rows(x[before], y[before])
        frozen = compute_nrmse(core.predict(x[after]), dropped)
        yield compute_nrmse(core.stream_rows(x[after], dropped), dropped) / frozen


def measure_replay(measure, x, y):
    """Run the same trial on a core just built from the table, as `hwlwr replay --learn` scores it."""
    if measure is measure_forgetting:
        return hwlwr.build(x, y, capacity=CAPACITY).replay(x, y, learn=True).final_nrmse
    before, after = np.split(np.random.default_rng(0).permutation(len(x))[: 24 * CAPACITY], [8 * CAPACITY])
    replay = build_core(x, y, before, 0, GAIN).replay(x[after], GAIN * y[after], learn=True)
    return replay.nrmse / replay.frozen_nrmse


def format_trials(trials):
    rows = []
    for trial in trials:
        figures = trial.measure_variants()
        target = f"{trial.minimum:g} to {trial.maximum:g}" if trial.minimum else f"≤ {trial.maximum:g}"
        verdict = format_verdict(trial.minimum <= figures[0] <= trial.maximum)
        default, *others = (f"{figure:.3g}" for figure in figures)
        rows.append([trial.name, target, default, verdict, *others])
    return format_markdown_table(["Trial", "Target", "Default", "", "Plain reservoir", "Learning off"], rows)


def compare_faults():
    return (
        "## Left learning",
        "Each core is built with default options, with `--confidence` where coverage is scored, and is then "
        "offered every row of a log. An error ratio is relative to the core with learning off. The plain "
        "reservoir is `--policy reservoir --error-limit off`. The simulated pressure sensor's "
        "span drifts by 2%; a stuck column holds one value for 300 rows, and the next 1,000 are scored.",
        f"The error limit of {defaults.ERROR_LIMIT}, the radius of 1.5 neighbour distances, the horizon of 3 "
        "memories, and the change detector's +7/−1 and 5% were chosen on the sensor, sarcos and the three "
        "drift plants below. The change detector was added for the unchanged-plant rows, the hold "
        "of 256 samples for the smooth path and the arm study, and the stuck limit of 4 for power_plant. So "
        "this table is not independent evidence. At a held set point one slot takes the new value, and the "
        "stale samples around it keep their weight.",
        format_trials(generate_tuning_trials()),
        "Nothing was chosen on these trials. They take the limits of the similar trials above. The tank is a "
        "simulated level under a correlated inflow, and the three trials after it share a smooth function of "
        "2 inputs with noise of 0.02. Their errors are against the noiseless truth, over the whole log. "
        "Outliers in 10% of the samples, with the usual 5% of large errors, look like a change of the plant.",
        format_trials(generate_fresh_trials()),
    )


def compare_policies():
    sarcos, plant = (
        [frame.to_numpy(float) for frame in read_data_set(name)] for name in ("sarcos", "power_plant")
    )
    arm, rng = generate_samples(24 * CAPACITY), np.random.default_rng(0)
    x = rng.uniform(-1, 1, (24 * CAPACITY, 2))
    smooth = x, np.sin(2 * x[:, :1]) + x[:, 1:] + rng.normal(0, 0.02, (len(x), 1))
    trials = {
        "Forgetting: sarcos": (measure_forgetting, sarcos, MAX_FORGETTING),
        "Drift: smooth": (measure_drift, smooth, MAX_DRIFT),
        "Drift: power_plant": (measure_drift, plant, MAX_DRIFT),
        "Drift: two-joint arm": (measure_drift, (arm.x, arm.y), MAX_DRIFT),
    }
    scores = np.array(
        [[list(measure(*data, seed)) for seed in SEEDS] for measure, data, _ in trials.values()]
    )
    rows = []
    for name, figures in zip(CANDIDATES, scores.transpose(2, 0, 1), strict=True):
        cells = [f"{seed_scores.mean():.3f} ({seed_scores.max():.3f})" for seed_scores in figures]
        rows.append([name, *cells])
    targets = [
        [
            name,
            f"≤ {limit}",
            f"{score:.3f}",
            format_verdict(score <= limit),
            f"{measure_replay(measure, *data):.3f}",
        ]
        for (name, (measure, data, limit)), score in zip(
            trials.items(), scores[..., list(CANDIDATES).index(DEFAULT)].mean(axis=1), strict=True
        )
    ]
    return (
        "## Policies",
        "Settings are tuned on as many random rows as there are slots, and ranges cover the whole stream. "
        "Forgetting is the nRMSE on all of sarcos after streaming it, in file order, into an empty memory. "
        "Drift is the error over 16 memories of samples after a plant's outputs drop by 40%, as a share of a "
        "frozen memory's; 8 memories of steady samples come first. The smooth plant is sin 2a + b with noise "
        "of 0.02. The last column is one run of `Build.replay` on a core just built from the plant's own "
        "rows, which has a selected memory and a change detector.",
        format_markdown_table(
            ["Default policy", "Target", "Measured", "", "Straight after `build`"], targets
        ),
        f"Every policy, as the mean (and worst) of {len(SEEDS)} seeds. A horizon is in memories, and the "
        "default was chosen on these trials. All but one have the default error limit, which slows the "
        "response to a step in a plant with little noise.",
        format_markdown_table(["Policy", *trials], rows),
    )


def generate_memories(design, x, y, seed):
    """Yield random and selected rows, each with measured and with refitted outputs."""
    fit, inputs, outputs = design.fit, design.x.standardise(x), design.y.standardise(y)
    random_indices = np.random.default_rng(seed).permutation(len(x))[
        :CAPACITY
    ]  # mostly the rows it was tuned on
    for indices in (random_indices, select_samples(fit, inputs, outputs, CAPACITY, seed=seed)):
        refitted = design.y.restore(refit_outputs(fit, inputs[indices], outputs[indices], inputs, outputs))
        yield Samples(x[indices], y[indices])
        yield Samples(x[indices], refitted.clip(design.y.low, design.y.high))


def compare_selection():
    errors = []
    for name in TABLES:
        x, y, queries, truth = split_data_set(name, None)
        for seed in SEEDS:
            design = build_on_random_rows(x, y, seed).design
            for samples in generate_memories(design, x, y, seed):
                errors.append(compute_nrmse(FixedEngine(design, samples).predict(queries).outputs, truth))
    errors = np.reshape(errors, (len(TABLES), len(SEEDS), 4)).mean(axis=1)
    ratios = np.exp(np.log(errors / errors[:, :1]).mean(axis=0))
    kinds, saving = ["Random", "Random, refitted", "Chosen", "Chosen, refitted"], 1 - ratios
    rows = [[name, *(f"{error:.3f}" for error in row)] for name, row in zip(TABLES, errors, strict=True)]
    rows.append(["Lower than random by", "", *(f"{ratio:.1%}" for ratio in saving[1:])])
    rows.append(
        [f"Target ≥ {MIN_SAVING:.0%}", "", "", *(format_verdict(s >= MIN_SAVING) for s in saving[2:])]
    )
    return (
        "## Choosing what to remember",
        f"Test nRMSE with {CAPACITY} of all the training rows, as a mean of {len(SEEDS)} seeds. The saving "
        "is a geometric mean.",
        format_markdown_table(["Table", *kinds], rows),
    )


if __name__ == "__main__":
    basis = (
        f"All measured on the bit-accurate model of a core with {CAPACITY} slots and default word lengths."
    )
    sections = *compare_faults(), *compare_policies(), *compare_selection()
    write_report("learning", "Learning and remembering", basis, *sections)
