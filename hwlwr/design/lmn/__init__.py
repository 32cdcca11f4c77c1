"""The formats, sizes, parameters, registers and timing of a local model network."""
