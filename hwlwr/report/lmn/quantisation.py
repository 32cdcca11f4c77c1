"""SQNR against word length, and the intermediate values of a network's lookups."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hwlwr.arrays import Floats
from hwlwr.artifacts.results import WordLengthSweep
from hwlwr.design.lmn.design import LmnDesign
from hwlwr.design.lmn.quantisation import Headroom
from hwlwr.errors import InputError
from hwlwr.fixed.lmn.emulator import LmnEmulator
from hwlwr.fixed.lmn.trace import trace_lookup
from hwlwr.training.lmn.formats import create_formats
from hwlwr.training.validation_set import ValidationSet

__all__ = ["sweep_network_word_lengths", "trace_network"]

_WORD_LENGTHS = range(12, 25, 2)


def sweep_network_word_lengths(design: LmnDesign, validation_set: ValidationSet) -> WordLengthSweep:
    """Measure SQNR at each value of `--bits`."""
    headroom = Headroom(*(getattr(design.formats, name) for name in Headroom._fields))
    sqnrs_db = {}
    for bits in _WORD_LENGTHS:
        with suppress(InputError):  # the headroom leaves a short word too few bits
            variant = design.replace(slopes=False, formats=create_formats({"all": bits}, headroom))
            sqnrs_db[bits] = validation_set.predict_unseen(variant).sqnr_db(design.y.spread)
    return WordLengthSweep(bits=list(sqnrs_db), curves={"Every word": list(sqnrs_db.values())})


def trace_network(design: LmnDesign, queries: Floats) -> Iterator[dict[str, Any]]:
    """Yield the fxpmath values of each stage, for each of `queries`."""
    model = LmnEmulator(design).model
    for codes in design.x.encode(queries):
        yield trace_lookup(model, codes)
