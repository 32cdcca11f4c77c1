"""Stochastic validation: each trial scores an estimator on one random split."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.errors import InputError
from hwlwr.optimise.space import Parameter

__all__ = ["stochastic_validation"]


def stochastic_validation(
    estimator: Any,
    parameters: Sequence[Parameter],
    X: Any,
    y: Any,
    *,
    folds: int = 5,
    scoring: str | Callable[..., float] | None = None,
    seed: int = 0,
) -> Callable[[Floats], float]:
    """Return a function for `Optimiser.run` that scores a scikit-learn estimator at `parameters`.

    Each call holds out a new random 1/`folds` of the rows. It needs one fit where K-fold validation needs
    `folds`, and the surrogate model averages out the extra noise.
    """
    from sklearn.base import clone
    from sklearn.model_selection import ShuffleSplit, cross_val_score

    if folds < 2:
        raise InputError(f"folds must be at least 2, not {folds!r}")
    valid_names = estimator.get_params()
    for parameter in parameters:
        if parameter.name not in valid_names:
            raise InputError(
                f"the estimator has no parameter {parameter.name!r}; it has {', '.join(valid_names)}"
            )
    rng = np.random.RandomState(seed)

    def score_point(point: Floats) -> float:
        pairs = zip(parameters, point, strict=True)
        settings = {
            parameter.name: int(value) if parameter.integer else float(value) for parameter, value in pairs
        }
        split = ShuffleSplit(1, test_size=1 / folds, random_state=rng)
        candidate = clone(estimator).set_params(**settings)
        return float(cross_val_score(candidate, X, y, cv=split, scoring=scoring, error_score="raise")[0])

    return score_point
