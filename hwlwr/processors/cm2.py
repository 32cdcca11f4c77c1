"""Atkeson's parallel scheme as a cycle model, with the Connection Machine CM-2 as one instance.

The samples are spread over P processors. The query is broadcast; each processor weights its own samples and
forms its share of the normal equations; the shares are summed in ⌈log2 P⌉ rounds; one processor solves.
Every figure is an estimate: no published lookup time exists to check it against.
"""

import math
from dataclasses import dataclass

from hwlwr.errors import InputError
from hwlwr.processors.kernel_spec import EXP_DEGREE, LOG_DEGREE, create_kernel_spec
from hwlwr.processors.results import Cycles
from hwlwr.reference.fit import Fit

__all__ = ["CM2", "NAME", "Machine", "estimate"]

NAME = "Connection Machine CM-2"


@dataclass(frozen=True, kw_only=True)
class Machine:
    """The costs of a machine of identical processors with 32-bit words."""

    processors: int
    clock_mhz: float
    flop_cycles: float  # one float operation, on every processor at once
    broadcast_cycles: float  # one word, to every processor
    hop_cycles: float  # one word, to a neighbour, in one round of a sum
    solve_flop_cycles: float  # one float operation of the solve

    def __post_init__(self) -> None:
        if not isinstance(self.processors, int) or self.processors < 1:
            raise InputError(f"processors must be an integer of at least 1, not {self.processors!r}")
        for name, value in vars(self).items():
            if not 0 <= value < math.inf or (name == "clock_mhz" and value == 0):
                raise InputError(f"{name} must be a positive number, not {value!r}")


# A processor here is one of a full machine's 2,048 float units, each shared by 32 bit-serial processors. The
# clock is recalled. A tenth of the maker's peak of 28 GFLOPS, the top of the range typically sustained, is 5
# cycles an operation. That a word moves one bit a cycle is an assumption.
CM2 = Machine(
    processors=2048, clock_mhz=7.0, flop_cycles=5, broadcast_cycles=32, hop_cycles=32, solve_flop_cycles=5
)


def estimate(
    fit: Fit, sample_count: int, input_count: int, output_count: int, machine: Machine = CM2
) -> Cycles:
    """Return the cycles by stage; `broadcast` and `sum` are communication.

    Processors without a sample are idle. The others run in lockstep, so a cut-off or a top-k limit saves no
    cycles.
    """
    spec = create_kernel_spec(fit, sample_count, input_count, output_count)
    active_count = max(min(machine.processors, sample_count), 1)
    samples_per_processor, round_count = (
        math.ceil(sample_count / active_count),
        (active_count - 1).bit_length(),
    )
    entry_count = (
        spec.term_count * spec.column_count - spec.row_update_count
    )  # half the matrix, and the right-hand sides
    flops_per_sample = {"scan": 4 * input_count, "weight": 0, "accumulate": 0}
    # One reduction finds the minimum distance, which is then broadcast with the nearest sample.
    broadcast_words, reduced_words, solve_flops = input_count + output_count, 1, 0
    if not spec.is_nearest_model:
        flops_per_sample["weight"] = (2 * LOG_DEGREE + 3 if spec.has_power_kernel else 0) + 2 * EXP_DEGREE + 5
        flops_per_sample["accumulate"] = 2 * (spec.column_count - 1 + entry_count)
        broadcast_words, reduced_words, solve_flops = (
            broadcast_words + 1 + spec.slope_count,
            reduced_words + entry_count,
            spec.solve_flops,
        )
    return Cycles(
        clock_mhz=machine.clock_mhz,
        stages={
            "broadcast": broadcast_words * machine.broadcast_cycles if active_count > 1 else 0,
            **{
                stage: samples_per_processor * flops * machine.flop_cycles
                for stage, flops in flops_per_sample.items()
            },
            "sum": round_count * reduced_words * (machine.hop_cycles + machine.flop_cycles),
            "solve": solve_flops * machine.solve_flop_cycles,
        },
        flops=sample_count * sum(flops_per_sample.values())
        + (active_count - 1) * reduced_words
        + solve_flops,
        basis="estimated",
    )
