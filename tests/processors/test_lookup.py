"""The kernels against the float reference, and the cycle models against the simulators."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.common import split_data_set
from hwlwr.errors import InputError
from hwlwr.processors import c30, cm2, i860
from hwlwr.processors.chip import CHIPS, get_chip
from hwlwr.processors.kernel_spec import VARIANTS
from hwlwr.processors.results import STAGES
from hwlwr.reference.fit import Fit
from hwlwr.reference.lookup import run_lookup
from hwlwr.reference.metrics import compute_sqnr_db

every_chip = pytest.mark.parametrize("chip", [*map(get_chip, CHIPS)], ids=CHIPS)
every_variant = pytest.mark.parametrize("variant", VARIANTS)


def create_problem(samples, inputs, outputs, queries=3, **settings):
    rng = np.random.default_rng([samples, inputs, outputs])
    x = rng.normal(size=(samples, inputs))
    y = np.sin(x @ rng.normal(size=(inputs, outputs)) / inputs**0.5)
    fit = Fit(**{"metric": tuple(rng.uniform(0.2, 2, inputs)), "ridge": (1e-2,) * inputs, **settings})
    return fit, x, y, rng.normal(size=(queries, inputs))


def assert_matches_reference(chip, variant, *case):
    result = chip.run(*case, variant=variant)
    # Single precision loses more as the matrix grows.
    np.testing.assert_allclose(
        result.predictions, run_lookup(*case).prediction, atol=1e-5 + 2e-6 * case[1].shape[1]
    )


CASES = [
    (0, 2, 2, {}),
    (1, 3, 1, {}),
    (7, 1, 1, {"p": 2.7}),
    (9, 2, 32, {"p": 16.0, "epsilon": 0.01}),
    (259, 7, 3, {"kernel": "gaussian"}),
    (1031, 1, 1, {"p": 0.0}),
    (41, 64, 1, {}),
    (40, 3, 4, {"local_model": "average"}),
    (40, 3, 4, {"local_model": "average", "kernel": "gaussian", "metric": (1e9,) * 3}),
    (40, 5, 2, {"local_model": "nearest"}),
    (90, 3, 2, {"survivors": 12}),
    (90, 3, 2, {"cutoff": 1.2}),
    (90, 3, 2, {"cutoff": 1e-9, "survivors": 5}),
]


@every_chip
@every_variant
@pytest.mark.parametrize("samples, inputs, outputs, settings", CASES)
def test_predictions_match_reference(chip, variant, samples, inputs, outputs, settings):
    assert_matches_reference(chip, variant, *create_problem(samples, inputs, outputs, **settings))


@every_chip
@every_variant
def test_maximum_column_counts_match_reference(chip, variant):
    assert_matches_reference(chip, variant, *create_problem(70, 64, 32, queries=1))


@every_chip
@every_variant
def test_maximum_sample_count_matches_reference(chip, variant):
    fit, x, y, _ = create_problem(65_536, 1, 1, metric=(1e4,))
    x[-1] = 6.0
    assert_matches_reference(chip, variant, fit, x, y, x[-1:])


@every_chip
@every_variant
def test_singular_data_gives_group_means(chip, variant):
    column = np.repeat([-1.0, 0.0, 1.0], 10)
    x, y = np.column_stack([column, column, np.zeros(30)]), np.arange(30.0)[:, None] ** 2 / 900
    fit = Fit(metric=(1.0,) * 3, ridge=(0.0,) * 3, epsilon=0.0)
    result = chip.run(fit, x, y, x[::10], variant=variant).predictions
    np.testing.assert_allclose(result[:, 0], y.reshape(3, 10).mean(axis=1), atol=1e-6)


@every_chip
@every_variant
def test_too_few_samples_and_no_ridge_stay_finite(chip, variant):
    result = chip.run(*create_problem(9, 30, 2, ridge=(0.0,) * 30), variant=variant)
    assert np.abs(result.predictions).max() < 100


@every_chip
@every_variant
def test_tie_selects_lowest_slot(chip, variant):
    x, y = np.array([[3.0], [1.0], [-1.0], [1.0]] * 3), np.arange(12.0)[:, None]
    fit = Fit(metric=(1.0,), ridge=(0.0,), local_model="nearest")
    assert chip.run(fit, x, y, np.zeros((1, 1)), variant=variant).predictions == 1


@every_chip
def test_lookups_are_independent_of_order(chip):
    fit, x, y, queries = create_problem(60, 3, 2, queries=4, cutoff=1.5)
    forward, backward = chip.run(fit, x, y, queries), chip.run(fit, x, y, queries[::-1])
    np.testing.assert_array_equal(forward.predictions, backward.predictions[::-1])
    np.testing.assert_array_equal(forward.lookup_cycles, backward.lookup_cycles[::-1])


@every_chip
@every_variant
@pytest.mark.parametrize("name", ["power_plant", "kin8nm", "sarcos"])
def test_real_data_reaches_80_db_sqnr(shared, chip, variant, name):
    x, y, queries, _ = split_data_set(name)
    queries, x, y = (
        (queries[:4] - x.mean(0)) / x.std(0),
        (x - x.mean(0)) / x.std(0),
        (y - y.mean(0)) / y.std(0),
    )
    fit = Fit(metric=(1.0,) * x.shape[1], ridge=(1e-4,) * x.shape[1])
    result = chip.run(fit, x, y, queries, variant=variant)
    assert compute_sqnr_db(result.predictions, run_lookup(fit, x, y, queries).prediction, 1.0) >= 80


@every_chip
def test_tuned_kernels_take_at_most_330_cycles_per_sample(chip):
    result = chip.run(*create_problem(1000, 10, 5, p=3.3))
    assert result.lookup_cycles.max() <= 330_000
    assert tuple(result.cycles.stages) == STAGES
    assert result.cycles.total == pytest.approx(result.lookup_cycles.mean())
    assert sum(result.line_cycles.values()) == pytest.approx(result.cycles.total)


@every_chip
def test_every_cycle_is_an_issue_or_a_named_stall(chip):
    fit, x, y, queries = create_problem(30, 3, 2, queries=1)
    machine = (c30.C30 if chip is c30 else i860.I860)(chip.generate_listing(fit, 30, 3, 2, "plain"))
    for label, values in (("sample_x", x), ("sample_y", y), ("query", queries)):
        machine.write(label, values)
    machine.get_memory_view("count", 1)[0] = 30
    assert machine.call() == machine.step_counts.sum() + machine.stall_cycles.sum()
    np.testing.assert_allclose(
        machine.read("prediction", 2), run_lookup(fit, x, y, queries).prediction[0], atol=1e-5
    )


def test_the_plain_i860_kernel_is_within_a_factor_of_two_of_atkesons_20_ms():
    assert (
        10_000
        <= i860.run(*create_problem(1000, 10, 5, queries=1), variant="plain").cycles.latency_us
        <= 40_000
    )


@every_variant
@pytest.mark.parametrize(
    "chip, timing, tolerance",
    [
        (c30, c30.Timing(), 0.02),
        (c30, c30.Timing(wait_states=2), 0.02),
        (i860, i860.Timing(), 0.05),
        (i860, i860.Timing(read_transfer=3, page_change=6), 0.05),
    ],
    ids=["c30", "c30-slow", "i860", "i860-slow"],
)
@pytest.mark.parametrize(
    "shape, settings",
    [
        ((333, 6, 2), {}),
        ((61, 17, 9), {"kernel": "gaussian"}),
        ((45, 44, 26), {}),
        ((5, 59, 2), {}),  # the i860's matrix rows map to a few cache sets
        ((6, 5, 21), {"local_model": "nearest"}),
        ((700, 13, 3), {"local_model": "average"}),
        ((150, 9, 4), {"local_model": "nearest"}),
        ((400, 3, 6), {"survivors": 50}),
    ],
)
def test_cycle_model_matches_simulation(chip, timing, tolerance, variant, shape, settings):
    case = create_problem(*shape, queries=1, **settings)
    simulated = chip.run(*case, variant=variant, timing=timing).cycles
    estimated = chip.estimate(case[0], *shape, variant, timing)
    assert estimated.total == pytest.approx(simulated.total, rel=tolerance)
    assert estimated.flops == pytest.approx(simulated.flops, rel=0.03)


@every_chip
def test_run_uses_edited_listing(chip):
    fit, x, y, queries = create_problem(50, 2, 1, epsilon=0.625)
    source = chip.generate_listing(fit, 64, 2, 1).replace("0.625", "0.125")
    result = chip.run(fit, x, y, queries, source=source)
    np.testing.assert_allclose(
        result.predictions, run_lookup(replace(fit, epsilon=0.125), x, y, queries).prediction, atol=1e-5
    )
    assert len(result.format_profile().split("\n")) == len(source.split("\n"))
    with pytest.raises(InputError, match="'sample_x' of at least"):
        chip.run(*create_problem(100, 2, 1), source=source)


@every_chip
def test_assembler_accepts_crlf_and_byte_order_mark(chip):
    case = create_problem(9, 2, 1)
    expected = chip.run(*case)
    actual = chip.run(*case, source="\ufeff" + expected.source.replace("\n", "\r\n"))
    np.testing.assert_array_equal(actual.predictions, expected.predictions)


def test_package_imports_chips_lazily():
    script = "import hwlwr; print(hwlwr.processors.c30.float_op('ADDF', 0, 0))"  # a zero word is 1.0
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == f"({1 << 32}, 0)"


@every_chip
def test_run_accepts_zero_queries(chip):
    result = chip.run(*create_problem(5, 2, 3, queries=0))
    assert result.predictions.shape == (0, 3)
    assert result.cycles.mflops == 0


@every_chip
@pytest.mark.parametrize(
    "shape, settings, message",
    [
        ((5, 65, 1), {}, "1 to 64 inputs, not 65"),
        ((5, 1, 33), {}, "1 to 32 outputs, not 33"),
        ((65_537, 1, 1), {}, "0 to 65,536 samples"),
        ((5, 2, 1), {"kernel": "tricube"}, "not 'tricube'"),
        ((5, 2, 1), {"local_model": "quadratic"}, "not 'quadratic'"),
        ((5, 2, 1), {"absolute_ridge": True}, "relative ridge"),
        ((5, 2, 1), {"metric": (1.0,)}, "1 metric and 2 ridge values"),
        ((5, 2, 1), {"epsilon": float("nan")}, "epsilon must be"),
        ((5, 2, 1), {"survivors": 0}, "at least 1"),
    ],
)
def test_run_rejects_unsupported_settings(chip, shape, settings, message):
    with pytest.raises(InputError, match=message):
        chip.run(*create_problem(*shape, **settings))


@every_chip
def test_run_rejects_invalid_arrays(chip):
    fit, x, y, queries = create_problem(5, 2, 1)
    for arrays, message in [
        ((x, y[:4], queries), "rows of y"),
        ((x, y, queries[0]), "shape"),
        ((x, y * np.inf, queries), "inf"),
    ]:
        with pytest.raises(InputError, match=message):
            chip.run(fit, *arrays)


def test_the_parallel_scheme_divides_the_samples_and_adds_a_round_for_each_doubling():
    fit = create_problem(1, 10, 5)[0]
    one, four, eight = (
        cm2.estimate(fit, 1024, 10, 5, replace(cm2.CM2, processors=p)).stages for p in (1, 4, 8)
    )
    assert one["broadcast"] == one["sum"] == 0
    assert one["accumulate"] == 4 * four["accumulate"] == 1024 * 2 * (15 + 121) * 5
    assert (four["sum"], eight["sum"]) == (2 * 122 * 37, 3 * 122 * 37)
    assert one["solve"] == eight["solve"] > 0
    assert cm2.estimate(fit, 1024, 10, 5) == cm2.estimate(fit, 1024, 10, 5, replace(cm2.CM2, processors=1024))
    with pytest.raises(InputError, match="processors"):
        replace(cm2.CM2, processors=0)
