"""The tests on a sample's prediction errors: the error limiter, the change detector and the surprise test."""

from collections.abc import Mapping
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hwlwr.design.cycles import DETECTOR_LATENCY, SURPRISE_LATENCY, THRESHOLD_PHASES
from hwlwr.design.design import Design
from hwlwr.design.registers import list_control_registers
from hwlwr.gateware.control.error_limiter import ErrorLimiter, count_limiter_resources
from hwlwr.gateware.control.register_file import create_update_signature
from hwlwr.gateware.control.serial_errors import (
    add_serial_errors,
    count_output_select,
    count_serial_errors,
    exceeds_threshold,
    select_output,
)
from hwlwr.gateware.lib.counters import delay_pulse
from hwlwr.gateware.lib.pipeline import Pipeline, add_register, add_wire
from hwlwr.gateware.lib.resource_count import ResourceCount
from hwlwr.gateware.signatures import (
    create_output_layout,
    create_register_signature,
    create_sample_layout,
    get_members,
)
from hwlwr.reference.change_detector import MAX_SCORE, SCORE_BITS, SCORE_INCREMENT

__all__ = ["SampleFilter", "count_filter_resources", "create_filter_signature"]


def create_filter_signature(design: Design) -> wiring.Signature:
    """Return the signature of the tests on one sample, with the controller's directions."""
    return wiring.Signature(
        {
            "sample": Out(create_sample_layout(design)),  # stable from the cycle before `record`
            "record": Out(1),  # a pulse: the sample is in range, and learning is on
            "start": Out(1),  # a pulse: its lookup has ended, and the next three are stable until `done`
            "predicted": Out(create_output_layout(design)),
            "empty": Out(1),  # the memory is empty: the sample passes, and changes no register
            "full": Out(1),
            "output_write": In(len(design.outputs)),  # a pulse: set that output of `sample` to `output`
            "output": In(signed(design.formats.output)),
            "done": In(1),  # a pulse, `hwlwr.design.cycles.get_filter_latency` cycles after `start`
            "reject": In(1),  # with `done`
            "limited": In(1),  # a pulse, no later than `done`: an output was written
        }
    )


class _ErrorSequence(NamedTuple):
    """The ports that `ErrorLimiter` and `SerialErrors` share, and the limiter's `discard`."""

    index: Value
    magnitude_code: Value
    valid: Value
    done: Value
    discard: Value


class SampleFilter(wiring.Component):  # type: ignore[misc]
    """Applies the design's error tests, in the order of `hwlwr.reference.store_controller`.

    request: see `create_filter_signature`.
    settings: the control's settings and state registers, by name.
    updates: see `create_update_signature`.
    """

    def __init__(self, design: Design) -> None:
        self._design, self._output_indices = design, range(len(design.outputs))
        settings = (entry for entry in list_control_registers(design) if entry.access in ("setting", "state"))
        super().__init__(
            {
                "request": In(create_filter_signature(design)),
                "settings": In(create_register_signature(settings)),
                "updates": Out(create_update_signature(design)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, learning, request = Module(), self._design.learning, self.request
        if learning.error_limit is not None or learning.change_thresholds is not None:
            done, reject = self._add_serial_tests(m)
        elif learning.surprise is not None:
            done, reject = (
                delay_pulse(m, request.start, SURPRISE_LATENCY),
                ~self._add_parallel_surprise_test(m),
            )
        else:
            done, reject = request.start, Const(0)
        m.d.comb += [request.done.eq(done), request.reject.eq(reject & ~request.empty)]
        return m

    def _get_register_array(self, prefix: str) -> list[Value]:
        settings: Mapping[str, Value] = get_members(self.settings)
        return [settings[f"{prefix}_{index}"] for index in self._output_indices]

    def _add_parallel_surprise_test(self, m: Module) -> Value:
        """Return whether an error exceeds its surprise threshold, `SURPRISE_LATENCY` cycles after `start`."""
        pipe, request = Pipeline(m), self.request
        errors = pipe.map_branches(
            lambda branch, error: branch.add_stage(error=error),
            (output - target for output, target in zip(request.predicted, request.sample.y, strict=True)),
        )
        pairs = zip(errors, self._get_register_array("surprise"), strict=True)
        is_surprise = pipe.add_stage(is_surprise=Cat(abs(error) > limit for error, limit in pairs).any())
        assert pipe.depth == SURPRISE_LATENCY
        return is_surprise

    def _add_serial_tests(self, m: Module) -> tuple[Value, Value]:
        """Test one output after another. Return the `done` pulse, and whether a test rejects the sample."""
        learning, request = self._design.learning, self.request
        if learning.error_limit is not None:
            errors = self._add_limiter(m)
        else:
            measured, predicted = list(request.sample.y), list(request.predicted)
            serial = add_serial_errors(m, request.start, measured, predicted, THRESHOLD_PHASES)
            errors = _ErrorSequence(serial.index, serial.magnitude_code, serial.valid, serial.done, Const(0))
        done, reject = errors.done, errors.discard
        if learning.change_thresholds is not None:
            self._add_change_detector(m, errors)
            done = delay_pulse(m, done, DETECTOR_LATENCY)
            reject |= request.full & ~self.settings.adapting
        if learning.surprise is not None:
            reject |= ~self._add_threshold_test(m, "surprise", errors)
        return done, reject

    def _add_limiter(self, m: Module) -> _ErrorSequence:
        design, request, updates = self._design, self.request, get_members(self.updates)
        m.submodules.limiter = limiter = ErrorLimiter(**_get_limiter_shape(design))
        m.d.comb += [
            limiter.limit.eq(self.settings.error_limit),
            limiter.repeat_mask.eq(self.settings.repeat_mask),
            limiter.scales.eq(Cat(self._get_register_array("error_scale"))),
            limiter.inputs.eq(request.sample.x),
            limiter.measured.eq(request.sample.y),
            limiter.predicted.eq(request.predicted),
            limiter.record.eq(request.record),
            limiter.start.eq(request.start),
            request.output.eq(limiter.limited_output),
            request.limited.eq(limiter.done & limiter.limited & ~request.empty),
        ]
        for index in self._output_indices:
            selected, update = (limiter.index == index) & ~request.empty, updates[f"error_scale_{index}"]
            m.d.comb += [
                request.output_write[index].eq(selected & limiter.valid & limiter.over_limit),
                update.valid.eq(selected & limiter.scale_write),
                update.data.eq(limiter.next_scale),
            ]
        return _ErrorSequence(
            limiter.index, limiter.magnitude_code, limiter.valid, limiter.done, limiter.discard
        )

    def _add_threshold_test(self, m: Module, prefix: str, errors: _ErrorSequence) -> Value:
        """Return whether any error exceeds its register `prefix_N`, from `errors.done`."""
        threshold = select_output(m, prefix, errors.index, self._get_register_array(prefix))
        exceeded = add_register(m, f"{prefix}_exceeded", exceeds_threshold(errors.magnitude_code, threshold))
        any_exceeded = Signal(name=f"any_{prefix}_exceeded", reset_less=True)
        m.d.sync += any_exceeded.eq(~self.request.start & (any_exceeded | errors.valid & exceeded))
        return any_exceeded

    def _add_change_detector(self, m: Module, errors: _ErrorSequence) -> None:
        """Update `change_score` in the cycle of `errors.done`, and `adapting` in the next."""
        score, updates = self.settings.change_score, self.updates
        rises = self._add_threshold_test(m, "change_threshold", errors)
        total = add_wire(m, "score_sum", score + Mux(rises, SCORE_INCREMENT, MAX_SCORE))  # MAX_SCORE is −1
        saturates = total[SCORE_BITS] == rises
        scored = errors.done & ~errors.discard & ~self.request.empty
        m.d.comb += [
            updates.change_score.valid.eq(scored),
            updates.change_score.data.eq(Mux(saturates, rises.replicate(SCORE_BITS), total)),
            updates.adapting.valid.eq(
                delay_pulse(m, scored, DETECTOR_LATENCY - 1) & (score.all() | ~score.any())
            ),
            updates.adapting.data.eq(score[0]),
        ]


def _get_limiter_shape(design: Design) -> dict[str, int]:
    return {
        "input_count": len(design.inputs),
        "input_bits": design.formats.sample,
        "output_count": len(design.outputs),
        "output_bits": design.formats.output,
    }


def count_filter_resources(count: ResourceCount, design: Design) -> None:
    """Add the resources of `SampleFilter`, and of the multiplexers on what it writes, to `count`."""
    learning, bits, output_count = design.learning, design.formats.output, len(design.outputs)
    if learning.error_limit is not None:
        count_limiter_resources(count, **_get_limiter_shape(design))
        count.gates += output_count * (2 * bits + 8)
    elif learning.change_thresholds is not None:
        count_serial_errors(count, bits, output_count, THRESHOLD_PHASES)
    else:
        if learning.surprise is not None:
            count.add_registered_adder(output_count * (bits + 1))
            count.adders += 3 * output_count * bits
            count.gates += 2 * output_count * bits
        return
    for thresholds in (learning.surprise, learning.change_thresholds):
        if thresholds is not None:
            count_output_select(count, bits, output_count)
            count.adders += bits
            count.add_registered_logic(2)
    if learning.change_thresholds is not None:
        count.adders += SCORE_BITS
        count.gates += 2 * SCORE_BITS + 6
        count.add_pulse_delay(DETECTOR_LATENCY + 1)
