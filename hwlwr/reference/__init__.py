"""Locally weighted regression in floating point: what every other engine is measured against."""
