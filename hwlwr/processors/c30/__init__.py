"""The Texas Instruments TMS320C30: an assembler, a simulator and the lookup's kernels. A `chip.Chip`."""

from hwlwr.arrays import Floats
from hwlwr.processors.c30.arithmetic import float_op
from hwlwr.processors.c30.formula import cycles_of
from hwlwr.processors.c30.kernel import kernel
from hwlwr.processors.c30.simulator import C30
from hwlwr.processors.c30.timing import Timing
from hwlwr.processors.chip import Cycles, Run, Variant
from hwlwr.processors.host import run_lookups
from hwlwr.processors.plan import plan_of
from hwlwr.reference.fit import Fit

__all__ = ["C30", "NAME", "Timing", "estimate", "float_op", "listing", "run"]

NAME = "TI TMS320C30"
_DEFAULT = Timing()


def listing(fit: Fit, samples: int, inputs: int, outputs: int, variant: Variant = "tuned") -> str:
    """Assembly text for the whole lookup, with room for `samples` samples."""
    return kernel(plan_of(fit, samples, inputs, outputs, variant))


def run(
    fit: Fit,
    x: Floats,
    y: Floats,
    queries: Floats,
    *,
    variant: Variant = "tuned",
    source: str | None = None,
    timing: Timing = _DEFAULT,
) -> Run:
    """Look up each query instruction by instruction, with `source` in place of the kernel if given."""
    return run_lookups(
        fit, x, y, queries, variant, lambda plan: C30(kernel(plan) if source is None else source, timing)
    )


def estimate(
    fit: Fit, samples: int, inputs: int, outputs: int, variant: Variant = "tuned", timing: Timing = _DEFAULT
) -> Cycles:
    """The cycles of `run`, from a formula."""
    return cycles_of(plan_of(fit, samples, inputs, outputs, variant), timing)
