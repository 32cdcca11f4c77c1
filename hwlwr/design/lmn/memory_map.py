"""The layout of the parameter memory, for read-back and loading.

The memory is a table of signed words, and an address is the bit fields (model, term, column):

    model        term       column 0   column 1   column 2 + output
    k            0          spare      bias       intercept
    k            1 + input  centre     scale      coefficient
    model_count  0          spare      spare      gain
    model_count  1          spare      spare      offset

A spare word is stored but has no effect. Any other address reads as 0 and ignores writes.
"""

from dataclasses import dataclass
from typing import Self

from hwlwr.design.integer_math import ceil_log2
from hwlwr.design.lmn.dimensions import LmnDimensions

__all__ = ["CENTRE_COLUMN", "FIRST_OUTPUT_COLUMN", "GAIN_TERM", "OFFSET_TERM", "SCALE_COLUMN", "MemoryMap"]

CENTRE_COLUMN, SCALE_COLUMN, FIRST_OUTPUT_COLUMN = range(3)
GAIN_TERM, OFFSET_TERM = range(2)


@dataclass(frozen=True)
class MemoryMap:
    """Converts between addresses and indices into a (`row_count`, `column_count`) array of words."""

    model_count: int
    term_count: int
    column_count: int

    @classmethod
    def from_dimensions(cls, dimensions: LmnDimensions) -> Self:
        column_count = FIRST_OUTPUT_COLUMN + dimensions.output_count
        return cls(dimensions.model_count, 1 + dimensions.input_count, column_count)

    @property
    def row_count(self) -> int:
        return self.model_count * self.term_count + 2

    @property
    def word_count(self) -> int:
        return self.row_count * self.column_count

    @property
    def column_bits(self) -> int:
        return ceil_log2(self.column_count)

    @property
    def term_bits(self) -> int:
        return ceil_log2(self.term_count)

    @property
    def model_bits(self) -> int:
        return self.model_count.bit_length()

    @property
    def address_bits(self) -> int:
        return self.model_bits + self.term_bits + self.column_bits

    def encode_address(self, row: int, column: int) -> int:
        """Return the address of the word at index (`row`, `column`)."""
        model, term = divmod(row, self.term_count)
        return (model << self.term_bits | term) << self.column_bits | column

    def decode_address(self, address: int) -> tuple[int, int] | None:
        """Return the index (row, column) of the word at `address`, or None if there is no such word."""
        high_bits, column = divmod(address, 1 << self.column_bits)
        model, term = divmod(high_bits, 1 << self.term_bits)
        row = model * self.term_count + term
        is_mapped = 0 <= row < self.row_count and term < self.term_count and column < self.column_count
        return (row, column) if is_mapped else None

    def list_addresses(self) -> list[int]:
        """Return the address of every word, in row-major order."""
        return [self.encode_address(*divmod(index, self.column_count)) for index in range(self.word_count)]
