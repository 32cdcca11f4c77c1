"""Storing, registers and resets."""

import numpy as np

from hwlwr.design.design import Learning
from hwlwr.design.samples import Samples
from hwlwr.fixed.emulator import Emulator
from tests.support.designs import create_design, generate_queries


def read_counters(emulator):
    return [emulator.read(name) for name in ("count", "stored", "replaced", "clipped", "skipped")]


def test_stored_samples_are_equivalent_to_initial_samples():
    design, samples = create_design(2, 2, 12, random_metric=True)
    queries = generate_queries(design)
    learner, codes = Emulator(design, Samples.create_empty(design)), design.x.encode(queries)
    assert [learner.store(sample) for sample in samples.to_codes(design)] == list(range(12))
    assert (learner.stored == samples.to_codes(design)).all()
    assert (learner.predict(codes).outputs == Emulator(design, samples).predict(codes).outputs).all()


def test_store_rejects_out_of_range_sample_and_obeys_learn_register():
    design, samples = create_design(
        2, 1, 4, capacity=4, learning=Learning(policy="oldest"), random_metric=True
    )
    emulator = Emulator(design, samples)
    assert emulator.store(np.array([0, 0, design.y.limit + 1])) is None
    assert emulator.store(np.array([0, 0, design.y.limit])) == 0
    emulator.write("learn", 0)
    assert emulator.store(np.array([0, 0, 0])) is None
    assert read_counters(emulator) == [4, 1, 1, 1, 1]


def test_only_surprises_are_stored():
    design, samples = create_design(
        2, 1, 40, capacity=50, learning=Learning(surprise=(0.1,)), random_metric=True
    )
    emulator, x = Emulator(design, samples), np.zeros((1, 2), int)
    y, threshold = emulator.predict(x).outputs[0, 0], int(0.1 / design.y.lsb[0])
    assert emulator.store(np.array([0, 0, y + threshold])) is None
    assert emulator.store(np.array([0, 0, y + threshold + 1])) == 40


def test_nearest_policy_skips_protected_slots():
    design, _ = create_design(
        1, 1, 4, capacity=4, learning=Learning(policy="nearest", protected=2), random_metric=True
    )
    emulator = Emulator(design, Samples(np.array([[0.0], [0.1], [1.0], [0.5]]), np.zeros((4, 1))))
    assert emulator.store(Samples(np.zeros((1, 1)), np.zeros((1, 1))).to_codes(design)[0]) == 3
    emulator.write("forget", 1)
    assert emulator.read("count") == 2


def test_reset_restores_registers_and_preserves_memory():
    design, samples = create_design(1, 1, 4, capacity=4, bus="axi", random_metric=True)
    emulator = Emulator(design, samples)
    before = emulator.read("root_0")
    for name, value in (("root_0", 5), ("count", 7), ("slot", 2), ("sample_1", -3)):
        emulator.write(name, value)
    assert (emulator.read("root_0"), emulator.read("count")) == (5, 4)
    emulator.reset()
    assert (emulator.read("root_0"), emulator.stored[2, 1]) == (before, -3)
