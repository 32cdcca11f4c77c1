"""The report and the data sheet of a build: their measurements, and their HTML."""
