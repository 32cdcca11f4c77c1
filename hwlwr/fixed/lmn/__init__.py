"""The bit-accurate model of a local model network: a file for each stage of `hwlwr.gateware.lmn`."""
