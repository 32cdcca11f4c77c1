"""A chip with a listing loaded: its memory, its counters, and a timeout for infinite loops."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hwlwr.arrays import Floats
from hwlwr.errors import InputError
from hwlwr.processors.assembly import Image, ListingError, create_record_type, create_records

__all__ = ["MEMORY_WORDS", "RETURNED", "RUNNING", "Machine", "TimingRules", "Words"]

Words = NDArray[np.uint32]

MEMORY_WORDS = 1 << 24  # zeroed pages cost nothing until they are touched
RUNNING, RETURNED = range(2)  # any other status is a fault

_STEPS_PER_SLICE = 10_000_000  # compiled code returns to Python this often, so that Ctrl-C works


@dataclass(frozen=True, kw_only=True)
class TimingRules:
    """Base class of a chip's timing: `clock_mhz`, and the non-negative integer fields of a subclass."""

    clock_mhz: float

    def __post_init__(self) -> None:
        if not 0 < self.clock_mhz < math.inf:
            raise InputError(f"clock_mhz must be a positive number, not {self.clock_mhz!r}")
        for name, value in self._get_integer_fields().items():
            if not isinstance(value, int | np.integer) or not 0 <= value <= 1 << 20:
                raise InputError(f"{name} must be an integer from 0 to {1 << 20}, not {value!r}")

    def _get_integer_fields(self) -> dict[str, int]:
        return {name: value for name, value in asdict(self).items() if name != "clock_mhz"}

    def to_record(self) -> Any:
        """Return the integer fields as a NumPy record for compiled code."""
        counts = self._get_integer_fields()
        return create_records(create_record_type(" ".join(counts)), [counts])[0]


class Machine(ABC):
    """Memory and counters persist across calls; registers, pipelines and caches are reset for each."""

    STALLS: ClassVar[tuple[str, ...]]
    FAULTS: ClassVar[Mapping[int, str]]

    def __init__(self, image: Image, timing: TimingRules) -> None:
        self.image, self.timing, self.rules = image, timing, timing.to_record()
        self.memory: Words = np.zeros(MEMORY_WORDS, np.uint32)
        for address, word in image.data.items():
            self.memory[address // image.word_size] = word
        self.step_cycles = np.zeros(len(image.steps), np.int64)
        self.step_counts = np.zeros(len(image.steps), np.int64)
        self.stall_cycles = np.zeros(len(self.STALLS), np.int64)
        self.state: Any = None

    @abstractmethod
    def encode(self, values: Floats) -> Words:
        """Return the nearest single-precision words to `values`, in the chip's format."""

    @abstractmethod
    def decode(self, words: Words) -> Floats: ...

    @abstractmethod
    def _create_state(self, registers: Mapping[str, int]) -> Any:
        """Return the state record for a call of the first instruction, with `registers` preset."""

    @abstractmethod
    def _run_steps(self, max_steps: int) -> int:
        """Run at most `max_steps` steps. Return `RUNNING`, `RETURNED` or a key of `FAULTS`."""

    def get_memory_view(self, label: str, word_count: int) -> Words:
        """Return a writable view of the first `word_count` words at the data label `label`."""
        size = self.image.label_sizes.get(label, 0)
        if size < word_count:
            line = next((n for n, text in enumerate(self.image.source_lines, 1) if label in text), 1)
            message = (
                f"the listing needs a data label {label!r} of at least {word_count} words, and has {size}"
            )
            raise ListingError(line, "", message)
        start = int(self.image.symbols.get(label, 0)) // self.image.word_size
        return self.memory[start : start + word_count]

    def write(self, label: str, values: ArrayLike) -> None:
        """Store `values` at the data label `label`, as single-precision floats in row-major order."""
        flat_values = np.asarray(values, float).ravel()
        self.get_memory_view(label, len(flat_values))[:] = self.encode(flat_values)

    def read(self, label: str, count: int) -> Floats:
        """Return `count` single-precision floats from the data label `label`."""
        return self.decode(self.get_memory_view(label, count))

    def call(self, *, limit: int = 5_000_000, **registers: int) -> int:
        """Call the first instruction as a subroutine and return the cycle count.

        Raises `ListingError` at a fault, or if it has not returned after `limit` steps.
        """
        self.state = self._create_state(registers)
        for step_count in range(0, limit, _STEPS_PER_SLICE):
            status = self._run_steps(min(_STEPS_PER_SLICE, limit - step_count))
            if status == RETURNED:
                return int(self.state.now)
            if status != RUNNING:
                raise self.image.create_error(self.state.step, self.FAULTS[status].format(self.state.address))
        raise self.image.create_error(
            self.state.step, f"timeout: the listing has not returned after {limit:,} steps"
        )
