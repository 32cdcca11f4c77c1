"""The sequences that exercise the register file and the arbiter."""

from hwlwr.design.register_spec import WORD_BITS
from hwlwr.verify.stimulus.base_builder import Actions
from hwlwr.verify.stimulus.context import SequenceContext
from hwlwr.verify.testbench.transactions import REQUEST_KINDS

__all__ = ["exercise_arbitration", "exercise_register_bits", "exercise_sample_window"]


def exercise_register_bits(context: SequenceContext) -> None:
    """Write each bit of each register as 0 and as 1, and read it back. Read-only ones must not change."""
    values = {
        name: context.rng.getrandbits(register.words * WORD_BITS)
        for name, register in context.model.registers.items()
    }
    for inverted in (False, True):
        for name, value in values.items():
            context.builder.add_write(name, ~value if inverted else value)
        for _ in range(4):
            context.builder.add_unmapped_access()
        context.read_all_registers()


def exercise_arbitration(context: SequenceContext) -> None:
    """Make requests of several kinds valid in the same cycle, after an operation of each kind."""
    builder, rng = context.builder, context.rng
    context.shrink_memory()
    actions: Actions = {
        "control": context.read_random_counter,
        "sample": lambda: builder.add_store(context.generate_sample()),
        "query": context.add_random_query,
    }
    for _ in range(3):
        builder.add_read("count")
        builder.set_idle_cycles(0)
        actions[rng.choice(REQUEST_KINDS)]()
        kinds = rng.sample(REQUEST_KINDS, rng.randint(2, 3))
        builder.add_simultaneous({kind: actions[kind] for kind in kinds}, while_busy=rng.random() < 0.7)


def exercise_sample_window(context: SequenceContext) -> None:
    """Write and read stored samples through the `slot` and `sample_*` registers."""
    builder, rng = context.builder, context.rng
    context.shrink_memory()
    for _ in range(4):
        builder.add_write(
            "slot", rng.choice([rng.randrange(context.small_count), rng.getrandbits(WORD_BITS)])
        )
        column, other_column = (rng.randrange(context.generator.column_count) for _ in range(2))
        builder.add_write(f"sample_{column}", int(context.generate_sample()[column]))
        builder.add_read(f"sample_{column}")
        builder.add_read(f"sample_{other_column}")
    context.add_random_query()
