"""The LWR datapath: one file for each stage, named as in `hwlwr.fixed.lwr`."""
