import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from hwlwr.errors import InputError
from hwlwr.reference.regressor import IllConditionedWarning, LWRegressor
from hwlwr.reference.replacement_policy import POLICIES
from tests.support.dependent_tables import generate_series


def generate_rows(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 2))
    return x, np.sin(2 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.05, rows)


@parametrize_with_checks(
    [LWRegressor(), LWRegressor(capacity=40, local_model="average", policy="least-used")]
)
def test_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_reproduces_the_nist_loess_example(shared):
    table = pd.read_csv(shared / "truth/nist_loess.csv")
    model = LWRegressor(kernel="tricube", span=1 / 3, ridge=0, tune=False).fit(table[["x"]], table.y)
    assert_allclose(model.predict(table[["x"]]), table.fit_nist, rtol=0, atol=1e-4)
    assert_allclose(model.predict(table[["x"]]), table.fit_statsmodels, rtol=0, atol=1e-9)


def test_warns_on_filip_but_not_on_a_cubic(shared):
    table = pd.read_csv(shared / "truth/nist_strd/filip.csv")
    powers = table.x.to_numpy()[:, None] ** np.arange(1, 11)
    model = LWRegressor(metric=0, ridge=0, tune=False)
    with pytest.warns(IllConditionedWarning, match="82 of 82"):
        model.fit(powers, table.y).predict(powers)
    with warnings.catch_warnings(action="error"):
        model.fit(powers[:, :3], table.y).predict(powers[:, :3])


def test_a_quadratic_and_its_slopes_are_exact_in_awkward_units():
    u, scale, offset = generate_rows(80)[0], np.array([1e-6, 1]), np.array([0, 1e9])
    y = np.column_stack([u[:, 0] * u[:, 1], 1e-5 * u[:, 0] ** 2])
    model = LWRegressor(local_model="quadratic").fit(u * scale + offset, y)
    query = np.array([[0.5, -1]]) * scale + offset
    assert_allclose(model.predict(query), [[-0.5, 0.25e-5]], rtol=1e-4)
    assert_allclose(model.slopes(query)[0] * scale / [[1], [1e-5]], [[-1, 0.5], [1, 0]], atol=1e-4)


@pytest.mark.parametrize("method, capacity", [("calibrated", None), ("calibrated", 64), ("bayesian", None)])
def test_intervals_cover_new_rows(method, capacity):
    (x, y), (queries, truth) = generate_rows(2000), generate_rows(2000, seed=1)
    low, high = LWRegressor(capacity=capacity).fit(x, 50 * y).predict_interval(queries, method=method)
    assert 0.9 < np.mean((low <= 50 * truth) & (50 * truth <= high)) < 0.98


def test_a_small_memory_is_chosen_and_refitted():
    (x, y), test = generate_rows(2000), generate_rows(1000, seed=1)
    random, selected, refitted = (
        1 - model.score(*test)
        for model in (
            LWRegressor().fit(x[:24], y[:24]),
            LWRegressor(capacity=24, refit=False).fit(x, y),
            LWRegressor(capacity=24).fit(x, y),
        )
    )
    assert refitted < selected < random


@pytest.mark.parametrize("capacity", [None, 100])
def test_learns_from_an_empty_memory_a_row_at_a_time(capacity):
    (x, y), model = generate_rows(300), LWRegressor(capacity=capacity)
    for row in range(300):
        model.partial_fit(x[[row]] * [1e4, 1e-4], y[[row]])
    queries, truth = generate_rows(500, seed=1)
    assert model.n_samples_ == (capacity or 300)
    assert model.score(queries * [1e4, 1e-4], truth) > 0.99


@pytest.mark.parametrize("policy", POLICIES)
def test_policies_follow_a_change_and_keep_protected_rows(policy):
    (x, y), (later, shifted) = generate_rows(50), generate_rows(1500, seed=1)
    model = LWRegressor(capacity=60, protected=5, policy=policy, error_limit=None).fit(x, y)
    settings = model.fit_
    model = pickle.loads(pickle.dumps(model)).partial_fit(later, shifted + 10)
    stored_x, stored_y = model.samples()
    assert_allclose(stored_x[:5], x[:5])
    assert model.fit_ == settings and len(stored_x) == 60
    assert np.sum(stored_y > 5) == 10 if policy == "freeze" else np.sum(stored_y > 5) >= 50


def test_only_surprises_are_stored_and_the_callers_arrays_are_untouched():
    x, y = generate_rows(300)
    model = LWRegressor(surprise=0.5, standardise=False, capacity=300, policy="oldest", error_limit=None).fit(
        x, y
    )
    model.partial_fit([[0, 0], [1, 1]], [0.1, 7])
    assert_allclose(model.samples()[1][:, 0], [7, *y[1:]])
    assert_array_equal(x, generate_rows(300)[0])


@pytest.mark.parametrize(
    "settings, quoted",
    [
        ({"kernel": "box"}, "'box'"),
        ({"p": -1}, "-1"),
        ({"metric": [1, 2, 3]}, r"\[1, 2, 3\]"),
        ({"ridge": [1, np.nan]}, "nan"),
        ({"capacity": 4, "protected": 9}, "9"),
    ],
)
def test_bad_settings_are_quoted(settings, quoted):
    with pytest.raises(InputError, match=quoted):
        LWRegressor(**settings).fit(*generate_rows(10))


def test_plain_arrays_get_the_same_predictions_and_errors_as_any_table():
    x, y = generate_rows(40)
    model = LWRegressor().fit(x, y)
    assert_array_equal(model.predict(x), model.predict(x.tolist()))
    for queries, message in [
        (x[:, :1], "2 features"),
        (x * np.nan, "NaN"),
        (x[:0], "0 sample"),
        (x[0], "2D"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(queries)
    with pytest.warns(UserWarning, match="feature names"):
        model.fit(pd.DataFrame(x, columns=["a", "b"]), y).predict(x)


@pytest.mark.parametrize("capacity", [None, 45])
def test_each_stored_row_shows_in_the_next_answer(capacity):
    (x, y), (later, measured) = generate_rows(40), generate_rows(12, seed=1)
    model = LWRegressor(local_model="nearest", capacity=capacity, policy="nearest").fit(x, y)
    for row, value in zip(later, measured, strict=True):
        assert model.partial_fit([row], [value]).predict([row]) == pytest.approx(value)
    assert model.n_samples_ == (capacity or 52)


def test_too_many_terms_are_refused():
    with pytest.raises(InputError, match="20301 terms"):
        LWRegressor(local_model="quadratic").fit(np.eye(200), np.arange(200))


def measure_coverage(model, queries, truth):
    low, high = model.predict_interval(queries)
    return np.mean((low <= truth) & (truth <= high), axis=0)


@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_duplicate_rows_change_neither_error_nor_coverage(jitter):
    (x, y), test = generate_rows(100), generate_rows(1000, seed=1)
    single = LWRegressor().fit(x, y)
    double = LWRegressor().fit(
        np.vstack([x, x + np.random.default_rng(2).normal(0, jitter, x.shape)]), [*y, *y]
    )
    assert 1 - double.score(*test) == pytest.approx(1 - single.score(*test), rel=0.1)
    assert measure_coverage(double, *test) == pytest.approx(measure_coverage(single, *test), abs=0.05)


def test_intervals_cover_a_second_time_series():
    series, second = generate_series(1000, seed=1), generate_series(2000, seed=2)
    assert measure_coverage(LWRegressor().fit(*series), *second) >= 0.85
    assert measure_coverage(LWRegressor(split="random").fit(*series), *second) < 0.5


def test_intervals_cover_new_groups():
    def generate_groups(seed):
        rng, (x, y) = np.random.default_rng(seed), generate_rows(60, seed)
        return x.repeat(5, axis=0) + rng.normal(0, 0.05, (300, 2)), (y + rng.normal(size=60)).repeat(5)

    model = LWRegressor().fit(*generate_groups(0), groups=np.arange(300) // 5)
    assert measure_coverage(model, *generate_groups(1)) >= 0.85


def test_each_output_is_calibrated_separately():
    def generate_outputs(row_count, seed):
        x, y = generate_rows(row_count, seed)
        return x, np.column_stack(
            [np.sin(3 * x[:, 0]), y, np.random.default_rng(seed).standard_t(2, row_count)]
        )

    coverage = measure_coverage(LWRegressor().fit(*generate_outputs(500, 0)), *generate_outputs(2000, 1))
    assert np.all((coverage > 0.9) & (coverage < 0.98))


@pytest.mark.parametrize("idle_rows", [200, 2000])
def test_partial_fit_recovers_from_an_idle_start(idle_rows):
    time = np.arange(-idle_rows, 2000)
    x = np.column_stack([np.sin(time / 50), 1000 * np.cos(time / 31)]) * (time >= 0)[:, None]
    x += np.random.default_rng(0).normal(0, 1e-3, x.shape)
    y, model = np.sin(3 * x[:, 0]) + x[:, 1] / 1000, LWRegressor(capacity=128)
    for start in range(0, len(x), 20):
        model.partial_fit(x[start : start + 20], y[start : start + 20])
    assert model.score(x[idle_rows:], y[idle_rows:]) > 0.98


def test_a_given_metric_or_ridge_is_kept():
    x, y = generate_rows(50)
    assert LWRegressor(metric=[1, 2]).fit(x, y).fit_.metric == (1, 2)
    assert LWRegressor(metric=[1, 2], tune=True).fit(x, y).fit_.metric != (1, 2)
    fit = LWRegressor(ridge=0.1).fit(x, y).fit_
    assert fit.ridge == (0.1, 0.1) and fit.metric != (1, 1)


@pytest.mark.parametrize("row_count", [50, 300])
def test_the_first_rows_are_protected_in_a_selected_memory(row_count):
    x, y = generate_rows(row_count)
    stored = np.hstack(LWRegressor(capacity=32, protected=10).fit(x, y).samples())
    assert_allclose(stored[:10], np.column_stack([x, y])[:10])


def test_an_index_in_another_order_is_refused():
    x, y = generate_rows(20)
    with pytest.raises(InputError, match="different orders"):
        LWRegressor().fit(pd.DataFrame(x).sort_values(0), pd.Series(y))
