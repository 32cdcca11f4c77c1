"""An assembler for the i860 XR in Intel's syntax. It rejects code that the chip cannot encode or run."""

import re
import struct

from hwlwr.processors.assembly import SYMBOL, Assembler, Image, Statement, create_records
from hwlwr.processors.i860 import isa, opcodes
from hwlwr.processors.i860.isa import SRC1, SRC2

__all__ = ["assemble"]

Fields = dict[str, int]

_INTEGER_REGISTERS = {f"r{n}": n for n in range(32)} | {"sp": 2, "fp": 3}
_FLOAT_REGISTERS = {f"f{n}": n for n in range(32)}
_ADDRESS = re.compile(r"(?P<offset>.*)\((?P<base>\w+)\)(?P<increments>\+\+)?")
_LABEL = re.compile(rf"\s*({SYMBOL})::?")


def _is_float(mnemonic: str) -> bool:
    return mnemonic.removeprefix("d.").split(".")[0] in {*opcodes.FLOAT, *opcodes.DUAL, "fnop", "fxfr"}


def _count_flops(step: Fields) -> int:
    """Return the float operations in `step`. Those on f0 alone only advance a pipeline and do not count."""
    op = step.get("float_op")
    if op == isa.DUAL:
        idle = [source for source, name in ((SRC1, "src1"), (SRC2, "src2")) if not step[name]]
        return (step["factor2"] not in idle) + (step["term1"] not in idle and not step["loads_k"])
    return op in (isa.ADD, isa.SUBTRACT, isa.MULTIPLY, isa.RECIPROCAL, isa.ROOT) and bool(
        step.get("src1") or step.get("src2")
    )


class _I860Assembler(Assembler):
    def __init__(self, source: str) -> None:
        super().__init__(source, sections=isa.SECTIONS, word_size=4)
        self.dual_mode = False

    def parse_source(self) -> None:
        """First pass: define symbols and assign an address to every statement."""
        for code in self.iterate_code_lines("//"):
            if label := _LABEL.match(code):
                self.define_label(label[1])
                code = code[label.end() :]
            if "=" in code:
                name, value = code.split("=", 1)
                self.define_symbol(name.strip(), self.evaluate_number(value.strip()))
            elif code.strip().startswith("."):
                self.parse_directive(*self.split_statement(code))
            elif code:
                mnemonic, operands = self.split_statement(code)
                if self.section != ".text":
                    self.raise_error("instructions belong in .text")
                prefixed = self.dual_mode and _is_float(mnemonic)
                self.add_instruction("d." + mnemonic.removeprefix("d.") if prefixed else mnemonic, operands)

    def parse_directive(self, name: str, operands: list[str]) -> None:
        if name in isa.SECTIONS:
            self.section = name
        elif name in (".dual", ".enddual"):
            self.dual_mode = name == ".dual"
        elif name == ".align":
            self.align_section(self.evaluate_integer(self.get_only_operand(operands), 1, 4096), "nop")
        elif name in (".lcomm", ".comm"):
            label, size = self.check_operand_count(operands, 2)
            self.reserve_addresses(-self.section_ends[".bss"] % isa.LINE_BYTES, ".bss")
            self.define_label(label, ".bss")
            self.reserve_addresses(self.evaluate_integer(size, 0), ".bss")
        elif name in (".long", ".float", ".double", ".space") and self.section == ".text":
            self.raise_error("data belongs in .data or .bss")
        elif name == ".space":
            self.reserve_addresses(self.evaluate_integer(self.get_only_operand(operands), 0))
        elif name == ".long":
            self.add_data_words(operands, self.encode_integer)
        elif name == ".float":
            self.add_data_words(operands, self.encode_single)
        elif name == ".double":
            self.add_data_words(
                operands, lambda text: self.encode_double(text)[0], lambda text: self.encode_double(text)[1]
            )
        elif name != ".globl":
            self.raise_error(f"{name} is not a directive of this assembler")

    def encode_single(self, text: str) -> int:
        value = self.evaluate_number(text)
        if abs(value) > 3.4e38:
            self.raise_error(f"{text!r} is beyond single precision")
        return int.from_bytes(struct.pack("<f", value), "little") if abs(value) >= 2.0**-126 else 0

    def encode_double(self, text: str) -> tuple[int, int]:
        return struct.unpack("<II", struct.pack("<d", self.evaluate_number(text)))

    def parse_register(self, text: str) -> int:
        if text not in _INTEGER_REGISTERS:
            self.raise_error(f"{text!r} must be one of r0 to r31")
        return _INTEGER_REGISTERS[text]

    def parse_float_register(self, text: str, words: int = 1) -> int:
        if text not in _FLOAT_REGISTERS:
            self.raise_error(f"{text!r} must be one of f0 to f31")
        if _FLOAT_REGISTERS[text] % words:
            self.raise_error(f"{text} cannot start a group of {words} registers: use a multiple of {words}")
        return _FLOAT_REGISTERS[text]

    def encode_immediate(self, text: str, low: int, high: int) -> Fields:
        """Encode a constant from `low` to `high`, or a 16-bit half selected by `l%`, `h%` or `ha%`."""
        selector, percent, expression = text.partition("%")
        if percent and selector in ("l", "h", "ha") and high - low == 0xFFFF:
            value = self.evaluate_integer(expression)
            if selector == "ha":  # compensates for the sign extension of the low half
                value += 0x8000
            if selector != "l":
                value >>= 16
            return {"a": isa.IMMEDIATE, "immediate": (value - low) % 0x10000 + low}
        return {"a": isa.IMMEDIATE, "immediate": self.evaluate_integer(text, low, high)}

    def encode_register_or_immediate(self, text: str, low: int = -0x8000, high: int = 0x7FFF) -> Fields:
        return (
            {"a": self.parse_register(text)}
            if text in _INTEGER_REGISTERS
            else self.encode_immediate(text, low, high)
        )

    def encode_memory_access(self, op: int, words: int, operands: list[str]) -> Fields:
        address_text, register = self.check_operand_count(operands, 2)
        if op in (isa.ST, isa.FST):
            address_text, register = register, address_text
        match = _ADDRESS.fullmatch(address_text.replace(" ", "")) if len(address_text) < 300 else None
        if not match:
            self.raise_error(f"{address_text!r} must be an address such as 8(r16)")
        fields, base = (
            self.encode_register_or_immediate(match["offset"] or "0"),
            self.parse_register(match["base"]),
        )
        if match["increments"] and (op in (isa.LD, isa.ST) or fields["a"] == base):
            self.raise_error("++ is for float loads and stores whose offset and base are different")
        if op == isa.ST and fields["a"] != isa.IMMEDIATE:
            self.raise_error("st.l takes only a constant offset")
        if fields.get("immediate", 0) % (4 * words):
            self.raise_error(f"the offset must be a multiple of {4 * words}")
        data = (
            self.parse_register(register)
            if op in (isa.LD, isa.ST)
            else self.parse_float_register(register, words)
        )
        return fields | dict(
            core_op=op, b=base, destination=data, words=words, increments=bool(match["increments"])
        )

    def encode_core_instruction(self, name: str, operands: list[str]) -> Fields:
        if name == "nop":
            self.check_operand_count(operands, 0)
            return {}
        if name == "mov":
            name, operands = "shl", ["r0", *self.check_operand_count(operands, 2)]
        if name in opcodes.MEMORY:
            return self.encode_memory_access(*opcodes.MEMORY[name], operands)
        if name == "ixfr":
            source, destination = self.check_operand_count(operands, 2)
            return dict(
                core_op=isa.IXFR,
                a=self.parse_register(source),
                destination=self.parse_float_register(destination),
            )
        if name in ("bri", "calli"):
            return dict(
                core_op=isa.BRI if name == "bri" else isa.CALLI,
                a=self.parse_register(self.get_only_operand(operands)),
            )
        if name in opcodes.JUMPS:
            return dict(
                core_op=opcodes.JUMPS[name], target=self.evaluate_integer(self.get_only_operand(operands))
            )
        if (
            name not in opcodes.COMPARE_BRANCHES | opcodes.ARITHMETIC | opcodes.SHIFTS
            and name.removesuffix("h") not in opcodes.LOGIC
        ):
            self.raise_error(f"{name} is not an instruction of this assembler")
        a, b, last = self.check_operand_count(operands, 3)
        if name in opcodes.COMPARE_BRANCHES:
            fields = (
                {"a": self.parse_register(a)}
                if name == "bla"
                else self.encode_register_or_immediate(a, 0, 31)
            )
            if name == "bla" and fields["a"] == self.parse_register(b):
                self.raise_error("bla needs two different registers")
            return fields | dict(
                core_op=opcodes.COMPARE_BRANCHES[name],
                b=self.parse_register(b),
                target=self.evaluate_integer(last),
            )
        if name in opcodes.ARITHMETIC | opcodes.SHIFTS:
            fields = (
                self.encode_register_or_immediate(a)
                if name in opcodes.ARITHMETIC
                else self.encode_register_or_immediate(a, 0, 31)
            )
        elif name in opcodes.LOGIC:
            fields = self.encode_register_or_immediate(a, 0, 0xFFFF)
        else:
            fields = self.encode_immediate(a, 0, 0xFFFF)
            fields["immediate"] <<= 16
        op = (opcodes.ARITHMETIC | opcodes.SHIFTS | opcodes.LOGIC)[name.removesuffix("h")]
        return fields | dict(core_op=op, b=self.parse_register(b), destination=self.parse_register(last))

    def encode_float_instruction(self, mnemonic: str, operands: list[str]) -> Fields:
        name, _, precision = mnemonic.removeprefix("d.").partition(".")
        if name in ("fnop", "fxfr") and precision:
            self.raise_error(f"{name} takes no suffix")
        if name == "fnop":
            self.check_operand_count(operands, 0)
            return {}
        if name == "fxfr":
            source, result = self.check_operand_count(operands, 2)
            return dict(
                float_op=isa.TO_INTEGER,
                src1=self.parse_float_register(source),
                result=self.parse_register(result),
            )
        signature = opcodes.FLOAT.get(name, opcodes.FloatSignature(isa.DUAL, opcodes.TWO_SOURCES, "ss dd"))
        if precision not in signature.precisions.split():
            self.raise_error(f"{name} takes the suffix .{' or .'.join(signature.precisions.split())}")
        *sources, result = self.check_operand_count(operands, len(signature.sources) + 1)
        wide_source, wide_result = (letter == "d" for letter in precision)
        pipelined = name.startswith("p") or name in opcodes.DUAL
        fields = {
            **opcodes.DUAL.get(name, {}),
            **{
                role: self.parse_float_register(text, 1 + wide_source)
                for role, text in zip(signature.sources, sources, strict=True)
            },
            # A pipelined result has the precision of an earlier instruction.
            "result": self.parse_float_register(result, 1 + (wide_result and not pipelined)),
            **dict(
                float_op=signature.op,
                pipelined=pipelined,
                double_source=wide_source,
                double_result=wide_result,
            ),
        }
        multiplies_src1 = signature.op == isa.MULTIPLY or fields.get("factor1") == SRC1
        if pipelined and multiplies_src1 and fields["src1"] == fields["result"] != 0:
            self.raise_error("a pipelined multiply cannot take its own destination as src1")
        if fields.get("loads_k") and fields["src2"]:
            self.raise_error(
                f"give {name} f0 as src2: it is not known whether the old or the new K multiplies it"
            )
        return fields

    def encode_statement(self, statement: Statement) -> Fields:
        self.line = statement.line
        if _is_float(statement.mnemonic):
            return self.encode_float_instruction(statement.mnemonic, statement.operands)
        if statement.mnemonic.startswith("d."):
            self.raise_error("only a float instruction or fnop can take the d. prefix")
        return self.encode_core_instruction(statement.mnemonic, statement.operands)

    def encode_pair(self, first: Statement, second: Statement | None) -> Fields:
        step = self.encode_statement(first)
        if not _is_float(first.mnemonic):
            self.raise_error("in dual-instruction mode each pair starts with a float instruction or fnop")
        if second is None:
            self.raise_error("the listing ends in the middle of a dual-instruction pair")
        step |= self.encode_statement(second)
        if _is_float(second.mnemonic):
            self.raise_error("in dual-instruction mode each pair ends with a core instruction or nop")
        op, core = step.get("float_op", isa.NO_FLOAT), step.get("core_op", isa.NO_CORE)
        writes_integer = (
            isa.ADDS <= core <= isa.SHRA or core in (isa.BLA, isa.CALL, isa.CALLI) or step.get("increments")
        )
        if op == isa.TO_INTEGER and (writes_integer or core in (isa.LD, isa.ST)):
            self.raise_error("fxfr cannot pair with an integer load, store or register write")
        scalar = op not in (isa.NO_FLOAT, isa.TO_INTEGER) and not step["pipelined"]
        if scalar and core == isa.FST and 0 <= step["result"] - step["destination"] < step["words"]:
            self.raise_error("fst cannot store the result of the scalar operation that it is paired with")
        return step

    def encode_steps(self) -> tuple[list[Statement], list[Fields]]:
        """Group the statements into steps, assuming no branch is taken.

        Return their first statements and fields.
        """
        first_statements, steps, mode, remaining = [], [], isa.SINGLE, iter(self.statements)
        for first in remaining:
            requests_dual = first.mnemonic.startswith("d.")
            step = (
                self.encode_pair(first, next(remaining, None))
                if mode >= isa.PAIRED
                else self.encode_statement(first)
            )
            if mode == isa.SINGLE and requests_dual and first.address % 8:
                self.raise_error(
                    "dual-instruction mode must start at a multiple of 8 bytes: put .align 8 before it"
                )
            if mode == isa.PAIRED and not requests_dual and step.get("core_op", 0) >= isa.BC:
                self.raise_error("a pair that branches cannot also start to leave dual-instruction mode")
            next_mode_with_prefix = (isa.ENTERING, isa.PAIRED, isa.PAIRED, isa.PAIRED)
            next_mode_without_prefix = (isa.SINGLE, isa.PAIRED, isa.LEAVING, isa.SINGLE)
            step |= dict(
                address=first.address,
                mode=mode,
                next_mode=(next_mode_with_prefix if requests_dual else next_mode_without_prefix)[mode],
            )
            mode = step["next_mode"]
            first_statements.append(first)
            steps.append(step)
        return first_statements, steps

    def resolve_branches(self, steps: list[Fields]) -> None:
        """Check each branch, and convert its target from an address to a step index."""
        step_indices = {step["address"]: index for index, step in enumerate(steps)}

        def set_error_line(step: Fields) -> None:
            self.line = self.statements[(step["address"] - isa.TEXT) // 4 + (step["mode"] >= isa.PAIRED)].line

        for index, step in enumerate(steps):
            op = step.get("core_op", isa.NO_CORE)
            set_error_line(step)
            if op >= isa.BC_T:
                if index + 1 == len(steps):
                    self.raise_error("a delayed branch needs an instruction after it")
                if steps[index + 1].get("core_op", 0) >= isa.BC:
                    set_error_line(steps[index + 1])
                    self.raise_error("a delay slot cannot hold a branch")
            if isa.BC <= op < isa.BRI:
                if step["target"] not in step_indices:
                    self.raise_error("the target is not an instruction, or is the second of a pair")
                step["target"] = step_indices[step["target"]]
                if steps[step["target"]]["mode"] != steps[index + (op >= isa.BC_T)]["next_mode"]:
                    self.raise_error(
                        "the target is in another instruction mode (single or dual) than the branch"
                    )


def assemble(source: str) -> Image:
    """Assemble a listing. Raises `ListingError` with the number of the first invalid line."""
    assembler = _I860Assembler(source)
    assembler.parse_source()
    first_statements, steps = assembler.encode_steps()
    assembler.resolve_branches(steps)
    return assembler.create_image(
        first_statements, [_count_flops(step) for step in steps], create_records(isa.STEP, steps)
    )
