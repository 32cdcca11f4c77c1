"""A list scheduler: converts straight-line scalar i860 code to pipelined, dual-instruction code."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

__all__ = ["Pair", "schedule_pairs"]


_WORDS = {"d": 2, "q": 4}
_LATENCY = {"fld": 3, "pfld": 3, "ixfr": 3, "fxfr": 2, "fadd": 0, "fsub": 0, "fmul": 0}
_UNITS = {"fadd": "adder", "fsub": "adder", "fmul": "multiplier", "fxfr": "transfer"}
_ADVANCE_MNEMONICS = {"adder": "pfadd.ss", "multiplier": "pfmul.ss"}
_NEVER = 1 << 30
_LOOKAHEAD = 80  # pending instructions that the scheduler considers


class Pair(NamedTuple):
    """The two instructions that issue in one cycle of dual-instruction mode."""

    float_instruction: str
    core_instruction: str


@dataclass(eq=False)
class _Op:
    mnemonic: str
    operands: list[str]
    unit: str
    latency: int
    writes_integer: bool
    dependencies: list[tuple[_Op, int]] = field(default_factory=list)  # producers, with their latencies
    antidependencies: list[_Op] = field(default_factory=list)  # readers of the registers that it overwrites
    issue_cycle: int = _NEVER
    write_cycle: int = _NEVER

    def is_ready(self, now: int, delivering: _Op | None = None) -> bool:
        return all(reader.issue_cycle <= now for reader in self.antidependencies) and all(
            (now if source is delivering else source.write_cycle) + latency <= now
            for source, latency in self.dependencies
        )

    def to_assembly(self) -> str:
        return f"{self.mnemonic} {','.join(self.operands)}"


def _build_dependency_graph(lines: tuple[str, ...]) -> list[_Op]:
    ops: list[_Op] = []
    writer: dict[str, _Op] = {}
    readers: dict[str, list[_Op]] = {}
    for line in lines:
        mnemonic, rest = line.split()
        name, _, suffix = mnemonic.partition(".")
        operands = rest.split(",")
        data = operands[0 if name == "fst" else -1]
        group = [f"{data[0]}{int(data[1:]) + k}" for k in range(_WORDS.get(suffix, 1))]
        registers = re.findall(r"\b[rf][0-9]+\b", rest)
        reads, writes = (registers + group, []) if name == "fst" else (registers[:-1], group)
        incremented = re.findall(r"\((r[0-9]+)\)\+\+", rest)
        writes_integer = any(register[0] == "r" for register in writes + incremented)
        op = _Op(mnemonic, operands, _UNITS.get(name, "core"), _LATENCY.get(name, 1), writes_integer)
        for register in reads:
            if source := writer.get(register):
                latency = 1 if register[0] == "r" and source.unit == "core" else source.latency
                op.dependencies.append(
                    (source, max(latency, 2) if name == "fmul" and register == operands[0] else latency)
                )
            readers.setdefault(register, []).append(op)
        for register in writes + incremented:
            op.antidependencies += [reader for reader in readers.pop(register, []) if reader is not op]
            if register in writer:
                op.dependencies.append((writer[register], 0))
            writer[register] = op
        ops.append(op)
    return ops


@cache
def schedule_pairs(*lines: str) -> tuple[Pair, ...]:
    """Schedule `lines` greedily in program order. Each pipeline that is used ends filled with zeros."""
    pending, pairs = _build_dependency_graph(lines), list[Pair]()
    stages: dict[str, list[_Op | None]] = {unit: [None] * 3 for unit in _ADVANCE_MNEMONICS}

    def issue_op(op: _Op | None) -> _Op | None:
        if op:
            pending.remove(op)
            op.issue_cycle = len(pairs)
            op.write_cycle = _NEVER if op.unit in stages else op.issue_cycle
        return op

    def advance_pipeline(unit: str, entering: _Op | None) -> str:
        leaving = stages[unit].pop(0)
        stages[unit].append(entering)
        if leaving:
            leaving.write_cycle = len(pairs)
        start = (
            f"p{entering.mnemonic} {','.join(entering.operands[:2])}"
            if entering
            else f"{_ADVANCE_MNEMONICS[unit]} f0,f0"
        )
        return f"{start},{leaving.operands[-1] if leaving else 'f0'}"

    while (in_flight := [op for unit in stages.values() for op in unit if op]) or pending:
        now, window = len(pairs), pending[:_LOOKAHEAD]
        float_ops = (op for op in window if op.unit != "core")
        float_op = issue_op(
            next((op for op in float_ops if op.is_ready(now, stages.get(op.unit, [None])[0])), None)
        )
        transfers = float_op is not None and float_op.unit == "transfer"
        if float_op:
            float_instruction = (
                float_op.to_assembly() if transfers else advance_pipeline(float_op.unit, float_op)
            )
        else:
            float_instruction = (
                advance_pipeline(min(in_flight, key=lambda op: op.issue_cycle).unit, None)
                if in_flight
                else "fnop"
            )
        core_ops = (op for op in window if op.unit == "core" and not (transfers and op.writes_integer))
        core_op = issue_op(next((op for op in core_ops if op.is_ready(now)), None))
        pairs.append(Pair(float_instruction, core_op.to_assembly() if core_op else "nop"))
    return tuple(pairs)
