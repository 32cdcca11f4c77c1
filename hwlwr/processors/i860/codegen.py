"""Code generation helpers for the i860 kernels. r31 holds −1 and r3 the address of `work`."""

import re
from collections.abc import Iterable, Sequence

from hwlwr.processors.i860.schedule import Pair

__all__ = [
    "flatten_pairs",
    "format_listing",
    "generate_loop",
    "generate_paired_loop",
    "load_address",
    "pair_with_fnops",
    "wrap_dual_mode",
]


def load_address(expression: str, register: str) -> list[str]:
    """Return the instructions that load the 32-bit value of `expression` into `register`."""
    return [f"orh h%{expression},r0,{register}", f"or l%{expression},{register},{register}"]


def generate_loop(name: str, counter: str, body: Sequence[str]) -> list[str]:
    """Return a loop that runs `body` `counter` + 1 times. The first bla only sets LCC."""
    branch = f"bla r31,{counter},{name}"
    return [branch, "nop", f"{name}:", *body[:-1], branch, body[-1]]


def flatten_pairs(pairs: Iterable[Pair]) -> list[str]:
    return [line for first, second in pairs for line in (first, f"  {second}")]


def pair_with_fnops(*lines: str) -> list[str]:
    """Pair each core instruction with fnop, for dual-instruction mode. Labels pass through."""
    return [
        part for line in lines for part in ([line] if ":" in line else flatten_pairs([Pair("fnop", line)]))
    ]


def generate_paired_loop(name: str, counter: str, body: Sequence[Pair]) -> list[str]:
    """Like `generate_loop`, in dual-instruction mode. The bla takes the second-last pair's core slot."""
    branch, pairs = f"bla r31,{counter},{name}", list(body)
    while pairs[-2].core_instruction != "nop":
        pairs.append(Pair("fnop", "nop"))
    pairs[-2] = pairs[-2]._replace(core_instruction=branch)
    return [*pair_with_fnops(branch, "nop"), f"{name}:", *flatten_pairs(pairs)]


def wrap_dual_mode(*lines: str) -> list[str]:
    """Wrap `lines` in the entry to and exit from dual-instruction mode, each of which takes a step."""
    return [".align 8", ".dual", *pair_with_fnops("nop"), *lines, ".enddual", *pair_with_fnops("nop", "nop")]


def format_listing(lines: Iterable[str]) -> str:
    """Align labels, mnemonics, operands and comments. The core half of a pair is indented further."""
    text = []
    for line in lines:
        code, slashes, comment = line.partition("//")
        if parts := re.fullmatch(r"(?:(\w+:) )?( *)([.a-z0-9]+)(?: +(\S.*?))? *", code):
            label, indent, mnemonic, operands = (part or "" for part in parts.groups())
            code = f"{label:<16}{indent + mnemonic:<11} {operands}"
        text.append(f"{code:<48}//{comment}" if slashes and code else line if slashes else code.rstrip())
    return "\n".join(text) + "\n"
