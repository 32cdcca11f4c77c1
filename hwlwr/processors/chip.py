"""The interface of the simulated processors, and their lookup by name.

The packages `i860` and `c30` each satisfy `Chip`. Neither imports this module.
"""

from collections.abc import Callable
from typing import Any, Protocol

from hwlwr.arrays import Floats
from hwlwr.errors import InputError
from hwlwr.processors.kernel_spec import Variant
from hwlwr.processors.results import Cycles, Run
from hwlwr.reference.fit import Fit

__all__ = ["CHIPS", "Chip", "Cycles", "Run", "Variant", "get_chip"]

CHIPS = ("i860", "c30")


class Chip(Protocol):
    """A simulated processor with its kernels. A bad shape, fit, timing or listing raises `InputError`."""

    NAME: str  # for tables, such as "Intel i860 XR"

    @property
    def Timing(self) -> Callable[..., Any]:
        """The frozen dataclass of the chip's timing rules. `Timing()` is the default board."""

    def generate_listing(
        self, fit: Fit, sample_count: int, input_count: int, output_count: int, variant: Variant = "tuned"
    ) -> str:
        """Return the assembly text of the whole lookup, with memory for `sample_count` samples."""

    def run(
        self,
        fit: Fit,
        x: Floats,
        y: Floats,
        queries: Floats,
        *,
        variant: Variant = "tuned",
        source: str | None = None,
        timing: Any = ...,
    ) -> Run:
        """Simulate the lookup of each query. `source`, if not None, replaces the generated kernel.

        `x`, `y` and `queries` are two-dimensional, standardised and clipped. With a cut-off or a top-k limit
        the host selects each query's samples first, outside the cycle count.
        """

    def estimate(
        self,
        fit: Fit,
        sample_count: int,
        input_count: int,
        output_count: int,
        variant: Variant = "tuned",
        timing: Any = ...,
    ) -> Cycles:
        """Return the cycles of `run` in closed form. The top-k limit is modelled; the cut-off is not."""


def get_chip(name: str) -> Chip:
    """Import and return the package of the chip `name`. Raises `InputError` unless `name` is in `CHIPS`."""
    if name == "i860":
        from hwlwr.processors import i860

        return i860
    if name == "c30":
        from hwlwr.processors import c30

        return c30
    raise InputError(f"There is no chip called {name!r}: choose {' or '.join(CHIPS)}.")
