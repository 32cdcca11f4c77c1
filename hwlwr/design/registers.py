"""A core's register map: the control's registers, then the algorithm's, with addresses and reset values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hwlwr.design.algorithm import get_algorithm
from hwlwr.design.base_design import BaseDesign
from hwlwr.design.design import Design
from hwlwr.design.lmn.design import LmnDesign
from hwlwr.design.lmn.memory_map import MemoryMap
from hwlwr.design.register_spec import ADDRESS_BITS, WORD_BITS, Register, create_register_array
from hwlwr.reference.change_detector import MAX_SCORE, SCORE_BITS
from hwlwr.reference.error_limiter import LIMIT_BITS, SCALE_FRACTION_BITS
from hwlwr.reference.replacement_policy import get_default_horizon

__all__ = [
    "ADDRESS_BITS",
    "COUNTERS",
    "WORD_BITS",
    "Register",
    "create_register_map",
    "get_counters",
    "get_error_scale_bits",
    "get_horizon_bits",
    "has_sample_window",
    "list_control_registers",
    "uses_register_ram",
]

COUNTERS = {
    "queries": "queries answered",
    "stored": "samples stored",
    "replaced": "samples that replaced a stored sample",
    "clipped": "samples rejected for a value out of range",
    "skipped": "samples in range that were not stored",
}
_NETWORK_COUNTERS = {
    "queries": COUNTERS["queries"],
    "stored": "samples learnt",
    "clipped": COUNTERS["clipped"],
    "skipped": "samples in range that were not learnt",
}
_LIMITER_COUNTERS = {"limited": "samples with an error over the error limit"}


def get_counters(design: BaseDesign) -> dict[str, str]:
    """Return the descriptions of the counters that `design` has, by name and in address order."""
    if design.learning.read_only:
        return {"queries": COUNTERS["queries"]}
    counters = _NETWORK_COUNTERS if isinstance(design, LmnDesign) else COUNTERS
    return counters if design.learning.error_limit is None else counters | _LIMITER_COUNTERS


def has_sample_window(design: Design) -> bool:
    """Return whether the `slot` and `sample_*` registers exist, which needs a bus wrapper."""
    return design.bus != "stream"


def uses_register_ram(design: BaseDesign) -> bool:
    """Return whether registers are read from a RAM. It needs the extra access cycle of the sample window."""
    if isinstance(design, LmnDesign):
        return design.architecture.registers_in_ram
    return isinstance(design, Design) and design.architecture.registers_in_ram and has_sample_window(design)


def _get_horizon(design: Design) -> int:
    return design.learning.horizon or get_default_horizon(design.capacity, design.learning.policy)


def get_horizon_bits(design: Design) -> int:
    """Return the width of the `horizon` register, which holds at least 4 times the design's horizon."""
    return max(_get_horizon(design), design.capacity).bit_length() + 2


def get_error_scale_bits(design: BaseDesign) -> int:
    """Return the width of an `error_scale_N` register, whose integer part holds any error's magnitude."""
    return design.formats.output + SCALE_FRACTION_BITS


def _encode_errors(design: BaseDesign, errors: Sequence[float], fraction_bits: int = 0) -> list[int]:
    """Return each output's entry of `errors` in units of 2**-`fraction_bits` LSB, floored and saturated."""
    max_code = 2 ** (design.formats.output + fraction_bits) - 1
    pairs = zip(errors, design.y.lsb.tolist(), strict=True)
    return [int(min(error / lsb * 2**fraction_bits, max_code)) for error, lsb in pairs]


def _list_limiter_registers(design: BaseDesign, error_limit: int) -> Iterator[Register]:
    learning, scale_bits = design.learning, get_error_scale_bits(design)
    description = "a sample's error is clipped to this many error scales; 0 for no limit"
    yield Register("error_limit", LIMIT_BITS, error_limit, description)
    scales = [2**scale_bits - 1] * len(design.outputs)
    if learning.error_scales is not None:
        codes = _encode_errors(design, learning.error_scales, SCALE_FRACTION_BITS)
        scales = [max(code, 1 << SCALE_FRACTION_BITS) for code in codes]
    description = f"running median of an output's absolute error, in units of 2^-{SCALE_FRACTION_BITS} LSB"
    for register in create_register_array("error_scale", scale_bits, scales, description):
        yield replace(register, access="state")
    description = "a bit for each column, inputs first, in which a repeated value indicates a stuck sensor"
    yield Register("repeat_mask", len(design.inputs) + len(design.outputs), learning.repeat_mask, description)


def _list_detector_registers(design: Design, thresholds: Sequence[float]) -> Iterator[Register]:
    codes = _encode_errors(design, thresholds)
    description = "an output's error above its threshold raises change_score"
    yield from create_register_array("change_threshold", design.formats.output, codes, description)
    description = f"evidence that the plant has changed; {MAX_SCORE} sets adapting and 0 clears it"
    yield Register("change_score", SCORE_BITS, 0, description, access="state")
    yield Register("adapting", 1, 0, "a full memory takes samples only while this is 1", access="state")


def _list_learning_registers(design: Design) -> Iterator[Register]:
    learning, count_bits = design.learning, design.capacity.bit_length()
    yield Register("learn", 1, 1, "1 enables storing samples")
    yield Register("protected", count_bits, learning.protected, "slots below this index are never replaced")
    yield Register("forget", 1, 0, "a write discards every sample that is not protected", access="command")
    if learning.has_reservoir:
        description = "upper limit of the reservoir's count of samples seen"
        yield Register("horizon", get_horizon_bits(design), _get_horizon(design), description)
    if learning.surprise is not None:
        thresholds = _encode_errors(design, learning.surprise)
        description = "a sample is stored only if an output's error exceeds its threshold"
        yield from create_register_array("surprise", design.formats.output, thresholds, description)
    if learning.error_limit is not None:
        yield from _list_limiter_registers(design, learning.error_limit)
    if learning.change_thresholds is not None:
        yield from _list_detector_registers(design, learning.change_thresholds)


def _list_counters(design: BaseDesign) -> Iterator[Register]:
    for name, description in get_counters(design).items():
        yield Register(name, WORD_BITS, 0, description, access="counter")


def _list_network_registers(design: LmnDesign) -> Iterator[Register]:
    if not design.learning.read_only:
        yield Register("learn", 1, 1, "1 enables learning from samples")
    if design.learning.error_limit is not None:
        yield from _list_limiter_registers(design, design.learning.error_limit)
    yield from _list_counters(design)
    address_bits = MemoryMap.from_dimensions(design.dimensions).address_bits
    yield Register("parameter_address", address_bits, 0, "address of the word that `parameter` accesses")
    description = "the selected word of the parameter memory"
    yield Register("parameter", design.formats.word_bits, 0, description, signed=True, access="window")


def _list_memory_registers(design: Design, sample_count: int) -> Iterator[Register]:
    formats, count_bits = design.formats, design.capacity.bit_length()
    yield Register(
        "count",
        count_bits,
        sample_count,
        "samples in memory; a write saturates at the capacity",
        access="state",
    )
    if not design.learning.read_only:
        yield from _list_learning_registers(design)
    yield from _list_counters(design)
    if has_sample_window(design):
        yield Register("slot", count_bits, 0, "index of the slot that the sample registers access")
        widths = [formats.sample] * len(design.inputs) + [formats.output] * len(design.outputs)
        for column, bits in enumerate(widths):
            description = "a column of the selected slot, inputs first"
            yield Register(f"sample_{column}", bits, 0, description, signed=True, access="window")


def list_control_registers(
    design: BaseDesign, sample_count: int = 0, build_hash: int = 0
) -> Iterator[Register]:
    """Yield the registers outside the datapath, in address order but without addresses."""
    yield Register("build", WORD_BITS, build_hash, "a hash of the design and its samples", access="constant")
    if isinstance(design, LmnDesign):
        yield from _list_network_registers(design)
    elif isinstance(design, Design):
        yield from _list_memory_registers(design, sample_count)


def create_register_map(
    design: BaseDesign, sample_count: int = 0, build_hash: int = 0
) -> dict[str, Register]:
    """Return the registers by name, for a core that starts with `sample_count` samples.

    `build_hash` is the value of the `build` register.
    """
    registers, address = {}, 0
    control_registers = list_control_registers(design, sample_count, build_hash)
    for register in (*control_registers, *get_algorithm(design).list_registers()):
        registers[register.name] = replace(register, address=address)
        address += register.words
    return registers
