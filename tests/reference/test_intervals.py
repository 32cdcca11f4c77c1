import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from hwlwr.errors import InputError
from hwlwr.reference.bayes import compute_posterior
from hwlwr.reference.fit import Fit
from hwlwr.reference.intervals import calibrate_intervals, compute_half_width
from hwlwr.reference.lookup import run_lookup
from hwlwr.reference.tuning import create_initial_fit, tune_fit


def generate_heteroscedastic_rows(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 2))
    return x, np.sin(2 * x[:, :1]) + rng.normal(size=(rows, 1)) * (0.25 + 0.1 * x[:, :1])


def test_a_worked_example_and_an_empty_memory():
    widths = compute_half_width([4, 0], [0.25, 0], [[5.0], [0]], 2)
    assert widths[:, 0] == pytest.approx([2 * 1.959964 * 1.25, np.inf])
    with pytest.raises(InputError, match="not 95"):
        compute_half_width([4], [1], [[1]], 1, level=95)


@pytest.mark.parametrize("local_model", ["nearest", "average", "linear"])
@pytest.mark.parametrize("held_out", [None, generate_heteroscedastic_rows(800, 2)])
def test_calibrated_intervals_cover_new_rows(local_model, held_out):
    (x, y), (queries, truth) = generate_heteroscedastic_rows(600, 0), generate_heteroscedastic_rows(3000, 1)
    fit = tune_fit(x, y, create_initial_fit(2, local_model=local_model))
    result = run_lookup(fit, x, y, queries)
    widths = compute_half_width(
        result.support, result.leverage, result.residual, calibrate_intervals(fit, x, y, held_out=held_out)
    )
    assert 0.92 < np.mean(abs(result.prediction - truth) <= widths) < 0.975
    if local_model == "linear":
        assert widths[queries[:, 0] > 1].mean() > 2 * widths[queries[:, 0] < -1].mean()


def test_the_posterior_follows_moore_and_schneiders_formulas():
    (x, y), query = generate_heteroscedastic_rows(30, 0), np.array([1.0, 2.5])
    fit = Fit(metric=(1.0, 1.0), ridge=(0.3, 0.3), kernel="gaussian", absolute_ridge=True)
    v, z = np.exp(-np.sum((x - query) ** 2, axis=1)), np.column_stack([np.ones(30), x - query])
    covariance = np.linalg.inv(0.3 * np.eye(3) + z.T * v @ z)
    beta, freedom = covariance @ (z.T * v @ y[:, 0]), 1.6 + v.sum()
    noise = (0.002 + (y[:, 0] - z @ beta) * v @ y[:, 0]) / freedom
    posterior = compute_posterior(run_lookup(fit, x, y, query[None]), np.array([v.max()]), 0.3)
    for of_sample in (False, True):
        expected = stats.t.interval(0.9, freedom, beta[0], np.sqrt(noise * (covariance[0, 0] + of_sample)))
        assert_allclose(np.ravel(posterior.interval(0.9, of_sample=of_sample)), expected)
