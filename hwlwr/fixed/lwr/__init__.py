"""The bit-accurate LWR datapath: one file for each stage, named as in `hwlwr.gateware.lwr`."""
