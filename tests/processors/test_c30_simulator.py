from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from hwlwr.errors import InputError
from hwlwr.processors.assembly import ListingError
from hwlwr.processors.c30 import C30, Timing
from hwlwr.processors.c30.arithmetic import decode_words, encode_words
from hwlwr.processors.machine import Machine

DEFAULT_TIMING = Timing()
RAM, EXTERNAL = 0x809800, 0x20000


class CallResult(NamedTuple):
    chip: Machine
    cycles: int


def load_routine(name):
    return C30((Path(__file__).parent / "listings" / f"c30_{name}.asm").read_text())


def encode_word(value):
    return int(encode_words(np.array([float(value)]))[0])


def read_float(chip, name):
    return decode_words(np.array([chip.register(name)]))[0]


def format_source(code):
    """Convert slash-separated instructions to a listing. A leading colon marks a label."""
    return "\n".join(part[1:] if part.startswith(":") else f" {part}" for part in code.split(" / "))


def run_code(code, timing=DEFAULT_TIMING, **registers):
    chip = C30(format_source(f"{code} / RETS"), timing)
    return CallResult(chip, chip.call(**{"AR0": RAM, "AR1": RAM + 8, "AR2": EXTERNAL, **registers}))


@pytest.mark.parametrize(
    "v, expected", [(1, 0xFF7FFFFFFF), (3, 0xFE2AAAAAAA), (10, 0xFC4CCCCCCC), (-7, 0xFDEDB6DB6E)]
)
def test_reciprocal_takes_36_cycles(v, expected):
    chip = load_routine("reciprocal")
    assert chip.call(R0=encode_word(v), R2=0x123456789A) == 36
    assert (chip.register("R0"), chip.register("R2")) == (expected, 0x123456789A)


def test_divide_takes_40_cycles():
    chip = load_routine("divide")
    assert chip.call(R1=encode_word(22), R0=encode_word(-7)) == 40
    assert read_float(chip, "R0") == pytest.approx(-22 / 7, rel=2e-7)


@pytest.mark.parametrize("v, expected", [(2, 0x003504F300), (10, 0x014A62C1C0)])
def test_square_root_takes_52_cycles(v, expected):
    chip = load_routine("root")
    assert chip.call(R0=encode_word(v)) == 52
    assert chip.register("R0") == expected


@pytest.mark.parametrize("taps", [2, 5, 64])
def test_fir_takes_11_cycles_and_one_for_each_further_tap(taps):
    chip, (h, x) = load_routine("fir"), np.random.default_rng(taps).integers(-9, 9, (2, taps))
    chip.write("taps", h)
    chip.write("signal", x)
    symbols = chip.image.symbols
    assert chip.call(AR0=symbols["taps"], AR1=symbols["signal"] + 1, BK=taps, RC=taps - 2) == 11 + taps - 1
    assert read_float(chip, "R0") == h @ np.roll(x, -1)


# For each rule: code that it applies to once, and that code's cycles before the return.
RULES = {
    "wait_states": ("LDF *AR2, R0", 2),  # the fetch shares the bus
    "expansion_wait_states": ("LDF *AR3, R0", 1),
    "external_write": ("STF R0, *AR3 / STF R0, *AR3", 3),
    "read_after_write": ("STF R0, *AR3 / LDF *AR3, R0", 5),
    "branch": ("BZ on / :on", 4),
    "repeat": ("RPTS 4 / NOP", 9),
    "register_write": ("LDI 0, IR0 / LDF *AR0, R0", 4),
    "register_read": ("LDI AR5, R0 / LDF *AR0, R0", 3),
    "jump": ("BR on / :on", 4),
    "conditional_call": ("CALLZ on / :on", 5),
    "stack_read": ("LDI SP, R0 / PUSH R0 / POP R0", 4),
    "store_then_reads": ("STF R0, *AR0 / ADDF3 *AR0, *AR1, R0", 3),
    "external_first": ("ADDF3 *AR0, *AR3, R0", 2),
    "fetch_conflict": ('.sect "ram" / ADDF3 *AR0, *AR1, R0', 2),
    "bank_switch": ('.sect "ram" / LDF *AR2, R0 / LDF *+AR2(1), R0', 2),
}


@pytest.mark.parametrize(
    "rule", [f.name for f in fields(Timing) if f.name not in ("clock_mhz", "bank_words")]
)
def test_timing_rule_adds_its_cycles(rule):
    code, cycles = RULES[rule]
    slower = replace(DEFAULT_TIMING, **{rule: getattr(DEFAULT_TIMING, rule) + 1})
    assert run_code(code, AR3=0x800000).cycles == cycles + 4
    extra_cycles = {"wait_states": 3, "jump": 2}.get(rule, 1)  # the return is fetched, and is a jump
    assert run_code(code, slower, AR3=0x800000).cycles == cycles + 4 + extra_cycles


@pytest.mark.parametrize(
    "code, cycles",
    [
        ("LDI 0, IR0 / NOP / LDF *AR0, R0", 4),
        ("LDI 0, IR0 / NOP / NOP / LDF *AR0, R0", 4),
        ("LDI IR0, R0 / LDF *AR0++, R0 / LDF *AR0, R0", 3),
        ("STF R0, *AR0 / LDF *AR1, R0", 2),
        ("LDI 2, RC / RPTB last / NOP / :last NOP", 11),
        ("BUD on / NOP / NOP / NOP / NOP / :on", 4),
    ],
)
def test_sequences_take_no_extra_stall(code, cycles):
    assert run_code(code).cycles == cycles + 4


def test_instruction_cache_fits_two_segments_but_not_three():
    def count_fetch_stalls(nop_count, cache_setup):
        code = f"{cache_setup} / LDI 9, RC / RPTB last / {'NOP / ' * nop_count}:last NOP"
        return run_code(code, Timing(wait_states=1)).chip.stall_cycles[C30.STALLS.index("instruction fetch")]

    assert count_fetch_stalls(59, "OR 800h, ST") == 64
    assert count_fetch_stalls(59, "NOP") == 4 + 10 * 60
    assert count_fetch_stalls(80, "OR 800h, ST") == 4 + 10 * 81


@pytest.mark.parametrize(
    "code, register, value",
    [
        ("LDI 5, R0 / SUBRI 3, R0", "R0", 2**32 - 2),
        ("LDI -8, R0 / ASH -1, R0", "R0", 2**32 - 4),
        ("LDI -8, R0 / LSH -28, R0", "R0", 15),
        ("LDI 1, R0 / LSH 24, R0 / ADDI 3, R0 / MPYI -2, R0", "R0", 2**32 - 6),
        ("LDI 12, R0 / ANDN 4, R0 / XOR 3, R0 / AND 9, R0 / NOT R0 / ABSI R0", "R0", 10),
        ("OR 80h, ST / LDI 1, R0 / LSH 30, R0 / ADDI R0, R0", "R0", 2**31 - 1),
        ("LDI 1, R0 / CMPI -1, R0 / LDILO 7, R1 / LDILT 8, R1", "R1", 7),
        ("LDI 1, R0 / LDI 0, AR4 / LDIZ 7, R1", "R1", 0),  # only R0 to R7 move the flags
        ("LDF 2.0, R0 / LDI 1, R0", "R0", 0x0100000001),
        ("LDI 3, AR7 / :up ADDI 1, R0 / DBU AR7, up", "R0", 4),
        ("CALL sub / ADDI 1, R0 / RETS / :sub LDI 4, R0", "R0", 5),
        ("LDI 0, R0 / BZD on / LDI 1, R0 / NOP / NOP / LDI 9, R0 / :on", "R0", 1),
        ("LDI 4, IR0 / NOP *AR0++(IR0)B / NOP *AR0++(IR0)B / NOP *AR0++(IR0)B", "AR0", RAM + 6),
        ("LDI 5, BK / NOP *AR0--(2)%", "AR0", RAM + 3),
        ("LDI 3, R0 / STI R0, *AR0 / LDI 4, R0 / LDI *AR0, R0 / || STI R0, *AR1 / ADDI *AR1, R0", "R0", 7),
    ],
)
def test_instructions_compute_expected_value(code, register, value):
    assert run_code(code).chip.register(register) == value


@pytest.mark.parametrize(
    "code, line, message",
    [
        ("MPYF3 *AR0, *AR1, R2 / || ADDF3 R0, R3, R3", 1, "must write R0 or R1"),
        ("MPYF3 *AR0, *AR1, R0 / || ADDF3 R0, R4, R4", 2, "must write R2 or R3"),
        ("MPYF3 *AR0, R1, R0 / || ADDF3 R0, R2, R2", 2, "exactly two memory operands"),
        ("MPYF3 *AR0, *AR1, R0 / || ADDF3 *AR2, R2, R2", 2, "exactly two memory operands"),
        ("SUBF3 *AR0, R1, R0 / || STF R2, *AR1", 1, "a register and then a memory"),
        ("ADDI3 *AR0, AR5, R0 / || STI R2, *AR1", 1, "only R0 to R7"),
        ("ADDF3 *AR0, R1, R0 / || LDF *AR1, R2", 2, "cannot run in parallel"),
        ("LDF *AR0, R0 / || LDF *AR1, R0", 2, "the same register"),
        ("NOP / ADDF3 *+AR0(2), R0, R1", 2, "from 0 to 1"),
        ("ADDF3 1.0, R0, R1", 1, "indirect operand"),
        ("LDF *+AR0(256), R0", 1, "from 0 to 255"),
        ("LDF 256.0, R0", 1, "beyond"),
        ("LDI 8000h, R0", 1, "from -32768 to 32767"),
        ("LDF R0, AR0", 1, "one of R0 to R7"),
        (":a BUD a / NOP / BR a / NOP", 3, "delay slot"),
        ("BUD a / :a NOP", 1, "3 more instructions"),
        ("RPTS 3 / RPTS 3 / NOP", 2, "RPTS cannot hold"),
        ("RPTB a / NOP / :a BR a", 3, "cannot end on"),
        ("RPTB a / BUD a / NOP / NOP / :a NOP", 2, "last four"),
        (":a NOP / RPTB a", 2, "must follow it"),
        ("NOP / BR nowhere", 2, "not defined"),
        (":a NOP / :a NOP", 2, "defined twice"),
        (':big .usect "ram", 2048', 1, "is full"),
        ("NOP / DIVF R0, R1", 2, "not an instruction"),
        ("LDP 808000h / LDI @808000h, R0", 2, "no memory at address 808000h"),
        ("PUSH AR0", 2, "holds no instruction"),
    ],
)
def test_invalid_code_raises_error_with_line_number(code, line, message):
    with pytest.raises(ListingError, match=f"^line {line}: .*{message}"):
        run_code(code)


@pytest.mark.parametrize("setting", [{"wait_states": -1}, {"branch": 1.5}, {"clock_mhz": 0}])
def test_timing_rejects_invalid_values(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Timing(**setting)
