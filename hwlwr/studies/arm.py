"""Atkeson's figure 1: generalisation on a two-joint arm, and forgetting after training on one movement."""

import warnings
from typing import Any, NamedTuple, Protocol

import numpy as np
from matplotlib.figure import Figure

from hwlwr.arrays import Floats
from hwlwr.data.arm import INPUTS, LIMITS, OUTPUTS, Arm, generate_samples
from hwlwr.design.columns import Column
from hwlwr.design.design import Design, Learning
from hwlwr.design.samples import Samples
from hwlwr.engines import FixedEngine
from hwlwr.flow import build
from hwlwr.reference.metrics import compute_nrmse
from hwlwr.reference.tuning import create_initial_fit, tune_fit
from hwlwr.studies.baselines.cmac import Cmac
from hwlwr.studies.baselines.projection_pursuit import ProjectionPursuit
from hwlwr.studies.baselines.rbf import Metric, RadialBasis
from hwlwr.studies.baselines.sigmoid_network import SigmoidNetwork
from hwlwr.studies.learner import Learner
from hwlwr.studies.plants.movement import generate_desired_trajectory, simulate_movement
from hwlwr.studies.result import Request, Result, Table, Target, format_mean, render_figure
from hwlwr.training.learning_calibration import calibrate_learning
from hwlwr.training.validation_set import ValidationSet

__all__ = ["run_study"]

_FLOAT, _FIXED, _STORE_ALL = "LWR, float", "LWR, fixed point", "LWR, fixed point, storing everything"
_STORE_SURPRISES = "LWR, fixed point, storing surprises"
_SURPRISE_THRESHOLD = 0.05  # of a torque's standard deviation
_MAX_TEST_NRMSE, _MAX_ERROR_INCREASE = 0.2, 0.01  # the thresholds for generalising and for forgetting
_METRICS: dict[Metric, str] = {
    "range": "range metric",
    "gradient": "gradient metric",
    "refined": "refined metric",
}


class _StudySize(NamedTuple):
    row_count: int = 1000
    attempt_count: int = 10
    cell_divisions: tuple[int, ...] = (1, 2, 3, 4, 5)
    hidden_unit_counts: tuple[int, ...] = (10, 30, 100)
    iteration_count: int = 2000
    centre_count: int = 500
    term_count: int = 12
    local_model_count: int = 16


_REDUCED = _StudySize(
    row_count=300,
    attempt_count=3,
    cell_divisions=(2,),
    hidden_unit_counts=(10,),
    iteration_count=200,
    centre_count=60,
    term_count=3,
    local_model_count=2,
)


class _Model(Protocol):
    """Inputs run from −1 to 1, and torques are in standard deviations."""

    def fit(self, x: Floats, y: Floats) -> None: ...

    def predict(self, x: Floats) -> Floats: ...

    def partial_fit(self, x: Floats, y: Floats) -> None: ...


class _LwrModel:
    def __init__(self, design: Design, engine: str) -> None:
        self.design, self.engine = design, engine

    def fit(self, x: Floats, y: Floats) -> None:
        self._learner = Learner(self.design, Samples(x, y), engine=self.engine)

    def predict(self, x: Floats) -> Floats:
        return self._learner.predict(x)

    def partial_fit(self, x: Floats, y: Floats) -> None:
        for sample in zip(x, y, strict=True):
            self._learner.store(*sample)


class _NetworkModel:
    """The core of `hwlwr build --algorithm lmn`, on the fixed engine."""

    def __init__(self, model_count: int, seed: int) -> None:
        self.model_count, self.seed = model_count, seed

    def fit(self, x: Floats, y: Floats) -> None:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # remarks on extreme torques
            core = build(x, y, algorithm="lmn", models=self.model_count, seed=self.seed)
        self._engine = FixedEngine(core.design, core.samples)

    def predict(self, x: Floats) -> Floats:
        return self._engine.predict(x).outputs

    def partial_fit(self, x: Floats, y: Floats) -> None:
        for sample in zip(x, y, strict=True):
            self._engine.store(*sample)


def _create_models(train: Samples, size: _StudySize, seed: int) -> dict[str, _Model]:
    design = Design(
        inputs=tuple(map(Column.from_values, INPUTS, train.x.T, strict=True)),
        outputs=tuple(map(Column.from_values, OUTPUTS, train.y.T, strict=True)),
        fit=create_initial_fit(len(INPUTS)),
        capacity=size.row_count + size.attempt_count * len(generate_desired_trajectory()),
    )
    standard = design.x.standardise(train.x), design.y.standardise(train.y)
    store_all = design.replace(fit=tune_fit(*standard, design.fit, tune_p=True))
    store_surprises = store_all.replace(learning=Learning(surprise=(_SURPRISE_THRESHOLD,) * len(OUTPUTS)))
    validation_set = ValidationSet(train, len(train.x), Samples.create_empty(design))
    default = store_all.replace(learning=Learning.create_default())
    default = calibrate_learning(default, validation_set, is_selected=False, rows=train)
    models: dict[str, _Model] = {
        _FLOAT: _LwrModel(default, "float"),
        _FIXED: _LwrModel(default, "fixed"),
        _STORE_SURPRISES: _LwrModel(store_surprises, "fixed"),
        _STORE_ALL: _LwrModel(store_all, "fixed"),
        f"LMN, {size.local_model_count} models, fixed point": _NetworkModel(size.local_model_count, seed),
    }
    for divisions in size.cell_divisions:
        models[f"CMAC, cells of 1/{divisions} range"] = Cmac(
            len(INPUTS), len(OUTPUTS), width=1 / divisions, seed=seed
        )
    for unit_count in size.hidden_unit_counts:
        models[f"Sigmoid network, {unit_count} units"] = SigmoidNetwork(
            unit_count, iteration_count=size.iteration_count, seed=seed
        )
    for metric, name in _METRICS.items():
        models[f"RBF, {name}"] = RadialBasis(
            len(INPUTS), metric=metric, centre_count=size.centre_count, seed=seed
        )
    return models | {"Projection pursuit": ProjectionPursuit(term_count=size.term_count, seed=seed)}


def _run_seed(size: _StudySize, seed: int) -> dict[str, dict[str, Any]]:
    """Return each model's nRMSE before and after practice, and its tracking error in each attempt."""
    table = generate_samples(2 * size.row_count, seed=seed)
    desired, limits = generate_desired_trajectory(), np.array(LIMITS)
    spread = table.y[: size.row_count].std(axis=0)
    train, test = map(Samples, np.split(table.x / limits, 2), np.split(table.y / spread, 2), strict=True)
    results = {}
    for name, model in _create_models(train, size, seed).items():
        model.fit(*train)
        training_error = compute_nrmse(model.predict(train.x), train.y)
        before = compute_nrmse(model.predict(test.x), test.y)
        tracking = []
        for _ in range(size.attempt_count):
            states, torques = simulate_movement(Arm(), desired, model.predict(desired / limits) * spread)
            model.partial_fit(states / limits, torques / spread)
            tracking.append(float(np.sqrt(np.mean((states - desired)[:, :2] ** 2))))
        after = compute_nrmse(model.predict(test.x), test.y)
        results[name] = {"training": training_error, "before": before, "after": after, "tracking": tracking}
    return results


def _format_row(name: str, figures: dict[str, Any]) -> list[str]:
    errors = [
        f"{np.mean(figures['training']):.2g}",
        *(format_mean(figures[key], ".3f") for key in ("before", "after")),
    ]
    change = format_mean(np.divide(figures["after"], figures["before"]) - 1, "+.2%")
    first, *_, last = 1000 * np.median(figures["tracking"], axis=0)
    return [name, *errors, change, f"{first:.1f} → {last:.1f}"]


def _compute_error_change(figures: dict[str, Any]) -> float:
    """Return the mean relative change in test error that practice causes."""
    return float(np.divide(figures["after"], figures["before"]).mean() - 1)


def _check_targets(learners: dict[str, dict[str, Any]]) -> list[Target]:
    errors = {
        name: np.array([learners[name]["before"], learners[name]["after"]]) for name in (_FLOAT, _FIXED)
    }
    before, after = errors[_FIXED]
    increases = (
        f"It rises in {(after > before).sum()} of {len(after)} seeds, and the worst change is "
        f"{(after / before - 1).max():+.2%}. Storing everything, it changes by "
        f"{_compute_error_change(learners[_STORE_ALL]):+.1%}"
    )
    max_difference = float(np.abs(errors[_FIXED] / errors[_FLOAT] - 1).max())
    return [
        Target(
            f"With default learning, practice raises LWR's test error by at most {_MAX_ERROR_INCREASE:.0%}",
            f"{before.mean():.4f} → {after.mean():.4f}. {increases}",
            bool(after.mean() <= (1 + _MAX_ERROR_INCREASE) * before.mean()),
        ),
        Target(
            "The fixed engine's test error is within 1% of float",
            f"{max_difference:.3%} at worst",
            max_difference <= 0.01,
        ),
    ]


def _compare_with_paper(learners: dict[str, dict[str, Any]]) -> Table:
    errors = {name: float(np.mean(figures["before"])) for name, figures in learners.items()}
    changes = {name: _compute_error_change(figures) for name, figures in learners.items()}
    tracking_errors = {name: np.median(figures["tracking"], axis=0) for name, figures in learners.items()}
    tracking_ratios = {name: float(medians[-1] / medians[0]) for name, medians in tracking_errors.items()}

    def find_best(*families: str) -> str:
        return min((name for name in errors if name.startswith(families)), key=errors.__getitem__)

    def format_claim(
        claim: str, values: dict[str, float], format_spec: str, names: list[str], agrees: bool
    ) -> list[str]:
        return [
            claim,
            "; ".join(f"{name}: {values[name]:{format_spec}}" for name in names),
            "yes" if agrees else "no",
        ]

    cmac, network = find_best("CMAC"), find_best("Sigmoid")
    neural = find_best("CMAC", "Sigmoid", "RBF", "Projection")
    networks = [name for name in learners if name.startswith("Sigmoid")]
    slowest = max((_STORE_ALL, cmac, *networks), key=tracking_ratios.__getitem__)
    rows = [
        format_claim("LWR generalises", errors, ".3f", [_FLOAT], errors[_FLOAT] < _MAX_TEST_NRMSE),
        format_claim("The network generalises", errors, ".3f", [network], errors[network] < _MAX_TEST_NRMSE),
        format_claim(
            "CMAC does not, at any cell size", errors, ".3f", [cmac], errors[cmac] >= _MAX_TEST_NRMSE
        ),
        format_claim("CMAC is best with cells of half the range", errors, ".3f", [cmac], "1/2" in cmac),
        format_claim(
            "The network forgets",
            changes,
            "+.0%",
            networks,
            all(changes[n] > _MAX_ERROR_INCREASE for n in networks),
        ),
        format_claim("CMAC does not forget", changes, "+.1%", [cmac], changes[cmac] <= _MAX_ERROR_INCREASE),
        format_claim(
            "LWR does not forget", changes, "+.1%", [_STORE_ALL], changes[_STORE_ALL] <= _MAX_ERROR_INCREASE
        ),
        format_claim(
            "RBFs are the best networks for an arm", errors, ".3f", [neural], neural.startswith("RBF")
        ),
        format_claim(
            "All three learn the movement (least gain shown)",
            tracking_ratios,
            ".0%",
            [slowest],
            tracking_ratios[slowest] < 0.5,
        ),
    ]
    return Table(("Atkeson (1992) found", "Here", "Agrees"), rows)


def _plot_errors(learners: dict[str, dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    errors, tracking = figure.subplots(1, 2, width_ratios=(3, 2))
    before, after = ([np.mean(figures[key]) for figures in learners.values()] for key in ("before", "after"))
    errors.hlines(range(len(learners)), before, after, color="0.6")
    errors.semilogx(
        before, range(len(learners)), "o", markersize=9, fillstyle="none", label="before practice"
    )
    errors.semilogx(after, range(len(learners)), ".", color="C3", label="after")
    errors.set_yticks(range(len(learners)), list(learners), fontsize=9)
    errors.set(xlabel="test nRMSE, mean of seeds")
    errors.invert_yaxis()
    errors.legend(loc="center left", fontsize=9)
    for name, figures in learners.items():
        if name in (_FIXED, _STORE_ALL) or any(
            part in name for part in ("1/2", "10 units", "refined", "pursuit")
        ):
            medians = 1000 * np.median(figures["tracking"], axis=0)
            tracking.semilogy(range(1, len(medians) + 1), medians, ".-", label=name)
    tracking.set(xlabel="attempt", ylim=(None, 1000), ylabel="RMS angle error in mrad, median of seeds")
    tracking.legend(fontsize=8, loc="upper right")
    return figure


def run_study(request: Request) -> Result:
    """Compare LWR with the baseline learners on each requested seed."""
    size = _REDUCED if request.reduced else _StudySize()
    runs = [_run_seed(size, seed) for seed in request.iterate_seeds()]
    learners = {
        name: {key: [run[name][key] for run in runs] for key in figures} for name, figures in runs[0].items()
    }
    header = ("Learner", "Training", "Test", "Test after practice", "Change", "Tracking, mrad")
    return Result(
        title="Arm: generalisation and interference",
        text=[
            "The arm is a simulated stand-in, since the paper gives no masses, lengths or movement. Each "
            f"learner trains on {size.row_count} random states and is tested on {size.row_count} others. "
            f"It then supplies the feedforward torque for {size.attempt_count} attempts at one reach, learns "
            "from each, and is tested again. Errors are nRMSE, and ± is a 95% interval over seeds. Tracking "
            "is the median RMS angle error of the first attempt and of the last.",
            Table(header, [_format_row(name, figures) for name, figures in learners.items()]),
            "The first two rows learn as a default build does: a practice sample replaces a stored one "
            "near it. The third stores a sample only if it is mispredicted by over "
            f"{_SURPRISE_THRESHOLD} standard deviations. "
            "The fourth stores them all, as the paper did: near-copies of one path then "
            "outweigh the other samples around it, which buys closer tracking with a worse fit nearby. RBFs "
            "and projection pursuit refit on old and new rows together, while CMAC and the network see the "
            "new rows alone. So does the local model network (LMN), whose build holds a fifth of the "
            "training rows out.",
            "The paper gives no thresholds. Below, to generalise is to have a test error under "
            f"{_MAX_TEST_NRMSE}, to forget is to raise it by over {_MAX_ERROR_INCREASE:.0%}, and to learn "
            "the movement is to end with under half of the first attempt's tracking error.",
            _compare_with_paper(learners),
        ],
        figures={"learners": learners},
        images={".png": [render_figure(_plot_errors(learners))]},
        targets=_check_targets(learners),
    )
