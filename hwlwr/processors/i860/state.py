"""The state record of the simulated i860, and the names of its stalls and faults."""

import numpy as np

from hwlwr.processors.assembly import create_record_type
from hwlwr.processors.i860 import isa
from hwlwr.processors.machine import RETURNED

STALLS = ("load use", "scalar float", "float hazard", "branch", "data cache miss", "bus", "instruction fetch")
LOAD_USE, SCALAR, HAZARD, BRANCH, MISS, BUS, FETCH = range(len(STALLS))

MISALIGNED, NO_MEMORY, NO_CODE, BAD_OPERAND, NO_SEED = range(RETURNED + 1, RETURNED + 6)
FAULTS = {
    MISALIGNED: "address {:#x} is not a multiple of the size of the access",
    NO_MEMORY: "there is no memory at address {:#x}",
    NO_CODE: "execution went on to {:#x}, which starts no instruction in this mode (end with bri r1)",
    BAD_OPERAND: "f{} is infinite, denormal, or an undefined value from a pipeline; the chip would trap",
    NO_SEED: "frcp needs a value other than zero, and frsqr a positive one",
}

STATE = create_record_type(
    "now step address next pending jump_address cc lcc "
    # The scoreboard: cycles at which units and results are ready
    "scalar_ready multiplier_ready cc_ready result result_cycle graphics "
    "stored stored_words store_cycle store_hit_cycle "
    # The bus, and the counters of its ring buffers
    "bus_free_cycle page first_word_cycle fill_cycle requests writes loads random code_line",
    r=(np.int64, 33),
    r_ready=(np.int64, 33),
    r_missed=(np.int64, 33),
    f=(np.uint32, 32),
    f_ready=(np.int64, 32),
    paths=(np.float64, 7),  # by isa.SRC1 to isa.M
    stages=(np.float64, 6),  # the adder's three, then the multiplier's
    doubles=(np.int64, 6),  # the precision of each
    request_done=(np.int64, 4),
    write_done=(np.int64, 2),
    load_done=(np.int64, 3),
    load_words=(np.uint32, 6),
    lines=(np.int64, isa.DATA_LINES + isa.CODE_LINES),  # cache tags: 1 + line number, or 0
    dirty=(np.int64, isa.DATA_LINES),
    stalls=(np.int64, len(STALLS)),
)
