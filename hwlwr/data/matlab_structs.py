"""The shapes of the fields of a MAT-file's structs, which SciPy reports only by loading them."""

import zlib
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from hwlwr.data.table import check_limits

__all__ = ["scan_structs"]

_HEADER_BYTES = 128
_BLOCK_BYTES = 1 << 16
_COMPRESSED_TYPE = 15
_STRUCT_CLASS = 2
_NUMERIC_CLASSES = range(6, 16)
_COMPLEX_FLAG = 0x800
_NOT_NUMERIC = np.empty((), object)

type ByteOrder = Literal["little", "big"]


def scan_structs(path: Path) -> dict[str, Any]:
    """The structs of a level 5 MAT-file as nested dicts of placeholder arrays, in constant memory.

    A placeholder has the squeezed shape of its field. A struct array gives one vector for each field.
    """
    structs = {}
    with path.open("rb") as file:
        byte_order: ByteOrder = "little" if file.read(_HEADER_BYTES).endswith(b"IM") else "big"
        while tag := file.read(8):
            start = file.tell()
            if int.from_bytes(tag[:4], byte_order) == _COMPRESSED_TYPE:
                blocks = _decompress_blocks(file)
            else:
                file.seek(start - len(tag))
                blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
            name, value = _Scanner(blocks, byte_order, path.name).scan_array()
            if isinstance(value, dict):
                structs[name] = value
            file.seek(start + int.from_bytes(tag[4:], byte_order))
    return structs


def _decompress_blocks(file: IO[bytes]) -> Iterator[bytes]:
    decompressor = zlib.decompressobj()
    while block := decompressor.decompress(
        decompressor.unconsumed_tail or file.read(_BLOCK_BYTES), _BLOCK_BYTES
    ):
        yield block


class _Scanner:
    """Parses the data elements of one variable from `blocks`, and skips the values of its arrays."""

    def __init__(self, blocks: Iterator[bytes], byte_order: ByteOrder, description: str) -> None:
        self._blocks, self._byte_order, self._description = blocks, byte_order, description
        self._buffer, self._position = memoryview(b""), 0

    def scan_array(self) -> tuple[str, Any]:
        """The name and the placeholder of the next array."""
        _, size = self._decode_integers(self._read_bytes(8))
        end, name = self._position + size, ""
        value: Any = _NOT_NUMERIC
        flags = self._decode_integers(self._read_element())[0] if size else 0
        is_struct = flags & 0xFF == _STRUCT_CLASS
        if is_struct or (flags & 0xFF in _NUMERIC_CLASSES and not flags & _COMPLEX_FLAG):
            shape = [length for length in self._decode_integers(self._read_element()) if length != 1]
            name = self._read_element().decode()
            if is_struct and len(shape) < 2 and all(shape):
                value = self._scan_fields(prod(shape))
            elif not is_struct and all(shape):
                value = np.broadcast_to(0.0, shape)
        while self._position < end:
            self._read_bytes(min(end - self._position, _BLOCK_BYTES))
        return name, value

    def _scan_fields(self, struct_count: int) -> dict[str, Any]:
        check_limits(self._description, row_count=struct_count)
        [width] = self._decode_integers(self._read_element())
        text = self._read_element()
        names = [text[start : start + width].split(b"\0")[0].decode() for start in range(0, len(text), width)]
        if struct_count == 1:
            return {name: self.scan_array()[1] for name in names}
        fields: dict[str, Any] = dict.fromkeys(names, np.broadcast_to(0.0, struct_count))
        for _ in range(struct_count):
            for name in names:
                _, value = self.scan_array()
                if value is _NOT_NUMERIC or isinstance(value, dict) or value.ndim:
                    fields[name] = _NOT_NUMERIC
        return fields

    def _read_element(self) -> bytes:
        # An element of up to 4 bytes has its size in the upper half of the first word, and 4 bytes of data.
        if size := self._decode_integers(self._read_bytes(4))[0] >> 16:
            return self._read_bytes(4)[:size]
        [size] = self._decode_integers(self._read_bytes(4))
        return self._read_bytes(size + -size % 8)[:size]

    def _read_bytes(self, count: int) -> bytes:
        while len(self._buffer) < count:
            if not (block := next(self._blocks, b"")):
                raise EOFError("the file ends inside a variable")
            self._buffer = memoryview(bytes(self._buffer) + block)
        data, self._buffer = self._buffer[:count], self._buffer[count:]
        self._position += count
        return bytes(data)

    def _decode_integers(self, data: bytes) -> list[int]:
        return [int.from_bytes(data[start : start + 4], self._byte_order) for start in range(0, len(data), 4)]
