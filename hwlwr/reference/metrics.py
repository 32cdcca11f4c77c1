"""Error measures: each is taken per output, and then as a root mean square over the outputs."""

import numpy as np
from numpy.typing import ArrayLike

from hwlwr.arrays import Floats

__all__ = ["MAX_DB", "compute_nrmse", "compute_slope_sqnr_db", "compute_sqnr_db"]

MAX_DB = 300.0  # stands for no error at all; float64 itself resolves about this much


def _as_columns(values: ArrayLike) -> Floats:
    array = np.asarray(values, float)
    return array[:, None] if array.ndim == 1 else array


def _to_decibels(ratio: float) -> float:
    return float(-20 * np.log10(max(ratio, 10 ** (-MAX_DB / 20))))


def compute_nrmse(prediction: ArrayLike, truth: ArrayLike, spread: ArrayLike | None = None) -> float:
    """Return RMS error / `spread`, by default the standard deviation of `truth`, or 1 where that is 0."""
    truth = _as_columns(truth)
    scale = (truth - truth[:1]).std(axis=0) if spread is None else np.asarray(spread, float)
    return float(np.sqrt(np.mean(((_as_columns(prediction) - truth) / np.where(scale > 0, scale, 1.0)) ** 2)))


def compute_sqnr_db(engine: ArrayLike, reference: ArrayLike, spread: ArrayLike) -> float:
    """Return `spread` / the RMS difference of `engine` from `reference`, in dB, at most `MAX_DB`."""
    return _to_decibels(compute_nrmse(engine, reference, spread))


def compute_slope_sqnr_db(engine: ArrayLike, reference: ArrayLike) -> float:
    """Return RMS slope / RMS slope error in dB, for (queries, outputs, inputs) on standardised inputs."""
    actual, expected = (np.moveaxis(np.atleast_3d(np.asarray(s, float)), 1, -1) for s in (engine, reference))
    actual, expected = actual.reshape(-1, actual.shape[-1]), expected.reshape(-1, expected.shape[-1])
    return compute_sqnr_db(actual, expected, np.sqrt(np.mean(expected**2, axis=0)))
