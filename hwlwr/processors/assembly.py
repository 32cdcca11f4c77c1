"""The assembler front end of both chips: sections, symbols, expressions, data and errors."""

import ast
import bisect
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from hwlwr.errors import InputError
from hwlwr.processors.results import STAGES

__all__ = [
    "SYMBOL",
    "Assembler",
    "Image",
    "ListingError",
    "Statement",
    "create_record_type",
    "create_records",
]

SYMBOL = r"[A-Za-z_$][A-Za-z0-9_$]*"

_MAX_EXPRESSION_LENGTH = 200
_TOKEN = re.compile(
    r"(?P<suffixed>[0-9][0-9a-fA-F]*)[hH]\b|0[xX](?P<prefixed>[0-9a-fA-F]+)\b"
    rf"|(?P<real>(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]+)?)|(?P<integer>[0-9]+)|{SYMBOL}"
)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: a // b if isinstance(a + b, int) else a / b,
    ast.LShift: lambda a, b: a << min(b, 200),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}


class ListingError(InputError):
    """An assembly error or a run-time fault, at the 1-based `line` of a listing."""

    def __init__(self, line: int, text: str, message: str) -> None:
        super().__init__(line, text, message)
        self.line = line

    def __str__(self) -> str:
        line, text, message = self.args
        return f"line {line}: {message[:300]}" + (f", in {text.strip()[:80]!r}" if text.strip() else "")


class _DataWord(NamedTuple):
    """A data word whose `expression` is evaluated in the second pass."""

    line: int
    address: int
    encode: Callable[[str], int]
    expression: str


class Statement(NamedTuple):
    line: int
    address: int
    mnemonic: str
    operands: list[str]
    stage: int


@dataclass(frozen=True, kw_only=True)
class Image:
    """An assembled listing. A step is what issues in one cycle: an instruction or a pair."""

    source_lines: Sequence[str]
    word_size: int  # addresses per 32-bit word
    symbols: Mapping[str, int | float]
    label_sizes: Mapping[str, int]  # words from each data label to the next
    data: Mapping[int, int]  # by address
    steps: Sequence[Statement]  # the first statement of each step
    flops: Sequence[int]  # of each step
    tables: tuple[NDArray[Any], ...]  # the decoded steps, in the format of the chip's simulator

    def create_error(self, step: int, message: str) -> ListingError:
        line = self.steps[step].line
        return ListingError(line, self.source_lines[line - 1], message)


def create_record_type(names: str, **typed_fields: Any) -> np.dtype[Any]:
    """Return a record dtype for compiled code: an int64 field for each of `names`, then `typed_fields`."""
    return np.dtype(
        (np.record, [*((name, np.int64) for name in names.split()), *typed_fields.items()]), align=True
    )


def create_records(dtype: np.dtype[Any], rows: Iterable[Mapping[str, int]]) -> NDArray[Any]:
    """Return an array of integer records. A field that is missing from a row is zero."""
    names = dtype.names or ()
    return np.array([tuple(row.get(name, 0) for name in names) for row in rows], dtype)


def _evaluate_node(node: ast.expr) -> Any:
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        return node.value
    if isinstance(node, ast.UnaryOp):
        return _OPERATORS[type(node.op)](_evaluate_node(node.operand))
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_evaluate_node(node.left), _evaluate_node(node.right))
    raise ValueError


class Assembler:
    """Base class of a two-pass assembler: the first pass assigns addresses and the second encodes."""

    def __init__(self, source: str, *, sections: Mapping[str, range], word_size: int) -> None:
        self.source_lines = source.removeprefix("\ufeff").split("\n")  # some editors save a byte-order mark
        self.sections, self.word_size = sections, word_size
        self.section_ends = {name: addresses.start for name, addresses in sections.items()}
        self.section = ".text"
        self.symbols: dict[str, int | float] = {}
        self.labels: dict[str, tuple[str, int]] = {}
        self.statements: list[Statement] = []
        self.data_words: list[_DataWord] = []
        self.line, self.stage = 1, 0

    def raise_error(self, message: str) -> NoReturn:
        """Raise `ListingError` at the current line."""
        raise ListingError(self.line, self.source_lines[self.line - 1], message)

    def iterate_code_lines(self, comment: str) -> Iterator[str]:
        """Yield each non-empty line without the text after `comment`, and update `self.line`."""
        for self.line, text in enumerate(self.source_lines, 1):  # noqa: B020
            if code := text.split(comment)[0].rstrip():
                yield code

    def split_statement(self, code: str) -> tuple[str, list[str]]:
        """Return the mnemonic and the operands of `code`."""
        mnemonic, *rest = code.split(None, 1)
        return mnemonic, [part.strip() for part in rest[0].split(",")] if rest else []

    def check_operand_count(self, operands: list[str], *counts: int) -> list[str]:
        """Return `operands` if their number is one of `counts`, else raise `ListingError`."""
        if len(operands) not in counts:
            self.raise_error(f"expected {' or '.join(map(str, counts))} operands, not {len(operands)}")
        return operands

    def get_only_operand(self, operands: list[str]) -> str:
        """Return the single element of `operands`, or raise `ListingError`."""
        (operand,) = self.check_operand_count(operands, 1)
        return operand

    def evaluate_number(self, text: str) -> int | float:
        """Evaluate an expression of literals, defined symbols and arithmetic or bitwise operators."""

        def convert_token(token: re.Match[str]) -> str:
            if digits := token["suffixed"] or token["prefixed"]:
                return f"({int(digits, 16)})"
            if token["real"] or token["integer"]:
                return f"({token['real'] or int(token['integer'])})"
            if token[0] not in self.symbols:
                self.raise_error(f"{token[0]!r} is not defined")
            return f"({self.symbols[token[0]]!r})"

        if len(text) > _MAX_EXPRESSION_LENGTH or not re.fullmatch(r"[\w$.+\-*/<>&|~() \t]+", text, re.ASCII):
            self.raise_error(f"{text[:40]!r} is not a number or an expression")
        literals = _TOKEN.sub(convert_token, text).strip()
        try:
            value: int | float = _evaluate_node(ast.parse(literals, mode="eval").body)
        except SyntaxError, ValueError, TypeError, KeyError, ArithmeticError, MemoryError:
            self.raise_error(f"{text!r} is not a number or an expression")
        if not abs(value) < (1 << 64 if isinstance(value, int) else math.inf):
            self.raise_error(f"{text!r} is too large")
        return value

    def evaluate_integer(self, text: str, low: int = -(1 << 31), high: int = (1 << 32) - 1) -> int:
        value = self.evaluate_number(text)
        if not isinstance(value, int) or not low <= value <= high:
            self.raise_error(f"{text!r} must be an integer from {low} to {high}")
        return value

    def define_symbol(self, name: str, value: int | float) -> None:
        if not re.fullmatch(SYMBOL, name):
            self.raise_error(f"{name!r} cannot be the name of a symbol")
        if name in self.symbols:
            self.raise_error(f"{name!r} is defined twice")
        self.symbols[name] = value

    def define_label(self, name: str, section: str | None = None) -> None:
        """Define `name` at the end of `section`. A label in `STAGES` also starts that stage."""
        section = self.check_section(section or self.section)
        self.define_symbol(name, self.section_ends[section])
        self.labels[name] = section, self.section_ends[section]
        if name in STAGES:
            self.stage = STAGES.index(name)

    def check_section(self, section: str) -> str:
        if section not in self.sections:
            self.raise_error(f"there is no section {section!r}: use one of {', '.join(self.sections)}")
        return section

    def reserve_addresses(self, size: int, section: str | None = None) -> int:
        """Reserve `size` addresses, rounded up to whole words, and return the first."""
        section = self.check_section(section or self.section)
        start = self.section_ends[section]
        self.section_ends[section] += size + -size % self.word_size
        if self.section_ends[section] > self.sections[section].stop:
            self.raise_error(f"section {section} is full: it has {len(self.sections[section])} addresses")
        return start

    def align_section(self, boundary: int, filler: str) -> None:
        """Pad to a multiple of `boundary`; code is padded with `filler` instructions."""
        if boundary & (boundary - 1):
            self.raise_error(f"alignment must be a power of two, not {boundary}")
        while self.section_ends[self.section] % boundary:
            if self.section == ".text":
                self.add_instruction(filler, [])
            else:
                self.reserve_addresses(-self.section_ends[self.section] % boundary)

    def add_instruction(self, mnemonic: str, operands: list[str]) -> None:
        self.statements.append(
            Statement(self.line, self.reserve_addresses(self.word_size), mnemonic, operands, self.stage)
        )

    def add_data_words(self, operands: list[str], *encoders: Callable[[str], int]) -> None:
        """Reserve a word for each operand and encoder. `create_image` evaluates them."""
        for text in operands:
            for encode in encoders:
                address = self.reserve_addresses(self.word_size)
                self.data_words.append(_DataWord(self.line, address, encode, text))

    def encode_integer(self, text: str) -> int:
        return self.evaluate_integer(text) & 0xFFFFFFFF

    def create_image(self, steps: list[Statement], flops: list[int], *tables: NDArray[Any]) -> Image:
        """Evaluate the data words and return the assembled listing."""
        if not steps:
            self.raise_error("the listing has no instructions")
        data = {}
        for self.line, address, encode, text in self.data_words:  # noqa: B020
            data[address] = encode(text)
        boundaries = sorted(
            {address for _, address in self.labels.values()} | set(self.section_ends.values())
        )
        label_sizes = {
            name: (boundaries[bisect.bisect_right(boundaries, address)] - address) // self.word_size
            for name, (section, address) in self.labels.items()
            if address < self.section_ends[section] and section != ".text"
        }
        return Image(
            source_lines=self.source_lines,
            word_size=self.word_size,
            symbols=self.symbols,
            label_sizes=label_sizes,
            data=data,
            steps=steps,
            flops=flops,
            tables=tables,
        )
