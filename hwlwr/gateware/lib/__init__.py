"""Primitives that any datapath may use."""
