"""Hover cost with and without learning, and against word length."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hwlwr.design.formats import Formats
from hwlwr.studies.helicopter.controller import (
    INITIAL_REGULATOR,
    WARM_UP_STEPS,
    FlightLog,
    create_design,
    create_true_model_regulator,
    simulate_fixed_regulator,
    simulate_learning,
)
from hwlwr.studies.learner import Learner
from hwlwr.studies.plants.helicopter import Helicopter
from hwlwr.studies.result import (
    Request,
    Result,
    Table,
    create_success_rate_target,
    format_mean,
    render_figure,
)

__all__ = ["run_study"]

_INITIAL, _TRIMMED, _TRUE = "Starting controller", "Starting gains, true trim", "LQR, true model"
_FLOAT, _FIXED = "Learned, float", "Learned, fixed point"
_WORD_LENGTHS = (18, 16, 14, 13, 12)
_WINDOW_STEPS = 100  # steps that one point of the plot averages


def _run_seed(seed: int, step_count: int, word_lengths: tuple[int, ...]) -> dict[str, FlightLog]:
    """Return each controller's flight, in the same wind and gusts."""
    optimal = create_true_model_regulator(Helicopter(seed).wind)
    regulators = {
        _INITIAL: INITIAL_REGULATOR,
        _TRIMMED: optimal._replace(gain=INITIAL_REGULATOR.gain),
        _TRUE: optimal,
    }
    learners = {
        _FLOAT: Learner(create_design(Formats()), engine="float"),
        _FIXED: Learner(create_design(Formats())),
    }
    learners |= {
        f"Learned, {bits} bits": Learner(create_design(Formats.uniform(bits))) for bits in word_lengths
    }
    logs = {
        name: simulate_fixed_regulator(Helicopter(seed), regulator, step_count)
        for name, regulator in regulators.items()
    }
    return logs | {
        name: simulate_learning(Helicopter(seed), learner, step_count, seed)
        for name, learner in learners.items()
    }


def _summarise_flights(logs: list[FlightLog], initial_logs: list[FlightLog]) -> dict[str, Any]:
    """Return lists with an entry for each seed. A flight that crashed has a cost of None."""
    costs = [None if log.crashed else float(log.costs.mean()) for log in logs]
    return {
        "steps": [len(log.costs) for log in logs],
        "crashed": [log.crashed for log in logs],
        "cost": costs,
        "late_cost": [
            None if log.crashed else float(log.costs[len(log.costs) // 2 :].mean()) for log in logs
        ],
        "share": [
            cost and cost / float(initial_log.costs.mean())
            for cost, initial_log in zip(costs, initial_logs, strict=True)
        ],
    }


def _format_row(name: str, summary: dict[str, Any]) -> list[str]:
    format_specs = {"cost": ".3f", "share": ".1%", "late_cost": ".4f"}
    cells = [
        format_mean([value for value in summary[key] if value is not None], format_spec)
        for key, format_spec in format_specs.items()
    ]
    return [name, f"{sum(summary['crashed'])} of {len(summary['crashed'])}", *cells]


def _plot_costs(flights: dict[str, list[FlightLog]], step_count: int) -> Figure:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    over_time, by_word_length = figure.subplots(1, 2, width_ratios=(3, 2))
    for name in (_INITIAL, _TRIMMED, _TRUE, _FLOAT, _FIXED):
        if window_costs := [
            log.costs.reshape(-1, _WINDOW_STEPS).mean(axis=1) for log in flights[name] if not log.crashed
        ]:
            ends, style = (
                np.arange(_WINDOW_STEPS, step_count + 1, _WINDOW_STEPS),
                "--" if name == _FIXED else "-",
            )
            colour = "black" if name == _FIXED else None
            over_time.semilogy(
                ends, np.median(window_costs, axis=0), style, color=colour, linewidth=1.2, label=name
            )
    over_time.set(xlabel="step of 0.1 s", ylabel="cost a step, median of seeds")
    over_time.legend(fontsize=8, ncols=2, loc="center right", bbox_to_anchor=(1, 0.68))
    learned = {name.removeprefix("Learned, "): logs for name, logs in flights.items() if "Learned" in name}
    for index, logs in enumerate(learned.values()):
        late_costs = [log.costs[step_count // 2 :].mean() for log in logs if not log.crashed]
        by_word_length.semilogy([index] * len(late_costs), late_costs, "o", color="C0", alpha=0.5)
    crashes = [
        f"{name.removesuffix(' point')}\n{sum(log.crashed for log in logs)}" for name, logs in learned.items()
    ]
    by_word_length.set_xticks(range(len(learned)), crashes, fontsize=8)
    by_word_length.set(
        xlabel="word length, and number of crashes",
        ylabel="cost in the second half",
        xlim=(-0.5, len(learned) - 0.5),
    )
    return figure


def run_study(request: Request) -> Result:
    """Compare the controllers on each requested seed."""
    step_count, word_lengths = (1000, _WORD_LENGTHS[-1:]) if request.reduced else (6000, _WORD_LENGTHS)
    runs = [_run_seed(seed, step_count, word_lengths) for seed in request.iterate_seeds()]
    flights = {name: [run[name] for run in runs] for name in runs[0]}
    controllers = {name: _summarise_flights(logs, flights[_INITIAL]) for name, logs in flights.items()}
    claim = (
        f"No crash in {step_count} steps on the fixed engine, at half the starting controller's cost or less"
    )
    header = ("Controller", "Crashes", "Cost a step", "Share of the starting cost", "Cost in the second half")
    return Result(
        title="Helicopter: learning to hover in wind",
        text=[
            "Atkeson (1992) names helicopter control as the next task, and gives no model or result. The "
            "plant is a simulated stand-in: the XCell Tempest of Abbeel, Ganapathi and Ng, with gusts and a "
            "steady wind of up to 5 m/s along each horizontal axis, drawn from the seed.",
            "The core maps 12 values of state and 4 commands to the change in state, and starts empty. The "
            f"starting controller flies the first {WARM_UP_STEPS} steps, and then LQR on the core's slopes "
            "takes over. A step costs the sum of squares of the state. Those first steps count, as does the "
            "noise that is added to the commands. Costs are over the flights that did not crash, and ± is a "
            "95% interval over seeds.",
            Table(header, [_format_row(name, summary) for name, summary in controllers.items()]),
            "The starting controller does not know the wind, and settles downwind of the target. The row "
            "with the true trim shows how much of its cost is that offset. `fixed point` has the default "
            "word lengths; the others have one length in every stage, the solver included, as with `--bits "
            "N`.",
        ],
        figures={"steps": step_count, "controllers": controllers},
        images={".png": [render_figure(_plot_costs(flights, step_count))]},
        targets=[
            create_success_rate_target(
                claim, [share is not None and share <= 0.5 for share in controllers[_FIXED]["share"]]
            )
        ],
    )
