"""Engines predict and learn in the user's units, behind one interface: `predict`, `query` and `store`."""

from hwlwr.engines.factory import ENGINES, EngineName, create_engine, create_float_engine
from hwlwr.engines.fixed import CoreEngine, FixedEngine
from hwlwr.engines.float import FloatEngine
from hwlwr.engines.interface import (
    MISSING_INPUT,
    Engine,
    Prediction,
    PredictOptions,
    count_flags,
    predict_complete_rows,
)
from hwlwr.engines.processor import ProcessorEngine
from hwlwr.engines.rtl import RtlEngine

__all__ = [
    "ENGINES",
    "MISSING_INPUT",
    "CoreEngine",
    "Engine",
    "EngineName",
    "FixedEngine",
    "FloatEngine",
    "PredictOptions",
    "Prediction",
    "ProcessorEngine",
    "RtlEngine",
    "count_flags",
    "create_engine",
    "create_float_engine",
    "predict_complete_rows",
]
