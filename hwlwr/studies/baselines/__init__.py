"""The baseline learners that the papers compare with locally weighted regression, or tune by it."""
