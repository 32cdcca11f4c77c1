import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hwlwr.reference.lookup import run_lookup
from hwlwr.reference.metrics import compute_nrmse
from hwlwr.reference.selection import refit_outputs, select_samples
from hwlwr.reference.tuning import create_initial_fit, tune_fit


def generate_rows(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    return x, np.column_stack([np.sin(2 * x[:, 0]) * x[:, 1], np.cos(x.sum(axis=1))]) + rng.normal(
        0, 0.05, (rows, 2)
    )


@pytest.mark.parametrize("local_model", ["nearest", "average", "linear", "quadratic"])
@pytest.mark.parametrize("rows", [120, 1500])
def test_selected_rows_beat_random_ones(local_model, rows):
    (x, y), (queries, truth) = generate_rows(rows), generate_rows(2000, seed=1)
    fit = tune_fit(x[:64], y[:64], create_initial_fit(2, local_model=local_model))

    def compute_error(selected):
        return compute_nrmse(run_lookup(fit, x[selected], y[selected], queries).prediction, truth)

    random = np.mean([compute_error(np.random.default_rng(seed).permutation(rows)[:64]) for seed in range(5)])
    assert compute_error(select_samples(fit, x, y, 64, seed=0)) < 0.9 * random


@pytest.mark.parametrize(
    "rows, capacity", [(0, 4), (3, 4), (5, 4), (2, 1), (9, 1), (9, 2), (9, 3), (70_000, 8), (6000, 5000)]
)
@pytest.mark.parametrize("kernel", ["power", "gaussian", "tricube"])
def test_gives_distinct_rows_repeatably_even_from_duplicates(rows, capacity, kernel):
    x, y = (part.round() for part in generate_rows(rows))
    fit = create_initial_fit(2, kernel=kernel, survivors=5)
    selected = select_samples(fit, x, y, capacity, seed=1)
    assert len(selected) == min(rows, capacity) and np.all(np.diff(selected) > 0)
    assert_array_equal(selected, select_samples(fit, x, y, capacity, seed=1))


@pytest.mark.parametrize(
    "options", [{}, {"survivors": 7}, {"local_model": "nearest"}, {"local_model": "quadratic"}]
)
def test_refitting_is_a_ridge_regression_towards_the_measurements(options):
    (x, y), fit = generate_rows(1200), create_initial_fit(2, **options)
    smoother = run_lookup(fit, x[:20], np.eye(20), x).prediction
    stacked = np.vstack([smoother, np.sqrt(0.1) * np.eye(20)]), np.vstack([y, np.sqrt(0.1) * y[:20]])
    assert_allclose(refit_outputs(fit, x[:20], y[:20], x, y), np.linalg.lstsq(*stacked)[0], atol=1e-8)
