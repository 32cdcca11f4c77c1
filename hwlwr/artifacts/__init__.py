"""The files of a design directory: metadata, results, the C header and timing constraints."""
