"""A fitted network as JSON-ready values."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from hwlwr.design.base_model import FrozenModel
from hwlwr.reference.lmn.network import MAX_MODELS, Network, Regions

__all__ = ["NetworkParameters"]

type _Vector = tuple[float, ...]
type _Matrix = tuple[_Vector, ...]


class NetworkParameters(FrozenModel):
    """The arrays of a `Network`, in standardised units."""

    centres: _Matrix  # (models, inputs)
    scales: _Matrix  # (models, inputs)
    biases: _Vector = Field(min_length=1, max_length=MAX_MODELS)
    coefficients: tuple[_Matrix, ...]  # (models, 1 + inputs, outputs)
    gains: _Vector = Field(min_length=1)
    offsets: _Vector

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        region_shape = (self.model_count, self.input_count)
        shapes = {
            "centres": region_shape,
            "scales": region_shape,
            "coefficients": (self.model_count, 1 + self.input_count, self.output_count),
            "offsets": (self.output_count,),
        }
        for name, shape in shapes.items():
            if np.array(getattr(self, name), dtype=object).shape != shape:
                raise ValueError(f"the network's {name} must have the shape {shape}")
        return self

    @classmethod
    def from_network(cls, network: Network) -> Self:
        arrays = network._asdict() | network.regions._asdict()
        return cls(**{name: arrays[name].tolist() for name in cls.model_fields})

    def to_network(self) -> Network:
        regions = Regions(np.array(self.centres), np.array(self.scales), np.array(self.biases))
        return Network(regions, np.array(self.coefficients), np.array(self.gains), np.array(self.offsets))

    @property
    def model_count(self) -> int:
        return len(self.biases)

    @property
    def input_count(self) -> int:
        return len(self.centres[0]) if self.centres else 0

    @property
    def output_count(self) -> int:
        return len(self.gains)
