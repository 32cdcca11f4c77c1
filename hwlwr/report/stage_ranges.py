"""How much of its word each stage of a datapath uses."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.artifacts.build_data import BuildData
from hwlwr.artifacts.results import StageRange

__all__ = ["measure_stage_ranges", "select_traced_queries"]

_TRACED_ROWS = 8  # of each kind of query
_MAX_FULLY_TRACED_SAMPLES = 4096  # with a larger memory, one query of each kind is traced


def select_traced_queries(build: BuildData) -> Floats:
    """Return the most extreme validation queries, and some of the near queries."""
    design, validation_set = build.design, build.validation_set
    validation_queries = validation_set.get_queries(design)
    extreme_rows = np.argsort(-abs(design.x.standardise(validation_queries)).max(axis=1))[:_TRACED_ROWS]
    queries = np.vstack(
        [validation_queries[extreme_rows], validation_set.get_near_queries(design)[:_TRACED_ROWS]]
    )
    return queries[::_TRACED_ROWS] if len(build.samples.x) > _MAX_FULLY_TRACED_SAMPLES else queries


def _get_max_code(values: Any) -> int:
    """Return the largest magnitude in an fxpmath array. A negative code counts as its ones' complement."""
    magnitudes = np.maximum(values.val, -1 - values.val) if values.signed else values.val
    return int(magnitudes.max(initial=0))


def measure_stage_ranges(traces: Iterable[dict[str, Any]]) -> list[StageRange]:
    """Return each stage's peak over `traces`, each of which has a lookup's fxpmath values by stage."""
    words: dict[str, Any] = {}
    max_codes: dict[str, int] = defaultdict(int)
    for stages in traces:
        for name, values in stages.items():
            words[name], max_codes[name] = values, max(max_codes[name], _get_max_code(values))
    return [
        StageRange(
            name=name,
            format=word.dtype,
            bits=word.n_word,
            limit=float(word.upper),
            used_bits=max_codes[name].bit_length() + int(word.signed),
            max_magnitude=math.ldexp(max_codes[name], -word.n_frac),
        )
        for name, word in words.items()
    ]
