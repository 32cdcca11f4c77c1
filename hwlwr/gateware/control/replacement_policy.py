"""The slot that a new sample replaces. `hwlwr.reference.replacement_policy` specifies the policies."""

from typing import NamedTuple

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hwlwr.design.cycles import DRAW_LIMIT_LATENCY, EVICT_START_LATENCY, RANDOM_BITS, USE_COUNT_LATENCY
from hwlwr.design.design import Design
from hwlwr.design.registers import get_horizon_bits
from hwlwr.gateware.lib.counters import add_set_clear_flag, add_step_counter, delay_pulse
from hwlwr.gateware.lib.dividers import divide_serially
from hwlwr.gateware.lib.pipeline import Pipeline, add_register
from hwlwr.gateware.lib.ram import Ram
from hwlwr.gateware.lib.resource_count import ResourceCount
from hwlwr.reference.replacement_policy import MAX_USES, SEED

__all__ = ["ReplacementPolicy", "count_replacement_resources", "create_eviction_signature"]

_USE_COUNT_BITS = MAX_USES.bit_length()


def create_eviction_signature(design: Design) -> wiring.Signature:
    """Return the signature of a request for a slot to replace, with the controller's directions."""
    return wiring.Signature(
        {
            "start": Out(1),  # a pulse; the memory must be full and have an unprotected slot
            "done": In(1),  # a pulse
            "valid": In(1),  # with `done`: 0 if the new sample must be discarded
            "slot": In(range(design.capacity + 1)),  # with `done`
        }
    )


class _Victim(NamedTuple):
    """A policy's result, as in `create_eviction_signature`."""

    done: Value
    valid: Value
    slot: Value


def _step_xorshift(state: Value) -> Value:
    """Return the next state of the xorshift32 generator."""
    state = (state ^ state.shift_left(13))[:RANDOM_BITS]
    state = state ^ state.shift_right(17)
    return (state ^ state.shift_left(5))[:RANDOM_BITS]


class ReplacementPolicy(wiring.Component):  # type: ignore[misc]
    """Selects the slot to replace, by the design's policy. `hwlwr.design.cycles` has the latencies.

    eviction: the request and its result.
    protected: the register of that name.
    forget: a pulse that resets the policy's position in the sample sequence.
    horizon (reservoir, hybrid): the register of that name.
    search_done, search_slot (nearest): the result of a search that the caller starts with the request.
    query_done, nearest_slot, sample_count (least-used): a query's last cycle, and the slot that it used.
    store, store_slot (least-used): a new sample is written to that slot in this cycle.
    """

    def __init__(self, design: Design) -> None:
        self._capacity, self._policy = design.capacity, design.learning.policy
        count_shape, slot_shape = range(design.capacity + 1), range(design.capacity)
        members = {
            "eviction": In(create_eviction_signature(design)),
            "protected": In(count_shape),
            "forget": In(1),
        }
        if design.learning.has_reservoir:
            members["horizon"] = In(get_horizon_bits(design))
        elif self._policy == "nearest":
            members |= {"search_done": In(1), "search_slot": In(slot_shape)}
        elif self._policy == "least-used":
            members |= {"query_done": In(1), "nearest_slot": In(slot_shape), "sample_count": In(count_shape)}
            members |= {"store": In(1), "store_slot": In(count_shape)}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        match self._policy:
            case "freeze":
                victim = _Victim(self._delay_start(m), valid=Const(0), slot=Const(0))
            case "nearest":
                victim = _Victim(self.search_done, valid=Const(1), slot=self.search_slot)
            case "reservoir" | "hybrid":  # the controller has already tried the nearest sample
                victim = self._select_random(m, self._delay_start(m))
            case "oldest" | "least-used":
                victim = self._select_from_pointer(m, self._delay_start(m))
        m.d.comb += [
            self.eviction.done.eq(victim.done),
            self.eviction.valid.eq(victim.valid),
            self.eviction.slot.eq(victim.slot),
        ]
        return m

    def _delay_start(self, m: Module) -> Value:
        return delay_pulse(m, self.eviction.start, EVICT_START_LATENCY)

    def _count_unprotected(self, m: Module) -> Value:
        """Return a register with the number of unprotected slots."""
        return add_register(m, "unprotected_count", (self._capacity - self.protected)[: len(self.protected)])

    def _select_random(self, m: Module, start: Value) -> _Victim:
        """Draw an index below the number of samples seen. It is valid if it is an unprotected slot's."""
        horizon, unprotected_count = self.horizon, self._count_unprotected(m)
        overflow_count = Signal(len(horizon), name="overflow_count")  # samples seen by the full memory
        random = Signal(RANDOM_BITS, init=SEED, name="random")
        pipe = Pipeline(m)
        seen_count = pipe.add_stage(seen_count=unprotected_count + overflow_count)
        below_horizon = pipe.add_stage(below_horizon=seen_count < horizon)
        limit = pipe.add_stage(limit=Mux(below_horizon, seen_count, horizon | (horizon == 0))[: len(horizon)])
        assert pipe.depth == DRAW_LIMIT_LATENCY
        with m.If(self.forget):
            m.d.sync += overflow_count.eq(0)
        with m.Elif(start):
            m.d.sync += [overflow_count.eq(overflow_count + below_horizon), random.eq(_step_xorshift(random))]
        done, _, index = divide_serially(m, delay_pulse(m, start, DRAW_LIMIT_LATENCY), random, limit)
        return _Victim(done, index < unprotected_count, self.protected + index[: len(unprotected_count)])

    def _select_from_pointer(self, m: Module, start: Value) -> _Victim:
        """Select the slot after the previous victim, or the least-used slot in circular order from there."""
        pointer = Signal(range(self._capacity), name="pointer")
        first_slot = add_register(m, "first_slot", Mux(pointer < self.protected, self.protected, pointer))
        if self._policy == "least-used":
            victim = self._select_least_used(m, start, first_slot)
        else:
            victim = _Victim(start, valid=Const(1), slot=first_slot)
        with m.If(self.forget):
            m.d.sync += pointer.eq(0)
        with m.Elif(victim.done):
            m.d.sync += pointer.eq(Mux(victim.slot == self._capacity - 1, 0, victim.slot + 1))
        return victim

    def _select_least_used(self, m: Module, start: Value, first_slot: Value) -> _Victim:
        """Find the minimum use count in one pass from `first_slot`, and subtract it from all in a second."""
        m.submodules.use_counts = ram = Ram(width=_USE_COUNT_BITS, depth=self._capacity)
        nearest_slot = add_register(m, "used_slot", self.nearest_slot)
        updated_slot = Mux(self.store, self.store_slot, nearest_slot)

        start_ageing = Signal(name="start_ageing")
        steps = add_step_counter(m, start | start_ageing, self._count_unprotected(m))
        slot = Signal(range(self._capacity), name="slot")
        with m.If(start):
            m.d.sync += slot.eq(first_slot)
        with m.Elif(steps.running):
            m.d.sync += slot.eq(Mux(slot == self._capacity - 1, self.protected, slot + 1))
        m.d.comb += ram.read_address.eq(Mux(steps.running, slot, updated_slot))

        pipe = Pipeline(m)
        valid_tap = pipe.add_tap("valid", steps.running, reset=True)
        last_tap = pipe.add_tap("last", steps.ending, reset=True)
        slot_tap = pipe.add_tap("slot", slot)
        pipe.depth += 1  # the RAM's read port
        use_count = pipe.add_stage(use_count=ram.read_data)
        assert pipe.depth == USE_COUNT_LATENCY
        valid, last, counted_slot = pipe[valid_tap], pipe[last_tap], pipe[slot_tap]

        ageing = add_set_clear_flag(m, "ageing", rise=start_ageing, fall=last)
        m.d.comb += start_ageing.eq(last & ~ageing)
        min_count = Signal(_USE_COUNT_BITS + 1, name="min_count", reset_less=True)
        min_slot = Signal(range(self._capacity), name="min_slot")
        with m.If(start):
            m.d.sync += min_count.eq(MAX_USES + 1)
        with m.Elif(valid & ~ageing & (use_count < min_count)):
            m.d.sync += [min_count.eq(use_count), min_slot.eq(counted_slot)]

        def write_count(address: Value, value: Value) -> None:
            m.d.comb += [ram.write.eq(1), ram.write_address.eq(address), ram.write_data.eq(value)]

        used = self.query_done & (self.sample_count != 0)
        with m.If(valid & ageing):
            write_count(counted_slot, use_count - min_count)
        with m.Elif(used | self.store):
            write_count(updated_slot, Mux(used, use_count + (use_count != MAX_USES), 1))
        return _Victim(last & ageing, valid=Const(1), slot=min_slot)


def count_replacement_resources(count: ResourceCount, design: Design) -> None:
    """Add the resources of `ReplacementPolicy` to `count`."""
    policy, slot_bits = design.learning.policy, design.capacity.bit_length()
    if policy in ("oldest", "least-used"):
        count.add_registered_adder(2 * slot_bits)
        count.gates += 2 * slot_bits
    if policy == "least-used":
        count.add_ram(_USE_COUNT_BITS, design.capacity)
        count.add_step_counter(design.capacity)
        count.add_registered_adder(2 * slot_bits + 2 * _USE_COUNT_BITS + 1)
        count.add_register(4 * slot_bits)
        count.gates += 4 * slot_bits + 20
    if design.learning.has_reservoir:
        horizon_bits = get_horizon_bits(design)
        count.add_registered_adder(3 * horizon_bits + slot_bits)
        count.adders += horizon_bits + 2 * slot_bits
        count.add_registered_logic(2 * RANDOM_BITS + horizon_bits + 10)
        count.gates += RANDOM_BITS + horizon_bits
