import numpy as np
import pytest

from hwlwr.reference.metrics import compute_nrmse
from hwlwr.studies.baselines.artmap import UNKNOWN, FuzzyArtmap, apply_complement_coding
from hwlwr.studies.baselines.cmac import Cmac
from hwlwr.studies.baselines.projection_pursuit import ProjectionPursuit
from hwlwr.studies.baselines.rbf import RadialBasis


def run_reference_artmap(settings, x, y, queries):
    """Follow the published steps, one category at a time. Return the category count and the labels."""
    templates, links, inputs = [], [], x.shape[1] / 2

    def rank_categories(sample, choice):
        overlaps = [np.minimum(sample, template).sum() for template in templates]
        order = sorted(range(len(templates)), key=lambda j: -overlaps[j] / (choice + templates[j].sum()))
        return [(j, overlaps[j] / inputs) for j in order]

    for sample, label in [*zip(x, y, strict=True)] * settings.epochs:
        vigilance = settings.vigilance
        for j, match in rank_categories(sample, settings.choice):
            if match >= vigilance:
                if links[j][label] >= settings.map_vigilance:
                    templates[j] = (
                        settings.rate * np.minimum(sample, templates[j]) + (1 - settings.rate) * templates[j]
                    )
                    break
                vigilance = match + 1e-4
        else:
            j = len(templates)
            templates.append(sample)
            links.append(np.ones(y.max() + 1))
        links[j] = (1 - settings.map_rate) * links[j] + settings.map_rate * np.minimum(
            np.eye(y.max() + 1)[label], links[j]
        )

    def recall_label(sample):
        for j, match in rank_categories(sample, settings.recall_choice):
            if match >= settings.recall_vigilance * settings.vigilance:
                return (
                    links[j].argmax()
                    if links[j].max() >= settings.recall_map_vigilance * settings.map_vigilance
                    else -1
                )
        return -1

    return len(templates), [recall_label(query) for query in queries]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"vigilance": 0, "rate": 1},
        {"vigilance": 0.95, "recall_vigilance": 1},
        {"vigilance": 0.5, "choice": 0.9, "recall_choice": 0.3, "map_vigilance": 0.45, "map_rate": 0.3}
        | {"recall_map_vigilance": 0.9},
    ],
)
def test_artmap_follows_the_published_steps(settings):
    raw = np.random.default_rng(1).random((160, 3))
    x, y = apply_complement_coding(raw), (raw[:, 0] > raw[:, 1]) + (raw[:, 2] > 0.6).astype(int)
    network = FuzzyArtmap(**settings).fit(x[:100], y[:100])
    categories, labels = run_reference_artmap(network, x[:100].astype(float), y[:100], x[100:].astype(float))
    assert (network.categories_, network.predict(x[100:]).tolist()) == (categories, labels)


def test_artmap_stops_at_max_categories_and_predicts_unknown():
    x = apply_complement_coding(np.arange(10.0)[:, None])
    network = FuzzyArtmap(vigilance=1, recall_vigilance=1, max_categories=4).fit(x, np.arange(10))
    assert network.predict(x).tolist() == [0, 1, 2, 3] + [UNKNOWN] * 6


def test_cmac_fit_equals_limit_of_delta_rule():
    rng = np.random.default_rng(0)
    x, y, queries = rng.uniform(-1, 1, (12, 3)), rng.normal(size=(12, 1)), rng.uniform(-1, 1, (50, 3))
    direct, stepped = Cmac(3, 1, width=0.5), Cmac(3, 1, width=0.5)
    direct.fit(x, y)
    for _ in range(60):
        stepped.partial_fit(x, y)
    assert direct.predict(x) == pytest.approx(y, abs=1e-6)
    assert direct.predict(queries) == pytest.approx(stepped.predict(queries), abs=1e-4)


def test_rbf_metrics_identify_the_relevant_input():
    x = np.random.default_rng(0).uniform(-1, 1, (400, 4))
    y, errors = np.sin(3 * x[:, :1]), []
    for metric in ("range", "gradient", "refined"):
        model = RadialBasis(4, metric=metric, centre_count=30, seed=1)
        model.fit(x[:300], y[:300])
        errors.append(compute_nrmse(model.predict(x[300:]), y[300:]))
    assert errors[0] > 2 * errors[1] > 4 * errors[2]


def test_projection_pursuit_recovers_two_ridges():
    x = np.random.default_rng(0).uniform(-1, 1, (500, 4))
    y = np.sin(x @ [[1], [1], [0], [-1]]) + (x @ [[0], [1], [-1], [0]]) ** 2
    model = ProjectionPursuit(term_count=2, seed=0)
    model.fit(x[:400], y[:400])
    assert compute_nrmse(model.predict(x[400:]), y[400:]) < 0.05
