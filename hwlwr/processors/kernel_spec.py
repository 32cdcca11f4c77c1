"""The algorithm that all four kernels follow, and the sizes and constants that it needs.

scan        d² for every sample, and the nearest sample (x*, y*).
weight      w = 2^(slope (v − v*)), where v is d² or log2(ε + d²), so that the largest weight is 1.
accumulate  rows w (1, x − x*, y − y*) into the normal equations. Centring on the nearest sample and not on
            the query is the same model, but avoids cancellation in single precision.
solve       LDLᵀ by elimination, intercept first. The matrix is augmented with u = (1, q − x*), so
            y* + uᵀA⁻¹B needs no back-substitution. A pivot below its floor drops its term.
"""

import math
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Literal, get_args

import numpy as np

from hwlwr.errors import InputError
from hwlwr.reference.fit import Fit

__all__ = [
    "EXP_DEGREE",
    "LOG_DEGREE",
    "MAX_MAGNITUDE",
    "VARIANTS",
    "KernelSpec",
    "Variant",
    "create_kernel_spec",
    "round_up",
]

Variant = Literal["tuned", "plain"]
VARIANTS: tuple[Variant, ...] = get_args(Variant)

SIZE_LIMITS = {"samples": (0, 65_536), "inputs": (1, 64), "outputs": (1, 32)}
MAX_MAGNITUDE = 1e9  # of a sample, query or setting: sums of their products stay within single precision
LOG_DEGREE, EXP_DEGREE = 6, 4  # each has an error of about 3e-6

_PIVOT_FLOOR = 2.0**-19  # of the diagonal entry: a smaller pivot is mostly rounding error
_MIN_PIVOT = 2.0**-64
_MIN_EPSILON = 1e-36
_MAX_P = 1000.0


def round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


@cache
def _fit_polynomials() -> dict[str, float]:
    """Near-minimax coefficients of log2(1.5 + t) and 2^t, both for |t| ≤ ½."""
    nodes = np.polynomial.chebyshev.chebpts1(64) / 2
    log = np.polynomial.polynomial.polyfit(nodes, np.log2(1.5 + nodes), LOG_DEGREE)
    exp = np.polynomial.polynomial.polyfit(nodes, 2**nodes, EXP_DEGREE, w=2**-nodes)
    return {f"{name}{k}": float(c) for name, row in (("log", log), ("exp", exp)) for k, c in enumerate(row)}


@dataclass(frozen=True)
class KernelSpec:
    """The settings and sizes that a kernel is generated for. `create_kernel_spec` validates them."""

    fit: Fit
    sample_count: int
    input_count: int
    output_count: int
    tuned: bool

    @property
    def is_nearest_model(self) -> bool:
        return self.fit.local_model == "nearest"

    @property
    def has_power_kernel(self) -> bool:
        return self.fit.kernel == "power"

    @property
    def slope_count(self) -> int:
        return self.input_count if self.fit.local_model == "linear" else 0

    @property
    def term_count(self) -> int:
        return 1 + self.slope_count

    @property
    def column_count(self) -> int:
        """Columns of a weighted row. The matrix has `term_count` rows, each with these columns and u."""
        return self.term_count + self.output_count

    @property
    def scanned_count(self) -> int:
        """Samples that the chip scans, unless a cut-off excludes some."""
        return min(self.sample_count, self.fit.survivors or self.sample_count)

    @property
    def row_update_count(self) -> int:
        """Subtractions of a multiple of one matrix row from another in the solve."""
        return self.term_count * self.slope_count // 2

    @property
    def entry_update_count(self) -> int:
        """Entries in all row updates: row i is updated i times, from its diagonal through u."""
        return sum(i * (self.column_count + 1 - i) for i in range(self.term_count))

    @property
    def solve_flops(self) -> int:
        """Float operations of the solve, with 8 per reciprocal and 5 per slope for ridge, floor and u."""
        updates = self.entry_update_count + self.term_count * self.output_count
        return 2 * updates + self.row_update_count + 8 * self.term_count + 5 * self.slope_count

    def format_title(self, chip: str) -> str:
        return (
            f"Locally weighted regression on the {chip}, {'tuned' if self.tuned else 'plain'}: "
            f"{self.sample_count} samples, {self.input_count} inputs, {self.output_count} outputs, "
            f"{self.fit.kernel} kernel, {self.fit.local_model} model"
        )

    def get_constants(self) -> dict[str, float]:
        """Return the listing's float constants by symbol name."""
        return {
            "epsilon": max(self.fit.epsilon, _MIN_EPSILON) if self.has_power_kernel else 0.0,
            "slope": -self.fit.p / 2 if self.has_power_kernel else -math.log2(math.e) / 2,
            "pivot_floor": _PIVOT_FLOOR,
            "least_pivot": _MIN_PIVOT,
            "far": 1e38,  # exceeds any distance; as a pivot it acts as infinity
            **_fit_polynomials(),
        }


def create_kernel_spec(
    fit: Fit, sample_count: int, input_count: int, output_count: int, variant: Variant = "tuned"
) -> KernelSpec:
    """Return the kernel's specification. Raises `InputError` for an unsupported size or setting."""
    for (name, (low, high)), value in zip(
        SIZE_LIMITS.items(), (sample_count, input_count, output_count), strict=True
    ):
        if not isinstance(value, Integral) or not low <= value <= high:
            raise InputError(f"The processor kernels take {low} to {high:,} {name}, not {value!r}.")
    for name, choice, choices in (
        ("variant", variant, VARIANTS),
        ("kernel", fit.kernel, ("power", "gaussian")),
        ("local model", fit.local_model, ("nearest", "average", "linear")),
    ):
        if choice not in choices:
            raise InputError(f"On the processors the {name} is one of {', '.join(choices)}, not {choice!r}.")
    if fit.absolute_ridge:
        raise InputError("The processor kernels take a relative ridge only: leave absolute_ridge off.")
    if not len(fit.metric) == len(fit.ridge) == input_count:
        raise InputError(
            f"The fit has {len(fit.metric)} metric and {len(fit.ridge)} ridge values for {input_count} "
            "inputs: give one of each for every input."
        )
    for name, values in dict(metric=fit.metric, ridge=fit.ridge, p=[fit.p], epsilon=[fit.epsilon]).items():
        max_value = _MAX_P if name == "p" else MAX_MAGNITUDE
        for setting in values:
            if not 0 <= setting <= max_value:
                raise InputError(
                    f"On the processors {name} must be from 0 to {max_value:g}, not {setting!r}."
                )
    if fit.survivors is not None and fit.survivors < 1:
        raise InputError(f"survivors must be at least 1, not {fit.survivors!r}.")
    return KernelSpec(fit, int(sample_count), int(input_count), int(output_count), variant == "tuned")
