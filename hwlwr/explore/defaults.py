"""The default values of `SearchOptions`, which the command line shares."""

from typing import Final

OBJECTIVE: Final = "area"
KAPPA: Final = 0.95
NRMSE_RISE: Final = 5.0
METHOD: Final = "model"
BUDGET: Final = 200
SEED: Final = 0
FINALISTS: Final = 3
