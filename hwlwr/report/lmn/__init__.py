"""The parts of the report that are specific to the local model network."""
