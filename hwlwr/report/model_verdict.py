"""The verdict on the model: the core's error on the held-out rows, against the baselines'."""

import math

import numpy as np

from hwlwr.arrays import Floats
from hwlwr.artifacts.build_data import BuildData
from hwlwr.artifacts.results import Alternative, MethodErrors, ModelVerdict, Origin
from hwlwr.data.names import format_names
from hwlwr.report.formatting import format_number
from hwlwr.training.baselines import MEAN_BASELINE

__all__ = ["assess_model", "describe_alternative", "format_model_verdict"]

_MIN_MARGIN, _MAX_MARGIN = 0.02, 0.1
_OUTPUTS_PER_TABLE = 3  # in the terminal


def _compute_margin(row_count: int) -> float:
    """Return the fraction by which an RMS error on `row_count` rows must be lower to count as lower."""
    return min(max(0.5 / math.sqrt(row_count), _MIN_MARGIN), _MAX_MARGIN)


def _convert_errors(name: str, rms: Floats, maximum: Floats | None, spread: Floats) -> MethodErrors:
    """Convert errors from standard deviations to the user's units."""
    return MethodErrors(
        name=name,
        rms_errors=(rms * spread).tolist(),
        max_errors=None if maximum is None else (maximum * spread).tolist(),
        nrmse=float(np.sqrt(np.mean(rms**2))),
    )


def _score_predictions(name: str, predictions: Floats, build: BuildData) -> MethodErrors:
    spread = build.design.y.spread
    errors = (predictions - build.held_out.y) / spread
    return _convert_errors(name, np.sqrt(np.mean(errors**2, axis=0)), abs(errors).max(axis=0), spread)


def _collect_baselines(build: BuildData, origin: Origin) -> list[MethodErrors]:
    """Return the baselines, the mean first. Version 0.1 recorded no mean, so the table's is scored."""
    scaling, baselines = build.design.y, []
    for baseline in origin.baselines:
        maximum = None if baseline.max_errors is None else np.array(baseline.max_errors)
        baselines.append(
            _convert_errors(baseline.name, np.array(baseline.rms_errors), maximum, scaling.spread)
        )
    if not baselines or baselines[0].name != MEAN_BASELINE:
        table_mean = scaling.restore(np.zeros(len(build.outputs)))
        baselines.insert(0, _score_predictions(MEAN_BASELINE, table_mean, build))
    return baselines


def assess_model(build: BuildData) -> ModelVerdict:
    """Score the fixed-point core on the held-out rows, and compare it with the baselines on each output."""
    origin, row_count = Origin.model_validate(build.origin), len(build.held_out.x)
    core, baselines, failed_outputs = None, [], []
    sentence = "The model's error was not measured: there are no held-out rows."
    if row_count:
        predictions = build.validation_set.predict_unseen(build.design).fixed.outputs[:row_count]
        core, baselines = (
            _score_predictions("This core", predictions, build),
            _collect_baselines(build, origin),
        )
        max_ratio = 1 - _compute_margin(row_count)
        # An error within one LSB passes: on a constant output the mean is exact too.
        limits = np.maximum(max_ratio * np.array(baselines[0].rms_errors), build.design.y.lsb)
        failed_outputs = [
            name
            for name, error, limit in zip(build.outputs, core.rms_errors, limits, strict=True)
            if not error <= limit
        ]
        best = min(baselines, key=lambda baseline: baseline.nrmse)
        if failed_outputs:
            sentence = (
                f"The core is NO BETTER THAN THE MEAN for {format_names(failed_outputs)}: its RMS error is "
                f"not {1 - max_ratio:.0%} below the mean's. Check that the inputs determine the outputs."
            )
        elif best.nrmse < max_ratio * core.nrmse:
            sentence = f"The core beats the mean, but a baseline has a lower nRMSE: {best.name}."
        elif core.nrmse < max_ratio * best.nrmse:
            sentence = "The core has a lower nRMSE than every baseline."
        else:
            sentence = f"The core's nRMSE is close to that of the best baseline: {best.name}."
    return ModelVerdict(
        beats_mean=not failed_outputs if row_count else None,
        failed_outputs=failed_outputs,
        sentence=sentence,
        outputs=list(build.outputs),
        held_out_rows=row_count,
        split=origin.split,
        core=core,
        baselines=baselines,
    )


def describe_alternative(alternative: Alternative) -> str:
    """Return a sentence on the other algorithm's error and cost, with its option in backticks."""
    cost = "but no such core meets this build's limits"
    if alternative.latency_cycles is not None:
        cost = (
            f"in {alternative.latency_cycles:,} cycles on about {alternative.luts:,} LUTs "
            f"and {alternative.multipliers} multipliers"
        )
    return (
        f"A quick fit of `--algorithm {alternative.algorithm}` with {alternative.size} has an nRMSE of "
        f"{format_number(alternative.nrmse)}, {cost}. A full build is usually more accurate."
    )


def _format_error_table(outputs: list[str], methods: list[MethodErrors], indices: range) -> list[str]:
    """Return the columns of the outputs at `indices`. The table with the last output also has the nRMSE."""
    rows = [
        ["", *(outputs[index] for index in indices), "nRMSE, all outputs" if len(outputs) > 1 else "nRMSE"]
    ]
    for method in methods:
        cells = [
            f"{format_number(method.rms_errors[index])} / "
            f"{format_number(method.max_errors[index] if method.max_errors else None)}"
            for index in indices
        ]
        rows.append([method.name, *cells, format_number(method.nrmse)])
    if indices.stop < len(outputs):
        rows = [row[:-1] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def format_model_verdict(verdict: ModelVerdict) -> list[str]:
    """Return the terminal lines: each method's errors by output, the split, and the verdict."""
    if verdict.core is None:
        return [verdict.sentence]
    lines = [f"Model error on {verdict.held_out_rows:,} held-out rows: RMS / maximum, in the table's units"]
    indices = range(len(verdict.outputs))
    for start in indices[::_OUTPUTS_PER_TABLE]:
        table_indices = indices[start : start + _OUTPUTS_PER_TABLE]
        lines += _format_error_table(verdict.outputs, [verdict.core, *verdict.baselines], table_indices)
    return [*lines, f"Split: {verdict.split.method}. {verdict.split.description}", verdict.sentence]
