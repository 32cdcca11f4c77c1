from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hwlwr.processors.assembly import ListingError
from hwlwr.processors.i860 import I860, Timing
from hwlwr.processors.i860.codegen import flatten_pairs, wrap_dual_mode
from hwlwr.processors.i860.schedule import schedule_pairs
from hwlwr.processors.machine import Machine

DEFAULT_TIMING = Timing()
FREE_BUS = Timing(read_transfer=0, write_transfer=0, page_change=0)
DATA = 0x100000
ONE_TO_SIX = {f"f{n + 1}": n for n in range(1, 7)}


class CallResult(NamedTuple):
    chip: Machine
    cycles: int


def load_routine(name, timing=DEFAULT_TIMING):
    return I860((Path(__file__).parent / "listings" / f"i860_{name}.s").read_text(), timing)


def encode_floats(**floats):
    return {name: int(np.float32(value).view(np.uint32)) for name, value in floats.items()}


def read_float(chip, name):
    return float(np.uint32(chip.register(name)).view(np.float32))


def run_code(code, timing=FREE_BUS, **registers):
    """Run slash-separated instructions. The cycle count excludes the return."""
    chip = I860(f"{code} / bri r1 / nop".replace(" / ", "\n"), timing)
    cycles = chip.call(**{"r16": DATA, **encode_floats(**ONE_TO_SIX), **registers})
    return CallResult(chip, cycles - 2 - timing.indirect_branch)


def test_pipeline_matches_reference_vector():
    chip = load_routine("pipeline", FREE_BUS)
    chip.call(**encode_floats(**ONE_TO_SIX))
    assert [read_float(chip, name) for name in ("f8", "f9", "f10")] == [6, 21, 46]
    assert chip.step_cycles[:12].sum() == 12


def test_cached_dot_product_takes_one_cycle_per_element():
    chip, (a, b) = load_routine("dot"), np.random.default_rng(0).integers(-9, 9, (2, 512))
    chip.write("a", a)
    chip.write("b", b)

    def count_cached_cycles(count):
        cycles = chip.call(r18=count // 8 - 1, r19=3) - chip.call(r18=count // 8 - 1, r19=2)
        assert read_float(chip, "f8") == a[:count] @ b[:count]
        return cycles

    assert count_cached_cycles(512) - count_cached_cycles(256) == 256


def test_double_dot_product_takes_8_cycles_for_4_elements():
    steps = [f"m12apm.dd f{8 + 2 * k},f{16 + 2 * k},f0" for k in range(4)]
    chip, cycles = run_code(" / ".join(steps * 2 + ["m12apm.dd f0,f0,f0"]))
    assert cycles == 17
    # 1.5 × 1.5 leaves a double multiply after two steps, and the adder three later.
    chip, _ = run_code(
        "m12apm.dd f8,f8,f0 / " + "m12apm.dd f0,f0,f10 / " * 5 + "famov.ds f10,f12 / ftrunc.dd f10,f14",
        f9=0x3FF80000,
    )
    assert (read_float(chip, "f12"), chip.register("f14")) == (2.25, 2)


def test_scalar_divide_takes_22_cycles():
    newton = "fmul.ss f4,f8,f9 / fsub.ss f3,f9,f9 / fmul.ss f8,f9,f8 / "
    chip, cycles = run_code(f"frcp.ss f4,f8 / {newton * 2}fmul.ss f6,f8,f8 / fst.l f8,0(r16)")
    assert cycles - 1 == 22
    assert read_float(chip, "f8") == pytest.approx(5 / 3, rel=2e-7)


@given(st.floats(2.0**-60, 2.0**60, width=32))
def test_seeds_are_within_the_stated_error(v):
    chip, _ = run_code("frcp.ss f8,f9 / frsqr.ss f8,f10", **encode_floats(f8=v))
    assert read_float(chip, "f9") == pytest.approx(1 / v, rel=2**-7)
    assert read_float(chip, "f10") == pytest.approx(v**-0.5, rel=2**-7)


# With KR = 2, KI = 3, T = 5, A = 7, M = 11, src1 = 13 and src2 = 17: the delivery, sum and product.
@pytest.mark.parametrize(
    "name, expected",
    [
        ("r2p1", (7, 13 + 11, 2 * 17)),
        ("i2s1", (7, 13 - 11, 3 * 17)),
        ("r2ap1", (7, 13 + 7, 2 * 17)),
        ("mi2mp1", (11, 13 + 11, 3 * 17)),
        ("rat1s2", (7, 13 - 17, 2 * 7)),
        ("ia1p2", (7, 13 + 17, 3 * 7)),
        ("mrm1s2", (11, 13 - 17, 2 * 11)),
        ("m12asm", (7, 7 - 11, 13 * 17)),
        ("mm12mpm", (11, 11 + 11, 13 * 17)),
        ("m12ttpa", (7, 5 + 7, 13 * 17)),
        ("m12tsm", (7, 5 - 11, 13 * 17)),
        ("mm12ttsm", (11, 5 - 11, 13 * 17)),
    ],
)
def test_dual_operations_follow_their_data_paths(name, expected):
    push, add = "pfmul.ss f0,f0,f0 / " * 2, "pfadd.ss f0,f0,f0 / " * 2
    code = f"r2pt.ss f3,f0,f0 / i2pt.ss f4,f0,f0 / pfmul.ss f2,f6,f0 / {push}m12ttpa.ss f0,f0,f0 / "
    code += f"pfadd.ss f8,f0,f0 / {add}pfmul.ss f2,f9,f0 / {push}{name}.ss f10,f11,f20 / "
    chip, _ = run_code(
        f"{code}{add}pfadd.ss f0,f0,f21 / {push}pfmul.ss f0,f0,f22",
        **encode_floats(f8=7, f9=11, f10=13, f11=17),
    )
    assert tuple(read_float(chip, f"f{n}") for n in (20, 21, 22)) == expected


CACHED = "fld.l 0(r16),f0 / "
# For each rule: code that it applies to once, and that code's cycles on a zero-latency bus.
STALL_CASES = {
    "float_load_use": ("fld.l 0(r16),f8 / pfadd.ss f8,f0,f0", 4),
    "integer_load_use": (f"{CACHED}ld.l 0(r16),r8 / mov r8,r9", 4),
    "multiplier_source": ("pfadd.ss f0,f0,f8 / pfmul.ss f8,f2,f0", 3),
    "scalar_busy": ("fadd.ss f2,f3,f8 / fadd.ss f2,f3,f9", 4),
    "scalar_then_pipelined": ("fadd.ss f2,f3,f8 / pfmul.ss f2,f3,f9", 5),
    "double_multiply": ("pfmul.dd f0,f0,f0 / pfmul.dd f0,f0,f0", 3),
    "graphics_use": ("fmov.ss f2,f8 / pfadd.ss f8,f0,f0", 3),
    "store_overwrite": ("fst.l f8,0(r16) / pfadd.ss f0,f0,f8", 3),
    "load_after_store": (f"{CACHED}st.l r0,0(r16) / fld.l 0(r16),f8", 4),
    "condition_use": ("adds 1,r0,r0 / bc on / on:", 3),
    "branch_taken": ("bnc on / on:", 2),
    "compare_branch_taken": ("bte 0,r0,on / on:", 3),
    "delayed_not_taken": ("bc.t on / nop / on:", 2),
    "pfld_hit": (f"{CACHED}pfld.l 0(r16),f8", 4),
}


@pytest.mark.parametrize("rule", STALL_CASES)
def test_stall_rule_adds_its_cycles(rule):
    code, cycles = STALL_CASES[rule]
    assert run_code(code).cycles == cycles
    assert run_code(code, replace(FREE_BUS, **{rule: getattr(FREE_BUS, rule) + 1})).cycles == cycles + 1


@pytest.mark.parametrize(
    "rule", [f.name for f in fields(Timing) if f.name not in {*STALL_CASES, "clock_mhz"}]
)
def test_bus_rule_changes_cycle_count(rule):
    source = "fld.l 0(r16),f8 / " + "fst.l f0,64(r16) / " * 4 + "fld.l 4096(r16),f8 / bri r1 / nop"
    source = source.replace(" / ", "\n")
    doubled = replace(DEFAULT_TIMING, **{rule: 2 * getattr(DEFAULT_TIMING, rule)})
    assert I860(source).call(r16=DATA) != I860(source, doubled).call(r16=DATA)


@pytest.mark.parametrize(
    "kilobytes, load, misses_again", [(8, "fld", False), (16, "fld", True), (8, "pfld", False)]
)
def test_data_cache_fits_8_kilobytes(kilobytes, load, misses_again):
    def count_miss_cycles(sweeps):
        code = f"sweep: mov r16,r17 / adds {32 * kilobytes},r0,r18 / line: {load}.l 32(r17)++,f0"
        code += " / adds -1,r18,r18 / btne r0,r18,line / adds -1,r19,r19 / btne r0,r19,sweep"
        return run_code(code, DEFAULT_TIMING, r19=sweeps).chip.stall_cycles[
            I860.STALLS.index("data cache miss")
        ]

    assert (count_miss_cycles(1) > 0) == (load == "fld")
    assert (count_miss_cycles(2) > count_miss_cycles(1)) == misses_again


@pytest.mark.parametrize(
    "code, register, value",
    [
        ("adds -3,r0,r8 / shra 1,r8,r8", "r8", 2**32 - 2),
        ("orh ha%0x1234F000,r0,r8 / adds l%0x1234F000,r8,r8", "r8", 0x1234F000),
        ("adds 5,r0,r8 / subs 3,r8,r0 / bc on / mov r0,r8 / on:", "r8", 5),
        ("adds 5,r0,r8 / subu 3,r8,r0 / bc on / mov r0,r8 / on:", "r8", 0),
        ("bc.t on / adds 1,r0,r8 / on:", "r8", 0),
        ("bnc.t on / adds 1,r0,r8 / adds 1,r8,r8 / on:", "r8", 1),
        ("adds -1,r0,r9 / adds 4,r0,r10 / bla r9,r10,up / nop / up: bla r9,r10,up / adds 1,r8,r8", "r8", 5),
        ("mov r1,r9 / call sub / nop / bri r9 / adds 1,r8,r8 / sub: adds 4,r0,r8", "r8", 5),
        ("st.l r16,4(r16) / pfld.l 4(r16),f8 / " + "pfld.l 0(r16),f8 / " * 3 + "fxfr f8,r8", "r8", DATA),
        ("pfle.ss f2,f3,f0 / bc on / adds 1,r0,r8 / on:", "r8", 1),
        ("fmul.ss f8,f8,f9 / fxfr f9,r8", "r8", 0),  # underflow is flushed
        # In a pair the float half sees the old register, and the store sees the value just delivered.
        ("d.fnop / nop / fxfr f2,r8 / ixfr r0,f2 / fnop / nop", "r8", 0x3F800000),
        (
            "pfadd.ss f2,f0,f0 / pfadd.ss f0,f0,f0 / d.pfadd.ss f0,f0,f0 / nop / pfadd.ss f0,f0,f9"
            " / fst.l f9,0(r16) / fnop / ld.l 0(r16),r8",
            "r8",
            0x3F800000,
        ),
    ],
)
def test_instructions_compute_expected_value(code, register, value):
    assert run_code(code, **encode_floats(f8=1e-20)).chip.register(register) == value


@pytest.mark.parametrize(
    "code, line, message",
    [
        ("nop / d.fnop / nop", 2, "multiple of 8 bytes"),
        ("d.fnop / nop / nop / fnop", 3, "starts with a float"),
        ("d.fnop / nop / d.fnop / fnop", 4, "ends with a core"),
        ("d.adds 1,r0,r8", 1, "d. prefix"),
        ("a: d.fnop / nop / fnop / bc a / fnop / nop", 4, "cannot also start to leave"),
        ("a: d.fnop / nop / d.fnop / bc a / fnop / nop / fnop / nop", 4, "another instruction mode"),
        ("d.fnop / nop / d.fnop / a: bc a / fnop / nop / fnop / nop", 4, "second of a pair"),
        ("d.fnop / nop / fxfr f2,r8 / adds 1,r0,r9", 4, "fxfr cannot pair"),
        ("d.fnop / nop / fadd.ss f2,f3,f8 / fst.l f8,0(r16)", 4, "scalar operation"),
        ("a: br a / br a / nop", 2, "delay slot"),
        ("a: bla r8,r8,a / nop", 1, "two different"),
        ("nop / pfmul.ss f8,f2,f8", 2, "its own destination"),
        ("r2pt.ss f2,f3,f0", 1, "old or the new K"),
        ("fld.q 0(r16),f6", 1, "multiple of 4"),
        ("fadd.dd f3,f4,f6", 1, "multiple of 2"),
        ("fld.d 4(r16),f8", 1, "multiple of 8"),
        ("pfld.q 0(r16),f8", 1, "not an instruction"),
        ("ld.l 4(r16)++,r8", 1, "for float loads"),
        ("st.l r8,r9(r16)", 1, "constant offset"),
        ("adds 32768,r0,r8", 1, "from -32768 to 32767"),
        ("adds r8,1,r8", 1, "one of r0 to r31"),
        ("fadd f2,f3,f8", 1, "suffix"),
        ("adds 4,r16,r16 / fld.d 0(r16),f8", 2, "not a multiple of the size"),
        ("ld.l -4(r0),r8", 1, "no memory at address 0xfffffffc"),
        ("bri r16 / nop", 2, "starts no instruction"),
        ("frcp.ss f0,f8", 1, "other than zero"),
        (
            "fadd.ss f2,f3,f8 / pfadd.ss f0,f0,f9 / fmul.ss f2,f9,f8",
            3,
            "f9 is infinite, denormal, or an undefined",
        ),
    ],
)
def test_invalid_code_raises_error_with_line_number(code, line, message):
    with pytest.raises(ListingError, match=f"^line {line}: .*{message}"):
        run_code(code)


FLOATS, SLOTS = st.sampled_from([f"f{n}" for n in range(2, 8)]), st.sampled_from(["0(r16)", "4(r16)++"])
SCALAR_LINES = st.one_of(
    st.builds("{}.ss {},{},{}".format, st.sampled_from(["fadd", "fsub", "fmul"]), FLOATS, FLOATS, FLOATS),
    st.builds("fld.l {},{}".format, SLOTS, FLOATS),
    st.builds("fxfr {},r8".format, FLOATS),
    st.builds("ixfr r8,{}".format, FLOATS),
    st.just("xorh 0x8000,r8,r8"),
)


@given(st.lists(SCALAR_LINES, min_size=1, max_size=24))
def test_scheduled_code_matches_scalar_code(lines):
    start = encode_floats(**{name: value / 16 for name, value in ONE_TO_SIX.items()})
    data = " / .data / .float " + ",".join(f"0.0{n + 11}" for n in range(25)) + " / .text"
    chips = [
        run_code(" / ".join(code) + data, **start).chip
        for code in (lines, wrap_dual_mode(*flatten_pairs(schedule_pairs(*lines))))
    ]
    for name in [*start, "r8", "r16"]:
        assert chips[0].register(name) == chips[1].register(name)
