import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hwlwr.reference.dependence import Dependence
from hwlwr.reference.dependence_detection import detect_dependence
from hwlwr.reference.duplicates import find_repeated_rows
from hwlwr.reference.splitting import split_rows
from tests.support.dependent_tables import generate_grid, generate_series

RANDOM = np.random.default_rng(0).uniform(-2, 2, (600, 3))
SORTED = RANDOM[np.argsort(RANDOM[:, 0])]
INDEPENDENT = {
    "random": RANDOM,
    "sorted": SORTED,
    "sorted, one input": SORTED[:, :1],
    "sorted, derived inputs": np.column_stack([SORTED[:, 0], SORTED[:, 0] ** 2]),
    "sweep": generate_grid(400),
    "square grid": generate_grid(30, 30),
    "fine sweeps": generate_grid(4, 150),
    "replicated levels": np.tile(generate_grid(4, 4), (20, 1)),
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_order_and_grids_are_not_dependence(name):
    x = INDEPENDENT[name]
    noise = np.random.default_rng(1).normal(0, 0.01, (len(x), 1))
    assert detect_dependence(x, np.sin(3 * x).sum(axis=1, keepdims=True) + noise).is_independent


@pytest.mark.parametrize("variant", ["plain", "quantised", "with time", "repeated"])
def test_a_smooth_series_is_dependent(variant):
    x, y = generate_series(1000, seed=3)
    x = {"quantised": x.round(1), "with time": np.column_stack([np.arange(1000), x])}.get(variant, x)
    copies = 2 if variant == "repeated" else 1
    dependence = detect_dependence(np.tile(x, (copies, 1)), np.tile(y, copies)[:, None])
    assert 20 <= dependence.radius <= 40  # the signals' autocorrelation falls to 1/e at lag 30
    assert_array_equal(dependence.positions[:1000], dependence.positions[-1000:])


@pytest.mark.parametrize("jitter", [0, 1e-4, 1e-3])
def test_near_duplicates_share_a_group(jitter):
    x = np.tile(RANDOM, (3, 1)) + np.random.default_rng(1).normal(0, jitter, (1800, 3))
    assert_array_equal(detect_dependence(x, x[:, :1]).positions, np.tile(np.arange(600), 3))


def test_equal_rows_with_a_binary_output_are_not_repeats():
    x = np.arange(200.0)[:, None] // 10
    assert_array_equal(find_repeated_rows(x, np.arange(200.0)[:, None] % 2), np.arange(200))


@pytest.mark.parametrize("radius", [0, 3, 10])
@pytest.mark.parametrize("protected_count", [0, 7, 290, 300])
def test_a_split_is_a_partition_with_no_dependent_pair_across_it(radius, protected_count):
    positions = np.arange(300) if radius else np.random.default_rng(0).integers(40, size=300)
    split = split_rows(Dependence(positions, radius), 60, seed=0, protected_count=protected_count)
    order = np.concatenate(split)
    assert sorted(order) == list(range(300)) and sorted(order[:protected_count]) == list(
        range(protected_count)
    )
    assert 30 <= len(split.held_out) <= 80
    assert abs(positions[split.held_out, None] - positions[split.training]).min() > radius


RAMP = np.linspace(0, 1, 201)


@pytest.mark.parametrize("second_pass", [RAMP, RAMP[::-1], RAMP[::-1] + 0.002])
@pytest.mark.parametrize("hysteresis", [0, 0.5])
def test_a_repeated_sweep_is_a_series_only_if_its_passes_disagree(second_pass, hysteresis):
    x = np.append(RAMP, second_pass)
    y = np.sin(9 * x) + np.repeat([0, hysteresis], len(RAMP)) + np.random.default_rng(0).normal(0, 0.05, 402)
    assert (detect_dependence(x[:, None], y[:, None]).radius > 0) == (hysteresis > 0)


def test_a_repeated_sparse_trajectory_is_a_series():
    phase = np.arange(1000) / 31
    x = np.column_stack([np.sin(phase), np.cos(phase), np.sin(2 * phase)])
    assert detect_dependence(x, x.sum(axis=1, keepdims=True)).radius > 0
