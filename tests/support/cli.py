"""The command line, called in this process, and a small table to call it on."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import pandas as pd

from hwlwr.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        def reject_constant(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=reject_constant)

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out))


def run_cli(*arguments, status=0):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        exit_status = main(list(map(str, arguments)))
    result = Result(exit_status, out.buffer.getvalue().decode(), err.getvalue())
    assert result.status == status, result
    return result


def generate_plant_table(rows=200, seed=0, gain=1.0):
    """A plant with known slopes, and noise of 0.05 on each output."""
    rng = np.random.default_rng(seed)
    speed, load, noise = rng.uniform(0, 100, rows), rng.uniform(-2, 2, rows), rng.normal(0, 0.05, (2, rows))
    torque, heat = gain * (0.03 * speed + load**2), 300 + 2 * load
    return pd.DataFrame({"speed": speed, "load": load, "torque": torque + noise[0], "heat": heat + noise[1]})
