"""A robot with nine sonars before a doorway. The area, sectors and counts are Dubrawski's; the rest is ours.

The doorway's centre is the origin, and the robot stands at negative y, roughly facing it. Lengths are metres.
"""

import numpy as np

from hwlwr.arrays import Floats, Ints

__all__ = ["AREA", "SAMPLE_COUNT", "SECTORS", "WALLS", "compute_ranges", "generate_samples"]

SAMPLE_COUNT = 5177
SECTORS = (7, 4)  # across and in depth
AREA = np.array([[-0.75, -2.0], [0.75, -1.0]])  # two opposite corners
WALLS = np.array(
    [
        [[-1.8, 0.0], [-0.45, 0.0]],
        [[0.45, 0.0], [2.2, 0.0]],
        [[-0.45, 0.0], [-0.45, 0.2]],  # the jambs
        [[0.45, 0.0], [0.45, 0.2]],
        [[-1.8, 0.0], [-1.8, -4.0]],
        [[2.2, 0.0], [2.2, -4.0]],
        [[-4.0, 2.0], [4.0, 2.0]],  # the far side of the corridor
    ]
)

_BEARINGS = np.radians(np.linspace(-90, 90, 9))
_CONE = np.radians(np.linspace(-12.5, 12.5, 5))
_MAX_RANGE = 4.0
_MAX_INCIDENCE = np.radians(60)  # from the wall's normal; beyond it no echo returns
_HEADING_NOISE, _RANGE_NOISE, _DROPOUT_RATE = np.radians(5), 0.02, 0.01


def compute_ranges(positions: Floats, headings: Floats) -> Floats:
    """Return (positions, 9) noise-free ranges, left to right: each cone's nearest echo. Heading 0 is +y."""
    angles = (headings[:, None, None] + _BEARINGS[:, None] + _CONE)[..., None]
    ray_x, ray_y = np.sin(angles), np.cos(angles)
    wall_x, wall_y = (WALLS[:, 1] - WALLS[:, 0]).T
    offset_x, offset_y = np.moveaxis(WALLS[:, 0] - positions[:, None, None, None], -1, 0)
    cross_product = ray_x * wall_y - ray_y * wall_x
    with np.errstate(divide="ignore", invalid="ignore"):
        distance, wall_fraction = (
            (offset_x * wall_y - offset_y * wall_x) / cross_product,
            (offset_x * ray_y - offset_y * ray_x) / cross_product,
        )
    distance = np.where((distance > 0) & (wall_fraction >= 0) & (wall_fraction <= 1), distance, np.inf)
    is_nearest = distance == distance.min(axis=-1, keepdims=True)
    detected = is_nearest & (np.abs(cross_product) >= np.cos(_MAX_INCIDENCE) * np.hypot(wall_x, wall_y))
    return np.asarray(np.minimum(np.where(detected, distance, np.inf).min(axis=(-1, -2)), _MAX_RANGE))


def generate_samples(count: int = SAMPLE_COUNT, *, seed: int = 0) -> tuple[Floats, Ints]:
    """Return noisy ranges at uniformly drawn positions, and the sector of each position."""
    rng = np.random.default_rng(seed)
    fractions = rng.random((count, 2))
    ranges = compute_ranges(AREA[0] + fractions * (AREA[1] - AREA[0]), rng.normal(0, _HEADING_NOISE, count))
    ranges += rng.normal(0, _RANGE_NOISE, ranges.shape)
    ranges[rng.random(ranges.shape) < _DROPOUT_RATE] = _MAX_RANGE
    column, row = (fractions * SECTORS).astype(np.int64).T
    return np.minimum(ranges, _MAX_RANGE), row * SECTORS[0] + column
