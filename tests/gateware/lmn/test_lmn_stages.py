"""Each arithmetic stage alone, with every model, input and output in a lane of its own."""

import numpy as np
import pytest
from amaranth.sim import Simulator

from hwlwr.design.lmn import latency
from hwlwr.fixed.lmn.model import LmnFixedModel
from hwlwr.gateware.lmn.blend import BlendStage
from hwlwr.gateware.lmn.distance import DistanceStage
from hwlwr.gateware.lmn.gaps import GapStage
from hwlwr.gateware.lmn.local_models import LocalModelStage
from hwlwr.gateware.lmn.output_stage import OutputStage
from hwlwr.gateware.lmn.weights import WeightStage
from tests.support.lmn_designs import create_dimensions, create_words

DIMENSIONS = create_dimensions(3, 2, 1, (3, 2, 1))
WORDS = create_words(DIMENSIONS, np.random.default_rng(0))
STEP = {"first_input": 1, "last_input": 1, "last_model": 1}


@pytest.fixture(params=[(1234, -9876), (-31000, 31000)])
def codes(request):
    """The fixed model's intermediate codes for one query, by name."""
    work = LmnFixedModel(DIMENSIONS, WORDS).inspect_lookup(np.array(request.param))
    codes = {name: values[..., 0].astype(int).tolist() for name, values in work._asdict().items()}
    centres = (
        WORDS[:-2].reshape(3, 3, 3)[:, 1:, 0] >> DIMENSIONS.formats.word_bits - DIMENSIONS.formats.centre_bits
    )
    return codes | {"gaps": (codes["inputs"] - centres).tolist()}


def run_stage(stage, expected_latency, **payloads):
    """Send `payloads` by port name for one cycle, check the latency, and return the output payload."""
    results = []

    async def run_testbench(ctx):
        for cycle in range(expected_latency + 2):
            for name, payload in payloads.items():
                ctx.set(getattr(stage, name).payload, payload if cycle == 0 else None)
                ctx.set(getattr(stage, name).valid, cycle == 0)
            assert ctx.get(stage.o.valid) == (cycle == expected_latency)
            results.append(ctx.get(stage.o.payload))
            await ctx.tick()

    simulator = Simulator(stage)
    simulator.add_clock(1e-8)
    simulator.add_testbench(run_testbench)
    simulator.run()
    return results[expected_latency]


def test_gap_stage_matches_model(codes):
    result = run_stage(GapStage(DIMENSIONS, WORDS), latency.GAP_LATENCY, i={"inputs": codes["inputs"]})
    assert list(map(list, result.gaps)) == codes["gaps"]


def test_distance_stage_matches_model(codes):
    result = run_stage(
        DistanceStage(DIMENSIONS, WORDS),
        latency.get_model_latency(DIMENSIONS),
        i={"step": STEP, "gaps": codes["gaps"]},
    )
    assert list(result.distances) == codes["distances"]


def test_local_model_stage_matches_model(codes):
    result = run_stage(
        LocalModelStage(DIMENSIONS, WORDS),
        latency.get_model_latency(DIMENSIONS),
        i={"step": STEP, "gaps": codes["gaps"]},
    )
    assert list(map(list, result)) == codes["local_outputs"]


def test_weight_stage_matches_model(codes):
    payloads = {
        "distances": {"distances": codes["distances"], "last": 1},
        "local_outputs": codes["local_outputs"],
    }
    result = run_stage(WeightStage(DIMENSIONS), latency.get_weight_latency(DIMENSIONS), **payloads)
    assert list(result.weights) == codes["weights"]
    assert list(map(list, result.local_outputs)) == codes["local_outputs"]
    assert result.far == (codes["min_distances"] > 0)


def test_blend_stage_matches_model(codes):
    payload = {"weights": codes["weights"], "local_outputs": codes["local_outputs"], "first": 1, "last": 1}
    result = run_stage(BlendStage(DIMENSIONS), latency.get_blend_latency(DIMENSIONS), i=payload)
    assert (list(result.totals), result.weight_sum) == (codes["totals"], codes["weight_sums"])


def test_output_stage_matches_model(codes):
    payload = {"totals": codes["totals"], "weight_sum": codes["weight_sums"]}
    assert [run_stage(OutputStage(DIMENSIONS, WORDS), latency.OUTPUT_LATENCY, i=payload).value] == codes[
        "values"
    ]
