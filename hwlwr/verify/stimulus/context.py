"""The state that the sequences of a run share, and the small steps that they are composed of."""

from collections.abc import Callable, Sequence
from typing import Any

from hwlwr.arrays import Ints
from hwlwr.design.design import Design
from hwlwr.design.registers import get_counters, has_sample_window
from hwlwr.design.samples import Samples
from hwlwr.reference.change_detector import MAX_SCORE
from hwlwr.reference.store_controller import StoreOutcome
from hwlwr.verify.stimulus.random_samples import SampleGenerator
from hwlwr.verify.stimulus.transaction_builder import TransactionBuilder

__all__ = ["SequenceContext", "SequenceFunction"]

type SequenceFunction = Callable[[SequenceContext], None]

_LEARNING_PREFIXES = (
    "learn",
    "protected",
    "horizon",
    "surprise_",
    "slot",
    "error_limit",
    "repeat_mask",
    "change_threshold_",
    "replace_radius",
)
_MAX_STORE_ATTEMPTS = 1000  # if every one is rejected, a coverage point is missed


class SequenceContext:
    """Sequences add their operations to `builder`, and draw from `rng` and `generator`.

    `small_count` is a number of samples that exercises every stage of a lookup, but keeps it short.
    """

    def __init__(self, design: Design, samples: Samples, seed: int, small_count: int) -> None:
        self.design, self.small_count = design, small_count
        self.input_count, self.output_count = len(design.inputs), len(design.outputs)
        self.builder = TransactionBuilder(design, samples, seed)
        self.model, self.rng = self.builder.model, self.builder.rng
        self.generator = SampleGenerator(design, samples.to_codes(design), seed)
        self.lookup_settings = [
            register
            for name, register in self.model.registers.items()
            if register.access == "setting" and not name.startswith(_LEARNING_PREFIXES)
        ]
        self._remaining_choices: dict[str, list[Any]] = {}

    def choose_cyclic[T](self, key: str, choices: Sequence[T]) -> T:
        """Return a random choice. Under one `key`, none is repeated until all have been returned."""
        remaining = self._remaining_choices.get(key) or self.rng.sample(choices, len(choices))
        self._remaining_choices[key] = remaining
        choice: T = remaining.pop()
        return choice

    def get_stored_samples(self) -> Ints:
        """Return the samples in the memory, or one random sample if it is empty."""
        return (
            self.model.stored.astype(int) if self.builder.sample_count else self.generator.generate_samples(1)
        )

    def generate_query(self) -> Ints:
        """Return a random query for the stored samples, which may be out of range."""
        return self.generator.generate_query(self.get_stored_samples())

    def generate_adjacent_query(self) -> Ints:
        """Return a query within range that is on a stored sample, or a few codes from it."""
        return self.generator.generate_adjacent_query(self.get_stored_samples())

    def generate_sample(self) -> Ints:
        """Return one random sample."""
        codes: Ints = self.generator.generate_samples(3)[0]
        return codes

    def add_random_query(self) -> None:
        """Add a lookup of a random query."""
        self.builder.add_query(self.generate_query())

    def add_back_to_back_query(self, codes: Ints, *coverage_points: str) -> None:
        """Add a query that is valid from the cycle after the previous item."""
        self.builder.add_query(codes, *coverage_points)
        self.builder.set_idle_cycles(None)

    def read_all_registers(self) -> None:
        """Add a read of every register."""
        for name in self.model.registers:
            self.builder.add_read(name)

    def read_random_counter(self) -> None:
        """Add a read of `count` or of one of the event counters."""
        self.builder.add_read(self.rng.choice(["count", *get_counters(self.design)]))

    def read_learning_state(self) -> None:
        """Add a read of every register that a store may change."""
        for name, register in self.model.registers.items():
            if register.access in ("state", "counter"):
                self.builder.add_read(name)

    def set_register(self, name: str, value: int) -> None:
        """Add a write, unless the register already holds `value` or the design lacks it."""
        if name in self.model.registers and self.model.read(name) != value:
            self.builder.add_write(name, value)

    def shrink_memory(self) -> None:
        """Set `count` to a random value up to `small_count`."""
        self.set_register("count", self.rng.randint(min(2, self.small_count), self.small_count))

    def restore_settings(self, **overrides: int) -> None:
        """Set each lookup setting to its entry in `overrides`, or else to its reset value."""
        for register in self.lookup_settings:
            self.set_register(register.name, overrides.get(register.name, register.value))

    def restore_unclamped(self, **overrides: int) -> None:
        """As `restore_settings`, but open the output clamps, which would mask answers to random samples."""
        for output in range(self.output_count):
            overrides |= {f"low_{output}": -self.design.y.limit, f"high_{output}": self.design.y.limit}
        self.restore_settings(**overrides)

    def enable_stores(self) -> None:
        """Set the registers so that the core rejects, limits and merges as few samples as possible."""
        for name, value in dict(
            learn=1, error_limit=0, replace_radius=0, change_score=MAX_SCORE, adapting=1
        ).items():
            self.set_register(name, value)
        for output in range(self.output_count):
            self.set_register(f"surprise_{output}", 0)

    def load_samples(self, samples: Ints) -> None:
        """Replace the samples in the memory by `samples`, through the cheapest path that the core has.

        A read-only core without a sample window keeps its own samples, and only its `count` is set.
        """
        learning = self.design.learning
        self.enable_stores()
        if has_sample_window(self.design) and (learning.has_lookup or learning.read_only):
            self._write_through_window(samples)
        elif learning.read_only:
            self.set_register("count", len(samples))
        else:
            self._append_samples(samples)

    def _write_through_window(self, samples: Ints) -> None:
        for slot, codes in enumerate(samples.tolist()):
            self.builder.add_write("slot", slot)
            for column, code in enumerate(codes):
                self.set_register(f"sample_{column}", code)
        self.set_register("count", len(samples))

    def _append_samples(self, samples: Ints) -> None:
        protected_count = self.model.read("protected")
        if self.design.learning.policy == "hybrid":
            self.set_register("protected", self.design.capacity)  # so that no sample replaces an equal one
        self.set_register("count", 0)
        for codes in samples:
            self.builder.add_store(codes)
        self.set_register("protected", protected_count)

    def store_and_read_counter(self, codes: Ints) -> None:
        """Add a store, and a read that may show its effect."""
        self.builder.add_store(codes)
        self.read_random_counter()

    def store_until(self, *outcomes: StoreOutcome) -> Ints:
        """Store random samples until one ends in any of `outcomes`, and return that one."""
        for _ in range(_MAX_STORE_ATTEMPTS):
            codes = self.generate_sample()
            self.builder.add_store(codes)
            if self.model.controller.last_outcome in outcomes:
                break
        return codes

    def store_until_written(self) -> Ints:
        """Store random samples until one is written to the memory, and return that one."""
        return self.store_until(StoreOutcome.APPENDED, StoreOutcome.EVICTED, StoreOutcome.REPLACED_NEAREST)
