"""Bus wrappers around the core."""
