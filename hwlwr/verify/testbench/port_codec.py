"""Conversion between fixed-point codes and the values on the plain core's ports."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hwlwr.arrays import Ints
from hwlwr.design.base_design import BaseDesign
from hwlwr.design.interface.bit_packing import pack_fields, unpack_fields, wrap_to_width
from hwlwr.design.interface.payloads import (
    count_confidence_values,
    count_slopes,
    get_confidence_widths,
    get_input_widths,
    get_output_widths,
)
from hwlwr.design.interface.ports import get_core_ports
from hwlwr.design.models import Answers
from hwlwr.errors import InputError
from hwlwr.verify.testbench.transactions import PortList, Request, Response

__all__ = ["PortCodec", "RtlAnswers", "create_control_request"]


class RtlAnswers(NamedTuple):
    """Codes from the core's ports, with a row for each query, shaped like the emulator's `Answers`."""

    outputs: Ints
    flags: Ints
    slopes: Ints
    confidence: Ints
    cycles: Ints  # from the query's acceptance, so fewer if it overlapped the previous lookup


def _validate_codes(codes: Ints | Sequence[int], widths: list[int]) -> list[int]:
    """Return `codes` as Python integers. Raise `InputError` unless each fits its signed width."""
    array = np.asarray(codes)
    if array.shape != (len(widths),) or array.dtype.kind not in "iu":
        raise InputError(f"expected {len(widths)} integer codes, as from `design.x.encode`, got {codes!r}")
    values: list[int] = array.tolist()
    for code, width in zip(values, widths, strict=True):
        if wrap_to_width(code, width, signed=True) != code:
            raise InputError(f"the code {code} does not fit the core's {width} signed bits")
    return values


def create_control_request(label: str, address: int, word: int, *, write: bool) -> Request:
    """Return a read of `address`, or a write of `word` to it."""
    inputs = {"control_address": address, "control_write": int(write), "control_data": word}
    return Request("control", label, inputs)


class PortCodec:
    """Encodes the requests and decodes the responses of one design."""

    def __init__(self, design: BaseDesign) -> None:
        self._design = design
        self._x_widths, self._y_widths = get_input_widths(design), get_output_widths(design)
        self._confidence_widths = get_confidence_widths(design)
        ports = get_core_ports(design)
        self.ports = PortList(
            inputs={name: port.bits for name, port in ports.items() if port.is_input},
            outputs={name: port.bits for name, port in ports.items() if not port.is_input},
            slope_count=count_slopes(design),
        )

    def encode_query(self, codes: Ints | Sequence[int]) -> Request:
        """Return the request that looks up the input `codes`."""
        query_x = pack_fields(_validate_codes(codes, self._x_widths), self._x_widths)
        return Request("query", "a query", {"query_x": query_x})

    def encode_sample(self, codes: Ints | Sequence[int]) -> Request:
        """Return the request that stores a sample, from its `codes` with the inputs first."""
        values, input_count = _validate_codes(codes, self._x_widths + self._y_widths), len(self._x_widths)
        inputs = {
            "sample_x": pack_fields(values[:input_count], self._x_widths),
            "sample_y": pack_fields(values[input_count:], self._y_widths),
        }
        return Request("sample", "a store", inputs)

    def encode_answer(self, answers: Answers, cycles: int) -> Response:
        """Return the response that carries the first row of `answers`, with a latency of `cycles`."""
        ports = {
            "answer_y": pack_fields(answers.outputs[0].tolist(), self._y_widths),
            "answer_flags": int(answers.flags[0]),
        }
        if self._confidence_widths:
            confidence = answers.confidence[0].ravel().tolist()
            ports["answer_confidence"] = pack_fields(confidence, self._confidence_widths)
        slope_bits, slopes = self._design.formats.slope, answers.slopes[0].ravel().tolist()
        return Response(ports, [wrap_to_width(code, slope_bits, signed=False) for code in slopes], cycles)

    def decode_answers(self, responses: list[Response]) -> RtlAnswers:
        """Return the codes in the `responses` to queries."""

        def stack_rows(rows: Sequence[object], *row_shape: int) -> Ints:
            return np.array(rows, np.int64).reshape(len(responses), *row_shape)

        output_count, slope_bits = len(self._y_widths), self._design.formats.slope
        outputs = [unpack_fields(response.ports["answer_y"], self._y_widths) for response in responses]
        slopes = [
            [wrap_to_width(word, slope_bits, signed=True) for word in response.slopes or ()]
            for response in responses
        ]
        confidence = [
            unpack_fields(response.ports.get("answer_confidence", 0), self._confidence_widths)
            for response in responses
        ]
        return RtlAnswers(
            outputs=stack_rows(outputs, output_count),
            flags=stack_rows([response.ports["answer_flags"] for response in responses]),
            slopes=stack_rows(slopes, output_count, self.ports.slope_count // output_count),
            confidence=stack_rows(confidence, count_confidence_values(self._design), 2),
            cycles=stack_rows([response.cycles for response in responses]),
        )
