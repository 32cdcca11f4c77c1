"""Hover in wind, controlled from a model that is learned in flight."""
