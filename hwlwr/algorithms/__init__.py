"""Implementations of `hwlwr.design.algorithm.Algorithm`, one module for each datapath."""
