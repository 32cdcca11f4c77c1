"""Simulated plants. Each substitutes for a machine or a data set that was never published."""
