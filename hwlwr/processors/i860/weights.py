"""The i860 kernels' weight stage: scalar code, which the tuned kernel runs eight wide and pipelined.

The integer unit unpacks a float for the logarithm and constructs the power of two for the exponential.
"""

from itertools import cycle

from hwlwr.processors.i860.codegen import generate_loop, generate_paired_loop, load_address, wrap_dual_mode
from hwlwr.processors.i860.schedule import Pair, schedule_pairs
from hwlwr.processors.kernel_spec import EXP_DEGREE, LOG_DEGREE, KernelSpec

__all__ = ["CONSTANTS", "LANES", "generate_weight", "schedule_weight_pairs"]

LANES = 8
CONSTANTS = {
    "middle": 1.5,
    "magic": 1.5 * 2**23 + 127,
}  # adding magic leaves a biased exponent in the low bits


def _generate_horner(name: str, degree: int) -> list[str]:
    """Return the steps that set p to the polynomial `name` in v, without its constant term."""
    steps = [f"fmul.ss [{name}{degree}],{{v}},{{p}}"]
    for k in range(degree - 1, 0, -1):
        steps += [f"fadd.ss [{name}{k}],{{p}},{{p}}", "fmul.ss {v},{p},{p}"]
    return steps


# Each lane has the floats v, e and p and the integers i and j. [name] is a constant.
_LOGARITHM = [
    "fadd.ss [epsilon],{v},{v}",
    "fxfr {v},{i}",
    "andnoth 0xFF80,{i},{j} orh 0x3F80,{j},{j} ixfr {j},{v}",
    "fsub.ss {v},[middle],{v}",
    "shr 23,{i},{i} orh 0x4B00,{i},{i} ixfr {i},{e}",  # 2^23 + the biased exponent
    *_generate_horner("log", LOG_DEGREE),
]
_SUBTRACT_NEAREST = ["fsub.ss {e},[e_star],{e}", "fsub.ss {p},[v_star],{p}", "fadd.ss {e},{p},{v}"]
_EXPONENTIAL = [
    "fmul.ss [slope],{v},{v}",
    "fadd.ss [magic],{v},{e}",
    "fxfr {e},{i}",
    "fsub.ss {e},[magic],{e}",
    "fsub.ss {v},{e},{v}",
    # The power of two, or 0 if the exponent is below its range.
    "subs {i},r30,{j} or {i},{j},{i} shra 31,{i},{i} shl 23,{j},{j} andnot {i},{j},{j} ixfr {j},{e}",
    *_generate_horner("exp", EXP_DEGREE),
    "fadd.ss [exp0],{p},{p}",
    "fmul.ss {e},{p},{p}",
]


def _expand_lanes(steps: list[str], lane_count: int) -> list[str]:
    """Expand each step for every lane, and load its constant into the next of six registers."""
    lines, constant_registers = [], cycle(range(2, 8))
    for step in steps:
        if "[" in step:
            name, register = step[step.index("[") + 1 : step.index("]")], f"f{next(constant_registers)}"
            lines.append(f"fld.l {name}-work(r3),{register}")
            step = step.replace(f"[{name}]", register)
        for lane in range(lane_count):
            words = step.format(
                v=f"f{8 + lane}", e=f"f{16 + lane}", p=f"f{24 + lane}", i=f"r{14 + lane}", j=f"r{22 + lane}"
            ).split()
            lines += map(" ".join, zip(words[::2], words[1::2], strict=True))
    return lines


def _get_weight_steps(has_power_kernel: bool) -> list[str]:
    return (
        _LOGARITHM + _SUBTRACT_NEAREST if has_power_kernel else ["fsub.ss {v},[v_star],{v}"]
    ) + _EXPONENTIAL


def schedule_weight_pairs(has_power_kernel: bool) -> tuple[Pair, ...]:
    loads = [f"pfld.d 8(r10)++,f{8 + lane}" for lane in range(0, LANES, 2)]
    return schedule_pairs(
        *loads,
        *_expand_lanes(_get_weight_steps(has_power_kernel), LANES),
        "fst.q f24,16(r11)++",
        "fst.q f28,16(r11)++",
    )


def generate_weight(spec: KernelSpec) -> list[str]:
    """Return the weight stage, which replaces each distance by its weight. f8 holds the minimum distance."""
    nearest_logarithm = [
        *_expand_lanes(_LOGARITHM, 1),
        "fst.l f16,e_star-work(r3)",
        "fst.l f24,v_star-work(r3)",
    ]
    header = ["", "weight: orh 0x4B40,r0,r30"]
    store_nearest = nearest_logarithm if spec.has_power_kernel else ["fst.l f8,v_star-work(r3)"]
    if not spec.tuned:
        body = [
            "fld.l 4(r10)++,f8",
            *_expand_lanes(_get_weight_steps(spec.has_power_kernel), 1),
            "fst.l f24,0(r10)",
        ]
        return [
            *header,
            *store_nearest,
            *load_address("weights-4", "r10"),
            "adds -1,r4,r12",
            *generate_loop("weigh", "r12", body),
        ]
    return [
        *header,
        *load_address("weights", "r13"),
        "shl 2,r4,r12",
        "addu r12,r13,r13",
        *(
            f"fst.l f8,{4 * lane}(r13) // the last tile's spare lanes must not be nearer"
            for lane in range(LANES - 1)
        ),
        *store_nearest,
        *load_address("weights-16", "r11"),
        "adds 8,r11,r10",
        *["pfld.d 8(r10)++,f0"] * 3,
        "adds -1,r9,r12",
        *wrap_dual_mode(*generate_paired_loop("weigh", "r12", schedule_weight_pairs(spec.has_power_kernel))),
        *(f"fst.l f0,{4 * lane}(r13) // and they weigh nothing" for lane in range(LANES - 1)),
    ]
