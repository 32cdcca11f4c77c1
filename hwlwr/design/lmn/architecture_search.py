"""The architectures of a local model network that are worth building."""

from dataclasses import replace
from itertools import product

from hwlwr.design.integer_math import ceil_div
from hwlwr.design.lmn.architecture import LmnArchitecture
from hwlwr.design.lmn.dimensions import LmnDimensions
from hwlwr.design.lmn.latency import get_initiation_interval, get_latency

__all__ = ["list_architectures"]


def _list_lane_counts(item_count: int) -> list[int]:
    """Return the minimum lane count for each possible number of groups."""
    return sorted({ceil_div(item_count, group_count) for group_count in range(1, item_count + 1)})


def list_architectures(dimensions: LmnDimensions) -> list[LmnArchitecture]:
    """Return the Pareto front of multipliers, latency and initiation interval, by increasing multipliers."""
    counts = dimensions.model_count, dimensions.input_count, dimensions.output_count
    candidates = [
        replace(
            dimensions,
            architecture=LmnArchitecture(model_lanes=models, input_lanes=inputs, output_lanes=outputs),
        )
        for models, inputs, outputs in product(*map(_list_lane_counts, counts))
    ]
    candidates.sort(
        key=lambda each: (each.multiplier_count, get_latency(each), get_initiation_interval(each))
    )
    front: dict[LmnArchitecture, tuple[int, int]] = {}
    for candidate in candidates:
        latency, interval = get_latency(candidate), get_initiation_interval(candidate)
        if all(
            latency < other_latency or interval < other_interval
            for other_latency, other_interval in front.values()
        ):
            front[candidate.architecture] = latency, interval
    return list(front)
