"""Choose the metric, the ridge and optionally p, by Levenberg-Marquardt on the leave-one-out errors."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.reference.dependence import Dependence
from hwlwr.reference.fit import Fit
from hwlwr.reference.gradient import compute_errors_and_jacobian
from hwlwr.reference.lookup import estimate_lookup_work, pack_samples, predict_leave_one_out

__all__ = ["METRIC_RANGE", "create_initial_fit", "make_differentiable", "tune_fit"]

METRIC_RANGE = (1e-4, 1e4)  # √m spans 13 bits, which leaves the smallest 5 of a core's 18
_MAX_RIDGE = 1e3
_P_RANGE = (1.0, 16.0)
_MAX_STEP = 2.0  # in a logarithm
_MIN_PASSES, _MAX_PASSES = 6, 30
_PASS_WORK = 8e8  # multiply-adds in one pass over the held-out rows; fewer rows are held out beyond it
_MIN_ROWS, _MAX_ROWS = 256, 4096
_MAX_SAMPLES = 8192  # derivatives are taken on this many; a larger table only rescales the result
_RESCALE_WORK = 8e9  # multiply-adds in one pass of that rescaling, which takes fewer samples beyond it
_PRIOR = 0.3  # one over the variance of a logarithm
_MAX_PRIOR_FACTOR = 20
_STALL = 1e-3  # a relative change in squared error that is not worth another pass


def create_initial_fit(inputs: int, **fields: Any) -> Fit:
    """Return untuned settings for `inputs` standardised inputs. `fields` override any of them."""
    return Fit(**{"metric": (1.0,) * inputs, "ridge": (1e-3,) * inputs, **fields})


def make_differentiable(fit: Fit) -> Fit:
    """Return `fit`, or for the nearest model, which has no derivatives, an average with a narrow kernel."""
    if fit.local_model != "nearest":
        return fit
    return replace(fit, local_model="average", kernel="power", p=8.0, epsilon=1e-3, cutoff=None)


class _TuningRows(NamedTuple):
    x: Floats
    y: Floats
    dependence: Dependence
    weights: Floats | None

    def select_rows(self, rows: Ints) -> _TuningRows:
        weights = None if self.weights is None else self.weights[rows]
        return _TuningRows(self.x[rows], self.y[rows], self.dependence.select_rows(rows), weights)


class _Linearisation(NamedTuple):
    cost: float
    gradient: Floats
    curvature: Floats


class _Problem:
    """The leave-one-out error as a function of the point (ln metric, ln p, ln ridge)."""

    def __init__(self, data: _TuningRows, start: Fit, min_ridge: float, tune_p: bool, seed: int) -> None:
        self.x, self.y, self.dependence, self.weights = data
        self.start, self.min_ridge, self.inputs = start, min_ridge, len(start.metric)
        affordable = _PASS_WORK / estimate_lookup_work(start, len(self.x), self.y.shape[1])
        count = min(len(self.x), int(np.clip(affordable, _MIN_ROWS, _MAX_ROWS)))
        self.rows = np.sort(np.random.default_rng(seed).choice(len(self.x), count, replace=False))
        self.error_scales = np.ones((count, 1))
        if self.weights is not None:
            self.error_scales = np.sqrt(self.weights[self.rows, None] / self.weights[self.rows].mean())
        self.passes = int(np.clip(_MAX_PASSES * affordable / max(count, 1), _MIN_PASSES, _MAX_PASSES))
        self.tune_p = tune_p and start.kernel == "power"
        floor = max(min_ridge, 1e-14)
        bounds = [METRIC_RANGE] * self.inputs + [_P_RANGE] + [(floor, max(floor, _MAX_RIDGE))] * self.inputs
        self.low, self.high = np.log(bounds).T
        # Dependent rows carry less information, so the prior counts for more against them.
        blocks = self.dependence.positions[self.rows] // (self.dependence.radius + 1)
        self.prior = _PRIOR * min(max(count, 1) / max(len(np.unique(blocks)), 1), _MAX_PRIOR_FACTOR)

    def to_point(self, fit: Fit) -> Floats:
        return np.clip(np.log(np.maximum([*fit.metric, fit.p, *fit.ridge], 1e-300)), self.low, self.high)

    def to_fit(self, point: Floats) -> Fit:
        # Six digits are plenty, and keep differences in the last bit between machines out of a design.
        values = [float(f"{value:.6g}") for value in np.exp(point)]
        return replace(
            self.start,
            metric=tuple(values[: self.inputs]),
            p=values[self.inputs] if self.tune_p else self.start.p,
            ridge=tuple(max(value, self.min_ridge) for value in values[self.inputs + 1 :]),
        )

    def compute_error(self, point: Floats) -> float:
        result = predict_leave_one_out(
            self.to_fit(point), self.x, self.y, self.rows, dependence=self.dependence, weights=self.weights
        )
        return float(np.mean(((result.prediction - self.y[self.rows]) * self.error_scales) ** 2))

    def linearise_cost(self, point: Floats, prior_mean: Floats) -> _Linearisation:
        """Return the cost, with half its gradient and half its Gauss-Newton curvature.

        The cost is rows × ln(squared error), a likelihood with the noise level profiled out, plus a weak
        prior about `prior_mean` that stops settings which hardly matter from running to their bounds.
        """
        table = pack_samples(self.x, self.y)
        errors, jacobian = compute_errors_and_jacobian(
            self.to_fit(point),
            table,
            self.rows,
            with_p=self.tune_p,
            dependence=self.dependence,
            weights=self.weights,
        )
        errors = (errors * self.error_scales).ravel()
        jacobian = (jacobian * self.error_scales[..., None]).reshape(errors.size, -1)
        noise, offset = (np.sum(errors**2) + 1e-24 * errors.size) / len(self.rows), point - prior_mean
        cost = len(self.rows) * np.log(noise) + self.prior * np.sum(offset**2)
        gradient = np.einsum("ij,i", jacobian, errors) / noise + self.prior * offset
        curvature = np.einsum("ij,ik", jacobian, jacobian) / noise + self.prior * np.eye(len(point))
        return _Linearisation(float(cost), gradient, curvature)


def _search_scales(problem: _Problem) -> Floats:
    """Scale the whole metric, then the whole ridge, while that helps: the cost has several local minima."""
    best = problem.to_point(problem.start)
    best_error = problem.compute_error(best)
    index = np.arange(len(best))
    for stride in (np.log(4) * (index < problem.inputs), np.log(30) * (index > problem.inputs)):
        for direction in (1, -1):
            previous_error = best_error
            for _ in range(4):
                candidate = np.clip(best + direction * stride, problem.low, problem.high)
                if not (error := problem.compute_error(candidate)) < 0.99 * best_error:
                    break
                best, best_error = candidate, error
            if best_error < previous_error:
                break
    return best


def _minimise_cost(problem: _Problem, prior_mean: Floats) -> Floats:
    """Return the point that Levenberg-Marquardt reaches from `prior_mean`, within the bounds."""
    point, damping, stalls = prior_mean, 1e-2 * len(problem.rows), 0
    cost, gradient, curvature = problem.linearise_cost(point, prior_mean)
    for _ in range(problem.passes):
        free = np.where(gradient > 0, point > problem.low, point < problem.high)
        step = np.zeros(len(point))
        system = curvature[np.ix_(free, free)] + damping * np.eye(free.sum())
        step[free] = np.clip(-np.linalg.solve(system, gradient[free]), -_MAX_STEP, _MAX_STEP)
        candidate = np.clip(point + step, problem.low, problem.high)
        linearised = problem.linearise_cost(candidate, prior_mean)
        improvement = (cost - linearised.cost) / len(problem.rows)
        if improvement > 0 and np.isfinite(linearised.curvature).all():
            point, (cost, gradient, curvature), damping = candidate, linearised, damping / 3
        else:
            damping *= 6
        stalls = stalls + 1 if abs(improvement) < _STALL else 0
        if stalls == 2:
            break
    return point


def _solve_problem(problem: _Problem) -> Fit:
    if len(problem.x) < 3:
        return problem.to_fit(problem.to_point(problem.start))
    return problem.to_fit(_minimise_cost(problem, _search_scales(problem)))


def tune_fit(
    x: Floats,
    y: Floats,
    start: Fit,
    *,
    min_ridge: float = 1e-8,
    tune_p: bool = False,
    seed: int = 0,
    dependence: Dependence | None = None,
    weights: Floats | None = None,
) -> Fit:
    """Return `start` with the metric, ridge and optionally p that minimise the leave-one-out error.

    `x` and `y` are standardised. Each row is predicted without the rows that depend on it, and `weights`
    multiply the squared errors. A large table is subsampled with `seed`.
    """
    if dependence is None or len(x) < 2 or np.ptp(dependence.positions) <= dependence.radius:
        dependence = Dependence.create_independent(len(x))
    if start.local_model == "nearest":  # only the metric's ratios matter, so keep its scale
        average = make_differentiable(start)
        tuned = tune_fit(
            x, y, average, min_ridge=min_ridge, seed=seed, dependence=dependence, weights=weights
        )
        metric = np.multiply(tuned.metric, np.mean(start.metric) / np.mean(tuned.metric))
        return replace(start, metric=tuple(np.clip(metric, *METRIC_RANGE).tolist()), ridge=tuned.ridge)
    data = _TuningRows(x, y, dependence, weights)
    if len(x) <= _MAX_SAMPLES:
        return _solve_problem(_Problem(data, start, min_ridge, tune_p, seed))
    affordable = int(len(x) * _RESCALE_WORK / _MIN_ROWS / estimate_lookup_work(start, len(x), y.shape[1]))
    rows = np.random.default_rng(seed).choice(len(x), np.clip(affordable, _MAX_SAMPLES, len(x)), False)
    tuned = _solve_problem(_Problem(data.select_rows(rows[:_MAX_SAMPLES]), start, min_ridge, tune_p, seed))
    if len(rows) < 2 * _MAX_SAMPLES:  # the density is too similar to need another scale
        return tuned
    problem = _Problem(data.select_rows(rows), tuned, min_ridge, tune_p, seed)
    return problem.to_fit(_search_scales(problem))
