"""The intermediate values of one lookup in a local model network, as fxpmath values."""

import numpy as np
from fxpmath import Fxp
from numpy.typing import ArrayLike

from hwlwr.arrays import Ints
from hwlwr.design.formats import SLOPE_INTEGER
from hwlwr.design.lmn.dimensions import LmnDimensions
from hwlwr.design.lmn.formats import SUM_GUARD
from hwlwr.fixed.lmn.model import LmnFixedModel

__all__ = ["get_lmn_stage_formats", "trace_lookup"]


def get_lmn_stage_formats(dimensions: LmnDimensions) -> dict[str, Fxp]:
    """Return a zero in each stage's format; `.dtype` names it, as in `fxp-s18/17`."""
    formats = dimensions.formats
    total_bits = formats.operand + SUM_GUARD + dimensions.max_sum_exponent + 1
    stages = {
        "query": Fxp(0, True, formats.sample, formats.sample - 1),
        "distance": Fxp(0, True, dimensions.distance_bits, formats.exp_table),
        "local_output": Fxp(0, True, formats.operand, formats.coefficient_fraction),
        "weight": Fxp(0, True, formats.operand, formats.weight_fraction),
        "weight_sum": Fxp(0, False, dimensions.weight_sum_bits, formats.weight_fraction),
        "total": Fxp(0, True, total_bits, formats.coefficient_fraction + SUM_GUARD),
        "value": Fxp(0, True, formats.value_bits, formats.output - 1),
    }
    if dimensions.slopes:
        stages["slope"] = Fxp(0, True, formats.slope, formats.slope - SLOPE_INTEGER)
    return stages | {"answer": Fxp(0, True, formats.output, formats.output - 1)}


def _wrap_codes(codes: ArrayLike, zero: Fxp) -> Fxp:
    raw = np.asarray(codes).astype(np.int64)
    return Fxp(raw, zero.signed, zero.n_word, zero.n_frac, raw=True, rounding="around")


def trace_lookup(model: LmnFixedModel, query: Ints) -> dict[str, Fxp]:
    """Return each stage's values for one query's codes. `distance` is in log2 units; `value` is unclamped."""
    work, answers = model.inspect_lookup(query), model.predict(query[None])
    codes = {
        "query": work.inputs[:, 0],
        "distance": work.distances[:, 0],
        "local_output": work.local_outputs[..., 0],
        "weight": work.weights[:, 0],
        "weight_sum": work.weight_sums[0],
        "total": work.totals[:, 0],
        "value": work.values[:, 0],
        "slope": answers.slopes[0],
        "answer": answers.outputs[0],
    }
    formats = get_lmn_stage_formats(model.dimensions)
    return {stage: _wrap_codes(codes[stage], zero) for stage, zero in formats.items()}
