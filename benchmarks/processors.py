"""The i860 and TMS320C30 kernels: cycles, accuracy, the closed forms and the simulators' own speed."""

from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.common import (
    OUTPUT_COUNTS,
    format_markdown_table,
    format_verdict,
    split_data_set,
    write_report,
)
from benchmarks.reference import measure_compile_seconds, measure_cpu_seconds
from hwlwr.processors import c30, cm2, i860
from hwlwr.processors.c30.arithmetic import encode_words
from hwlwr.processors.kernel_spec import VARIANTS
from hwlwr.processors.results import STAGES
from hwlwr.reference.fit import Fit
from hwlwr.reference.lookup import run_lookup
from hwlwr.reference.metrics import compute_sqnr_db
from hwlwr.reference.tuning import create_initial_fit, tune_fit

KERNELS = list(product((i860, c30), VARIANTS))
LISTINGS = Path(__file__).parents[1] / "tests" / "processors" / "listings"
QUERY_COUNT, SHAPE_COUNT = 100, 80


@cache
def create_problem(name):
    """A tuned fit, 1000 standardised samples, and test rows clipped to their range."""
    x, y, queries, _ = split_data_set(name)
    varies = np.ptp(x, axis=0) > 0
    x, queries = ((rows[:, varies] - x[:, varies].mean(0)) / x[:, varies].std(0) for rows in (x, queries))
    y = (y - y.mean(0)) / y.std(0)
    queries = queries[np.linspace(0, len(queries) - 1, QUERY_COUNT).astype(int)].clip(x.min(0), x.max(0))
    return tune_fit(x, y, create_initial_fit(x.shape[1])), x, y, queries


def simulate_report_size(chip, variant, timing, **settings):
    fit, x, y, queries = create_problem("report")
    return chip.run(replace(fit, **settings), x, y, queries[:3], variant=variant, timing=timing).cycles


def measure_cycles():
    rows, stalls = [], []
    for chip, variant in KERNELS:
        result = simulate_report_size(chip, variant, chip.Timing())
        gaussian = simulate_report_size(chip, variant, chip.Timing(), kernel="gaussian")
        counts = (*result.stages.values(), result.total, gaussian.total)
        speed = f"{result.latency_us / 1000:.1f}", f"{result.mflops:.1f}"
        speed += (format_verdict(result.total <= 330_000) if variant == "tuned" else "",)
        rows.append([chip.NAME, variant, *(f"{count / 1000:.0f}" for count in counts), *speed])
        causes = ", ".join(
            f"{cause} {count / 1000:.1f}" for cause, count in result.stalls.items() if count >= 50
        )
        stalls.append([chip.NAME, variant, causes])
    return (
        "## Cycles per sample at the report size (simulated)",
        "1000 samples of sarcos, 10 inputs, 5 outputs, the power kernel (any p costs the same) and default "
        "timings. The milliseconds are for the whole lookup.",
        format_markdown_table(
            ["Chip", "Kernel", *STAGES, "Total", "Total, Gaussian", "ms", "MFLOPS", "Target ≤ 330"], rows
        ),
        format_markdown_table(["Chip", "Kernel", "Of which stalls"], stalls),
    )


def measure_memory_timings():
    def format_latencies(chip, timing):
        return [f"{simulate_report_size(chip, v, timing).latency_us / 1000:.1f}" for v in ("plain", "tuned")]

    boards = [(2, 2, 0), (2, 3, 8), (2, 3, 16), (4, 5, 8), (4, 5, 16), (8, 8, 16), (12, 12, 24)]
    rows = [
        [
            read,
            write,
            page,
            *format_latencies(i860, i860.Timing(read_transfer=read, write_transfer=write, page_change=page)),
        ]
        for read, write, page in boards
    ]
    plain = simulate_report_size(i860, "plain", i860.Timing()).latency_us / 20_000
    waits = [[wait, *format_latencies(c30, c30.Timing(wait_states=wait))] for wait in (0, 1, 2, 4, 7)]
    return (
        "## Atkeson's 20 ms, and the memory timings (simulated)",
        "Atkeson published about 20 ms for this size on a 33 MHz i860, and named no board. Nothing here is "
        "fitted to that. With the default timings (the second row, recalled) the plain kernel takes "
        f"{plain:.2f} times as long. The target is a factor of two: {format_verdict(0.5 <= plain <= 2)}.",
        format_markdown_table(
            ["Cycles per read", "Per write", "Per page change", "Plain, ms", "Tuned, ms"], rows
        ),
        format_markdown_table(["TMS320C30 wait states", "Plain, ms", "Tuned, ms"], waits),
    )


def measure_accuracy():
    rows = []
    for name in OUTPUT_COUNTS:
        case = create_problem(name)
        reference = run_lookup(*case).prediction
        result = (chip.run(*case, variant=variant).predictions for chip, variant in KERNELS)
        sqnr_values = [compute_sqnr_db(predictions, reference, 1.0) for predictions in result]
        target = format_verdict(min(sqnr_values) >= 80) if name in ("power_plant", "kin8nm", "sarcos") else ""
        rows.append([name, *(f"{sqnr_db:.0f}" for sqnr_db in sqnr_values), target])
    return (
        "## SQNR against the float reference, dB (simulated)",
        f"Tuned fits, up to 1000 samples, {QUERY_COUNT} test rows.",
        format_markdown_table(
            ["Data", *(f"{chip.NAME}, {variant}" for chip, variant in KERNELS), "Target ≥ 80"], rows
        ),
    )


def generate_random_problems():
    rng = np.random.default_rng(1993)
    for _ in range(SHAPE_COUNT):
        samples, inputs, outputs = (
            int(np.exp(rng.uniform(0, np.log(max_size + 1)))) for max_size in (3000, 64, 32)
        )
        fit = Fit(
            metric=(1.0,) * inputs,
            ridge=(0.01,) * inputs,
            kernel=rng.choice(["power", "gaussian"]),
            local_model=rng.choice(["linear", "average", "nearest"], p=[0.7, 0.15, 0.15]),
        )
        yield (
            fit,
            rng.normal(size=(samples, inputs)),
            rng.normal(size=(samples, outputs)),
            np.zeros((1, inputs)),
        )


def measure_cycle_model_error():
    boards = [
        (i860, "default", i860.Timing()),
        (i860, "4, 5 and 16 cycles", i860.Timing(read_transfer=4, write_transfer=5, page_change=16)),
        (c30, "default", c30.Timing()),
        (c30, "3 wait states", c30.Timing(wait_states=3)),
    ]
    rows = []
    for (chip, board, timing), variant in product(boards, VARIANTS):
        errors, limit = [], 5 if chip is i860 else 2
        for fit, x, y, query in generate_random_problems():
            shape = (*x.shape, y.shape[1])
            simulated = chip.run(fit, x, y, query, variant=variant, timing=timing).cycles.total
            error = 100 * abs(chip.estimate(fit, *shape, variant, timing).total / simulated - 1)
            errors.append((error, f"{shape}, {fit.local_model}, {simulated:,.0f} cycles"))
        (worst, case), sizes = max(errors), np.array([error for error, _ in errors])
        outcome = format_verdict(worst <= limit)
        if worst > limit:
            outcome += f" on {np.sum(sizes > limit)}"
        rows.append(
            [
                chip.NAME,
                board,
                variant,
                f"{np.median(sizes):.2f}",
                f"{worst:.2f}",
                case,
                f"≤ {limit}: {outcome}",
            ]
        )
    return (
        "## Closed form against simulation",
        f"{SHAPE_COUNT} random shapes (samples, inputs, outputs) that the formulas were not derived from, "
        "log-uniform up to 3000, 64 and 32, over both weight kernels and all three local models.",
        format_markdown_table(
            ["Chip", "Memory", "Kernel", "Median error, %", "Worst, %", "Worst case", "Target, %"], rows
        ),
    )


def measure_routines():
    def count_c30_cycles(name, **registers):
        return c30.C30((LISTINGS / f"c30_{name}.asm").read_text()).call(**registers)

    three, ram = int(encode_words(np.array([3.0]))[0]), 0x809800
    dot = i860.I860((LISTINGS / "i860_dot.s").read_text())
    short, long = (
        dot.call(r18=size // 8 - 1, r19=3) - dot.call(r18=size // 8 - 1, r19=2) for size in (256, 512)
    )
    rows = [
        ["C30 reciprocal", "36, published", count_c30_cycles("reciprocal", R0=three)],
        ["C30 divide", "40, published", count_c30_cycles("divide", R0=three, R1=three)],
        ["C30 square root", "52, published", count_c30_cycles("root", R0=three)],
        [
            "C30 FIR, 50 taps",
            "11 + 49, recalled",
            count_c30_cycles("fir", AR0=ram + 128, AR1=ram, BK=50, RC=48),
        ],
        [
            "i860 cached dot product, each further element",
            "1, the published peak",
            f"{(long - short) / 256:g}",
        ],
    ]
    return (
        "## Routines with known counts",
        "The listings are in `tests/processors/listings/`.",
        format_markdown_table(["Routine", "Known cycles", "Simulated"], rows),
    )


def estimate_parallel_scheme():
    rows = []
    for processors in (1, 8, 64, 512, 2048):
        result = cm2.estimate(
            create_problem("report")[0], 1000, 10, 5, replace(cm2.CM2, processors=processors)
        )
        rows.append(
            [
                processors,
                *(f"{count:,.0f}" for count in result.stages.values()),
                f"{result.latency_us / 1000:.1f}",
            ]
        )
    return (
        "## The parallel scheme on a CM-2, cycles at the report size (estimated)",
        format_markdown_table(["Float units", *result.stages, "ms"], rows),
    )


def measure_simulator_speed():
    (fit, x, y, queries), rows = create_problem("report"), []
    for chip in (i860, c30):
        compiling = measure_compile_seconds(
            f"import {chip.__name__} as chip; from hwlwr.reference.fit import Fit",
            "chip.run(Fit(metric=(1.0,), ridge=(1.0,)), *np.ones((3, 2, 1)))",
        )
        for variant in VARIANTS:
            single_query_ms, per_query_ms = (
                1000
                * measure_cpu_seconds(partial(chip.run, fit, x, y, queries[:count], variant=variant))[0]
                / count
                for count in (1, QUERY_COUNT)
            )
            rows.append(
                [
                    chip.NAME,
                    variant,
                    f"{single_query_ms:.0f}",
                    format_verdict(single_query_ms <= 500),
                    f"{per_query_ms:.0f}",
                    f"{compiling:.1f}",
                ]
            )
    header = ["One lookup with assembly, ms", "Target ≤ 500", f"Each of {QUERY_COUNT}, ms", "Compiling, s"]
    return (
        "## The simulators' speed at the report size (measured processor time)",
        "Numba compiles each simulator once for an installation.",
        format_markdown_table(["Chip", "Kernel", *header], rows),
    )


if __name__ == "__main__":
    sections = (
        measure_cycles,
        measure_memory_timings,
        measure_accuracy,
        measure_cycle_model_error,
        measure_routines,
        estimate_parallel_scheme,
        measure_simulator_speed,
    )
    write_report(
        "processors",
        "The i860, the TMS320C30 and the CM-2",
        *(text for section in sections for text in section()),
    )
