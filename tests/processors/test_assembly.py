"""Any source text either runs or raises `ListingError` with a line number; it never crashes or hangs."""

import re
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hwlwr.processors import c30, i860
from hwlwr.processors.assembly import ListingError
from hwlwr.processors.kernel_spec import VARIANTS
from hwlwr.reference.fit import Fit

FIT = Fit(metric=(1.0, 2.0), ridge=(0.01, 0.01))
X = np.random.default_rng(0).normal(size=(9, 2))
MACHINES = {c30: c30.C30, i860: i860.I860}
LISTINGS = {
    chip: {variant: chip.generate_listing(FIT, 9, 2, 1, variant) for variant in VARIANTS} for chip in MACHINES
}
TOKEN = re.compile(r"[\w.%]+|\S")
INVALID_TOKENS = [
    "",
    "0",
    "-1",
    "1e999",
    "1<<99",
    "1/0",
    "9" * 30,
    "(",
    "||",
    "\x00",
    "é",
    "٣",
    "d.fnop",
    ".dual",
    ".align",
    ".data",
]

every_chip = pytest.mark.parametrize("chip", MACHINES, ids=["c30", "i860"])


@cache
def create_token_strategy(chip):
    return st.sampled_from(sorted({*TOKEN.findall("".join(LISTINGS[chip].values())), *INVALID_TOKENS}))


def assert_error_names_line(error, source):
    assert 1 <= error.line <= source.count("\n") + 1
    assert str(error).startswith(f"line {error.line}: ")
    assert len(str(error)) < 600


def assert_runs_or_raises_listing_error(chip, source):
    try:
        cycles = MACHINES[chip](source).call(limit=10_000)
    except ListingError as error:
        assert_error_names_line(error, source)
    else:
        assert cycles > 0


@every_chip
@settings(max_examples=100)
@given(source=st.text())
def test_arbitrary_text_runs_or_raises_listing_error(chip, source):
    assert_runs_or_raises_listing_error(chip, source)


@every_chip
@settings(max_examples=100)
@given(data=st.data())
def test_random_tokens_run_or_raise_listing_error(chip, data):
    line = st.builds(
        lambda name, parts: f" {name} {','.join(parts)}",
        create_token_strategy(chip),
        st.lists(create_token_strategy(chip), max_size=3),
    )
    assert_runs_or_raises_listing_error(chip, "\n".join(data.draw(st.lists(line, max_size=3))))


@every_chip
@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=80)
@given(data=st.data())
def test_mutated_kernel_runs_or_raises_listing_error(chip, variant, data):
    """Replace a token, or move a line: most of these still assemble, and then fault at run time."""
    source = LISTINGS[chip][variant]
    if data.draw(st.booleans()):
        start, end = data.draw(st.sampled_from([match.span() for match in TOKEN.finditer(source)]))
        source = source[:start] + data.draw(create_token_strategy(chip)) + source[end:]
    else:
        lines = source.split("\n")
        line_indices = st.sampled_from(range(len(lines)))
        lines.insert(data.draw(line_indices), lines.pop(data.draw(line_indices)))
        source = "\n".join(lines)
    try:
        predictions = chip.run(FIT, X, X[:, :1], X[:1], source=source).predictions
    except ListingError as error:
        assert_error_names_line(error, source)
    else:
        assert np.isfinite(predictions).all()


@every_chip
@pytest.mark.parametrize(
    "expression",
    [
        "(" * 199 + "1",
        "(" * 99 + "1" + ")" * 99 + "(",
        "9**9**9",
        "1<<1<<99<<99",
        "1>>-1",
        "__import__",
        "1" * 10**6,
    ],
    ids=lambda text: text[:12],
)
def test_assembler_rejects_expensive_expressions(chip, expression):
    with pytest.raises(ListingError, match=r"^line 2: "):
        MACHINES[chip](f"\n .space {expression}" if chip is c30 else f"\nsize = {expression}")


@pytest.mark.parametrize(
    "chip, entry_label, infinite_loop",
    [
        (c30, "lookup\n", "spin BR spin"),
        (c30, "lookup\n", " LDI -1, R0\n LSH -1, R0\n RPTS R0\n NOP"),
        (i860, "lookup:\n", "spin: bnc spin"),
    ],
)
def test_infinite_loop_times_out(chip, entry_label, infinite_loop):
    source = LISTINGS[chip]["plain"].replace(f"\n{entry_label}", f"\n{entry_label}{infinite_loop}\n")
    with pytest.raises(ListingError, match="has not returned after") as caught:
        chip.run(FIT, X, X[:, :1], X[:1], source=source)
    assert source.split("\n")[caught.value.line - 1] == infinite_loop.split("\n")[-1]


@every_chip
def test_assembler_rejects_empty_listing(chip):
    with pytest.raises(ListingError, match="no instructions"):
        chip.run(FIT, X, X[:, :1], X[:1], source="")
