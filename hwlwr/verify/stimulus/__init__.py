"""The seeded stimulus of a verification run, and the coverage points that it must reach.

`generator` schedules the sequences. A sequence is a function that adds operations to a `SequenceContext`.
The `lwr_` modules and `overlap_sequences` are specific to locally weighted regression.
"""
