"""The steps of a build that are specific to the local model network."""
