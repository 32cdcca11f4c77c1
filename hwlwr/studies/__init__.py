"""The papers' experiments, with the core in the loop."""
