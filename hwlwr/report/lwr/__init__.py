"""The measurements of the report that are specific to locally weighted regression."""
