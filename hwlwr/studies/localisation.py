"""Dubrawski's table 1 and figure 3: tuning Fuzzy-ARTMAP by stochastic validation."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import KFold, cross_validate

from hwlwr.arrays import Floats, Ints
from hwlwr.data import LabelledTable
from hwlwr.errors import InputError
from hwlwr.optimise import Method, Optimiser, Optimum, Parameter, plot_contours, stochastic_validation
from hwlwr.studies.baselines.artmap import FuzzyArtmap, apply_complement_coding, get_category_bytes
from hwlwr.studies.plants import doorway
from hwlwr.studies.result import Request, Result, Table, compute_half_interval, format_mean, render_figure

__all__ = ["Scores", "TuningProblem", "compute_objective", "run_study"]

_ACCURACY_WEIGHT, _MEMORY_LIMIT = 0.95, 65536
_FOLDS = 5
_MAX_ROWS, _REDUCED_ROWS, _ROWS_PER_CLASS = 6000, 600, 10
_ALL_PARAMETERS = [
    Parameter(0, 1, name="vigilance"),
    Parameter(0.01, 1, name="rate"),
    Parameter(0.001, 1, name="choice"),
    Parameter(0, 1, name="recall_vigilance"),
    Parameter(0.001, 1, name="recall_choice"),
    Parameter(0, 1, name="map_vigilance"),
    Parameter(0, 1, name="map_rate"),
    Parameter(0, 1, name="recall_map_vigilance"),
]
_MAIN_PARAMETERS = _ALL_PARAMETERS[:2]
_EXPERT = "Paper's expert"
_OPTIMISERS: dict[str, tuple[Method, list[Parameter]]] = {
    "IEMAX 2-D": ("iemax", _MAIN_PARAMETERS),
    "OPTEX 2-D": ("optex", _MAIN_PARAMETERS),
    "OPTEX 8-D": ("optex", _ALL_PARAMETERS),
}
_PUBLISHED = {
    "IEMAX 2-D": ("0.83, 0.85", "0.8070", "0.0170", "0.8240", "17.56%", "45,523"),
    "OPTEX 2-D": ("0.85, 0.78", "0.8160", "0.0149", "0.8240", "17.57%", "47,315"),
    "OPTEX 8-D": ("0.36, 0.91", "0.8538", "0.2676", "0.8553", "14.47%", "48,379"),
    _EXPERT: ("0.89, 0.30", "–", "–", "0.8341", "16.6%", "56,600"),
}
_HEADER = ("Method", "ρ, β", "Predicted optimum", "Half its interval", "5-fold score", "Error", "Bytes")


def compute_objective(error: float, size: float) -> float:
    """Return Dubrawski's equation 1, clamped at 0 so that training can stop far above the memory limit."""
    return max(_ACCURACY_WEIGHT * (1 - error) + (1 - _ACCURACY_WEIGHT) * (1 - (size / _MEMORY_LIMIT) ** 2), 0)


class Scores(NamedTuple):
    """Means over the folds of a cross-validation."""

    score: float
    error: float
    size: float


class TuningProblem:
    """At most `max_rows` of a labelled table, in an order drawn from the seed."""

    def __init__(self, x: Floats, labels: Ints, *, max_rows: int, seed: int) -> None:
        order = np.random.default_rng(seed).permutation(len(x))[:max_rows]
        self.x, self.y, self.seed = apply_complement_coding(x[order]), labels[order], seed
        self._category_bytes = get_category_bytes(self.x.shape[1], int(labels.max()) + 1)
        # A larger network scores 0.
        self._max_categories = math.ceil(
            _MEMORY_LIMIT / math.sqrt(1 - _ACCURACY_WEIGHT) / self._category_bytes
        )

    def _score_network(self, network: FuzzyArtmap, x: Any, y: Ints) -> dict[str, float]:
        error, size = float(np.mean(network.predict(x) != y)), network.categories_ * self._category_bytes
        return Scores(compute_objective(error, size), error, size)._asdict()

    def create_split_objective(self, parameters: list[Parameter]) -> Any:
        """Return a function that scores a point on a new random split at each call."""
        return stochastic_validation(
            FuzzyArtmap(max_categories=self._max_categories),
            parameters,
            self.x,
            self.y,
            folds=_FOLDS,
            scoring=lambda *fold: self._score_network(*fold)["score"],
            seed=self.seed,
        )

    def cross_validate(self, point: Floats, *, shuffle: int) -> Scores:
        """Score `point`, which sets the leading parameters; the others have the expert's values."""
        settings: dict[str, Any] = {
            parameter.name: value for parameter, value in zip(_ALL_PARAMETERS, point, strict=False)
        }
        folds = KFold(_FOLDS, shuffle=True, random_state=self.seed + shuffle)
        network = FuzzyArtmap(max_categories=self._max_categories, **settings)
        fold_scores = cross_validate(
            network, self.x, self.y, cv=folds, scoring=self._score_network, error_score="raise"
        )
        return Scores(*(float(fold_scores[f"test_{name}"].mean()) for name in Scores._fields))


class _Outcome(NamedTuple):
    point: Floats
    scores: Scores
    predicted: Optimum | None


def _run_baseline_searches(problem: TuningProblem, steps: int) -> Iterator[tuple[str, Floats]]:
    """Yield the name and the best point of a grid search and two random searches, at the same cost."""
    point_count = steps // _FOLDS
    grid_width = math.ceil(math.sqrt(1.5 * point_count))
    midpoints = [(np.arange(count) + 0.5) / count for count in (grid_width, point_count // grid_width)]
    grid = np.stack(np.meshgrid(*midpoints), axis=-1).reshape(-1, 2)
    best = max(grid, key=lambda point: problem.cross_validate(point, shuffle=0).score)
    yield f"{len(grid)} cross-validations 2-D", best
    for parameters in (_MAIN_PARAMETERS, _ALL_PARAMETERS):
        low, high = np.array([(parameter.low, parameter.high) for parameter in parameters]).T
        points = np.random.default_rng(problem.seed).uniform(low, high, (steps, len(parameters)))
        yield (
            f"Random search {len(parameters)}-D",
            max(points, key=problem.create_split_objective(parameters)),
        )


def _run_searches(problem: TuningProblem, steps: int) -> tuple[dict[str, _Outcome], Optimiser]:
    """Return each method's outcome, and the optimiser of figure 3."""
    evaluate_point = partial(problem.cross_validate, shuffle=1)  # folds that no search has seen
    outcomes, optimisers = {}, {}
    for name, (method, parameters) in _OPTIMISERS.items():
        optimisers[name] = Optimiser(parameters, method=method, seed=problem.seed)
        best = optimisers[name].run(problem.create_split_objective(parameters), steps).best()
        outcomes[name] = _Outcome(best.point, evaluate_point(best.point), best)
    expert = FuzzyArtmap()
    for name, point in (
        (_EXPERT, np.array([expert.vigilance, expert.rate])),
        *_run_baseline_searches(problem, steps),
    ):
        outcomes[name] = _Outcome(point, evaluate_point(point), None)
    return outcomes, optimisers["OPTEX 2-D"]


def _summarise_outcomes(outcomes: list[_Outcome]) -> dict[str, Any]:
    predicted = [outcome.predicted for outcome in outcomes if outcome.predicted]
    return {
        "point": [outcome.point.tolist() for outcome in outcomes],
        "predicted": [best.value for best in predicted],
        "half_width": [(best.high - best.low) / 2 for best in predicted],
        "score": [outcome.scores.score for outcome in outcomes],
        "error": [outcome.scores.error for outcome in outcomes],
        "bytes": [outcome.scores.size for outcome in outcomes],
    }


def _format_row(name: str, summary: dict[str, Any]) -> list[str]:
    scores = [format_mean(summary[key], ".4f") for key in ("predicted", "half_width", "score")]
    point = ", ".join(f"{value:.2f}" for value in np.median(summary["point"], axis=0)[:2])
    return [name, point, *scores, format_mean(summary["error"], ".2%"), format_mean(summary["bytes"], ",.0f")]


def _compare_methods(methods: dict[str, dict[str, Any]]) -> Table:
    """Tabulate the paper's claims, each as differences that are paired by seed."""
    grid_search = next(name for name in methods if "cross" in name)
    claims = [
        ("OPTEX 2-D", "IEMAX 2-D", 0),
        ("OPTEX 2-D", _EXPERT, -1),
        ("OPTEX 8-D", _EXPERT, 1),
        ("OPTEX 8-D", "OPTEX 2-D", 1),
        ("OPTEX 2-D", grid_search, None),
        ("OPTEX 2-D", "Random search 2-D", None),
        ("OPTEX 8-D", "Random search 8-D", None),
    ]
    verdicts = {1: "better", 0: "no clear difference", -1: "worse", None: "not tried"}

    def format_gain(gains: Floats, format_spec: str) -> str:
        sign = int(np.sign(gains.mean())) if abs(gains.mean()) > compute_half_interval(gains) else 0
        return format_mean(gains, format_spec) + (f", {verdicts[sign]}" if len(gains) > 1 else "")

    rows = [
        (
            first,
            second,
            format_gain(np.subtract(methods[first]["score"], methods[second]["score"]), "+.4f"),
            format_gain(np.subtract(methods[second]["error"], methods[first]["error"]), "+.2%"),
            verdicts[published],
        )
        for first, second, published in claims
    ]
    return Table(("Method", "Against", "Gain in score", "Gain in accuracy", "In the paper"), rows)


def _plot_scores(methods: dict[str, dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for index, summary in enumerate(methods.values()):
        scores = summary["score"]
        axes.plot(scores, [index] * len(scores), ".", color="0.6")
        axes.errorbar(
            np.mean(scores), index, xerr=compute_half_interval(scores), fmt="D", color="C0", capsize=4
        )
    axes.set_yticks(range(len(methods)), list(methods))
    axes.set(xlabel="5-fold score: each seed, and the mean with its 95% interval")
    axes.invert_yaxis()
    return figure


def _encode_labels(table: LabelledTable, max_rows: int) -> Ints:
    """Return class indices from 0 up. Raise `InputError` if there are too few classes or rows."""
    classes, labels = np.unique(table.labels, return_inverse=True)
    max_rows = min(max_rows, len(labels))
    if not 2 <= len(classes) <= max_rows // _ROWS_PER_CLASS:
        raise InputError(
            f"the study needs at least 2 classes and {_ROWS_PER_CLASS} rows for each, not {len(classes)} in "
            f"{max_rows} rows. Check that --label names a column of classes."
        )
    return labels


def run_study(request: Request, table: LabelledTable | None = None) -> Result:
    """Tune the classifier on the simulated doorway, or on `table`."""
    steps, max_rows = (30, _REDUCED_ROWS) if request.reduced else (200, _MAX_ROWS)
    runs = []
    for seed in request.iterate_seeds():
        x, labels = (
            (table.x, _encode_labels(table, max_rows)) if table else doorway.generate_samples(seed=seed)
        )
        runs.append(_run_searches(TuningProblem(x, labels, max_rows=max_rows, seed=seed), steps))
    methods = {name: _summarise_outcomes([outcomes[name] for outcomes, _ in runs]) for name in runs[0][0]}
    used_row_count, class_count = min(len(x), max_rows), int(labels.max()) + 1
    source = (
        "The data is the table named above, not the paper's. If its rows are a time series, random splits "
        "flatter every method."
        if table
        else "The robot's recordings were not published, so the data is a simulated stand-in, drawn anew for "
        "each seed. The area, sectors and counts are the paper's; the room and the sonars' noise are ours, "
        "so errors that are close to the paper's confirm nothing."
    )
    text: list[str | Table] = [
        f"{source} {used_row_count:,} of {len(x):,} rows are used, with {x.shape[1]} inputs and "
        f"{class_count} classes.",
        f"Each search may train {steps} networks. The score is 0.95 (1 − error) + 0.05 (1 − (bytes / "
        f"65,536)²), at least 0, with {get_category_bytes(2 * x.shape[1], class_count)} bytes a category. "
        "It is checked on five folds that no search saw, though they hold the same rows. ρ and β are medians "
        "over seeds, and ± is a 95% interval. IEMAX and OPTEX fit local quadratics under a kernel that "
        "narrows as trials accumulate, where the paper fitted local planes under a fixed one.",
        Table(_HEADER, [_format_row(name, summary) for name, summary in methods.items()]),
        _compare_methods(methods),
        "Published, for the real robot (Dubrawski 1997, table 1). These scores are about 1 − error and do "
        "not follow from the paper's formula, and the paper does not say how it counts bytes. Compare "
        "errors and rankings, not scores. The expert chose ρ and β for that robot's data, with no limit on "
        "memory.",
        Table(_HEADER, [(name, *row) for name, row in _PUBLISHED.items()]),
        f"The contours are the model that OPTEX 2-D held for seed {request.seed}, as in the paper's figure "
        "3.",
    ]
    contours = plot_contours(runs[0][1], [steps // 10, steps // 2, steps * 9 // 10])
    return Result(
        title="Localisation: tuning Fuzzy-ARTMAP by stochastic validation",
        text=text,
        figures={"rows": used_row_count, "classes": class_count, "steps": steps, "methods": methods},
        images={"-contours.png": [render_figure(contours)], ".png": [render_figure(_plot_scores(methods))]},
    )
