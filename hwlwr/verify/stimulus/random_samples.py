"""Random codes that reach the corner cases of the arithmetic, which measured data never does."""

import numpy as np

from hwlwr.arrays import Floats, Ints
from hwlwr.design.base_design import BaseDesign
from hwlwr.design.interface.payloads import get_sample_widths

__all__ = ["SampleGenerator"]


class SampleGenerator:
    """Generates samples, as rows of codes with the inputs first and all within range, and queries.

    `initial_codes` are the design's own samples, which are one of the distributions.
    """

    def __init__(self, design: BaseDesign, initial_codes: Ints, seed: int) -> None:
        self._rng, self._initial_codes = np.random.default_rng(seed), initial_codes
        self._input_count, self._input_limit = len(design.inputs), design.x.limit
        self._input_bits, self._widths = design.formats.sample, np.array(get_sample_widths(design))
        self.column_count = len(self._widths)
        self.limits = np.repeat([design.x.limit, design.y.limit], [len(design.inputs), len(design.outputs)])

    def generate_samples(self, count: int) -> Ints:
        """Return `count` samples from a random distribution, often made degenerate."""
        rng = self._rng
        distributions = (
            self._draw_uniform,
            self._draw_cluster,
            self._draw_cluster,
            self._draw_powers_of_two,
            self._draw_corners,
            self._draw_initial_samples,
        )
        codes = distributions[rng.integers(len(distributions))](count)
        x, y = codes[:, : self._input_count], codes[:, self._input_count :]
        if rng.random() < 0.15:  # nearly dependent columns
            x[:, -1] = x[:, 0] + rng.normal(size=count) * 2 ** rng.uniform(-2, self._input_bits / 2)
        if rng.random() < 0.15:  # ties
            x[:] = x[rng.integers(max(count // 2, 1), size=count)]
        if rng.random() < 0.2:  # an exact plane, so the only residual is rounding error
            y[:] = (x - x.mean(axis=0)) @ rng.normal(size=(self._input_count, y.shape[1]))
            y *= self._draw_scales()[self._input_count :] / (np.abs(y).max() + 1)
        elif rng.random() < 0.3:
            y[:] = self._draw_uniform(count)[:, self._input_count :]
        if rng.random() < 0.25:  # a lattice, whose differences round from exact halves with no sticky bit
            steps = 2.0 ** np.floor(rng.uniform(0.2, 0.8) * self._widths)
            codes = np.trunc(codes / steps) * steps
        return self._round_to_range(codes)

    def generate_collinear(self, count: int) -> Ints:
        """Return `count` samples close to a line through the origin."""
        rng = self._rng
        line = rng.normal(size=(count, 1)) * rng.normal(size=self.column_count) * self._draw_scales()
        noise = rng.normal(size=line.shape) * 2 ** rng.uniform(-2, self._widths / 2)
        return self._round_to_range(line + noise)

    def generate_near_limit(self, count: int, sign: int) -> Ints:
        """Return `count` samples whose inputs are within a few codes of the limit that has `sign`."""
        codes = self._draw_uniform(count) / 2
        offsets = self._rng.integers(2 ** self._rng.integers(3, 6), size=(count, self._input_count))
        codes[:, : self._input_count] = sign * (self._input_limit - offsets)
        return self._round_to_range(codes)

    def generate_around_centre(self, count: int) -> Ints:
        """Return a centre, then `count` samples at log-uniform distances from it."""
        rng, shape, outputs = self._rng, (count + 1, self.column_count), slice(self._input_count, None)
        offsets = rng.normal(size=shape) * 2 ** rng.uniform(1, self._input_bits - 2, (count + 1, 1))
        offsets[:, outputs] = rng.normal(size=shape)[:, outputs] * self._draw_scales()[outputs]
        offsets[0] = 0
        return self._round_to_range(self._draw_uniform(1) / 4 + offsets)

    def generate_query(self, samples: Ints) -> Ints:
        """Return a query on, between, near or far from `samples`, and sometimes at or beyond a limit."""
        rng, x = self._rng, samples[:, : self._input_count]
        first, second = x[rng.integers(len(x), size=2)]
        noise = rng.normal(size=self._input_count)
        candidates = (
            first,
            (first + second) / 2,
            first + noise * x.std(axis=0),
            first + noise * x.std(axis=0),
            first + noise * self._draw_scales()[0],
            self._draw_uniform(1)[0, : self._input_count],
        )
        query = np.rint(candidates[rng.integers(len(candidates))])
        codes: Ints = np.clip(query, -self._input_limit, self._input_limit).astype(np.int64)
        return self.move_to_limit(codes, beyond=rng.random() < 0.7) if rng.random() < 0.12 else codes

    def generate_adjacent_query(self, samples: Ints) -> Ints:
        """Return a query within range that is on one of `samples`, or a few codes from it."""
        inputs = samples[self._rng.integers(len(samples)), : self._input_count]
        directions = self._rng.integers(-1, 2, self._input_count)
        offsets = (directions << (self._rng.geometric(0.4) % self._input_bits)) >> 1
        codes: Ints = np.clip(inputs + offsets, -self._input_limit, self._input_limit)
        return codes

    def move_to_limit(self, codes: Ints, *, beyond: bool, column: int | None = None) -> Ints:
        """Return a copy of `codes` with `column`, by default a random one, at or `beyond` its limit."""
        column = int(self._rng.integers(len(codes))) if column is None else column
        limit, min_code = self.limits[column], -(2 ** (self._widths[column] - 1))
        out_of_range = [limit + 1, -limit - 1, limit + 1, -limit - 1, -min_code - 1, min_code]
        result = codes.copy()
        result[column] = self._rng.choice(out_of_range if beyond else [limit, -limit])
        return result

    def _round_to_range(self, codes: Floats) -> Ints:
        return np.clip(np.rint(codes), -self.limits, self.limits).astype(np.int64)

    def _draw_scales(self) -> Floats:
        """Return a log-uniform magnitude for each column; in half of the calls they share an exponent."""
        fractions = self._rng.uniform(size=1 if self._rng.random() < 0.5 else self.column_count)
        scales: Floats = 2.0 ** (fractions * (self._widths - 1))
        return scales

    def _draw_uniform(self, count: int) -> Floats:
        return self._rng.uniform(-self.limits, self.limits, (count, self.column_count))

    def _draw_cluster(self, count: int) -> Floats:
        return self._draw_uniform(1) + self._rng.normal(size=(count, self.column_count)) * self._draw_scales()

    def _draw_powers_of_two(self, count: int) -> Floats:
        """Return powers of two of every size, which reach rounding ties and both ends of each shifter."""
        exponents = np.floor(self._rng.uniform(size=(count, 1)) * self._widths)
        values: Floats = self._rng.integers(-1, 2, (count, self.column_count)) * 2.0 ** (exponents - 1)
        return values

    def _draw_corners(self, count: int) -> Floats:
        corners: Floats = np.sign(self._draw_uniform(count)) * self.limits
        return corners

    def _draw_initial_samples(self, count: int) -> Floats:
        if not len(self._initial_codes):
            return self._draw_uniform(count)
        return self._initial_codes[self._rng.integers(len(self._initial_codes), size=count)].astype(float)
