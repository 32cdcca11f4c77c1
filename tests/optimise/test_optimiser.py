import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor

from hwlwr.errors import InputError
from hwlwr.optimise import METHODS, Optimiser, Parameter, plot_contours, stochastic_validation
from hwlwr.optimise.acquisition import compute_expected_improvement
from hwlwr.reference.bayes import Posterior


def add_noise(function, noise, seed=0):
    rng = np.random.default_rng(seed)
    return lambda point: function(point) + rng.normal(0, noise)


def evaluate_quadratic(point):
    return float(np.sum((point - np.linspace(-1, 1, len(point))) ** 2))


def evaluate_bimodal(point):
    return np.exp(-np.sum((point - [0.75, 0.3]) ** 2) / 0.03) + 0.6 * np.exp(
        -np.sum((point - [0.25, 0.7]) ** 2) / 0.08
    )


@pytest.mark.parametrize("mean, freedom", [(-1.0, 1.6), (0.3, 4.0), (2.0, 50.0)])
def test_expected_improvement_matches_quadrature(mean, freedom):
    posterior = Posterior(*(np.array([value]) for value in (mean, 0.7, 0.0, freedom)))
    expected = stats.t(freedom, mean, 0.7).expect(lambda value: value - 0.5, lb=0.5)
    assert compute_expected_improvement(posterior, 0.5)[0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_optimiser_minimises_noisy_quadratic(method):
    best = (
        Optimiser([(-3, 3)] * 3, method=method, minimise=True)
        .run(add_noise(evaluate_quadratic, 0.3), 70)
        .best()
    )
    assert evaluate_quadratic(best.point) < 0.3  # the noise; a random point averages 11
    assert best.low < best.value < best.high and abs(best.value - evaluate_quadratic(best.point)) < 0.5


@pytest.mark.parametrize("method", ["iemax", "optex"])
def test_optimiser_escapes_local_maximum(method):
    runs = [
        Optimiser([(0, 1)] * 2, method=method, seed=s).run(add_noise(evaluate_bimodal, 0.05, s), 70)
        for s in range(5)
    ]
    assert sum(evaluate_bimodal(run.best().point) > 0.9 for run in runs) >= 4


def test_optimiser_searches_integers_without_repeats():
    target = np.array([9, 12, 20, 15, 10, 18, 14, 22])
    optimiser = Optimiser([Parameter(8, 24, integer=True)] * 8, minimise=True, repeats=False)
    optimiser.run(lambda point: np.sum((point - target) ** 2), 120)
    assert len(np.unique(optimiser.points, axis=0)) == 120
    assert optimiser.values.min() <= 3


def test_optimiser_handles_logarithmic_and_fixed_parameters():
    optimiser = Optimiser([Parameter(1e-8, 1, log=True), (5, 5)], minimise=True)
    best = optimiser.run(lambda point: (np.log10(point[0]) + 6) ** 2, 30).best()
    assert_allclose(best.point, [1e-6, 5], rtol=0.5)


@pytest.mark.parametrize("penalty", [np.nan, np.inf, 1e12])
def test_failures_and_penalties_do_not_hide_the_optimum(penalty):
    optimiser = Optimiser([(-3, 3)] * 2, minimise=True)
    assert (
        evaluate_quadratic(
            optimiser.run(lambda point: penalty if point[0] > 1.5 else evaluate_quadratic(point), 60)
            .best()
            .point
        )
        < 0.2
    )


def test_optimiser_handles_constant_function_and_exhausted_space():
    optimiser = Optimiser([Parameter(0, 2, integer=True)], repeats=False).run(lambda point: 7.0, 10)
    assert set(optimiser.points[:, 0]) == {0, 1, 2}
    assert optimiser.best().value == pytest.approx(7)


def test_pending_points_are_distinct_and_reproducible():
    batches = []
    for _ in range(2):
        optimiser = Optimiser([(0, 1)] * 2, seed=4).run(evaluate_bimodal, 20)
        batches.append(np.array([optimiser.ask() for _ in range(6)]))
        optimiser.best()
    assert_array_equal(*batches)
    assert len(np.unique(batches[0].round(2), axis=0)) == 6


def test_invalid_arguments_raise_and_record_no_trial():
    optimiser = Optimiser([(0, 1)] * 2)
    for invalid_call, message in [
        (lambda: Optimiser([(2, 1)]), "2 to 1"),
        (lambda: Optimiser([]), "at least one"),
        (lambda: Optimiser([(0, 1)], method="best"), "'best'"),
        (lambda: Parameter(0, 1, log=True), "above 0"),
        (lambda: optimiser.tell([0.5, 3], 1), "3"),
        (lambda: optimiser.tell([0.5], 1), "2 values"),
        (optimiser.best, "no model yet"),
    ]:
        with pytest.raises(InputError, match=message):
            invalid_call()
    assert len(optimiser.points) == len(optimiser.values) == 0


def test_stochastic_validation_tunes_an_estimator():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (300, 1))
    y = np.sin(2 * x[:, 0]) + rng.normal(0, 0.5, 300)
    parameters = [Parameter(1, 200, integer=True, log=True, name="n_neighbors")]
    score = stochastic_validation(KNeighborsRegressor(), parameters, x, y)
    assert score([5]) != score([5])
    assert 5 <= Optimiser(parameters).run(score, 40).best().point[0] <= 45
    with pytest.raises(InputError, match="no parameter 'k'"):
        stochastic_validation(KNeighborsRegressor(), [Parameter(1, 2, name="k")], x, y)


def test_contour_panels_show_their_trial_counts():
    optimiser = Optimiser([Parameter(0, 1, name=r"$\cost$"), (0, 1)]).run(evaluate_bimodal, 24)
    figure = plot_contours(optimiser, [6, 24])
    assert [len(panel.lines[0].get_xdata()) for panel in figure.axes[:2]] == [6, 24]
    figure.savefig(io.BytesIO(), format="png")
    with pytest.raises(InputError, match="from 1 to 24"):
        plot_contours(optimiser, [25])
