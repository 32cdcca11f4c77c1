"""The models' weights, relative to that of the nearest model."""

from hwlwr.arrays import Floats, Ints
from hwlwr.fixed.lmn.constants import Constants
from hwlwr.jit import compiled

__all__ = ["compute_weights"]


@compiled()
def compute_weights(
    c: Constants, exp_table: Ints, distances: Floats, min_distances: Floats, weights: Floats
) -> None:
    """Fill `min_distances`, and `weights` with 2**(minimum - distance)."""
    for query in range(len(min_distances)):
        min_distances[query] = distances[0, query]
    for model in range(1, c.model_count):
        for query in range(len(min_distances)):
            distance, minimum = distances[model, query], min_distances[query]
            min_distances[query] = distance if distance < minimum else minimum
    fraction_mask = (1 << c.exp_table) - 1
    for model in range(c.model_count):
        for query in range(len(min_distances)):
            excess = int(distances[model, query] - min_distances[query])
            weights[model, query] = exp_table[excess & fraction_mask] >> min(excess >> c.exp_table, c.operand)
