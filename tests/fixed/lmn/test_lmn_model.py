from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hwlwr.design.columns import Scaling
from hwlwr.design.lmn.formats import LmnFormats
from hwlwr.design.lmn.parameters import NetworkParameters
from hwlwr.design.lmn.quantisation import decode_network, measure_headroom, quantise_network
from hwlwr.design.lmn.registers import list_lmn_register_widths, list_lmn_registers
from hwlwr.errors import InputError
from hwlwr.fixed.lmn.model import LmnFixedModel
from hwlwr.fixed.lmn.trace import trace_lookup
from tests.support.lmn_designs import (
    create_dimensions,
    create_network,
    create_random_formats,
    create_words,
    draw_codes,
    draw_registers,
)
from tests.support.lmn_oracle import LmnOracle


@pytest.mark.parametrize("seed", range(24))
def test_model_matches_oracle_while_learning(seed):
    rng = np.random.default_rng(seed)
    formats = create_random_formats(rng)
    dimensions = create_dimensions(
        *rng.integers(1, [8, 4, 4]).tolist(), formats=formats, slopes=seed % 3 == 0
    )
    words, registers = create_words(dimensions, rng, extreme=seed % 2), draw_registers(dimensions, rng)
    model, oracle = LmnFixedModel(dimensions, words), LmnOracle(dimensions, words, registers)
    model.configure(registers)
    for query in draw_codes(rng, formats.sample, (6, dimensions.input_count)):
        assert tuple(field[0].tolist() for field in model.predict(query[None])) == oracle.predict(
            query.tolist()
        )
        errors = draw_codes(rng, formats.output + 1, dimensions.output_count) >> rng.integers(8)
        model.learn(query, errors)
        oracle.learn(query.tolist(), errors.tolist())
        assert model.words.tolist() == oracle.words


@pytest.mark.parametrize("sign", [1, -1])
def test_extreme_errors_saturate_words_without_wrapping(sign):
    dimensions = create_dimensions(3, 2, 1)
    model, limit = LmnFixedModel(dimensions, create_words(dimensions, np.random.default_rng(0))), 2**25
    model.configure(draw_registers(dimensions, np.random.default_rng(0)) | {"rate_shift": 0})
    for _ in range(1000):
        before = model.words.copy()
        model.learn(np.array([32767, 32767]), np.array([sign * (2**18 - 1)]))
        assert (sign * (model.words - before)[:-2] >= 0).all()  # every gap is positive
        assert -limit <= model.words.min() <= model.words.max() < limit
        assert model.words[-2, 2] >= limit // 16
    assert model.words[-1, 2] == np.clip(sign * limit, -limit, limit - 1)
    assert np.abs(model.words[:-2, 2]).max() >= limit - 1
    assert sign * trace_lookup(model, np.array([32767, 32767]))["value"].get_val()[0] > 4


def create_example(**options):
    """Return (model, network, query codes, input scaling, output scaling)."""
    rng, dimensions = np.random.default_rng(1), create_dimensions(8, 4, 2, **options)
    network, x, y = (
        create_network(dimensions, rng),
        Scaling(dimensions.inputs, 16),
        Scaling(dimensions.outputs, 18),
    )
    queries = x.encode(x.restore(rng.uniform(-1.5, 1.5, (1000, 4))))
    return LmnFixedModel(dimensions, quantise_network(network, dimensions)), network, queries, x, y


def test_outputs_and_slopes_match_float_network():
    model, network, queries, x, y = create_example(slopes=True)
    answers, rows = model.predict(queries), x.standardise(x.decode(queries))
    expected, jacobian = network.predict(rows), network.compute_jacobian(rows)
    assert (y.standardise(y.decode(answers.outputs)) - expected).std() < expected.std() * 10 ** (-64 / 20)
    slope_lsb = np.outer((y.high - y.low) / y.spread, x.spread / (x.high - x.low)) * 2.0 ** (11 - 26)
    assert np.sqrt(np.mean((answers.slopes * slope_lsb - jacobian) ** 2)) < 0.01 * jacobian.std()


def test_learning_tracks_gain_drop_and_words_decode_to_learnt_network():
    model, _, queries, x, y = create_example()
    frozen = model.predict(queries).outputs
    measured = np.rint(0.6 * frozen).astype(int)
    for query, sample in zip(queries, measured, strict=True):
        model.learn(query, sample - model.predict(query[None]).outputs[0])
    learnt = model.predict(queries).outputs
    assert (learnt - measured).std() < 0.3 * (frozen - measured).std()
    decoded = decode_network(model.words, model.dimensions).predict(x.standardise(x.decode(queries)))
    np.testing.assert_allclose(decoded, y.standardise(y.decode(learnt)), atol=2e-3)


def test_batch_size_and_threads_change_no_answer():
    model, _, queries, _, _ = create_example()
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.predict, np.split(queries, [0, 1, 130, 400])))
    np.testing.assert_array_equal(
        np.concatenate([part.outputs for part in parts]), model.predict(queries).outputs
    )


def test_trace_has_real_values():
    model, network, queries, x, _ = create_example()
    stages = trace_lookup(model, queries[0])
    expected = network.regions.compute_weights(x.standardise(x.decode(queries[:1])))[0]
    np.testing.assert_allclose(
        stages["weight"].get_val() / stages["weight_sum"].get_val(), expected, atol=1e-3
    )
    assert stages["answer"].dtype == "fxp-s18/17"


def test_loading_words_replaces_network_and_ignores_unmapped_addresses():
    model = create_example()[0]
    words, addresses = (
        create_words(model.dimensions, np.random.default_rng(2)),
        model.memory_map.list_addresses(),
    )
    expected = dict(zip(addresses, words.ravel().tolist(), strict=True))
    for address in range(1 << model.memory_map.address_bits):
        model.write_word(address, expected.get(address, 1) % 2**32)
        assert model.read_word(address) == expected.get(address, 0)
    np.testing.assert_array_equal(model.words, words)


def test_insufficient_headroom_is_refused_and_measured_headroom_is_enough():
    model, network, queries, x, _ = create_example()
    network, dimensions = network._replace(coefficients=network.coefficients * 50), model.dimensions
    with pytest.raises(InputError, match=r"coefficients reach .* headroom of 3 bits"):
        quantise_network(network, dimensions)
    headroom = measure_headroom(
        network, dimensions.inputs, dimensions.outputs, x.standardise(x.decode(queries))
    )
    dimensions = create_dimensions(8, 4, 2, formats=LmnFormats(**headroom._asdict()))
    decoded = decode_network(quantise_network(network, dimensions), dimensions)
    np.testing.assert_allclose(decoded.coefficients, network.coefficients, atol=2e-3)


def test_parameters_survive_json_and_check_shapes():
    network = create_example()[1]
    parameters = NetworkParameters.from_network(network)
    np.testing.assert_equal(
        NetworkParameters.model_validate_json(parameters.model_dump_json()).to_network(), network
    )
    with pytest.raises(InputError, match=r"scales must have the shape \(8, 4\)"):
        parameters.replace(scales=parameters.scales[1:])


@pytest.mark.parametrize("learning", [True, False])
def test_register_widths_match_registers(learning):
    dimensions = create_dimensions(2, 2, 3, learning=learning)
    assert list_lmn_register_widths(dimensions) == [
        register.bits for register in list_lmn_registers(dimensions)
    ]
