"""The Intel i860 XR: an assembler, a simulator and the lookup's kernels. A `chip.Chip`."""

from hwlwr.arrays import Floats
from hwlwr.processors.host import run_lookups
from hwlwr.processors.i860.cycle_model import estimate_cycles
from hwlwr.processors.i860.kernel import generate_kernel
from hwlwr.processors.i860.simulator import I860
from hwlwr.processors.i860.timing import Timing
from hwlwr.processors.kernel_spec import Variant, create_kernel_spec
from hwlwr.processors.results import Cycles, Run
from hwlwr.reference.fit import Fit

__all__ = ["I860", "NAME", "Timing", "estimate", "generate_listing", "run"]

NAME = "Intel i860 XR"
_DEFAULT_TIMING = Timing()


def generate_listing(
    fit: Fit, sample_count: int, input_count: int, output_count: int, variant: Variant = "tuned"
) -> str:
    """Return the assembly text of the whole lookup, with memory for `sample_count` samples."""
    return generate_kernel(create_kernel_spec(fit, sample_count, input_count, output_count, variant))


def run(
    fit: Fit,
    x: Floats,
    y: Floats,
    queries: Floats,
    *,
    variant: Variant = "tuned",
    source: str | None = None,
    timing: Timing = _DEFAULT_TIMING,
) -> Run:
    """Simulate the lookup of each query. `source`, if not None, replaces the generated kernel."""
    return run_lookups(
        fit,
        x,
        y,
        queries,
        variant,
        lambda spec: I860(generate_kernel(spec) if source is None else source, timing),
    )


def estimate(
    fit: Fit,
    sample_count: int,
    input_count: int,
    output_count: int,
    variant: Variant = "tuned",
    timing: Timing = _DEFAULT_TIMING,
) -> Cycles:
    """Return the cycles of `run` from the closed-form cycle model."""
    return estimate_cycles(create_kernel_spec(fit, sample_count, input_count, output_count, variant), timing)
