"""The baselines, and the verdict that compares the core with them."""

import numpy as np
import pandas as pd
import pytest

import hwlwr
from hwlwr.report.model_verdict import assess_model, format_model_verdict
from hwlwr.training.baselines import compute_baseline_errors


def score_baselines(x, y, queries, truth, capacity=1024):
    """Return the results by the first word of each baseline's name."""
    results = compute_baseline_errors(x, y, queries, truth, capacity)
    return {result["name"].split()[0].rstrip(","): result for result in results}


def generate_cubic(row_count, seed):
    x = np.random.default_rng(seed).uniform(-1.7, 1.7, (row_count, 2))
    return x, (x[:, :1] ** 2 * x[:, 1:] + x[:, :1]) / 2


def test_nonlinear_baselines_fit_a_cubic():
    results = score_baselines(*generate_cubic(400, 0), *generate_cubic(100, 1))
    rms = {name: result["by_output"][0] for name, result in results.items()}
    assert rms["Polynomial"] < rms["MLP"] < rms["k-NN"] < rms["Linear"] / 2 < rms["Mean"] / 2
    assert rms["Polynomial"] < 0.02


def test_baselines_do_not_overfit_noise():
    x, y, queries, truth = np.random.default_rng(0).normal(size=(4, 400, 3))
    rms = [np.mean(result["by_output"]) for result in score_baselines(x, y, queries, truth).values()]
    assert max(rms) < 1.06 * rms[0]


def test_tuning_is_deterministic_and_ignores_the_held_out_outputs():
    """A fixed prediction p has mean((p - t)²) + mean((p + t)²) = 2 mean(p²) + 2 mean(t²)."""
    (x, y), (queries, truth) = generate_cubic(60, 0), generate_cubic(30, 1)
    runs = [score_baselines(x, y, queries, sign * truth) for sign in (1, -1, 0)]
    for name in runs[0]:
        positive, negative, zero = (run[name]["by_output"][0] ** 2 for run in runs)
        assert positive + negative == pytest.approx(2 * zero + 2 * np.mean(truth**2))


@pytest.mark.parametrize("row_count, capacity, baseline_count", [(1, 1, 2), (5, 1, 5), (6, 9, 5)])
def test_baselines_are_finite_on_tiny_constant_tables(row_count, capacity, baseline_count):
    zeros = np.zeros((row_count, 2))
    results = score_baselines(zeros, zeros, np.ones((1, 2)), np.zeros((1, 2)), capacity)
    assert len(results) == baseline_count
    assert all(max(result["max_by_output"]) < 0.1 for result in results.values())


@pytest.mark.filterwarnings("ignore")
def test_verdict_fails_only_the_output_that_is_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    y = pd.DataFrame({"signal": 1000 * x[:, 0], "noise": rng.normal(size=200), "constant": 5.0})
    build = hwlwr.build(x, y)
    verdict = assess_model(build)
    assert verdict.beats_mean is False and verdict.failed_outputs == ["noise"]
    lines = format_model_verdict(verdict)
    assert "NO BETTER THAN THE MEAN for 'noise'" in lines[-1]
    signal_rms = float(next(line for line in lines if "Mean" in line).split()[1].replace(",", ""))
    assert signal_rms == pytest.approx(np.sqrt(np.mean(build.held_out.y[:, 0] ** 2)), rel=0.05)
