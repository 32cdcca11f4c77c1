"""The ask-and-tell optimiser."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from hwlwr.arrays import Floats
from hwlwr.errors import InputError
from hwlwr.optimise.acquisition import METHODS, Method, compute_acquisition
from hwlwr.optimise.space import Parameter, Space
from hwlwr.optimise.surrogate import Surrogate, get_default_width
from hwlwr.reference.bayes import Posterior
from hwlwr.reference.fit import LocalModel

__all__ = ["Optimiser", "Optimum"]

_UNIFORM_CANDIDATE_COUNT = 64  # drawn from the whole region
_LOCAL_CANDIDATE_COUNT = 48  # drawn around the best candidates, at each step size
_STEP_SIZES = (0.2, 0.07, 0.02)
_ELITE_COUNT = 4
_INCUMBENT_POOL_SIZE = 64  # the best trials, among which the model's current maximum is located
_MAX_QUADRATIC_INPUTS = 20  # a quadratic's solve time grows with the sixth power of the input count
_CLIP_FACTOR = 3.0  # scores are clipped at median − _CLIP_FACTOR × (best − median)
_REGION_SCALES = (1.0, 0.5, 0.25)  # used in rotation; the kernel width scales by the square root
_OPTIMUM_SCALES = (1.0, 0.36, 0.12)  # compared by `best`
_TRUST_RADIUS = 0.35  # times the scale: the half-width of a trust region around the incumbent


class Optimum(NamedTuple):
    """The predicted optimum: its location, its predicted value, and an interval for that value."""

    point: Floats
    value: float
    low: float
    high: float


class Optimiser:
    """Finds the maximum (or minimum) of a noisy function: `ask` for a point, evaluate it, `tell` the value.

    The first `initial` points are a Latin hypercube. After that `method` selects each point, in rotation from
    the whole space and from two trust regions around the incumbent. `tell` accepts points that `ask` did not
    return, and several points may be pending at once. The same seed and calls give the same points.

    `width` fixes the Gaussian kernel's width as a fraction of each range and disables the trust regions; by
    default the width shrinks as trials accumulate. `repeats=False` avoids evaluated points, for a function
    without noise.
    """

    def __init__(
        self,
        bounds: Sequence[Parameter | tuple[float, float]],
        *,
        method: Method = "optex",
        minimise: bool = False,
        local_model: LocalModel | None = None,
        width: float | None = None,
        initial: int | None = None,
        repeats: bool = True,
        seed: int = 0,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
        if local_model not in (None, "average", "linear", "quadratic"):
            raise InputError(f"the local model must be average, linear or quadratic, not {local_model!r}")
        if width is not None and not 1e-3 <= width < np.inf:
            raise InputError(
                f"the kernel's width must be a fraction of the range, at least 0.001, not {width!r}"
            )
        self.space, self.method, self.width, self.seed = Space(bounds), method, width, seed
        self.repeats, input_count = repeats, len(self.space)
        self.local_model: LocalModel = local_model or (
            "quadratic" if input_count <= _MAX_QUADRATIC_INPUTS else "linear"
        )
        self.initial = max(2 * input_count + 2 if initial is None else initial, 1)
        self.points, self.values = np.empty((0, input_count)), np.empty(0)
        self._sign = -1.0 if minimise else 1.0
        self._rng = np.random.default_rng(seed)
        strata = self._rng.permuted(np.tile(np.arange(self.initial), (input_count, 1)), axis=1).T
        self._initial_points = (strata + self._rng.random(strata.shape)) / self.initial
        self._pending: list[Floats] = []

    def ask(self) -> Floats:
        """Return the next point to evaluate. Integer parameters are floats with integer values."""
        trial_index = len(self.values) + len(self._pending)
        if trial_index < self.initial:
            unit_point = self._initial_points[trial_index]
        elif not np.isfinite(self.values).any():
            unit_point = self._rng.random(len(self.space))
        else:
            unit_point = self._propose_point(
                1.0 if self.width else _REGION_SCALES[trial_index % len(_REGION_SCALES)]
            )
        self._pending.append(point := self.space.from_unit(unit_point))
        return point.copy()

    def tell(self, point: ArrayLike, value: float) -> None:
        """Record a trial. A failed trial (`value` NaN or infinite) counts as the worst value so far."""
        if len(self.space.to_unit(point)) != 1:
            raise InputError(f"tell takes one point at a time, not {point!r}")
        point, value = np.ravel(point), float(value)
        self.points, self.values = np.vstack([self.points, point]), np.append(self.values, value)
        for index, pending_point in enumerate(self._pending):
            if np.allclose(pending_point, point, rtol=1e-6, atol=0):
                del self._pending[index]
                break

    def run(self, function: Callable[[Floats], float], trials: int) -> Self:
        """Ask, call `function` and tell, `trials` times."""
        for _ in range(trials):
            point = self.ask()
            self.tell(point, function(point.copy()))
        return self

    def predict(self, points: ArrayLike, trials: int | None = None) -> Posterior:
        """Return the posterior of the function at `points`, given all trials or only the first `trials`."""
        posterior = self._fit_surrogate(len(self.values[:trials])).predict(self.space.to_unit(points))
        return posterior._replace(mean=self._sign * posterior.mean)

    def best(self, level: float = 0.95) -> Optimum:
        """Return the point with the best lower confidence bound, which need not be an evaluated point.

        A wide kernel is biased and a narrow one is noisy, so several widths are compared. `level` is the
        confidence level of the returned interval.
        """
        candidates = []
        for scale in (1.0,) if self.width else _OPTIMUM_SCALES:
            surrogate = self._fit_surrogate(len(self.values), scale)
            unit_point = self._maximise_score(
                partial(_predict_lower_bound, surrogate), surrogate.points, np.random.default_rng(self.seed)
            )
            candidates.append((surrogate.predict(unit_point[None]), unit_point))
        posterior, unit_point = candidates[
            np.argmax([_get_lower_bound(posterior, 0.95) for posterior, _ in candidates])
        ]
        low, high = sorted(self._sign * float(bound[0]) for bound in posterior.interval(level))
        return Optimum(self.space.from_unit(unit_point), self._sign * float(posterior.mean[0]), low, high)

    def _propose_point(self, scale: float) -> Floats:
        """Return the unit-cube point of highest acquisition. A `scale` below 1 selects a trust region."""
        surrogate = self._fit_surrogate(len(self.values), scale, self._pending)
        best_points = surrogate.points[
            np.argsort(-self._get_clipped_scores(len(self.values)), kind="stable")[:_INCUMBENT_POOL_SIZE]
        ]
        posterior = surrogate.predict(best_points)
        best_value, incumbent = (
            float(posterior.mean.max()),
            best_points[_get_lower_bound(posterior, 0.5).argmax()],
        )
        evaluated = set() if self.repeats else {point.tobytes() for point in surrogate.points}

        def compute_score(points: Floats) -> Floats:
            is_repeat = [point.tobytes() in evaluated for point in points]
            return np.where(
                is_repeat, -np.inf, compute_acquisition(self.method, surrogate.predict(points), best_value)
            )

        if scale == 1:
            return self._maximise_score(compute_score, best_points[: 4 * _ELITE_COUNT], self._rng)
        radius = np.maximum(_TRUST_RADIUS * scale, self.space.resolution)
        region = np.clip(incumbent - radius, 0, 1), np.clip(incumbent + radius, 0, 1)
        unit_point = self._maximise_score(compute_score, incumbent[None], self._rng, region)
        return self._propose_point(1.0) if unit_point.tobytes() in evaluated else unit_point

    def _get_clipped_scores(self, trial_count: int) -> Floats:
        """Return the first `trial_count` values, signed so that larger is better, with failures as the worst.

        Very poor values are clipped; one large penalty would otherwise hide the differences among good
        trials.
        """
        scores = self._sign * self.values[:trial_count]
        finite = scores[np.isfinite(scores)]
        median, floor = np.quantile(finite[: max(self.initial, 8)], 0.5, method="higher"), finite.min()
        if finite.max() > median:
            floor = max(floor, median - _CLIP_FACTOR * (finite.max() - median))
        return np.asarray(np.where(np.isfinite(scores), np.maximum(scores, floor), floor))

    def _fit_surrogate(
        self, trial_count: int, scale: float = 1.0, pending: Sequence[Floats] = ()
    ) -> Surrogate:
        if not np.isfinite(self.values[:trial_count]).any():
            raise InputError("there is no model yet; tell at least one trial with a finite value")
        points, scores = self.space.to_unit(self.points[:trial_count]), self._get_clipped_scores(trial_count)
        if pending:  # constant liar: the median score at each pending point moves the next proposal away
            points = np.vstack([points, self.space.to_unit(np.array(pending))])
            scores = np.append(scores, np.full(len(pending), np.median(scores)))
        width = self.width or get_default_width(trial_count, int(np.sum(self.space.low < self.space.high)))
        return Surrogate(points, scores, self.local_model, width * scale**0.5)

    def _maximise_score(
        self,
        compute_score: Callable[[Floats], Floats],
        start_points: Floats,
        rng: np.random.Generator,
        region: tuple[Floats | float, Floats | float] = (0.0, 1.0),
    ) -> Floats:
        """Maximise `compute_score` over `region` by uniform sampling, then shrinking random perturbations."""
        input_count, (low, high) = len(self.space), region
        points = np.vstack(
            [
                start_points,
                self.space.snap_to_grid(rng.uniform(low, high, (_UNIFORM_CANDIDATE_COUNT, input_count))),
            ]
        )
        scores = compute_score(points)
        for step in _STEP_SIZES:
            best_points = points[
                np.argsort(-scores, kind="stable")[rng.integers(_ELITE_COUNT, size=_LOCAL_CANDIDATE_COUNT)]
            ]
            perturbations = rng.normal(
                0, np.maximum(step * (high - low), self.space.resolution / 2), best_points.shape
            )
            is_perturbed = rng.random(best_points.shape) < max(0.3, 2 / input_count)
            new_points = self.space.snap_to_grid(
                np.clip(best_points + is_perturbed * perturbations, low, high)
            )
            points, scores = np.vstack([points, new_points]), np.append(scores, compute_score(new_points))
        return np.asarray(points[scores.argmax()])


def _predict_lower_bound(surrogate: Surrogate, points: Floats) -> Floats:
    return _get_lower_bound(surrogate.predict(points), 0.8)


def _get_lower_bound(posterior: Posterior, level: float) -> Floats:
    lower_bound, _ = posterior.interval(level)
    return lower_bound
