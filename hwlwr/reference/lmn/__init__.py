"""The local model network (LMN) in floating point: evaluation, fitting and online learning."""
