"""cocotb tests of a nearest-neighbour core with four slots, two of them protected, against literal values."""

import cocotb

from hwlwr.design.flags import Flag
from hwlwr.verify import Driver

QUERIES = [[-200], [-80], [0], [90], [200]]


async def start_full_core(dut):
    """Reset the core, and store the first four queries with the labels 1 to 4."""
    core = await Driver.start(dut)
    for label, (x,) in enumerate(QUERIES[:4], 1):
        await core.store([x, label])
    return core


async def query_labels(core):
    return (await core.query(QUERIES)).outputs[:, 0].tolist()


@cocotb.test()
async def test_oldest_unprotected_sample_is_replaced(dut):
    core = await start_full_core(dut)
    assert await query_labels(core) == [1, 2, 3, 4, 4]
    await core.store([200, 5])
    assert await query_labels(core) == [1, 2, 2, 4, 5]
    await core.store([0, 6])
    assert await query_labels(core) == [1, 2, 6, 6, 5]
    assert [await core.read(name) for name in ("count", "stored", "replaced", "queries")] == [4, 6, 2, 15]


@cocotb.test()
async def test_forget_keeps_only_protected_samples(dut):
    core = await start_full_core(dut)
    await core.write("forget", 1)
    assert (await core.read("count"), await query_labels(core)) == (2, [1, 2, 2, 2, 2])


@cocotb.test()
async def test_rejected_samples_are_counted_and_not_stored(dut):
    core = await start_full_core(dut)
    await core.store([255, 7])
    await core.write("learn", 0)
    await core.store([200, 8])
    assert await query_labels(core) == [1, 2, 3, 4, 4]
    assert [await core.read(name) for name in ("stored", "clipped", "skipped")] == [4, 1, 1]


@cocotb.test()
async def test_latency_is_constant_for_empty_and_full_memory(dut):
    core = await start_full_core(dut)
    full = await core.query(QUERIES[:1])
    await core.reset()
    empty = await core.query(QUERIES[:1])
    assert Flag.MEMORY_EMPTY in Flag(int(empty.flags[0])) and not full.flags[0]
    assert empty.cycles[0] == full.cycles[0]
