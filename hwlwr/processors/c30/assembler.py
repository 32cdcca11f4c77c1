"""An assembler for the TMS320C30 in TI's syntax. It rejects code that the chip cannot encode or run."""

import re
from dataclasses import dataclass, field

from hwlwr.processors.assembly import Image, Statement, create_records
from hwlwr.processors.c30 import isa
from hwlwr.processors.c30.parser import THREE_OPERANDS, PairMember, Parser, strip_operand_suffix

__all__ = ["assemble"]

_INDIRECT = re.compile(
    r"\*(?P<before>\+\+|--|\+|-)?AR(?P<base>[0-7])(?P<after>\+\+|--)?(?:\((?P<step>.+)\))?(?P<ring>[%B])?",
    re.I,
)
_CONDITION = "|".join(isa.CONDITIONS)
_BRANCH = re.compile(rf"(?P<counted>D?)B(?P<condition>{_CONDITION})?(?P<delayed>D?)")
_CONDITIONAL = re.compile(rf"(?P<name>LDF|LDI|CALL|RETS)(?P<condition>{_CONDITION})")
_COMPARES = {"CMPF", "CMPI", "TSTB"}
_IN_PLACE = {"NEGF", "ABSF", "RND", "FIX", "FLOAT", "NORM", "NEGI", "ABSI", "NOT"}  # may take one operand
_UNSIGNED = {"AND", "ANDN", "OR", "XOR", "NOT", "TSTB", "RPTS"}
_WITH_STORE = {
    "STF": {"ADDF", "SUBF", "MPYF", "LDF", "ABSF", "NEGF", "FLOAT"},
    "STI": {"ADDI", "SUBI", "MPYI", "AND", "OR", "XOR", "ASH", "LSH", "LDI", "ABSI", "NEGI", "NOT", "FIX"},
}
_WITH_MULTIPLY = {"MPYF": {"ADDF", "SUBF"}, "MPYI": {"ADDI", "SUBI"}}
_GROUPS = {
    **dict.fromkeys([*range(isa.AR0, isa.AR0 + 8), isa.IR0, isa.IR1, isa.BK], isa.ADDRESS_GROUP),
    isa.DP: isa.PAGE_GROUP,
    isa.SP: isa.STACK_GROUP,
}


@dataclass
class _Step:
    """The fields of one `isa.STEP` record, with its operations and memory accesses."""

    fields: dict[str, int] = field(default_factory=lambda: {"condition": isa.ALWAYS, "flags": isa.OWN_FLAGS})
    operations: list[dict[str, int]] = field(default_factory=list)
    accesses: list[dict[str, int]] = field(default_factory=list)

    def record_register_use(self, role: str, register: int) -> None:
        """Add the group of `register` to the mask `role`: "uses", "reads" or "writes"."""
        self.fields[role] = self.fields.get(role, 0) | _GROUPS.get(register, 0)


class _C30Assembler(Parser):
    """Adds the second pass, which encodes each statement as a step."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.step = _Step()

    def parse_register(self, text: str, role: str, *, extended: bool = False) -> int:
        """Return the index of the register `text` and record its `role`. `extended` allows only R0 to R7."""
        if text.upper() not in (isa.REGISTERS[:8] if extended else isa.REGISTERS):
            self.raise_error(f"{text!r} must be {'one of R0 to R7' if extended else 'a register'}")
        index = isa.REGISTERS.index(text.upper())
        if role == "writes" or index not in (isa.IR0, isa.IR1, isa.BK, isa.DP):
            self.step.record_register_use(role, index)
        return index

    def add_access(self, **fields: int) -> int:
        """Add a memory access to the step, and return the register-file slot that receives its data."""
        self.step.record_register_use("uses", fields["base"])
        self.step.accesses.append(fields)
        return isa.MEMORY_OPERAND + len(self.step.accesses) - 1

    def encode_memory_operand(self, text: str, kind: int, *, short: bool, source: int = 0) -> int:
        if text.startswith("@") and not short:
            offset = self.evaluate_integer(text[1:], 0, 0xFFFFFF) & 0xFFFF
            return self.add_access(
                kind=kind, mode=isa.DIRECT, base=isa.DP, displacement=offset, source=source
            )
        match = _INDIRECT.fullmatch(text.replace(" ", ""))
        if not match or (match["before"] and match["after"]) or (match["ring"] and not match["after"]):
            self.raise_error(
                f"{text!r} must be an indirect operand such as *AR0++(1){'' if short else ', or @label'}"
            )
        modifier, step, suffix = (
            match["before"] or match["after"],
            match["step"] or "1",
            (match["ring"] or "").upper(),
        )
        if (match["step"] and not modifier) or (suffix == "B" and (modifier, step.upper()) != ("++", "IR0")):
            self.raise_error(f"{text!r} is not an addressing mode")
        indexed = step.upper() in ("IR0", "IR1")
        return self.add_access(
            kind=kind,
            mode={"": isa.INDEXED, "%": isa.CIRCULAR, "B": isa.REVERSED}[suffix],
            base=isa.AR0 + int(match["base"]),
            index=isa.REGISTERS.index(step.upper()) if indexed else 0,
            displacement=self.evaluate_integer(step, 0, 1 if short else 255)
            if modifier and not indexed
            else 0,
            sign=-1 if modifier in ("-", "--") else 1,
            before=bool(match["before"]),
            updates=modifier in ("++", "--"),
            source=source,
        )

    def encode_source(self, name: str, text: str, *, short: bool) -> int:
        """Return the slot of a source operand. `short` selects the three-operand and parallel encoding."""
        is_float = name in isa.FLOAT_OPS and name != "FLOAT"
        if text.upper() in isa.REGISTERS:
            return self.parse_register(text, "reads", extended=is_float)
        if text.startswith(("*", "@")) or short:
            return self.encode_memory_operand(
                text, isa.READ_FLOAT if is_float and name != "LDM" else isa.READ_INTEGER, short=short
            )
        if is_float:
            if 0 < abs(self.evaluate_number(text)) < 2**-7:
                self.raise_error(f"{text!r} is too small for an immediate float")
            self.step.fields["immediate"] = self.encode_float(text, 11, 255.9375)
        else:
            low = 0 if name in _UNSIGNED else -0x8000
            self.step.fields["immediate"] = self.evaluate_integer(text, low, low + 0xFFFF) & 0xFFFFFFFF
        return isa.IMMEDIATE

    def encode_operation(self, mnemonic: str, operands: list[str], *, paired: bool = False) -> None:
        reverse = mnemonic in ("SUBRF", "SUBRI")
        name = mnemonic.replace("R", "") if reverse else strip_operand_suffix(mnemonic)
        if name not in isa.OPS:
            self.raise_error(f"{mnemonic} is not an instruction of this assembler")
        if name in _IN_PLACE and len(operands) == 1:
            operands = operands * 2
        compares, extended = name in _COMPARES, paired or (name in isa.FLOAT_OPS and name != "FIX")
        self.check_operand_count(
            operands, *((2, 3) if name in THREE_OPERANDS and not (reverse or compares) else (2,))
        )
        short = paired or len(operands) == 3 or mnemonic.endswith("3")
        short |= compares and operands[1].upper() not in isa.REGISTERS
        destination = (
            isa.DISCARD if compares else self.parse_register(operands[-1], "writes", extended=extended)
        )
        binary = name in THREE_OPERANDS or name in ("LDE", "LDM")
        a = self.encode_source(name, operands[1], short=True) if binary else destination
        b = self.encode_source(name, operands[0], short=short)
        if paired and any(8 <= slot < isa.MEMORY_OPERAND for slot in (a, b)):
            self.raise_error("a parallel pair can use only R0 to R7")
        a, b = (b, a) if reverse else (a, b)
        self.step.operations.append(dict(op=isa.OPS.index(name), a=a, b=b, destination=destination))

    def encode_store(self, name: str, operands: list[str], *, paired: bool = False) -> None:
        register, address_text = self.check_operand_count(operands, 2)
        source = self.parse_register(register, "reads", extended=paired or name == "STF")
        self.encode_memory_operand(
            address_text, isa.WRITE_FLOAT if name == "STF" else isa.WRITE_INTEGER, short=paired, source=source
        )

    def encode_pair(self, first: PairMember, second: PairMember) -> None:
        if first.name in _WITH_STORE or second.name in _WITH_MULTIPLY:
            first, second = second, first
        is_multiply_pair = second.name in _WITH_MULTIPLY.get(first.name, ())
        is_twin_pair = first.name == second.name and first.name in ("LDF", "LDI", "STF", "STI")
        if not (is_multiply_pair or is_twin_pair or first.name in _WITH_STORE.get(second.name, ())):
            self.line = max(first.line, second.line)
            self.raise_error(f"{first.name} and {second.name} cannot run in parallel")
        for member, allowed in ((first, (0, 1)), (second, (2, 3))):
            self.line = member.line
            if member.name in _WITH_STORE:
                self.encode_store(member.name, member.operands, paired=True)
                continue
            self.encode_operation(member.name, member.operands, paired=True)
            operation = self.step.operations[-1]
            if is_multiply_pair and operation["destination"] not in allowed:
                self.raise_error(
                    f"in a multiply pair, {member.name}3 must write R{allowed[0]} or R{allowed[1]}"
                )
            if (
                not is_multiply_pair
                and member.name in ("SUBF", "SUBI", "ASH", "LSH")
                and operation["a"] < isa.MEMORY_OPERAND
            ):
                self.raise_error(f"beside a store, {member.name}3 takes a register and then a memory operand")
        if len(self.step.accesses) != 2:
            self.raise_error(
                f"a parallel pair needs exactly two memory operands, not {len(self.step.accesses)}"
            )
        if len({operation["destination"] for operation in self.step.operations}) < len(self.step.operations):
            self.raise_error("the two halves of a pair write the same register")
        loads = first.name in ("LDF", "LDI")
        self.step.fields["flags"] = (
            isa.PAIR_FLAGS if is_multiply_pair else isa.NO_FLAGS if loads else isa.OWN_FLAGS
        )

    def encode_transfer(self, control: int, target: str, *, by_register: bool, delayed: bool = False) -> None:
        if by_register and target.upper() in isa.REGISTERS:
            slot = self.parse_register(target, "reads")
        else:
            slot, self.step.fields["immediate"] = isa.IMMEDIATE, self.evaluate_integer(target, 0, 0xFFFFFF)
        self.step.fields.update(control=control, target=slot, delayed=delayed)

    def encode_instruction(self, name: str, operands: list[str]) -> None:
        fields, conditional = self.step.fields, _CONDITIONAL.fullmatch(name)
        if conditional:
            name, fields["condition"] = conditional["name"], isa.CONDITIONS[conditional["condition"]]
            fields["flags"] = isa.NO_FLAGS
        if name in ("BR", "BRD"):
            self.encode_transfer(
                isa.JUMP, self.get_only_operand(operands), by_register=False, delayed=name == "BRD"
            )
        elif branch := _BRANCH.fullmatch(name):
            *counter, target = self.check_operand_count(operands, 2 if branch["counted"] else 1)
            fields["condition"] = isa.CONDITIONS[branch["condition"] or "U"]
            if counter:
                if counter[0].upper() not in isa.REGISTERS[isa.AR0 : isa.AR0 + 8]:
                    self.raise_error(f"{counter[0]!r} must be one of AR0 to AR7")
                fields["counter"] = self.parse_register(counter[0], "uses")
            control = isa.JUMP if counter else isa.BRANCH
            self.encode_transfer(control, target, by_register=True, delayed=bool(branch["delayed"]))
        elif name == "CALL":
            control = isa.CONDITIONAL_CALL if conditional else isa.CALL
            self.encode_transfer(control, self.get_only_operand(operands), by_register=bool(conditional))
            self.step.record_register_use("uses", isa.SP)
        elif name == "RETS":
            self.check_operand_count(operands, 0)
            fields["control"] = isa.RETURN
            self.step.record_register_use("uses", isa.SP)
        elif name == "RPTB":
            self.encode_transfer(isa.REPEAT_BLOCK, self.get_only_operand(operands), by_register=False)
        elif name == "RPTS":
            count = self.encode_source(name, self.get_only_operand(operands), short=False)
            fields.update(control=isa.REPEAT_SINGLE, target=count)
        elif name in ("STF", "STI"):
            self.encode_store(name, operands)
        elif name in ("PUSH", "PUSHF"):
            source = self.parse_register(self.get_only_operand(operands), "reads", extended=name == "PUSHF")
            kind = isa.WRITE_FLOAT if name == "PUSHF" else isa.WRITE_INTEGER
            self.add_access(
                kind=kind, base=isa.SP, displacement=1, sign=1, before=1, updates=1, source=source
            )
        elif name in ("POP", "POPF"):
            destination = self.parse_register(
                self.get_only_operand(operands), "writes", extended=name == "POPF"
            )
            op, kind = (isa.LDF, isa.READ_FLOAT) if name == "POPF" else (isa.LDI, isa.READ_INTEGER)
            slot = self.add_access(kind=kind, base=isa.SP, displacement=1, sign=-1, updates=1)
            self.step.operations.append(dict(op=op, b=slot, destination=destination))
        elif name == "LDP":
            page = (
                self.evaluate_integer(
                    self.check_operand_count(operands, 1, 2)[0].removeprefix("@"), 0, 0xFFFFFF
                )
                >> 16
            )
            self.encode_operation("LDI", [str(page), (*operands, "DP")[1]])
        elif name == "NOP":
            if self.check_operand_count(operands, 0, 1):
                self.encode_memory_operand(operands[0], isa.NO_ACCESS, short=False)
        else:
            self.encode_operation(name, operands)

    def encode_statement(self, statement: Statement) -> _Step:
        self.line, self.step = statement.line, _Step()
        if parallel_partner := self.parallel_partners.get(statement.address):
            self.encode_pair(
                PairMember(strip_operand_suffix(statement.mnemonic), statement.operands, statement.line),
                parallel_partner,
            )
        else:
            self.encode_instruction(statement.mnemonic, statement.operands)
        self.step.fields.update(operations=len(self.step.operations), accesses=len(self.step.accesses))
        return self.step

    def check_control_flow(self, steps: list[_Step]) -> None:
        """Reject invalid targets, and control instructions in delay slots or at the end of a repeat."""
        steps_by_address = {
            s.address: (s.line, step.fields) for s, step in zip(self.statements, steps, strict=True)
        }

        def forbid_field(addresses: range, field_name: str, message: str) -> None:
            for line, fields in (
                steps_by_address[address] for address in addresses if address in steps_by_address
            ):
                if fields.get(field_name):
                    self.line = line
                    self.raise_error(message)

        for address, (self.line, fields) in steps_by_address.items():
            control, target = fields.get("control"), fields.get("immediate", 0)
            if (
                control
                and control != isa.REPEAT_SINGLE
                and fields.get("target") == isa.IMMEDIATE
                and target not in steps_by_address
            ):
                self.raise_error("the target is not an instruction")
            following_addresses = range(address + 1, address + (4 if fields.get("delayed") else 2))
            if fields.get("delayed") or control == isa.REPEAT_SINGLE:
                if not all(slot in steps_by_address for slot in following_addresses):
                    self.raise_error(f"{len(following_addresses)} more instructions must follow this one")
                forbid_field(
                    following_addresses,
                    "control",
                    "a delay slot or RPTS cannot hold a branch, call, return or repeat",
                )
            if control == isa.REPEAT_BLOCK:
                if target <= address:
                    self.raise_error(
                        "RPTB takes the label of the block's last instruction, which must follow it"
                    )
                forbid_field(
                    range(target, target + 1), "control", "a repeated block cannot end on this instruction"
                )
                block_tail = range(max(target - 3, address + 1), target + 1)
                forbid_field(
                    block_tail, "delayed", "a delayed branch cannot be among a block's last four instructions"
                )


def assemble(source: str) -> Image:
    """Assemble a listing. Raises `ListingError` with the number of the first invalid line."""
    assembler = _C30Assembler(source)
    assembler.parse_source()
    steps = [assembler.encode_statement(statement) for statement in assembler.statements]
    assembler.check_control_flow(steps)
    return assembler.create_image(
        assembler.statements,
        [
            sum(operation["op"] in (isa.ADDF, isa.SUBF, isa.MPYF) for operation in step.operations)
            for step in steps
        ],
        create_records(isa.STEP, (step.fields for step in steps)),
        create_records(isa.OPERATION, (row for step in steps for row in [*step.operations, {}, {}][:2])),
        create_records(isa.ACCESS, (row for step in steps for row in [*step.accesses, {}, {}][:2])),
    )
