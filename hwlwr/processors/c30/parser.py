"""The first pass of the TMS320C30 assembler: labels, directives and the addresses of statements."""

import re
from typing import NamedTuple

import numpy as np

from hwlwr.processors.assembly import Assembler
from hwlwr.processors.c30 import isa
from hwlwr.processors.c30.arithmetic import encode_words

__all__ = ["THREE_OPERANDS", "PairMember", "Parser", "strip_operand_suffix"]

THREE_OPERANDS = {"ADDF", "SUBF", "MPYF", "CMPF", "ADDI", "SUBI", "MPYI", "CMPI"}
THREE_OPERANDS |= {"AND", "ANDN", "OR", "XOR", "TSTB", "ASH", "LSH"}


class PairMember(NamedTuple):
    """One instruction of a parallel pair. `name` has no `3` suffix."""

    name: str
    operands: list[str]
    line: int


def strip_operand_suffix(mnemonic: str) -> str:
    return mnemonic[:-1] if mnemonic.endswith("3") and mnemonic[:-1] in THREE_OPERANDS else mnemonic


class Parser(Assembler):
    def __init__(self, source: str) -> None:
        super().__init__(source, sections=isa.SECTIONS, word_size=1)
        self.parallel_partners: dict[int, PairMember] = {}  # by the address that the pair shares

    def parse_source(self) -> None:
        """First pass: define symbols and assign an address to every statement."""
        for code in self.iterate_code_lines(";"):
            if code.startswith("*"):
                continue
            if code.lstrip().startswith("||"):
                self.join_parallel(code.lstrip()[2:])
                continue
            name = ""
            if not code[0].isspace() and code[0] != ".":
                name, code = (*re.split(r":|\s", code, maxsplit=1), "")[:2]
            mnemonic, operands = self.split_statement(code) if code.strip() else ("", [])
            mnemonic = mnemonic.upper()
            if mnemonic in (".SET", ".EQU"):
                self.define_symbol(name, self.evaluate_number(self.get_only_operand(operands)))
            elif mnemonic == ".USECT":
                section, size = self.check_operand_count(operands, 2)
                self.reserve_label(name, size, section.strip('"'))
            elif mnemonic == ".END":
                break
            else:
                if name:
                    self.define_label(name)
                if mnemonic.startswith("."):
                    self.parse_directive(mnemonic, operands)
                elif mnemonic:
                    self.add_instruction(mnemonic, operands)

    def join_parallel(self, code: str) -> None:
        """Attach the instruction after `||` to the previous instruction."""
        last = self.section_ends[self.section] - 1
        if (
            not code.strip()
            or not self.statements
            or self.statements[-1].address != last
            or last in self.parallel_partners
        ):
            self.raise_error("|| must join one instruction to the single instruction before it")
        mnemonic, operands = self.split_statement(code)
        self.parallel_partners[last] = PairMember(strip_operand_suffix(mnemonic.upper()), operands, self.line)

    def reserve_label(self, name: str, size: str, section: str) -> None:
        self.define_label(name, section)
        self.reserve_addresses(self.evaluate_integer(size, 0), section)

    def parse_directive(self, name: str, operands: list[str]) -> None:
        if name in (".TEXT", ".DATA"):
            self.section = name.lower()
        elif name == ".SECT":
            self.section = self.check_section(self.get_only_operand(operands).strip('"'))
        elif name == ".BSS":
            label, size = self.check_operand_count(operands, 2)
            self.reserve_label(label, size, ".bss")
        elif name == ".SPACE":
            self.reserve_addresses(self.evaluate_integer(self.get_only_operand(operands), 0))
        elif name in (".WORD", ".INT", ".LONG"):
            self.add_data_words(operands, self.encode_integer)
        elif name == ".FLOAT":
            self.add_data_words(operands, lambda text: self.encode_float(text, 23, 2.0**127) >> 8)
        elif name == ".ALIGN":
            self.align_section(32, "NOP")  # a segment of the instruction cache
        elif name not in (".GLOBAL", ".DEF"):
            self.raise_error(f"{name.lower()} is not a directive of this assembler")

    def encode_float(self, text: str, fraction_bits: int, max_magnitude: float) -> int:
        value = float(self.evaluate_number(text))
        if abs(value) > max_magnitude:
            self.raise_error(f"{text!r} is beyond ±{max_magnitude:g}")
        return int(encode_words(np.array([value]), fraction_bits)[0])
