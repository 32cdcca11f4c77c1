"""The weighted sums of the local outputs, and the sum of the weights."""

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.fixed.lmn.constants import Constants
from hwlwr.jit import compiled

__all__ = ["compute_totals"]


@compiled()
def compute_totals(
    c: Constants, weights: Floats, local_outputs: Floats, weight_sums: Floats, totals: Floats
) -> None:
    """Fill `weight_sums` with Σ weight, and the (outputs, queries) `totals` with Σ weight × local output."""
    weight_sums.fill(0)
    totals.fill(0)
    for model in range(c.model_count):
        for query in range(len(weight_sums)):
            weight_sums[query] += weights[model, query]
        for output in range(c.output_count):
            for query in range(len(weight_sums)):
                product = weights[model, query] * local_outputs[model, output, query]
                totals[output, query] += np.floor(product * c.blend_factor)
