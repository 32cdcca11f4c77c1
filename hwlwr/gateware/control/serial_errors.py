"""The errors of a prediction, computed for one output after another on shared logic."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Value

from hwlwr.design.integer_math import ceil_log2
from hwlwr.gateware.lib.counters import add_modulo_counter, add_step_counter, delay_pulse
from hwlwr.gateware.lib.pipeline import add_register
from hwlwr.gateware.lib.primitives import mux_tree
from hwlwr.gateware.lib.resource_count import ResourceCount

__all__ = [
    "SerialErrors",
    "add_serial_errors",
    "count_output_select",
    "count_serial_errors",
    "exceeds_threshold",
    "select_output",
]


class SerialErrors(NamedTuple):
    """The current output's values. Each is valid from the stated phase through the output's last phase."""

    index: Value
    phase: Value  # the cycle within the current output
    predicted: Value  # from phase 1
    error: Value  # measured − predicted; from phase 2
    magnitude_code: Value  # |error| for `exceeds_threshold`; from phase 3
    valid: Value  # high in each output's last phase
    done: Value  # a pulse in the cycle after the last `valid`


def select_output(m: Module, name: str, index: Value, values: Sequence[Value]) -> Value:
    """Return `values[index]`, which is valid from the cycle after `index`."""
    return values[0] if len(values) == 1 else add_register(m, name, mux_tree(index, values))


def count_output_select(count: ResourceCount, bits: int, output_count: int) -> None:
    """Add the resources of `select_output` to `count`."""
    if output_count > 1:
        count.add_registered_mux(bits, output_count)


def exceeds_threshold(magnitude_code: Value, threshold: Value) -> Value:
    """Return whether |error| > `threshold`, which is unsigned and one bit narrower than `magnitude_code`."""
    return ~(Cat(Const(1), threshold) + magnitude_code)[-1]


def add_serial_errors(
    m: Module, start: Value, measured: Sequence[Value], predicted: Sequence[Value], phase_count: int
) -> SerialErrors:
    """Spend `phase_count` cycles on each output, from the cycle after `start`.

    An output's entries in `measured` and `predicted` must be stable during its phases.
    """
    steps = add_step_counter(m, start, Const(len(measured)), phase_count=phase_count)
    valid = add_register(m, "valid", steps.running & (steps.phase == phase_count - 2), reset=True)
    index = add_modulo_counter(m, "output_index", len(measured), restart=start, advance=valid)
    prediction = select_output(m, "predicted", index, predicted)
    error = add_register(m, "error", select_output(m, "measured", index, measured) - prediction)
    # |error| is its one's complement magnitude plus its sign. With both inverted, and the sign as the carry
    # input, a comparison is one carry chain and |error| needs no incrementer.
    negative = error[-1]
    code = add_register(m, "magnitude_code", Cat(~negative, Mux(negative, error[:-1], ~error[:-1])))
    return SerialErrors(index, steps.phase, prediction, error, code, valid, delay_pulse(m, steps.ending, 1))


def count_serial_errors(count: ResourceCount, bits: int, output_count: int, phase_count: int) -> None:
    """Add the resources of `add_serial_errors`, for outputs of `bits` bits, to `count`."""
    count.add_step_counter(output_count, phase_count)
    count.add_registered_adder(bits + 1 + ceil_log2(output_count))
    count.add_registered_logic(bits + 3)
    count_output_select(count, 2 * bits, output_count)
