"""The datapath of a local model network. `hwlwr.fixed.lmn` is its bit-accurate model."""
