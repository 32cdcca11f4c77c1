"""The counters, and a read-back copy of each setting, in a RAM: it takes fewer logic cells than multiplexers.

A reset cannot clear a RAM. So its lower half holds each word's reset value, its upper half takes the writes,
and a dirty bit for each word selects the half to read.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value

from hwlwr.design.integer_math import ceil_log2
from hwlwr.design.interface.bit_packing import pack_register
from hwlwr.design.registers import WORD_BITS, Register
from hwlwr.gateware.lib.pipeline import add_register
from hwlwr.gateware.lib.primitives import mux_tree
from hwlwr.gateware.lib.ram import Ram
from hwlwr.gateware.lib.rounding import resize_signed

__all__ = ["RegisterRam"]

_ACCESSES_IN_RAM = ("setting", "counter", "constant")


class RegisterRam:
    """Adds the RAM of `registers` to `m`. An event is counted within three cycles.

    `selects` has, for each register, a bit for each of its words that is high while that word is addressed.
    """

    def __init__(
        self, m: Module, registers: Mapping[str, Register], selects: Mapping[str, list[Value]]
    ) -> None:
        self._module, self._registers, self._selects = m, registers, selects
        reset_words: list[int] = []
        for register in registers.values():
            value = register.value if register.access in _ACCESSES_IN_RAM else 0
            reset_words += pack_register(register, value).values()
        self._address_bits = ceil_log2(len(reset_words))
        self._ram = Ram(
            width=WORD_BITS, depth=2 << self._address_bits, image="registers", contents=reset_words
        )
        m.submodules.copies = self._ram

    def add_write_port(self, events: Mapping[str, Value], address: Value, data: Value, write: Value) -> None:
        """Increment a counter on its pulse in `events`, and copy `data` to a setting on `write`."""
        m, ram, registers = self._module, self._ram, self._registers
        increments = {name: event for name, event in events.items() if registers[name].access == "counter"}
        if (
            "replaced" in increments
        ):  # it coincides with `stored`, and the RAM increments one word in each cycle
            increments["replaced"] = add_register(m, "replaced", increments["replaced"], reset=True)
        setting_writes = {
            word_address: write & select
            for name, register in registers.items()
            if register.access == "setting"
            for word_address, select in enumerate(self._selects[name], register.address)
        }
        updates = setting_writes | {registers[name].address: event for name, event in increments.items()}
        dirty: list[Value] = [Const(0)] * 2**self._address_bits
        for word_address, update in updates.items():
            dirty[word_address] = Signal(name=f"dirty_{word_address}")
            m.d.sync += dirty[word_address].eq(dirty[word_address] | update)

        incrementing = Cat(increments.values()).any()
        counter_address = reduce(
            or_, (Mux(event, registers[name].address, 0) for name, event in increments.items())
        )
        ram_address = Mux(incrementing, counter_address, address)[: self._address_bits]
        copying = add_register(m, "copying", ~incrementing)
        # With the select as the second addend, an iCE40 adds and multiplexes in one cell for each bit.
        incremented = (Cat(1, ram.read_data) + Cat(1, copying.replicate(WORD_BITS)))[1:-1]
        m.d.comb += [
            ram.read_address.eq(Cat(ram_address, mux_tree(ram_address, dirty))),
            ram.write.eq(Cat(~copying, setting_writes.values()).any()),
            ram.write_address.eq(Cat(add_register(m, "ram_address", ram_address), 1)),
            ram.write_data.eq(Mux(copying, data, incremented)),
        ]

    def read_word(self, address: Value, values: Mapping[str, Value]) -> Value:
        """Return the word at `address`, from its second cycle. Registers not in the RAM come from `values`.

        The RAM holds all 32 bits of a write, so a setting is truncated and sign-extended here.
        """
        word = self._ram.read_data
        # Also low at power-up, when a block RAM's output is unknown.
        in_range = add_register(self._module, "in_range", ~address[self._address_bits :].any())
        selects_by_width: dict[int, list[Value]] = defaultdict(list)
        signed_selects_by_width: dict[int, list[Value]] = defaultdict(list)
        direct_words = []
        for name, register in self._registers.items():
            select, top_width = self._selects[name][-1], register.bits - (register.words - 1) * WORD_BITS
            if register.access in ("state", "window"):
                value = resize_signed(values[name], WORD_BITS) if register.signed else values[name]
                direct_words += [
                    Mux(word_select, value[index * WORD_BITS :][:WORD_BITS], 0)
                    for index, word_select in enumerate(self._selects[name])
                ]
            elif register.access == "setting":
                selects_by_width[top_width].append(select)
                if register.signed:
                    signed_selects_by_width[top_width].append(select)
        sign = Cat(
            Cat(selects).any() & word[width - 1] for width, selects in signed_selects_by_width.items()
        ).any()
        bits, truncated = [], ~in_range
        for index, bit in enumerate(word):
            if index in selects_by_width:
                truncated |= Cat(selects_by_width[index]).any()
            bits.append(Mux(truncated, sign, bit))
        return reduce(or_, direct_words, Cat(bits))[:WORD_BITS]
