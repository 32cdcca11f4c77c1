"""The error limiter on its own, as any datapath sees it, against the bit-accurate model."""

from random import Random

import pytest
from amaranth.sim import Simulator

from hwlwr.design.cycles import get_limiter_latency
from hwlwr.gateware.control.error_limiter import ErrorLimiter
from hwlwr.reference.error_limiter import SCALE_FRACTION_BITS, FixedErrorLimiter


@pytest.mark.parametrize("bits, output_count", [(4, 1), (10, 3), (30, 2)])
def test_limiter_equals_the_model_at_the_stated_latency(bits, output_count):
    rng, scale_bits, column_count = Random(bits), bits + SCALE_FRACTION_BITS, 1 + output_count
    dut = ErrorLimiter(input_count=1, input_bits=bits, output_count=output_count, output_bits=bits)
    model = FixedErrorLimiter(0, [], 0, column_count=column_count, scale_bits=scale_bits)
    verdicts = set()

    def draw_codes(count):
        extremes = [-(1 << bits - 1), (1 << bits - 1) - 1]
        return [rng.choice([*extremes, rng.randint(*extremes) >> rng.randrange(bits)]) for _ in range(count)]

    async def pulse_port(context, port):
        context.set(port, 1)
        await context.tick()
        context.set(port, 0)

    async def check_sample(context):
        sample, predicted = draw_codes(column_count), draw_codes(output_count)
        model.limit, model.repeat_mask = (
            rng.choice([0, 1, 255, rng.getrandbits(8)]),
            rng.getrandbits(column_count),
        )
        scales = [rng.getrandbits(rng.randint(1, scale_bits)) for _ in predicted]
        scales[0] = rng.choice([scales[0], scales[0], 2**scale_bits - 40])
        context.set(dut.limit, model.limit)
        context.set(dut.repeat_mask, model.repeat_mask)
        context.set(dut.scales, scales)
        context.set(dut.inputs, sample[:1])
        context.set(dut.measured, sample[1:])
        context.set(dut.predicted, predicted)
        await context.tick()
        await pulse_port(context, dut.record)
        await pulse_port(context, dut.start)
        model.scales, errors, outputs = list(scales), [], list(sample[1:])
        for _ in range(get_limiter_latency(output_count) - 1):
            assert not context.get(dut.done)
            index = context.get(dut.index)
            if context.get(dut.valid):
                errors.append(context.get(dut.error))
                if context.get(dut.over_limit):
                    outputs[index] = context.get(dut.limited_output)
            if context.get(dut.scale_write):
                scales[index] = context.get(dut.next_scale)
            await context.tick()
        raw_errors = [value - prediction for value, prediction in zip(sample[1:], predicted, strict=True)]
        expected = model.limit_errors(raw_errors, repeats=model.record_sample(sample))
        assert context.get(dut.done)
        assert (errors, context.get(dut.limited), context.get(dut.discard)) == expected
        assert outputs == [value + error for value, error in zip(predicted, errors, strict=True)]
        assert scales == model.scales
        verdicts.add((expected.limited, expected.discard))

    async def run_testbench(context):
        for _ in range(200):
            await check_sample(context)

    simulator = Simulator(dut)
    simulator.add_clock(1e-8)
    simulator.add_testbench(run_testbench)
    simulator.run()
    assert len(verdicts) == 4
