"""From a table to a quantised design: fitting, validation, word lengths and baselines."""
